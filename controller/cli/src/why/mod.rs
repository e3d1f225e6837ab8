//! `why`: what blocks a request or a pod, who is ahead, what it has reserved, whom it waits for, and what would help.
//!
//! The reason is the controller's own, as published. `subject` finds what was asked about, `case` gathers the facts
//! around it from a ledger built of whatever the user may read, `remedies` proposes changes, `trial` runs each
//! through the real scheduler, and `sections` puts it all in words for the terminal and the dashboard.

mod case;
mod remedies;
mod sections;
mod subject;
#[cfg(test)]
mod tests;
mod trial;
pub mod waiting;

use anyhow::Result;
use k8s_openapi::api::core::v1::Namespace;
use kube::Api;
use serde::Serialize;
use serde_json::json;
use tallyard_crds::keys;
use tallyard_reconciler::{Survey, api::Kind};
use tallyard_scheduler::Time;

pub use self::subject::{counts, has_ended, is_owned_by};
use self::{case::Case, subject::Subject};
use crate::{
    amounts::Amounts,
    cluster::{self, Cluster},
    output::Output,
    snapshot::{Change, Mirror, Snapshot},
    target::Target,
};

#[derive(clap::Args)]
pub struct Arguments {
    /// A request, a pod or a Job: NAME, creq/NAME, pod/NAME or job/NAME [default: list all that waits]
    #[arg(value_name = "NAME")]
    target: Option<Target>,
    /// List what waits in every namespace
    #[arg(short = 'A', long, conflicts_with = "target")]
    all_namespaces: bool,
    #[command(flatten)]
    output: Output,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Explanation {
    /// As `creq/train`.
    subject: String,
    namespace: String,
    is_waiting: bool,
    summary: String,
    reason: Option<String>,
    message: Option<String>,
    /// The pod that the rest is about: of several that wait, the first in line.
    pod: Option<String>,
    /// The path of its queue.
    queue: Option<String>,
    /// Of one container, or of an increase.
    size: Amounts,
    is_increase: bool,
    /// How many must start together.
    together: usize,
    limits: Vec<Limit>,
    /// None if its place in line is not known.
    ahead: Option<Vec<Ahead>>,
    /// What waits in its queue in namespaces that could not be read.
    unseen_pending: Amounts,
    /// Other queues that wait for the same resources.
    rivals: Vec<Rival>,
    reservations: Vec<Reserved>,
    waits_for: Vec<Holder>,
    /// What pods that could not be read hold where it waits.
    unseen_held: Amounts,
    /// By when deadlines and grace periods alone make room on what it has reserved.
    room_within_seconds: Option<u64>,
    notes: Vec<String>,
    remedies: Vec<remedies::Remedy>,
    /// What the user may not read.
    unseen: Vec<String>,
}

/// Where a queue at or above its own stands in a resource that it needs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Limit {
    queue: String,
    resource: String,
    used: String,
    guaranteed: Option<String>,
    max: Option<String>,
    /// By how much it would pass the max.
    over_by: Option<String>,
}

#[derive(Serialize)]
struct Ahead {
    namespace: String,
    name: String,
    count: u32,
    size: Amounts,
    priority: i32,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Rival {
    queue: String,
    pending: Amounts,
    is_under_guarantee: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Reserved {
    node: String,
    lacks: Amounts,
    age_seconds: u64,
    handed_off_from: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Holder {
    namespace: String,
    pod: String,
    node: String,
    /// None for another scheduler's pod.
    queue: Option<String>,
    size: Amounts,
    state: HolderState,
    ends_within_seconds: Option<u64>,
    /// It has a port or a tag that rules the ask out, so it must end whatever room there is.
    clashes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
enum HolderState {
    Releasing,
    /// Its object is gone, and its hold runs.
    Vanished,
    Running,
    /// It is restarted whenever it ends.
    Service,
    Overdue,
}

pub async fn run(cluster: &Cluster, arguments: Arguments) -> Result<()> {
    let Some(target) = &arguments.target else {
        return waiting::run(cluster, arguments.all_namespaces, arguments.output).await;
    };
    let (mirror, is_controller_running) = open(cluster).await?;
    let mut explanation = explain(&mirror.snapshot, &cluster.namespace, target, is_controller_running, cluster::now())?;
    // A command that is pasted must go to the cluster that it was worked out for.
    explanation
        .remedies
        .iter_mut()
        .flat_map(|remedy| &mut remedy.commands)
        .for_each(|command| *command += &cluster.flags);
    arguments.output.print(&explanation, sections::text)
}

/// All that the user may read, and whether a controller runs, if that can be told.
pub async fn open(cluster: &Cluster) -> Result<(Mirror, Option<bool>)> {
    let controller = cluster.controller().await.ok();
    let namespace = controller.iter().flatten().next().map(|controller| controller.namespace.as_str());
    let mut mirror = Mirror::of_everything(cluster, namespace).await?;
    if mirror.snapshot.forbidden.contains_key(&Kind::Namespace) {
        // The roles `view` and `edit` allow this, though not a list. Its label names the default queue.
        let own =
            Api::<Namespace>::all(cluster.client.clone()).get(&cluster.namespace).await.ok().map(|own| json!(own));
        if let Some(own) = own.or_else(|| inferred_namespace(&mirror.snapshot, &cluster.namespace)) {
            mirror.snapshot.apply(Kind::Namespace, Change::Seen(Kind::Namespace.parse(own)?));
        }
    }
    Ok((mirror, controller.map(|found| found.is_some_and(|controller| controller.is_running))))
}

/// A request that names no queue shows its namespace's.
fn inferred_namespace(snapshot: &Snapshot, name: &str) -> Option<serde_json::Value> {
    let follows = |request: &&tallyard_reconciler::api::Request| {
        request.metadata.namespace == name && request.spec.0.as_ref().is_ok_and(|spec| spec.queue.is_none())
    };
    let status =
        snapshot.requests().filter(follows).flat_map(|request| &request.status.0).find(|one| !one.queue.is_empty())?;
    Some(json!({"metadata": {"name": name, "labels": {keys::QUEUE: status.queue}}}))
}

pub fn explain(
    snapshot: &Snapshot,
    namespace: &str,
    target: &Target,
    is_controller_running: Option<bool>,
    now: Time,
) -> Result<Explanation> {
    let subject = Subject::find(snapshot, namespace, target)?;
    let mut explanation = subject.outline(now);
    if !explanation.is_waiting {
        return Ok(explanation);
    }
    explanation.unseen = snapshot.unseen();
    explanation.unseen.extend(is_controller_running.is_none().then(|| "whether the controller runs".into()));
    let mut survey = Survey::new(snapshot.all().cloned(), now);
    let case = Case::gather(snapshot, &survey, &subject, &mut explanation, now);
    let mut proposals = case.as_ref().map(|case| case.proposals(&survey, &explanation)).unwrap_or_default();

    // A ledger that lacks anyone's pods or any node would give wrong answers, so nothing is tried on one.
    let sees_all = snapshot.forbidden.keys().all(|&kind| kind == Kind::Brake);
    if let Some(lead) = subject.waiting.first().filter(|_| sees_all).map(|pod| pod.metadata.uid) {
        let lead = case.as_ref().map_or(lead, |case| case.lead.metadata.uid);
        let baseline = trial::play(&mut survey, lead);
        // The brake may be one that this user cannot read, and then the trial has run without it.
        if explanation.take_in(baseline, is_controller_running) && explanation.reason.as_deref() != Some("Paused") {
            proposals.clear();
        }
        trial::try_all(snapshot, &mut proposals, lead, now);
    }
    if is_controller_running == Some(false) {
        explanation
            .notes
            .insert(0, "No controller holds the Lease, so nothing is placed and status may be old.".into());
        explanation.remedies.push(remedies::start_the_controller());
    }
    explanation.remedies.extend(remedies::for_reason(snapshot, &explanation, &subject));
    explanation.remedies.extend(proposals.into_iter().filter_map(remedies::Proposal::into_remedy));
    Ok(explanation)
}

impl Explanation {
    /// Adds what the scheduler makes of things as they are. Returns whether nothing is in the way any more.
    fn take_in(&mut self, baseline: trial::Outcome, is_controller_running: Option<bool>) -> bool {
        match baseline {
            trial::Outcome::Starts { nodes } => {
                let delay = match is_controller_running {
                    Some(false) => "once a controller runs",
                    _ => "as soon as the controller gets to it, unless the reason above still holds",
                };
                self.notes.push(format!("The ledger has room for it on {}, so it starts {delay}.", nodes.join(", ")));
                return true;
            }
            trial::Outcome::Waits { reason, message, evicts } => {
                if self.reason.is_none() && !reason.is_empty() {
                    // The reservation that the trial went on to make has not been made.
                    self.message = message.split("; it has reserved").next().map(String::from);
                    self.reason = Some(reason);
                }
                if !evicts.is_empty() {
                    self.notes.push(format!(
                        "Its queue is under its guarantee. Once it has waited out the preemption delay, as things \
                         stand, room is made by evicting {}.",
                        sections::some_of(&evicts)
                    ));
                }
            }
        }
        false
    }
}
