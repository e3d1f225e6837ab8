//! The program `kubectl-tallyard`. Each verb is a module with an `Arguments` struct and a `run` function.
//!
//! Results go to standard output, and progress and warnings to standard error, both through [`output`]. A verb fails
//! by returning an error, which is printed as `error: ...` with exit code 1. A wrong command line exits with 2.

mod amounts;
mod brake;
mod check;
mod cleanup;
mod cluster;
mod completion;
mod drain;
#[cfg(test)]
mod fixtures;
mod import;
mod input;
mod nodes;
mod output;
mod queues;
mod resize;
mod run;
mod simulate;
mod snapshot;
mod target;
mod ui;
mod why;

use std::{io, process::ExitCode};

use clap::{Parser, Subcommand};

use crate::cluster::{Cluster, Connection};

/// Look into and operate Tallyard, the batch scheduler. Every verb acts with your own rights.
#[derive(Parser)]
#[command(name = "kubectl-tallyard", bin_name = "kubectl tallyard", version)]
struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Show the tree of queues, with what each uses against its guarantee and its max
    #[command(alias = "queue", alias = "tq")]
    Queues(queues::Arguments),
    /// Show what is allocated, releasing and reserved on each node
    #[command(alias = "node", alias = "tnode")]
    Nodes(nodes::Arguments),
    /// Say why a request or a pod waits, and what would help
    Why(why::Arguments),
    /// Run containers, by creating a ContainerRequest
    Run(Box<run::Arguments>),
    /// Resize a request's containers or a plain pod in place
    Resize(resize::Arguments),
    /// Cordon nodes, let their work finish, and evict what is left in the end
    Drain(drain::Arguments),
    /// Stop placing or preempting
    Pause(brake::Arguments),
    /// Undo `pause`
    Resume(brake::Arguments),
    /// Recompute every charge from the pods, and report where the published status differs
    Check(check::Arguments),
    /// Remove Tallyard's finalizer from pods, once the controller is gone
    Cleanup(cleanup::Arguments),
    /// Serve a live, read-only dashboard on this machine
    Ui(ui::Arguments),
    // Verbs that need no cluster.
    /// Turn a YARN CapacityScheduler configuration into Queue manifests
    Import(import::Arguments),
    /// Replay a workload through the real scheduler, and report waits and utilisation
    Simulate(simulate::Arguments),
    /// Print a script that completes verbs, flags and names
    Completion(completion::Arguments),
    /// Print the plugin's version
    Version,
}

fn main() -> ExitCode {
    match completion::answer().and_then(|has_answered| if has_answered { Ok(()) } else { run(Arguments::parse()) }) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as with `| head`.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::error(cluster::describe(&error));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> anyhow::Result<()> {
    let connection = arguments.connection;
    match arguments.verb {
        Verb::Import(verb) => import::run(verb),
        Verb::Simulate(verb) => simulate::run(verb),
        Verb::Queues(verb) => on_cluster(connection, async |cluster| queues::run(cluster, verb).await),
        Verb::Nodes(verb) => on_cluster(connection, async |cluster| nodes::run(cluster, verb).await),
        Verb::Why(verb) => on_cluster(connection, async |cluster| why::run(cluster, verb).await),
        Verb::Resize(verb) => on_cluster(connection, async |cluster| resize::run(cluster, verb).await),
        Verb::Drain(verb) => on_cluster(connection, async |cluster| drain::run(cluster, verb).await),
        Verb::Pause(verb) => on_cluster(connection, async |cluster| brake::run(cluster, verb, true).await),
        Verb::Resume(verb) => on_cluster(connection, async |cluster| brake::run(cluster, verb, false).await),
        Verb::Check(verb) => on_cluster(connection, async |cluster| check::run(cluster, verb).await),
        Verb::Cleanup(verb) => on_cluster(connection, async |cluster| cleanup::run(cluster, verb).await),
        Verb::Ui(verb) => on_cluster(connection, async |cluster| ui::run(cluster, verb).await),
        Verb::Run(verb) => block_on(run::run(connection, *verb)),
        Verb::Completion(verb) => completion::run(verb),
        Verb::Version => output::print(env!("CARGO_PKG_VERSION")),
    }
}

fn on_cluster(connection: Connection, verb: impl AsyncFnOnce(&Cluster) -> anyhow::Result<()>) -> anyhow::Result<()> {
    block_on(async { verb(&connection.open().await?).await })
}

fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

#[cfg(test)]
mod tests {
    #[test]
    fn no_two_flags_clash() {
        <super::Arguments as clap::CommandFactory>::command().debug_assert();
    }
}
