//! The simulator's model of the API server, against the real one: the same calls get the same answers and events.

use anyhow::{Context, Result};
use http::{Request, header::CONTENT_TYPE};
use kube::{Client, Config, config::Kubeconfig};
use serde_json::{Value, json};
use tallyard_bare::{ControlPlane, User, objects::running};
use tallyard_crds::{API_VERSION, keys::FINALIZER};
use tallyard_reconciler::api::{Action, Action::*, Kind, Outcome, Target};
use tallyard_sim::{
    objects::{self, Size, target, target_of},
    server::ApiServer,
};

const SIZE: Size = Size::new(1, 2);
const OTHER_UID: &str = "00000000-0000-0000-0000-000000000001";
/// In a body, these stand for the object's own UID and version, which differ between the servers.
const UID: &str = "$uid";
const VERSION: &str = "$resourceVersion";

struct Pair {
    real: Client,
    model: ApiServer,
    differences: Vec<String>,
    /// The object that calls go to.
    target: Target,
}

#[tokio::test]
async fn the_model_answers_as_the_api_server_does() -> Result<()> {
    let plane = ControlPlane::start().await?;
    let mut config =
        Config::from_custom_kubeconfig(Kubeconfig::read_from(plane.kubeconfig(User::Admin))?, &Default::default())
            .await?;
    config.default_retry = false;
    let (real, model) = (Client::try_from(config)?, ApiServer::default());
    let mut pair = Pair { real, model, differences: Vec::new(), target: target(Kind::Pod, "") };
    let list: Value = serde_json::from_str(&plane.api().text("/api/v1/pods").await?)?;
    bindings(&mut pair).await?;
    deletions(&mut pair).await?;
    evictions(&mut pair).await?;
    resizes(&mut pair).await?;
    custom_kinds(&mut pair).await?;
    assert!(pair.differences.is_empty(), "{}", pair.differences.join("\n"));

    let since = list["metadata"]["resourceVersion"].as_str().context("the list has no version")?;
    let watch = plane.api().text(&format!("/api/v1/pods?watch=true&timeoutSeconds=5&resourceVersion={since}")).await?;
    let mut modelled =
        std::iter::from_fn(|| pair.model.poll_change()).filter(|one| one.stored.object.kind() == Kind::Pod);
    for line in watch.lines() {
        let (event, change): (Value, _) =
            (serde_json::from_str(line)?, modelled.next().context("the model has fewer")?);
        assert_eq!(
            (change.is_deletion, essence(&change.stored.json)),
            (event["type"] == "DELETED", essence(&event["object"]))
        );
    }
    assert!(modelled.next().is_none(), "the model has more events");
    Ok(())
}

async fn bindings(pair: &mut Pair) -> Result<()> {
    // After this, version 1 is out of date on both servers.
    pair.create(objects::pod("first", SIZE)).await?;
    pair.create(objects::pod("bound", SIZE)).await?;
    pair.create(objects::pod("bound", SIZE)).await?;
    let reason = json!({"conditions": [{"type": "PodScheduled", "status": "False", "reason": "NoRoom"}]});
    pair.call(PatchStatus, json!({"metadata": {"resourceVersion": "1"}, "status": reason})).await?;
    for _ in 0..2 {
        pair.call(PatchStatus, json!({"metadata": {"uid": UID, "resourceVersion": VERSION}, "status": reason})).await?;
    }
    for (uid, version) in [(OTHER_UID, VERSION), (UID, "1"), (UID, VERSION), (UID, VERSION)] {
        pair.bind(uid, version).await?;
    }
    for (uid, version, value) in [(UID, "1", json!("a")), (UID, VERSION, json!("b")), (UID, VERSION, json!(null))] {
        let metadata = json!({"uid": uid, "resourceVersion": version, "annotations": {"key": value}});
        pair.call(Patch, json!({"metadata": metadata})).await?;
    }
    pair.target.name = "absent".into();
    pair.bind(OTHER_UID, "1").await?;
    pair.call(Read, Value::Null).await?;
    pair.call(Delete, json!({})).await
}

async fn deletions(pair: &mut Pair) -> Result<()> {
    let without_finalizer = |uid| json!({"metadata": {"uid": uid, "$deleteFromPrimitiveList/finalizers": [FINALIZER]}});
    for phase in ["unbound", "Running", "Succeeded"] {
        for (finalizers, grace) in [(0, 30), (1, 30), (0, 0), (1, 0)] {
            let mut pod = objects::pod(&format!("{}-{finalizers}-{grace}", phase.to_lowercase()), SIZE);
            pod["metadata"]["finalizers"] = json!(vec![FINALIZER; finalizers]);
            pod["spec"]["terminationGracePeriodSeconds"] = json!(grace);
            pair.start(pod, phase).await?;
            for (uid, version) in [(OTHER_UID, VERSION), (UID, "1"), (UID, VERSION), (UID, VERSION)] {
                pair.call(Delete, json!({"preconditions": {"uid": uid, "resourceVersion": version}})).await?;
            }
            pair.bind(UID, VERSION).await?;
            for seconds in [60, 10, 0, 0] {
                pair.call(Delete, json!({"gracePeriodSeconds": seconds})).await?;
            }
            pair.call(PatchStatus, json!({"status": {"reason": "Late"}})).await?;
            pair.call(Patch, without_finalizer(OTHER_UID)).await?;
            pair.call(Patch, without_finalizer(UID)).await?;
        }
    }
    let mut pod = objects::pod("graceful", SIZE);
    pod["metadata"]["finalizers"] = json!([FINALIZER]);
    pair.start(pod, "Running").await?;
    pair.call(Delete, json!({})).await?;
    pair.call(Patch, without_finalizer(UID)).await
}

async fn evictions(pair: &mut Pair) -> Result<()> {
    let mut budget = objects::budget("guard", 1);
    let status = std::mem::replace(&mut budget["status"], json!({}));
    pair.create(budget).await?;
    pair.call(PatchStatus, json!({"status": status})).await?;
    for (name, phase) in
        [("allowed", "Running"), ("refused", "Running"), ("pending", "Pending"), ("ended", "Succeeded")]
    {
        let mut pod = objects::pod(name, SIZE);
        pod["metadata"]["labels"] = json!({"guarded": "true"});
        pair.start(pod, phase).await?;
        for _ in 0..2 {
            pair.evict(UID).await?;
        }
    }
    pair.start(objects::pod("unguarded", SIZE), "Running").await?;
    pair.evict(OTHER_UID).await?;
    pair.evict(UID).await
}

async fn resizes(pair: &mut Pair) -> Result<()> {
    let mut pod = objects::pod("growing", SIZE);
    pod["spec"]["containers"][0]["resources"]["limits"] = json!({"memory": "2Gi"});
    pair.start(pod, "Running").await?;
    for (version, request, limit) in [("1", 3, 3), (VERSION, 3, 2), (VERSION, 3, 3), (VERSION, 3, 3), (VERSION, 2, 2)] {
        let resources =
            json!({"requests": Size::new(1, request).to_json(), "limits": {"memory": format!("{limit}Gi")}});
        let metadata = json!({"uid": UID, "resourceVersion": version, "annotations": {"dropped": "yes"}});
        pair.call(
            Resize,
            json!({"metadata": metadata, "spec": {"containers": [{"name": "main", "resources": resources}]}}),
        )
        .await?;
    }
    Ok(())
}

async fn custom_kinds(pair: &mut Pair) -> Result<()> {
    let request = objects::request("work", 2, SIZE);
    pair.create(request.clone()).await?;
    pair.create(request.clone()).await?;
    for (uid, version, running) in [(UID, "1", 1), (OTHER_UID, VERSION, 1), (UID, VERSION, 1), (UID, VERSION, 1)] {
        let mut body = request.clone();
        (body["metadata"]["uid"], body["metadata"]["resourceVersion"]) = (json!(uid), json!(version));
        (body["spec"], body["status"]) = (Value::Null, json!({"running": running}));
        pair.call(ReplaceStatus, body).await?;
    }
    for uid in [OTHER_UID, UID] {
        pair.call(Patch, json!({"metadata": {"uid": uid}, "spec": {"count": 3}})).await?;
    }
    for uid in [OTHER_UID, UID, UID] {
        pair.call(Delete, json!({"preconditions": {"uid": uid}})).await?;
    }
    Ok(())
}

impl Pair {
    async fn create(&mut self, object: Value) -> Result<()> {
        self.target = target_of(&object);
        self.call(Create, object).await
    }

    async fn start(&mut self, pod: Value, phase: &str) -> Result<()> {
        self.create(pod.clone()).await?;
        if phase == "unbound" {
            return Ok(());
        }
        self.bind(UID, VERSION).await?;
        let mut status = if phase == "Running" { running(&pod) } else { json!({"phase": phase}) };
        status["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        self.call(PatchStatus, json!({"status": status})).await
    }

    async fn bind(&mut self, uid: &str, version: &str) -> Result<()> {
        let metadata =
            json!({"name": self.target.name, "uid": uid, "resourceVersion": version, "annotations": {"by": "us"}});
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"kind": "Node", "name": "one"}});
        self.call(Bind, binding).await
    }

    async fn evict(&mut self, uid: &str) -> Result<()> {
        let (metadata, options) = (json!({"name": self.target.name}), json!({"preconditions": {"uid": uid}}));
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": metadata, "deleteOptions": options});
        self.call(Evict, eviction).await
    }

    /// Compares the status codes, what is stored afterwards, and whether its version has moved.
    async fn call(&mut self, action: Action, body: Value) -> Result<()> {
        let modelled = |pair: &Self| pair.model.get(&pair.target).map_or(Value::Null, |stored| stored.json.clone());
        let before = [self.send(Read, &Value::Null).await?.1, modelled(self)];
        let real_code = self.send(action, &filled_in(&body, &before[0])?).await?.0;
        let model_code = match self.model.call(&self.target, action, &filled_in(&body, &before[1])?) {
            Outcome::Refused { code, .. } => code,
            _ => 200,
        };
        let after = [self.send(Read, &Value::Null).await?.1, modelled(self)];
        let [real, model] = [(0, real_code), (1, model_code)].map(|(side, code)| {
            let [old, new] = [&before, &after].map(|objects| &objects[side]["metadata"]["resourceVersion"]);
            json!({"code": code, "moved": old != new, "stored": essence(&after[side])})
        });
        if real != model {
            self.differences.push(format!("{action:?} {} {body}\n   real: {real}\n  model: {model}", self.target.name));
        }
        Ok(())
    }

    /// A success is 200, and a failure has no object.
    async fn send(&self, action: Action, body: &Value) -> Result<(u16, Value)> {
        let Target { kind, namespace, name } = &self.target;
        let (method, rest) = match action {
            Read => ("GET", format!("/{name}")),
            Create | Report => ("POST", String::new()),
            Patch => ("PATCH", format!("/{name}")),
            Delete => ("DELETE", format!("/{name}")),
            ReplaceStatus => ("PUT", format!("/{name}/status")),
            PatchStatus => ("PATCH", format!("/{name}/status")),
            Resize => ("PATCH", format!("/{name}/resize")),
            Bind => ("POST", format!("/{name}/binding")),
            Evict => ("POST", format!("/{name}/eviction")),
        };
        let content_type = match (method, kind.api_version()) {
            ("PATCH", API_VERSION) => "application/merge-patch+json",
            ("PATCH", _) => "application/strategic-merge-patch+json",
            _ => "application/json",
        };
        let root = if *kind == Kind::Pod { "api" } else { "apis" };
        let uri = format!("/{root}/{}/namespaces/{namespace}/{}{rest}", kind.api_version(), kind.plural());
        let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
        let request =
            Request::builder().method(method).uri(uri).header(CONTENT_TYPE, content_type).body(body.into())?;
        let response = self.real.send(request).await?;
        if !response.status().is_success() {
            return Ok((response.status().as_u16(), Value::Null));
        }
        Ok((200, serde_json::from_slice(&response.into_body().collect_bytes().await?)?))
    }
}

fn filled_in(body: &Value, object: &Value) -> Result<Value> {
    let own = |stand_in: &str, absent| object["metadata"][&stand_in[1..]].as_str().unwrap_or(absent).to_owned();
    let text = body.to_string().replace(UID, &own(UID, OTHER_UID)).replace(VERSION, &own(VERSION, "1"));
    Ok(serde_json::from_str(&text)?)
}

/// The fields that the reconciler goes by.
fn essence(object: &Value) -> Value {
    let (meta, spec, status) = (&object["metadata"], &object["spec"], &object["status"]);
    let conditions = status["conditions"].as_array().into_iter().flatten();
    let mut conditions: Vec<_> =
        conditions.map(|one| format!("{} {} {}", one["type"], one["status"], one["reason"])).collect();
    conditions.sort();
    json!({
        "name": meta["name"],
        "generation": meta["generation"],
        "deleted": [meta["deletionTimestamp"].is_string(), meta["deletionGracePeriodSeconds"]],
        "finalizer": meta["finalizers"][0],
        "annotations": meta["annotations"].as_object().cloned().unwrap_or_default(),
        "spec": [spec["nodeName"], spec["containers"][0]["resources"], spec["count"]],
        "status": [status["phase"], status["reason"], status["running"], conditions],
    })
}
