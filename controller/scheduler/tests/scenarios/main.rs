//! The scheduler through its public API: a module of scenarios for each topic, and properties over random ones.
//!
//! Sizes are gigabytes of memory. Names such as S1 and R1 mark scenarios that replay tests of Hadoop's
//! CapacityScheduler, whose names follow in the comment.

mod backfill;
mod gangs;
mod harness;
mod isolation;
mod limits;
mod order;
mod placement;
mod preemption;
mod properties;
mod proposals;
mod release;
mod reservations;
mod resize;
mod tree;
mod users;
mod waiting;
