//! Shared storage for the texts that many objects repeat, and the names of resources.

use std::rc::Rc;

use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use tallyard_crds::quantity::{MAX_AMOUNT, Quantities, Quantity, is_bytes};
use tallyard_scheduler::{Labels, Resource, Resources, Set, Text};

use crate::api::Strings;

/// Tenants may make up names of resources. Beyond this many from one source, those that no node has count as one that
/// none has. A source is a namespace, or a node for the pods on it, whose charges no namespace's names may blur.
const MOST_NEW_RESOURCES: usize = 100;
const UNKNOWN_RESOURCE: &str = "tallyard.dev/unknown-resource";

pub struct Names {
    texts: FxHashSet<Text>,
    labels: FxHashSet<Labels>,
    /// By [`Resource::number`].
    resources: Set<Text>,
    /// How many of them each source was the first to name.
    introduced: FxHashMap<Text, usize>,
    size_after_sweep: usize,
}

impl Default for Names {
    fn default() -> Self {
        let resources = ["cpu", "memory", "pods"].into_iter().map(Text::from).collect();
        Self {
            texts: FxHashSet::default(),
            labels: FxHashSet::default(),
            resources,
            introduced: FxHashMap::default(),
            size_after_sweep: 0,
        }
    }
}

impl Names {
    pub fn text(&mut self, text: &str) -> Text {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            let text = Text::from(text);
            self.texts.insert(text.clone());
            text
        })
    }

    pub fn labels(&mut self, labels: &Strings) -> Labels {
        let labels: Labels = labels.iter().map(|(key, value)| (self.text(key), self.text(value))).collect();
        self.labels.get(&labels).cloned().unwrap_or_else(|| {
            self.labels.insert(labels.clone());
            labels
        })
    }

    /// Forgets what nothing refers to, each time the store has doubled.
    pub(crate) fn sweep(&mut self) {
        if self.texts.len() + self.labels.len() > 2 * self.size_after_sweep + 1000 {
            self.labels.retain(Labels::is_shared);
            self.texts.retain(|text| Rc::strong_count(text) > 1);
            self.size_after_sweep = self.texts.len() + self.labels.len();
        }
    }

    pub fn resource(&mut self, name: &str) -> Resource {
        let number = self.resources.get_index_of(name).unwrap_or_else(|| self.resources.insert_full(name.into()).0);
        Resource::new(number as u32, name.contains('/'))
    }

    /// None if the name is new and its source has made up too many.
    fn resource_from(&mut self, source: &str, name: &str) -> Option<Resource> {
        if !self.resources.contains(name) {
            let introduced = self.introduced.entry(source.into()).or_default();
            *introduced = Some(*introduced + 1).filter(|&count| count <= MOST_NEW_RESOURCES)?;
        }
        Some(self.resource(name))
    }

    pub fn name_of(&self, resource: Resource) -> &str {
        &self.resources[resource.number() as usize]
    }

    /// Reads what a user wrote. The error names the resource.
    pub fn read(&mut self, source: &str, quantities: &Quantities) -> Result<Resources, String> {
        let read = quantities.iter().map(|(name, quantity)| {
            let resource = self.resource_from(source, name).ok_or_else(|| format!("no node has {name}"))?;
            Ok((resource, quantity.amount(name).map_err(|error| format!("{name}: {error}"))?))
        });
        read.collect()
    }

    /// Reads what the API server has checked. It caps what is too large, as the API server does.
    pub fn amounts(&mut self, source: &str, quantities: &Quantities) -> Resources {
        let amounts = quantities.iter().map(|(name, quantity)| {
            let resource = self.resource_from(source, name).unwrap_or_else(|| self.resource(UNKNOWN_RESOURCE));
            (resource, capped(name, quantity))
        });
        amounts.collect()
    }

    /// Like [`Self::amounts`], for a node, whose resources always get their own names.
    pub fn capacity(&mut self, quantities: &Quantities) -> Resources {
        quantities.iter().map(|(name, quantity)| (self.resource(name), capped(name, quantity))).collect()
    }

    pub fn quantities(&self, amounts: impl IntoIterator<Item = (Resource, u128)>) -> Quantities {
        let named = amounts.into_iter().map(|(resource, amount)| (self.name_of(resource), amount));
        named.map(|(name, amount)| (name.to_owned(), Quantity::of(name, amount))).collect()
    }

    /// Like [`Self::quantities`], without the places for pods that every container takes.
    pub fn sizes(&self, resources: &Resources) -> Quantities {
        self.quantities(resources.iter().filter(|&(resource, _)| resource != Resource::PODS))
    }

    /// For people: `cpu=1.5,memory=5Gi`, rounded. Places for pods are named only if nothing else is.
    pub fn summary(&self, amounts: impl IntoIterator<Item = (Resource, u128)>) -> String {
        let named =
            amounts.into_iter().map(|(resource, amount)| (self.name_of(resource), amount)).sorted().collect_vec();
        let shown = named.iter().filter(|(name, _)| *name != "pods" || named.len() == 1);
        shown.map(|&(name, amount)| format!("{name}={}", rounded(name, amount))).join(",")
    }
}

/// The API server respells what it accepts, so a positive number that cannot be read is too large or too long.
pub(crate) fn capped(resource: &str, quantity: &Quantity) -> u128 {
    let is_positive = || quantity.0.starts_with(|first: char| first.is_ascii_digit());
    quantity.amount(resource).unwrap_or_else(|_| if is_positive() { MAX_AMOUNT } else { 0 })
}

/// An amount for people, to at most one decimal place where it is large.
pub fn rounded(resource: &str, amount: u128) -> String {
    let units =
        ["Ki", "Mi", "Gi", "Ti", "Pi"].into_iter().zip(1..).map(|(suffix, power)| (suffix, 1u128 << (10 * power)));
    match units.filter(|&(_, unit)| is_bytes(resource) && amount >= unit).last() {
        Some((suffix, unit)) => format!("{}{suffix}", (amount as f64 / unit as f64 * 10.0).round() / 10.0),
        None if resource == "cpu" && amount > 1000 => (amount as f64 / 1000.0).to_string(),
        None => Quantity::of(resource, amount).0,
    }
}
