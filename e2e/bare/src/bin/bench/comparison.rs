//! Prepares clusters, and runs the contenders in turn on copies of them.

use std::{collections::HashMap, fs, process::Command, rc::Rc, thread, time::Instant};

use anyhow::{Context, Result};
use serde_json::Value;
use tallyard_bare::{ControlPlane, Snapshot};

use crate::{
    Options, chart, cluster,
    figures::{Contender, Results, Row},
    report,
    trial::Trial,
};

pub const BOTH: &[Contender] = &[Contender::Tallyard, Contender::KubeScheduler];
pub const WITH_CEILING: &[Contender] = &[Contender::Tallyard, Contender::KubeScheduler, Contender::Ceiling];
pub const ALONE: &[Contender] = &[Contender::Tallyard];

pub struct Bench<'a> {
    pub results: Results,
    options: &'a Options,
    clusters: HashMap<usize, Rc<Snapshot>>,
    started: Instant,
}

impl<'a> Bench<'a> {
    pub fn new(options: &'a Options) -> Result<Self> {
        fs::create_dir_all(&options.output).with_context(|| format!("cannot create {}", options.output.display()))?;
        let version = Command::new("kube-scheduler").arg("--version").output();
        let version = version.context("cannot run kube-scheduler; use hack/bench, which installs it")?.stdout;
        let results = Results {
            machine: machine()?,
            kubernetes: String::from_utf8(version)?.trim().into(),
            runs: options.runs.get(),
            scale: options.scale,
            rows: Vec::new(),
        };
        Ok(Self { results, options, clusters: HashMap::new(), started: Instant::now() })
    }

    /// Never below 3, which is one node of each size.
    pub fn scaled(&self, count: usize) -> usize {
        ((count as f64 * self.options.scale).round() as usize).max(3)
    }

    /// Empty nodes that Tallyard has already seen, as on any day but its first.
    pub async fn nodes(&mut self, count: usize) -> Result<Rc<Snapshot>> {
        if !self.clusters.contains_key(&count) {
            self.announce(&format!("Creating {count} nodes"));
            let plane = ControlPlane::start().await?;
            plane.api().create_all(cluster::nodes(count)).await?;
            self.clusters.insert(count, Rc::new(settle(plane).await?.into_snapshot().await?));
        }
        Ok(self.clusters[&count].clone())
    }

    /// A cluster to add more to: those nodes, and these objects.
    pub async fn load(&mut self, nodes: usize, objects: impl IntoIterator<Item = Value>) -> Result<ControlPlane> {
        let plane = ControlPlane::restore(&*self.nodes(nodes).await?).await?;
        self.announce("Creating the work");
        plane.api().create_all(objects).await?;
        Ok(plane)
    }

    /// A run that fails is reported and the rest go on. The files are rewritten after each row.
    pub async fn compare(
        &mut self,
        mut row: Row,
        contenders: &[Contender],
        snapshot: &Snapshot,
        measure: impl AsyncFn(&mut Trial) -> Result<()>,
    ) -> Result<()> {
        for run in 1..=self.results.runs {
            for &contender in contenders {
                self.announce(&format!("{}: {contender}, run {run}", row.title));
                let plane = ControlPlane::restore(snapshot).await?;
                if contender == Contender::Tallyard {
                    plane.install_policies().await?;
                }
                let mut trial = Trial::new(plane, contender).await?;
                match measure(&mut trial).await {
                    Ok(()) => row.add(contender, trial.sample),
                    Err(error) => {
                        self.announce(&format!("Failed: {error:#}"));
                        row.failures.push(format!("{contender}, run {run}: {error:#}"));
                    }
                }
            }
        }
        self.results.rows.push(row);
        fs::write(self.options.output.join("results.md"), report::markdown(&self.results)?)?;
        fs::write(self.options.output.join("results.json"), serde_json::to_string_pretty(&self.results)?)?;
        Ok(fs::write(self.options.output.join("results.svg"), chart::svg(&self.results)?)?)
    }

    fn announce(&self, step: &str) {
        eprintln!("==> [{:4}s] {step}", self.started.elapsed().as_secs());
    }
}

/// Lets Tallyard write all the status that it has to, and stops it cleanly.
pub async fn settle(plane: ControlPlane) -> Result<ControlPlane> {
    let mut trial = Trial::new(plane, Contender::Tallyard).await?;
    trial.start()?;
    trial.until("Tallyard's first write", async |trial| Ok(trial.has_written())).await?;
    trial.until_quiet().await?;
    trial.stop().await
}

fn machine() -> Result<String> {
    let processors = fs::read_to_string("/proc/cpuinfo").context("the benchmark runs on Linux only")?;
    let model = processors.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let model = model.map_or(std::env::consts::ARCH, |(_, model)| model);
    Ok(format!("{} cores of {model}", thread::available_parallelism()?))
}
