//! What is kept of a pod's object.

use std::{rc::Rc, time::Duration};

use tallyard_crds::keys;
use tallyard_scheduler::{KnownShape, Labels, Scheduler, Text, Time};

use super::{shape, size::Sizes};
use crate::{
    Names,
    api::{
        self, Version,
        pod::{Pod, Status, Terminated},
    },
    request::Membership,
};

/// The kubelet deletes a pod this soon after it has stopped it. A pod that ended earlier ended by itself.
const KUBELET_CLEANUP: Duration = Duration::from_secs(10);

/// The reason of a container that exited with 0.
const COMPLETED: &str = "Completed";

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

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct End {
    pub exit: Exit,
    /// It had ended before its deletion, if it is being deleted at all.
    pub is_older_than_deletion: bool,
    /// The garbage collector wrote the phase, not the kubelet.
    pub is_assumed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Exit {
    Succeeded,
    Failed,
    /// The kubelet did not admit it, or did not get to start it.
    Refused,
    /// Its node lost its containers, as in a hard reboot, so no one knows how they ended.
    Unknown,
    /// The kubelet stopped it, to relieve or shut down the node.
    Evicted,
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

impl End {
    fn of(Pod { metadata, status, .. }: &Pod, deleted: Option<Time>) -> Option<Self> {
        let disruption = status.condition("DisruptionTarget").filter(|condition| condition.status == "True");
        let disruption = disruption.map_or("", |condition| &condition.reason);
        // A kubelet that restarts while it starts a container fails it, though its process never ran.
        let was_cut_off = |end: &Terminated| end.reason == "StartError" && end.message.contains("context canceled");
        let mut ends = status.container_statuses.iter().chain(&status.init_container_statuses);
        let never_started = ends.any(|container| container.state.terminated.as_ref().is_some_and(was_cut_off));
        let exit = match status.phase.as_str() {
            "Succeeded" | "Failed" if disruption == "TerminationByKubelet" => Exit::Evicted,
            "Succeeded" => Exit::Succeeded,
            "Failed" if status.message.starts_with("Pod was rejected") || status.reason.starts_with("OutOf") => {
                Exit::Refused
            }
            "Failed" if never_started => Exit::Refused,
            // A later eviction overwrites the kubelet's reason in the condition, but not this one.
            "Failed" if status.reason == "Evicted" && !disruption.is_empty() => Exit::Evicted,
            "Failed" if status.reason.is_empty() && has_lost_its_containers(status) => Exit::Unknown,
            "Failed" => Exit::Failed,
            _ => return None,
        };
        let states = status.container_statuses.iter().map(|container| &container.state);
        let finished =
            states.clone().filter_map(|state| state.terminated.as_ref()?.finished_at.as_ref()).map(api::time);
        let finished = finished.filter(|&time| time > Time(0)).max();
        // A deletion raises the generation, and the kubelet takes no further look at a pod that has ended.
        let missed_deletion = (1..metadata.generation).contains(&status.observed_generation);
        Some(Self {
            exit,
            is_older_than_deletion: missed_deletion
                || deleted.is_none_or(|deleted| finished.is_some_and(|end| end + KUBELET_CLEANUP < deleted)),
            is_assumed: disruption == "DeletionByPodGC" || states.clone().any(|state| state.running.is_some()),
        })
    }
}

fn has_completed(Pod { spec, status, .. }: &Pod) -> bool {
    let mut ends = status.container_statuses.iter().map(|container| container.state.terminated.as_ref());
    spec.restart_policy != "Always" && ends.len() > 0 && ends.all(|end| end.is_some_and(|end| end.reason == COMPLETED))
}

/// Whether the runtime or the kubelet cannot tell how some container ended, and none is known to have failed.
fn has_lost_its_containers(status: &Status) -> bool {
    let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
    let ends = containers.filter_map(|one| one.state.terminated.as_ref().or(one.last_state.terminated.as_ref()));
    let mut failures = ends.map(|end| end.reason.as_str()).filter(|&reason| reason != COMPLETED).peekable();
    failures.peek().is_some() && failures.all(|reason| ["Unknown", "ContainerStatusUnknown"].contains(&reason))
}
