//! Finding the controller's Lease when no one has named its namespace.

use k8s_openapi::{api::coordination::v1::Lease, jiff::Timestamp};
use kube::{Api, Client, ResourceExt, api::ListParams};

use crate::keys::LEASE;

const USUAL_NAMESPACE: &str = "tallyard-system";

#[derive(Debug, thiserror::Error)]
pub enum FindError {
    #[error("each of {0} has a held Lease named {LEASE}")]
    Several(String),
    #[error(transparent)]
    Api(#[from] kube::Error),
}

/// The Lease of the controller that runs, or else of the last one that did. None before the controller's first start.
pub async fn find(client: &Client) -> Result<Option<Lease>, FindError> {
    // This needs fewer rights than the list.
    let usual = Api::<Lease>::namespaced(client.clone(), USUAL_NAMESPACE).get_opt(LEASE).await?;
    if usual.as_ref().is_some_and(is_live) {
        return Ok(usual);
    }
    let named = ListParams::default().fields(&format!("metadata.name={LEASE}"));
    let leases = match Api::<Lease>::all(client.clone()).list(&named).await {
        Err(kube::Error::Api(status)) if status.code == 403 && usual.is_some() => return Ok(usual),
        listed => listed?.items,
    };
    let live: Vec<_> = leases.iter().filter(|lease| is_live(lease)).filter_map(ResourceExt::namespace).collect();
    if live.len() > 1 {
        return Err(FindError::Several(live.join(", ")));
    }
    // An uninstall leaves its Lease behind, and the next install may be in another namespace.
    Ok(leases.into_iter().max_by_key(|lease| (is_live(lease), renewed(lease))))
}

pub fn renewed(lease: &Lease) -> Option<Timestamp> {
    Some(lease.spec.as_ref()?.renew_time.as_ref()?.0)
}

pub fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

/// Whether it has a holder and has not run out, by this machine's clock.
pub fn is_live(lease: &Lease) -> bool {
    let duration = i64::from(lease.spec.as_ref().and_then(|spec| spec.lease_duration_seconds).unwrap_or(0));
    holder(lease).is_some()
        && renewed(lease).is_some_and(|time| time.as_second() + duration > Timestamp::now().as_second())
}
