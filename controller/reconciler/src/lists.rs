//! Keeping up with the cluster: lists, gaps in watches, and taking over from another leader.
//!
//! Only watches add and remove objects. The answer to a write may update one, and a state older than the one that is
//! known is ignored, so no object moves backwards. Nothing is written before every kind has been listed.

use std::collections::BTreeMap;

use tallyard_crds::keys;
use tallyard_scheduler::{Brake, Budget, Map, Text};

use crate::{
    Reconciler,
    api::{Kind, Object, Uid, Version},
};

/// The newest version that a leader had seen of each kind.
pub type Marks = BTreeMap<Kind, Version>;

#[derive(Default)]
pub(crate) struct Lists {
    kinds: BTreeMap<Kind, List>,
    /// The objects of all kinds but pods, which are too many to be listed twice.
    known: Map<(Kind, Text, Text), Known>,
    /// The Lease's count of transitions, once this replica leads.
    term: Option<u32>,
    is_active: bool,
}

#[derive(Default)]
struct List {
    number: u32,
    is_complete: bool,
    /// The version of the list as a whole, which is past every deletion before it. It is no mark, since it counts
    /// the writes to other kinds too, and another replica's watch would never show those.
    listed: Version,
    watched: Version,
    /// The newest version in the answer to a write.
    answered: Version,
}

struct Known {
    uid: Uid,
    version: Version,
    list: u32,
}

impl Lists {
    pub fn is_complete(&self) -> bool {
        self.kinds.len() == Kind::ALL.len() && self.kinds.values().all(|list| list.is_complete)
    }

    pub fn term(&self) -> u32 {
        self.term.unwrap_or_default()
    }

    /// While a gap in a watch is being made up, the ledger may lack something.
    pub fn may_place(&self) -> bool {
        self.is_active && self.is_complete()
    }
}

impl Reconciler {
    /// Lets it place and write, once all lists are in. Call it when no earlier leader's write can still land, and
    /// the kinds in which it is [`Self::behind`] that leader, or all if it left no marks, are being listed anew.
    pub fn lead(&mut self, term: u32) {
        self.lists.term = Some(term);
    }

    pub fn is_listed(&self) -> bool {
        self.lists.is_complete()
    }

    /// Whether it leads and has had all lists.
    pub fn is_active(&self) -> bool {
        self.lists.is_active
    }

    /// For a successor. None while a write of this leader's may have had an effect that its watches have not shown.
    pub fn marks(&self) -> Option<Marks> {
        let lists = self.lists.kinds.iter();
        let is_settled = self.outbox.in_flight() == 0 && !self.pods.has_unseen_claim();
        is_settled.then(|| lists.map(|(&kind, list)| (kind, list.watched.max(list.answered))).collect())
    }

    /// The kinds of which the leader with these marks saw or wrote a newer object, or left no mark.
    pub fn behind(&self, marks: &Marks) -> Vec<Kind> {
        let has_reached = |kind: &Kind| {
            let list = self.lists.kinds.get(kind).filter(|list| list.is_complete);
            list.zip(marks.get(kind)).is_some_and(|(list, &mark)| mark <= list.listed.max(list.watched))
        };
        Kind::ALL.iter().copied().filter(|kind| !has_reached(kind)).collect()
    }

    pub(crate) fn activate_when_ready(&mut self) {
        if self.lists.is_active || self.lists.term.is_none() || !self.lists.is_complete() {
            return;
        }
        self.lists.is_active = true;
        self.outbox.open();
        self.restore_holds();
        self.publish_all_nodes();
        self.publish_all_reservations();
        self.queues.names().for_each(|name| self.outbox.want(crate::Subject::Queue(name.clone()), crate::Lane::Status));
        self.refresh_requests_in(None);
        self.refresh_all_pods();
        self.refresh_due();
        self.scheduler.finish_gangs(self.now);
        self.restore_reservations();
        self.outbox.want(crate::Subject::Queue(keys::DEFAULT_QUEUE.into()), crate::Lane::Promise);
    }

    pub(crate) fn start_list(&mut self, kind: Kind) {
        let list = self.lists.kinds.entry(kind).or_default();
        (list.number, list.is_complete) = (list.number + 1, false);
    }

    /// What was known and is not in the list went away unseen.
    pub(crate) fn end_list(&mut self, kind: Kind, version: Version) {
        let list = self.lists.kinds.entry(kind).or_default();
        (list.is_complete, list.listed) = (true, version);
        let number = list.number;
        if kind == Kind::Pod {
            return self.forget_unlisted_pods(number);
        }
        let gone = self.lists.known.iter().filter(|((of, ..), known)| *of == kind && known.list != number);
        gone.map(|(key, _)| key.clone()).collect::<Vec<_>>().iter().for_each(|key| self.forget(key));
    }

    pub(crate) fn see(&mut self, object: Object, is_watched: bool) {
        let (kind, meta) = (object.kind(), object.meta());
        let list = self.lists.kinds.entry(kind).or_default();
        let newest = if is_watched { &mut list.watched } else { &mut list.answered };
        *newest = meta.resource_version.max(*newest);
        let number = list.number;
        if let Object::Pod(pod) = &object {
            return self.see_pod(pod, is_watched.then_some(number));
        }
        let key = (kind, self.names.text(&meta.namespace), self.names.text(&meta.name));
        let (uid, version) = (meta.uid, meta.resource_version);
        match self.lists.known.get_mut(&key) {
            Some(known) if known.uid == uid => {
                known.list = if is_watched { number } else { known.list };
                if version <= known.version {
                    return;
                }
                known.version = version;
            }
            _ if !is_watched => return,
            _ => {
                self.forget(&key);
                self.lists.known.insert(key.clone(), Known { uid, version, list: number });
            }
        }
        self.take_in(object, &key.1, &key.2);
    }

    pub(crate) fn see_deleted(&mut self, object: Object) {
        let (kind, meta) = (object.kind(), object.meta());
        let (uid, key) = (meta.uid, (kind, self.names.text(&meta.namespace), self.names.text(&meta.name)));
        self.see(object, true);
        if kind == Kind::Pod { self.forget_pod(uid, true) } else { self.forget(&key) }
    }

    fn take_in(&mut self, object: Object, namespace: &Text, name: &Text) {
        match object {
            Object::Pod(_) => {}
            Object::Node(node) => self.see_node(name, Some(&node)),
            Object::LedgerNode(node) => self.see_ledger_node(name, Some(*node)),
            Object::Queue(queue) => self.see_queue(name, Some(*queue)),
            Object::Request(request) => self.see_request(*request),
            Object::Reservation(reservation) => self.see_reservation(*reservation),
            Object::Namespace(object) => {
                let labels = self.names.labels(&object.metadata.labels);
                self.see_namespace(name, Some(labels));
            }
            Object::Brake(brake) => {
                // Anything but a clear word to run keeps the brake on: it is set in a hurry.
                let is_paused = |key: &str| {
                    let said = brake.data.get(key).map(|said| said.trim().to_lowercase());
                    said.is_some_and(|said| !["", "running"].contains(&said.as_str()))
                };
                self.scheduler
                    .set_brake(Brake { placement: is_paused("placement"), preemption: is_paused("preemption") });
            }
            Object::Budget(budget) => {
                let selector = self.names.selector(budget.spec.selector.as_ref());
                let allowed = budget.status.disruptions_allowed.max(0).unsigned_abs();
                self.scheduler.set_budget(namespace, name, Some(Budget { selector, allowed }));
            }
            Object::CsiNode(node) => self.see_attach_limits(name, Some(&node)),
            Object::Claim(claim) => self.see_claim(namespace, name, Some(&claim)),
            Object::Volume(volume) => self.see_volume(name, Some(&volume)),
            Object::StorageClass(class) => self.see_storage_class(name, Some(&class)),
            Object::CsiDriver(driver) => self.see_csi_driver(name, driver.spec.storage_capacity),
            Object::StorageCapacity(capacity) => self.see_storage_capacity(namespace, name, Some(&capacity)),
        }
    }

    fn forget(&mut self, key @ (kind, namespace, name): &(Kind, Text, Text)) {
        let Some(Known { uid, .. }) = self.lists.known.swap_remove(key) else { return };
        match kind {
            Kind::Pod => {}
            Kind::Node => self.see_node(name, None),
            Kind::LedgerNode => self.see_ledger_node(name, None),
            Kind::Queue => self.see_queue(name, None),
            Kind::Request => self.forget_request(uid),
            Kind::Reservation => self.forget_reservation(uid),
            Kind::Namespace => self.see_namespace(name, None),
            Kind::Brake => self.scheduler.set_brake(Brake::default()),
            Kind::Budget => self.scheduler.set_budget(namespace, name, None),
            Kind::CsiNode => self.see_attach_limits(name, None),
            Kind::Claim => self.see_claim(namespace, name, None),
            Kind::Volume => self.see_volume(name, None),
            Kind::StorageClass => self.see_storage_class(name, None),
            Kind::CsiDriver => self.see_csi_driver(name, false),
            Kind::StorageCapacity => self.see_storage_capacity(namespace, name, None),
        }
    }
}
