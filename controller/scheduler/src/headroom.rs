//! An ask that a queue's max blocks keeps later applications from the headroom that it needs.
//!
//! Without this a stream of small asks would take each refund as it came. Applications that run already are let
//! through, since the ask may be waiting for them to finish.

use slotmap::SecondaryMap;

use crate::{
    Barred, ContainerId, Ledger, Queue, QueueId, Resources, Scheduler,
    admission::{is_guaranteed, total_size},
    lines::{Block, LineId, Lines, Trigger},
};

/// At most one claim on each queue.
#[derive(Default)]
pub(crate) struct Claims(SecondaryMap<QueueId, Claim>);

struct Claim {
    ask: ContainerId,
    size: Resources,
    /// The headroom is being freed by preemption, so running applications of other queues may not take it either.
    firm: bool,
}

impl Claims {
    pub fn leave_room_for(
        &self,
        ledger: &Ledger,
        lines: &Lines,
        line: LineId,
        ask: ContainerId,
        size: &Resources,
    ) -> Result<(), Barred> {
        if self.0.is_empty() {
            return Ok(());
        }
        let is_running = ledger[ask].charge.as_ref().is_some_and(|charge| ledger[charge.application].holding > 0);
        for (id, queue) in ledger.lineage(lines[line].queue) {
            let Some(claim) = self.0.get(id).filter(|claim| claim.comes_before(ledger, lines, line, size)) else {
                continue;
            };
            let is_bound = !is_running || (claim.firm && ledger[claim.ask].queue() != ledger[ask].queue());
            let takes_from_it = queue.max.iter().any(|cap| {
                let (mine, claimed) = (size.get(cap.resource), claim.size.get(cap.resource));
                !cap.inherited
                    && mine > 0
                    && claimed > 0
                    && queue.usage.used.get(cap.resource) + mine + claimed > cap.amount
            });
            if is_bound && takes_from_it && claim.can_come(queue) {
                return Err(Barred::Headroom(id));
            }
        }
        Ok(())
    }

    pub fn make_firm(&mut self, queue: QueueId, ask: ContainerId, size: Resources) {
        self.0.insert(queue, Claim { ask, size, firm: true });
    }

    /// Drops the claims on queues that are no longer above their asks.
    pub fn forget_misplaced(&mut self, ledger: &Ledger) {
        self.0.retain(|queue, claim| {
            ledger.container(claim.ask).and_then(|ask| ask.queue()).is_some_and(|leaf| ledger.is_within(leaf, queue))
        });
    }
}

impl Claim {
    /// Headroom that services hold will not come, so none is kept for a claim that needs it.
    fn can_come(&self, queue: &Queue) -> bool {
        queue.max.iter().all(|cap| {
            let claimed = self.size.get(cap.resource);
            claimed == 0 || queue.usage.lasting.get(cap.resource) + claimed <= cap.amount
        })
    }

    /// Within a leaf, the leaf's order decides. Between leaves, a guarantee does, and then age.
    fn comes_before(&self, ledger: &Ledger, lines: &Lines, other: LineId, other_size: &Resources) -> bool {
        let Some(own) = lines.line_of(self.ask).filter(|&own| own != other) else { return false };
        let (own, other) = (&lines[own], &lines[other]);
        if own.queue == other.queue {
            return own.place() < other.place();
        }
        let borrows = |queue: QueueId, size: &Resources| !is_guaranteed(&ledger[queue], size, false);
        (borrows(own.queue, &self.size), own.place().application)
            < (borrows(other.queue, other_size), other.place().application)
    }
}

impl Scheduler {
    /// Makes, keeps or drops the claims of a line that is being parked.
    pub(crate) fn settle_claims(&mut self, line: LineId, block: Block) {
        match block {
            Block::Barred(Barred::Max(queue, _)) => {
                let Some(members) = self.members(line) else { return };
                let size = total_size(&self.ledger, &members);
                // If a firm claim gave way, the victims' successors would take its headroom and be evicted again.
                let stands = self.claims.0.get(queue).is_some_and(|claim| {
                    (claim.firm && claim.can_come(&self.ledger[queue]))
                        || claim.ask == members[0]
                        || claim.comes_before(&self.ledger, &self.lines, line, &size)
                });
                if !stands && self.claims.0.insert(queue, Claim { ask: members[0], size, firm: false }).is_some() {
                    let held_back = |block: Option<Block>| block == Some(Block::Barred(Barred::Headroom(queue)));
                    self.lines.fire_where(Trigger::Refund(queue), |line| held_back(line.block));
                }
            }
            // It has its headroom and keeps it while it looks for a node.
            Block::NoRoom => {}
            // A claimant that is held back itself would let two claims wait for each other.
            _ => self.drop_claims_where(self.lines[line].queue, |lines, ask| lines.line_of(ask) == Some(line)),
        }
    }

    pub(crate) fn has_claim(&self, line: LineId) -> bool {
        if self.claims.0.is_empty() {
            return false;
        }
        let mut claims = self.ledger.lineage(self.lines[line].queue).filter_map(|(queue, _)| self.claims.0.get(queue));
        claims.any(|claim| self.lines.line_of(claim.ask) == Some(line))
    }

    pub(crate) fn drop_claims(&mut self, id: ContainerId) {
        if let Some(leaf) = self.ledger.container(id).and_then(|container| container.queue()) {
            self.drop_claims_where(leaf, |_, ask| ask == id);
        }
    }

    fn drop_claims_where(&mut self, leaf: QueueId, drops: impl Fn(&Lines, ContainerId) -> bool) {
        if self.claims.0.is_empty() {
            return;
        }
        for (queue, _) in self.ledger.lineage(leaf) {
            if self.claims.0.get(queue).is_some_and(|claim| drops(&self.lines, claim.ask)) {
                self.claims.0.remove(queue);
                self.lines.fire(Trigger::Refund(queue));
            }
        }
    }
}
