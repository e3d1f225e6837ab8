//! The objects that workloads and tests make, and the sizes in them.

use std::{iter::Sum, ops::Add};

use serde_json::{Value, json};
use tallyard_crds::{
    keys,
    quantity::{Quantities, Quantity},
};
use tallyard_reconciler::api::{Kind, Target, pod::Pod};

/// The namespace of all workloads.
pub const NAMESPACE: &str = "default";
/// Annotation on a pod: after how many milliseconds its process exits. Without it, it runs until it is stopped.
pub const RUNS_FOR: &str = "runs-for";
/// Annotation on a pod: the code that its process exits with by itself. Without it, 0.
pub const EXITS_WITH: &str = "exits-with";
/// Annotation on a pod: how many milliseconds after SIGTERM its process exits with 0. Without it, at once.
pub const STOPS_IN: &str = "stops-in";

/// In thousandths of a core and in bytes. The checker does its own arithmetic, apart from the ledger's.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub cpu: u64,
    pub memory: u64,
}

impl Size {
    pub const fn new(cores: u64, gibibytes: u64) -> Self {
        Self { cpu: cores * 1000, memory: gibibytes << 30 }
    }

    pub fn of(quantities: &Quantities) -> Self {
        Self::read(|name| quantities.get(name).cloned())
    }

    pub fn of_json(quantities: &Value) -> Self {
        Self::read(|name| quantities[name].as_str().map(|text| Quantity(text.into())))
    }

    /// Reads `cpu=2,memory=3Gi`.
    pub fn of_list(list: &str) -> Self {
        let stated = |name: &str| list.split(',').find_map(|part| part.strip_prefix(name)?.strip_prefix('='));
        Self::read(|name| stated(name).map(|text| Quantity(text.into())))
    }

    pub fn to_list(self) -> String {
        format!("cpu={}m,memory={}", self.cpu, self.memory)
    }

    pub fn to_json(self) -> Value {
        json!({"cpu": Quantity::of("cpu", self.cpu.into()), "memory": Quantity::of("memory", self.memory.into())})
    }

    pub fn fits_in(self, room: Self) -> bool {
        self.cpu <= room.cpu && self.memory <= room.memory
    }

    pub fn max(self, other: Self) -> Self {
        Self { cpu: self.cpu.max(other.cpu), memory: self.memory.max(other.memory) }
    }

    pub fn min(self, other: Self) -> Self {
        Self { cpu: self.cpu.min(other.cpu), memory: self.memory.min(other.memory) }
    }

    /// What is left without `other`, or zero.
    pub(crate) fn beyond(self, other: Self) -> Self {
        Self { cpu: self.cpu.saturating_sub(other.cpu), memory: self.memory.saturating_sub(other.memory) }
    }

    /// Lowered to a limit, where that states an amount.
    pub(crate) fn capped_by(self, limit: Self) -> Self {
        let capped = |amount: u64, limit: u64| if limit == 0 { amount } else { amount.min(limit) };
        Self { cpu: capped(self.cpu, limit.cpu), memory: capped(self.memory, limit.memory) }
    }

    fn read(stated: impl Fn(&str) -> Option<Quantity>) -> Self {
        let amount = |name| stated(name).and_then(|quantity| quantity.amount(name).ok()).unwrap_or(0) as u64;
        Self { cpu: amount("cpu"), memory: amount("memory") }
    }
}

impl Add for Size {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { cpu: self.cpu + other.cpu, memory: self.memory + other.memory }
    }
}

impl Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), Add::add)
    }
}

impl std::fmt::Debug for Size {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{}cpu/{}Gi", self.cpu as f64 / 1000.0, self.memory as f64 / f64::from(1 << 30))
    }
}

pub fn target(kind: Kind, name: &str) -> Target {
    let is_namespaced = matches!(kind, Kind::Pod | Kind::Request | Kind::Reservation | Kind::Budget | Kind::Brake);
    Target::new(kind, if is_namespaced { NAMESPACE } else { "" }, name)
}

pub fn target_of(object: &Value) -> Target {
    let is_its_kind = |kind: &&Kind| object["apiVersion"] == kind.api_version() && object["kind"] == kind.name();
    let kind = Kind::ALL.iter().find(is_its_kind).expect("the model has only the kinds that are watched");
    target(*kind, object["metadata"]["name"].as_str().unwrap_or_default())
}

pub fn object(kind: Kind, name: &str, spec: Value) -> Value {
    let metadata = json!({"namespace": target(kind, name).namespace, "name": name});
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": metadata, "spec": spec})
}

/// A plain pod for Tallyard.
pub fn pod(name: &str, size: Size) -> Value {
    let mut spec = pod_spec();
    spec["containers"][0]["resources"] = json!({"requests": size.to_json()});
    (spec["schedulerName"], spec["restartPolicy"]) = (json!(keys::SCHEDULER_NAME), json!("Never"));
    object(Kind::Pod, name, spec)
}

pub fn request(name: &str, count: u32, size: Size) -> Value {
    object(Kind::Request, name, json!({"count": count, "resources": size.to_json(), "template": {"spec": pod_spec()}}))
}

/// Covers the pods that have the label `guarded: "true"`.
pub fn budget(name: &str, disruptions_allowed: u32) -> Value {
    let mut budget = object(Kind::Budget, name, json!({"selector": {"matchLabels": {"guarded": "true"}}}));
    budget["status"] = json!({"disruptionsAllowed": disruptions_allowed, "observedGeneration": 1});
    budget
}

pub(crate) fn node(name: &str, size: Size) -> Value {
    let mut node = object(Kind::Node, name, json!({}));
    node["metadata"]["labels"] = json!({"kubernetes.io/hostname": name});
    node["status"] = json!({"allocatable": allocatable(size), "conditions": [{"type": "Ready", "status": "True"}]});
    node
}

pub(crate) fn allocatable(size: Size) -> Value {
    let mut allocatable = size.to_json();
    allocatable["pods"] = json!("110");
    allocatable
}

pub(crate) fn has_ended(pod: &Pod) -> bool {
    matches!(pod.status.phase.as_str(), "Succeeded" | "Failed")
}

fn pod_spec() -> Value {
    json!({"containers": [{"name": "main", "image": "busybox:1.35"}]})
}
