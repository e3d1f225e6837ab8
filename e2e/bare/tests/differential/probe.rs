//! Finds every node that a scheduler accepts for each case, by elimination.
//!
//! The new pod is submitted. When it is bound it is given a terminal phase, which releases it at once under either
//! scheduler, and submitted again with that node ruled out. Only a case's last probe waits, so no reservation can
//! touch a later one. A refusal stands once nothing in the whole batch has moved for [`QUIET`].

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};
use tallyard_bare::{Api, ControlPlane, PATIENCE, Process, Snapshot, objects};

use crate::{
    binder,
    case::{Case, LIFTED_GATE, PROBE_LABEL},
    resources,
};

/// Longer than either scheduler takes to try a pod again after a change. kube-scheduler backs off for up to 10 s.
const QUIET: Duration = Duration::from_secs(12);

#[derive(Clone, Default)]
pub struct Verdict {
    /// The numbers of the nodes, within the case.
    pub feasible: BTreeSet<usize>,
    /// What the scheduler said of the others.
    pub refusal: String,
}

/// Stores the cases before any scheduler runs, so that neither sees them half made.
pub async fn load(cases: &[Case]) -> Result<Snapshot> {
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    api.create_all(cases.iter().flat_map(Case::namespaces).chain([resources::runtime_class()])).await?;
    Api::for_each(cases, async |case| {
        for object in case.world() {
            store(api, &object).await.with_context(|| format!("seed {}: {object}", case.seed))?;
        }
        Ok(())
    })
    .await?;
    plane.into_snapshot().await
}

/// One for each case. Their seeds must be consecutive.
pub async fn verdicts(
    world: &Snapshot,
    cases: &[Case],
    start: impl Fn(&ControlPlane) -> Result<Process>,
) -> Result<Vec<Verdict>> {
    let plane = ControlPlane::restore(world).await?;
    let mut scheduler = start(&plane)?;
    tokio::select! {
        verdicts = eliminate(plane.api(), cases, &mut scheduler) => verdicts,
        Err(error) = binder::run(plane.api()) => Err(error),
    }
}

/// A create drops the status of all but a Node, and any sign of deletion.
async fn store(api: &Api, object: &Value) -> Result<()> {
    api.create(object).await?;
    if let Some(status) = object.get("status").filter(|_| object["kind"] != "Node") {
        api.patch_status(object, status).await?;
    }
    if let Some(seconds) = object["metadata"]["deletionGracePeriodSeconds"].as_u64() {
        api.delete(object, seconds.try_into()?).await?;
    }
    Ok(())
}

async fn eliminate(api: &Api, cases: &[Case], scheduler: &mut Process) -> Result<Vec<Verdict>> {
    let mut verdicts = vec![Verdict::default(); cases.len()];
    Api::for_each(cases, async |case| submit(api, case, &Verdict::default()).await).await?;
    let (mut moved_at, mut last_refused) = (Instant::now(), 0);
    loop {
        tokio::time::sleep(Duration::from_millis(500)).await;
        scheduler.check()?;
        let (mut bound, mut gated, mut undecided, mut refused) = (vec![], vec![], vec![], 0);
        let has_been_quiet = moved_at.elapsed() > QUIET;
        for pod in live_probes(api).await? {
            let seed: usize = pod["metadata"]["labels"][PROBE_LABEL].as_str().unwrap().parse()?;
            let number = seed - cases[0].seed;
            let verdict = &mut verdicts[number];
            if let Some(node) = pod["spec"].get("nodeName") {
                let own = cases[number].nodes.iter().position(|own| own["metadata"]["name"] == *node);
                let is_new = own.is_some_and(|own| verdict.feasible.insert(own));
                ensure!(is_new, "seed {seed}: the pod went to {node}, which lacks a resource that it asked for");
                verdict.refusal.clear();
                bound.push((number, pod));
            } else if pod["spec"]["schedulingGates"][0]["name"] == LIFTED_GATE {
                gated.push(pod);
            } else if let Some(text) = refusal(&pod) {
                verdict.refusal = text;
                refused += 1;
            } else {
                undecided.push(seed);
            }
        }
        if !bound.is_empty() || !gated.is_empty() || refused != last_refused {
            let lift = json!({"spec": {"schedulingGates": null}});
            Api::for_each(gated, async |pod| api.patch(&pod, &lift).await).await?;
            Api::for_each(bound, async |(number, pod)| {
                api.patch_status(&pod, &objects::succeeded()).await?;
                submit(api, &cases[number], &verdicts[number]).await
            })
            .await?;
            (moved_at, last_refused) = (Instant::now(), refused);
        } else if undecided.is_empty() && has_been_quiet {
            return Ok(verdicts);
        }
        ensure!(moved_at.elapsed() < PATIENCE, "the pods of seeds {undecided:?} were neither bound nor refused");
    }
}

async fn submit(api: &Api, case: &Case, so_far: &Verdict) -> Result<()> {
    if so_far.feasible.len() == case.nodes.len() {
        return Ok(());
    }
    let probe = case.probe(&Vec::from_iter(so_far.feasible.iter().copied()));
    let pod = api.create(&probe).await.with_context(|| format!("seed {}: {probe}", case.seed))?;
    binder::create_ephemeral_claims(api, &pod).await
}

async fn live_probes(api: &Api) -> Result<Vec<Value>> {
    let path = format!("/api/v1/pods?labelSelector={PROBE_LABEL}&fieldSelector=status.phase=Pending");
    let mut list: Value = api.text(&path).await?.parse()?;
    let mut pods: Vec<Value> = serde_json::from_value(list["items"].take())?;
    for pod in &mut pods {
        (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    }
    Ok(pods)
}

fn refusal(pod: &Value) -> Option<String> {
    let condition = objects::condition(pod, "PodScheduled")?;
    // The API server's own word on gates outlasts them, until a scheduler replaces it.
    let is_stale = condition["reason"] == "SchedulingGated" && pod["spec"]["schedulingGates"].is_null();
    (!is_stale).then(|| format!("{}: {}", condition["reason"], condition["message"]))
}
