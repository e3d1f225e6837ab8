//! Publishing the status of Tallyard's own kinds: only on change, and only over the version that was read.

use std::hash::BuildHasher;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;
use rustc_hash::FxBuildHasher;
use serde::Serialize;
use serde_json::{Value, json};
use tallyard_crds::quantity::{Quantities, Quantity};
use tallyard_scheduler::{Resources, Text, Time};

use crate::{
    Names, Plan,
    api::{self, Action, Kind, Meta, Target, Uid, Version},
};

/// What a condition's message may take of a status.
const LONGEST_MESSAGE: usize = 1000;

/// What is kept of an object in order to write its status.
#[derive(Clone)]
pub(crate) struct Published {
    kind: Kind,
    pub namespace: Text,
    pub name: Text,
    pub uid: Uid,
    version: Version,
    generation: i64,
    digest: Option<u64>,
    /// Each condition's type and status, and since when.
    transitions: Vec<(Text, bool, Time)>,
}

impl Published {
    pub fn new(names: &mut Names, kind: Kind, meta: &Meta, status: Option<(&impl Serialize, &[Condition])>) -> Self {
        let conditions = status.iter().flat_map(|(_, conditions)| conditions.iter());
        Self {
            kind,
            namespace: names.text(&meta.namespace),
            name: names.text(&meta.name),
            uid: meta.uid,
            version: meta.resource_version,
            generation: meta.generation,
            digest: status.map(|(status, _)| digest(status)),
            transitions: conditions
                .map(|one| (names.text(&one.type_), one.status == "True", api::time(&one.last_transition_time)))
                .collect(),
        }
    }

    pub fn has_status(&self) -> bool {
        self.digest.is_some()
    }

    pub fn condition(&self, kind: &str, holds: bool, reason: &str, message: &str, now: Time) -> Condition {
        let same = self.transitions.iter().find(|(known, held, _)| **known == *kind && *held == holds);
        Condition {
            type_: kind.into(),
            status: if holds { "True" } else { "False" }.into(),
            reason: reason.into(),
            message: shortened(message).into(),
            observed_generation: Some(self.generation),
            last_transition_time: api::timestamp(same.map_or(Time(now.0 / 1000 * 1000), |&(_, _, since)| since)),
        }
    }

    /// None if the object says so already.
    pub fn plan(&self, status: &impl Serialize) -> Option<Plan> {
        (self.digest != Some(digest(status))).then(|| {
            let mut body = skeleton(self.kind, &self.namespace, &self.name);
            body["metadata"]["uid"] = json!(self.uid);
            body["metadata"]["resourceVersion"] = json!(self.version);
            body["status"] = json!(status);
            self.write(Action::ReplaceStatus, body)
        })
    }

    pub fn delete(&self) -> Plan {
        self.write(Action::Delete, json!({"preconditions": {"uid": self.uid}}))
    }

    pub fn write(&self, action: Action, body: Value) -> Plan {
        Plan { target: Target::new(self.kind, &self.namespace, &self.name), action, body }
    }
}

/// Creates an object with nothing but a name and a spec.
pub(crate) fn create(kind: Kind, namespace: &str, name: &str, spec: Value) -> Plan {
    let mut body = skeleton(kind, namespace, name);
    body["spec"] = spec;
    Plan { target: Target::new(kind, namespace, name), action: Action::Create, body }
}

/// A figure of usage. It always has cpu and memory, so that a script can wait for them to read zero.
pub(crate) fn usage(mut quantities: Quantities) -> Quantities {
    for name in ["cpu", "memory"] {
        quantities.entry(name.into()).or_insert_with(|| Quantity("0".into()));
    }
    quantities
}

/// The columns of `kubectl get`. An empty figure leaves its column blank.
pub(crate) fn summary(names: &Names, figures: &[(&str, &Resources)]) -> api::Strings {
    let shown = figures.iter().filter(|(_, resources)| !resources.is_empty());
    shown.map(|(column, resources)| (column.to_string(), names.summary(resources.iter()))).collect()
}

pub(crate) fn shortened(message: &str) -> &str {
    &message[..message.floor_char_boundary(LONGEST_MESSAGE)]
}

pub(crate) fn digest(value: &impl Serialize) -> u64 {
    FxBuildHasher.hash_one(serde_json::to_vec(value).expect("it has only text keys"))
}

fn skeleton(kind: Kind, namespace: &str, name: &str) -> Value {
    json!({"apiVersion": kind.api_version(), "kind": kind.name(), "metadata": {"namespace": namespace, "name": name}})
}
