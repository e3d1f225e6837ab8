//! Who may be evicted for a claim, and which of them cost least.

use std::{cell::RefCell, cmp::Reverse};

use rustc_hash::FxHashMap;
use slotmap::SecondaryMap;

use crate::{
    Container, ContainerId, Ledger, Life, Lifetime, Map, Operation, QueueId, Resources, Selector, Text, Time,
    admission::within_guarantee,
    ledger::{GangId, Trial},
};

/// A disruption budget: how many of the matching pods of a namespace may be evicted now.
#[derive(Clone, Debug, PartialEq)]
pub struct Budget {
    pub selector: Selector,
    pub allowed: u32,
}

/// What keeps a container from being chosen besides its queue.
#[derive(Default)]
pub(crate) struct Shelters {
    /// By namespace, then by name.
    pub budgets: FxHashMap<Text, Map<Text, Budget>>,
    /// Containers whose eviction was refused, and until when they are left alone.
    pub spared: SecondaryMap<ContainerId, Time>,
    /// The gangs that the present claim may not take for some resources. It meets them again on each of their nodes.
    pub refused_gangs: RefCell<crate::Set<(GangId, Resources)>>,
}

/// One claimant's search for victims.
pub(crate) struct Hunt<'a> {
    pub shelters: &'a Shelters,
    pub claimant: ContainerId,
    pub leaf: QueueId,
    /// Victims come from inside this queue.
    pub reach: QueueId,
}

/// Lower is cheaper.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Cost {
    drivers: usize,
    highest_priority: Option<i32>,
    victims: usize,
    /// The running time that is thrown away, in milliseconds.
    lost: u128,
}

impl Cost {
    pub fn of(ledger: &Ledger, victims: &[ContainerId], now: Time) -> Self {
        let victims = victims.iter().map(|&victim| &ledger[victim]);
        Self {
            drivers: victims.clone().filter(|victim| victim.ask.is_driver()).count(),
            highest_priority: victims.clone().map(|victim| victim.ask.priority).max(),
            victims: victims.len(),
            lost: victims.filter_map(|victim| victim.allocation()).map(|held| now.since(held.since).as_millis()).sum(),
        }
    }
}

impl Hunt<'_> {
    /// The cheapest of `candidates`, with the rest of their gangs, whose end makes up `shortfall`.
    pub fn choose(
        &self,
        ledger: &Ledger,
        candidates: &[ContainerId],
        shortfall: &Resources,
        now: Time,
    ) -> Option<Vec<ContainerId>> {
        let mut order: Vec<_> =
            candidates.iter().copied().filter(|&id| self.may_give(ledger, id, shortfall, now)).collect();
        order.sort_by_key(|&id| {
            let candidate = &ledger[id];
            (
                candidate.ask.is_driver(),
                candidate.ask.priority,
                Reverse((candidate.allocation().map(|held| held.since), candidate.ask.arrival)),
            )
        });
        // Each unit is a lone victim or a gang, with what it frees among the candidates.
        let mut units: Vec<(Vec<ContainerId>, Resources)> = Vec::new();
        let mut taken: Vec<ContainerId> = Vec::new();
        let mut missing = shortfall.clone();
        for &id in &order {
            if missing.is_empty() {
                break;
            }
            if taken.contains(&id) || !ledger[id].size().overlaps(&missing) {
                continue;
            }
            let gang = ledger[id].gang().map(|gang| (gang, shortfall.map(|_, _| 1)));
            if gang.as_ref().is_some_and(|gang| self.shelters.refused_gangs.borrow().contains(gang)) {
                continue;
            }
            let unit = whole_gang(ledger, id);
            if !self.may_take(ledger, &unit, &taken, shortfall, now) {
                self.shelters.refused_gangs.borrow_mut().extend(gang.filter(|_| taken.is_empty()));
            } else {
                let is_fellow =
                    |other: &&Container| other.life() == Some(Life::Running) && other.gang() == ledger[id].gang();
                let frees: Resources = match gang {
                    Some(_) => {
                        candidates.iter().map(|&other| &ledger[other]).filter(is_fellow).map(Container::size).sum()
                    }
                    None => ledger[id].size().clone(),
                };
                missing = missing.beyond(&frees);
                taken.extend(&unit);
                units.push((unit, frees));
            }
        }
        if !missing.is_empty() {
            return None;
        }
        // A large victim that was chosen late may make earlier ones needless. The dearest are let off first.
        let mut freed: Resources = units.iter().map(|(_, frees)| frees).sum();
        let needed = units.into_iter().rev().filter(|(_, frees)| {
            let is_needless = shortfall.fits_in(&freed.beyond(frees));
            if is_needless {
                freed -= frees;
            }
            !is_needless
        });
        Some(needed.flat_map(|(unit, _)| unit).collect())
    }

    pub fn evict(&self, trial: &mut Trial, victims: &[ContainerId]) -> bool {
        victims.iter().all(|&victim| trial.apply(Operation::Evict { victim, claimant: self.claimant }).is_ok())
    }

    /// Whether a queue has anything that this claim could take.
    pub fn may_take_from(&self, ledger: &Ledger, queue: QueueId) -> bool {
        let victims = &ledger[queue];
        queue != self.leaf
            && victims.preemptible
            && victims.usage.used.iter().any(|(resource, _)| {
                resource != crate::Resource::PODS && victims.usage.running(resource) > victims.guaranteed.get(resource)
                    || victims.guaranteed.is_empty() && victims.usage.running(resource) > 0
            })
            && ledger.is_within(queue, self.reach)
    }

    /// The quick tests of one container.
    fn may_give(&self, ledger: &Ledger, id: ContainerId, contended: &Resources, now: Time) -> bool {
        let container = &ledger[id];
        container.life() == Some(Life::Running)
            && container.ask.shape.lifetime != Lifetime::Daemon
            && container.size().overlaps(contended)
            && self.shelters.spared.get(id).is_none_or(|&until| until <= now)
            && container.queue().is_some_and(|queue| self.may_take_from(ledger, queue))
    }

    fn may_take(
        &self,
        ledger: &Ledger,
        unit: &[ContainerId],
        taken: &[ContainerId],
        contended: &Resources,
        now: Time,
    ) -> bool {
        let is_spared = |id: &ContainerId| self.shelters.spared.get(*id).is_some_and(|&until| until > now);
        let queue = ledger[unit[0]].queue();
        !unit.iter().any(|id| is_spared(id) || ledger[*id].queue() != queue)
            && queue.is_some_and(|queue| self.stays_above_guarantees(ledger, queue, unit, taken, contended))
            && self.budgets_allow(ledger, unit, taken)
    }

    /// Every queue from the victims' up to the one that they share with the claimant must be borrowing what they hold
    /// of a contended resource. A victim is then never under its guarantee when it asks again, so it cannot preempt
    /// in return, and evictions come to rest.
    fn stays_above_guarantees(
        &self,
        ledger: &Ledger,
        leaf: QueueId,
        unit: &[ContainerId],
        taken: &[ContainerId],
        contended: &Resources,
    ) -> bool {
        let size = crate::admission::total_size(ledger, unit);
        ledger.lineage(leaf).take_while(|&(id, _)| !ledger.is_within(self.leaf, id)).all(|(id, queue)| {
            let inside = taken.iter().map(|&other| &ledger[other]);
            let inside = inside.filter(|other| other.queue().is_some_and(|leaf| ledger.is_within(leaf, id)));
            let gone: Resources = inside.map(|other| other.size()).sum();
            let before = |resource| queue.usage.running(resource) - gone.get(resource);
            let mut held = size.iter().filter(|&(resource, _)| contended.get(resource) > 0);
            let stays = |(resource, amount)| before(resource) - amount >= queue.guaranteed.get(resource);
            let crosses = |held @ (resource, _)| before(resource) >= queue.guaranteed.get(resource) && !stays(held);
            !within_guarantee(queue, &size, before) && held.clone().any(stays) && !held.any(crosses)
        })
    }

    fn budgets_allow(&self, ledger: &Ledger, unit: &[ContainerId], taken: &[ContainerId]) -> bool {
        let namespace = &ledger[unit[0]].ask.namespace;
        self.shelters.budgets.get(namespace).into_iter().flat_map(|budgets| budgets.values()).all(|budget| {
            let covered = |id: &&ContainerId| {
                let ask = &ledger[**id].ask;
                ask.namespace == *namespace && budget.selector.matches(&ask.labels)
            };
            let wanted = unit.iter().filter(covered).count();
            wanted == 0
                || wanted + taken.iter().chain(ledger.victims()).filter(covered).count() <= budget.allowed as usize
        })
    }
}

fn whole_gang(ledger: &Ledger, id: ContainerId) -> Vec<ContainerId> {
    match ledger[id].gang() {
        Some(gang) => {
            ledger[gang].members.iter().copied().filter(|&id| ledger[id].life() == Some(Life::Running)).collect()
        }
        None => vec![id],
    }
}
