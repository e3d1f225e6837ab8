//! Pods of every scheduler, and each one's place in the ledger.
//!
//! [`Reconciler::refresh_pod`] is the one place where a pod enters the ledger, changes there, or leaves it.

mod binding;
pub(crate) mod end;
pub(crate) mod facts;
mod holds;
mod place;
mod resizing;
pub(crate) mod shape;
pub(crate) mod size;
mod stopping;
mod tenancy;

use serde_json::{Value, json};
use slotmap::SecondaryMap;
use tallyard_scheduler::{ContainerId, Map, Text, Time};

pub(crate) use self::stopping::Cause;
use self::{binding::Binding, facts::Facts, holds::Hold, resizing::Resizing, stopping::Stop};
use crate::{
    Plan, Reconciler,
    api::{self, Action, Kind, Outcome, Target, Uid},
    outbox::{Flight, Lane, Subject},
    reasons::Reason,
};

#[derive(Default)]
pub(crate) struct Pods {
    pods: Map<Uid, Box<Pod>>,
    uids: SecondaryMap<ContainerId, Uid>,
    applications: tenancy::Applications,
}

pub(crate) struct Pod {
    pub facts: Facts,
    pub place: Place,
    pub first_seen: Time,
    /// When its reason was last written, and the last one that an Event has told of.
    pub explained: Time,
    pub reported: Option<&'static str>,
    /// What keeps it from being an ask at all.
    pub hindrance: Option<Box<Reason>>,
    /// Whether it was seen being deleted before it ended or completed, or the other way round. None: neither.
    pub was_stopped: Option<bool>,
    pub stop: Option<Box<Stop>>,
    pub stage: Option<crate::request::Stage>,
    resizing: Option<Box<Resizing>>,
    /// Set once its object is gone and only its charge is left.
    hold: Option<Box<Hold>>,
    sequence: u64,
    list: u32,
    /// It takes no write until this time, since it is gone or going and the watch has yet to show it.
    quiet_until: Time,
    /// It is no ask until this time, since its Binding was refused.
    barred_until: Time,
    /// When it last had a scheduling gate, as far as this replica saw.
    gated_until: Time,
    /// The nodes where its volumes could not be had.
    refusing_nodes: Vec<Text>,
}

pub(crate) enum Place {
    Nowhere,
    Asking(ContainerId),
    /// Allocated, and not yet seen bound.
    Binding(ContainerId, Box<Binding>),
    Bound(ContainerId),
}

impl Place {
    pub fn container(&self) -> Option<ContainerId> {
        match *self {
            Self::Nowhere => None,
            Self::Asking(id) | Self::Binding(id, _) | Self::Bound(id) => Some(id),
        }
    }
}

impl Pods {
    pub fn get(&self, uid: Uid) -> Option<&Pod> {
        self.pods.get(&uid).map(Box::as_ref)
    }

    pub fn uid_of(&self, id: ContainerId) -> Option<Uid> {
        self.uids.get(id).copied()
    }

    /// Whether a write that takes room has landed unseen, or still may.
    pub fn has_unseen_claim(&self) -> bool {
        self.pods.values().any(|pod| pod.may_be_bound() || pod.has_unsettled_resize())
    }
}

impl std::ops::Index<Uid> for Pods {
    type Output = Pod;

    fn index(&self, uid: Uid) -> &Pod {
        &self.pods[&uid]
    }
}

impl std::ops::IndexMut<Uid> for Pods {
    fn index_mut(&mut self, uid: Uid) -> &mut Pod {
        &mut self.pods[&uid]
    }
}

impl Pod {
    /// Whether it is Tallyard's to place and has no node yet.
    pub fn waits(&self) -> bool {
        self.is_unbound()
            && !self.may_be_bound()
            && (self.hindrance.is_some() || !matches!(self.place, Place::Binding(..)))
    }

    pub fn write(&self, uid: Uid, action: Action, mut body: Value) -> Plan {
        body["metadata"]["uid"] = json!(uid);
        Plan { target: self.target(), action, body }
    }

    /// A write that lands only on the version that is known.
    pub fn write_if_unchanged(&self, uid: Uid, action: Action, mut body: Value) -> Plan {
        body["metadata"]["resourceVersion"] = json!(self.facts.version);
        self.write(uid, action, body)
    }

    /// None removes the annotation.
    pub fn annotate(&self, uid: Uid, key: &str, value: Option<&str>) -> Plan {
        self.write_if_unchanged(uid, Action::Patch, json!({"metadata": {"annotations": {key: value}}}))
    }

    fn target(&self) -> Target {
        Target::new(Kind::Pod, &self.facts.namespace, &self.facts.name)
    }

    fn is_unbound(&self) -> bool {
        let facts = &self.facts;
        facts.is_ours && facts.node.is_none() && facts.end.is_none() && facts.deleted.is_none()
    }
}

impl Reconciler {
    /// `list` is the number of the current list, or None for the answer to a write.
    pub(crate) fn see_pod(&mut self, object: &api::pod::Pod, list: Option<u32>) {
        let (uid, version) = (object.metadata.uid, object.metadata.resource_version);
        match self.pods.pods.get_mut(&uid) {
            Some(pod) => {
                pod.list = list.unwrap_or(pod.list);
                if version <= pod.facts.version || pod.hold.is_some() {
                    return;
                }
            }
            None if list.is_none() || !facts::may_matter(object) => return,
            None => {}
        }
        let facts = Facts::new(object, &mut self.names, &mut self.scheduler);
        let matters = facts.is_ours || facts.has_finalizer || (facts.node.is_some() && facts.end.is_none());
        if matters || self.pods.pods.contains_key(&uid) {
            self.set_facts(uid, facts, list.unwrap_or_default());
            self.refresh_pod(uid);
        }
        if !matters {
            self.drop_pod(uid);
        }
    }

    /// The pod's object is gone. `is_final` says that its last state was seen.
    pub(crate) fn forget_pod(&mut self, uid: Uid, is_final: bool) {
        let Some(pod) = self.pods.pods.get_mut(&uid).filter(|pod| pod.hold.is_none()) else { return };
        let may_run = pod.facts.node.is_some() || (!is_final && pod.may_be_bound());
        let hold = (may_run && !pod.facts.is_mirror).then(|| self.hold_for(uid, is_final)).flatten();
        self.note_vanished_member(uid);
        self.drop_pod(uid);
        hold.into_iter().for_each(|hold| self.start_hold(&hold));
    }

    pub(crate) fn forget_unlisted_pods(&mut self, list: u32) {
        let gone = self.pods.pods.iter().filter(|(_, pod)| pod.list != list).map(|(&uid, _)| uid);
        gone.collect::<Vec<_>>().into_iter().for_each(|uid| self.forget_pod(uid, false));
    }

    pub(crate) fn refresh_all_pods(&mut self) {
        let ours =
            self.pods.pods.iter().filter(|(_, pod)| pod.facts.is_ours || pod.facts.has_finalizer || pod.hold.is_some());
        ours.for_each(|(&uid, _)| self.agenda.add(Subject::Pod(uid)));
    }

    pub(crate) fn refresh_pod(&mut self, uid: Uid) {
        let Some(pod) = self.pods.get(uid) else { return };
        if pod.hold.is_some() && !self.refresh_hold(uid) {
            return self.drop_pod(uid);
        }
        self.refresh_stop(uid);
        let pod = &self.pods[uid];
        match pod.facts.node.clone() {
            _ if pod.facts.end.is_some() => self.note_end(uid),
            Some(node) => self.keep_bound(uid, &node),
            None if pod.may_be_bound() => {}
            None => self.keep_asking(uid),
        }
        self.refresh_member(uid);
        self.note_reservation(uid);
        let waits = self.pods[uid].is_unbound() || self.reserving_ask(uid).is_some();
        self.waiting.set(uid, waits, self.now);
        if self.may_need_a_write(uid) {
            self.outbox.want(Subject::Pod(uid), Lane::Promise);
        } else if self.may_drop_finalizer(uid) || self.lacks_finalizer(uid) {
            self.outbox.want(Subject::Pod(uid), Lane::Tidying);
        }
    }

    pub(crate) fn plan_pod(&mut self, uid: Uid, lane: Lane) -> Option<Plan> {
        let pod = self.pods.get(uid).filter(|pod| pod.hold.is_none())?;
        if self.now < pod.quiet_until {
            self.agenda.add_at(Subject::Pod(uid), pod.quiet_until);
            return None;
        }
        // A disruption budget can hold up a drain for hours, so its Evictions take turns with a rollback.
        let yields = self.pods[uid].stop.as_mut().is_some_and(|stop| std::mem::take(&mut stop.is_held_up));
        let plan_upkeep = |this: &mut Self| this.plan_resize(uid, lane).or_else(|| this.plan_missing_finalizer(uid));
        self.plan_finalizer(uid)
            .or_else(|| self.plan_assumed_release(uid))
            .or_else(|| yields.then(|| plan_upkeep(self)).flatten())
            .or_else(|| self.plan_stop(uid))
            .or_else(|| self.plan_binding(uid))
            .or_else(|| plan_upkeep(self))
            .or_else(|| (lane == Lane::Status).then(|| self.plan_reason(uid)).flatten())
    }

    pub(crate) fn settle_pod(&mut self, uid: Uid, flight: &Flight, outcome: &Outcome, failures: u32) {
        let Some(pod) = self.pods.pods.get_mut(&uid) else { return };
        let is_gone = match outcome {
            Outcome::Refused { code, .. } => *code == 404,
            // The write that takes the last finalizer off a pod whose grace is over removes it.
            Outcome::Done(Some(object)) => {
                let meta = object.meta();
                meta.uid != uid || (meta.deletion_grace_period_seconds == Some(0) && meta.finalizers.is_empty())
            }
            Outcome::Done(None) => {
                matches!(flight.action, Action::Delete | Action::Evict) && pod.facts.deleted.is_none()
            }
            Outcome::Unanswered => false,
        };
        if is_gone && flight.target.kind == Kind::Pod {
            pod.quiet_until = self.now + crate::WATCH_PATIENCE;
        }
        self.settle_claim(uid, outcome);
        match flight.action {
            Action::Bind => self.settle_binding(uid, outcome, failures),
            Action::Evict => self.settle_eviction(uid, outcome, failures),
            Action::Resize => self.settle_resize(uid, outcome),
            _ => {}
        }
    }

    /// Takes a pod out of the ledger.
    pub(crate) fn unplace(&mut self, uid: Uid) {
        if let Some(id) = std::mem::replace(&mut self.pods[uid].place, Place::Nowhere).container() {
            self.scheduler.release(id);
            self.pods.uids.remove(id);
        }
    }

    /// A quick test that spares most pods a turn in the outbox.
    fn may_need_a_write(&self, uid: Uid) -> bool {
        let pod = &self.pods[uid];
        let has_stale_cause = pod.facts.membership.as_ref().is_some_and(|membership| membership.cause.is_some());
        pod.stop.is_some()
            || pod.resizing.is_some()
            || has_stale_cause
            || matches!(pod.place, Place::Binding(..))
            || ((pod.facts.is_ours || pod.facts.has_finalizer) && pod.facts.deleted.is_some())
    }

    fn set_facts(&mut self, uid: Uid, facts: Facts, list: u32) {
        let old = match self.pods.pods.get_mut(&uid) {
            Some(pod) => Some(std::mem::replace(&mut pod.facts, facts)),
            None => {
                let pod = Pod {
                    place: Place::Nowhere,
                    first_seen: self.now,
                    explained: Time(0),
                    reported: None,
                    hindrance: None,
                    was_stopped: None,
                    stop: None,
                    stage: None,
                    resizing: None,
                    hold: None,
                    sequence: crate::request::sequence(facts.version, 0),
                    list,
                    quiet_until: Time(0),
                    barred_until: Time(0),
                    gated_until: Time(0),
                    refusing_nodes: Vec::new(),
                    facts,
                };
                self.pods.pods.insert(uid, Box::new(pod));
                None
            }
        };
        let pod = &mut self.pods.pods[&uid];
        // An Eviction marks its pod first and deletes it next, and the watch shows both steps.
        if !pod.facts.is_disrupted || pod.facts.deleted.is_some() || pod.facts.end.is_some() {
            pod.quiet_until = Time(0);
        }
        if pod.facts.has_completed && pod.facts.deleted.is_none() {
            pod.was_stopped.get_or_insert(false);
        } else if pod.facts.deleted.is_some() != pod.facts.end.is_some() {
            pod.was_stopped.get_or_insert(pod.facts.end.is_none());
        }
        if let Some(old) = &old {
            if old.is_gated {
                pod.gated_until = self.now;
            }
            pod.facts.grace = pod.facts.grace.max(old.grace);
            pod.facts.deleted = pod.facts.deleted.map(|now| old.deleted.unwrap_or(now));
            // Whose container it is was settled at its birth.
            let (born, stated) = (old.membership.clone(), pod.facts.membership.take());
            pod.facts.membership = born.map(|born| born.with_cause_of(stated.as_deref()));
        }
        self.volumes.set_user(uid, &pod.facts, pod.facts.end.is_none());
        self.move_between_applications(uid, old.as_ref());
    }

    fn drop_pod(&mut self, uid: Uid) {
        if !self.pods.pods.contains_key(&uid) {
            return;
        }
        self.unplace(uid);
        self.leave_request(uid);
        self.waiting.set(uid, false, self.now);
        self.agenda.cancel(&Subject::Pod(uid));
        let Some(pod) = self.pods.pods.swap_remove(&uid) else { return };
        self.volumes.set_user(uid, &pod.facts, false);
        self.move_between_applications(uid, Some(&pod.facts));
        self.note_reservation(uid);
    }
}

/// Puts a node first among the few that were the last to refuse.
pub(crate) fn note_refusal(nodes: &mut Vec<Text>, node: &Text) {
    nodes.retain(|other| other != node);
    nodes.insert(0, node.clone());
    nodes.truncate(8);
}
