//! What the scheduler is told of a queue.

use crate::{Resource, Resources, Selector, Text};

/// A share of 100%, in the unit of [`Limit::Share`].
pub const WHOLE: u32 = 1_000_000_000;
/// The most levels that the tree of queues may have.
pub const MAX_DEPTH: usize = 16;

#[derive(Clone, Debug, PartialEq)]
pub struct QueueSpec {
    pub parent: Option<Text>,
    pub guaranteed: Limits,
    pub max: Limits,
    pub weight: f64,
    /// Applications go smallest first rather than oldest first.
    pub fair: bool,
    pub user_limit: Option<UserLimit>,
    pub max_running_applications: Option<u32>,
    /// From 0 to 1.
    pub max_driver_share: Option<f64>,
    pub namespace_selector: Selector,
    pub node_selector: Selector,
    pub preemptible: bool,
    pub stopped: bool,
    /// Its object could not be read in full. It keeps its charges and takes no new work.
    pub invalid: bool,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub named: Vec<(Resource, Limit)>,
    /// The share of every resource that is not named, except places for pods.
    pub others: Option<u32>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limit {
    Amount(u128),
    /// Parts of [`WHOLE`].
    Share(u32),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct UserLimit {
    /// From 0 to 1.
    pub minimum_share: f64,
    pub factor: Option<f64>,
    pub label: Option<Text>,
    pub weights: Vec<(Text, f64)>,
    /// YARN's minimum allocation, which limits are rounded to.
    pub step: Resources,
}

/// Why a queue takes no work.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum QueueFault {
    NotFound,
    Invalid,
    ParentNotFound,
    Cycle,
    TooDeep,
    /// A queue above it has a fault.
    Ancestor,
}

impl Default for QueueSpec {
    fn default() -> Self {
        Self {
            parent: None,
            guaranteed: Limits::default(),
            max: Limits::default(),
            weight: 1.0,
            fair: false,
            user_limit: None,
            max_running_applications: None,
            max_driver_share: None,
            namespace_selector: Selector::default(),
            node_selector: Selector::default(),
            preemptible: true,
            stopped: false,
            invalid: false,
        }
    }
}

impl Limits {
    /// The named limits, and the share for each other resource in `present`.
    pub(crate) fn spelled_out(&self, present: &Resources) -> Vec<(Resource, Limit)> {
        let unnamed = present
            .iter()
            .map(|(resource, _)| resource)
            .filter(|&resource| resource != Resource::PODS && self.named.iter().all(|&(named, _)| named != resource));
        let others = unnamed.filter_map(|resource| Some((resource, Limit::Share(self.others?))));
        self.named.iter().copied().chain(others).collect()
    }
}

impl Limit {
    pub(crate) fn of(self, whole: u128) -> u128 {
        match self {
            Self::Amount(amount) => amount,
            Self::Share(parts) => {
                // A third has no exact spelling, and 33.3333333% of 24 GPUs must still be 8.
                let slack = whole.min(u128::from(WHOLE) / 10_000);
                (whole * u128::from(parts) + slack) / u128::from(WHOLE)
            }
        }
    }
}
