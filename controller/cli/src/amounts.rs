//! Published quantities as numbers, and numbers, bars and spans of time as text.

use std::{collections::BTreeMap, time::Duration};

use itertools::Itertools;
use serde::{Serialize, Serializer};
use tallyard_crds::quantity::{Quantities, Quantity, is_bytes};
use tallyard_reconciler::{Names, rounded};
use tallyard_scheduler::Resources;

use crate::output::{DIM, GOOD, RESERVED, WARNING, styled};

const BAR_WIDTH: u128 = 20;

/// By resource name. It is written as Kubernetes quantities, and shown rounded.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Amounts(pub BTreeMap<String, u128>);

impl Amounts {
    /// What cannot be read counts as zero. The controller publishes no such thing.
    pub fn of(quantities: &Quantities) -> Self {
        Self(quantities.iter().map(|(name, quantity)| (name.clone(), quantity.amount(name).unwrap_or(0))).collect())
    }

    pub fn named(names: &Names, resources: &Resources) -> Self {
        Self(resources.iter().map(|(resource, amount)| (names.name_of(resource).to_owned(), amount)).collect())
    }

    pub fn get(&self, resource: &str) -> u128 {
        self.0.get(resource).copied().unwrap_or(0)
    }

    /// Those above zero.
    pub fn iter(&self) -> impl Iterator<Item = (&str, u128)> + Clone {
        self.0.iter().filter(|&(_, &amount)| amount > 0).map(|(name, &amount)| (name.as_str(), amount))
    }

    pub fn is_empty(&self) -> bool {
        self.iter().next().is_none()
    }

    pub fn map(&self, amount: impl Fn(&str, u128) -> u128) -> Self {
        Self(self.iter().map(|(name, old)| (name.to_owned(), amount(name, old))).filter(|one| one.1 > 0).collect())
    }

    pub fn plus(mut self, other: &Self) -> Self {
        other.iter().for_each(|(name, amount)| *self.0.entry(name.into()).or_default() += amount);
        self
    }

    pub fn beyond(&self, other: &Self) -> Self {
        self.map(|name, amount| amount.saturating_sub(other.get(name)))
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        self.iter().any(|(name, _)| other.get(name) > 0)
    }

    pub fn without_pods(&self) -> Self {
        self.map(|name, amount| if name == "pods" { 0 } else { amount })
    }

    pub fn quantities(&self) -> Quantities {
        self.0.iter().map(|(name, &amount)| (name.clone(), Quantity::of(name, amount))).collect()
    }
}

impl Serialize for Amounts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.quantities().serialize(serializer)
    }
}

/// Places for pods are named only if nothing else is.
impl std::fmt::Display for Amounts {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let shown = self.iter().filter(|&(name, _)| name != "pods" || self.iter().count() == 1);
        let text = shown.map(|(name, amount)| format!("{name}={}", rounded(name, amount))).join(",");
        formatter.write_str(if text.is_empty() { "nothing" } else { &text })
    }
}

/// A flag's value. The slip of `512m` for `512Mi` is caught here, since Kubernetes takes it as half a byte.
pub fn quantity(resource: &str, text: &str) -> Result<Quantity, String> {
    let quantity = Quantity(text.trim().into());
    match quantity.amount(resource).map_err(|error| error.to_string())? {
        amount @ 1..1_000_000 if is_bytes(resource) => {
            Err(format!("that is less than a megabyte ({amount} B); write it as in 512Mi or 2Gi"))
        }
        _ => Ok(quantity),
    }
}

/// A flag's value in whole seconds, from `90`, `90s` or `1h30m`.
pub fn seconds(text: &str) -> Result<u32, String> {
    let length = text.parse().map(Duration::from_secs).or_else(|_| humantime::parse_duration(text));
    let length = length.map_err(|_| "it is not a length of time, such as 90s, 10m or 1h30m")?;
    length.as_millis().div_ceil(1000).try_into().map_err(|_| "it is too long".into())
}

/// The two largest units, as kubectl shows an age.
pub fn span(seconds: u64) -> String {
    let seconds = if seconds >= 3600 { seconds.next_multiple_of(60) } else { seconds };
    let words = humantime::format_duration(Duration::from_secs(seconds)).to_string();
    words.split(' ').take(2).collect::<String>().replace("days", "d").replace("day", "d")
}

/// A dash for nothing.
pub fn cell(resource: &str, amount: u128) -> String {
    if amount == 0 { "-".into() } else { rounded(resource, amount) }
}

/// `1 pod`, `2 pods`.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

pub fn bar_legend() -> String {
    let keys = [(GOOD, "█", "running"), (WARNING, "▓", "releasing"), (RESERVED, "▒", "reserved"), (DIM, "·", "free")];
    keys.map(|(style, mark, word)| format!("{} {word}", styled(style, mark))).join("  ")
}

/// Running, releasing and reserved, as parts of `whole`, with a line at `mark`. Whatever is not nothing shows.
pub fn bar(parts: [u128; 3], mark: Option<u128>, whole: u128) -> String {
    let whole = whole.max(parts.iter().sum()).max(1);
    let cells = |amount: u128| ((amount * BAR_WIDTH + whole / 2) / whole).clamp(amount.min(1), BAR_WIDTH) as usize;
    let mut widths = parts.map(cells);
    while widths.iter().sum::<usize>() > BAR_WIDTH as usize {
        widths.iter_mut().max().into_iter().for_each(|widest| *widest -= 1);
    }
    let looks = [(GOOD, '█'), (WARNING, '▓'), (RESERVED, '▒')];
    let mut marks = widths.into_iter().zip(looks).flat_map(|(width, look)| vec![look; width]).collect_vec();
    marks.resize(BAR_WIDTH as usize, (DIM, '·'));
    if let Some(mark) = mark {
        marks.insert(cells(mark), (anstyle::Style::new(), '|'));
    }
    let runs = marks.chunk_by(|one, other| one == other);
    runs.map(|run| styled(run[0].0, run[0].1.to_string().repeat(run.len()))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bar_keeps_its_width_and_shows_every_part_that_is_not_nothing() {
        for (parts, mark, whole, expected) in [
            ([0, 0, 0], None, 0, "····················"),
            ([25, 10, 15], Some(40), 100, "█████▓▓▒|▒▒··········"),
            ([9998, 1, 1], None, 10_000, "██████████████████▓▒"),
            ([100, 0, 100], Some(500), 100, "██████████▒▒▒▒▒▒▒▒▒▒|"),
        ] {
            assert_eq!(anstream::adapter::strip_str(&bar(parts, mark, whole)).to_string(), expected);
        }
    }

    #[test]
    fn flags_catch_the_usual_slips() {
        assert!(quantity("memory", "512m").unwrap_err().contains("512Mi"));
        assert!(quantity("memory", "2GB").unwrap_err().contains("not a quantity"));
        assert_eq!(quantity("cpu", "500m"), Ok(Quantity("500m".into())));
        assert_eq!(["90", "1h30m", "1ms"].map(seconds), [Ok(90), Ok(5400), Ok(1)]);
        assert!(seconds("soon").is_err());
    }
}
