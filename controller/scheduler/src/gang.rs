//! Gangs: asks that start together or not at all. A lone ask is a gang of one to the code that places and reserves.

use std::cmp::Reverse;

use smallvec::{SmallVec, smallvec};

use crate::{
    ContainerId, KnownShape, Ledger, Map, Misfit, Node, NodeId, Operation, Resources, Scheduler, Text,
    admission::total_size,
    ledger::{Fit, GangId, Trial, When},
    lines::{LineId, Unit},
    placement,
};

pub(crate) type Members = SmallVec<[ContainerId; 1]>;

/// How many domains a gang that keeps together is tried in.
const DOMAINS_TRIED: usize = 64;

impl Scheduler {
    /// The asks of a line that must start next, together. None: too few of a gang exist.
    pub(crate) fn members(&self, line: LineId) -> Option<Members> {
        let Unit::Gang(gang) = self.lines[line].unit else { return Some(smallvec![self.lines.head(line)]) };
        let missing = self.ledger[gang].missing().max(1) as usize;
        if self.ledger[gang].members.len() < missing {
            return None;
        }
        let mut members: Members = self.lines.asks(line).collect();
        members.sort_by_key(|&id| (self.ledger[id].reservation().is_none(), !self.ledger[id].ask.is_driver()));
        members.truncate(missing);
        (members.len() == missing).then_some(members)
    }

    /// Files a gang's waiting members together while it is short of its minimum, and apart once it is not.
    pub(crate) fn follow_gang(&mut self, gang: GangId) {
        if !self.ledger.has_gang(gang) {
            return;
        }
        let is_forming = self.ledger[gang].missing() > 0;
        if self.ledger.note_forming(gang, is_forming) {
            for member in self.ledger[gang].members.clone() {
                self.refile(member);
            }
        }
        let queue = self.ledger[gang].members.last().and_then(|&member| self.ledger[member].queue());
        if let Some(line) = queue.and_then(|queue| self.lines.find(queue, Unit::Gang(gang))) {
            self.lines.wake(line);
        }
    }

    /// Whether a line's next asks could not start even once all that can end has ended.
    pub(crate) fn is_hopeless(&self, line: LineId) -> bool {
        let Some(members) = self.members(line) else { return true };
        let witness = &self.lines[line].witness;
        let fit = Fit::new(&self.ledger, members[0], When::Eventually);
        let could = |id: &NodeId| self.ledger.node_name(*id).is_some() && could_wait(&fit, &self.ledger[*id]);
        let candidates = placement::candidates(&self.ledger, members[0]).map(|(id, _)| id);
        witness.set(witness.get().into_iter().chain(candidates).find(could));
        witness.get().is_none() || (members.len() > 1 && !could_hold_all(&self.ledger, &members))
    }
}

/// Allocates every member in the trial, or none. Each takes the node that it had reserved if that has room.
pub(crate) fn start_together(trial: &mut Trial, members: &[ContainerId]) -> bool {
    let mark = trial.mark();
    let allocate = |trial: &mut Trial, ask: ContainerId, node: NodeId| {
        trial.apply_on_node(Operation::Allocate { ask, node }).is_ok()
    };
    let mut rest = largest_first(trial, members);
    rest.retain(|&mut ask| !trial.formerly_reserved(ask).is_some_and(|node| allocate(trial, ask, node)));
    let anywhere = |trial: &mut Trial, asks: &[ContainerId], allowed: &dyn Fn(&Node) -> bool| {
        asks.iter().all(|&ask| {
            placement::choose(trial, ask, trial.now(), allowed).is_some_and(|node| allocate(trial, ask, node))
        })
    };
    let kept_some = trial.mark() > mark;
    if kept_some && anywhere(trial, &rest, &|_| true) {
        return true;
    }
    trial.rewind(mark);
    let all = largest_first(trial, members);
    has_room_for_all(trial, &all) && in_some_domain(trial, &all, |trial, allowed| anywhere(trial, &all, allowed))
}

/// Runs `place` until it succeeds. Where the first member of a gang with pod affinity lands decides where the rest
/// must, so after a failure that domain is ruled out and another is tried. A failure leaves the trial as it was.
pub(crate) fn in_some_domain(
    trial: &mut Trial,
    members: &[ContainerId],
    mut place: impl FnMut(&mut Trial, &dyn Fn(&Node) -> bool) -> bool,
) -> bool {
    let mark = trial.mark();
    let key = members
        .iter()
        .find_map(|&member| trial[member].ask.shape.affinity.first())
        .map(|term| term.topology_key.clone());
    let domain = |node: &Node| key.as_ref().and_then(|key| node.spec.labels.get(key)).cloned();
    let mut ruled_out: Vec<Text> = Vec::new();
    while !place(trial, &|node| domain(node).is_none_or(|domain| !ruled_out.contains(&domain))) {
        let tried = trial[members[0]].state.node().and_then(|node| domain(&trial[node]));
        trial.rewind(mark);
        match tried.filter(|_| ruled_out.len() < DOMAINS_TRIED) {
            Some(tried) => ruled_out.push(tried),
            None => return false,
        }
    }
    true
}

pub(crate) fn largest_first(ledger: &Ledger, members: &[ContainerId]) -> Members {
    let mut sorted = Members::from_slice(members);
    let cluster = &ledger[ledger.root()].capacity;
    sorted.sort_by_key(|&member| Reverse(ledger[member].size().dominant_share(cluster).to_bits()));
    sorted
}

/// A quick test that spares a large gang a trial on every release.
fn has_room_for_all(ledger: &Ledger, members: &[ContainerId]) -> bool {
    members.len() < 2 || {
        let size = ledger[members[0]].size();
        let mut wanted = members.iter().filter(|&&member| size.fits_in(ledger[member].size())).count() as u128;
        let enough = ledger.search(size, |node| {
            wanted = wanted.saturating_sub(copies(size, &ledger[node].free));
            if wanted == 0 { std::ops::ControlFlow::Break(()) } else { std::ops::ControlFlow::Continue(()) }
        });
        enough.is_some()
    }
}

/// Counts places for each shape apart, and the total size. A mixed gang that passes may still not fit.
fn could_hold_all(ledger: &Ledger, members: &[ContainerId]) -> bool {
    let mut by_shape: Map<&KnownShape, (ContainerId, u128)> = Map::default();
    members.iter().for_each(|&member| by_shape.entry(&ledger[member].ask.shape).or_insert((member, 0)).1 += 1);
    total_size(ledger, members).fits_in(&ledger[ledger.root()].capacity)
        && by_shape.into_iter().all(|(shape, (member, count))| {
            let fit = Fit::new(ledger, member, When::Eventually);
            let keeps_apart =
                shape.terms().anti_affinity.iter().any(|&term| ledger.terms().matches(term, &ledger[member].ask));
            let most = if keeps_apart || !shape.ports.is_empty() { 1 } else { count };
            let nodes = placement::candidates(ledger, member).filter(|(_, node)| could_wait(&fit, node));
            let places =
                nodes.map(|(_, node)| copies(&shape.resources, &node.spec.capacity.beyond(&node.daemons)).min(most));
            places.scan(0, |sum, places| Some(*sum + places).inspect(|total| *sum = *total)).any(|sum| sum >= count)
        })
}

/// Others' reservations end, so they are no reason to give up hope.
fn could_wait(fit: &Fit, node: &Node) -> bool {
    match fit.may_wait_on(node) {
        Err(Misfit::Reserved | Misfit::Ports) => true,
        verdict => verdict.is_ok(),
    }
}

fn copies(size: &Resources, room: &Resources) -> u128 {
    size.iter().map(|(resource, amount)| room.get(resource) / amount).min().unwrap_or(u32::MAX.into())
}
