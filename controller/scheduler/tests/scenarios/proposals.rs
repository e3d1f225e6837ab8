//! Charged once: stale and duplicate proposals, put straight to commit.

use crate::harness::*;

fn allocate(cluster: &Cluster, ask: ContainerId, node: &str) -> Operation {
    Operation::Allocate { ask, node: cluster.node_id(node) }
}

fn reserve(cluster: &Cluster, ask: ContainerId, node: &str) -> Operation {
    Operation::Reserve { ask, node: cluster.node_id(node), since: cluster.now, promised: false }
}

fn unreserve(cluster: &Cluster, ask: ContainerId) -> Operation {
    Operation::Unreserve { ask, reservation: cluster.scheduler.ledger()[ask].reservation().unwrap().id }
}

#[test]
fn one_proposal_committed_three_times_counts_once() {
    let mut cluster = Cluster::of(&[8]);
    let ask = cluster.ask(job(2));
    let proposal = [allocate(&cluster, ask, "n1")];
    assert_eq!([(); 3].map(|()| cluster.commit(&proposal)), [Ok(()), Err(Refusal::Stale), Err(Refusal::Stale)]);
    assert_eq!((cluster.figures(), cluster.free("n1")), ([2, 0, 0], 6));
    assert_eq!((cluster.decisions.len(), cluster.scheduler.totals().refused_proposals), (1, 2));
}

/// S5, testCommitDuplicatedAllocateFromReservedProposals.
#[test]
fn one_fulfilment_committed_three_times_counts_once() {
    let mut cluster = Cluster::of(&[8]);
    let [_, large] = [1, 6].map(|size| cluster.run(job(size), "n1"));
    let asks = cluster.asks(5, job(2));
    cluster.wait(PATIENCE);
    cluster.end(large);
    let proposal = [unreserve(&cluster, asks[0]), allocate(&cluster, asks[0], "n1")];
    assert_eq!([(); 3].map(|()| cluster.commit(&proposal)), [Ok(()), Err(Refusal::Stale), Err(Refusal::Stale)]);
    assert_eq!(cluster.free("n1"), 5);
    cluster.rest();
    assert_eq!((cluster.running(&asks), cluster.free("n1"), cluster.figures()), (3, 1, [9, 2, 4]));
}

/// S6, testReleaseOutdatedReservedContainer.
#[test]
fn two_handoffs_of_one_reservation_count_once() {
    let mut cluster = Cluster::of(&[8, 8, 8]);
    cluster.run(job(4), "n1");
    let asks = cluster.asks(3, job(5));
    cluster.commit(&[reserve(&cluster, asks[0], "n1")]).unwrap();
    let release = unreserve(&cluster, asks[0]);
    assert_eq!(cluster.commit(&[release, allocate(&cluster, asks[0], "n2")]), Ok(()));
    for ask in [asks[0], asks[1]] {
        assert_eq!(cluster.commit(&[release, allocate(&cluster, ask, "n3")]), Err(Refusal::Stale));
    }
    assert_eq!(cluster.figures(), [9, 0, 10]);
    cluster.rest();
    assert_eq!((cluster.running(&asks), cluster.figures()), (2, [19, 5, 5]));
}

/// S7, testCommitOutdatedReservedProposal.
#[test]
fn a_held_back_proposal_does_not_touch_the_next_reservation_of_its_node() {
    let mut cluster = Cluster::of(&[9, 9]);
    let running = [(1, "n1"), (1, "n1"), (5, "n1"), (5, "n2")].map(|(size, node)| cluster.run(job(size), node));
    let first = cluster.ask(job(5));
    cluster.commit(&[reserve(&cluster, first, "n1")]).unwrap();
    let held_back = [unreserve(&cluster, first), reserve(&cluster, first, "n1")];
    cluster.end(running[3]);
    let second = cluster.ask(job(5).pinned("n1"));
    cluster.wait(PATIENCE);
    assert_eq!(cluster.commit(&held_back), Err(Refusal::Stale));
    assert_eq!((cluster.at(first), cluster.at(second), cluster.used("default")), (On("n2"), Reserved("n1"), 17));
}

#[test]
fn a_proposal_about_an_ended_reservation_does_not_touch_its_successor() {
    let mut cluster = Cluster::of(&[8, 8]);
    let ask = cluster.ask(job(5));
    cluster.commit(&[reserve(&cluster, ask, "n1")]).unwrap();
    let stale = unreserve(&cluster, ask);
    cluster.commit(&[stale, reserve(&cluster, ask, "n2")]).unwrap();
    assert_eq!((cluster.commit(&[stale]), cluster.at(ask)), (Err(Refusal::Stale), Reserved("n2")));
}

/// S8, the four short rejections, and their kin.
#[test]
fn a_proposal_is_refused_if_the_ledger_has_changed_under_it() {
    type Propose = fn(&Cluster, ContainerId, &str) -> Operation;
    type Change = fn(&mut Cluster, ContainerId);
    let cases: [(Propose, Change, Refusal); 7] = [
        (allocate, |cluster, _| _ = cluster.run(job(5), "n1"), Refusal::Node(Misfit::Lacks(Resource::MEMORY))),
        (reserve, |cluster, ask| cluster.end(ask), Refusal::Stale),
        (allocate, |cluster, ask| cluster.end(ask), Refusal::Stale),
        (reserve, |cluster, _| cluster.delete_node("n1"), Refusal::Node(Misfit::Silent)),
        (allocate, |cluster, _| cluster.edit_node("n1", |spec| spec.draining = true), Refusal::Node(Misfit::Draining)),
        (allocate, |cluster, _| _ = cluster.run(job(1).port(80), "n1"), Refusal::Node(Misfit::Ports)),
        (reserve, |cluster, _| cluster.set_node("n1", node(4)), Refusal::Node(Misfit::TooSmall(Resource::MEMORY))),
    ];
    for (propose, change, refusal) in cases {
        let mut cluster = Cluster::of(&[9]);
        cluster.run(job(1), "n1");
        let ask = cluster.ask(job(5).port(80));
        let operation = propose(&cluster, ask, "n1");
        change(&mut cluster, ask);
        assert_eq!(cluster.commit(&[operation]), Err(refusal));
        assert_eq!(cluster.decisions, []);
    }
}

#[test]
fn a_proposal_happens_whole_or_not_at_all() {
    let mut cluster = Cluster::of(&[8, 8]);
    cluster.set_queue("default", queue().max(amount(9)));
    let asks = cluster.asks(2, job(5));
    let verdict = cluster.commit(&[allocate(&cluster, asks[0], "n1"), allocate(&cluster, asks[1], "n2")]);
    assert_eq!(verdict, Err(Refusal::Queue(Barred::Max(cluster.queue_id("default"), Resource::MEMORY))));
    assert_eq!(cluster.figures(), [0, 0, 10]);
}

#[test]
fn a_part_of_a_gang_is_refused() {
    let mut cluster = Cluster::of(&[8]);
    let gang = cluster.asks(2, job(1).gang("pair", 2));
    for propose in [allocate, reserve] {
        assert_eq!(cluster.commit(&[propose(&cluster, gang[0], "n1")]), Err(Refusal::PartOfAGang));
    }
}
