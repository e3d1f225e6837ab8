//! What the page shows, as JSON. Figures are lists of numbers in the order of `resources`, to keep many nodes small.

use std::collections::BTreeSet;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Value, json};
use tallyard_crds::request::ResizeState;
use tallyard_reconciler::api::Reservation;

use super::Frame;
use crate::{
    amounts::Amounts,
    brake::is_paused,
    nodes, queues,
    resize::{Stored, is_running},
    why::waiting,
};

/// The longest list of waiting work, reservations or resizes. The rest is counted.
const LISTED: usize = 500;

#[derive(Serialize)]
struct View<'a> {
    nodes: Vec<Node<'a>>,
    #[serde(flatten)]
    rest: Value,
}

#[derive(Serialize)]
struct Node<'a> {
    name: &'a str,
    state: &'a str,
    problems: &'a [String],
    capacity: Vec<u128>,
    allocated: Vec<u128>,
    releasing: Vec<u128>,
    reserved: Vec<u128>,
}

pub(super) fn of(frame: &Frame) -> String {
    let (snapshot, health) = (&frame.snapshot, &frame.health);
    let (queues, nodes) = (queues::tree(snapshot), snapshot.nodes().map(nodes::Row::of).collect_vec());
    let wanted = queues.iter().flat_map(|queue| queue.pending.iter().map(|(name, _)| name));
    let resources: BTreeSet<&str> =
        nodes.iter().flat_map(nodes::Row::resources).chain(wanted).chain(["cpu", "memory"]).collect();
    let exact = |amounts: &Amounts| resources.iter().map(|name| amounts.get(name)).collect_vec();
    let figure = |amounts: &Amounts| resources.iter().map(|name| amounts.get(name) as f64).collect_vec();

    let queues = queues.iter().map(|queue| {
        let max = resources.iter().map(|&name| queue.max.0.get(name).map(|&max| max as f64)).collect_vec();
        json!({
            "name": queue.name, "depth": queue.depth, "state": queue.state, "problems": queue.problems, "max": max,
            "used": figure(&queue.used), "releasing": figure(&queue.releasing), "reserved": figure(&queue.reserved),
            "pending": figure(&queue.pending), "guaranteed": figure(&queue.guaranteed),
        })
    });
    let resizes = snapshot.pods().filter(|pod| is_running(pod)).filter_map(|pod| {
        let stored = Stored::of(pod)?;
        let state = stored.state.filter(|&state| state != ResizeState::Confirmed)?;
        let [from, to] = [&stored.confirmed, &stored.desired].map(|size| Amounts::of(size).to_string());
        let resize = json!({
            "namespace": pod.metadata.namespace, "pod": pod.metadata.name, "state": state, "message": stored.message,
            "from": from, "to": to, "deadline": stored.deadline,
        });
        Some((std::cmp::Reverse(state), resize))
    });
    let reservations = snapshot.reservations().sorted_by_key(|one| one.metadata.created()).filter_map(reservation);
    let paused = |key: &str| snapshot.brakes().any(|brake| is_paused(&brake.data, key));
    let rest = json!({
        "version": frame.version,
        "address": health.address,
        "isControllerRunning": health.is_controller_running,
        "trouble": health.trouble,
        "unseen": snapshot.unseen(),
        "paused": {"placement": paused("placement"), "preemption": paused("preemption")},
        "resources": resources,
        "queues": queues.collect_vec(),
        "waiting": listed(waiting::rows(snapshot)),
        "reservations": listed(reservations.collect()),
        "resizes": listed(resizes.sorted_by_key(|&(state, _)| state).map(|(_, resize)| resize).collect()),
    });
    let nodes = nodes.iter().map(|node| Node {
        name: &node.name,
        state: &node.state,
        problems: &node.problems,
        capacity: exact(&node.capacity),
        allocated: exact(&node.allocated),
        releasing: exact(&node.releasing),
        reserved: exact(&node.reserved),
    });
    serde_json::to_string(&View { nodes: nodes.collect(), rest }).expect("it has only text keys")
}

fn reservation(reservation: &Reservation) -> Option<Value> {
    let (spec, status) = (reservation.spec.0.as_ref().ok()?, reservation.status.0.clone().unwrap_or_default());
    let lacks = Some(Amounts::of(&status.waiting_for)).filter(|lacks| !lacks.is_empty());
    Some(json!({
        "namespace": reservation.metadata.namespace, "pod": spec.ask.pod, "queue": spec.queue, "node": spec.node_name,
        "size": Amounts::of(&spec.resources).to_string(), "lacks": lacks.map(|lacks| lacks.to_string()),
        "handedOffFrom": status.handed_off_from, "since": reservation.metadata.created().0,
    }))
}

fn listed<T: Serialize>(all: Vec<T>) -> Value {
    json!({"total": all.len(), "items": all[..all.len().min(LISTED)]})
}
