//! Objects and answers that the simulated cluster does not produce, fed to the reconciler by hand.

use serde_json::{Value, json};
use tallyard_reconciler::{
    Reconciler, Settings,
    api::{Action, Event, Kind, Outcome, Uid, Write},
};
use tallyard_scheduler::{Resource, Time};

struct Fed {
    reconciler: Reconciler,
    now: Time,
    version: u128,
}

impl Fed {
    /// With the queue `default` and the nodes `a` and `b`.
    fn standby() -> Self {
        let mut fed = Self { reconciler: Reconciler::new(Settings::default()), now: Time(1 << 40), version: 0 };
        Kind::ALL
            .iter()
            .for_each(|&kind| fed.reconciler.handle_event(Event::ListEnded(kind, Default::default()), fed.now));
        fed.see(Kind::Queue, "", "default", json!({"spec": {}}));
        for name in ["a", "b"] {
            fed.see(Kind::Node, "", name, json!({"status": {"allocatable": {"memory": "8Gi", "pods": "110"}}}));
        }
        fed
    }

    fn leader() -> Self {
        let mut fed = Self::standby();
        fed.reconciler.lead(0);
        fed.writes_within(1);
        fed
    }

    fn event(
        &mut self,
        kind: Kind,
        namespace: &str,
        name: &str,
        mut object: Value,
    ) -> tallyard_reconciler::api::Object {
        self.version += 1;
        let uid = format!("{kind:?}{namespace}{name}")
            .bytes()
            .fold(1u128, |uid, byte| uid.wrapping_mul(131) + u128::from(byte));
        for (field, value) in [
            ("namespace", json!(namespace)),
            ("name", json!(name)),
            ("uid", json!(Uid::from_u128(uid))),
            ("resourceVersion", json!(self.version.to_string())),
        ] {
            object["metadata"][field] = value;
        }
        kind.parse(&mut serde_json::Deserializer::from_str(&object.to_string())).unwrap()
    }

    fn see(&mut self, kind: Kind, namespace: &str, name: &str, object: Value) {
        let object = self.event(kind, namespace, name, object);
        self.reconciler.handle_event(Event::Seen(object), self.now);
    }

    /// Status is refused as gone, which frees its slots. No other write is answered.
    fn writes_within(&mut self, seconds: u64) -> Vec<Write> {
        let mut writes = Vec::new();
        for _ in 0..seconds * 10 {
            self.now = Time(self.now.0 + 100);
            self.reconciler.advance(self.now);
            while let Some(write) = self.reconciler.poll_write(self.now) {
                if write.target.kind == Kind::LedgerNode
                    || matches!(write.action, Action::ReplaceStatus | Action::Report)
                {
                    self.answer(&write, Outcome::Refused { code: 404, message: String::new() });
                }
                writes.push(write);
            }
        }
        writes
    }

    fn answer(&mut self, write: &Write, outcome: Outcome) {
        self.reconciler.handle_outcome(write.id, outcome, self.now);
    }
}

fn pod(memory: &str) -> Value {
    json!({"spec": {"schedulerName": "tallyard", "containers": [{"resources": {"requests": {"memory": memory}}}]}})
}

fn request(count: u32, min_count: u32) -> Value {
    let template = json!({"spec": {"containers": [{"name": "main"}]}});
    json!({"spec": {"count": count, "minCount": min_count, "resources": {"memory": "1Mi"}, "template": template}})
}

fn find<'a>(writes: &'a [Write], action: Action, name: &str) -> &'a Write {
    writes.iter().rfind(|write| write.action == action && write.target.name.starts_with(name)).expect(name)
}

fn reason(write: &Write) -> (&str, &str) {
    let condition = &write.body["status"]["conditions"][0];
    (condition["reason"].as_str().unwrap(), condition["message"].as_str().unwrap())
}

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

/// Pending, succeeded and failed, once a request's one pod has been through these changes.
fn counts_after(changes: &[Value]) -> [u64; 3] {
    let mut fed = Fed::leader();
    fed.see(Kind::Request, "one", "work", request(1, 1));
    let created = find(&fed.writes_within(1), Action::Create, "work").clone();
    let mut pod = created.body;
    pod["spec"]["nodeName"] = json!("a");
    for change in changes {
        (pod["status"], pod["metadata"]["deletionTimestamp"]) = (change["status"].clone(), change["deleted"].clone());
        fed.see(Kind::Pod, "one", &created.target.name, pod.clone());
    }
    let status = find(&fed.writes_within(3), Action::ReplaceStatus, "work").body["status"].clone();
    ["pending", "succeeded", "failed"].map(|field| status[field].as_u64().unwrap())
}

fn ended(reason: &str, message: &str) -> Value {
    json!({"state": {"terminated": {"reason": reason, "message": message}}})
}

#[test]
fn a_container_that_its_node_cut_off_or_lost_is_asked_for_again_and_one_that_failed_is_not() {
    let missing = ended("ContainerStatusUnknown", "");
    for (reason, containers, is_lost) in [
        ("", vec![ended("StartError", "failed to create shim task: context canceled")], true),
        ("", vec![ended("StartError", "no such file")], false),
        ("", vec![ended("Unknown", ""), ended("Completed", "")], true),
        ("", vec![json!({"lastState": missing["state"]})], true),
        ("", vec![missing.clone(), ended("Error", "")], false),
        ("DeadlineExceeded", vec![missing.clone()], false),
    ] {
        let status = json!({"phase": "Failed", "reason": reason, "containerStatuses": containers});
        assert_eq!(counts_after(&[json!({"status": status})]), if is_lost { [1, 0, 0] } else { [0, 0, 1] }, "{status}");
    }
}

#[test]
fn work_that_is_done_counts_though_its_pod_is_evicted_while_a_sidecar_stops() {
    let running = json!({"phase": "Running", "containerStatuses": [ended("Completed", "")]});
    let (mut evicted, deleted) = (running.clone(), "2004-11-03T00:00:00Z");
    evicted["conditions"] = json!([{"type": "DisruptionTarget", "status": "True"}]);
    let mut over = evicted.clone();
    over["phase"] = json!("Succeeded");
    let changes = [
        json!({"status": running}),
        json!({"status": evicted, "deleted": deleted}),
        json!({"status": over, "deleted": deleted}),
    ];
    assert_eq!((counts_after(&changes), counts_after(&changes[1..])), ([0, 1, 0], [1, 0, 0]));
}

#[test]
fn the_delay_of_preemption_starts_when_a_gate_is_lifted() {
    let (mut fed, mut borrower, mut claimant) = (Fed::leader(), pod("8Gi"), pod("8Gi"));
    fed.see(Kind::Queue, "", "owner", json!({"spec": {"guaranteed": {"*": "100%"}}}));
    for node in ["a", "b"] {
        borrower["spec"]["nodeName"] = json!(node);
        fed.see(Kind::Pod, "one", node, borrower.clone());
    }
    claimant["metadata"]["labels"] = json!({"tallyard.dev/queue": "owner"});
    let evictions = [(json!([{"name": "gate"}]), 60), (json!([]), 29), (json!([]), 2)].map(|(gates, seconds)| {
        claimant["spec"]["schedulingGates"] = gates;
        fed.see(Kind::Pod, "other", "claimant", claimant.clone());
        fed.writes_within(seconds).iter().filter(|write| write.action == Action::Evict).count()
    });
    assert_eq!(evictions, [0, 0, 1]);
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

#[test]
fn a_daemon_set_as_owner_spares_a_pod_from_a_drain_but_not_from_preemption() {
    let mut fed = Fed::leader();
    fed.see(Kind::Queue, "", "owner", json!({"spec": {"guaranteed": {"*": "100%"}}}));
    for node in ["a", "b"] {
        let mut daemon = pod("8Gi");
        daemon["spec"]["nodeName"] = json!(node);
        daemon["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet", "uid": "any", "controller": true}]);
        fed.see(Kind::Pod, "one", &format!("daemon-{node}"), daemon);
    }
    fed.see(Kind::LedgerNode, "", "a", json!({"spec": {"state": "Draining", "drainTimeoutSeconds": 0}}));
    let mut claimant = pod("8Gi");
    claimant["metadata"]["labels"] = json!({"tallyard.dev/queue": "owner"});
    fed.see(Kind::Pod, "other", "claimant", claimant);
    let evictions = fed.writes_within(40).into_iter().filter(|write| write.action == Action::Evict);
    assert_eq!(evictions.map(|write| write.target.name).collect::<Vec<_>>(), ["daemon-b"]);
}
