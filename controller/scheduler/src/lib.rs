//! Who gets what. This crate knows no Kubernetes type, does no I/O, reads no clock and takes no lock.
//!
//! Facts go in through the methods of [`Scheduler`]. [`Scheduler::schedule`] turns waiting asks into proposals, the
//! [`Ledger`] commits those that still hold, and [`Scheduler::poll_decision`] hands out the results.
//!
//! | Module | Its question |
//! |---|---|
//! | `ledger` | Who holds what, and may this proposal happen? |
//! | `lines`, `order` | Whose turn is it? |
//! | `admission`, `headroom`, `users` | Does the queue allow it, given who else waits? |
//! | `placement`, `gang` | On which nodes? |
//! | `reservation`, `distance`, `displacement`, `review` | Which node should it wait on? |
//! | `preemption`, `victims` | Who makes way for a guarantee? |
//! | `resize` | How large may a running container be? |
//! | `explain` | Why does it wait? |

mod admission;
mod ask;
mod clearing;
mod displacement;
mod distance;
mod explain;
mod freed;
mod gang;
mod headroom;
mod labels;
mod ledger;
mod lines;
mod node;
mod order;
mod pass;
mod placement;
mod preemption;
mod queue;
mod reservation;
mod resize;
mod resources;
mod review;
mod shape;
mod time;
mod users;
mod victims;

use std::{collections::VecDeque, time::Duration};

use rustc_hash::FxBuildHasher;

pub use crate::{
    ask::{Arrival, Ask, Gang, Kind, Tenant},
    explain::{Cause, Wait},
    labels::{Labels, Requirement, Selector, Test, Text},
    ledger::{
        Allocation, Barred, Cap, Container, ContainerId, KnownShape, Ledger, Life, Misfit, Node, NodeId, Operation,
        Proposal, Queue, QueueId, Refusal, Reservation, ReservationId, State, Usage,
    },
    node::{Effect, NodeAffinity, NodeSpec, NodeTerm, Taint, Toleration},
    queue::{Limit, Limits, MAX_DEPTH, QueueFault, QueueSpec, UserLimit, WHOLE},
    resize::{Footprint, ResizeFacts, ResizeRecord, ResizeState, ResizeView},
    resources::{Resource, Resources},
    shape::{Lifetime, PodSelector, PodTerm, Port, Preference, Shape, Spread, Storage, UnboundClaim},
    time::Time,
    victims::Budget,
};

/// Iterates in an order that follows from the calls made, so that a run replays.
pub type Map<K, V> = indexmap::IndexMap<K, V, FxBuildHasher>;
pub type Set<T> = indexmap::IndexSet<T, FxBuildHasher>;

#[derive(Clone, Copy, Debug)]
pub struct Settings {
    pub policy: Policy,
    /// How long an ask under its queue's guarantee waits before anything is evicted for it.
    pub preemption_delay: Duration,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Policy {
    /// Fill the fullest node that fits.
    #[default]
    Pack,
    /// Use the emptiest node.
    Spread,
}

/// What an administrator has paused. Pausing placement pauses preemption too.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Brake {
    pub placement: bool,
    pub preemption: bool,
}

/// Something that was committed, for the caller to carry out. The ledger has the details.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    Allocated(ContainerId),
    /// The reservation of this ask, or of this container's increase, began, moved or ended.
    Reservation(ContainerId),
    Evict {
        victim: ContainerId,
        claimant: ContainerId,
    },
    /// An increase of this container was granted: see [`Scheduler::resize`].
    Granted(ContainerId),
    /// This backlog's turn has come, and there is room.
    Wanted(ContainerId),
}

/// Running totals, for metrics.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Totals {
    pub placements: u64,
    pub refused_proposals: u64,
    pub handoffs: u64,
    pub preemptions: u64,
    pub rollbacks: u64,
}

pub struct Scheduler {
    settings: Settings,
    brake: Brake,
    ledger: Ledger,
    lines: lines::Lines,
    order: order::Order,
    claims: headroom::Claims,
    reserving: reservation::Reserving,
    preempting: preemption::Preempting,
    resizes: resize::Resizes,
    explained: explain::Explained,
    pass: pass::Pass,
    decisions: VecDeque<Decision>,
    totals: Totals,
}

impl Scheduler {
    pub fn new(settings: Settings) -> Self {
        Self {
            settings,
            brake: Brake::default(),
            ledger: Ledger::new(settings.policy),
            lines: Default::default(),
            order: Default::default(),
            claims: Default::default(),
            reserving: Default::default(),
            preempting: Default::default(),
            resizes: Default::default(),
            explained: Default::default(),
            pass: Default::default(),
            decisions: VecDeque::new(),
            totals: Totals::default(),
        }
    }

    pub fn ledger(&self) -> &Ledger {
        &self.ledger
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn poll_decision(&mut self) -> Option<Decision> {
        self.decisions.pop_front()
    }

    /// None: the node is gone. What ran there stays charged until it is released.
    pub fn set_node(&mut self, name: &Text, spec: Option<NodeSpec>) {
        self.ledger.observe_node(name, spec);
    }

    /// None: the queue is gone. What ran there stays charged, to it and to the queues that were above it.
    pub fn set_queue(&mut self, name: &Text, spec: Option<QueueSpec>) {
        for id in self.ledger.observe_queue(name, spec) {
            self.refile(id);
        }
    }

    pub fn set_namespace(&mut self, name: &Text, labels: Option<Labels>) {
        for id in self.ledger.observe_namespace(name.clone(), labels) {
            self.refile(id);
        }
    }

    /// How many members of a gang have ended and count toward its minimum.
    pub fn set_gang_done(&mut self, namespace: &Text, name: &Text, done: u32) {
        self.ledger.observe_gang_done(namespace, name, done);
    }

    pub fn set_brake(&mut self, brake: Brake) {
        if std::mem::replace(&mut self.brake, brake) != brake {
            self.pass.note_change();
        }
    }

    pub fn shape(&mut self, shape: Shape) -> KnownShape {
        self.ledger.know(shape)
    }

    pub fn ask(&mut self, ask: Ask, now: Time) -> ContainerId {
        let id = self.ledger.observe(ask, State::Waiting);
        self.lines.file(&self.ledger, id, now);
        id
    }

    /// Records a container that is on a node already, whether or not it fits.
    pub fn observe(&mut self, ask: Ask, node: &Text, since: Time) -> ContainerId {
        let node = self.ledger.name_node(node);
        let allocation = Allocation { node, since, life: Life::Running, volumes: Box::default() };
        self.ledger.observe(ask, State::Allocated(allocation))
    }

    /// Records new facts about a container. One that has no node yet gives up its reservation.
    pub fn update(&mut self, id: ContainerId, ask: Ask, now: Time) {
        if self.ledger.container(id).is_none_or(|container| container.ask == ask) {
            return;
        }
        self.unreserve(id, now);
        let since = self.unfile(id);
        self.ledger.observe_ask(id, ask);
        self.lines.file(&self.ledger, id, since.unwrap_or(now));
    }

    pub fn set_life(&mut self, id: ContainerId, life: Life) {
        if self.ledger.container(id).is_some() {
            self.ledger.observe_life(id, life);
        }
        if life != Life::Running {
            self.withdraw_increase(id);
        }
    }

    /// Withdraws an ask, or records that a container has ended. Doing it twice does no harm.
    pub fn release(&mut self, id: ContainerId) {
        self.forget_resize(id);
        self.unfile(id);
        self.ledger.release(id);
    }

    /// Checks a proposal against the ledger as it is now. If it holds, all of it happens and yields decisions.
    pub fn commit(&mut self, proposal: &Proposal, now: Time) -> Result<(), Refusal> {
        let former_nodes: smallvec::SmallVec<[_; 2]> = (proposal.0.iter())
            .filter_map(|operation| match *operation {
                Operation::Unreserve { ask, .. } => Some((ask, self.ledger.container(ask)?.state.node()?)),
                _ => None,
            })
            .collect();
        self.ledger.commit(proposal, now).inspect_err(|_| self.totals.refused_proposals += 1)?;
        for (ask, former) in former_nodes {
            let allocation = self.ledger[ask].allocation();
            self.totals.handoffs += u64::from(allocation.is_some_and(|allocation| allocation.node != former));
        }
        for &operation in &proposal.0 {
            self.carry_out(operation, now);
        }
        Ok(())
    }

    fn carry_out(&mut self, operation: Operation, now: Time) {
        let id = operation.container();
        let Some(container) = self.ledger.container(id) else { return };
        let increased = if let Kind::Increase { of } = container.ask.kind { Some(of) } else { None };
        self.refile(id);
        let decision = match (operation, increased) {
            (Operation::Allocate { .. }, Some(of)) => {
                self.grant_increase(of, now);
                Decision::Granted(of)
            }
            (Operation::Allocate { .. }, None) => {
                self.totals.placements += 1;
                Decision::Allocated(id)
            }
            (Operation::Reserve { .. } | Operation::Unreserve { .. }, _) => {
                self.reserving.watches.remove(id);
                Decision::Reservation(increased.unwrap_or(id))
            }
            (Operation::Evict { victim, claimant }, _) => {
                self.totals.preemptions += 1;
                self.withdraw_increase(victim);
                Decision::Evict { victim, claimant }
            }
        };
        self.decisions.push_back(decision);
    }

    /// Moves a waiting ask to the line that it now belongs in, if any.
    fn refile(&mut self, id: ContainerId) {
        if let Some(since) = self.lines.unfile(id) {
            self.lines.file(&self.ledger, id, since);
        }
        if self.ledger[id].state != State::Waiting {
            self.drop_claims(id);
        }
    }

    /// Returns since when it had waited.
    fn unfile(&mut self, id: ContainerId) -> Option<Time> {
        self.drop_claims(id);
        self.lines.unfile(id)
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self { policy: Policy::Pack, preemption_delay: Duration::from_secs(30) }
    }
}
