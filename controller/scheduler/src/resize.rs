//! Resize in place, with rollback.
//!
//! A container has a confirmed size, a granted size and at most one deadline. An increase is an ask for the
//! difference, pinned to the node. Once granted, it must be confirmed by the kubelet before the deadline, or the
//! container returns to its confirmed size. All the while it is charged the largest size that the kubelet may hold.
//!
//! The caller stores the [`ResizeRecord`] first, and only then sets the container's spec to the granted size.

use std::time::Duration;

use rustc_hash::FxHashMap;

use crate::{Arrival, Ask, ContainerId, Kind, Life, NodeAffinity, Resources, Scheduler, Shape, Tenant, Time};

/// All that must survive a restart. The sizes are of the one resizable part of a container.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ResizeRecord {
    pub confirmed: Resources,
    pub granted: Resources,
    /// The largest spec that the kubelet may have acted on.
    pub peak: Resources,
    pub deadline: Option<Time>,
    /// A target that failed. It is not tried again until another has been asked for.
    pub abandoned: Option<Resources>,
    pub rolling_back: bool,
}

/// What is known now. Do not report it while a change of the spec is unsettled.
#[derive(Clone, Debug, Default)]
pub struct ResizeFacts {
    pub desired: Resources,
    pub timeout: Duration,
    pub spec: Resources,
    /// What the kubelet reports as admitted, and as in force.
    pub allocated: Resources,
    pub actual: Resources,
    /// Whether the kubelet has seen the present spec and has nothing left to do about it.
    pub seen: bool,
    pub footprint: Footprint,
    /// What the stored record claims. A successor would act on that, so it stays charged until it is overwritten. It
    /// is not room in hand: an increase into it is asked for like any other.
    pub stored_claim: Resources,
}

/// How the size of the resizable part makes the size of the whole.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Footprint {
    /// What runs beside it.
    pub rest: Resources,
    /// What the whole needs anyway, while it starts.
    pub floor: Resources,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ResizeState {
    /// An increase waits for room.
    Pending,
    InProgress,
    Confirmed,
    RollingBack,
    RolledBack,
}

#[derive(Clone, Copy, Debug)]
pub struct ResizeView<'a> {
    pub record: &'a ResizeRecord,
    pub state: ResizeState,
    /// The ask for the difference, while it waits.
    pub increase: Option<ContainerId>,
    /// When to call [`Scheduler::resize`] again even if nothing has changed.
    pub due: Option<Time>,
}

#[derive(Default)]
pub(crate) struct Resizes {
    active: FxHashMap<ContainerId, Resize>,
    asked: u64,
}

struct Resize {
    record: ResizeRecord,
    facts: ResizeFacts,
    increase: Option<Increase>,
}

struct Increase {
    ask: ContainerId,
    target: Resources,
    gives_up: Time,
}

impl ResizeRecord {
    /// The room that is the container's by this record, whatever its kubelet reports.
    pub fn claim(&self) -> Resources {
        self.peak.max(&self.granted)
    }
}

impl Footprint {
    pub fn with(&self, size: &Resources) -> Resources {
        self.rest.plus(size).max(&self.floor)
    }
}

impl Scheduler {
    /// Takes a running container's resize one step on. `stored` counts only the first time, after a restart.
    pub fn resize(&mut self, id: ContainerId, facts: ResizeFacts, stored: Option<&ResizeRecord>, now: Time) {
        if self.ledger.container(id).is_none_or(|container| container.allocation().is_none()) {
            return;
        }
        let resize = self.resizes.active.entry(id).or_insert_with(|| Resize {
            record: stored.cloned().unwrap_or_else(|| ResizeRecord {
                confirmed: facts.spec.min(&facts.allocated),
                granted: facts.spec.clone(),
                ..ResizeRecord::default()
            }),
            facts: ResizeFacts::default(),
            increase: None,
        });
        resize.take_report(facts);
        self.totals.rollbacks += u64::from(resize.expire(now));
        let (charge, in_hand) = (resize.charge(), resize.in_hand());
        let wanted =
            resize.wanted().map(|target| (target.clone(), resize.facts.footprint.with(target).beyond(&in_hand)));
        let gives_up = resize.gives_up().unwrap_or(now + resize.facts.timeout);
        self.ledger.observe_size(id, Some(charge));

        match wanted.filter(|_| self.ledger[id].life() == Some(Life::Running)) {
            None => self.withdraw_increase(id),
            Some((_, difference)) if difference.is_empty() => self.grant_increase(id, now),
            Some((target, difference)) => {
                self.ask_for_increase(id, Increase { ask: id, target, gives_up }, difference, now)
            }
        }
    }

    /// The API server refused to set the spec to the granted size, so the grant is refunded.
    pub fn resize_refused(&mut self, id: ContainerId) {
        let Some(resize) = self.resizes.active.get_mut(&id) else { return };
        let record = &mut resize.record;
        let refused = std::mem::replace(&mut record.granted, resize.facts.spec.clone());
        if !std::mem::take(&mut record.rolling_back) {
            record.abandoned = Some(refused);
        }
        record.deadline = record.deadline.filter(|_| !record.granted.fits_in(&record.confirmed));
        self.ledger.observe_size(id, Some(resize.charge()));
    }

    pub fn resize_of(&self, id: ContainerId) -> Option<ResizeView<'_>> {
        let resize @ Resize { record, increase, .. } = self.resizes.active.get(&id)?;
        let state = match () {
            _ if record.rolling_back => ResizeState::RollingBack,
            _ if increase.is_some() => ResizeState::Pending,
            _ if !resize.is_settled() => ResizeState::InProgress,
            _ if record.abandoned.is_some() => ResizeState::RolledBack,
            _ => ResizeState::Confirmed,
        };
        let due = record.deadline.into_iter().chain(increase.as_ref().map(|increase| increase.gives_up)).min();
        Some(ResizeView { record, state, increase: increase.as_ref().map(|increase| increase.ask), due })
    }

    /// Stops managing a container's size. It is charged what its shape says again.
    pub fn forget_resize(&mut self, id: ContainerId) {
        self.withdraw_increase(id);
        if self.resizes.active.remove(&id).is_some() {
            self.ledger.observe_size(id, None);
        }
    }

    pub(crate) fn withdraw_increase(&mut self, id: ContainerId) {
        if let Some(increase) = self.resizes.active.get_mut(&id).and_then(|resize| resize.increase.take()) {
            self.release(increase.ask);
        }
    }

    pub(crate) fn grant_increase(&mut self, id: ContainerId, now: Time) {
        self.withdraw_increase(id);
        let Some(resize) = self.resizes.active.get_mut(&id) else { return };
        let (record, target) = (&mut resize.record, &resize.facts.desired);
        if target.fits_in(&record.confirmed) {
            record.deadline = None;
        } else if !target.fits_in(&record.granted) || record.deadline.is_none() {
            record.deadline = Some(now + resize.facts.timeout);
        }
        record.confirmed = record.confirmed.min(target);
        record.granted = target.clone();
        record.rolling_back = false;
        // The facts may be older than a write in flight, so only the next report may lower the charge.
        let charge = resize.charge().max(self.ledger[id].size());
        self.ledger.observe_size(id, Some(charge));
    }

    fn ask_for_increase(&mut self, id: ContainerId, increase: Increase, difference: Resources, now: Time) {
        let waiting = self.resizes.active[&id].increase.as_ref();
        if waiting.is_some_and(|old| old.target == increase.target && *self.ledger[old.ask].size() == difference) {
            return;
        }
        self.withdraw_increase(id);
        let (container, node) = (self.ledger[id].ask.clone(), self.ledger[id].state.node().expect("it is allocated"));
        let pinned = vec![NodeAffinity::named(self.ledger[node].name.clone())];
        self.resizes.asked += 1;
        let ask = Ask {
            shape: self.shape(Shape { resources: difference, node_affinity: pinned, ..Shape::default() }),
            tenant: container.tenant.map(|tenant| Tenant { gang: None, ..tenant }),
            arrival: Arrival { time: now.max(container.arrival.time), sequence: u64::MAX / 2 + self.resizes.asked },
            preempts_since: container.preempts_since.map(|_| now),
            kind: Kind::Increase { of: id },
            ..container
        };
        let ask = self.ask(ask, now);
        self.resizes.active.entry(id).and_modify(|resize| resize.increase = Some(Increase { ask, ..increase }));
    }
}

impl Resize {
    fn take_report(&mut self, facts: ResizeFacts) {
        let record = &mut self.record;
        let is_news = (&facts.allocated, &facts.actual) != (&self.facts.allocated, &self.facts.actual);
        if is_news && facts.allocated == facts.actual && record.deadline.is_some() {
            // An earlier increase may be confirmed while a later one is not.
            record.confirmed = record.confirmed.max(&facts.actual.min(&record.granted));
            record.deadline = record.deadline.filter(|_| !record.granted.fits_in(&record.confirmed));
        }
        record.peak = record.peak.max(&facts.spec);
        record.abandoned.take_if(|abandoned| *abandoned != facts.desired);
        self.facts = facts;
        if self.is_settled() {
            let (size, abandoned) = (self.record.granted.clone(), self.record.abandoned.take());
            self.record = ResizeRecord {
                confirmed: size.clone(),
                peak: size.clone(),
                granted: size,
                abandoned,
                ..Default::default()
            };
        }
    }

    fn is_settled(&self) -> bool {
        let facts = &self.facts;
        facts.seen
            && [&facts.spec, &facts.allocated, &facts.actual].into_iter().all(|size| *size == self.record.granted)
    }

    /// Gives up what is past its time. Returns whether a rollback began.
    fn expire(&mut self, now: Time) -> bool {
        if self.gives_up().is_some_and(|gives_up| gives_up <= now) {
            self.record.abandoned = Some(self.facts.desired.clone());
        }
        let record = &mut self.record;
        let has_expired = record.deadline.take_if(|deadline| *deadline <= now).is_some();
        if has_expired {
            if record.granted == self.facts.desired {
                record.abandoned = Some(record.granted.clone());
            }
            record.granted = record.granted.min(&record.confirmed);
            record.rolling_back = true;
        }
        has_expired
    }

    /// When the wait for room for the desired size ends.
    fn gives_up(&self) -> Option<Time> {
        self.increase
            .as_ref()
            .filter(|increase| increase.target == self.facts.desired)
            .map(|increase| increase.gives_up)
    }

    fn wanted(&self) -> Option<&Resources> {
        Some(&self.facts.desired).filter(|&desired| *desired != self.record.granted && self.record.abandoned.is_none())
    }

    fn charge(&self) -> Resources {
        self.in_hand().max(&self.facts.footprint.with(&self.facts.stored_claim))
    }

    fn in_hand(&self) -> Resources {
        let (record, facts) = (&self.record, &self.facts);
        facts.footprint.with(&record.claim().max(&facts.allocated).max(&facts.actual))
    }
}
