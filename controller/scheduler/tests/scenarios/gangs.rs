//! Asks that start together or not at all.

use crate::harness::*;

#[test]
fn a_gang_starts_only_when_its_minimum_can_and_the_rest_follow_singly() {
    for (nodes, count, minimum, running) in [(2, 3, 3, 0), (3, 3, 3, 3), (3, 5, 2, 3), (1, 5, 2, 0)] {
        let mut cluster = Cluster::of(&vec![4; nodes]);
        let gang = cluster.asks(count, job(4).gang("gang", minimum));
        cluster.rest();
        assert_eq!(cluster.running(&gang), running);
    }
}

#[test]
fn an_incomplete_gang_holds_nothing_and_says_how_many_exist() {
    let mut cluster = Cluster::of(&[8]);
    let running = cluster.run(job(8), "n1");
    let mut gang = cluster.asks(3, job(2).gang("gang", 3));
    cluster.rest();
    assert_eq!(cluster.reserving(&gang), 3);
    cluster.end(gang.pop().unwrap());
    cluster.end(running);
    cluster.rest();
    assert_eq!(cluster.figures(), [0, 0, 4]);
    assert_eq!(cluster.explain(gang[0]).cause, Cause::GangIncomplete { present: 2, minimum: 3 });
    gang.push(cluster.ask(job(2).gang("gang", 3)));
    cluster.settle();
    assert_eq!(cluster.running(&gang), 3);
}

#[test]
fn members_that_run_or_have_succeeded_count_toward_the_minimum() {
    let mut cluster = Cluster::of(&[8]);
    cluster.run(job(1).gang("gang", 3), "n1");
    let last = cluster.ask(job(1).gang("gang", 3));
    cluster.rest();
    assert!(!cluster.runs_now(last));
    cluster.scheduler.set_gang_done(&"team".into(), &"gang".into(), 1);
    cluster.settle();
    assert!(cluster.runs_now(last));
}

/// The last line is Volcano 2633.
#[test]
fn two_gangs_that_each_need_most_of_the_cluster_run_one_after_the_other() {
    let mut cluster = Cluster::of(&[4; 8]);
    cluster.set_queue("other", queue());
    let running = cluster.asks(8, job(4).application("early"));
    cluster.settle();
    let pairs = [(); 6].map(|()| [job(4).gang("a", 6), job(4).gang("b", 6).queue("other")].map(|job| cluster.ask(job)));
    let gangs = [0, 1].map(|gang| pairs.map(|pair| pair[gang]));
    for ending in running {
        cluster.wait(PATIENCE);
        let held = gangs.map(|gang| (cluster.running(&gang), cluster.reserving(&gang)));
        assert!(matches!(held, [(0, 0), (0, 6)] | [(0, 6), (6, 0)]), "{held:?}");
        cluster.end(ending);
    }
    cluster.end_all(&gangs[1]);
    cluster.settle();
    assert_eq!(cluster.running(&gangs[0]), 6);
    cluster.end_all(&gangs[0]);
    cluster.scheduler.set_gang_done(&"team".into(), &"a".into(), 6);
    cluster.settle();
    assert_eq!(cluster.figures(), [0, 0, 0]);
}

#[test]
fn gangs_in_different_partitions_reserve_at_the_same_time() {
    let mut cluster = Cluster::with(Policy::Pack, ["a", "b"].map(|pool| node(4).label("pool", pool)));
    let gangs = [("a", "n1"), ("b", "n2")].map(|(pool, node)| {
        cluster.set_queue(pool, QueueSpec { node_selector: selector("pool", pool), ..queue() });
        cluster.run(job(4).foreign(), node);
        cluster.asks(2, job(2).queue(pool).gang(pool, 2))
    });
    cluster.rest();
    assert_eq!(gangs.map(|gang| cluster.reserving(&gang)), [2, 2]);
}

#[test]
fn a_gang_that_loses_a_reserved_node_and_has_no_other_gives_up_all() {
    let mut cluster = Cluster::of(&[4, 4]);
    cluster.run(job(4), "n1");
    let gang = cluster.asks(2, job(4).gang("gang", 2));
    cluster.rest();
    assert_eq!(cluster.reserving(&gang), 2);
    cluster.edit_node("n1", |spec| spec.cordoned = true);
    let lone = cluster.ask(job(4));
    cluster.rest();
    assert_eq!((cluster.reserving(&gang), cluster.at(lone)), (0, On("n2")));
}

#[test]
fn a_stream_of_lone_asks_does_not_starve_a_gang() {
    let mut cluster = Cluster::of(&[4; 3]);
    cluster.asks(6, job(4));
    cluster.wait(PATIENCE);
    let gang = cluster.asks(3, job(4).gang("gang", 3));
    for oldest in 0..6 {
        cluster.ask(job(4));
        cluster.wait(PATIENCE);
        cluster.end(cluster.grants()[oldest]);
    }
    cluster.settle();
    assert_eq!(cluster.running(&gang), 3);
}

#[test]
fn a_gang_that_was_half_bound_at_a_restart_gets_its_room_before_anyone_else() {
    let mut cluster = Cluster::of(&[4, 4]);
    cluster.ask(job(4).priority(9));
    cluster.run(job(4).gang("gang", 2), "n1");
    cluster.ask(job(4).gang("gang", 2));
    let ids = cluster.restart();
    cluster.settle();
    assert_eq!([cluster.at(ids[0]), cluster.at(ids[2])], [Waiting, On("n2")]);
}

#[test]
fn a_gang_that_keeps_together_finds_the_zone_that_holds_all_of_it() {
    for is_busy in [false, true] {
        let zones = [(4, "small"), (5, "small"), (6, "large"), (6, "large"), (6, "large")];
        let mut cluster = Cluster::with(Policy::Pack, zones.map(|(size, zone)| node(size).label(ZONE, zone)));
        let running = cluster.runs(is_busy.into(), job(6), "n3");
        let gang = cluster.asks(3, job(4).gang("gang", 3).tag("ring").near("ring", ZONE));
        cluster.rest();
        assert_eq!(cluster.reserving(&gang), 3 * running.len());
        cluster.end_all(&running);
        cluster.settle();
        assert_eq!((cluster.running(&gang), cluster.free("n1"), cluster.free("n2")), (3, 4, 5));
    }
}

#[test]
fn a_gang_of_mixed_sizes_places_its_largest_first() {
    let mut cluster = Cluster::of(&[5, 6]);
    let gang = [2, 2, 2, 5].map(|size| cluster.ask(job(size).gang("gang", 4)));
    cluster.settle();
    assert_eq!(cluster.running(&gang), 4);
}

#[test]
fn a_gang_counts_whole_against_the_max() {
    let mut cluster = Cluster::of(&[20]);
    cluster.set_queue("default", queue().max(amount(5)));
    let gang = cluster.asks(3, job(2).gang("gang", 3));
    cluster.rest();
    assert_eq!(cluster.bar(gang[0]), Some(Barred::LargerThanMax(cluster.queue_id("default"), Resource::MEMORY)));
}

#[test]
fn the_drivers_of_a_gang_count_together_and_as_the_one_that_may_always_start() {
    for (others, size, running) in [(0, 20, 2), (1, 5, 2), (1, 10, 0)] {
        let mut cluster = Cluster::of(&[100]);
        cluster.set_queue("default", QueueSpec { max_driver_share: Some(0.2), ..queue() });
        cluster.runs(others, job(5).driver(), "n1");
        let gang = cluster.asks(2, job(size).driver().gang("gang", 2));
        cluster.rest();
        assert_eq!(cluster.running(&gang), running);
    }
}
