//! Which nodes are cleared for a claim: for each member, the cheapest of a hundred that would do.

use crate::{
    ContainerId, Node, NodeId, Operation, Set, Time, gang,
    ledger::{Fit, Trial, When},
    placement,
    victims::{Cost, Hunt},
};

const NODES_COMPARED: usize = 100;
/// How many of those may be nodes that are being cleared already, and how many the last claim's runners-up.
const CLEARING: usize = 50;
const RUNNERS_UP: usize = 25;

/// Where the next claim's search starts. From the front, it would pass every node that earlier claims have taken.
#[derive(Clone, Default)]
pub(crate) struct Bookmark {
    position: usize,
    /// The cheapest nodes that were not taken. They carry a claim over a run of dear ones, such as packed drivers.
    runners_up: Vec<NodeId>,
}

/// The search for one claim's members.
struct Search<'a> {
    hunt: &'a Hunt<'a>,
    start: Bookmark,
    next: &'a mut Bookmark,
    /// The nodes at the start that would not do for one member will not do for the next of its shape.
    spent: usize,
    visits: &'a mut usize,
}

/// Evicts in the trial, and promises each member a node.
pub(crate) fn clear_nodes(
    trial: &mut Trial,
    hunt: &Hunt,
    members: &[ContainerId],
    since: Time,
    bookmark: &mut Bookmark,
    visits: &mut usize,
) -> bool {
    let members = gang::largest_first(trial, members);
    let mut search = Search { hunt, start: bookmark.clone(), next: bookmark, spent: 0, visits };
    gang::in_some_domain(trial, &members, |trial, allowed| {
        let mut shape = None;
        members.iter().all(|&ask| {
            let own = trial[ask].ask.shape.clone();
            if !own.spread.is_empty() || shape.replace(own) != shape {
                search.spent = 0;
            }
            search.cheapest_node(trial, ask, allowed).is_some_and(|(node, victims)| {
                hunt.evict(trial, &victims)
                    && trial.apply_on_node(Operation::Reserve { ask, node, since, promised: true }).is_ok()
            })
        })
    })
}

impl Search<'_> {
    fn cheapest_node(
        &mut self,
        trial: &Trial,
        ask: ContainerId,
        allowed: &dyn Fn(&Node) -> bool,
    ) -> Option<(NodeId, Vec<ContainerId>)> {
        let (fit, now) = (Fit::new(trial, ask, When::Eventually), trial.now());
        // Nodes that are being cleared already come early, since they may have room to spare.
        let clearing = trial.reservations().rev().filter(|(_, held)| held.promised).take(CLEARING);
        let runners_up = self.start.runners_up.iter().copied().filter(|&node| trial.node_name(node).is_some());
        let former = trial.formerly_reserved(ask).into_iter();
        let likely: Set<_> = former.chain(clearing.map(|(_, held)| held.node)).chain(runners_up).collect();

        let candidates = || placement::candidates(trial, ask).map(|(id, _)| id).enumerate();
        let in_turn = candidates().skip(self.start.position).chain(candidates().take(self.start.position));
        let (mut first_that_does, mut reached) = (None, self.start.position);
        let others = in_turn.enumerate().skip(self.spent).map(|(step, (position, id))| {
            reached = position + 1;
            (Some(step), id)
        });
        let choices = likely.iter().map(|&id| (None, id)).chain(others).filter_map(|(step, id)| {
            let node = &trial[id];
            *self.visits += 1;
            let is_open = trial.may_join(id, ask, true) && allowed(node) && fit.may_wait_on(node).is_ok();
            if !is_open || fit.clashes_beyond(node) || fit.clashes_on(node).any(|other| !other.is_leaving()) {
                return None;
            }
            *self.visits += node.allocations.len() / 4;
            let staying = node.allocated.beyond(&node.leaving).plus(&node.reserved);
            let shortfall = node.shortfall(&staying, trial[ask].size());
            let victims = self.hunt.choose(trial, &node.allocations, &shortfall, now)?;
            first_that_does = first_that_does.or(step);
            Some((Cost::of(trial, &victims, now), id, victims))
        });
        let mut choices: Vec<_> = choices.take(NODES_COMPARED).collect();
        choices.sort_by_key(|&(cost, ..)| cost);
        self.spent = first_that_does.unwrap_or(self.spent);
        if choices.len() == NODES_COMPARED {
            let runners_up = choices[1..=RUNNERS_UP].iter().map(|&(_, node, _)| node).collect();
            *self.next = Bookmark { position: reached, runners_up };
        }
        choices.into_iter().next().map(|(_, node, victims)| (node, victims))
    }
}
