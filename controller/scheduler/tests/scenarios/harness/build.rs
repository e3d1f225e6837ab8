//! Short ways to write nodes, queues and asks.

use std::time::Duration;

use tallyard_scheduler::*;

/// Fine enough that shares of a few gigabytes are exact.
pub const GB: u128 = 1000;
pub const GPU: Resource = Resource::new(3, true);
pub const HOST: &str = "host";
pub const ZONE: &str = "zone";

pub fn memory(size: u128) -> Resources {
    Resources::from_iter([(Resource::MEMORY, size * GB)])
}

pub fn gigabytes(resources: &Resources) -> u128 {
    resources.get(Resource::MEMORY) / GB
}

pub fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs.iter().map(|&(key, value)| (key.into(), value.into())).collect()
}

pub fn selector(key: &str, value: &str) -> Selector {
    Selector::of([(key.into(), value.into())])
}

/// The pods of any namespace that have a tag.
pub fn tagged(tag: &str, topology_key: &str) -> PodTerm {
    let pods = PodSelector {
        labels: selector(tag, ""),
        namespaces: Vec::new(),
        namespace_selector: Some(Selector::default()),
    };
    PodTerm { pods, topology_key: topology_key.into() }
}

/// No domain has two more of the tagged pods than another.
pub fn even(tag: &str, topology_key: &str) -> Spread {
    Spread { term: tagged(tag, topology_key), max_skew: 1, min_domains: 1, honor_affinity: true, honor_taints: false }
}

pub fn node(size: u128) -> NodeSpec {
    let mut capacity = memory(size);
    capacity.set(Resource::PODS, 110);
    NodeSpec { capacity, ..NodeSpec::default() }
}

pub trait NodeBuilder {
    fn with(self, resource: Resource, amount: u128) -> Self;
    fn label(self, key: &str, value: &str) -> Self;
    fn taint(self, effect: Effect) -> Self;
}

impl NodeBuilder for NodeSpec {
    fn with(mut self, resource: Resource, amount: u128) -> Self {
        self.capacity.set(resource, amount);
        self
    }

    fn label(self, key: &str, value: &str) -> Self {
        let others = self.labels.iter().filter(|(other, _)| **other != *key).cloned();
        Self { labels: others.chain([(key.into(), value.into())]).collect(), ..self }
    }

    fn taint(mut self, effect: Effect) -> Self {
        self.taints.push(Taint { key: "special".into(), value: "".into(), effect });
        self
    }
}

pub fn amount(size: u128) -> Limits {
    Limits { named: vec![(Resource::MEMORY, Limit::Amount(size * GB))], others: None }
}

/// A share of every resource, as `"*"` gives.
pub fn percent(percent: f64) -> Limits {
    Limits { named: Vec::new(), others: Some((percent / 100.0 * f64::from(WHOLE)).round() as u32) }
}

pub fn queue() -> QueueSpec {
    QueueSpec::default()
}

pub trait QueueBuilder {
    fn under(self, parent: &str) -> Self;
    fn guaranteed(self, guaranteed: Limits) -> Self;
    fn max(self, max: Limits) -> Self;
}

impl QueueBuilder for QueueSpec {
    fn under(self, parent: &str) -> Self {
        Self { parent: Some(parent.into()), ..self }
    }

    fn guaranteed(self, guaranteed: Limits) -> Self {
        Self { guaranteed, ..self }
    }

    fn max(self, max: Limits) -> Self {
        Self { max, ..self }
    }
}

/// What a test says of a container.
#[derive(Clone, Debug)]
pub struct Job {
    pub shape: Shape,
    /// None: it belongs to another scheduler.
    pub queue: Option<Text>,
    /// None: each container is an application of its own.
    pub application: Option<Text>,
    pub namespace: Text,
    pub labels: Vec<(Text, Text)>,
    pub priority: i32,
    pub driver: bool,
    pub gang: Option<Gang>,
    pub preempts: bool,
    pub kind: Kind,
}

pub fn job(size: u128) -> Job {
    let job = Job {
        shape: Shape { resources: memory(size), ..Shape::default() },
        queue: Some("default".into()),
        application: None,
        namespace: "team".into(),
        labels: Vec::new(),
        priority: 0,
        driver: false,
        gang: None,
        preempts: true,
        kind: Kind::Container,
    };
    job.with(Resource::PODS, 1)
}

impl Job {
    pub fn shaped(mut self, change: impl FnOnce(&mut Shape)) -> Self {
        change(&mut self.shape);
        self
    }

    pub fn with(self, resource: Resource, amount: u128) -> Self {
        self.shaped(|shape| shape.resources.set(resource, amount))
    }

    pub fn queue(self, queue: &str) -> Self {
        Self { queue: Some(queue.into()), ..self }
    }

    pub fn foreign(self) -> Self {
        Self { queue: None, ..self }
    }

    pub fn application(self, application: &str) -> Self {
        Self { application: Some(application.into()), ..self }
    }

    pub fn namespace(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub fn priority(self, priority: i32) -> Self {
        Self { priority, ..self }
    }

    pub fn driver(self) -> Self {
        Self { driver: true, ..self }
    }

    pub fn gang(self, name: &str, minimum: u32) -> Self {
        Self { gang: Some(Gang { name: name.into(), minimum }), ..self.application(name) }
    }

    pub fn backlog(self, count: u32, coming: bool) -> Self {
        Self { kind: Kind::Backlog { count, coming }, ..self }
    }

    pub fn label(mut self, key: &str, value: &str) -> Self {
        self.labels.push((key.into(), value.into()));
        self
    }

    pub fn tag(self, tag: &str) -> Self {
        self.label(tag, "")
    }

    pub fn avoid(self, tag: &str) -> Self {
        self.shaped(|shape| shape.anti_affinity.push(tagged(tag, HOST)))
    }

    pub fn near(self, tag: &str, topology_key: &str) -> Self {
        self.shaped(|shape| shape.affinity.push(tagged(tag, topology_key)))
    }

    pub fn pinned(self, node: &str) -> Self {
        self.shaped(|shape| shape.node_affinity.push(NodeAffinity::named(node.into())))
    }

    pub fn port(self, number: u16) -> Self {
        self.shaped(|shape| shape.ports.push(Port { protocol: "TCP".into(), address: None, number }))
    }

    pub fn lifetime(self, lifetime: Lifetime) -> Self {
        self.shaped(|shape| shape.lifetime = lifetime)
    }

    pub fn deadline(self, seconds: u64) -> Self {
        self.lifetime(Lifetime::Bounded(Duration::from_secs(seconds)))
    }
}
