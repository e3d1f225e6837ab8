//! Tries a remedy: edits a copy of the cluster's objects, and lets the real scheduler decide on them.

use itertools::Itertools;
use serde::Serialize;
use tallyard_reconciler::{
    Survey,
    api::{Object, Uid},
};
use tallyard_scheduler::{Decision, Time};

use super::remedies::Proposal;
use crate::snapshot::Snapshot;

/// Turns each object into what stands in its place: itself, changed or not, and any new ones.
pub type Edit = Box<dyn Fn(Object, &mut Vec<Object>) + Send + Sync>;

#[derive(Debug, PartialEq, Serialize)]
#[serde(tag = "result")]
pub enum Outcome {
    Starts {
        nodes: Vec<String>,
    },
    Waits {
        reason: String,
        message: String,
        /// The pods that preemption would evict for it.
        #[serde(skip_serializing_if = "Vec::is_empty")]
        evicts: Vec<String>,
    },
}

/// Each trial builds a ledger of its own, so they run side by side.
pub fn try_all(snapshot: &Snapshot, proposals: &mut [Proposal], pod: Uid, now: Time) {
    std::thread::scope(|scope| {
        for Proposal { edit, remedy, .. } in proposals {
            let Some(edit) = edit else { continue };
            scope.spawn(move || {
                let objects = snapshot.all().flat_map(|object| {
                    let mut edited = Vec::new();
                    edit(object.clone(), &mut edited);
                    edited
                });
                remedy.trial = Some(play(&mut Survey::new(objects, now), pod));
            });
        }
    });
}

pub fn play(survey: &mut Survey, pod: Uid) -> Outcome {
    // An increase's ask is gone once it is granted, so its container is noted first.
    let subject = survey.ask_of(pod).map(|ask| survey.reconciler().scheduler().subject_of(ask));
    let decisions = survey.play_on();
    let scheduler = survey.reconciler().scheduler();
    let ledger = scheduler.ledger();
    let gang = |id| {
        let ask = &ledger.container(id)?.ask;
        Some((&ask.namespace, ask.tenant.as_ref()?.gang.as_ref()?))
    };
    let is_ours = |id| {
        Some(scheduler.subject_of(id)) == subject || gang(id).is_some_and(|its| Some(its) == subject.and_then(gang))
    };
    let started = decisions.iter().filter_map(|decision| match *decision {
        Decision::Allocated(id) | Decision::Granted(id) if is_ours(id) => Some(id),
        _ => None,
    });
    if started.clone().any(|id| Some(id) == subject) {
        let nodes = started.filter_map(|id| Some(ledger[ledger.container(id)?.state.node()?].name.to_string()));
        return Outcome::Starts { nodes: nodes.sorted().dedup().collect() };
    }
    let victims = decisions.iter().filter_map(|decision| match *decision {
        Decision::Evict { victim, claimant } if is_ours(claimant) => survey.pod_of(victim),
        _ => None,
    });
    let evicts = victims.map(|(_, namespace, name)| format!("{namespace}/{name}")).collect();
    let (reason, message) = survey.reason_of(pod).unwrap_or_default();
    Outcome::Waits { reason: reason.into(), message, evicts }
}
