//! One seeded run, and a sweep over many.

use std::{
    ops::Range,
    sync::atomic::{AtomicU64, Ordering},
    time::Duration,
};

use tallyard_reconciler::{Settings, api::Kind};
use tallyard_scheduler::Policy;

use crate::{Cluster, Counters, Milliseconds, SECOND, cluster::trace};

/// How long users work and faults happen.
const STORM: Milliseconds = 100 * SECOND;

#[derive(Default)]
pub struct Sweep {
    pub counters: Counters,
    /// Each seed that failed, and how.
    pub failures: Vec<(u64, String)>,
}

/// Panics if a promise is broken. The same seed always takes the same steps.
pub fn run(seed: u64, traces: bool) -> Counters {
    let mut cluster = Cluster::new(seed, Settings::default(), traces);
    cluster.settings.node_expiry = Duration::from_secs(cluster.pick(&[20, 600]));
    cluster.settings.scheduler.preemption_delay = Duration::from_secs(cluster.pick(&[2, 30]));
    cluster.settings.scheduler.policy = cluster.pick(&[Policy::Pack, Policy::Pack, Policy::Spread]);
    cluster.set_up();
    (0..cluster.pick(&[1, 2])).for_each(|_| cluster.start_replica());
    cluster.choose_faults();
    // Things happen in bursts, since that is where the races are.
    for _ in 0..cluster.within(3..9) {
        let start = cluster.within(0..STORM);
        for _ in 0..cluster.within(1..7) {
            let spread = cluster.pick(&[50, 500, 5 * SECOND]);
            let (delay, is_a_fault) = (start + cluster.within(0..spread), cluster.one_in(3));
            cluster.later(delay, if is_a_fault { Cluster::cause_a_fault } else { Cluster::use_the_cluster });
        }
    }
    cluster.run_for(STORM + 20 * SECOND);
    cluster.stop_faults();
    cluster.run_to_rest();
    cluster.end_services();
    cluster.run_to_rest();
    cluster.clear_out();
    cluster.counters
}

/// Runs the seeds on all cores.
pub fn sweep(seeds: Range<u64>) -> Sweep {
    let next = AtomicU64::new(seeds.start);
    let work = || {
        let mut sweep = Sweep::default();
        for seed in std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed)).take_while(|&seed| seed < seeds.end)
        {
            // The panic's own message then names the seed, which is all that a release build leaves behind.
            let thread = std::thread::Builder::new().name(format!("seed {seed}")).spawn(move || run(seed, false));
            match thread.expect("a thread can be started").join() {
                Ok(counters) => sweep.counters.include(&counters),
                Err(panic) => {
                    let message = panic.downcast_ref::<String>().map(String::as_str);
                    sweep.failures.push((seed, message.or(panic.downcast_ref().copied()).unwrap_or_default().into()));
                }
            }
        }
        sweep
    };
    let mut all = Sweep::default();
    std::thread::scope(|scope| {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        for thread in (0..cores).map(|_| scope.spawn(work)).collect::<Vec<_>>() {
            let part = thread.join().expect("a run's panic is caught");
            all.counters.include(&part.counters);
            all.failures.extend(part.failures);
        }
    });
    all.failures.sort();
    all
}

impl std::fmt::Display for Sweep {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.counters.iter().try_for_each(|(name, count)| writeln!(formatter, "{count:>12} {name}"))?;
        self.failures.iter().try_for_each(|(seed, how)| writeln!(formatter, "seed {seed}: {how}"))?;
        match self.failures.first() {
            Some((seed, _)) => write!(formatter, "To replay one: cargo run --package tallyard-sim -- trace {seed}"),
            None => write!(formatter, "No promise was broken."),
        }
    }
}

impl Cluster {
    /// Deletes all work, and checks that nothing of it stays.
    pub fn clear_out(&mut self) {
        for kind in [Kind::Request, Kind::Pod] {
            self.names(kind).iter().for_each(|name| drop(self.delete(kind, name)));
        }
        self.run_to_rest();
        let left = [Kind::Pod, Kind::Reservation].map(|kind| self.names(kind)).concat();
        assert!(left.is_empty(), "Progress: {left:?} stay after all work is deleted");
        for number in self.replicas.serving() {
            let Some(replica) = self.replicas.get_mut(number) else { continue };
            let left = replica.reconciler.scheduler().ledger().containers().count();
            assert!(left == 0, "Charged once: replica {number} keeps {left} containers after all work is deleted");
        }
    }

    fn end_services(&mut self) {
        trace!(self, "every process ends from now on");
        self.checker.services_end = true;
        self.processes().iter().for_each(|(name, _)| self.finish(name, 0));
    }
}
