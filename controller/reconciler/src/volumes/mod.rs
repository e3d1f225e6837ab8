//! What a pod's volume claims mean for its placement.

mod binding;
mod choices;
mod objects;

use std::rc::Rc;

use rustc_hash::{FxHashMap, FxHashSet};
use tallyard_scheduler::{
    Labels, Map, NodeAffinity, NodeTerm, Requirement, Selector, Set, Storage, Test, Text, UnboundClaim,
};

pub(crate) use self::binding::Progress;
use crate::{
    api::{Uid, Version},
    pod::facts::Facts,
};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
/// Pairs of a topology label and the one that has replaced it.
const ZONE_LABELS: [(&str, &str); 4] = [
    ("topology.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("topology.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("failure-domain.beta.kubernetes.io/zone", "topology.kubernetes.io/zone"),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
];
/// An exclusive name with this prefix is an unbound claim, which one pod at a time chooses a volume for.
const UNBOUND: &str = "unbound:";

/// A namespace and a name.
type Key = (Text, Text);

#[derive(Default)]
pub(crate) struct Volumes {
    claims: FxHashMap<Key, Claim>,
    volumes: FxHashMap<Text, Volume>,
    /// By class.
    unbound: FxHashMap<Text, choices::Unbound>,
    shared_choices: FxHashMap<(Traits, Selector), Rc<UnboundClaim>>,
    classes: FxHashMap<Text, Class>,
    /// The drivers that publish how much they can provision where.
    tracked_drivers: FxHashSet<Text>,
    capacities: Map<Key, Capacity>,
    users: FxHashMap<Key, Set<Uid>>,
    /// Whether something changed that any waiting pod with claims may depend on.
    has_changed: bool,
}

struct Claim {
    uid: Uid,
    version: Version,
    needs: Traits,
    selector: Selector,
    volume: Option<Text>,
    is_bound: bool,
    selected_node: Option<Text>,
    owner: Option<Uid>,
    trouble: Option<&'static str>,
}

struct Volume {
    uid: Uid,
    version: Version,
    offers: Traits,
    labels: Labels,
    affinity: Option<NodeAffinity>,
    /// The claim that it is meant for, and that claim's UID if it is stated.
    claim: Option<(Key, Option<Uid>)>,
    is_available: bool,
    attachment: Option<(Text, Text)>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Traits {
    class: Text,
    size: u128,
    access_modes: Vec<String>,
    /// The volume mode and the attributes class, which must be equal.
    modes: (String, String),
}

struct Class {
    provisioner: Option<Text>,
    waits_for_consumer: bool,
    topologies: Option<NodeAffinity>,
}

struct Capacity {
    class: Text,
    nodes: Selector,
    largest: u128,
}

impl Volumes {
    pub fn set_user(&mut self, uid: Uid, facts: &Facts, uses: bool) {
        for claim in &facts.claims {
            let key = (facts.namespace.clone(), claim.name.clone());
            let users = self.users.entry(key.clone()).or_default();
            if uses {
                users.insert(uid)
            } else {
                users.swap_remove(&uid)
            };
            if users.is_empty() {
                self.users.remove(&key);
            }
        }
    }

    /// The error says what an unbound pod waits for. For one that is bound, only what it holds is worked out.
    pub fn storage(&mut self, uid: Uid, facts: &Facts) -> Result<Storage, String> {
        let (mut storage, is_placed) = (Storage::default(), facts.node.is_some());
        let mut unbound = Vec::new();
        for used in &facts.claims {
            let (key, name) = ((facts.namespace.clone(), used.name.clone()), &used.name);
            let claim = self.claims.get(&key);
            let volume =
                claim.filter(|claim| claim.is_bound).and_then(|claim| self.volumes.get(claim.volume.as_ref()?));
            let class = claim.and_then(|claim| self.classes.get(&claim.needs.class));
            let id = Text::from(format!("{}/{name}", facts.namespace));
            storage.attachments.extend(match volume {
                Some(volume) => volume.attachment.clone(),
                None => class.and_then(|class| class.provisioner.clone()).map(|driver| (driver, id.clone())),
            });
            if claim.is_some_and(|claim| claim.needs.access_modes.iter().any(|mode| mode == "ReadWriteOncePod")) {
                storage.exclusive.push(id.clone());
            }
            if is_placed {
                continue;
            }
            let claim = claim.ok_or_else(|| format!("its claim {name} does not exist"))?;
            let is_anothers = used.is_ephemeral && claim.owner != Some(uid);
            if let Some(trouble) = claim.trouble.or(is_anothers.then_some("was not made for this pod")) {
                return Err(format!("its claim {name} {trouble}"));
            }
            match (volume, class) {
                (Some(volume), _) => {
                    storage.affinity.extend(volume.affinity.clone().into_iter().chain(zones(&volume.labels)))
                }
                (None, Some(class)) if class.waits_for_consumer && claim.volume.is_none() => {
                    unbound.push((claim.needs.size, id, key));
                }
                _ => return Err(format!("its claim {name} is not bound to a volume yet")),
            }
        }
        unbound.sort_by_key(|&(size, ..)| size);
        for (_, id, key) in unbound {
            storage.exclusive.push(format!("{UNBOUND}{id}").into());
            storage.unbound.push(self.choices(&key));
        }
        Ok(storage)
    }

    fn note_change(&mut self) {
        self.has_changed = true;
        self.shared_choices.clear();
    }
}

impl Volume {
    fn is_meant_for(&self, key: &Key, claim: &Claim) -> bool {
        self.claim.as_ref().is_some_and(|(meant, uid)| meant == key && uid.is_none_or(|uid| uid == claim.uid))
    }
}

/// Where a volume's zone and region labels let it be used. A node with no such label at all is in every zone.
fn zones(labels: &Labels) -> impl Iterator<Item = NodeAffinity> {
    let term = |tests: &[(&str, Test)]| NodeTerm {
        labels: Selector(
            tests.iter().map(|(key, test)| Requirement { key: (*key).into(), test: test.clone() }).collect(),
        ),
        name: Vec::new(),
    };
    ZONE_LABELS.into_iter().filter_map(move |(key, successor)| {
        let among = Test::In(labels.get(key)?.split("__").map(|zone| zone.trim().into()).collect());
        Some(NodeAffinity(vec![
            term(&ZONE_LABELS.map(|(key, _)| (key, Test::DoesNotExist))),
            term(&[(key, among.clone())]),
            term(&[(key, Test::DoesNotExist), (successor, among)]),
        ]))
    })
}
