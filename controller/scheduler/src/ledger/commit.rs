//! Proposals, and their check against the ledger as it is at the moment of commit.

use std::ops::Deref;

use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::{
    Allocation, Barred, ContainerId, Fit, Ledger, Life, Misfit, NodeId, Reservation, ReservationId, State, When,
};
use crate::Time;

/// Operations that all happen, in order, or none: a placement, a handoff, a gang, a preemption.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Proposal(pub SmallVec<[Operation; 2]>);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    Allocate {
        ask: ContainerId,
        node: NodeId,
    },
    Reserve {
        ask: ContainerId,
        node: NodeId,
        since: Time,
        promised: bool,
    },
    /// Ends that very reservation, and no later one of the same ask.
    Unreserve {
        ask: ContainerId,
        reservation: ReservationId,
    },
    Evict {
        victim: ContainerId,
        claimant: ContainerId,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum Refusal {
    #[error("the ask, reservation, victim or node is no longer as the proposal found it")]
    Stale,
    #[error("the queue does not allow it: {0:?}")]
    Queue(Barred),
    #[error("the node does not take it: {0:?}")]
    Node(Misfit),
    #[error("it would start or reserve only a part of a gang")]
    PartOfAGang,
}

/// Operations applied to the ledger for a look at their effect. Dropping the trial undoes them.
pub(crate) struct Trial<'a> {
    ledger: &'a mut Ledger,
    now: Time,
    undo: SmallVec<[(Operation, State); 2]>,
    /// The reservations that this trial has ended, and their nodes.
    unreserved: FxHashMap<ContainerId, NodeId>,
    changes_before: usize,
}

impl Operation {
    pub fn container(self) -> ContainerId {
        let (Self::Allocate { ask: id, .. }
        | Self::Reserve { ask: id, .. }
        | Self::Unreserve { ask: id, .. }
        | Self::Evict { victim: id, .. }) = self;
        id
    }

    /// The node that it takes room on.
    pub fn node(self) -> Option<NodeId> {
        match self {
            Self::Allocate { node, .. } | Self::Reserve { node, .. } => Some(node),
            Self::Unreserve { .. } | Self::Evict { .. } => None,
        }
    }
}

impl FromIterator<Operation> for Proposal {
    fn from_iter<I: IntoIterator<Item = Operation>>(operations: I) -> Self {
        Self(operations.into_iter().collect())
    }
}

impl Ledger {
    pub(crate) fn commit(&mut self, proposal: &Proposal, now: Time) -> Result<(), Refusal> {
        let mut trial = self.trial(now);
        for &operation in &proposal.0 {
            trial.apply(operation)?;
        }
        for &operation in &proposal.0 {
            let Some(gang) = trial.forming_gang(operation.container()).map(|gang| &trial[gang]) else { continue };
            match operation {
                Operation::Allocate { .. } => return Err(Refusal::PartOfAGang),
                Operation::Reserve { .. } if gang.reserved < gang.missing() => return Err(Refusal::PartOfAGang),
                _ => {}
            }
        }
        trial.undo.clear();
        trial.changes_before = usize::MAX;
        drop(trial);
        proposal.0.iter().for_each(|operation| self.note_start(operation.container()));
        Ok(())
    }

    pub(crate) fn trial(&mut self, now: Time) -> Trial<'_> {
        self.resolve_tree();
        let changes_before = self.changes.len();
        Trial { ledger: self, now, undo: SmallVec::new(), unreserved: FxHashMap::default(), changes_before }
    }

    /// The operation that ends a container's reservation, if it has one.
    pub(crate) fn unreserve(&self, ask: ContainerId) -> Option<Operation> {
        Some(Operation::Unreserve { ask, reservation: self.container(ask)?.reservation()?.id })
    }

    /// Whether a reservation may stand on a node beside those that are there.
    pub(crate) fn may_join(&self, node: NodeId, ask: ContainerId, promised: bool) -> bool {
        self.nodes[node].reservations.last().is_none_or(|&other| {
            let both_promised = promised && self[other].reservation().is_some_and(|held| held.promised);
            both_promised || self.forming_gang(ask).is_some_and(|gang| self[other].gang() == Some(gang))
        })
    }
}

impl Trial<'_> {
    pub fn apply(&mut self, operation: Operation) -> Result<(), Refusal> {
        if let Operation::Allocate { ask, .. } | Operation::Reserve { ask, .. } = operation {
            let container = self.container(ask).filter(|container| container.state == State::Waiting);
            let size = container.ok_or(Refusal::Stale)?.size();
            self.allows(&[ask], size, self.is_admitted(ask)).map_err(Refusal::Queue)?;
        }
        self.apply_on_node(operation)
    }

    /// Like [`Self::apply`], but does not ask the queue.
    pub fn apply_on_node(&mut self, operation: Operation) -> Result<(), Refusal> {
        let state = self.state_after(operation)?;
        self.ledger.last_reservation += 1;
        let before = self.ledger.set_state(operation.container(), state);
        if let State::Reserved(reservation) = &before {
            self.unreserved.insert(operation.container(), reservation.node);
        }
        self.undo.push((operation, before));
        Ok(())
    }

    /// Ends the reservations that any of these containers have.
    pub fn unreserve_all(&mut self, asks: impl IntoIterator<Item = ContainerId>) {
        for ask in asks {
            if let Some(operation) = self.unreserve(ask) {
                self.apply(operation).expect("the reservation was just read");
            }
        }
    }

    /// The node of the reservation that this trial has ended for an ask.
    pub fn formerly_reserved(&self, ask: ContainerId) -> Option<NodeId> {
        self.unreserved.get(&ask).copied()
    }

    pub fn now(&self) -> Time {
        self.now
    }

    /// A point that [`Self::rewind`] can return to.
    pub fn mark(&self) -> usize {
        self.undo.len()
    }

    pub fn rewind(&mut self, mark: usize) {
        for (operation, state) in self.undo.drain(mark..).rev() {
            if matches!(state, State::Reserved(_)) {
                self.unreserved.remove(&operation.container());
            }
            self.ledger.set_state(operation.container(), state);
        }
        self.ledger.changes.truncate(if self.undo.is_empty() { self.changes_before } else { usize::MAX });
    }

    /// The operations since a mark.
    pub fn since(&self, mark: usize) -> Proposal {
        self.undo[mark..].iter().map(|&(operation, _)| operation).collect()
    }

    /// An ask was admitted when it reserved, and a gang is admitted with its first member.
    fn is_admitted(&self, ask: ContainerId) -> bool {
        self.unreserved.contains_key(&ask)
            || self.forming_gang(ask).is_some_and(|gang| {
                let previous = self.undo.iter().rev().find(|(operation, _)| operation.node().is_some());
                previous.is_some_and(|(operation, _)| self[operation.container()].gang() == Some(gang))
            })
    }

    fn state_after(&self, operation: Operation) -> Result<State, Refusal> {
        let container = self.container(operation.container()).ok_or(Refusal::Stale)?;
        let node = |id: NodeId| self.nodes.get(id).filter(|_| !container.ask.is_backlog()).ok_or(Refusal::Stale);
        match (operation, &container.state) {
            (Operation::Allocate { ask, node: id }, State::Waiting) => {
                let fit = Fit::new(self, ask, When::Now);
                fit.starts(node(id)?, self.formerly_reserved(ask) == Some(id), self.now).map_err(Refusal::Node)?;
                let volumes = fit.choose_volumes(node(id)?).map_err(Refusal::Node)?;
                Ok(State::Allocated(Allocation { node: id, since: self.now, life: Life::Running, volumes }))
            }
            (Operation::Reserve { ask, node: id, since, promised }, State::Waiting) => {
                Fit::new(self, ask, When::Eventually).may_wait_on(node(id)?).map_err(Refusal::Node)?;
                if !self.may_join(id, ask, promised) {
                    return Err(Refusal::Node(Misfit::Reserved));
                }
                Ok(State::Reserved(Reservation { id: ReservationId(self.last_reservation), node: id, since, promised }))
            }
            (Operation::Unreserve { reservation, .. }, State::Reserved(held)) if held.id == reservation => {
                Ok(State::Waiting)
            }
            (Operation::Evict { .. }, State::Allocated(allocation)) if allocation.life == Life::Running => {
                Ok(State::Allocated(Allocation { life: Life::Victim, ..allocation.clone() }))
            }
            _ => Err(Refusal::Stale),
        }
    }
}

impl Deref for Trial<'_> {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        self.ledger
    }
}

impl Drop for Trial<'_> {
    fn drop(&mut self) {
        self.rewind(0);
    }
}
