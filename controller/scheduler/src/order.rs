//! Whose turn it is: among siblings, the lowest dominant share goes first.

use std::collections::BTreeSet;

use slotmap::SecondaryMap;

use crate::{
    Arrival, KnownShape, Ledger, Queue, QueueId, Resource,
    lines::{LineId, Lines},
    resources::ratio,
};

/// The tree of the queues that have a line to offer.
#[derive(Default)]
pub(crate) struct Order {
    children: SecondaryMap<QueueId, BTreeSet<(Rank, QueueId)>>,
    /// The line that each queue offers itself, and the one that it offers for its subtree.
    own: SecondaryMap<QueueId, Head>,
    offers: SecondaryMap<QueueId, (Rank, Head)>,
}

#[derive(Clone)]
struct Head {
    line: LineId,
    shape: KnownShape,
    arrival: Arrival,
}

/// Lower goes first. Shares are kept as bits, which order as the numbers do.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Rank {
    tier: Tier,
    share: u64,
    arrival: Arrival,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Tier {
    UnderGuarantee,
    Borrowing,
    /// Queues of weight zero share evenly what no other wants.
    Weightless,
}

impl Order {
    pub fn next(&self, ledger: &Ledger) -> Option<LineId> {
        self.first_below(ledger.root()).map(|head| head.line)
    }

    /// Sets the line that a queue offers, and ranks it and the queues above it by what they use now.
    pub fn offer(&mut self, ledger: &Ledger, lines: &Lines, queue: QueueId, line: Option<LineId>) {
        match line {
            Some(line) => {
                let shape = ledger[lines.head(line)].ask.shape.clone();
                self.own.insert(queue, Head { line, shape, arrival: lines[line].place().application })
            }
            None => self.own.remove(queue),
        };
        for (id, queue) in ledger.lineage(queue) {
            let head = self.own.get(id).or_else(|| self.first_below(id)).cloned();
            let offer = head.map(|head| (rank(queue, &head), head));
            let new = offer.as_ref().map(|&(rank, _)| rank);
            let old = match offer {
                Some(offer) => self.offers.insert(id, offer),
                None => self.offers.remove(id),
            };
            let old = old.map(|(rank, _)| rank);
            if old != new {
                let parent = queue.parent.expect("a lineage ends below the root");
                let siblings = self.children.entry(parent).expect("a parent is a queue").or_default();
                old.map(|rank| siblings.remove(&(rank, id)));
                new.map(|rank| siblings.insert((rank, id)));
            }
        }
    }

    fn first_below(&self, queue: QueueId) -> Option<&Head> {
        self.children.get(queue)?.first().map(|&(_, child)| &self.offers[child].1)
    }
}

/// Only the guarantees that the next ask draws on count, or idle GPUs would put a queue's cpu work first for ever.
fn rank(queue: &Queue, head: &Head) -> Rank {
    let (used, guaranteed) = (&queue.usage.used, &queue.guaranteed);
    let drawn_on = guaranteed.iter().filter(|&(resource, _)| head.shape.resources.get(resource) > 0);
    let filled = drawn_on.map(|(resource, amount)| ratio(used.get(resource), amount)).reduce(f64::max);
    if let Some(filled) = filled.filter(|&filled| filled < 1.0) {
        return Rank { tier: Tier::UnderGuarantee, share: filled.to_bits(), arrival: head.arrival };
    }
    let borrowed = used
        .iter()
        .filter(|&(resource, _)| resource != Resource::PODS)
        .map(|(resource, amount)| ratio(amount.saturating_sub(guaranteed.get(resource)), queue.capacity.get(resource)));
    let weight = queue.spec.weight;
    let (tier, weight) = if weight > 0.0 { (Tier::Borrowing, weight) } else { (Tier::Weightless, 1.0) };
    Rank { tier, share: (borrowed.fold(0.0, f64::max) / weight).to_bits(), arrival: head.arrival }
}
