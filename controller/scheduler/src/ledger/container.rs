//! A container's entry in the ledger, from its ask to its release.

use std::rc::Rc;

use super::{ApplicationId, GangId, NodeId, QueueId};
use crate::{Ask, Lifetime, Resources, Text, Time};

pub struct Container {
    pub ask: Ask,
    pub state: State,
    pub(super) resized: Option<Rc<Resources>>,
    pub(crate) charge: Option<Charge>,
}

/// The accounts that a tenant's container is charged to.
#[derive(Clone)]
pub(crate) struct Charge {
    pub queue: QueueId,
    pub application: ApplicationId,
    pub gang: Option<GangId>,
    /// Only in a queue with a user limit.
    pub user: Option<Text>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum State {
    Waiting,
    Reserved(Reservation),
    Allocated(Allocation),
}

/// Never used twice, so a proposal about a reservation that has ended cannot touch its successor.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReservationId(pub(super) u64);

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Reservation {
    pub id: ReservationId,
    pub node: NodeId,
    pub since: Time,
    /// The room is being freed by preemption. Such reservations may share a node, and no other queue displaces them.
    pub promised: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Allocation {
    pub node: NodeId,
    pub since: Time,
    pub life: Life,
    /// For each unbound claim of the shape, the volume chosen. None: one is to be provisioned.
    pub volumes: Box<[Option<Text>]>,
}

/// An allocation is charged in full in every one of these.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Life {
    Running,
    /// Chosen for eviction.
    Victim,
    /// Told to stop, and expected to have done so by `due`.
    Releasing {
        due: Time,
    },
    /// Told to stop, and not to be waited for: it overstays its grace, or its node is silent.
    Overdue,
}

impl State {
    pub fn node(&self) -> Option<NodeId> {
        match self {
            Self::Waiting => None,
            Self::Reserved(reservation) => Some(reservation.node),
            Self::Allocated(allocation) => Some(allocation.node),
        }
    }
}

impl Container {
    /// What it is charged, or will be.
    pub fn size(&self) -> &Resources {
        self.resized.as_deref().unwrap_or(&self.ask.shape.resources)
    }

    pub fn queue(&self) -> Option<QueueId> {
        self.charge.as_ref().map(|charge| charge.queue)
    }

    pub fn reservation(&self) -> Option<&Reservation> {
        if let State::Reserved(reservation) = &self.state { Some(reservation) } else { None }
    }

    pub fn allocation(&self) -> Option<&Allocation> {
        if let State::Allocated(allocation) = &self.state { Some(allocation) } else { None }
    }

    pub fn life(&self) -> Option<Life> {
        self.allocation().map(|allocation| allocation.life)
    }

    pub(crate) fn gang(&self) -> Option<GangId> {
        self.charge.as_ref()?.gang
    }

    /// The time by which its allocation is sure to have ended.
    pub(crate) fn ends_by(&self) -> Option<Time> {
        let allocation = self.allocation()?;
        match (allocation.life, self.ask.shape.lifetime) {
            (Life::Releasing { due }, _) => Some(due),
            (Life::Running | Life::Victim, Lifetime::Bounded(lifetime)) => Some(allocation.since + lifetime),
            _ => None,
        }
    }

    /// Whether it is on its way out and worth waiting for.
    pub(crate) fn is_leaving(&self) -> bool {
        matches!(self.life(), Some(Life::Victim | Life::Releasing { .. }))
    }

    /// Whether its allocation cannot be expected to end by itself.
    pub(crate) fn is_lasting(&self) -> bool {
        !self.is_leaving()
            && (self.life() == Some(Life::Overdue)
                || matches!(self.ask.shape.lifetime, Lifetime::Service | Lifetime::Daemon))
    }

    /// Whether its room is never to be had. A daemon that was told to stop leaves like any other container.
    pub(super) fn is_permanent(&self) -> bool {
        self.ask.shape.lifetime == Lifetime::Daemon && !self.is_leaving()
    }

    pub(super) fn exclusive_names(&self) -> impl Iterator<Item = &Text> {
        let chosen = self.allocation().into_iter().flat_map(|allocation| allocation.volumes.iter().flatten());
        self.ask.shape.storage.exclusive.iter().chain(chosen)
    }
}
