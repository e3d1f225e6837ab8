//! Backfill never delays a reservation: each case is played with and without the asks that come later.

use std::time::Duration;

use proptest::{collection::vec, prelude::*};

use super::config;
use crate::harness::*;

const CAPACITY: u128 = 16;

#[derive(Clone, Copy, Debug)]
struct Work {
    memory: u128,
    cpu: u128,
    seconds: u64,
    has_deadline: bool,
}

fn work(largest: u128) -> impl Strategy<Value = Work> {
    (1..=largest, 0..=largest, 5..60u64, any::<bool>()).prop_map(|(memory, cpu, seconds, has_deadline)| Work {
        memory,
        cpu,
        seconds,
        has_deadline,
    })
}

impl Work {
    fn job(self) -> Job {
        let job = job(self.memory).with(Resource::CPU, self.cpu);
        if self.has_deadline { job.deadline(self.seconds) } else { job }
    }
}

/// The second at which the large ask starts. One of `later` arrives each second once it has reserved.
fn start_of(large: Work, running: &[Work], later: &[Work]) -> u64 {
    let mut cluster = Cluster::with(Policy::Pack, [node(CAPACITY).with(Resource::CPU, CAPACITY)]);
    let mut lasts: Vec<_> = running.iter().map(|work| (cluster.run(work.job(), "n1"), work.seconds)).collect();
    let (large, mut later) = (cluster.ask(large.job()), later.iter());
    for second in 0.. {
        for (id, seconds) in lasts.clone() {
            let is_over = |record: &Record| record.since + Duration::from_secs(seconds) <= cluster.now;
            if cluster.records.get(&id).is_some_and(|record| record.node.is_some() && is_over(record)) {
                cluster.end(id);
            }
        }
        if cluster.at(large) == Reserved("n1") {
            lasts.extend(later.next().map(|work| (cluster.ask(work.job()), work.seconds)));
        }
        cluster.settle();
        if cluster.runs_now(large) {
            return second;
        }
        cluster.wait(1);
    }
    unreachable!("all work ends")
}

/// The second by which deadlines alone make room, as seen at `now`. Other work may end sooner, but does not say so.
fn bound_of(large: Work, running: &[Work], now: u64) -> Option<u64> {
    (now..60).find(|&second| {
        let left = running.iter().filter(|work| work.seconds > if work.has_deadline { second } else { now });
        let left = left.chain([&large]);
        left.clone().map(|work| work.memory).sum::<u128>() <= CAPACITY
            && left.map(|work| work.cpu).sum::<u128>() <= CAPACITY
    })
}

proptest! {
    #![proptest_config(config(150))]

    #[test]
    fn backfill_never_delays_a_reservation(
        large in (work(8), 4..=8u128).prop_map(|(work, more)| Work { memory: work.memory + more, ..work }),
        running in prop_oneof![vec(work(4), 2..=4), vec(work(8), 2)],
        later in vec(work(4), 1..20),
    ) {
        let alone = start_of(large, &running, &[]);
        let first_bound = (0..alone).find_map(|now| bound_of(large, &running, now));
        prop_assert!(start_of(large, &running, &later) <= first_bound.unwrap_or(alone));
    }
}
