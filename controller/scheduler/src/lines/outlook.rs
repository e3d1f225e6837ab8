//! What stands between an ask and its start, for a reader who wants more than [`Scheduler::explain`] says.

use super::Place;
use crate::{
    ContainerId, Node, Scheduler, Time,
    ledger::{Fit, When},
};

impl Scheduler {
    /// The asks of its queue that are tried before this one, in that order.
    pub fn ahead_of(&self, id: ContainerId) -> Vec<ContainerId> {
        let lines = &self.lines;
        let Some(line) = lines.line_of(id) else { return Vec::new() };
        let place = |id: ContainerId| {
            let filed = &lines.filed[id];
            Place { ask: filed.arrival, ..lines.groups[filed.group].place }
        };
        let asks = lines.in_queue(lines[line].queue).flat_map(|line| lines.asks(line));
        let mut ahead: Vec<_> = asks.filter(|&other| place(other) < place(id)).collect();
        ahead.sort_by_cached_key(|&other| place(other));
        ahead
    }

    /// The nodes that only a lack of room, or what runs there, could keep this ask from.
    pub fn eligible_nodes(&self, id: ContainerId) -> Vec<&Node> {
        let fit = Fit::new(&self.ledger, id, When::Eventually);
        self.ledger.nodes().map(|(_, node)| node).filter(|node| fit.eligible(node).is_ok()).collect()
    }

    /// The allocations on a node whose ports or tags keep this ask off it.
    pub fn clashing_with(&self, id: ContainerId, node: &Node) -> Vec<ContainerId> {
        let fit = Fit::new(&self.ledger, id, When::Eventually);
        let clashes = |other: &ContainerId| fit.clashes_on(node).any(|one| std::ptr::eq(one, &self.ledger[*other]));
        node.allocations.iter().copied().filter(clashes).collect()
    }

    /// The time by which deadlines and grace periods alone will have made room for the reservations on a node.
    pub fn room_by(&self, node: &Node) -> Option<Time> {
        self.ledger.room_by(node, &node.reserved)
    }

    /// The time by which an allocation is sure to have ended.
    pub fn ends_by(&self, id: ContainerId) -> Option<Time> {
        self.ledger[id].ends_by()
    }
}
