//! One contender on one copy of a cluster: its processes, its writes, and the figures taken from them.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tallyard_bare::{Api, ControlPlane, PATIENCE, Process, User, objects, wait_for};

use crate::{
    audit::{Audit, Write, now},
    cluster,
    figures::{Contender, Figure, Sample, percentile},
};

/// Writes have stopped when there has been none for this long. Tallyard's status may be 2 s behind.
const QUIET_SECONDS: f64 = 2.5;
/// No wait is longer, even while writes go on.
const LONGEST_WAIT: Duration = Duration::from_secs(900);

pub struct Trial {
    pub contender: Contender,
    pub sample: Sample,
    /// These act as the users and as the kubelets. Their writes are not counted.
    pub api: Api,
    pub kubelet: Api,
    /// The pods bound since [`Trial::begin`], and when.
    pub binds: Vec<(String, f64)>,
    began: f64,
    cpu_at_beginning: [f64; 2],
    writes: Vec<Write>,
    audit: Audit,
    programs: Vec<Process>,
    plane: ControlPlane,
}

impl Trial {
    pub async fn new(plane: ControlPlane, contender: Contender) -> Result<Self> {
        let api = plane.api().clone();
        // These are answered from the API server's caches, so no contender pays for filling them.
        for kind in ["api/v1/pods", "api/v1/nodes", "apis/tallyard.dev/v1alpha1/nodes"] {
            api.text(&format!("/{kind}?resourceVersion=0&fieldSelector=metadata.name=none")).await?;
        }
        Ok(Self {
            contender,
            sample: Sample::default(),
            api,
            kubelet: plane.api_as(User::Kubelet)?,
            binds: Vec::new(),
            began: now(),
            cpu_at_beginning: [0.0; 2],
            writes: Vec::new(),
            audit: Audit::open(&plane.audit_log())?,
            programs: Vec::new(),
            plane,
        })
    }

    /// Starts the clock and the scheduler.
    pub fn start(&mut self) -> Result<()> {
        self.start_with(&[])
    }

    pub fn start_with(&mut self, tallyard_arguments: &[&str]) -> Result<()> {
        self.begin()?;
        match self.contender {
            Contender::Tallyard => self.programs.push(self.plane.tallyard(tallyard_arguments)?),
            Contender::KubeScheduler => self.programs.push(self.plane.kube_scheduler_in_place_of_tallyard()?),
            Contender::Ceiling => {}
        }
        Ok(())
    }

    /// Its CPU, memory and writes are added to the scheduler's.
    pub fn start_job_controller(&mut self) -> Result<()> {
        self.programs.push(self.plane.controller_manager(&["job"])?);
        Ok(())
    }

    /// Starts a second Tallyard, waits until it has listed the cluster, and hands over the first.
    pub async fn add_standby(&mut self) -> Result<Process> {
        let standby = self.plane.tallyard(&[])?;
        let is_at_rest = async || {
            let before = standby.cpu_seconds()?;
            tokio::time::sleep(Duration::from_secs(3)).await;
            Ok(standby.cpu_seconds()? - before < 0.025)
        };
        wait_for("the standby to come to rest", is_at_rest).await?;
        Ok(std::mem::replace(&mut self.programs[0], standby))
    }

    /// Sees a pod through the scheduler, so that its start-up is over, and then begins anew.
    pub async fn warm_up(&mut self) -> Result<()> {
        let pod = self.api.create(&objects::pod("warm-up", "0", "0")).await?;
        self.until("a first pod to be bound", async |trial| Ok(trial.bound_at("warm-up").is_some())).await?;
        self.kubelet.patch_status(&pod, &objects::succeeded()).await?;
        self.until_quiet().await?;
        self.begin()
    }

    /// Times, CPU and writes count from here.
    pub fn begin(&mut self) -> Result<()> {
        self.writes.clear();
        self.binds.clear();
        self.cpu_at_beginning = [self.cpu_seconds()?, self.plane.api_server().cpu_seconds()?];
        self.began = now();
        Ok(())
    }

    pub async fn stop(self) -> Result<ControlPlane> {
        for program in self.programs {
            program.terminate().await?;
        }
        Ok(self.plane)
    }

    /// For the ceiling, whose calls must cost the API server what a scheduler's do.
    pub fn audited_api(&self) -> Result<Api> {
        self.plane.api_as(User::Tallyard)
    }

    /// Meanwhile it does the kubelets' part in evictions and resizes.
    pub async fn until(&mut self, what: &str, mut is_done: impl AsyncFnMut(&Self) -> Result<bool>) -> Result<()> {
        let (start, mut moved) = (Instant::now(), Instant::now());
        loop {
            let known = self.writes.len();
            while let Some(write) = self.audit.read()? {
                if write.succeeded && write.what == "create pods/binding" {
                    self.binds.push((write.name.clone(), write.at));
                }
                self.writes.push(write);
                moved = Instant::now();
            }
            Api::for_each(&self.writes[known..], async |write| act_as_kubelet(&self.kubelet, write).await).await?;
            if is_done(self).await? {
                return Ok(());
            }
            self.programs.iter_mut().try_for_each(Process::check)?;
            let has_hope = moved.elapsed() < PATIENCE && start.elapsed() < LONGEST_WAIT;
            ensure!(has_hope, "waited {:.0?} for {what}; {} pods were bound", start.elapsed(), self.binds.len());
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
    }

    pub async fn until_bound(&mut self, pods: usize) -> Result<()> {
        self.until(&format!("{pods} pods to be bound"), async |trial| Ok(trial.binds.len() >= pods)).await
    }

    pub async fn until_quiet(&mut self) -> Result<()> {
        let start = now();
        let last = |trial: &Self| trial.writes.last().map_or(start, |write| write.at.max(start));
        self.until("writes to stop", async |trial| Ok(now() - last(trial) > QUIET_SECONDS)).await
    }

    pub fn has_written(&self) -> bool {
        !self.writes.is_empty()
    }

    pub fn bound_at(&self, pod: &str) -> Option<f64> {
        self.binds.iter().find(|(name, _)| name == pod).map(|&(_, at)| at)
    }

    /// When each successful write to something like `pods/resize` was answered.
    pub fn times_of(&self, resource: &str) -> impl Iterator<Item = f64> {
        self.writes.iter().filter(move |write| write.succeeded && write.what.ends_with(resource)).map(|write| write.at)
    }

    pub fn cpu_seconds(&self) -> Result<f64> {
        self.programs.iter().map(Process::cpu_seconds).sum()
    }

    pub fn record(&mut self, figure: Figure, value: f64) {
        self.sample.figures.insert(figure, value);
    }

    pub fn record_now(&mut self, figure: Figure) {
        self.record(figure, now() - self.began);
    }

    /// Records the time of the last write to the resource.
    pub fn record_last(&mut self, figure: Figure, resource: &str) -> Result<()> {
        let last = self.times_of(resource).reduce(f64::max).with_context(|| format!("no write to {resource}"))?;
        self.record(figure, last - self.began);
        Ok(())
    }

    pub fn record_waits(&mut self, seconds: Vec<f64>) {
        self.record(Figure::MedianMilliseconds, percentile(seconds.clone(), 50) * 1000.0);
        self.record(Figure::P99Milliseconds, percentile(seconds, 99) * 1000.0);
    }

    /// Waits for this many binds, and records how they came.
    pub async fn record_binds(&mut self, pods: usize) -> Result<()> {
        self.until_bound(pods).await?;
        let (first, last) = self.span_of_binds();
        self.record(Figure::FirstBindSeconds, first - self.began);
        if pods == 1 {
            return Ok(());
        }
        self.record(Figure::AllBoundSeconds, last - self.began);
        self.record(Figure::PodsPerSecond, (self.binds.len() - 1) as f64 / (last - first));
        self.record_status_gap();
        Ok(())
    }

    /// While pods were being bound: the longest time in which no queue's status was written, or no node's, or no
    /// request's if there are any.
    pub fn record_status_gap(&mut self) {
        let (first, last) = self.span_of_binds();
        let gap = |resource: &str| {
            let mut moments: Vec<_> = self.times_of(resource).filter(|at| (first..last).contains(at)).collect();
            moments.extend([first, last]);
            moments.sort_by(f64::total_cmp);
            moments.windows(2).map(|pair| pair[1] - pair[0]).fold(0.0, f64::max)
        };
        let requests = self.times_of("create pods").next().map(|_| "containerrequests/status");
        let longest = ["queues/status", "nodes/status"].into_iter().chain(requests).map(gap).fold(0.0, f64::max);
        if self.contender == Contender::Tallyard {
            self.record(Figure::StatusGapSeconds, longest);
        }
    }

    fn span_of_binds(&self) -> (f64, f64) {
        let times = || self.binds.iter().map(|&(_, at)| at);
        (times().fold(f64::MAX, f64::min), times().fold(f64::MIN, f64::max))
    }

    /// Waits for writes to stop, and records what the work on this many pods has cost.
    pub async fn record_costs(&mut self, pods: usize) -> Result<()> {
        self.until_quiet().await?;
        self.record_last(Figure::WritesStopSeconds, "")?;
        self.record(Figure::ApiServerCpuSeconds, self.plane.api_server().cpu_seconds()? - self.cpu_at_beginning[1]);
        if pods > 1 {
            self.record(Figure::WritesPerPod, self.writes.len() as f64 / pods as f64);
        }
        if self.contender != Contender::Ceiling {
            self.record_processes()?;
        }
        for write in &self.writes {
            let outcome = if write.succeeded { "" } else { " (refused)" };
            *self.sample.writes.entry(format!("{}{outcome}", write.what)).or_default() += 1;
        }
        Ok(())
    }

    /// Their CPU since the beginning, and their peak memory.
    pub fn record_processes(&mut self) -> Result<()> {
        self.record(Figure::CpuSeconds, self.cpu_seconds()? - self.cpu_at_beginning[0]);
        let peak = self.programs.iter().map(Process::peak_rss_mebibytes).sum::<Result<_>>()?;
        self.record(Figure::PeakRssMebibytes, peak);
        Ok(())
    }

    /// The usual end of a trial.
    pub async fn finish(&mut self, pods: usize) -> Result<()> {
        self.record_binds(pods).await?;
        self.record_costs(pods).await
    }
}

/// Reports a pod as running at the size in its spec.
pub async fn report_running(api: &Api, name: &str) -> Result<()> {
    let pod = api.get(&cluster::pod_named(name)).await?;
    api.patch_status(&pod, &objects::running(&pod)).await.map(drop)
}

async fn act_as_kubelet(api: &Api, write: &Write) -> Result<()> {
    if write.succeeded && write.what.ends_with("pods/resize") {
        report_running(api, &write.name).await?;
    } else if write.succeeded && write.what == "create pods/eviction" {
        let pod = cluster::pod_named(&write.name);
        api.patch_status(&pod, &objects::succeeded()).await?;
        api.delete(&pod, 0).await?;
    }
    Ok(())
}
