//! The program's own part in leadership, which the simulator only imitates.

use anyhow::Result;
use serde_json::{Value, json};
use tallyard_bare::{Api, ControlPlane, objects, wait_for};

fn lease() -> Value {
    let metadata = json!({"name": "tallyard", "namespace": ControlPlane::NAMESPACE});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
}

async fn place(api: &Api, name: &str, cpu: &str) -> Result<()> {
    let pod = api.create(&objects::pod(name, cpu, "1Gi")).await?;
    wait_for(name, async || Ok(api.get(&pod).await?["spec"]["nodeName"] == "one")).await
}

#[tokio::test]
async fn a_start_after_a_clean_stop_counts_what_was_bound_whatever_marks_were_left() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    api.create(&objects::node("one", 4, 16)).await?;
    let mut leader = plane.tallyard(&[])?;
    place(api, "first", "3").await?;
    let second = api.create(&objects::pod("second", "3", "1Gi")).await?;
    // As they are left, as 0.1.0 left them, and from an etcd that has since been restored from a backup.
    let of_four_kinds = r#"{"Pod":"1","Request":"0","LedgerNode":"1","Reservation":"0"}"#;
    for (number, marks) in [None, Some(of_four_kinds), Some(r#"{"Pod":"99999999"}"#)].into_iter().enumerate() {
        leader.terminate().await?;
        if let Some(marks) = marks {
            api.patch(&lease(), &json!({"metadata": {"annotations": {"tallyard.dev/handover": marks}}})).await?;
        }
        leader = plane.tallyard(&[])?;
        place(api, &format!("small-{number}"), "100m").await?;
        assert_eq!(api.get(&second).await?["spec"]["nodeName"], Value::Null);
    }
    Ok(())
}

#[tokio::test]
async fn a_leader_that_cannot_watch_a_kind_gives_up_the_lease_and_says_why() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    api.create(&objects::node("one", 4, 16)).await?;
    let mut leader = plane.tallyard(&[])?;
    place(api, "first", "1").await?;
    let (kind, metadata) = ("CustomResourceDefinition", json!({"name": "reservations.tallyard.dev"}));
    api.delete(&json!({"apiVersion": "apiextensions.k8s.io/v1", "kind": kind, "metadata": metadata}), 0).await?;
    wait_for("the leader to exit", async || Ok(leader.check().is_err())).await?;
    assert!(leader.log()?.contains("given up the Lease: cannot watch reservations"), "{}", leader.log()?);
    assert_eq!(api.get(&lease()).await?["spec"]["holderIdentity"], Value::Null);
    Ok(())
}
