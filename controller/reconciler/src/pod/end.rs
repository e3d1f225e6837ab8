//! How a pod ended, as far as its status tells.

use std::time::Duration;

use tallyard_scheduler::Time;

use crate::api::{
    self,
    pod::{Pod, Status, Terminated},
};

/// The kubelet deletes a pod this soon after it has stopped it. A pod that ended earlier ended by itself.
const KUBELET_CLEANUP: Duration = Duration::from_secs(10);

/// The reason of a container that exited with 0.
const COMPLETED: &str = "Completed";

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

impl End {
    pub(super) fn of(Pod { metadata, status, .. }: &Pod, deleted: Option<Time>) -> Option<Self> {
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

/// Whether every container has exited with 0, and none will be started again.
pub(super) fn has_completed(Pod { spec, status, .. }: &Pod) -> bool {
    let mut ends = status.container_statuses.iter().map(|container| container.state.terminated.as_ref());
    let may_restart = spec.restart_policy == "Always" || spec.containers.iter().any(|one| one.restart_policy.is_some());
    !may_restart && ends.len() > 0 && ends.all(|end| end.is_some_and(|end| end.reason == COMPLETED))
}

/// Whether the runtime or the kubelet cannot tell how some container ended, and none is known to have failed.
fn has_lost_its_containers(status: &Status) -> bool {
    let containers = status.container_statuses.iter().chain(&status.init_container_statuses);
    let ends = containers.filter_map(|one| one.state.terminated.as_ref().or(one.last_state.terminated.as_ref()));
    let mut failures = ends.map(|end| end.reason.as_str()).filter(|&reason| reason != COMPLETED).peekable();
    failures.peek().is_some() && failures.all(|reason| ["Unknown", "ContainerStatusUnknown"].contains(&reason))
}
