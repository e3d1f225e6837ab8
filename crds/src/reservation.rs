//! The Reservation kind.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::quantity::Quantities;

/// Which ask holds which node.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, Default, PartialEq)]
#[kube(group = "tallyard.dev", version = "v1alpha1", kind = "Reservation", namespaced, status = "ReservationStatus")]
#[kube(shortname = "tres", category = "tallyard")]
#[kube(doc = "Room that is being collected on a node for a waiting ask. Only the controller writes it. \
    Deleting it makes the ask choose again.")]
#[kube(printcolumn(name = "Pod", type_ = "string", json_path = ".spec.ask.pod"))]
#[kube(printcolumn(name = "Queue", type_ = "string", json_path = ".spec.queue"))]
#[kube(printcolumn(name = "Node", type_ = "string", json_path = ".spec.nodeName"))]
#[kube(printcolumn(name = "Size", type_ = "string", json_path = ".status.summary.resources"))]
#[kube(printcolumn(name = "Waiting-For", type_ = "string", json_path = ".status.summary.waitingFor"))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct ReservationSpec {
    /// The ask that waits.
    pub ask: Ask,
    /// The queue that is charged for the reservation.
    pub queue: String,
    /// What the ask needs.
    pub resources: Quantities,
    /// The node that is held. The ask takes any other that has room first.
    pub node_name: String,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, Default, PartialEq)]
pub struct Ask {
    /// The pod's name.
    pub pod: String,
    /// The pod's UID.
    pub uid: String,
    /// Whether the ask is for an increase of the running pod.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub increase: bool,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct ReservationStatus {
    /// What the node still lacks. Empty when the ask waits for a port, a tag or the rest of its gang.
    pub waiting_for: Quantities,
    /// The last nodes that this reservation held before, oldest first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub handed_off_from: Vec<String>,
    /// The figures as rounded text, for `kubectl get`.
    pub summary: BTreeMap<String, String>,
    /// Waiting: what the ask waits for, in words.
    pub conditions: Vec<Condition>,
}
