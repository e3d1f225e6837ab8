//! `check`: builds the ledger afresh from the pods and holds, and compares it with the published status.
//!
//! Status is written a moment after the pods change, so a difference counts only once it has stood still for a while.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use serde::Serialize;
use tallyard_crds::quantity::Quantity;
use tallyard_feed::Source;
use tallyard_reconciler::{Survey, api::Kind};
use tallyard_scheduler::Time;

use crate::{
    amounts::{Amounts, counted, seconds},
    cluster::{self, Cluster},
    nodes,
    output::{self, Output, plain},
    queues,
    snapshot::{Mirror, Snapshot},
};

const LOOK_INTERVAL: Duration = Duration::from_millis(500);
/// A figure that differs by ever-changing amounts is followed for this many times the settling time.
const PATIENCE: u32 = 4;

#[derive(clap::Args)]
pub struct Arguments {
    /// How long a difference must stay the same to count
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = seconds)]
    settle: u32,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Report {
    queues: usize,
    nodes: usize,
    pods: usize,
    holds: usize,
    /// How many figures differed at first, and then agreed.
    caught_up: usize,
    differences: Vec<Difference>,
    /// Figures that never agreed, and never stood still.
    unsettled: Vec<Difference>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
struct Figure {
    object: String,
    figure: &'static str,
    resource: String,
}

#[derive(Debug, Serialize)]
struct Difference {
    #[serde(flatten)]
    figure: Figure,
    published: Quantity,
    computed: Quantity,
}

/// As published and as computed.
type Differences = BTreeMap<Figure, (u128, u128)>;

/// The figures that have differed at every look, each with the time since when its gap has been the same.
struct Suspects(BTreeMap<Figure, ((u128, u128), Duration)>);

pub async fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    let kinds =
        [Kind::Pod, Kind::Node, Kind::Namespace, Kind::Queue, Kind::LedgerNode, Kind::Request, Kind::Reservation];
    let mut mirror = Mirror::open(cluster, kinds.map(Source::of)).await?;
    let (settle, start) = (Duration::from_secs(arguments.settle.into()), Instant::now());
    let mut suspects = Suspects::new(differences(&mirror.snapshot, cluster::now()));
    let at_first = suspects.0.len();
    if at_first > 0 {
        output::note(format_args!("Watching whether the status catches up in {}", counted(at_first, "figure")));
    }
    let mut looked = Duration::ZERO;
    while !suspects.are_decided(looked, settle) {
        mirror.follow(LOOK_INTERVAL).await?;
        looked = start.elapsed();
        suspects.look(&differences(&mirror.snapshot, cluster::now()), looked);
    }
    let (snapshot, caught_up) = (&mirror.snapshot, at_first - suspects.0.len());
    let (differences, unsettled) = suspects.into_lasting_and_unsettled(looked, settle);
    let report = Report {
        queues: snapshot.queues().count(),
        nodes: snapshot.core_nodes().count(),
        pods: snapshot.pods().filter(|pod| !pod.spec.node_name.is_empty() && !crate::why::has_ended(pod)).count(),
        holds: snapshot.nodes().flat_map(|node| &node.status.0).map(|status| status.unconfirmed_releases.len()).sum(),
        caught_up,
        differences,
        unsettled,
    };
    arguments.output.print(&report, text)?;
    if !report.differences.is_empty() {
        let is_down = cluster.controller().await.is_ok_and(|found| !found.is_some_and(|one| one.is_running));
        let hint = if is_down { "; no controller is running" } else { "" };
        bail!("the status is wrong in {}{hint}", counted(report.differences.len(), "figure"));
    }
    ensure!(report.unsettled.is_empty(), "cannot tell: some figures never stood still; try a longer --settle");
    Ok(())
}

impl Suspects {
    fn new(differences: Differences) -> Self {
        Self(differences.into_iter().map(|(figure, amounts)| (figure, (amounts, Duration::ZERO))).collect())
    }

    fn look(&mut self, differences: &Differences, now: Duration) {
        self.0.retain(|figure, (old, since)| {
            let Some(&new) = differences.get(figure) else { return false };
            if old.0 + new.1 != new.0 + old.1 {
                *since = now;
            }
            *old = new;
            true
        });
    }

    fn are_decided(&self, now: Duration, settle: Duration) -> bool {
        now >= settle * PATIENCE || self.0.values().all(|&(_, since)| now >= since + settle)
    }

    fn into_lasting_and_unsettled(self, now: Duration, settle: Duration) -> (Vec<Difference>, Vec<Difference>) {
        self.0.into_iter().partition_map(|(figure, ((published, computed), since))| {
            let [published, computed] = [published, computed].map(|amount| Quantity::of(&figure.resource, amount));
            let difference = Difference { figure, published, computed };
            if now >= since + settle {
                itertools::Either::Left(difference)
            } else {
                itertools::Either::Right(difference)
            }
        })
    }
}

fn differences(snapshot: &Snapshot, now: Time) -> Differences {
    // Only what has a node is charged. Reservations are summed from their objects, which is all that stores them.
    let objects = snapshot.all().filter(|object| match object {
        tallyard_reconciler::api::Object::Pod(pod) => !pod.spec.node_name.is_empty(),
        other => other.kind() != Kind::Reservation,
    });
    let survey = Survey::new(objects.cloned(), now);
    let (ledger, names) = (survey.reconciler().scheduler().ledger(), survey.reconciler().names());
    let mut reserved: BTreeMap<String, Amounts> = BTreeMap::new();
    for spec in snapshot.reservations().flat_map(|reservation| &reservation.spec.0) {
        let queues = ledger.queue_id(&spec.queue).into_iter().flat_map(|leaf| ledger.lineage(leaf));
        for object in queues.map(|(_, queue)| format!("tq/{}", queue.name)).chain([format!("tnode/{}", spec.node_name)])
        {
            let sum = reserved.entry(object).or_default();
            *sum = Amounts::of(&spec.resources).plus(sum);
        }
    }

    let mut found = Differences::new();
    let mut compare = |object: &str, figure: &'static str, published: &Amounts, computed: &Amounts| {
        for resource in published.0.keys().merge(computed.0.keys()).dedup() {
            let amounts = (published.get(resource), computed.get(resource));
            if amounts.0 != amounts.1 {
                found.insert(Figure { object: object.into(), figure, resource: resource.clone() }, amounts);
            }
        }
    };
    for row in queues::tree(snapshot) {
        let (object, usage) = (format!("tq/{}", row.name), ledger.queue(&row.name).map(|queue| &queue.usage));
        let (usage, reserved) = (usage.cloned().unwrap_or_default(), reserved.remove(&object).unwrap_or_default());
        let used = Amounts::named(names, &usage.used).plus(&reserved);
        compare(&object, "used", &row.used.without_pods(), &used.without_pods());
        compare(
            &object,
            "releasing",
            &row.releasing.without_pods(),
            &Amounts::named(names, &usage.releasing).without_pods(),
        );
        compare(&object, "reserved", &row.reserved.without_pods(), &reserved);
    }
    let mut rows: BTreeMap<_, _> =
        snapshot.nodes().map(|node| (node.metadata.name.as_str(), nodes::Row::of(node))).collect();
    for (_, node) in ledger.nodes() {
        let (object, row) = (format!("tnode/{}", node.name), rows.remove(&*node.name).unwrap_or_default());
        compare(&object, "capacity", &row.capacity, &Amounts::named(names, &node.spec.capacity));
        compare(&object, "allocated", &row.allocated, &Amounts::named(names, &node.allocated));
        compare(&object, "releasing", &row.releasing, &Amounts::named(names, &node.releasing));
        compare(&object, "reserved", &row.reserved.without_pods(), &reserved.remove(&object).unwrap_or_default());
    }
    found
}

fn text(report: &Report) -> String {
    let [queues, nodes, pods, holds] =
        [(report.queues, "queue"), (report.nodes, "node"), (report.pods, "pod"), (report.holds, "hold")]
            .map(|(count, noun)| counted(count, noun));
    if report.differences.is_empty() && report.unsettled.is_empty() {
        let late = Some(report.caught_up).filter(|&count| count > 0);
        let late = late.map(|count| format!(" It was a moment behind in {}.", counted(count, "figure")));
        return format!(
            "The status of {queues} and {nodes} agrees with {pods} and {holds}.{}",
            late.unwrap_or_default()
        );
    }
    let all = report
        .differences
        .iter()
        .map(|one| (one, "lasting"))
        .chain(report.unsettled.iter().map(|one| (one, "changing")));
    let rows = all.map(|(Difference { figure, published, computed }, kind)| {
        [&figure.object, figure.figure, &figure.resource, &published.0, &computed.0, kind].map(plain).to_vec()
    });
    output::table(&["OBJECT", "FIGURE", "RESOURCE", "PUBLISHED", "COMPUTED", "DIFFERENCE"], rows)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_gap_that_stands_still_is_lasting() {
        let figure = Figure { object: "tq/ml".into(), figure: "used", resource: "cpu".into() };
        type Readings = fn(u128) -> (u128, u128);
        let cases: [(&str, Readings, _); 4] = [
            ("a second behind", |second| (if second < 2 { 0 } else { 5 }, 5), (0, 0)),
            ("a leak", |_| (7, 5), (1, 0)),
            ("a leak on a busy cluster", |second| (second + 2, second), (1, 0)),
            ("ever further behind", |second| (0, second + 1), (0, 1)),
        ];
        for (name, readings, expected) in cases {
            let at = |now: Duration| {
                Some((figure.clone(), readings(now.as_secs().into())))
                    .into_iter()
                    .filter(|(_, both)| both.0 != both.1)
                    .collect()
            };
            let (mut now, settle) = (Duration::ZERO, Duration::from_secs(10));
            let mut suspects = Suspects::new(at(now));
            while !suspects.are_decided(now, settle) {
                now += Duration::from_secs(1);
                suspects.look(&at(now), now);
            }
            let (lasting, unsettled) = suspects.into_lasting_and_unsettled(now, settle);
            assert_eq!((lasting.len(), unsettled.len()), expected, "{name}");
        }
    }
}
