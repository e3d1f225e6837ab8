//! Plays one scenario with its narration.

use std::{env, process::ExitCode};

use anyhow::{Result, bail};
use tallyard_e2e::{Busy, Output, Scenario};

/// `hack/up` goes on without its demo on this status.
const BUSY: u8 = 3;

fn main() -> ExitCode {
    match play(&env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error:#}");
            if error.is::<Busy>() { BUSY.into() } else { ExitCode::FAILURE }
        }
    }
}

fn play(arguments: &[String]) -> Result<()> {
    let all = Scenario::all()?;
    let Some(scenario) = all.iter().find(|scenario| arguments == ["play", &scenario.name]) else {
        let list: String = all.iter().map(|scenario| format!("\n  {:20} {}", scenario.name, scenario.title)).collect();
        bail!("Usage: tallyard-e2e play SCENARIO\n\nPlays one of these on the cluster that hack/up made:\n{list}");
    };
    tallyard_e2e::run(scenario, Output::Shown)?;
    println!("\nThe scenario's work has been removed, and every figure is back at zero.");
    Ok(())
}
