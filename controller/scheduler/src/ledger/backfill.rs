//! What a reserved node stays open for: whatever cannot delay the asks that reserved it.

use super::{Container, Ledger, Life, Node};
use crate::{Lifetime, Resources, Time};

/// How many of a gang's nodes are asked when it can start. Fewer give an earlier bound, which only allows less.
const GANG_NODES_ASKED: usize = 64;

impl Ledger {
    pub(super) fn passes_reservations(&self, node: &Node, newcomer: &Container, now: Time) -> bool {
        node.reservations.is_empty()
            || self.fits_beside(node, newcomer.size())
            || self.ends_before_the_start(node, newcomer, now)
            || self.has_driver_on(node, newcomer)
    }

    /// The time by which deadlines and grace periods alone will have made room for `need`.
    pub(crate) fn room_by(&self, node: &Node, need: &Resources) -> Option<Time> {
        let mut missing = node.shortfall(&node.allocated, need);
        if missing.is_empty() || node.bounded == 0 {
            return missing.is_empty().then_some(Time(0));
        }
        let allocations = node.allocations.iter().map(|&id| &self.containers[id]);
        let mut ends: Vec<_> = allocations.filter_map(|one| Some((one.ends_by()?, one.size()))).collect();
        ends.sort_unstable_by_key(|&(end, _)| end);
        ends.into_iter().find_map(|(end, size)| {
            missing = missing.beyond(size);
            missing.is_empty().then_some(end)
        })
    }

    /// The time by which deadlines and grace periods alone will have left nothing but daemons on the node.
    pub(crate) fn empty_by(&self, node: &Node) -> Option<Time> {
        let mut passing = node.allocations.iter().map(|&id| &self.containers[id]).filter(|one| !one.is_permanent());
        passing.try_fold(Time(0), |latest, one| Some(latest.max(one.ends_by()?)))
    }

    /// The reservation starts only after every allocation that is too large to run beside it has ended. Any other may
    /// still be there then, so the newcomer must fit beside all of those.
    fn fits_beside(&self, node: &Node, size: &Resources) -> bool {
        let contested = size.map(|resource, amount| if node.reserved.get(resource) > 0 { amount } else { 0 });
        let beside = node.spec.capacity.beyond(&node.reserved).beyond(&node.daemons);
        if !contested.fits_in(&beside) {
            return false;
        }
        let mut needed = contested.clone();
        for other in node.allocations.iter().map(|&id| &self.containers[id]) {
            let must_end = node.reserved.iter().any(|(resource, _)| other.size().get(resource) > beside.get(resource));
            if !must_end && !other.is_permanent() {
                needed += other.size();
            }
        }
        contested.iter().all(|(resource, _)| needed.get(resource) <= beside.get(resource))
    }

    fn ends_before_the_start(&self, node: &Node, newcomer: &Container, now: Time) -> bool {
        let Lifetime::Bounded(lifetime) = newcomer.ask.shape.lifetime else { return false };
        let late_enough =
            |node: &Node, need: &Resources| self.room_by(node, need).is_some_and(|start| now + lifetime <= start);
        node.reservations.iter().all(|&holder| match self.forming_gang(holder) {
            None => late_enough(node, self.containers[holder].size()),
            Some(gang) => {
                let reserved = self.gangs[gang].members.iter().filter_map(|&id| self.containers[id].reservation());
                let nodes = reserved.take(GANG_NODES_ASKED).map(|reservation| &self.nodes[reservation.node]);
                std::iter::once(node).chain(nodes).any(|node| late_enough(node, &node.reserved))
            }
        })
    }

    /// A driver ends only after its executors have run. Keeping them off would have the reservation wait for itself.
    pub(crate) fn has_driver_on(&self, node: &Node, container: &Container) -> bool {
        let application = |container: &Container| container.charge.as_ref().map(|charge| charge.application);
        let driven = application(container).and_then(|id| self.standing(id)?.driven);
        driven.is_some()
            && !container.ask.is_driver()
            && node.allocations.iter().map(|&id| &self.containers[id]).any(|other| {
                other.ask.is_driver()
                    && other.life() == Some(Life::Running)
                    && application(other) == driven
                    && !node.shortfall(&node.daemons.plus(other.size()), &node.reserved).is_empty()
            })
    }
}
