//! A bare control plane: a real etcd and kube-apiserver on loopback, with Node objects but no kubelets.
//!
//! [`ControlPlane`] starts it and the programs that work on it, [`Api`] reads and writes objects as JSON, and
//! [`objects`] makes the usual ones. Every process is killed when its value is dropped. The programs come from
//! `PATH`: run `hack/tools` once, and `source hack/env`.
//!
//! ```no_run
//! # use tallyard_bare::{ControlPlane, objects, wait_for};
//! # async fn example() -> anyhow::Result<()> {
//! let plane = ControlPlane::start().await?;
//! let _tallyard = plane.tallyard(&[])?;
//! plane.api().create(&objects::node("one", 4, 16)).await?;
//! let pod = plane.api().create(&objects::pod("small", "1", "1Gi")).await?;
//! wait_for("the pod to be bound", async || Ok(plane.api().get(&pod).await?["spec"]["nodeName"] == "one")).await
//! # }
//! ```

mod api;
mod control_plane;
pub mod objects;
mod policies;
mod process;
mod programs;

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use api::Api;
pub use control_plane::{ControlPlane, Snapshot, User};
pub use process::{Process, free_port};
pub use programs::tallyard_program;

/// How long anything is waited for. It is generous, since a shared machine may be very slow.
pub const PATIENCE: Duration = Duration::from_secs(180);

/// Polls until `check` holds. Fails if it fails, or after [`PATIENCE`].
pub async fn wait_for(what: &str, mut check: impl AsyncFnMut() -> Result<bool>) -> Result<()> {
    let start = Instant::now();
    while !check().await? {
        ensure!(start.elapsed() < PATIENCE, "waited {PATIENCE:?} for {what}");
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
    Ok(())
}
