//! Runs the READMEs in `e2e/scenarios` against the kind cluster that `hack/env` names.
//!
//! [`Scenario`] turns a README into a script, `shell` runs scripts with `scenarios/shell.sh` loaded, and `figures`
//! says whether the ledger is at zero.

mod figures;
mod scenario;
mod shell;

use std::{fs::File, time::Duration};

use anyhow::{Context, Result, anyhow, bail};

pub use crate::{scenario::Scenario, shell::Output};

/// The cluster holds work or settings of someone else's, which a scenario would disturb and be disturbed by.
#[derive(Debug)]
pub struct Busy(Vec<String>);

impl std::fmt::Display for Busy {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "a scenario needs the cluster to itself, but {}", self.0.join("; "))
    }
}

/// Runs a scenario and cleans up after it, whether or not it passed. Every figure must end at zero.
pub fn run(scenario: &Scenario, output: Output) -> Result<()> {
    let _turn = wait_for_turn()?;
    shell::read("recover").context("could not clean up after an interrupted scenario")?;
    let mut in_the_way = figures::await_zero(Duration::from_secs(10))?;
    in_the_way.extend(figures::settings()?);
    if !in_the_way.is_empty() {
        bail!(Busy(in_the_way));
    }

    let played = shell::run(&scenario.folder, &format!("begin\n{}", scenario.script()), output).map_err(with_state);
    let emptied = empty_the_cluster().map_err(with_state);
    let restored = shell::read("remove_settings").map(drop);
    let failures: Vec<_> = [played, emptied, restored].into_iter().filter_map(Result::err).collect();
    if failures.is_empty() {
        return Ok(());
    }
    bail!(failures.iter().map(|failure| format!("{failure:#}")).collect::<Vec<_>>().join("\n\nThen, cleaning up: "))
}

/// Scenarios take turns on a cluster, across processes too.
fn wait_for_turn() -> Result<File> {
    let path = shell::read(r#"printf %s "$cluster_state/scenario.lock""#)?;
    let lock = File::create(&path).with_context(|| format!("could not create {path}"))?;
    lock.lock()?;
    Ok(lock)
}

/// The scenario's queues are still there, so their figures are checked too.
fn empty_the_cluster() -> Result<()> {
    shell::read("remove_work")?;
    match figures::await_zero(Duration::from_secs(120))?.as_slice() {
        [] => Ok(()),
        left => bail!("the work is gone, but {}", left.join("; ")),
    }
}

fn with_state(failure: anyhow::Error) -> anyhow::Error {
    let state = shell::read("show_state 2>&1 || true").unwrap_or_else(|error| format!("{error:#}"));
    anyhow!("{failure:#}\n\nThe state of the cluster:\n{state}")
}
