//! The subjects that need another look, now or at a set time.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;
use tallyard_scheduler::{Set, Time};

use crate::outbox::Subject;

#[derive(Default)]
pub(crate) struct Agenda {
    due: Set<Subject>,
    timers: BTreeSet<(Time, Subject)>,
    /// Only a subject's earliest timer is kept. The look that it brings sets the later ones again.
    earliest: FxHashMap<Subject, Time>,
}

impl Agenda {
    pub fn add(&mut self, subject: Subject) {
        self.due.insert(subject);
    }

    pub fn add_at(&mut self, subject: Subject, time: Time) {
        if self.earliest.get(&subject).is_none_or(|&earlier| time < earlier) {
            self.cancel(&subject);
            self.earliest.insert(subject.clone(), time);
            self.timers.insert((time, subject));
        }
    }

    pub fn cancel(&mut self, subject: &Subject) {
        if let Some(time) = self.earliest.remove(subject) {
            self.timers.remove(&(time, subject.clone()));
        }
    }

    pub fn take_due(&mut self, now: Time) -> Set<Subject> {
        while let Some((_, subject)) = self.timers.first().filter(|(time, _)| *time <= now).cloned() {
            self.cancel(&subject);
            self.due.insert(subject);
        }
        std::mem::take(&mut self.due)
    }

    pub fn next_wakeup(&self) -> Option<Time> {
        if self.due.is_empty() { self.timers.first().map(|&(time, _)| time) } else { Some(Time(0)) }
    }
}
