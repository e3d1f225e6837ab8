//! Reservation objects mirror the ledger's reservations, and restore them after a restart.

use std::time::Duration;

use rustc_hash::FxHashMap;
use serde_json::json;
use tallyard_crds::reservation::{Ask, ReservationSpec, ReservationStatus};
use tallyard_scheduler::{ContainerId, Map, Text, Time};

use crate::{
    Plan, Reconciler,
    api::{self, Action, Kind, Uid},
    outbox::{Lane, Subject},
    status::{self, Published},
};

/// On a busy cluster most reservations end in a handoff sooner than this, and are not worth three writes.
const STORED_AFTER: Duration = Duration::from_secs(1);
const HANDOFFS_KEPT: usize = 8;

#[derive(Default)]
pub(crate) struct Reservations {
    /// By the UID of the ask's pod. One that this controller would not have written stands under its own.
    objects: Map<Uid, Stored>,
    keys: FxHashMap<Uid, Uid>,
}

struct Stored {
    published: Published,
    spec: ReservationSpec,
    created: Time,
    handed_off_from: Vec<String>,
    /// The controller has asked for its deletion, so that is no user's wish to choose again.
    is_dismissed: bool,
}

impl Reconciler {
    pub(crate) fn see_reservation(&mut self, object: api::Reservation) {
        let stated = object.status.0.as_ref().ok().map(|status| (status, &status.conditions[..]));
        let published = Published::new(&mut self.names, Kind::Reservation, &object.metadata, stated);
        let spec = object.spec.0.unwrap_or_default();
        let pod = spec.ask.uid.parse().ok().filter(|&uid| object.metadata.name == name(&spec.ask.pod, uid));
        let is_elsewhere =
            |uid: &Uid| self.pods.get(*uid).is_some_and(|pod| pod.facts.namespace != published.namespace);
        let is_taken =
            |uid: &Uid| self.reservations.objects.get(uid).is_some_and(|other| other.published.uid != published.uid);
        let key = pod.filter(|uid| !is_elsewhere(uid) && !is_taken(uid)).unwrap_or(published.uid);
        let old = self
            .reservations
            .keys
            .insert(published.uid, key)
            .and_then(|key| self.reservations.objects.swap_remove(&key));
        let is_dismissed = old.as_ref().is_some_and(|old| old.is_dismissed);
        let handed_off_from = match old {
            Some(Stored { mut handed_off_from, spec: old, .. }) => {
                handed_off_from.extend((old.node_name != spec.node_name).then_some(old.node_name));
                handed_off_from.split_off(handed_off_from.len().saturating_sub(HANDOFFS_KEPT))
            }
            None => object.status.0.map(|status| status.handed_off_from).unwrap_or_default(),
        };
        let created = object.metadata.created();
        self.reservations.objects.insert(key, Stored { published, spec, created, handed_off_from, is_dismissed });
        self.outbox.want(Subject::Reservation(key), Lane::Status);
    }

    pub(crate) fn forget_reservation(&mut self, uid: Uid) {
        let Some(key) = self.reservations.keys.remove(&uid) else { return };
        let was_deleted_by_a_user =
            self.reservations.objects.swap_remove(&key).is_some_and(|stored| !stored.is_dismissed);
        if let Some(ask) = self.reserving_ask(key).filter(|_| was_deleted_by_a_user) {
            self.scheduler.unreserve(ask, self.now);
        }
        self.note_reservation(key);
    }

    pub(crate) fn restore_reservations(&mut self) {
        let stored = self.reservations.objects.iter().filter_map(|(&pod, stored)| {
            let is_its_own = self.pods.get(pod)?.facts.namespace == stored.published.namespace;
            Some((self.reserving_ask(pod).filter(|_| is_its_own)?, Text::from(&*stored.spec.node_name), stored.created))
        });
        let mut stored: Vec<_> = stored.collect();
        stored.sort_by_key(|&(_, _, created)| created);
        self.scheduler.restore_reservations(&stored, self.now);
    }

    pub(crate) fn publish_all_reservations(&mut self) {
        self.reservations.objects.keys().for_each(|&pod| self.outbox.want(Subject::Reservation(pod), Lane::Status));
    }

    /// The reservation of this pod's ask may have changed.
    pub(crate) fn note_reservation(&mut self, pod: Uid) {
        let is_reserved =
            self.reserving_ask(pod).is_some_and(|ask| self.scheduler.ledger()[ask].reservation().is_some());
        if is_reserved || self.reservations.objects.contains_key(&pod) {
            self.outbox.want(Subject::Reservation(pod), Lane::Status);
        }
    }

    pub(crate) fn note_reservations_on(&mut self, node: &str) {
        for &ask in self.scheduler.ledger().node(node).into_iter().flat_map(|node| &node.reservations) {
            if let Some(pod) = self.pods.uid_of(self.scheduler.subject_of(ask)) {
                self.outbox.want(Subject::Reservation(pod), Lane::Status);
            }
        }
    }

    pub(crate) fn plan_reservation(&mut self, pod: Uid) -> Option<Plan> {
        let (ledger, names) = (self.scheduler.ledger(), &self.names);
        let held = self.reserving_ask(pod).and_then(|ask| Some((ask, &ledger[ask], ledger[ask].reservation()?)));
        let (Some((ask, container, reservation)), Some(facts)) = (held, self.pods.get(pod).map(|pod| &pod.facts))
        else {
            let stored = self.reservations.objects.get_mut(&pod)?;
            stored.is_dismissed = true;
            return Some(stored.published.delete());
        };
        let node = &ledger[reservation.node];
        let spec = ReservationSpec {
            ask: Ask {
                pod: facts.name.to_string(),
                uid: pod.to_string(),
                increase: self.scheduler.subject_of(ask) != ask,
            },
            queue: ledger[container.queue()?].name.to_string(),
            resources: names.sizes(container.size()),
            node_name: node.name.to_string(),
        };
        let Some(stored) = self.reservations.objects.get(&pod) else {
            if self.now < reservation.since + STORED_AFTER {
                self.agenda.add_at(Subject::Reservation(pod), reservation.since + STORED_AFTER);
                return None;
            }
            let mut plan = status::create(Kind::Reservation, &facts.namespace, &name(&facts.name, pod), json!(spec));
            plan.body["metadata"]["ownerReferences"] =
                json!([{"apiVersion": "v1", "kind": "Pod", "name": *facts.name, "uid": pod}]);
            return Some(plan);
        };
        if stored.is_dismissed || stored.published.namespace != facts.namespace {
            return Some(stored.published.delete());
        }
        if stored.spec != spec {
            let mut patch = json!({"metadata": {"uid": stored.published.uid}, "spec": spec});
            patch["spec"]["ask"]["increase"] = json!(spec.ask.increase);
            let dropped = stored.spec.resources.keys().filter(|resource| !spec.resources.contains_key(*resource));
            dropped.for_each(|resource| patch["spec"]["resources"][resource] = json!(null));
            return Some(stored.published.write(Action::Patch, patch));
        }
        let missing = node.shortfall(&node.allocated, &node.reserved);
        let (reason, message) = match names.summary(missing.iter()) {
            missing if missing.is_empty() => {
                ("Constraints", "it waits for a port, a tag or the rest of its gang".into())
            }
            missing => ("Room", format!("node {} lacks {missing}", node.name)),
        };
        stored.published.plan(&ReservationStatus {
            waiting_for: names.quantities(missing.iter()),
            handed_off_from: stored.handed_off_from.clone(),
            summary: status::summary(names, &[("resources", container.size()), ("waitingFor", &missing)]),
            conditions: vec![stored.published.condition("Waiting", true, reason, &message, self.now)],
        })
    }

    /// The ask of a pod that could reserve: for the pod itself, or for its increase.
    pub(crate) fn reserving_ask(&self, pod: Uid) -> Option<ContainerId> {
        let id = self.pods.get(pod)?.place.container()?;
        let is_placed = self.scheduler.ledger().container(id)?.allocation().is_some();
        if is_placed { self.scheduler.resize_of(id)?.increase } else { Some(id) }
    }
}

fn name(pod: &str, uid: Uid) -> String {
    let stem = pod[..pod.floor_char_boundary(240)].trim_end_matches(['-', '.']);
    format!("{stem}-{:05x}", uid.as_u128() & 0xF_FFFF)
}
