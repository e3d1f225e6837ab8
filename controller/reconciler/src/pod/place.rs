//! A pod's place in the ledger: an ask while it waits, an allocation once it has a node, and none after its end.

use std::time::Duration;

use tallyard_scheduler::{
    Arrival, Ask, ContainerId, Life, NodeAffinity, NodeTerm, Preference, Shape, Test, Text, Time,
};

use super::{Place, Pod, holds::USUAL_LIMIT};
use crate::{Measure, Reconciler, api::Uid, events::Severity, outbox::Subject, reasons::Reason};

/// How long past its grace period a pod may take to end before it is reported, and no one waits for it.
const OVERDUE_AFTER: Duration = Duration::from_secs(30);

/// More than a pod's own preferences can add up to in practice.
const AVOIDANCE_WEIGHT: u32 = 10_000;

impl Reconciler {
    pub(super) fn note_end(&mut self, uid: Uid) {
        let pod = &self.pods[uid];
        if matches!(pod.place, Place::Bound(_)) && !pod.facts.is_assumed_released {
            if pod.facts.end.is_some_and(|end| end.is_assumed) {
                self.report_assumed_release(uid, "its node is gone or out of service");
            } else if let Some(deleted) = pod.facts.deleted.filter(|_| pod.facts.is_ours) {
                self.measure(Measure::Released(self.now.since(deleted)));
            }
        }
        self.unplace(uid);
    }

    pub(super) fn keep_bound(&mut self, uid: Uid, node: &Text) {
        let Ok(ask) = self.ask_of(uid) else { return };
        let (ledger, pod) = (self.scheduler.ledger(), &self.pods[uid]);
        let is_here = |id: &ContainerId| ledger[*id].allocation().is_some_and(|held| ledger[held.node].name == *node);
        let id = match pod.place.container().filter(is_here) {
            Some(id) => {
                // Nothing of an ask's place in line matters once it is bound, and an update would wake others.
                let old = &ledger[id].ask;
                if (&old.shape, &old.labels, account(old)) != (&ask.shape, &ask.labels, account(&ask)) {
                    self.scheduler.update(id, ask, self.now);
                }
                id
            }
            None => {
                let since = pod.facts.started.unwrap_or(self.now);
                self.unplace(uid);
                self.scheduler.observe(ask, node, since)
            }
        };
        self.pods.uids.insert(id, uid);
        self.pods[uid].place = Place::Bound(id);
        self.pods[uid].hindrance = None;
        if let Some(life) = self.life(uid, id, node) {
            self.scheduler.set_life(id, life);
        }
        self.refresh_resize(uid, id);
    }

    /// None for a pod that has not been told to stop.
    fn life(&mut self, uid: Uid, id: ContainerId, node: &Text) -> Option<Life> {
        let (pod, standing) = (&self.pods[uid], self.nodes.standing(node));
        let due = match &pod.hold {
            Some(hold) => hold.until,
            None => Some(pod.facts.deleted? + pod.facts.grace),
        };
        // The process of a long hold may be gone already, so it is reported and not waited for.
        let is_far = |due: Time| pod.hold.is_some() && due.since(self.now) > USUAL_LIMIT;
        let why = match due.filter(|_| !standing.is_silent) {
            Some(due) if is_far(due) => {
                self.agenda.add_at(Subject::Pod(uid), self.now + (due.since(self.now) - USUAL_LIMIT));
                format!("its object is gone, and it stays charged on node {node} for all of its long grace period")
            }
            Some(due) if self.now < due + OVERDUE_AFTER => {
                self.agenda.add_at(Subject::Pod(uid), due + OVERDUE_AFTER);
                return Some(Life::Releasing { due });
            }
            _ => format!("it has overstayed its grace period on node {node}, and stays charged until it ends"),
        };
        if standing.is_ready && self.scheduler.ledger()[id].life() != Some(Life::Overdue) {
            self.report(uid, Severity::Warning, "ReleaseOverdue", &why);
        }
        Some(Life::Overdue)
    }

    pub(super) fn keep_asking(&mut self, uid: Uid) {
        let pod = &self.pods[uid];
        if self.now < pod.barred_until {
            self.agenda.add_at(Subject::Pod(uid), pod.barred_until);
            return self.unplace(uid);
        }
        if !self.is_active() || !pod.is_unbound() || pod.facts.is_gated || pod.stop.is_some() || !self.is_wanted(uid) {
            return self.unplace(uid);
        }
        if self.binding_stands(uid) {
            return;
        }
        let ask = self.ask_of(uid);
        self.pods[uid].hindrance = ask.as_ref().err().cloned().map(Box::new);
        match (ask, &self.pods[uid].place) {
            (Ok(ask), &Place::Asking(id)) => self.scheduler.update(id, ask, self.now),
            (Ok(ask), _) => {
                self.unplace(uid);
                let id = self.scheduler.ask(ask, self.now);
                self.pods.uids.insert(id, uid);
                self.pods[uid].place = Place::Asking(id);
            }
            (Err(_), _) => self.unplace(uid),
        }
    }

    /// A pod that has a node always has an ask.
    fn ask_of(&mut self, uid: Uid) -> Result<Ask, Reason> {
        let tenant = self.tenant(uid);
        let pod @ Pod { facts, .. } = &self.pods[uid];
        if facts.node.is_none() {
            facts.unsupported.map_or(Ok(()), |message| Err(Reason::new("Unsupported", message)))?;
            facts.min_count().map_err(|message| Reason::new("InvalidLabel", message))?;
        }
        let shape = if facts.claims.is_empty() {
            facts.shape.clone()
        } else {
            let storage = self.volumes.storage(uid, facts).map_err(|message| Reason::new("VolumeNotReady", message))?;
            self.scheduler.shape(Shape { storage, ..Shape::clone(&facts.shape) })
        };
        let mut ask = Ask {
            shape,
            namespace: facts.namespace.clone(),
            labels: facts.labels.clone(),
            tenant,
            priority: facts.priority,
            arrival: Arrival { time: facts.created, sequence: pod.sequence },
            // Objects are stamped with the second before, and the delay is never cut short.
            preempts_since: facts.preempts.then(|| pod.first_seen.min(facts.created + Duration::from_secs(1))),
            kind: tallyard_scheduler::Kind::Container,
        };
        self.adapt_to_request(uid, &mut ask);
        let pod = &self.pods[uid];
        ask.preempts_since = ask.preempts_since.map(|since| since.max(pod.gated_until));
        let avoided = [&pod.refusing_nodes, self.nodes_refusing_request(uid)].concat();
        if pod.facts.node.is_none() && !avoided.is_empty() {
            let others = NodeAffinity(vec![NodeTerm { name: vec![Test::NotIn(avoided)], ..NodeTerm::default() }]);
            let mut shape = Shape::clone(&ask.shape);
            shape.preferences.push(Preference::Node(others, AVOIDANCE_WEIGHT));
            ask.shape = self.scheduler.shape(shape);
        }
        Ok(ask)
    }
}

/// Where an ask is charged. The name of its queue and the path that the Binding recorded mean the same.
fn account(ask: &Ask) -> Option<(Option<&str>, &Text, bool, Option<&Text>)> {
    let tenant = ask.tenant.as_ref()?;
    Some((
        tenant.queue.rsplit('/').next(),
        &tenant.application,
        tenant.driver,
        tenant.gang.as_ref().map(|gang| &gang.name),
    ))
}
