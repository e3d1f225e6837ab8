//! A pod whose object vanished before the kubelet confirmed its end may still run, so it stays charged for a while.
//!
//! The hold is a stand-in for the pod, in a pod's own form. It is kept in the Node's status, and enters the ledger by
//! the same path whether it is new or restored.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;
use tallyard_crds::{keys, node::UnconfirmedRelease};
use tallyard_scheduler::Time;

use super::{facts::Facts, size};
use crate::{
    Reconciler,
    api::{self, Strings, Uid},
    outbox::{Lane, Subject},
    selectors,
};

/// What the kubelet gets beyond the grace period to notice and to kill.
const MARGIN: Duration = Duration::from_secs(10);
/// For a pod that is in no queue, or that vanished in a gap in the watch, and so most likely ended in good order.
pub(super) const USUAL_LIMIT: Duration = Duration::from_secs(600);
/// The most that the status can state. With any less, a long grace period and a forced delete would shed a charge.
const LONGEST: Duration = Duration::from_secs(i32::MAX as u64);

/// A missing node counts as deleted only once all lists are in. Until then its holds look again this often.
const LIST_POLL: Duration = Duration::from_secs(1);

/// A node's status must have room for a hold on each of its pods. A larger one is stored without some of its parts.
const LARGEST_STORED: usize = 8 * 1024;

pub(super) struct Hold {
    pod: serde_json::Value,
    /// None while the node is not Ready.
    pub until: Option<Time>,
    /// What was left when it last stopped or started.
    left: Duration,
}

impl Hold {
    fn left_at(&self, now: Time) -> Duration {
        self.until.map_or(self.left, |until| until.since(now))
    }
}

impl Reconciler {
    /// None if the pod holds nothing.
    pub(super) fn hold_for(&mut self, uid: Uid, was_forced: bool) -> Option<UnconfirmedRelease> {
        let stored_charge = self.stored_charge(uid).unwrap_or_default();
        let (facts, ledger) = (&self.pods[uid].facts, self.scheduler.ledger());
        let container = &ledger[self.pods[uid].place.container()?];
        let node = &ledger[container.allocation()?.node];
        let ports = facts.shape.ports.iter().map(|port| {
            json!({"hostPort": port.number, "protocol": *port.protocol, "hostIP": port.address.as_deref().unwrap_or_default()})
        });
        let apart = facts.shape.anti_affinity.iter().map(|term| {
            let mut stated = json!({
                "labelSelector": selectors::to_json(&term.pods.labels),
                "namespaces": term.pods.namespaces.iter().map(|name| &**name).collect::<Vec<_>>(),
                "topologyKey": *term.topology_key,
            });
            term.pods
                .namespace_selector
                .iter()
                .for_each(|selector| stated["namespaceSelector"] = selectors::to_json(selector));
            stated
        });
        let mut pod = json!({
            "metadata": {
                "namespace": *facts.namespace,
                "name": *facts.name,
                "uid": uid,
                "labels": facts.labels.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect::<Strings>(),
                "ownerReferences": facts.owner.iter().map(|owner| json!({"uid": **owner, "controller": true})).collect::<Vec<_>>(),
            },
            "spec": {
                "nodeName": *node.name,
                "containers": [{"resources": {"requests": self.names.sizes(&container.size().max(&stored_charge))}, "ports": ports.collect::<Vec<_>>()}],
                "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": apart.collect::<Vec<_>>()}},
                "volumes": facts.claims.iter().map(|claim| json!({"persistentVolumeClaim": {"claimName": *claim.name}})).collect::<Vec<_>>(),
            },
        });
        if let Some(queue) = container.queue() {
            pod["spec"]["schedulerName"] = json!(keys::SCHEDULER_NAME);
            pod["metadata"]["annotations"] = json!({keys::CHARGED_TO: *ledger[queue].path});
        }
        let limit = if was_forced && container.queue().is_some() { LONGEST } else { USUAL_LIMIT };
        let seconds = facts.grace.saturating_add(MARGIN).min(limit).as_secs() as u32;
        Some(UnconfirmedRelease { pod, until: None, seconds })
    }

    pub(super) fn start_hold(&mut self, stored: &UnconfirmedRelease) {
        let Ok(object) = api::pod::Pod::deserialize(&stored.pod) else { return };
        let (uid, node) = (object.metadata.uid, &object.spec.node_name);
        // There is no telling how much of the time since it was stored a node that is not Ready has been so.
        let standing = self.nodes.standing(node);
        let until = stored.until.as_ref().map(api::time).filter(|_| standing.is_ready || !standing.exists);
        let left = Duration::from_secs(stored.seconds.into()).min(LONGEST);
        let hold = Hold { pod: stored.pod.clone(), until, left };
        if node.is_empty() || until.is_some_and(|until| until <= self.now) {
            return;
        }
        if self.pods.get(uid).is_some() {
            return self.widen_hold(&object, &hold);
        }
        let mut facts = Facts::new(&object, &mut self.names, &mut self.scheduler);
        (facts.created, facts.deleted) = (self.now, Some(self.now));
        self.outbox.want(Subject::Node(self.names.text(node)), Lane::Promise);
        self.set_facts(uid, facts, 0);
        self.pods[uid].hold = Some(Box::new(hold));
        self.refresh_pod(uid);
    }

    /// A standby makes holds of its own, and may have missed a resize or a longer grace period that its leader saw.
    fn widen_hold(&mut self, object: &api::pod::Pod, stored: &Hold) {
        let (uid, now) = (object.metadata.uid, self.now);
        let (pod, stored_size) = (&self.pods[uid], size::effective(object, &mut self.names));
        let Some(own) = &pod.hold else { return };
        let own_size = &pod.facts.shape.resources;
        if stored_size.fits_in(own_size) && stored.left_at(now) <= own.left_at(now) {
            return;
        }
        let seconds = stored.left_at(now).max(own.left_at(now)).as_secs_f64().ceil() as u32;
        let mut pod = own.pod.clone();
        pod["spec"]["containers"][0]["resources"]["requests"] = json!(self.names.sizes(&own_size.max(&stored_size)));
        self.drop_pod(uid);
        self.start_hold(&UnconfirmedRelease { pod, until: None, seconds });
    }

    pub(crate) fn restore_holds(&mut self) {
        self.nodes.stored_holds().iter().for_each(|stored| self.start_hold(stored));
    }

    pub(crate) fn stored_hold(&self, uid: Uid) -> Option<UnconfirmedRelease> {
        let hold = self.pods.get(uid)?.hold.as_ref()?;
        let seconds = hold.left.as_secs_f64().ceil() as u32;
        let mut pod = hold.pod.clone();
        for part in ["/spec/affinity", "/spec/volumes", "/metadata/labels", "/spec/containers/0/ports"] {
            if pod.to_string().len() <= LARGEST_STORED {
                break;
            }
            let (parent, field) = part.rsplit_once('/')?;
            pod.pointer_mut(parent).and_then(|parent| parent.as_object_mut()?.remove(field));
        }
        Some(UnconfirmedRelease { pod, until: hold.until.map(api::timestamp), seconds })
    }

    /// Runs the hold's clock, which counts only while the node is Ready. Returns whether the hold goes on.
    pub(super) fn refresh_hold(&mut self, uid: Uid) -> bool {
        let (now, is_listed, pod) = (self.now, self.is_listed(), &mut self.pods[uid]);
        let (Some(hold), Some(node)) = (&mut pod.hold, pod.facts.node.clone()) else { return false };
        let standing = self.nodes.standing(&node);
        if hold.until.is_some_and(|until| until <= now) || (!standing.exists && is_listed) {
            self.report_assumed_release(uid, "its object vanished first, and its hold has run out");
            return false;
        }
        if !standing.exists {
            self.agenda.add_at(Subject::Pod(uid), now + LIST_POLL);
        }
        if self.nodes.has_confirmed(&node, uid) {
            self.report_assumed_release(uid, "its object vanished first, and an administrator has confirmed its end");
            return false;
        }
        let refunds = standing.has_expired && pod.facts.is_ours && !pod.facts.is_assumed_released;
        if refunds {
            pod.facts.is_assumed_released = true;
            hold.pod["spec"]["schedulerName"] = json!("");
        }
        if refunds || standing.is_ready != hold.until.is_some() {
            hold.left = hold.left_at(now);
            hold.until = standing.is_ready.then_some(now + hold.left);
            self.outbox.want(Subject::Node(node), Lane::Promise);
        }
        hold.until.into_iter().for_each(|until| self.agenda.add_at(Subject::Pod(uid), until));
        true
    }
}
