//! The rows of the nodes' file and of the workload's.

use anyhow::{Context, Result, ensure};
use tallyard_crds::{keys, request::MAX_MIN_COUNT};
use tallyard_reconciler::Names;
use tallyard_scheduler::{Labels, NodeSpec, Text, Time};
use tallyard_sim::replay::Job;

use super::{
    queues::Queues,
    table::{self, Row},
};

/// Each container is an entry in the ledger while it waits, so a slip of the finger could use up the memory.
const MOST_CONTAINERS_PER_JOB: u32 = 1_000_000;

pub fn nodes(text: &str, names: &mut Names) -> Result<Vec<(Text, NodeSpec)>> {
    table::read(text, &["name"], &["labels"], names, |row| {
        let labels = row.optional("labels", |_, cell| labels(cell))?.unwrap_or_default();
        for column in ["cpu", "memory"].into_iter().filter(|column| row.has(column)) {
            row.required(column, Row::text)?;
        }
        let spec = NodeSpec { capacity: row.resources()?, labels, ..NodeSpec::default() };
        ensure!(!spec.capacity.is_empty(), "the node has no resources");
        Ok((row.required("name", Row::text)?.into(), spec))
    })
}

fn labels(cell: &str) -> Result<Labels> {
    let pairs = cell.split([' ', ',']).filter(|pair| !pair.is_empty()).map(|pair| {
        let (key, value) = pair.split_once('=').context("expected labels, such as pool=gpu zone=a")?;
        Ok((key.into(), value.into()))
    });
    pairs.collect()
}

pub fn jobs(text: &str, queues: Option<&Queues>, names: &mut Names) -> Result<Vec<Job>> {
    let required = ["name", "submit_seconds", "duration_seconds"];
    let optional = ["queue", "deadline_seconds", "count", "min_count", "priority", "namespace"];
    table::read(text, &required, &optional, names, |row| {
        // Kubernetes' names have no capitals.
        let object_name = |column, default: &str| -> Result<Text> {
            Ok(row.optional(column, Row::text)?.unwrap_or(default).to_lowercase().into())
        };
        let job = Job {
            name: row.required("name", Row::text)?.into(),
            queue: object_name("queue", keys::DEFAULT_QUEUE)?,
            namespace: object_name("namespace", "default")?,
            submitted: Time(0) + row.required("submit_seconds", Row::seconds)?,
            duration: row.required("duration_seconds", Row::seconds)?,
            deadline: row.optional("deadline_seconds", Row::seconds)?.filter(|deadline| !deadline.is_zero()),
            count: row.optional("count", Row::integer)?.unwrap_or(1),
            min_count: row.optional("min_count", Row::integer)?.unwrap_or(1),
            priority: row.optional("priority", Row::integer)?.unwrap_or(0),
            resources: row.resources()?,
        };
        let Job { queue, count, min_count, .. } = &job;
        ensure!((1..=MOST_CONTAINERS_PER_JOB).contains(count), "count is not from 1 to {MOST_CONTAINERS_PER_JOB}");
        let most = MAX_MIN_COUNT.min(*count);
        ensure!((1..=most).contains(min_count), "min_count is not from 1 to {most}");
        ensure!(!job.resources.is_empty(), "the job asks for no resources");
        ensure!(!queue.contains('/'), "the queue {queue:?} is a path; give only the name of its last queue");
        ensure!(queues.is_none_or(|queues| queues.contains_key(queue)), "the queue {queue:?} is not in --queues");
        Ok(job)
    })
}
