//! One test for each folder of `e2e/scenarios`.

use std::process::ExitCode;

use libtest_mimic::{Arguments, Trial};
use tallyard_e2e::{Output, Scenario};

fn main() -> anyhow::Result<ExitCode> {
    let trials = Scenario::all()?.into_iter().map(|scenario| {
        // It needs the image that hack/spark builds.
        let is_slow = scenario.name == "spark";
        Trial::test(format!("{}: {}", scenario.name, scenario.title), move || {
            tallyard_e2e::run(&scenario, Output::Kept).map_err(|error| format!("{error:#}").into())
        })
        .with_ignored_flag(is_slow)
    });
    let arguments = Arguments { test_threads: Some(1), ..Arguments::from_args() };
    Ok(libtest_mimic::run(&arguments, trials.collect()).exit_code())
}
