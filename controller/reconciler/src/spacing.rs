//! Spreads out a burst of waiting pods' reasons while pods are being placed.
//!
//! Written at once, a round's reasons and their Events make the API server slow to answer the next Binding. Autoscalers
//! act on the reasons, so only the first 2 s of a burst are spread.

use std::time::Duration;

use tallyard_scheduler::Time;

const PAUSE: Duration = Duration::from_millis(20);
const MOST_PAUSES: u32 = 100;
/// After this long without a promise nothing is being placed, and without a reason the burst is over.
const LULL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub(crate) struct Spacing {
    placing_until: Time,
    not_before: Time,
    /// In this burst.
    pauses: u32,
}

impl Spacing {
    pub fn not_before(&self) -> Time {
        self.not_before
    }

    pub fn note_promise(&mut self, now: Time) {
        self.placing_until = now + LULL;
    }

    pub fn note_reason(&mut self, now: Time) {
        if now >= self.not_before + LULL {
            self.pauses = 0;
        }
        let pauses = now < self.placing_until && self.pauses < MOST_PAUSES;
        self.pauses += u32::from(pauses);
        self.not_before = if pauses { now + PAUSE } else { now };
    }
}
