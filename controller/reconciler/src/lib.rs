//! Kubernetes objects in, API writes out. Like the scheduler, this crate does no I/O and reads no clock.
//!
//! Its caller feeds it with [`Reconciler::handle_event`] and [`Reconciler::handle_outcome`], calls
//! [`Reconciler::advance`] after those and at [`Reconciler::next_wakeup`], and makes the calls that
//! [`Reconciler::poll_write`] hands out.
//!
//! Each kind has a module with the same three steps. `see_*` reduces an object to facts. `refresh_*` brings the
//! scheduler into line with the facts. `plan_*` says what write, if any, would bring the object into line with the
//! scheduler. All three may be repeated without harm, and that is how every failure and restart is dealt with.

mod agenda;
pub mod api;
mod events;
mod lists;
mod names;
mod nodes;
mod outbox;
mod pod;
mod queues;
mod reasons;
mod request;
mod reservations;
mod selectors;
mod spacing;
mod status;
mod survey;
mod volumes;
mod waiting;

use std::{collections::VecDeque, time::Duration};

use serde_json::Value;
use tallyard_scheduler::{Decision, Scheduler, Text, Time};

use crate::{
    agenda::Agenda,
    api::{Action, Event, Outcome, Target, Write, WriteId},
    outbox::{Flight, Lane, Outbox, Subject},
};
pub use crate::{
    lists::Marks,
    names::{Names, rounded},
    queues::queue_spec,
    survey::Survey,
};

/// The scheduler runs only this far ahead of the writes, so that an ask that leads the order never waits for long
/// behind decisions that are already made.
const DECISIONS_AHEAD: usize = 128;
/// The least time between two writes of one object's status.
const STATUS_INTERVAL: Duration = Duration::from_millis(500);
/// How long the watch gets to show an object that was created, or its deletion, before the call is made again.
const WATCH_PATIENCE: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Settings {
    pub scheduler: tallyard_scheduler::Settings,
    /// How long a node may be silent before the pods that are being deleted there are refunded to their queues.
    pub node_expiry: Duration,
    pub creates_default_queue: bool,
    /// This replica's name, for Events.
    pub instance: String,
}

/// Something that happened, for metrics.
#[derive(Clone, Debug, PartialEq)]
pub enum Measure {
    /// From a pod's creation to its placement.
    Waited {
        queue: Text,
        time: Duration,
    },
    /// From a pod's deletion to the kubelet's word.
    Released(Duration),
    AssumedRelease,
}

pub struct Reconciler {
    settings: Settings,
    now: Time,
    scheduler: Scheduler,
    names: Names,
    lists: lists::Lists,
    agenda: Agenda,
    outbox: Outbox,
    pods: pod::Pods,
    requests: request::Requests,
    queues: queues::Queues,
    nodes: nodes::Nodes,
    reservations: reservations::Reservations,
    volumes: volumes::Volumes,
    waiting: waiting::Waiting,
    events: events::Events,
    measures: VecDeque<Measure>,
    has_more_to_decide: bool,
}

/// A write before it has its id.
struct Plan {
    target: Target,
    action: Action,
    body: Value,
}

impl Reconciler {
    pub fn new(settings: Settings) -> Self {
        Self {
            scheduler: Scheduler::new(settings.scheduler),
            settings,
            now: Time(0),
            names: Names::default(),
            lists: Default::default(),
            agenda: Agenda::default(),
            outbox: Outbox::default(),
            pods: Default::default(),
            requests: Default::default(),
            queues: Default::default(),
            nodes: Default::default(),
            reservations: Default::default(),
            volumes: Default::default(),
            waiting: Default::default(),
            events: Default::default(),
            measures: VecDeque::new(),
            has_more_to_decide: false,
        }
    }

    pub fn scheduler(&self) -> &Scheduler {
        &self.scheduler
    }

    pub fn names(&self) -> &Names {
        &self.names
    }

    pub fn handle_event(&mut self, event: Event, now: Time) {
        self.now = now;
        match event {
            Event::ListStarted(kind) => self.start_list(kind),
            Event::Seen(object) => self.see(object, true),
            Event::ListEnded(kind, version) => self.end_list(kind, version),
            Event::Deleted(object) => self.see_deleted(object),
        }
    }

    pub fn handle_outcome(&mut self, id: WriteId, outcome: Outcome, now: Time) {
        self.now = now;
        let pause = |flight: &Flight| match flight.action {
            Action::ReplaceStatus => STATUS_INTERVAL,
            Action::Create | Action::Delete if !matches!(flight.subject, Subject::Pod(_) | Subject::NewPod(..)) => {
                STATUS_INTERVAL
            }
            _ => Duration::ZERO,
        };
        let Some((flight, failures)) = self.outbox.land(id, &outcome, pause, now) else { return };
        if !matches!(outcome, Outcome::Done(_)) {
            tracing::debug!(target = ?flight.target, action = ?flight.action, ?outcome, "a write did not succeed");
        }
        match flight.subject {
            Subject::Pod(uid) => self.settle_pod(uid, &flight, &outcome, failures),
            Subject::NewPod(_, uid, index) => self.settle_new_pod(uid, index, &outcome),
            _ => {}
        }
        if let Outcome::Done(Some(object)) = outcome {
            self.see(object, false);
        }
    }

    /// Acts on all that has come in, and on the passing of time.
    pub fn advance(&mut self, now: Time) {
        self.now = now;
        self.activate_when_ready();
        self.note_changed_storage();
        self.refresh_due();
        self.has_more_to_decide = false;
        if self.lists.may_place() {
            let limit = DECISIONS_AHEAD.saturating_sub(self.outbox.promises_waiting());
            self.has_more_to_decide = self.scheduler.schedule(now, limit);
        } else if self.is_listed() {
            self.scheduler.tidy(now);
        }
        while let Some(decision) = self.scheduler.poll_decision() {
            self.carry_out(decision);
        }
        self.refresh_due();
        self.note_changed_figures();
        if self.is_active() {
            self.explain_waits();
        }
        self.names.sweep();
    }

    pub fn poll_write(&mut self, now: Time) -> Option<Write> {
        self.now = now;
        self.waiting.rest_after_step(now);
        while self.is_active() {
            let (subject, lane, unsettled) = self.outbox.next(now)?;
            let plan = match (unsettled, &subject) {
                (Some(target), _) => Some(Plan { target, action: Action::Read, body: Value::Null }),
                (_, Subject::Pod(uid)) => self.plan_pod(*uid, lane),
                (_, Subject::NewPod(_, uid, index)) => self.plan_new_pod(*uid, *index),
                (_, Subject::Request(uid)) => self.plan_request(*uid),
                (_, Subject::Queue(name)) => self.plan_queue(name),
                (_, Subject::Node(name)) => self.plan_node(name),
                (_, Subject::Reservation(uid)) => self.plan_reservation(*uid),
                (_, Subject::Event(number)) => self.events.take(*number),
            };
            let mut is_futile = |plan: &Plan| {
                plan.action == Action::ReplaceStatus && self.outbox.repeats(&subject, status::digest(&plan.body))
            };
            let Some(Plan { target, action, body }) = plan.into_iter().find(|plan| !is_futile(plan)) else {
                self.outbox.pass(&subject);
                continue;
            };
            let id = self.outbox.launch(subject, lane, action, target.clone(), now);
            return Some(Write { id, target, action, body });
        }
        None
    }

    pub fn poll_measure(&mut self) -> Option<Measure> {
        self.measures.pop_front()
    }

    /// When to call [`Self::advance`] and [`Self::poll_write`] if nothing comes in before. Ask after polling.
    pub fn next_wakeup(&self) -> Option<Time> {
        let has_room = self.outbox.promises_waiting() < DECISIONS_AHEAD;
        let deciding = (self.has_more_to_decide && has_room).then_some(self.now).or(self.scheduler.next_wakeup());
        let leading = [
            self.outbox.next_wakeup(),
            self.waiting.next_wakeup(&self.outbox),
            deciding.filter(|_| self.lists.may_place()),
        ];
        leading.into_iter().flatten().filter(|_| self.is_active()).chain(self.agenda.next_wakeup()).min()
    }

    fn refresh_due(&mut self) {
        for subject in self.agenda.take_due(self.now) {
            match subject {
                Subject::Pod(uid) => self.refresh_pod(uid),
                Subject::Request(uid) => self.refresh_request(uid),
                Subject::Node(name) => self.refresh_node(&name),
                Subject::NewPod(..) => self.outbox.want(subject, Lane::Promise),
                Subject::Queue(_) | Subject::Reservation(_) | Subject::Event(_) => {
                    self.outbox.want(subject, Lane::Status)
                }
            }
        }
    }

    fn carry_out(&mut self, decision: Decision) {
        match decision {
            Decision::Allocated(id) => self.start_binding(id),
            Decision::Evict { victim, claimant } => self.start_preempting(victim, claimant),
            Decision::Wanted(backlog) => self.hurry_request(backlog),
            Decision::Granted(id) => self.pods.uid_of(id).into_iter().for_each(|uid| self.refresh_pod(uid)),
            Decision::Reservation(id) => self.pods.uid_of(id).into_iter().for_each(|uid| self.note_reservation(uid)),
        }
    }

    fn note_changed_figures(&mut self) {
        for name in self.scheduler.take_changed_queues() {
            self.outbox.want(Subject::Queue(name), Lane::Status);
        }
        for name in self.scheduler.take_changed_nodes() {
            self.note_reservations_on(&name);
            self.outbox.want(Subject::Node(name), Lane::Status);
        }
    }

    fn measure(&mut self, measure: Measure) {
        if self.is_active() {
            self.measures.push_back(measure);
        }
    }
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            scheduler: Default::default(),
            node_expiry: Duration::from_secs(600),
            creates_default_queue: true,
            instance: "tallyard".into(),
        }
    }
}
