//! The ContainerRequest kind.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use kube::{CustomResource, KubeSchema};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::quantity::Quantities;

/// The resize timeout of a request or a pod that states none.
pub const DEFAULT_RESIZE_TIMEOUT_SECONDS: u32 = 600;
/// The most containers in a request. At worst their record in its status is then half of what etcd takes.
pub const MAX_COUNT: u32 = 100_000;
/// The most members in a gang. All of them exist as pods while they wait.
pub const MAX_MIN_COUNT: u32 = 10_000;

/// How many containers to run, how large, and in which queue.
#[derive(CustomResource, KubeSchema, Serialize, Deserialize, Clone, Debug, PartialEq)]
#[kube(group = "tallyard.dev", version = "v1alpha1", kind = "ContainerRequest", namespaced)]
#[kube(status = "ContainerRequestStatus", shortname = "creq", category = "tallyard")]
#[kube(doc = "A request for a number of like containers. Each runs as one pod, and is counted once when it ends.")]
#[kube(scale(spec_replicas_path = ".spec.count", status_replicas_path = ".status.running"))]
#[kube(validation = Rule::new("size(self.metadata.name) <= 63").message("a request's name is at most 63 characters"))]
#[kube(printcolumn(name = "Queue", type_ = "string", json_path = ".status.queue"))]
#[kube(printcolumn(name = "Phase", type_ = "string", json_path = ".status.phase"))]
#[kube(printcolumn(name = "Count", type_ = "integer", json_path = ".spec.count"))]
#[kube(printcolumn(name = "Pending", type_ = "integer", json_path = ".status.pending"))]
#[kube(printcolumn(name = "Running", type_ = "integer", json_path = ".status.running"))]
#[kube(printcolumn(name = "Succeeded", type_ = "integer", json_path = ".status.succeeded"))]
#[kube(printcolumn(name = "Failed", type_ = "integer", json_path = ".status.failed"))]
#[kube(printcolumn(name = "Releasing", type_ = "integer", json_path = ".status.releasing", priority = "1"))]
#[kube(printcolumn(name = "Released", type_ = "integer", json_path = ".status.released", priority = "1"))]
#[kube(printcolumn(name = "Resize", type_ = "string", json_path = ".status.resize.state", priority = "1"))]
#[kube(printcolumn(
    name = "Waiting",
    type_ = "string",
    json_path = ".status.conditions[?(@.status==\"False\")].reason"
))]
#[kube(printcolumn(name = "Age", type_ = "date", json_path = ".metadata.creationTimestamp"))]
#[serde(rename_all = "camelCase")]
pub struct ContainerRequestSpec {
    /// The leaf queue to charge. Omitted: the namespace's label tallyard.dev/queue, or else `default`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = crate::LABEL_VALUE))]
    pub queue: Option<String>,
    /// Groups the requests of a namespace for ordering and limits. Omitted: the request stands alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(length(max = 63), regex(pattern = crate::LABEL_VALUE))]
    pub application: Option<String>,
    /// How many containers to run in all. Lowering it withdraws waiting containers first.
    #[serde(default = "crate::one")]
    #[schemars(range(max = MAX_COUNT))]
    pub count: u32,
    /// A gang: no container starts until this many can. Above `count`, it means `count`.
    #[serde(default = "crate::one")]
    #[schemars(range(min = 1, max = MAX_MIN_COUNT))]
    pub min_count: u32,
    /// The requests of the template's first container. Limits equal them, except that cpu has none.
    /// An edit of cpu or memory resizes running containers in place.
    #[schemars(extend("minProperties" = 1, "maxProperties" = 64))]
    pub resources: Quantities,
    /// How long an increase may wait for room, and then for the kubelet, before it is given up.
    #[serde(default = "default_resize_timeout_seconds")]
    #[schemars(range(min = 1, max = 604_800))]
    pub resize_timeout_seconds: u32,
    /// Allocation tags, which `avoidTags` refers to.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63), regex(pattern = crate::LABEL_VALUE)))]
    pub tags: Vec<String>,
    /// These containers never share a node with one that has any of these tags.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schemars(length(max = 64), inner(length(max = 63), regex(pattern = crate::LABEL_VALUE)))]
    pub avoid_tags: Vec<String>,
    /// Whose tags `avoidTags` looks at: this namespace's, or the whole cluster's.
    #[serde(default)]
    pub tag_scope: TagScope,
    /// The pod that each container runs as. An edit applies to containers that have not started.
    pub template: Template,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum TagScope {
    #[default]
    Namespace,
    Cluster,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, PartialEq)]
pub struct Template {
    /// The pod's `labels` and `annotations`.
    #[serde(default, skip_serializing_if = "Map::is_empty")]
    #[schemars(schema_with = "any_object")]
    pub metadata: Map<String, Value>,
    /// A PodSpec, without nodeName, schedulerName or the first container's resources.
    /// restartPolicy defaults to Never.
    #[schemars(schema_with = "any_object")]
    pub spec: Map<String, Value>,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, Default, PartialEq)]
#[serde(rename_all = "camelCase", default)]
pub struct ContainerRequestStatus {
    /// Succeeded or Failed once every container has ended; Failed if any did.
    pub phase: Phase,
    /// The queue that new containers are charged to.
    pub queue: String,
    /// Containers that wait for a node.
    pub pending: u32,
    /// Containers that are bound to a node.
    pub running: u32,
    /// Containers that were told to stop and are not yet confirmed to have ended.
    pub releasing: u32,
    /// Containers that exited with success.
    pub succeeded: u32,
    /// Containers that exited with an error, or that kubelets refused too often.
    pub failed: u32,
    /// Containers whose pod a user deleted.
    pub released: u32,
    /// Where the latest edit of cpu or memory stands. Absent before the first.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resize: Option<ResizeStatus>,
    /// How each container ended, by index, so that an end that is seen twice counts once.
    pub indexes: Indexes,
    /// Accepted: false if the spec is wrong or its pods are refused. Scheduled: false, with the reason, while any wait.
    pub conditions: Vec<Condition>,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    Pending,
    Running,
    Succeeded,
    Failed,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, PartialEq)]
pub struct ResizeStatus {
    /// The state of the container that is furthest from Confirmed.
    pub state: ResizeState,
    /// What the resize waits for, or why it was rolled back.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub message: String,
}

#[derive(Serialize, Deserialize, JsonSchema, Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ResizeState {
    Confirmed,
    RolledBack,
    InProgress,
    Pending,
    RollingBack,
}

/// Sets of indexes are written as ranges: `0-4,7`.
#[derive(Serialize, Deserialize, JsonSchema, Clone, Debug, Default, PartialEq)]
#[serde(default)]
pub struct Indexes {
    /// The indexes that succeeded.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub succeeded: String,
    /// The indexes that failed.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub failed: String,
    /// The indexes that a user released.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub released: String,
    /// The indexes that were lost and asked for again, by `ATTEMPT/REFUSALS`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub retried: BTreeMap<String, String>,
}

fn default_resize_timeout_seconds() -> u32 {
    DEFAULT_RESIZE_TIMEOUT_SECONDS
}

/// A typed PodSpec would drop fields that are newer than this build.
pub(crate) fn any_object(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    schemars::json_schema!({"type": "object", "x-kubernetes-preserve-unknown-fields": true})
}
