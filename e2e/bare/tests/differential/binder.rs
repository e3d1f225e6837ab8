//! Stands in for the volume controller and a provisioner: it completes whatever binding a scheduler has begun.

use std::convert::Infallible;

use anyhow::{Result, bail};
use futures::{TryStreamExt, stream};
use k8s_openapi::api::core::v1::{PersistentVolume, PersistentVolumeClaim};
use kube::runtime::{WatchStreamExt, watcher};
use serde_json::{Value, json};
use tallyard_bare::{Api, objects::HOSTNAME};

use crate::volumes::BIND_COMPLETED;

pub const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";

/// Runs until it is dropped.
pub async fn run(api: &Api) -> Result<Infallible> {
    let volumes = watcher(kube::Api::<PersistentVolume>::all(api.client()), Default::default()).applied_objects();
    let claims = watcher(kube::Api::<PersistentVolumeClaim>::all(api.client()), Default::default()).applied_objects();
    let changes = stream::select(volumes.map_ok(|volume| json!(volume)), claims.map_ok(|claim| json!(claim)));
    let changes = changes.map_err(anyhow::Error::from);
    changes.try_for_each_concurrent(Api::CONCURRENCY, async |object| advance(api, &object).await).await?;
    bail!("the watches on volumes and claims ended")
}

async fn advance(api: &Api, object: &Value) -> Result<()> {
    let (spec, node) = (&object["spec"], &object["metadata"]["annotations"][SELECTED_NODE]);
    if node.is_string() && spec["volumeName"].is_null() {
        provision(api, object, node).await?;
    } else if spec["claimRef"]["uid"].is_string() && object["status"]["phase"] != "Bound" {
        let claim = json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": spec["claimRef"]});
        let annotations = json!({BIND_COMPLETED: "yes"});
        let bound =
            json!({"metadata": {"annotations": annotations}, "spec": {"volumeName": object["metadata"]["name"]}});
        api.patch(&claim, &bound).await?;
        for object in [&claim, object] {
            api.patch_status(object, &json!({"phase": "Bound"})).await?;
        }
    }
    Ok(())
}

async fn provision(api: &Api, claim: &Value, node: &Value) -> Result<()> {
    let (metadata, spec) = (&claim["metadata"], &claim["spec"]);
    let name = &spec["storageClassName"];
    let class = json!({"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "metadata": {"name": name}});
    let on_node = json!({"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [node]}]});
    let volume = json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": metadata["uid"]},
        "spec": {
            "accessModes": spec["accessModes"], "capacity": spec["resources"]["requests"], "storageClassName": name,
            "csi": {"driver": api.get(&class).await?["provisioner"], "volumeHandle": metadata["uid"]},
            "claimRef": {"namespace": metadata["namespace"], "name": metadata["name"], "uid": metadata["uid"]},
            "nodeAffinity": {"required": {"nodeSelectorTerms": [on_node]}},
        },
    });
    create_if_missing(api, &volume).await
}

/// What the ephemeral volume controller does.
pub async fn create_ephemeral_claims(api: &Api, pod: &Value) -> Result<()> {
    let metadata = &pod["metadata"];
    for volume in pod["spec"]["volumes"].as_array().into_iter().flatten() {
        let Some(template) = volume["ephemeral"].get("volumeClaimTemplate") else { continue };
        let name = format!("{}-{}", metadata["name"].as_str().unwrap(), volume["name"].as_str().unwrap());
        let owner = json!({
            "apiVersion": "v1", "kind": "Pod", "name": metadata["name"], "uid": metadata["uid"], "controller": true,
        });
        let claim = json!({
            "apiVersion": "v1", "kind": "PersistentVolumeClaim", "spec": template["spec"],
            "metadata": {"name": name, "namespace": metadata["namespace"], "ownerReferences": [owner]},
        });
        create_if_missing(api, &claim).await?;
    }
    Ok(())
}

async fn create_if_missing(api: &Api, object: &Value) -> Result<()> {
    let Err(error) = api.create(object).await else { return Ok(()) };
    match error.downcast_ref() {
        Some(kube::Error::Api(status)) if status.is_already_exists() => Ok(()),
        _ => Err(error),
    }
}
