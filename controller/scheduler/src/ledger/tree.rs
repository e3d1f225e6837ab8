//! From the queues' specs to the tree: parents, faults, partitions, and guarantees and caps as amounts.

use slotmap::SecondaryMap;

use super::{Cap, Change, Ledger, QueueId};
use crate::{Limit, MAX_DEPTH, Map, QueueFault, Resources, Selector, Text, resources::ratio};

impl Ledger {
    pub(super) fn resolve_tree(&mut self) {
        let change = match (self.tree_is_stale, self.nodes_were_edited) {
            (true, _) => Change::Everything,
            (_, true) => Change::Nodes,
            _ => return,
        };
        let children = self.link_parents();
        self.sum_usage();

        let mut known = std::mem::take(&mut self.partitions);
        let capacity = self.partition_capacity(&Selector::default(), &mut known);
        let root = &mut self.queues[self.root];
        (root.guaranteed, root.capacity, root.preemptible) = (capacity.clone(), capacity, true);
        let mut parents = vec![self.root];
        while let Some(parent) = parents.pop() {
            let Some(siblings) = children.get(parent) else { continue };
            siblings.iter().for_each(|&child| self.resolve_queue(child, parent, &mut known));
            self.scale_guarantees(parent, siblings);
            parents.extend(siblings);
        }
        (self.tree_is_stale, self.nodes_were_edited) = (false, false);
        self.changes.push(change);
    }

    /// Points each queue at its parent and returns the children of each. A queue whose spec cannot be followed stays
    /// where it was, so that the queues above it lose no charge.
    fn link_parents(&mut self) -> SecondaryMap<QueueId, Vec<QueueId>> {
        let stated =
            self.queues().filter(|(_, queue)| queue.present).map(|(id, queue)| (id, queue.spec.parent.clone()));
        let stated: Vec<(QueueId, Option<Text>)> = stated.collect();
        let mut wanted: SecondaryMap<QueueId, QueueId> = SecondaryMap::new();
        for (id, parent) in stated {
            wanted.insert(id, parent.map_or(self.root, |parent| self.name_queue(&parent)));
        }
        self.queues.values_mut().for_each(|queue| (queue.fault, queue.is_leaf) = (None, true));

        let mut moving = Vec::new();
        for (id, &parent) in &wanted {
            let mut above = std::iter::successors(Some(parent), |&above| wanted.get(above).copied());
            let fault = if above.clone().take(2 * MAX_DEPTH).any(|above| above == id) {
                Some(QueueFault::Cycle)
            } else if parent != self.root && !self.queues[parent].present {
                Some(QueueFault::ParentNotFound)
            } else {
                above.nth(MAX_DEPTH).map(|_| QueueFault::TooDeep)
            };
            self.queues[id].fault = fault;
            if fault.is_none() {
                self.queues[parent].is_leaf = false;
            }
            let follows = fault.is_none() || (fault == Some(QueueFault::ParentNotFound) && !self.has_real_parent(id));
            if follows && self.queues[id].parent != Some(parent) {
                moving.push((id, parent));
            }
        }
        // All are detached first, so that a parent and a child may swap places.
        moving.iter().for_each(|&(id, _)| self.queues[id].parent = Some(self.root));
        for (id, parent) in moving {
            // Only a queue that stayed where it was can close a loop here. It gives way.
            let stayed = self.lineage(parent).find(|&(above, queue)| wanted.get(above).copied() != queue.parent);
            if let Some((stayed, _)) = stayed.filter(|_| self.is_within(parent, id)) {
                self.queues[stayed].parent = Some(self.root);
            }
            self.queues[id].parent = Some(if self.is_within(parent, id) { self.root } else { parent });
        }

        let mut children: SecondaryMap<QueueId, Vec<QueueId>> = SecondaryMap::new();
        for (id, parent) in self.queues.iter().filter_map(|(id, queue)| Some((id, queue.parent?))) {
            children.entry(parent).expect("a parent is a queue").or_default().push(id);
        }
        children
    }

    fn has_real_parent(&self, id: QueueId) -> bool {
        self.queues[id].parent != Some(self.root)
    }

    fn resolve_queue(&mut self, id: QueueId, parent: QueueId, known: &mut Map<Selector, Resources>) {
        let mut partition = self.queues[parent].partition.clone();
        let narrower = self.queues[id].spec.node_selector.0.iter().filter(|one| !partition.0.contains(one));
        partition.0.extend(narrower.cloned().collect::<Vec<_>>());
        let capacity = self.partition_capacity(&partition, known);
        let [queue, parent] = self.queues.get_disjoint_mut([id, parent]).expect("no queue is its own parent");

        queue.fault = match (queue.present, queue.spec.invalid) {
            (false, _) => Some(QueueFault::NotFound),
            (_, true) => Some(QueueFault::Invalid),
            _ => queue.fault.or(parent.fault.map(|_| QueueFault::Ancestor)),
        };
        queue.path =
            if parent.parent.is_none() { queue.name.clone() } else { format!("{}/{}", parent.path, queue.name).into() };
        queue.preemptible = parent.preemptible && queue.spec.preemptible;
        (queue.partition, queue.capacity) = (partition, capacity);

        queue.max = parent.max.iter().map(|&cap| Cap { inherited: true, ..cap }).collect();
        for (resource, limit) in queue.spec.max.spelled_out(&queue.capacity) {
            let (above, all) = (parent.cap(resource), queue.capacity.get(resource));
            let narrowed = all < parent.capacity.get(resource);
            let whole = above.map_or(all, |cap| if narrowed { cap.amount.min(all) } else { cap.amount });
            let fixed = matches!(limit, Limit::Amount(_) | Limit::Share(0)) || above.is_some_and(|cap| cap.fixed);
            let cap = Cap { resource, amount: limit.of(whole), fixed, inherited: false };
            if above.is_none_or(|above| cap.amount <= above.amount) {
                queue.max.retain(|other| other.resource != resource);
                queue.max.push(cap);
            }
        }

        let whole = guarantee_within(&parent.guaranteed, &parent.capacity, &queue.capacity);
        let stated = queue.spec.guaranteed.spelled_out(&queue.capacity).into_iter().filter(|_| queue.fault.is_none());
        let stated: Resources = stated.map(|(resource, limit)| (resource, limit.of(whole.get(resource)))).collect();
        queue.scaled_down.clear();
        queue.guaranteed =
            stated.map(|resource, amount| queue.cap(resource).map_or(amount, |cap| cap.amount.min(amount)));
    }

    /// Scales guarantees pro rata until they fit: first within each partition, then within the parent's.
    fn scale_guarantees(&mut self, parent: QueueId, siblings: &[QueueId]) {
        let mut by_partition: Map<Selector, Vec<QueueId>> = Map::default();
        siblings.iter().for_each(|&id| by_partition.entry(self.queues[id].partition.clone()).or_default().push(id));
        let guaranteed = self.queues[parent].guaranteed.clone();
        for together in by_partition.values() {
            self.scale_to(&guaranteed.min(&self.queues[together[0]].capacity), together);
        }
        self.scale_to(&guaranteed, siblings);
    }

    fn scale_to(&mut self, available: &Resources, queues: &[QueueId]) {
        let stated: Resources = queues.iter().map(|&id| &self.queues[id].guaranteed).sum();
        for (resource, _) in stated.beyond(available).iter() {
            let (available, stated) = (available.get(resource), stated.get(resource));
            for &id in queues {
                let queue = &mut self.queues[id];
                let amount = queue.guaranteed.get(resource);
                queue.guaranteed.set(resource, pro_rata(amount, available, stated));
                if amount > 0 && !queue.scaled_down.contains(&resource) {
                    queue.scaled_down.push(resource);
                }
            }
        }
    }

    /// Keeps a running total for `selector` from now on, starting from the `known` one if there is any.
    fn partition_capacity(&mut self, selector: &Selector, known: &mut Map<Selector, Resources>) -> Resources {
        if !self.partitions.contains_key(selector) {
            let capacity = known.swap_remove(selector).unwrap_or_else(|| {
                let specs = self.nodes().map(|(_, node)| &node.spec);
                specs.filter(|spec| !spec.silent && selector.matches(&spec.labels)).map(|spec| &spec.capacity).sum()
            });
            self.partitions.insert(selector.clone(), capacity);
        }
        self.partitions[selector].clone()
    }
}

/// The part of a guarantee on nodes of capacity `all` that falls on those of capacity `some`.
fn guarantee_within(guaranteed: &Resources, all: &Resources, some: &Resources) -> Resources {
    guaranteed.map(|resource, amount| pro_rata(amount, some.get(resource), all.get(resource)))
}

fn pro_rata(amount: u128, part: u128, whole: u128) -> u128 {
    match amount.checked_mul(part) {
        Some(product) => product.checked_div(whole).unwrap_or(0),
        None => (amount as f64 * ratio(part, whole)) as u128,
    }
}
