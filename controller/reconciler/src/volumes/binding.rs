//! Binding the claims that wait for their first consumer, once their pod has a place.

use serde_json::json;
use tallyard_scheduler::{Node, Storage, Text};

use super::{SELECTED_NODE, UNBOUND, Volumes};
use crate::{
    Plan,
    api::{Action, Kind, Target, Uid},
};

/// What is left to do for a placed pod's claims before it can be bound.
pub(crate) enum Progress {
    Done,
    Write(Plan),
    Wait,
    /// The node was the wrong choice.
    Failed,
}

impl Volumes {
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
}
