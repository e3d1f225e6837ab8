//! Who reserves which node, and how a reservation is fulfilled, handed off, moved and displaced.

use crate::harness::*;

/// Two nodes of 8 that run 5 each.
fn two_busy_nodes() -> (Cluster, [ContainerId; 2]) {
    let mut cluster = Cluster::of(&[8, 8]);
    let running = ["n1", "n2"].map(|node| cluster.run(job(5), node));
    (cluster, running)
}

/// S1, testAllocateOfReservedContainerFromAnotherNode, and the numbers of YARN-10259.
#[test]
fn a_reserved_ask_is_handed_off_to_the_node_that_frees_first() {
    for (capacity, size, used) in [(12, 8, [16, 24, 16]), (8, 5, [10, 15, 10])] {
        let mut cluster = Cluster::of(&[capacity, capacity]);
        let running = ["n1", "n2"].map(|node| (node, cluster.run(job(size), node)));
        let ask = cluster.ask(job(size));
        cluster.wait(1);
        assert_eq!((cluster.at(ask), cluster.used("default")), (Waiting, used[0]));
        cluster.wait(1);
        assert_eq!(cluster.figures(), [used[1], size, size]);

        let (other, there) = running.into_iter().find(|&(node, _)| cluster.at(ask) != Reserved(node)).unwrap();
        cluster.end(there);
        cluster.settle();
        assert_eq!((cluster.at(ask), cluster.figures()), (On(other), [used[2], 0, 0]));
        assert_eq!(cluster.scheduler.totals().handoffs, 1);
    }
}

/// S3, testExcessReservationWillBeUnreserved.
#[test]
fn a_reservation_ends_with_its_ask() {
    let (mut cluster, _) = two_busy_nodes();
    let withdrawn = cluster.ask(job(6));
    cluster.wait(PATIENCE);
    assert_eq!(cluster.figures(), [16, 6, 6]);
    cluster.end(withdrawn);
    cluster.ask(job(2));
    cluster.settle();
    assert_eq!(cluster.figures(), [12, 0, 0]);
}

/// S4, testSkipAllocationOnNodeReservedByAnotherApp. Without the small node YARN lacks the headroom for the second.
#[test]
fn each_ask_reserves_a_node_of_its_own_that_could_hold_it_even_in_a_full_cluster() {
    for adds_small_node in [true, false] {
        let (mut cluster, _) = two_busy_nodes();
        let first = cluster.ask(job(4));
        cluster.wait(PATIENCE);
        if adds_small_node {
            cluster.set_node("small", node(3));
        }
        let second = cluster.ask(job(4));
        cluster.wait(PATIENCE);
        assert!([Reserved("n1"), Reserved("n2")].iter().all(|at| [cluster.at(first), cluster.at(second)].contains(at)));
        assert_eq!(cluster.used("default"), 18);
    }
}

/// S9, TestReservations.testReservation.
#[test]
fn asks_that_fit_somewhere_reserve_nothing() {
    let mut cluster = Cluster::of(&[8, 8, 8]);
    for (size, node) in [(2, "n1"), (3, "n1"), (3, "n2")] {
        cluster.run(job(size), node);
    }
    cluster.asks(2, job(5));
    cluster.rest();
    assert_eq!(["n1", "n2", "n3"].map(|node| 8 - cluster.free(node)), [5, 8, 5]);
    assert_eq!(cluster.decisions.len(), 2);
}

/// S10, testContinuousReservationLookingWhenUsedEqualsMax.
#[test]
fn a_reservation_that_fills_the_max_is_still_handed_off() {
    let mut cluster = Cluster::of(&[10]);
    cluster.set_node("ballast", NodeSpec { cordoned: true, ..node(90) });
    cluster.set_queue("a", queue().guaranteed(percent(10.0)).max(percent(10.0)));
    cluster.run(job(2).queue("a"), "n1");
    cluster.run(job(1), "n1");
    let asks = cluster.asks(2, job(4).queue("a"));
    cluster.wait(PATIENCE);
    assert_eq!((cluster.at(asks[1]), cluster.used("a")), (Reserved("n1"), 10));
    cluster.set_node("ballast", node(90));
    cluster.settle();
    assert_eq!((cluster.at(asks[1]), cluster.used("a")), (On("ballast"), 10));
}

/// S11, TestContainerAllocation. A deleted node's containers are charged until their pods are released.
#[test]
fn every_end_of_a_reservation_refunds_it_once() {
    type Ending = fn(&mut Cluster, &[ContainerId]);
    let endings: [(Ending, _); 4] = [
        (|cluster, all| cluster.end(all[3]), [6, 0, 0]),
        (|cluster, all| cluster.end(all[2]), [6, 0, 0]),
        (|cluster, _| cluster.delete_node("n1"), [6, 0, 4]),
        (
            |cluster, all| {
                cluster.delete_node("n1");
                cluster.end_all(&all[..3]);
            },
            [0, 0, 4],
        ),
    ];
    for (ending, figures) in endings {
        let mut cluster = Cluster::of(&[8]);
        let all = [1, 1, 4, 4].map(|size| cluster.ask(job(size)));
        cluster.wait(PATIENCE);
        assert_eq!((cluster.figures(), cluster.free("n1")), ([10, 4, 4], 2));
        ending(&mut cluster, &all);
        cluster.wait(1);
        assert_eq!(cluster.figures(), figures);
    }
}

#[test]
fn an_ask_reserves_the_node_where_it_should_start_soonest() {
    let cases = [
        ("less is missing", [job(8), job(4)], "n2"),
        ("an earlier deadline", [job(8).deadline(60), job(4).deadline(600)], "n1"),
        ("a service does not end", [job(8), job(4).lifetime(Lifetime::Service)], "n1"),
        ("a daemon never leaves", [job(8), job(3).foreign().lifetime(Lifetime::Daemon)], "n1"),
    ];
    for (why, [first, second], node) in cases {
        let mut cluster = Cluster::of(&[8, 8]);
        cluster.run(first, "n1");
        cluster.run(second, "n2");
        let ask = cluster.ask(job(6));
        cluster.wait(PATIENCE);
        assert_eq!(cluster.at(ask), Reserved(node), "{why}");
    }
}

#[test]
fn a_reservation_moves_off_a_node_that_is_cordoned_drained_silent_shrunk_or_lost() {
    let edits: [fn(&mut Cluster); 5] = [
        |cluster| cluster.edit_node("n1", |spec| spec.cordoned = true),
        |cluster| cluster.edit_node("n1", |spec| spec.draining = true),
        |cluster| cluster.edit_node("n1", |spec| spec.silent = true),
        |cluster| cluster.set_node("n1", node(5)),
        |cluster| cluster.delete_node("n1"),
    ];
    for edit in edits {
        let mut cluster = Cluster::of(&[8, 8]);
        cluster.run(job(4), "n1");
        cluster.run(job(8), "n2");
        let ask = cluster.ask(job(6));
        cluster.wait(PATIENCE);
        assert_eq!(cluster.at(ask), Reserved("n1"));
        edit(&mut cluster);
        cluster.wait(1);
        assert_eq!(cluster.at(ask), Reserved("n2"));
    }
}

#[test]
fn a_reservation_moves_once_another_node_has_been_twice_as_close_for_ten_seconds() {
    for (ending, node) in [(3, "n1"), (4, "n2")] {
        let mut cluster = Cluster::of(&[8, 8]);
        cluster.runs(6, job(1), "n1");
        let others = cluster.runs(8, job(1), "n2");
        let ask = cluster.ask(job(6));
        cluster.wait(PATIENCE);
        cluster.end_all(&others[..ending]);
        cluster.wait(9);
        assert_eq!(cluster.at(ask), Reserved("n1"));
        cluster.wait(2);
        assert_eq!(cluster.at(ask), Reserved(node));
    }
}

#[test]
fn a_stronger_claim_displaces_a_reservation_and_ties_keep_the_incumbent() {
    let cases = [
        ("a guarantee over none", job(4), job(4).queue("a"), true),
        ("none over a guarantee", job(4).queue("a"), job(4).priority(9), false),
        ("two guarantees", job(4).queue("a"), job(4).queue("b").priority(9), false),
        ("beyond the guarantee", job(4), job(5).queue("a"), false),
        ("priority within a queue", job(4), job(4).priority(1), true),
        ("priority across queues", job(4), job(4).queue("c").priority(1), false),
        ("a tie", job(4), job(4), false),
    ];
    for (case, incumbent, challenger, displaces) in cases {
        let mut cluster = Cluster::of(&[8]);
        cluster.set_queue("a", queue().guaranteed(amount(4)));
        cluster.set_queue("b", queue().guaranteed(amount(4)));
        cluster.set_queue("c", queue());
        cluster.run(job(8).foreign(), "n1");
        let incumbent = cluster.ask(incumbent);
        cluster.wait(PATIENCE);
        let challenger = cluster.ask(challenger);
        cluster.rest();
        let (winner, loser) = if displaces { (challenger, incumbent) } else { (incumbent, challenger) };
        assert_eq!([cluster.at(winner), cluster.at(loser)], [Reserved("n1"), Waiting], "{case}");
    }
}

#[test]
fn a_stronger_claim_takes_the_free_room_that_a_weaker_one_has_gathered() {
    let mut cluster = Cluster::of(&[8]);
    cluster.runs(4, job(1), "n1");
    cluster.ask(job(8));
    cluster.wait(PATIENCE);
    let urgent = cluster.ask(job(4).priority(1));
    cluster.wait(PATIENCE);
    assert_eq!(cluster.at(urgent), On("n1"));
}

#[test]
fn reservations_cover_at_most_four_nodes_or_a_tenth() {
    for (nodes, reserved) in [(3, 3), (10, 4), (60, 6)] {
        let mut cluster = Cluster::of(&vec![8; nodes]);
        let asks = cluster.asks(2 * nodes, job(8));
        cluster.rest();
        assert_eq!((cluster.running(&asks), cluster.reserving(&asks)), (nodes, reserved));
        assert_eq!(cluster.reserving(&asks[nodes..nodes + reserved]), reserved, "the earliest reserve");
    }
}

#[test]
fn reservations_that_wait_for_services_do_not_use_up_the_cap() {
    let mut cluster = Cluster::of(&[8; 5]);
    for node in ["n1", "n2", "n3", "n4"] {
        cluster.run(job(8).lifetime(Lifetime::Service), node);
        cluster.ask(job(8).pinned(node));
    }
    cluster.run(job(8), "n5");
    let ask = cluster.ask(job(8));
    cluster.rest();
    assert_eq!(cluster.at(ask), Reserved("n5"));
}

#[test]
fn a_reservation_protects_its_ports_and_tags() {
    for (holder, intruder) in [
        (job(4).port(80), job(1).port(80)),
        (job(4).avoid("web"), job(1).tag("web")),
        (job(4).tag("web"), job(1).avoid("web")),
    ] {
        let mut cluster = Cluster::of(&[8]);
        cluster.run(job(5), "n1");
        cluster.ask(holder);
        cluster.wait(PATIENCE);
        let asks = [cluster.ask(intruder), cluster.ask(job(1))];
        cluster.settle();
        assert_eq!(asks.map(|ask| cluster.at(ask)), [Waiting, On("n1")]);
    }
}

#[test]
fn a_restart_restores_a_reservation_and_deleting_it_makes_the_ask_choose_again() {
    let mut cluster = Cluster::of(&[8, 8]);
    cluster.run(job(5), "n1");
    let others = cluster.runs(2, job(4), "n2");
    cluster.ask(job(6));
    cluster.wait(PATIENCE);
    cluster.end(others[0]);
    let ask = cluster.restart()[2];
    assert_eq!((cluster.at(ask), cluster.figures()), (Reserved("n1"), [15, 6, 6]));
    cluster.scheduler.unreserve(ask, cluster.now);
    cluster.wait(PATIENCE);
    assert_eq!(cluster.at(ask), Reserved("n2"));
}

#[test]
fn a_stronger_claim_that_would_wait_for_a_service_takes_no_part_of_the_cap_from_one_that_would_not() {
    let mut cluster = Cluster::of(&[8; 5]);
    cluster.run(job(8).lifetime(Lifetime::Service), "n5");
    let asks = cluster.asks(8, job(8));
    cluster.rest();
    let urgent = cluster.ask(job(8).pinned("n5").priority(1));
    cluster.rest();
    assert_eq!((cluster.at(urgent), cluster.reserving(&asks)), (Waiting, 4));
}

#[test]
fn guarantees_and_priorities_do_not_pass_a_node_round_for_ever() {
    let mut cluster = Cluster::of(&[8]);
    cluster.run(job(8).foreign(), "n1");
    let mut asks = Vec::new();
    for name in ["red", "blue"] {
        cluster.set_queue(name, queue().guaranteed(amount(2)));
        asks.extend([job(1), job(3).priority(10)].map(|job| cluster.ask(job.queue(name))));
    }
    cluster.wait(10);
    let holder =
        |cluster: &Cluster| cluster.scheduler.ledger().reservations().map(|(_, held)| held.id).collect::<Vec<_>>();
    let before = holder(&cluster);
    cluster.wait(10);
    assert_eq!((holder(&cluster), cluster.reserving(&asks)), (before, 1));
}
