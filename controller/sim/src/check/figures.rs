//! In a lull, what Nodes, Queues and requests publish is exactly what the pods, holds and Reservations add up to.

use serde_json::Value;
use tallyard_crds::keys;
use tallyard_reconciler::api::{Kind, Uid};

use super::resize_state;
use crate::{Cluster, objects::Size, pods::Pod, server::Stored};

/// A charge as its least and its most. They differ while the kubelet has yet to confirm a resize.
#[derive(Clone, Copy, Default)]
struct Bounds(Size, Size);

/// A Reservation object.
pub(super) struct Reserved<'a> {
    pub pod: Uid,
    pub node: &'a str,
    pub queue: &'a str,
    pub size: Size,
    pub is_increase: bool,
}

impl Cluster {
    pub(super) fn check_figures(&self) {
        let (reservations, charged) = (self.reservations(), self.charged_pods());
        for reserved in &reservations {
            let pod = &self.pods[&reserved.pod];
            let is_for_an_ask = if reserved.is_increase { pod.is_open() } else { pod.waits() };
            assert!(is_for_an_ask, "Reservation handoff: {} does not wait, and has a Reservation", pod.name());
        }
        for (number, kubelet) in self.kubelets.iter().enumerate().filter(|(_, one)| one.removed_at.is_none()) {
            let (name, status) = (&kubelet.name, &self.get(Kind::LedgerNode, &kubelet.name)["status"]);
            assert!(!status.is_null(), "Charged once: node {name} has no status");
            let here = charged.iter().filter(|(pod, _)| pod.node == Some(number));
            let reserved = reservations.iter().filter(|reserved| reserved.node == name).map(|one| one.size).sum();
            expect(name, status, "allocated", total(here.clone()));
            expect(name, status, "releasing", total(here.filter(|(pod, _)| pod.deleted_at.is_some())));
            expect(name, status, "reserved", Bounds(reserved, reserved));
        }
        let has_charge = |pod: &&(&Pod, Bounds)| pod.0.is_ours && pod.0.annotation(keys::ASSUMED).is_none();
        for (target, queue) in self.server.list(Kind::Queue) {
            let bounds = |counts: fn(&Pod) -> bool| {
                let most = charged.iter().filter(|(pod, _)| counts(pod) && self.may_be_under(pod.queue(), queue));
                let least =
                    most.clone().filter(|(pod, _)| self.owes_its_queue(pod) && self.is_under(pod.queue(), queue));
                Bounds(total(least).0, total(most.filter(has_charge)).1)
            };
            let (name, status, Bounds(least, most)) = (&target.name, &queue.json["status"], bounds(|_| true));
            let reserved = reservations.iter().filter(|one| self.is_under(one.queue, queue)).map(|one| one.size).sum();
            expect(name, status, "used", Bounds(least + reserved, most + reserved));
            expect(name, status, "releasing", bounds(|pod| pod.deleted_at.is_some()));
            expect(name, status, "reserved", Bounds(reserved, reserved));
            expect(name, status, "pending", self.pending_under(queue));
        }
        self.server.list(Kind::Request).for_each(|(_, request)| self.check_counts(request));
    }

    pub(super) fn reservations(&self) -> Vec<Reserved<'_>> {
        let specs = self.server.list(Kind::Reservation).map(|(_, stored)| &stored.json["spec"]);
        let read = specs.map(|spec| {
            Some(Reserved {
                pod: spec["ask"]["uid"].as_str()?.parse().ok()?,
                node: spec["nodeName"].as_str()?,
                queue: spec["queue"].as_str()?,
                size: Size::of_json(&spec["resources"]),
                is_increase: spec["ask"]["increase"] == true,
            })
        });
        read.collect::<Option<_>>().expect("the controller writes whole Reservations")
    }

    /// Whether its object says that it may run, or its node's status has a hold for it.
    pub(super) fn is_charged(&self, pod: &Pod) -> bool {
        pod.node.is_some() && (pod.is_open() || self.node_notes(pod).stored_holds.contains(&pod.object().metadata.uid))
    }

    fn charged_pods(&self) -> Vec<(&Pod, Bounds)> {
        let bounds = |pod: &Pod| {
            let (meta, status) = (&pod.object().metadata, &pod.object().status);
            let is_resizing = status.conditions.iter().any(|condition| condition.r#type.starts_with("PodResize"));
            let is_settled = !is_resizing && status.observed_generation >= meta.generation;
            let is_infeasible = status.conditions.iter().any(|condition| condition.reason == "Infeasible");
            let least = if is_infeasible { pod.reported } else { pod.spec.max(pod.reported) };
            match pod.gone_at {
                None if is_settled && pod.deleted_at.is_none() => Bounds(least, least),
                None => Bounds(least, self.wishes(pod).fold(pod.notes.largest, Size::max)),
                // A gap in a watch may have hidden its last sizes.
                Some(_) => Bounds(self.wishes(pod).fold(least, Size::min), self.wishes(pod).fold(least, Size::max)),
            }
        };
        self.pods.values().filter(|pod| self.is_charged(pod)).map(|pod| (pod, bounds(pod))).collect()
    }

    /// A queue that is gone keeps its figures in the queues that were above it, which the objects no longer show.
    fn may_be_under(&self, queue: &str, above: &Stored) -> bool {
        self.is_under(queue, above)
            || self.lineage(queue).last().is_none_or(|top| !top.json["spec"]["parent"].is_null())
    }

    /// Exact, unless an increase waits or a request has containers without a pod.
    fn pending_under(&self, queue: &Stored) -> Bounds {
        let pods = self.pods.values().filter(|pod| pod.is_open() && self.may_be_under(pod.queue(), queue));
        let waiting = pods.clone().filter(|pod| pod.waits());
        let least = waiting.clone().filter(|pod| self.is_under(pod.queue(), queue)).map(|pod| pod.spec).sum();
        let wishes = pods.map(|pod| resize_state(&pod.stored)).filter(|record| record["abandoned"].is_null());
        let increases = wishes.map(|record| Size::of_json(&record["desired"]).beyond(Size::of_json(&record["peak"])));
        let backlogs = self.server.list(Kind::Request).flat_map(|(_, request)| {
            let (spec, uid) = (&request.json["spec"], request.object.meta().uid);
            let born = waiting.clone().filter(|pod| pod.member.is_some_and(|one| one.request == uid)).count();
            let counts = self.may_be_under(spec["queue"].as_str().unwrap_or(keys::DEFAULT_QUEUE), queue);
            let pending = request.json["status"]["pending"].as_u64().filter(|_| counts).unwrap_or_default();
            std::iter::repeat_n(Size::of_json(&spec["resources"]), (pending as usize).saturating_sub(born))
        });
        Bounds(least, waiting.clone().map(|pod| pod.spec).chain(increases).chain(backlogs).sum())
    }

    fn check_counts(&self, request: &Stored) {
        let (meta, status) = (request.object.meta(), &request.json["status"]);
        let members = self.pods.values().filter(|pod| pod.member.is_some_and(|member| member.request == meta.uid));
        for pod in members.clone().filter(|pod| pod.gone_at.is_none() && pod.is_terminal) {
            let is_recorded = pod.member.is_some_and(|member| self.is_recorded(member));
            assert!(is_recorded, "No lost completion: the end of {} is not recorded", pod.name());
        }
        let running = members.filter(|pod| pod.is_open() && pod.node.is_some() && pod.deleted_at.is_none()).count();
        let (name, said) = (&meta.name, &status["running"]);
        assert!(*said == running, "No lost completion: {name} says that {said} run, and {running} do");
        let count = request.json["spec"]["count"].as_u64().unwrap_or(1);
        let done: u64 = ["succeeded", "failed", "released"].iter().filter_map(|field| status[field].as_u64()).sum();
        let [pending, releasing] = ["pending", "releasing"].map(|field| status[field].as_u64().unwrap_or_default());
        let open = count.saturating_sub(done);
        assert!(
            pending + running as u64 <= open && open <= pending + running as u64 + releasing,
            "No lost completion: the counts of {name} do not add up to {count}: {status}"
        );
    }
}

fn total<'a>(pods: impl Iterator<Item = &'a (&'a Pod, Bounds)>) -> Bounds {
    pods.fold(Bounds::default(), |sum, (_, one)| Bounds(sum.0 + one.0, sum.1 + one.1))
}

fn expect(name: &str, status: &Value, figure: &str, Bounds(least, most): Bounds) {
    let said = Size::of_json(&status[figure]);
    let is_right = least.fits_in(said) && said.fits_in(most);
    assert!(is_right, "Charged once: {name} has {said:?} {figure}, and should have from {least:?} to {most:?}");
}
