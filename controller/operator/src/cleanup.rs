//! What `helm uninstall` runs last: once no controller leads, no pod keeps Tallyard's finalizer.

use std::time::Duration;

use anyhow::{Context, ensure};
use kube::{Client, ResourceExt};
use tallyard_crds::{cleanup, keys};
use tokio::time::{Instant, sleep};

/// Longer than the controller's pods take to stop and its Lease to run out.
const PATIENCE: Duration = Duration::from_secs(90);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// A standby takes a free Lease well within this.
const VACANCY: Duration = Duration::from_secs(2);

pub async fn run(client: Client, namespace: &str) -> anyhow::Result<()> {
    await_no_leader(&client, namespace).await?;
    // A pod that the last leader created may arrive late, so the last pass is one that finds nothing.
    loop {
        let pods = cleanup::remove_finalizers(&client, None, false).await.context("cannot remove the finalizers")?;
        if pods.is_empty() {
            println!("no pod has the finalizer {}", keys::FINALIZER);
            return Ok(());
        }
        pods.iter().for_each(|pod| println!("removed the finalizer from pod {pod}"));
        sleep(POLL_INTERVAL).await;
    }
}

/// An uninstall takes the leader's rights away as it stops it, so the Lease may run out without being handed back.
async fn await_no_leader(client: &Client, namespace: &str) -> anyhow::Result<()> {
    let started = Instant::now();
    let (mut known, mut since) = (None, started);
    loop {
        let lease = cleanup::held_lease(client, namespace).await.context("cannot read the Lease")?;
        let version = lease.as_ref().and_then(ResourceExt::resource_version);
        if version != known {
            (known, since) = (version, Instant::now());
        }
        let seconds = lease.and_then(|lease| lease.spec?.lease_duration_seconds);
        if since.elapsed() >= seconds.map_or(VACANCY, |seconds| Duration::from_secs(seconds.unsigned_abs().into())) {
            return Ok(());
        }
        ensure!(
            started.elapsed() < PATIENCE,
            "a controller still holds the Lease {namespace}/{}, and it needs the finalizers; stop it first",
            keys::LEASE
        );
        sleep(POLL_INTERVAL).await;
    }
}
