//! Kubernetes Events. They are written once, in the status lane, and dropped when too many wait.

use rustc_hash::FxHashMap;
use serde_json::json;

use crate::{
    Plan, Reconciler,
    api::{Action, Kind, Target, Uid},
    outbox::{Lane, Subject},
    status::shortened,
};

const MOST_WAITING: usize = 10_000;

#[derive(Default)]
pub(crate) struct Events {
    waiting: FxHashMap<u64, Plan>,
    made: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Severity {
    Normal,
    Warning,
}

impl Events {
    pub fn take(&mut self, number: u64) -> Option<Plan> {
        self.waiting.remove(&number)
    }
}

impl Reconciler {
    /// An Event on a pod, which need not exist any more.
    pub(crate) fn report(&mut self, uid: Uid, severity: Severity, reason: &str, note: &str) {
        let has_room = self.is_active() && self.events.waiting.len() < MOST_WAITING;
        let Some(facts) = self.pods.get(uid).map(|pod| &pod.facts).filter(|_| has_room) else { return };
        let time = k8s_openapi::jiff::Timestamp::from_millisecond(self.now.0 as i64).unwrap_or_default();
        let body = json!({
            "apiVersion": "events.k8s.io/v1",
            "kind": "Event",
            "metadata": {"generateName": "tallyard-"},
            "eventTime": k8s_openapi::apimachinery::pkg::apis::meta::v1::MicroTime(time),
            "reportingController": tallyard_crds::keys::SCHEDULER_NAME,
            "reportingInstance": self.settings.instance,
            "regarding": {"apiVersion": "v1", "kind": "Pod", "namespace": *facts.namespace, "name": *facts.name, "uid": uid},
            "type": format!("{severity:?}"),
            "action": "Scheduling",
            "reason": reason,
            "note": shortened(note),
        });
        let target = Target::new(Kind::Pod, &facts.namespace, &facts.name);
        self.events.made += 1;
        self.events.waiting.insert(self.events.made, Plan { target, action: Action::Report, body });
        self.outbox.want(Subject::Event(self.events.made), Lane::Status);
    }
}
