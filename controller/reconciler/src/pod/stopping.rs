//! Stopping pods: for a guarantee, for a drain, or because their request no longer wants them.
//!
//! A request's pod gets its cause as an annotation first. A victim may exit with 0, and must be asked for again.

use std::time::Duration;

use serde_json::json;
use tallyard_crds::keys;
use tallyard_scheduler::{ContainerId, Lifetime};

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
        if !self.pods[uid].may_be_bound() && self.pods[uid].facts.node.is_none() {
            // It never started, so it only goes back to waiting.
            self.unplace(uid);
        } else {
            // A drain can be called off, and would leave a victim that no one evicts.
            self.pods[uid].stop.take_if(|stop| stop.cause == Cause::Drained);
            self.pods[uid].stop.get_or_insert(Box::new(Stop { cause: Cause::Preempted, note: Some(note) }));
        }
        self.refresh_pod(uid);
    }

    pub(crate) fn withdraw(&mut self, uid: Uid) {
        self.pods[uid].stop = Some(Box::new(Stop { cause: Cause::Withdrawn, note: None }));
        self.refresh_pod(uid);
    }

    /// Starts and calls off the stops that follow from a pod's node and request.
    pub(super) fn refresh_stop(&mut self, uid: Uid) {
        let (is_surplus, pod) = (self.is_active() && self.is_surplus(uid), &mut self.pods[uid]);
        let facts = &pod.facts;
        let draining = facts.node.as_ref().filter(|node| self.nodes.standing(node).evicts);
        let draining = draining.filter(|_| facts.is_ours && facts.shape.lifetime != Lifetime::Daemon);
        let was_withdrawn =
            facts.membership.as_ref().is_some_and(|membership| membership.cause == Some(Cause::Withdrawn));
        let is_on_a_node = facts.node.is_some() || pod.may_be_bound();
        pod.stop.take_if(|stop| match stop.cause {
            Cause::Drained => draining.is_none(),
            Cause::Preempted => !is_on_a_node,
            Cause::Withdrawn => false,
        });
        if facts.end.is_some() || pod.hold.is_some() {
            pod.stop = pod.stop.take().filter(|_| facts.deleted.is_some());
        } else if is_surplus || was_withdrawn {
            pod.stop = Some(Box::new(Stop { cause: Cause::Withdrawn, note: None }));
        } else if let Some(node) = draining.filter(|_| pod.stop.is_none() && facts.deleted.is_none()) {
            let note = Some(format!("evicted because node {node} is draining and its drainTimeoutSeconds have passed"));
            pod.stop = Some(Box::new(Stop { cause: Cause::Drained, note }));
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
        if gives_up && pod.facts.deleted.is_none() && pod.stop.take_if(|stop| stop.cause == Cause::Preempted).is_some()
        {
            pod.place.container().into_iter().for_each(|id| self.scheduler.spare(id, self.now + SPARED_FOR));
            self.refresh_pod(uid);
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
