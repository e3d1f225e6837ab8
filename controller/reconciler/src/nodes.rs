//! Core Nodes, and the Tallyard Nodes that lower their capacity, drain them and publish their ledger.

use std::time::Duration;

use itertools::Itertools;
use serde_json::json;
use tallyard_crds::node::{DEFAULT_DRAIN_TIMEOUT_SECONDS, NodeState, NodeStatus, UnconfirmedRelease};
use tallyard_scheduler::{Life, Map, NodeSpec, Resource, Resources, Taint, Text, Time};

use crate::{
    Plan, Reconciler,
    api::{self, Kind, Uid, core},
    outbox::{Lane, Subject},
    queues::{is_resource_name, not_a_resource},
    selectors,
    status::{self, Published},
};

#[derive(Default)]
pub(crate) struct Nodes(Map<Text, Node>);

#[derive(Default)]
struct Node {
    core: Option<Core>,
    own: Option<Box<Own>>,
    attach_limits: Vec<(Text, u32)>,
    drain_started: Option<Time>,
    /// As its pods were last told.
    standing: Standing,
}

struct Core {
    spec: NodeSpec,
    is_ready: bool,
    silent_since: Option<Time>,
}

/// The Tallyard Node.
struct Own {
    published: Published,
    capacity: Result<Vec<(Resource, u128)>, String>,
    drain_timeout: Option<Duration>,
    stored_drain_start: Option<Time>,
    stored_holds: Vec<UnconfirmedRelease>,
    confirmed_releases: Vec<Uid>,
}

/// What a node's state means for the pods on it.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Standing {
    pub exists: bool,
    pub is_ready: bool,
    pub is_silent: bool,
    pub has_expired: bool,
    pub evicts: bool,
}

impl Nodes {
    pub fn standing(&self, name: &str) -> Standing {
        self.0.get(name).map(|node| node.standing).unwrap_or_default()
    }

    /// Whether an administrator has said that this vanished pod has ended.
    pub fn has_confirmed(&self, name: &str, pod: Uid) -> bool {
        let own = self.0.get(name).and_then(|node| node.own.as_ref());
        own.is_some_and(|own| own.confirmed_releases.contains(&pod))
    }

    pub fn stored_holds(&self) -> Vec<UnconfirmedRelease> {
        self.0.values().filter_map(|node| node.own.as_ref()).flat_map(|own| own.stored_holds.clone()).collect()
    }
}

impl Reconciler {
    pub(crate) fn see_node(&mut self, name: &Text, object: Option<&core::Node>) {
        let names = &mut self.names;
        self.nodes.0.entry(name.clone()).or_default().core = object.map(|node| {
            let ready = node.status.conditions.iter().find(|condition| condition.r#type == "Ready");
            let silent = ready.filter(|ready| ready.status == "Unknown");
            let taints = node.spec.taints.iter().filter_map(|taint| {
                let value = names.text(taint.value.as_deref().unwrap_or_default());
                Some(Taint { key: names.text(&taint.key), value, effect: selectors::effect(&taint.effect)? })
            });
            let spec = NodeSpec {
                taints: taints.collect(),
                capacity: names.capacity(&node.status.allocatable),
                labels: names.labels(&node.metadata.labels),
                cordoned: node.spec.unschedulable,
                silent: silent.is_some(),
                ..NodeSpec::default()
            };
            let silent_since =
                silent.map(|ready| ready.last_transition_time.as_ref().map_or(node.metadata.created(), api::time));
            Core { spec, is_ready: ready.is_none_or(|ready| ready.status == "True"), silent_since }
        });
        self.refresh_node(name);
    }

    pub(crate) fn see_ledger_node(&mut self, name: &Text, object: Option<api::LedgerNode>) {
        let names = &mut self.names;
        let own = object.map(|object| {
            let stated = object.status.0.as_ref().ok().map(|status| (status, &status.conditions[..]));
            let published = Published::new(names, Kind::LedgerNode, &object.metadata, stated);
            let status = object.status.0.unwrap_or_default();
            let draining = object.spec.0.as_ref().ok().filter(|spec| spec.state == NodeState::Draining);
            let timeout = draining.map(|spec| spec.drain_timeout_seconds.unwrap_or(DEFAULT_DRAIN_TIMEOUT_SECONDS));
            let confirmed = object.spec.0.iter().flat_map(|spec| &spec.confirmed_releases);
            let confirmed_releases = confirmed.filter_map(|uid| uid.parse().ok()).collect();
            let capacity = object.spec.0.and_then(|spec| {
                let amounts = spec.capacity.iter().map(|(name, quantity)| match quantity.amount(name) {
                    _ if !is_resource_name(name) => Err(format!("spec.capacity: {}", not_a_resource(name))),
                    Ok(amount) => Ok((names.resource(name), amount)),
                    Err(error) => Err(format!("spec.capacity: {name}: {error}")),
                });
                amounts.collect()
            });
            Box::new(Own {
                published,
                capacity,
                drain_timeout: timeout.map(|seconds| Duration::from_secs(seconds.into())),
                stored_drain_start: status.drain_started_at.as_ref().map(api::time),
                stored_holds: status.unconfirmed_releases,
                confirmed_releases,
            })
        });
        let confirmed = own.iter().flat_map(|own| &own.confirmed_releases);
        confirmed.for_each(|&uid| self.agenda.add(Subject::Pod(uid)));
        let lacks_holds = own.as_ref().is_none_or(|own| !own.published.has_status()) && self.has_holds(name);
        self.nodes.0.entry(name.clone()).or_default().own = own;
        self.refresh_node(name);
        self.outbox.want(Subject::Node(name.clone()), if lacks_holds { Lane::Promise } else { Lane::Status });
    }

    pub(crate) fn see_attach_limits(&mut self, name: &Text, object: Option<&core::CsiNode>) {
        let drivers = object.iter().flat_map(|node| node.spec.drivers.iter().flatten());
        let limits =
            drivers.filter_map(|driver| Some((self.names.text(&driver.name), driver.allocatable.as_ref()?.count?)));
        self.nodes.0.entry(name.clone()).or_default().attach_limits = limits.collect();
        self.refresh_node(name);
    }

    pub(crate) fn refresh_node(&mut self, name: &Text) {
        let is_active = self.is_active();
        let Some(node) = self.nodes.0.get_mut(name) else { return };
        let (now, own) = (self.now, node.own.as_deref());
        let drain_timeout = own.and_then(|own| own.drain_timeout);
        // A start that is still stored from an earlier drain does not count once that drain was seen to end.
        let stored = own.and_then(|own| own.stored_drain_start).filter(|_| !is_active);
        node.drain_started = drain_timeout.map(|_| stored.or(node.drain_started).unwrap_or(now));

        let evicts_at = node.drain_started.zip(drain_timeout).map(|(start, timeout)| start + timeout);
        let expires_at =
            node.core.as_ref().and_then(|core| core.silent_since).map(|since| since + self.settings.node_expiry);
        for time in evicts_at.into_iter().chain(expires_at).filter(|&time| time > now) {
            self.agenda.add_at(Subject::Node(name.clone()), time);
        }
        let standing = Standing {
            exists: node.core.is_some(),
            is_ready: node.core.as_ref().is_some_and(|core| core.is_ready),
            is_silent: expires_at.is_some(),
            has_expired: expires_at.is_some_and(|time| time <= now),
            evicts: evicts_at.is_some_and(|time| time <= now),
        };
        let spec = node.core.as_ref().map(|core| {
            let mut spec = NodeSpec { attach_limits: node.attach_limits.clone(), ..core.spec.clone() };
            spec.draining = drain_timeout.is_some() || own.is_some_and(|own| own.capacity.is_err());
            for &(resource, amount) in own.iter().filter_map(|own| own.capacity.as_ref().ok()).flatten() {
                spec.capacity.set(resource, amount.min(spec.capacity.get(resource)));
            }
            spec
        });
        let is_news = std::mem::replace(&mut node.standing, standing) != standing;
        if spec.is_none() && own.is_none() && node.attach_limits.is_empty() {
            self.nodes.0.swap_remove(name);
        }
        self.scheduler.set_node(name, spec);
        if is_news {
            self.pods_on(name).into_iter().for_each(|uid| self.agenda.add(Subject::Pod(uid)));
            self.outbox.want(Subject::Node(name.clone()), Lane::Status);
        }
    }

    pub(crate) fn publish_all_nodes(&mut self) {
        for name in self.nodes.0.keys() {
            self.outbox
                .want(Subject::Node(name.clone()), if self.has_holds(name) { Lane::Promise } else { Lane::Status });
        }
    }

    fn has_holds(&self, name: &str) -> bool {
        self.pods_on(name).into_iter().any(|uid| self.stored_hold(uid).is_some())
    }

    pub(crate) fn plan_node(&self, name: &Text) -> Option<Plan> {
        let node = self.nodes.0.get(name)?;
        match (&node.core, &node.own) {
            (Some(_), None) => Some(status::create(Kind::LedgerNode, "", name, json!({}))),
            // One that an administrator made ahead of its node has no status yet, and stays.
            (None, Some(own)) => own.published.has_status().then(|| own.published.delete()),
            (Some(core), Some(own)) => own.published.plan(&self.node_status(name, node, core, own)?),
            (None, None) => None,
        }
    }

    fn node_status(&self, name: &Text, node: &Node, core: &Core, own: &Own) -> Option<NodeStatus> {
        let (ledger, names) = (self.scheduler.ledger(), &self.names);
        let figures = ledger.node(name)?;
        let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
            own.published.condition(kind, holds, reason, message, self.now)
        };
        let (reason, message) = match &own.capacity {
            Err(error) => ("InvalidSpec", error.as_str()),
            _ if core.spec.silent => ("Silent", "its kubelet has stopped reporting"),
            _ if own.drain_timeout.is_some() => ("Draining", ""),
            _ if core.spec.cordoned => ("Cordoned", ""),
            _ => ("Active", ""),
        };
        let mut conditions = vec![condition("Schedulable", reason == "Active", reason, message)];

        let containers = figures.allocations.iter().map(|&id| (id, &ledger[id]));
        let overdue = containers.filter(|(_, container)| container.life() == Some(Life::Overdue));
        let overdue = overdue.filter_map(|(id, _)| self.pods.get(self.pods.uid_of(id)?));
        let overdue = overdue.map(|pod| format!("{}/{}", pod.facts.namespace, pod.facts.name)).sorted().join(", ");
        conditions.push(match overdue.as_str() {
            "" => condition("ReleasesOnTime", true, "OnTime", ""),
            _ => condition(
                "ReleasesOnTime",
                false,
                "Overdue",
                &format!("the kubelet has not confirmed the end of {overdue}"),
            ),
        });
        if own.drain_timeout.is_some() {
            let pods = self.pods_on(name).into_iter().map(|uid| &self.pods[uid].facts);
            let left = pods.filter(|facts| facts.leaves_in_a_drain && !facts.is_assumed_released);
            conditions.push(match left.count() {
                0 => condition("Drained", true, "Empty", ""),
                left if node.standing.evicts => {
                    condition("Drained", false, "Evicting", &format!("{left} pods are left"))
                }
                left => condition("Drained", false, "Waiting", &format!("{left} pods are left")),
            });
        }

        let figure = |resources: &Resources| status::usage(names.quantities(resources.iter()));
        let shown = figures
            .spec
            .capacity
            .map(|resource, amount| if names.name_of(resource) == "ephemeral-storage" { 0 } else { amount });
        let columns = [
            ("capacity", &shown),
            ("allocated", &figures.allocated),
            ("releasing", &figures.releasing),
            ("reserved", &figures.reserved),
        ];
        Some(NodeStatus {
            capacity: figure(&figures.spec.capacity),
            allocated: figure(&figures.allocated),
            releasing: figure(&figures.releasing),
            reserved: figure(&figures.reserved),
            unconfirmed_releases: self
                .pods_on(name)
                .into_iter()
                .sorted()
                .filter_map(|uid| self.stored_hold(uid))
                .collect(),
            drain_started_at: node.drain_started.map(api::timestamp),
            summary: status::summary(names, &columns),
            conditions,
        })
    }

    fn pods_on(&self, name: &str) -> Vec<Uid> {
        let allocations = self.scheduler.ledger().node(name).into_iter().flat_map(|node| &node.allocations);
        allocations.filter_map(|&id| self.pods.uid_of(id)).collect()
    }
}
