//! Makes one of the reconciler's calls, once, within its deadline.

use std::time::Duration;

use http::{Method, Request, header::CONTENT_TYPE};
use kube::{Client, client::Body};
use tallyard_feed::{Encoding, collection_path};
use tallyard_reconciler::api::{Action, Kind, Outcome, Write, WriteId};

use crate::{lease::WRITE_DEADLINE, metrics::Metrics};

/// For calls that do no harm by landing under a later leader. A new pod may have slow webhooks to pass.
const LONG_DEADLINE: Duration = Duration::from_secs(30);

pub async fn send(client: Client, write: Write, metrics: &Metrics) -> (WriteId, Outcome) {
    let is_harmless_late =
        matches!(write.action, Action::Read | Action::Create | Action::Report | Action::ReplaceStatus);
    let deadline = if is_harmless_late { LONG_DEADLINE } else { WRITE_DEADLINE };
    let called = tokio::time::timeout(deadline, call(&client, &write, deadline)).await;
    let outcome = called.unwrap_or_else(|elapsed| Err(elapsed.into())).unwrap_or_else(|error| {
        tracing::warn!(
            "{:?} of {} {} got no answer: {error:#}",
            write.action,
            write.target.kind.name(),
            write.target.name
        );
        Outcome::Unanswered
    });
    match &outcome {
        Outcome::Done(_) => {}
        Outcome::Unanswered => metrics.count_api_error(&format!("{:?}", write.action), 0),
        Outcome::Refused { code, message } => {
            metrics.count_api_error(&format!("{:?}", write.action), *code);
            if ![404, 409, 429].contains(code) {
                tracing::warn!(
                    "{:?} of {} {} was refused: {message}",
                    write.action,
                    write.target.kind.name(),
                    write.target.name
                );
            }
        }
    }
    (write.id, outcome)
}

async fn call(client: &Client, write: &Write, deadline: Duration) -> anyhow::Result<Outcome> {
    let (head, body) = client.send(request(write, deadline)?).await?.into_parts();
    let (status, body, kind) = (head.status, body.collect_bytes().await?, write.target.kind);
    if status.is_success() {
        let object = write.action.wants_object().then(|| Encoding::of(kind).object(kind, &body));
        return Ok(Outcome::Done(object.transpose()?));
    }
    let message = Encoding::refusal(&head, &body).message;
    // Admission comes before storage, so a webhook that could not be called is a definite no.
    anyhow::ensure!(status.is_client_error() || message.contains("failed calling webhook"), "{message}");
    Ok(Outcome::Refused { code: status.as_u16(), message })
}

fn request(Write { target, action, body, .. }: &Write, deadline: Duration) -> anyhow::Result<Request<Body>> {
    const JSON: &str = "application/json";
    let is_custom = target.kind.api_version() == tallyard_crds::API_VERSION;
    let patch = if is_custom { "application/merge-patch+json" } else { "application/strategic-merge-patch+json" };
    let (method, content_type, subresource) = match action {
        Action::Read => (Method::GET, JSON, ""),
        Action::Create | Action::Report => (Method::POST, JSON, ""),
        Action::Patch => (Method::PATCH, patch, ""),
        Action::Delete => (Method::DELETE, JSON, ""),
        Action::ReplaceStatus => (Method::PUT, JSON, "/status"),
        Action::PatchStatus => (Method::PATCH, patch, "/status"),
        Action::Resize => (Method::PATCH, patch, "/resize"),
        Action::Bind => (Method::POST, JSON, "/binding"),
        Action::Evict => (Method::POST, JSON, "/eviction"),
    };
    let (version, plural) = match action {
        Action::Report => ("events.k8s.io/v1", "events"),
        _ => (target.kind.api_version(), target.kind.plural()),
    };
    let collection = collection_path(version, plural, &target.namespace);
    let [slash, name] = if matches!(action, Action::Create | Action::Report) { ["", ""] } else { ["/", &target.name] };
    // A misspelt field of a template must be refused in the API server's words, not dropped.
    let strict = if (*action, target.kind) == (Action::Create, Kind::Pod) { "&fieldValidation=Strict" } else { "" };
    let seconds = deadline.as_secs();
    let uri = format!("{collection}{slash}{name}{subresource}?timeout={seconds}s{strict}");
    let body = if body.is_null() { Vec::new() } else { serde_json::to_vec(body)? };
    let request = Request::builder()
        .method(method)
        .uri(uri)
        .header(CONTENT_TYPE, content_type)
        .header(http::header::ACCEPT, Encoding::of(target.kind).media_type())
        .header(http::header::USER_AGENT, "tallyard");
    Ok(request.body(body.into())?)
}
