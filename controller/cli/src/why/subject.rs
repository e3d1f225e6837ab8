//! What was asked about, its pods, and what their own status says.

use anyhow::{Result, bail};
use itertools::Itertools;
use tallyard_crds::{
    keys,
    request::{ContainerRequestStatus, ResizeState},
};
use tallyard_reconciler::api::{self, Kind, Object, Uid, pod::Pod};
use tallyard_scheduler::Time;

use super::Explanation;
use crate::{
    amounts::{counted, span},
    resize::{Stored, is_running},
    snapshot::Snapshot,
    target::{Target, TargetKind},
};

pub const JOB_NAME: &str = "batch.kubernetes.io/job-name";

pub struct Subject<'a> {
    pub kind: TargetKind,
    pub name: &'a str,
    pub namespace: &'a str,
    request: Option<&'a api::Request>,
    pods: Vec<&'a Pod>,
    /// Those that wait for a node, and after them those that wait for an increase.
    pub waiting: Vec<&'a Pod>,
}

impl<'a> Subject<'a> {
    pub fn find(snapshot: &'a Snapshot, namespace: &'a str, target: &'a Target) -> Result<Self> {
        let name = target.name.as_str();
        let neighbours = snapshot.pods().filter(|pod| pod.metadata.namespace == namespace);
        let of_job = neighbours.clone().filter(|pod| pod.metadata.labels.get(JOB_NAME).is_some_and(|job| job == name));
        let (kind, request, pods) = match (snapshot.get(Kind::Request, namespace, name), snapshot.pod(namespace, name))
        {
            (Some(Object::Request(request)), _) if target.may_be(TargetKind::Request) => {
                let pods = neighbours.filter(|pod| is_owned_by(pod, request.metadata.uid));
                (TargetKind::Request, Some(&**request), pods.collect())
            }
            (_, Some(pod)) if target.may_be(TargetKind::Pod) => (TargetKind::Pod, None, vec![pod]),
            _ if target.may_be(TargetKind::Job) && of_job.clone().next().is_some() => {
                (TargetKind::Job, None, of_job.collect())
            }
            _ => bail!(not_found(snapshot, namespace, target)),
        };
        let waiting = pods.iter().copied().filter(|pod| waits_for_a_node(pod) || pending_increase(pod).is_some());
        let waiting = waiting.sorted_by_key(|pod| !pod.spec.node_name.is_empty()).collect();
        Ok(Self { kind, name, namespace, request, pods, waiting })
    }

    pub fn title(&self) -> String {
        let kind = match self.kind {
            TargetKind::Request => "creq",
            TargetKind::Pod => "pod",
            TargetKind::Job => "job",
        };
        format!("{kind}/{}", self.name)
    }

    /// All that can be said without a ledger.
    pub fn outline(&self, now: Time) -> Explanation {
        let status = self.request.and_then(|request| request.status.0.as_ref().ok());
        let refusal = status.into_iter().flat_map(|status| &status.conditions);
        let refusal = refusal.filter(|one| one.type_ == "Accepted" && one.status == "False");
        let refusal = refusal.map(|one| (one.reason.clone(), one.message.clone())).next();
        let lacks_pods = self.request.is_some() && status.is_none_or(|status| status.pending > 0);
        let is_waiting = !self.waiting.is_empty() || lacks_pods || refusal.is_some();

        let unbound = self.waiting.iter().filter(|pod| pod.spec.node_name.is_empty());
        let since = unbound.clone().map(|pod| pod.metadata.created()).min();
        let since = since.or(self.request.filter(|_| lacks_pods).map(|request| request.metadata.created()));
        let state = match (is_waiting, since) {
            (false, _) => "is not waiting".into(),
            (true, Some(since)) => format!("has waited for {}", span(now.since(since).as_secs())),
            (true, None) if self.waiting.is_empty() => "is not accepted".into(),
            (true, None) => "waits for room to grow".into(),
        };
        let detail = match (self.kind, status) {
            (TargetKind::Request, Some(status)) => counts(status),
            (TargetKind::Request, None) => "the controller has not seen it yet".into(),
            (TargetKind::Job, _) => {
                format!("it has {}, {} without a node", counted(self.pods.len(), "pod"), unbound.count())
            }
            (TargetKind::Pod, _) if is_waiting => String::new(),
            (TargetKind::Pod, _) => standing(self.pods[0]),
        };
        let (reason, message) = refusal.or_else(|| self.waiting.iter().find_map(|pod| reason_of(pod))).unzip();
        let unstarted = self.pods.iter().filter(|pod| is_running(pod) && pod.status.phase == "Pending");
        let unstarted = unstarted.filter(|_| self.kind != TargetKind::Pod).take(1);
        let rolled_back = self.pods.iter().filter(|pod| is_running(pod)).filter_map(|pod| Stored::of(pod));
        let unconfirmed = rolled_back.filter_map(|stored| {
            let state = stored.state.filter(|state| ![ResizeState::Confirmed, ResizeState::Pending].contains(state))?;
            Some(format!("Its last resize is {state:?}: {}.", stored.message))
        });
        let notes = unstarted.map(|pod| format!("Of pod {}: {}.", pod.metadata.name, standing(pod)));
        Explanation {
            subject: self.title(),
            namespace: self.namespace.into(),
            is_waiting,
            summary: format!("{} {state}{}{detail}.", self.title(), if detail.is_empty() { "" } else { ": " }),
            reason,
            message,
            together: 1,
            notes: notes.chain(unconfirmed.take(1)).collect(),
            ..Explanation::default()
        }
    }
}

fn not_found(snapshot: &Snapshot, namespace: &str, target: &Target) -> String {
    let name = &target.name;
    let is_blind = |kind| snapshot.forbidden.get(&kind).is_some_and(|read| read.as_deref() != Some(namespace));
    if is_blind(Kind::Pod) || (is_blind(Kind::Request) && target.may_be(TargetKind::Request)) {
        return format!("cannot look for {name}: you may not list the pods and requests of namespace {namespace}");
    }
    let what = match target.kind {
        None => "request, pod or Job with pods",
        Some(TargetKind::Request) => "request",
        Some(TargetKind::Pod) => "pod",
        Some(TargetKind::Job) => "Job with pods",
    };
    let metas = snapshot.requests().map(|request| &request.metadata).chain(snapshot.pods().map(|pod| &pod.metadata));
    let mut elsewhere = metas.filter(|meta| meta.name == *name && meta.namespace != namespace);
    let hint = elsewhere.next().map(|meta| format!("; try -n {}", meta.namespace)).unwrap_or_default();
    format!("there is no {what} named {name} in namespace {namespace}{hint}")
}

/// Of a pod that does not wait for Tallyard.
fn standing(pod: &Pod) -> String {
    let (node, scheduler, name) = (&pod.spec.node_name, &pod.spec.scheduler_name, &pod.metadata.name);
    match pod.status.phase.as_str() {
        "Succeeded" => "it has succeeded".into(),
        "Failed" => format!("it has failed {}", pod.status.message).trim_end_matches([' ', '.']).into(),
        _ if node.is_empty() && pod.metadata.deletion_timestamp.is_some() => "it is being deleted".into(),
        _ if node.is_empty() => {
            format!("it is for {scheduler} to place, and Tallyard's pods have schedulerName: tallyard")
        }
        _ if pod.metadata.deletion_timestamp.is_some() => {
            format!("it was told to stop, and stays charged until the kubelet of {node} confirms its end")
        }
        "Pending" => format!("it has node {node}, whose kubelet has yet to start it; see kubectl describe pod {name}"),
        _ => format!("it runs on {node}"),
    }
}

/// The published reason and message of a pod that waits.
pub fn reason_of(pod: &Pod) -> Option<(String, String)> {
    if !pod.spec.node_name.is_empty() {
        return pending_increase(pod).map(|stored| ("ResizePending".into(), stored.message));
    }
    let condition =
        pod.status.condition("PodScheduled").filter(|one| one.status == "False" && !one.reason.is_empty())?;
    Some((condition.reason.clone(), condition.message.clone()))
}

pub fn waits_for_a_node(pod: &Pod) -> bool {
    let is_unbound = pod.spec.node_name.is_empty() && pod.metadata.deletion_timestamp.is_none();
    is_unbound && pod.spec.scheduler_name == keys::SCHEDULER_NAME && !has_ended(pod)
}

pub fn pending_increase(pod: &Pod) -> Option<Stored> {
    Stored::of(pod).filter(|stored| stored.state == Some(ResizeState::Pending) && is_running(pod))
}

pub fn has_ended(pod: &Pod) -> bool {
    ["Succeeded", "Failed"].contains(&pod.status.phase.as_str())
}

pub fn is_owned_by(pod: &Pod, owner: Uid) -> bool {
    pod.metadata.controller().is_some_and(|controller| controller.uid.parse() == Ok(owner))
}

/// As `2 waiting, 6 running`.
pub fn counts(status: &ContainerRequestStatus) -> String {
    let all = [
        (status.pending, "waiting"),
        (status.running, "running"),
        (status.releasing, "releasing"),
        (status.succeeded, "succeeded"),
        (status.failed, "failed"),
        (status.released, "released"),
    ];
    let text = all.iter().filter(|(count, _)| *count > 0).map(|(count, word)| format!("{count} {word}")).join(", ");
    if text.is_empty() { "no containers".into() } else { text }
}
