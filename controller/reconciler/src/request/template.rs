//! From a ContainerRequest to its pods, and from a pod back to the container that it is.

use std::time::Duration;

use k8s_openapi::api::core::v1::PodTemplateSpec;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tallyard_crds::{
    API_VERSION, keys,
    quantity::Quantities,
    request::{ContainerRequestSpec, MAX_COUNT, MAX_MIN_COUNT, TagScope},
};
use tallyard_scheduler::{Resource, Resources};

use crate::{
    Names,
    api::{Meta, Strings, Uid},
    pod::{Cause, shape::HOSTNAME},
    queues::{is_resource_name, not_a_resource},
    status::{Published, digest},
};

/// The largest template, as JSON. Every pod of the request carries a copy.
const LARGEST_TEMPLATE: usize = 256 * 1024;

/// A request's spec that has been checked.
pub(crate) struct Template {
    pub queue: Option<String>,
    pub count: u32,
    pub min_count: u32,
    pub size: Resources,
    pub resize_timeout: Duration,
    pub application: Option<String>,
    /// The pod as JSON text, which is far smaller than as a tree. It lacks what follows from its queue and index.
    pod: Box<str>,
}

/// Which container of which request a pod is: the value of the annotation [`keys::CONTAINER`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Membership {
    pub request: Uid,
    pub index: u32,
    pub attempt: u32,
    /// Tells the pods that were made before an edit.
    pub revision: u32,
    /// The cpu and memory that the request stated then. Admission may have given the pod others.
    pub born: (u64, u64),
    #[serde(skip)]
    pub cause: Option<Cause>,
}

impl Membership {
    /// A copy of a request's pod under another name is no member.
    pub fn of(meta: &Meta) -> Option<Self> {
        let mut membership: Self = serde_json::from_str(meta.annotations.get(keys::CONTAINER)?).ok()?;
        membership.cause = meta.annotations.get(keys::CAUSE).and_then(|cause| Cause::deserialize(json!(cause)).ok());
        let is_sound = membership.index < 2 * MAX_COUNT && meta.name.ends_with(&membership.suffix());
        is_sound.then_some(membership)
    }

    pub fn with_cause_of(mut self: Box<Self>, newer: Option<&Self>) -> Box<Self> {
        self.cause = newer.map_or(self.cause, |newer| newer.cause);
        self
    }

    pub fn pod_name(&self, request: &str) -> String {
        // The whole stays within the 63 characters of a host name.
        format!("{}{}", request[..request.floor_char_boundary(44)].trim_end_matches(['-', '.']), self.suffix())
    }

    fn suffix(&self) -> String {
        format!("-{:06x}-{}-{}", self.request.as_u128() & 0xFF_FFFF, self.index, self.attempt)
    }
}

pub(crate) fn cpu_and_memory(size: &Resources) -> (u64, u64) {
    [Resource::CPU, Resource::MEMORY].map(|resource| size.get(resource).try_into().unwrap_or(u64::MAX)).into()
}

impl Template {
    /// The error names the field.
    pub fn new(spec: ContainerRequestSpec, request: &Published, names: &mut Names) -> Result<Self, String> {
        if spec.count > MAX_COUNT || spec.min_count > MAX_MIN_COUNT {
            return Err(format!("spec.count is at most {MAX_COUNT}, and spec.minCount at most {MAX_MIN_COUNT}"));
        }
        if let Some(name) = spec.resources.keys().find(|name| !is_resource_name(name) || *name == "pods") {
            return Err(format!("spec.resources: {}", not_a_resource(name).replace(" pods or", " or")));
        }
        let size =
            names.read(&request.namespace, &spec.resources).map_err(|error| format!("spec.resources: {error}"))?;
        let mut pod =
            json!({"apiVersion": "v1", "kind": "Pod", "metadata": spec.template.metadata, "spec": spec.template.spec});
        check(&mut pod).map_err(|error| format!("spec.template: {error}"))?;

        let requests = names.quantities(size.iter());
        let limits: Quantities = requests.clone().into_iter().filter(|(name, _)| name != "cpu").collect();
        pod["spec"]["containers"][0]["resources"] = json!({"requests": requests, "limits": limits});
        pod["spec"]["schedulerName"] = json!(keys::SCHEDULER_NAME);
        if pod["spec"]["restartPolicy"].is_null() {
            pod["spec"]["restartPolicy"] = json!("Never");
        }
        let metadata = &mut pod["metadata"];
        metadata["namespace"] = json!(*request.namespace);
        metadata["finalizers"] = json!([keys::FINALIZER]);
        metadata["ownerReferences"] = json!([{"apiVersion": API_VERSION, "kind": "ContainerRequest", "name": *request.name, "uid": request.uid, "controller": true}]);
        metadata["labels"][keys::REQUEST] = json!(*request.name);
        spec.application.iter().for_each(|application| metadata["labels"][keys::APPLICATION] = json!(application));
        spec.tags.iter().for_each(|tag| metadata["labels"][format!("{}{tag}", keys::TAG_PREFIX)] = json!("true"));
        spec.avoid_tags.iter().for_each(|tag| avoid(&mut pod, tag, spec.tag_scope));
        Ok(Self {
            queue: spec.queue,
            count: spec.count,
            min_count: spec.min_count.min(spec.count),
            size,
            resize_timeout: Duration::from_secs(spec.resize_timeout_seconds.into()),
            application: spec.application,
            pod: pod.to_string().into(),
        })
    }

    pub fn revision(&self, queue: &str, partition: &Strings) -> u32 {
        digest(&(&self.pod, queue, partition)) as u32
    }

    pub fn pod(&self, name: &str, membership: &Membership, queue: &str, partition: &Strings) -> Value {
        let mut pod: Value = serde_json::from_str(&self.pod).expect("it was written as JSON");
        pod["metadata"]["name"] = json!(name);
        pod["metadata"]["labels"][keys::QUEUE] = json!(queue);
        pod["metadata"]["labels"][keys::INDEX] = json!(membership.index.to_string());
        pod["metadata"]["annotations"][keys::CONTAINER] = json!(json!(membership).to_string());
        // The scheduler applies the partition itself. The copy is for autoscalers, and overrides nothing.
        for (key, value) in partition {
            if pod["spec"]["nodeSelector"][key].is_null() {
                pod["spec"]["nodeSelector"][key] = json!(value);
            }
        }
        pod
    }
}

/// After this, every part of the pod that is written to has the right type or is absent.
fn check(pod: &mut Value) -> Result<(), String> {
    if pod.to_string().len() > LARGEST_TEMPLATE {
        return Err(format!("it is larger than {} KiB", LARGEST_TEMPLATE / 1024));
    }
    let metadata = pod["metadata"].as_object_mut().expect("it was built as a map");
    // kubectl prints `creationTimestamp: null` into the templates that it generates.
    metadata.retain(|_, value| !value.is_null());
    if let Some(field) = metadata.keys().find(|field| !["labels", "annotations"].contains(&field.as_str())) {
        return Err(format!("it may not set metadata.{field}, only labels and annotations"));
    }
    let parsed: PodTemplateSpec =
        serde_path_to_error::deserialize(numbers_as_text(pod.clone(), false)).map_err(|error| error.to_string())?;
    let (metadata, spec) = (parsed.metadata.unwrap_or_default(), parsed.spec.unwrap_or_default());
    let stated = metadata.labels.iter().chain(&metadata.annotations).flat_map(|all| all.keys());
    let mut reserved = stated.filter(|key| {
        key.starts_with(keys::PREFIX) || key.starts_with(keys::TAG_PREFIX) || *key == "kubernetes.io/config.mirror"
    });
    if let Some(key) = reserved.find(|key| *key != keys::ROLE) {
        return Err(format!("it may not set the key {key}"));
    }
    let first = spec.containers.first().ok_or("it needs a container in spec.containers")?;
    let forbidden = [
        ("spec.nodeName", spec.node_name.is_some()),
        ("spec.schedulerName", spec.scheduler_name.is_some()),
        (
            "the first container's resources; state them in spec.resources",
            first.resources.as_ref().is_some_and(|set| *set != Default::default()),
        ),
    ];
    forbidden.into_iter().find(|&(_, is_set)| is_set).map_or(Ok(()), |(what, _)| Err(format!("it may not set {what}")))
}

/// The API server takes `cpu: 1` for a quantity, and the typed PodSpec takes only text.
fn numbers_as_text(value: Value, is_quantity: bool) -> Value {
    match value {
        Value::Number(number) if is_quantity => Value::String(number.to_string()),
        Value::Array(items) => items.into_iter().map(|item| numbers_as_text(item, false)).collect(),
        Value::Object(fields) => {
            let fields = fields.into_iter().map(|(name, field)| {
                let is_quantity =
                    is_quantity || ["requests", "limits", "overhead", "sizeLimit", "divisor"].contains(&name.as_str());
                (name, numbers_as_text(field, is_quantity))
            });
            Value::Object(fields.collect())
        }
        other => other,
    }
}

fn avoid(pod: &mut Value, tag: &str, scope: TagScope) {
    let having = json!([{"key": format!("{}{tag}", keys::TAG_PREFIX), "operator": "Exists"}]);
    let mut term = json!({"labelSelector": {"matchExpressions": having}, "topologyKey": HOSTNAME});
    if scope == TagScope::Cluster {
        term["namespaceSelector"] = json!({});
    }
    match &mut pod["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] {
        Value::Array(terms) => terms.push(term),
        absent => *absent = json!([term]),
    }
}
