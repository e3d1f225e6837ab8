//! Reservation handoff, rollback, and progress: in a lull nothing waits that could run, and at rest nothing is left.

use itertools::Itertools;
use serde_json::Value;
use tallyard_crds::{keys, request::DEFAULT_RESIZE_TIMEOUT_SECONDS};
use tallyard_reconciler::api::{Kind, Uid};

use super::{LULL, figures::Reserved, is_within_max};
use crate::{Cluster, SECOND, objects::Size, pods::Pod};

impl Cluster {
    /// It relies on the published figures, which have just been checked.
    pub(super) fn check_progress(&self, is_at_rest: bool) {
        let reservations = self.reservations();
        let is_idle = is_at_rest && !self.pods.values().any(|pod| self.is_charged(pod));
        let is_paused = self.get(Kind::Brake, keys::BRAKE)["data"]["placement"] == "paused";
        for (&uid, pod) in self.pods.iter().filter(|(_, pod)| pod.gone_at.is_none()) {
            let name = pod.name();
            if pod.waits() && !is_paused {
                let has_reserved = reservations.iter().any(|reserved| reserved.pod == uid);
                let promise = if has_reserved { "Reservation handoff" } else { "Progress" };
                assert!(!self.could_start(uid, &reservations, is_idle), "{promise}: {name} waits, and could start");
                assert!(!is_idle || !has_reserved, "Progress: {name} has a Reservation in an empty cluster");
                let is_explained =
                    pod.object().status.condition("PodScheduled").is_some_and(|one| !one.reason.is_empty());
                assert!(is_explained || !is_at_rest, "Progress: {name} waits without a reason");
            }
            let is_over = pod.is_terminal || (pod.deleted_at.is_some() && pod.node.is_none());
            assert!(!is_over || pod.object().metadata.finalizers.is_empty(), "Progress: {name} keeps its finalizer");
            if pod.is_ours && pod.is_open() && pod.deleted_at.is_none() {
                self.check_deadline(pod, is_at_rest);
            }
        }
        if is_at_rest {
            self.check_nothing_is_left_over();
        }
    }

    /// A resize only ever sets amounts that the pod's owner has asked for.
    pub(super) fn check_resize(&self, uid: Uid) {
        let pod = &self.pods[&uid];
        let is_wished = self.wishes(pod).any(|wish| wish.cpu == pod.spec.cpu)
            && self.wishes(pod).any(|wish| wish.memory == pod.spec.memory);
        assert!(is_wished, "Rollback: {} is resized to {:?}, which no one asked for", pod.name(), pod.spec);
    }

    pub(super) fn wishes(&self, pod: &Pod) -> impl Iterator<Item = Size> {
        let of_request = pod.member.iter().flat_map(|member| &self.checker.requests[&member.request].wishes);
        pod.notes.wishes.iter().chain(of_request).copied().collect_vec().into_iter()
    }

    pub(super) fn gang_minimum(&self, pod: &Pod) -> u64 {
        let spec = &self.request_of(pod)["spec"];
        let of_request = spec["minCount"].as_u64().map(|minimum| minimum.min(spec["count"].as_u64().unwrap_or(1)));
        of_request.or_else(|| pod.label(keys::MIN_COUNT)?.parse().ok()).unwrap_or(1)
    }

    /// Null for a plain pod, and for one whose request is gone.
    fn request_of(&self, pod: &Pod) -> &Value {
        let notes = pod.member.map(|member| &self.checker.requests[&member.request]).filter(|notes| !notes.is_gone);
        notes.map_or(&Value::Null, |notes| self.get(Kind::Request, &notes.name))
    }

    fn check_deadline(&self, pod: &Pod, is_at_rest: bool) {
        let (name, request) = (pod.name(), &self.request_of(pod)["spec"]);
        let seconds = request["resizeTimeoutSeconds"].as_u64().or(pod.number(keys::RESIZE_TIMEOUT));
        let timeout = seconds.unwrap_or(DEFAULT_RESIZE_TIMEOUT_SECONDS.into()) * SECOND;
        if let Some(since) = pod.notes.unconfirmed_since {
            let is_late = is_at_rest || self.now > since + timeout + self.checker.clock_error + LULL;
            assert!(!is_late, "Rollback: {name} keeps an increase to {:?} past its deadline", pod.spec);
        }
        let of_request = (!request.is_null()).then(|| Size::of_json(&request["resources"]));
        let wish = of_request.or(pod.annotation(keys::RESIZE).map(Size::of_list));
        if let Some(wish) = wish.filter(|&wish| is_at_rest && wish != pod.spec && pod.running().is_some()) {
            let has_given_up = pod.annotation(keys::RESIZE_STATE).is_some_and(|state| state.contains("\"abandoned\""));
            assert!(has_given_up, "Rollback: {name} has {:?}, and neither gets {wish:?} nor gives it up", pod.spec);
        }
    }

    fn check_nothing_is_left_over(&self) {
        for (name, node) in self.checker.nodes.iter().filter(|(_, node)| !node.stored_holds.is_empty()) {
            assert!(matches!(node.silences.last(), Some((_, None))), "Progress: a hold on node {name} never ends");
        }
        for (target, request) in self.server.list(Kind::Request) {
            let (uid, status) = (request.object.meta().uid, &request.json["status"]);
            let has_a_pod =
                self.pods.values().any(|pod| pod.waits() && pod.member.is_some_and(|one| one.request == uid));
            let is_served = status["pending"] == 0 || has_a_pod || status["conditions"][0]["reason"] == "InvalidSpec";
            assert!(is_served, "Progress: {} has containers to run, and no pod waits", target.name);
        }
    }

    /// Gangs are judged only in an idle cluster, where nothing has a claim on the room.
    fn could_start(&self, uid: Uid, reservations: &[Reserved], is_idle: bool) -> bool {
        let pod = &self.pods[&uid];
        let Some(together) = self.must_start_together(pod).filter(|&together| together == 1 || is_idle) else {
            return false;
        };
        let own = reservations.iter().find(|reserved| reserved.pod == uid);
        let times = |count: u64| Size { cpu: pod.spec.cpu * count, memory: pod.spec.memory * count };
        let lineage = self.lineage(pod.queue());
        let is_open = lineage.clone().last().is_some_and(|top| top.json["spec"]["parent"].is_null())
            && self.server.list(Kind::Queue).all(|(_, other)| other.json["spec"]["parent"] != pod.queue())
            && lineage.clone().all(|queue| queue.json["spec"]["state"] != "Stopped");
        let has_headroom = lineage.filter(|queue| !queue.json["spec"]["max"].is_null()).all(|queue| {
            let figure = |name: &str| Size::of_json(&queue.json["status"][name]);
            // What is left under a max may be kept for an earlier ask.
            let is_first = is_idle || own.is_some() || figure("pending") == pod.spec;
            is_first
                && is_within_max(
                    figure("used").beyond(own.map(|own| own.size).unwrap_or_default()) + times(together),
                    queue,
                )
        });
        let places = self.kubelets.iter().enumerate().filter(|(_, kubelet)| self.is_open(&kubelet.name));
        let places = places.map(|(number, kubelet)| {
            let mut here = self.pods.values().filter(|other| other.node == Some(number) && self.is_charged(other));
            let is_barred = here.any(|other| other.clashes_with(pod))
                || reservations.iter().any(|reserved| reserved.node == kubelet.name && reserved.pod != uid);
            let allocated = Size::of_json(&self.get(Kind::LedgerNode, &kubelet.name)["status"]["allocated"]);
            let (capacity, most) = (self.capacity(&kubelet.name), if pod.clashes_with(pod) { 1 } else { together });
            let fits = |count: &u64| !is_barred && (allocated + times(*count)).fits_in(capacity.unwrap_or_default());
            (1..=most).take_while(fits).count() as u64
        });
        is_open && has_headroom && places.sum::<u64>() >= together
    }

    /// None if too few of its gang exist.
    fn must_start_together(&self, pod: &Pod) -> Option<u64> {
        let (minimum, status) = (self.gang_minimum(pod), &self.request_of(pod)["status"]);
        let started = ["running", "succeeded", "failed", "released"].iter().filter_map(|field| status[field].as_u64());
        let missing = minimum.saturating_sub(started.sum()).max(1);
        let gang =
            |pod: &Pod| (pod.member.map(|member| member.request), pod.label(keys::APPLICATION).map(String::from));
        let waiting = self.pods.values().filter(|other| other.waits() && gang(other) == gang(pod));
        (waiting.count() as u64 >= missing).then_some(missing)
    }
}
