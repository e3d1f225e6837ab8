//! Whether the queues let a line's next asks start or reserve.

use crate::{
    Barred, ContainerId, Ledger, Resources,
    headroom::Claims,
    lines::{LineId, Lines},
    users,
};

/// The parts of the scheduler that a verdict needs besides the ledger, which may be in a trial.
pub(crate) struct Admission<'a> {
    pub lines: &'a Lines,
    pub claims: &'a Claims,
}

impl Admission<'_> {
    /// The members are judged as one. Those that were `admitted` when they reserved are not sent to the back again.
    pub fn admit(&self, ledger: &Ledger, line: LineId, members: &[ContainerId], admitted: bool) -> Result<(), Barred> {
        let (first, size) = (members[0], total_size(ledger, members));
        let verdict = ledger.allows(members, &size, admitted);
        if admitted || verdict.is_err_and(|bar| !matches!(bar, Barred::Max(..))) {
            return verdict;
        }
        // Before the max, so that a user who is over the limit claims no headroom.
        users::within_limit(ledger, self.lines, first)?;
        verdict?;
        self.claims.leave_room_for(ledger, self.lines, line, first, &size)
    }
}

impl crate::Scheduler {
    pub(crate) fn admission(&self) -> Admission<'_> {
        Admission { lines: &self.lines, claims: &self.claims }
    }
}

pub(crate) fn total_size(ledger: &Ledger, members: &[ContainerId]) -> Resources {
    match members {
        [only] => ledger[*only].size().clone(),
        _ => members.iter().map(|&member| ledger[member].size()).sum(),
    }
}

/// Whether `usage` is within the guarantee in every guaranteed resource that `size` draws on, and there is one.
pub(crate) fn within_guarantee(
    queue: &crate::Queue,
    size: &Resources,
    usage: impl Fn(crate::Resource) -> u128,
) -> bool {
    let mut drawn_on = queue.guaranteed.iter().filter(|&(resource, _)| size.get(resource) > 0).peekable();
    drawn_on.peek().is_some() && drawn_on.all(|(resource, guaranteed)| usage(resource) <= guaranteed)
}

/// Whether a claim of `size` is under its leaf's guarantee, beside all that runs or is reserved there.
pub(crate) fn is_guaranteed(leaf: &crate::Queue, size: &Resources, is_charged: bool) -> bool {
    within_guarantee(leaf, size, |resource| {
        leaf.usage.running(resource)
            + leaf.usage.reserved.get(resource)
            + if is_charged { 0 } else { size.get(resource) }
    })
}
