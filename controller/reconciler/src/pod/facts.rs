//! What is kept of a pod's object.

use std::{rc::Rc, time::Duration};

use tallyard_crds::keys;
use tallyard_scheduler::{KnownShape, Labels, Scheduler, Text, Time};

use super::{
    end::{End, has_completed},
    shape,
    size::Sizes,
};
use crate::{
    Names,
    api::{self, Version, pod::Pod},
    request::Membership,
};

pub(crate) struct Facts {
    pub namespace: Text,
    pub name: Text,
    pub version: Version,
    pub generation: i64,
    pub created: Time,
    pub labels: Labels,
    /// The UID of its controller.
    pub owner: Option<Text>,
    pub shape: KnownShape,
    pub claims: Box<[UsedClaim]>,
    pub priority: i32,
    pub preempts: bool,
    /// Whether it names Tallyard as its scheduler.
    pub is_ours: bool,
    pub is_mirror: bool,
    pub leaves_in_a_drain: bool,
    pub is_gated: bool,
    pub unsupported: Option<&'static str>,
    pub node: Option<Text>,
    pub charged_to: Option<Text>,
    pub started: Option<Time>,
    pub grace: Duration,
    /// When its deletion was asked for.
    pub deleted: Option<Time>,
    pub is_disrupted: bool,
    pub is_assumed_released: bool,
    /// Whether its work is done, though its phase may still wait for a sidecar or for the kubelet.
    pub has_completed: bool,
    pub end: Option<End>,
    /// The reason and message of a PodScheduled condition that is false.
    pub said: Option<(Text, Text)>,
    pub has_finalizer: bool,
    pub membership: Option<Box<Membership>>,
    /// Only for a pod that may be resized.
    pub sizes: Option<Rc<Sizes>>,
}

#[derive(PartialEq)]
pub(crate) struct UsedClaim {
    pub name: Text,
    pub is_ephemeral: bool,
}

/// Another scheduler's pod is of no concern until it has a node.
pub(super) fn may_matter(Pod { metadata, spec, .. }: &Pod) -> bool {
    !spec.node_name.is_empty() || spec.scheduler_name == keys::SCHEDULER_NAME || !metadata.finalizers.is_empty()
}

impl Facts {
    pub fn new(pod: &Pod, names: &mut Names, scheduler: &mut Scheduler) -> Self {
        let Pod { metadata: meta, spec, status } = pod;
        let is_ours = spec.scheduler_name == keys::SCHEDULER_NAME;
        let seconds = |seconds: Option<i64>| seconds.map(|seconds| Duration::from_secs(seconds.max(0).unsigned_abs()));
        let deletion_grace = seconds(meta.deletion_grace_period_seconds).unwrap_or_default();
        let grace = seconds(spec.termination_grace_period_seconds).unwrap_or(Duration::from_secs(30));
        let deleted = meta.deletion_timestamp.as_ref().map(api::time);
        let deleted = deleted.map(|due| Time(due.0.saturating_sub((Time(0) + deletion_grace).0)));
        let end = End::of(pod, deleted);
        let unscheduled = status.condition("PodScheduled").filter(|condition| condition.status == "False");
        let claims = spec.volumes.iter().filter_map(|volume| match &volume.persistent_volume_claim {
            Some(claim) => Some(UsedClaim { name: names.text(&claim.claim_name), is_ephemeral: false }),
            None => volume
                .ephemeral
                .map(|_| UsedClaim { name: format!("{}-{}", meta.name, volume.name).into(), is_ephemeral: true }),
        });
        let mut claims: Vec<_> = claims.collect();
        claims.sort_by(|one, other| one.name.cmp(&other.name));
        claims.dedup();
        let membership = Membership::of(meta).filter(|_| is_ours).map(Box::new);
        let may_be_resized = membership.is_some()
            || [keys::RESIZE, keys::RESIZE_STATE].iter().any(|&key| meta.annotations.contains_key(key));
        Self {
            namespace: names.text(&meta.namespace),
            name: meta.name.as_str().into(),
            version: meta.resource_version,
            generation: meta.generation,
            created: meta.created(),
            labels: names.labels(&meta.labels),
            owner: meta.controller().filter(|_| is_ours).map(|owner| names.text(&owner.uid)),
            shape: scheduler.shape(shape::of(pod, names, grace, is_ours)),
            claims: claims.into(),
            priority: spec.priority,
            preempts: spec.preemption_policy != "Never",
            is_ours,
            is_mirror: shape::is_mirror(meta),
            leaves_in_a_drain: is_ours && !shape::is_daemon(meta),
            is_gated: !spec.scheduling_gates.is_empty(),
            unsupported: shape::unsupported(spec),
            node: (!spec.node_name.is_empty()).then(|| names.text(&spec.node_name)),
            charged_to: meta
                .annotations
                .get(keys::CHARGED_TO)
                .filter(|path| is_ours && !path.is_empty())
                .map(|path| names.text(path)),
            started: status.start_time.as_ref().map(api::time),
            // A second, shorter delete does not cut short a kill that is under way.
            grace: grace.max(deletion_grace),
            deleted,
            is_disrupted: status.condition("DisruptionTarget").is_some_and(|condition| condition.status == "True"),
            is_assumed_released: is_ours && deleted.is_some() && meta.annotations.contains_key(keys::ASSUMED),
            has_completed: has_completed(pod),
            end,
            said: unscheduled
                .filter(|_| is_ours)
                .map(|condition| (names.text(&condition.reason), names.text(&condition.message))),
            has_finalizer: meta.finalizers.iter().any(|finalizer| finalizer == keys::FINALIZER),
            membership,
            sizes: (is_ours && may_be_resized && end.is_none()).then(|| Rc::new(Sizes::of(pod, names))),
        }
    }
}
