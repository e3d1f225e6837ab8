//! What a reserved node stays open for.

use crate::harness::*;

#[test]
fn a_reserved_node_takes_only_what_cannot_delay_the_ask() {
    let cases = [
        ("it fits beside", job(6), job(7), job(3), true),
        ("it would be in the way", job(6), job(7), job(4), false),
        ("it ends before the start", job(6).deadline(100), job(10), job(4).deadline(97), true),
        ("it ends after the start", job(6).deadline(100), job(10), job(4).deadline(98), false),
        ("it has no deadline", job(6).deadline(100), job(10), job(4), false),
        ("no deadline bounds the start", job(6), job(10), job(4).deadline(1), false),
        ("it needs another resource", job(6), job(10), job(0).with(Resource::CPU, 2), true),
    ];
    for (case, running, large, small, starts) in cases {
        let mut cluster = Cluster::with(Policy::Pack, [node(10).with(Resource::CPU, 4)]);
        cluster.run(running, "n1");
        let large = cluster.ask(large);
        cluster.wait(PATIENCE);
        let small = cluster.ask(small);
        cluster.settle();
        assert_eq!((cluster.at(large), cluster.runs_now(small)), (Reserved("n1"), starts), "{case}");
    }
}

#[test]
fn the_room_beside_a_reservation_is_given_once() {
    let mut cluster = Cluster::of(&[10]);
    let running = cluster.run(job(5), "n1");
    let large = cluster.ask(job(7));
    cluster.wait(PATIENCE);
    let small = cluster.asks(5, job(1));
    cluster.settle();
    assert_eq!(cluster.running(&small), 3);
    cluster.end(running);
    cluster.settle();
    assert_eq!(cluster.at(large), On("n1"));
}

#[test]
fn a_stream_of_small_asks_does_not_starve_a_large_one() {
    let mut cluster = Cluster::of(&[4, 4]);
    cluster.asks(8, job(1));
    cluster.settle();
    let large = cluster.ask(job(4));
    cluster.wait(PATIENCE);
    for oldest in 0..8 {
        cluster.asks(2, job(1));
        cluster.end(cluster.grants()[oldest]);
        cluster.wait(1);
    }
    assert!(cluster.runs_now(large));
}

#[test]
fn the_executors_of_a_driver_that_a_reservation_waits_for_are_let_past() {
    let mut cluster = Cluster::of(&[8]);
    cluster.run(job(1).application("spark").driver(), "n1");
    cluster.ask(job(8));
    cluster.wait(PATIENCE);
    let asks = [cluster.ask(job(2)), cluster.ask(job(2).application("spark"))];
    cluster.settle();
    assert_eq!(asks.map(|ask| cluster.at(ask)), [Waiting, On("n1")]);
}
