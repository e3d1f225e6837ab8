//! Features that make a pod's effective request, or a node's room, matter.

use serde_json::{Value, json};
use tallyard_bare::objects;

use crate::case::{Case, push, terminate};

/// Each has a step that all its amounts are a small multiple of, so that exact fits are common.
const STEPS: [(&str, usize, &str); 3] = [("cpu", 250, "m"), ("memory", 512, "Mi"), ("ephemeral-storage", 1, "G")];

pub fn runtime_class() -> Value {
    json!({
        "apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "sandbox"},
        "handler": "sandbox", "overhead": {"podFixed": {"cpu": "500m", "memory": "1Gi"}},
    })
}

pub fn requests(case: &mut Case) {
    tighten(case);
    case.edit_pods(|case, pod| push(&mut pod["spec"]["containers"], container(case, "second", 3)));
}

pub fn init_containers(case: &mut Case) {
    tighten(case);
    case.edit_pods(|case, pod| {
        for name in case.few(&["fetch", "unpack"]) {
            push(&mut pod["spec"]["initContainers"], container(case, name, 6));
        }
    });
}

/// An init container runs beside the sidecars before it, and not those after it.
pub fn sidecars(case: &mut Case) {
    tighten(case);
    case.edit_pods(|case, pod| {
        for name in case.few(&["proxy", "logger"]) {
            let mut sidecar = container(case, name, 2);
            sidecar["restartPolicy"] = json!("Always");
            push(&mut pod["spec"]["initContainers"], sidecar);
            if case.chance(0.5) {
                push(&mut pod["spec"]["initContainers"], container(case, &format!("after-{name}"), 4));
            }
        }
    });
}

pub fn overhead(case: &mut Case) {
    tighten(case);
    case.edit_pods(|_, pod| pod["spec"]["runtimeClassName"] = runtime_class()["metadata"]["name"].take());
}

pub fn pod_level(case: &mut Case) {
    tighten(case);
    case.edit_pods(|case, pod| {
        for step @ (resource, ..) in case.few(&STEPS[..2]) {
            // The API server refuses a pod that asks for less than its containers do.
            for list in ["containers", "initContainers"] {
                for container in pod["spec"][list].as_array_mut().into_iter().flatten() {
                    for amounts in container["resources"].as_object_mut().into_iter().flat_map(|all| all.values_mut()) {
                        amounts.as_object_mut().unwrap().remove(resource);
                    }
                }
            }
            pod["spec"]["containers"][0]["resources"]["requests"][resource] = amount(case, step, 0, 1);
            pod["spec"]["resources"]["requests"][resource] = amount(case, step, 1, 7);
        }
    });
}

/// The kubelet reports sizes other than the spec's.
pub fn resizing(case: &mut Case) {
    tighten(case);
    case.edit_running(0.8, |case, pod| {
        pod["status"] = objects::running(pod);
        pod["status"]["containerStatuses"][0]["allocatedResources"] = amounts(case, &STEPS[..2], 5);
        pod["status"]["containerStatuses"][0]["resources"] = json!({"requests": amounts(case, &STEPS[..2], 5)});
        if case.chance(0.5) {
            let reason = case.pick(&["Deferred", "Infeasible"]);
            pod["status"]["observedGeneration"] = json!(1);
            pod["status"]["conditions"] =
                json!([{"type": "PodResizePending", "status": "True", "reason": reason, "observedGeneration": 1}]);
        }
    });
}

pub fn terminating(case: &mut Case) {
    tighten(case);
    case.edit_running(0.8, |case, pod| {
        pod["metadata"]["finalizers"] = json!(["probe.test/keep"]);
        pod["status"]["phase"] = json!(case.pick(&["Running", "Running", "Pending", "Succeeded"]));
        terminate(pod);
    });
}

pub fn pod_count(case: &mut Case) {
    case.edit_nodes(1.0, |case, node| node["status"]["allocatable"]["pods"] = json!(case.between(0, 3).to_string()));
}

pub fn extended(case: &mut Case) {
    let step @ (resource, ..) = case.pick(&[("example.com/gpu", 1, ""), ("hugepages-2Mi", 2, "Mi")]);
    case.edit_nodes(0.8, |case, node| node["status"]["allocatable"][resource] = amount(case, step, 0, 4));
    case.edit_pods(|case, pod| {
        pod["spec"]["containers"][0]["resources"]["limits"][resource] = amount(case, step, 0, 2);
    });
}

/// Makes nodes small and gives pods requests, so that some nodes are full and some overfull.
fn tighten(case: &mut Case) {
    let is_tight = case.nodes[0]["status"]["allocatable"].get(STEPS[2].0).is_some();
    if is_tight {
        return;
    }
    case.edit_nodes(1.0, |case, node| {
        for step @ (resource, ..) in STEPS {
            node["status"]["allocatable"][resource] = amount(case, step, 2, 12);
        }
    });
    let resize = |case: &mut Case, pod: &mut Value| pod["spec"]["containers"][0] = container(case, "main", 4);
    case.edit_running(1.0, resize);
    case.edit_pod(resize);
}

fn container(case: &mut Case, name: &str, most: usize) -> Value {
    // A limit with no request is the request too.
    let field = case.pick(&["requests", "requests", "limits"]);
    let mut sizes = amounts(case, &STEPS[..2], most);
    if case.chance(0.3) {
        sizes[STEPS[2].0] = amount(case, STEPS[2], 0, most);
    }
    json!({"name": name, "image": objects::IMAGE, "resources": {field: sizes}})
}

fn amounts(case: &mut Case, steps: &[(&str, usize, &str)], most: usize) -> Value {
    steps.iter().map(|&step| (step.0, amount(case, step, 0, most))).collect()
}

fn amount(case: &mut Case, (_, step, unit): (&str, usize, &str), least: usize, most: usize) -> Value {
    json!(format!("{}{unit}", step * case.between(least, most)))
}
