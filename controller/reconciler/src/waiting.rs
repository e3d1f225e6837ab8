//! Keeps the PodScheduled condition of each waiting pod true to its reason.
//!
//! The waiting pods are gone through in rounds, a few at a time, for as long as anything changes. With many of them
//! the rounds are further apart, and a message that differs only in its counts is rewritten less often.

use std::time::Duration;

use serde_json::json;
use tallyard_scheduler::{Set, Time};

use crate::{
    Plan, Reconciler,
    api::{self, Action, Uid},
    events::Severity,
    outbox::{Lane, Outbox, Subject},
    reasons::Reason,
    status::shortened,
};

/// A pod that is placed sooner than this costs one write.
const GRACE: Duration = Duration::from_millis(750);
/// The scheduler's explanations may be this much behind.
const LAG: Duration = Duration::from_secs(1);
const ROUND_INTERVAL: Duration = Duration::from_millis(250);
const ROUND_INTERVAL_PER_POD: Duration = Duration::from_micros(300);
const REWORDING_INTERVAL_PER_POD: Duration = Duration::from_millis(50);
/// A step of a round looks at this many nodes or pods, and then pauses.
const STEP_COST: u64 = 20_000;
const STEP_PAUSE: Duration = Duration::from_millis(50);
/// The pause is at least this many times as long as the step.
const REST_PER_STEP: u32 = 4;
const WRITES_AHEAD: usize = 16;

#[derive(Default)]
pub(crate) struct Waiting {
    /// Unbound pods, and those whose increase waits.
    pods: Set<Uid>,
    round: Vec<Uid>,
    next_step: Time,
    /// When the step began whose length is not known yet.
    stepped: Option<Time>,
    /// Rounds go on until one has started after this.
    unsettled_until: Option<Time>,
    epoch: u64,
}

impl Waiting {
    pub fn pods(&self) -> impl Iterator<Item = Uid> {
        self.pods.iter().copied()
    }

    pub fn set(&mut self, uid: Uid, waits: bool, now: Time) {
        if waits {
            self.pods.insert(uid);
            self.look_again(now + LAG);
        } else {
            self.pods.swap_remove(&uid);
        }
    }

    pub fn next_wakeup(&self, outbox: &Outbox) -> Option<Time> {
        let has_work = !self.round.is_empty() || (self.unsettled_until.is_some() && !self.pods.is_empty());
        (has_work && outbox.pod_status_waiting() < WRITES_AHEAD).then_some(self.next_step)
    }

    /// Call it with the first reading of the clock after a step. On a starved CPU, steps must not crowd out binds.
    pub fn rest_after_step(&mut self, now: Time) {
        if let Some(began) = self.stepped.take() {
            self.next_step = self.next_step.max(now + REST_PER_STEP * now.since(began).min(LAG));
        }
    }

    fn look_again(&mut self, time: Time) {
        self.unsettled_until = self.unsettled_until.max(Some(time));
    }
}

impl Reconciler {
    pub(crate) fn explain_waits(&mut self) {
        let (waiting, now) = (&mut self.waiting, self.now);
        if std::mem::replace(&mut waiting.epoch, self.scheduler.epoch()) != waiting.epoch {
            waiting.look_again(now + LAG);
        }
        if waiting.next_wakeup(&self.outbox).is_none_or(|time| now < time) {
            return;
        }
        waiting.stepped = Some(now);
        if waiting.round.is_empty() {
            waiting.unsettled_until.take_if(|until| *until <= now);
            waiting.round = waiting.pods.iter().rev().copied().collect();
        }
        let (cost_before, mut pods) = (self.scheduler.explaining_cost(), 0);
        while self.outbox.pod_status_waiting() < WRITES_AHEAD {
            let Some(uid) = self.waiting.round.pop() else { break };
            if self.new_reason(uid).is_some() {
                self.outbox.want(Subject::Pod(uid), Lane::Status);
            }
            self.note_resize_wait(uid);
            pods += 1;
            if 10 * pods + self.scheduler.explaining_cost() - cost_before > STEP_COST {
                self.waiting.next_step = now + STEP_PAUSE;
                break;
            }
        }
        if self.waiting.round.is_empty() {
            self.waiting.next_step = now + ROUND_INTERVAL.max(ROUND_INTERVAL_PER_POD * self.waiting.pods.len() as u32);
        }
    }

    pub(crate) fn plan_reason(&mut self, uid: Uid) -> Option<Plan> {
        let reason = self.new_reason(uid)?;
        Some(self.publish_reason(uid, &reason))
    }

    /// The version precondition keeps this from landing on a pod that has been bound since.
    pub(crate) fn publish_reason(&mut self, uid: Uid, reason: &Reason) -> Plan {
        let pod = &mut self.pods[uid];
        pod.explained = self.now;
        let mut condition = json!({
            "type": "PodScheduled",
            "status": "False",
            "reason": reason.word,
            "message": shortened(&reason.message),
            "observedGeneration": pod.facts.generation,
            "lastProbeTime": api::timestamp(self.now),
        });
        if pod.facts.said.is_none() {
            condition["lastTransitionTime"] = condition["lastProbeTime"].clone();
        }
        let plan = pod.write_if_unchanged(uid, Action::PatchStatus, json!({"status": {"conditions": [condition]}}));
        if pod.reported.replace(reason.word) != Some(reason.word)
            && pod.facts.said.as_ref().is_none_or(|(word, _)| **word != *reason.word)
        {
            self.report(uid, Severity::Warning, "FailedScheduling", &reason.message);
        }
        plan
    }

    /// The reason to write on a pod now, if it does not say so already.
    fn new_reason(&mut self, uid: Uid) -> Option<Reason> {
        let pod = self.pods.get(uid).filter(|pod| pod.waits() && !pod.facts.is_gated)?;
        let (first_due, last_written) = (pod.first_seen + GRACE, pod.explained);
        if self.now < first_due {
            self.waiting.look_again(first_due);
            return None;
        }
        let reason = match (pod.hindrance.as_deref(), pod.place.container()) {
            (Some(hindrance), _) => hindrance.clone(),
            (None, ask) => self.reason_for(ask?)?,
        };
        let Some((word, message)) = &self.pods[uid].facts.said else { return Some(reason) };
        if **word != *reason.word {
            return Some(reason);
        }
        if **message == *shortened(&reason.message) {
            return None;
        }
        let due = last_written + REWORDING_INTERVAL_PER_POD * self.waiting.pods.len() as u32;
        if self.now < due {
            self.waiting.look_again(due);
        }
        (self.now >= due).then_some(reason)
    }
}
