//! What a pod's volume claims mean for its placement, and the binding of those that wait for their first consumer.

use rustc_hash::{FxHashMap, FxHashSet};
use serde_json::json;
use tallyard_crds::quantity::Quantities;
use tallyard_scheduler::{
    Labels, Map, Node, NodeAffinity, NodeTerm, Requirement, Selector, Set, Storage, Test, Text, UnboundClaim,
};

use crate::{
    Names, Plan, Reconciler,
    api::{Action, Kind, Meta, Target, Uid, Version, core},
    names::capped,
    outbox::Subject,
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
    /// The volumes that are not bound, by class.
    unbound: FxHashMap<Text, Set<Text>>,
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

/// What is left to do for a placed pod's claims before it can be bound.
pub(crate) enum Progress {
    Done,
    Write(Plan),
    Wait,
    /// The node was the wrong choice.
    Failed,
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
    pub fn storage(&self, uid: Uid, facts: &Facts) -> Result<Storage, String> {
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
                    unbound.push((claim.needs.size, id, self.choices(&key, claim, class)));
                }
                _ => return Err(format!("its claim {name} is not bound to a volume yet")),
            }
        }
        unbound.sort_by_key(|&(size, ..)| size);
        for (_, id, choices) in unbound {
            storage.exclusive.push(format!("{UNBOUND}{id}").into());
            storage.unbound.push(choices);
        }
        Ok(storage)
    }

    /// `selected` lists the claims that were seen to name the node: a provisioner removes that to refuse the node.
    pub fn progress(
        &self,
        storage: &Storage,
        chosen: &[Option<Text>],
        node: &Node,
        selected: &mut Vec<Uid>,
    ) -> Progress {
        let ids = storage.exclusive.iter().filter_map(|name| name.strip_prefix(UNBOUND)?.split_once('/'));
        let mut progress = Progress::Done;
        for ((namespace, name), chosen) in ids.zip(chosen) {
            let key = (Text::from(namespace), Text::from(name));
            let Some(claim) = self.claims.get(&key).filter(|claim| claim.trouble.is_none()) else {
                return Progress::Failed;
            };
            let patch = |kind: Kind, namespace: &str, name: &str, body| {
                Progress::Write(Plan { target: Target::new(kind, namespace, name), action: Action::Patch, body })
            };
            if claim.is_bound {
                match claim.volume.as_ref().and_then(|volume| self.volumes.get(volume)) {
                    Some(volume) if volume.affinity.iter().all(|on| on.matches(&node.name, &node.spec.labels)) => {
                        continue;
                    }
                    Some(_) => return Progress::Failed,
                    None => {}
                }
            } else if let Some(chosen) = chosen {
                let Some(volume) = self.volumes.get(chosen) else { return Progress::Failed };
                if volume.claim.is_none() {
                    let annotations = json!({"pv.kubernetes.io/bound-by-controller": "yes"});
                    let metadata =
                        json!({"uid": volume.uid, "resourceVersion": volume.version, "annotations": annotations});
                    let reference = json!({"apiVersion": "v1", "kind": Kind::Claim.name(), "namespace": namespace, "name": name, "uid": claim.uid});
                    return patch(
                        Kind::Volume,
                        "",
                        chosen,
                        json!({"metadata": metadata, "spec": {"claimRef": reference}}),
                    );
                } else if !volume.is_meant_for(&key, claim) {
                    return Progress::Failed;
                }
            } else if claim.selected_node.as_ref() == Some(&node.name) {
                selected.extend((!selected.contains(&claim.uid)).then_some(claim.uid));
            } else if claim.selected_node.is_some() || selected.contains(&claim.uid) {
                return Progress::Failed;
            } else {
                let metadata = json!({"uid": claim.uid, "resourceVersion": claim.version, "annotations": {SELECTED_NODE: *node.name}});
                return patch(Kind::Claim, namespace, name, json!({"metadata": metadata}));
            }
            progress = Progress::Wait;
        }
        progress
    }

    fn choices(&self, key: &Key, claim: &Claim, class: &Class) -> UnboundClaim {
        let needs = &claim.needs;
        let provision = class.provisioner.as_ref().map(|driver| {
            let roomy = self
                .capacities
                .values()
                .filter(|capacity| capacity.class == needs.class && capacity.largest >= needs.size);
            let room = self.tracked_drivers.contains(driver).then(|| {
                NodeAffinity(
                    roomy.map(|capacity| NodeTerm { labels: capacity.nodes.clone(), name: Vec::new() }).collect(),
                )
            });
            [claim.selected_node.clone().map(NodeAffinity::named), class.topologies.clone(), room]
                .into_iter()
                .flatten()
                .collect()
        });
        if claim.selected_node.is_some() {
            return UnboundClaim { volumes: Vec::new(), provision };
        }
        let unbound = self.unbound.get(&needs.class).into_iter().flatten().map(|name| (name, &self.volumes[name]));
        let suitable =
            unbound.filter(|(_, volume)| volume.offers.size >= needs.size && volume.offers.modes == needs.modes);
        let mut volumes: Vec<_> = suitable.clone().filter(|(_, volume)| volume.is_meant_for(key, claim)).collect();
        if volumes.is_empty() {
            volumes.extend(suitable.filter(|(_, volume)| {
                volume.claim.is_none()
                    && volume.is_available
                    && claim.selector.matches(&volume.labels)
                    && needs.access_modes.iter().all(|mode| volume.offers.access_modes.contains(mode))
            }));
        }
        volumes.sort_by_key(|&(name, volume)| (volume.offers.size, name));
        let anywhere = || NodeAffinity::of(Selector::default());
        let volumes =
            volumes.into_iter().map(|(name, volume)| (name.clone(), volume.affinity.clone().unwrap_or_else(anywhere)));
        UnboundClaim { volumes: volumes.collect(), provision }
    }
}

impl Volume {
    fn is_meant_for(&self, key: &Key, claim: &Claim) -> bool {
        self.claim.as_ref().is_some_and(|(meant, uid)| meant == key && uid.is_none_or(|uid| uid == claim.uid))
    }
}

impl Reconciler {
    pub(crate) fn see_claim(&mut self, namespace: &Text, name: &Text, object: Option<&core::Claim>) {
        let (key, names) = ((namespace.clone(), name.clone()), &mut self.names);
        let claim = object.map(|core::Claim { metadata, spec, status }| Claim {
            uid: metadata.uid,
            version: metadata.resource_version,
            needs: Traits {
                class: class_name(names, metadata, &spec.storage_class_name),
                size: storage_size(&spec.resources.requests),
                access_modes: spec.access_modes.clone(),
                modes: modes(&spec.volume_mode, &spec.volume_attributes_class_name),
            },
            selector: spec.selector.as_ref().map(|selector| names.selector(Some(selector))).unwrap_or_default(),
            volume: (!spec.volume_name.is_empty()).then(|| names.text(&spec.volume_name)),
            is_bound: !spec.volume_name.is_empty()
                && metadata.annotations.contains_key("pv.kubernetes.io/bind-completed"),
            selected_node: metadata.annotations.get(SELECTED_NODE).map(|node| names.text(node)),
            owner: metadata.controller().and_then(|owner| owner.uid.parse().ok()),
            trouble: match status.phase.as_str() {
                "Lost" => Some("has lost its volume"),
                _ => metadata.deletion_timestamp.as_ref().map(|_| "is being deleted"),
            },
        });
        store(&mut self.volumes.claims, &key, claim);
        self.refresh_users(&key);
    }

    pub(crate) fn see_volume(&mut self, name: &Text, object: Option<&core::Volume>) {
        let names = &mut self.names;
        let volume = object.map(|core::Volume { metadata, spec, status }| Volume {
            uid: metadata.uid,
            version: metadata.resource_version,
            offers: Traits {
                class: class_name(names, metadata, &spec.storage_class_name),
                size: storage_size(&spec.capacity),
                access_modes: spec.access_modes.clone(),
                modes: modes(&spec.volume_mode, &spec.volume_attributes_class_name),
            },
            labels: names.labels(&metadata.labels),
            affinity: spec.node_affinity.as_ref().and_then(|on| on.required.as_ref()).map(|on| names.node_affinity(on)),
            claim: spec
                .claim_ref
                .as_ref()
                .map(|claim| ((names.text(&claim.namespace), names.text(&claim.name)), claim.uid.parse().ok())),
            is_available: status.phase == "Available" && metadata.deletion_timestamp.is_none(),
            attachment: match &spec.csi {
                Some(csi) => Some((names.text(&csi.driver), csi.volume_handle.as_str().into())),
                None => metadata
                    .annotations
                    .get("pv.kubernetes.io/migrated-to")
                    .map(|driver| (names.text(driver), name.clone())),
            },
        });
        let claim = volume.as_ref().and_then(|volume| volume.claim.clone());
        let is_bound =
            object.is_some_and(|volume| volume.status.phase == "Bound" || volume.metadata.deletion_timestamp.is_some());
        let class = volume.as_ref().map(|volume| volume.offers.class.clone());
        let old = store(&mut self.volumes.volumes, name, volume);
        if let Some(unbound) = old.as_ref().and_then(|old| self.volumes.unbound.get_mut(&old.offers.class)) {
            self.volumes.has_changed |= unbound.swap_remove(name);
        }
        if let Some(class) = class.filter(|_| !is_bound) {
            self.volumes.has_changed |= self.volumes.unbound.entry(class).or_default().insert(name.clone());
        }
        for (key, _) in claim.into_iter().chain(old.and_then(|old| old.claim)) {
            self.refresh_users(&key);
        }
        self.volumes.has_changed |= object.is_some_and(|volume| volume.spec.claim_ref.is_none());
    }

    pub(crate) fn see_storage_class(&mut self, name: &Text, object: Option<&core::StorageClass>) {
        let names = &mut self.names;
        let class = object.map(|class| {
            let terms = class.allowed_topologies.iter().filter_map(|term| {
                let all = term.match_label_expressions.as_ref().filter(|all| !all.is_empty())?.iter();
                let labels =
                    all.map(|one| names.requirement(&one.key, "In", Some(&one.values)).ok()).collect::<Option<_>>()?;
                Some(NodeTerm { labels: Selector(labels), name: Vec::new() })
            });
            Class {
                topologies: Some(NodeAffinity(terms.collect())).filter(|_| !class.allowed_topologies.is_empty()),
                provisioner: (class.provisioner != "kubernetes.io/no-provisioner")
                    .then(|| names.text(&class.provisioner)),
                waits_for_consumer: class.volume_binding_mode == "WaitForFirstConsumer",
            }
        });
        store(&mut self.volumes.classes, name, class);
        self.volumes.has_changed = true;
    }

    pub(crate) fn see_csi_driver(&mut self, name: &Text, is_tracked: bool) {
        let drivers = &mut self.volumes.tracked_drivers;
        self.volumes.has_changed |= if is_tracked { drivers.insert(name.clone()) } else { drivers.remove(name) };
    }

    pub(crate) fn see_storage_capacity(
        &mut self,
        namespace: &Text,
        name: &Text,
        object: Option<&core::StorageCapacity>,
    ) {
        let key = (namespace.clone(), name.clone());
        match object
            .and_then(|object| Some((object, object.maximum_volume_size.as_ref().or(object.capacity.as_ref())?)))
        {
            Some((object, largest)) => {
                let (class, nodes) =
                    (self.names.text(&object.storage_class_name), self.names.selector(object.node_topology.as_ref()));
                self.volumes.capacities.insert(key, Capacity { class, nodes, largest: capped("storage", largest) })
            }
            None => self.volumes.capacities.swap_remove(&key),
        };
        self.volumes.has_changed = true;
    }

    /// After a change that names no claim, looks again at every unbound pod that has one.
    pub(crate) fn note_changed_storage(&mut self) {
        if std::mem::take(&mut self.volumes.has_changed) {
            let users = self.waiting.pods().filter(|&uid| !self.pods[uid].facts.claims.is_empty());
            users.for_each(|uid| self.agenda.add(Subject::Pod(uid)));
        }
    }

    fn refresh_users(&mut self, claim: &Key) {
        self.volumes.users.get(claim).into_iter().flatten().for_each(|&uid| self.agenda.add(Subject::Pod(uid)));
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

fn class_name(names: &mut Names, meta: &Meta, stated: &Option<String>) -> Text {
    names.text(
        meta.annotations.get("volume.beta.kubernetes.io/storage-class").or(stated.as_ref()).map_or("", String::as_str),
    )
}

fn storage_size(quantities: &Quantities) -> u128 {
    quantities.get("storage").map_or(0, |size| capped("storage", size))
}

fn modes(volume_mode: &Option<String>, attributes: &Option<String>) -> (String, String) {
    (volume_mode.clone().unwrap_or_else(|| "Filesystem".into()), attributes.clone().unwrap_or_default())
}

fn store<K: Clone + Eq + std::hash::Hash, V>(map: &mut FxHashMap<K, V>, key: &K, value: Option<V>) -> Option<V> {
    match value {
        Some(value) => map.insert(key.clone(), value),
        None => map.remove(key),
    }
}
