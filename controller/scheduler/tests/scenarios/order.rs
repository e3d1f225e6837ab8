//! Whose turn it is, between queues and within one.

use crate::harness::*;

/// S18, TestParentQueue.testSingleLevelQueues.
#[test]
fn the_queue_that_has_least_of_its_guarantee_goes_first() {
    for (usage, first) in [([0, 1], "a"), ([2, 2], "b"), ([3, 4], "b"), ([3, 8], "a")] {
        let mut cluster = Cluster::of(&[20]);
        for ((name, share), used) in [("b", 70.0), ("a", 30.0)].into_iter().zip(usage.into_iter().rev()) {
            cluster.set_queue(name, queue().guaranteed(percent(share)));
            cluster.runs(used, job(1).queue(name), "n1");
            cluster.ask(job(1).queue(name));
        }
        cluster.settle();
        assert_eq!(cluster.records[&cluster.grants()[0]].job.queue.as_deref(), Some(first), "at {usage:?}");
    }
}

/// S19, testQueuePriorityOrdering. Queues have no priority, so the order of grants differs and the end does not.
#[test]
fn guarantees_are_met_before_anyone_borrows() {
    let mut cluster = Cluster::of(&[100]);
    cluster.set_queue("a", queue().guaranteed(percent(10.0)).max(percent(20.0)));
    cluster.set_queue("b", queue().guaranteed(percent(20.0)));
    cluster.set_queue("c", queue().guaranteed(percent(70.0)));
    for name in ["a", "b", "c"] {
        cluster.run(job(2).queue(name), "n1");
        cluster.asks(10, job(5).queue(name));
    }
    cluster.settle();
    assert_eq!(["a", "b", "c"].map(|name| cluster.used(name)), [17, 27, 52]);
}

#[test]
fn what_is_spare_beyond_the_guarantees_goes_by_weight() {
    let weighing = |weight: f64| QueueSpec { weight, ..queue() };
    let cases = [
        (weighing(1.0), weighing(1.0), [6, 6]),
        (weighing(1.0), weighing(3.0), [3, 9]),
        (weighing(1.0).guaranteed(amount(6)), weighing(2.0), [8, 4]),
        (weighing(0.0), weighing(1.0), [0, 12]),
        (weighing(0.0), weighing(0.0), [6, 6]),
        (weighing(0.0), weighing(1.0).max(amount(5)), [7, 5]),
    ];
    for (a, b, used) in cases {
        let mut cluster = Cluster::of(&[12]);
        for (name, spec) in [("a", a), ("b", b)] {
            cluster.set_queue(name, spec);
            cluster.asks(12, job(1).queue(name));
        }
        cluster.settle();
        assert_eq!(["a", "b"].map(|name| cluster.used(name)), used);
    }
}

#[test]
fn shares_are_settled_level_by_level() {
    let mut cluster = Cluster::of(&[12]);
    cluster.set_queue("parent", queue());
    cluster.set_queue("a", queue().under("parent"));
    cluster.set_queue("b", queue().under("parent"));
    let names = ["a", "b", "default"];
    names.iter().for_each(|name| drop(cluster.asks(12, job(1).queue(name))));
    cluster.settle();
    assert_eq!(names.map(|name| cluster.used(name)), [3, 3, 6]);
}

/// The example of the paper on Dominant Resource Fairness.
#[test]
fn queues_are_compared_by_their_dominant_shares() {
    let mut cluster = Cluster::with(Policy::Pack, [node(18).with(Resource::CPU, 9)]);
    cluster.set_queue("other", queue());
    let a = cluster.asks(9, job(4).with(Resource::CPU, 1));
    let b = cluster.asks(9, job(1).with(Resource::CPU, 3).queue("other"));
    cluster.settle();
    assert_eq!((cluster.running(&a), cluster.running(&b)), (3, 2));
}

#[test]
fn within_a_queue_priority_comes_first_and_then_age_or_usage() {
    for (fair, priority, running) in [(false, 0, [6, 0]), (true, 0, [3, 3]), (false, 1, [0, 6]), (true, 1, [0, 6])] {
        let mut cluster = Cluster::of(&[6]);
        let old = cluster.asks(6, job(1).application("old"));
        let new = cluster.asks(6, job(1).application("new").priority(priority));
        cluster.set_queue("default", QueueSpec { fair, ..queue() });
        cluster.settle();
        assert_eq!([cluster.running(&old), cluster.running(&new)], running);
    }
}

#[test]
fn an_application_keeps_its_place_through_a_short_gap_without_pods() {
    for (gap, keeps) in [(15, true), (60, false)] {
        let mut cluster = Cluster::of(&[]);
        let first = cluster.ask(job(1).application("old"));
        let rival = cluster.ask(job(1).application("new"));
        cluster.end(first);
        (0..gap).for_each(|_| cluster.wait(1));
        let second = cluster.ask(job(1).application("old"));
        cluster.set_node("n1", node(1));
        cluster.settle();
        assert_eq!(cluster.grants(), [if keeps { second } else { rival }]);
    }
}
