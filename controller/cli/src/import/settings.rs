//! The properties of all the files, and which of them have been read.

use std::{cell::Cell, collections::BTreeMap, ops::RangeInclusive};

use anyhow::{Context, Result, bail};

use super::{formats::Property, report::Report};

/// What the scheduler's own keys start with.
pub const PREFIX: &str = "yarn.scheduler.capacity.";

#[derive(Default)]
pub struct Settings(BTreeMap<String, Setting>);

pub struct Setting {
    pub name: String,
    pub value: String,
    /// The file, and the line if it has any.
    pub place: String,
    is_final: bool,
    is_read: Cell<bool>,
}

impl Settings {
    /// As in Hadoop, a later value replaces an earlier one unless that is final.
    pub fn add(&mut self, file: &str, properties: Vec<Property>, report: &mut Report) {
        for Property { name, value, line, is_final } in properties {
            let place = line.map_or_else(|| file.to_owned(), |line| format!("{file}: line {line}"));
            let new = Setting { name: name.clone(), value, place, is_final, is_read: Cell::new(false) };
            let (kept, lost) = match self.0.remove(&name) {
                Some(old) if old.is_final => (old, Some(new)),
                old => (new, old),
            };
            if let Some(lost) = lost.filter(|lost| lost.value != kept.value) {
                let reason = format!("it is set twice, and {:?} counts instead of {:?}", kept.value, lost.value);
                report.dropped(&name, &lost.place, &reason);
            }
            self.0.insert(name, kept);
        }
    }

    /// Reads a setting by its full name. An empty one is not set.
    pub fn site(&self, name: &str) -> Option<&Setting> {
        self.0.get(name).filter(|setting| !setting.value.is_empty()).inspect(|setting| setting.is_read.set(true))
    }

    pub fn global(&self, key: &str) -> Option<&Setting> {
        self.site(&format!("{PREFIX}{key}"))
    }

    pub fn of(&self, queue: &str, key: &str) -> Option<&Setting> {
        self.site(&format!("{PREFIX}{queue}.{key}"))
    }

    /// Whether it is there at all, even if empty. This does not count as reading it.
    pub fn has(&self, queue: &str, key: &str) -> bool {
        self.0.contains_key(&format!("{PREFIX}{queue}.{key}"))
    }

    /// The middle part of a queue's keys that are `start`, something, `end`.
    pub fn between(&self, queue: &str, start: &str, end: &str) -> Vec<&str> {
        let start = format!("{PREFIX}{queue}.{start}");
        let rests = self.0.range(start.clone()..).map_while(|(name, _)| name.strip_prefix(&start));
        rests.filter_map(|rest| rest.strip_suffix(end)).collect()
    }

    pub fn unread(&self) -> impl Iterator<Item = &Setting> {
        self.0.values().filter(|setting| !setting.is_read.get())
    }
}

impl Setting {
    /// An error names the place, the key and the value.
    pub fn parse<T>(&self, parse: impl FnOnce(&str) -> Result<T>) -> Result<T> {
        parse(&self.value).with_context(|| format!("{}: {} is {:?}", self.place, self.name, self.value))
    }

    pub fn number(&self, range: RangeInclusive<f64>) -> Result<f64> {
        self.parse(|text| number(text, range))
    }

    /// None for -1, which is YARN's word for no limit.
    pub fn limit(&self, range: RangeInclusive<f64>) -> Result<Option<f64>> {
        (self.value.parse() != Ok(-1.0)).then(|| self.number(range)).transpose()
    }

    pub fn is_true(&self) -> Result<bool> {
        self.parse(|text| text.to_lowercase().parse().ok().context("expected true or false"))
    }

    pub fn list(&self) -> impl Iterator<Item = &str> {
        self.value.split(',').map(str::trim).filter(|item| !item.is_empty())
    }
}

pub fn number(text: &str, range: RangeInclusive<f64>) -> Result<f64> {
    match text.trim().parse() {
        Ok(number) if range.contains(&number) => Ok(number),
        _ if text.contains("${") => bail!("variables are not expanded; write the value in place"),
        _ => bail!("expected a number from {} to {}", range.start(), range.end()),
    }
}
