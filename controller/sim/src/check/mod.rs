//! The checker. It judges the controller by what the nodes really run and what the objects say, with its own sums.
//!
//! | Module | When | What |
//! |---|---|---|
//! | `charges` | after every step, and as each Binding or resize lands | nothing is released early or overbooked |
//! | `completion` | as each process starts, and each status or finalizer is written | each end counts once |
//! | `figures` | in every lull | the published figures are exact |
//! | `progress` | in every lull, and at rest | what can run does, and late resizes are rolled back |
//!
//! A lull is two seconds in which a leader has heard everything and written nothing. `knowledge` has all the excuses.

mod charges;
mod completion;
mod figures;
mod knowledge;
mod progress;

use serde_json::Value;
use tallyard_crds::keys;
use tallyard_reconciler::api::{Action, Kind, Object, Target, Uid};
use tallyard_scheduler::Map;

use self::completion::RequestNotes;
pub(crate) use self::knowledge::{Heard, Knowledge};
use crate::{
    Cluster, Milliseconds, SECOND,
    calls::Call,
    counters::Path,
    objects::{self, Size},
    pods::Pod,
    server::{Change, Stored},
};

const LULL: Milliseconds = 2 * SECOND;

#[derive(Default)]
pub(crate) struct Checker {
    /// Once set, every process ends by itself.
    pub services_end: bool,
    /// The furthest that two clocks have been apart.
    pub clock_error: Milliseconds,
    nodes: Map<String, NodeNotes>,
    requests: Map<Uid, RequestNotes>,
    /// The version of the last edit of any queue's spec.
    queues_edited: u64,
    queue_generations: Map<Uid, i64>,
    may_evict: bool,
    lull_at: Option<Milliseconds>,
    distrusted_until: Milliseconds,
}

#[derive(Default)]
struct NodeNotes {
    /// The versions of the last change to its Node, and to the spec of its Tallyard Node.
    edited: (u64, u64),
    own_spec: Value,
    /// When it was marked silent, and when Ready again.
    silences: Vec<(Milliseconds, Option<Milliseconds>)>,
    removed_at: Option<Milliseconds>,
    stored_holds: Vec<Uid>,
}

/// What the checker remembers of a pod.
#[derive(Default)]
pub(crate) struct Notes {
    bound_by: Option<usize>,
    /// The largest spec that it has had.
    largest: Size,
    /// Since when an increase has been unconfirmed, and the deadline that is stored for it.
    unconfirmed_since: Option<Milliseconds>,
    deadline: u64,
    grant: Option<Grant>,
    /// The room that its record of a resize claims. A successor would use that without a check.
    pub promised: Size,
    /// The size that it was born with, and those that its annotation has asked for.
    wishes: Vec<Size>,
    is_deleted_by_its_user: bool,
    is_deleted_before_its_report: bool,
    is_collected: bool,
    is_stripped: bool,
    /// It came of a create that the controller was told had no answer, or of a second copy of one.
    pub is_stray: bool,
    has_had_a_hold: bool,
}

/// A size that was stored as granted. The patch that follows is judged by what was known at the grant.
struct Grant {
    size: Size,
    /// What the pod was charged anyway.
    beyond: Size,
    replica: usize,
    heard: Heard,
}

impl Cluster {
    pub(crate) fn note_activity(&mut self) {
        self.checker.lull_at = Some(self.now + LULL);
    }

    /// The controller may be pausing after a failure, so that its silence means nothing.
    pub(crate) fn distrust_lulls_for(&mut self, span: Milliseconds) {
        self.checker.distrusted_until = self.checker.distrusted_until.max(self.now + span);
    }

    pub(crate) fn next_lull(&self) -> Option<Milliseconds> {
        self.checker.lull_at.map(|time| time.max(self.checker.distrusted_until + LULL))
    }

    pub(crate) fn check_in_lull(&mut self) {
        self.checker.lull_at = None;
        let is_quiet = self.network.in_flight == 0 && self.replicas.under_way == 0;
        if is_quiet && self.replicas.active().is_some_and(|leader| leader.is_in_touch()) {
            self.counters.reach(Path::LullChecked);
            self.network.failures = 0;
            self.check_figures();
            self.check_progress(false);
        }
    }

    pub(crate) fn check_at_rest(&mut self) {
        assert!(self.replicas.active().is_some(), "Progress: no replica leads");
        self.check_figures();
        self.check_progress(true);
    }

    pub(crate) fn note_user_call(&mut self, target: &Target, action: Action, body: &Value) {
        let Some(uid) = self.server.get(target).map(|stored| stored.object.meta().uid) else { return };
        if let Some(pod) = self.pods.get_mut(&uid) {
            pod.notes.is_deleted_by_its_user |= action == Action::Delete;
            pod.notes.is_stripped |= body["metadata"].get("finalizers").is_some();
        }
    }

    pub(crate) fn note_change(&mut self, Change { stored, is_deletion }: &Change) {
        self.note_activity();
        let (meta, version, now) = (stored.object.meta(), stored.version(), self.now);
        match &stored.object {
            Object::Node(node) => {
                let notes = self.checker.nodes.entry(meta.name.clone()).or_default();
                notes.edited.0 = version;
                notes.removed_at = is_deletion.then_some(now).or(notes.removed_at);
                match (node.status.conditions[0].status == "True", notes.silences.last_mut()) {
                    (true, Some((_, end))) => *end = end.or(Some(now)),
                    (false, None | Some((_, Some(_)))) => notes.silences.push((now, None)),
                    _ => {}
                }
            }
            Object::LedgerNode(_) => self.note_ledger_node(stored, *is_deletion),
            Object::Queue(_) => {
                let before = self.checker.queue_generations.insert(meta.uid, meta.generation);
                if *is_deletion || before != Some(meta.generation) {
                    self.checker.queues_edited = version;
                    self.checker.may_evict |= !stored.json["spec"]["guaranteed"].is_null();
                }
            }
            Object::Request(_) => self.check_request(stored, *is_deletion),
            Object::Reservation(_) => self.counters.add(Path::Reservation, stored.json["status"].is_null().into()),
            _ => {}
        }
    }

    pub(crate) fn note_pod(&mut self, uid: Uid) {
        let pod = &mut self.pods[&uid];
        let wishes = [pod.notes.wishes.is_empty().then_some(pod.spec), pod.annotation(keys::RESIZE).map(Size::of_list)];
        let record = resize_state(&pod.stored);
        let deadline = record["deadline"].as_u64().unwrap_or_default();
        let status = pod.object().status.container_statuses.first();
        let actual = status.and_then(|status| status.resources.as_ref()).map(|actual| Size::of(&actual.requests));
        let disruption = pod.object().status.condition("DisruptionTarget");
        let is_collected = disruption.is_some_and(|condition| condition.reason == "DeletionByPodGC");
        let notes = &mut pod.notes;
        notes.is_collected = is_collected;
        notes.is_deleted_before_its_report |= pod.deleted_at.is_some() && !pod.is_terminal;
        notes.wishes.extend(wishes.into_iter().flatten());
        notes.wishes.dedup();
        notes.promised = Size::of_json(&record["granted"]).max(Size::of_json(&record["peak"]));
        notes.largest = notes.largest.max(pod.spec);
        if actual.is_none_or(|actual| pod.spec.fits_in(actual)) {
            notes.unconfirmed_since = None;
        } else if notes.unconfirmed_since.is_none() || deadline > notes.deadline {
            notes.unconfirmed_since = Some(self.now);
        }
        notes.deadline = deadline;
    }

    /// A write of the controller's has landed on a pod, which was `before`.
    pub(crate) fn check_pod_write(&mut self, call: &Call, before: &Stored) {
        let uid = before.object.meta().uid;
        let pod = &self.pods[&uid];
        match call.write.action {
            Action::Bind => {
                self.counters.reach(Path::Binding);
                self.counters.add(Path::GangBinding, (self.gang_minimum(pod) > 1).into());
                self.pods[&uid].notes.bound_by = Some(call.replica);
                self.check_room(uid, call.replica, &call.heard, None);
            }
            Action::Resize => {
                self.counters.reach(Path::Resize);
                self.check_resize(uid);
                let grant = pod.notes.grant.as_ref().filter(|grant| grant.size == pod.spec);
                let grant =
                    grant.unwrap_or_else(|| panic!("Rollback: {} is resized before that is stored", pod.name()));
                self.check_room(uid, grant.replica, &grant.heard, Some(grant.beyond));
            }
            Action::Evict => {
                self.counters.reach(Path::Eviction);
                assert!(self.checker.may_evict && pod.is_ours, "Eviction: {} is evicted for no cause", pod.name());
            }
            Action::Delete if before.object.meta().deletion_timestamp.is_none() => self.check_withdrawal(uid),
            Action::Patch if call.write.body["metadata"]["finalizers"][0] == keys::FINALIZER => {}
            Action::Patch if call.write.body["metadata"]["annotations"].is_null() => self.check_finalizer(pod),
            Action::Patch if !call.write.body["metadata"]["annotations"][keys::ASSUMED].is_null() => {
                self.counters.reach(Path::NodeExpired);
                let is_due = pod.deleted_at.is_some() && self.may_have_expired(pod);
                assert!(is_due, "Confirmed release: {} is refunded before its node has expired", pod.name());
            }
            Action::Patch => self.note_grant(uid, call, before),
            _ => {}
        }
    }

    fn note_grant(&mut self, uid: Uid, call: &Call, before: &Stored) {
        let stored = |pod: &Stored, field: &str| Size::of_json(&resize_state(pod)[field]);
        let pod = &mut self.pods[&uid];
        let size = stored(&pod.stored, "granted");
        if size != stored(before, "granted") {
            let status = before.json["status"]["containerStatuses"].get(0);
            let actual = status.map(|status| Size::of_json(&status["resources"]["requests"])).unwrap_or_default();
            let held = [pod.reported, actual, stored(before, "granted"), stored(before, "peak")];
            let beyond = held.into_iter().fold(pod.spec, Size::max);
            pod.notes.grant = Some(Grant { size, beyond, replica: call.replica, heard: call.heard.clone() });
        }
    }

    fn note_ledger_node(&mut self, stored: &Stored, is_deletion: bool) {
        let Object::LedgerNode(node) = &stored.object else { return };
        let notes = self.checker.nodes.entry(node.metadata.name.clone()).or_default();
        if is_deletion || notes.own_spec != stored.json["spec"] {
            (notes.edited.1, notes.own_spec) = (stored.version(), stored.json["spec"].clone());
            self.checker.may_evict |= notes.own_spec["state"] == "Draining";
        }
        let holds = node.status.0.iter().filter(|_| !is_deletion).flat_map(|status| &status.unconfirmed_releases);
        notes.stored_holds = holds.filter_map(|hold| hold.pod["metadata"]["uid"].as_str()?.parse().ok()).collect();
        for uid in &notes.stored_holds {
            let is_new = !std::mem::replace(&mut self.pods[uid].notes.has_had_a_hold, true);
            self.counters.add(Path::Hold, is_new.into());
        }
    }

    /// A queue and those above it, as far as they exist.
    fn lineage(&self, queue: &str) -> impl Iterator<Item = &Stored> + Clone {
        let find = |name: &str| self.server.get(&objects::target(Kind::Queue, name)).map(|stored| &**stored);
        std::iter::successors(find(queue), move |queue| find(queue.json["spec"]["parent"].as_str()?))
    }

    fn is_under(&self, queue: &str, above: &Stored) -> bool {
        self.lineage(queue).any(|one| std::ptr::eq(one, above))
    }

    /// What Tallyard may use of a node. None if it has been removed.
    fn capacity(&self, node: &str) -> Option<Size> {
        let allocatable =
            Size::of_json(&self.server.get(&objects::target(Kind::Node, node))?.json["status"]["allocatable"]);
        Some(allocatable.capped_by(Size::of_json(&self.get(Kind::LedgerNode, node)["spec"]["capacity"])))
    }

    fn node_notes(&self, pod: &Pod) -> &NodeNotes {
        &self.checker.nodes[&pod.object().spec.node_name]
    }
}

impl Pod {
    fn queue(&self) -> &str {
        self.label(keys::QUEUE).unwrap_or(keys::DEFAULT_QUEUE)
    }
}

/// Null for a pod that has never been resized.
fn resize_state(pod: &Stored) -> Value {
    let text = pod.object.meta().annotations.get(keys::RESIZE_STATE);
    text.and_then(|text| serde_json::from_str(text).ok()).unwrap_or_default()
}

fn is_within_max(size: Size, queue: &Stored) -> bool {
    size.capped_by(Size::of_json(&queue.json["spec"]["max"])) == size
}
