//! What a queue refuses: its max, the headroom kept under it, applications, drivers, namespaces and `Stopped`.

use crate::harness::*;

/// The queues a and b under a parent.
fn family(parent: QueueSpec) -> Cluster {
    let mut cluster = Cluster::of(&[100]);
    cluster.set_queue("parent", parent);
    cluster.set_queue("a", queue().under("parent"));
    cluster.set_queue("b", queue().under("parent"));
    cluster
}

/// Volcano 1860.
#[test]
fn the_newcomer_counts_against_the_max_of_every_ancestor() {
    for (size, starts) in [(1, true), (2, false), (10, false)] {
        let mut cluster = family(queue().max(amount(10)));
        cluster.run(job(9).queue("a"), "n1");
        let ask = cluster.ask(job(size).queue("b"));
        cluster.rest();
        assert_eq!(cluster.runs_now(ask), starts);
    }
}

/// Volcano 921.
#[test]
fn one_refund_starts_one_waiter() {
    let mut cluster = family(queue().max(amount(2)));
    let running = cluster.runs(2, job(1).queue("a"), "n1");
    let asks = ["a", "b"].map(|name| cluster.ask(job(1).queue(name)));
    cluster.rest();
    cluster.end(running[0]);
    cluster.rest();
    assert_eq!(cluster.running(&asks), 1);
}

/// Kueue 12896.
#[test]
fn enormous_asks_overflow_nothing_and_delay_no_one() {
    let mut cluster = family(queue().max(amount(4)));
    let enormous = job(0).with(Resource::MEMORY, i64::MAX as u128);
    let mut asks = cluster.asks(2, enormous.clone().queue("a"));
    asks.extend(cluster.asks(2, enormous.clone().gang("pair", 2)));
    cluster.ask(enormous.backlog(u32::MAX, true));
    let modest = ["a", "default"].map(|name| cluster.ask(job(4).queue(name)));
    cluster.rest();
    assert_eq!((cluster.running(&asks), cluster.reserving(&asks), cluster.running(&modest)), (0, 0, 2));
}

#[test]
fn an_ask_that_a_max_blocks_keeps_later_applications_from_its_headroom() {
    let cases = [
        ("a later application", job(1).queue("a"), false),
        ("a later application of a sibling", job(1).queue("b"), false),
        ("a running application", job(1).queue("a").application("running"), true),
        ("a higher priority", job(1).queue("a").priority(1), true),
        ("another family", job(1), true),
    ];
    for (case, small, starts) in cases {
        let mut cluster = family(queue().max(amount(10)));
        let running = cluster.runs(2, job(3).queue("a").application("running"), "n1");
        let large = cluster.ask(job(6).queue("a"));
        cluster.settle();
        let small = cluster.ask(small);
        cluster.settle();
        assert_eq!(cluster.runs_now(small), starts, "{case}");
        cluster.end(running[0]);
        cluster.settle();
        assert_eq!(cluster.running(&[large, small]), 2, "{case}");
    }
}

#[test]
fn an_ask_that_can_never_run_keeps_no_headroom() {
    for never in [job(11), job(6).pinned("nowhere"), job(6).gang("incomplete", 2)] {
        let mut cluster = family(queue().max(amount(10)));
        cluster.run(job(6).queue("a"), "n1");
        cluster.ask(never.queue("a"));
        let small = cluster.ask(job(1).queue("a"));
        cluster.settle();
        assert!(cluster.runs_now(small));
    }
}

#[test]
fn headroom_is_given_up_with_the_ask() {
    let mut cluster = family(queue().max(amount(10)));
    cluster.run(job(6).queue("a"), "n1");
    let [large, small] = [6, 1].map(|size| cluster.ask(job(size).queue("a")));
    cluster.rest();
    assert_eq!(cluster.bar(small), Some(Barred::Headroom(cluster.queue_id("parent"))));
    cluster.end(large);
    cluster.settle();
    assert!(cluster.runs_now(small));
}

#[test]
fn only_so_many_applications_run_at_once_below_a_queue() {
    let mut cluster = family(QueueSpec { max_running_applications: Some(2), ..queue() });
    let [first, second, third] = [("a", "first"), ("b", "second"), ("a", "third")]
        .map(|(name, application)| cluster.asks(2, job(1).queue(name).application(application)));
    cluster.rest();
    assert_eq!([&first, &second, &third].map(|asks| cluster.running(asks)), [2, 2, 0]);
    assert_eq!(cluster.bar(third[0]), Some(Barred::Applications(cluster.queue_id("parent"))));
    for (&ending, running) in second.iter().zip([0, 2]) {
        cluster.end(ending);
        cluster.settle();
        assert_eq!(cluster.running(&third), running);
    }
}

#[test]
fn drivers_hold_only_their_share_of_what_the_queue_can_reach_but_one_may_always_start() {
    for (max, size, running) in [(100, 10, 2), (50, 5, 2), (50, 30, 1)] {
        let mut cluster = Cluster::of(&[100]);
        cluster.set_queue("default", QueueSpec { max_driver_share: Some(0.2), ..queue().max(amount(max)) });
        let drivers = cluster.asks(4, job(size).driver());
        let executor = cluster.ask(job(10));
        cluster.rest();
        assert_eq!((cluster.running(&drivers), cluster.runs_now(executor)), (running, true));
        cluster.end(drivers[0]);
        cluster.settle();
        assert_eq!(cluster.running(&drivers[1..]), running);
    }
}

#[test]
fn the_namespace_must_match_the_selector_of_every_ancestor() {
    let mut cluster = family(QueueSpec { namespace_selector: selector("unit", "research"), ..queue() });
    cluster.set_queue("a", QueueSpec { namespace_selector: selector("team", "ml"), ..queue().under("parent") });
    let ask = cluster.ask(job(1).queue("a"));
    let (unit, team) = (("unit", "research"), ("team", "ml"));
    for (pairs, barring) in [(&[unit][..], Some("a")), (&[team], Some("parent")), (&[unit, team], None)] {
        cluster.scheduler.set_namespace(&"team".into(), Some(labels(pairs)));
        cluster.settle();
        assert_eq!(cluster.bar(ask), barring.map(|name| Barred::Namespace(cluster.queue_id(name))));
    }
    assert!(cluster.runs_now(ask));
}

#[test]
fn below_a_stopped_queue_running_applications_finish_and_no_new_one_starts() {
    let mut cluster = family(QueueSpec { stopped: true, ..queue() });
    cluster.run(job(1).queue("a").application("running"), "n1");
    let asks = ["new", "running"].map(|application| cluster.ask(job(1).queue("a").application(application)));
    cluster.rest();
    assert_eq!(asks.map(|ask| cluster.at(ask)), [Waiting, On("n1")]);
    cluster.set_queue("parent", queue());
    cluster.settle();
    assert!(cluster.runs_now(asks[0]));
}

#[test]
fn a_reservation_that_its_queue_no_longer_allows_is_dropped() {
    for spec in [queue().max(amount(9)), QueueSpec { stopped: true, ..queue() }] {
        let mut cluster = Cluster::of(&[8]);
        let asks = cluster.asks(2, job(5));
        cluster.rest();
        assert_eq!(cluster.at(asks[1]), Reserved("n1"));
        cluster.set_queue("default", spec);
        cluster.rest();
        assert_eq!(cluster.figures(), [5, 0, 5]);
    }
}
