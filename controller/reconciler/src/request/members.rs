//! A request's pods: where each stands, how it ended, and when its finalizer comes off.

use std::time::Duration;

use serde_json::json;
use tallyard_crds::keys;
use tallyard_scheduler::{Ask, Gang, Resources, Text};

use super::{Request, record::Ending, sequence, template::cpu_and_memory};
use crate::{
    Plan, Reconciler,
    api::{Action, Uid},
    outbox::{Lane, Subject},
    pod::{
        Cause, Place, Pod,
        end::Exit,
        size::{Sizes, resizable},
    },
};

/// Where a container stands whose end has not been noted.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Stage {
    Waiting,
    Running,
    /// Its user has deleted it.
    Releasing,
    /// It is being evicted, and will be asked for again.
    Evicted,
    /// It does not count any more. Its index is free again once it has ended.
    Withdrawn,
}

impl Pod {
    fn is_on_a_node(&self) -> bool {
        self.facts.node.is_some() || matches!(self.place, Place::Binding(..))
    }

    fn cause(&self) -> Option<Cause> {
        self.facts.membership.as_ref().and_then(|membership| membership.cause)
    }

    fn stage(&self) -> Stage {
        match (self.stop.as_ref().map(|stop| stop.cause).or(self.cause()), self.facts.deleted) {
            (Some(Cause::Withdrawn), _) => Stage::Withdrawn,
            (_, None) if self.is_on_a_node() => Stage::Running,
            (_, None) => Stage::Waiting,
            (cause, Some(_)) if cause.is_some() || self.facts.is_disrupted => Stage::Evicted,
            (_, Some(_)) => Stage::Releasing,
        }
    }

    /// None while it may still run, unless it `has_vanished`.
    fn ending(&self, has_vanished: bool) -> Option<Ending> {
        let facts = &self.facts;
        let stopped = if self.cause().is_some() || facts.is_disrupted { Ending::Lost } else { Ending::Released };
        let Some(end) = facts.end.filter(|_| !facts.is_assumed_released) else {
            let never_ran = facts.deleted.is_some() && facts.node.is_none();
            return (facts.is_assumed_released || never_ran || has_vanished).then_some(stopped);
        };
        Some(match end.exit {
            Exit::Refused => Ending::Refused,
            Exit::Evicted => Ending::Lost,
            _ if self.was_stopped.unwrap_or(!end.is_older_than_deletion) => stopped,
            // It may be what brought its node down, so it gets only so many attempts.
            Exit::Unknown => Ending::Refused,
            Exit::Failed if end.is_assumed || facts.node.is_none() => Ending::Lost,
            Exit::Failed => Ending::Failed,
            Exit::Succeeded => Ending::Succeeded,
        })
    }
}

impl Reconciler {
    /// Files a request's pod under its stage, or notes its end.
    pub(crate) fn refresh_member(&mut self, uid: Uid) {
        self.take_over_from_vanished_twin(uid);
        let ending = self.pods[uid].ending(false);
        self.file_member(uid, ending);
        if self.pods[uid].facts.deleted.is_some() {
            self.hurry_record(uid);
        }
    }

    pub(crate) fn note_vanished_member(&mut self, uid: Uid) {
        let ending = self.pods[uid].ending(true);
        self.file_member(uid, ending);
        self.hurry_record(uid);
    }

    pub(crate) fn leave_request(&mut self, uid: Uid) {
        let pod = &mut self.pods[uid];
        let Some(membership) = &pod.facts.membership else { return };
        if let (Some(stage), Some(request)) = (pod.stage.take(), self.requests.by_uid.get_mut(&membership.request)) {
            request.leave(stage, membership.index, uid);
            self.agenda.add(Subject::Request(membership.request));
        }
    }

    /// Whether an unbound pod may be placed, as far as its request goes.
    pub(crate) fn is_wanted(&self, uid: Uid) -> bool {
        self.pods[uid].facts.membership.is_none() || self.request_of(uid).is_some_and(|request| !request.is_deleted)
    }

    pub(crate) fn has_request(&self, uid: Uid) -> bool {
        self.request_of(uid).is_some()
    }

    /// Whether a pod should not exist: its request is gone, or it is a late copy of a container that has ended.
    pub(crate) fn is_surplus(&self, uid: Uid) -> bool {
        let facts = &self.pods[uid].facts;
        facts.membership.as_ref().is_some_and(|membership| match self.request_of(uid) {
            // One that runs, and was orphaned on purpose, is left to finish.
            None => facts.node.is_none() || facts.owner.is_some(),
            Some(request) => facts.node.is_none() && request.record.covers(membership.index, membership.attempt),
        })
    }

    pub(crate) fn may_drop_finalizer(&self, uid: Uid) -> bool {
        let pod = &self.pods[uid];
        pod.facts.has_finalizer
            && pod.facts.membership.as_ref().is_none_or(|membership| match self.request_of(uid) {
                Some(request) => request.stored.covers(membership.index, membership.attempt),
                None => pod.ending(false).is_some(),
            })
    }

    pub(crate) fn plan_finalizer(&self, uid: Uid) -> Option<Plan> {
        let patch = || json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [keys::FINALIZER]}});
        self.may_drop_finalizer(uid).then(|| self.pods[uid].write(uid, Action::Patch, patch()))
    }

    /// Whether a running container has lost its finalizer, as to an uninstall.
    pub(crate) fn lacks_finalizer(&self, uid: Uid) -> bool {
        let pod = &self.pods[uid];
        !pod.facts.has_finalizer
            && pod.facts.node.is_some()
            && pod.stage == Some(Stage::Running)
            && self.has_request(uid)
    }

    pub(crate) fn plan_missing_finalizer(&self, uid: Uid) -> Option<Plan> {
        let patch = || json!({"metadata": {"finalizers": [keys::FINALIZER]}});
        self.lacks_finalizer(uid).then(|| self.pods[uid].write_if_unchanged(uid, Action::Patch, patch()))
    }

    /// Gives a member's ask its request's place in line, gang and history.
    pub(crate) fn adapt_to_request(&self, uid: Uid, ask: &mut Ask) {
        let pod = &self.pods[uid];
        let (Some(membership), Some(request)) = (&pod.facts.membership, self.request_of(uid)) else { return };
        ask.arrival = tallyard_scheduler::Arrival {
            time: request.created,
            sequence: sequence(request.first_version, membership.index),
        };
        ask.preempts_since = ask.preempts_since.map(|own| own.min(request.waiting_since.unwrap_or(own)));
        if let Some(tenant) = &mut ask.tenant {
            let minimum = request.template.as_ref().map_or(1, |template| template.min_count);
            tenant.gang = (minimum > 1).then(|| Gang { name: request.id.clone(), minimum });
            tenant.started = request.done.total() > 0;
        }
    }

    pub(crate) fn nodes_refusing_request(&self, uid: Uid) -> &[Text] {
        self.request_of(uid).map_or(&[], |request| &request.refusing_nodes)
    }

    /// The size that a member's request wants for it, unless that is the size it was born with and still has.
    pub(crate) fn wish_of_request(&self, uid: Uid, sizes: &Sizes) -> Option<(Resources, Duration)> {
        let template = self.request_of(uid)?.template.as_ref().ok()?;
        let born = self.pods[uid].facts.membership.as_ref()?.born;
        let was_resized = sizes.resize_state.is_some();
        // A request cannot be taken off a running container, so one that is no longer stated stays.
        let kept = sizes.spec.map(|resource, amount| if template.size.get(resource) == 0 { amount } else { 0 });
        (was_resized || born != cpu_and_memory(&template.size))
            .then(|| (resizable(&template.size).plus(&kept), template.resize_timeout))
    }

    pub(crate) fn note_resized_member(&mut self, uid: Uid) {
        if let Some(membership) = &self.pods[uid].facts.membership {
            self.outbox.want(Subject::Request(membership.request), Lane::Status);
        }
    }

    pub(super) fn request_of(&self, uid: Uid) -> Option<&Request> {
        let facts = &self.pods[uid].facts;
        let request = self.requests.by_uid.get(&facts.membership.as_ref()?.request)?;
        (request.published.namespace == facts.namespace).then_some(request)
    }

    fn hurry_record(&mut self, uid: Uid) {
        let unstored = self.request_of(uid).filter(|request| request.unstored.contains_key(&uid));
        if let Some(key) = unstored.map(|request| request.published.uid) {
            self.requests.by_uid[&key].has_leaving_pod = true;
            self.agenda.add(Subject::Request(key));
        }
    }

    /// A leader that never saw a pod vanish makes it again under the same name, and a standby may have seen both.
    /// The one that is on a node is the container, and the other's end does not count.
    fn take_over_from_vanished_twin(&mut self, uid: Uid) {
        let pod = &self.pods[uid];
        let (Some(member), Some(request), Some(_)) = (&pod.facts.membership, self.request_of(uid), &pod.facts.node)
        else {
            return;
        };
        let (index, attempt, key) = (member.index, member.attempt, member.request);
        if !request.record.covers(index, attempt) || request.stored.covers(index, attempt) {
            return;
        }
        // What is left of a vanished pod is at most a hold, which is no member.
        let has_vanished = |other: Uid| self.pods.get(other).is_none_or(|pod| pod.facts.membership.is_none());
        let twin = request.unstored.iter().find(|&(&other, &ended)| ended == (index, attempt) && has_vanished(other));
        if let Some(twin) = twin.map(|(&twin, _)| twin) {
            self.requests.by_uid[&key].take_back(twin);
        }
    }

    fn file_member(&mut self, uid: Uid, ending: Option<Ending>) {
        let Some(key) = self.request_of(uid).map(|request| request.published.uid) else { return };
        let (pod, request) = (&mut self.pods[uid], &mut self.requests.by_uid[&key]);
        let Some((index, attempt)) =
            pod.facts.membership.as_ref().map(|membership| (membership.index, membership.attempt))
        else {
            return;
        };
        let is_past = request.record.covers(index, attempt);
        let stage = (!is_past && ending.is_none()).then(|| pod.stage());
        let was = std::mem::replace(&mut pod.stage, stage);
        if is_past && was.is_none() {
            // Its finalizer waits for the status, which may have been written by an earlier leader.
            request.unstored.extend(
                (pod.facts.has_finalizer && !request.stored.covers(index, attempt)).then_some((uid, (index, attempt))),
            );
            return;
        }
        if was != stage {
            was.into_iter().for_each(|was| request.leave(was, index, uid));
            stage.into_iter().for_each(|stage| request.join(stage, index, uid));
        }
        if request.creating.remove(&index).is_some() {
            request.held_since = None;
        }
        if let Some(ending) = ending.filter(|_| !is_past) {
            request.note(index, attempt, ending, uid);
            let twins = request.members.iter().flat_map(|pods| pods.range((index, Uid::nil())..=(index, Uid::max())));
            twins.for_each(|&(_, twin)| self.agenda.add(Subject::Pod(twin)));
            if let (Ending::Refused, Some(node)) = (ending, &pod.facts.node) {
                crate::pod::note_refusal(&mut request.refusing_nodes, node);
                request.paused_until = self.now + Duration::from_secs(1 << request.record.refusals(index));
            } else if request.refusal.is_some() {
                // A quota may have room now.
                request.paused_until = self.now;
            }
        }
        self.agenda.add(Subject::Request(key));
    }
}
