//! Evictions that restore a guarantee.

use std::time::Duration;

use crate::harness::*;

/// The queue `owner` has this guarantee, and `default` borrows.
fn lending(nodes: &[u128], guarantee: u128) -> Cluster {
    let mut cluster = Cluster::of(nodes);
    cluster.set_queue("owner", queue().guaranteed(amount(guarantee)));
    cluster
}

fn claim(size: u128) -> Job {
    job(size).queue("owner")
}

fn end_victims(cluster: &mut Cluster) {
    for victim in cluster.victims() {
        let job = cluster.records[&victim].job.clone();
        cluster.end(victim);
        cluster.ask(job);
        cluster.wait(1);
    }
}

/// S21, testPriorityPreemptionWhenAllQueuesAreBelowGuaranteedCapacities. In YARN a queue's priority lets it take
/// two containers from a queue that is under its guarantee.
#[test]
fn only_what_a_queue_holds_above_its_guarantee_is_taken_and_only_after_the_delay() {
    for (guarantee, victims) in [(8, 0), (6, 0), (5, 2)] {
        let mut cluster = lending(&[20, 20], 28);
        cluster.set_queue("default", queue().guaranteed(amount(guarantee)));
        cluster.runs(4, job(1), "n1");
        cluster.runs(3, job(1), "n2");
        let ask = cluster.ask(claim(18).pinned("n1"));
        cluster.wait(29);
        assert_eq!((cluster.at(ask), cluster.victims().len()), (Reserved("n1"), 0));
        cluster.wait(2);
        assert_eq!(cluster.victims().len(), victims);
        end_victims(&mut cluster);
        assert_eq!(cluster.runs_now(ask), victims > 0);
    }
}

#[test]
fn nothing_is_evicted_without_a_claim_under_a_guarantee_and_a_victim_that_may_be_taken() {
    let cases = [
        ("no guarantee", job(8), job(4).queue("plain").priority(9)),
        ("beyond the guarantee", job(8), claim(5)),
        ("a resource that is not guaranteed", job(1).with(GPU, 1), job(0).with(GPU, 1).queue("owner")),
        ("a claimant that never preempts", job(8), Job { preempts: false, ..claim(4) }),
        ("an ancestor that is not preemptible", job(8).queue("sheltered"), claim(4)),
        ("another scheduler's pod", job(8).foreign(), claim(4)),
        ("a node that would not take it", job(8), claim(4).pinned("nowhere")),
    ];
    for (case, running, ask) in cases {
        let mut cluster = lending(&[], 4);
        cluster.set_node("n1", node(8).with(GPU, 1));
        cluster.set_queue("plain", queue());
        cluster.set_queue("shelter", QueueSpec { preemptible: false, ..queue() });
        cluster.set_queue("sheltered", queue().under("shelter"));
        cluster.run(running, "n1");
        cluster.ask(ask);
        cluster.rest();
        assert_eq!(cluster.victims(), [], "{case}");
    }
}

#[test]
fn victims_are_the_lowest_priority_then_the_newest_with_drivers_last_and_gangs_whole() {
    let member = || job(2).gang("gang", 2);
    let cases = [
        (2, [job(2), job(2), job(2)], vec![2]),
        (4, [job(2), job(2), job(2)], vec![1, 2]),
        (2, [job(2).priority(-1), job(2), job(2)], vec![0]),
        (2, [job(2), job(2), job(2).priority(-1).driver()], vec![1]),
        (2, [member(), job(2), member()], vec![0, 2]),
        (4, [job(4), job(1), job(1)], vec![0]),
    ];
    for (size, jobs, victims) in cases {
        let mut cluster = lending(&[6], 4);
        let running = jobs.map(|job| {
            cluster.wait(1);
            cluster.run(job, "n1")
        });
        cluster.ask(claim(size));
        cluster.rest();
        assert_eq!(cluster.victims(), victims.into_iter().map(|index| running[index]).collect::<Vec<_>>());
    }
}

#[test]
fn the_node_that_costs_least_is_cleared() {
    let mut cluster = lending(&[4, 4, 4], 4);
    cluster.runs(4, job(1), "n1");
    let cheapest = cluster.run(job(4), "n2");
    cluster.run(job(4).priority(1), "n3");
    let ask = cluster.ask(claim(4));
    cluster.rest();
    assert_eq!((cluster.victims(), cluster.at(ask)), (vec![cheapest], Reserved("n2")));
}

#[test]
fn a_guarantee_is_restored_after_one_delay_on_as_many_nodes_at_a_time_as_may_be_reserved() {
    let mut cluster = lending(&[2; 10], 12);
    cluster.asks(20, job(1));
    cluster.settle();
    let asks = cluster.asks(20, claim(1));
    cluster.wait(DELAY);
    assert_eq!(cluster.victims().len(), 8);
    end_victims(&mut cluster);
    end_victims(&mut cluster);
    assert_eq!(cluster.running(&asks), 12);
    cluster.rest();
    assert_eq!((cluster.running(&asks), cluster.victims().len()), (12, 0));
}

#[test]
fn room_is_made_for_all_of_a_gang_or_none() {
    for (second, victims) in [(job(4), 2), (job(4).foreign(), 0)] {
        let mut cluster = lending(&[4, 4], 8);
        cluster.run(job(4), "n1");
        cluster.run(second, "n2");
        let gang = cluster.asks(2, claim(4).gang("gang", 2));
        cluster.rest();
        assert_eq!(cluster.victims().len(), victims);
        end_victims(&mut cluster);
        assert_eq!(cluster.running(&gang), victims);
    }
}

#[test]
fn a_disruption_budget_is_never_overdrawn() {
    let mut cluster = lending(&[4], 4);
    cluster.runs(4, job(1).tag("web"), "n1");
    cluster.asks(4, claim(1));
    for allowed in [0, 1, 3] {
        let budget = Budget { selector: selector("web", ""), allowed };
        cluster.scheduler.set_budget(&"team".into(), &"web".into(), Some(budget));
        cluster.rest();
        assert_eq!(cluster.victims().len(), allowed as usize);
    }
}

#[test]
fn a_victim_whose_eviction_is_refused_is_left_alone_for_a_while() {
    for others in [0, 1] {
        let mut cluster = lending(&[4 + 4 * others as u128], 4);
        let other = cluster.runs(others, job(4), "n1");
        let refused = cluster.run(job(4), "n1");
        cluster.ask(claim(4));
        cluster.wait(DELAY);
        assert_eq!(cluster.victims(), [refused]);
        cluster.scheduler.spare(refused, cluster.now + Duration::from_secs(60));
        cluster.records[&refused].life = Life::Running;
        cluster.wait(59);
        assert_eq!(cluster.victims(), other);
        cluster.rest();
        assert_eq!(cluster.victims().len(), 1);
    }
}

#[test]
fn under_a_full_parent_a_sibling_makes_way_although_nodes_have_room() {
    let mut cluster = Cluster::of(&[100]);
    cluster.set_queue("parent", queue().guaranteed(amount(8)).max(amount(8)));
    cluster.set_queue("owner", queue().under("parent").guaranteed(amount(4)));
    cluster.set_queue("sibling", queue().under("parent"));
    let borrowed = cluster.asks(12, job(1).queue("sibling").application("greedy"));
    cluster.runs(4, job(1), "n1");
    cluster.settle();
    let asks = cluster.asks(3, claim(2));
    cluster.rest();
    assert_eq!(cluster.victims(), borrowed[4..8]);
    end_victims(&mut cluster);
    cluster.rest();
    assert_eq!((cluster.running(&asks), cluster.used("sibling"), cluster.victims().len()), (2, 4, 0));
}

#[test]
fn headroom_that_is_freed_for_a_claimant_stays_its_own_although_a_larger_ask_leads_its_queue() {
    let mut cluster = Cluster::of(&[100]);
    cluster.set_queue("parent", queue().guaranteed(amount(8)).max(amount(8)));
    cluster.set_queue("owner", queue().under("parent").guaranteed(amount(4)));
    cluster.set_queue("sibling", queue().under("parent"));
    cluster.asks(12, job(1).queue("sibling").application("greedy"));
    cluster.settle();
    let [_beyond_the_guarantee, within_it] = [claim(7), claim(2)].map(|job| cluster.ask(job));
    cluster.rest();
    end_victims(&mut cluster);
    cluster.rest();
    assert_eq!((cluster.at(within_it), cluster.scheduler.totals().preemptions), (On("n1"), 2));
}

/// Kueue 6143.
#[test]
fn a_victim_serves_one_claimant_and_another_is_chosen_if_it_hangs() {
    let mut cluster = lending(&[4, 4, 4], 8);
    let running = ["n1", "n2", "n3"].map(|node| cluster.run(job(4), node));
    let asks = cluster.asks(2, claim(4));
    cluster.wait(DELAY);
    let victims = cluster.victims();
    assert_eq!(victims.len(), 2);
    victims.iter().for_each(|&victim| cluster.stop(victim));
    cluster.wait(30);
    assert_eq!(cluster.victims(), []);
    cluster.end(victims[1]);
    cluster.set_life(victims[0], Life::Overdue);
    cluster.wait(1);
    assert_eq!(cluster.victims(), running.into_iter().filter(|id| !victims.contains(id)).collect::<Vec<_>>());
    end_victims(&mut cluster);
    assert_eq!((cluster.running(&asks), gigabytes(&cluster.queue("default").usage.releasing)), (2, 4));
}

/// YuniKorn 3092.
#[test]
fn a_weaker_reservation_does_not_shield_its_node() {
    let mut cluster = lending(&[4, 4], 4);
    let borrowers = cluster.asks(4, job(4));
    cluster.wait(PATIENCE);
    assert_eq!(cluster.reserving(&borrowers), 2);
    let ask = cluster.ask(claim(4));
    cluster.wait(DELAY);
    end_victims(&mut cluster);
    assert!(cluster.runs_now(ask));
}

/// Volcano 4947. Its own numbers, the first row, would take the victim's queue below its guarantee.
#[test]
fn the_victim_does_not_take_its_room_back() {
    for (guarantee, evictions) in [(3, 0), (0, 1)] {
        let mut cluster = lending(&[8], 5);
        cluster.set_queue("default", queue().guaranteed(amount(guarantee)));
        cluster.run(job(4).application("early"), "n1");
        cluster.run(claim(1), "n1");
        let ask = cluster.ask(claim(4));
        for _ in 0..3 {
            cluster.rest();
            end_victims(&mut cluster);
        }
        assert_eq!((cluster.scheduler.totals().preemptions, cluster.runs_now(ask)), (evictions, evictions > 0));
    }
}

/// Kueue 3779.
#[test]
fn a_queue_that_borrows_evicts_no_other_borrower() {
    let mut cluster = lending(&[300], 150);
    cluster.set_queue("idle", queue().guaranteed(amount(150)));
    cluster.run(claim(250), "n1");
    cluster.run(job(50), "n1");
    cluster.ask(claim(50));
    cluster.rest();
    assert_eq!(cluster.victims(), []);
}

#[test]
fn either_brake_pauses_preemption() {
    for brake in [Brake { preemption: true, placement: false }, Brake { preemption: false, placement: true }] {
        let mut cluster = lending(&[4], 4);
        let running = cluster.run(job(4), "n1");
        cluster.ask(claim(4));
        cluster.wait(1);
        cluster.scheduler.set_brake(brake);
        cluster.wait(600);
        assert_eq!((cluster.victims(), cluster.scheduler.next_wakeup()), (vec![], None));
        cluster.scheduler.set_brake(Brake::default());
        cluster.settle();
        assert_eq!(cluster.victims(), [running]);
    }
}

#[test]
fn a_claimant_that_waits_on_one_node_may_still_displace_a_borrower_on_another() {
    let mut cluster = lending(&[4, 4], 4);
    cluster.run(job(4).foreign().deadline(600), "n1");
    let borrowers = cluster.asks(2, job(4).pinned("n2"));
    cluster.wait(PATIENCE);
    let ask = cluster.ask(claim(4));
    cluster.wait(PATIENCE);
    assert_eq!([cluster.at(ask), cluster.at(borrowers[1])], [Reserved("n1"), Reserved("n2")]);
    cluster.rest();
    assert_eq!((cluster.victims(), cluster.at(ask)), (vec![borrowers[0]], Reserved("n2")));
}

#[test]
fn borrowers_under_the_same_parent_pay_first_and_others_if_that_is_not_enough() {
    for (siblings_guarantee, outsiders_evicted) in [(0, 0), (1, 4)] {
        let mut cluster = Cluster::of(&[8]);
        cluster.set_queue("parent", queue().guaranteed(amount(5)));
        cluster.set_queue("owner", queue().under("parent").guaranteed(amount(4)));
        cluster.set_queue("sibling", queue().under("parent").guaranteed(amount(siblings_guarantee)));
        cluster.runs(4, job(1).queue("sibling"), "n1");
        cluster.runs(4, job(1), "n1");
        cluster.ask(claim(4));
        cluster.rest();
        let evicted = gigabytes(&cluster.queue("default").usage.releasing);
        assert_eq!((cluster.victims().len(), evicted), (4, outsiders_evicted));
    }
}

#[test]
fn a_claim_gets_past_a_full_parent_and_a_full_reserved_node_together() {
    for size in [3, 4] {
        let mut cluster = Cluster::of(&[14]);
        cluster.set_queue("parent", queue().guaranteed(amount(5)).max(amount(5)));
        cluster.set_queue("owner", queue().under("parent").guaranteed(amount(4)));
        cluster.set_queue("sibling", queue().under("parent"));
        cluster.runs(3, job(1).queue("sibling"), "n1");
        cluster.asks(15, job(1));
        cluster.rest();
        let ask = cluster.ask(claim(size));
        for _ in 0..3 {
            cluster.rest();
            end_victims(&mut cluster);
        }
        assert!(cluster.runs_now(ask));
    }
}

#[test]
fn freed_room_stays_reserved_while_the_claimant_waits_for_a_daemon_that_is_stopping() {
    let mut cluster = lending(&[9], 4);
    let daemon = cluster.run(job(1).foreign().lifetime(Lifetime::Daemon), "n1");
    cluster.run(job(5).foreign(), "n1");
    cluster.run(job(3), "n1");
    cluster.stop(daemon);
    let ask = cluster.ask(claim(4));
    cluster.wait(DELAY);
    end_victims(&mut cluster);
    cluster.end(daemon);
    cluster.settle();
    assert_eq!((cluster.at(ask), cluster.scheduler.totals().preemptions), (On("n1"), 1));
}

#[test]
fn claims_that_share_a_node_come_to_rest_when_one_of_their_victims_hangs() {
    let mut cluster = lending(&[8], 8);
    let running = cluster.runs(2, job(4), "n1");
    let asks = [1, 0].map(|priority| cluster.ask(claim(4).priority(priority)));
    cluster.rest();
    cluster.set_life(running[0], Life::Overdue);
    cluster.rest();
    cluster.end(running[1]);
    cluster.settle();
    assert_eq!(asks.map(|ask| cluster.at(ask)), [On("n1"), Reserved("n1")]);
}

/// Every node is full with one borrowed container, and `claims` asks each need a node. Victims end within a second.
/// Returns the seconds from the end of the delay until all run, and how many drivers were evicted.
fn take_back(nodes: usize, claims: usize, is_driver: impl Fn(usize) -> bool) -> (u64, usize) {
    let mut cluster = lending(&vec![1; nodes], claims as u128);
    for number in 1..=nodes {
        cluster.run(Job { driver: is_driver(number), ..job(1) }, &format!("n{number}"));
    }
    let asks = cluster.asks(claims, claim(1));
    cluster.wait(29);
    let (mut seconds, mut drivers) = (0, 0);
    while cluster.running(&asks) < claims {
        assert!(seconds < 100, "only {} run", cluster.running(&asks));
        cluster.wait(1);
        let victims = cluster.victims();
        drivers += victims.iter().filter(|victim| cluster.records[*victim].job.driver).count();
        cluster.end_all(&victims);
        cluster.settle();
        seconds += 1;
    }
    (seconds, drivers)
}

/// Searches are paced by the nodes that they look at, so the scheduler's own clock shows their cost.
#[test]
fn ten_times_the_claims_on_ten_times_the_nodes_wait_no_longer() {
    let [small, large] = [200, 2_000].map(|nodes| take_back(nodes, nodes / 2, |_| false).0);
    assert!(large <= small + 2, "{small} s, and {large} s");
}

#[test]
fn a_long_run_of_dear_nodes_does_not_hide_the_cheap_ones_that_were_seen_before_it() {
    assert_eq!(take_back(1_000, 200, |number| (300..800).contains(&number)).1, 0);
}

#[test]
fn a_claim_that_few_nodes_suit_leaves_the_cheap_nodes_known() {
    let mut cluster = lending(&[1; 400], 10);
    for number in 1..=400 {
        cluster.run(Job { driver: number > 100, ..job(1) }, &format!("n{number}"));
    }
    for ask in [claim(1), claim(1).pinned("n50"), claim(1)] {
        cluster.ask(ask);
        cluster.rest();
        let [victim] = cluster.victims()[..] else { panic!("{:?}", cluster.victims()) };
        assert!(!cluster.records[&victim].job.driver);
        cluster.end(victim);
        cluster.settle();
    }
}

#[test]
fn headroom_is_cleared_once_on_a_large_cluster_however_long_the_victims_take() {
    for claims in [1, 32] {
        let mut cluster = Cluster::of(&[1; 400]);
        cluster.set_queue("parent", queue().guaranteed(amount(400)).max(amount(400)));
        cluster.set_queue("owner", queue().under("parent").guaranteed(amount(100)));
        cluster.set_queue("sibling", queue().under("parent"));
        for number in 1..=400 {
            cluster.run(job(1).queue("sibling"), &format!("n{number}"));
        }
        cluster.asks(claims, claim(1));
        cluster.wait(DELAY + 5);
        assert_eq!(cluster.victims().len(), claims);
    }
}

#[test]
fn a_gang_that_needs_every_place_of_a_large_cluster_finds_them_wherever_the_search_starts() {
    let mut cluster = lending(&[2; 150], 300);
    for number in 1..=150 {
        for priority in [0, 1] {
            cluster.run(job(1).priority(priority), &format!("n{number}"));
        }
    }
    for (count, job) in [(1, claim(1)), (299, claim(1).gang("wide", 299))] {
        let asks = cluster.asks(count, job);
        cluster.rest();
        let victims = cluster.victims();
        cluster.end_all(&victims);
        cluster.settle();
        assert_eq!((victims.len(), cluster.running(&asks)), (count, count));
    }
}
