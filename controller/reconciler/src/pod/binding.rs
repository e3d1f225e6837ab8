//! From an allocation to a bound pod.
//!
//! A Binding carries the version of the pod that was fitted. So one that went unanswered can land only while the pod
//! has that version, and until a newer one is seen the allocation is kept and the same Binding is sent again.

use std::time::Duration;

use serde_json::json;
use tallyard_crds::keys;
use tallyard_scheduler::{ContainerId, KnownShape, Labels, Time};

use super::{Place, Pod};
use crate::{
    Measure, Plan, Reconciler,
    api::{Action, Outcome, Uid, Version},
    outbox::Subject,
    reasons::Reason,
    volumes::Progress,
};

/// How long a placed pod waits for its volumes before it chooses again.
const VOLUME_PATIENCE: Duration = Duration::from_secs(600);
const PAUSE_AFTER_VOLUME_FAILURE: Duration = Duration::from_secs(2);
const PAUSE_AFTER_REFUSAL: Duration = Duration::from_secs(10);

pub(crate) struct Binding {
    /// The pod as it was fitted.
    fitted: (KnownShape, Labels),
    since: Time,
    sent: Option<Sent>,
    selected_claims: Vec<Uid>,
}

struct Sent {
    version: Version,
    /// How many Bindings for this version have not been refused.
    open: u32,
    is_done: bool,
}

impl Pod {
    /// Whether a Binding has landed or still may, though the pod has not been seen with a node.
    pub(super) fn may_be_bound(&self) -> bool {
        let Place::Binding(_, binding) = &self.place else { return false };
        binding.sent.as_ref().is_some_and(|sent| sent.open > 0 && sent.version == self.facts.version)
    }
}

impl Reconciler {
    pub(crate) fn start_binding(&mut self, id: ContainerId) {
        let Some(uid) = self.pods.uid_of(id) else { return };
        let pod = &mut self.pods[uid];
        let fitted = (pod.facts.shape.clone(), pod.facts.labels.clone());
        pod.place =
            Place::Binding(id, Box::new(Binding { fitted, since: self.now, sent: None, selected_claims: Vec::new() }));
        let time = self.now.since(pod.first_seen.min(pod.facts.created + Duration::from_secs(1)));
        if let Some(queue) =
            self.scheduler.ledger()[id].queue().map(|queue| self.scheduler.ledger()[queue].name.clone())
        {
            self.measure(Measure::Waited { queue, time });
        }
        self.note_placed_member(uid);
        self.refresh_pod(uid);
    }

    /// Whether a pod has an allocation that is still right for it.
    pub(super) fn binding_stands(&self, uid: Uid) -> bool {
        let (pod, ledger) = (&self.pods[uid], self.scheduler.ledger());
        let Place::Binding(id, binding) = &pod.place else { return false };
        let Some(node) = ledger[*id].state.node().map(|node| &ledger[node]) else { return false };
        // Another scheduler's pod may have taken the room since, and the kubelet would refuse this one.
        let is_over = ledger[*id]
            .size()
            .iter()
            .any(|(resource, _)| node.allocated.get(resource) > node.spec.capacity.get(resource));
        (&pod.facts.shape, &pod.facts.labels) == (&binding.fitted.0, &binding.fitted.1)
            && node.present
            && !node.spec.draining
            && !is_over
    }

    pub(super) fn plan_binding(&mut self, uid: Uid) -> Option<Plan> {
        let &Place::Binding(id, _) = &self.pods[uid].place else { return None };
        if self.pods[uid].may_be_bound() {
            // A refusal says nothing of an earlier Binding that went unanswered. A newer version rules that out.
            if let Some(refusal) = self.pods[uid].hindrance.clone() {
                return Some(self.publish_reason(uid, &refusal));
            }
        } else if !self.binding_stands(uid) {
            return self.choose_again(uid);
        }
        let (ledger, pod) = (self.scheduler.ledger(), &mut self.pods[uid]);
        let (container, is_in_doubt) = (&ledger[id], pod.may_be_bound());
        let (allocation, Place::Binding(_, binding)) = (container.allocation()?, &mut pod.place) else { return None };
        let node = &ledger[allocation.node];
        if !is_in_doubt {
            match self.volumes.progress(
                &container.ask.shape.storage,
                &allocation.volumes,
                node,
                &mut binding.selected_claims,
            ) {
                Progress::Done => {
                    binding.sent = Some(Sent { version: pod.facts.version, open: 0, is_done: false });
                    pod.hindrance = None;
                }
                progress if matches!(progress, Progress::Failed) || self.now >= binding.since + VOLUME_PATIENCE => {
                    let message =
                        format!("its volumes could not be had on node {}, so it will choose again", node.name);
                    pod.hindrance = Some(Box::new(Reason::new("VolumeNotReady", message)));
                    pod.barred_until = self.now + PAUSE_AFTER_VOLUME_FAILURE;
                    super::note_refusal(&mut pod.refusing_nodes, &node.name);
                    return self.choose_again(uid);
                }
                Progress::Write(plan) => return Some(plan),
                Progress::Wait | Progress::Failed => {
                    let message =
                        format!("it has a place on node {}, and waits for its volumes to be made or bound", node.name);
                    pod.hindrance = Some(Box::new(Reason::new("VolumeNotReady", message)));
                    self.waiting.set(uid, true, self.now);
                    self.agenda.add_at(Subject::Pod(uid), binding.since + VOLUME_PATIENCE);
                    return None;
                }
            }
        }
        binding.sent.as_mut().filter(|sent| !sent.is_done)?.open += 1;
        let mut annotations =
            json!({keys::CHARGED_TO: *ledger[container.queue()?].path, keys::TERM: self.lists.term().to_string()});
        // A copy of a pod, as from a backup, brings a record of room that it was never granted.
        if pod.facts.sizes.as_ref().is_some_and(|sizes| sizes.resize_state.is_some()) {
            annotations[keys::RESIZE_STATE] = json!("");
        }
        let body = json!({
            "apiVersion": "v1",
            "kind": "Binding",
            "metadata": {"name": *pod.facts.name, "annotations": annotations},
            "target": {"kind": "Node", "name": *node.name},
        });
        Some(pod.write_if_unchanged(uid, Action::Bind, body))
    }

    pub(super) fn settle_binding(&mut self, uid: Uid, outcome: &Outcome, failures: u32) {
        let pod = &mut self.pods[uid];
        let Place::Binding(_, binding) = &mut pod.place else { return };
        let Some(sent) = &mut binding.sent else { return };
        match outcome {
            Outcome::Done(_) => sent.is_done = true,
            // A conflict may be with an earlier copy of this very Binding, so it is settled by reading.
            Outcome::Unanswered | Outcome::Refused { code: 409, .. } => {}
            Outcome::Refused { .. } => sent.open = sent.open.saturating_sub(1),
        }
        if matches!(outcome, Outcome::Refused { code: 404, .. }) {
            // The watch has yet to show that it is gone, and its room is of use to others.
            pod.barred_until = self.now + crate::WATCH_PATIENCE;
            self.refresh_pod(uid);
        } else if let Some(message) = outcome.obstacle() {
            pod.hindrance = Some(Box::new(Reason::new("BindingRefused", message)));
            pod.barred_until = self.now + PAUSE_AFTER_REFUSAL * failures.min(6);
            self.refresh_pod(uid);
        }
    }

    fn choose_again(&mut self, uid: Uid) -> Option<Plan> {
        self.unplace(uid);
        self.agenda.add(Subject::Pod(uid));
        None
    }
}
