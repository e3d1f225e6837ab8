//! How long one pod waits: for room that has just come free, on an idle cluster, and after a restart or a failover.

use std::{cell::RefCell, time::Duration};

use anyhow::Result;
use tallyard_bare::{Api, User, objects};
use tallyard_crds::keys::DEFAULT_QUEUE;
use tokio::time::Instant;

use crate::{
    audit::now,
    cluster,
    comparison::{ALONE, BOTH, Bench, settle},
    figures::{Figure, Row, Target},
    trial::Trial,
};

const ENDS_PER_SECOND: u32 = 20;
const WAITING_SIZES: usize = 100;

/// Each pod that ends makes room for exactly one, and a new one joins those that wait.
pub async fn churn(bench: &mut Bench<'_>) -> Result<()> {
    let (nodes, pods) = (bench.scaled(1_000), bench.scaled(10_000));
    let running = cluster::filling(nodes, DEFAULT_QUEUE);
    let ending = &running[..running.len().min(400)];
    let waiting = |number: usize| {
        let (cpu, memory) = (cluster::cores(0).to_string(), format!("{}Mi", 1_000 + number % WAITING_SIZES));
        objects::pod(&format!("waiting-{number}"), &cpu, &memory)
    };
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
            trial.record_status_gap();
            trial.record_processes()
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
    let running = |number: usize| {
        cluster::bound(objects::pod(&format!("running-{number}"), "1", "2Gi"), number % nodes, DEFAULT_QUEUE)
    };
    let plane = bench.load(nodes, (0..pods).map(running)).await?;
    let kubelet = plane.api_as(User::Kubelet)?;
    Api::for_each((0..pods).map(running), async |pod| kubelet.patch_status(&pod, &objects::running(&pod)).await)
        .await?;
    let plane = settle(plane).await?;
    plane.api().create(&cluster::mixed_pod(0)).await?;
    let targets =
        [(Figure::FirstBindSeconds, Target::AtMostTimes(1.0)), (Figure::PeakRssMebibytes, Target::AtMostTimes(0.25))];
    let (row, snapshot) = (
        Row::new(format!("Restart with {nodes} nodes and {pods} running pods"), &targets),
        plane.into_snapshot().await?,
    );
    let start = async |trial: &mut Trial| {
        trial.start()?;
        trial.finish(1).await
    };
    bench.compare(row, BOTH, &snapshot, start).await?;

    let targets = [(Figure::HandoverSeconds, Target::Under(2.0)), (Figure::TakeoverSeconds, Target::Under(20.0))];
    let row = Row::new(format!("Failover with {nodes} nodes and {pods} running pods"), &targets);
    bench.compare(row, ALONE, &snapshot, failover).await
}

/// From the signal to the bind of a pod that is created just after it.
async fn failover(trial: &mut Trial) -> Result<()> {
    trial.start()?;
    trial.until_bound(1).await?;
    for (number, signal, figure) in [(1, "TERM", Figure::HandoverSeconds), (2, "KILL", Figure::TakeoverSeconds)] {
        let leader = trial.add_standby().await?;
        trial.begin()?;
        leader.signal(signal)?;
        trial.api.create(&cluster::mixed_pod(number)).await?;
        trial.until_bound(1).await?;
        trial.record_last(figure, "pods/binding")?;
    }
    Ok(())
}
