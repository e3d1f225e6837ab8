//! A request's status.

use tallyard_crds::request::{ContainerRequestStatus, Phase};

use super::Stage;
use crate::{Plan, Reconciler, api::Uid};

impl Reconciler {
    pub(crate) fn plan_request(&self, uid: Uid) -> Option<Plan> {
        let request = self.requests.by_uid.get(&uid)?;
        let condition = |kind: &str, holds: bool, reason: &str, message: &str| {
            request.published.condition(kind, holds, reason, message, self.now)
        };
        let (pending, running, done) = (request.pending(), request.count(Stage::Running), request.done);
        let withdrawn =
            request.members(Stage::Withdrawn).filter(|&pod| self.pods[pod].facts.node.is_some()).count() as u32;
        let releasing = request.count(Stage::Releasing) + request.count(Stage::Evicted) + withdrawn;

        let accepted = match (&request.template, &request.refusal) {
            (Err(error), _) => condition("Accepted", false, "InvalidSpec", error),
            (_, Some(refusal)) => condition("Accepted", false, "PodRefused", refusal),
            _ => condition("Accepted", true, "Accepted", ""),
        };
        let scheduled = match request.members(Stage::Waiting).find_map(|pod| self.pods[pod].facts.said.as_ref()) {
            _ if pending == 0 => condition("Scheduled", true, "NothingWaits", ""),
            Some((reason, message)) if !reason.is_empty() => condition("Scheduled", false, reason, message),
            _ if accepted.status == "False" => condition("Scheduled", false, &accepted.reason, &accepted.message),
            _ => condition("Scheduled", false, "Starting", "its pods are being created and placed"),
        };
        let resizes = request.members(Stage::Running).filter_map(|pod| self.resize_status(pod));
        request.published.plan(&ContainerRequestStatus {
            phase: match (pending + running + releasing, done.failed) {
                _ if request.template.is_err() && running + releasing + done.total() == 0 => Phase::Pending,
                (0, 0) => Phase::Succeeded,
                (0, _) => Phase::Failed,
                _ if running + releasing + done.total() > 0 => Phase::Running,
                _ => Phase::Pending,
            },
            queue: request.queue.to_string(),
            pending,
            running,
            releasing,
            succeeded: done.succeeded,
            failed: done.failed,
            released: done.released,
            resize: resizes.max_by_key(|resize| resize.state).or_else(|| request.resize.clone()),
            indexes: request.record.write(),
            conditions: vec![accepted, scheduled],
        })
    }
}
