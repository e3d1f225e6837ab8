//! A simulated cluster around the real reconciler and scheduler.

pub mod replay;
