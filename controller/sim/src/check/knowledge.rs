//! What a replica could have known. The checker excuses these things and no others:
//!
//! 1. Another scheduler's pod, or an edit of a node or queue, that the replica's watch had not shown when it decided.
//! 2. A pod that vanished, if the replica never saw it on its node and no hold was stored when it took over.
//! 3. A pod that vanished and still runs after its grace period and 10 s on a node that seemed Ready, or whose Node
//!    has been deleted. The clocks' differences count against those 10 s.
//! 4. In its queue only, a pod that is being deleted on a node that has been silent for `nodeExpiry`.
//! 5. The exit code of a pod that was deleted before its kubelet reported it, or whose finalizer a user took off.

use std::{collections::BTreeMap, rc::Rc};

use tallyard_crds::keys;
use tallyard_reconciler::api::{Action, Kind, Object, Outcome, Target, Uid, Write};
use tallyard_scheduler::Set;

use super::Checker;
use crate::{
    Cluster, Milliseconds, SECOND,
    objects::{Size, has_ended},
    pods::Pod,
    replicas::Watched,
};

const HOLD_MARGIN: Milliseconds = 10 * SECOND;
/// The furthest that the faults leave a watch behind.
const LONGEST_LAG: Milliseconds = 60 * SECOND;

#[derive(Default)]
pub(crate) struct Knowledge {
    pub heard: Heard,
    /// The pods that its watch has shown as ended, or as deleted with no node.
    pub ended: Set<Uid>,
    /// By name: what it had heard when a pod's run of writes began, and whether the last was answered with success.
    /// A decision about a pod waits behind that pod's other writes and their retries.
    busy: BTreeMap<String, (Heard, bool)>,
    holds_when_it_won: Vec<Uid>,
}

#[derive(Clone, Default)]
pub(crate) struct Heard {
    versions: [u64; Kind::ALL.len()],
    /// The pods that it has seen on a node, or found a hold for.
    bound: Rc<Set<Uid>>,
}

impl Heard {
    pub fn has(&self, kind: Kind, version: u64) -> bool {
        self.versions[kind as usize] >= version
    }
}

impl Knowledge {
    pub fn hear(&mut self, kind: Kind, watched: &Watched) {
        let (stored, version) = match watched {
            Watched::ListStarted => return,
            Watched::ListEnded(version) => (None, Some(*version)),
            Watched::Listed(stored) => (Some(stored), None),
            Watched::Changed(stored) | Watched::Deleted(stored) => (Some(stored), Some(stored.version())),
        };
        version.into_iter().for_each(|version| self.heard.versions[kind as usize] = version);
        let Some(Object::Pod(pod)) = stored.map(|stored| &stored.object) else { return };
        let (uid, is_bound) = (pod.metadata.uid, !pod.spec.node_name.is_empty());
        if is_bound && !self.heard.bound.contains(&uid) {
            Rc::make_mut(&mut self.heard.bound).insert(uid);
        }
        if has_ended(pod) || (!is_bound && matches!(watched, Watched::Deleted(_))) {
            self.ended.insert(uid);
        }
    }

    /// Returns what it had heard when it decided on this write, at the earliest.
    pub fn send(&mut self, write: &Write) -> Heard {
        if write.target.kind != Kind::Pod || matches!(write.action, Action::Create | Action::Report) {
            return self.heard.clone();
        }
        let (heard, is_over) = self.busy.entry(write.target.name.clone()).or_insert((self.heard.clone(), false));
        *is_over = false;
        heard.clone()
    }

    pub fn hear_answer(&mut self, write: &Write, outcome: &Outcome) {
        let Write { target: Target { kind, name, .. }, action, .. } = write;
        let counts = *kind == Kind::Pod && !matches!(action, Action::Create | Action::Report);
        if let Some((_, is_over)) = self.busy.get_mut(name).filter(|_| counts) {
            *is_over = matches!(outcome, Outcome::Done(_));
        }
    }

    pub fn end_turn(&mut self) {
        self.busy.retain(|_, (_, is_over)| !*is_over);
    }

    pub fn win_lease(&mut self, checker: &Checker) {
        self.holds_when_it_won = checker.stored_holds().collect();
    }

    /// Returns how many holds it has to restore.
    pub fn take_over(&mut self, checker: &Checker) -> u64 {
        let (known, before) = (self.heard.bound.len(), &self.holds_when_it_won);
        Rc::make_mut(&mut self.heard.bound).extend(checker.stored_holds().filter(|uid| before.contains(uid)));
        // A leader that missed a pod's end holds it, and its successor honours that hold whatever it saw itself.
        checker.stored_holds().for_each(|uid| _ = self.ended.swap_remove(&uid));
        (self.heard.bound.len() - known) as u64
    }
}

impl Checker {
    fn stored_holds(&self) -> impl Iterator<Item = Uid> {
        self.nodes.values().flat_map(|node| node.stored_holds.iter().copied())
    }
}

impl Cluster {
    /// What a pod holds on its node, unless this replica is excused for not counting it.
    pub(super) fn owed_on_node(&self, pod: &Pod, replica: usize, heard: &Heard) -> Option<Size> {
        let size = pod.holds()?;
        let is_known = || pod.notes.bound_by == Some(replica) || heard.bound.contains(&pod.object().metadata.uid);
        let counts = match pod.gone_at {
            None => pod.is_ours || is_known(),
            Some(gone_at) => is_known() && !self.hold_may_be_over(pod, gone_at),
        };
        counts.then_some(size)
    }

    pub(super) fn owes_its_queue(&self, pod: &Pod) -> bool {
        let is_refunded =
            || pod.annotation(keys::ASSUMED).is_some() || (pod.gone_at.is_some() && self.may_have_expired(pod));
        pod.is_ours && !(pod.deleted_at.is_some() && is_refunded())
    }

    pub(super) fn may_have_expired(&self, pod: &Pod) -> bool {
        let (expiry, slack) = (self.settings.node_expiry.as_millis() as u64, self.checker.clock_error + SECOND);
        self.node_notes(pod).silences.iter().any(|&(start, end)| {
            let seemed_to_end = end.map_or(self.now, |end| self.now.min(end + LONGEST_LAG));
            start + expiry <= seemed_to_end + slack
        })
    }

    fn hold_may_be_over(&self, pod: &Pod, gone_at: Milliseconds) -> bool {
        let node = self.node_notes(pod);
        let was_silent_throughout =
            matches!(node.silences.last(), Some(&(start, None)) if start + LONGEST_LAG < gone_at);
        let is_due = self.now + self.checker.clock_error >= gone_at + pod.grace() + HOLD_MARGIN;
        (is_due && !was_silent_throughout) || node.removed_at.is_some_and(|time| time + LONGEST_LAG >= gone_at)
    }
}
