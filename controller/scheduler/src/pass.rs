//! One pass of scheduling: take in what changed, wake the lines that it could help, and serve them in order.

use std::time::Duration;

use crate::{
    Barred, ContainerId, Decision, Kind, NodeId, Proposal, Queue, QueueId, Refusal, Resource, Scheduler, Set, State,
    Text, Time,
    freed::Freed,
    ledger::{Change, GangId},
    lines::{Block, LineId, Trigger, Unit, decisive_terms},
    order::Order,
    placement,
};

const SWEEP_INTERVAL: Duration = Duration::from_secs(10);
/// With more nodes freed at once than this, the index is asked instead of each of them.
const FEW_NODES: usize = 8;
const SETTLING_TURNS: usize = 1024;
/// About how many other asks can be placed while one pod is being created.
const OVERTAKERS: u128 = 128;

#[derive(Default)]
pub(crate) struct Pass {
    /// Rises whenever a verdict or a figure may have changed.
    pub epoch: u64,
    changes: Vec<Change>,
    freed: Set<NodeId>,
    history: Freed,
    gangs: Set<GangId>,
    changed_nodes: Set<NodeId>,
    changed_queues: Set<QueueId>,
    all_queues_changed: bool,
    swept: Time,
    /// The queues whose own headroom is kept, in this pass, for pods that are being created.
    holding: Set<QueueId>,
    /// The pass has ended with lines still ready.
    is_cut_short: bool,
}

impl Pass {
    pub fn note_change(&mut self) {
        self.epoch += 1;
    }
}

/// How the turn of a line ended.
enum Turn {
    Over,
    /// Its pods are being created, and the room is kept for them.
    Held,
}

impl Scheduler {
    /// Makes decisions until none is left to make, or about `limit` wait to be polled. Returns whether more are left.
    pub fn schedule(&mut self, now: Time, limit: usize) -> bool {
        self.lines.stirred.extend(self.pass.holding.drain(..));
        self.tidy(now);
        if self.brake.placement {
            return false;
        }
        loop {
            let mut is_held = false;
            while let Some(line) = self.order.next(&self.ledger).filter(|_| !is_held && self.decisions.len() < limit) {
                is_held = matches!(self.serve(line, now), Turn::Held);
                self.digest();
            }
            // A stream of asks that fit must not keep those that do not from reserving and preempting.
            self.pass.is_cut_short = self.order.next(&self.ledger).is_some();
            self.reserve(now);
            self.preempt(now);
            self.digest();
            let has_more = self.order.next(&self.ledger).is_some();
            if self.pass.is_cut_short || !has_more {
                return has_more && !is_held;
            }
        }
    }

    /// Forgets what nothing refers to any more. [`Self::schedule`] does so too, so only a standby need call it.
    pub fn tidy(&mut self, now: Time) {
        self.digest();
        if now >= self.pass.swept + SWEEP_INTERVAL {
            self.pass.swept = now;
            self.lines.sweep();
            self.explained.clear();
            self.preempting.sweep(now);
            self.ledger.sweep(now);
        }
    }

    /// When [`Self::schedule`] has something to do even if no fact comes in. It may be in the past.
    pub fn next_wakeup(&self) -> Option<Time> {
        let preempting = self.preempting.clock.next(self.pass.epoch).filter(|_| !self.brake.preemption);
        let all_are_parked = !self.lines.is_empty() && self.order.next(&self.ledger).is_none();
        let next = self.reserving.clock.next(self.pass.epoch).into_iter().chain(preempting).min();
        next.filter(|_| all_are_parked && !self.brake.placement)
    }

    /// Rises whenever a verdict or a figure may have changed.
    pub fn epoch(&self) -> u64 {
        self.pass.epoch
    }

    /// The nodes whose figures may have changed since the last call.
    pub fn take_changed_nodes(&mut self) -> Vec<Text> {
        self.digest();
        self.pass.changed_nodes.drain(..).filter_map(|id| self.ledger.node_name(id).cloned()).collect()
    }

    /// The queues whose figures may have changed since the last call.
    pub fn take_changed_queues(&mut self) -> Vec<Text> {
        self.digest();
        let leaves = self.pass.changed_queues.drain(..).filter(|&id| self.ledger.has_queue(id));
        let mut changed: Set<_> = leaves.flat_map(|id| self.ledger.lineage(id)).map(|(id, _)| id).collect();
        if std::mem::take(&mut self.pass.all_queues_changed) {
            changed.extend(self.ledger.queues().map(|(id, _)| id));
        }
        changed.into_iter().map(|id| self.ledger[id].name.clone()).collect()
    }

    /// After a restart: gives the gangs that were half bound the room that was theirs, before anyone else is served.
    pub fn finish_gangs(&mut self, now: Time) {
        self.digest();
        let is_half_bound = |unit: &Unit| matches!(unit, Unit::Gang(gang) if self.ledger[*gang].running > 0);
        for line in self.lines.ids().filter(|&line| is_half_bound(&self.lines[line].unit)).collect::<Vec<_>>() {
            if self.lines.contains(line) && !self.brake.placement {
                self.serve(line, now);
                self.digest();
            }
        }
    }

    /// Serves the few lines that a reservation or an eviction has woken. Returns true if that is left to the pass.
    pub(crate) fn settle(&mut self, now: Time) -> bool {
        if self.pass.is_cut_short {
            // The others wait for their turn. A round must see every claim that holds a node, so those are tried.
            self.digest();
            for ask in self.ledger.reservations().map(|(ask, _)| ask).collect::<Vec<_>>() {
                if let Some(line) = self.lines.line_of(ask).filter(|&line| self.lines[line].block.is_none()) {
                    self.serve(line, now);
                    self.digest();
                }
            }
            return false;
        }
        for _ in 0..SETTLING_TURNS {
            self.digest();
            let Some(line) = self.order.next(&self.ledger) else { return false };
            if matches!(self.serve(line, now), Turn::Held) {
                break;
            }
        }
        self.digest();
        true
    }

    fn serve(&mut self, line: LineId, now: Time) -> Turn {
        let head = self.lines.head(line);
        if matches!(&self.lines[line].unit, Unit::Alike(like) if like.matched != decisive_terms(&self.ledger, head)) {
            self.refile(head);
            return Turn::Over;
        }
        let block = match self.propose(line, now) {
            Ok(_) if self.ledger[head].ask.is_backlog() => return self.serve_backlog(head),
            Ok(proposal) => {
                self.lines.set_dormant(line, false);
                match self.commit(&proposal, now) {
                    Ok(()) => return Turn::Over,
                    // The members of a gang may belong to different applications, and admission saw only the first.
                    Err(Refusal::Queue(bar)) if proposal.0.len() > 1 => Block::Barred(bar),
                    Err(refusal) => {
                        debug_assert!(false, "a fresh proposal was refused: {refusal}");
                        Block::NoRoom
                    }
                }
            }
            Err(block) => block,
        };
        // What its queue no longer allows, or its gang can no longer use, is not held.
        if block == Block::NoRoom || !self.unreserve_line(line, now) {
            self.park(line, block);
        }
        Turn::Over
    }

    fn propose(&mut self, line: LineId, now: Time) -> Result<Proposal, Block> {
        let members = self.members(line).ok_or(Block::GangIncomplete)?;
        let searched = self.lines[line].searched.filter(|_| members.len() == 1);
        let freed = searched.and_then(|position| self.pass.history.since(position));
        let among_freed = freed.map(|nodes| placement::choose_among(&self.ledger, members[0], nodes, now));
        if let [ask] = members[..]
            && self.ledger[ask].state == State::Waiting
        {
            self.admission().admit(&self.ledger, line, &members, false).map_err(Block::Barred)?;
            let node = among_freed.unwrap_or_else(|| placement::choose(&self.ledger, ask, now, |_| true));
            return Ok(Proposal::from_iter([crate::Operation::Allocate { ask, node: node.ok_or(Block::NoRoom)? }]));
        }
        if among_freed == Some(None) {
            return Err(Block::NoRoom);
        }
        let admitted = self.ledger[members[0]].reservation().is_some();
        let admission = crate::admission::Admission { lines: &self.lines, claims: &self.claims };
        let mut trial = self.ledger.trial(now);
        trial.unreserve_all(self.lines.asks(line));
        admission.admit(&trial, line, &members, admitted).map_err(Block::Barred)?;
        crate::gang::start_together(&mut trial, &members).then(|| trial.since(0)).ok_or(Block::NoRoom)
    }

    fn serve_backlog(&mut self, backlog: ContainerId) -> Turn {
        self.decisions.push_back(Decision::Wanted(backlog));
        match self.scarce_in(backlog) {
            None => drop(self.unfile(backlog)),
            Some(queue) if Some(queue) == self.ledger[backlog].queue() => {
                self.pass.holding.insert(queue);
                self.lines.stirred.insert(queue);
            }
            Some(_) => return Turn::Held,
        }
        Turn::Over
    }

    /// The highest queue, or the root, in which others could use up a backlog's room before its next pod comes.
    fn scarce_in(&self, backlog: ContainerId) -> Option<QueueId> {
        let (ledger, container) = (&self.ledger, &self.ledger[backlog]);
        let Kind::Backlog { count, .. } = container.ask.kind else { return None };
        let own = container.size().times(count);
        let wanted = |queue: &Queue, resource: Resource| {
            let others = queue.usage.pending.get(resource) - own.get(resource);
            own.get(resource) + others.min(OVERTAKERS * container.size().get(resource))
        };
        let cluster = &ledger[ledger.root()];
        // Twice, since free room comes in pieces.
        let fills = |(resource, _)| {
            ledger.allocated().get(resource) + 2 * wanted(cluster, resource) > cluster.capacity.get(resource)
        };
        if own.iter().any(fills) {
            return Some(ledger.root());
        }
        let capped = ledger.lineage(container.queue()?).filter(|(_, queue)| {
            let mut caps = queue.max.iter().filter(|cap| !cap.inherited && own.get(cap.resource) > 0);
            caps.any(|cap| queue.usage.used.get(cap.resource) + wanted(queue, cap.resource) > cap.amount)
        });
        capped.last().map(|(id, _)| id)
    }

    pub(crate) fn park(&mut self, line: LineId, block: Block) {
        let matters = match block {
            Block::Barred(Barred::Max(..)) => true,
            Block::NoRoom => self.must_know_if_hopeless(line),
            _ => false,
        };
        let is_reserved = self.ledger[self.lines.head(line)].reservation().is_some();
        let block = if matters && !is_reserved && self.is_hopeless(line) { Block::Hopeless } else { block };
        self.settle_claims(line, block);

        let (mut triggers, mut shapes) = (Vec::new(), Vec::new());
        match block {
            Block::Barred(Barred::User(queue)) => triggers.push(Trigger::Users(queue)),
            Block::Barred(bar) if !bar.is_lasting() => triggers.push(Trigger::Refund(bar.queue())),
            Block::NoRoom | Block::Hopeless => {
                for member in self.members(line).into_iter().flatten() {
                    let shape = &self.ledger[member].ask.shape;
                    triggers
                        .extend(shape.terms().hard().chain(decisive_terms(&self.ledger, member)).map(Trigger::Term));
                    triggers.extend(shape.storage.is_contended().then_some(Trigger::Exclusive));
                    shapes.push(shape.clone());
                }
            }
            Block::Barred(_) | Block::GangIncomplete => {}
        }
        self.lines.park(line, block, &triggers, &shapes, self.pass.history.position());
        self.pass.note_change();
        let competes = match block {
            Block::Barred(bar) => !bar.is_lasting() && !matches!(bar, Barred::Applications(_) | Barred::Drivers(_)),
            other => other == Block::NoRoom,
        };
        self.lines.set_dormant(line, !competes);
    }

    /// Takes in the ledger's changes.
    pub(crate) fn digest(&mut self) {
        let mut changes = std::mem::take(&mut self.pass.changes);
        self.ledger.take_changes(&mut changes);
        if changes.contains(&Change::Everything) {
            self.lines.wake_all(&self.ledger);
            self.claims.forget_misplaced(&self.ledger);
            (self.order, self.pass.all_queues_changed) = (Order::default(), true);
        } else if changes.contains(&Change::Nodes) {
            let woken = self.lines.ids().filter(|&line| !self.only_needs_room(line)).collect();
            self.lines.follow_nodes(&self.ledger, woken);
            (self.order, self.pass.all_queues_changed) = (Order::default(), true);
        }
        self.pass.epoch += u64::from(!changes.is_empty());
        changes.dedup();
        changes.drain(..).for_each(|change| self.take_in(change));
        self.pass.changes = changes;

        while let Some(gang) = self.pass.gangs.pop() {
            self.follow_gang(gang);
        }
        self.offer_freed_room();
        while let Some(queue) = self.lines.stirred.pop() {
            if self.ledger.has_queue(queue) {
                let line = self.lines.first_ready(queue).filter(|_| !self.pass.holding.contains(&queue));
                self.order.offer(&self.ledger, &self.lines, queue, line);
            }
        }
    }

    /// Whether an edited node concerns a parked line only by having room for it, of which it is told anyway.
    fn only_needs_room(&self, id: LineId) -> bool {
        let line = &self.lines[id];
        matches!((&line.unit, line.block, line.searched), (Unit::Alike(_), Some(Block::NoRoom), Some(_)))
            && !self.must_know_if_hopeless(id)
    }

    /// A line that can never go must neither count against other users nor keep headroom.
    fn must_know_if_hopeless(&self, line: LineId) -> bool {
        self.ledger[self.lines[line].queue].spec.user_limit.is_some() || self.has_claim(line)
    }

    fn take_in(&mut self, change: Change) {
        match change {
            Change::Freed(node) | Change::Filled(node) => {
                self.pass.changed_nodes.insert(node);
                self.pass.freed.extend((change == Change::Freed(node)).then_some(node));
            }
            Change::Refunded(queue) | Change::Charged(queue) => {
                self.pass.changed_queues.insert(queue);
                self.lines.stirred.insert(queue);
                if self.lines.has_waiters() && self.ledger.has_queue(queue) {
                    self.lines.fire(Trigger::Users(queue));
                    let refunded = self.ledger.lineage(queue).filter(|_| change == Change::Refunded(queue));
                    refunded.for_each(|(above, _)| self.lines.fire(Trigger::Refund(above)));
                }
            }
            Change::Application(application) => self.lines.follow_application(&self.ledger, application),
            Change::Gang(gang) => drop(self.pass.gangs.insert(gang)),
            Change::Term(term) => self.lines.fire(Trigger::Term(term)),
            Change::Exclusive => self.lines.fire(Trigger::Exclusive),
            Change::Nodes | Change::Everything => {}
        }
    }

    fn offer_freed_room(&mut self) {
        let (ledger, freed) = (&self.ledger, &self.pass.freed);
        if freed.is_empty() {
            return;
        }
        let nodes = freed.iter().filter(|&&node| ledger.node_name(node).is_some()).map(|&node| &ledger[node]);
        self.lines.offer_room(self.pass.history.position(), |size| {
            // An increase asks for no place for a pod, so its node may be full and out of the index.
            if freed.len() <= FEW_NODES || size.get(Resource::PODS) == 0 {
                nodes.clone().any(|node| size.fits_in(&node.free))
            } else {
                ledger.search(size, |_| std::ops::ControlFlow::Break(())).is_some()
            }
        });
        self.pass.freed.drain(..).for_each(|node| self.pass.history.push(node));
    }

    /// The container that an ask is for: itself, or the one that it would enlarge.
    pub fn subject_of(&self, id: ContainerId) -> ContainerId {
        match self.ledger.container(id).map(|container| container.ask.kind) {
            Some(Kind::Increase { of }) => of,
            _ => id,
        }
    }
}
