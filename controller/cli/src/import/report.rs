//! What did not come across as it was. A setting that many queues share is reported once, with all their names.

use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;

#[derive(Default)]
pub struct Report(IndexMap<(String, String), IndexSet<String>>);

impl Report {
    /// `place` is a queue, a line of a file, or empty.
    pub fn dropped(&mut self, setting: &str, place: &str, reason: &str) {
        self.add(format!("dropped {setting}"), place, reason);
    }

    pub fn changed(&mut self, setting: &str, place: &str, reason: &str) {
        self.add(format!("changed {setting}"), place, reason);
    }

    pub fn add(&mut self, subject: String, place: &str, reason: &str) {
        self.0.entry((subject, reason.into())).or_default().extend((!place.is_empty()).then(|| place.into()));
    }

    /// Changes come first, since they act on the cluster.
    pub fn lines(&self) -> impl Iterator<Item = String> {
        let entries = self.0.iter().sorted_by_key(|((subject, _), _)| subject.starts_with("dropped"));
        entries.map(|((subject, reason), places)| match places.len() {
            0 => format!("{subject}: {reason}"),
            _ => format!("{subject} ({}): {reason}", places.iter().join(", ")),
        })
    }
}
