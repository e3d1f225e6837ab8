//! The chart's admission policies, on a control plane that has no chart.

use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::{ControlPlane, User, objects, wait_for};

impl ControlPlane {
    /// Installs them as the chart's defaults have them, and waits until they are in force.
    pub async fn install_policies(&self) -> Result<()> {
        let mut helm = Command::new("helm");
        helm.args(["template", "tallyard", concat!(env!("CARGO_MANIFEST_DIR"), "/../../charts/tallyard")]);
        helm.args(["--namespace", Self::NAMESPACE, "--kube-version", "1.34.0"]);
        helm.arg(format!("--set=admission.exempt.users={{{:?}}}", User::Tallyard));
        let output = helm.stderr(Stdio::piped()).output().context("cannot run helm; run hack/tools")?;
        ensure!(output.status.success(), "helm template failed: {}", String::from_utf8_lossy(&output.stderr));
        let chart: Vec<Value> = serde_saphyr::from_multiple(str::from_utf8(&output.stdout)?)?;
        let policies = chart.into_iter().filter(|object| object["apiVersion"] == "admissionregistration.k8s.io/v1");
        // The API server takes them up in order, so once the last is in force all are.
        let (last, others): (Vec<_>, Vec<_>) =
            policies.partition(|object| object["metadata"]["name"] == "tallyard-pods");
        self.api().create_all(others).await?;
        self.api().create_all(last).await?;
        let mut forbidden = objects::pod("forbidden", "1", "1Gi");
        forbidden["spec"]["nodeName"] = json!("any");
        wait_for("the policies to be in force", async || {
            let refusal = self.api().dry_run(&forbidden).await.err();
            Ok(refusal.is_some_and(|error| format!("{error:#}").contains("may not set spec.nodeName")))
        })
        .await
    }
}
