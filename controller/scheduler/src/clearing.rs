//! Which nodes are cleared for a claim: the cheapest of a hundred that would do.
//!
//! On a cluster with more, each search goes on where the last one stopped. From the front, it would pass every node
//! that earlier claims have taken.

use crate::{
    ContainerId, Node, NodeId, Operation, Set, Time, gang,
    ledger::{Fit, Trial, When},
    placement,
    victims::{Cost, Hunt},
};

const NODES_COMPARED: usize = 100;
/// How many of those may be nodes that are being cleared already, and how many the last search's runners-up.
const CLEARING: usize = 50;
const RUNNERS_UP: usize = 25;

/// What one search leaves for the next.
#[derive(Default)]
pub(crate) struct Search {
    /// The work of this round, in nodes looked at.
    pub visits: usize,
    /// A position among the candidates.
    resume_at: usize,
    /// The cheapest nodes that were not taken. They carry a claim over a run of dear ones, such as packed drivers.
    runners_up: Vec<NodeId>,
}

/// Evicts in the trial, and promises each member a node.
pub(crate) fn clear_nodes(
    trial: &mut Trial,
    hunt: &Hunt,
    members: &[ContainerId],
    since: Time,
    search: &mut Search,
) -> bool {
    let members = gang::largest_first(trial, members);
    gang::in_some_domain(trial, &members, |trial, allowed| {
        members.iter().all(|&ask| {
            search.cheapest_node(trial, hunt, ask, allowed).is_some_and(|(node, victims)| {
                hunt.evict(trial, &victims)
                    && trial.apply_on_node(Operation::Reserve { ask, node, since, promised: true }).is_ok()
            })
        })
    })
}

impl Search {
    fn cheapest_node(
        &mut self,
        trial: &Trial,
        hunt: &Hunt,
        ask: ContainerId,
        allowed: &dyn Fn(&Node) -> bool,
    ) -> Option<(NodeId, Vec<ContainerId>)> {
        let (fit, now) = (Fit::new(trial, ask, When::Eventually), trial.now());
        // Nodes that are being cleared already come early, since they may have room to spare.
        let clearing = trial.reservations().rev().filter(|(_, held)| held.promised).take(CLEARING);
        let runners_up = self.runners_up.drain(..).filter(|&node| trial.node_name(node).is_some());
        let former = trial.formerly_reserved(ask).into_iter();
        let likely: Set<_> = former.chain(clearing.map(|(_, held)| held.node)).chain(runners_up).collect();

        let candidates = || placement::candidates(trial, ask).enumerate();
        let in_turn = candidates().skip(self.resume_at).chain(candidates().take(self.resume_at));
        let mut next = self.resume_at;
        let others = in_turn.filter_map(|(position, (id, _))| {
            next = position + 1;
            (!likely.contains(&id)).then_some(id)
        });
        let choices = likely.iter().copied().chain(others).filter_map(|id| {
            let node = &trial[id];
            self.visits += 1;
            let is_open = trial.may_join(id, ask, true) && allowed(node) && fit.may_wait_on(node).is_ok();
            if !is_open || fit.clashes_beyond(node) || fit.clashes_on(node).any(|other| !other.is_leaving()) {
                return None;
            }
            self.visits += node.allocations.len() / 4;
            let staying = node.allocated.beyond(&node.leaving).plus(&node.reserved);
            let victims = hunt.choose(trial, &node.allocations, &node.shortfall(&staying, trial[ask].size()), now)?;
            Some((Cost::of(trial, &victims, now), id, victims))
        });
        let mut choices: Vec<_> = choices.take(NODES_COMPARED).collect();
        choices.sort_by_key(|&(cost, ..)| cost);
        if choices.len() == NODES_COMPARED {
            self.resume_at = next;
            self.runners_up.extend(choices[1..=RUNNERS_UP].iter().map(|&(_, node, _)| node));
        }
        choices.into_iter().next().map(|(_, node, victims)| (node, victims))
    }
}
