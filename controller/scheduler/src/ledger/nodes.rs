//! The ledger's nodes and their totals.

use std::ops::ControlFlow;

use super::{Change, ContainerId, Ledger, Life, NodeId, Sign, State};
use crate::{Effect, NodeSpec, Resources, Text};

#[derive(Default)]
pub struct Node {
    pub name: Text,
    /// False before the node's object arrives and after it is deleted. Its containers stay charged all the same.
    pub present: bool,
    pub spec: NodeSpec,
    /// Capacity less `allocated`.
    pub free: Resources,
    pub allocated: Resources,
    /// The part of `allocated` that is not running any more, or soon will not be.
    pub releasing: Resources,
    pub reserved: Resources,
    pub allocations: Vec<ContainerId>,
    pub reservations: Vec<ContainerId>,
    /// The part of `allocated` that is worth waiting for.
    pub(crate) leaving: Resources,
    /// The part of `allocated` that will not end by itself.
    pub(crate) lasting: Resources,
    pub(crate) daemons: Resources,
    /// How many allocations have a time by which they end.
    pub(crate) bounded: u32,
    /// The allocations and reservations that have host ports or attached volumes.
    pub(super) particular: Vec<ContainerId>,
}

impl Node {
    pub(crate) fn has_devices_to_waste_on(&self, size: &Resources) -> bool {
        size.devices() == 0 && self.spec.capacity.devices() > 0
    }

    /// What is missing, in the resources of `need`, for it to fit beside `held`.
    pub fn shortfall(&self, held: &Resources, need: &Resources) -> Resources {
        need.map(|resource, amount| (held.get(resource) + amount).saturating_sub(self.spec.capacity.get(resource)))
    }
}

impl Ledger {
    pub fn node_id(&self, name: &str) -> Option<NodeId> {
        self.node_ids.get(name).copied()
    }

    pub fn node(&self, name: &str) -> Option<&Node> {
        self.node_id(name).map(|id| &self.nodes[id])
    }

    /// The nodes that are present.
    pub fn nodes(&self) -> impl Iterator<Item = (NodeId, &Node)> + Clone {
        self.nodes.iter().filter(|(_, node)| node.present)
    }

    pub(crate) fn node_name(&self, id: NodeId) -> Option<&Text> {
        self.nodes.get(id).map(|node| &node.name)
    }

    pub fn node_count(&self) -> usize {
        self.present_nodes
    }

    pub(crate) fn reserved_node_count(&self) -> usize {
        self.reserved_nodes
    }

    pub(crate) fn has_soft_taints(&self) -> bool {
        self.discouraging_nodes > 0
    }

    /// What the containers of all schedulers hold, on all nodes.
    pub(crate) fn allocated(&self) -> &Resources {
        &self.allocated
    }

    /// Visits the nodes that may have room for `size`, in the order that the placement policy prefers.
    pub(crate) fn search<T>(&self, size: &Resources, visit: impl FnMut(NodeId) -> ControlFlow<T>) -> Option<T> {
        self.index.search(size, visit)
    }

    /// Where a node stands in the order of [`Self::search`].
    pub(crate) fn rank(&self, node: NodeId) -> impl Ord + use<> {
        self.index.order(node)
    }

    /// The node of this name, entered as absent if it is new: pods may be listed before their nodes.
    pub(crate) fn name_node(&mut self, name: &Text) -> NodeId {
        self.node_id(name).unwrap_or_else(|| {
            let id = self.nodes.insert(Node { name: name.clone(), ..Node::default() });
            self.node_ids.insert(name.clone(), id);
            id
        })
    }

    pub(crate) fn observe_node(&mut self, name: &Text, spec: Option<NodeSpec>) {
        let id = self.name_node(name);
        let node = &self.nodes[id];
        if node.present.then_some(&node.spec) == spec.as_ref() {
            return;
        }
        let occupants: Vec<_> = node.allocations.iter().chain(&node.reservations).copied().collect();
        occupants.iter().for_each(|&occupant| self.account(occupant, Sign::Refund));
        self.account_capacity(id, Sign::Refund);
        self.nodes[id].present = spec.is_some();
        self.nodes[id].spec = spec.unwrap_or_default();
        self.account_capacity(id, Sign::Charge);
        occupants.iter().for_each(|&occupant| self.account(occupant, Sign::Charge));
        self.reindex(id);
        self.terms.forget_domain_counts();
        self.nodes_were_edited = true;
        self.changes.push(Change::Freed(id));
    }

    pub(super) fn forget_absent_nodes(&mut self) {
        self.nodes.retain(|_, node| node.present || !node.allocations.is_empty() || !node.reservations.is_empty());
        self.node_ids.retain(|_, id| self.nodes.contains_key(*id));
    }

    pub(super) fn account_on_node(&mut self, id: ContainerId, node_id: NodeId, sign: Sign) {
        let (container, node) = (&self.containers[id], &mut self.nodes[node_id]);
        let (size, shape) = (container.size(), &container.ask.shape);
        self.changes.push(if sign == Sign::Refund { Change::Freed(node_id) } else { Change::Filled(node_id) });
        if !shape.ports.is_empty() || !shape.storage.attachments.is_empty() {
            sign.list(&mut node.particular, id);
        }
        let State::Allocated(allocation) = &container.state else {
            sign.add(&mut node.reserved, size);
            sign.list(&mut node.reservations, id);
            if node.reservations.len() == usize::from(sign == Sign::Charge) {
                sign.count(&mut self.reserved_nodes);
            }
            return;
        };
        sign.list(&mut node.allocations, id);
        for (total, counts) in [
            (&mut self.allocated, node.present),
            (&mut node.allocated, true),
            (&mut node.releasing, allocation.life != Life::Running),
            (&mut node.leaving, container.is_leaving()),
            (&mut node.lasting, container.is_lasting()),
            (&mut node.daemons, container.is_permanent()),
        ] {
            if counts {
                sign.add(total, size);
            }
        }
        if container.ends_by().is_some() {
            sign.count(&mut node.bounded);
        }
        self.reindex(node_id);
    }

    fn account_capacity(&mut self, id: NodeId, sign: Sign) {
        let node = &self.nodes[id];
        if node.present {
            sign.count(&mut self.present_nodes);
        }
        if node.spec.taints.iter().any(|taint| taint.effect == Effect::PreferNoSchedule) {
            sign.count(&mut self.discouraging_nodes);
        }
        for (selector, capacity) in &mut self.partitions {
            if !node.spec.silent && selector.matches(&node.spec.labels) {
                sign.add(capacity, &node.spec.capacity);
            }
        }
    }

    fn reindex(&mut self, id: NodeId) {
        let node = &mut self.nodes[id];
        node.free = node.spec.capacity.beyond(&node.allocated);
        self.index.remove(id);
        let has_place = node.free.get(crate::Resource::PODS) > 0;
        if node.present && has_place && !node.spec.draining && !node.spec.silent {
            self.index.insert(id, &node.free, &node.spec.capacity, self.policy);
        }
    }
}
