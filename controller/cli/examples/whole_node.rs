//! Compares the real scheduler with a model of whole-node reservation, on a workload and on shuffles of it.
//!
//! `cargo run --release --example whole_node -- nodes.csv jobs.csv`. The files are those of `simulate`, in their
//! plainest form: one queue, one container in each job, and the resources cpu, memory and nvidia.com/gpu.

use std::{cmp::Reverse, collections::BinaryHeap, collections::HashMap, time::Duration};

use anyhow::{Context, Result};
use itertools::Itertools;
use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};
use tallyard_crds::quantity::Quantity;
use tallyard_scheduler::{NodeSpec, QueueSpec, Resource, Resources, Time};
use tallyard_sim::replay::{Cluster, Job, replay};

const GPU: Resource = Resource::new(3, true);
const LOADS: [f64; 5] = [0.8, 0.85, 0.9, 0.95, 1.0];
const SHUFFLES: u64 = 10;
/// As many as Tallyard may reserve in a small cluster.
const RESERVED_NODES: usize = 4;

type Row = HashMap<String, String>;

fn main() -> Result<()> {
    let (nodes, jobs) = std::env::args().skip(1).collect_tuple().context("usage: whole_node NODES WORKLOAD")?;
    let cluster = Cluster {
        nodes: read(&nodes, |row| {
            Ok((row["name"].as_str().into(), NodeSpec { capacity: resources(row)?, ..Default::default() }))
        })?,
        queues: vec![("default".into(), QueueSpec::default())],
        grace: Duration::from_secs(30),
        ..Cluster::default()
    };
    let jobs = read(&jobs, job)?;
    let mut random = StdRng::seed_from_u64(0);

    println!("mean waits in seconds: [8-GPU jobs, 1-GPU jobs]");
    println!("whole-node reservation: {:.0?}", mean_waits(&jobs, &whole_node(&cluster, &jobs)));
    for (deadlines, most) in [("exact", 1.0), ("1 to 2 times the duration", 2.0), ("1 to 5 times the duration", 5.0)] {
        let mut jobs = jobs.clone();
        jobs.iter_mut().for_each(|job| job.deadline = Some(job.duration.mul_f64(random.random_range(1.0..=most))));
        println!("deadlines {deadlines}: {:.0?}", mean_waits(&jobs, &tallyard(&cluster, &jobs)));
    }
    for load in LOADS {
        let (mut means, mut halved) = ([[0.0; 2]; 2], [0; 2]);
        for _ in 0..SHUFFLES {
            let jobs = shuffled(&cluster, &jobs, load, &mut random);
            let [theirs, ours] = [whole_node, tallyard].map(|policy| mean_waits(&jobs, &policy(&cluster, &jobs)));
            for size in 0..2 {
                means[0][size] += theirs[size] / SHUFFLES as f64;
                means[1][size] += ours[size] / SHUFFLES as f64;
                halved[size] += u32::from(ours[size] <= theirs[size] / 2.0);
            }
        }
        println!(
            "load {load}: whole-node {:.0?}, Tallyard {:.0?}, halved in {halved:?} of {SHUFFLES}",
            means[0], means[1]
        );
    }
    Ok(())
}

fn read<T>(path: &str, convert: impl Fn(&Row) -> Result<T>) -> Result<Vec<T>> {
    csv::Reader::from_path(path)?.deserialize().map(|row| convert(&row?)).collect()
}

fn resources(row: &Row) -> Result<Resources> {
    let columns = [("cpu", Resource::CPU), ("memory", Resource::MEMORY), ("nvidia.com/gpu", GPU)];
    columns.into_iter().map(|(name, resource)| Ok((resource, Quantity(row[name].clone()).amount(name)?))).collect()
}

fn job(row: &Row) -> Result<Job> {
    let seconds = |column: &str| row[column].parse().map(Duration::from_secs_f64);
    Ok(Job {
        name: row["name"].as_str().into(),
        queue: "default".into(),
        namespace: "default".into(),
        submitted: Time(0) + seconds("submit_seconds")?,
        duration: seconds("duration_seconds")?,
        deadline: Some(seconds("deadline_seconds")?),
        count: 1,
        min_count: 1,
        priority: 0,
        resources: resources(row)?,
    })
}

/// The same jobs in another order, arriving at random so that they ask for `load` of the cluster's GPUs.
fn shuffled(cluster: &Cluster, jobs: &[Job], load: f64, random: &mut StdRng) -> Vec<Job> {
    let gpus: u128 = cluster.nodes.iter().map(|(_, node)| node.capacity.get(GPU)).sum();
    let work: f64 = jobs.iter().map(|job| job.duration.as_secs_f64() * job.resources.get(GPU) as f64).sum();
    let mean_gap = work / jobs.len() as f64 / gpus as f64 / load;
    let (mut jobs, mut now) = (jobs.to_vec(), Time(0));
    jobs.shuffle(random);
    for job in &mut jobs {
        now = now + Duration::from_secs_f64(-mean_gap * (1.0 - random.random::<f64>()).ln());
        job.submitted = now;
    }
    jobs
}

fn mean_waits(jobs: &[Job], starts: &[Time]) -> [f64; 2] {
    [8, 1].map(|gpus| {
        let sized = jobs.iter().zip(starts).filter(|(job, _)| job.resources.get(GPU) == gpus);
        let waits = sized.map(|(job, start)| start.since(job.submitted).as_secs_f64()).collect_vec();
        waits.iter().sum::<f64>() / waits.len() as f64
    })
}

fn tallyard(cluster: &Cluster, jobs: &[Job]) -> Vec<Time> {
    let outcome = replay(cluster, jobs, || ());
    assert!(outcome.stuck.is_empty(), "some jobs never started");
    outcome.runs.iter().sorted_by_key(|run| run.job).map(|run| run.start).collect()
}

/// Jobs are packed, oldest first. The oldest that do not fit each close the node with the most free GPUs to all
/// others, and still start anywhere that has room first. The jobs must be in the order of their submission.
fn whole_node(cluster: &Cluster, jobs: &[Job]) -> Vec<Time> {
    let mut free = cluster.nodes.iter().map(|(_, node)| node.capacity.clone()).collect_vec();
    let mut holders: Vec<Option<usize>> = vec![None; free.len()];
    let mut ends: BinaryHeap<Reverse<(Time, usize, usize)>> = BinaryHeap::new();
    let (mut starts, mut waiting, mut arrivals) = (vec![Time(0); jobs.len()], Vec::new(), (0..jobs.len()).peekable());
    loop {
        let next_end = ends.peek().map(|&Reverse((end, ..))| end);
        let Some(now) = arrivals.peek().map(|&job| jobs[job].submitted).into_iter().chain(next_end).min() else {
            return starts;
        };
        while let Some(&Reverse((_, job, node))) = ends.peek().filter(|&&Reverse((end, ..))| end <= now) {
            free[node] += &jobs[job].resources;
            ends.pop();
        }
        waiting.extend(arrivals.peeking_take_while(|&job| jobs[job].submitted <= now));
        waiting.retain(|&job| {
            let size = &jobs[job].resources;
            let open = (0..free.len()).filter(|&node| holders[node].is_none_or(|holder| holder == job));
            let fitting = open.filter(|&node| size.fits_in(&free[node]));
            let fullest = |&node: &usize| (holders[node].is_none(), free[node].get(GPU), free[node].get(Resource::CPU));
            let Some(node) = fitting.min_by_key(fullest) else { return true };
            free[node] -= size;
            holders.iter_mut().filter(|holder| **holder == Some(job)).for_each(|holder| *holder = None);
            starts[job] = now;
            ends.push(Reverse((now + jobs[job].duration, job, node)));
            false
        });
        for &job in waiting.iter().take(RESERVED_NODES) {
            let unheld = (0..free.len()).filter(|&node| holders[node].is_none());
            let emptiest = unheld.min_by_key(|&node| Reverse(free[node].get(GPU)));
            if let Some(node) = emptiest.filter(|_| !holders.contains(&Some(job))) {
                holders[node] = Some(job);
            }
        }
    }
}
