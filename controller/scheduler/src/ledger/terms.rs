//! Running counts of the pods that each affinity, anti-affinity and spread term matches, by topology domain.
//!
//! With these, testing a node against a term is one look-up, however many pods there are.

use std::cell::Cell;

use rustc_hash::FxHashMap;
use slotmap::{SlotMap, new_key_type};
use smallvec::SmallVec;

use super::{Change, Container, Life, Node, Sign, State};
use crate::{Ask, Kind, Labels, NodeAffinity, PodSelector, Test, Text, Toleration};

new_key_type! { pub(crate) struct TermId; }

pub(crate) type TermIds = SmallVec<[TermId; 2]>;

#[derive(Default)]
pub(crate) struct Terms {
    terms: SlotMap<TermId, Term>,
    ids: FxHashMap<Definition, TermId>,
    /// By the key of a label that a pod must have to match some term.
    by_label: FxHashMap<Text, Values>,
    /// Terms that require no particular label.
    broad: Vec<TermId>,
    namespaces: FxHashMap<Text, Labels>,
}

/// By the value of one label.
#[derive(Default)]
struct Values {
    terms: FxHashMap<Text, Vec<TermId>>,
    /// How many containers on nodes have it. Most new terms are for a new value, and need no look at any container.
    occupants: FxHashMap<Text, u32>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Definition {
    /// A pod counts if it matches all of these.
    pub pods: Vec<PodSelector>,
    pub topology_key: Text,
    pub role: Role,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Role {
    Count,
    /// The pods that carry the term are counted too, since they keep matching pods away.
    Repel,
    /// Only nodes that have all `keys`, and pass the filters, count.
    Spread {
        keys: Vec<Text>,
        affinity: Vec<NodeAffinity>,
        tolerations: Option<Vec<Toleration>>,
    },
}

pub(crate) struct Term {
    pub definition: Definition,
    /// Only domains in which something is counted.
    pub domains: FxHashMap<Text, Domain>,
    /// How many domains the cluster has, until a node changes.
    pub domain_count: Cell<Option<usize>>,
    shapes: u32,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Domain {
    pub matching: Counts,
    pub carrying: Counts,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) struct Counts {
    pub running: u32,
    pub releasing: u32,
    pub reserved: u32,
}

impl Values {
    fn count(&mut self, value: &Text, sign: Sign) {
        let occupants = self.occupants.entry(value.clone()).or_default();
        sign.count(occupants);
        if *occupants == 0 {
            self.occupants.remove(value);
        }
    }
}

impl Counts {
    pub fn allocated(self) -> u32 {
        self.running + self.releasing
    }

    fn count(&mut self, state: &State, sign: Sign) {
        sign.count(match state {
            State::Allocated(allocation) if allocation.life == Life::Running => &mut self.running,
            State::Allocated(_) => &mut self.releasing,
            _ => &mut self.reserved,
        });
    }
}

impl Term {
    /// The domain that `node` is in, if it counts for this term.
    pub fn domain_of<'a>(&self, node: &'a Node) -> Option<&'a Text> {
        let labels = &node.spec.labels;
        if let Role::Spread { keys, affinity, tolerations } = &self.definition.role {
            let counts = keys.iter().all(|key| labels.get(key).is_some())
                && affinity.iter().all(|affinity| affinity.matches(&node.name, labels))
                && tolerations.as_ref().is_none_or(|tolerations| node.spec.untolerated(tolerations, false) == 0);
            if !counts {
                return None;
            }
        }
        labels.get(&self.definition.topology_key)
    }

    /// The counts in the domain of `node`. None if it lacks the topology key.
    pub fn at(&self, node: &Node) -> Option<Domain> {
        let domain = node.spec.labels.get(&self.definition.topology_key)?;
        Some(self.domains.get(domain).copied().unwrap_or_default())
    }

    fn count(&mut self, node: &Node, change: impl FnOnce(&mut Domain)) {
        let Some(name) = self.domain_of(node) else { return };
        let domain = self.domains.entry(name.clone()).or_default();
        change(domain);
        if *domain == Domain::default() {
            self.domains.remove(name);
        }
    }
}

impl std::ops::Index<TermId> for Terms {
    type Output = Term;

    fn index(&self, id: TermId) -> &Term {
        &self.terms[id]
    }
}

impl Terms {
    pub fn namespace_labels(&self, namespace: &str) -> Option<&Labels> {
        self.namespaces.get(namespace)
    }

    /// The terms that count `ask`, in a fixed order.
    pub fn matching(&self, ask: &Ask) -> TermIds {
        if self.terms.is_empty() {
            return TermIds::new();
        }
        let labelled = ask.labels.iter().filter_map(|(key, value)| self.by_label.get(key)?.terms.get(value)).flatten();
        let mut ids: TermIds = labelled.chain(&self.broad).copied().filter(|&id| self.matches(id, ask)).collect();
        ids.sort_unstable();
        ids.dedup();
        ids
    }

    pub fn matches(&self, id: TermId, ask: &Ask) -> bool {
        // An increase is no further pod.
        !matches!(ask.kind, Kind::Increase { .. })
            && self.terms[id].definition.pods.iter().all(|pods| {
                pods.labels.matches(&ask.labels)
                    && (pods.namespaces.contains(&ask.namespace)
                        || pods.namespace_selector.as_ref().is_some_and(|selector| {
                            selector.matches(&self.namespaces.get(&ask.namespace).cloned().unwrap_or_default())
                        }))
            })
    }

    /// Takes a reference to a term for one shape. A new term starts with the counts of `occupants`.
    pub(super) fn register<'a>(
        &mut self,
        definition: Definition,
        occupants: impl Iterator<Item = (&'a Container, &'a Node)> + Clone,
    ) -> TermId {
        if let Some(&id) = self.ids.get(&definition) {
            self.terms[id].shapes += 1;
            return id;
        }
        let term = Term {
            definition: definition.clone(),
            domains: FxHashMap::default(),
            domain_count: Cell::new(None),
            shapes: 1,
        };
        let id = self.terms.insert(term);
        let may_match = match required_label(&definition) {
            Some((key, values)) => {
                let known = self.by_label.entry(key.clone()).or_insert_with(|| {
                    let mut found = Values::default();
                    let labels = occupants.clone().filter_map(|(container, _)| container.ask.labels.get(key));
                    labels.for_each(|value| found.count(value, Sign::Charge));
                    found
                });
                values.iter().for_each(|value| known.terms.entry(value.clone()).or_default().push(id));
                values.iter().any(|value| known.occupants.contains_key(value))
            }
            None => {
                self.broad.push(id);
                true
            }
        };
        self.ids.insert(definition, id);
        for (container, node) in may_match.then_some(occupants).into_iter().flatten() {
            if self.matches(id, &container.ask) {
                self.terms[id].count(node, |domain| domain.matching.count(&container.state, Sign::Charge));
            }
        }
        id
    }

    pub(super) fn unregister(&mut self, id: TermId) {
        self.terms[id].shapes -= 1;
        if self.terms[id].shapes > 0 {
            return;
        }
        let definition = self.terms.remove(id).expect("just indexed").definition;
        self.ids.remove(&definition);
        let Some((key, values)) = required_label(&definition) else { return self.broad.retain(|&other| other != id) };
        let by_value = &mut self.by_label.entry(key.clone()).or_default().terms;
        for value in values {
            let ids = by_value.entry(value.clone()).or_default();
            ids.retain(|&other| other != id);
            if ids.is_empty() {
                by_value.remove(value);
            }
        }
        if by_value.is_empty() {
            self.by_label.remove(key);
        }
    }

    pub(super) fn account(&mut self, container: &Container, node: &Node, sign: Sign, changes: &mut Vec<Change>) {
        for (key, value) in container.ask.labels.iter() {
            self.by_label.get_mut(key).into_iter().for_each(|values| values.count(value, sign));
        }
        for id in self.matching(&container.ask) {
            let term = &mut self.terms[id];
            term.count(node, |domain| domain.matching.count(&container.state, sign));
            if sign == Sign::Refund || term.definition.role != Role::Repel {
                changes.push(Change::Term(id));
            }
        }
        for &id in &container.ask.shape.terms().anti_affinity {
            self.terms[id].count(node, |domain| domain.carrying.count(&container.state, sign));
            if sign == Sign::Refund {
                changes.push(Change::Term(id));
            }
        }
    }

    /// The caller takes the namespace's containers out of the counts first.
    pub(super) fn set_namespace(&mut self, name: Text, labels: Option<Labels>) {
        match labels {
            Some(labels) => self.namespaces.insert(name, labels),
            None => self.namespaces.remove(&name),
        };
    }

    pub(super) fn forget_domain_counts(&self) {
        self.terms.values().for_each(|term| term.domain_count.set(None));
    }
}

/// The last of the labels that a match needs. Selectors tend to list the common label first.
fn required_label(definition: &Definition) -> Option<(&Text, &Vec<Text>)> {
    definition.pods.iter().flat_map(|pods| &pods.labels.0).rev().find_map(|requirement| match &requirement.test {
        Test::In(values) => Some((&requirement.key, values)),
        _ => None,
    })
}
