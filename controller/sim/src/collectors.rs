//! The controllers of Kubernetes that end things: the two garbage collectors and the node lifecycle.

use serde_json::json;
use tallyard_reconciler::api::{Action, Kind, Object, Target};

use crate::{
    Cluster, Milliseconds, SECOND,
    cluster::Step,
    counters::Path,
    objects,
    server::{Change, set_condition, timestamp},
};

const SILENCE_NOTICED_AFTER: Milliseconds = 50 * SECOND;
/// Pods tolerate an unreachable node for this long by default.
const TOLERATION: Milliseconds = 300 * SECOND;
const MISSING_NODE_QUARANTINE: Milliseconds = 40 * SECOND;
const POD_COLLECTOR_PERIOD: Milliseconds = 20 * SECOND;

impl Cluster {
    pub(crate) fn wake_collectors(&mut self, Change { stored, is_deletion }: &Change) {
        let matters = match &stored.object {
            Object::Pod(pod) => {
                let is_on_a_silent_node = |name: &String| {
                    self.kubelets.iter().any(|kubelet| kubelet.name == *name && kubelet.down_since.is_some())
                };
                *is_deletion || pod.spec.node_name.is_empty() || is_on_a_silent_node(&pod.spec.node_name)
            }
            Object::Reservation(_) => !is_deletion,
            _ => *is_deletion,
        };
        if matters {
            let delay = self.within(1..2 * SECOND);
            self.collect_in(delay);
        }
    }

    pub(crate) fn collect_in(&mut self, delay: Milliseconds) {
        if self.collects_at.is_none_or(|time| self.now + delay < time) {
            self.collects_at = Some(self.now + delay);
            self.after(delay, Step::Collect);
        }
    }

    pub(crate) fn collect(&mut self) {
        if self.collects_at.take_if(|time| *time <= self.now).is_none() {
            return;
        }
        self.collect_orphans();
        for number in 0..self.kubelets.len() {
            let kubelet = &self.kubelets[number];
            let (node, since) = (objects::target(Kind::Node, &kubelet.name), kubelet.down_since);
            let is_ready =
                self.server.get(&node).is_some_and(|node| node.json["status"]["conditions"][0]["status"] == "True");
            if is_ready && self.is_due(since, SILENCE_NOTICED_AFTER) {
                let ready =
                    json!({"type": "Ready", "status": "Unknown", "lastTransitionTime": timestamp(self.server.now)});
                self.server.edit(&node, |node| set_condition(node, ready));
            }
        }
        for position in 0..self.pods.len() {
            self.spread_changes();
            self.collect_pod(position);
        }
    }

    fn collect_orphans(&mut self) {
        let exists = |kind: Kind, uid: &str| match kind {
            Kind::Pod => uid.parse().is_ok_and(|uid: tallyard_reconciler::api::Uid| self.pods[&uid].gone_at.is_none()),
            _ => self.server.list(kind).any(|(_, owner)| owner.json["metadata"]["uid"] == uid),
        };
        let mut orphans = Vec::new();
        for (kind, owner_kind) in [(Kind::Pod, Kind::Request), (Kind::Reservation, Kind::Pod)] {
            let orphaned = self.server.list(kind).filter(|(_, stored)| {
                let meta = stored.object.meta();
                meta.deletion_timestamp.is_none()
                    && meta.owner_references.first().is_some_and(|owner| !exists(owner_kind, &owner.uid))
            });
            orphans.extend(orphaned.map(|(target, _)| target.clone()));
        }
        for orphan in orphans {
            self.server.call(&orphan, Action::Delete, &json!({}));
        }
    }

    fn collect_pod(&mut self, position: usize) {
        let pod = &self.pods[position];
        if pod.gone_at.is_some() || (pod.is_terminal && pod.deleted_at.is_none()) {
            return;
        }
        let (stored, deleted_at, is_terminal) = (pod.stored.clone(), pod.deleted_at, pod.is_terminal);
        let Some(kubelet) = pod.node.map(|number| &self.kubelets[number]) else {
            if !is_terminal && self.is_due(deleted_at, POD_COLLECTOR_PERIOD) {
                self.end_by_force(&stored.target(), None);
            }
            return;
        };
        if kubelet.removed_at.is_some() {
            if self.is_due(kubelet.removed_at, MISSING_NODE_QUARANTINE) {
                self.counters.add(Path::CollectedWithItsNode, (!is_terminal).into());
                self.end_by_force(&stored.target(), Some("DeletionByPodGC"));
            }
        } else if deleted_at.is_none() && self.is_due(kubelet.down_since, SILENCE_NOTICED_AFTER + TOLERATION) {
            let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "DeletionByTaintManager"});
            self.server.edit(&stored.target(), |pod| set_condition(pod, condition));
            self.server.call(&stored.target(), Action::Delete, &json!({}));
        }
    }

    /// The pod collector writes the phase and leaves the containers' statuses as they are.
    fn end_by_force(&mut self, target: &Target, disruption: Option<&str>) {
        self.server.edit(target, |pod| {
            if pod["status"]["phase"] != "Succeeded" && pod["status"]["phase"] != "Failed" {
                pod["status"]["phase"] = json!("Failed");
                pod["status"]["observedGeneration"] = pod["metadata"]["generation"].clone();
                let condition =
                    disruption.map(|why| json!({"type": "DisruptionTarget", "status": "True", "reason": why}));
                condition.into_iter().for_each(|condition| set_condition(pod, condition));
            }
        });
        self.server.call(target, Action::Delete, &json!({"gracePeriodSeconds": 0}));
    }

    /// If it is not, the collectors come back when it is.
    fn is_due(&mut self, since: Option<Milliseconds>, span: Milliseconds) -> bool {
        let Some(due) = since.map(|since| since + span) else { return false };
        if self.now < due {
            self.collect_in(due - self.now);
        }
        self.now >= due
    }
}
