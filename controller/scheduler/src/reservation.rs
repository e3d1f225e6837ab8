//! An ask that has waited, and leads its queue, reserves the node where it should start soonest.
//!
//! A reservation never pins its ask: the ask stays in line, and when any node has room one commit drops the
//! reservation and allocates there. `ledger::backfill` says what the node stays open for, [`crate::displacement`]
//! who may take it away, and [`crate::review`] when it moves.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use slotmap::SecondaryMap;

use crate::{
    Arrival, Barred, ContainerId, Ledger, Map, Node, NodeId, Operation, Proposal, QueueId, Scheduler, Set, Text, Time,
    admission::Admission,
    displacement::{self, Weaker},
    distance::Distance,
    gang::{self, Members},
    ledger::{Fit, GangId, Trial, When},
    lines::{Block, LineId, Place, Unit},
    order::Order,
    placement,
    review::Watch,
    time::{Clock, Retries},
};

const PATIENCE: Duration = Duration::from_secs(2);
/// How many nodes one round looks at, give or take one search.
pub(crate) const VISITS_PER_ROUND: usize = 20_000;

#[derive(Default)]
pub(crate) struct Reserving {
    pub clock: Clock,
    retries: Retries,
    pub watches: SecondaryMap<ContainerId, Watch>,
}

/// What one round of reserving carries from line to line.
#[derive(Default)]
struct Round {
    order: Order,
    /// Nodes that a gang is next in line for.
    fenced: Set<NodeId>,
    /// For each queue, the lines that go before its leader, the next one last.
    overtakers: Map<QueueId, Vec<LineId>>,
    visits: usize,
}

/// What came of a line's attempt to reserve.
enum Outcome {
    Committed,
    /// The lines behind it may try.
    Passed,
    /// It leads its queue and has to wait, so those behind it do too.
    Leads,
}

impl Scheduler {
    /// Commits stored reservations again after a restart. A gang's stand or fall together.
    pub fn restore_reservations(&mut self, stored: &[(ContainerId, Text, Time)], now: Time) {
        let mut proposals: Map<Result<GangId, ContainerId>, Proposal> = Map::default();
        for &(ask, ref node, since) in stored {
            if let (Some(_), Some(node)) = (self.ledger.container(ask), self.ledger.node_id(node)) {
                let proposal = proposals.entry(self.ledger.forming_gang(ask).ok_or(ask)).or_default();
                proposal.0.push(Operation::Reserve { ask, node, since, promised: false });
            }
        }
        for proposal in proposals.values() {
            // One that no longer holds is simply not restored, and its ask chooses again.
            let _ = self.commit(proposal, now);
        }
    }

    /// Makes an ask, and the rest of its gang, choose again.
    pub fn unreserve(&mut self, ask: ContainerId, now: Time) {
        if let Some(line) = self.lines.line_of(ask).filter(|_| self.ledger[ask].reservation().is_some()) {
            self.unreserve_line(line, now);
        }
    }

    /// Returns whether the line had any reservation.
    pub(crate) fn unreserve_line(&mut self, line: LineId, now: Time) -> bool {
        let reserved = match self.lines[line].unit {
            Unit::Alike(_) => 0,
            Unit::Gang(gang) => self.ledger[gang].reserved as usize,
            Unit::Reserved(_) => 1,
        };
        let proposal: Proposal =
            self.lines.asks(line).filter_map(|ask| self.ledger.unreserve(ask)).take(reserved).collect();
        !proposal.0.is_empty() && self.commit(&proposal, now).is_ok()
    }

    pub(crate) fn reserve(&mut self, now: Time) {
        if self.lines.is_empty() {
            self.reserving = Reserving::default();
        }
        if self.lines.is_empty() || !self.reserving.clock.is_due(now, self.pass.epoch) {
            return;
        }
        self.review_reservations(now);
        if self.settle(now) {
            return self.reserving.clock.alarm.set(now);
        }
        let mut round = Round::default();
        for queue in self.lines.queues_with_parked_lines() {
            self.offer_next(&mut round, queue, None);
        }
        while let Some(line) = round.order.next(&self.ledger) {
            let (queue, place) = (self.lines[line].queue, self.lines[line].place());
            let overtakes = round.overtakers.get_mut(&queue).and_then(|lines| lines.pop_if(|next| *next == line));
            match self.try_to_reserve(&mut round, line, now) {
                Outcome::Leads => round.order.offer(&self.ledger, &self.lines, queue, None),
                Outcome::Passed => self.offer_next(&mut round, queue, overtakes.is_none().then_some((place, line))),
                Outcome::Committed => {
                    if self.settle(now) {
                        return self.reserving.clock.alarm.set(now);
                    }
                    round.order = Order::default();
                    let queues = self.lines.queues_with_parked_lines();
                    round.visits += 8 * queues.len();
                    queues.into_iter().for_each(|queue| self.offer_next(&mut round, queue, None));
                }
            }
            if round.visits > VISITS_PER_ROUND {
                return self.reserving.clock.alarm.set(now);
            }
        }
    }

    fn offer_next(&self, round: &mut Round, queue: QueueId, after: Option<(Place, LineId)>) {
        let mut in_order = self.lines.parked(queue, after).filter(|&line| self.needs_a_node(line));
        let leader = in_order.next();
        let overtakers = round.overtakers.entry(queue).or_insert_with(|| {
            let mut lines: Vec<_> =
                in_order.filter(|&line| leader.is_some_and(|leader| self.overtakes(line, leader))).collect();
            lines.sort_by_key(|&line| Reverse(self.seniority(line)));
            lines
        });
        while overtakers.pop_if(|line| !self.lines.contains(*line) || !self.needs_a_node(*line)).is_some() {}
        round.order.offer(&self.ledger, &self.lines, queue, overtakers.last().copied().or(leader));
    }

    fn needs_a_node(&self, line: LineId) -> bool {
        let head = &self.ledger[self.lines.head(line)];
        let is_held = match self.ledger.forming_gang(self.lines.head(line)) {
            Some(gang) => self.ledger[gang].reserved >= self.ledger[gang].missing(),
            None => head.reservation().is_some(),
        };
        let lacks_room = matches!(self.lines[line].block, Some(Block::NoRoom | Block::Barred(Barred::Max(..))));
        lacks_room && !is_held && !head.ask.is_backlog()
    }

    /// An older application with a steady stream of small asks always leads. A larger ask of the same priority, which
    /// has waited longer than the leader's next one, must reserve before it or never will.
    fn overtakes(&self, line: LineId, leader: LineId) -> bool {
        let [own, leading] = [line, leader].map(|line| &self.ledger[self.lines.head(line)]);
        let is_gang = |line: LineId| matches!(self.lines[line].unit, Unit::Gang(_));
        own.ask.priority == leading.ask.priority
            && self.seniority(line) < self.seniority(leader)
            && !is_gang(leader)
            && (is_gang(line) || !own.size().fits_in(leading.size()))
    }

    fn seniority(&self, line: LineId) -> (Time, Arrival) {
        let head = self.lines.head(line);
        (self.lines.waiting_since(head), self.ledger[head].ask.arrival)
    }

    fn try_to_reserve(&mut self, round: &mut Round, line: LineId, now: Time) -> Outcome {
        let Some(members) = self.members(line) else { return Outcome::Passed };
        // A gang that has lost a reserved member holds nothing until it can hold all.
        if self.unreserve_line(line, now) {
            return Outcome::Committed;
        }
        let ripe = members.iter().map(|&member| self.lines.waiting_since(member)).min().unwrap_or(now) + PATIENCE;
        let due = ripe.max(self.lines[line].may_reserve_at);
        if due > now {
            self.reserving.clock.alarm.set(due);
            return if ripe > now { Outcome::Leads } else { Outcome::Passed };
        }
        let weaker = self.weaker_than(line, &members);
        round.visits += 1 + self.ledger.reserved_node_count() / 8;
        let is_gang = self.ledger.forming_gang(members[0]).is_some();
        if weaker.outranked.is_empty() {
            if let Err(bar) = self.admission().admit(&self.ledger, line, &members, false) {
                if self.lines[line].block == Some(Block::NoRoom) {
                    self.park(line, Block::Barred(bar));
                    return Outcome::Committed;
                }
                return Outcome::Passed;
            }
            if !is_gang && weaker.indefinite.is_empty() && spare_nodes(&self.ledger, false) < 1 {
                return Outcome::Leads;
            }
        }
        if weaker.outranked.is_empty() && !rival_gang(&self.ledger, members[0]).is_empty() {
            return Outcome::Passed;
        }
        let (visits, fenced) = (self.ledger.node_count() + members.len(), round.fenced.len());
        round.visits += visits;
        if self.plan(round, line, &members, &weaker, now).is_some_and(|proposal| self.commit(&proposal, now).is_ok()) {
            return Outcome::Committed;
        }
        // A gang that is next in line for some nodes must say so in every round.
        if let Some(line) = self.lines.get_mut(line).filter(|_| round.fenced.len() == fenced) {
            line.may_reserve_at = self.reserving.retries.book(visits, now);
        }
        Outcome::Passed
    }

    /// Starting now at a weaker claim's cost comes first, then a node that no one holds, then a weaker claim's node.
    fn plan(
        &mut self,
        round: &mut Round,
        line: LineId,
        members: &Members,
        weaker: &Weaker,
        now: Time,
    ) -> Option<Proposal> {
        let rival_gang = rival_gang(&self.ledger, members[0]);
        let admission = Admission { lines: &self.lines, claims: &self.claims };
        let mut trial = self.ledger.trial(now);
        let may_displace = !weaker.outranked.is_empty();
        let mut attempt = |displacing: bool, place: &mut dyn FnMut(&mut Trial) -> bool| {
            trial.unreserve_all(weaker.outranked.iter().copied().filter(|_| displacing));
            let mark = trial.mark();
            let placed = admission.admit(&trial, line, members, false).is_ok() && place(&mut trial);
            let operations = trial.since(mark);
            trial.rewind(0);
            placed.then(|| displacement::make_way(&mut trial, &operations, weaker)).flatten()
        };
        let unfenced = |node: NodeId| !round.fenced.contains(&node);
        let mut reserve = |trial: &mut Trial| {
            rival_gang.iter().all(|&rival| trial[rival].reservation().is_none())
                && reserve_together(trial, members, &unfenced)
        };
        let proposal = may_displace
            .then(|| attempt(true, &mut |trial| gang::start_together(trial, members)))
            .flatten()
            .or_else(|| attempt(false, &mut reserve))
            .or_else(|| may_displace.then(|| attempt(true, &mut reserve)).flatten());

        // Lone asks would otherwise take each node in turn as it came free, and the gang would never hold them all.
        if proposal.is_none() && members.len() > 1 && rival_gang.is_empty() {
            trial.unreserve_all(trial.reservations().map(|(ask, _)| ask).collect::<Vec<_>>());
            if reserve_together(&mut trial, members, &|_| true) {
                round.fenced.extend(members.iter().filter_map(|&member| trial[member].state.node()));
            }
        }
        proposal
    }
}

/// The reserved members of any other gang in the partition of this one. One gang reserves there at a time.
pub(crate) fn rival_gang(ledger: &Ledger, member: ContainerId) -> Vec<ContainerId> {
    let (Some(gang), Some(queue)) = (ledger.forming_gang(member), ledger[member].queue()) else { return Vec::new() };
    let rivals = ledger.reservations().filter(|&(other, reservation)| {
        ledger.forming_gang(other).is_some_and(|other| other != gang)
            && ledger[queue].partition.matches(&ledger[reservation.node].spec.labels)
    });
    rivals.map(|(other, _)| other).collect()
}

/// How many more nodes may be reserved. Gangs do not count. Nodes that are `promised` have a cap of their own, so that
/// long waits elsewhere cannot keep a guarantee from being restored.
pub(crate) fn spare_nodes(ledger: &Ledger, promised: bool) -> isize {
    let allowed = (ledger.node_count() / 10).max(4) as isize;
    if (ledger.reserved_node_count() as isize) < allowed {
        return allowed - ledger.reserved_node_count() as isize;
    }
    let lone =
        ledger.reservations().filter(|&(ask, held)| held.promised == promised && ledger.forming_gang(ask).is_none());
    allowed - lone.map(|(_, reservation)| reservation.node).collect::<Set<_>>().len() as isize
}

/// The nodes that an ask may reserve, each with its distance.
pub(crate) fn distances<'a>(
    ledger: &'a Ledger,
    fit: &'a Fit,
    ask: ContainerId,
    now: Time,
) -> impl Iterator<Item = (Distance, NodeId)> {
    let open = placement::candidates(ledger, ask).filter(move |&(id, _)| ledger.may_join(id, ask, false));
    let may_be_indefinite = may_wait_indefinitely(ledger, ask);
    let all = open.filter_map(move |(id, node)| Some((Distance::to(ledger, fit, node, now)?, id)));
    all.filter(move |(distance, _)| may_be_indefinite || !distance.indefinite)
}

/// A wait that may never end must not close the cluster. So a gang holds no node for one, and lone asks at most half.
fn may_wait_indefinitely(ledger: &Ledger, ask: ContainerId) -> bool {
    ledger.forming_gang(ask).is_none() && ledger.reserved_node_count() < (ledger.node_count() / 2).max(1)
}

/// Reserves the closest node for every member in the trial, or for none.
fn reserve_together(trial: &mut Trial, members: &[ContainerId], open: &dyn Fn(NodeId) -> bool) -> bool {
    let (members, now) = (gang::largest_first(trial, members), trial.now());
    gang::in_some_domain(trial, &members, |trial, allowed: &dyn Fn(&Node) -> bool| {
        let mut closest = BinaryHeap::new();
        members.iter().enumerate().all(|(position, &ask)| {
            let fit = Fit::new(trial, ask, When::Eventually);
            if position > 0 && trial[members[position - 1]].ask.shape != trial[ask].ask.shape {
                closest.clear();
            }
            // Members of one shape share the search. A node's entry is brought up to date when it comes to the top.
            let mut searched = false;
            let node = loop {
                let Some(Reverse((was, node))) = closest.pop() else {
                    if std::mem::replace(&mut searched, true) {
                        return false;
                    }
                    let usable =
                        distances(trial, &fit, ask, now).filter(|&(_, node)| open(node) && allowed(&trial[node]));
                    closest = usable.map(Reverse).collect();
                    continue;
                };
                let is = Distance::to(trial, &fit, &trial[node], now).filter(|is| is.indefinite == was.indefinite);
                let Some(is) = is else { continue };
                closest.push(Reverse((is, node)));
                if is <= was {
                    break node;
                }
            };
            drop(fit);
            trial.apply_on_node(Operation::Reserve { ask, node, since: now, promised: false }).is_ok()
        })
    })
}
