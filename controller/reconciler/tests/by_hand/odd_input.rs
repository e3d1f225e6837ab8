//! Input at the limits, and API servers that answer oddly or not at all.

use serde_json::{Value, json};
use tallyard_reconciler::api::{Action, Event, Kind, Outcome, Write};
use tallyard_scheduler::Resource;

use crate::{Fed, find, pod, reason, request};

#[test]
fn a_template_that_is_nested_too_deeply_is_reported_on_its_request() {
    let (mut fed, mut deep) = (Fed::leader(), request(1, 1));
    deep["spec"]["template"]["spec"]["extra"] = (0..200).fold(json!(1), |inner, _| json!([inner]));
    fed.see(Kind::Request, "one", "deep", deep);
    let writes = fed.writes_within(1);
    let (word, message) = reason(find(&writes, Action::ReplaceStatus, "deep"));
    assert!(word == "InvalidSpec" && message.contains("recursion limit"), "{word}: {message}");
}

#[test]
fn a_pod_of_many_huge_containers_counts_as_the_largest_quantity() {
    let (mut fed, mut huge) = (Fed::leader(), pod("8Ei"));
    huge["spec"]["containers"] = vec![huge["spec"]["containers"][0].clone(); 1000].into();
    fed.see(Kind::Pod, "one", "huge", huge);
    fed.writes_within(1);
    let pending = &fed.reconciler.scheduler().ledger().queue("default").unwrap().usage.pending;
    assert_eq!(pending.get(Resource::MEMORY), i64::MAX as u128);
}

#[test]
fn a_pod_with_too_many_terms_waits_with_that_reason() {
    let (mut fed, mut fussy) = (Fed::leader(), pod("1Gi"));
    let terms: Vec<_> = (0..129).map(|number| json!({"topologyKey": format!("key-{number}")})).collect();
    fussy["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = terms.into();
    fed.see(Kind::Pod, "one", "fussy", fussy);
    assert_eq!(reason(find(&fed.writes_within(2), Action::PatchStatus, "fussy")).0, "Unsupported");
}

#[test]
fn pods_that_hang_in_creation_hold_up_no_binding_and_no_other_namespace() {
    let mut fed = Fed::leader();
    fed.see(Kind::Request, "slow", "gang", request(1000, 1000));
    fed.writes_within(1);
    fed.see(Kind::Pod, "other", "plain", pod("1Gi"));
    fed.see(Kind::Request, "other", "small", request(1, 1));
    let writes = fed.writes_within(1);
    assert_eq!(find(&writes, Action::Bind, "plain").target.namespace, "other");
    assert_eq!(find(&writes, Action::Create, "small").target.namespace, "other");
}

#[test]
fn a_webhook_that_is_down_shows_on_the_request() {
    let mut fed = Fed::leader();
    fed.see(Kind::Request, "one", "work", request(1, 1));
    let writes = fed.writes_within(1);
    let message = "failed calling webhook";
    fed.answer(find(&writes, Action::Create, "work"), Outcome::Refused { code: 500, message: message.into() });
    assert_eq!(reason(find(&fed.writes_within(3), Action::ReplaceStatus, "work")), ("PodRefused", message));
}

#[test]
fn a_standby_collects_no_writes_for_pods_that_come_and_go() {
    let mut fed = Fed::standby();
    for number in 0..1000 {
        let mut deleted = pod("1Gi");
        deleted["metadata"]["deletionTimestamp"] = json!("2004-11-03T00:00:00Z");
        let deleted = fed.event(Kind::Pod, "one", &format!("pod-{number}"), deleted);
        fed.reconciler.handle_event(Event::Deleted(deleted), fed.now);
    }
    fed.see(Kind::Pod, "one", "next", pod("1Gi"));
    fed.reconciler.lead(0);
    fed.reconciler.advance(fed.now);
    assert_eq!(fed.reconciler.scheduler().totals().placements, 1);
}

#[test]
fn a_pod_says_that_it_waits_for_its_volume_and_leaves_a_node_that_the_provisioner_refuses() {
    const SELECTED: &str = "volume.kubernetes.io/selected-node";
    let (mut fed, mut user) = (Fed::leader(), pod("1Gi"));
    let claim =
        |annotations: Value| json!({"metadata": {"annotations": annotations}, "spec": {"storageClassName": "disk"}});
    fed.see(
        Kind::StorageClass,
        "",
        "disk",
        json!({"provisioner": "disks", "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    fed.see(Kind::Claim, "one", "data", claim(json!({})));
    user["spec"]["volumes"] = json!([{"persistentVolumeClaim": {"claimName": "data"}}]);
    fed.see(Kind::Pod, "one", "user", user);

    let selection = find(&fed.writes_within(1), Action::Patch, "data").clone();
    let selected = fed.event(Kind::Claim, "one", "data", claim(selection.body["metadata"]["annotations"].clone()));
    fed.answer(&selection, Outcome::Done(Some(selected)));
    let said = find(&fed.writes_within(2), Action::PatchStatus, "user").clone();
    assert_eq!(reason(&said).0, "VolumeNotReady");

    fed.see(Kind::Claim, "one", "data", claim(json!({})));
    fed.answer(&said, Outcome::Done(None));
    let node = |write: &Write| write.body["metadata"]["annotations"][SELECTED].clone();
    let next = (0..50).find_map(|_| {
        let writes = fed.writes_within(1);
        writes.iter().for_each(|write| fed.answer(write, Outcome::Done(None)));
        writes.into_iter().find(|write| write.action == Action::Patch)
    });
    assert_ne!(node(&next.unwrap()), node(&selection));
}

#[test]
fn a_standby_is_behind_in_a_kind_whose_mark_is_ahead_or_missing() {
    let fed = Fed::standby();
    let mut marks = fed.reconciler.marks().unwrap();
    assert_eq!(fed.reconciler.behind(&marks), []);
    marks.get_mut(&Kind::Node).unwrap().0 += 1;
    assert_eq!(fed.reconciler.behind(&marks), [Kind::Node]);
    marks.remove(&Kind::Brake);
    assert_eq!(fed.reconciler.behind(&marks), [Kind::Node, Kind::Brake]);
}

#[test]
fn a_quantity_that_is_too_long_to_read_counts_as_the_largest() {
    let mut fed = Fed::leader();
    fed.see(Kind::Pod, "one", "long", pod(&"1".repeat(65)));
    assert_eq!(reason(find(&fed.writes_within(2), Action::PatchStatus, "long")).0, "Unschedulable");
}

#[test]
fn made_up_names_of_resources_shed_no_charge_and_harm_no_other_namespace() {
    let asking_for = |requests: Value| {
        let mut pod = pod("1Gi");
        pod["spec"]["containers"][0]["resources"]["requests"] = requests;
        pod
    };
    let mut fed = Fed::leader();
    let made_up = (0..2000).map(|number| (format!("made.up/{number}"), "1")).collect();
    fed.see(Kind::Pod, "one", "inventive", asking_for(made_up));
    let mut running = asking_for(json!({"example.com/gpu": "1"}));
    running["spec"]["nodeName"] = json!("devices");
    fed.see(Kind::Pod, "one", "running", running);
    fed.see(Kind::Pod, "other", "second-gpu", asking_for(json!({"example.com/gpu": "1"})));
    fed.see(Kind::Pod, "other", "fpga", asking_for(json!({"example.com/fpga": "1"})));
    let allocatable = json!({"example.com/gpu": "1", "example.com/fpga": "1", "pods": "110"});
    fed.see(Kind::Node, "", "devices", json!({"status": {"allocatable": allocatable}}));

    let bindings = fed.writes_within(1).into_iter().filter(|write| write.action == Action::Bind);
    assert_eq!(bindings.map(|write| write.target.name).collect::<Vec<_>>(), ["fpga"]);
    let pending = &fed.reconciler.scheduler().ledger().queue("default").unwrap().usage.pending;
    assert!(pending.iter().count() < 110);
}
