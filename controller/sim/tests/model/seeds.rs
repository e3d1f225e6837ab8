//! The seeded fault simulation.

use tallyard_sim::{run, sweep};

#[test]
fn two_thousand_seeds_keep_every_promise_and_reach_every_fault_and_path() {
    let sweep = sweep(0..2000);
    println!("{sweep}");
    assert!(sweep.failures.is_empty(), "{} seeds failed", sweep.failures.len());
    let unreached: Vec<_> = sweep.counters.iter().filter(|&(_, count)| count == 0).collect();
    assert_eq!(unreached, []);
}

#[test]
fn a_seed_takes_the_same_steps_each_time() {
    for seed in 0..10 {
        assert!(run(seed, false).iter().eq(run(seed, false).iter()), "seed {seed}");
    }
}
