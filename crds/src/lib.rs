//! The `tallyard.dev/v1alpha1` API: four kinds, the quantities in them, and the keys that Tallyard puts on pods.
//! [`cleanup`] and [`lease`] hold the API calls that the controller and the plugin share.
//!
//! `manifests/*.yaml` are generated from these types. `UPDATE_MANIFESTS=1 cargo test -p tallyard-crds` rewrites them.

#![allow(clippy::duplicated_attributes, reason = "printer columns repeat their type")]

pub mod cleanup;
pub mod keys;
pub mod lease;
pub mod node;
pub mod quantity;
pub mod queue;
pub mod request;
pub mod reservation;

pub use node::Node;
pub use queue::Queue;
pub use request::ContainerRequest;
pub use reservation::Reservation;

/// The `apiVersion` of all four kinds.
pub const API_VERSION: &str = "tallyard.dev/v1alpha1";

/// A Kubernetes label value that is not empty. Queue, request and application names are all used as one.
const LABEL_VALUE: &str = r"^[A-Za-z0-9]([-A-Za-z0-9_.]*[A-Za-z0-9])?$";

fn one() -> u32 {
    1
}
