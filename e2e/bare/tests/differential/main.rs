//! The real kube-scheduler and the real `tallyard` must agree on exactly which nodes a pod may go to.
//!
//! `case` draws a few nodes, their pods and one new pod, which `resources`, `nodes`, `neighbours` and `volumes`
//! constrain. `probe` gets a scheduler's feasible set, and `mix` checks that the cases were worth running.
//!
//! `DIFFERENTIAL_CASES` sets how many run. `DIFFERENTIAL_SEED` is the seed of the first, and each next one adds 1.

mod binder;
mod case;
mod mix;
mod neighbours;
mod nodes;
mod probe;
mod resources;
mod volumes;

use std::{env, fs};

use anyhow::{Context, Result, ensure};
use case::{BATCH, Case};
use mix::Mix;
use probe::Verdict;
use tallyard_bare::{ControlPlane, tallyard_program};

#[tokio::test]
async fn tallyard_and_kube_scheduler_accept_the_same_nodes() -> Result<()> {
    let (first, count) = (setting("DIFFERENTIAL_SEED", 0)?, setting("DIFFERENTIAL_CASES", BATCH)?);
    ensure!(count > 0, "DIFFERENTIAL_CASES must be at least 1");
    tallyard_program()?;
    let seeds: Vec<usize> = (first..first + count).collect();
    let (mut mix, mut disagreements) = (Mix::default(), 0);
    for batch in seeds.chunks(BATCH) {
        let cases: Vec<_> = batch.iter().map(|&seed| Case::draw(seed)).collect();
        let world = probe::load(&cases).await?;
        let (expected, actual) = tokio::try_join!(
            probe::verdicts(&world, &cases, ControlPlane::kube_scheduler_in_place_of_tallyard),
            probe::verdicts(&world, &cases, |plane| plane.tallyard(&[])),
        )?;
        for ((case, expected), actual) in cases.iter().zip(&expected).zip(&actual) {
            mix.add(case, expected);
            if expected.feasible != actual.feasible {
                disagreements += 1;
                report(case, expected, actual)?;
            }
        }
    }
    println!("{mix}");
    ensure!(
        disagreements == 0,
        "{disagreements} of {count} cases disagree; to replay one, set DIFFERENTIAL_CASES=1 and DIFFERENTIAL_SEED"
    );
    // A replay of a few cases has no mix to judge.
    if count >= BATCH { mix.check() } else { Ok(()) }
}

fn setting(name: &str, default: usize) -> Result<usize> {
    env::var(name).map_or(Ok(default), |text| text.parse().with_context(|| format!("{name} must be a whole number")))
}

fn report(case: &Case, expected: &Verdict, actual: &Verdict) -> Result<()> {
    let path = format!("{}/differential-{}.json", env!("CARGO_TARGET_TMPDIR"), case.seed);
    fs::write(&path, serde_json::to_string_pretty(&case.world().chain([case.probe(&[])]).collect::<Vec<_>>())?)?;
    println!("seed {} {:?}: its objects are in {path}", case.seed, case.features);
    println!("  kube-scheduler: nodes {:?}. {}", expected.feasible, expected.refusal);
    println!("  tallyard:       nodes {:?}. {}", actual.feasible, actual.refusal);
    Ok(())
}
