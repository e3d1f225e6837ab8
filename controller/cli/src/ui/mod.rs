//! `ui`: a live, read-only dashboard on loopback.
//!
//! The watches keep one snapshot up to date, and hand a copy to the server a few times a second. The page asks for
//! the `view` of it once a second, and for the explanation of whatever is selected. `guard` keeps other pages out.

mod guard;
mod view;

use std::{
    net::Ipv4Addr,
    sync::{Arc, OnceLock},
    time::Duration,
};

use anyhow::{Context, Result};
use axum::{
    Router,
    body::Bytes,
    extract::{Path, State},
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use http::{StatusCode, header::CONTENT_TYPE};
use serde_json::json;
use tokio::{net::TcpListener, sync::watch, time::Instant};

use crate::{
    cluster::{self, Cluster, describe},
    output,
    snapshot::{Mirror, Snapshot},
    why,
};

const STEP: Duration = Duration::from_millis(500);
/// How long a failed watch is reported for. It is tried again sooner than this, and then fails again or works.
const TROUBLE_LASTS: Duration = Duration::from_secs(35);
const LEASE_INTERVAL: Duration = Duration::from_secs(3);
const JSON: &str = "application/json";
const ASSETS: [(&str, &str, &str); 5] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/style.css", "text/css", include_str!("assets/style.css")),
    ("/page.js", "text/javascript", include_str!("assets/page.js")),
    ("/map.js", "text/javascript", include_str!("assets/map.js")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
];

#[derive(clap::Args)]
pub struct Arguments {
    /// The port on 127.0.0.1; 0 takes any that is free
    #[arg(short, long, default_value = "8088")]
    port: u16,
}

/// The cluster at one moment.
struct Frame {
    /// Rises with each change, also from one run to the next.
    version: u64,
    snapshot: Snapshot,
    health: Health,
    /// Made when a page first asks for it.
    view: OnceLock<Bytes>,
}

#[derive(Clone, PartialEq)]
struct Health {
    address: String,
    is_controller_running: Option<bool>,
    trouble: Option<String>,
}

type Frames = watch::Receiver<Arc<Frame>>;

pub async fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, arguments.port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {}; choose another with --port", arguments.port))?;
    let (mirror, is_controller_running) = why::open(cluster).await?;
    let health = Health { address: cluster.address.clone(), is_controller_running, trouble: None };
    let (frames, readers) = watch::channel(Frame::new(&mirror, &health));
    let (lease, lease_reader) = watch::channel(is_controller_running);
    output::print(format!("The dashboard is at http://{}/ until you press Ctrl-C.", listener.local_addr()?))?;

    let mut router =
        Router::new().route("/view/{known}", get(view)).route("/why/{namespace}/{kind}/{name}", get(explain));
    for (path, kind, text) in ASSETS {
        router = router.route(path, get(async move || ([(CONTENT_TYPE, kind)], text)));
    }
    let router = router.layer(middleware::from_fn(guard::admit)).with_state(readers);
    tokio::select! {
        served = axum::serve(listener, router) => Ok(served?),
        never = follow_objects(mirror, health, lease_reader, frames) => never,
        never = follow_lease(cluster, lease) => never,
    }
}

async fn follow_objects(
    mut mirror: Mirror,
    mut health: Health,
    lease: watch::Receiver<Option<bool>>,
    frames: watch::Sender<Arc<Frame>>,
) -> ! {
    let mut failed = Instant::now();
    loop {
        let has_changed = mirror.follow(STEP).await.unwrap_or_else(|error| {
            (health.trouble, failed) = (Some(describe(&error)), Instant::now());
            true
        });
        health.trouble.take_if(|_| failed.elapsed() > TROUBLE_LASTS);
        health.is_controller_running = *lease.borrow();
        if has_changed || frames.borrow().health != health {
            frames.send_replace(Frame::new(&mirror, &health));
        }
    }
}

async fn follow_lease(cluster: &Cluster, lease: watch::Sender<Option<bool>>) -> ! {
    loop {
        tokio::time::sleep(LEASE_INTERVAL).await;
        lease.send_replace(cluster.controller().await.ok().map(|found| found.is_some_and(|one| one.is_running)));
    }
}

impl Frame {
    fn new(mirror: &Mirror, health: &Health) -> Arc<Self> {
        let version = k8s_openapi::jiff::Timestamp::now().as_microsecond().unsigned_abs();
        Arc::new(Self { version, snapshot: mirror.snapshot.clone(), health: health.clone(), view: OnceLock::new() })
    }
}

async fn view(State(frames): State<Frames>, Path(known): Path<u64>) -> Response {
    let frame = frames.borrow().clone();
    if frame.version == known {
        return StatusCode::NO_CONTENT.into_response();
    }
    aside(move || Ok(frame.view.get_or_init(|| view::of(&frame).into()).clone())).await
}

async fn explain(
    State(frames): State<Frames>,
    Path((namespace, kind, name)): Path<(String, String, String)>,
) -> Response {
    let frame = frames.borrow().clone();
    aside(move || {
        let target = format!("{kind}/{name}").parse().map_err(anyhow::Error::msg)?;
        let runs = frame.health.is_controller_running;
        Ok(json!(why::explain(&frame.snapshot, &namespace, &target, runs, cluster::now())?.page()).to_string().into())
    })
    .await
}

/// Makes an answer on another thread, so that the watches keep up.
async fn aside(make: impl FnOnce() -> Result<Bytes> + Send + 'static) -> Response {
    match tokio::task::spawn_blocking(make).await {
        Ok(Ok(body)) => ([(CONTENT_TYPE, JSON)], body).into_response(),
        Ok(Err(error)) => (StatusCode::NOT_FOUND, describe(&error)).into_response(),
        Err(error) => (StatusCode::INTERNAL_SERVER_ERROR, error.to_string()).into_response(),
    }
}
