//! Whose a pod is: its queue, application, role and gang, from its labels and their defaults.

use rustc_hash::FxHashMap;
use tallyard_crds::{keys, request::MAX_MIN_COUNT};
use tallyard_scheduler::{Gang, Map, Set, Tenant, Text};

use super::{end::Exit, facts::Facts};
use crate::{Reconciler, api::Uid, outbox::Subject};

const APPLICATION_LABELS: [&str; 4] =
    [keys::APPLICATION, "spark-app-selector", "jobset.sigs.k8s.io/jobset-name", "ray.io/cluster"];
const DRIVER_LABELS: [(&str, &str); 3] =
    [(keys::ROLE, "driver"), ("spark-role", "driver"), ("ray.io/node-type", "head")];

/// By namespace and name. Applications of one pod are left out.
#[derive(Default)]
pub(crate) struct Applications(FxHashMap<(Text, Text), Application>);

#[derive(Default)]
struct Application {
    /// The pods that name a queue. The first names it for those that do not.
    naming: Map<Uid, Text>,
    /// The unbound pods that name none.
    following: Set<Uid>,
    /// Gang members that have succeeded.
    succeeded: u32,
}

impl Facts {
    fn label(&self, key: &str) -> Option<&Text> {
        self.labels.get(key).filter(|value| !value.is_empty())
    }

    /// None for a pod that stands alone.
    fn application(&self) -> Option<&Text> {
        APPLICATION_LABELS.iter().find_map(|key| self.label(key)).or(self.owner.as_ref())
    }

    /// The error is for the pod's owner.
    pub fn min_count(&self) -> Result<u32, String> {
        let Some(stated) = self.label(keys::MIN_COUNT) else { return Ok(1) };
        let count = stated.parse().ok().filter(|count| (1..=MAX_MIN_COUNT).contains(count));
        count.ok_or_else(|| {
            format!("the label {} is {stated:?}, not a number from 1 to {MAX_MIN_COUNT}", keys::MIN_COUNT)
        })
    }

    /// What its application needs to know of it. The queue is None for a pod that follows the application's.
    fn part(&self) -> Option<Part> {
        let application = self.application().filter(|_| self.is_ours)?;
        let queue = self.label(keys::QUEUE).filter(|_| self.end.is_none()).cloned();
        let is_member = self.membership.is_none() && self.min_count().is_ok_and(|count| count > 1);
        Some(Part {
            key: (self.namespace.clone(), application.clone()),
            follows: queue.is_none() && self.node.is_none(),
            queue,
            has_succeeded: is_member
                && self.end.is_some_and(|end| end.exit == Exit::Succeeded && end.is_older_than_deletion),
        })
    }
}

#[derive(PartialEq)]
struct Part {
    key: (Text, Text),
    queue: Option<Text>,
    follows: bool,
    has_succeeded: bool,
}

impl Reconciler {
    /// None for another scheduler's pod, and for one whose queue has been refunded.
    pub(super) fn tenant(&mut self, uid: Uid) -> Option<Tenant> {
        let facts = &self.pods[uid].facts;
        if !facts.is_ours || facts.is_assumed_released {
            return None;
        }
        let application = facts.application().cloned().unwrap_or_else(|| uid.to_string().into());
        let charged = facts.charged_to.as_ref().filter(|_| facts.node.is_some());
        let queue = charged.or_else(|| facts.label(keys::QUEUE)).or_else(|| {
            let fellows = self.pods.applications.0.get(&(facts.namespace.clone(), application.clone()))?;
            fellows.naming.first().map(|(_, queue)| queue)
        });
        let minimum = facts.min_count().unwrap_or(1);
        Some(Tenant {
            queue: queue.cloned().unwrap_or_else(|| self.queues.default_for(&facts.namespace, &mut self.names)),
            gang: (minimum > 1).then(|| Gang { name: application.clone(), minimum }),
            application,
            started: false,
            driver: DRIVER_LABELS.iter().any(|&(key, role)| facts.label(key).is_some_and(|value| **value == *role)),
        })
    }

    /// Keeps the applications up with a pod whose facts have changed.
    pub(super) fn move_between_applications(&mut self, uid: Uid, old: Option<&Facts>) {
        let (old, new) = (old.and_then(Facts::part), self.pods.get(uid).and_then(|pod| pod.facts.part()));
        if old == new {
            return;
        }
        for (part, joins) in [(old, false), (new, true)] {
            let Some(Part { key, queue, follows, has_succeeded }) = part else { continue };
            let application = self.pods.applications.0.entry(key.clone()).or_default();
            let named = application.naming.first().map(|(_, queue)| queue.clone());
            match (joins, queue) {
                (true, Some(queue)) => drop(application.naming.insert(uid, queue)),
                (true, None) => application.following.extend(follows.then_some(uid)),
                (false, _) => drop((application.naming.swap_remove(&uid), application.following.swap_remove(&uid))),
            }
            if named.as_ref() != application.naming.first().map(|(_, queue)| queue) {
                application.following.iter().for_each(|&follower| self.agenda.add(Subject::Pod(follower)));
            }
            if has_succeeded {
                application.succeeded = if joins { application.succeeded + 1 } else { application.succeeded - 1 };
                self.scheduler.set_gang_done(&key.0, &key.1, application.succeeded);
            }
            if application.naming.is_empty() && application.following.is_empty() && application.succeeded == 0 {
                self.pods.applications.0.remove(&key);
            }
        }
    }
}
