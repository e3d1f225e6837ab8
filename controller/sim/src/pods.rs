//! The truth about each pod: its object as last stored, and its process.

use std::rc::Rc;

use tallyard_crds::keys;
use tallyard_reconciler::api::{self, Uid};

use crate::{
    Cluster, Milliseconds,
    check::Notes,
    kubelet::Process,
    objects::{Size, has_ended},
    server::{Change, Stored},
};

pub(crate) struct Pod {
    pub stored: Rc<Stored>,
    pub is_ours: bool,
    pub is_terminal: bool,
    /// The number of its node's kubelet.
    pub node: Option<usize>,
    pub spec: Size,
    /// The size that its status says is admitted.
    pub reported: Size,
    pub port: Option<u16>,
    /// The tag labels that it keeps away from.
    pub avoids: Vec<String>,
    pub member: Option<Member>,
    pub deleted_at: Option<Milliseconds>,
    pub gone_at: Option<Milliseconds>,
    /// None until a kubelet has dealt with it.
    pub process: Option<Process>,
    pub notes: Notes,
}

/// One attempt at one container of a request.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct Member {
    pub request: Uid,
    pub index: u32,
    pub attempt: u32,
}

impl Pod {
    pub fn object(&self) -> &api::pod::Pod {
        self.stored.pod()
    }

    pub fn name(&self) -> &str {
        &self.object().metadata.name
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.object().metadata.annotations.get(key).map(String::as_str)
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.object().metadata.labels.get(key).map(String::as_str)
    }

    pub fn number(&self, annotation: &str) -> Option<u64> {
        self.annotation(annotation)?.parse().ok()
    }

    pub fn grace(&self) -> Milliseconds {
        self.object().spec.termination_grace_period_seconds.unwrap_or_default().unsigned_abs() * 1000
    }

    pub fn running(&self) -> Option<&Process> {
        self.process.as_ref().filter(|process| process.end.is_none())
    }

    /// Whether its object exists, and does not say that it has ended.
    pub fn is_open(&self) -> bool {
        self.gone_at.is_none() && !self.is_terminal
    }

    pub fn waits(&self) -> bool {
        self.is_ours && self.is_open() && self.node.is_none() && self.deleted_at.is_none()
    }

    /// What its process holds, or may take at any moment because its spec or its record of a resize says so. None:
    /// nothing, ever again.
    pub fn holds(&self) -> Option<Size> {
        let asked = (self.is_open() && self.node.is_some()).then(|| self.spec.max(self.notes.promised));
        match &self.process {
            None => asked,
            Some(process) => {
                process.end.is_none().then(|| process.allocated.max(process.actual).max(asked.unwrap_or_default()))
            }
        }
    }

    /// Whether the two may not share a node, for a port or a tag.
    pub fn clashes_with(&self, other: &Self) -> bool {
        let avoids = |one: &Self, other: &Self| one.avoids.iter().any(|tag| other.label(tag).is_some());
        (self.port.is_some() && self.port == other.port) || avoids(self, other) || avoids(other, self)
    }

    pub fn describe(stored: &Stored) -> String {
        let api::pod::Pod { metadata: meta, spec, status } = stored.pod();
        let conditions = status.conditions.iter().map(|one| format!("{} {}", one.reason, one.message));
        let annotations = [keys::CAUSE, keys::ASSUMED, keys::RESIZE, keys::RESIZE_STATE];
        let mut words = vec![spec.node_name.clone(), status.phase.clone(), status.reason.clone()];
        words.push(format!("{:?}", Size::of(&spec.containers[0].resources.requests)));
        words.extend(
            status.container_statuses.first().map(|one| format!("has {:?}", Size::of(&one.allocated_resources))),
        );
        words.extend(meta.deletion_grace_period_seconds.map(|grace| format!("deleted({grace})")));
        words.extend((!meta.finalizers.is_empty()).then(|| "finalizer".into()));
        words.extend(conditions.chain(annotations.iter().filter_map(|&key| meta.annotations.get(key).cloned())));
        words.retain(|word| !word.trim().is_empty());
        words.join(" ")
    }

    fn new(stored: &Rc<Stored>) -> Self {
        let api::pod::Pod { metadata: meta, spec, .. } = stored.pod();
        let terms =
            &stored.json["spec"]["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"];
        let avoided = terms.as_array().into_iter().flatten().map(|term| &term["labelSelector"]["matchExpressions"][0]);
        let member = meta.owner_references.first().and_then(|owner| {
            let mut numbers = meta.name.rsplit('-').map(str::parse);
            let (attempt, index) = (numbers.next()?.ok()?, numbers.next()?.ok()?);
            Some(Member { request: owner.uid.parse().ok()?, index, attempt })
        });
        Self {
            stored: stored.clone(),
            is_ours: spec.scheduler_name == keys::SCHEDULER_NAME,
            is_terminal: false,
            node: None,
            spec: Size::default(),
            reported: Size::default(),
            port: spec.containers[0].ports.first().map(|port| port.host_port),
            avoids: avoided.filter_map(|test| test["key"].as_str().map(String::from)).collect(),
            member,
            deleted_at: None,
            gone_at: None,
            process: None,
            notes: Notes::default(),
        }
    }
}

impl Cluster {
    pub(crate) fn follow_pod(&mut self, Change { stored, is_deletion }: &Change) {
        let (object, now) = (stored.pod(), self.now);
        let node = self.kubelets.iter().position(|kubelet| kubelet.name == object.spec.node_name);
        let pod = self.pods.entry(object.metadata.uid).or_insert_with(|| Pod::new(stored));
        let spec = Size::of(&object.spec.containers[0].resources.requests);
        let is_deleted = object.metadata.deletion_timestamp.is_some();
        let is_news_to_the_kubelet = *is_deletion
            || (node, spec, is_deleted) != (pod.node, pod.spec, pod.deleted_at.is_some())
            || object.metadata.generation != pod.object().metadata.generation;
        (pod.stored, pod.node, pod.spec, pod.is_terminal) = (stored.clone(), node, spec, has_ended(object));
        let status = object.status.container_statuses.first();
        pod.reported = status.map(|status| Size::of(&status.allocated_resources)).unwrap_or_default();
        pod.deleted_at = pod.deleted_at.or(is_deleted.then_some(now));
        pod.gone_at = is_deletion.then_some(now);
        self.note_pod(object.metadata.uid);
        if let Some(kubelet) = node.filter(|_| is_news_to_the_kubelet) {
            self.wake_kubelet(kubelet);
        }
    }
}
