//! No lost completion: each container of a request runs until it has ended once, and is recorded as it ended.

use std::collections::BTreeMap;

use tallyard_crds::keys;
use tallyard_reconciler::api::{Object, Uid};

use crate::{
    Cluster, SECOND,
    counters::Path,
    kubelet::End,
    objects::Size,
    pods::{Member, Pod},
    server::Stored,
};

const MOST_REFUSALS: usize = 6;
/// Beyond this, timestamps cannot tell whether a pod ended before or after it was told to stop.
const TOLERATED_CLOCK_ERROR: u64 = 8 * SECOND;

#[derive(Default)]
pub(super) struct RequestNotes {
    pub name: String,
    pub is_gone: bool,
    generation: u64,
    largest_count: u64,
    withdrawals: u64,
    pub wishes: Vec<Size>,
    pub record: BTreeMap<u32, Entry>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Entry {
    Succeeded,
    Failed,
    Released,
    NextAttempt(u32),
}

impl Pod {
    /// Its exit code, if nothing told it to stop.
    fn own_exit(&self) -> Option<u8> {
        let process = self.process.as_ref().filter(|process| process.has_started && !process.is_stopping)?;
        if let Some((End::Exited(code), _)) = process.end { Some(code) } else { None }
    }

    fn is_undisturbed(&self) -> bool {
        !self.notes.is_deleted_before_its_report && !self.notes.is_collected && !self.notes.is_stripped
    }

    /// It is over, or written off, and there is no exit code of its own to be had.
    fn has_no_known_exit(&self) -> bool {
        (self.holds().is_none() || self.is_written_off()) && (self.own_exit().is_none() || !self.is_undisturbed())
    }

    /// Whether another attempt at its container may run beside it.
    fn is_written_off(&self) -> bool {
        self.notes.is_stripped || self.annotation(keys::ASSUMED).is_some()
    }
}

impl Cluster {
    pub(super) fn is_recorded(&self, member: Member) -> bool {
        self.checker.requests[&member.request].record.get(&member.index).is_some_and(|&entry| match entry {
            Entry::NextAttempt(next) => next > member.attempt,
            _ => true,
        })
    }

    pub(super) fn check_request(&mut self, stored: &Stored, is_deletion: bool) {
        let Object::Request(request) = &stored.object else { return };
        let (uid, name) = (request.metadata.uid, &request.metadata.name);
        let notes = self.checker.requests.entry(uid).or_default();
        (notes.is_gone, notes.generation) = (is_deletion, request.metadata.generation.unsigned_abs());
        notes.largest_count = notes.largest_count.max(stored.json["spec"]["count"].as_u64().unwrap_or(1));
        notes.name.clone_from(name);
        notes.wishes.extend(request.spec.0.as_ref().map(|spec| Size::of(&spec.resources)));
        notes.wishes.dedup();
        let Ok(status) = &request.status.0 else { return };

        let mut record = BTreeMap::new();
        let indexes = &status.indexes;
        let retried = indexes.retried.iter().map(|(key, ranges)| {
            let attempt = key.split('/').next().and_then(|attempt| attempt.parse().ok()).expect("it is a number");
            (ranges, Entry::NextAttempt(attempt), None)
        });
        let done = [
            (&indexes.succeeded, Entry::Succeeded, Some(status.succeeded)),
            (&indexes.failed, Entry::Failed, Some(status.failed)),
            (&indexes.released, Entry::Released, Some(status.released)),
        ];
        for (ranges, entry, count) in retried.chain(done) {
            let before = record.len();
            for index in read_ranges(ranges) {
                assert!(record.insert(index, entry).is_none(), "No lost completion: {name} lists {index} twice");
            }
            let is_right = count.is_none_or(|count| count as usize == record.len() - before);
            assert!(is_right, "No lost completion: {name} counts {count:?} as {entry:?} and lists {ranges}");
        }
        let old = std::mem::replace(&mut notes.record, record.clone());
        for (index, was) in &old {
            let stands = match (was, record.get(index)) {
                (Entry::NextAttempt(was), Some(Entry::NextAttempt(is))) => is >= was,
                (Entry::NextAttempt(_), is) => is.is_some(),
                (was, is) => Some(was) == is,
            };
            assert!(stands, "No lost completion: {name} had {index} as {was:?}, and now as {:?}", record.get(index));
        }
        for (index, entry) in record.into_iter().filter(|(index, entry)| old.get(index) != Some(entry)) {
            self.counters.reach(if matches!(entry, Entry::NextAttempt(_)) {
                Path::AskedAgain
            } else {
                Path::Completion
            });
            let is_true = self.is_true(entry, uid, index);
            assert!(is_true, "No lost completion: {name} records {index} as {entry:?}, which is not how it ended");
        }
    }

    pub(crate) fn check_start(&self, uid: Uid) {
        let pod = &self.pods[&uid];
        let Some(member) = pod.member.filter(|member| !self.checker.requests[&member.request].is_gone) else { return };
        assert!(!self.is_recorded(member), "No lost completion: {} starts after its end is recorded", pod.name());
        for other in self.attempts(member.request, member.index).filter(|other| !std::ptr::eq(*other, pod)) {
            let (name, other_name) = (pod.name(), other.name());
            assert!(
                other.running().is_none() || other.is_written_off(),
                "No lost completion: {name} runs beside {other_name}"
            );
            assert!(
                other.own_exit().is_none() || !other.is_undisturbed(),
                "No lost completion: {name} repeats {other_name}"
            );
        }
    }

    pub(super) fn check_finalizer(&self, pod: &Pod) {
        let is_due = pod.member.is_none_or(|member| {
            let has_stopped = pod.holds().is_none() || pod.is_written_off();
            has_stopped && (self.checker.requests[&member.request].is_gone || self.is_recorded(member))
        });
        assert!(is_due, "No lost completion: {} loses its finalizer before its end is recorded", pod.name());
    }

    /// An edit may cost each container a pod, and so may a delayed write or the request's deletion. Strays are extra.
    pub(super) fn check_withdrawal(&mut self, uid: Uid) {
        let pod = &self.pods[&uid];
        let has_cause = pod.member.is_some_and(|member| {
            let request = &mut self.checker.requests[&member.request];
            request.withdrawals += u64::from(!pod.notes.is_stray);
            (pod.node.is_none() || request.is_gone || request.generation > 1)
                && request.withdrawals <= request.largest_count * (request.generation + 2)
        });
        assert!(has_cause, "No lost completion: {} is deleted for no cause", pod.name());
    }

    fn is_true(&self, entry: Entry, request: Uid, index: u32) -> bool {
        let mut attempts = self.attempts(request, index);
        let end = |pod: &Pod| pod.process.as_ref()?.end.map(|(end, _)| end);
        let is_unclear = |pod: &Pod| self.checker.clock_error > TOLERATED_CLOCK_ERROR && pod.deleted_at.is_some();
        let exit = |pod: &Pod| match end(pod) {
            Some(End::Exited(code)) if is_unclear(pod) => Some(code),
            _ => pod.own_exit(),
        };
        match entry {
            Entry::Succeeded => attempts.any(|pod| exit(pod) == Some(0)),
            Entry::Failed => {
                attempts.clone().filter(|pod| matches!(end(pod), Some(End::Refused(_)))).count() >= MOST_REFUSALS
                    || attempts.any(|pod| exit(pod).is_some_and(|code| code != 0))
            }
            Entry::Released => attempts
                .any(|pod| (pod.notes.is_deleted_by_its_user || pod.notes.is_stripped) && pod.has_no_known_exit()),
            Entry::NextAttempt(next) => {
                attempts.any(|pod| pod.member.is_some_and(|one| one.attempt + 1 == next) && pod.has_no_known_exit())
            }
        }
    }

    fn attempts(&self, request: Uid, index: u32) -> impl Iterator<Item = &Pod> + Clone {
        self.pods.values().filter(move |pod| pod.member.is_some_and(|one| (one.request, one.index) == (request, index)))
    }
}

fn read_ranges(ranges: &str) -> impl Iterator<Item = u32> {
    let number = |text: &str| text.parse::<u32>().expect("an index is a number");
    ranges.split_terminator(',').flat_map(move |range| {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        number(first)..=number(last)
    })
}
