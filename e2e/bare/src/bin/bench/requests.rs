//! ContainerRequests: against the same work as Jobs, and as a very long backlog.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Value, json};
use tallyard_bare::{Api, objects};

use crate::{
    audit::now,
    cluster,
    comparison::{ALONE, Bench, WITH_CEILING},
    figures::{Contender, Figure, Row, Target, percentile},
    trial::Trial,
};

const CPU: &str = "1";
const MEMORY: &str = "2Gi";

/// Every pod succeeds as soon as all are bound.
pub async fn against_jobs(bench: &mut Bench<'_>) -> Result<()> {
    const EACH: usize = 100;
    let (nodes, groups) = (bench.scaled(5_000), bench.scaled(100));
    let title = format!("{groups} ContainerRequests of {EACH}, against Jobs with kube-controller-manager");
    let targets = [
        (Figure::AllBoundSeconds, Target::AtMostTimes(0.5)),
        (Figure::AllDoneSeconds, Target::AtMostTimes(0.5)),
        (Figure::StatusGapSeconds, Target::Under(2.0)),
    ];
    let snapshot = bench.nodes(nodes).await?;
    bench
        .compare(Row::new(title, &targets), WITH_CEILING, &snapshot, async |trial| {
            trial.start()?;
            let (make, status): (fn(&str, usize) -> Value, _) = match trial.contender {
                Contender::Ceiling => return create_and_bind(trial, groups * EACH, nodes).await,
                Contender::Tallyard => (request, "containerrequests/status"),
                Contender::KubeScheduler => {
                    trial.start_job_controller()?;
                    (job, "jobs/status")
                }
            };
            // The status of an empty one shows that its controller is up.
            let empty = trial.api.create(&make("empty", 0)).await?;
            trial.until("a first status", async |trial| Ok(trial.times_of(status).next().is_some())).await?;
            trial.warm_up().await?;

            trial.api.create_all((0..groups).map(|number| make(&format!("work-{number}"), EACH))).await?;
            trial.record_binds(groups * EACH).await?;
            succeed(trial).await?;
            trial
                .until("every end to be recorded", async |trial| {
                    tokio::time::sleep(Duration::from_millis(500)).await;
                    let all = trial.api.list(&empty).await?;
                    Ok(all.iter().filter(|one| one["status"]["succeeded"] == EACH).count() == groups)
                })
                .await?;
            trial.record_costs(groups * EACH).await?;
            trial.record_last(Figure::AllDoneSeconds, status)
        })
        .await
}

/// The requests wait behind their queue's max, so that the cluster has room for another queue.
pub async fn backlog(bench: &mut Bench<'_>) -> Result<()> {
    const EACH: usize = 1_000;
    const ADMITTED: usize = 100;
    const REST: Duration = Duration::from_secs(10);
    let (nodes, requests) = (bench.scaled(5_000), bench.scaled(1_000));
    let targets = [
        (Figure::PeakRssMebibytes, Target::Under(150.0)),
        (Figure::IdleCpuPercent, Target::Under(2.0)),
        (Figure::SmallJobSeconds, Target::Under(1.0)),
    ];
    let row = Row::new(format!("{} containers waiting in {requests} requests", requests * EACH), &targets);
    let snapshot = bench.nodes(nodes).await?;
    bench
        .compare(row, ALONE, &snapshot, async |trial| {
            trial.api.create(&objects::queue("backlog", json!({"max": {"cpu": ADMITTED}}))).await?;
            trial.start()?;
            trial.warm_up().await?;
            let waiting = (0..requests).map(|number| {
                let mut request = request(&format!("backlog-{number}"), EACH);
                request["spec"]["queue"] = json!("backlog");
                request
            });
            trial.api.create_all(waiting).await?;
            trial.until_bound(ADMITTED).await?;
            trial.record_costs(0).await?;

            let before = trial.cpu_seconds()?;
            tokio::time::sleep(REST).await;
            trial.record(Figure::IdleCpuPercent, (trial.cpu_seconds()? - before) / REST.as_secs_f64() * 100.0);

            let mut waits = Vec::new();
            for number in 0..5 {
                let (created, bound) = (now(), trial.binds.len() + 4);
                trial.api.create(&request(&format!("small-{number}"), 4)).await?;
                trial.until_bound(bound).await?;
                waits.push(trial.binds[bound - 1].1 - created);
            }
            trial.record(Figure::SmallJobSeconds, percentile(waits, 100));
            trial.record_processes()
        })
        .await
}

async fn create_and_bind(trial: &mut Trial, pods: usize, nodes: usize) -> Result<()> {
    let api = trial.audited_api()?;
    Api::for_each(0..pods, async |number| {
        let pod = api.create(&objects::pod(&format!("pod-{number}"), CPU, MEMORY)).await?;
        api.bind(&pod, &cluster::node_name(number % nodes)).await
    })
    .await?;
    trial.record_binds(pods).await?;
    // Nothing can have recorded the ends before the kubelets have reported them.
    succeed(trial).await?;
    trial.record_now(Figure::AllDoneSeconds);
    trial.record_costs(pods).await
}

async fn succeed(trial: &Trial) -> Result<()> {
    let succeeded = objects::succeeded();
    let report =
        async |(name, _): &(String, f64)| trial.kubelet.patch_status(&cluster::pod_named(name), &succeeded).await;
    Api::for_each(&trial.binds, report).await
}

fn request(name: &str, count: usize) -> Value {
    objects::request(name, count, CPU, MEMORY)
}

fn job(name: &str, count: usize) -> Value {
    let template = json!({"spec": objects::pod(name, CPU, MEMORY)["spec"]});
    json!({
        "apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": name, "namespace": "default"},
        "spec": {"completions": count, "parallelism": count, "template": template},
    })
}
