//! From the queues' specs to guarantees, caps and faults, and edits of a tree in use.

use crate::harness::*;

fn tree(queues: impl IntoIterator<Item = (&'static str, QueueSpec)>) -> Cluster {
    let mut cluster = Cluster::with(Policy::Pack, [node(100).with(GPU, 10)]);
    queues.into_iter().for_each(|(name, spec)| cluster.set_queue(name, spec));
    cluster.settle();
    cluster
}

#[test]
fn a_guarantee_is_an_amount_or_a_share_of_the_parents_and_is_scaled_to_fit() {
    let cases = [
        (percent(50.0), [percent(40.0), amount(10)], [20, 10], false),
        (amount(40), [percent(25.0), percent(75.0)], [10, 30], false),
        (amount(40), [amount(60), amount(20)], [30, 10], true),
        (amount(400), [percent(50.0), amount(10)], [50, 10], false),
        (Limits::default(), [amount(10), amount(10)], [0, 0], true),
        // YARN refuses 30 and 70.5.
        (percent(100.0), [percent(30.0), percent(70.5)], [29, 70], true),
    ];
    for (parent, [a, b], guaranteed, scaled) in cases {
        let child = |limits| queue().under("parent").guaranteed(limits);
        let cluster = tree([("a", child(a)), ("b", child(b)), ("parent", queue().guaranteed(parent))]);
        assert_eq!(["a", "b"].map(|name| gigabytes(&cluster.queue(name).guaranteed)), guaranteed);
        assert_eq!(cluster.queue("a").scaled_down.contains(&Resource::MEMORY), scaled);
    }
}

#[test]
fn a_third_is_a_third_to_the_last_place_that_can_be_written() {
    for (parts, gpus) in [(333_333_333, 8), (333_000_000, 7), (0, 0)] {
        let mut cluster = Cluster::with(Policy::Pack, [node(100).with(GPU, 24)]);
        cluster.set_queue("a", queue().guaranteed(Limits { others: Some(parts), ..Limits::default() }));
        cluster.settle();
        assert_eq!(cluster.queue("a").guaranteed.get(GPU), gpus);
    }
}

#[test]
fn a_star_covers_every_resource_that_is_not_named_and_follows_the_cluster() {
    let limits = Limits { named: vec![(GPU, Limit::Amount(8))], ..percent(40.0) };
    let mut cluster = tree([("ml", queue().guaranteed(limits))]);
    assert_eq!(cluster.queue("ml").guaranteed, Resources::from_iter([(Resource::MEMORY, 40 * GB), (GPU, 8)]));
    cluster.set_node("n2", node(50).with(Resource::CPU, 10));
    cluster.settle();
    let grown = [(Resource::MEMORY, 60 * GB), (Resource::CPU, 4), (GPU, 8)];
    assert_eq!(cluster.queue("ml").guaranteed, Resources::from_iter(grown));
}

#[test]
fn a_max_is_an_amount_or_a_share_of_the_nearest_max_above() {
    let none = Limits::default;
    let cases = [
        (none(), none(), None),
        (none(), percent(50.0), Some((50, false))),
        (amount(40), none(), Some((40, true))),
        (amount(40), percent(50.0), Some((20, true))),
        (percent(80.0), percent(50.0), Some((40, false))),
        (amount(40), amount(60), Some((40, true))),
    ];
    for (top, leaf, cap) in cases {
        let middle = queue().under("top");
        let cluster =
            tree([("top", queue().max(top)), ("middle", middle), ("leaf", queue().under("middle").max(leaf))]);
        assert_eq!(cluster.queue("leaf").cap(Resource::MEMORY).map(|cap| (cap.amount / GB, cap.fixed)), cap);
    }
}

#[test]
fn a_fault_stops_that_queue_alone_until_it_is_mended() {
    let cases = [
        (vec![], QueueFault::NotFound),
        (vec![("a", QueueSpec { invalid: true, ..queue() })], QueueFault::Invalid),
        (vec![("a", queue().under("missing"))], QueueFault::ParentNotFound),
        (vec![("a", queue().under("a"))], QueueFault::Cycle),
        (vec![("a", queue().under("b")), ("b", queue().under("a"))], QueueFault::Cycle),
        (vec![("a", queue().under("b")), ("b", queue().under("missing"))], QueueFault::Ancestor),
    ];
    for (queues, fault) in cases {
        let mut cluster = tree(queues);
        let asks = [cluster.ask(job(1).queue("a")), cluster.ask(job(1))];
        cluster.wait(60);
        assert_eq!(cluster.bar(asks[0]), Some(Barred::Fault(cluster.queue_id("a"), fault)));
        assert!(cluster.runs_now(asks[1]));
        cluster.delete_queue("b");
        cluster.set_queue("a", queue());
        cluster.settle();
        assert!(cluster.runs_now(asks[0]), "after {fault:?}");
    }
}

#[test]
fn a_tree_may_be_only_so_deep() {
    let mut cluster = tree([("q1", queue())]);
    (1..=MAX_DEPTH)
        .for_each(|level| cluster.set_queue(&format!("q{}", level + 1), queue().under(&format!("q{level}"))));
    cluster.settle();
    let faults = [MAX_DEPTH, MAX_DEPTH + 1].map(|level| cluster.queue(&format!("q{level}")).fault);
    assert_eq!(faults, [None, Some(QueueFault::TooDeep)]);
}

#[test]
fn only_leaves_run_work() {
    let mut cluster = tree([("child", queue().under("default"))]);
    let ask = cluster.ask(job(1));
    cluster.settle();
    assert_eq!(cluster.bar(ask), Some(Barred::NotALeaf(cluster.queue_id("default"))));
    cluster.delete_queue("child");
    cluster.settle();
    assert!(cluster.runs_now(ask));
}

#[test]
fn a_queue_that_is_deleted_or_moved_in_use_loses_no_charge() {
    type Edit = fn(&mut Cluster);
    let cases: [(Edit, [u128; 2]); 5] = [
        (|cluster| cluster.delete_queue("leaf"), [5, 0]),
        (|cluster| cluster.delete_queue("old"), [5, 0]),
        (|cluster| cluster.set_queue("leaf", queue().under("new")), [0, 5]),
        (|cluster| cluster.set_queue("leaf", queue().under("missing")), [5, 0]),
        (|cluster| cluster.set_queue("old", queue().under("leaf")), [5, 0]),
    ];
    for (edit, used) in cases {
        let mut cluster = tree([("old", queue()), ("new", queue()), ("leaf", queue().under("old"))]);
        let running = cluster.run(job(5).queue("leaf"), "n1");
        edit(&mut cluster);
        (0..6).for_each(|_| cluster.wait(10));
        assert_eq!((cluster.used("leaf"), ["old", "new"].map(|name| cluster.used(name))), (5, used));
        cluster.end(running);
        cluster.settle();
    }
}

#[test]
fn after_a_restart_a_deleted_queue_is_still_charged_to_its_parent() {
    let mut cluster = tree([("research", queue().max(amount(8))), ("vision", queue().under("research"))]);
    cluster.run(job(5).queue("research/gone"), "n1");
    let ask = cluster.ask(job(4).queue("vision"));
    cluster.settle();
    assert_eq!(cluster.bar(ask), Some(Barred::Max(cluster.queue_id("research"), Resource::MEMORY)));
}

#[test]
fn a_queue_runs_on_its_partition_and_its_shares_are_of_those_nodes() {
    let mut cluster = Cluster::with(Policy::Pack, [node(100), node(20).label("pool", "fast")]);
    cluster
        .set_queue("fast", QueueSpec { node_selector: selector("pool", "fast"), ..queue().guaranteed(percent(50.0)) });
    cluster.set_queue("leaf", queue().under("fast").guaranteed(percent(50.0)).max(percent(75.0)));
    let asks = cluster.asks(20, job(1).queue("leaf"));
    cluster.settle();
    assert_eq!(["fast", "leaf"].map(|name| gigabytes(&cluster.queue(name).guaranteed)), [10, 5]);
    assert_eq!((cluster.running(&asks), cluster.free("n1")), (15, 100));
    cluster.set_node("n1", node(100).label("pool", "fast"));
    cluster.settle();
    assert_eq!(cluster.running(&asks), 20);
}
