//! The life of a ContainerRequest.

use serde_json::json;
use tallyard_crds::request::MAX_COUNT;
use tallyard_reconciler::api::{Action, Kind};
use tallyard_sim::{
    Fault, Path, SECOND,
    objects::{Size, pod, request},
};

use crate::{Described, FAILOVER, Kubectl, NODE, cluster, gibibytes};

#[test]
fn scaling_up_starts_more_and_scaling_down_withdraws_waiting_containers_first() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 2, gibibytes(2)));
    cluster.edit("work", json!({"count": 6}));
    let pods = cluster.running("work");
    assert_eq!(cluster.counts("work"), [2, 4, 0, 0, 0, 0]);
    cluster.edit("work", json!({"count": 4}));
    assert_eq!((cluster.counts("work"), cluster.running("work")), ([0, 4, 0, 0, 0, 0], pods));
    cluster.edit("work", json!({"count": 1}));
    assert_eq!((cluster.counts("work"), cluster.names(Kind::Pod).len()), ([0, 1, 0, 0, 0, 0], 1));
    cluster.edit("work", json!({"count": 3}));
    assert_eq!((cluster.counts("work"), cluster.used("default")), ([0, 3, 0, 0, 0, 0], Size::new(3, 6)));
}

#[test]
fn an_edit_replaces_each_waiting_pod_once_and_a_loss_replaces_none() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 4, gibibytes(5)));
    cluster.edit("work", json!({"tags": ["new"]}));
    let replaced = cluster.names(Kind::Pod);
    assert_eq!((replaced.len(), cluster.counters.of(Path::AskedAgain)), (4, 3));

    let lost = cluster.running("work").remove(0);
    cluster.remove_node("n0");
    cluster.wait(60);
    let pods = cluster.names(Kind::Pod);
    assert!(replaced.iter().all(|pod| pods.contains(pod) == (*pod != lost)), "{pods:?}");
}

#[test]
fn each_way_to_end_is_counted_under_its_own_name() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 3, gibibytes(1)));
    let pods = cluster.running("work");
    cluster.finish(&pods[0], 0);
    cluster.finish(&pods[1], 1);
    cluster.delete(Kind::Pod, &pods[2]);
    cluster.wait(5);
    assert_eq!((cluster.counts("work"), cluster.running("")), ([0, 0, 0, 1, 1, 1], vec![]));
    assert_eq!(cluster.get(Kind::Request, "work")["status"]["phase"], "Failed");
}

#[test]
fn every_container_runs_exactly_once_whichever_write_the_controller_crashes_after() {
    for fatal in 1.. {
        let (mut cluster, mut sent) = (cluster(&[NODE]), 0);
        cluster.sabotage_writes(move |_| {
            sent += 1;
            (sent == fatal).then_some(Fault::CrashAfterWrite)
        });
        let before = cluster.counters.of(Path::Write);
        cluster.create(
            request("work", 3, gibibytes(4)).with("spec template metadata annotations runs-for", json!("4000")),
        );
        cluster.run_to_rest();
        assert_eq!((cluster.counts("work"), cluster.counters.of(Path::Binding)), ([0, 0, 0, 3, 0, 0], 3));
        if cluster.counters.of(Path::Write) - before < fatal {
            assert!(fatal > 12, "three containers take at least that many writes");
            break;
        }
    }
}

#[test]
fn a_victim_that_exits_with_zero_while_no_replica_runs_is_asked_for_again() {
    let mut cluster = cluster(&[NODE]);
    cluster.add_queue("owner", json!({"guaranteed": {"*": "100%"}}));
    cluster.submit(request("borrower", 1, NODE).stopping_in(3, 30));
    cluster.sabotage(Action::Evict, 0, Fault::CrashAfterWrite);
    cluster.create(pod("claimant", NODE).in_queue("owner"));
    cluster.run_to_rest();
    assert_eq!((cluster.counts("borrower"), cluster.running("")), ([1, 0, 0, 0, 0, 0], vec!["claimant".into()]));
    cluster.finish("claimant", 0);
    cluster.wait(3);
    assert!(cluster.running("borrower")[0].ends_with("-0-1"));
}

#[test]
fn a_container_that_is_lost_to_a_drain_or_with_its_node_is_asked_for_again() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 1, NODE));
    cluster.add_node("n1", NODE);
    cluster.patch(Kind::LedgerNode, "n0", json!({"spec": {"state": "Draining", "drainTimeoutSeconds": 30}}));
    cluster.wait(28);
    assert_eq!(cluster.node_of(&cluster.running("work")[0]), Some("n0"));
    cluster.wait(7);
    assert_eq!(cluster.node_of(&cluster.running("work")[0]), Some("n1"));

    cluster.add_node("n2", NODE);
    cluster.remove_node("n1");
    cluster.wait(50);
    assert_eq!(
        (cluster.node_of(&cluster.running("work")[0]), cluster.counts("work")),
        (Some("n2"), [0, 1, 0, 0, 0, 0])
    );
}

#[test]
fn a_container_that_kubelets_keep_refusing_backs_off_and_fails_in_the_end() {
    let mut cluster = cluster(&[NODE]);
    cluster.refuse_pods("n0", 100);
    cluster.submit(request("work", 1, NODE));
    assert_eq!(cluster.counters.of(Path::RefusedByKubelet), 2);
    cluster.run_to_rest();
    assert_eq!((cluster.counts("work"), cluster.counters.of(Path::RefusedByKubelet)), ([0, 0, 0, 0, 1, 0], 6));
}

#[test]
fn a_bad_spec_is_named_in_a_condition_and_delays_no_one() {
    let cases = [
        ("spec resources memory", json!("lots"), "spec.resources: memory"),
        ("spec resources memory", json!("-1Gi"), "spec.resources: memory"),
        ("spec resources cpu", json!("9e99"), "spec.resources: cpu"),
        ("spec resources memroy", json!("1Gi"), "\"memroy\" is not a resource"),
        ("spec count", json!(MAX_COUNT + 1), "spec.count is at most"),
        ("spec template spec containers", json!("main"), "spec.containers"),
        ("spec template spec containers", json!([]), "it needs a container"),
        ("spec template spec nodeName", json!("n0"), "spec.nodeName"),
        ("spec template spec schedulerName", json!("other"), "spec.schedulerName"),
        ("spec template metadata finalizers", json!(["mine"]), "metadata.finalizers"),
        ("spec template metadata labels tallyard.dev/queue", json!("other"), "tallyard.dev/queue"),
    ];
    for (path, value, cause) in cases {
        let mut cluster = cluster(&[NODE]);
        cluster.create(request("bad", 1, NODE).with(path, value));
        cluster.submit(pod("good", NODE));
        let accepted = cluster.condition("bad", "Accepted");
        assert_eq!((&accepted["status"], &accepted["reason"]), (&json!("False"), &json!("InvalidSpec")));
        assert!(accepted["message"].as_str().unwrap().contains(cause), "{accepted}");
        assert_eq!((cluster.names(Kind::Pod), cluster.running("")), (vec!["good".into()], vec!["good".into()]));
    }
}

#[test]
fn an_ask_that_can_never_run_says_why_and_delays_no_one() {
    let cases = [
        (request("stuck", 1, gibibytes(9)), "too small in memory"),
        (request("stuck", 1, NODE).in_queue("nowhere"), "queue nowhere does not exist"),
        (request("stuck", 2, NODE).with("spec minCount", json!(2)), "2 pods must start together"),
    ];
    for (stuck, cause) in cases {
        let mut cluster = cluster(&[NODE]);
        cluster.submit(stuck);
        cluster.submit(pod("good", NODE));
        let scheduled = cluster.condition("stuck", "Scheduled");
        assert!(scheduled["message"].as_str().unwrap().contains(cause), "{scheduled}");
        assert_eq!(cluster.running(""), ["good"]);
    }
}

#[test]
fn a_refusal_by_admission_shows_in_its_own_words_and_is_tried_again_slowly_until_it_ends() {
    let mut cluster = cluster(&[NODE]);
    cluster.server.admission_refusal = Some("exceeded quota: small".into());
    cluster.submit(request("work", 3, gibibytes(1)));
    let accepted = cluster.condition("work", "Accepted");
    assert_eq!((&accepted["reason"], &accepted["message"]), (&json!("PodRefused"), &json!("exceeded quota: small")));
    cluster.wait(60);
    let before = cluster.counters.of(Path::Write);
    cluster.wait(300);
    assert_eq!(cluster.counters.of(Path::Write) - before, 10);

    cluster.server.admission_refusal = None;
    cluster.wait(35);
    assert_eq!(
        (cluster.counts("work"), &cluster.condition("work", "Accepted")["status"]),
        ([0, 3, 0, 0, 0, 0], &json!("True"))
    );
}

#[test]
fn an_idle_controller_writes_nothing_and_neither_does_its_successor() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 9, gibibytes(3)));
    cluster.run_to_rest();
    let before = cluster.counters.of(Path::Write);
    cluster.wait(3600);
    cluster.restart(|_| {});
    cluster.run_to_rest();
    assert_eq!(cluster.counters.of(Path::Write), before);
}

#[test]
fn a_million_waiting_containers_are_a_number() {
    let mut cluster = cluster(&[NODE]);
    (0..10).for_each(|number| drop(cluster.create(request(&format!("many{number}"), MAX_COUNT, gibibytes(2)))));
    cluster.run_to_rest();
    assert_eq!(cluster.figure(Kind::Queue, "default", "pending"), Size::new(999_996, 2 * 999_996));
    assert!(cluster.names(Kind::Pod).len() < 60 && cluster.counters.of(Path::Write) < 400);
    cluster.clear_out();
}

#[test]
fn a_pod_that_only_the_standby_saw_vanish_does_not_end_the_container_that_took_its_name() {
    let mut cluster = cluster(&[NODE]);
    cluster.start_replica();
    cluster.wait(2);
    cluster.break_watch(0, Kind::Pod, 8 * SECOND);
    cluster.create(request("work", 1, NODE));
    cluster.wait(1);
    let name = cluster.names(Kind::Pod).remove(0);
    cluster.patch(Kind::Pod, &name, json!({"metadata": {"finalizers": null}}));
    cluster.force_delete(&name);
    cluster.wait(12);
    cluster.crash(0);
    cluster.wait(FAILOVER);
    assert_eq!((cluster.running("work"), cluster.counts("work")), (vec![name], [0, 1, 0, 0, 0, 0]));
}

#[test]
fn a_container_that_its_kubelet_evicted_is_asked_for_again_though_a_later_eviction_hides_that() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 1, NODE));
    let name = cluster.running("work").remove(0);
    cluster.restart(|cluster| {
        cluster.evict_by_kubelet(&name);
        cluster.wait(20);
        cluster.evict(&name);
    });
    assert_eq!(cluster.counts("work"), [0, 1, 0, 0, 0, 0]);
}

#[test]
fn ends_that_nothing_waits_for_are_stored_together_and_their_finalizers_follow() {
    let mut cluster = cluster(&[Size::new(40, 40)]);
    cluster.submit(request("work", 22, gibibytes(1)));
    let pods = cluster.running("work");
    let writes = cluster.count_writes(Kind::Request, Action::ReplaceStatus);
    for pod in &pods[..20] {
        cluster.finish(pod, 0);
        cluster.run_for(100);
    }
    cluster.wait(2);
    assert!((1..=6).contains(&writes.get()), "{} writes", writes.get());
    assert!(pods[..20].iter().all(|pod| cluster.get(Kind::Pod, pod)["metadata"]["finalizers"][0].is_null()));
}

#[test]
fn a_container_gets_back_the_finalizer_that_an_uninstall_took_and_so_runs_once() {
    let mut cluster = cluster(&[NODE]);
    cluster.submit(request("work", 1, NODE));
    let name = cluster.running("work").remove(0);
    cluster.restart(|cluster| drop(cluster.patch(Kind::Pod, &name, json!({"metadata": {"finalizers": null}}))));
    cluster.restart(|cluster| {
        cluster.finish(&name, 0);
        cluster.wait(2);
        cluster.delete(Kind::Pod, &name);
    });
    assert_eq!(cluster.counts("work"), [0, 0, 0, 1, 0, 0]);
}
