//! The Queue kind.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, LabelSelector};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quantity::{Quantities, QuantityOrShare};

/// What a queue is guaranteed, how far it may grow, and who may use it.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(group = "tallyard.dev", version = "v1alpha1", kind = "Queue", status = "QueueStatus")]
#[kube(shortname = "tq", category = "tallyard")]
#[kube(doc = "A share of the cluster. Queues form a tree, and only its leaves run work.")]
#[kube(validation = Rule::new("size(self.metadata.name) <= 63").message("a queue's name is at most 63 characters"))]
#[kube(validation = Rule::new("!has(self.spec.parent) || self.spec.parent != self.metadata.name")
    .message("a queue cannot be its own parent"))]
#[kube(printcolumn(name = "Parent", type_ = "string", json_path = ".spec.parent"))]
#[kube(printcolumn(name = "Used", type_ = "string", json_path = ".status.summary.used"))]
#[kube(printcolumn(name = "Guaranteed", type_ = "string", json_path = ".status.summary.guaranteed"))]
#[kube(printcolumn(name = "Max", type_ = "string", json_path = ".status.summary.max"))]
#[kube(printcolumn(name = "Pending", type_ = "string", json_path = ".status.summary.pending"))]
#[kube(printcolumn(name = "Reserved", type_ = "string", json_path = ".status.summary.reserved", priority = "1"))]
#[kube(printcolumn(name = "Releasing", type_ = "string", json_path = ".status.summary.releasing", priority = "1"))]
#[kube(printcolumn(name = "State", type_ = "string", json_path = ".status.conditions[?(@.type==\"Ready\")].reason"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct QueueSpec {
    /// The queue above this one. Omitted: the top level.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = crate::LABEL_VALUE))]
    pub parent: Option<String>,
    /// By resource: a quantity, or a share of the parent's guarantee (at the top, of the cluster).
    /// The key "*" gives a share of every other resource.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub guaranteed: BTreeMap<String, QuantityOrShare>,
    /// The hard cap, by resource: a quantity, or a share of the nearest max above (or of the cluster).
    /// The key "*" gives a share of every other resource. Omitted: none.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub max: BTreeMap<String, QuantityOrShare>,
    /// This queue's part, among its siblings, of what is spare beyond the guarantees.
    #[serde(default = "unit_weight")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub weight: f64,
    /// The order of applications, after pod priority. Fifo: oldest first. Fair: smallest usage first.
    #[serde(default)]
    pub ordering: Ordering,
    /// How the users of a leaf share it. Omitted: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user_limit: Option<UserLimit>,
    /// How many applications may hold resources at once, in this queue and those below it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 1_000_000))]
    pub max_running_applications: Option<u32>,
    /// The percentage that drivers may hold of what this queue can reach. One driver may always start.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 100))]
    pub max_driver_percent: Option<f64>,
    /// The namespaces that may submit. Every ancestor's selector must match too. Omitted: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub namespace_selector: Option<LabelSelector>,
    /// The labels of the nodes that this queue and those below it run on. Its shares are of these nodes.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub node_selector: BTreeMap<String, String>,
    /// Whether work in this queue and those below it may be evicted to restore another queue's guarantee.
    #[serde(default = "yes")]
    pub preemptible: bool,
    /// Stopped: applications that have started finish, and no new one starts here or below.
    #[serde(default)]
    pub state: QueueState,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Ordering {
    #[default]
    Fifo,
    Fair,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QueueState {
    #[default]
    Open,
    Stopped,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct UserLimit {
    /// However many users are waiting, each may reach this percentage of the queue.
    #[serde(default = "hundred")]
    #[schemars(range(min = 0, max = 100))]
    pub minimum_percent: f64,
    /// No user's limit passes the queue's guarantee times this. Omitted, or with no guarantee: no such ceiling.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(min = 0, max = 1_000_000))]
    pub factor: Option<f64>,
    /// The pod label whose value names the user. Omitted, or absent from a pod: the user is the namespace.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 317))]
    pub label: Option<String>,
    /// By user: what that user's limit is multiplied by. Others have weight 1.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 1000), extend("additionalProperties" = {"type": "number", "minimum": 0.001}))]
    pub weights: BTreeMap<String, f64>,
    /// The step that limits are rounded to, as by YARN's minimum allocation. Omitted: limits are not rounded.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub step: Quantities,
}

/// A queue's figures. A parent's include its children's.
#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct QueueStatus {
    /// Its level in the tree: 1 at the top. Past 16 it is not Ready.
    pub depth: u32,
    /// The guarantee as quantities, after any scaling.
    pub guaranteed: Quantities,
    /// The hard cap as quantities, with those of the queues above.
    pub max: Quantities,
    /// All that the queue is charged: running, releasing and reserved.
    pub used: Quantities,
    /// The part of `used` that reservations hold.
    pub reserved: Quantities,
    /// The part of `used` held by containers that were told to stop and are not yet confirmed to have ended.
    pub releasing: Quantities,
    /// What waits to start, reserved or not.
    pub pending: Quantities,
    /// The figures above as rounded text, for `kubectl get`.
    pub summary: BTreeMap<String, String>,
    /// Ready: whether the queue takes work. GuaranteeFits: false while the guarantee is scaled down.
    pub conditions: Vec<Condition>,
}

fn unit_weight() -> f64 {
    1.0
}

fn hundred() -> f64 {
    100.0
}

fn yes() -> bool {
    true
}
