//! How long one pod waits: for room that has just come free, on an idle cluster, and after a restart.

use std::{cell::RefCell, time::Duration};

use anyhow::Result;
use tallyard_bare::{Api, objects};
use tallyard_crds::keys::DEFAULT_QUEUE;
use tokio::time::Instant;

use crate::{
    audit::now,
    cluster,
    comparison::{BOTH, Bench, settle},
    figures::{Figure, Row, Target},
};

const ENDS_PER_SECOND: u32 = 20;

/// Each pod that ends makes room for exactly one, and a new one joins those that wait.
pub async fn churn(bench: &mut Bench<'_>) -> Result<()> {
    let (nodes, pods) = (bench.scaled(1_000), bench.scaled(10_000));
    let running = cluster::filling(nodes, DEFAULT_QUEUE);
    let ending = &running[..running.len().min(200)];
    let waiting = |number| cluster::large_pod(&format!("waiting-{number}"));
    let plane = bench.load(nodes, running.iter().cloned().chain((0..pods).map(waiting))).await?;
    let title = format!("{nodes} full nodes, {pods} waiting, {ENDS_PER_SECOND} ends a second: from an end to a bind");
    let row = Row::new(title, &[(Figure::P99Milliseconds, Target::AtMostTimes(0.5))]);
    bench
        .compare(row, BOTH, &plane.into_snapshot().await?, async |trial| {
            trial.start()?;
            trial.warm_up().await?;
            // Ends keep to their timetable, so that a scheduler that slows the API server gets no less work for it.
            let (start, ends) = (Instant::now(), RefCell::new(Vec::new()));
            Api::for_each(ending.iter().zip(0..), async |(pod, number)| {
                tokio::time::sleep_until(start + Duration::from_secs(1) * number / ENDS_PER_SECOND).await;
                ends.borrow_mut().push(now());
                trial.kubelet.patch_status(pod, &objects::succeeded()).await?;
                trial.api.create(&waiting(pods + number as usize)).await
            })
            .await?;
            let ends = ends.into_inner();
            trial.until_bound(ends.len()).await?;
            // Any room suits any pod, so the first end goes with the first bind, and so on.
            trial.record_waits(ends.iter().zip(&trial.binds).map(|(end, (_, bind))| bind - end).collect());
            trial.record_memory()
        })
        .await
}

pub async fn idle(bench: &mut Bench<'_>) -> Result<()> {
    const PODS: usize = 100;
    let nodes = bench.scaled(5_000);
    let title = format!("One pod at a time on {nodes} idle nodes: from create to bind");
    let row = Row::new(title, &[(Figure::MedianMilliseconds, Target::AtMostTimes(1.0))]);
    let snapshot = bench.nodes(nodes).await?;
    bench
        .compare(row, BOTH, &snapshot, async |trial| {
            trial.start()?;
            trial.warm_up().await?;
            let mut waits = Vec::new();
            for number in 0..PODS {
                let created = now();
                trial.api.create(&cluster::mixed_pod(number)).await?;
                trial.until_bound(number + 1).await?;
                waits.push(trial.binds[number].1 - created);
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
            trial.record_waits(waits);
            trial.record_costs(PODS).await
        })
        .await
}

pub async fn restart(bench: &mut Bench<'_>) -> Result<()> {
    let (nodes, pods) = (bench.scaled(5_000), bench.scaled(50_000));
    let running = (0..pods).map(|number| {
        cluster::bound(objects::pod(&format!("running-{number}"), "1", "2Gi"), number % nodes, DEFAULT_QUEUE)
    });
    let plane = settle(bench.load(nodes, running).await?).await?;
    plane.api().create(&cluster::mixed_pod(0)).await?;
    let targets =
        [(Figure::FirstBindSeconds, Target::AtMostTimes(1.0)), (Figure::PeakRssMebibytes, Target::AtMostTimes(0.25))];
    let row = Row::new(format!("Restart with {nodes} nodes and {pods} bound pods"), &targets);
    bench
        .compare(row, BOTH, &plane.into_snapshot().await?, async |trial| {
            trial.start()?;
            trial.finish(1).await
        })
        .await
}
