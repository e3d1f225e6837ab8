//! Features that depend on the new pod's claims.
//!
//! Placing a pod uses up its unbound claims and their volumes, so those have `PROBE` in their names.

use serde_json::{Value, json};
use tallyard_bare::objects::ZONE;

use crate::{
    case::{Case, LIFTED_GATE, PROBE, push, terminate},
    nodes,
};

pub const BIND_COMPLETED: &str = "pv.kubernetes.io/bind-completed";
const STORAGE: &str = "storage.k8s.io/v1";

pub fn node_affinity(case: &mut Case) {
    for name in case.few(&["pinned", "pinned-too"]) {
        let affinity = volume_affinity(case);
        add_bound(case, name, "ReadWriteOnce")["spec"]["nodeAffinity"] = affinity;
        mount(&mut case.pod, name);
    }
}

pub fn zone_labels(case: &mut Case) {
    let key = case.pick(&[ZONE, ZONE, ZONE, "failure-domain.beta.kubernetes.io/zone"]);
    let mut labels = json!({key: case.few(&["a", "b", "c"]).join("__")});
    if case.chance(0.3) {
        const REGION: &str = "topology.kubernetes.io/region";
        case.edit_nodes(0.8, |case, node| node["metadata"]["labels"][REGION] = json!(case.pick(&["east", "west"])));
        labels[REGION] = json!("east");
    }
    add_bound(case, "zonal", "ReadWriteOnce")["metadata"]["labels"] = labels;
    mount(&mut case.pod, "zonal");
}

pub fn static_volumes(case: &mut Case) {
    let mut class = class(case, &format!("static-{PROBE}"));
    if case.chance(0.8) {
        class["provisioner"] = json!("kubernetes.io/no-provisioner");
    } else {
        class["allowedTopologies"] = topologies(case);
    }
    let class_name = class["metadata"]["name"].clone();
    case.storage.push(class);
    for number in 0..case.between(1, 4) {
        let access = case.pick(&["ReadWriteOnce", "ReadWriteOnce", "ReadWriteOnce", "ReadOnlyMany"]);
        let mut volume = volume(case, &format!("static-{number}-{PROBE}"), access);
        volume["metadata"]["labels"] = json!({"tier": case.pick(&["fast", "fast", "slow"])});
        volume["spec"]["storageClassName"] = class_name.clone();
        volume["spec"]["capacity"]["storage"] = gibibytes(case, 1, 4);
        volume["spec"]["nodeAffinity"] = volume_affinity(case);
        volume["status"] = json!({"phase": "Available"});
        match case.between(0, 19) {
            0 => volume["spec"]["volumeMode"] = json!("Block"),
            1 => volume["status"]["phase"] = json!("Released"),
            2 => volume["spec"]["claimRef"] = json!({"namespace": case.name("other"), "name": "another"}),
            3 => terminate(&mut volume),
            _ => {}
        }
        case.storage.push(volume);
    }
    // Claims of one size would be matched in an order that kube-scheduler leaves open.
    for size in case.pick(&[&[1][..], &[2], &[2, 1]]) {
        let claim = add_unbound(case, &format!("static-{size}"), &class_name, json!(format!("{size}Gi")));
        if case.chance(0.2) {
            case.storage[claim]["spec"]["selector"] = json!({"matchLabels": {"tier": "fast"}});
        }
    }
}

pub fn allowed_topologies(case: &mut Case) {
    let class = add_zonal_class(case, "zonal-class");
    let claim = add_unbound(case, "provisioned", &class, json!("1Gi"));
    if case.chance(0.15) {
        case.storage[claim]["metadata"]["annotations"] = json!({crate::binder::SELECTED_NODE: case.any_node_name()});
    }
}

pub fn storage_capacity(case: &mut Case) {
    let mut class = class(case, "measured");
    let (driver, class_name) = (case.name("measured.test"), class["metadata"]["name"].clone());
    class["provisioner"] = json!(driver);
    let spec = json!({"storageCapacity": case.chance(0.85)});
    case.storage.push(class);
    case.storage.push(json!({"apiVersion": STORAGE, "kind": "CSIDriver", "metadata": {"name": driver}, "spec": spec}));
    for zone in ["a", "b", "c"] {
        let mut capacity = json!({
            "apiVersion": STORAGE, "kind": "CSIStorageCapacity",
            "metadata": {"name": zone, "namespace": case.name("other")},
            "storageClassName": class_name, "capacity": gibibytes(case, 0, 4),
            "nodeTopology": {"matchLabels": {case.key("zone"): zone}},
        });
        match case.between(0, 11) {
            0 => capacity["nodeTopology"] = Value::Null,
            1 => capacity["nodeTopology"] = json!({}),
            2 => capacity["capacity"] = Value::Null,
            3..=5 => capacity["maximumVolumeSize"] = gibibytes(case, 0, 4),
            _ => {}
        }
        case.storage.push(capacity);
    }
    for name in case.few(&["measured", "measured-too"]) {
        let size = gibibytes(case, 1, 3);
        add_unbound(case, name, &class_name, size);
    }
}

pub fn ephemeral(case: &mut Case) {
    let mut spec = claim(case, "", "ReadWriteOnce")["spec"].take();
    spec["storageClassName"] = add_zonal_class(case, "scratch");
    let volume = json!({"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": spec}}});
    push(&mut case.pod["spec"]["volumes"], volume);
    if case.chance(0.15) {
        // A claim with the right name that the pod does not own.
        let mut impostor = claim(case, &format!("new-{PROBE}-scratch"), "ReadWriteOnce");
        impostor["spec"] = spec;
        case.storage.push(impostor);
    }
    // The claim is made while the gate is shut, so that no verdict comes before it.
    if case.pod["spec"]["schedulingGates"].is_null() {
        case.pod["spec"]["schedulingGates"] = json!([{"name": LIFTED_GATE}]);
    }
}

pub fn attach_limits(case: &mut Case) {
    case.edit_nodes(0.85, |case, node| {
        let name = &node["metadata"]["name"];
        let mut driver = json!({"name": driver(case), "nodeID": name});
        if case.chance(0.9) {
            driver["allocatable"] = json!({"count": case.between(0, 3)});
        }
        let spec = json!({"drivers": [driver]});
        case.storage.push(json!({"apiVersion": STORAGE, "kind": "CSINode", "metadata": {"name": name}, "spec": spec}));
    });
    // A volume that several pods of a node use is attached once.
    const SHARED: [&str; 3] = ["shared-1", "shared-2", "shared-3"];
    for name in SHARED {
        add_bound(case, name, "ReadWriteMany");
    }
    let mount_few = |case: &mut Case, pod: &mut Value| {
        if pod["metadata"]["namespace"] == case.name("main") {
            case.few(&SHARED).into_iter().for_each(|name| mount(pod, name));
        }
    };
    case.edit_running(0.8, mount_few);
    case.edit_pod(mount_few);
    if case.chance(0.3) {
        let class = class(case, "attached");
        add_unbound(case, "attached", &class["metadata"]["name"], json!("1Gi"));
        case.storage.push(class);
    }
}

pub fn read_write_once_pod(case: &mut Case) {
    let access = case.pick(&["ReadWriteOncePod", "ReadWriteOncePod", "ReadWriteOncePod", "ReadWriteOnce"]);
    add_bound(case, "exclusive", access);
    mount(&mut case.pod, "exclusive");
    // In the other namespace, the same name is another claim.
    case.edit_running(0.3, |_, pod| mount(pod, "exclusive"));
}

pub fn unusable(case: &mut Case) {
    mount(&mut case.pod, "doubtful");
    add_bound(case, "doubtful", "ReadWriteOnce");
    let (volume, mut claim) = (case.storage.pop().unwrap(), case.storage.pop().unwrap());
    match case.between(0, 9) {
        0 => return,
        1 => return case.storage.push(claim),
        2 => terminate(&mut claim),
        3 => claim["status"]["phase"] = json!("Lost"),
        4 => claim["metadata"]["annotations"] = Value::Null,
        5 => {
            let mut class = class(case, "immediate");
            class["volumeBindingMode"] = json!("Immediate");
            claim = self::claim(case, "doubtful", "ReadWriteOnce");
            claim["spec"]["storageClassName"] = class["metadata"]["name"].clone();
            case.storage.extend(case.seed.is_multiple_of(2).then_some(class));
        }
        _ => {}
    }
    case.storage.extend([claim, volume]);
}

fn driver(case: &Case) -> String {
    case.name("driver.test")
}

fn gibibytes(case: &mut Case, least: usize, most: usize) -> Value {
    json!(format!("{}Gi", case.between(least, most)))
}

fn mount(pod: &mut Value, claim: &str) {
    push(&mut pod["spec"]["volumes"], json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}}));
}

fn volume_affinity(case: &mut Case) -> Value {
    json!({"required": {"nodeSelectorTerms": case.several(nodes::label_term)}})
}

fn topologies(case: &mut Case) -> Value {
    let keys = case.few(&[(case.key("zone"), &["a", "b", "c"][..]), (case.key("rack"), &["1", "2"])]);
    let expressions = keys.into_iter().map(|(key, values)| json!({"key": key, "values": case.few(values)}));
    let expressions: Vec<_> = expressions.collect();
    // Expressions in one term must all hold; of several terms, one must.
    if case.chance(0.5) {
        json!([{"matchLabelExpressions": expressions}])
    } else {
        expressions.into_iter().map(|expression| json!({"matchLabelExpressions": [expression]})).collect()
    }
}

fn class(case: &Case, name: &str) -> Value {
    json!({
        "apiVersion": STORAGE, "kind": "StorageClass", "metadata": {"name": case.name(name)},
        "provisioner": driver(case), "volumeBindingMode": "WaitForFirstConsumer",
    })
}

fn volume(case: &Case, name: &str, access: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": case.name(name)},
        "spec": {
            "accessModes": [access], "capacity": {"storage": "1Gi"},
            "csi": {"driver": driver(case), "volumeHandle": case.name(name)},
        },
    })
}

fn claim(case: &Case, name: &str, access: &str) -> Value {
    json!({
        "apiVersion": "v1", "kind": "PersistentVolumeClaim",
        "metadata": {"name": name, "namespace": case.name("main")},
        "spec": {"accessModes": [access], "resources": {"requests": {"storage": "1Gi"}}},
    })
}

/// Returns the class's name.
fn add_zonal_class(case: &mut Case, name: &str) -> Value {
    let mut class = class(case, name);
    class["allowedTopologies"] = topologies(case);
    case.storage.push(class);
    json!(case.name(name))
}

/// Adds a claim and then its volume, and returns the volume.
fn add_bound<'a>(case: &'a mut Case, name: &str, access: &str) -> &'a mut Value {
    let (mut claim, mut volume) = (claim(case, name, access), volume(case, name, access));
    volume["spec"]["claimRef"] = claim["metadata"].clone();
    claim["spec"]["volumeName"] = volume["metadata"]["name"].clone();
    claim["metadata"]["annotations"] = json!({BIND_COMPLETED: "yes"});
    claim["status"] = json!({"phase": "Bound"});
    case.storage.extend([claim, volume]);
    case.storage.last_mut().unwrap()
}

/// Adds a claim that the new pod mounts, and returns its place in `storage`.
fn add_unbound(case: &mut Case, name: &str, class: &Value, size: Value) -> usize {
    let name = format!("{name}-{PROBE}");
    let mut claim = claim(case, &name, "ReadWriteOnce");
    claim["spec"]["storageClassName"] = class.clone();
    claim["spec"]["resources"]["requests"]["storage"] = size;
    mount(&mut case.pod, &name);
    case.storage.push(claim);
    case.storage.len() - 1
}
