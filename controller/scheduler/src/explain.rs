//! Why an ask waits.

use std::{rc::Rc, time::Duration};

use rustc_hash::{FxHashMap, FxHashSet};

use crate::{
    Barred, ContainerId, Map, Misfit, QueueId, Resources, Scheduler, Time,
    ledger::{Fit, When},
    lines::{Block, LineId, Unit},
};

/// An explanation may be this much behind the ledger, since each takes a look at every node.
const FRESH_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq)]
pub struct Wait {
    pub cause: Cause,
    /// Whether no node has room, and no fixed limit would stop it on a new one.
    pub new_node_helps: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// It has not been tried yet.
    Turn,
    Paused,
    Barred(Barred),
    GangIncomplete {
        present: u32,
        minimum: u32,
    },
    NoRoom {
        /// How many nodes refuse it for each reason, most first. A gang's first member stands for it.
        misfits: Rc<[(Misfit, u32)]>,
        /// How many must start together.
        together: u32,
        /// Whether it could start once other work has ended.
        could_ever: bool,
    },
}

#[derive(Default)]
pub(crate) struct Explained {
    lines: FxHashMap<LineId, (Stamp, Wait)>,
    /// For each queue under a fixed max, the waiting asks that fit under it together.
    affordable: FxHashMap<QueueId, (Stamp, FxHashSet<ContainerId>)>,
    visits: u64,
}

#[derive(Clone, Copy)]
struct Stamp {
    epoch: u64,
    time: Time,
}

impl Stamp {
    fn holds_at(self, now: Self) -> bool {
        self.epoch == now.epoch || now.time < self.time + FRESH_FOR
    }
}

impl Explained {
    pub fn clear(&mut self) {
        self.lines = FxHashMap::default();
        self.affordable = FxHashMap::default();
    }
}

impl Scheduler {
    /// None if it does not wait.
    pub fn explain(&mut self, id: ContainerId, now: Time) -> Option<Wait> {
        let line = self.lines.line_of(id)?;
        let plain = |cause: Cause| Some(Wait { cause, new_node_helps: false });
        let Some(block) = self.lines[line].block.filter(|_| !self.brake.placement) else {
            return plain(if self.brake.placement { Cause::Paused } else { Cause::Turn });
        };
        let stamp = Stamp { epoch: self.pass.epoch, time: now };
        let known = self.explained.lines.get(&line).filter(|(then, _)| then.holds_at(stamp));
        let mut wait = known.map(|(_, wait)| wait.clone()).unwrap_or_else(|| {
            let wait = self.explain_line(line, block, now);
            self.explained.lines.insert(line, (stamp, wait.clone()));
            wait
        });
        let is_increase = self.subject_of(id) != id;
        if wait.new_node_helps
            && self.ledger[id].reservation().is_none()
            && let Some(bar) = self.fixed_max_ahead(id, line, stamp)
        {
            wait = Wait { cause: Cause::Barred(bar), new_node_helps: false };
        }
        wait.new_node_helps &= !is_increase;
        Some(wait)
    }

    /// How many nodes all explanations so far have looked at, for the caller to pace them by.
    pub fn explaining_cost(&self) -> u64 {
        self.explained.visits
    }

    fn explain_line(&mut self, line: LineId, block: Block, now: Time) -> Wait {
        let cause = match (block, &self.lines[line].unit) {
            (Block::GangIncomplete, &Unit::Gang(gang)) => {
                let (gang, waiting) = (&self.ledger[gang], self.lines.asks(line).count() as u32);
                Cause::GangIncomplete { present: gang.running + gang.done + waiting, minimum: gang.minimum }
            }
            (Block::Barred(bar), _) => Cause::Barred(bar),
            _ => return Wait { cause: self.explain_nodes(line, now), new_node_helps: true },
        };
        let grows_with_the_cluster = match block {
            Block::Barred(Barred::Max(queue, resource) | Barred::LargerThanMax(queue, resource)) => {
                self.ledger[queue].cap(resource).is_some_and(|cap| !cap.fixed)
            }
            Block::Barred(Barred::Headroom(queue)) => self.ledger[queue].max.iter().all(|cap| !cap.fixed),
            _ => false,
        };
        let has_room = || crate::placement::choose(&self.ledger, self.lines.head(line), now, |_| true).is_some();
        Wait { cause, new_node_helps: grows_with_the_cluster && !has_room() }
    }

    fn explain_nodes(&mut self, line: LineId, now: Time) -> Cause {
        let members = self.members(line).unwrap_or_else(|| [self.lines.head(line)].into());
        let could_ever = self.ledger[members[0]].reservation().is_some() || !self.is_hopeless(line);
        self.explained.visits += self.ledger.node_count() as u64;
        let mut trial = self.ledger.trial(now);
        trial.unreserve_all(members.iter().copied());
        let fit = Fit::new(&trial, members[0], When::Now);
        let mut counts: Map<Misfit, u32> = Map::default();
        for misfit in trial.nodes().filter_map(|(_, node)| fit.starts(node, false, now).err()) {
            *counts.entry(misfit).or_default() += 1;
        }
        counts.sort_by_cached_key(|&misfit, &count| (std::cmp::Reverse(count), misfit));
        Cause::NoRoom { misfits: counts.into_iter().collect(), together: members.len() as u32, could_ever }
    }

    /// The fixed max that the asks ahead of this one would use up, if nodes were bought for them all.
    fn fixed_max_ahead(&mut self, id: ContainerId, line: LineId, stamp: Stamp) -> Option<Barred> {
        let (ledger, leaf) = (&self.ledger, self.lines[line].queue);
        let caps = ledger.lineage(leaf).flat_map(|(id, queue)| {
            let fixed = queue.max.iter().filter(|cap| cap.fixed && !cap.inherited);
            fixed.map(move |cap| (id, cap.resource, cap.amount.saturating_sub(queue.usage.used.get(cap.resource))))
        });
        let caps: Vec<_> = caps.collect();
        let size = ledger[id].size();
        let drawn_on = caps.iter().filter(|&&(_, resource, _)| size.get(resource) > 0);
        let &(queue, resource, _) = drawn_on.min_by_key(|&&(_, resource, room)| room / size.get(resource))?;

        if self.explained.affordable.get(&leaf).is_none_or(|(then, _)| !then.holds_at(stamp)) {
            let mut spent = Resources::default();
            let competing = self.lines.parked(leaf, None).filter(|&line| match self.lines[line].block {
                Some(Block::Barred(bar)) => {
                    matches!(bar, Barred::Max(..) | Barred::Headroom(_) | Barred::LargerThanMax(..))
                }
                block => block != Some(Block::GangIncomplete),
            });
            let mut affordable = FxHashSet::default();
            for line in competing {
                let unreserved = self.lines.asks(line).filter(|&ask| ledger[ask].reservation().is_none());
                affordable.extend(unreserved.take_while(|&ask| {
                    let total = spent.plus(ledger[ask].size());
                    let fits = caps.iter().all(|&(_, resource, room)| total.get(resource) <= room);
                    if fits {
                        spent = total;
                    }
                    fits
                }));
            }
            self.explained.affordable.insert(leaf, (stamp, affordable));
        }
        (!self.explained.affordable[&leaf].1.contains(&id)).then_some(Barred::Max(queue, resource))
    }
}
