//! The nodes that were freed last. A line that no node took need only try those freed since.

use std::collections::VecDeque;

use crate::NodeId;

/// A line that is further behind than this searches the index.
const KEPT: usize = 32;

#[derive(Default)]
pub(crate) struct Freed {
    latest: VecDeque<NodeId>,
    count: u64,
}

/// A point in the history of freed nodes.
#[derive(Clone, Copy)]
pub(crate) struct Position(u64);

impl Freed {
    pub fn position(&self) -> Position {
        Position(self.count)
    }

    pub fn push(&mut self, node: NodeId) {
        if self.latest.len() == KEPT {
            self.latest.pop_front();
        }
        self.latest.push_back(node);
        self.count += 1;
    }

    /// None if they are no longer all known.
    pub fn since(&self, position: Position) -> Option<impl Iterator<Item = NodeId>> {
        let first = self.latest.len().checked_sub((self.count - position.0).try_into().ok()?)?;
        Some(self.latest.range(first..).copied())
    }
}
