//! Time, which is always an argument.

use std::{ops::Add, time::Duration};

/// Milliseconds since the Unix epoch.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(pub u64);

impl Time {
    /// Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(self.0.saturating_sub(earlier.0))
    }
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_millis().try_into().unwrap_or(u64::MAX)))
    }
}

/// The earliest time at which something wants another look.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Alarm(pub Option<Time>);

impl Alarm {
    pub fn set(&mut self, time: Time) {
        self.0 = Some(self.0.map_or(time, |earlier| earlier.min(time)));
    }

    /// Whether it is due. If so, it is cleared.
    pub fn rings(&mut self, now: Time) -> bool {
        self.0.take_if(|time| *time <= now).is_some()
    }
}

/// Paces a job that looks at every waiting ask: it runs after a change or when its alarm rings, and never too often.
#[derive(Default)]
pub(crate) struct Clock {
    pub alarm: Alarm,
    /// The epoch that the job last saw.
    seen: u64,
    not_before: Time,
}

impl Clock {
    const INTERVAL: Duration = Duration::from_millis(250);

    pub fn is_due(&mut self, now: Time, epoch: u64) -> bool {
        if self.alarm.rings(now) || self.seen != epoch {
            if now >= self.not_before {
                (self.seen, self.not_before, self.alarm) = (epoch, now + Self::INTERVAL, Alarm(None));
                return true;
            }
            self.alarm.set(self.not_before);
        }
        false
    }
}
