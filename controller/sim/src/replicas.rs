//! The controller's replicas: each a real [`Reconciler`] with watches of its own, taking over as the operator does.

use std::{collections::VecDeque, rc::Rc};

use tallyard_reconciler::{
    Marks, Reconciler,
    api::{Event, Kind, Outcome, Version, Write},
};
use tallyard_scheduler::{Time, Totals};

use crate::{
    Cluster, Milliseconds, SECOND,
    calls::WRITE_DEADLINE,
    check::Knowledge,
    cluster::{Step, trace},
    counters::Path,
    server::{Change, Stored},
};

// The operator's timing.
const LEASE_DURATION: Milliseconds = 12 * SECOND;
const RENEW_DEADLINE: Milliseconds = 7 * SECOND;
const RENEW_INTERVAL: Milliseconds = SECOND;
const POLL_INTERVAL: Milliseconds = 400;
const CATCH_UP: Milliseconds = 500;
const WIND_DOWN: Milliseconds = SECOND;

const USUAL_LAG: Milliseconds = 30;

#[derive(Default)]
pub(crate) struct Replicas {
    /// None: it has ended.
    all: Vec<Option<Box<Replica>>>,
    holder: Option<usize>,
    /// Set while the Lease is to be had, with the marks that were left in it.
    vacancy: Option<Option<Marks>>,
    term: u32,
    /// How far the clock of a replica that starts now is ahead of the true one. It then runs on without a step.
    pub skew: i64,
    /// Inputs that have been sent and not taken in.
    pub under_way: usize,
}

pub(crate) struct Replica {
    pub reconciler: Reconciler,
    pub knowledge: Knowledge,
    phase: Phase,
    skew: i64,
    watches: [Watch; Kind::ALL.len()],
    inbox: VecDeque<Input>,
    will_act: bool,
    wakes_at: Option<Milliseconds>,
    frozen_until: Milliseconds,
    counted: Totals,
}

enum Phase {
    Standby,
    CatchingUp { marks: Marks, until: Milliseconds },
    Leading,
    Stopping { until: Milliseconds },
}

#[derive(Clone, Copy, Default)]
struct Watch {
    /// Rises when the watch is started anew. What an earlier stream still has to say is dropped.
    stream: u32,
    is_open: bool,
    /// When the last event that was sent arrives. None overtakes it.
    clear_at: Milliseconds,
}

pub(crate) enum Input {
    Watched(Kind, u32, Watched),
    Answer(Rc<Write>, Outcome),
}

pub(crate) enum Watched {
    ListStarted,
    Listed(Rc<Stored>),
    /// With the version that the list is of.
    ListEnded(u64),
    Changed(Rc<Stored>),
    Deleted(Rc<Stored>),
}

impl Replicas {
    /// The leader, once it has rebuilt its ledger.
    pub fn active(&self) -> Option<&Replica> {
        self.all[self.holder?].as_deref().filter(|replica| replica.reconciler.is_active())
    }

    pub fn get_mut(&mut self, number: usize) -> Option<&mut Replica> {
        self.all[number].as_deref_mut()
    }

    /// Those that run and have not been told to stop.
    pub fn serving(&self) -> Vec<usize> {
        let serves = |replica: &Replica| !matches!(replica.phase, Phase::Stopping { .. });
        (0..self.all.len()).filter(|&number| self.all[number].as_deref().is_some_and(serves)).collect()
    }
}

impl Replica {
    /// Whether it leads, and has been told all that has happened.
    pub fn is_in_touch(&self) -> bool {
        matches!(self.phase, Phase::Leading) && self.inbox.is_empty() && self.watches.iter().all(|watch| watch.is_open)
    }
}

impl Cluster {
    pub fn start_replica(&mut self) {
        let number = self.replicas.all.len();
        trace!(self, "replica {number} starts, its clock {} ms ahead", self.replicas.skew);
        self.replicas.all.push(Some(Box::new(Replica {
            reconciler: Reconciler::new(self.settings.clone()),
            knowledge: Knowledge::default(),
            phase: Phase::Standby,
            skew: self.replicas.skew,
            watches: Default::default(),
            inbox: VecDeque::new(),
            will_act: false,
            wakes_at: None,
            frozen_until: 0,
            counted: Totals::default(),
        })));
        Kind::ALL.iter().for_each(|&kind| self.start_list(number, kind, 0));
        if let Some(marks) = self.replicas.vacancy.take().or((number == 0).then_some(None)) {
            self.elect(marks);
        }
    }

    /// The replica that holds the Lease.
    pub fn leader(&self) -> Option<usize> {
        self.replicas.holder
    }

    pub fn crash(&mut self, number: usize) {
        let since_renewal = self.within(0..RENEW_INTERVAL);
        self.end_replica(number, LEASE_DURATION - since_renewal + WRITE_DEADLINE, None);
    }

    pub fn crash_all(&mut self) {
        self.replicas.serving().into_iter().for_each(|number| self.crash(number));
    }

    pub fn stop_cleanly(&mut self, number: usize) {
        trace!(self, "replica {number} is told to stop");
        if let Some(replica) = self.replicas.get_mut(number) {
            replica.phase = Phase::Stopping { until: self.now + WIND_DOWN };
            self.prompt(number);
        }
    }

    /// Holds back what one watch says from now on, for a while.
    pub fn stall_watch(&mut self, number: usize, kind: Kind, span: Milliseconds) {
        trace!(self, "replica {number} hears nothing of {kind:?} for {span} ms");
        if let Some(replica) = self.replicas.get_mut(number) {
            let watch = &mut replica.watches[kind as usize];
            watch.clear_at = watch.clear_at.max(self.now + span);
        }
    }

    /// A watch misses all that happens for a while, and then lists anew.
    pub fn break_watch(&mut self, number: usize, kind: Kind, span: Milliseconds) {
        trace!(self, "replica {number} loses its watch of {kind:?} for {span} ms");
        let watch = self.replicas.get_mut(number).map(|replica| &mut replica.watches[kind as usize]);
        if let Some(watch) = watch.filter(|watch| watch.is_open) {
            watch.is_open = false;
            let (delay, stream) = (span.max(watch.clear_at.saturating_sub(self.now)), watch.stream);
            self.after(delay, Step::StartList(number, kind, stream));
        }
    }

    /// A leader that wakes too late to renew its Lease writes nothing more.
    pub(crate) fn freeze(&mut self, number: usize, span: Milliseconds) {
        trace!(self, "replica {number} is frozen for {span} ms");
        let Some(replica) = self.replicas.all[number].as_mut().filter(|replica| replica.frozen_until <= self.now)
        else {
            return;
        };
        replica.frozen_until = self.now + span;
        self.distrust_lulls_for(span);
        if self.replicas.holder == Some(number) && span + RENEW_INTERVAL >= RENEW_DEADLINE {
            self.crash(number);
        }
    }

    pub(crate) fn elect(&mut self, marks: Option<Marks>) {
        let mut standbys = self.replicas.serving();
        standbys.retain(|&number| {
            self.replicas.all[number].as_ref().is_some_and(|one| matches!(one.phase, Phase::Standby))
        });
        if standbys.is_empty() {
            self.replicas.vacancy = Some(marks);
            return;
        }
        let number = self.pick(&standbys);
        (self.replicas.holder, self.replicas.term) = (Some(number), self.replicas.term + 1);
        match (marks, self.replicas.get_mut(number)) {
            (Some(marks), Some(replica)) => replica.phase = Phase::CatchingUp { marks, until: self.now + CATCH_UP },
            _ => self.lead(number, Kind::ALL),
        }
        self.prompt(number);
    }

    pub(crate) fn tell_replicas(&mut self, Change { stored, is_deletion }: &Change) {
        let kind = stored.object.kind();
        for number in 0..self.replicas.all.len() {
            if self.replicas.get_mut(number).is_some_and(|replica| replica.watches[kind as usize].is_open) {
                let event = if *is_deletion { Watched::Deleted } else { Watched::Changed };
                self.send_event(number, kind, event(stored.clone()));
            }
        }
    }

    pub(crate) fn start_list(&mut self, number: usize, kind: Kind, stream: u32) {
        if self.replicas.get_mut(number).is_some_and(|replica| replica.watches[kind as usize].stream == stream) {
            self.send_event(number, kind, Watched::ListStarted);
            let delay = self.within(1..10 * USUAL_LAG);
            self.after(delay, Step::List(number, kind, stream));
        }
    }

    pub(crate) fn list(&mut self, number: usize, kind: Kind, stream: u32) {
        let watch = self.replicas.get_mut(number).map(|replica| &mut replica.watches[kind as usize]);
        let Some(watch) = watch.filter(|watch| watch.stream == stream) else { return };
        watch.is_open = true;
        for stored in self.server.list(kind).map(|(_, stored)| stored.clone()).collect::<Vec<_>>() {
            self.send_event(number, kind, Watched::Listed(stored));
        }
        self.send_event(number, kind, Watched::ListEnded(self.server.version()));
    }

    pub(crate) fn send(&mut self, number: usize, delay: Milliseconds, input: Input) {
        self.replicas.under_way += 1;
        self.after(delay, Step::Deliver(number, input));
    }

    pub(crate) fn deliver(&mut self, number: usize, input: Input) {
        self.replicas.under_way -= 1;
        if let Some(replica) = self.replicas.get_mut(number) {
            replica.inbox.push_back(input);
            self.prompt(number);
        }
    }

    pub(crate) fn wake(&mut self, number: usize) {
        let now = self.now;
        if self.replicas.get_mut(number).is_some_and(|replica| replica.wakes_at.take_if(|time| *time <= now).is_some())
        {
            self.prompt(number);
        }
    }

    /// One turn of the operator's control loop.
    pub(crate) fn act(&mut self, number: usize) {
        let true_now = self.now;
        let Some(replica) = self.replicas.get_mut(number) else { return };
        if let Some(left) = replica.frozen_until.checked_sub(true_now).filter(|&left| left > 0) {
            return self.after(left, Step::Act(number));
        }
        replica.will_act = false;
        let (now, has_input) = (Time(true_now.saturating_add_signed(replica.skew)), !replica.inbox.is_empty());
        replica.take_in(now);
        let (mut deadline, reconciler) = (None, &replica.reconciler);
        match &replica.phase {
            Phase::CatchingUp { marks, until } => match reconciler.behind(marks) {
                behind if behind.is_empty() || true_now >= *until => self.lead(number, &behind),
                _ => deadline = Some(*until),
            },
            &Phase::Stopping { until } => {
                let marks = reconciler.marks();
                if marks.is_none() && true_now < until {
                    return self.wake_at(number, until);
                }
                let marks = marks.filter(|_| reconciler.is_active());
                let wait = if marks.is_some() { 0 } else { WRITE_DEADLINE } + self.within(1..POLL_INTERVAL);
                return self.end_replica(number, wait, marks);
            }
            Phase::Standby | Phase::Leading => {}
        }
        if has_input {
            self.note_activity();
        }
        self.advance(number, now);
        while let Some(write) = self.replicas.get_mut(number).and_then(|replica| replica.reconciler.poll_write(now)) {
            self.make_call(number, write);
        }
        let Some(replica) = self.replicas.get_mut(number) else { return };
        replica.knowledge.end_turn();
        while replica.reconciler.poll_measure().is_some() {}
        let wakeup = replica.reconciler.next_wakeup().map(|time| true_now + time.0.saturating_sub(now.0).max(1));
        wakeup.into_iter().chain(deadline).min().into_iter().for_each(|time| self.wake_at(number, time));
    }

    fn advance(&mut self, number: usize, now: Time) {
        let Some(replica) = &mut self.replicas.all[number] else { return };
        let was_active = replica.reconciler.is_active();
        replica.reconciler.advance(now);
        let totals = replica.reconciler.scheduler().totals();
        let before = std::mem::replace(&mut replica.counted, totals);
        self.counters.add(Path::Handoff, totals.handoffs - before.handoffs);
        self.counters.add(Path::Preemption, totals.preemptions - before.preemptions);
        self.counters.add(Path::Rollback, totals.rollbacks - before.rollbacks);
        if !was_active && replica.reconciler.is_active() {
            let restored = replica.knowledge.take_over(&self.checker);
            self.counters.add(Path::HoldRestored, restored);
            trace!(self, "replica {number} has rebuilt its ledger");
            self.note_activity();
        }
    }

    fn lead(&mut self, number: usize, lists_anew: &[Kind]) {
        trace!(self, "replica {number} leads; lists anew: {lists_anew:?}");
        self.counters.reach(if lists_anew.is_empty() { Path::TakeoverByMarks } else { Path::TakeoverByRelist });
        let Some(replica) = &mut self.replicas.all[number] else { return };
        let now = Time(self.now.saturating_add_signed(replica.skew));
        replica.phase = Phase::Leading;
        replica.knowledge.win_lease(&self.checker);
        replica.reconciler.lead(self.replicas.term);
        for &kind in lists_anew {
            let Some(replica) = self.replicas.get_mut(number) else { return };
            let stream = replica.watches[kind as usize].stream + 1;
            replica.watches[kind as usize] = Watch { stream, ..Watch::default() };
            replica.reconciler.handle_event(Event::ListStarted(kind), now);
            self.start_list(number, kind, stream);
        }
    }

    fn end_replica(&mut self, number: usize, until_a_successor_leads: Milliseconds, marks: Option<Marks>) {
        trace!(self, "replica {number} ends with marks {marks:?}");
        self.replicas.all[number] = None;
        if self.replicas.holder.take_if(|holder| *holder == number).is_some() {
            self.after(until_a_successor_leads, Step::Elect(marks));
        }
    }

    fn send_event(&mut self, number: usize, kind: Kind, event: Watched) {
        let arrival = self.now + self.within(1..USUAL_LAG);
        let Some(replica) = self.replicas.get_mut(number) else { return };
        let watch = &mut replica.watches[kind as usize];
        watch.clear_at = watch.clear_at.max(arrival);
        let Watch { stream, clear_at, .. } = *watch;
        self.send(number, clear_at - self.now, Input::Watched(kind, stream, event));
    }

    /// What arrives in the same millisecond is taken in as one batch.
    fn prompt(&mut self, number: usize) {
        if self.replicas.get_mut(number).is_some_and(|replica| !std::mem::replace(&mut replica.will_act, true)) {
            self.after(0, Step::Act(number));
        }
    }

    fn wake_at(&mut self, number: usize, time: Milliseconds) {
        let replica = self.replicas.get_mut(number).filter(|replica| replica.wakes_at.is_none_or(|set| time < set));
        if let Some(replica) = replica {
            replica.wakes_at = Some(time);
            self.after(time - self.now, Step::Wake(number));
        }
    }
}

impl Replica {
    fn take_in(&mut self, now: Time) {
        while let Some(input) = self.inbox.pop_front() {
            match input {
                Input::Watched(kind, stream, _) if stream != self.watches[kind as usize].stream => {}
                Input::Watched(kind, _, watched) => {
                    self.knowledge.hear(kind, &watched);
                    let event = match watched {
                        Watched::ListStarted => Event::ListStarted(kind),
                        Watched::Listed(stored) | Watched::Changed(stored) => Event::Seen(stored.object.clone()),
                        Watched::ListEnded(version) => Event::ListEnded(kind, Version(version.into())),
                        Watched::Deleted(stored) => Event::Deleted(stored.object.clone()),
                    };
                    self.reconciler.handle_event(event, now);
                }
                Input::Answer(write, outcome) => {
                    self.knowledge.hear_answer(&write, &outcome);
                    self.reconciler.handle_outcome(write.id, outcome, now);
                }
            }
        }
    }
}
