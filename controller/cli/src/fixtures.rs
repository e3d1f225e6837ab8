//! Objects for tests, as the API server would list them.

use std::hash::{DefaultHasher, Hash, Hasher};

use serde_json::{Value, json};
use tallyard_crds::keys;
use tallyard_reconciler::api::{Kind, Uid};

use crate::snapshot::{Change, Snapshot};

pub type Fixture = (Kind, Value);

/// Each object is a second younger than the one before.
pub fn snapshot(objects: impl IntoIterator<Item = Fixture>) -> Snapshot {
    let mut snapshot = Snapshot::default();
    for (number, (kind, mut object)) in objects.into_iter().enumerate() {
        let meta = &mut object["metadata"];
        meta["uid"] = json!(uid(meta["name"].as_str().unwrap()));
        meta["resourceVersion"] = json!((number + 1).to_string());
        meta["creationTimestamp"] = json!(format!("1970-01-01T00:00:{number:02}Z"));
        snapshot.apply(kind, Change::Seen(kind.parse(object).unwrap()));
    }
    snapshot
}

pub fn uid(name: &str) -> Uid {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    Uid::from_u128(hasher.finish().into())
}

pub fn queue(name: &str, spec: Value) -> Fixture {
    (Kind::Queue, json!({"metadata": {"name": name}, "spec": spec}))
}

pub fn pod(name: &str, queue: &str, memory: &str) -> Fixture {
    let meta = json!({"name": name, "namespace": "team", "labels": {keys::QUEUE: queue}});
    let containers = json!([{"name": "main", "resources": {"requests": {"memory": memory}}}]);
    let spec = json!({"schedulerName": "tallyard", "restartPolicy": "Never", "containers": containers});
    (Kind::Pod, json!({"metadata": meta, "spec": spec}))
}

/// Sets the value at a path of keys, as `spec.nodeName`.
pub fn with(mut fixture: Fixture, path: &str, value: Value) -> Fixture {
    *path.split('.').fold(&mut fixture.1, |part, key| &mut part[key]) = value;
    fixture
}
