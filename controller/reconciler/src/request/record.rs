//! How each index of a request has ended. Noting one end twice changes nothing, which makes completion exactly-once.

use itertools::Itertools;
use rangemap::RangeMap;
use tallyard_crds::request::Indexes;

/// A container fails once kubelets have refused it this often.
const MOST_REFUSALS: u32 = 6;

/// How one attempt at a container ended.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Ending {
    Succeeded,
    Failed,
    /// Its user deleted it.
    Released,
    /// Preempted, evicted, withdrawn, or lost with its node.
    Lost,
    Refused,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Entry {
    Succeeded,
    Failed,
    Released,
    Retried { attempt: u32, refusals: u32 },
}

/// An index without an entry is at its first attempt.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Record(RangeMap<u32, Entry>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Done {
    pub succeeded: u32,
    pub failed: u32,
    pub released: u32,
}

impl Done {
    pub fn total(self) -> u32 {
        self.succeeded + self.failed + self.released
    }
}

impl std::ops::AddAssign for Done {
    fn add_assign(&mut self, more: Self) {
        self.succeeded += more.succeeded;
        self.failed += more.failed;
        self.released += more.released;
    }
}

impl Record {
    /// Skips what is not a range, since only a hand could have written that.
    pub fn read(indexes: &Indexes) -> Self {
        let retried = indexes.retried.iter().filter_map(|(key, ranges)| {
            let (attempt, refusals) = key.split_once('/')?;
            Some((ranges, Entry::Retried { attempt: attempt.parse().ok()?, refusals: refusals.parse().ok()? }))
        });
        let done = [
            (&indexes.released, Entry::Released),
            (&indexes.failed, Entry::Failed),
            (&indexes.succeeded, Entry::Succeeded),
        ];
        let entries = retried.chain(done).flat_map(|(ranges, entry)| {
            ranges.split(',').filter_map(move |range| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                let range = first.parse::<u32>().ok()?..last.parse::<u32>().ok()?.checked_add(1)?;
                (!range.is_empty()).then_some((range, entry))
            })
        });
        Self(entries.collect())
    }

    pub fn write(&self) -> Indexes {
        let ranges = |wanted: Entry| {
            let ranges =
                self.0.iter().filter(|(_, entry)| **entry == wanted).map(|(range, _)| (range.start, range.end - 1));
            ranges
                .map(|(first, last)| if first == last { first.to_string() } else { format!("{first}-{last}") })
                .join(",")
        };
        let retries = self.0.iter().filter_map(|(_, entry)| match *entry {
            Entry::Retried { attempt, refusals } => Some((attempt, refusals)),
            _ => None,
        });
        Indexes {
            succeeded: ranges(Entry::Succeeded),
            failed: ranges(Entry::Failed),
            released: ranges(Entry::Released),
            retried: (retries.unique())
                .map(|(attempt, refusals)| {
                    (format!("{attempt}/{refusals}"), ranges(Entry::Retried { attempt, refusals }))
                })
                .collect(),
        }
    }

    /// The attempt that is to run next. None: the index is done.
    pub fn attempt(&self, index: u32) -> Option<u32> {
        self.retries(index).map(|(attempt, _)| attempt)
    }

    pub fn refusals(&self, index: u32) -> u32 {
        self.retries(index).map_or(0, |(_, refusals)| refusals)
    }

    /// Whether the end of this attempt has been noted.
    pub fn covers(&self, index: u32, attempt: u32) -> bool {
        self.attempt(index).is_none_or(|next| next > attempt)
    }

    pub fn note(&mut self, index: u32, attempt: u32, ending: Ending) {
        if self.covers(index, attempt) {
            return;
        }
        let refusals = self.refusals(index) + u32::from(ending == Ending::Refused);
        let entry = match ending {
            Ending::Succeeded => Entry::Succeeded,
            Ending::Released => Entry::Released,
            Ending::Lost | Ending::Refused if refusals < MOST_REFUSALS => {
                Entry::Retried { attempt: attempt.saturating_add(1), refusals }
            }
            Ending::Failed | Ending::Lost | Ending::Refused => Entry::Failed,
        };
        self.0.insert(index..index + 1, entry);
    }

    pub fn done_among(&self, indexes: std::ops::Range<u32>) -> Done {
        let count = |wanted: Entry| {
            let ranges = self.0.overlapping(&indexes).filter(|(_, entry)| **entry == wanted);
            ranges.map(|(range, _)| range.end.min(indexes.end) - range.start.max(indexes.start)).sum()
        };
        Done { succeeded: count(Entry::Succeeded), failed: count(Entry::Failed), released: count(Entry::Released) }
    }

    pub fn done_ranges(&self) -> impl Iterator<Item = std::ops::Range<u32>> {
        self.0.iter().filter(|(_, entry)| !matches!(entry, Entry::Retried { .. })).map(|(range, _)| range.clone())
    }

    fn retries(&self, index: u32) -> Option<(u32, u32)> {
        match self.0.get(&index) {
            None => Some((0, 0)),
            Some(&Entry::Retried { attempt, refusals }) => Some((attempt, refusals)),
            Some(_) => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::{Ending::*, *};

    #[test]
    fn a_container_fails_at_its_sixth_refusal() {
        let mut record = Record::default();
        (0..5).for_each(|attempt| record.note(3, attempt, Refused));
        assert_eq!((record.attempt(3), record.done_among(0..9).failed), (Some(5), 0));
        record.note(3, 5, Refused);
        assert_eq!((record.attempt(3), record.write().failed.as_str()), (None, "3"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn ends_count_once_however_often_they_are_noted_and_stored(
            ends in prop::collection::vec((0u32..20, 0u32..3, select(vec![Succeeded, Failed, Released, Lost, Refused])), 0..60),
        ) {
            let mut once = Record::default();
            ends.iter().for_each(|&(index, attempt, ending)| once.note(index, attempt, ending));
            let mut twice = Record::read(&once.write());
            ends.iter().for_each(|&(index, attempt, ending)| twice.note(index, attempt, ending));
            prop_assert_eq!(twice, once);
        }
    }
}
