//! Which node an ask starts on: the first in the index's order that takes it, unless a preference says otherwise.
//!
//! An ask that has a deadline is packed in time too: among the next few nodes it joins the work that ends when it does.
//! Nodes then empty all at once, and a large ask has one to wait for that is not held up by a single long job.

use std::{ops::ControlFlow, time::Duration};

use smallvec::SmallVec;

use crate::{
    Container, ContainerId, Ledger, Lifetime, Node, NodeId, Policy, Preference, Time,
    ledger::{Fit, When},
};

/// A taint that only discourages outweighs any one preference.
const SOFT_TAINT_PENALTY: u64 = 300;
const SKEW_PENALTY: u64 = 100;
/// How many nodes an ask with a deadline looks at, from the first that would do.
const NODES_COMPARED: usize = 16;

pub(crate) fn choose(ledger: &Ledger, ask: ContainerId, now: Time, allowed: impl Fn(&Node) -> bool) -> Option<NodeId> {
    best(ledger, ask, named_nodes(ledger, &ledger[ask]).as_deref(), now, allowed)
}

/// Like [`choose`], for an ask that no other node takes. If it has no pod terms, it may hold a reservation.
pub(crate) fn choose_among(
    ledger: &Ledger,
    ask: ContainerId,
    nodes: impl Iterator<Item = NodeId>,
    now: Time,
) -> Option<NodeId> {
    let has_room = |node: &NodeId| ledger.node_name(*node).is_some() && ledger[ask].size().fits_in(&ledger[*node].free);
    let mut nodes: SmallVec<[NodeId; 8]> = nodes.filter(has_room).collect();
    if let Some(own) = ledger[ask].state.node().filter(|own| nodes.contains(own)) {
        return Some(own);
    }
    nodes.sort_by_key(|&node| ledger.rank(node));
    (!nodes.is_empty()).then(|| best(ledger, ask, Some(&nodes), now, |_| true)).flatten()
}

/// Of `nodes`, or else of all.
fn best(
    ledger: &Ledger,
    ask: ContainerId,
    nodes: Option<&[NodeId]>,
    now: Time,
    allowed: impl Fn(&Node) -> bool,
) -> Option<NodeId> {
    let container = &ledger[ask];
    let fit = Fit::new(ledger, ask, When::Now);
    let wishes = Wishes::of(ledger, container, &fit);
    let end = match container.ask.shape.lifetime {
        Lifetime::Bounded(lifetime) if ledger.policy() == Policy::Pack => Some(now + lifetime),
        _ => None,
    };
    let mut visits_left = if end.is_some() { NODES_COMPARED } else { 1 };
    let mut best: Option<((u64, Mismatch), NodeId)> = None;
    let mut visit = |id: NodeId| {
        let node = &ledger[id];
        let penalty = wishes.as_ref().map_or(0, |wishes| wishes.penalty(node));
        let is_better = |cost| best.is_none_or(|(least, _)| cost < least);
        if is_better((penalty, Mismatch::default())) && fit.starts(node, false, now).is_ok() && allowed(node) {
            let cost = (penalty, end.map(|end| Mismatch::of(ledger, container, node, now, end)).unwrap_or_default());
            if is_better(cost) {
                best = Some((cost, id));
            }
        }
        if let Some(((0, mismatch), _)) = best {
            visits_left -= 1;
            if visits_left == 0 || mismatch == Mismatch::default() {
                return ControlFlow::Break(());
            }
        }
        ControlFlow::Continue(())
    };
    match nodes {
        Some(nodes) => nodes.iter().copied().try_for_each(&mut visit).break_value(),
        None => ledger.search(container.size(), &mut visit),
    };
    best.map(|(_, node)| node)
}

/// The nodes that are worth trying for an ask, however full they are.
pub(crate) fn candidates(ledger: &Ledger, ask: ContainerId) -> impl Iterator<Item = (NodeId, &Node)> {
    let named = named_nodes(ledger, &ledger[ask]);
    let all = ledger.nodes().take(if named.is_some() { 0 } else { usize::MAX });
    named.into_iter().flatten().map(|id| (id, &ledger[id])).chain(all)
}

fn named_nodes(ledger: &Ledger, container: &Container) -> Option<Vec<NodeId>> {
    let names = container.ask.shape.node_affinity.iter().find_map(|affinity| affinity.names())?;
    Some(names.into_iter().filter_map(|name| ledger.node_id(name)).collect())
}

/// How ill an ask's deadline suits those on a node. Lower is better.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
struct Mismatch {
    /// The node has devices and the ask needs none, so time has no say.
    wastes_devices: bool,
    /// How much later the node would be empty.
    prolongs: Duration,
    /// How long the node stays in use after the ask. That room is better kept for longer asks.
    outlasts: Duration,
}

impl Mismatch {
    fn of(ledger: &Ledger, container: &Container, node: &Node, now: Time, end: Time) -> Self {
        if node.has_devices_to_waste_on(container.size()) {
            return Self { wastes_devices: true, ..Self::default() };
        }
        let empty = ledger.empty_by(node).unwrap_or(Time(u64::MAX)).max(now);
        Self { wastes_devices: false, prolongs: end.since(empty), outlasts: empty.since(end) }
    }
}

/// An ask's preferences. A node's penalty is zero if no node could do better, which ends the search.
struct Wishes<'a> {
    ledger: &'a Ledger,
    container: &'a Container,
    /// For each preference, the fewest matching pods that any domain has.
    least: Vec<u32>,
}

impl<'a> Wishes<'a> {
    fn of(ledger: &'a Ledger, container: &'a Container, fit: &Fit) -> Option<Self> {
        let shape = &container.ask.shape;
        (!shape.preferences.is_empty() || ledger.has_soft_taints()).then(|| {
            let terms = shape.terms().preferences.iter();
            Self {
                ledger,
                container,
                least: terms.map(|term| term.map_or(0, |term| fit.least_in_a_domain(term, 0))).collect(),
            }
        })
    }

    fn penalty(&self, node: &Node) -> u64 {
        let shape = &self.container.ask.shape;
        let wishes = shape.preferences.iter().zip(&shape.terms().preferences).zip(&self.least);
        let unmet = wishes.map(|((preference, term), &least)| {
            let term = term.map(|term| &self.ledger.terms()[term]);
            let pods = term.and_then(|term| term.at(node)).map(|domain| domain.matching.running);
            let surplus = pods.map(|pods| u64::from(pods.saturating_sub(least)));
            match preference {
                Preference::Node(affinity, weight) if !affinity.matches(&node.name, &node.spec.labels) => {
                    (*weight).into()
                }
                Preference::Near(_, weight)
                    if pods.unwrap_or(0) == 0 && term.is_some_and(|term| !term.domains.is_empty()) =>
                {
                    (*weight).into()
                }
                Preference::Apart(_, weight) => u64::from(*weight) * surplus.unwrap_or(0),
                Preference::Spread(_) => SKEW_PENALTY * surplus.unwrap_or(u32::MAX.into()),
                Preference::Node(..) | Preference::Near(..) => 0,
            }
        });
        unmet.sum::<u64>() + SOFT_TAINT_PENALTY * node.spec.untolerated(&shape.tolerations, true) as u64
    }
}
