//! The program `kubectl-tallyard`. Each verb is a module with an `Arguments` struct and a `run` function.
//!
//! Results go to standard output, and progress and warnings to standard error, both through [`output`]. A verb fails
//! by returning an error, which is printed as `error: ...` with exit code 1. A wrong command line exits with 2.

mod import;
mod input;
mod output;
mod simulate;

use std::{io, path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};

/// Look into and operate Tallyard, the batch scheduler. Every verb acts with your own rights.
#[derive(Parser)]
#[command(name = "kubectl-tallyard", bin_name = "kubectl tallyard", version)]
struct Arguments {
    #[command(flatten)]
    connection: Connection,
    #[command(subcommand)]
    verb: Verb,
}

/// The flags of kubectl that choose a cluster.
#[derive(Args)]
#[command(next_help_heading = "Cluster")]
struct Connection {
    /// The kubeconfig file [default: $KUBECONFIG, or ~/.kube/config]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// The namespace [default: the context's]
    #[arg(short, long, global = true, value_name = "NAME")]
    namespace: Option<String>,
}

#[derive(Subcommand)]
enum Verb {
    // Verbs that need no cluster.
    /// Turn a YARN CapacityScheduler configuration into Queue manifests
    Import(import::Arguments),
    /// Replay a workload through the real scheduler, and report waits and utilisation
    Simulate(simulate::Arguments),
    /// Print the plugin's version
    Version,
}

fn main() -> ExitCode {
    match run(Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader has seen enough, as with `| head`.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|io| io.kind() == io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            output::error(format_args!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: Arguments) -> anyhow::Result<()> {
    match arguments.verb {
        Verb::Import(verb) => import::run(verb),
        Verb::Simulate(verb) => simulate::run(verb),
        Verb::Version => output::print(env!("CARGO_PKG_VERSION")),
    }
}
