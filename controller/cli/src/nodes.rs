//! `nodes`: what is allocated, releasing and reserved on each node.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use tallyard_feed::Source;
use tallyard_reconciler::{
    api::{self, Kind},
    rounded,
};

use crate::{
    amounts::{Amounts, bar, bar_legend, cell, counted},
    cluster::Cluster,
    output::{self, BOLD, Output, WARNING, plain, styled},
    queues::List,
    snapshot::Mirror,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// Show only these nodes
    #[arg(value_name = "NODE")]
    node_names: Vec<String>,
    /// Show only this resource; repeat it for more
    #[arg(short, long = "resource", value_name = "NAME")]
    resources: Vec<String>,
    #[command(flatten)]
    output: Output,
}

/// A tnode as it is published.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Row {
    pub name: String,
    /// The reason of its condition Schedulable, or Drained.
    pub state: String,
    pub problems: Vec<String>,
    pub capacity: Amounts,
    pub allocated: Amounts,
    pub releasing: Amounts,
    pub reserved: Amounts,
}

pub async fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    let source = match &arguments.node_names[..] {
        [only] if crate::cluster::object_name(only).is_ok() => Source::of(Kind::LedgerNode).named(only),
        _ => Source::of(Kind::LedgerNode),
    };
    let snapshot = Mirror::open(cluster, [source]).await?.snapshot;
    for name in &arguments.node_names {
        ensure!(snapshot.get(Kind::LedgerNode, "", name).is_some(), "there is no tnode {name:?}");
    }
    let is_chosen =
        |node: &&api::LedgerNode| arguments.node_names.is_empty() || arguments.node_names.contains(&node.metadata.name);
    let items = snapshot.nodes().filter(is_chosen).map(Row::of).collect_vec();
    if items.is_empty() {
        output::note("There are no tnodes. The controller makes one for each node; is it running?");
    }
    arguments.output.print(&List { items }, |list| text(&list.items, &arguments.resources))
}

impl Row {
    pub fn of(node: &api::LedgerNode) -> Self {
        let name = node.metadata.name.clone();
        let Ok(status) = &node.status.0 else { return Self { name, state: "Unknown".into(), ..Self::default() } };
        let condition = |kind: &str| status.conditions.iter().find(|condition| condition.type_ == kind);
        let state = match condition("Schedulable") {
            Some(_) if condition("Drained").is_some_and(|drained| drained.status == "True") => "Drained",
            Some(schedulable) => &schedulable.reason,
            None => "Unknown",
        };
        let failing = status.conditions.iter().filter(|one| one.status == "False" && !one.message.is_empty());
        let held = Some(status.unconfirmed_releases.len()).filter(|&count| count > 0);
        let held = held.map(|count| format!("it is still charged for {} that vanished", counted(count, "pod")));
        Self {
            name,
            state: state.into(),
            problems: failing.map(|condition| condition.message.clone()).chain(held).collect(),
            capacity: Amounts::of(&status.capacity),
            allocated: Amounts::of(&status.allocated),
            releasing: Amounts::of(&status.releasing),
            reserved: Amounts::of(&status.reserved),
        }
    }

    pub fn free(&self) -> Amounts {
        self.capacity.beyond(&self.allocated)
    }

    /// Those that work competes for.
    pub fn resources(&self) -> impl Iterator<Item = &str> {
        self.capacity.iter().map(|(name, _)| name).filter(|&name| match name {
            "pods" => 2 * self.allocated.get(name) >= self.capacity.get(name),
            _ => ["cpu", "memory"].contains(&name) || name.contains('/') || self.allocated.get(name) > 0,
        })
    }

    /// Running, releasing, and as much of what is free as is reserved.
    pub fn parts(&self, resource: &str) -> [u128; 3] {
        let (allocated, releasing) = (self.allocated.get(resource), self.releasing.get(resource));
        let free = self.capacity.get(resource).saturating_sub(allocated);
        [allocated.saturating_sub(releasing), releasing, self.reserved.get(resource).min(free)]
    }
}

fn text(rows: &[Row], chosen: &[String]) -> String {
    let mut lines: Vec<Vec<String>> = Vec::new();
    for row in rows {
        let state = if row.state == "Active" { row.state.clone() } else { styled(WARNING, &row.state) };
        let mut head = Some([styled(BOLD, &row.name), state]);
        let resources =
            if chosen.is_empty() { row.resources().collect() } else { chosen.iter().map(|name| &**name).collect_vec() };
        for resource in resources {
            let capacity = row.capacity.get(resource);
            let mut cells = head.take().unwrap_or_default().to_vec();
            cells.extend([plain(resource), bar(row.parts(resource), None, capacity)]);
            cells.extend([&row.allocated, &row.releasing, &row.reserved].map(|one| cell(resource, one.get(resource))));
            cells.extend([rounded(resource, row.free().get(resource)), rounded(resource, capacity)]);
            lines.push(cells);
        }
        lines.extend(head.map(Vec::from));
    }
    if lines.is_empty() {
        return String::new();
    }
    let header = ["NODE", "STATE", "RESOURCE", "", "ALLOCATED", "RELEASING", "RESERVED", "FREE", "CAPACITY"];
    let problems =
        rows.iter().flat_map(|row| row.problems.iter().map(move |problem| format!("\n{}: {problem}", row.name)));
    format!(
        "{}\n{}{}",
        output::table(&header, lines),
        bar_legend(),
        problems.map(|line| styled(WARNING, line)).join("")
    )
}
