//! What the API server does for pods alone: admission, graceful deletion, binding, eviction and resize.

use serde_json::{Value, json};
use tallyard_reconciler::api::{self, Kind, Target, pod::Pod};
use tallyard_scheduler::Time;

use super::{Answer, ApiServer, Refusal, Stored, patch, set_condition, timestamp};
use crate::objects::{Size, has_ended};

impl ApiServer {
    pub(super) fn admit(&self, pod: &mut Value) -> Result<(), Refusal> {
        if let Some(message) = &self.admission_refusal {
            return Err((403, message.clone()));
        }
        let defaults = [
            ("terminationGracePeriodSeconds", json!(30)),
            ("restartPolicy", json!("Always")),
            ("schedulerName", json!("default-scheduler")),
        ];
        for (field, default) in defaults {
            if pod["spec"][field].is_null() {
                pod["spec"][field] = default;
            }
        }
        pod["status"] = json!({"phase": "Pending"});
        Ok(())
    }

    pub(super) fn evict(&mut self, target: &Target, stored: &Stored) -> Answer {
        let pod = stored.pod();
        if pod.status.phase == "Running" && pod.metadata.deletion_timestamp.is_none() {
            let covers = |budget: &Stored| {
                let labels = budget.json["spec"]["selector"]["matchLabels"].as_object().into_iter().flatten();
                budget.object.meta().namespace == target.namespace
                    && labels.into_iter().all(|(key, value)| stored.json["metadata"]["labels"][key] == *value)
            };
            let budget = self.list(Kind::Budget).find(|(_, budget)| covers(budget)).map(|(_, budget)| budget.clone());
            if let Some(budget) = budget {
                let allowed = budget.json["status"]["disruptionsAllowed"].as_u64().unwrap_or(0).checked_sub(1);
                let allowed = allowed.ok_or((429, "it would violate the pod's disruption budget".into()))?;
                self.edit(&budget.target(), |budget| budget["status"]["disruptionsAllowed"] = json!(allowed));
            }
        }
        let condition = json!({"type": "DisruptionTarget", "status": "True", "reason": "EvictionByEvictionAPI"});
        self.edit(target, |pod| set_condition(pod, condition));
        self.delete(target, None)
    }

    pub(super) fn resized(&self, stored: &Stored, body: &Value) -> Result<Value, Refusal> {
        let mut json = stored.json.clone();
        patch::apply(&mut json["spec"], &body["spec"], true);
        let size = |pod: &Value, part: &str| Size::of_json(&pod["spec"]["containers"][0]["resources"][part]);
        let (requests, limits) = (size(&json, "requests"), size(&json, "limits"));
        if limits.memory > 0 && requests.memory > limits.memory {
            return Err((422, "requests must be less than or equal to the memory limit".into()));
        }
        match &self.admission_refusal {
            Some(message) if !requests.fits_in(size(&stored.json, "requests")) => Err((403, message.clone())),
            _ => Ok(json),
        }
    }
}

pub(super) fn bound(stored: &Stored, binding: &Value) -> Result<Value, Refusal> {
    let Pod { metadata, spec, .. } = stored.pod();
    if metadata.deletion_timestamp.is_some() || !spec.node_name.is_empty() || !spec.scheduling_gates.is_empty() {
        return Err((409, format!("pod {} is being deleted, has a node, or is gated", metadata.name)));
    }
    let mut json = stored.json.clone();
    json["spec"]["nodeName"] = binding["target"]["name"].clone();
    for (key, value) in binding["metadata"]["annotations"].as_object().into_iter().flatten() {
        json["metadata"]["annotations"][key] = value.clone();
    }
    set_condition(&mut json, json!({"type": "PodScheduled", "status": "True", "reason": null, "message": null}));
    Ok(json)
}

/// The pod once its deletion has been asked for, and the grace period that is then in force.
pub(super) fn marked_for_deletion(json: &Value, pod: &Pod, stated: Option<u64>, now: Time) -> (Value, u64) {
    let (mut json, meta) = (json.clone(), &pod.metadata);
    let own = pod.spec.termination_grace_period_seconds.unwrap_or_default().unsigned_abs();
    let (asked_at, grace) = match (&meta.deletion_timestamp, meta.deletion_grace_period_seconds) {
        (Some(due), Some(running)) => {
            let running = running.unsigned_abs();
            (api::time(due).0 - running * 1000, stated.unwrap_or(running).min(running))
        }
        _ => {
            json["metadata"]["generation"] = json!(meta.generation + 1);
            (now.0, if pod.spec.node_name.is_empty() || has_ended(pod) { 0 } else { stated.unwrap_or(own) })
        }
    };
    json["metadata"]["deletionTimestamp"] = timestamp(Time(asked_at + grace * 1000));
    json["metadata"]["deletionGracePeriodSeconds"] = json!(grace);
    (json, grace)
}
