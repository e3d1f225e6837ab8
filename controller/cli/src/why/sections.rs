//! An explanation in words, in sections that the terminal and the dashboard both show.

use itertools::Itertools;
use serde::Serialize;

use super::{Explanation, Holder, HolderState, trial::Outcome};
use crate::{
    amounts::{counted, span},
    output::{self, BOLD, DIM, GOOD, WARNING, plain, styled},
};

/// Longer lists are cut short. `-o json` has them whole.
const LISTED: usize = 8;

#[derive(Serialize)]
pub struct Page {
    summary: String,
    sections: Vec<Section>,
}

#[derive(Serialize)]
struct Section {
    title: String,
    lines: Vec<Line>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum Line {
    Text(String),
    Aside(String),
    Warning(String),
    Table(Vec<Vec<String>>),
    Advice(String),
    Command(String),
    Works(String),
    FallsShort(String),
}

impl Explanation {
    pub fn page(&self) -> Page {
        let sections = [
            (if self.is_waiting { "What blocks it" } else { "Note" }, self.blockers()),
            ("Who is ahead", self.those_ahead()),
            ("What it has reserved", self.reserved()),
            ("What it waits for", self.holders()),
            ("What would help", self.help()),
            ("What this leaves out", self.blind_spots()),
        ];
        let sections = sections.into_iter().filter(|(_, lines)| !lines.is_empty());
        let sections = sections.map(|(title, lines)| Section { title: title.into(), lines });
        Page { summary: self.summary.clone(), sections: sections.collect() }
    }

    fn blockers(&self) -> Vec<Line> {
        let mut lines = Vec::from_iter(match (&self.reason, self.message.as_deref().unwrap_or_default()) {
            (Some(reason), "") => Some(Line::Warning(reason.clone())),
            (Some(reason), message) => Some(Line::Warning(format!("{reason}: {message}"))),
            (None, _) if self.is_waiting && self.notes.is_empty() => {
                Some(Line::Text("The controller has given no reason yet. It does so after about a second.".into()))
            }
            (None, _) => None,
        });
        if !self.size.is_empty() {
            let needs = match self.together {
                _ if self.is_increase => format!("It needs {} more", self.size),
                0 | 1 => format!("It needs {}", self.size),
                count => format!("Its gang needs {count} × {} at once", self.size),
            };
            let queue = self.queue.as_ref().map(|queue| format!(" in queue {queue}")).unwrap_or_default();
            lines.push(Line::Text(format!("{needs}{queue}.")));
        }
        let limits = self.limits.iter().map(|limit| {
            let stated = |word: &str, amount: &Option<String>| amount.as_ref().map(|amount| format!("{word} {amount}"));
            let figures = [
                stated("guaranteed", &limit.guaranteed),
                stated("max", &limit.max),
                stated("← short by", &limit.over_by),
            ];
            let head = [format!("queue {}", limit.queue), limit.resource.clone(), format!("uses {}", limit.used)];
            head.into_iter().chain(figures.map(Option::unwrap_or_default)).collect()
        });
        lines.extend(table(limits, "limit"));
        lines.extend(self.notes.iter().cloned().map(Line::Text));
        lines
    }

    fn those_ahead(&self) -> Vec<Line> {
        let Some(ahead) = &self.ahead else { return Vec::new() };
        let total = ahead.iter().map(|one| one.count as usize).sum();
        let is_partial = !self.unseen_pending.is_empty();
        let scope = if is_partial { "of this namespace " } else { "" };
        let mut lines = vec![Line::Text(match total {
            0 if is_partial => "No one of this namespace.".into(),
            0 => "No one: it is first in its queue.".into(),
            _ => format!("{} {scope}in its queue, in this order:", counted(total, "container")),
        })];
        let rows = ahead.iter().map(|one| {
            let priority = if one.priority == 0 { String::new() } else { format!("priority {}", one.priority) };
            vec![one.namespace.clone(), one.name.clone(), format!("{} × {}", one.count, one.size), priority]
        });
        lines.extend(table(rows, "other"));
        if is_partial {
            let pending = &self.unseen_pending;
            lines
                .push(Line::Aside(format!("Other namespaces wait for {pending} in its queue, ahead of it or behind.")));
        }
        if !self.rivals.is_empty() {
            lines.push(Line::Text("Other queues wait too. The one with the lowest share is served first:".into()));
            let rows = self.rivals.iter().sorted_by_key(|rival| !rival.is_under_guarantee).map(|rival| {
                let standing = if rival.is_under_guarantee { "under its guarantee" } else { "" };
                vec![format!("queue {}", rival.queue), format!("wants {}", rival.pending), standing.into()]
            });
            lines.extend(table(rows, "queue"));
        }
        lines
    }

    fn reserved(&self) -> Vec<Line> {
        let rows = self.reservations.iter().map(|one| {
            let lacks = if one.lacks.is_empty() { "has the room".into() } else { format!("still lacks {}", one.lacks) };
            let moved = Some(one.handed_off_from.join(" → ")).filter(|from| !from.is_empty());
            let moved = moved.map(|from| format!("moved from {from}")).unwrap_or_default();
            vec![format!("node {}", one.node), format!("for {}", span(one.age_seconds)), lacks, moved]
        });
        let mut lines = table(rows, "node");
        if !lines.is_empty() && !self.is_increase {
            let bound = self.room_within_seconds.map(span);
            lines.extend(
                bound.map(|time| Line::Text(format!("Deadlines and grace periods free that room within {time}."))),
            );
            lines.push(Line::Aside("It starts on any other node that has room first.".into()));
        }
        lines
    }

    fn holders(&self) -> Vec<Line> {
        let mut lines = table(self.waits_for.iter().map(|holder| holder.cells(self.reservations.len() > 1)), "pod");
        if !lines.is_empty() {
            let place = if self.reservations.is_empty() { "in the queue" } else { "there" };
            lines.insert(0, Line::Text(format!("Enough of these pods {place} have to end:")));
        }
        if !self.unseen_held.is_empty() {
            lines.push(Line::Aside(format!("Pods that you may not read hold {}.", self.unseen_held)));
        }
        lines
    }

    fn help(&self) -> Vec<Line> {
        let mut lines = Vec::new();
        if !self.waits_for.is_empty() || !self.unseen_held.is_empty() {
            let will_end = |holder: &Holder| !matches!(holder.state, HolderState::Service | HolderState::Overdue);
            lines.push(Line::Advice(match self.waits_for.iter().any(will_end) || !self.unseen_held.is_empty() {
                true => "Wait for that work to end, or stop some of it.".into(),
                false => "Stop some of that work, which will not end by itself.".into(),
            }));
        }
        for remedy in &self.remedies {
            lines.push(Line::Advice(remedy.advice.clone()));
            lines.extend(remedy.commands.iter().cloned().map(Line::Command));
            lines.extend(remedy.trial.as_ref().map(|trial| match trial {
                Outcome::Starts { nodes } => Line::Works(format!("Tried: it starts at once, on {}.", some_of(nodes))),
                Outcome::Waits { evicts, .. } if !evicts.is_empty() => {
                    Line::FallsShort(format!("Tried: it then waits for the preemption of {}.", some_of(evicts)))
                }
                Outcome::Waits { message, .. } if message.is_empty() => {
                    Line::FallsShort("Tried: it still waits.".into())
                }
                Outcome::Waits { message, .. } => {
                    Line::FallsShort(format!("Tried: not enough by itself. Then {message}."))
                }
            }));
        }
        lines
    }

    fn blind_spots(&self) -> Vec<Line> {
        let mut lines = Vec::from_iter(
            (!self.unseen.is_empty()).then(|| format!("You may not read {}.", self.unseen.join("; nor "))),
        );
        if !lines.is_empty() && !self.remedies.is_empty() && self.remedies.iter().all(|remedy| remedy.trial.is_none()) {
            lines.push("So the remedies were not tried on the scheduler.".into());
        }
        lines.into_iter().map(Line::Aside).collect()
    }
}

impl Holder {
    fn cells(&self, names_node: bool) -> Vec<String> {
        let within = self.ends_within_seconds.map(span);
        let state = match (self.state, within) {
            (HolderState::Overdue, _) => "was told to stop; its kubelet has not confirmed it".into(),
            (HolderState::Service, _) => "runs until it is stopped".into(),
            (HolderState::Running, None) => "has no deadline".into(),
            (HolderState::Running, Some(time)) => format!("ends within {time}"),
            (HolderState::Vanished, time) => format!("is gone, and held for {}", time.as_deref().unwrap_or("a while")),
            (HolderState::Releasing, None) => "is stopping".into(),
            (HolderState::Releasing, Some(time)) => format!("is stopping, within {time}"),
        };
        let queue = self.queue.as_ref().map_or("another scheduler's".into(), |queue| format!("queue {queue}"));
        let clash = if self.clashes { "; must end, for its port or tag" } else { "" };
        let node = if names_node { format!("on {}", self.node) } else { String::new() };
        vec![format!("{}/{}", self.namespace, self.pod), node, self.size.to_string(), queue, format!("{state}{clash}")]
    }
}

/// Without the columns that are empty.
fn table(rows: impl ExactSizeIterator<Item = Vec<String>>, noun: &str) -> Vec<Line> {
    let (more, rows) = (rows.len().saturating_sub(LISTED), rows.take(LISTED).collect_vec());
    let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
    let trimmed = |row: &Vec<String>| {
        (0..row.len()).filter(|&column| is_used(column)).map(|column| row[column].clone()).collect()
    };
    let table = (!rows.is_empty()).then(|| Line::Table(rows.iter().map(trimmed).collect()));
    table
        .into_iter()
        .chain((more > 0).then(|| Line::Aside(format!("… and {}", counted(more, &format!("more {noun}"))))))
        .collect()
}

pub fn some_of(names: &[String]) -> String {
    let more = names.len().checked_sub(LISTED).filter(|&more| more > 0).map(|more| format!(" and {more} more"));
    names.iter().take(LISTED).join(", ") + &more.unwrap_or_default()
}

pub fn text(explanation: &Explanation) -> String {
    let Page { summary, sections } = explanation.page();
    let mut lines = vec![styled(BOLD, summary)];
    for section in sections {
        lines.push(format!("\n{}", styled(BOLD, section.title)));
        lines.extend(section.lines.into_iter().map(|line| match line {
            Line::Text(text) => format!("  {}", plain(text)),
            Line::Aside(text) => format!("  {}", styled(DIM, text)),
            Line::Warning(text) => format!("  {}", styled(WARNING, text)),
            Line::Table(rows) => {
                let rows = rows.iter().map(|row| row.iter().map(plain).collect());
                output::table(&[], rows).lines().map(|line| format!("    {line}")).join("\n")
            }
            Line::Advice(text) => format!("  • {}", plain(text)),
            Line::Command(text) => format!("      {}", plain(text)),
            Line::Works(text) => format!("    {}", styled(GOOD, text)),
            Line::FallsShort(text) => format!("    {}", styled(DIM, text)),
        }));
    }
    lines.join("\n")
}
