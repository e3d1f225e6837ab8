//! `queues`: the tree, with what each queue uses against its guarantee and its max.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use tallyard_feed::Source;
use tallyard_reconciler::{
    api::{self, Kind},
    rounded,
};

use crate::{
    amounts::{Amounts, bar, bar_legend, cell},
    cluster::Cluster,
    output::{self, BAD, BOLD, Output, WARNING, plain, styled},
    snapshot::{Mirror, Snapshot},
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show only these queues and those below them
    #[arg(value_name = "QUEUE")]
    queue_names: Vec<String>,
    /// Show only this resource; repeat it for more
    #[arg(short, long = "resource", value_name = "NAME")]
    resources: Vec<String>,
    #[command(flatten)]
    output: Output,
}

/// A queue as it is published.
#[derive(Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    pub parent: Option<String>,
    pub depth: usize,
    pub is_leaf: bool,
    /// The reason of its condition Ready.
    pub state: String,
    pub problems: Vec<String>,
    pub used: Amounts,
    pub reserved: Amounts,
    pub releasing: Amounts,
    pub pending: Amounts,
    pub guaranteed: Amounts,
    pub max: Amounts,
}

#[derive(Serialize)]
pub struct List<T> {
    pub items: Vec<T>,
}

pub async fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    let snapshot = Mirror::open(cluster, [Source::of(Kind::Queue)]).await?.snapshot;
    let mut rows = tree(&snapshot);
    for name in &arguments.queue_names {
        ensure!(rows.iter().any(|row| row.name == *name), "there is no queue {name:?}");
    }
    if !arguments.queue_names.is_empty() {
        let mut top: Option<usize> = None;
        rows.retain_mut(|row| {
            top = top.filter(|&top| row.depth > top).or(arguments.queue_names.contains(&row.name).then_some(row.depth));
            row.depth -= top.unwrap_or(0);
            top.is_some()
        });
    }
    if rows.is_empty() {
        output::note("There are no queues.");
    }
    arguments.output.print(&List { items: rows }, |list| text(&list.items, &arguments.resources))
}

/// Parents before their children. A queue whose parent is missing, or in a cycle, stands at the top.
pub fn tree(snapshot: &Snapshot) -> Vec<Row> {
    let all = snapshot.queues().map(Row::of).collect_vec();
    let mut children: BTreeMap<Option<&str>, Vec<&Row>> = BTreeMap::new();
    all.iter().for_each(|row| children.entry(row.parent.as_deref()).or_default().push(row));
    let is_known = |name: &String| snapshot.get(Kind::Queue, "", name).is_some();
    let tops = all.iter().sorted_by_key(|row| row.parent.as_ref().map(is_known));
    let mut stack = tops.rev().map(|row| (row, 0)).collect_vec();
    let (mut rows, mut seen) = (Vec::new(), BTreeSet::new());
    while let Some((row, depth)) = stack.pop() {
        if seen.insert(&row.name) {
            let below = children.get(&Some(row.name.as_str())).map_or(&[][..], Vec::as_slice);
            rows.push(Row { depth, is_leaf: below.is_empty(), ..row.clone() });
            stack.extend(below.iter().rev().map(|&child| (child, depth + 1)));
        }
    }
    rows
}

impl Row {
    fn of(queue: &api::Queue) -> Self {
        let status = queue.status.0.clone().unwrap_or_default();
        let ready = status.conditions.iter().find(|condition| condition.type_ == "Ready");
        let failing = status.conditions.iter().filter(|condition| condition.status == "False");
        Self {
            name: queue.metadata.name.clone(),
            parent: queue.spec.0.as_ref().ok().and_then(|spec| spec.parent.clone()),
            state: ready.map_or("Unknown".into(), |ready| ready.reason.clone()),
            problems: failing.map(|condition| condition.message.clone()).collect(),
            used: Amounts::of(&status.used),
            reserved: Amounts::of(&status.reserved),
            releasing: Amounts::of(&status.releasing),
            pending: Amounts::of(&status.pending),
            guaranteed: Amounts::of(&status.guaranteed),
            max: Amounts::of(&status.max),
            ..Self::default()
        }
    }

    /// Running, releasing and reserved.
    pub fn parts(&self, resource: &str) -> [u128; 3] {
        let (releasing, reserved) = (self.releasing.get(resource), self.reserved.get(resource));
        [self.used.get(resource).saturating_sub(releasing + reserved), releasing, reserved]
    }

    /// A share of everything is a share of disks and places for pods too, and those matter only once they are used.
    fn has_news_of(&self, resource: &str) -> bool {
        let is_limited = self.max.0.contains_key(resource) || self.guaranteed.get(resource) > 0;
        let is_minor = ["pods", "ephemeral-storage"].contains(&resource) || resource.starts_with("hugepages-");
        let wanted = self.used.get(resource) + self.pending.get(resource);
        match resource {
            "pods" => self.max.0.get(resource).is_some_and(|&max| 2 * wanted >= max),
            _ => wanted > 0 || (is_limited && !is_minor),
        }
    }
}

fn text(rows: &[Row], chosen: &[String]) -> String {
    let mut lines = Vec::new();
    // For each level above a row, whether more siblings follow there.
    let mut open: Vec<bool> = Vec::new();
    for (position, row) in rows.iter().enumerate() {
        let next = rows[position + 1..].iter().find(|other| other.depth <= row.depth);
        open.truncate(row.depth);
        open.push(next.is_some_and(|next| next.depth == row.depth));
        let rails = |levels: &[bool]| levels.iter().skip(1).map(|&more| if more { "│ " } else { "  " }).join("");
        let branch = match (row.depth, open[row.depth]) {
            (0, _) => "",
            (_, true) => "├ ",
            (_, false) => "└ ",
        };
        let known = [&row.used, &row.pending, &row.guaranteed, &row.max].into_iter().flat_map(|one| one.0.keys());
        let known = known.sorted().dedup().filter(|resource| row.has_news_of(resource));
        let resources = if chosen.is_empty() { known.collect_vec() } else { chosen.iter().collect() };
        let mut figures = resources.into_iter().map(|resource| figures(rows, row, resource)).collect_vec();
        figures.resize(figures.len().max(1), vec!["-".into()]);
        for (number, figures) in figures.into_iter().enumerate() {
            let head = match (number, row.state.as_str()) {
                (0, state) => [
                    rails(&open[..row.depth]) + branch + &styled(BOLD, &row.name),
                    if state == "Open" { state.into() } else { styled(BAD, state) },
                ],
                _ => [rails(&open) + if row.is_leaf { "" } else { "│" }, String::new()],
            };
            lines.push(head.into_iter().chain(figures).collect());
        }
    }
    if lines.is_empty() {
        return String::new();
    }
    let header = ["QUEUE", "STATE", "RESOURCE", "", "USED", "RESERVED", "RELEASING", "GUARANTEED", "MAX", "PENDING"];
    let problems = rows.iter().flat_map(|row| row.problems.iter().map(move |problem| (&row.name, problem)));
    let problems = problems.map(|(name, problem)| styled(WARNING, format_args!("\n{name}: {problem}"))).join("");
    format!("{}\n{}  | guaranteed{problems}", output::table(&header, lines), bar_legend())
}

/// The bar of a queue without a max is drawn to the scale of the largest figure of any queue.
fn figures(rows: &[Row], row: &Row, resource: &str) -> Vec<String> {
    let max = row.max.0.get(resource).copied();
    let largest =
        || rows.iter().flat_map(|row| [&row.used, &row.guaranteed, &row.max]).map(|one| one.get(resource)).max();
    let guaranteed = Some(row.guaranteed.get(resource)).filter(|&amount| amount > 0);
    let mut cells = vec![plain(resource), bar(row.parts(resource), guaranteed, max.or_else(largest).unwrap_or(0))];
    cells.extend(
        [&row.used, &row.reserved, &row.releasing, &row.guaranteed].map(|one| cell(resource, one.get(resource))),
    );
    cells.extend([max.map_or("-".into(), |max| rounded(resource, max)), cell(resource, row.pending.get(resource))]);
    cells
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fixtures::{queue, snapshot};

    #[test]
    fn every_queue_is_in_the_tree_once_even_an_orphan_or_one_in_a_cycle() {
        let parents = [("a", Some("b")), ("b", Some("a")), ("c", Some("z")), ("d", Some("gone")), ("z", None)];
        let rows = tree(&snapshot(parents.map(|(name, parent)| queue(name, json!({"parent": parent})))));
        let shape = rows.iter().map(|row| (row.name.as_str(), row.depth)).collect_vec();
        assert_eq!(shape, [("z", 0), ("c", 1), ("d", 0), ("a", 0), ("b", 1)]);
    }
}
