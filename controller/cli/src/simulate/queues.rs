//! The queues of a replay, from manifests as `kubectl apply` takes them or `kubectl get` prints them.

use anyhow::{Context, Result, anyhow, ensure};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use serde_json::{Value, json};
use tallyard_crds::{keys, queue};
use tallyard_reconciler::{Names, queue_spec};
use tallyard_scheduler::{Map, QueueSpec, Text};
use tallyard_sim::replay::Job;

pub type Queues = Map<Text, QueueSpec>;

pub fn named_by(jobs: &[Job]) -> Queues {
    jobs.iter().map(|job| (job.queue.clone(), QueueSpec::default())).collect()
}

/// Objects of other kinds are passed over. The queue `default` is added if it is missing, as the controller adds it.
pub fn read(text: &str, names: &mut Names) -> Result<Queues> {
    let documents: Vec<Value> = serde_saphyr::from_multiple(text).map_err(|error| anyhow!("{error}"))?;
    let objects =
        documents.iter().flat_map(|one| one["items"].as_array().map_or(std::slice::from_ref(one), Vec::as_slice));
    let mut queues = Queues::default();
    for (object, number) in objects.zip(1..) {
        let kind = object["kind"].as_str().with_context(|| format!("object {number} has no kind"))?;
        if kind.eq_ignore_ascii_case("Queue") {
            let name = object["metadata"]["name"].as_str().with_context(|| format!("object {number} has no name"))?;
            let spec = spec(object, names).with_context(|| format!("queue {name}"))?;
            ensure!(queues.insert(name.to_lowercase().into(), spec).is_none(), "queue {name} is there twice");
        }
    }
    ensure!(!queues.is_empty(), "it has no object of the kind Queue");
    queues.entry(keys::DEFAULT_QUEUE.into()).or_default();
    for (name, parent) in queues.iter().filter_map(|(name, spec)| Some((name, spec.parent.as_ref()?))) {
        ensure!(queues.contains_key(parent), "queue {name}: its parent {parent:?} is not in the file");
    }
    Ok(queues)
}

/// A misspelt field is refused, as the API server refuses it.
fn spec(object: &Value, names: &mut Names) -> Result<QueueSpec> {
    let fields = object.as_object().into_iter().flat_map(|fields| fields.keys());
    let is_known = |field: &&String| ["apiVersion", "kind", "metadata", "spec", "status"].contains(&field.as_str());
    let mut unknown: Vec<String> = fields.filter(|field| !is_known(field)).cloned().collect();
    let mut note = |field: serde_ignored::Path| unknown.push(format!("spec.{field}"));
    let stated = if object["spec"].is_null() { &json!({}) } else { &object["spec"] };
    let mut spec: queue::QueueSpec =
        serde_path_to_error::deserialize(serde_ignored::Deserializer::new(stated, &mut note))?;
    ensure!(unknown.is_empty(), "a Queue has no field {}", unknown.join(", "));
    ensure!(spec.weight >= 0.0, "spec.weight is negative");
    // A replay's namespaces have no label but their name.
    let is_on_other_labels = |selector: &mut LabelSelector| {
        let keys = selector.match_labels.iter().flat_map(|labels| labels.keys());
        keys.chain(selector.match_expressions.iter().flatten().map(|one| &one.key))
            .any(|key| key != "kubernetes.io/metadata.name")
    };
    if spec.namespace_selector.take_if(is_on_other_labels).is_some() {
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        crate::output::warn(format_args!(
            "queue {name}: its namespaceSelector is on labels that a replay lacks, so it admits all"
        ));
    }
    queue_spec(names, &spec).map_err(|error| anyhow!(error))
}
