//! The nodes and pods that the workloads share.

use serde_json::{Value, json};
use tallyard_bare::objects;
use tallyard_crds::keys;

const ZONES: usize = 10;

pub fn node_name(number: usize) -> String {
    format!("node-{number}")
}

/// Nodes come in three sizes, with 4 GiB for each core.
pub fn cores(node: usize) -> u32 {
    [16, 32, 64][node % 3]
}

pub fn nodes(count: usize) -> impl Iterator<Item = Value> {
    (0..count).map(|number| {
        let mut node = objects::node(&node_name(number), cores(number), cores(number) * 4);
        node["metadata"]["labels"][objects::ZONE] = json!(format!("zone-{}", number % ZONES));
        node
    })
}

/// One of twelve sizes.
pub fn mixed_pod(number: usize) -> Value {
    let (cpu, memory) = (["250m", "500m", "1", "2"][number % 4], ["512Mi", "2Gi", "4Gi"][number % 3]);
    objects::pod(&format!("pod-{number}"), cpu, memory)
}

/// A pod as large as the smallest node.
pub fn large_pod(name: &str) -> Value {
    objects::pod(name, &cores(0).to_string(), "1Gi")
}

/// Bound pods that leave no core free.
pub fn filling(nodes: usize, queue: &str) -> Vec<Value> {
    let slots = (0..nodes).flat_map(|node| (0..cores(node) / cores(0)).map(move |slot| (node, slot)));
    slots.map(|(node, slot)| bound(large_pod(&format!("running-{node}-{slot}")), node, queue)).collect()
}

/// The pod as Tallyard would have left it.
pub fn bound(pod: Value, node: usize, queue: &str) -> Value {
    let mut pod = in_queue(pod, queue);
    pod["metadata"]["annotations"][keys::CHARGED_TO] = json!(queue);
    pod["spec"]["nodeName"] = json!(node_name(node));
    pod
}

pub fn in_queue(mut pod: Value, queue: &str) -> Value {
    pod["metadata"]["labels"][keys::QUEUE] = json!(queue);
    pod
}

/// Enough of a pod to address it.
pub fn pod_named(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "namespace": "default"}})
}
