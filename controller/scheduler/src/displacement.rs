//! Which reservations give way to a stronger claim.
//!
//! A claim under its queue's guarantee displaces one that is not. Priority counts only within a queue, and never
//! puts a claim that is not under the guarantee in place of one that is. Ties keep the incumbent.

use std::cmp::Reverse;

use crate::{
    ContainerId, Operation, Proposal, Resources, Scheduler, Set,
    admission::{is_guaranteed, total_size, within_guarantee},
    distance::Distance,
    ledger::{Fit, Trial, When},
    lines::LineId,
    reservation::spare_nodes,
};

/// The reservations that a claim may displace, weakest first.
pub(crate) struct Weaker {
    pub outranked: Vec<ContainerId>,
    /// They wait for something that may never end, so they give their part of the cap on reserved nodes to a
    /// reservation that does not. Otherwise a few of them could keep every other ask from reserving.
    pub indefinite: Vec<ContainerId>,
}

impl Scheduler {
    pub(crate) fn weaker_than(&self, line: LineId, members: &[ContainerId]) -> Weaker {
        let (ledger, leaf) = (&self.ledger, self.lines[line].queue);
        let claimant = &ledger[members[0]];
        let (size, is_charged) = (total_size(ledger, members), claimant.reservation().is_some());
        let guaranteed = is_guaranteed(&ledger[leaf], &size, is_charged);
        let inherits = |given_up: &Resources| {
            within_guarantee(&ledger[leaf], &size, |resource| {
                let asked = if is_charged { 0 } else { size.get(resource) };
                ledger[leaf].usage.running(resource) + ledger[leaf].usage.reserved.get(resource) + asked
                    - given_up.get(resource)
            })
        };
        let at_max = matches!(self.lines[line].block, Some(crate::lines::Block::Barred(crate::Barred::Max(..))));
        let mut weaker = Weaker { outranked: Vec::new(), indefinite: Vec::new() };
        for (id, reservation) in ledger.reservations() {
            let holder = &ledger[id];
            let Some(queue) = holder.queue() else { continue };
            if holder.gang().is_some() && holder.gang() == claimant.gang() {
                continue;
            }
            let is_owed = reservation.promised || is_guaranteed(&ledger[queue], holder.size(), true);
            let is_weaker = if queue == leaf {
                // An heir without the holder's guarantee would lose the node to another queue, whose own priorities
                // could do the same, and the node would go round for ever.
                holder.ask.priority < claimant.ask.priority && (!is_owed || inherits(holder.size()))
            } else {
                guaranteed && !is_owed
            };
            // Its charge must not keep out the executors of a driver that it waits for.
            if is_weaker || (at_max && ledger.has_driver_on(&ledger[reservation.node], claimant)) {
                weaker.outranked.push(id);
            }
            if !reservation.promised && self.reserving.watches.get(id).is_some_and(|watch| watch.indefinite) {
                weaker.indefinite.extend(ledger.forming_gang(id).is_none().then_some(id));
            }
        }
        let youngest_first = |&id: &ContainerId| Reverse(ledger[id].reservation().map(|reservation| reservation.since));
        weaker.outranked.sort_by_key(youngest_first);
        weaker.indefinite.sort_by_key(youngest_first);
        weaker
    }
}

/// Puts before `operations` as few displacements as let them hold. The trial is left as it was found.
pub(crate) fn make_way(trial: &mut Trial, operations: &Proposal, weaker: &Weaker) -> Option<Proposal> {
    let mark = trial.mark();
    let promised = operations.0.iter().any(|operation| matches!(operation, Operation::Reserve { promised: true, .. }));
    let holds = |trial: &mut Trial, displaced: &[ContainerId]| {
        // A gang gives up all its nodes or none.
        let gangs: Set<_> = displaced.iter().filter_map(|&ask| trial.forming_gang(ask)).collect();
        let fellows: Vec<_> = gangs.iter().flat_map(|&gang| trial[gang].members.iter().copied()).collect();
        trial.unreserve_all(displaced.iter().copied().chain(fellows));
        let spare_before = spare_nodes(trial, promised);
        let applies = operations.0.iter().all(|&operation| trial.apply(operation).is_ok());
        let proposal =
            (applies && spare_nodes(trial, promised) >= spare_before.min(0) && has_one_gang(trial, operations))
                .then(|| trial.since(mark));
        trial.rewind(mark);
        proposal
    };
    if let Some(proposal) = holds(trial, &[]) {
        return Some(proposal);
    }
    let targets: Set<_> = operations.0.iter().filter_map(|operation| operation.node()).collect();
    let in_the_way = |ask: &ContainerId| trial[*ask].state.node().is_some_and(|node| targets.contains(&node));
    // An indefinite wait displaces only its like, or the two rules would have reservations displace each other for ever.
    let is_definite = is_definite(trial, operations);
    let outranked = weaker.outranked.iter().copied().filter(|ask| is_definite || weaker.indefinite.contains(ask));
    let (mut displaced, mut spare): (Vec<_>, Vec<_>) = outranked.partition(in_the_way);
    let first = displaced.len();
    spare.extend(weaker.indefinite.iter().filter(|ask| is_definite && !weaker.outranked.contains(ask)));
    // The shortest run of the weakest that is enough. The last of a run may be enough by itself.
    displaced.extend(spare);
    holds(trial, &displaced)?;
    let lengths: Vec<usize> = (first..displaced.len()).collect();
    let enough = first + lengths.partition_point(|&length| holds(trial, &displaced[..length]).is_none());
    displaced.truncate(enough);
    let least: Vec<_> = displaced[..first].iter().chain(displaced[first..].last()).copied().collect();
    holds(trial, &least).or_else(|| holds(trial, &displaced))
}

/// Whether, with the operations applied, no other gang has reserved in the partition of theirs.
fn has_one_gang(trial: &Trial, operations: &Proposal) -> bool {
    let reserving = operations.0.iter().find(|operation| matches!(operation, Operation::Reserve { .. }));
    reserving.is_none_or(|operation| crate::reservation::rival_gang(trial, operation.container()).is_empty())
}

fn is_definite(trial: &Trial, operations: &Proposal) -> bool {
    operations.0.iter().all(|operation| match *operation {
        Operation::Reserve { ask, node, promised: false, .. } => {
            let fit = Fit::new(trial, ask, When::Eventually);
            Distance::to(trial, &fit, &trial[node], trial.now()).is_some_and(|distance| !distance.indefinite)
        }
        _ => true,
    })
}
