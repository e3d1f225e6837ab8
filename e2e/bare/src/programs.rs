//! The programs that work on a control plane, started on request.

use std::{
    env, fs,
    path::PathBuf,
    process::{Command, Stdio},
    sync::OnceLock,
};

use anyhow::{Context, Result, anyhow, ensure};
use serde_json::{Value, json};
use tallyard_crds::keys::SCHEDULER_NAME;

use crate::{ControlPlane, Process, User};

/// Requests a second, in place of the 50 and 20 that kube-scheduler and kube-controller-manager ship with.
const CLIENT_LIMIT: u32 = 10_000;

impl ControlPlane {
    /// The namespace of Tallyard's Lease.
    pub const NAMESPACE: &str = "tallyard-system";

    /// Starts [`tallyard_program`] with these extra arguments.
    pub fn tallyard(&self, arguments: &[&str]) -> Result<Process> {
        self.tallyard_with_only(&[&["--namespace", Self::NAMESPACE], arguments].concat())
    }

    /// Like [`Self::tallyard`], without naming the Lease's namespace.
    pub fn tallyard_with_only(&self, arguments: &[&str]) -> Result<Process> {
        let mut command = Command::new(tallyard_program()?);
        Process::spawn(command.env("KUBECONFIG", self.kubeconfig(User::Tallyard)).args(arguments), self.directory())
    }

    /// Starts kube-scheduler for the pods that name `default-scheduler`.
    pub fn kube_scheduler(&self) -> Result<Process> {
        self.kube_scheduler_named("default-scheduler")
    }

    /// Starts kube-scheduler for the pods that name Tallyard, so that both can be given the very same objects.
    pub fn kube_scheduler_in_place_of_tallyard(&self) -> Result<Process> {
        self.kube_scheduler_named(SCHEDULER_NAME)
    }

    /// Starts kube-controller-manager with only these controllers, as `job` or `persistentvolume-binder`.
    pub fn controller_manager(&self, controllers: &[&str]) -> Result<Process> {
        let mut command = Command::new("kube-controller-manager");
        command.arg("--kubeconfig").arg(self.kubeconfig(User::ControllerManager));
        command.args(["--secure-port=0", "--leader-elect=false", "--concurrent-job-syncs=50"]);
        command.arg(format!("--controllers={}", controllers.join(",")));
        command.args([format!("--kube-api-qps={CLIENT_LIMIT}"), format!("--kube-api-burst={CLIENT_LIMIT}")]);
        Process::spawn(&mut command, self.directory())
    }

    fn kube_scheduler_named(&self, name: &str) -> Result<Process> {
        let configuration = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {
                "kubeconfig": self.kubeconfig(User::KubeScheduler), "qps": CLIENT_LIMIT, "burst": CLIENT_LIMIT,
            },
            "leaderElection": {"leaderElect": false},
            "profiles": [{"schedulerName": name}],
        });
        let path = self.directory().join(format!("{name}.json"));
        fs::write(&path, configuration.to_string())?;
        Process::spawn(
            Command::new("kube-scheduler").arg("--secure-port=0").arg("--config").arg(path),
            self.directory(),
        )
    }
}

/// The program that `TALLYARD_PROGRAM` names, or else this checkout's, built once with the caller's profile.
pub fn tallyard_program() -> Result<PathBuf> {
    static BUILT: OnceLock<Result<PathBuf>> = OnceLock::new();
    match env::var_os("TALLYARD_PROGRAM") {
        Some(path) => Ok(path.into()),
        None => BUILT.get_or_init(build_tallyard).as_ref().cloned().map_err(|error| anyhow!("{error:#}")),
    }
}

fn build_tallyard() -> Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--quiet", "--package=tallyard", "--message-format=json-render-diagnostics"]);
    cargo.args((!cfg!(debug_assertions)).then_some("--release"));
    // Cargo sets these for a test. Build scripts watch them, so passing them on would rebuild dependencies.
    let describes_this_package = |name: &str| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_");
    for (name, _) in env::vars_os().filter(|(name, _)| name.to_str().is_some_and(describes_this_package)) {
        cargo.env_remove(name);
    }
    let output = cargo.current_dir(env!("CARGO_MANIFEST_DIR")).stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "cannot build tallyard");
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>().flatten();
    let program = messages.filter_map(|message| message["executable"].as_str().map(PathBuf::from)).last();
    program.context("cargo built no program for the package tallyard")
}
