//! Removing Tallyard's finalizer from pods once no controller is left to do it.
//!
//! `tallyard cleanup`, which the chart runs after an uninstall, and `kubectl tallyard cleanup` both use this.

use k8s_openapi::api::{coordination::v1::Lease, core::v1::Pod};
use kube::{
    Api, Client, ResourceExt,
    api::{ListParams, Patch, PatchParams},
};
use serde_json::json;

use crate::{keys, lease::holder};

const PAGE: u32 = 500;

/// The Lease in the controller's namespace, if it names a holder. One that was killed is still named, so a
/// controller runs only if the Lease also changes within its `leaseDurationSeconds`.
pub async fn held_lease(client: &Client, namespace: &str) -> kube::Result<Option<Lease>> {
    let lease = Api::<Lease>::namespaced(client.clone(), namespace).get_opt(keys::LEASE).await?;
    Ok(lease.filter(|lease| holder(lease).is_some()))
}

/// Removes the finalizer from the pods of one namespace, or of all, and changes nothing else about them.
/// Returns those pods as `NAMESPACE/NAME`. Under a running controller, this could make a container run twice.
pub async fn remove_finalizers(client: &Client, namespace: Option<&str>, dry_run: bool) -> kube::Result<Vec<String>> {
    let pods_in = |namespace: Option<&str>| match namespace {
        Some(namespace) => Api::<Pod>::namespaced(client.clone(), namespace),
        None => Api::all(client.clone()),
    };
    let patch = Patch::Strategic(json!({"metadata": {"$deleteFromPrimitiveList/finalizers": [keys::FINALIZER]}}));
    // No label selector: a pod may have lost its labels and kept the finalizer.
    let (mut page, mut held) = (ListParams::default().limit(PAGE), Vec::new());
    loop {
        let list = pods_in(namespace).list_metadata(&page).await?;
        let holding = list.items.iter().filter(|pod| pod.finalizers().iter().any(|name| name == keys::FINALIZER));
        held.extend(holding.map(|pod| (pod.namespace().unwrap_or_default(), pod.name_any())));
        page.continue_token = list.metadata.continue_.filter(|token| !token.is_empty());
        if page.continue_token.is_none() {
            break;
        }
    }
    for (namespace, name) in held.iter().filter(|_| !dry_run) {
        match pods_in(Some(namespace)).patch_metadata(name, &PatchParams::default(), &patch).await {
            Err(kube::Error::Api(status)) if status.code == 404 => {}
            patched => drop(patched?),
        }
    }
    Ok(held.iter().map(|(namespace, name)| format!("{namespace}/{name}")).collect())
}
