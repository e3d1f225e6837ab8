//! Nodes in the order that placement prefers, searchable by free room.
//!
//! This is a treap in which each subtree knows the most cpu, memory and devices free on any of its nodes, so a search
//! skips whole subtrees. When packing, the order follows free cpu, and the best fit is found in logarithmic time.

use std::ops::ControlFlow;

use slotmap::{Key, SecondaryMap};

use super::NodeId;
use crate::{Policy, Resource, Resources, resources::ratio};

#[derive(Default)]
pub(super) struct Index {
    cells: SecondaryMap<NodeId, Cell>,
    root: Option<NodeId>,
}

/// Free cpu, memory and devices.
type Room = [u64; 3];
type Order = [u64; 4];

struct Cell {
    order: Order,
    room: Room,
    most: Room,
    children: [Option<NodeId>; 2],
}

impl Index {
    pub fn insert(&mut self, node: NodeId, free: &Resources, capacity: &Resources, policy: Policy) {
        let room @ [cpu, memory, devices] = room(free);
        let has_devices = capacity.devices() > 0;
        // Scrambled ties keep neighbours, which often share a zone, from standing in one long run.
        let tie = scramble(node, 0xD6E8_FEB8_6659_FD93);
        let order = match policy {
            Policy::Pack => [devices.saturating_add(has_devices.into()), cpu, memory, tie],
            Policy::Spread => {
                let fullness = capacity.beyond(free).dominant_share(capacity);
                let crowding = 1.0 - ratio(free.get(Resource::PODS), capacity.get(Resource::PODS));
                [has_devices.into(), fullness.to_bits(), crowding.to_bits(), tie]
            }
        };
        self.cells.insert(node, Cell { order, room, most: room, children: [None; 2] });
        self.root = Some(self.insert_below(self.root, node, &order, &room));
    }

    pub fn remove(&mut self, node: NodeId) {
        if let (Some(cell), Some(root)) = (self.cells.get(node), self.root) {
            let order = cell.order;
            self.root = self.remove_below(root, node, &order);
            self.cells.remove(node);
        }
    }

    pub fn order(&self, node: NodeId) -> Option<Order> {
        self.cells.get(node).map(|cell| cell.order)
    }

    /// Visits, in order, the nodes that have enough cpu, memory and devices for `size`.
    pub fn search<T>(&self, size: &Resources, mut visit: impl FnMut(NodeId) -> ControlFlow<T>) -> Option<T> {
        self.search_below(self.root, &room(size), &mut visit).break_value()
    }

    fn search_below<T>(
        &self,
        mut top: Option<NodeId>,
        need: &Room,
        visit: &mut impl FnMut(NodeId) -> ControlFlow<T>,
    ) -> ControlFlow<T> {
        let enough = |room: &Room| room.iter().zip(need).all(|(room, need)| room >= need);
        while let Some((node, cell)) = top.map(|node| (node, &self.cells[node])).filter(|(_, cell)| enough(&cell.most))
        {
            self.search_below(cell.children[0], need, visit)?;
            if enough(&cell.room) {
                visit(node)?;
            }
            top = cell.children[1];
        }
        ControlFlow::Continue(())
    }

    fn insert_below(&mut self, top: Option<NodeId>, node: NodeId, order: &Order, room: &Room) -> NodeId {
        let Some(top) = top.filter(|&top| height(top) > height(node)) else {
            self.cells[node].children = self.split(top, order);
            self.sum_up(node);
            return node;
        };
        let cell = &mut self.cells[top];
        cell.most = most(cell.most, room);
        let side = usize::from(*order > cell.order);
        let child = cell.children[side];
        self.cells[top].children[side] = Some(self.insert_below(child, node, order, room));
        top
    }

    fn remove_below(&mut self, top: NodeId, node: NodeId, order: &Order) -> Option<NodeId> {
        let cell = &self.cells[top];
        if top == node {
            return self.merge(cell.children);
        }
        let side = usize::from(*order > cell.order);
        let child = cell.children[side].expect("an indexed node is in the tree");
        let child = self.remove_below(child, node, order);
        self.adopt(top, side, child)
    }

    fn split(&mut self, top: Option<NodeId>, order: &Order) -> [Option<NodeId>; 2] {
        let Some(top) = top else { return [None; 2] };
        let side = usize::from(*order > self.cells[top].order);
        let mut halves = self.split(self.cells[top].children[side], order);
        halves[1 - side] = self.adopt(top, side, halves[1 - side]);
        halves
    }

    fn merge(&mut self, mut halves: [Option<NodeId>; 2]) -> Option<NodeId> {
        let [Some(before), Some(after)] = halves else { return halves[0].or(halves[1]) };
        let (top, side) = if height(before) > height(after) { (before, 1) } else { (after, 0) };
        halves[1 - side] = self.cells[top].children[side];
        let merged = self.merge(halves);
        self.adopt(top, side, merged)
    }

    fn adopt(&mut self, top: NodeId, side: usize, child: Option<NodeId>) -> Option<NodeId> {
        self.cells[top].children[side] = child;
        self.sum_up(top);
        Some(top)
    }

    fn sum_up(&mut self, node: NodeId) {
        let cell = &self.cells[node];
        let below = cell.children.iter().flatten().map(|&child| &self.cells[child].most);
        self.cells[node].most = below.fold(cell.room, most);
    }
}

fn room(resources: &Resources) -> Room {
    [resources.get(Resource::CPU), resources.get(Resource::MEMORY), resources.devices()]
        .map(|amount| amount.try_into().unwrap_or(u64::MAX))
}

fn most(one: Room, other: &Room) -> Room {
    [0, 1, 2].map(|resource| one[resource].max(other[resource]))
}

fn height(node: NodeId) -> u64 {
    scramble(node, 0x9E37_79B9_7F4A_7C15)
}

/// One to one for an odd `multiplier`, so no two nodes tie.
fn scramble(node: NodeId, multiplier: u64) -> u64 {
    let once = node.data().as_ffi().wrapping_mul(multiplier);
    (once ^ (once >> 32)).wrapping_mul(multiplier)
}
