//! The faults of a seeded run. Each run has a few kinds of them, so that rare pairs meet often. Every one heals.

use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::json;
use tallyard_crds::keys;
use tallyard_reconciler::api::{Action, Kind};

use crate::{
    Cluster, Milliseconds, SECOND, Stuck,
    cluster::{Step, trace},
    counters::Fault,
    kubelet::End,
    objects,
    workload::{NODE_SIZES, QUEUES},
};

const OF_WRITES: [Fault; 8] = [
    Fault::CrashAfterWrite,
    Fault::WriteAppliedUnanswered,
    Fault::WriteLost,
    Fault::WriteDelayed,
    Fault::WriteLandsAfterItsError,
    Fault::WriteDuplicated,
    Fault::WriteThrottled,
    Fault::WriteForbidden,
];
const BUSY_KINDS: [Kind; 9] = {
    use Kind::*;
    [Pod, Pod, Pod, Request, Request, Node, LedgerNode, Queue, Reservation]
};

impl Cluster {
    pub(crate) fn choose_faults(&mut self) {
        let rarity = self.pick(&[2, 4, 4, 10]);
        let chosen: Vec<_> = Fault::ALL.iter().copied().filter(|_| self.one_in(rarity)).collect();
        self.strikes = self.pick(&[0, 4, 12]);
        let of_writes: Vec<_>;
        (of_writes, self.faults) = chosen.into_iter().partition(|fault| OF_WRITES.contains(fault));
        let (mut random, rarity) = (SmallRng::from_rng(&mut self.random), self.pick(&[3, 10, 30]));
        self.sabotage_writes(move |write| {
            // The writes that promises rest on get the most.
            let rarity =
                if matches!(write.action, Action::ReplaceStatus | Action::Report) { 3 * rarity } else { rarity };
            let fault = *of_writes.get(random.random_range(0..of_writes.len().max(1) * rarity))?;
            (fault != Fault::CrashAfterWrite || random.random_ratio(1, 4)).then_some(fault)
        });
    }

    pub(crate) fn stop_faults(&mut self) {
        trace!(self, "the faults stop");
        self.faults.clear();
        self.sabotage_writes(|_| None);
        self.delete(Kind::Budget, "guard");
    }

    pub(crate) fn cause_a_fault(&mut self) {
        let pod = self.pick_name(Kind::Pod).unwrap_or_default();
        self.aim_a_fault(pod);
    }

    /// Faults at random times seldom meet a pod in the middle of something, so some follow close on a write to one.
    pub(crate) fn strike_near(&mut self, pod: &str) {
        if self.strikes > 0 && self.one_in(3) {
            self.strikes -= 1;
            let (reach, pod) = (self.pick(&[30, 400, 4 * SECOND]), pod.to_owned());
            let delay = self.within(0..reach);
            self.later(delay, move |cluster| cluster.aim_a_fault(pod));
        }
    }

    /// A resize is most at risk when its kubelet is in trouble just then.
    pub(crate) fn trouble_resizes_on(&mut self, node: &str) {
        let fault = self.pick(&[Fault::SlowKubelet, Fault::SilentKubelet, Fault::StuckResize]);
        if self.faults.contains(&fault) {
            self.cause(fault, node.into(), String::new());
        }
    }

    /// Kubernetes starts another in place of one that has ended.
    pub(crate) fn replace_replica(&mut self) {
        let delay = self.within(100..30 * SECOND);
        self.after(delay, Step::StartReplica);
    }

    fn aim_a_fault(&mut self, pod: String) {
        if !self.faults.is_empty() {
            let (faults, nodes) = (self.faults.clone(), self.kubelets.len() as u64);
            let (fault, any) = (self.pick(&faults), format!("n{}", self.within(0..nodes)));
            let node = self.get(Kind::Pod, &pod)["spec"]["nodeName"].as_str().map_or(any, String::from);
            self.cause(fault, node, pod);
        }
    }

    fn cause(&mut self, fault: Fault, node: String, pod: String) {
        let span = self.within(100..25 * SECOND);
        let has_happened = match fault {
            Fault::Crash
            | Fault::AllReplicasDown
            | Fault::CleanStop
            | Fault::Freeze
            | Fault::StaleWatch
            | Fault::Relist => self.trouble_a_replica(fault, span),
            Fault::SlowKubelet
            | Fault::SilentKubelet
            | Fault::KubeletRestart
            | Fault::KubeletRefusal
            | Fault::StuckResize
            | Fault::NodeEdited
            | Fault::NodeRemoved => {
                self.trouble_a_node(fault, node, span);
                Some(())
            }
            Fault::KubeletEviction | Fault::ForceDelete | Fault::StrippedFinalizer => self.trouble_a_pod(fault, pod),
            Fault::QueueEdited | Fault::QueueRemoved => self.trouble_a_queue(fault, span),
            Fault::ClockJump => {
                self.step_clocks();
                Some(())
            }
            Fault::RivalScheduler => {
                let mut pod = self.random_pod(&format!("rival{}", self.server.version()));
                (pod["spec"]["schedulerName"], pod["spec"]["nodeName"]) = (json!("default-scheduler"), json!(node));
                self.create(pod);
                Some(())
            }
            Fault::AdmissionRefusal => {
                self.server.admission_refusal = Some("exceeded quota".into());
                self.later(span, |cluster| cluster.server.admission_refusal = None);
                Some(())
            }
            Fault::OwnObjectDeleted => {
                let kind = self.pick(&[Kind::Reservation, Kind::LedgerNode]);
                self.pick_name(kind).map(|name| drop(self.delete(kind, &name)))
            }
            _ => None,
        };
        has_happened.into_iter().for_each(|()| self.counters.meet(fault));
    }

    fn trouble_a_replica(&mut self, fault: Fault, span: Milliseconds) -> Option<()> {
        let (live, kind) = (Some(self.replicas.serving()).filter(|live| !live.is_empty())?, self.pick(&BUSY_KINDS));
        let any = self.pick(&live);
        let replica = self.leader().filter(|leader| live.contains(leader) && !self.one_in(3)).unwrap_or(any);
        match fault {
            Fault::StaleWatch => self.stall_watch(replica, kind, span),
            Fault::Relist => self.break_watch(replica, kind, span),
            Fault::AllReplicasDown => live.iter().for_each(|&replica| self.crash(replica)),
            Fault::CleanStop => self.stop_cleanly(replica),
            Fault::Freeze => self.freeze(replica, span / 2),
            _ => self.crash(replica),
        }
        (self.replicas.serving().len()..live.len()).for_each(|_| self.replace_replica());
        Some(())
    }

    fn trouble_a_node(&mut self, fault: Fault, node: String, span: Milliseconds) {
        let size = self.pick(&NODE_SIZES);
        match fault {
            Fault::SlowKubelet => {
                self.slow_kubelet(&node, Some(span / 4));
                self.later(30 * SECOND, move |cluster| cluster.slow_kubelet(&node, None));
            }
            Fault::SilentKubelet => {
                let span = span * self.pick(&[1, 1, 6, 60]);
                self.stop_kubelet(&node);
                self.later(span, move |cluster| cluster.start_kubelet(&node, None));
            }
            Fault::KubeletRestart => {
                self.stop_kubelet(&node);
                self.later(span / 5, move |cluster| cluster.start_kubelet(&node, Some(size)));
            }
            Fault::KubeletRefusal => {
                let count = self.pick(&[1, 1, 2, 7]);
                self.refuse_pods(&node, count);
            }
            Fault::StuckResize => {
                let stuck = self.pick(&[Stuck::BeforeAdmission, Stuck::BeforeTheRuntime]);
                self.stick_resizes(&node, Some(stuck));
                self.later(2 * span, move |cluster| cluster.stick_resizes(&node, None));
            }
            Fault::NodeRemoved => {
                self.remove_node(&node);
                self.later(4 * span, move |cluster| cluster.add_node(&node, size));
            }
            _ => {
                let (kind, edit, undo) = self.pick(&[
                    (Kind::Node, json!({"unschedulable": true}), json!({"unschedulable": null})),
                    (Kind::LedgerNode, json!({"capacity": {"memory": "4Gi"}}), json!({"capacity": null})),
                    (
                        Kind::LedgerNode,
                        json!({"state": "Draining", "drainTimeoutSeconds": span / 3000}),
                        json!({"state": null}),
                    ),
                ]);
                self.patch(kind, &node, json!({"spec": edit}));
                self.later(2 * span, move |cluster| drop(cluster.patch(kind, &node, json!({"spec": undo}))));
            }
        }
    }

    fn trouble_a_pod(&mut self, fault: Fault, name: String) -> Option<()> {
        let uid = self.server.get(&objects::target(Kind::Pod, &name))?.object.meta().uid;
        if fault == Fault::KubeletEviction {
            self.pods[&uid].running()?;
            self.end(uid, End::Evicted);
            return Some(());
        }
        if fault == Fault::StrippedFinalizer {
            self.pods[&uid].label(keys::REQUEST)?;
            self.patch(Kind::Pod, &name, json!({"metadata": {"finalizers": null}}));
        }
        // A kill that is under way runs out its first grace period, which is when a force delete does harm.
        self.delete(Kind::Pod, &name);
        let delay = self.within(0..2 * SECOND);
        self.later(delay, move |cluster| {
            cluster.force_delete(&name);
            cluster.strike_near(&name);
        });
        Some(())
    }

    fn trouble_a_queue(&mut self, fault: Fault, span: Milliseconds) -> Option<()> {
        let name = self.pick(&QUEUES);
        self.server.get(&objects::target(Kind::Queue, name))?;
        if fault == Fault::QueueRemoved {
            self.delete(Kind::Queue, name);
            self.later(span, move |cluster| cluster.add_queue(name));
        } else if self.one_in(4) {
            self.patch(Kind::Queue, name, json!({"spec": {"state": "Stopped"}}));
            self.later(span, move |cluster| drop(cluster.patch(Kind::Queue, name, json!({"spec": {"state": null}}))));
        } else {
            let spec = self.queue_spec(name);
            self.patch(Kind::Queue, name, json!({"spec": spec}));
        }
        Some(())
    }

    /// The API server's clock steps at once. A replica's is monotonic, so a step there shows in the next to start.
    fn step_clocks(&mut self) {
        let reach = self.pick(&[2 * SECOND, 2 * SECOND, 120 * SECOND]);
        let [server, replicas] = [(); 2].map(|()| self.within(0..2 * reach) as i64 - reach as i64);
        trace!(self, "the API server's clock is now {server} ms ahead, and a new replica's {replicas} ms");
        (self.server_skew, self.replicas.skew) = (server, replicas);
        self.checker.clock_error = self.checker.clock_error.max(2 * reach);
    }
}
