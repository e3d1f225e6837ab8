//! `cleanup`: takes Tallyard's finalizer off pods once no controller is left to do it.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use tallyard_crds::cleanup::remove_finalizers;

use crate::{cluster::Cluster, output};

/// A leader renews its Lease at least twice in this time.
const RENEWAL: Duration = Duration::from_secs(5);

#[derive(clap::Args)]
pub struct Arguments {
    /// The pods of every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
    /// Go on although a controller may be running. A container whose end it has not recorded may then run twice
    #[arg(long)]
    force: bool,
}

pub async fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    if !arguments.force && !arguments.dry_run {
        refuse_under_a_controller(cluster).await?;
    }
    let namespace = (!arguments.all_namespaces).then_some(cluster.namespace.as_str());
    let pods = remove_finalizers(&cluster.client, namespace, arguments.dry_run).await?;
    if pods.is_empty() {
        let place =
            namespace.map_or("any namespace".into(), |namespace| format!("namespace {namespace} (-A looks in all)"));
        output::note(format_args!("No pod has Tallyard's finalizer in {place}."));
    }
    let done = if arguments.dry_run { "has the finalizer (dry run)" } else { "finalizer removed" };
    pods.iter().try_for_each(|pod| output::print(format!("{pod} {done}")))
}

/// A Lease that looks expired or free is watched for a moment: this machine's clock may be wrong, or a successor near.
async fn refuse_under_a_controller(cluster: &Cluster) -> Result<()> {
    let look = async || cluster.controller().await.context("cannot tell whether a controller runs (--force goes on)");
    let mut seen = look().await?;
    if let (None, Some(namespace)) = (&seen, &cluster.controller_namespace) {
        bail!("{namespace} has no Lease, so a controller may run elsewhere; name no namespace, or pass --force");
    }
    if !seen.as_ref().is_some_and(|controller| controller.is_running) {
        tokio::time::sleep(RENEWAL).await;
        let earlier = std::mem::replace(&mut seen, look().await?);
        seen.take_if(|later| Some(&*later) == earlier.as_ref());
    }
    let Some(controller) = seen else { return Ok(()) };
    bail!(
        "a controller ({}) holds the Lease in {}, and removes each finalizer once it has recorded the end; \
         stop it first, or pass --force",
        controller.holder.as_deref().unwrap_or("handing over"),
        controller.namespace
    )
}
