//! What one tenant asks for holds up no other.

use crate::harness::*;

#[test]
fn a_gang_that_would_wait_for_a_service_holds_no_node() {
    let mut cluster = Cluster::of(&[8, 8, 8]);
    let service = cluster.run(job(1).foreign().lifetime(Lifetime::Service), "n1");
    let gang = cluster.asks(3, job(8).gang("gang", 3));
    cluster.rest();
    let small = cluster.ask(job(2));
    cluster.rest();
    assert_eq!((cluster.reserving(&gang), cluster.runs_now(small)), (0, true));
    cluster.end(service);
    cluster.rest();
    assert_eq!(cluster.reserving(&gang), 3);
}

#[test]
fn asks_that_wait_for_services_close_at_most_half_the_nodes() {
    let mut cluster = Cluster::of(&[8; 4]);
    for node in ["n1", "n2", "n3", "n4"] {
        cluster.run(job(1).foreign().lifetime(Lifetime::Service), node);
    }
    let large = cluster.asks(4, job(8));
    cluster.rest();
    let small = cluster.ask(job(2));
    cluster.rest();
    assert_eq!((cluster.reserving(&large), cluster.runs_now(small)), (2, true));
}

#[test]
fn many_asks_that_can_never_run_do_not_use_up_the_rounds_of_reserving() {
    let mut cluster = Cluster::of(&[8; 400]);
    (1..=400).for_each(|number| _ = cluster.run(job(5), &format!("n{number}")));
    (0..120).for_each(|number| _ = cluster.ask(job(9 + number)));
    let large = cluster.ask(job(8));
    cluster.wait(5);
    assert_eq!(cluster.reserving(&[large]), 1);
}

#[test]
fn long_waits_of_one_guarantee_do_not_keep_another_from_preempting() {
    let mut cluster = Cluster::of(&[8; 5]);
    cluster.set_queue("fixed", QueueSpec { preemptible: false, ..queue() });
    cluster.set_queue("first", queue().guaranteed(amount(32)));
    cluster.set_queue("second", queue().guaranteed(amount(8)));
    let waiting = ["n1", "n2", "n3", "n4"].map(|node| {
        cluster.run(job(8).queue("fixed"), node);
        cluster.ask(job(8).queue("first").pinned(node))
    });
    cluster.run(job(8), "n5");
    cluster.rest();
    assert_eq!(cluster.reserving(&waiting), 4);
    cluster.ask(job(8).queue("second"));
    cluster.rest();
    assert_eq!(cluster.scheduler.totals().preemptions, 1);
}

#[test]
fn no_headroom_is_kept_for_an_ask_that_needs_what_services_hold() {
    let mut cluster = Cluster::of(&[200]);
    cluster.set_queue("default", queue().max(amount(100)));
    cluster.run(job(20).lifetime(Lifetime::Service), "n1");
    let [large, later] = [(90, "large"), (10, "later")].map(|(size, name)| cluster.ask(job(size).application(name)));
    cluster.rest();
    assert_eq!((cluster.runs_now(large), cluster.runs_now(later)), (false, true));
}

#[test]
fn a_backlog_under_its_own_max_holds_up_only_its_own_queue() {
    let mut cluster = Cluster::of(&[1000]);
    cluster.set_queue("capped", queue().max(amount(4)));
    cluster.ask(job(2).queue("capped").backlog(10, true));
    let [behind, elsewhere] = [job(2).queue("capped").application("later"), job(2)].map(|job| cluster.ask(job));
    cluster.settle();
    assert_eq!((cluster.runs_now(behind), cluster.runs_now(elsewhere)), (false, true));
}

#[test]
fn an_ask_reserves_while_a_stream_of_others_keeps_the_writes_busy() {
    let mut cluster = Cluster::of(&[8, 1000]);
    cluster.run(job(5), "n1");
    let large = cluster.ask(job(8).pinned("n1"));
    cluster.settle();
    cluster.asks(100, job(1).pinned("n2"));
    assert!(cluster.scheduler.schedule(cluster.now + std::time::Duration::from_secs(3), 10));
    assert!(cluster.scheduler.ledger()[large].reservation().is_some());
}

#[test]
fn a_large_ask_starts_under_an_older_applications_endless_stream_of_small_ones() {
    let mut cluster = Cluster::of(&[6, 6]);
    let small = || job(1).application("stream");
    let mut stream = cluster.asks(24, small());
    cluster.wait(5);
    let large = cluster.ask(job(5).application("large"));
    for _ in 0..40 {
        let oldest = stream.iter().position(|&id| cluster.runs_now(id)).unwrap();
        cluster.end(stream.remove(oldest));
        stream.push(cluster.ask(small()));
        cluster.wait(1);
    }
    assert!(cluster.runs_now(large));
}
