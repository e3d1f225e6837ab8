//! Confirmed release, completions that come by odd routes, and nodes that come and go.

use crate::harness::*;

/// S22, testContainerReleasedByNode and testContainerReleaseWithAllocationTags. YARN refunds the queue at once.
#[test]
fn room_ports_tags_and_the_queues_charge_stay_taken_until_the_end_is_confirmed() {
    let cases = [
        ("room", job(8), job(8)),
        ("a port", job(1).port(80), job(1).port(80)),
        ("a tag", job(1).tag("t1"), job(1).avoid("t1")),
        ("the queue's max", job(2).queue("capped"), job(2).queue("capped")),
    ];
    for (case, first, second) in cases {
        let mut cluster = Cluster::of(&[10]);
        cluster.set_queue("capped", queue().max(amount(3)));
        let first = cluster.run(first, "n1");
        let second = cluster.ask(second);
        for life in [Life::Victim, Life::Releasing { due: cluster.now }, Life::Overdue] {
            cluster.set_life(first, life);
            cluster.wait(3600);
            assert!(!cluster.runs_now(second), "{case} while {life:?}");
        }
        cluster.end(first);
        cluster.settle();
        assert_eq!(cluster.at(second), On("n1"), "{case}");
    }
}

/// S22, testNodeRemovedWithAllocationTags.
#[test]
fn a_deleted_node_keeps_its_tags_until_its_containers_are_released() {
    let mut cluster = Cluster::of(&[10]);
    let tagged = cluster.run(job(1).tag("t1"), "n1");
    cluster.delete_node("n1");
    cluster.wait(60);
    cluster.set_node("n1", node(10));
    let ask = cluster.ask(job(1).avoid("t1"));
    cluster.settle();
    assert!(!cluster.runs_now(ask));
    cluster.end(tagged);
    cluster.settle();
    assert!(cluster.runs_now(ask));
}

/// S23, testIntraAppAntiAffinity and testInterAppAntiAffinity.
#[test]
fn asks_that_avoid_a_tag_run_only_where_it_is_absent() {
    let (mapper, reducer) = (job(1).tag("mapper").avoid("mapper"), job(2).tag("reducer").avoid("reducer"));
    let cases = [
        [(10, mapper.clone(), 4), (10, reducer, 4), (10, job(1).avoid("mapper"), 0)],
        // In YARN the last runs once: there a running container's constraint does not bind those that come later.
        [(3, mapper.clone(), 3), (3, job(1).tag("other").avoid("mapper"), 3), (3, mapper, 0)],
    ];
    for waves in cases {
        let mut cluster = Cluster::of(&[10; 4]);
        for (count, job, running) in waves {
            let asks = cluster.asks(count, job);
            cluster.settle();
            assert_eq!(cluster.running(&asks), running);
        }
    }
}

/// S24, the completions of YARN-3194, testDisappearingContainer and testForHandlingDuplicatedCompltedContainers.
#[test]
fn an_end_that_is_learnt_late_or_twice_is_refunded_once_and_wakes_waiting_work() {
    let outages: [fn(&mut Cluster); 3] =
        [|_| {}, |cluster| cluster.edit_node("n1", |spec| spec.silent = true), |cluster| cluster.delete_node("n1")];
    for outage in outages {
        let mut cluster = Cluster::of(&[8]);
        let [master, worker] = [1, 2].map(|size| cluster.run(job(size), "n1"));
        let waiting = cluster.ask(job(7));
        cluster.wait(PATIENCE);
        outage(&mut cluster);
        cluster.wait(60);
        cluster.end_all(&[worker, worker]);
        cluster.set_node("n1", node(8));
        cluster.settle();
        assert_eq!((cluster.at(waiting), cluster.figures()), (On("n1"), [8, 0, 0]));
        cluster.end_all(&[waiting, worker, master]);
        cluster.settle();
        assert_eq!((cluster.free("n1"), cluster.figures()), (8, [0, 0, 0]));
    }
}

/// S25, testReconnectNode and testNodemanagerReconnect.
#[test]
fn the_cluster_total_follows_nodes_that_fall_silent_and_return_with_another_size() {
    let mut cluster = Cluster::of(&[5, 5]);
    cluster.run(job(1), "n2");
    let silent = NodeSpec { silent: true, ..node(5) };
    for (name, spec, total) in [
        ("n2", silent.clone(), 5),
        ("n1", node(5), 5),
        ("n2", silent, 5),
        ("n2", node(5), 10),
        ("n2", node(10), 15),
        ("n2", node(15), 20),
        ("n1", node(5).label("port", "new"), 20),
        ("n2", node(1), 6),
    ] {
        cluster.set_node(name, spec);
        cluster.settle();
        assert_eq!(gigabytes(&cluster.queue("default").capacity), total);
    }
}

#[test]
fn a_node_that_shrinks_in_use_keeps_its_work_and_takes_more_only_once_it_is_under() {
    let mut cluster = Cluster::of(&[8]);
    let running = cluster.runs(3, job(2), "n1");
    cluster.set_node("n1", node(4));
    let ask = cluster.ask(job(1));
    for (&ending, starts) in running.iter().zip([false, true]) {
        cluster.end(ending);
        cluster.settle();
        assert_eq!(cluster.runs_now(ask), starts);
    }
}

/// Kueue 10076.
#[test]
fn an_ask_that_waits_for_a_stopping_container_takes_any_other_node_that_frees() {
    let mut cluster = Cluster::with(Policy::Pack, [node(8).with(GPU, 8), node(8).with(GPU, 8)]);
    let [stopping, other] = ["n1", "n2"].map(|node| cluster.run(job(1).with(GPU, 8), node));
    cluster.stop(stopping);
    let ask = cluster.ask(job(1).with(GPU, 8));
    cluster.wait(PATIENCE);
    assert_eq!((cluster.at(ask), cluster.queue("default").usage.releasing.get(GPU)), (Reserved("n1"), 8));
    cluster.end(other);
    cluster.settle();
    assert_eq!(cluster.at(ask), On("n2"));
}

#[test]
fn no_one_waits_on_an_overdue_container_if_there_is_another_way() {
    let mut cluster = Cluster::of(&[8, 8]);
    let [stopping, _] = ["n1", "n2"].map(|node| cluster.run(job(8), node));
    cluster.stop(stopping);
    let ask = cluster.ask(job(8));
    cluster.wait(30);
    cluster.set_life(stopping, Life::Overdue);
    cluster.wait(11);
    assert_eq!(cluster.at(ask), Reserved("n2"));
}

/// Volcano 1417.
#[test]
fn pods_nodes_and_queues_give_the_same_ledger_in_any_order() {
    let lists: [fn(&mut Cluster); 3] = [
        |cluster| drop(cluster.runs(2, job(2).queue("research/ml"), "n1")),
        |cluster| cluster.set_node("n1", node(5)),
        |cluster| {
            cluster.set_queue("ml", queue().under("research"));
            cluster.set_queue("research", queue());
        },
    ];
    for order in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
        let mut cluster = Cluster::of(&[]);
        for list in order {
            lists[list](&mut cluster);
            cluster.wait(10);
        }
        let ask = cluster.ask(job(2));
        cluster.settle();
        assert_eq!((cluster.free("n1"), cluster.used("research"), cluster.at(ask)), (1, 4, Waiting));
    }
}
