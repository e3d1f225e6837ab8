//! Faults that other Kubernetes schedulers have had, as far as they involve objects, writes and restarts.

use serde_json::json;
use tallyard_crds::keys;
use tallyard_reconciler::api::{Action, Kind};
use tallyard_sim::{
    Fault, Path, SECOND, Stuck,
    objects::{Size, pod, request},
};

use crate::{Described, FAILOVER, Kubectl, NODE, cluster, gibibytes};

#[test]
fn a_pod_that_is_slow_to_stop_keeps_its_room_and_its_successor_takes_any_other_node() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("old", NODE).stopping_in(300, 600));
    cluster.delete(Kind::Pod, "old");
    cluster.submit(pod("new", NODE));
    cluster.wait(200);
    assert_eq!(cluster.node_of("new"), None);
    assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "releasing"), NODE);
    assert_eq!(cluster.figure(Kind::Queue, "default", "releasing"), NODE);

    cluster.add_node("n1", NODE);
    cluster.wait(3);
    assert_eq!((cluster.node_of("new"), cluster.used("default")), (Some("n1"), NODE + NODE));
    cluster.wait(100);
    assert_eq!(cluster.used("default"), NODE);
}

#[test]
fn a_victim_that_hangs_stays_charged_and_is_reported_while_another_is_chosen() {
    let mut cluster = cluster(&[NODE, NODE]);
    cluster.add_queue("owner", json!({"guaranteed": {"*": "50%"}}));
    cluster.submit(request("borrower", 2, NODE).stopping_in(10, 20));
    cluster.create(pod("claimant", NODE).in_queue("owner"));
    while cluster.counters.of(Path::Eviction) == 0 {
        cluster.wait(1);
    }
    cluster.wait(1);
    let mut pods = cluster.running("borrower");
    pods.sort_by_key(|pod| cluster.get(Kind::Pod, pod)["metadata"]["deletionTimestamp"].is_null());
    cluster.hang(&pods[0]);

    cluster.wait(120);
    assert_eq!((cluster.running("borrower"), cluster.running("claimant").len()), (vec![pods[0].clone()], 1));
    assert_eq!(cluster.figure(Kind::Queue, "default", "releasing"), NODE);
    assert_eq!(cluster.counters.of(Path::Eviction), 2);
    assert!(cluster.server.events.contains(&("ReleaseOverdue".into(), pods[0].clone())));
}

#[test]
fn room_is_whole_again_after_its_ask_fails_to_bind_and_is_deleted() {
    for fault in [Fault::WriteThrottled, Fault::WriteForbidden, Fault::WriteLost] {
        let mut cluster = cluster(&[NODE]);
        cluster.submit(pod("resident", NODE));
        cluster.submit(pod("first", NODE));
        assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "reserved"), NODE);
        cluster.sabotage(Action::Bind, 0, fault);
        cluster.finish("resident", 0);
        cluster.wait(5);
        cluster.delete(Kind::Pod, "first");
        cluster.sabotage_writes(|_| None);
        cluster.submit(pod("second", NODE));
        assert_eq!((cluster.running(""), cluster.used("default")), (vec!["second".into()], NODE), "{fault:?}");
    }
}

#[test]
fn a_binding_that_reports_an_error_yet_takes_effect_keeps_its_room() {
    for fault in [Fault::WriteAppliedUnanswered, Fault::WriteLandsAfterItsError] {
        let mut cluster = cluster(&[NODE]);
        cluster.sabotage(Action::Bind, 0, fault);
        cluster.create(pod("first", NODE));
        cluster.run_for(100);
        cluster.submit(pod("second", NODE));
        cluster.wait(30);
        assert_eq!((cluster.running(""), cluster.node_of("second")), (vec!["first".into()], None), "{fault:?}");
    }
}

#[test]
fn a_pod_that_is_deleted_at_any_moment_of_its_placement_leaves_no_charge() {
    for milliseconds in (0..400).step_by(7) {
        let mut cluster = cluster(&[NODE]);
        cluster.create(pod("brief", Size::new(2, 1)));
        cluster.run_for(milliseconds);
        cluster.delete(Kind::Pod, "brief");
        cluster.wait(5);
        let figures = (cluster.used("default"), cluster.figure(Kind::LedgerNode, "n0", "allocated"));
        assert_eq!(figures, Default::default(), "deleted after {milliseconds} ms");
    }
}

#[test]
fn a_finished_gang_is_charged_nothing_though_its_request_stays() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("done", 4, gibibytes(2)).with("spec minCount", json!(4)));
    for name in cluster.running("done") {
        cluster.finish(&name, 0);
        cluster.wait(1);
        cluster.delete(Kind::Pod, &name);
    }
    cluster.wait(3);
    assert_eq!((cluster.counts("done"), cluster.used("default")), ([0, 0, 0, 4, 0, 0], Size::default()));
    cluster.submit(request("next", 4, gibibytes(2)).with("spec minCount", json!(4)));
    assert_eq!(cluster.running("next").len(), 4);
}

#[test]
fn an_increase_that_cannot_be_had_expires_and_the_small_pod_runs() {
    // The first does not fit and is never granted. The second is granted, and the kubelet defers it.
    for cores in [8, 7] {
        let mut cluster = cluster(&[Size::new(12, 8)]);
        cluster.submit(pod("other", Size::new(5, 1)));
        cluster.submit(pod("growing", Size::new(5, 1)));
        cluster.stick_resizes("n0", Some(Stuck::BeforeAdmission));
        cluster.resize("growing", Size::new(cores, 1));
        cluster.submit(pod("small", gibibytes(1)));
        assert_eq!(cluster.node_of("small"), None);

        cluster.wait(20);
        let spec = &cluster.get(Kind::Pod, "growing")["spec"]["containers"][0]["resources"]["requests"];
        assert_eq!((Size::of_json(spec), cluster.node_of("small")), (Size::new(5, 1), Some("n0")));
    }
}

#[test]
fn an_infeasible_increase_costs_nothing_and_a_decrease_costs_the_old_size_until_it_is_confirmed() {
    let mut cluster = cluster(&[Size::new(4, 12)]);
    cluster.submit(pod("eight", gibibytes(8)));
    cluster.resize("eight", gibibytes(16));
    assert_eq!(cluster.used("default"), gibibytes(8));

    cluster.stick_resizes("n0", Some(Stuck::BeforeTheRuntime));
    cluster.resize("eight", gibibytes(4));
    cluster.wait(100);
    assert_eq!(cluster.used("default"), gibibytes(8));
    cluster.stick_resizes("n0", None);
    cluster.wait(3);
    assert_eq!(cluster.used("default"), gibibytes(4));
}

#[test]
fn a_reservation_whose_ask_was_deleted_while_no_replica_ran_holds_nothing() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("resident", Size::new(2, 4)));
    cluster.submit(pod("large", NODE));
    let stale = cluster.get(Kind::Reservation, &cluster.names(Kind::Reservation)[0]).clone();
    cluster.restart(|cluster| {
        cluster.delete(Kind::Pod, "large");
        cluster.wait(5);
        // As if the garbage collector had not come round to it.
        cluster.create(stale.with("metadata ownerReferences", json!([])));
        cluster.create(pod("small", Size::new(2, 4)));
    });
    assert_eq!((cluster.names(Kind::Reservation), cluster.node_of("small")), (vec![], Some("n0")));
}

#[test]
fn nothing_is_bound_before_the_last_list_is_in_whichever_that_is() {
    for &late in Kind::ALL {
        let mut cluster = cluster(&[NODE]);
        cluster.submit(request("resident", 2, Size::new(2, 2)));
        cluster.add_node("n1", gibibytes(1));
        cluster.crash_all();
        cluster.create(pod("large", Size::new(2, 2)));
        cluster.create(pod("small", gibibytes(1)));
        cluster.wait(FAILOVER);
        cluster.start_replica();
        cluster.stall_watch(1, late, 10 * SECOND);
        cluster.wait(9);
        assert_eq!(cluster.node_of("small"), None, "{late:?}");
        cluster.wait(5);
        assert_eq!((cluster.node_of("small"), cluster.node_of("large")), (Some("n1"), None), "{late:?}");
        assert_eq!(cluster.figure(Kind::LedgerNode, "n0", "allocated"), Size::new(4, 4));
    }
}

#[test]
fn plain_pods_get_no_finalizer_and_those_of_a_request_lose_it_on_every_way_out() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("plain", gibibytes(1)));
    assert!(cluster.get(Kind::Pod, "plain")["metadata"]["finalizers"].is_null());

    cluster.submit(request("many", 9, gibibytes(1)));
    let pods = cluster.running("many");
    assert_eq!(cluster.get(Kind::Pod, &pods[0])["metadata"]["finalizers"], json!([keys::FINALIZER]));
    cluster.finish(&pods[0], 1);
    cluster.delete(Kind::Pod, &pods[1]);
    cluster.force_delete(&pods[2]);
    cluster.wait(10);
    assert_eq!(cluster.get(Kind::Pod, &pods[0])["metadata"]["finalizers"], json!([]));
    assert!(pods[1..].iter().all(|pod| cluster.get(Kind::Pod, pod).is_null()));

    cluster.restart(|cluster| drop(cluster.delete(Kind::Request, "many")));
    assert_eq!(cluster.names(Kind::Pod), ["plain"]);
}

#[test]
fn the_phase_ends_a_charge_and_the_state_of_a_container_does_not() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(pod("first", NODE));
    let exited = json!([{"name": "main", "state": {"terminated": {"exitCode": 0}}}]);
    cluster.patch(Kind::Pod, "first", json!({"status": {"containerStatuses": exited}}));
    cluster.submit(pod("second", NODE));
    assert_eq!(cluster.node_of("second"), None);
    cluster.finish("first", 0);
    cluster.wait(3);
    assert_eq!(cluster.running(""), ["second"]);
}

#[test]
fn a_pod_that_its_kubelet_refuses_is_released_once_and_tried_on_another_node() {
    let mut cluster = cluster(&[NODE, NODE]);
    cluster.submit(pod("resident", gibibytes(1)));
    let packed = cluster.node_of("resident").unwrap().to_owned();
    cluster.refuse_pods(&packed, 1);
    cluster.submit(request("retried", 1, gibibytes(1)));
    let pod = &cluster.running("retried")[0];
    assert!(pod.ends_with("-0-1") && cluster.node_of(pod) != Some(&packed));
    assert_eq!((cluster.counts("retried"), cluster.used("default")), ([0, 1, 0, 0, 0, 0], Size::new(2, 2)));
}

#[test]
fn each_victim_is_evicted_once() {
    let mut cluster = cluster(&[Size::new(100, 100)]);
    cluster.add_queue("owner", json!({"guaranteed": {"*": "50%"}}));
    cluster.submit(request("borrower", 100, gibibytes(1)));
    let evictions = cluster.count_writes(Kind::Pod, Action::Evict);
    cluster.submit(request("claimant", 50, gibibytes(1)).in_queue("owner"));
    cluster.wait(60);
    assert_eq!((cluster.running("claimant").len(), evictions.get()), (50, 50));
}
