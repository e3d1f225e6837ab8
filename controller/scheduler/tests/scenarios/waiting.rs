//! Why an ask waits, the brake, and backlogs: containers that have no pod yet.

use crate::harness::*;

#[test]
fn an_ask_says_how_many_nodes_refuse_it_for_each_reason() {
    let gpu = || node(8).with(GPU, 1);
    let nodes = [node(8), node(8), node(8), gpu().taint(Effect::NoSchedule), gpu().taint(Effect::NoExecute), gpu()];
    let mut cluster = Cluster::with(Policy::Pack, nodes);
    cluster.run(job(1).with(GPU, 1), "n6");
    let ask = cluster.ask(job(1).with(GPU, 1));
    assert_eq!(cluster.explain(ask).cause, Cause::Turn);
    for seconds in [0, PATIENCE] {
        cluster.wait(seconds);
        assert_eq!(cluster.misfits(ask), [(Misfit::TooSmall(GPU), 3), (Misfit::Tainted, 2), (Misfit::Lacks(GPU), 1)]);
    }
}

#[test]
fn an_ask_that_can_never_run_says_so_and_blocks_no_one() {
    for (count, never) in [(1, job(9)), (1, job(7)), (2, job(4).gang("gang", 2)), (1, job(1).pinned("nowhere"))] {
        let mut cluster = Cluster::of(&[8]);
        cluster.run(job(2).foreign().lifetime(Lifetime::Daemon), "n1");
        let never = cluster.asks(count, never);
        let others = cluster.asks(2, job(6));
        cluster.rest();
        assert!(matches!(cluster.explain(never[0]).cause, Cause::NoRoom { could_ever: false, .. }));
        assert_eq!([cluster.at(others[0]), cluster.at(others[1])], [On("n1"), Reserved("n1")]);
    }
}

#[test]
fn a_new_node_is_said_to_help_only_if_none_has_room_and_no_fixed_limit_would_stop_the_ask() {
    let cases = [
        ("no limit", queue(), 8, [true, true]),
        ("a fixed max that is reached", queue().max(amount(8)), 8, [false, false]),
        ("a fixed max with room for one", queue().max(amount(12)), 8, [true, false]),
        ("a share that grows", queue().max(percent(100.0)), 8, [true, true]),
        ("a share while a node has room", queue().max(percent(50.0)), 16, [false, false]),
        ("a limit on applications", QueueSpec { max_running_applications: Some(1), ..queue() }, 8, [false, false]),
        ("a stopped queue", QueueSpec { stopped: true, ..queue() }, 8, [false, false]),
    ];
    for (case, spec, capacity, helps) in cases {
        let mut cluster = Cluster::of(&[capacity]);
        cluster.set_queue("default", spec);
        cluster.run(job(8), "n1");
        let asks = [(); 2].map(|()| cluster.ask(job(4)));
        for seconds in [0, PATIENCE] {
            cluster.wait(seconds);
            assert_eq!(asks.map(|ask| cluster.explain(ask).new_node_helps), helps, "{case} after {seconds} s");
        }
    }
}

#[test]
fn the_brake_pauses_placement_and_not_release() {
    let mut cluster = Cluster::of(&[8]);
    let running = cluster.run(job(8), "n1");
    cluster.scheduler.set_brake(Brake { placement: true, preemption: false });
    let ask = cluster.ask(job(8));
    cluster.end(running);
    cluster.rest();
    assert_eq!((cluster.explain(ask).cause, cluster.figures()), (Cause::Paused, [0, 0, 8]));
    cluster.scheduler.set_brake(Brake::default());
    cluster.settle();
    assert_eq!(cluster.scheduler.explain(ask, cluster.now), None);
}

#[test]
fn a_backlog_counts_as_pending_and_is_never_placed() {
    for coming in [false, true] {
        let mut cluster = Cluster::of(&[8]);
        let backlog = cluster.ask(job(2).backlog(100, coming));
        cluster.rest();
        assert_eq!(cluster.figures(), [0, 0, 200]);
        assert_eq!(cluster.decisions, Vec::from_iter(coming.then_some(Decision::Wanted(backlog))));
    }
}

#[test]
fn a_backlog_whose_pods_are_coming_keeps_its_turn_only_while_room_is_scarce() {
    for (capacity, coming, later_starts) in [(4, true, false), (4, false, true), (100, true, true)] {
        let mut cluster = Cluster::of(&[capacity]);
        let backlog = cluster.ask(job(4).application("early").backlog(1, coming));
        let later = cluster.ask(job(4));
        cluster.settle();
        assert_eq!(cluster.runs_now(later), later_starts);
        cluster.end(backlog);
        let pod = cluster.ask(job(4).application("early"));
        cluster.settle();
        assert_eq!(cluster.runs_now(pod), coming);
    }
}

#[test]
fn the_figures_that_changed_are_named_once() {
    let mut cluster = Cluster::of(&[8, 8]);
    cluster.set_queue("parent", queue());
    cluster.set_queue("leaf", queue().under("parent"));
    let mut changed = |ask: Option<Job>| {
        ask.map(|ask| cluster.ask(ask));
        cluster.settle();
        [cluster.scheduler.take_changed_nodes(), cluster.scheduler.take_changed_queues()].concat().join(" ")
    };
    changed(None);
    assert_eq!(changed(Some(job(1).queue("leaf").pinned("n2"))), "n2 leaf parent");
    assert_eq!(changed(None), "");
}
