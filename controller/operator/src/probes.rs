//! The HTTP endpoints: liveness, readiness and metrics.

use std::{
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use axum::{Router, extract::State, http::StatusCode, routing::get};
use tallyard_reconciler::Reconciler;
use tallyard_scheduler::Time;

use crate::metrics::Metrics;

/// The control loop comes round every few seconds even when idle.
const STUCK_AFTER: Duration = Duration::from_secs(60);

/// What the control loop tells the endpoints.
#[derive(Default)]
pub struct Shared {
    pub metrics: Metrics,
    /// When the loop last came round, and whether it has had all its lists once.
    health: Mutex<Option<(Instant, bool)>>,
}

impl Shared {
    pub fn follow(&self, reconciler: &mut Reconciler, now: Time) {
        let was_ready = self.health().is_some_and(|(_, is_ready)| is_ready);
        *self.health.lock().expect("a panic ends the process") =
            Some((Instant::now(), was_ready || reconciler.is_listed()));
        self.metrics.follow(reconciler, now);
    }

    fn health(&self) -> Option<(Instant, bool)> {
        *self.health.lock().expect("a panic ends the process")
    }
}

pub async fn serve(listener: Option<std::net::TcpListener>, shared: Arc<Shared>) -> anyhow::Result<()> {
    let Some(listener) = listener else { return std::future::pending().await };
    listener.set_nonblocking(true)?;
    let routes =
        Router::new().route("/healthz", get(liveness)).route("/readyz", get(readiness)).route("/metrics", get(metrics));
    Ok(axum::serve(tokio::net::TcpListener::from_std(listener)?, routes.with_state(shared)).await?)
}

async fn liveness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    verdict(shared.health().is_none_or(|(beat, _)| beat.elapsed() < STUCK_AFTER), "the control loop is stuck\n")
}

/// A standby is ready too: it is warm.
async fn readiness(State(shared): State<Arc<Shared>>) -> (StatusCode, &'static str) {
    verdict(shared.health().is_some_and(|(_, is_ready)| is_ready), "the cluster has not been listed yet\n")
}

async fn metrics(State(shared): State<Arc<Shared>>) -> ([(&'static str, &'static str); 1], String) {
    ([("content-type", "application/openmetrics-text; version=1.0.0; charset=utf-8")], shared.metrics.text())
}

fn verdict(is_well: bool, otherwise: &'static str) -> (StatusCode, &'static str) {
    if is_well { (StatusCode::OK, "ok\n") } else { (StatusCode::SERVICE_UNAVAILABLE, otherwise) }
}
