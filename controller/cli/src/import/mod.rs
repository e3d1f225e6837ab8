//! `import`: YARN CapacityScheduler configuration in, Queue manifests out.
//!
//! [`formats`] turns files into [`settings`], which remembers what has been read. [`tree`] finds the queues,
//! [`capacity`] deals out their shares, [`queues`] writes their specs and [`names`] names them. Whatever nothing has
//! read by then is explained by [`dropped`], so no setting is lost without a word in the [`report`].

mod capacity;
mod dropped;
mod formats;
mod names;
mod queues;
mod report;
mod settings;
mod tree;

use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use serde_json::json;

use self::{capacity::Sizes, report::Report, settings::Settings};
use crate::{
    input,
    output::{self, Format, Output},
};

#[derive(Args)]
#[command(after_help = "Example:\n  kubectl tallyard import capacity-scheduler.xml yarn-site.xml | kubectl apply -f -")]
pub struct Arguments {
    /// Hadoop XML, key=value text, or JSON from the ResourceManager, Ambari or EMR. "-" is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// The cluster's size, as cpu=32,memory=128Gi. Needed only where absolute and relative capacities are siblings
    #[arg(long, value_name = "RESOURCES", value_parser = capacity::sizes)]
    cluster_size: Option<Sizes>,
    /// Make a tree of queues for each YARN partition. This node label names a node's partition, or says "default"
    #[arg(long, value_name = "KEY", value_parser = names::label_key)]
    partition_label: Option<String>,
    /// The pod label that names a pod's user [default: the user is the namespace]
    #[arg(long, value_name = "KEY", value_parser = names::label_key)]
    user_label: Option<String>,
    /// Leave out the user limits, so that one user may use all that a queue can reach
    #[arg(long, conflicts_with = "user_label")]
    no_user_limits: bool,
    /// Allow preemption even if the files do not turn it on
    #[arg(long)]
    preemption: bool,
    #[command(flatten)]
    output: Output,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let (mut settings, mut report) = (Settings::default(), Report::default());
    for path in &arguments.files {
        let properties = input::read(path, |text| formats::read(text, &mut report))?;
        settings.add(&input::name(path), properties, &mut report);
    }
    let root = tree::read(&settings, &mut report)?;
    let queues = queues::translate(&root, &settings, &arguments, &mut report)?;
    dropped::explain(&root, &settings, &mut report);
    report.lines().for_each(output::warn);

    if arguments.output.format == Some(Format::Json) {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": queues});
        return output::print(serde_json::to_string_pretty(&list)?);
    }
    output::print(serde_saphyr::to_string_multiple(&queues)?)
}
