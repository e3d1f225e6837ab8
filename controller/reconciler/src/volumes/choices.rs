//! Which volumes an unbound claim could get. Claims that need the same share one answer, since it may list thousands.

use std::rc::Rc;

use tallyard_scheduler::{NodeAffinity, NodeTerm, Selector, Set, Text, UnboundClaim};

use super::{Claim, Class, Key, Volume, Volumes};

/// The volumes of one class that are not bound.
#[derive(Default)]
pub(super) struct Unbound {
    free: Set<Text>,
    /// Those that name their claim.
    spoken_for: Set<Text>,
}

impl Unbound {
    pub fn insert(&mut self, name: &Text, is_spoken_for: bool) {
        if is_spoken_for { &mut self.spoken_for } else { &mut self.free }.insert(name.clone());
    }

    pub fn remove(&mut self, name: &Text) -> bool {
        self.free.swap_remove(name) || self.spoken_for.swap_remove(name)
    }
}

impl Volumes {
    /// The claim and its class must be known.
    pub(super) fn choices(&mut self, key: &Key) -> Rc<UnboundClaim> {
        let claim = &self.claims[key];
        let mut own = Vec::new();
        if claim.selected_node.is_none() {
            own = self.suitable(claim, |unbound| &unbound.spoken_for, |volume| volume.is_meant_for(key, claim));
        }
        let class = &self.classes[&claim.needs.class];
        if claim.selected_node.is_some() || !own.is_empty() {
            return Rc::new(UnboundClaim { volumes: own, provision: self.provision(claim, class) });
        }
        let needs = (claim.needs.clone(), claim.selector.clone());
        if let Some(known) = self.shared_choices.get(&needs) {
            return known.clone();
        }
        let is_open = |volume: &Volume| {
            volume.is_available
                && claim.selector.matches(&volume.labels)
                && claim.needs.access_modes.iter().all(|mode| volume.offers.access_modes.contains(mode))
        };
        let volumes = self.suitable(claim, |unbound| &unbound.free, is_open);
        let choices = Rc::new(UnboundClaim { volumes, provision: self.provision(claim, class) });
        self.shared_choices.insert(needs, choices.clone());
        choices
    }

    /// Smallest first.
    fn suitable(
        &self,
        Claim { needs, .. }: &Claim,
        among: impl Fn(&Unbound) -> &Set<Text>,
        is_wanted: impl Fn(&Volume) -> bool,
    ) -> Vec<(Text, NodeAffinity)> {
        let all = self.unbound.get(&needs.class).into_iter().flat_map(among).map(|name| (name, &self.volumes[name]));
        let fits = |volume: &Volume| volume.offers.size >= needs.size && volume.offers.modes == needs.modes;
        let mut volumes: Vec<_> = all.filter(|(_, volume)| fits(volume) && is_wanted(volume)).collect();
        volumes.sort_by_key(|&(name, volume)| (volume.offers.size, name));
        let place = |volume: &Volume| volume.affinity.clone().unwrap_or_else(|| NodeAffinity::of(Selector::default()));
        volumes.into_iter().map(|(name, volume)| (name.clone(), place(volume))).collect()
    }

    fn provision(&self, claim: &Claim, class: &Class) -> Option<Vec<NodeAffinity>> {
        let (needs, driver) = (&claim.needs, class.provisioner.as_ref()?);
        let room = self.tracked_drivers.contains(driver).then(|| {
            let roomy = self.capacities.values().filter(|one| one.class == needs.class && one.largest >= needs.size);
            NodeAffinity(roomy.map(|one| NodeTerm { labels: one.nodes.clone(), name: Vec::new() }).collect())
        });
        let selected = claim.selected_node.clone().map(NodeAffinity::named);
        Some([selected, class.topologies.clone(), room].into_iter().flatten().collect())
    }
}
