//! The fields of a pod that bear on evictions.

use serde_json::json;
use tallyard_reconciler::api::{Action, Kind};

use crate::{Fed, pod};

#[test]
fn the_delay_of_preemption_starts_when_a_gate_is_lifted() {
    let (mut fed, mut borrower, mut claimant) = (Fed::leader(), pod("8Gi"), pod("8Gi"));
    fed.see(Kind::Queue, "", "owner", json!({"spec": {"guaranteed": {"*": "100%"}}}));
    for node in ["a", "b"] {
        borrower["spec"]["nodeName"] = json!(node);
        fed.see(Kind::Pod, "one", node, borrower.clone());
    }
    claimant["metadata"]["labels"] = json!({"tallyard.dev/queue": "owner"});
    let evictions = [(json!([{"name": "gate"}]), 60), (json!([]), 29), (json!([]), 2)].map(|(gates, seconds)| {
        claimant["spec"]["schedulingGates"] = gates;
        fed.see(Kind::Pod, "other", "claimant", claimant.clone());
        fed.writes_within(seconds).iter().filter(|write| write.action == Action::Evict).count()
    });
    assert_eq!(evictions, [0, 0, 1]);
}

#[test]
fn a_daemon_set_as_owner_spares_a_pod_from_a_drain_but_not_from_preemption() {
    let mut fed = Fed::leader();
    fed.see(Kind::Queue, "", "owner", json!({"spec": {"guaranteed": {"*": "100%"}}}));
    for node in ["a", "b"] {
        let mut daemon = pod("8Gi");
        daemon["spec"]["nodeName"] = json!(node);
        daemon["metadata"]["ownerReferences"] = json!([{"kind": "DaemonSet", "uid": "any", "controller": true}]);
        fed.see(Kind::Pod, "one", &format!("daemon-{node}"), daemon);
    }
    fed.see(Kind::LedgerNode, "", "a", json!({"spec": {"state": "Draining", "drainTimeoutSeconds": 0}}));
    let mut claimant = pod("8Gi");
    claimant["metadata"]["labels"] = json!({"tallyard.dev/queue": "owner"});
    fed.see(Kind::Pod, "other", "claimant", claimant);
    let evictions = fed.writes_within(40).into_iter().filter(|write| write.action == Action::Evict);
    assert_eq!(evictions.map(|write| write.target.name).collect::<Vec<_>>(), ["daemon-b"]);
}
