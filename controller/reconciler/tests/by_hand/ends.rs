//! How a container is counted, by the statuses that real kubelets write.

use serde_json::{Value, json};
use tallyard_reconciler::api::{Action, Kind};

use crate::{Fed, find, request};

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
