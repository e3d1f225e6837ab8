//! All the work that waits, oldest first, with the controller's reason for each.

use std::collections::BTreeMap;

use anyhow::Result;
use itertools::Itertools;
use serde::Serialize;
use tallyard_crds::keys;
use tallyard_feed::Source;
use tallyard_reconciler::api::{Kind, pod::Pod};

use super::subject::{JOB_NAME, pending_increase, reason_of, waits_for_a_node};
use crate::{
    amounts::{Amounts, span},
    cluster::{self, Cluster},
    output::{self, Output, plain},
    queues::List,
    snapshot::{Mirror, Snapshot},
};

/// A request, a Job or a lone pod.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    namespace: String,
    /// As `why` takes it.
    name: String,
    /// Empty for a pod that leaves it to its application or its namespace.
    queue: String,
    count: u32,
    /// Of the first container.
    size: String,
    since_milliseconds: u64,
    reason: String,
    message: String,
}

pub async fn run(cluster: &Cluster, all_namespaces: bool, output: Output) -> Result<()> {
    let scoped = |source: Source| if all_namespaces { source } else { source.within(&cluster.namespace) };
    let snapshot = Mirror::open(cluster, [Kind::Pod, Kind::Request].map(Source::of).map(scoped)).await?.snapshot;
    let items = rows(&snapshot);
    if items.is_empty() {
        let place = if all_namespaces { "any namespace".into() } else { format!("namespace {}", cluster.namespace) };
        output::note(format_args!("Nothing waits in {place}."));
    }
    output.print(&List { items }, |list| {
        let (skipped, now) = (usize::from(!all_namespaces), cluster::now().0);
        let rows = list.items.iter().map(|row| {
            let (count, age) = (row.count.to_string(), span(now.saturating_sub(row.since_milliseconds) / 1000));
            let cells = [&row.namespace, &row.name, &row.queue, &count, &row.size, &age, &row.reason, &row.message];
            cells[skipped..].iter().map(plain).collect()
        });
        let header = ["NAMESPACE", "NAME", "QUEUE", "WAITING", "SIZE", "FOR", "REASON", "MESSAGE"];
        if list.items.is_empty() { String::new() } else { output::table(&header[skipped..], rows) }
    })
}

pub fn rows(snapshot: &Snapshot) -> Vec<Row> {
    let mut rows: BTreeMap<(&str, String), Row> = BTreeMap::new();
    let pods = snapshot.pods().filter(|pod| waits_for_a_node(pod) || pending_increase(pod).is_some());
    for pod in pods.sorted_by_key(|pod| pod.metadata.created()) {
        let meta = &pod.metadata;
        let row = rows.entry((&meta.namespace, title_of(pod))).or_insert_with(|| {
            let size = pod.spec.containers.first().map(|first| Amounts::of(&first.resources.requests));
            let size = pending_increase(pod).map(|stored| Amounts::of(&stored.desired)).or(size).unwrap_or_default();
            let queue = meta.labels.get(keys::QUEUE).cloned().unwrap_or_default();
            Row { queue, size: size.to_string(), since_milliseconds: meta.created().0, ..Row::default() }
        });
        row.count += 1;
        if let Some(said) = reason_of(pod).filter(|_| row.reason.is_empty()) {
            (row.reason, row.message) = said;
        }
    }
    for request in snapshot.requests() {
        let (meta, Ok(spec)) = (&request.metadata, &request.spec.0) else { continue };
        let status = request.status.0.as_ref().ok();
        let pending = status.map_or(spec.count, |status| status.pending);
        if pending > 0 {
            let row = rows.entry((&meta.namespace, format!("creq/{}", meta.name))).or_insert_with(|| Row {
                size: Amounts::of(&spec.resources).to_string(),
                since_milliseconds: meta.created().0,
                ..Row::default()
            });
            (row.count, row.queue) = (pending, status.map(|status| status.queue.clone()).unwrap_or_default());
            if let Some(why) =
                status.into_iter().flat_map(|status| &status.conditions).find(|one| one.status == "False")
            {
                (row.reason, row.message) = (why.reason.clone(), why.message.clone());
            }
        }
    }
    let named = rows.into_iter().map(|((namespace, name), row)| Row { namespace: namespace.into(), name, ..row });
    named.sorted_by_key(|row| row.since_milliseconds).collect()
}

/// The request or the Job that a pod is part of, or else the pod.
pub fn title_of(pod: &Pod) -> String {
    let labels = &pod.metadata.labels;
    match (labels.get(keys::REQUEST).filter(|_| pod.metadata.controller().is_some()), labels.get(JOB_NAME)) {
        (Some(request), _) => format!("creq/{request}"),
        (_, Some(job)) => format!("job/{job}"),
        _ => format!("pod/{}", pod.metadata.name),
    }
}
