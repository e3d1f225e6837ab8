//! Finding the controller's Lease when no one has named its namespace.

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::keys::LEASE;

const USUAL_NAMESPACE: &str = "tallyard-system";

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("each of {0} has a Lease named {LEASE}")]
    Several(String),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

/// The Lease of the controller that runs, or else of the one that did. None before the controller's first start.
pub async fn find(client: &Client) -> Result<Option<Lease>, FindError> {
    // This needs fewer rights than the list.
    let usual = Api::<Lease>::namespaced(client.clone(), USUAL_NAMESPACE).get_opt(LEASE).await?;
    if usual.as_ref().is_some_and(is_live) {
        return Ok(usual);
    }
    let named = ListParams::default().fields(&format!("metadata.name={LEASE}"));
    let mut leases = match Api::<Lease>::all(client.clone()).list(&named).await {
        Err(kube::Error::Api(status)) if status.code == 403 && usual.is_some() => return Ok(usual),
        listed => listed?.items,
    };
    // An uninstall leaves its Lease behind, and the next install may be in another namespace.
    if leases.iter().any(is_live) {
        leases.retain(is_live);
    } else if usual.is_some() {
        return Ok(usual);
    }
    if leases.len() > 1 {
        let namespaces: Vec<_> = leases.iter().filter_map(ResourceExt::namespace).collect();
        return Err(FindError::Several(namespaces.join(", ")));
    }
    Ok(leases.pop())
}

/// Whether it has a holder and has not run out, by this machine's clock.
pub fn is_live(lease: &Lease) -> bool {
    lease.spec.as_ref().is_some_and(|spec| {
        let duration = i64::from(spec.lease_duration_seconds.unwrap_or(0));
        spec.holder_identity.as_ref().is_some_and(|holder| !holder.is_empty())
            && spec.renew_time.as_ref().is_some_and(|time| time.0.as_second() + duration > Timestamp::now().as_second())
    })
}
