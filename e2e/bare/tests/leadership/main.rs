//! The program's own part in leadership, which the simulator only imitates.

mod relay;

use std::time::Duration;

use anyhow::Result;
use k8s_openapi::jiff::{SignedDuration, Timestamp};
use relay::Relay;
use serde_json::{Value, json};
use tallyard_bare::{Api, ControlPlane, Process, User, free_port, objects, wait_for};

fn lease() -> Value {
    let metadata = json!({"name": "tallyard", "namespace": ControlPlane::NAMESPACE});
    json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": metadata})
}

async fn place(api: &Api, name: &str, cpu: &str) -> Result<()> {
    let pod = api.create(&objects::pod(name, cpu, "1Gi")).await?;
    wait_for(name, async || Ok(api.get(&pod).await?["spec"]["nodeName"] == "one")).await
}

async fn await_ready(start: impl Fn(&str) -> Result<Process>) -> Result<Process> {
    let address = format!("127.0.0.1:{}", free_port()?);
    let standby = start(&address)?;
    let probes = kube::Client::try_from(kube::Config::new(format!("http://{address}").parse()?))?;
    let is_ready = async || Ok(probes.request_text(http::Request::get("/readyz").body(Vec::new())?).await.is_ok());
    wait_for("the standby to list the cluster", is_ready).await?;
    Ok(standby)
}

/// The standby misses a queue's new max and a Binding, and must honour both. Returns how long after it took the Lease
/// it was seen to place.
async fn take_over_with_silent_watches(signal: &str) -> Result<SignedDuration> {
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    api.create(&objects::node("one", 4, 16)).await?;
    let queue = api.create(&objects::queue("closing", json!({}))).await?;
    let leader = plane.tallyard(&[])?;
    place(api, "early", "100m").await?;
    let relay = Relay::start(&plane.kubeconfig(User::Tallyard)).await?;
    let _standby = await_ready(|listen| plane.tallyard(&["--listen", listen])).await?;
    relay.silence_watches();

    api.patch(&queue, &json!({"spec": {"max": {"cpu": 0}}})).await?;
    let has_max = async || Ok(api.get(&queue).await?["status"]["max"]["cpu"] != Value::Null);
    wait_for("the leader to see the max", has_max).await?;
    place(api, "first", "3").await?;
    leader.signal(signal)?;
    let mut capped = objects::pod("capped", "100m", "1Gi");
    capped["metadata"]["labels"] = json!({"tallyard.dev/queue": "closing"});
    let waiting = [api.create(&capped).await?, api.create(&objects::pod("second", "3", "1Gi")).await?];
    place(api, "small", "100m").await?;
    let placed = Timestamp::now();
    for pod in &waiting {
        let has_verdict = async || Ok(objects::condition(&api.get(pod).await?, "PodScheduled").is_some());
        wait_for("a verdict", has_verdict).await?;
        assert_eq!(api.get(pod).await?["spec"]["nodeName"], Value::Null, "{}", pod["metadata"]["name"]);
    }
    let lease = api.get(&lease()).await?;
    assert_eq!(lease["spec"]["leaseTransitions"], 1);
    Ok(placed.duration_since(serde_json::from_value(lease["spec"]["acquireTime"].clone())?))
}

#[tokio::test]
async fn a_successor_catches_up_with_a_leader_that_stopped() -> Result<()> {
    take_over_with_silent_watches("TERM").await.map(drop)
}

#[tokio::test]
async fn a_successor_waits_out_the_writes_of_a_leader_that_was_killed_and_catches_up() -> Result<()> {
    let waited = take_over_with_silent_watches("KILL").await?;
    assert!(waited >= SignedDuration::from_secs(4), "{waited}");
    Ok(())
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
async fn a_start_without_arguments_stands_by_for_a_leader_in_another_namespace() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    api.create(&objects::node("one", 4, 16)).await?;
    // As an earlier install leaves it.
    api.create(&lease()).await?;
    let leader = plane.tallyard_with_only(&["--namespace", "kube-system"])?;
    place(api, "first", "1").await?;
    let _second = await_ready(|listen| plane.tallyard_with_only(&["--name", "second", "--listen", listen])).await?;
    leader.terminate().await?;
    place(api, "second", "1").await?;
    let mut lease = lease();
    lease["metadata"]["namespace"] = json!("kube-system");
    let holder = api.get(&lease).await?["spec"]["holderIdentity"].take();
    assert!(holder.as_str().is_some_and(|holder| holder.starts_with("second")), "{holder}");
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

/// Both of the program's threads can end it, so the cause has to come out whichever runs first.
#[tokio::test]
async fn a_leader_that_loses_the_lease_exits_with_the_cause() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    for round in 0..8 {
        let mut leader = plane.tallyard(&[])?;
        // It has read the answer to its win once it renews.
        let has_renewed = |lease: Value| lease["spec"]["renewTime"] != lease["spec"]["acquireTime"];
        wait_for("a renewal", async || Ok(api.get(&lease()).await.is_ok_and(has_renewed))).await?;
        let cause = if round == 0 {
            leader.signal("STOP")?;
            tokio::time::sleep(Duration::from_secs(8)).await;
            leader.signal("CONT")?;
            "the Lease was not renewed in time"
        } else {
            api.patch(&lease(), &json!({"spec": {"holderIdentity": "another"}})).await?;
            "the Lease has been taken or deleted"
        };
        wait_for("the leader to exit", async || Ok(leader.check().is_err())).await?;
        let log = leader.log()?;
        assert!(log.contains(cause) && !log.contains("channel closed"), "round {round}: {log}");
        api.delete(&lease(), 0).await?;
    }
    Ok(())
}
