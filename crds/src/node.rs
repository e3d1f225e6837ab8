//! The Node kind: Tallyard's view of the core Node with the same name.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::{Condition, Time};
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::quantity::Quantities;

/// What Tallyard may do on a node.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[kube(group = "tallyard.dev", version = "v1alpha1", kind = "Node", status = "NodeStatus")]
#[kube(shortname = "tnode", category = "tallyard")]
#[kube(doc = "Tallyard's ledger for the core Node of the same name. The controller makes one for each node.")]
#[kube(printcolumn(name = "Allocated", type_ = "string", json_path = ".status.summary.allocated"))]
#[kube(printcolumn(name = "Capacity", type_ = "string", json_path = ".status.summary.capacity"))]
#[kube(printcolumn(name = "Releasing", type_ = "string", json_path = ".status.summary.releasing"))]
#[kube(printcolumn(name = "Reserved", type_ = "string", json_path = ".status.summary.reserved"))]
#[kube(printcolumn(
    name = "State",
    type_ = "string",
    json_path = ".status.conditions[?(@.type==\"Schedulable\")].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct NodeSpec {
    /// Lowers the node's allocatable resources, which the pods of all schedulers count against. It never raises them.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    #[schemars(extend("maxProperties" = 64))]
    pub capacity: Quantities,
    /// Draining: Tallyard places nothing new here.
    #[serde(default)]
    pub state: NodeState,
    /// How long after a drain starts Tallyard evicts its pods that are left. Omitted: 3600.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(range(max = 31_536_000))]
    pub drain_timeout_seconds: Option<u32>,
    /// The UIDs of pods in `status.unconfirmedReleases` whose processes you know to have ended. Their holds end now.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 1000), inner(pattern("^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$")))]
    pub confirmed_releases: Vec<String>,
}

/// The drain timeout of a node that states none.
pub const DEFAULT_DRAIN_TIMEOUT_SECONDS: u32 = 3600;

#[derive(Serialize, Deserialize, JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum NodeState {
    #[default]
    Active,
    Draining,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeStatus {
    /// What Tallyard may use here.
    pub capacity: Quantities,
    /// What the pods of all schedulers hold, `releasing` included.
    pub allocated: Quantities,
    /// The part of `allocated` held by pods that were told to stop and are not yet confirmed to have ended.
    pub releasing: Quantities,
    /// What the reservation on this node asks for.
    pub reserved: Quantities,
    /// Pods whose object vanished before the kubelet confirmed their end. They stay charged for a while.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub unconfirmed_releases: Vec<UnconfirmedRelease>,
    /// When the current drain started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub drain_started_at: Option<Time>,
    /// The figures above as rounded text, for `kubectl get`.
    pub summary: BTreeMap<String, String>,
    /// Schedulable: whether new pods may come. ReleasesOnTime: false while a pod overstays its grace period.
    /// Drained, during a drain: whether Tallyard's pods are gone.
    pub conditions: Vec<Condition>,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, PartialEq)]
#[serde(rename_all = "camelCase")]
pub struct UnconfirmedRelease {
    /// What the ledger needs of the pod, in a pod's own form: its identity, labels, size, ports and anti-affinity.
    #[schemars(schema_with = "crate::request::any_object")]
    pub pod: Value,
    /// When the hold ends. Absent while the node is not Ready, since only Ready time counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub until: Option<Time>,
    /// How long the hold lasts once the node is Ready again.
    pub seconds: u32,
}
