//! Lists and watches for the controller and the plugin, read straight into the reconciler's objects.
//!
//! kube's own watcher reads only JSON, which costs the API server several times what protobuf does. Pods and Nodes are
//! the bulk of any cluster, so they come as protobuf: see [`Encoding`].

mod encoding;
mod fields;
mod progress;
mod wire;

use std::{pin::pin, time::Duration};

use anyhow::{Context, Result};
use async_stream::{stream, try_stream};
use futures::{Stream, StreamExt};
use http::header::ACCEPT;
use kube::{
    Client,
    api::{ListParams, VersionMatch, WatchParams},
    client::Body,
};
use tallyard_reconciler::api::{Event, Kind, Version};
use tokio::time::{Instant, sleep, timeout};

use crate::progress::{Progress, Step};
pub use crate::{encoding::Encoding, progress::Failure};

/// The API server ends each watch after this long, so that a connection that died silently is noticed.
const WATCH_LENGTH: Duration = Duration::from_secs(60);
/// The longest wait for any one answer or event.
pub const PATIENCE: Duration = Duration::from_secs(70);

/// Some objects of one kind.
#[derive(Clone, Debug)]
pub struct Source {
    pub kind: Kind,
    namespace: String,
    selection: ListParams,
    floor: Option<Version>,
}

impl Source {
    pub fn of(kind: Kind) -> Self {
        Self { kind, namespace: String::new(), selection: ListParams::default(), floor: None }
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: namespace.into(), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { selection: self.selection.fields(&format!("metadata.name={name}")), ..self }
    }

    pub fn labelled(self, key: &str, value: &str) -> Self {
        Self { selection: self.selection.labels(&format!("{key}={value}")), ..self }
    }

    /// Lets the first list come from the API server's cache, once that has reached a version of this kind. Any other
    /// list is consistent, so none goes back behind what an earlier one has shown.
    pub fn not_older_than(self, floor: Option<Version>) -> Self {
        Self { floor: floor.filter(|&floor| floor > Version(0)), ..self }
    }

    /// A list, then the changes after it, and a new list after any gap. It never ends, and starts when it is polled.
    pub fn follow(mut self, client: Client) -> impl Stream<Item = Result<Event, Failure>> + Send {
        stream! {
            let mut progress = Progress::default();
            loop {
                let (started, floor, mut error) = (Instant::now(), self.floor.take(), None);
                let mut steps = match progress.begin() {
                    Some(from) => self.watch(&client, from).boxed(),
                    None => self.list(&client, floor).boxed(),
                };
                while let Some(step) = steps.next().await {
                    match step.map(|step| progress.take(step)) {
                        Ok(Some(event)) => yield Ok(event),
                        Ok(None) => {}
                        Err(cause) => error = Some(cause),
                    }
                }
                let (failure, pause) = progress.end(error, started);
                if let Some(failure) = failure {
                    yield Err(failure);
                }
                sleep(pause).await;
            }
        }
    }

    fn list(&self, client: &Client, floor: Option<Version>) -> impl Stream<Item = Result<Step>> {
        try_stream! {
            yield Step::Listing(Event::ListStarted(self.kind));
            let encoding = Encoding::of(self.kind);
            let mut asked = self.selection.clone().limit(encoding.page_size());
            if let Some(floor) = floor {
                asked = asked.at(&floor.to_string()).matching(VersionMatch::NotOlderThan);
            }
            loop {
                let body = self.get(client, self.request().list(&asked)?).await?;
                let body = timeout(PATIENCE, body.collect_bytes()).await.context("the list stalled")??;
                let page = encoding.page(&body)?;
                for item in page.items {
                    yield Step::Listing(Event::Seen(encoding.item(self.kind, item)?));
                }
                if page.metadata.r#continue.is_empty() {
                    yield Step::Listing(Event::ListEnded(self.kind, page.metadata.resource_version));
                    break;
                }
                asked = self.selection.clone().limit(encoding.page_size()).continue_token(&page.metadata.r#continue);
            }
        }
    }

    fn watch(&self, client: &Client, from: Version) -> impl Stream<Item = Result<Step>> {
        try_stream! {
            let ListParams { label_selector, field_selector, .. } = self.selection.clone();
            let asked = WatchParams { label_selector, field_selector, ..WatchParams::default() };
            let request = self.request().watch(&asked.timeout(WATCH_LENGTH.as_secs() as u32), &from.to_string())?;
            let encoding = Encoding::of(self.kind);
            let body = self.get(client, request).await?;
            yield Step::Opened;
            let mut frames = pin!(encoding.frames(body));
            while let Some(frame) = timeout(PATIENCE, frames.next()).await.context("the watch stalled")? {
                let frame = frame?;
                let (change, object) = encoding.change(&frame)?;
                if change == "ERROR" {
                    Err(kube::Error::Api(encoding.status(object)?.boxed()))?;
                }
                let object = encoding.object(self.kind, object)?;
                let version = object.meta().resource_version;
                let event = match change.as_str() {
                    "BOOKMARK" => None,
                    "DELETED" => Some(Event::Deleted(object)),
                    _ => Some(Event::Seen(object)),
                };
                yield Step::Watched(event, version);
            }
        }
    }

    fn request(&self) -> kube::core::Request {
        kube::core::Request::new(collection_path(self.kind.api_version(), self.kind.plural(), &self.namespace))
    }

    async fn get(&self, client: &Client, mut request: http::Request<Vec<u8>>) -> Result<Body> {
        let encoding = Encoding::of(self.kind);
        request.headers_mut().insert(ACCEPT, encoding.media_type());
        let answer = async {
            let (head, body) = client.send(request.map(Body::from)).await?.into_parts();
            if head.status.is_success() {
                return Ok(body);
            }
            Err(kube::Error::Api(Encoding::refusal(&head, &body.collect_bytes().await?).boxed()))
        };
        Ok(timeout(PATIENCE, answer).await.context("the API server did not answer")??)
    }
}

/// With an empty namespace, the path of all objects of a kind.
pub fn collection_path(api_version: &str, plural: &str, namespace: &str) -> String {
    let root = if api_version == "v1" { "api" } else { "apis" };
    let scope = if namespace.is_empty() { "" } else { "/namespaces/" };
    format!("/{root}/{api_version}{scope}{namespace}/{plural}")
}

/// The HTTP status, if it was the API server that refused.
pub fn refusal_code(error: &anyhow::Error) -> Option<u16> {
    if let Some(kube::Error::Api(status)) = error.downcast_ref() { Some(status.code) } else { None }
}
