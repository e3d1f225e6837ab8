//! Claims, volumes, classes and capacities, reduced to facts.

use std::rc::Rc;

use rustc_hash::FxHashMap;
use tallyard_crds::quantity::Quantities;
use tallyard_scheduler::{NodeAffinity, NodeTerm, Selector, Text};

use super::{Capacity, Claim, Class, Key, SELECTED_NODE, Traits, Volume};
use crate::{
    Names, Reconciler,
    api::{Meta, core},
    names::capped,
    outbox::Subject,
};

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
        if object.is_none() {
            self.volumes.shared_choices.retain(|_, choices| Rc::strong_count(choices) > 1);
        }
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
        let among = old.as_ref().and_then(|old| self.volumes.unbound.get_mut(&old.offers.class));
        let was_unbound = among.is_some_and(|unbound| unbound.remove(name));
        if let Some(class) = class.filter(|_| !is_bound) {
            self.volumes.unbound.entry(class).or_default().insert(name, claim.is_some());
        }
        if was_unbound || object.is_some_and(|volume| !is_bound || volume.spec.claim_ref.is_none()) {
            self.volumes.note_change();
        }
        for (key, _) in claim.into_iter().chain(old.and_then(|old| old.claim)) {
            self.refresh_users(&key);
        }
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
        self.volumes.note_change();
    }

    pub(crate) fn see_csi_driver(&mut self, name: &Text, is_tracked: bool) {
        let drivers = &mut self.volumes.tracked_drivers;
        let is_news = if is_tracked { drivers.insert(name.clone()) } else { drivers.remove(name) };
        if is_news {
            self.volumes.note_change();
        }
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
        self.volumes.note_change();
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
