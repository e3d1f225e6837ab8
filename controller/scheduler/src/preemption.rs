//! Preemption restores guarantees. It frees room on particular nodes, and reserves that room for the claimant.
//!
//! [`crate::victims`] says who may be evicted, and [`crate::clearing`] on which nodes. All comparisons with a guarantee
//! use running usage.

use crate::{
    Barred, Budget, ContainerId, Ledger, Life, Operation, Proposal, QueueId, Resources, Scheduler, Set, Text, Time,
    admission::{total_size, within_guarantee},
    clearing::{Bookmark, clear_nodes},
    displacement,
    gang::Members,
    ledger::Trial,
    lines::{Block, LineId},
    reservation::VISITS_PER_ROUND,
    time::{Clock, Retries},
    victims::{Hunt, Shelters},
};

/// How many asks of a line that a parent's max blocks are made room for at once.
const BATCH: usize = 32;

#[derive(Default)]
pub(crate) struct Preempting {
    pub clock: Clock,
    retries: Retries,
    bookmark: Bookmark,
    shelters: Shelters,
}

impl Preempting {
    pub fn sweep(&mut self, now: Time) {
        self.shelters.spared.retain(|_, until| *until > now);
    }
}

impl Scheduler {
    pub fn set_budget(&mut self, namespace: &Text, name: &Text, budget: Option<Budget>) {
        let all = &mut self.preempting.shelters.budgets;
        let budgets = all.entry(namespace.clone()).or_default();
        match budget {
            Some(budget) => budgets.insert(name.clone(), budget),
            None => budgets.swap_remove(name),
        };
        if budgets.is_empty() {
            all.remove(namespace);
        }
        self.pass.note_change();
    }

    /// Takes back the choice of a victim that could not be evicted. Others are tried until `until`.
    pub fn spare(&mut self, victim: ContainerId, until: Time) {
        if self.ledger.container(victim).is_some_and(|victim| victim.life() == Some(Life::Victim)) {
            self.ledger.observe_life(victim, Life::Running);
            self.preempting.shelters.spared.insert(victim, until);
        }
    }

    pub(crate) fn preempt(&mut self, now: Time) {
        if self.lines.is_empty() {
            self.preempting.clock = Clock::default();
        }
        if self.lines.is_empty() || self.brake.preemption || !self.preempting.clock.is_due(now, self.pass.epoch) {
            return;
        }
        let pardons = self.preempting.shelters.spared.values().filter(|&&until| until > now);
        pardons.for_each(|&until| self.preempting.clock.alarm.set(until));
        let mut leaves = self.lines.queues_with_parked_lines();
        leaves.retain(|&leaf| !self.ledger[leaf].guaranteed.is_empty());
        leaves.sort_by_cached_key(|&leaf| {
            self.ledger[leaf].usage.used.dominant_share(&self.ledger[leaf].guaranteed).to_bits()
        });
        let mut visits = 0;
        for leaf in leaves {
            if self.settle(now) || !self.preempt_for(leaf, &mut visits, now) {
                return self.preempting.clock.alarm.set(now);
            }
        }
    }

    /// Returns false if the round has to end early.
    fn preempt_for(&mut self, leaf: QueueId, visits: &mut usize, now: Time) -> bool {
        // What this queue's claims will add to its usage, from those that have their room coming already.
        let (ledger, reserved) = (&self.ledger, self.ledger.reservations().map(|(ask, _)| ask));
        let provided = reserved.filter(|&ask| ledger[ask].queue() == Some(leaf) && ledger.forming_gang(ask).is_none());
        // An ask that is promised a node stands in a new line, which may come up again.
        let mut counted: Set<_> = provided.filter(|&ask| is_provided_for(ledger, ask)).collect();
        let mut promised: Resources = counted.iter().map(|&ask| ledger[ask].size()).sum();
        let mut after = None;
        loop {
            let Some(line) = self.lines.parked(leaf, after).next() else { return true };
            after = Some((self.lines[line].place(), line));
            let Some(members) = self.claimants(line, now).filter(|members| counted.insert(members[0])) else {
                continue;
            };
            let size = total_size(&self.ledger, &members);
            let Some(reach) = reach(&self.ledger, leaf, &size, &promised) else { continue };
            if members.iter().all(|&member| is_provided_for(&self.ledger, member)) {
                promised += &size;
                continue;
            }
            if *visits > VISITS_PER_ROUND {
                return false;
            }
            let visits_before = *visits;
            self.preempting.shelters.refused_gangs.get_mut().clear();
            let proposal = match self.lines[line].block {
                Some(Block::Barred(Barred::Max(queue, _))) => self.plan_headroom(line, queue, &promised, visits, now),
                _ => widening(reach, self.ledger.root())
                    .find_map(|reach| self.plan_nodes(line, &members, reach, visits, now)),
            };
            match proposal {
                Some(proposal) if self.commit(&proposal, now).is_ok() => {
                    promised += &size;
                    if self.settle(now) {
                        return false;
                    }
                }
                _ => {
                    if let Some(line) = self.lines.get_mut(line) {
                        line.may_preempt_at = self.preempting.retries.book(*visits - visits_before, now);
                    }
                }
            }
        }
    }

    /// The next asks of a line, if only other queues' work is in their way and they have waited out the delay.
    fn claimants(&mut self, line: LineId, now: Time) -> Option<Members> {
        let others_are_in_the_way = match self.lines[line].block? {
            Block::Barred(Barred::Max(queue, _)) => queue != self.lines[line].queue,
            block => block == Block::NoRoom,
        };
        let members = self.members(line).filter(|_| others_are_in_the_way)?;
        let ask = &self.ledger[members[0]].ask;
        let due = (ask.preempts_since.filter(|_| !ask.is_backlog())? + self.settings.preemption_delay)
            .max(self.lines[line].may_preempt_at);
        if due > now {
            self.preempting.clock.alarm.set(due);
        }
        (due <= now).then_some(members)
    }

    /// Evictions on the cheapest nodes, and a promised reservation of each.
    fn plan_nodes(
        &mut self,
        line: LineId,
        members: &Members,
        reach: QueueId,
        visits: &mut usize,
        now: Time,
    ) -> Option<Proposal> {
        let leaf = self.lines[line].queue;
        let hunt = Hunt { shelters: &self.preempting.shelters, claimant: members[0], leaf, reach };
        let admitted = self.ledger[members[0]].reservation().map(|reservation| reservation.since);
        *visits += 1 + self.ledger.queue_count() / 8;
        if !self.ledger.queues().any(|(id, queue)| queue.is_leaf && hunt.may_take_from(&self.ledger, id)) {
            return None;
        }
        let weaker = self.weaker_than(line, members);
        let admission = crate::admission::Admission { lines: &self.lines, claims: &self.claims };
        let mut trial = self.ledger.trial(now);
        trial.unreserve_all(members.iter().copied());
        let own = trial.mark();
        trial.unreserve_all(weaker.outranked.iter().copied());
        admission.admit(&trial, line, members, admitted.is_some()).ok()?;
        let mark = trial.mark();
        let bookmark = &mut self.preempting.bookmark;
        clear_nodes(&mut trial, &hunt, members, admitted.unwrap_or(now), bookmark, visits).then_some(())?;
        let operations = trial.since(mark);
        trial.rewind(own);
        let rest = displacement::make_way(&mut trial, &operations, &weaker)?;
        let proposal: Proposal = trial.since(0).0.into_iter().chain(rest.0.iter().copied()).collect();
        drop(trial);
        // Only a weaker promise on its node may lack room, and then there is nothing to do for this claim.
        let is_so_already = |operation: &Operation| match *operation {
            Operation::Reserve { ask, node, .. } => {
                self.ledger[ask].reservation().is_some_and(|held| held.promised && held.node == node)
            }
            _ => false,
        };
        (!rest.0.iter().all(is_so_already)).then_some(proposal)
    }

    /// Evictions that bring a full parent under its max, on nodes that the claimants can use. Nothing can be reserved
    /// above a max, so a firm claim on the headroom keeps it for them.
    fn plan_headroom(
        &mut self,
        line: LineId,
        full: QueueId,
        promised: &Resources,
        visits: &mut usize,
        now: Time,
    ) -> Option<Proposal> {
        let (leaf, least) = (self.lines[line].queue, self.members(line)?);
        let mut batch: Members =
            if least.len() > 1 { least.clone() } else { self.lines.asks(line).take(BATCH).collect() };
        batch.retain(|&mut ask| !self.ledger[ask].ask.is_backlog());
        let weaker = self.weaker_than(line, &least);
        while batch.len() >= least.len() {
            let size = total_size(&self.ledger, &batch);
            let reach = reach(&self.ledger, leaf, &size, promised);
            let inside = reach.map(|reach| if self.ledger.is_within(reach, full) { reach } else { full });
            for reach in inside.into_iter().flat_map(|reach| widening(reach, full)) {
                let hunt = Hunt { shelters: &self.preempting.shelters, claimant: batch[0], leaf, reach };
                let mut trial = self.ledger.trial(now);
                trial.unreserve_all(weaker.outranked.iter().copied());
                if let Some(proposal) = clear_headroom(&mut trial, &hunt, &batch, full, visits) {
                    self.claims.make_firm(full, batch[0], size);
                    return Some(proposal).filter(|proposal| !proposal.0.is_empty());
                }
            }
            batch.truncate(if least.len() > 1 { 0 } else { batch.len() - 1 - batch.len() / 4 });
        }
        None
    }
}

/// The lowest queue above `leaf` whose own guarantee the claim would pass, or the root. None if that is the leaf.
fn reach(ledger: &Ledger, leaf: QueueId, size: &Resources, promised: &Resources) -> Option<QueueId> {
    let passed = ledger.lineage(leaf).find(|(_, queue)| {
        !within_guarantee(queue, size, |resource| {
            queue.usage.running(resource) + promised.get(resource) + size.get(resource)
        })
    });
    Some(passed.map_or(ledger.root(), |(id, _)| id)).filter(|&reach| reach != leaf)
}

/// Where to look for victims. Borrowers within `reach` pay first, but what they can give may not be enough.
fn widening(reach: QueueId, widest: QueueId) -> impl Iterator<Item = QueueId> {
    std::iter::once(reach).chain((reach != widest).then_some(widest))
}

/// Whether what is leaving its reserved node will make room for it.
fn is_provided_for(ledger: &Ledger, ask: ContainerId) -> bool {
    ledger[ask].reservation().is_some_and(|reservation| {
        let node = &ledger[reservation.node];
        node.shortfall(&node.allocated.beyond(&node.leaving), &node.reserved).is_empty()
    })
}

fn clear_headroom(
    trial: &mut Trial,
    hunt: &Hunt,
    members: &[ContainerId],
    full: QueueId,
    visits: &mut usize,
) -> Option<Proposal> {
    let (mark, now) = (trial.mark(), trial.now());
    // Nothing is reserved, so each round plans this again. From the front, it finds the nodes that it is clearing.
    let mut clear =
        |trial: &mut Trial, hunt: &Hunt| clear_nodes(trial, hunt, members, now, &mut Bookmark::default(), visits);
    let is_placed = clear(trial, hunt);
    if !is_placed {
        // Victims outside give no headroom. They are taken once there is some, when their room can be reserved.
        let anywhere = Hunt { reach: trial.root(), ..*hunt };
        (hunt.reach == full && clear(trial, &anywhere)).then_some(())?;
        trial.rewind(mark);
    }
    let (queue, size) = (&trial[full], total_size(trial, members));
    let over = size.map(|resource, amount| {
        let held = queue.usage.running(resource) + queue.usage.reserved.get(resource);
        let staying = held + queue.usage.overdue.get(resource) + if is_placed { 0 } else { amount };
        queue.cap(resource).filter(|cap| !cap.inherited).map_or(0, |cap| staying.saturating_sub(cap.amount))
    });
    if !over.is_empty() {
        let inside = trial.containers().filter(|(_, one)| one.queue().is_some_and(|leaf| trial.is_within(leaf, full)));
        let candidates: Vec<_> = inside.map(|(id, _)| id).collect();
        *visits += candidates.len();
        let victims = hunt.choose(trial, &candidates, &over, now)?;
        hunt.evict(trial, &victims).then_some(())?;
    }
    Some(trial.since(0).0.into_iter().filter(|operation| matches!(operation, Operation::Evict { .. })).collect())
}
