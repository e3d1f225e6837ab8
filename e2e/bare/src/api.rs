//! Objects of any kind as JSON. Each call finds its URL from the object's own kind, namespace and name.

use anyhow::{Context, Result};
use futures::{StreamExt, TryStreamExt, stream};
use http::{Method, Request, header::CONTENT_TYPE};
use kube::{
    Client,
    api::{ApiResource, GroupVersionKind},
    core::GroupVersion,
};
use serde_json::{Value, json};

use crate::PATIENCE;

#[derive(Clone)]
pub struct Api(Client);

impl Api {
    /// How many calls [`Api::for_each`] keeps in flight.
    pub const CONCURRENCY: usize = 64;

    pub(crate) fn new(client: Client) -> Self {
        Self(client)
    }

    /// For typed calls and watches.
    pub fn client(&self) -> Client {
        self.0.clone()
    }

    pub async fn create(&self, object: &Value) -> Result<Value> {
        self.send(Method::POST, &collection_path(object)?, Some(object)).await
    }

    pub async fn dry_run(&self, object: &Value) -> Result<Value> {
        self.send(Method::POST, &format!("{}?dryRun=All", collection_path(object)?), Some(object)).await
    }

    pub async fn create_all(&self, objects: impl IntoIterator<Item = Value>) -> Result<()> {
        Self::for_each(objects, async |object| self.create(&object).await).await
    }

    pub async fn get(&self, object: &Value) -> Result<Value> {
        self.send(Method::GET, &path(object)?, None).await
    }

    /// The objects of this one's kind, in its namespace.
    pub async fn list(&self, like: &Value) -> Result<Vec<Value>> {
        let mut list = self.send(Method::GET, &collection_path(like)?, None).await?;
        Ok(serde_json::from_value(list["items"].take())?)
    }

    /// Applies a JSON merge patch.
    pub async fn patch(&self, object: &Value, patch: &Value) -> Result<Value> {
        self.send(Method::PATCH, &path(object)?, Some(patch)).await
    }

    pub async fn patch_status(&self, object: &Value, status: &Value) -> Result<Value> {
        self.send(Method::PATCH, &format!("{}/status", path(object)?), Some(&json!({"status": status}))).await
    }

    pub async fn delete(&self, object: &Value, grace_period_seconds: u32) -> Result<Value> {
        self.send(Method::DELETE, &format!("{}?gracePeriodSeconds={grace_period_seconds}", path(object)?), None).await
    }

    pub async fn bind(&self, pod: &Value, node: &str) -> Result<Value> {
        let binding = json!({
            "apiVersion": "v1", "kind": "Binding",
            "metadata": {"name": pod["metadata"]["name"]}, "target": {"kind": "Node", "name": node},
        });
        self.send(Method::POST, &format!("{}/binding", path(pod)?), Some(&binding)).await
    }

    /// The body of a GET.
    pub async fn text(&self, path: &str) -> Result<String> {
        self.call(Method::GET, path, Vec::new()).await
    }

    /// Makes a call for each item, a bounded number at a time, and stops at the first that fails.
    pub async fn for_each<Item, Output>(
        items: impl IntoIterator<Item = Item>,
        call: impl AsyncFn(Item) -> Result<Output>,
    ) -> Result<()> {
        let calls = stream::iter(items).map(|item| call(item)).buffer_unordered(Self::CONCURRENCY);
        calls.try_for_each(async |_| Ok(())).await
    }

    async fn send(&self, method: Method, path: &str, body: Option<&Value>) -> Result<Value> {
        let body = body.map(serde_json::to_vec).transpose()?.unwrap_or_default();
        Ok(serde_json::from_str(&self.call(method, path, body).await?)?)
    }

    async fn call(&self, method: Method, path: &str, body: Vec<u8>) -> Result<String> {
        let content_type = if method == Method::PATCH { "application/merge-patch+json" } else { "application/json" };
        let request = Request::builder().method(&method).uri(path).header(CONTENT_TYPE, content_type).body(body)?;
        let answer = tokio::time::timeout(PATIENCE, self.0.request_text(request)).await;
        answer.with_context(|| format!("no answer to {method} {path}"))?.with_context(|| format!("{method} {path}"))
    }
}

fn collection_path(object: &Value) -> Result<String> {
    let api_version = object["apiVersion"].as_str().context("the object has no apiVersion")?;
    let kind = object["kind"].as_str().context("the object has no kind")?;
    let kind: GroupVersionKind = api_version.parse::<GroupVersion>()?.with_kind(kind);
    let root = if kind.group.is_empty() { "api" } else { "apis" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    Ok(format!("/{root}/{api_version}{scope}/{}", ApiResource::from_gvk(&kind).plural))
}

fn path(object: &Value) -> Result<String> {
    let name = object["metadata"]["name"].as_str().context("the object has no name")?;
    Ok(format!("{}/{name}", collection_path(object)?))
}
