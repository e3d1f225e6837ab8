//! An ask: what the scheduler is told of one container.

use crate::{ContainerId, KnownShape, Labels, Text, Time};

#[derive(Clone, Debug, PartialEq)]
pub struct Ask {
    pub shape: KnownShape,
    pub namespace: Text,
    pub labels: Labels,
    /// Who is charged besides the node. None for another scheduler's pod.
    pub tenant: Option<Tenant>,
    /// Higher goes first, within a queue.
    pub priority: i32,
    pub arrival: Arrival,
    /// When its wait began, for the preemption delay. None: nothing is ever evicted for it.
    pub preempts_since: Option<Time>,
    pub kind: Kind,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Tenant {
    /// The queue's name, or its path as `research/ml`. A path says where a queue that is gone used to be.
    pub queue: Text,
    /// Unique within the namespace and the queue.
    pub application: Text,
    /// Whether the application is known to have run before.
    pub started: bool,
    pub driver: bool,
    pub gang: Option<Gang>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Gang {
    /// Unique within the namespace.
    pub name: Text,
    pub minimum: u32,
}

/// A place in first-come order. The sequence number breaks ties, since objects are stamped in whole seconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Arrival {
    pub time: Time,
    pub sequence: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Container,
    /// More room for a running container, on its node.
    Increase {
        of: ContainerId,
    },
    /// Containers that have no pod yet. They count as pending and are never placed. While their pods are `coming`
    /// they keep their turn, so that later asks do not take scarce room in the moment that a pod takes to create.
    Backlog {
        count: u32,
        coming: bool,
    },
}

impl Ask {
    pub(crate) fn is_driver(&self) -> bool {
        self.tenant.as_ref().is_some_and(|tenant| tenant.driver)
    }

    pub(crate) fn is_backlog(&self) -> bool {
        matches!(self.kind, Kind::Backlog { .. })
    }
}
