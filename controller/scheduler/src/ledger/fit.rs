//! Whether a node can take an ask, now or once what runs there has ended.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use super::{
    Container, ContainerId, Ledger, Node, Role, TermId, TermIds,
    terms::{Counts, Term},
};
use crate::{Kind, Lifetime, NodeAffinity, Resource, Selector, Text, Time};

/// Why a node does not take an ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Misfit {
    /// It has too little of this free.
    Lacks(Resource),
    /// It would have too little of this with nothing but its daemons running.
    TooSmall(Resource),
    Reserved,
    Tainted,
    NodeAffinity,
    Partition,
    Cordoned,
    Draining,
    Silent,
    Ports,
    Affinity,
    AntiAffinity,
    Spread,
    /// A volume cannot be reached from it, or none is to be had there.
    Volume,
    VolumeInUse,
    AttachLimit,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum When {
    Now,
    /// Once the allocations in the way have ended, and the reservations have been fulfilled.
    Eventually,
}

/// One ask, made ready to be tried on many nodes. The ask must hold nothing itself.
pub(crate) struct Fit<'a> {
    ledger: &'a Ledger,
    pub container: &'a Container,
    when: When,
    partition: Option<&'a Selector>,
    /// The terms that count the ask itself.
    matched: TermIds,
    /// No pod matches its affinity but itself, so it may found the group anywhere.
    founds_group: bool,
    /// For each spread constraint, the most pods that a domain may have before this one.
    spread_limits: SmallVec<[u32; 2]>,
}

impl<'a> Fit<'a> {
    pub fn new(ledger: &'a Ledger, id: ContainerId, when: When) -> Self {
        let container = &ledger[id];
        let (shape, terms) = (&container.ask.shape, container.ask.shape.terms());
        let mut fit = Self {
            ledger,
            container,
            when,
            partition: container.queue().map(|queue| &ledger[queue].partition),
            matched: ledger.terms.matching(&container.ask),
            founds_group: false,
            spread_limits: SmallVec::new(),
        };
        fit.founds_group = terms.affinity.iter().all(|id| {
            fit.matched.contains(id) && ledger.terms[*id].domains.values().all(|domain| fit.near(domain.matching) == 0)
        });
        for (spread, id) in shape.spread.iter().zip(&terms.spread) {
            let least = fit.least_in_a_domain(*id, spread.min_domains);
            fit.spread_limits.push(least + spread.max_skew.max(1) - u32::from(fit.matched.contains(id)));
        }
        fit
    }

    /// The tests that nothing running on any node has a part in.
    pub fn eligible(&self, node: &Node) -> Result<(), Misfit> {
        let (shape, spec) = (&self.container.ask.shape, &node.spec);
        let all_match = |all: &[NodeAffinity]| all.iter().all(|affinity| affinity.matches(&node.name, &spec.labels));
        require(all_match(&shape.node_affinity), Misfit::NodeAffinity)?;
        require(node.present && !spec.silent, Misfit::Silent)?;
        require(!spec.draining, Misfit::Draining)?;
        if matches!(self.container.ask.kind, Kind::Increase { .. }) {
            return Ok(());
        }
        require(!spec.cordon_keeps_off(&shape.tolerations), Misfit::Cordoned)?;
        require(spec.untolerated(&shape.tolerations, false) == 0, Misfit::Tainted)?;
        require(self.partition.is_none_or(|partition| partition.matches(&spec.labels)), Misfit::Partition)?;
        require(all_match(&shape.storage.affinity), Misfit::Volume)
    }

    /// Whether the node is eligible, and large enough beside what never leaves it.
    pub fn could_hold(&self, node: &Node) -> Result<(), Misfit> {
        self.eligible(node)?;
        let own = match self.container.ask.kind {
            Kind::Increase { of } => self.ledger.container(of).map(Container::size),
            _ => None,
        };
        let too_small = self.container.size().iter().find(|&(resource, amount)| {
            let staying = node.daemons.get(resource) + own.map_or(0, |own| own.get(resource));
            staying + amount > node.spec.capacity.get(resource)
        });
        too_small.map_or(Ok(()), |(resource, _)| Err(Misfit::TooSmall(resource)))
    }

    /// Whether it can start on the node now. The node's reservations are no bar to an ask that is one of them.
    pub fn starts(&self, node: &Node, is_holder: bool, now: Time) -> Result<(), Misfit> {
        self.eligible(node)?;
        if let Some(resource) = self.container.size().exceeds(&node.free) {
            return Err(self.could_hold(node).err().unwrap_or(Misfit::Lacks(resource)));
        }
        self.agrees_with_others(node)?;
        require(is_holder || self.ledger.passes_reservations(node, self.container, now), Misfit::Reserved)
    }

    /// Whether it could start on the node after waiting, beside the reservations that are there.
    pub fn may_wait_on(&self, node: &Node) -> Result<(), Misfit> {
        self.could_hold(node)?;
        if !node.reservations.is_empty() {
            let together = node.shortfall(&node.daemons.plus(&node.reserved), self.container.size());
            require(together.is_empty(), Misfit::Reserved)?;
        }
        self.agrees_with_others(node)?;
        // Replicas that keep apart are meant to stay, and one too many should hold no node.
        let stays = |other: &Container| other.is_lasting() && other.life() == Some(super::Life::Running);
        require(!self.clashes_on(node).any(stays), Misfit::AntiAffinity)?;
        let is_service = self.container.ask.shape.lifetime == Lifetime::Service;
        require(!(is_service && self.clashes_beyond(node)), Misfit::AntiAffinity)
    }

    /// The allocations on the node that must end, for their ports or tags, before this can start there.
    pub fn clashes_on(&self, node: &'a Node) -> impl Iterator<Item = &'a Container> {
        let shape = &self.container.ask.shape;
        let can_clash = !shape.ports.is_empty() || self.repelled(node, Counts::allocated) > 0;
        let others = node.allocations.iter().take(if can_clash { usize::MAX } else { 0 });
        others.map(|&id| &self.ledger[id]).filter(move |other| self.shares_port(other) || self.repels(other, node) > 0)
    }

    /// Whether an allocation on another node must end before this can start on this one.
    pub fn clashes_beyond(&self, node: &'a Node) -> bool {
        let in_domain = self.repelled(node, Counts::allocated);
        in_domain > 0 && in_domain > node.allocations.iter().map(|&id| self.repels(&self.ledger[id], node)).sum()
    }

    /// For each unbound claim the volume to bind on this node, or None to provision one.
    pub fn choose_volumes(&self, node: &Node) -> Result<Box<[Option<Text>]>, Misfit> {
        let reaches = |affinity: &NodeAffinity| affinity.matches(&node.name, &node.spec.labels);
        let mut chosen: Vec<Option<Text>> = Vec::new();
        for claim in &self.container.ask.shape.storage.unbound {
            let volume = claim.volumes.iter().find(|(name, affinity)| {
                reaches(affinity)
                    && !self.ledger.exclusive.contains_key(name)
                    && !chosen.iter().flatten().any(|taken| taken == name)
            });
            let provisioned = || claim.provision.as_ref().is_some_and(|all| all.iter().all(reaches));
            require(volume.is_some() || provisioned(), Misfit::Volume)?;
            chosen.push(volume.map(|(name, _)| name.clone()));
        }
        Ok(chosen.into())
    }

    /// The fewest running matches in any domain. It is zero while the cluster has fewer than `min_domains`.
    pub fn least_in_a_domain(&self, id: TermId, min_domains: u32) -> u32 {
        let term = &self.ledger.terms[id];
        let domains = term.domain_count.get().unwrap_or_else(|| {
            self.ledger.nodes().filter_map(|(_, node)| term.domain_of(node)).collect::<FxHashSet<_>>().len()
        });
        term.domain_count.set(Some(domains));
        if domains < min_domains as usize || term.domains.len() < domains {
            return 0;
        }
        term.domains.values().map(|domain| self.spread_over(domain.matching)).min().unwrap_or(0)
    }

    fn agrees_with_others(&self, node: &Node) -> Result<(), Misfit> {
        let (shape, terms) = (&self.container.ask.shape, self.container.ask.shape.terms());
        let term = |id: &TermId| -> &Term { &self.ledger.terms[*id] };
        let in_the_way = |counts: Counts| counts.reserved + if self.when == When::Now { counts.allocated() } else { 0 };
        let particular = node.particular.iter().map(|&id| &self.ledger[id]);
        let particular = particular.filter(|other| self.when == When::Now || other.reservation().is_some());

        require(shape.ports.is_empty() || !particular.clone().any(|other| self.shares_port(other)), Misfit::Ports)?;
        require(self.repelled(node, in_the_way) == 0, Misfit::AntiAffinity)?;
        for id in &terms.affinity {
            let near = term(id).at(node).is_some_and(|domain| self.founds_group || self.near(domain.matching) > 0);
            require(near, Misfit::Affinity)?;
        }
        for (id, &limit) in terms.spread.iter().zip(&self.spread_limits) {
            require(
                term(id).at(node).is_some_and(|domain| self.spread_over(domain.matching) <= limit),
                Misfit::Spread,
            )?;
        }
        if !shape.storage.is_contended() {
            return Ok(());
        }
        let taken = shape.storage.exclusive.iter().any(|name| self.ledger.exclusive.contains_key(name));
        require(!taken, Misfit::VolumeInUse)?;
        for (driver, limit) in &node.spec.attach_limits {
            let of_driver = |container: &'a Container| {
                container.ask.shape.storage.attachments.iter().filter(move |(own, _)| own == driver)
            };
            let mut attached: FxHashSet<_> = particular.clone().flat_map(of_driver).collect();
            let before = attached.len();
            attached.extend(of_driver(self.container));
            require(attached.len() == before || attached.len() <= *limit as usize, Misfit::AttachLimit)?;
        }
        self.choose_volumes(node).map(drop)
    }

    /// How many times the pods in the node's domains clash with this one, by its terms or by theirs.
    fn repelled(&self, node: &Node, counted: impl Fn(Counts) -> u32) -> u32 {
        let at = |id: &TermId| self.ledger.terms[*id].at(node);
        let by_mine =
            self.container.ask.shape.terms().anti_affinity.iter().filter_map(at).map(|domain| domain.matching);
        let theirs = self.matched.iter().filter(|&&id| self.ledger.terms[id].definition.role == Role::Repel);
        by_mine.chain(theirs.filter_map(at).map(|domain| domain.carrying)).map(counted).sum()
    }

    /// The part of [`Self::repelled`] that one container on the node accounts for.
    fn repels(&self, other: &Container, node: &Node) -> u32 {
        let terms = &self.ledger.terms;
        let mine = self.container.ask.shape.terms().anti_affinity.iter().filter(|&&id| terms.matches(id, &other.ask));
        let theirs = other.ask.shape.terms().anti_affinity.iter().filter(|id| self.matched.contains(id));
        mine.chain(theirs).filter(|&&id| terms[id].at(node).is_some()).count() as u32
    }

    fn shares_port(&self, other: &Container) -> bool {
        let theirs = &other.ask.shape.ports;
        self.container.ask.shape.ports.iter().any(|port| theirs.iter().any(|their| port.clashes_with(their)))
    }

    fn near(&self, counts: Counts) -> u32 {
        if self.when == When::Now { counts.allocated() } else { counts.running + counts.reserved }
    }

    /// Pods that are being deleted do not count toward skew, or a rolling update would leave its pods uneven.
    fn spread_over(&self, counts: Counts) -> u32 {
        counts.running + if self.when == When::Now { 0 } else { counts.reserved }
    }
}

fn require(holds: bool, otherwise: Misfit) -> Result<(), Misfit> {
    if holds { Ok(()) } else { Err(otherwise) }
}
