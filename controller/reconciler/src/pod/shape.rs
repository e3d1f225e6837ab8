//! A pod's placement constraints and preferences, as a shape. Its volumes are added later, from their claims.

use std::time::Duration;

use k8s_openapi::api::core::v1::{self, PodAffinityTerm, TopologySpreadConstraint};
use tallyard_scheduler::{
    Lifetime, NodeAffinity, PodSelector, PodTerm, Port, Preference, Selector, Shape, Spread, Test, Toleration,
};

use super::size;
use crate::{
    Names,
    api::{
        Meta,
        pod::{Pod, Spec},
    },
    selectors,
};

pub(crate) const HOSTNAME: &str = "kubernetes.io/hostname";
/// The most pod affinity, anti-affinity and spread terms of one pod. Each is a count kept over all pods.
const MOST_TERMS: usize = 128;
/// Weak, so that any preference that the pod states outweighs it.
const REPLICA_SPREAD_WEIGHT: u32 = 1;

/// Of another scheduler's pod, only what bears on other pods is kept.
pub(super) fn of(pod: &Pod, names: &mut Names, grace: Duration, is_ours: bool) -> Shape {
    let Pod { metadata: meta, spec, .. } = pod;
    let affinity = spec.affinity.as_deref();
    let apart = affinity.and_then(|affinity| affinity.pod_anti_affinity.as_ref());
    let required_apart = apart.iter().flat_map(|apart| &apart.required_during_scheduling_ignored_during_execution);
    let mut shape = Shape {
        resources: size::effective(pod, names),
        lifetime: lifetime(pod, grace, is_ours),
        ports: ports(spec, names),
        anti_affinity: required_apart.flatten().take(MOST_TERMS).map(|term| pod_term(term, meta, names)).collect(),
        ..Shape::default()
    };
    if !is_ours || term_count(spec) > MOST_TERMS {
        return shape;
    }
    shape.tolerations = spec.tolerations.iter().filter_map(|stated| toleration(stated, names)).collect();
    shape
        .node_affinity
        .extend((!spec.node_selector.is_empty()).then(|| NodeAffinity::of(names.having(&spec.node_selector))));
    if let Some(nodes) = affinity.and_then(|affinity| affinity.node_affinity.as_ref()) {
        let required = nodes.required_during_scheduling_ignored_during_execution.as_ref();
        shape.node_affinity.extend(required.map(|required| names.node_affinity(required)));
        for wish in nodes.preferred_during_scheduling_ignored_during_execution.iter().flatten() {
            let term = names.node_term(&wish.preference);
            shape
                .preferences
                .extend(term.map(|term| Preference::Node(NodeAffinity(vec![term]), wish.weight.unsigned_abs())));
        }
    }
    if let Some(near) = affinity.and_then(|affinity| affinity.pod_affinity.as_ref()) {
        let required = near.required_during_scheduling_ignored_during_execution.iter().flatten();
        shape.affinity = required.map(|term| pod_term(term, meta, names)).collect();
        for wish in near.preferred_during_scheduling_ignored_during_execution.iter().flatten() {
            shape
                .preferences
                .push(Preference::Near(pod_term(&wish.pod_affinity_term, meta, names), wish.weight.unsigned_abs()));
        }
    }
    for wish in apart.iter().flat_map(|apart| &apart.preferred_during_scheduling_ignored_during_execution).flatten() {
        shape
            .preferences
            .push(Preference::Apart(pod_term(&wish.pod_affinity_term, meta, names), wish.weight.unsigned_abs()));
    }
    for constraint in &spec.topology_spread_constraints {
        match spread(constraint, meta, names) {
            spread if constraint.when_unsatisfiable == "ScheduleAnyway" => {
                shape.preferences.push(Preference::Spread(spread))
            }
            spread => shape.spread.push(spread),
        }
    }
    if spec.topology_spread_constraints.is_empty() {
        shape.preferences.extend(replica_spread(meta, names));
    }
    shape
}

/// A hard constraint that Tallyard does not implement.
pub(super) fn unsupported(spec: &Spec) -> Option<&'static str> {
    if !spec.resource_claims.is_empty() {
        Some("Tallyard does not allocate resourceClaims; ask for an extended resource, or use another scheduler")
    } else if spec.scheduling_group.is_some() || spec.workload_ref.is_some() {
        Some("Tallyard does not read Kubernetes' own pod groups; use the label tallyard.dev/min-count")
    } else if spec.volumes.iter().any(|volume| volume.inline_disk.is_some()) {
        Some("Tallyard does not place disks that are named in the pod itself; use a PersistentVolumeClaim")
    } else if term_count(spec) > MOST_TERMS {
        Some("it has more than 128 pod affinity, anti-affinity and topology spread terms")
    } else {
        None
    }
}

fn term_count(spec: &Spec) -> usize {
    fn count<Hard, Soft>(hard: &Option<Vec<Hard>>, soft: &Option<Vec<Soft>>) -> usize {
        hard.iter().flatten().count() + soft.iter().flatten().count()
    }
    let near = spec.affinity.iter().flat_map(|affinity| &affinity.pod_affinity).map(|near| {
        count(
            &near.required_during_scheduling_ignored_during_execution,
            &near.preferred_during_scheduling_ignored_during_execution,
        )
    });
    let apart = spec.affinity.iter().flat_map(|affinity| &affinity.pod_anti_affinity).map(|apart| {
        count(
            &apart.required_during_scheduling_ignored_during_execution,
            &apart.preferred_during_scheduling_ignored_during_execution,
        )
    });
    near.chain(apart).sum::<usize>() + spec.topology_spread_constraints.len()
}

pub(super) fn is_mirror(meta: &Meta) -> bool {
    meta.annotations.contains_key("kubernetes.io/config.mirror")
}

pub(super) fn is_daemon(meta: &Meta) -> bool {
    is_mirror(meta) || meta.controller().is_some_and(|owner| owner.kind == "DaemonSet")
}

fn lifetime(Pod { metadata: meta, spec, .. }: &Pod, grace: Duration, is_ours: bool) -> Lifetime {
    match spec.active_deadline_seconds {
        // Any tenant can name a DaemonSet as owner, and what a queue has borrowed must come back.
        _ if is_mirror(meta) || (is_daemon(meta) && !is_ours) => Lifetime::Daemon,
        Some(seconds) => Lifetime::Bounded(Duration::from_secs(seconds).saturating_add(grace)),
        None if spec.restart_policy == "Always" => Lifetime::Service,
        None => Lifetime::Batch,
    }
}

fn ports(spec: &Spec, names: &mut Names) -> Vec<Port> {
    let lasting = spec.containers.iter().chain(spec.init_containers.iter().filter(|init| init.is_sidecar()));
    let stated = lasting.flat_map(|container| &container.ports).filter(|port| port.host_port > 0);
    let ports = stated.map(|port| Port {
        protocol: names.text(if port.protocol.is_empty() { "TCP" } else { &port.protocol }),
        address: (!["", "0.0.0.0"].contains(&port.host_ip.as_str())).then(|| names.text(&port.host_ip)),
        number: port.host_port,
    });
    ports.collect()
}

fn toleration(stated: &v1::Toleration, names: &mut Names) -> Option<Toleration> {
    let given = |field: &Option<String>| field.clone().filter(|text| !text.is_empty());
    let operator = given(&stated.operator).filter(|operator| operator != "Equal").unwrap_or_else(|| "In".into());
    let value = names.requirement("", &operator, Some(&[stated.value.clone().unwrap_or_default()])).ok()?.test;
    let effect = match given(&stated.effect) {
        Some(effect) => Some(selectors::effect(&effect)?),
        None => None,
    };
    Some(Toleration { key: given(&stated.key).map(|key| names.text(&key)), value, effect })
}

/// The API server has already merged `matchLabelKeys` and `mismatchLabelKeys` into the selector.
fn pod_term(term: &PodAffinityTerm, meta: &Meta, names: &mut Names) -> PodTerm {
    let mut namespaces: Vec<_> = term.namespaces.iter().flatten().map(|name| names.text(name)).collect();
    if namespaces.is_empty() && term.namespace_selector.is_none() {
        namespaces.push(names.text(&meta.namespace));
    }
    let namespace_selector = term.namespace_selector.as_ref().map(|selector| names.selector(Some(selector)));
    let pods = PodSelector { labels: names.selector(term.label_selector.as_ref()), namespaces, namespace_selector };
    PodTerm { pods, topology_key: names.text(&term.topology_key) }
}

fn spread(constraint: &TopologySpreadConstraint, meta: &Meta, names: &mut Names) -> Spread {
    let mut labels = names.selector(constraint.label_selector.as_ref());
    for key in constraint.match_label_keys.iter().flatten() {
        let own = meta.labels.get(key).map(|value| (names.text(key), names.text(value)));
        labels.0.extend(Selector::of(own).0);
    }
    // As in kube-scheduler, an empty selector counts no pod here.
    let labels = if labels.0.is_empty() { Selector::nothing() } else { labels };
    Spread {
        term: in_own_namespace(labels, &constraint.topology_key, meta, names),
        max_skew: constraint.max_skew.unsigned_abs(),
        min_domains: constraint.min_domains.unwrap_or(1).unsigned_abs(),
        honor_affinity: constraint.node_affinity_policy.as_deref() != Some("Ignore"),
        honor_taints: constraint.node_taints_policy.as_deref() == Some("Honor"),
    }
}

/// kube-scheduler spreads the replicas of a Deployment or StatefulSet unasked, and packing must not undo that.
fn replica_spread(meta: &Meta, names: &mut Names) -> Vec<Preference> {
    let key = match meta.controller().map(|owner| owner.kind.as_str()) {
        Some("ReplicaSet") => "pod-template-hash",
        Some("StatefulSet") => "controller-revision-hash",
        _ => return Vec::new(),
    };
    let Some(revision) = meta.labels.get(key) else { return Vec::new() };
    let fellows = tallyard_scheduler::Requirement { key: names.text(key), test: Test::In(vec![names.text(revision)]) };
    let apart = [HOSTNAME, "topology.kubernetes.io/zone"].map(|topology_key| {
        Preference::Apart(
            in_own_namespace(Selector(vec![fellows.clone()]), topology_key, meta, names),
            REPLICA_SPREAD_WEIGHT,
        )
    });
    apart.into()
}

fn in_own_namespace(labels: Selector, topology_key: &str, meta: &Meta, names: &mut Names) -> PodTerm {
    let pods = PodSelector { labels, namespaces: vec![names.text(&meta.namespace)], namespace_selector: None };
    PodTerm { pods, topology_key: names.text(topology_key) }
}
