use std::{env, fs, path::Path};

use kube::CustomResourceExt;
use serde_json::Value;
use tallyard_crds::{ContainerRequest, Node, Queue, Reservation};

/// Drops what the API server would warn of or act on wrongly: Rust's number formats, and defaults inside a status.
fn tidy(schema: &mut Value, in_status: bool) {
    match schema {
        Value::Object(fields) => {
            if fields.get("format").is_some_and(|format| format == "uint32" || format == "double") {
                fields.remove("format");
            }
            if in_status {
                fields.remove("default");
            }
            for (name, field) in fields {
                tidy(field, in_status || name == "status");
            }
        }
        Value::Array(items) => items.iter_mut().for_each(|item| tidy(item, in_status)),
        _ => {}
    }
}

#[test]
fn the_manifests_are_fresh() {
    for crd in [Queue::crd(), ContainerRequest::crd(), Node::crd(), Reservation::crd()] {
        let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("manifests/{}.yaml", crd.spec.names.plural));
        let mut manifest = serde_json::to_value(&crd).unwrap();
        tidy(&mut manifest, false);
        if crd.spec.names.kind != "ContainerRequest" && crd.spec.names.kind != "Reservation" {
            // A Queue or a Node with nothing to say needs no `spec: {}`.
            manifest["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"]["spec"]["default"] =
                serde_json::json!({});
        }
        let yaml = format!("# Generated from crds/src. Do not edit.\n{}", serde_saphyr::to_string(&manifest).unwrap());
        if env::var_os("UPDATE_MANIFESTS").is_some() {
            fs::write(&path, &yaml).unwrap();
        }
        let fresh = fs::read_to_string(&path).unwrap() == yaml;
        assert!(fresh, "{} is stale: run UPDATE_MANIFESTS=1 cargo test -p tallyard-crds", path.display());
    }
}
