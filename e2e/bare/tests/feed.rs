//! Pods and Nodes read the same from the API server's protobuf as from its JSON.

use std::pin::pin;

use anyhow::Result;
use futures::{Stream, StreamExt};
use kube::{Client, Config, config::Kubeconfig};
use serde_json::{Value, json};
use tallyard_bare::{ControlPlane, User, objects, wait_for};
use tallyard_feed::{Failure, Source, refusal_code};
use tallyard_reconciler::api::{Event, Kind, Version};

/// It has every field that Tallyard reads and this version of Kubernetes serves, each with a value of its own.
const POD: &str = include_str!("fixtures/every-field.yaml");

fn as_read(kind: Kind, json: &Value) -> String {
    format!("{:#?}", kind.parse(&mut serde_json::Deserializer::from_str(&json.to_string())).unwrap())
}

async fn next(events: &mut (impl Stream<Item = Result<Event, Failure>> + Unpin)) -> String {
    match tokio::time::timeout(tallyard_bare::PATIENCE, events.next()).await.unwrap().unwrap() {
        Ok(Event::Seen(object)) => format!("{object:#?}"),
        Ok(Event::Deleted(object)) => format!("deleted {}", object.meta().name),
        Ok(Event::ListEnded(kind, _)) => format!("ListEnded({kind:?})"),
        Ok(other) => format!("{other:?}"),
        Err(failure) => format!("refused with {:?}", refusal_code(&failure.error)),
    }
}

#[tokio::test]
async fn a_pod_and_a_node_read_the_same_in_both_encodings_all_their_lives() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let api = plane.api();
    let [class, runtime, pod]: [Value; 3] = serde_saphyr::from_multiple(POD)?.try_into().unwrap();
    api.create_all([class, runtime]).await?;
    wait_for("admission to know both classes", async || Ok(api.dry_run(&pod).await.is_ok())).await?;
    let mut node = objects::node("one", 4, 16);
    node["spec"] = json!({"unschedulable": true, "taints": [
        {"key": "a", "effect": "NoSchedule"},
        {"key": "b", "value": "c", "effect": "NoExecute", "timeAdded": "2020-01-01T00:00:00Z"},
    ]});
    node["status"]["allocatable"]["cpu"] = json!("3500m");
    let later =
        json!({"conditions": [{"type": "Ready", "status": "Unknown", "lastTransitionTime": "2021-01-01T00:00:00Z"}]});

    for (kind, object, status) in [(Kind::Node, &node, &later), (Kind::Pod, &pod, &pod["status"])] {
        let created = api.create(object).await?;
        let mut events = pin!(Source::of(kind).follow(api.client()));
        assert_eq!(next(&mut events).await, format!("ListStarted({kind:?})"));
        assert_eq!(next(&mut events).await, as_read(kind, &created));
        assert_eq!(next(&mut events).await, format!("ListEnded({kind:?})"));
        let reported = api.patch_status(object, status).await?;
        assert_eq!(next(&mut events).await, as_read(kind, &reported));
    }

    let mut events = pin!(Source::of(Kind::Pod).follow(api.client()));
    while next(&mut events).await != "ListEnded(Pod)" {}
    api.patch(&pod, &json!({"spec": {"schedulingGates": null}})).await?;
    next(&mut events).await;
    api.bind(&pod, "one").await?;
    assert_eq!(next(&mut events).await, as_read(Kind::Pod, &api.get(&pod).await?));
    for grace in [70, 0] {
        let deleted = api.delete(&pod, grace).await?;
        assert_eq!(next(&mut events).await, as_read(Kind::Pod, &deleted));
    }
    api.patch(&pod, &json!({"metadata": {"finalizers": null}})).await?;
    assert_eq!(next(&mut events).await, "deleted everything");
    Ok(())
}

#[tokio::test]
async fn a_list_has_every_page_and_is_consistent_if_no_cache_reaches_its_floor() -> Result<()> {
    const NODES: usize = 2_600;
    let plane = ControlPlane::start().await?;
    plane.api().create_all((0..NODES).map(|number| objects::node(&format!("node-{number}"), 1, 1))).await?;
    let last = plane.api().create(&objects::node("last", 1, 1)).await?;
    let version = last["metadata"]["resourceVersion"].as_str().unwrap().parse()?;
    let is_cached = async || Ok(plane.api().text("/api/v1/nodes/last?resourceVersion=0").await.is_ok());
    wait_for("the API server's cache to have the last node", is_cached).await?;
    // As the controller's. A client that retries by itself would hide the refusal.
    let kubeconfig = Kubeconfig::read_from(plane.kubeconfig(User::Admin))?;
    let mut config = Config::from_custom_kubeconfig(kubeconfig, &Default::default()).await?;
    (config.default_retry, config.proxy_url) = (false, None);
    let client = Client::try_from(config)?;
    for (floor, refusals) in [(version, vec![]), (version + 1_000_000, vec![Some(504)])] {
        let mut events = pin!(Source::of(Kind::Node).not_older_than(Some(Version(floor))).follow(client.clone()));
        let (mut seen, mut refused) = (0, Vec::new());
        loop {
            match events.next().await.unwrap() {
                Ok(Event::ListEnded(..)) => break,
                Ok(event) => seen += usize::from(matches!(event, Event::Seen(_))),
                Err(failure) => refused.push(refusal_code(&failure.error)),
            }
        }
        assert_eq!((seen, refused), (NODES + 1, refusals));
    }
    Ok(())
}
