//! `simulate`: a workload replayed through the real scheduler.
//!
//! [`table`] reads CSV, [`workload`] and [`queues`] make the replay's input, and [`report`] and [`chart`] sum up what
//! came of it. The replay itself is [`tallyard_sim::replay`].

mod chart;
mod queues;
mod report;
mod table;
mod workload;

use std::{fs, path::PathBuf, time::Duration};

use anyhow::{Context, Result};
use clap::{Args, ValueEnum};
use indicatif::{ProgressBar, ProgressStyle};
use tallyard_reconciler::Names;
use tallyard_scheduler::{Policy, Settings};
use tallyard_sim::replay::{Cluster, replay};

use self::report::Report;
use crate::{
    input,
    output::{self, Output},
};

#[derive(Args)]
pub struct Arguments {
    /// CSV with the column name, optionally labels, and one for each resource
    #[arg(long, value_name = "FILE")]
    nodes: PathBuf,
    /// CSV with the columns name, queue, submit_seconds, duration_seconds, deadline_seconds, count, and one for each
    /// resource
    #[arg(long, value_name = "FILE")]
    workload: PathBuf,
    /// Queue manifests [default: every queue that the workload names, with equal weights]
    #[arg(long, value_name = "FILE")]
    queues: Option<PathBuf>,
    /// Also draw use and waiting over time, as SVG
    #[arg(long, value_name = "FILE")]
    chart: Option<PathBuf>,
    /// Keep the deadlines from the scheduler, to see what they are worth
    #[arg(long)]
    no_deadlines: bool,
    /// The controller's placement policy
    #[arg(long, value_enum, default_value_t, ignore_case = true)]
    placement: Placement,
    /// The controller's delay before it preempts
    #[arg(long, value_name = "DURATION", default_value = "30s", value_parser = humantime::parse_duration)]
    preemption_delay: Duration,
    /// Every pod's terminationGracePeriodSeconds
    #[arg(long, value_name = "SECONDS", default_value_t = 30)]
    grace_seconds: u32,
    #[command(flatten)]
    output: Output,
}

#[derive(Clone, Copy, Default, ValueEnum)]
enum Placement {
    #[default]
    Pack,
    Spread,
}

pub fn run(arguments: Arguments) -> Result<()> {
    let mut names = Names::default();
    let nodes = input::read(&arguments.nodes, |text| workload::nodes(text, &mut names))?;
    let stated = arguments.queues.as_ref().map(|path| input::read(path, |text| queues::read(text, &mut names)));
    let stated = stated.transpose()?;
    let mut jobs = input::read(&arguments.workload, |text| workload::jobs(text, stated.as_ref(), &mut names))?;

    let overrunning = jobs.iter().filter(|job| job.deadline.is_some_and(|deadline| deadline < job.duration)).count();
    if arguments.no_deadlines {
        jobs.iter_mut().for_each(|job| job.deadline = None);
    } else if overrunning > 0 {
        output::warn(format_args!("jobs stopped by a deadline that is shorter than their duration: {overrunning}"));
    }
    let policy = match arguments.placement {
        Placement::Pack => Policy::Pack,
        Placement::Spread => Policy::Spread,
    };
    let cluster = Cluster {
        nodes,
        queues: stated.unwrap_or_else(|| queues::named_by(&jobs)).into_iter().collect(),
        settings: Settings { policy, preemption_delay: arguments.preemption_delay },
        grace: Duration::from_secs(arguments.grace_seconds.into()),
    };

    // It draws on standard error, and only if that is a terminal.
    let style = ProgressStyle::with_template("replaying {wide_bar} {human_pos}/{human_len} jobs, {eta} left")?;
    let progress = ProgressBar::new(jobs.len() as u64).with_style(style);
    let outcome = replay(&cluster, &jobs, || progress.inc(1));
    progress.finish_and_clear();

    let report = Report::new(&cluster, &jobs, &outcome, &names);
    if let Some(path) = &arguments.chart {
        let chart = chart::draw(&report, &jobs, &outcome.runs, &names);
        fs::write(path, chart).with_context(|| format!("cannot write {}", path.display()))?;
    }
    report.warnings().for_each(output::warn);
    arguments.output.print(&report, Report::text)
}
