//! The controller on what an earlier release left.

use std::time::Duration;

use anyhow::Result;
use serde_json::json;
use tallyard_bare::{ControlPlane, objects, wait_for};

#[tokio::test]
async fn a_status_field_that_an_older_crd_drops_is_not_written_for_ever() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    let (kind, metadata) = ("CustomResourceDefinition", json!({"name": "queues.tallyard.dev"}));
    let mut old =
        api.get(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": kind, "metadata": metadata})).await?;
    let status = old.pointer_mut("/spec/versions/0/schema/openAPIV3Schema/properties/status/properties").unwrap();
    status.as_object_mut().unwrap().remove("depth").unwrap();
    api.patch(&old, &json!({"spec": old["spec"]})).await?;

    let queue = api.create(&objects::queue("default", json!({}))).await?;
    let _tallyard = plane.tallyard(&[])?;
    wait_for("a status", async || Ok(objects::condition(&api.get(&queue).await?, "Ready").is_some())).await?;
    tokio::time::sleep(Duration::from_secs(4)).await;
    assert!(api.get(&queue).await?["status"]["depth"].is_null());
    let writes = std::fs::read_to_string(plane.audit_log())?.lines().filter(|line| line.contains("/status")).count();
    assert!((1..=4).contains(&writes), "{writes} writes");
    Ok(())
}
