//! A simulated cluster around the real reconciler and scheduler.
//!
//! [`Cluster`] is a model of the API server, the kubelets, the garbage collectors and the controller's replicas, on a
//! clock that jumps from one step to the next. A checker watches every step. Tests drive a cluster by hand, and [`run`]
//! drives one with workloads and faults that all follow from a seed. [`replay`] stands apart: it plays a recorded
//! workload against the scheduler alone.

mod calls;
mod check;
mod cluster;
mod collectors;
mod counters;
mod faults;
mod kubelet;
pub mod objects;
mod pods;
pub mod replay;
mod replicas;
mod run;
pub mod server;
mod workload;

pub use crate::{
    cluster::{Cluster, Milliseconds, SECOND},
    counters::{Counters, Fault, Path},
    kubelet::Stuck,
    run::{Sweep, run, sweep},
};
