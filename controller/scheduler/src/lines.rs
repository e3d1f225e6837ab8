//! Waiting asks, arranged so that work follows change.
//!
//! Asks that must get the same verdict stand in one *line*, and only its head is tried. A line that cannot go is
//! parked, and costs nothing until an event that could help it wakes it. Within a line, the asks of one application
//! and priority form a *group*, so that an application changes its place without each of its asks being moved.

mod outlook;

use std::{
    cell::{Cell, RefCell},
    cmp::Reverse,
    collections::BTreeSet,
};

use rustc_hash::FxHashMap;
use slotmap::{SecondaryMap, SlotMap, new_key_type};

use crate::{
    Arrival, Barred, ContainerId, KnownShape, Ledger, Map, NodeId, QueueId, Resources, Set, State, Text, Time,
    freed::Position,
    ledger::{ApplicationId, GangId, Role, Standing, TermId, TermIds},
    users::Crowd,
};

new_key_type! {
    pub(crate) struct LineId;
    struct GroupId;
}

#[derive(Default)]
pub(crate) struct Lines {
    lines: SlotMap<LineId, Line>,
    line_ids: FxHashMap<(QueueId, Unit), LineId>,
    groups: SlotMap<GroupId, Group>,
    group_ids: FxHashMap<(LineId, ApplicationId, i32), GroupId>,
    filed: SecondaryMap<ContainerId, Filed>,
    applications: SecondaryMap<ApplicationId, (Standing, Set<GroupId>)>,
    leaves: SecondaryMap<QueueId, Leaf>,
    waiters: Map<Trigger, Set<LineId>>,
    room_waiters: Map<KnownShape, Set<LineId>>,
    /// The queues whose first ready line may have changed.
    pub stirred: Set<QueueId>,
}

pub(crate) struct Line {
    pub queue: QueueId,
    pub unit: Unit,
    /// None: ready to be tried.
    pub block: Option<Block>,
    /// A node that could hold its asks when last asked.
    pub witness: Cell<Option<NodeId>>,
    /// Whether only an edit, and no release, could let it go. It stays set while the line is tried again.
    pub dormant: bool,
    /// When no node took it, if only the freeing of a node can change that.
    pub searched: Option<Position>,
    /// When it may next look for a node to reserve, and for victims.
    pub may_reserve_at: Time,
    pub may_preempt_at: Time,
    groups: BTreeSet<(Place, GroupId)>,
}

/// What a line's asks have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) enum Unit {
    Alike(Likeness),
    /// The members of a gang that is short of its minimum.
    Gang(GangId),
    Reserved(ContainerId),
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Likeness {
    shape: KnownShape,
    namespace: Text,
    /// What the asks' labels mean for their placement.
    pub matched: TermIds,
    user: Option<Text>,
    driver: bool,
    increase: bool,
    standing: Standing,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Block {
    Barred(Barred),
    /// No node has room for it now.
    NoRoom,
    /// No node would have room for it even once all that can end has ended.
    Hopeless,
    GangIncomplete,
}

/// An event that a parked line waits for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Trigger {
    Refund(QueueId),
    /// Anything that the queue's user limits follow from.
    Users(QueueId),
    Term(TermId),
    Exclusive,
}

/// A place within a queue. Lower goes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    priority: Reverse<i32>,
    /// The application's dominant share in a fair queue, as bits, which order as the numbers do.
    share: u64,
    pub application: Arrival,
    ask: Arrival,
}

struct Group {
    line: LineId,
    application: ApplicationId,
    /// Where it stands in its line.
    place: Place,
    asks: BTreeSet<(Arrival, ContainerId)>,
}

struct Filed {
    group: GroupId,
    arrival: Arrival,
    since: Time,
}

#[derive(Default)]
struct Leaf {
    ready: BTreeSet<(Place, LineId)>,
    parked: BTreeSet<(Place, LineId)>,
    /// Forgotten whenever the users who compete may have changed.
    crowd: RefCell<Option<Crowd>>,
}

impl Line {
    pub fn place(&self) -> Place {
        self.groups.first().expect("a line is never empty").0
    }
}

impl std::ops::Index<LineId> for Lines {
    type Output = Line;

    fn index(&self, id: LineId) -> &Line {
        &self.lines[id]
    }
}

impl Lines {
    pub fn get_mut(&mut self, id: LineId) -> Option<&mut Line> {
        self.lines.get_mut(id)
    }

    pub fn is_empty(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn contains(&self, id: LineId) -> bool {
        self.lines.contains_key(id)
    }

    pub fn ids(&self) -> impl Iterator<Item = LineId> {
        self.lines.keys()
    }

    pub fn find(&self, queue: QueueId, unit: Unit) -> Option<LineId> {
        self.line_ids.get(&(queue, unit)).copied()
    }

    pub fn line_of(&self, id: ContainerId) -> Option<LineId> {
        self.filed.get(id).map(|filed| self.groups[filed.group].line)
    }

    pub fn waiting_since(&self, id: ContainerId) -> Time {
        self.filed[id].since
    }

    pub fn head(&self, line: LineId) -> ContainerId {
        self.asks(line).next().expect("a line is never empty")
    }

    /// A line's asks, in order.
    pub fn asks(&self, line: LineId) -> impl Iterator<Item = ContainerId> {
        self.lines[line].groups.iter().flat_map(|&(_, group)| &self.groups[group].asks).map(|&(_, id)| id)
    }

    pub fn first_ready(&self, queue: QueueId) -> Option<LineId> {
        self.leaves.get(queue)?.ready.first().map(|&(_, line)| line)
    }

    /// A queue's parked lines in order, from just after a place that one of them had.
    pub fn parked(&self, queue: QueueId, after: Option<(Place, LineId)>) -> impl Iterator<Item = LineId> {
        use std::ops::Bound::{Excluded, Unbounded};
        let range = (after.map_or(Unbounded, Excluded), Unbounded);
        self.leaves.get(queue).into_iter().flat_map(move |leaf| leaf.parked.range(range)).map(|&(_, line)| line)
    }

    pub fn in_queue(&self, queue: QueueId) -> impl Iterator<Item = LineId> {
        self.leaves.get(queue).into_iter().flat_map(|leaf| leaf.ready.iter().chain(&leaf.parked)).map(|&(_, line)| line)
    }

    /// None for a queue that has had no line lately.
    pub fn crowd(&self, queue: QueueId) -> Option<&RefCell<Option<Crowd>>> {
        self.leaves.get(queue).map(|leaf| &leaf.crowd)
    }

    pub fn set_dormant(&mut self, id: LineId, dormant: bool) {
        let line = &mut self.lines[id];
        if std::mem::replace(&mut line.dormant, dormant) != dormant {
            let queue = line.queue;
            self.leaves[queue].crowd.take();
            self.fire(Trigger::Users(queue));
        }
    }

    pub fn queues_with_parked_lines(&self) -> Vec<QueueId> {
        self.leaves.iter().filter(|(_, leaf)| !leaf.parked.is_empty()).map(|(queue, _)| queue).collect()
    }

    /// Puts a container in its line, if it waits for anything.
    pub fn file(&mut self, ledger: &Ledger, id: ContainerId, since: Time) {
        let container = &ledger[id];
        let (ask, Some(charge)) = (&container.ask, &container.charge) else { return };
        if container.allocation().is_some() || matches!(ask.kind, crate::Kind::Backlog { coming: false, .. }) {
            return;
        }
        let application = charge.application;
        if !self.applications.contains_key(application) {
            self.applications.insert(application, (ledger.standing(application).unwrap_or_default(), Set::default()));
        }
        let unit = match (ledger.forming_gang(id), &container.state) {
            (Some(gang), _) => Unit::Gang(gang),
            (None, State::Reserved(_)) => Unit::Reserved(id),
            (None, _) => Unit::Alike(Likeness {
                shape: ask.shape.clone(),
                namespace: ask.namespace.clone(),
                matched: decisive_terms(ledger, id),
                user: charge.user.clone(),
                driver: ask.is_driver(),
                increase: matches!(ask.kind, crate::Kind::Increase { .. }),
                standing: self.applications[application].0,
            }),
        };
        let line = self.name_line(charge.queue, unit);
        let group = *self.group_ids.entry((line, application, ask.priority)).or_insert_with(|| {
            let place = Place { priority: Reverse(ask.priority), share: 0, application: ask.arrival, ask: ask.arrival };
            let group = self.groups.insert(Group { line, application, place, asks: BTreeSet::new() });
            self.applications[application].1.insert(group);
            group
        });
        self.groups[group].asks.insert((ask.arrival, id));
        self.filed.insert(id, Filed { group, arrival: ask.arrival, since });
        self.place_group(ledger, group, self.groups[group].asks.len() == 1);
    }

    /// Takes a container out of its line, and returns since when it had waited.
    pub fn unfile(&mut self, id: ContainerId) -> Option<Time> {
        let filed = self.filed.remove(id)?;
        let group = &mut self.groups[filed.group];
        group.asks.remove(&(filed.arrival, id));
        let (line, old, application) = (group.line, group.place, group.application);
        let new = group.asks.first().map(|&(ask, _)| Place { ask, ..old });
        match new {
            Some(new) => group.place = new,
            None => {
                self.groups.remove(filed.group);
                self.group_ids.remove(&(line, application, old.priority.0));
                self.applications[application].1.swap_remove(&filed.group);
                if self.applications[application].1.is_empty() {
                    self.applications.remove(application);
                }
            }
        }
        self.move_in_line(line, filed.group, Some(old), new);
        Some(filed.since)
    }

    /// Moves an application's groups to where its standing and its share now put them.
    pub fn follow_application(&mut self, ledger: &Ledger, application: ApplicationId) {
        let Some((known, groups)) = self.applications.get_mut(application) else { return };
        let standing = ledger.standing(application).unwrap_or_default();
        let restood = std::mem::replace(known, standing) != standing;
        let (queue, place) = (ledger[application].queue, self.groups[groups[0]].place);
        if !restood && !ledger[queue].spec.fair && place.application == ledger[application].arrival {
            return;
        }
        for position in 0..groups.len() {
            let id = self.applications[application].1[position];
            let (line, place) = (self.groups[id].line, self.groups[id].place);
            match &self.lines[line].unit {
                Unit::Alike(likeness) if restood => {
                    let new = self.name_line(queue, Unit::Alike(Likeness { standing, ..likeness.clone() }));
                    self.group_ids.remove(&(line, application, place.priority.0));
                    self.group_ids.insert((new, application, place.priority.0), id);
                    self.groups[id].line = new;
                    self.move_in_line(line, id, Some(place), None);
                    self.place_group(ledger, id, true);
                }
                _ => {
                    self.place_group(ledger, id, false);
                    if restood {
                        self.wake(line);
                    }
                }
            }
        }
    }

    /// Parks a line until one of `triggers` fires, or a node has room for one of `shapes`.
    pub fn park(&mut self, id: LineId, block: Block, triggers: &[Trigger], shapes: &[KnownShape], now: Position) {
        self.set_block(id, Some(block));
        let line = &mut self.lines[id];
        let waits_for_room_alone = block == Block::NoRoom && triggers.is_empty() && !matches!(line.unit, Unit::Gang(_));
        line.searched = waits_for_room_alone.then_some(now);
        for &trigger in triggers {
            self.waiters.entry(trigger).or_default().insert(id);
        }
        for shape in shapes {
            self.room_waiters.entry(shape.clone()).or_default().insert(id);
        }
    }

    pub fn wake(&mut self, id: LineId) {
        if self.lines.get(id).is_some_and(|line| line.block.is_some()) {
            self.set_block(id, None);
        }
    }

    pub fn fire(&mut self, trigger: Trigger) {
        self.waiters.swap_remove(&trigger).into_iter().flatten().for_each(|line| self.wake(line));
    }

    /// Wakes only some of the lines that wait for a trigger.
    pub fn fire_where(&mut self, trigger: Trigger, wakes: impl Fn(&Line) -> bool) {
        let waiting = self.waiters.get(&trigger).into_iter().flatten().copied();
        let woken: Vec<_> = waiting.filter(|&line| self.lines.get(line).is_some_and(&wakes)).collect();
        woken.into_iter().for_each(|line| self.wake(line));
    }

    pub fn has_waiters(&self) -> bool {
        !self.waiters.is_empty()
    }

    /// Wakes the lines of the shapes that `has_room` accepts.
    pub fn offer_room(&mut self, before: Position, has_room: impl Fn(&Resources) -> bool) {
        let mut woken = Vec::new();
        self.room_waiters.retain(|shape, lines| {
            let fits = has_room(&shape.resources);
            woken.extend(lines.iter().take(if fits { usize::MAX } else { 0 }));
            !fits
        });
        for id in woken {
            // While it stayed parked, every node that was freed was offered to it and was too small.
            if let Some(line) = self.lines.get_mut(id).filter(|line| line.block.is_some()) {
                line.searched = line.searched.and(Some(before));
                self.set_block(id, None);
            }
        }
    }

    /// Wakes every line, and puts every group where the queues' specs now say.
    pub fn wake_all(&mut self, ledger: &Ledger) {
        self.waiters.clear();
        self.room_waiters.clear();
        self.start_over(self.ids().collect());
        self.groups.keys().collect::<Vec<_>>().into_iter().for_each(|group| self.place_group(ledger, group, false));
    }

    /// Wakes these lines, and puts the groups of fair queues where their shares of the new capacity say.
    pub fn follow_nodes(&mut self, ledger: &Ledger, woken: Vec<LineId>) {
        self.start_over(woken);
        let fair = self.applications.iter().filter(|&(id, _)| ledger[ledger[id].queue].spec.fair);
        let groups: Vec<_> = fair.flat_map(|(_, (_, groups))| groups).copied().collect();
        groups.into_iter().for_each(|group| self.place_group(ledger, group, false));
    }

    fn start_over(&mut self, lines: Vec<LineId>) {
        for line in lines {
            self.lines[line].searched = None;
            self.wake(line);
        }
        self.leaves.values_mut().for_each(|leaf| *leaf.crowd.get_mut() = None);
        self.stirred.extend(self.leaves.keys());
    }

    /// Forgets the lines that ended while they were parked.
    pub fn sweep(&mut self) {
        let has_any = |lines: &mut Set<LineId>| {
            lines.retain(|&line| self.lines.contains_key(line));
            !lines.is_empty()
        };
        self.waiters.retain(|_, lines| has_any(lines));
        self.room_waiters.retain(|_, lines| has_any(lines));
        self.leaves.retain(|_, leaf| !leaf.ready.is_empty() || !leaf.parked.is_empty());
    }

    fn name_line(&mut self, queue: QueueId, unit: Unit) -> LineId {
        *self.line_ids.entry((queue, unit)).or_insert_with_key(|(_, unit)| {
            self.lines.insert(Line {
                queue,
                unit: unit.clone(),
                block: None,
                witness: Cell::new(None),
                dormant: false,
                searched: None,
                may_reserve_at: Time(0),
                may_preempt_at: Time(0),
                groups: BTreeSet::new(),
            })
        })
    }

    fn place_group(&mut self, ledger: &Ledger, id: GroupId, is_new: bool) {
        let group = &mut self.groups[id];
        let application = &ledger[group.application];
        let queue = &ledger[application.queue];
        let old = group.place;
        group.place = Place {
            priority: old.priority,
            share: if queue.spec.fair { application.used.dominant_share(&queue.capacity).to_bits() } else { 0 },
            application: application.arrival,
            ask: group.asks.first().expect("a group is never empty").0,
        };
        let (line, new) = (group.line, group.place);
        self.move_in_line(line, id, (!is_new).then_some(old), Some(new));
    }

    fn move_in_line(&mut self, id: LineId, group: GroupId, from: Option<Place>, to: Option<Place>) {
        let line = &mut self.lines[id];
        let is_gang = matches!(line.unit, Unit::Gang(_));
        let before = line.groups.first().map(|&(place, _)| place);
        if from != to {
            from.map(|place| line.groups.remove(&(place, group)));
            to.map(|place| line.groups.insert((place, group)));
        }
        let after = line.groups.first().map(|&(place, _)| place);
        if before != after {
            let leaf = self.leaves.entry(line.queue).expect("a queue with asks is kept").or_default();
            let set = if line.block.is_some() { &mut leaf.parked } else { &mut leaf.ready };
            before.map(|place| set.remove(&(place, id)));
            after.map(|place| set.insert((place, id)));
            if before.is_none() || after.is_none() || is_gang {
                leaf.crowd.take();
            }
            self.stirred.insert(line.queue);
        }
        if after.is_none() {
            let line = self.lines.remove(id).expect("just indexed");
            self.line_ids.remove(&(line.queue, line.unit));
        } else if is_gang || (before != after && matches!(line.block, Some(Block::Barred(bar)) if !bar.is_lasting())) {
            // These verdicts depend on who is in the line.
            self.wake(id);
        }
    }

    fn set_block(&mut self, id: LineId, block: Option<Block>) {
        let line = &mut self.lines[id];
        let (leaf, entry) = (&mut self.leaves[line.queue], (line.place(), id));
        let (from, to) = match block {
            Some(_) => (&mut leaf.ready, &mut leaf.parked),
            None => (&mut leaf.parked, &mut leaf.ready),
        };
        from.remove(&entry);
        to.insert(entry);
        line.block = block;
        self.stirred.insert(line.queue);
    }
}

/// The terms that match an ask and bear on where it may go: its own, and any pod's anti-affinity.
pub(crate) fn decisive_terms(ledger: &Ledger, id: ContainerId) -> TermIds {
    let (ask, terms) = (&ledger[id].ask, ledger.terms());
    let mut matched = terms.matching(ask);
    matched.retain(|id| terms[*id].definition.role == Role::Repel || ask.shape.terms().hard().any(|own| own == *id));
    matched
}
