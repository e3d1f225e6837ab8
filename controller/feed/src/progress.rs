//! Whether a feed lists or watches next, how soon, and for how long it has been failing.

use std::time::Duration;

use anyhow::anyhow;
use tallyard_reconciler::api::{Event, Version};
use tokio::time::{Instant, error::Elapsed};

use crate::{PATIENCE, refusal_code};

/// A quiet watch that stayed open for this long has worked, unless it stalled.
const WORKING_WATCH: Duration = Duration::from_secs(5);
/// After failing for this long, or stalling once, a feed starts a new list, so that its reader distrusts the old.
const LONGEST_STALENESS: Duration = Duration::from_secs(10);
const SHORTEST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

/// A list or a watch went wrong. It is tried again by itself.
#[derive(Debug)]
pub struct Failure {
    pub error: anyhow::Error,
    /// When the first failure came since a watch last worked. A stall counts from when the silence began.
    pub since: Instant,
}

pub(crate) enum Step {
    Listing(Event),
    /// The API server has accepted a watch.
    Opened,
    /// No event: a bookmark.
    Watched(Option<Event>, Version),
}

#[derive(Default)]
pub(crate) struct Progress {
    /// Where a watch can go on from. None: a list is needed.
    version: Option<Version>,
    listed: Option<Instant>,
    is_watching: bool,
    /// When the present watch was accepted, until it says something.
    opened: Option<Instant>,
    /// Whether a watch has worked since the last list.
    has_watched: bool,
    failing_since: Option<Instant>,
}

impl Progress {
    /// The version to watch from, or None to list.
    pub fn begin(&mut self) -> Option<Version> {
        (self.is_watching, self.opened) = (self.version.is_some(), None);
        self.version
    }

    pub fn take(&mut self, step: Step) -> Option<Event> {
        match step {
            Step::Listing(event) => {
                if let Event::ListEnded(_, version) = event {
                    (self.version, self.listed, self.has_watched) = (Some(version), Some(Instant::now()), false);
                }
                Some(event)
            }
            Step::Opened => {
                self.opened = Some(Instant::now());
                None
            }
            Step::Watched(event, version) => {
                (self.version, self.has_watched, self.failing_since) = (Some(version), true, None);
                self.opened = None;
                event
            }
        }
    }

    /// What to report of the list or watch that has ended, and how long to pause before the next.
    pub fn end(&mut self, mut error: Option<anyhow::Error>, started: Instant) -> (Option<Failure>, Duration) {
        let has_stalled = error.as_ref().is_some_and(|error| error.is::<Elapsed>());
        if !has_stalled && self.opened.is_some_and(|opened| opened.elapsed() >= WORKING_WATCH) {
            (self.has_watched, self.failing_since) = (true, None);
        } else if self.opened.is_some() {
            // As from an API server that is stopping, or a proxy with nothing behind it.
            error.get_or_insert_with(|| anyhow!("the watch ended at once, with no event"));
        }
        let is_gap = self.is_watching && error.as_ref().and_then(refusal_code) == Some(410);
        self.version.take_if(|_| is_gap);
        // Gaps are routine, but one straight after a list may come again and again.
        let Some(error) = error.filter(|_| !(is_gap && self.has_watched)) else {
            let least = if self.is_watching { SHORTEST_PAUSE } else { Duration::ZERO };
            return (None, least.saturating_sub(started.elapsed()));
        };
        let silence = if has_stalled { PATIENCE } else { Duration::ZERO };
        let since = *self.failing_since.get_or_insert_with(|| Instant::now() - silence);
        let mut pause = (since.elapsed() / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        if self.version.is_some() {
            let staleness = self.listed.unwrap_or(since).max(since).elapsed();
            let left = if has_stalled { Duration::ZERO } else { LONGEST_STALENESS.saturating_sub(staleness) };
            self.version.take_if(|_| left.is_zero());
            pause = pause.min(left);
        }
        (Some(Failure { error, since }), pause)
    }
}
