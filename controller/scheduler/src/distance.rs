//! How soon an ask should start on a node, if it reserved it.

use std::time::Duration;

use crate::{Ledger, Life, Node, Time, ledger::Fit};

/// What a wait for all of an ask's room is taken to last where no deadline says. A wait for part of it is taken to
/// last that part, so the distance on a reserved node only falls, and the moves that halve it come to an end.
const UNKNOWN_WAIT: Duration = Duration::from_secs(3600);

/// Lower is better.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Distance {
    /// It waits for something that will not end by itself.
    pub indefinite: bool,
    /// The node has devices and the ask needs none.
    wastes_devices: bool,
    wait: Duration,
}

impl Distance {
    /// None if the ask may not wait there. It stands behind the reservations that the node has.
    pub fn to(ledger: &Ledger, fit: &Fit, node: &Node, now: Time) -> Option<Self> {
        fit.may_wait_on(node).ok()?;
        let size = fit.container.size();
        let together = (!node.reserved.is_empty()).then(|| size.plus(&node.reserved));
        let need = together.as_ref().unwrap_or(size);
        let mut distance = Self {
            indefinite: !node.shortfall(&node.lasting, need).is_empty() || fit.clashes_beyond(node),
            wastes_devices: node.has_devices_to_waste_on(size),
            wait: ledger.room_by(node, need).map(|start| start.since(now)).unwrap_or_else(|| {
                let missing = node.shortfall(&node.allocated, need).beyond(&node.leaving);
                let part = missing.iter().map(|(resource, amount)| crate::resources::ratio(amount, need.get(resource)));
                UNKNOWN_WAIT.mul_f64(part.fold(0.0, f64::max).min(1e6))
            }),
        };
        for clashing in fit.clashes_on(node) {
            distance.indefinite |= clashing.life() == Some(Life::Overdue);
            distance.wait = distance.wait.max(clashing.ends_by().map_or(UNKNOWN_WAIT, |end| end.since(now)));
        }
        Some(distance)
    }

    pub fn is_twice_as_close_as(self, other: Self) -> bool {
        (other.indefinite && !self.indefinite)
            || (self.indefinite == other.indefinite && self.wait < other.wait && self.wait <= other.wait / 2)
    }
}
