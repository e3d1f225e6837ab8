//! The harness itself.

use anyhow::Result;
use serde_json::json;
use tallyard_bare::{ControlPlane, objects, wait_for};

#[tokio::test]
async fn a_restored_control_plane_has_its_objects_and_schedules_and_leaves_nothing_behind() -> Result<()> {
    let (pod, queue) = (objects::pod("small", "1", "1Gi"), objects::queue("kept", json!({"weight": 3})));
    let first = ControlPlane::start().await?;
    first.api().create_all([objects::node("one", 4, 16), pod.clone(), queue.clone()]).await?;

    let plane = ControlPlane::restore(&first.into_snapshot().await?).await?;
    assert_eq!(plane.api().get(&queue).await?["spec"]["weight"], 3);
    let mut scheduler = plane.kube_scheduler_in_place_of_tallyard()?;
    wait_for("the pod's Binding in the audit log", async || {
        scheduler.check()?;
        Ok(std::fs::read_to_string(plane.audit_log())?.contains("pods/small/binding"))
    })
    .await?;
    assert_eq!(plane.api().get(&pod).await?["spec"]["nodeName"], "one");

    let (api, audit_log) = (plane.api().clone(), plane.audit_log());
    drop((scheduler, plane));
    assert!(api.text("/readyz").await.is_err());
    assert!(!audit_log.exists());
    Ok(())
}
