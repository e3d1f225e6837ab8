//! One random case: a few nodes, the pods that run on them, and a new pod.
//!
//! The cases of a batch share a cluster, so each has its own namespaces, topology keys and storage. The new pod is
//! kept to its case's nodes by an extended resource. A selector or a taint would change what topology spread counts.

use rand::{
    Rng, SeedableRng,
    rngs::StdRng,
    seq::{IndexedRandom, index},
};
use serde_json::{Value, json};
use tallyard_bare::objects;

use crate::{neighbours, nodes, resources, volumes};

type Feature = (&'static str, fn(&mut Case));

/// Applied in this order.
pub const FEATURES: &[Feature] = &[
    ("requests", resources::requests),
    ("init containers", resources::init_containers),
    ("sidecars", resources::sidecars),
    ("overhead", resources::overhead),
    ("pod-level resources", resources::pod_level),
    ("resizing pods", resources::resizing),
    ("terminating pods", resources::terminating),
    ("pod count", resources::pod_count),
    ("extended resources", resources::extended),
    ("taints", nodes::taints),
    ("cordons", nodes::cordons),
    ("node selector", nodes::selector),
    ("node affinity", nodes::affinity),
    ("gates", nodes::gates),
    ("host ports", neighbours::host_ports),
    ("pod affinity", neighbours::affinity),
    ("pod anti-affinity", neighbours::anti_affinity),
    ("others' anti-affinity", neighbours::anti_affinity_of_others),
    ("topology spread", neighbours::spread),
    ("spread policies", neighbours::spread_policies),
    ("volume node affinity", volumes::node_affinity),
    ("volume zone labels", volumes::zone_labels),
    ("static volumes", volumes::static_volumes),
    ("allowed topologies", volumes::allowed_topologies),
    ("storage capacity", volumes::storage_capacity),
    ("ephemeral claims", volumes::ephemeral),
    ("attach limits", volumes::attach_limits),
    ("ReadWriteOncePod", volumes::read_write_once_pod),
    ("unusable claims", volumes::unusable),
];

/// How many cases share a cluster. In these, each feature stands alone five times and leads a mixture five times.
pub const BATCH: usize = FEATURES.len() * 10;
/// Stands for the probe's number, in the names of what each probe needs its own copy of.
pub const PROBE: &str = "PROBE";
pub const PROBE_LABEL: &str = "probe.test/seed";
/// A scheduling gate that is removed as soon as the pod is seen.
pub const LIFTED_GATE: &str = "probe.test/lifted";

pub struct Case {
    pub seed: usize,
    pub features: Vec<&'static str>,
    pub nodes: Vec<Value>,
    pub running: Vec<Value>,
    pub storage: Vec<Value>,
    pub pod: Value,
    random: StdRng,
}

impl Case {
    pub fn draw(seed: usize) -> Self {
        let random = StdRng::seed_from_u64(seed as u64);
        let mut case =
            Self { seed, features: vec![], nodes: vec![], running: vec![], storage: vec![], pod: json!({}), random };
        case.nodes = (0..case.between(3, 5)).map(|number| case.draw_node(number)).collect();
        case.running = (0..case.between(2, 7)).map(|number| case.draw_running_pod(number)).collect();
        case.pod = case.draw_pod(&format!("new-{PROBE}"), "main");

        let extras = if (seed / FEATURES.len()).is_multiple_of(2) { 0 } else { case.between(1, 2) };
        let mut chosen = index::sample(&mut case.random, FEATURES.len(), extras).into_vec();
        chosen.push(seed % FEATURES.len());
        for (_, (name, apply)) in FEATURES.iter().enumerate().filter(|(number, _)| chosen.contains(number)) {
            case.features.push(name);
            apply(&mut case);
        }
        case
    }

    pub fn namespaces(&self) -> [Value; 2] {
        ["main", "other"].map(|team| {
            let mut namespace = objects::namespace(&self.name(team));
            namespace["metadata"]["labels"] = json!({self.key("team"): team});
            namespace
        })
    }

    /// All that exists before the new pod does.
    pub fn world(&self) -> impl Iterator<Item = Value> {
        let nodes = self.nodes.iter().enumerate().map(|(own, node)| {
            let mut node = node.clone();
            let others = (0..self.nodes.len()).filter(|&other| other != own).map(exclusion);
            for resource in others.chain([self.membership()]) {
                node["status"]["allocatable"][resource] = json!("1");
            }
            node["status"]["capacity"] = node["status"]["allocatable"].clone();
            node
        });
        let storage = self.storage.iter().flat_map(|object| {
            let copies = if object.to_string().contains(PROBE) { self.nodes.len() } else { 1 };
            (0..copies).map(|number| for_probe(object, number))
        });
        nodes.chain(storage).chain(self.running.iter().cloned())
    }

    /// The new pod, with requests that only the case's nodes other than these can meet.
    pub fn probe(&self, excluded: &[usize]) -> Value {
        let mut pod = for_probe(&self.pod, excluded.len());
        pod["metadata"]["labels"][PROBE_LABEL] = json!(self.seed.to_string());
        for resource in excluded.iter().copied().map(exclusion).chain([self.membership()]) {
            pod["spec"]["containers"][0]["resources"]["limits"][resource] = json!("1");
        }
        pod
    }

    /// An object's name that no other case uses.
    pub fn name(&self, suffix: &str) -> String {
        format!("case-{}-{suffix}", self.seed)
    }

    /// A label's key that no other case uses.
    pub fn key(&self, name: &str) -> String {
        format!("case-{}.test/{name}", self.seed)
    }

    pub fn chance(&mut self, probability: f64) -> bool {
        self.random.random_bool(probability)
    }

    /// Both ends are included.
    pub fn between(&mut self, least: usize, most: usize) -> usize {
        self.random.random_range(least..=most)
    }

    pub fn pick<Choice: Clone>(&mut self, choices: &[Choice]) -> Choice {
        choices.choose(&mut self.random).unwrap().clone()
    }

    /// One or two of the choices.
    pub fn few<Choice: Clone>(&mut self, choices: &[Choice]) -> Vec<Choice> {
        let count = self.between(1, 2);
        choices.choose_multiple(&mut self.random, count).cloned().collect()
    }

    /// One or two results of `draw`.
    pub fn several(&mut self, draw: impl Fn(&mut Self) -> Value) -> Value {
        (0..self.pick(&[1, 1, 2])).map(|_| draw(self)).collect()
    }

    pub fn any_node_name(&mut self) -> Value {
        let number = self.between(0, self.nodes.len() - 1);
        self.nodes[number]["metadata"]["name"].clone()
    }

    pub fn edit_nodes(&mut self, probability: f64, edit: impl Fn(&mut Self, &mut Value)) {
        self.edit_each(|case| &mut case.nodes, probability, edit);
    }

    pub fn edit_running(&mut self, probability: f64, edit: impl Fn(&mut Self, &mut Value)) {
        self.edit_each(|case| &mut case.running, probability, edit);
    }

    pub fn edit_pod(&mut self, edit: impl Fn(&mut Self, &mut Value)) {
        let mut pod = self.pod.take();
        edit(self, &mut pod);
        self.pod = pod;
    }

    /// Edits the new pod and about half of the running ones.
    pub fn edit_pods(&mut self, edit: impl Fn(&mut Self, &mut Value)) {
        self.edit_pod(&edit);
        self.edit_running(0.5, &edit);
    }

    fn edit_each(
        &mut self,
        list: fn(&mut Self) -> &mut Vec<Value>,
        probability: f64,
        edit: impl Fn(&mut Self, &mut Value),
    ) {
        for number in 0..list(self).len() {
            if self.chance(probability) {
                let mut object = list(self)[number].clone();
                edit(self, &mut object);
                list(self)[number] = object;
            }
        }
    }

    fn membership(&self) -> String {
        format!("probe.test/case-{}", self.seed % BATCH)
    }

    fn draw_node(&mut self, number: usize) -> Value {
        let mut node = objects::node(&self.name(&number.to_string()), 64, 256);
        let labels: [(String, &[&str], f64); 6] = [
            (self.key("member"), &["true"], 1.0),
            (self.key("zone"), &["a", "b", "c"], 0.9),
            (self.key("rack"), &["1", "2"], 0.9),
            (objects::ZONE.into(), &["a", "b", "c"], 0.8),
            ("disk".into(), &["ssd", "ssd", "hdd", ""], 0.8),
            ("generation".into(), &["1", "2", "3", "10", "old"], 0.8),
        ];
        for (key, values, probability) in labels {
            if self.chance(probability) {
                node["metadata"]["labels"][key] = json!(self.pick(values));
            }
        }
        node
    }

    fn draw_pod(&mut self, name: &str, team: &str) -> Value {
        let mut pod = objects::pod(name, "0", "0");
        pod["metadata"]["namespace"] = json!(self.name(team));
        for (key, values, probability) in [("app", ["web", "db"], 0.9), ("version", ["1", "2"], 0.8)] {
            if self.chance(probability) {
                pod["metadata"]["labels"][key] = json!(self.pick(&values));
            }
        }
        pod
    }

    fn draw_running_pod(&mut self, number: usize) -> Value {
        let team = self.pick(&["main", "main", "main", "other"]);
        let mut pod = self.draw_pod(&format!("running-{number}"), team);
        pod["spec"]["nodeName"] = self.any_node_name();
        if self.chance(0.5) {
            pod["spec"]["schedulerName"] = json!("another");
        }
        match self.between(0, 9) {
            0 => pod["status"] = objects::succeeded(),
            1 => terminate(&mut pod),
            _ => {}
        }
        pod
    }
}

/// Has the object deleted once it is created. With no kubelet or controller to finish that, it stays.
pub fn terminate(object: &mut Value) {
    object["metadata"]["deletionGracePeriodSeconds"] = json!(3600);
}

/// Appends to a list that may not exist yet.
pub fn push(list: &mut Value, item: Value) {
    match list.as_array_mut() {
        Some(items) => items.push(item),
        None => *list = json!([item]),
    }
}

/// The resource that every node of a case has, but for the one with this number.
fn exclusion(node: usize) -> String {
    format!("probe.test/not-{node}")
}

fn for_probe(object: &Value, number: usize) -> Value {
    object.to_string().replace(PROBE, &number.to_string()).parse().unwrap()
}
