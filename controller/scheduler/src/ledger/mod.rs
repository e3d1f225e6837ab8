//! Who holds what, on every node and in every queue.
//!
//! Each container is in one [`State`], and every total is a sum over containers that [`Ledger::account`] alone keeps.
//! There are three ways to change who holds what. [`Ledger::commit`] checks a proposal and may refuse it.
//! [`Ledger::observe`] and its kin record what is already so, and never refuse. [`Ledger::release`] is the only way
//! out. The rest of the crate gets shared references only, and learns what happened from [`Ledger::take_changes`].

mod backfill;
mod commit;
mod container;
mod fit;
mod index;
mod limits;
mod nodes;
mod queues;
mod shapes;
mod tenants;
mod terms;
mod tree;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use slotmap::{SlotMap, new_key_type};

pub(crate) use self::{
    commit::Trial,
    container::Charge,
    fit::{Fit, When},
    tenants::{ApplicationId, GangId, Standing},
    terms::{Role, TermId, TermIds},
};
pub use self::{
    commit::{Operation, Proposal, Refusal},
    container::{Allocation, Container, Life, Reservation, ReservationId, State},
    fit::Misfit,
    limits::Barred,
    nodes::Node,
    queues::{Cap, Queue, Usage},
    shapes::KnownShape,
};
use self::{
    index::Index,
    shapes::Stored,
    tenants::{Application, GangCounts},
    terms::Terms,
};
use crate::{Ask, Labels, Map, Policy, Resources, Selector, Set, Text, Time};

new_key_type! {
    pub struct ContainerId;
    pub struct NodeId;
    pub struct QueueId;
}

#[derive(Default)]
pub struct Ledger {
    policy: Policy,
    containers: SlotMap<ContainerId, Container>,
    reservations: Set<ContainerId>,
    last_reservation: u64,
    victims: Set<ContainerId>,

    nodes: SlotMap<NodeId, Node>,
    node_ids: FxHashMap<Text, NodeId>,
    index: Index,
    /// The capacity of the nodes that each queue's selector matches.
    partitions: Map<Selector, Resources>,
    allocated: Resources,
    present_nodes: usize,
    reserved_nodes: usize,
    discouraging_nodes: usize,

    queues: SlotMap<QueueId, Queue>,
    queue_ids: FxHashMap<Text, QueueId>,
    root: QueueId,
    tree_is_stale: bool,
    nodes_were_edited: bool,

    applications: SlotMap<ApplicationId, Application>,
    application_ids: FxHashMap<(QueueId, Text, Text), ApplicationId>,
    gangs: SlotMap<GangId, GangCounts>,
    gang_ids: FxHashMap<(Text, Text), GangId>,

    shapes: FxHashSet<Stored>,
    terms: Terms,
    /// How many containers hold each exclusive name and each volume chosen for a claim.
    exclusive: FxHashMap<Text, u32>,
    changes: Vec<Change>,
}

/// Something that could alter the verdict on a waiting ask, or a published figure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Change {
    /// The node has more to give, now or sooner than it seemed.
    Freed(NodeId),
    Filled(NodeId),
    Refunded(QueueId),
    Charged(QueueId),
    Application(ApplicationId),
    Gang(GangId),
    Term(TermId),
    Exclusive,
    /// Nodes were edited, so shares and topology domains may differ. Each also comes as `Freed`.
    Nodes,
    /// Queues or namespaces were edited.
    Everything,
}

#[derive(Clone, Copy, PartialEq)]
enum Sign {
    Charge,
    Refund,
}

impl Sign {
    fn add(self, total: &mut Resources, amount: &Resources) {
        match self {
            Self::Charge => *total += amount,
            Self::Refund => *total -= amount,
        }
    }

    fn count<N: From<u8> + std::ops::AddAssign + std::ops::SubAssign>(self, total: &mut N) {
        match self {
            Self::Charge => *total += 1.into(),
            Self::Refund => *total -= 1.into(),
        }
    }

    fn list(self, members: &mut Vec<ContainerId>, id: ContainerId) {
        match self {
            Self::Charge => members.push(id),
            Self::Refund => {
                members.swap_remove(members.iter().position(|&member| member == id).expect("it was listed"));
            }
        }
    }

    fn enrol(self, members: &mut Set<ContainerId>, id: ContainerId) {
        let changed = if self == Self::Charge { members.insert(id) } else { members.swap_remove(&id) };
        assert!(changed, "{id:?} was counted twice");
    }
}

impl Ledger {
    pub(crate) fn new(policy: Policy) -> Self {
        let mut ledger = Self { policy, tree_is_stale: true, ..Self::default() };
        ledger.root = ledger.queues.insert(Queue::default());
        ledger
    }

    pub fn container(&self, id: ContainerId) -> Option<&Container> {
        self.containers.get(id)
    }

    pub fn containers(&self) -> impl Iterator<Item = (ContainerId, &Container)> {
        self.containers.iter()
    }

    pub fn reservations(&self) -> impl DoubleEndedIterator<Item = (ContainerId, &Reservation)> {
        self.reservations.iter().filter_map(|&id| Some((id, self.containers[id].reservation()?)))
    }

    /// The containers that were chosen for eviction and have not yet been told to stop.
    pub(crate) fn victims(&self) -> &Set<ContainerId> {
        &self.victims
    }

    pub(crate) fn policy(&self) -> Policy {
        self.policy
    }

    pub(crate) fn terms(&self) -> &Terms {
        &self.terms
    }

    /// Records a container in any state, without checks.
    pub(crate) fn observe(&mut self, ask: Ask, state: State) -> ContainerId {
        let id = self.containers.insert(Container { ask, state, resized: None, charge: None });
        self.enlist(id);
        id
    }

    /// Records new facts about a container, which stays in its state.
    pub(crate) fn observe_ask(&mut self, id: ContainerId, ask: Ask) {
        self.discharge(id);
        self.containers[id].ask = ask;
        self.enlist(id);
    }

    pub(crate) fn observe_life(&mut self, id: ContainerId, life: Life) {
        if let Some(allocation) = self.containers[id].allocation().filter(|allocation| allocation.life != life) {
            self.set_state(id, State::Allocated(Allocation { life, ..allocation.clone() }));
        }
    }

    /// Records the most that a container may hold during a resize. None: the size of its shape.
    pub(crate) fn observe_size(&mut self, id: ContainerId, size: Option<Resources>) {
        if self.containers[id].resized.as_deref() != size.as_ref() {
            self.edit(id, |container| container.resized = size.map(Rc::new));
        }
    }

    /// Returns the containers that selectors may now see otherwise.
    pub(crate) fn observe_namespace(&mut self, name: Text, labels: Option<Labels>) -> Vec<ContainerId> {
        if self.terms.namespace_labels(&name) == labels.as_ref() {
            return Vec::new();
        }
        let inside: Vec<_> = self.containers().filter(|(_, one)| one.ask.namespace == name).map(|(id, _)| id).collect();
        inside.iter().for_each(|&id| self.account(id, Sign::Refund));
        self.terms.set_namespace(name, labels);
        inside.iter().for_each(|&id| self.account(id, Sign::Charge));
        if !inside.is_empty() {
            self.changes.push(Change::Everything);
        }
        inside
    }

    /// Ends a container in any state and refunds all that it was charged. A second release does nothing.
    pub(crate) fn release(&mut self, id: ContainerId) {
        if self.containers.contains_key(id) {
            self.discharge(id);
            self.containers.remove(id);
        }
    }

    pub(crate) fn take_changes(&mut self, into: &mut Vec<Change>) {
        self.resolve_tree();
        std::mem::swap(&mut self.changes, into);
    }

    /// Forgets what nothing refers to any more.
    pub(crate) fn sweep(&mut self, now: Time) {
        self.forget_unused_shapes();
        self.forget_idle_tenants(now);
        self.forget_absent_queues();
        self.forget_absent_nodes();
    }

    fn enlist(&mut self, id: ContainerId) {
        self.containers[id].charge = self.join(id);
        self.account(id, Sign::Charge);
        self.note_start(id);
    }

    fn discharge(&mut self, id: ContainerId) {
        self.account(id, Sign::Refund);
        self.leave(id);
    }

    fn set_state(&mut self, id: ContainerId, state: State) -> State {
        self.edit(id, |container| std::mem::replace(&mut container.state, state))
    }

    fn edit<T>(&mut self, id: ContainerId, change: impl FnOnce(&mut Container) -> T) -> T {
        self.account(id, Sign::Refund);
        let result = change(&mut self.containers[id]);
        self.account(id, Sign::Charge);
        result
    }

    /// Adds a container to every total, or takes it out of them.
    fn account(&mut self, id: ContainerId, sign: Sign) {
        self.account_in_queues(id, sign);
        self.account_in_tenants(id, sign);
        let container = &self.containers[id];
        let Some(node) = container.state.node() else { return };
        match &container.state {
            State::Reserved(_) => sign.enrol(&mut self.reservations, id),
            State::Allocated(allocation) if allocation.life == Life::Victim => sign.enrol(&mut self.victims, id),
            _ => {}
        }
        for name in container.exclusive_names() {
            let holders = self.exclusive.entry(name.clone()).or_default();
            sign.count(holders);
            if *holders == 0 {
                self.exclusive.remove(name);
                self.changes.push(Change::Exclusive);
            }
        }
        self.terms.account(container, &self.nodes[node], sign, &mut self.changes);
        self.account_on_node(id, node, sign);
    }
}

macro_rules! index_by {
    ($($id:ty => $field:ident: $output:ty),*) => {$(
        impl std::ops::Index<$id> for Ledger {
            type Output = $output;

            fn index(&self, id: $id) -> &$output {
                &self.$field[id]
            }
        }
    )*};
}

index_by!(
    ContainerId => containers: Container,
    NodeId => nodes: Node,
    QueueId => queues: Queue,
    ApplicationId => applications: Application,
    GangId => gangs: GangCounts
);
