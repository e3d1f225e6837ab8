//! What holds for any cluster and workload. The seed is fixed; `PROPTEST_CASES` and `PROPTEST_RNG_SEED` search further.

mod backfill;
mod guarantees;
mod world;

use proptest::{prelude::*, test_runner::RngSeed};

use self::world::world;
use crate::harness::*;

const MOST_EVICTION_ROUNDS: usize = 60;

fn config(cases: u32) -> ProptestConfig {
    let from_environment = ProptestConfig::default();
    let is_set = |name: &str| std::env::var_os(name).is_some();
    ProptestConfig {
        cases: if is_set("PROPTEST_CASES") { from_environment.cases } else { cases },
        rng_seed: if is_set("PROPTEST_RNG_SEED") { from_environment.rng_seed } else { RngSeed::Fixed(8511) },
        failure_persistence: None,
        ..from_environment
    }
}

proptest! {
    #![proptest_config(config(120))]

    /// The harness audits after every pass.
    #[test]
    fn the_ledger_matches_an_independent_count_and_no_node_or_max_is_passed(world in world()) {
        let mut cluster = world.play();
        for id in cluster.records.keys().copied().collect::<Vec<_>>() {
            cluster.scheduler.explain(id, cluster.now);
            cluster.end(id);
            cluster.settle();
        }
        for (_, queue) in cluster.scheduler.ledger().queues() {
            prop_assert_eq!(&queue.usage, &Usage::default());
        }
        prop_assert_eq!(cluster.scheduler.next_wakeup(), None);
    }

    #[test]
    fn the_scheduler_goes_quiet_and_has_then_missed_no_wake_up(world in world()) {
        let mut cluster = world.cluster();
        for (number, step) in world.steps.iter().enumerate() {
            step.take(&mut cluster, number);
            if number % 4 == 3 || number + 1 == world.steps.len() {
                cluster.rest();
                assert_nothing_was_missed(&mut cluster);
            }
        }
    }

    #[test]
    fn every_ask_that_could_run_starts_once_running_work_ends(world in world(), picks in any::<[u8; 7]>()) {
        let mut cluster = world.play();
        for pick in picks.into_iter().cycle() {
            let ends = |record: &Record| record.node.is_some() && record.job.shape.lifetime != Lifetime::Daemon;
            let running: Vec<_> = cluster.records.iter().filter(|(_, one)| ends(one)).map(|(&id, _)| id).collect();
            if running.is_empty() {
                cluster.rest();
                if !cluster.records.values().any(ends) {
                    break;
                }
                continue;
            }
            cluster.end(running[usize::from(pick) % running.len()]);
            cluster.wait((pick % 5).into());
        }
        for id in cluster.records.keys().copied().collect::<Vec<_>>() {
            let could_run = could_start(&cluster, id);
            prop_assert!(!could_run, "{:?} still waits: {:?}", id, cluster.explain(id));
        }
    }

    #[test]
    fn evictions_stop_although_every_victim_asks_again(world in world()) {
        evict_until_rest(&mut world.play());
    }
}

/// Each victim ends and is asked for again.
fn evict_until_rest(cluster: &mut Cluster) {
    for _ in 0..MOST_EVICTION_ROUNDS {
        cluster.rest();
        let victims = cluster.victims();
        if victims.is_empty() {
            return;
        }
        for victim in victims {
            let job = cluster.records[&victim].job.clone();
            cluster.end(victim);
            cluster.ask(job);
            cluster.settle();
        }
    }
    panic!("evictions go on");
}

/// An edit of any queue has every ask tried again, so whatever it brings about was overlooked before.
fn assert_nothing_was_missed(cluster: &mut Cluster) {
    let is_reserved = cluster.scheduler.ledger().reservations().next().is_some();
    for id in cluster.records.keys().copied().collect::<Vec<_>>() {
        if !is_reserved && cluster.bar(id).is_none() {
            assert!(!could_start(cluster, id), "{id:?} has room and waits");
        }
    }
    let before = cluster.decisions.len();
    cluster.set_queue("unused", QueueSpec { weight: cluster.now.0 as f64 + before as f64, ..queue() });
    cluster.rest();
    cluster.delete_queue("unused");
    cluster.rest();
    assert_eq!(cluster.decisions[before..], []);
}

/// Whether a waiting ask, with the rest of its gang, plainly fits its queues and the nodes' free room. It leaves
/// reservations aside, and says no where affinity, spread or a stopped queue would have to be worked out.
fn could_start(cluster: &Cluster, id: ContainerId) -> bool {
    let (record, ledger) = (&cluster.records[&id], cluster.scheduler.ledger());
    let (job, size) = (&record.job, &record.job.shape.resources);
    if record.node.is_some() || !job.shape.affinity.is_empty() || !job.shape.spread.is_empty() {
        return false;
    }
    let fellows = cluster.records.values().filter(|other| other.node.is_none() && other.job.gang == job.gang).count();
    let count = job.gang.as_ref().map_or(1, |gang| gang.minimum);
    let Some((_, leaf)) = cluster.lineage(job).next().filter(|_| fellows >= count as usize) else { return false };
    let is_allowed = leaf.is_leaf
        && cluster.lineage(job).all(|(_, queue)| {
            let has_headroom = |(resource, amount): (Resource, u128)| {
                let held = queue.usage.used.get(resource) - queue.usage.reserved.get(resource);
                cluster.max_of(&queue.name, resource).is_none_or(|max| held + amount <= max)
            };
            queue.fault.is_none() && !queue.spec.stopped && size.times(count).iter().all(has_headroom)
        });
    let places = cluster.nodes.iter().map(|(name, spec)| {
        let mut neighbours = cluster.records.values().filter(|other| other.node.as_ref() == Some(name));
        let is_open = !(spec.cordoned || spec.draining || spec.silent)
            && leaf.partition.matches(&spec.labels)
            && job.shape.node_affinity.iter().all(|affinity| affinity.matches(name, &spec.labels))
            && !neighbours.any(|other| job.clashes_with(&other.job));
        let most = if job.clashes_with(job) { 1 } else { count };
        (1..=most).filter(|&copies| is_open && size.times(copies).fits_in(&ledger[cluster.node_id(name)].free)).count()
    });
    is_allowed && places.sum::<usize>() >= count as usize
}
