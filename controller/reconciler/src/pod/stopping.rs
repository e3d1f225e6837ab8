//! Stopping pods: for a guarantee, for a drain, or because their request no longer wants them.
//!
//! A request's pod gets its cause as an annotation first. A victim may exit with 0, and must be asked for again.

use std::time::Duration;

use serde_json::json;
use tallyard_crds::keys;
use tallyard_scheduler::{ContainerId, Time};

use super::Pod;
use crate::{
    Measure, Plan, Reconciler,
    api::{Action, Outcome, Uid},
    events::Severity,
};

/// How long a pod whose eviction was refused is left out of the search for victims.
const SPARED_FOR: Duration = Duration::from_secs(30);
const EVICTION_ATTEMPTS: u32 = 3;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Cause {
    Preempted,
    Drained,
    /// Its request was scaled down, edited or deleted.
    Withdrawn,
}

pub(crate) struct Stop {
    pub cause: Cause,
    /// For the Event, once it has been evicted.
    note: Option<String>,
    /// Whether its last write was an Eviction that did not succeed.
    pub is_held_up: bool,
}

impl Stop {
    fn new(cause: Cause, note: Option<String>) -> Box<Self> {
        Box::new(Self { cause, note, is_held_up: false })
    }
}

impl Pod {
    fn may_run(&self) -> bool {
        self.facts.node.is_some() || self.may_be_bound()
    }
}

impl Reconciler {
    pub(crate) fn start_preempting(&mut self, victim: ContainerId, claimant: ContainerId) {
        let ledger = self.scheduler.ledger();
        let (Some(uid), Some(claimed)) = (self.pods.uid_of(victim), ledger.container(claimant)) else { return };
        let queue = |id: ContainerId| ledger[id].queue().map_or("", |queue| &ledger[queue].name);
        let name = self.pods.uid_of(self.scheduler.subject_of(claimant)).map_or("", |uid| &self.pods[uid].facts.name);
        let note = format!(
            "preempted for pod {}/{name}, which needs {}: its queue {} is under its guarantee, and queue {} is above its own",
            claimed.ask.namespace,
            self.names.summary(claimed.size().iter()),
            queue(claimant),
            queue(victim),
        );
        if !self.pods[uid].may_run() {
            // It never started, so it only goes back to waiting.
            self.unplace(uid);
        } else {
            // A drain can be called off, and would leave a victim that no one evicts.
            self.pods[uid].stop.take_if(|stop| stop.cause == Cause::Drained);
            self.pods[uid].stop.get_or_insert(Stop::new(Cause::Preempted, Some(note)));
        }
        self.refresh_pod(uid);
    }

    pub(crate) fn withdraw(&mut self, uid: Uid) {
        self.pods[uid].stop = Some(Stop::new(Cause::Withdrawn, None));
        self.refresh_pod(uid);
    }

    /// Starts and calls off the stops that follow from a pod's node and request.
    pub(super) fn refresh_stop(&mut self, uid: Uid) {
        let (is_surplus, pod) = (self.is_active() && self.is_surplus(uid), &self.pods[uid]);
        let draining = pod.facts.node.clone().filter(|node| self.nodes.standing(node).evicts);
        let draining = draining.filter(|_| pod.facts.leaves_in_a_drain);
        let was_withdrawn =
            pod.facts.membership.as_ref().is_some_and(|membership| membership.cause == Some(Cause::Withdrawn));
        let is_called_off = pod.stop.as_ref().is_some_and(|stop| match stop.cause {
            Cause::Drained => draining.is_none(),
            Cause::Preempted => !pod.may_run(),
            // Its request's deletion can be seen before the pod is seen to have been orphaned on purpose.
            Cause::Withdrawn => !self.has_request(uid) && !is_surplus && !was_withdrawn,
        });
        if is_called_off {
            self.call_off_stop(uid, self.now);
        }
        let pod = &mut self.pods[uid];
        let facts = &pod.facts;
        if facts.end.is_some() || pod.hold.is_some() {
            pod.stop = pod.stop.take().filter(|_| facts.deleted.is_some());
        } else if is_surplus || was_withdrawn {
            pod.stop = Some(Stop::new(Cause::Withdrawn, None));
        } else if let Some(node) = draining.filter(|_| pod.stop.is_none() && facts.deleted.is_none()) {
            let note = Some(format!("evicted because node {node} is draining and its drainTimeoutSeconds have passed"));
            pod.stop = Some(Stop::new(Cause::Drained, note));
        }
        let has_begun = facts.deleted.is_some();
        if let Some((cause, note)) =
            pod.stop.as_mut().filter(|_| has_begun).and_then(|stop| Some((stop.cause, stop.note.take()?)))
        {
            self.report(uid, Severity::Warning, &format!("{cause:?}"), &note);
        }
    }

    pub(super) fn plan_stop(&mut self, uid: Uid) -> Option<Plan> {
        let pod = &self.pods[uid];
        if pod.facts.deleted.is_some() || pod.facts.end.is_some() || pod.may_be_bound() {
            return None;
        }
        let cause = pod.stop.as_ref().map(|stop| stop.cause);
        let stored = pod.facts.membership.as_ref().filter(|_| !self.is_surplus(uid)).map(|membership| membership.cause);
        if stored.is_some_and(|stored| stored != cause) {
            return Some(pod.annotate(uid, keys::CAUSE, cause.map(|cause| format!("{cause:?}")).as_deref()));
        }
        let preconditions = json!({"uid": uid});
        Some(match cause? {
            // The version keeps this from deleting a pod that has just been orphaned on purpose.
            Cause::Withdrawn => {
                let body = json!({"preconditions": {"uid": uid, "resourceVersion": pod.facts.version}});
                Plan { target: pod.target(), action: Action::Delete, body }
            }
            Cause::Preempted | Cause::Drained => {
                let (metadata, options) = (json!({"name": *pod.facts.name}), json!({"preconditions": preconditions}));
                let body = json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
                Plan { target: pod.target(), action: Action::Evict, body }
            }
        })
    }

    /// A drain keeps asking. Preemption looks for another victim.
    pub(super) fn settle_eviction(&mut self, uid: Uid, outcome: &Outcome, failures: u32) {
        let gives_up = match outcome {
            Outcome::Done(_) | Outcome::Refused { code: 404, .. } => false,
            Outcome::Refused { code: 409, .. } | Outcome::Unanswered => failures >= EVICTION_ATTEMPTS,
            Outcome::Refused { .. } => true,
        };
        let pod = &mut self.pods[uid];
        pod.stop.iter_mut().for_each(|stop| stop.is_held_up = !matches!(outcome, Outcome::Done(_)));
        let is_victim = pod.stop.as_ref().is_some_and(|stop| stop.cause == Cause::Preempted);
        if gives_up && is_victim && pod.facts.deleted.is_none() {
            self.call_off_stop(uid, self.now + SPARED_FOR);
            self.refresh_pod(uid);
        }
    }

    /// No one will evict it now, so the ledger must not go on counting on its room.
    fn call_off_stop(&mut self, uid: Uid, spared_until: Time) {
        let pod = &mut self.pods[uid];
        pod.stop = None;
        match pod.place.container() {
            Some(id) if pod.may_run() => self.scheduler.spare(id, spared_until),
            _ => self.unplace(uid),
        }
    }

    /// On a node that has been silent for too long, a pod that is being deleted is refunded to its queue, durably.
    pub(super) fn plan_assumed_release(&mut self, uid: Uid) -> Option<Plan> {
        let pod = &self.pods[uid];
        let facts = &pod.facts;
        let is_due = facts.is_ours && facts.deleted.is_some() && facts.end.is_none() && !facts.is_assumed_released;
        let node = facts.node.as_ref().filter(|node| is_due && self.nodes.standing(node).has_expired)?;
        let (plan, why) = (
            pod.annotate(uid, keys::ASSUMED, Some("NodeExpired")),
            format!("node {node} has been silent for too long"),
        );
        if self.pods[uid].reported.replace(keys::ASSUMED) != Some(keys::ASSUMED) {
            self.report_assumed_release(uid, &why);
        }
        Some(plan)
    }

    pub(super) fn report_assumed_release(&mut self, uid: Uid, why: &str) {
        self.measure(Measure::AssumedRelease);
        if self.pods[uid].facts.is_ours {
            self.report(
                uid,
                Severity::Warning,
                "ReleaseAssumed",
                &format!("released without the kubelet's word: {why}"),
            );
        }
    }
}
