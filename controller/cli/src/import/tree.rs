//! YARN's queues, found by following `queues` from the root. Keys cannot be split, since user names have dots too.

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use tallyard_scheduler::MAX_DEPTH;

use super::{
    report::Report,
    settings::{PREFIX, Settings},
};

pub const ROOT: &str = "root";

pub struct YarnQueue {
    /// As `root.research.ml`.
    pub path: String,
    pub children: Vec<YarnQueue>,
}

impl YarnQueue {
    /// This queue and all below it, parents first.
    pub fn all(&self) -> Vec<&Self> {
        std::iter::once(self).chain(self.children.iter().flat_map(Self::all)).collect()
    }
}

pub fn read(settings: &Settings, report: &mut Report) -> Result<YarnQueue> {
    let root = below(ROOT.into(), 0, settings, report)?;
    if root.children.is_empty() {
        let key = format!("{PREFIX}root.queues");
        match settings.unread().find(|other| other.name != key && other.name.eq_ignore_ascii_case(&key)) {
            Some(other) => bail!("{}: {} must be spelt {key}, in lower case", other.place, other.name),
            None => bail!("no queues were found: {key} is not set, as it is in capacity-scheduler.xml"),
        }
    }
    Ok(root)
}

fn below(path: String, depth: usize, settings: &Settings, report: &mut Report) -> Result<YarnQueue> {
    ensure!(depth <= MAX_DEPTH, "{path} is too deep: a tree of queues has at most {MAX_DEPTH} levels");
    let Some(listed) = settings.of(&path, "queues") else { return Ok(YarnQueue { path, children: Vec::new() }) };
    listed.parse(|text| {
        ensure!(!text.contains([';', '"', '$']), "expected names with commas between them");
        Ok(())
    })?;
    for name in listed.list().duplicates() {
        report.changed("queues", &path, &format!("{name} is listed more than once, and is made once"));
    }
    let children = listed.list().unique().map(|name| below(format!("{path}.{name}"), depth + 1, settings, report));
    Ok(YarnQueue { children: children.try_collect()?, path })
}
