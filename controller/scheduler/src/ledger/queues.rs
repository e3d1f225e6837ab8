//! The ledger's queues and their totals. [`super::tree`] works out how they stand to each other.

use rustc_hash::FxHashMap;

use super::{Change, Container, ContainerId, Ledger, Life, QueueId, Sign, State};
use crate::{Kind, QueueFault, QueueSpec, Resource, Resources, Selector, Text};

#[derive(Default)]
pub struct Queue {
    pub name: Text,
    /// The names from the top down, as `research/ml`.
    pub path: Text,
    /// False for a queue that is only named, or was deleted. It keeps its place and its charges.
    pub present: bool,
    pub spec: QueueSpec,
    pub fault: Option<QueueFault>,
    /// None for the root, which stands for the cluster.
    pub parent: Option<QueueId>,
    /// Whether no queue that is present names this one as its parent.
    pub is_leaf: bool,
    /// The node selectors of this queue and those above it.
    pub partition: Selector,
    /// The capacity of the partition.
    pub capacity: Resources,
    pub guaranteed: Resources,
    /// The resources of which it is guaranteed less than it states.
    pub scaled_down: Vec<Resource>,
    /// Its own caps and those that it inherits.
    pub max: Vec<Cap>,
    /// With all the queues below.
    pub usage: Usage,
    /// Whether this queue and all above it allow preemption.
    pub(crate) preemptible: bool,
    pub(crate) users: FxHashMap<Text, Resources>,
    /// Rises whenever `users` changes, also in a trial.
    pub(crate) users_version: u64,
    pub(super) own: Usage,
    pub(super) applications: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cap {
    pub resource: Resource,
    pub amount: u128,
    /// Whether it would stay the same in a larger cluster.
    pub fixed: bool,
    /// Whether it comes from a queue above.
    pub inherited: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Usage {
    /// Running, releasing and reserved.
    pub used: Resources,
    pub reserved: Resources,
    pub releasing: Resources,
    /// Waiting, reserved or not.
    pub pending: Resources,
    /// Applications that hold anything.
    pub running_applications: u32,
    /// The part of `releasing` that is not worth waiting for.
    pub(crate) overdue: Resources,
    /// The part of `used` that will not end by itself.
    pub(crate) lasting: Resources,
    /// The part of `used` that drivers hold.
    pub(crate) drivers: Resources,
}

impl Usage {
    /// What is used, less reservations, releases and victims.
    pub fn running(&self, resource: Resource) -> u128 {
        self.used.get(resource) - self.reserved.get(resource) - self.releasing.get(resource)
    }

    pub(super) fn include(&mut self, other: &Self) {
        self.used += &other.used;
        self.reserved += &other.reserved;
        self.releasing += &other.releasing;
        self.pending += &other.pending;
        self.running_applications += other.running_applications;
        self.overdue += &other.overdue;
        self.lasting += &other.lasting;
        self.drivers += &other.drivers;
    }

    fn account(&mut self, container: &Container, sign: Sign) {
        let size = container.size();
        match (&container.state, container.ask.kind) {
            (State::Waiting, Kind::Backlog { count, .. }) => return sign.add(&mut self.pending, &size.times(count)),
            (State::Waiting, _) => return sign.add(&mut self.pending, size),
            (State::Reserved(_), _) => {
                sign.add(&mut self.pending, size);
                sign.add(&mut self.reserved, size);
            }
            (State::Allocated(allocation), _) => {
                if allocation.life != Life::Running {
                    sign.add(&mut self.releasing, size);
                }
                if container.is_lasting() {
                    sign.add(&mut self.lasting, size);
                }
                if allocation.life == Life::Overdue {
                    sign.add(&mut self.overdue, size);
                }
            }
        }
        sign.add(&mut self.used, size);
        if container.ask.is_driver() {
            sign.add(&mut self.drivers, size);
        }
    }
}

impl Queue {
    pub fn cap(&self, resource: Resource) -> Option<&Cap> {
        self.max.iter().find(|cap| cap.resource == resource)
    }

    /// The most that it could ever use.
    pub(crate) fn reach(&self) -> Resources {
        self.capacity.map(|resource, all| self.cap(resource).map_or(all, |cap| cap.amount.min(all)))
    }
}

impl Ledger {
    pub fn queue_id(&self, name: &str) -> Option<QueueId> {
        self.queue_ids.get(name).copied()
    }

    /// Its place and limits are as of the last [`crate::Scheduler::schedule`].
    pub fn queue(&self, name: &str) -> Option<&Queue> {
        self.queue_id(name).map(|id| &self.queues[id])
    }

    pub fn queues(&self) -> impl Iterator<Item = (QueueId, &Queue)> {
        self.queues.iter().filter(|&(id, _)| id != self.root)
    }

    pub(crate) fn queue_count(&self) -> usize {
        self.queues.len()
    }

    pub(crate) fn has_queue(&self, id: QueueId) -> bool {
        self.queues.contains_key(id)
    }

    pub(crate) fn root(&self) -> QueueId {
        self.root
    }

    /// A queue and those above it, without the root.
    pub fn lineage(&self, id: QueueId) -> impl Iterator<Item = (QueueId, &Queue)> + Clone {
        let ids = std::iter::successors(Some(id), |&id| self.queues[id].parent);
        ids.take_while(|&id| id != self.root).map(|id| (id, &self.queues[id]))
    }

    pub(crate) fn is_within(&self, id: QueueId, top: QueueId) -> bool {
        top == self.root || self.lineage(id).any(|(above, _)| above == top)
    }

    /// Returns the containers whose user has changed.
    pub(crate) fn observe_queue(&mut self, name: &Text, spec: Option<QueueSpec>) -> Vec<ContainerId> {
        let id = self.name_queue(name);
        let queue = &mut self.queues[id];
        if queue.present.then_some(&queue.spec) == spec.as_ref() {
            return Vec::new();
        }
        let naming = |spec: &QueueSpec| spec.user_limit.as_ref().map(|limit| limit.label.clone());
        let old_naming = naming(&queue.spec);
        queue.present = spec.is_some();
        queue.spec = spec.unwrap_or_default();
        self.tree_is_stale = true;
        if naming(&queue.spec) == old_naming || queue.applications == 0 {
            return Vec::new();
        }
        let inside: Vec<_> = self.containers().filter(|(_, one)| one.queue() == Some(id)).map(|(id, _)| id).collect();
        for &container in &inside {
            self.discharge(container);
            self.enlist(container);
        }
        inside
    }

    /// The queue at the end of a path. One that is not present is placed as the path says.
    pub(super) fn name_queue(&mut self, path: &str) -> QueueId {
        let (above, name) = path.rsplit_once('/').map_or((None, path), |(above, name)| (Some(above), name));
        let id = self.queue_id(name).unwrap_or_else(|| {
            let name = Text::from(name);
            // This is all that resolving would find, so any tenant may name a new queue without waking every line.
            let queue = Queue {
                name: name.clone(),
                path: name.clone(),
                parent: Some(self.root),
                fault: Some(QueueFault::NotFound),
                is_leaf: true,
                preemptible: true,
                ..Queue::default()
            };
            let id = self.queues.insert(queue);
            self.queue_ids.insert(name, id);
            id
        });
        if let Some(above) = above.filter(|above| above.split('/').count() < crate::MAX_DEPTH) {
            let parent = self.name_queue(above);
            let unplaced = !self.queues[id].present && self.queues[id].parent == Some(self.root);
            if unplaced && !self.is_within(parent, id) {
                self.queues[id].parent = Some(parent);
                self.sum_usage();
                self.tree_is_stale = true;
            }
        }
        id
    }

    pub(super) fn forget_absent_queues(&mut self) {
        self.resolve_tree();
        let kept = self.queues.iter().filter(|(_, queue)| queue.present || queue.applications > 0);
        let kept: crate::Set<_> = kept.flat_map(|(id, _)| self.lineage(id).map(|(id, _)| id)).collect();
        self.queues.retain(|id, _| id == self.root || kept.contains(&id));
        self.queue_ids.retain(|_, id| kept.contains(id));
    }

    pub(super) fn account_in_queues(&mut self, id: ContainerId, sign: Sign) {
        let container = &self.containers[id];
        let Some(charge) = &container.charge else { return };
        change_usage(&mut self.queues, charge.queue, |usage| usage.account(container, sign));
        let holds = container.state != State::Waiting;
        if let Some(user) = charge.user.as_ref().filter(|_| holds) {
            let Queue { users, users_version, .. } = &mut self.queues[charge.queue];
            *users_version += 1;
            let used = users.entry(user.clone()).or_default();
            sign.add(used, container.size());
            if used.is_empty() {
                users.remove(user);
            }
        }
        let refunded = holds && sign == Sign::Refund;
        self.changes.push(if refunded { Change::Refunded(charge.queue) } else { Change::Charged(charge.queue) });
    }

    /// Works every queue's total out again from what each holds itself, after the tree has changed.
    pub(super) fn sum_usage(&mut self) {
        self.queues.values_mut().for_each(|queue| queue.usage = Usage::default());
        for id in self.queues.keys().collect::<Vec<_>>() {
            let own = std::mem::take(&mut self.queues[id].own);
            change_usage(&mut self.queues, id, |usage| usage.include(&own));
        }
    }
}

/// Changes what a queue holds itself, and with that the totals from there to the root.
pub(super) fn change_usage(queues: &mut slotmap::SlotMap<QueueId, Queue>, id: QueueId, change: impl Fn(&mut Usage)) {
    change(&mut queues[id].own);
    let mut next = Some(id);
    while let Some(id) = next {
        let queue = &mut queues[id];
        change(&mut queue.usage);
        next = queue.parent;
    }
}
