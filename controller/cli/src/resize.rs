//! `resize`: asks for another size in place, and waits until it is confirmed or rolled back.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::{ArgAction, ArgGroup};
use itertools::Itertools;
use k8s_openapi::api::core::v1::Pod as CorePod;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tallyard_crds::{
    ContainerRequest, keys,
    quantity::{Quantities, Quantity},
    request::{DEFAULT_RESIZE_TIMEOUT_SECONDS, ResizeState},
};
use tallyard_feed::Source;
use tallyard_reconciler::api::{Kind, Uid, pod::Pod};

use crate::{
    amounts::{Amounts, counted, quantity, seconds, span},
    cluster::Cluster,
    output::{self, Output, Progress},
    snapshot::{Mirror, Snapshot},
    target::{Target, TargetKind},
};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("size").args(["cpu", "memory"]).required(true).multiple(true))]
pub struct Arguments {
    /// A request or a plain pod: NAME, creq/NAME or pod/NAME
    #[arg(value_name = "NAME")]
    target: Target,
    /// The first container's new cpu
    #[arg(long, value_parser = |text: &str| quantity("cpu", text))]
    cpu: Option<Quantity>,
    /// The first container's new memory
    #[arg(long, value_parser = |text: &str| quantity("memory", text))]
    memory: Option<Quantity>,
    /// How long an increase may wait for room, and then for the kubelet [default: the object's, or 10m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    timeout: Option<u32>,
    /// Wait for the outcome, and fail if it is rolled back
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    wait: bool,
    #[command(flatten)]
    output: Output,
}

/// What the controller keeps on a pod that has been resized.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Stored {
    pub state: Option<ResizeState>,
    pub message: String,
    pub desired: Quantities,
    pub confirmed: Quantities,
    pub granted: Quantities,
    /// A size that has been given up.
    abandoned: Option<Quantities>,
    /// In milliseconds since 1970.
    pub deadline: Option<u64>,
}

#[derive(Serialize)]
struct Report {
    /// That of the pod that is furthest from Confirmed.
    state: ResizeState,
    size: Amounts,
    pods: Vec<Outcome>,
}

#[derive(Serialize)]
struct Outcome {
    pod: String,
    state: ResizeState,
    message: String,
}

/// The object that is edited, and a view of its pods.
struct Subject<'a> {
    cluster: &'a Cluster,
    name: &'a str,
    /// None for a plain pod.
    request: Option<Uid>,
    uid: Uid,
    mirror: Mirror,
    size: Amounts,
    timeout: u32,
}

pub async fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    ensure!(arguments.timeout != Some(0), "--timeout is at least a second");
    let mut subject = Subject::find(cluster, &arguments.target).await?;
    let mut size = subject.size.clone();
    for (resource, quantity) in [("cpu", &arguments.cpu), ("memory", &arguments.memory)] {
        if let Some(amount) = quantity.as_ref().map(|quantity| quantity.amount(resource)).transpose()? {
            ensure!(amount > 0, "--{resource} must be above 0: a running container cannot give up a request");
            size.0.insert(resource.into(), amount);
        }
    }
    subject.timeout = arguments.timeout.unwrap_or(subject.timeout);
    if let Some(kept) = subject.size_kept_instead_of(&size)? {
        output::note(format_args!("{size} was rolled back before, so {kept} is confirmed first"));
        subject.ask(&kept, None).await?;
        subject.wait(&kept).await?;
    }
    subject.ask(&size, arguments.timeout).await?;
    let title = format!("{}/{}", if subject.request.is_some() { "creq" } else { "pod" }, subject.name);
    if !arguments.wait {
        let report = Report { state: ResizeState::Pending, size, pods: Vec::new() };
        return arguments.output.print(&report, |report| format!("{title} asked for {}", report.size));
    }
    let pods = subject.wait(&size).await?;
    let report = Report { state: pods.iter().map(|one| one.state).max().unwrap_or(ResizeState::Confirmed), size, pods };
    let (confirmed, failed): (Vec<_>, Vec<_>) = report.pods.iter().partition(|one| one.state == ResizeState::Confirmed);
    arguments.output.print(&report, |Report { size, .. }| match (confirmed.len(), subject.request) {
        (0, _) if failed.is_empty() => format!("{title} has nothing running; its containers will start with {size}"),
        (0, _) => String::new(),
        (_, None) => format!("{title} confirmed at {size}"),
        (count, Some(_)) => format!("{title} confirmed at {size} in {}", counted(count, "container")),
    })?;
    let Some(first) = failed.first() else { return Ok(()) };
    let which = subject.request.map(|_| format!(" in {} of {}", failed.len(), counted(report.pods.len(), "container")));
    bail!("{title} was rolled back{}: {}", which.unwrap_or_default(), first.message)
}

impl Stored {
    pub fn of(pod: &Pod) -> Option<Self> {
        serde_json::from_str(pod.metadata.annotations.get(keys::RESIZE_STATE)?).ok()
    }
}

impl<'a> Subject<'a> {
    async fn find(cluster: &'a Cluster, target: &'a Target) -> Result<Self> {
        let (name, namespace) = (target.name.as_str(), &cluster.namespace);
        ensure!(target.kind != Some(TargetKind::Job), "a Job cannot be resized; name one of its pods");
        let (requests, pods) = (Source::of(Kind::Request).within(namespace), Source::of(Kind::Pod).within(namespace));
        if target.may_be(TargetKind::Request) && name.len() <= 63 {
            let mirror =
                Mirror::open(cluster, [requests.named(name), pods.clone().labelled(keys::REQUEST, name)]).await?;
            let found = mirror.snapshot.requests().next().map(|request| (request.metadata.uid, request.spec.0.clone()));
            if let Some((uid, spec)) = found {
                let spec = spec.map_err(|error| anyhow::anyhow!("the spec of creq/{name} cannot be read: {error}"))?;
                let (size, timeout) = (resizable(&spec.resources), spec.resize_timeout_seconds);
                return Ok(Self { cluster, name, request: Some(uid), uid, mirror, size, timeout });
            }
        }
        let mirror = Mirror::open(cluster, [pods.named(name)]).await?;
        let pod = mirror.snapshot.pods().next().filter(|_| target.may_be(TargetKind::Pod));
        let pod = pod.with_context(|| format!("there is no request or pod {name} in namespace {namespace}"))?;
        let (meta, scheduler) = (&pod.metadata, &pod.spec.scheduler_name);
        ensure!(scheduler == keys::SCHEDULER_NAME, "pod/{name} belongs to {scheduler}, not to Tallyard");
        if let Some(request) = meta.labels.get(keys::REQUEST).filter(|_| meta.annotations.contains_key(keys::CONTAINER))
        {
            bail!("pod/{name} takes its size from its request; resize creq/{request}");
        }
        ensure!(!pod.spec.node_name.is_empty(), "pod/{name} has no node yet, and only a running pod can be resized");
        ensure!(is_running(pod), "pod/{name} has ended, or is being deleted");
        let stated = meta.annotations.get(keys::RESIZE_TIMEOUT).and_then(|seconds| seconds.trim().parse().ok());
        let (uid, timeout) = (meta.uid, stated.unwrap_or(DEFAULT_RESIZE_TIMEOUT_SECONDS));
        let size = pod.spec.containers.first().map(|first| resizable(&first.resources.requests)).unwrap_or_default();
        Ok(Self { cluster, name, request: None, uid, mirror, size, timeout })
    }

    /// The controller tries a size that failed again only after another has been asked for.
    fn size_kept_instead_of(&self, size: &Amounts) -> Result<Option<Amounts>> {
        let gave_up = |stored: &Stored| {
            is_about(stored, size) && matches!(stored.state, Some(ResizeState::RolledBack | ResizeState::RollingBack))
        };
        let kept = members(&self.mirror.snapshot, self.request)
            .map(|pod| Stored::of(pod).filter(gave_up).map(|stored| Amounts::of(&stored.granted)))
            .dedup();
        let mut kept = kept.collect_vec();
        ensure!(
            kept.len() <= 1 || kept.iter().all(Option::is_none),
            "{size} was rolled back in some of its containers, and is not tried there again; ask for another size"
        );
        Ok(kept.pop().flatten())
    }

    async fn ask(&self, size: &Amounts, timeout: Option<u32>) -> Result<()> {
        let (client, namespace, parameters) =
            (self.cluster.client.clone(), &self.cluster.namespace, PatchParams::default());
        let mut patch = json!({"metadata": {"uid": self.uid}});
        if self.request.is_some() {
            patch["spec"] = json!({"resources": size});
            timeout.into_iter().for_each(|seconds| patch["spec"]["resizeTimeoutSeconds"] = json!(seconds));
            let api = Api::<ContainerRequest>::namespaced(client, namespace);
            api.patch_metadata(self.name, &parameters, &Patch::Merge(patch)).await?;
        } else {
            let stated = size.quantities().iter().map(|(name, quantity)| format!("{name}={quantity}")).join(",");
            let annotations = &mut patch["metadata"]["annotations"];
            annotations[keys::RESIZE] = json!(stated);
            timeout.into_iter().for_each(|seconds| annotations[keys::RESIZE_TIMEOUT] = json!(seconds.to_string()));
            Api::<CorePod>::namespaced(client, namespace).patch(self.name, &parameters, &Patch::Merge(patch)).await?;
        }
        Ok(())
    }

    /// An increase has its timeout twice: for room, and then for the kubelet.
    async fn wait(&mut self, size: &Amounts) -> Result<Vec<Outcome>> {
        let (name, request, patience) = (self.name, self.request, 2 * u64::from(self.timeout) + 120);
        let had_pods = members(&self.mirror.snapshot, request).next().is_some();
        let (mut progress, mut was_asked) = (Progress::default(), false);
        let settled = self.mirror.until(|snapshot| {
            if let Some(spec) = snapshot.requests().next().and_then(|request| request.spec.0.as_ref().ok()) {
                let is_asked = resizable(&spec.resources) == *size;
                ensure!(is_asked || !was_asked, "someone else has given {name} another size");
                was_asked = is_asked;
            }
            let outcomes = members(snapshot, request).map(|pod| outcome(pod, size)).collect_vec();
            ensure!(!had_pods || !outcomes.is_empty(), "{name} ended before the resize did");
            let is_open = |one: &Option<Outcome>| {
                one.as_ref().is_none_or(|one| matches!(one.state, ResizeState::Pending | ResizeState::InProgress))
            };
            match outcomes.iter().find(|one| is_open(one)) {
                None => return Ok(Some(outcomes.into_iter().flatten().collect())),
                Some(Some(open)) if open.message.is_empty() => {}
                Some(Some(open)) => progress.tell(format!("pod/{}: {:?}: {}", open.pod, open.state, open.message)),
                Some(None) => {
                    progress.tell_if_slow("waiting for its containers to start, or for the controller".into())
                }
            }
            Ok(None)
        });
        let late = || format!("there is no outcome after {}; the resize stands", span(patience));
        tokio::time::timeout(Duration::from_secs(patience), settled).await.ok().with_context(late)?
    }
}

/// None until the controller has taken up this size.
fn outcome(pod: &Pod, size: &Amounts) -> Option<Outcome> {
    let name = pod.metadata.name.clone();
    if let Some(mut stored) = Stored::of(pod) {
        // The state then speaks of an earlier increase, which the kubelet has yet to confirm.
        if stored.state == Some(ResizeState::InProgress) && stored.abandoned.as_ref() == Some(&stored.desired) {
            stored.state = Some(ResizeState::RolledBack);
            stored.message = format!("it was given up, and {}", stored.message);
        }
        return Some(Outcome {
            pod: name,
            state: stored.state.filter(|_| is_about(&stored, size))?,
            message: stored.message,
        });
    }
    let membership: Value = serde_json::from_str(pod.metadata.annotations.get(keys::CONTAINER)?).ok()?;
    let was_born_so = membership["born"] == json!([size.get("cpu"), size.get("memory")]);
    was_born_so.then(|| Outcome {
        pod: name,
        state: ResizeState::Confirmed,
        message: format!("it started with {size}"),
    })
}

fn is_about(stored: &Stored, size: &Amounts) -> bool {
    let desired = Amounts::of(&stored.desired);
    size.iter().all(|(resource, amount)| desired.get(resource) == amount)
}

fn members(snapshot: &Snapshot, request: Option<Uid>) -> impl Iterator<Item = &Pod> {
    snapshot.pods().filter(move |pod| is_running(pod) && request.is_none_or(|uid| crate::why::is_owned_by(pod, uid)))
}

pub fn is_running(pod: &Pod) -> bool {
    !pod.spec.node_name.is_empty() && pod.metadata.deletion_timestamp.is_none() && !crate::why::has_ended(pod)
}

fn resizable(quantities: &Quantities) -> Amounts {
    Amounts::of(quantities).map(|name, amount| if ["cpu", "memory"].contains(&name) { amount } else { 0 })
}
