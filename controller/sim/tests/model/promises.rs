//! The five promises, each across the restart or the silence that puts it most at risk.

use serde_json::json;
use tallyard_reconciler::api::{Action, Kind};
use tallyard_sim::{
    Fault, Path, SECOND, Stuck,
    objects::{Size, pod, request},
};

use crate::{Described, FAILOVER, Kubectl, NODE, cluster, gibibytes};

#[test]
fn the_port_of_a_pod_that_vanished_stays_taken_across_a_restart_until_its_hold_ends() {
    let server = |name| {
        let mut pod = pod(name, gibibytes(1)).stopping_in(1000, 60);
        pod["spec"]["containers"][0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
        pod
    };
    let mut cluster = cluster(&[NODE]);
    cluster.submit(server("old"));
    cluster.delete(Kind::Pod, "old");
    cluster.wait(1);
    cluster.force_delete("old");
    cluster.submit(server("new"));
    cluster.restart(|_| {});
    cluster.wait(35);
    assert_eq!((cluster.node_of("new"), cluster.figure(Kind::Queue, "default", "releasing")), (None, gibibytes(1)));
    cluster.wait(10);
    assert_eq!((cluster.running(""), cluster.used("default")), (vec!["new".into()], gibibytes(1)));
}

#[test]
fn a_hold_counts_only_the_time_that_its_node_is_ready() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("old", NODE));
    cluster.stop_kubelet("n0");
    cluster.wait(60);
    cluster.force_delete("old");
    cluster.wait(200);
    cluster.restart(|cluster| cluster.start_kubelet("n0", None));
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "releasing"), NODE);
    cluster.wait(40);
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "allocated"), Size::default());
}

#[test]
fn an_expired_nodes_work_runs_elsewhere_and_is_not_counted_twice_when_it_returns() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 1, NODE));
    cluster.add_node("n1", NODE);
    cluster.stop_kubelet("n0");
    cluster.wait(640);
    assert_eq!((cluster.counts("work"), cluster.running("work").len()), ([0, 0, 1, 0, 0, 0], 1));

    cluster.wait(20);
    cluster.restart(|_| {});
    assert_eq!((cluster.counts("work"), cluster.used("default")), ([0, 1, 0, 0, 0, 0], NODE));
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "allocated"), NODE);

    cluster.start_kubelet("n0", None);
    cluster.wait(5);
    assert_eq!((cluster.counts("work"), cluster.running("work").len()), ([0, 1, 0, 0, 0, 0], 1));
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "allocated"), Size::default());
}

#[test]
fn a_reserved_ask_takes_the_other_node_as_soon_as_that_has_room_also_after_a_restart() {
    let mut cluster = cluster(&[NODE, NODE]);
    cluster.submit(request("resident", 2, gibibytes(5)));
    cluster.submit(pod("third", gibibytes(5)));
    let reservation = cluster.names(Kind::Reservation).remove(0);
    let reserved = cluster.get(Kind::Reservation, &reservation).clone();
    cluster.restart(|_| {});
    assert_eq!((cluster.get(Kind::Reservation, &reservation), cluster.used("default")), (&reserved, Size::new(3, 15)));

    let mut residents = cluster.running("resident");
    residents.retain(|pod| cluster.node_of(pod) != reserved["spec"]["nodeName"].as_str());
    cluster.finish(&residents[0], 0);
    cluster.wait(2);
    assert_eq!(cluster.node_of("third"), cluster.node_of(&residents[0]));
    assert_eq!((cluster.names(Kind::Reservation), cluster.used("default")), (vec![], Size::new(2, 10)));
}

#[test]
fn containers_that_end_while_the_controller_or_the_kubelet_is_down_count_once() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 6, gibibytes(2)));
    let pods = cluster.running("work");
    cluster.restart(|cluster| {
        cluster.finish(&pods[0], 0);
        cluster.finish(&pods[1], 1);
        cluster.wait(2);
        cluster.delete(Kind::Pod, &pods[0]);
    });
    assert_eq!(cluster.counts("work"), [0, 4, 0, 1, 1, 0]);

    cluster.stop_kubelet("n0");
    cluster.finish(&pods[2], 0);
    cluster.wait(20);
    assert_eq!(cluster.counts("work"), [0, 4, 0, 1, 1, 0]);
    cluster.start_kubelet("n0", None);
    cluster.wait(3);
    cluster.restart(|_| {});
    assert_eq!(cluster.counts("work"), [0, 3, 0, 2, 1, 0]);
}

#[test]
fn two_then_eight_then_six_returns_to_two_and_the_charge_falls_once_the_kubelet_is_back() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("growing", gibibytes(2)));
    cluster.stop_kubelet("n0");
    cluster.resize("growing", gibibytes(8));
    cluster.resize("growing", gibibytes(6));
    cluster.restart(|_| {});
    let spec = &cluster.get(Kind::Pod, "growing")["spec"]["containers"][0]["resources"]["requests"];
    assert_eq!((Size::of_json(spec), cluster.used("default")), (gibibytes(2), gibibytes(8)));
    cluster.start_kubelet("n0", None);
    cluster.wait(3);
    assert_eq!((cluster.processes(), cluster.used("default")), (vec![("growing".into(), gibibytes(2))], gibibytes(2)));
}

#[test]
fn a_rollback_that_admission_refuses_is_tried_again() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("growing", gibibytes(2)));
    cluster.stick_resizes("n0", Some(Stuck::BeforeAdmission));
    cluster.resize("growing", gibibytes(8));
    cluster.sabotage(Action::Resize, 0, Fault::WriteForbidden);
    cluster.wait(60);
    assert_eq!(cluster.used("default"), gibibytes(8));
    cluster.sabotage_writes(|_| None);
    cluster.wait(20);
    assert_eq!(cluster.used("default"), gibibytes(2));
}

#[test]
fn the_room_of_a_refused_increase_is_given_to_no_one_until_the_refund_is_stored() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("growing", gibibytes(2)));
    let mut is_refused = false;
    cluster.sabotage_writes(move |write| {
        is_refused |= write.action == Action::Resize;
        (is_refused && write.target.name == "growing").then_some(Fault::WriteForbidden)
    });
    cluster.resize("growing", gibibytes(8));
    cluster.submit(pod("other", gibibytes(4)));
    assert_eq!(cluster.node_of("other"), None);
    cluster.sabotage_writes(|_| None);
    cluster.wait(20);
    assert_eq!((cluster.node_of("other"), cluster.used("default")), (Some("n0"), Size::new(2, 6)));
}

#[test]
fn a_standby_holds_a_vanished_pod_at_the_largest_size_that_its_kubelet_may_have_given_it() {
    let mut cluster = cluster(&[NODE]);
    cluster.start_replica();
    cluster.submit(pod("growing", gibibytes(2)).stopping_in(0, 60));
    cluster.stop_kubelet("n0");
    cluster.resize("growing", gibibytes(8));
    cluster.wait(20);
    cluster.force_delete("growing");
    cluster.crash(0);
    cluster.wait(FAILOVER);
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "releasing"), gibibytes(8));
}

#[test]
fn a_gang_that_was_half_bound_at_a_crash_is_finished_before_a_more_urgent_ask_gets_its_room() {
    let mut cluster = cluster(&[NODE, NODE]);
    cluster.sabotage(Action::Bind, 2, Fault::WriteLost);
    cluster.submit(request("gang", 4, Size::new(2, 4)).with("spec minCount", json!(4)));
    assert_eq!(cluster.running("gang").len(), 2);
    cluster.restart(|cluster| {
        cluster.sabotage_writes(|_| None);
        cluster.create(pod("urgent", Size::new(2, 4)).with("spec priority", json!(100)));
    });
    assert_eq!((cluster.running("gang").len(), cluster.node_of("urgent")), (4, None));
}

#[test]
fn a_standby_places_within_two_seconds_of_a_clean_stop_and_twenty_of_a_crash() {
    let mut cluster = cluster(&[NODE]);
    cluster.start_replica();
    cluster.submit(pod("first", gibibytes(1)));
    cluster.stop_cleanly(0);
    cluster.create(pod("second", gibibytes(1)));
    cluster.run_for(2 * SECOND);
    assert_eq!((cluster.node_of("second"), cluster.counters.of(Path::TakeoverByMarks)), (Some("n0"), 1));

    cluster.start_replica();
    cluster.wait(FAILOVER);
    cluster.crash(1);
    cluster.create(pod("third", gibibytes(1)));
    cluster.wait(20);
    assert_eq!(cluster.node_of("third"), Some("n0"));
}

#[test]
fn a_standby_that_started_after_a_deletion_takes_over_without_listing_anew() {
    let mut cluster = cluster(&[NODE]);
    cluster.add_queue("passing", json!({}));
    cluster.wait(5);
    cluster.delete(Kind::Queue, "passing");
    cluster.wait(5);
    cluster.start_replica();
    cluster.wait(5);
    cluster.stop_cleanly(0);
    cluster.wait(2);
    assert_eq!((cluster.leader(), cluster.counters.of(Path::TakeoverByMarks)), (Some(1), 1));
}

#[test]
fn a_long_grace_period_and_a_forced_delete_shed_no_charge() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("stubborn", NODE).stopping_in(10_000, 3600));
    cluster.delete(Kind::Pod, "stubborn");
    cluster.wait(1);
    cluster.force_delete("stubborn");
    cluster.submit(pod("next", NODE));
    cluster.restart(|_| {});
    let conditions = &cluster.get(Kind::LedgerNode, "n0")["status"]["conditions"];
    assert_eq!(conditions[1]["message"], "the kubelet has not confirmed the end of default/stubborn");
    cluster.wait(3500);
    assert_eq!((cluster.running(""), cluster.node_of("next")), (vec!["stubborn".into()], None));
    cluster.wait(100);
    assert_eq!(cluster.running(""), ["next"]);
}

#[test]
fn an_administrator_ends_the_hold_of_one_pod() {
    let mut cluster = cluster(&[NODE]);
    let uids = ["ended", "other"].map(|name| {
        cluster.submit(pod(name, gibibytes(4)).stopping_in(0, i64::MAX as u64 / SECOND));
        cluster.get(Kind::Pod, name)["metadata"]["uid"].clone()
    });
    cluster.force_delete("ended");
    cluster.force_delete("other");
    cluster.wait(1000);
    assert_eq!(cluster.used("default"), Size::new(2, 8));
    cluster.patch(Kind::LedgerNode, "n0", json!({"spec": {"confirmedReleases": [uids[0]]}}));
    cluster.wait(2);
    assert_eq!(cluster.used("default"), gibibytes(4));
    cluster.restart(|_| {});
    assert_eq!(cluster.used("default"), gibibytes(4));
}

#[test]
fn a_long_grace_period_holds_for_ten_minutes_a_pod_that_is_in_no_queue_or_vanished_unseen() {
    let mut cluster = cluster(&[NODE]);
    let foreign =
        pod("foreign", gibibytes(1)).with("spec schedulerName", json!("other")).with("spec nodeName", json!("n0"));
    cluster.submit(foreign.stopping_in(0, 86_400));
    cluster.submit(pod("unseen", gibibytes(2)).stopping_in(0, 86_400));
    cluster.force_delete("foreign");
    cluster.wait(1);
    cluster.break_watch(0, Kind::Pod, 5 * SECOND);
    cluster.delete(Kind::Pod, "unseen");
    cluster.wait(590);
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "allocated"), Size::new(2, 3));
    cluster.wait(20);
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "allocated"), Size::default());
}

#[test]
fn a_grant_that_is_taken_back_before_it_is_stored_is_refunded() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("growing", 1, gibibytes(2)));
    let resources = |size| json!({"resources": gibibytes(size).to_json()});
    cluster.edit("growing", resources(4));
    cluster.sabotage(Action::Patch, 0, Fault::WriteThrottled);
    cluster.edit("growing", resources(5));
    cluster.edit("growing", resources(4));
    cluster.sabotage_writes(|_| None);
    cluster.wait(30);
    assert_eq!(cluster.used("default"), gibibytes(4));
}

#[test]
fn a_pod_that_was_gone_before_its_binding_is_not_held() {
    let mut cluster = cluster(&[]);
    cluster.submit(pod("gone", NODE));
    cluster.break_watch(0, Kind::Pod, 8 * SECOND);
    cluster.delete(Kind::Pod, "gone");
    cluster.add_node("n0", NODE);
    cluster.wait(12);
    assert_eq!(cluster.used("default"), Size::default());
}

#[test]
fn a_copy_of_a_pod_does_not_get_the_room_that_its_original_was_granted() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("original", gibibytes(2)));
    cluster.resize("original", gibibytes(6));
    let annotations = cluster.get(Kind::Pod, "original")["metadata"]["annotations"].clone();
    cluster.submit(pod("copy", gibibytes(2)).with("metadata annotations", annotations));
    assert_eq!(cluster.processes(), [("original".into(), gibibytes(6)), ("copy".into(), gibibytes(2))]);
}
