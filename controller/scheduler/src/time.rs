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
pub(crate) struct Alarm(Option<Time>);

impl Alarm {
    pub fn set(&mut self, time: Time) {
        self.0 = Some(self.0.map_or(time, |earlier| earlier.min(time)));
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
        let is_due = self.next(epoch).is_some_and(|time| time <= now);
        if is_due {
            (self.seen, self.not_before, self.alarm) = (epoch, now + Self::INTERVAL, Alarm(None));
        }
        is_due
    }

    /// When it is next due. The job's own changes count too, since it may not have looked at what follows from them.
    pub fn next(&self, epoch: u64) -> Option<Time> {
        if self.seen == epoch { self.alarm.0.map(|time| time.max(self.not_before)) } else { Some(self.not_before) }
    }
}

/// Spaces out the searches that have failed, so that however many do, they take at most half of the rounds' budget.
#[derive(Default)]
pub(crate) struct Retries {
    booked_until: Time,
}

impl Retries {
    const PER_VISIT: Duration = Duration::from_micros(25);

    /// When a search that looked at this many nodes may be made again. A cheap one is made in every round.
    pub fn book(&mut self, visits: usize, now: Time) -> Time {
        self.booked_until = self.booked_until.max(now) + Self::PER_VISIT * visits.try_into().unwrap_or(u32::MAX);
        if self.booked_until > now + Clock::INTERVAL { self.booked_until } else { now }
    }
}
