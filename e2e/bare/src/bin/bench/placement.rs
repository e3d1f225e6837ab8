//! How fast a backlog of plain pods is placed, by a scheduler that starts with all of them waiting.

use anyhow::Result;
use serde_json::{Value, json};
use tallyard_bare::{Api, objects};

use crate::{
    cluster,
    comparison::{Bench, WITH_CEILING},
    figures::{Contender, Figure, Row, Target},
};

pub async fn mixed(bench: &mut Bench<'_>) -> Result<()> {
    let targets = [
        (Figure::PodsPerSecond, Target::AtLeastTimes(3.0)),
        (Figure::CpuSeconds, Target::AtMostTimes(0.1)),
        (Figure::PeakRssMebibytes, Target::AtMostTimes(0.25)),
    ];
    place(bench, "of mixed sizes", &targets, |_, _| {}).await
}

pub async fn anti_affinity(bench: &mut Bench<'_>) -> Result<()> {
    let targets = [(Figure::PodsPerSecond, Target::AtLeastTimes(8.0))];
    place(bench, "with anti-affinity by node", &targets, |spec, group| {
        let term = json!({"labelSelector": group, "topologyKey": objects::HOSTNAME});
        spec["affinity"]["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"] = json!([term]);
    })
    .await
}

pub async fn spread(bench: &mut Bench<'_>) -> Result<()> {
    let targets = [(Figure::PodsPerSecond, Target::AtLeastTimes(4.0))];
    place(bench, "with topology spread by zone", &targets, |spec, group| {
        spec["topologySpreadConstraints"] = json!([
            {"labelSelector": group, "topologyKey": objects::ZONE, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"},
        ]);
    })
    .await
}

/// The pods come in 100 groups. `constrain` is given a pod's spec and the selector of its group.
async fn place(
    bench: &mut Bench<'_>,
    kind: &str,
    targets: &[(Figure, Target)],
    constrain: impl Fn(&mut Value, Value),
) -> Result<()> {
    let (nodes, pods) = (bench.scaled(5_000), bench.scaled(10_000));
    let waiting = (0..pods).map(|number| {
        let (mut pod, labels) = (cluster::mixed_pod(number), json!({"group": (number * 100 / pods).to_string()}));
        constrain(&mut pod["spec"], json!({"matchLabels": labels}));
        pod["metadata"]["labels"] = labels;
        pod
    });
    let snapshot = bench.load(nodes, waiting).await?.into_snapshot().await?;
    let row = Row::new(format!("{nodes} nodes, {pods} waiting pods {kind}"), targets);
    bench
        .compare(row, WITH_CEILING, &snapshot, async |trial| {
            trial.start()?;
            if trial.contender == Contender::Ceiling {
                let api = trial.audited_api()?;
                let bind = async |pod| api.bind(&cluster::mixed_pod(pod), &cluster::node_name(pod % nodes)).await;
                Api::for_each(0..pods, bind).await?;
            }
            trial.finish(pods).await
        })
        .await
}
