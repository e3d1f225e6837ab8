//! Resize in place: grants, confirmations and rollback.

use self::Step::*;
use crate::harness::{ResizeState::*, *};

#[derive(Clone, Copy, Debug)]
enum Step {
    Want(u128),
    /// The kubelet reports this size as allocated and actual.
    Report(u128),
    Wait(u64),
    Restart,
    /// The state, the size in the pod's spec, and the charge.
    Expect(ResizeState, u128, u128),
}

const EXPIRE: Step = Wait(RESIZE_TIMEOUT);

/// Plays steps on one container, alone on a node of 20.
fn play(size: u128, steps: &[Step]) {
    let mut cluster = Cluster::of(&[20]);
    let mut id = cluster.run(job(size), "n1");
    for (number, &step) in steps.iter().enumerate() {
        match step {
            Want(size) => cluster.want(id, size),
            Report(size) => cluster.report(id, size, size),
            Wait(seconds) => cluster.wait(seconds),
            Restart => id = cluster.restart()[0],
            Expect(state, spec, charge) => {
                let found = (cluster.resize_state(id), cluster.spec(id), cluster.used("default"));
                assert_eq!(found, (state, spec, charge), "step {number}");
            }
        }
        cluster.settle();
    }
    assert_eq!(cluster.scheduler.ledger()[id].life(), Some(Life::Running));
}

/// R1, testContainerIsRemovedFromAllocationExpirer, and testSimpleIncreaseContainer.
#[test]
fn a_confirmed_increase_stays() {
    play(1, &[Want(3), Expect(InProgress, 3, 3), Report(3), EXPIRE, Expect(Confirmed, 3, 3)]);
}

/// R2, testContainerIncreaseAllocationExpiration. YARN refunds at the expiry.
#[test]
fn an_unconfirmed_increase_rolls_back_and_is_charged_until_the_kubelet_has_seen_that() {
    play(1, &[Want(3), EXPIRE, Expect(RollingBack, 1, 3), Report(1), EXPIRE, Expect(RolledBack, 1, 1)]);
}

/// testSimpleDecreaseContainer, and KAI 1894. YARN refunds at once.
#[test]
fn a_decrease_is_charged_in_full_until_it_is_confirmed() {
    play(16, &[Want(8), EXPIRE, Expect(InProgress, 8, 16), Report(8), Expect(Confirmed, 8, 8)]);
}

/// The example of YARN-4138.
#[test]
fn two_raised_to_eight_and_lowered_to_six_returns_to_two_at_the_first_deadline() {
    for pause in [Wait(0), Restart] {
        let start = [Want(8), Wait(30), pause, Want(6), Wait(29), pause, Expect(InProgress, 6, 8)];
        let end = [Wait(1), pause, Expect(RollingBack, 2, 8), Report(2), pause, Expect(RolledBack, 2, 2)];
        play(2, &[&start[..], &end].concat());
    }
}

#[test]
fn a_decrease_to_at_most_the_confirmed_size_cancels_the_deadline_and_lowers_that_size() {
    play(4, &[Want(8), Want(4), EXPIRE, Expect(InProgress, 4, 8), Report(4), Expect(Confirmed, 4, 4)]);
    play(4, &[Want(8), Want(2), Want(3), EXPIRE, Expect(RollingBack, 2, 8)]);
}

#[test]
fn a_later_increase_has_a_deadline_of_its_own() {
    play(1, &[Want(3), Wait(40), Want(5), Wait(59), Expect(InProgress, 5, 5), Wait(1), Expect(RollingBack, 1, 5)]);
}

#[test]
fn an_earlier_increase_that_is_confirmed_late_is_what_a_rollback_returns_to() {
    play(1, &[Want(3), Want(5), Report(3), EXPIRE, Expect(RollingBack, 3, 5), Report(3), Expect(RolledBack, 3, 3)]);
}

#[test]
fn a_confirmation_after_the_deadline_does_not_stop_the_rollback() {
    play(1, &[Want(3), EXPIRE, Report(3), Expect(RollingBack, 1, 3), Report(1), Expect(RolledBack, 1, 1)]);
}

#[test]
fn a_failed_target_is_tried_again_only_after_another_was_asked_for() {
    let failed = [Want(3), EXPIRE, Report(1), Restart, EXPIRE, Expect(RolledBack, 1, 1)];
    play(1, &[&failed[..], &[Want(1), Expect(Confirmed, 1, 1), Want(3), Expect(InProgress, 3, 3)]].concat());
}

/// KAI 1906.
#[test]
fn an_increase_that_can_never_fit_costs_nothing_and_is_given_up() {
    play(8, &[Want(24), Wait(59), Expect(Pending, 8, 8), Wait(1), Expect(RolledBack, 8, 8)]);
}

#[test]
fn a_size_that_is_allocated_and_not_actual_is_not_confirmed() {
    let mut cluster = Cluster::of(&[8]);
    let id = cluster.run(job(1), "n1");
    cluster.want(id, 3);
    cluster.settle();
    cluster.report(id, 3, 1);
    cluster.wait(RESIZE_TIMEOUT);
    assert_eq!((cluster.resize_state(id), cluster.spec(id)), (RollingBack, 1));
}

#[test]
fn a_refused_patch_refunds_the_grant() {
    let mut cluster = Cluster::of(&[8]);
    let id = cluster.run(job(2), "n1");
    cluster.refuse_patches(id);
    cluster.want(id, 6);
    cluster.settle();
    assert_eq!((cluster.resize_state(id), cluster.figures()), (RolledBack, [2, 0, 0]));
}

/// TestContainerResizing: testSimpleIncreaseRequestReservation, the two testExcessiveReservation cases and the two
/// testIncreaseContainerUnreserved cases. Unlike in testIncreaseRequestWithNoHeadroomLeft, one node is enough.
#[test]
fn an_increase_reserves_its_node_until_it_is_granted_or_no_longer_wanted() {
    type Ending = fn(&mut Cluster, ContainerId, ContainerId);
    let cancel: Ending = |cluster, growing, other| {
        cluster.want(growing, 1);
        cluster.end(other);
        cluster.settle();
        cluster.confirm(growing);
    };
    let cases: [([u128; 2], u128, u128, Ending, u128); 6] = [
        ([1, 2], 7, 9, |cluster, _, other| cluster.end(other), 7),
        ([1, 2], 7, 9, cancel, 1),
        ([2, 2], 8, 10, cancel, 1),
        ([2, 1], 8, 9, |cluster, growing, _| cluster.end(growing), 1),
        ([2, 1], 8, 9, |cluster, growing, other| cluster.end_all(&[other, growing]), 0),
        ([2, 1], 8, 9, |cluster, growing, _| cluster.stop(growing), 3),
    ];
    for (sizes, target, used_before, ending, used_after) in cases {
        let mut cluster = Cluster::of(&[8]);
        let [growing, other] = sizes.map(|size| cluster.run(job(size), "n1"));
        cluster.want(growing, target);
        cluster.wait(PATIENCE);
        assert_eq!((cluster.resize_state(growing), cluster.figures()), (Pending, [used_before, 6, 6]));
        ending(&mut cluster, growing, other);
        cluster.settle();
        assert_eq!(cluster.figures(), [used_after, 0, 0]);
    }
}

/// testOrderOfIncreaseContainerRequestAllocation. Here a higher number goes first.
#[test]
fn increases_are_granted_in_order_of_priority() {
    let mut cluster = Cluster::of(&[10]);
    cluster.run(job(1), "n1");
    let ids = [2, 2, 3, 3, 1, 1].map(|priority| cluster.run(job(1).application("app").priority(priority), "n1"));
    ids.iter().for_each(|&id| cluster.want(id, 2));
    cluster.settle();
    assert_eq!((ids.map(|id| cluster.spec(id)), cluster.figures()), ([2, 1, 2, 2, 1, 1], [10, 0, 3]));
}

/// Kueue 9322.
#[test]
fn only_the_difference_counts_against_the_max() {
    for (target, used) in [(4, 8), (6, 10), (7, 6)] {
        let mut cluster = Cluster::of(&[20]);
        cluster.set_queue("default", queue().max(amount(10)));
        let [_, worker] = [4, 2].map(|size| cluster.run(job(size), "n1"));
        cluster.want(worker, target);
        cluster.wait(PATIENCE);
        assert_eq!(cluster.used("default"), used);
    }
}

/// Kubernetes 135107.
#[test]
fn an_increase_that_finds_no_room_in_time_stops_holding_the_node() {
    let mut cluster = Cluster::of(&[12]);
    let growing = cluster.runs(2, job(5), "n1")[0];
    cluster.want(growing, 8);
    cluster.wait(PATIENCE);
    let small = cluster.ask(job(1));
    cluster.wait(RESIZE_TIMEOUT);
    assert_eq!((cluster.resize_state(growing), cluster.spec(growing), cluster.at(small)), (RolledBack, 5, On("n1")));
}
