//! The other features, each on a small cluster and on one ten times as large, with work in proportion.

use anyhow::Result;
use serde_json::{Value, json};
use tallyard_bare::{Api, ControlPlane, objects};

use crate::{
    cluster,
    comparison::{ALONE, BOTH, Bench},
    figures::{Figure, Row},
    trial::report_running,
};

pub async fn small_and_large(
    bench: &mut Bench<'_>,
    nodes: usize,
    measure: impl AsyncFn(&mut Bench<'_>, usize) -> Result<()>,
) -> Result<()> {
    let small = bench.scaled(nodes);
    measure(bench, small).await?;
    measure(bench, small * 10).await
}

pub async fn gangs(bench: &mut Bench<'_>, nodes: usize) -> Result<()> {
    const GANGS: usize = 10;
    let snapshot = bench.nodes(nodes).await?;
    let row = Row::new(format!("{GANGS} gangs of {nodes} on {nodes} nodes"), &[]);
    bench
        .compare(row, ALONE, &snapshot, async |trial| {
            trial.start()?;
            trial.warm_up().await?;
            let gangs = (0..GANGS).map(|number| {
                let mut gang = objects::request(&format!("gang-{number}"), nodes, "2", "4Gi");
                gang["spec"]["minCount"] = json!(nodes);
                gang
            });
            trial.api.create_all(gangs).await?;
            trial.finish(GANGS * nodes).await
        })
        .await
}

/// The only workload that changes a default: the delay before preemption would be all that it measured.
pub async fn preemption(bench: &mut Bench<'_>, nodes: usize) -> Result<()> {
    let owner = objects::queue("owner", json!({"guaranteed": {"*": "50%"}}));
    let queues = [owner, objects::queue("borrower", json!({}))];
    let plane = bench.load(nodes, queues.into_iter().chain(cluster::filling(nodes, "borrower"))).await?;
    let row = Row::new(format!("{nodes} pods preempt as many on {nodes} full nodes, with no delay"), &[]);
    bench
        .compare(row, ALONE, &plane.into_snapshot().await?, async |trial| {
            trial.start_with(&["--preemption-delay=0s"])?;
            trial.warm_up().await?;
            let claimant = |number| cluster::in_queue(cluster::large_pod(&format!("claimant-{number}")), "owner");
            trial.api.create_all((0..nodes).map(claimant)).await?;
            trial.finish(nodes).await
        })
        .await
}

pub async fn resizes(bench: &mut Bench<'_>, nodes: usize) -> Result<()> {
    let (snapshot, pods) = (bench.nodes(nodes).await?, nodes * 2);
    let row = Row::new(format!("{pods} containers grow on {nodes} nodes"), &[]);
    bench
        .compare(row, ALONE, &snapshot, async |trial| {
            // One to a node or two, so that each has room to grow into.
            let mut request = objects::request("growing", pods, "1", "1Gi");
            request["spec"]["template"]["metadata"] = json!({"labels": {"group": "growing"}});
            request["spec"]["template"]["spec"]["topologySpreadConstraints"] = json!([{
                "labelSelector": {"matchLabels": {"group": "growing"}},
                "topologyKey": objects::HOSTNAME, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule",
            }]);
            trial.api.create(&request).await?;
            trial.start()?;
            trial.until_bound(pods).await?;
            Api::for_each(&trial.binds, async |(name, _)| report_running(&trial.kubelet, name).await).await?;
            trial.until_quiet().await?;

            trial.begin()?;
            trial.api.patch(&request, &json!({"spec": {"resources": {"cpu": "2"}}})).await?;
            trial
                .until("every resize to be confirmed", async |trial| {
                    Ok(trial.times_of("pods/resize").count() >= pods
                        && trial.api.get(&request).await?["status"]["resize"]["state"] == "Confirmed")
                })
                .await?;
            trial.record_costs(pods).await?;
            trial.record_last(Figure::AllDoneSeconds, "containerrequests/status")
        })
        .await
}

/// The edit comes while the controller is still telling the pods why they wait.
pub async fn queue_edit(bench: &mut Bench<'_>, nodes: usize) -> Result<()> {
    let (snapshot, pods) = (bench.nodes(nodes).await?, nodes * 10);
    let row = Row::new(format!("A queue's max is lifted with {pods} pods waiting for {nodes} nodes"), &[]);
    bench
        .compare(row, ALONE, &snapshot, async |trial| {
            let queue = trial.api.create(&objects::queue("capped", json!({"max": {"cpu": 0}}))).await?;
            trial
                .api
                .create_all((0..pods).map(|number| cluster::in_queue(cluster::mixed_pod(number), "capped")))
                .await?;
            trial.start()?;
            trial.until("a pod's reason", async |trial| Ok(trial.times_of("pods/status").next().is_some())).await?;
            trial.begin()?;
            trial.api.patch(&queue, &json!({"spec": {"max": null}})).await?;
            trial.finish(pods).await
        })
        .await
}

pub async fn shapes(bench: &mut Bench<'_>, nodes: usize) -> Result<()> {
    let pod = |number: usize| {
        objects::pod(
            &format!("pod-{number}"),
            &format!("{}m", 100 + number * 37 % 1900),
            &format!("{}Ki", 1_000_000 + number),
        )
    };
    submit(bench, nodes, (0..nodes * 10).map(pod).collect(), "pods that all differ").await
}

pub async fn tiny(bench: &mut Bench<'_>, nodes: usize) -> Result<()> {
    submit(bench, nodes, (0..nodes * 20 / 3).map(cluster::mixed_pod).collect(), "pods").await
}

/// Each queue is for some namespaces only, so admission has each pod's queue to check.
pub async fn queues(bench: &mut Bench<'_>, queues: usize) -> Result<()> {
    let (nodes, pods) = (bench.scaled(50), bench.scaled(1_000));
    let name = |number: usize| format!("queue-{}", number % queues);
    let spec = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": "default"}}});
    let plane = bench.load(nodes, (0..queues).map(|number| objects::queue(&name(number), spec.clone()))).await?;
    let row = Row::new(format!("{pods} pods are created in {queues} queues on {nodes} nodes"), &[]);
    bench
        .compare(row, ALONE, &plane.into_snapshot().await?, async |trial| {
            trial.start()?;
            trial.warm_up().await?;
            let pod = |number| cluster::in_queue(cluster::mixed_pod(number), &name(number));
            trial.api.create_all((0..pods).map(pod)).await?;
            trial.finish(pods).await
        })
        .await
}

pub async fn node_status(bench: &mut Bench<'_>, nodes: usize) -> Result<()> {
    let plane = ControlPlane::start().await?;
    plane.api().create_all(cluster::nodes(nodes)).await?;
    let row = Row::new(format!("A first start on {nodes} nodes, until each has its status"), &[]);
    bench
        .compare(row, ALONE, &plane.into_snapshot().await?, async |trial| {
            trial.start()?;
            trial.until("every status", async |trial| Ok(trial.times_of("nodes/status").count() >= nodes)).await?;
            trial.record_costs(0).await
        })
        .await
}

/// Times these pods from the first create, under a scheduler that is already up.
async fn submit(bench: &mut Bench<'_>, nodes: usize, pods: Vec<Value>, kind: &str) -> Result<()> {
    let snapshot = bench.nodes(nodes).await?;
    let row = Row::new(format!("{} {kind} are created on {nodes} nodes", pods.len()), &[]);
    bench
        .compare(row, BOTH, &snapshot, async |trial| {
            trial.start()?;
            trial.warm_up().await?;
            trial.api.create_all(pods.iter().cloned()).await?;
            trial.finish(pods.len()).await
        })
        .await
}
