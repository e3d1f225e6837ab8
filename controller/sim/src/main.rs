//! Runs the fault simulation.

use std::process::ExitCode;

use clap::Parser;

/// Runs Tallyard in a simulated cluster, with workloads and faults that follow from a seed.
#[derive(Parser)]
enum Command {
    /// Runs many seeds, and prints what they reached and which failed
    Sweep {
        /// How many
        count: u64,
        /// The first
        #[arg(long, default_value_t = 0)]
        from: u64,
    },
    /// Runs one seed, and prints each thing that happens
    Trace { seed: u64 },
}

fn main() -> ExitCode {
    match Command::parse() {
        Command::Sweep { count, from } => {
            let sweep = tallyard_sim::sweep(from..from.saturating_add(count));
            println!("{sweep}");
            if sweep.failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE }
        }
        Command::Trace { seed } => {
            tallyard_sim::run(seed, true);
            ExitCode::SUCCESS
        }
    }
}
