//! The usual objects, and the statuses that a kubelet would write. Callers edit the JSON to suit.

use serde_json::{Value, json};
use tallyard_crds::{API_VERSION, keys::SCHEDULER_NAME};

pub const HOSTNAME: &str = "kubernetes.io/hostname";
pub const ZONE: &str = "topology.kubernetes.io/zone";
/// Nothing pulls it, since nothing runs pods here.
pub const IMAGE: &str = "busybox:1.35";

pub fn namespace(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
}

/// A Ready node with room for 110 pods.
pub fn node(name: &str, cores: u32, gibibytes: u32) -> Value {
    let size = json!({"cpu": cores.to_string(), "memory": format!("{gibibytes}Gi"), "pods": "110"});
    json!({
        "apiVersion": "v1", "kind": "Node",
        "metadata": {"name": name, "labels": {HOSTNAME: name}},
        "status": {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]},
    })
}

/// A pod for Tallyard in the namespace `default`, with one container, `main`.
pub fn pod(name: &str, cpu: &str, memory: &str) -> Value {
    let container = json!({"name": "main", "image": IMAGE, "resources": {"requests": {"cpu": cpu, "memory": memory}}});
    json!({
        "apiVersion": "v1", "kind": "Pod",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {"schedulerName": SCHEDULER_NAME, "restartPolicy": "Never", "containers": [container]},
    })
}

pub fn queue(name: &str, spec: Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": "Queue", "metadata": {"name": name}, "spec": spec})
}

/// A ContainerRequest in the namespace `default`.
pub fn request(name: &str, count: usize, cpu: &str, memory: &str) -> Value {
    json!({
        "apiVersion": API_VERSION, "kind": "ContainerRequest",
        "metadata": {"name": name, "namespace": "default"},
        "spec": {
            "count": count, "resources": {"cpu": cpu, "memory": memory},
            "template": {"spec": {"containers": [{"name": "main", "image": IMAGE}]}},
        },
    })
}

/// The status of a pod whose container `main` runs at the size in its spec.
pub fn running(pod: &Value) -> Value {
    let resources = &pod["spec"]["containers"][0]["resources"];
    let mut container = container_status(json!({"running": {}}));
    container["allocatedResources"] = resources["requests"].clone();
    container["resources"] = resources.clone();
    json!({"phase": "Running", "observedGeneration": pod["metadata"]["generation"], "containerStatuses": [container]})
}

/// The status of a pod whose container `main` has exited with success.
pub fn succeeded() -> Value {
    json!({"phase": "Succeeded", "containerStatuses": [container_status(json!({"terminated": {"exitCode": 0}}))]})
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|condition| condition["type"] == kind)
}

fn container_status(state: Value) -> Value {
    json!({"name": "main", "image": IMAGE, "imageID": "", "ready": false, "restartCount": 0, "state": state})
}
