//! The program behind `hack/bench`.
//!
//! A workload (`placement`, `latency`, `requests`, `features`) prepares a snapshot of a cluster and hands it to
//! `comparison`, which gives each contender a `trial` on its own copy. A trial takes its times and counts from the
//! API server's `audit` log, so no watch competes with the schedulers. `report` and `chart` write out the `figures`.

mod audit;
mod chart;
mod cluster;
mod comparison;
mod features;
mod figures;
mod latency;
mod placement;
mod report;
mod requests;
mod trial;

use std::{num::NonZeroUsize, path::PathBuf};

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum};
use comparison::Bench;

/// Measures Tallyard and kube-scheduler in turn, on the same work, against a real etcd and kube-apiserver.
#[derive(Parser)]
#[command(name = "hack/bench")]
pub struct Options {
    /// What to measure. None: everything
    workloads: Vec<Workload>,
    /// How many times to run each; the median is reported
    #[arg(long, default_value = "3")]
    runs: NonZeroUsize,
    /// Multiplies the numbers of nodes and pods. Targets are judged only at 1
    #[arg(long, default_value = "1", value_parser = parse_scale)]
    scale: f64,
    /// The directory for results.md, results.json and results.svg
    #[arg(long, default_value = "target/bench")]
    output: PathBuf,
}

#[derive(Clone, Copy, ValueEnum)]
enum Workload {
    /// 10,000 waiting pods of mixed sizes on 5,000 mixed nodes
    Mixed,
    /// The same with anti-affinity
    AntiAffinity,
    /// The same with topology spread
    Spread,
    /// From a pod's end to the next bind, on a full cluster with 10,000 waiting
    Churn,
    /// From create to bind, for one pod on an idle cluster
    Idle,
    /// 100 ContainerRequests against 100 Jobs, of 100 pods each
    Requests,
    /// A start, and a failover, with 50,000 running pods
    Restart,
    /// 1,000,000 waiting containers
    Backlog,
    /// Ten gangs. This and those below run small, and at ten times that
    Gangs,
    /// A queue takes back its guarantee
    Preemption,
    /// A request's containers grow
    Resizes,
    /// A queue's max is raised while pods wait
    QueueEdit,
    /// Pods in many queues
    Queues,
    /// Pods that all differ in size
    Shapes,
    /// A first start, which writes every node's status
    NodeStatus,
    /// 3 nodes and 20 pods
    Tiny,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<()> {
    let options = Options::parse();
    tallyard_bare::tallyard_program()?;
    // Leaving through the end of main stops the servers and removes their data.
    tokio::select! {
        result = run(&options) => result,
        _ = tokio::signal::ctrl_c() => anyhow::bail!("interrupted"),
    }
}

async fn run(options: &Options) -> Result<()> {
    let mut bench = Bench::new(options)?;
    let workloads = if options.workloads.is_empty() { Workload::value_variants() } else { &options.workloads };
    for workload in workloads {
        let bench = &mut bench;
        match workload {
            Workload::Mixed => placement::mixed(bench).await,
            Workload::AntiAffinity => placement::anti_affinity(bench).await,
            Workload::Spread => placement::spread(bench).await,
            Workload::Churn => latency::churn(bench).await,
            Workload::Idle => latency::idle(bench).await,
            Workload::Requests => requests::against_jobs(bench).await,
            Workload::Restart => latency::restart(bench).await,
            Workload::Backlog => requests::backlog(bench).await,
            Workload::Gangs => features::small_and_large(bench, 50, features::gangs).await,
            Workload::Preemption => features::small_and_large(bench, 50, features::preemption).await,
            Workload::Resizes => features::small_and_large(bench, 50, features::resizes).await,
            Workload::QueueEdit => features::small_and_large(bench, 50, features::queue_edit).await,
            Workload::Queues => features::small_and_large(bench, 20, features::queues).await,
            Workload::Shapes => features::small_and_large(bench, 50, features::shapes).await,
            Workload::NodeStatus => features::small_and_large(bench, 500, features::node_status).await,
            Workload::Tiny => features::small_and_large(bench, 3, features::tiny).await,
        }?;
    }
    println!("{}", report::markdown(&bench.results)?);
    eprintln!("The results are in {}", options.output.display());
    let failures = bench.results.rows.iter().flat_map(|row| &row.failures).count();
    ensure!(failures == 0, "{failures} runs failed");
    Ok(())
}

fn parse_scale(text: &str) -> Result<f64> {
    let scale = text.parse()?;
    ensure!((0.01..=10.0).contains(&scale), "the scale must be from 0.01 to 10");
    Ok(scale)
}
