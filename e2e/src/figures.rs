//! Whether the cluster is at rest: nothing charged, reserved or waiting, and nothing set by hand.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::Pod;
use serde::{Deserialize, de::DeserializeOwned};
use tallyard_crds::{
    keys,
    node::{Node, NodeSpec},
    quantity::{Quantities, Quantity},
    queue::Queue,
};

use crate::shell;

/// The figures that are still not zero after `patience`, in words.
pub(crate) fn await_zero(patience: Duration) -> Result<Vec<String>> {
    let deadline = Instant::now() + patience;
    loop {
        let left = not_zero()?;
        if left.is_empty() || Instant::now() >= deadline {
            return Ok(left);
        }
        thread::sleep(Duration::from_millis(500));
    }
}

/// The settings that cleaning up after a scenario would undo, in words.
pub(crate) fn settings() -> Result<Vec<String>> {
    let edited = list::<Node>("tnode")?.into_iter().filter(|node| node.spec != NodeSpec::default());
    let mut settings: Vec<_> =
        edited.map(|node| format!("tnode {} has been edited", node.metadata.name.unwrap_or_default())).collect();
    settings.extend(shell::read("other_settings")?.lines().map(str::to_owned));
    Ok(settings)
}

fn not_zero() -> Result<Vec<String>> {
    let mut left = Vec::new();
    for queue in list::<Queue>("tq")? {
        let (name, status) = (queue.metadata.name.unwrap_or_default(), queue.status.unwrap_or_default());
        for (figure, quantities) in [
            ("used", &status.used),
            ("reserved", &status.reserved),
            ("releasing", &status.releasing),
            ("pending", &status.pending),
        ] {
            left.extend(beyond(&[], quantities, &format!("queue {name} has {figure}"))?);
        }
    }
    let pods = list::<Pod>("pods --all-namespaces --field-selector status.phase!=Succeeded,status.phase!=Failed")?;
    for node in list::<Node>("tnode")? {
        let (name, status) = (node.metadata.name.unwrap_or_default(), node.status.unwrap_or_default());
        let foreign = pods.iter().filter_map(|pod| pod.spec.as_ref()).filter(|spec| {
            spec.node_name.as_ref() == Some(&name) && spec.scheduler_name.as_deref() != Some(keys::SCHEDULER_NAME)
        });
        let mut requests = Vec::new();
        for spec in foreign {
            requests.push(("pods".to_owned(), Quantity("1".to_owned())));
            let sizes = spec.containers.iter().filter_map(|container| container.resources.clone()?.requests);
            requests.extend(sizes.flatten().map(|(resource, size)| (resource, Quantity(size.0))));
        }
        if status.allocated.is_empty() {
            left.push(format!("node {name} has no figures"));
        }
        left.extend(beyond(&requests, &status.allocated, &format!("node {name} has allocated"))?);
        left.extend(beyond(&[], &status.releasing, &format!("node {name} has releasing"))?);
        left.extend(beyond(&[], &status.reserved, &format!("node {name} has reserved"))?);
        if !status.unconfirmed_releases.is_empty() {
            left.push(format!("node {name} has an unconfirmed release"));
        }
    }
    left.extend(shell::read("kubectl get tres --all-namespaces -o name")?.lines().map(|name| format!("{name} exists")));
    Ok(left)
}

/// The quantities that differ from the sum of `requests`. On a node, zero is what other schedulers' pods hold.
fn beyond(requests: &[(String, Quantity)], quantities: &Quantities, subject: &str) -> Result<Vec<String>> {
    let mut differences = Vec::new();
    for (resource, quantity) in quantities {
        let alike = requests.iter().filter(|(requested, _)| requested == resource);
        let expected = alike.map(|(_, size)| size.amount(resource)).sum::<Result<u128, _>>()?;
        if quantity.amount(resource)? != expected {
            differences.push(format!("{subject} {resource}={quantity}, not {}", Quantity::of(resource, expected)));
        }
    }
    Ok(differences)
}

fn list<T: DeserializeOwned>(what: &str) -> Result<Vec<T>> {
    #[derive(Deserialize)]
    struct List<T> {
        items: Vec<T>,
    }
    let json = shell::read(&format!("kubectl get {what} -o json"))?;
    Ok(serde_json::from_str::<List<T>>(&json).with_context(|| format!("could not read {what}"))?.items)
}
