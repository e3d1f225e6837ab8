//! What `helm test` runs: one container in a queue of its own, whose capacity must be charged and come back.

use std::time::Duration;

use anyhow::Context;
use kube::{Api, Client, ResourceExt};
use serde_json::{from_value, json};
use tallyard_crds::{ContainerRequest, Queue, request::Phase};

const PATIENCE: Duration = Duration::from_secs(60);
const SIZE: &str = "16Mi";

pub async fn run(client: Client, namespace: &str, image: &str) -> anyhow::Result<()> {
    let (queues, requests): (Api<Queue>, Api<ContainerRequest>) =
        (Api::all(client.clone()), Api::namespaced(client, namespace));
    let queue = from_value(json!({"metadata": {"generateName": "self-test-"}, "spec": {}}))?;
    let name = queues.create(&Default::default(), &queue).await.context("cannot create a Queue")?.name_any();
    let verdict = run_one(&queues, &requests, &name, image).await;
    let request_deleted = requests.delete(&name, &Default::default()).await;
    queues.delete(&name, &Default::default()).await?;
    verdict.and(request_deleted.map(drop).context("cannot delete the ContainerRequest"))
}

async fn run_one(queues: &Api<Queue>, requests: &Api<ContainerRequest>, name: &str, image: &str) -> anyhow::Result<()> {
    let security = json!({
        "allowPrivilegeEscalation": false,
        "capabilities": {"drop": ["ALL"]},
        "runAsNonRoot": true,
        "runAsUser": 65532,
        "seccompProfile": {"type": "RuntimeDefault"},
    });
    let container = json!({"name": "main", "image": image, "command": ["sleep", "5"], "securityContext": security});
    let template = json!({"spec": {"automountServiceAccountToken": false, "containers": [container]}});
    let spec = json!({"queue": name, "resources": {"cpu": "10m", "memory": SIZE}, "template": template});
    let request = from_value(json!({"metadata": {"name": name}, "spec": spec}))?;
    requests.create(&Default::default(), &request).await.context("cannot create a ContainerRequest")?;

    let uses = async |size: &str| -> anyhow::Result<bool> {
        let status = queues.get(name).await?.status.unwrap_or_default();
        Ok(status.used.get("memory").is_some_and(|used| used.0 == size))
    };
    let status = async || anyhow::Ok(requests.get(name).await?.status.unwrap_or_default());
    let steps = async {
        until("the queue is charged", async || uses(SIZE).await).await?;
        until("the container has succeeded", async || Ok(status().await?.phase == Phase::Succeeded)).await?;
        until("the capacity is back", async || uses("0").await).await
    };
    match steps.await {
        Err(error) => Err(error.context(format!("the request's status is {}", json!(status().await?)))),
        passed => passed,
    }
}

async fn until(what: &str, holds: impl AsyncFn() -> anyhow::Result<bool>) -> anyhow::Result<()> {
    let polling = async {
        while !holds().await? {
            tokio::time::sleep(Duration::from_millis(250)).await;
        }
        anyhow::Ok(())
    };
    tokio::time::timeout(PATIENCE, polling).await.with_context(|| format!("gave up waiting until {what}"))??;
    println!("{what}");
    Ok(())
}
