//! Which object is written next.
//!
//! The outbox holds subjects, not writes. A write is worked out only when its turn comes, from the state as it is
//! then, so changes coalesce. One write is in flight for a subject at a time.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    ops::Bound::{Excluded, Unbounded},
    time::Duration,
};

use rustc_hash::FxHashMap;
use tallyard_scheduler::{Text, Time};

use crate::{
    api::{Action, Outcome, Target, Uid, WriteId},
    spacing::Spacing,
};

/// Enough to keep an API server busy, and few enough for its fair queueing.
const PROMISES_IN_FLIGHT: usize = 48;
/// New pods have slots of their own, and one namespace, whose webhooks may hang, gets only some of them.
const CREATIONS_IN_FLIGHT: usize = 48;
const CREATIONS_IN_A_NAMESPACE: usize = 16;
const STATUS_IN_FLIGHT: usize = 4;
/// While the promises' lane is full, status goes this slowly. It never stops.
const STATUS_PAUSE_UNDER_LOAD: Duration = Duration::from_millis(100);
const REASONS_LINE: usize = 0;
const TIDYING_LINE: usize = 6;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Subject {
    Pod(Uid),
    /// The pod that a request in a namespace is to get for an index.
    NewPod(Text, Uid, u32),
    Request(Uid),
    Queue(Text),
    Node(Text),
    /// By the UID of the ask's pod.
    Reservation(Uid),
    Event(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Lane {
    /// Whatever a promise rests on.
    Promise,
    Status,
    /// The finalizer of a pod that no one has deleted yet. It has one of the turns of status.
    Tidying,
}

/// What a write was for, as far as its action does not say.
#[derive(Clone, Debug)]
pub(crate) struct Flight {
    pub subject: Subject,
    pub action: Action,
    pub target: Target,
    lane: Lane,
}

#[derive(Default)]
pub(crate) struct Outbox {
    entries: FxHashMap<Subject, Entry>,
    /// A standby writes nothing, so it lists nothing.
    is_open: bool,
    promises: VecDeque<Subject>,
    /// The namespaces with new pods to create, served in turn.
    creations: BTreeMap<Text, VecDeque<Subject>>,
    last_creator: Text,
    creating: FxHashMap<Text, usize>,
    /// One line for each kind of subject, served in turn, so that thousands of nodes do not hold up one queue.
    status: [VecDeque<Subject>; 7],
    /// A line's turn ends with a write, and not with a subject that needed none.
    status_turn: usize,
    status_not_before: Time,
    reasons: Spacing,
    resting: BTreeSet<(Time, Subject)>,
    flights: FxHashMap<WriteId, Flight>,
    in_flight: [usize; 2],
    sent: u64,
}

#[derive(Default)]
struct Entry {
    wanted: Option<Lane>,
    /// In flight, or resting after a write.
    is_busy: bool,
    rests_until: Option<Time>,
    failures: u32,
    /// A write to this object went unanswered or met a newer version.
    to_read: Option<Target>,
    last_status: Option<u64>,
}

impl Outbox {
    pub fn open(&mut self) {
        self.is_open = true;
    }

    pub fn want(&mut self, subject: Subject, lane: Lane) {
        if !self.is_open {
            return;
        }
        let entry = self.entries.entry(subject.clone()).or_default();
        if entry.wanted.is_some_and(|wanted| wanted <= lane) {
            return;
        }
        entry.wanted = Some(lane);
        // A pause that only spaces status out does not hold up a promise.
        if let Some(until) = entry.rests_until.take_if(|_| lane == Lane::Promise && entry.failures == 0) {
            self.resting.remove(&(until, subject.clone()));
            entry.is_busy = false;
        }
        if !entry.is_busy {
            self.line(&subject, lane).push_back(subject);
        }
    }

    /// The next subject to work out a write for, and the object to read first if its last write is unsettled.
    pub fn next(&mut self, now: Time) -> Option<(Subject, Lane, Option<Target>)> {
        self.end_rests(now);
        loop {
            let (subject, lane) = self.pop(now)?;
            let Some(entry) =
                self.entries.get_mut(&subject).filter(|entry| !entry.is_busy && entry.wanted == Some(lane))
            else {
                continue;
            };
            entry.wanted = None;
            return Some((subject, lane, entry.to_read.take()));
        }
    }

    /// Whether this very status has just been written over this very version. Then the API server has dropped a part of
    /// it, as when the CRD is older than the controller, and would do so again.
    pub fn repeats(&mut self, subject: &Subject, digest: u64) -> bool {
        let entry = self.entries.entry(subject.clone()).or_default();
        entry.last_status.replace(digest) == Some(digest) && entry.failures == 0
    }

    /// The subject needed no write.
    pub fn pass(&mut self, subject: &Subject) {
        if self.entries.get(subject).is_some_and(|entry| entry.wanted.is_none()) {
            self.entries.remove(subject);
        }
    }

    pub fn launch(&mut self, subject: Subject, lane: Lane, action: Action, target: Target, now: Time) -> WriteId {
        self.entries.entry(subject.clone()).or_default().is_busy = true;
        *self.slots(&subject, lane) += 1;
        if lane == Lane::Promise {
            self.reasons.note_promise(now);
        } else {
            let line = status_line(&subject, lane);
            if line == REASONS_LINE {
                self.reasons.note_reason(now);
            }
            self.status_turn = (line + 1) % self.status.len();
            if self.is_under_load() {
                self.status_not_before = now + STATUS_PAUSE_UNDER_LOAD;
            }
        }
        self.sent += 1;
        self.flights.insert(WriteId(self.sent), Flight { subject, action, target, lane });
        WriteId(self.sent)
    }

    /// Ends a flight. Its subject gets another turn, after `pause` if all went well and after a backoff if not.
    /// Returns the flight and how many of the subject's writes have failed in a row.
    pub fn land(
        &mut self,
        id: WriteId,
        outcome: &Outcome,
        pause: impl Fn(&Flight) -> Duration,
        now: Time,
    ) -> Option<(Flight, u32)> {
        let flight = self.flights.remove(&id)?;
        *self.slots(&flight.subject, flight.lane) -= 1;
        self.creating.retain(|_, in_flight| *in_flight > 0);
        let entry = self.entries.entry(flight.subject.clone()).or_default();
        let is_unsettled = match outcome {
            Outcome::Refused { code, .. } => *code == 409 || (flight.action == Action::Read && *code != 404),
            other => matches!(other, Outcome::Unanswered),
        };
        // Creating again is how a create is settled.
        entry.to_read =
            (is_unsettled && !matches!(flight.action, Action::Create | Action::Report)).then(|| flight.target.clone());
        let rest = match outcome {
            Outcome::Done(_) if flight.action == Action::Read => Duration::ZERO,
            Outcome::Done(_) => {
                entry.failures = 0;
                pause(&flight)
            }
            _ => {
                entry.failures += 1;
                let is_first_conflict = entry.failures == 1 && entry.to_read.is_some();
                let backoff = FIRST_BACKOFF.saturating_mul(1 << (entry.failures - 1).min(16)).min(LONGEST_BACKOFF);
                if is_first_conflict { Duration::ZERO } else { backoff }
            }
        };
        let failures = entry.failures;
        let again = if matches!(outcome, Outcome::Done(_)) && !rest.is_zero() { Lane::Status } else { flight.lane };
        entry.wanted = Some(entry.wanted.map_or(again, |wanted| wanted.min(again)));
        let is_urgent = failures == 0 && entry.wanted == Some(Lane::Promise);
        let until = if is_urgent { now } else { now + rest };
        entry.rests_until = Some(until);
        self.resting.insert((until, flight.subject.clone()));
        Some((flight, failures))
    }

    pub fn next_wakeup(&self) -> Option<Time> {
        let status = self.status_lines_in_turn().map(|(_, due)| due).min().filter(|_| self.has_room_for_status());
        self.resting.first().map(|&(until, _)| until).into_iter().chain(status).min()
    }

    pub fn promises_waiting(&self) -> usize {
        self.promises.len()
    }

    pub fn pod_status_waiting(&self) -> usize {
        self.status[REASONS_LINE].len()
    }

    pub fn in_flight(&self) -> usize {
        self.flights.len()
    }

    fn slots(&mut self, subject: &Subject, lane: Lane) -> &mut usize {
        match subject {
            Subject::NewPod(namespace, ..) => self.creating.entry(namespace.clone()).or_default(),
            _ => &mut self.in_flight[lane.min(Lane::Status) as usize],
        }
    }

    fn pop_creation(&mut self) -> Option<Subject> {
        if self.creating.values().sum::<usize>() >= CREATIONS_IN_FLIGHT {
            return None;
        }
        let after = self.creations.range::<Text, _>((Excluded(&self.last_creator), Unbounded));
        let mut in_turn = after.chain(&self.creations).map(|(namespace, _)| namespace);
        let has_slot =
            |namespace: &&Text| self.creating.get(*namespace).is_none_or(|&used| used < CREATIONS_IN_A_NAMESPACE);
        self.last_creator = in_turn.find(has_slot)?.clone();
        let line = self.creations.get_mut(&self.last_creator)?;
        let subject = line.pop_front();
        if line.is_empty() {
            self.creations.remove(&self.last_creator);
        }
        subject
    }

    fn is_under_load(&self) -> bool {
        self.in_flight[Lane::Promise as usize] + self.creating.values().sum::<usize>() >= PROMISES_IN_FLIGHT / 2
    }

    fn has_room_for_status(&self) -> bool {
        self.in_flight[Lane::Status as usize] < STATUS_IN_FLIGHT
    }

    fn pop(&mut self, now: Time) -> Option<(Subject, Lane)> {
        if self.in_flight[Lane::Promise as usize] < PROMISES_IN_FLIGHT
            && let Some(subject) = self.promises.pop_front()
        {
            return Some((subject, Lane::Promise));
        }
        if let Some(subject) = self.pop_creation() {
            return Some((subject, Lane::Promise));
        }
        if !self.has_room_for_status() {
            return None;
        }
        let (line, _) = self.status_lines_in_turn().find(|&(_, due)| due <= now)?;
        self.status_turn = line;
        let lane = if self.status_turn == TIDYING_LINE { Lane::Tidying } else { Lane::Status };
        Some((self.status[self.status_turn].pop_front()?, lane))
    }

    /// Those that are not empty, each with the time from which it may write.
    fn status_lines_in_turn(&self) -> impl Iterator<Item = (usize, Time)> {
        let in_turn = (0..self.status.len()).map(|ahead| (self.status_turn + ahead) % self.status.len());
        in_turn.filter(|&line| !self.status[line].is_empty()).map(|line| match line {
            REASONS_LINE => (line, self.status_not_before.max(self.reasons.not_before())),
            _ => (line, self.status_not_before),
        })
    }

    fn end_rests(&mut self, now: Time) {
        while self.resting.first().is_some_and(|&(until, _)| until <= now) {
            let Some((_, subject)) = self.resting.pop_first() else { break };
            let entry = self.entries.entry(subject.clone()).or_default();
            (entry.is_busy, entry.rests_until) = (false, None);
            let lane = *entry.wanted.get_or_insert(Lane::Status);
            self.line(&subject, lane).push_back(subject);
        }
    }

    fn line(&mut self, subject: &Subject, lane: Lane) -> &mut VecDeque<Subject> {
        match (lane, subject) {
            (_, Subject::NewPod(namespace, ..)) => self.creations.entry(namespace.clone()).or_default(),
            (Lane::Promise, _) => &mut self.promises,
            _ => &mut self.status[status_line(subject, lane)],
        }
    }
}

fn status_line(subject: &Subject, lane: Lane) -> usize {
    match subject {
        _ if lane == Lane::Tidying => TIDYING_LINE,
        Subject::Pod(_) | Subject::NewPod(..) => REASONS_LINE,
        Subject::Request(_) => 1,
        Subject::Queue(_) => 2,
        Subject::Node(_) => 3,
        Subject::Reservation(_) => 4,
        Subject::Event(_) => 5,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::Kind;

    fn launch(outbox: &mut Outbox, subject: Subject, lane: Lane, now: Time) -> WriteId {
        let target = Target { kind: Kind::Pod, namespace: "".into(), name: "".into() };
        outbox.launch(subject, lane, Action::Patch, target, now)
    }

    #[test]
    fn every_kind_of_status_keeps_moving_behind_endless_bindings_and_thousands_of_nodes() {
        let mut outbox = Outbox::default();
        outbox.open();
        let others = [
            Subject::Queue("default".into()),
            Subject::Request(Uid::from_u128(1)),
            Subject::Reservation(Uid::from_u128(1)),
        ];
        (0..5_000).for_each(|number| outbox.want(Subject::Node(number.to_string().into()), Lane::Status));
        (0..100_000).for_each(|number| outbox.want(Subject::Pod(Uid::from_u128(number)), Lane::Promise));
        for second in 0..5 {
            others.iter().for_each(|subject| outbox.want(subject.clone(), Lane::Status));
            let mut written = Vec::new();
            // Every write is answered after 10 ms.
            for now in (0..100).map(|step| Time(second * 1_000 + step * 10)) {
                let mut flights = Vec::new();
                while let Some((subject, lane, _)) = outbox.next(now) {
                    written.extend((lane == Lane::Status).then(|| subject.clone()));
                    flights.push(launch(&mut outbox, subject, lane, now));
                }
                assert!(flights.len() >= PROMISES_IN_FLIGHT);
                flights.into_iter().for_each(|id| drop(outbox.land(id, &Outcome::Done(None), |_| Duration::ZERO, now)));
            }
            assert!(others.iter().all(|subject| written.contains(subject)), "{written:?}");
            assert!(written.iter().any(|subject| matches!(subject, Subject::Node(_))));
            assert_eq!(written.len(), 10);
        }
    }

    #[test]
    fn a_kind_keeps_its_turn_until_one_of_its_subjects_needs_a_write() {
        let mut outbox = Outbox::default();
        outbox.open();
        (0..1_000).for_each(|number| outbox.want(Subject::Node(number.to_string().into()), Lane::Status));
        (0..1_000).for_each(|number| outbox.want(Subject::Event(number), Lane::Status));
        let changed = Subject::Node("changed".into());
        outbox.want(changed.clone(), Lane::Status);
        let mut written = Vec::new();
        while let Some((subject, lane, _)) = outbox.next(Time(0)) {
            if matches!(subject, Subject::Node(_)) && subject != changed {
                outbox.pass(&subject);
            } else {
                launch(&mut outbox, subject.clone(), lane, Time(0));
                written.push(subject);
            }
        }
        assert_eq!(written[..2], [changed, Subject::Event(0)]);
    }

    #[test]
    fn reasons_are_spaced_out_only_between_bindings_and_however_many_wait_by_two_seconds_at_most() {
        for (reasons, is_placing, milliseconds) in [(60, false, 0), (60, true, 1_180), (10_000, true, 2_000)] {
            let mut outbox = Outbox::default();
            outbox.open();
            (1..=reasons).for_each(|number| outbox.want(Subject::Pod(Uid::from_u128(number)), Lane::Status));
            let mut now = Time(1_000);
            loop {
                if is_placing {
                    outbox.want(Subject::Pod(Uid::from_u128(0)), Lane::Promise);
                }
                while let Some((subject, lane, _)) = outbox.next(now) {
                    let id = launch(&mut outbox, subject, lane, now);
                    outbox.land(id, &Outcome::Done(None), |_| Duration::from_secs(60), now);
                }
                if outbox.pod_status_waiting() == 0 {
                    break;
                }
                now = outbox.next_wakeup().unwrap();
            }
            assert_eq!(now, Time(1_000 + milliseconds), "{reasons} reasons");
        }
    }
}
