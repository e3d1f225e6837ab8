//! `pause` and `resume`: the brake on placement and preemption.

use anyhow::{Context, Result};
use clap::ValueEnum;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Api,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tallyard_crds::keys;
use tallyard_reconciler::api::Strings;

use crate::{cluster::Cluster, output};

#[derive(clap::Args)]
pub struct Arguments {
    /// Only this one [default: both]
    #[arg(value_enum, ignore_case = true)]
    part: Option<Part>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Placement,
    Preemption,
}

pub async fn run(cluster: &Cluster, arguments: Arguments, pauses: bool) -> Result<()> {
    let namespace = cluster.controller_namespace().await?;
    let api = Api::<ConfigMap>::namespaced(cluster.client.clone(), &namespace);
    let parts = [(Part::Placement, "placement"), (Part::Preemption, "preemption")];
    let chosen = parts.into_iter().filter(|&(part, _)| arguments.part.is_none_or(|chosen| chosen == part));
    let mut brake = ConfigMap::default();
    for (_, key) in chosen {
        // Each key has a manager of its own, so that applying one leaves the other as it is.
        let data = json!({key: if pauses { "Paused" } else { "Running" }});
        let patch = json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": keys::BRAKE}, "data": data});
        let parameters = PatchParams::apply(&format!("kubectl-tallyard-{key}")).force();
        let applied = api.patch(keys::BRAKE, &parameters, &Patch::Apply(patch)).await;
        brake = applied.with_context(|| format!("cannot set {key} in the ConfigMap {namespace}/{}", keys::BRAKE))?;
    }
    let data = brake.data.unwrap_or_default();
    output::print(match (is_paused(&data, "placement"), is_paused(&data, "preemption")) {
        (true, _) => "Placement is paused, and preemption with it. What runs goes on, and releases are still counted.",
        (false, true) => "Placement is running. Preemption is paused.",
        (false, false) => "Placement and preemption are running.",
    })
}

/// As the controller reads it: anything but a clear word to run.
pub fn is_paused(data: &Strings, key: &str) -> bool {
    data.get(key).is_some_and(|said| !said.trim().is_empty() && !said.trim().eq_ignore_ascii_case("running"))
}
