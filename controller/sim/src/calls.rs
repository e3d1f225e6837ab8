//! The way of a write from a replica to the API server and back, and all that can go wrong on it.

use std::rc::Rc;

use tallyard_reconciler::api::{Action, Kind, Outcome, Write};

use crate::{
    Cluster, Milliseconds, SECOND,
    check::Heard,
    cluster::{Step, trace},
    counters::{Fault, Path},
    replicas::Input,
};

/// The operator's deadlines. No write lands after its own.
pub(crate) const WRITE_DEADLINE: Milliseconds = 4 * SECOND;
const LONG_DEADLINE: Milliseconds = 30 * SECOND;
const USUAL_LATENCY: Milliseconds = 25;
// How long the reconciler may wait after a write has failed, found nothing, or was forbidden.
const FIRST_BACKOFF: Milliseconds = 50;
const LONGEST_BACKOFF: Milliseconds = 15 * SECOND;
const WATCH_PATIENCE: Milliseconds = 5 * SECOND;
const LONGEST_BAR: Milliseconds = 60 * SECOND;

type Saboteur = Box<dyn FnMut(&Write) -> Option<Fault>>;

#[derive(Default)]
pub(crate) struct Network {
    saboteur: Option<Saboteur>,
    pub in_flight: usize,
    /// Since the last lull.
    pub failures: u32,
}

pub(crate) struct Call {
    pub replica: usize,
    pub write: Rc<Write>,
    /// How far its replica's watches had come when it decided on this.
    pub heard: Heard,
    is_answered: bool,
    crashes: bool,
}

impl Cluster {
    /// From now on, each of the controller's writes meets the fault that `saboteur` names for it.
    pub fn sabotage_writes(&mut self, saboteur: impl FnMut(&Write) -> Option<Fault> + 'static) {
        self.network.saboteur = Some(Box::new(saboteur));
    }

    pub(crate) fn make_call(&mut self, replica: usize, write: Write) {
        let Some(heard) = self.replicas.get_mut(replica).map(|replica| replica.knowledge.send(&write)) else { return };
        let write = Rc::new(write);
        let fault = self.network.saboteur.as_mut().and_then(|saboteur| saboteur(&write));
        trace!(
            self,
            "replica {replica} sends {} {}",
            describe(&write),
            fault.map_or("".into(), |one| format!("{one:?}"))
        );
        self.counters.reach(Path::Write);
        fault.into_iter().for_each(|fault| self.counters.meet(fault));

        let may_be_late =
            matches!(write.action, Action::Read | Action::Create | Action::Report | Action::ReplaceStatus);
        let deadline = if may_be_late { LONG_DEADLINE } else { WRITE_DEADLINE };
        let (soon, late) = (self.within(1..USUAL_LATENCY), self.within(USUAL_LATENCY..deadline));
        let refused = |code, message: &str| Outcome::Refused { code, message: message.into() };
        // When its copies land, and what the replica is told instead of the first one's answer.
        let (landings, told) = match fault {
            Some(Fault::WriteAppliedUnanswered) => (vec![soon], Some((late, Outcome::Unanswered))),
            Some(Fault::WriteLost) => (vec![], Some((late, Outcome::Unanswered))),
            Some(Fault::WriteDelayed) => (vec![late], None),
            Some(Fault::WriteLandsAfterItsError) => (vec![late], Some((soon, Outcome::Unanswered))),
            Some(Fault::WriteDuplicated) => (vec![soon, late], None),
            Some(Fault::WriteThrottled) => (vec![], Some((soon, refused(429, "too many requests")))),
            Some(Fault::WriteForbidden) => (vec![], Some((soon, refused(403, "a webhook denied it")))),
            _ => (vec![soon], None),
        };
        for (copy, delay) in landings.into_iter().enumerate() {
            let (is_answered, crashes) = (copy == 0 && told.is_none(), fault == Some(Fault::CrashAfterWrite));
            self.network.in_flight += 1;
            self.after(
                delay,
                Step::Land(Box::new(Call {
                    replica,
                    write: write.clone(),
                    heard: heard.clone(),
                    is_answered,
                    crashes,
                })),
            );
        }
        if let Some((delay, outcome)) = told {
            self.answer(replica, &write, delay, outcome);
        }
    }

    pub(crate) fn land(&mut self, call: Call) {
        self.network.in_flight -= 1;
        let Write { target, action, body, .. } = &*call.write;
        let pod = self.server.get(target).filter(|_| target.kind == Kind::Pod).cloned();
        let outcome = self.server.call(target, *action, body);
        match &outcome {
            Outcome::Refused { code, .. } => trace!(self, "  {} is refused with {code}", describe(&call.write)),
            _ => trace!(self, "  {} lands", describe(&call.write)),
        }
        self.spread_changes();
        self.note_activity();
        if let (Action::Create, Outcome::Done(_), Some(created)) = (action, &outcome, self.server.get(target))
            && let Some(pod) = self.pods.get_mut(&created.object.meta().uid)
        {
            pod.notes.is_stray = !call.is_answered;
        }
        if let (Some(before), Outcome::Done(_)) = (pod, &outcome) {
            self.check_pod_write(&call, &before);
            if *action != Action::PatchStatus {
                self.strike_near(&target.name);
            }
        }
        self.counters.add(Path::EvictionRefusedByBudget, matches!(outcome, Outcome::Refused { code: 429, .. }).into());
        if call.crashes && self.replicas.serving().contains(&call.replica) {
            self.crash(call.replica);
            self.replace_replica();
        } else if call.is_answered {
            let delay = self.within(1..USUAL_LATENCY);
            self.answer(call.replica, &call.write, delay, outcome);
        }
    }

    fn answer(&mut self, replica: usize, write: &Rc<Write>, delay: Milliseconds, outcome: Outcome) {
        let backoff = (FIRST_BACKOFF << self.network.failures.min(10)).min(LONGEST_BACKOFF);
        match outcome {
            Outcome::Done(_) => {}
            Outcome::Refused { code: 403, .. } => self.distrust_lulls_for(delay + LONGEST_BAR),
            Outcome::Refused { code: 404, .. } => self.distrust_lulls_for(delay + backoff.max(WATCH_PATIENCE)),
            _ => self.distrust_lulls_for(delay + backoff),
        }
        self.network.failures += u32::from(!matches!(outcome, Outcome::Done(_)));
        self.send(replica, delay, Input::Answer(write.clone(), outcome));
    }
}

fn describe(Write { id, action, target, .. }: &Write) -> String {
    format!("{id:?} {action:?} {:?} {}", target.kind, target.name)
}
