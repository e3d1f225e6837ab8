//! Two things at once, in windows so narrow that few seeds meet them.

use serde_json::json;
use tallyard_reconciler::api::{Action, Kind};
use tallyard_sim::{
    Cluster, Fault, Path, SECOND, Stuck,
    objects::{Size, pod, request},
};

use crate::{Described, Kubectl, NODE, cluster, gibibytes};

/// Starts a list that takes this long to end.
fn list_slowly(cluster: &mut Cluster, kind: Kind, seconds: u64) {
    cluster.break_watch(0, kind, 0);
    cluster.run_for(1);
    cluster.stall_watch(0, kind, seconds * SECOND);
    cluster.wait(1);
}

fn sabotage_records_after_a_resize(cluster: &mut Cluster, fault: Fault) {
    let mut is_resized = false;
    cluster.sabotage_writes(move |write| {
        is_resized |= write.action == Action::Resize;
        (is_resized && write.action == Action::Patch).then_some(fault)
    });
}

/// None calls the drain off.
fn drain(cluster: &mut Cluster, timeout_seconds: Option<u64>) {
    let spec = json!({"state": timeout_seconds.map(|_| "Draining"), "drainTimeoutSeconds": timeout_seconds});
    cluster.patch(Kind::LedgerNode, "n0", json!({"spec": spec}));
    cluster.wait(1);
}

#[test]
fn the_room_of_a_grant_whose_record_may_yet_land_is_given_to_no_one() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("growing", 1, gibibytes(5)));
    cluster.sabotage(Action::Patch, 0, Fault::WriteLost);
    cluster.edit("growing", json!({"resources": gibibytes(6).to_json()}));
    cluster.edit("growing", json!({"resources": gibibytes(5).to_json()}));
    cluster.submit(pod("other", gibibytes(3)));
    assert_eq!(cluster.node_of("other"), None);
    cluster.sabotage_writes(|_| None);
    cluster.wait(20);
    assert_eq!((cluster.node_of("other"), cluster.used("default")), (Some("n0"), Size::new(2, 8)));
}

#[test]
fn the_room_that_a_decrease_frees_is_given_to_no_one_while_the_record_still_claims_it() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("shrinking", gibibytes(6)));
    sabotage_records_after_a_resize(&mut cluster, Fault::WriteForbidden);
    cluster.resize("shrinking", gibibytes(2));
    cluster.submit(pod("other", gibibytes(6)));
    assert_eq!(cluster.processes(), [("shrinking".into(), gibibytes(2))]);
    cluster.sabotage_writes(|_| None);
    cluster.wait(20);
    assert_eq!((cluster.node_of("other"), cluster.used("default")), (Some("n0"), Size::new(2, 8)));
}

#[test]
fn a_hold_ends_with_a_node_that_is_deleted_during_a_list() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("held", NODE).stopping_in(0, 300));
    cluster.force_delete("held");
    list_slowly(&mut cluster, Kind::Budget, 10);
    cluster.remove_node("n0");
    cluster.wait(5);
    assert_eq!(cluster.used("default"), NODE);
    cluster.wait(10);
    assert_eq!(cluster.used("default"), Size::default());
}

#[test]
fn a_pod_that_becomes_a_victim_during_a_drain_is_evicted_though_the_drain_is_called_off() {
    let mut cluster = cluster(&[NODE]);
    cluster.add_queue("team", json!({"guaranteed": {"*": "50%"}, "max": {"memory": "8Gi"}}));
    cluster.add_queue("owner", json!({"guaranteed": {"*": "100%"}, "parent": "team"}));
    cluster.add_queue("guest", json!({"parent": "team"}));
    cluster.submit(request("borrower", 1, NODE).in_queue("guest"));
    cluster.add_node("n1", NODE);
    let mut evictions = 0;
    cluster.sabotage_writes(move |write| {
        evictions += usize::from(write.action == Action::Evict);
        (write.action == Action::Evict && evictions <= 9).then_some(Fault::WriteThrottled)
    });
    drain(&mut cluster, Some(0));
    cluster.submit(pod("claimant", NODE).in_queue("owner"));
    cluster.wait(2);
    drain(&mut cluster, None);
    cluster.wait(120);
    assert_eq!(cluster.running(""), ["claimant"]);
}

#[test]
fn a_second_drain_that_starts_during_a_list_gets_its_whole_timeout() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("resident", NODE));
    drain(&mut cluster, Some(100));
    cluster.wait(90);
    cluster.sabotage(Action::ReplaceStatus, 0, Fault::WriteThrottled);
    drain(&mut cluster, None);
    list_slowly(&mut cluster, Kind::Budget, 5);
    drain(&mut cluster, Some(100));
    cluster.sabotage_writes(|_| None);
    cluster.wait(95);
    assert_eq!(cluster.running(""), ["resident"]);
    cluster.wait(10);
    assert_eq!(cluster.running(""), [""; 0]);
}

#[test]
fn a_leader_with_a_grant_that_may_yet_land_leaves_no_marks() {
    let mut cluster = cluster(&[NODE]);
    cluster.start_replica();
    cluster.submit(request("growing", 1, gibibytes(5)));
    let mut is_first = true;
    cluster.sabotage_writes(move |write| {
        let fault = || if std::mem::take(&mut is_first) { Fault::WriteLost } else { Fault::WriteThrottled };
        (write.action == Action::Patch).then(fault)
    });
    cluster.edit("growing", json!({"resources": gibibytes(6).to_json()}));
    cluster.stop_cleanly(0);
    cluster.wait(10);
    assert_eq!((cluster.leader(), cluster.counters.of(Path::TakeoverByMarks)), (Some(1), 0));
}

#[test]
fn a_victim_whose_binding_turns_out_to_have_failed_gives_its_room_to_the_claimant() {
    let mut cluster = cluster(&[NODE]);
    cluster.add_queue("owner", json!({"guaranteed": {"*": "100%"}}));
    cluster.sabotage(Action::Bind, 0, Fault::WriteLost);
    cluster.submit(pod("borrower", NODE));
    cluster.submit(pod("claimant", NODE).in_queue("owner"));
    cluster.wait(5);
    cluster.patch(Kind::Pod, "borrower", json!({"metadata": {"annotations": {"edited": "yes"}}}));
    cluster.wait(1);
    cluster.sabotage_writes(|_| None);
    cluster.wait(30);
    assert_eq!((cluster.running(""), cluster.node_of("borrower")), (vec!["claimant".into()], None));
}

#[test]
fn a_pod_that_is_orphaned_on_purpose_runs_on_though_its_request_is_seen_to_go_first() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 1, NODE));
    let pods = cluster.running("work");
    cluster.stall_watch(0, Kind::Pod, 3 * SECOND);
    cluster.patch(Kind::Pod, &pods[0], json!({"metadata": {"ownerReferences": null}}));
    cluster.delete(Kind::Request, "work");
    cluster.wait(60);
    assert_eq!((cluster.running(""), cluster.used("default")), (pods, NODE));
}

#[test]
fn a_successor_that_missed_a_resize_and_a_forced_delete_keeps_the_hold_that_was_stored() {
    let mut cluster = cluster(&[NODE]);
    cluster.start_replica();
    cluster.submit(pod("growing", gibibytes(2)).stopping_in(10_000, 3600));
    cluster.break_watch(1, Kind::Pod, 60 * SECOND);
    cluster.resize("growing", gibibytes(8));
    cluster.delete(Kind::Pod, "growing");
    cluster.wait(1);
    cluster.force_delete("growing");
    cluster.wait(2);
    cluster.crash(0);
    cluster.wait(3500);
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "releasing"), gibibytes(8));
    cluster.wait(200);
    assert_eq!(cluster.used("default"), Size::default());
}

#[test]
fn a_hold_does_not_run_out_on_a_node_that_falls_silent_while_no_replica_runs() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("held", NODE).stopping_in(0, 100));
    cluster.stop_kubelet("n0");
    cluster.force_delete("held");
    cluster.wait(2);
    cluster.restart(|cluster| cluster.wait(200));
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "releasing"), NODE);
}

#[test]
fn an_increase_is_rolled_back_while_a_drain_cannot_evict_its_pod() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("growing", gibibytes(2)));
    cluster.stick_resizes("n0", Some(Stuck::BeforeAdmission));
    cluster.resize("growing", gibibytes(8));
    cluster.sabotage(Action::Evict, 0, Fault::WriteThrottled);
    drain(&mut cluster, Some(0));
    cluster.wait(60);
    assert_eq!((cluster.running(""), cluster.used("default")), (vec!["growing".into()], gibibytes(2)));
}

#[test]
fn a_silent_node_is_drained_once_it_has_expired() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("stranded", NODE));
    cluster.stop_kubelet("n0");
    drain(&mut cluster, Some(0));
    let drained = |cluster: &Cluster| cluster.get(Kind::LedgerNode, "n0")["status"]["conditions"][2]["reason"].clone();
    cluster.wait(600);
    assert_eq!(drained(&cluster), "Evicting");
    cluster.wait(100);
    assert_eq!(drained(&cluster), "Empty");
}

#[test]
fn room_that_only_the_record_still_claims_is_not_taken_back_past_a_max() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("wavering", gibibytes(6)));
    sabotage_records_after_a_resize(&mut cluster, Fault::WriteThrottled);
    cluster.resize("wavering", gibibytes(2));
    cluster.patch(Kind::Queue, "default", json!({"spec": {"max": {"memory": "4Gi"}}}));
    cluster.resize("wavering", gibibytes(6));
    cluster.sabotage_writes(|_| None);
    cluster.wait(60);
    assert_eq!((cluster.processes(), cluster.used("default")), (vec![("wavering".into(), gibibytes(2))], gibibytes(2)));
}
