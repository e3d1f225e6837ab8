//! Waits and utilisation, by queue and by size. A job's wait ends when its first container starts.

use std::collections::BTreeMap;

use itertools::Itertools;
use serde::Serialize;
use tallyard_reconciler::Names;
use tallyard_scheduler::{Barred, Cause, Resource, Resources, Time};
use tallyard_sim::replay::{Cluster, Job, Outcome};

use crate::output::{self, plain};

/// Sizes in devices are exact up to this, and go by powers of two above it.
const EXACT_DEVICES: u128 = 8;
const NAMES_SHOWN: usize = 5;

#[derive(Serialize)]
pub struct Report {
    /// The first submission.
    pub start_seconds: f64,
    /// The last end or submission.
    pub end_seconds: f64,
    preemptions: u64,
    handoffs: u64,
    pub total: Group,
    pub queues: Vec<Group>,
    pub sizes: Vec<Group>,
    pub jobs: Vec<JobReport>,
    #[serde(skip)]
    pub capacity: Resources,
}

#[derive(Serialize)]
pub struct Group {
    pub name: String,
    pub jobs: usize,
    /// Of the jobs that started. None if none did.
    pub wait_seconds: Option<Waits>,
    /// By resource: the fraction of the cluster that the group held, on average from start to end.
    pub utilisation: BTreeMap<String, f64>,
}

#[derive(Serialize)]
pub struct Waits {
    pub mean: f64,
    median: f64,
    p95: f64,
    max: f64,
}

#[derive(Serialize)]
pub struct JobReport {
    name: String,
    queue: String,
    pub submit_seconds: f64,
    pub start_seconds: Option<f64>,
    /// None if it never finished.
    end_seconds: Option<f64>,
    /// Why a container of it never started.
    #[serde(skip_serializing_if = "Option::is_none")]
    stuck: Option<&'static str>,
    /// The time that its containers held their resources, added up.
    #[serde(skip)]
    held_seconds: f64,
}

impl Report {
    pub fn new(cluster: &Cluster, jobs: &[Job], outcome: &Outcome, names: &Names) -> Self {
        let reports = job_reports(jobs, outcome);
        let times = jobs.iter().map(|job| job.submitted).chain(outcome.runs.iter().map(|run| run.end));
        let (start_seconds, end_seconds) = times.map(seconds).minmax().into_option().unwrap_or_default();
        let mut capacity: Resources = cluster.nodes.iter().map(|(_, spec)| &spec.capacity).sum();
        capacity.set(Resource::PODS, 0);

        let group = |name: String, members: Vec<usize>| {
            let utilisation = capacity.iter().map(|(resource, all)| {
                let held =
                    members.iter().map(|&job| jobs[job].resources.get(resource) as f64 * reports[job].held_seconds);
                let available = all as f64 * (end_seconds - start_seconds).max(f64::MIN_POSITIVE);
                (names.name_of(resource).to_owned(), held.sum::<f64>() / available)
            });
            let waits =
                members.iter().filter_map(|&job| Some(reports[job].start_seconds? - reports[job].submit_seconds));
            Group { name, jobs: members.len(), wait_seconds: Waits::of(waits), utilisation: utilisation.collect() }
        };
        let by_queue = (0..jobs.len()).into_group_map_by(|&job| &jobs[job].queue).into_iter().sorted();
        let by_size = (0..jobs.len()).into_group_map_by(|&job| size(&jobs[job])).into_iter().sorted();
        Self {
            start_seconds,
            end_seconds,
            preemptions: outcome.totals.preemptions,
            handoffs: outcome.totals.handoffs,
            total: group("all".into(), (0..jobs.len()).collect()),
            queues: by_queue.map(|(queue, members)| group(queue.to_string(), members)).collect(),
            sizes: by_size.map(|(size, members)| group(size_name(size, names), members)).collect(),
            jobs: reports,
            capacity,
        }
    }

    pub fn warnings(&self) -> impl Iterator<Item = String> {
        let stuck = self.jobs.iter().filter_map(|job| Some((job.stuck?, &job.name))).into_group_map();
        stuck.into_iter().sorted().map(|(reason, jobs)| {
            let (shown, more) = jobs.split_at(jobs.len().min(NAMES_SHOWN));
            let more = if more.is_empty() { String::new() } else { format!(" and {} more", more.len()) };
            format!("{}{more} never started in full: {reason}", shown.iter().join(", "))
        })
    }

    pub fn headline(&self) -> String {
        let started = self.jobs.iter().filter(|job| job.start_seconds.is_some()).count();
        let (span, preemptions) = (span(self.end_seconds - self.start_seconds), self.preemptions);
        format!("{started} of {} jobs started in {span}; containers preempted: {preemptions}", self.jobs.len())
    }

    pub fn text(&self) -> String {
        let resources = self.total.utilisation.keys().map(|resource| resource.to_uppercase()).collect_vec();
        let table = |title, groups: Vec<&Group>| {
            let header = [title, "JOBS", "MEAN WAIT", "MEDIAN", "P95", "MAX"].into_iter();
            let header = header.chain(resources.iter().map(String::as_str)).collect_vec();
            output::table(&header, groups.into_iter().map(Group::row))
        };
        let total = (self.queues.len() > 1).then_some(&self.total);
        let queues = table("QUEUE", self.queues.iter().chain(total).collect());
        format!("{}\n\n{queues}\n{}", self.headline(), table("SIZE", self.sizes.iter().collect()))
    }
}

fn job_reports(jobs: &[Job], outcome: &Outcome) -> Vec<JobReport> {
    let reports = jobs.iter().enumerate().map(|(position, job)| JobReport {
        name: job.name.to_string(),
        queue: job.queue.to_string(),
        submit_seconds: seconds(job.submitted),
        start_seconds: None,
        end_seconds: None,
        stuck: outcome.stuck.get(&position).map(reason),
        held_seconds: 0.0,
    });
    let mut reports = reports.collect_vec();
    for run in &outcome.runs {
        let report = &mut reports[run.job];
        report.start_seconds.get_or_insert(seconds(run.start));
        report.end_seconds = report.stuck.is_none().then(|| seconds(run.end).max(report.end_seconds.unwrap_or(0.0)));
        report.held_seconds += run.end.since(run.start).as_secs_f64();
    }
    reports
}

impl Group {
    fn row(&self) -> Vec<String> {
        let waits = self.wait_seconds.as_ref().map(|waits| [waits.mean, waits.median, waits.p95, waits.max]);
        let waits = waits.map_or(["-"; 4].map(String::from), |waits| waits.map(|wait| format!("{wait:.0}s")));
        let utilisation = self.utilisation.values().map(|fraction| format!("{:.1}%", fraction * 100.0));
        [plain(&self.name), self.jobs.to_string()].into_iter().chain(waits).chain(utilisation).collect()
    }
}

impl Waits {
    fn of(waits: impl Iterator<Item = f64>) -> Option<Self> {
        let waits = waits.sorted_by(f64::total_cmp).collect_vec();
        let rank = |percent: usize| waits[(waits.len() * percent).div_ceil(100) - 1];
        let mean = waits.iter().sum::<f64>() / waits.len() as f64;
        waits.last().map(|&max| Self { mean, median: rank(50), p95: rank(95), max })
    }
}

/// What all of a job's containers ask for, in devices if it has any and else in cores, rounded up to a class.
fn size(job: &Job) -> (Resource, u128) {
    let total = job.resources.times(job.count);
    match total.iter().find(|(resource, _)| resource.is_device()) {
        Some((device, count)) if count <= EXACT_DEVICES => (device, count),
        Some((device, count)) => (device, count.next_power_of_two()),
        None => (Resource::CPU, total.get(Resource::CPU).div_ceil(1000).next_power_of_two()),
    }
}

fn size_name((resource, amount): (Resource, u128), names: &Names) -> String {
    let is_exact = resource.is_device() && amount <= EXACT_DEVICES;
    format!("{}{amount} {}", if is_exact { "" } else { "up to " }, names.name_of(resource))
}

fn reason(cause: &Cause) -> &'static str {
    match cause {
        Cause::NoRoom { together: 1, .. } => "no node that its queue may use is large enough",
        Cause::NoRoom { .. } | Cause::GangIncomplete { .. } => "its queue's nodes cannot hold min_count containers",
        Cause::Barred(Barred::NotALeaf(_)) => "its queue has children, and only leaves run work",
        Cause::Barred(Barred::Stopped(_)) => "its queue is stopped",
        Cause::Barred(Barred::Namespace(_)) => "its queue's namespaceSelector does not match",
        Cause::Barred(Barred::LargerThanMax(..)) => "it is larger than its queue's max",
        Cause::Barred(Barred::Fault(..)) => "its queue is in a cycle, or too deep",
        Cause::Barred(_) | Cause::Turn | Cause::Paused => "a limit of its queue does not allow it",
    }
}

pub fn seconds(time: Time) -> f64 {
    time.0 as f64 / 1000.0
}

/// The unit in which a length of time reads best, and its seconds.
pub fn unit_for(seconds: f64) -> (&'static str, f64) {
    let units = [("days", 86_400.0), ("hours", 3600.0), ("minutes", 60.0)];
    units.into_iter().find(|(_, unit)| seconds >= 3.0 * unit).unwrap_or(("seconds", 1.0))
}

fn span(seconds: f64) -> String {
    let (name, unit) = unit_for(seconds);
    format!("{:.1} {name}", seconds / unit)
}
