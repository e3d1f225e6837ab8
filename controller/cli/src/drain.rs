//! `drain`: cordons nodes, lets Tallyard's pods there finish, and evicts what is left when the time is up.

use anyhow::{Context, Result, bail};
use clap::ArgAction;
use k8s_openapi::api::core::v1::Node as CoreNode;
use kube::{
    Api, ResourceExt,
    api::{Patch, PatchParams},
};
use serde_json::json;
use tallyard_crds::{Node, node::DEFAULT_DRAIN_TIMEOUT_SECONDS};
use tallyard_feed::Source;
use tallyard_reconciler::api::{Kind, Object};

use crate::{
    amounts::{seconds, span},
    cluster::{Cluster, object_name},
    output::{self, Progress},
    snapshot::{Mirror, Snapshot},
};

/// On a tnode whose drain set the cordon, so that undoing it lifts no cordon of anyone else's.
const CORDONED: &str = "tallyard.dev/cordoned-by-drain";
/// On a tnode whose drain set the timeout: the one from before as JSON, so that a later drain does not inherit it.
const FORMER_TIMEOUT: &str = "tallyard.dev/timeout-before-drain";

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(value_name = "NODE", required = true, value_parser = object_name)]
    node_names: Vec<String>,
    /// How long after the drain's start its pods are evicted; 0 is at once [default: the tnode's, or 1h]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    timeout: Option<u32>,
    /// Wait until Tallyard's pods are gone
    #[arg(long, action = ArgAction::Set, num_args = 0..=1, require_equals = true)]
    #[arg(default_value = "true", default_missing_value = "true")]
    wait: bool,
    /// End the drain, and lift the cordon if the drain set it
    #[arg(long, conflicts_with = "timeout")]
    undo: bool,
}

pub async fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    let (nodes, cores) = (Api::<Node>::all(cluster.client.clone()), Api::<CoreNode>::all(cluster.client.clone()));
    let parameters = PatchParams::default();
    let cordon = async |name: &str, is_on: bool, dry_run: bool| {
        let (patch, parameters) =
            (json!({"spec": {"unschedulable": is_on}}), PatchParams { dry_run, ..Default::default() });
        let patched = cores.patch(name, &parameters, &Patch::Merge(patch)).await;
        patched.with_context(|| format!("cannot change the cordon of {name}"))
    };
    // A slip in one name, or a missing right, should drain none.
    let mut found = Vec::new();
    for name in &arguments.node_names {
        let is_cordoned = cores.get(name).await?.spec.and_then(|spec| spec.unschedulable).unwrap_or(false);
        let node =
            nodes.get_opt(name).await?.with_context(|| format!("{name} has no tnode; is the controller running?"))?;
        if !arguments.undo {
            cordon(name, true, true).await?;
        }
        found.push((name, is_cordoned, node));
    }
    for (name, is_cordoned, node) in found {
        let (is_our_cordon, former) =
            (node.annotations().contains_key(CORDONED), node.annotations().get(FORMER_TIMEOUT));
        if arguments.undo {
            // Evictions stop first, whatever becomes of the cordon.
            let mut patch = json!({"metadata": {"annotations": {FORMER_TIMEOUT: null}}, "spec": {"state": "Active"}});
            former
                .into_iter()
                .for_each(|former| patch["spec"]["drainTimeoutSeconds"] = json!(former.parse::<u32>().ok()));
            nodes.patch(name, &parameters, &Patch::Merge(patch)).await?;
            if is_our_cordon {
                cordon(name, false, false).await?;
                nodes
                    .patch(name, &parameters, &Patch::Merge(json!({"metadata": {"annotations": {CORDONED: null}}})))
                    .await?;
            }
            output::print(match is_cordoned && !is_our_cordon {
                true => {
                    format!("node/{name} is not draining. It stays cordoned, since no drain of this plugin did that.")
                }
                false => format!("node/{name} takes work again"),
            })?;
            continue;
        }
        let mut patch = json!({"spec": {"state": "Draining"}});
        if let Some(timeout) = arguments.timeout {
            let former = former.cloned().unwrap_or_else(|| json!(node.spec.drain_timeout_seconds).to_string());
            patch["spec"]["drainTimeoutSeconds"] = json!(timeout);
            patch["metadata"]["annotations"][FORMER_TIMEOUT] = json!(former);
        }
        if !is_cordoned {
            patch["metadata"]["annotations"][CORDONED] = json!("true");
        }
        let node = nodes.patch(name, &parameters, &Patch::Merge(patch)).await?;
        cordon(name, true, false).await?;
        let timeout = span(node.spec.drain_timeout_seconds.unwrap_or(DEFAULT_DRAIN_TIMEOUT_SECONDS).into());
        output::print(format!("node/{name} cordoned and draining; what is left {timeout} after the start is evicted"))?;
    }
    for name in arguments.node_names.iter().filter(|_| arguments.wait && !arguments.undo) {
        let mut progress = Progress::default();
        let mut mirror = Mirror::open(cluster, [Source::of(Kind::LedgerNode).named(name)]).await?;
        mirror.until(|snapshot| is_drained(snapshot, name, &mut progress).map(|is| is.then_some(()))).await?;
        output::print(format!("node/{name} drained. The pods of other schedulers are left to `kubectl drain`."))?;
    }
    Ok(())
}

fn is_drained(snapshot: &Snapshot, name: &str, progress: &mut Progress) -> Result<bool> {
    let Some(Object::LedgerNode(node)) = snapshot.get(Kind::LedgerNode, "", name) else { bail!("{name} was deleted") };
    if node.spec.0.as_ref().is_ok_and(|spec| spec.state == Default::default()) {
        bail!("the drain of {name} was undone");
    }
    let mut conditions = node.status.0.iter().flat_map(|status| &status.conditions);
    let drained =
        conditions.find(|one| one.type_ == "Drained" && one.observed_generation >= Some(node.metadata.generation));
    match drained {
        Some(drained) if drained.status == "True" => return Ok(true),
        Some(left) => {
            progress.tell(format!("node/{name}: {}: {} (Ctrl-C leaves it draining)", left.reason, left.message))
        }
        None => progress.tell_if_slow(format!("node/{name}: waiting for the controller")),
    }
    Ok(false)
}
