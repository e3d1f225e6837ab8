//! Kubelets, and the processes that they really run.
//!
//! A kubelet acts on the specs some time after they change, and reports some time after it has acted. Processes run on
//! and exit while it is down.

use itertools::Itertools;
use serde_json::{Value, json};
use tallyard_crds::keys;
use tallyard_reconciler::api::{Action, Kind, Uid};
use tallyard_scheduler::Time;

use crate::{
    Cluster, Milliseconds, SECOND,
    cluster::{Step, trace},
    counters::Path,
    objects::{self, EXITS_WITH, RUNS_FOR, STOPS_IN, Size},
    pods::Pod,
    server::{set_condition, timestamp},
};

const USUAL_DELAY: Milliseconds = 300;
/// Containers get this long to stop, however their pod was deleted.
const SHORTEST_GRACE: Milliseconds = 2 * SECOND;
const KILLED: u8 = 137;

pub(crate) struct Kubelet {
    pub name: String,
    pub capacity: Size,
    pub down_since: Option<Milliseconds>,
    /// Set while its Node object does not exist.
    pub removed_at: Option<Milliseconds>,
    /// The longest that it takes to act, and then to report.
    pub delay: Milliseconds,
    pub refusals_to_come: u32,
    pub stuck: Option<Stuck>,
    will_sync: bool,
    will_report: bool,
}

/// Where a kubelet's resizes stop.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stuck {
    BeforeAdmission,
    BeforeTheRuntime,
}

#[derive(Default)]
pub(crate) struct Process {
    pub allocated: Size,
    pub actual: Size,
    pub has_started: bool,
    pub end: Option<(End, Milliseconds)>,
    pub is_stopping: bool,
    hangs: bool,
    started: Milliseconds,
    seen_generation: i64,
    pending: Option<&'static str>,
    is_reported: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum End {
    Exited(u8),
    Refused(&'static str),
    Evicted,
}

impl Cluster {
    /// Also brings back a node that was removed. What ran there is found dead.
    pub fn add_node(&mut self, name: &str, capacity: Size) {
        if self.kubelets.iter().all(|kubelet| kubelet.name != name) {
            self.kubelets.push(Kubelet {
                name: name.into(),
                capacity,
                down_since: None,
                removed_at: None,
                delay: USUAL_DELAY,
                refusals_to_come: 0,
                stuck: None,
                will_sync: false,
                will_report: false,
            });
        }
        self.kubelet(name).removed_at = None;
        self.create(objects::node(name, capacity));
        self.start_kubelet(name, Some(capacity));
    }

    /// The machine is switched off, and its Node deleted.
    pub fn remove_node(&mut self, name: &str) {
        self.stop_kubelet(name);
        let number = self.number_of(name);
        self.kubelets[number].removed_at.get_or_insert(self.now);
        self.pods_on(number).into_iter().for_each(|pod| self.exit(pod, KILLED));
        self.delete(Kind::Node, name);
    }

    pub fn stop_kubelet(&mut self, name: &str) {
        trace!(self, "kubelet {name} stops");
        let now = self.now;
        self.kubelet(name).down_since.get_or_insert(now);
        self.collect_in(0);
    }

    /// It admits its pods again, and refuses those that a new capacity has no room for.
    pub fn start_kubelet(&mut self, name: &str, capacity: Option<Size>) {
        let number = self.number_of(name);
        let kubelet = &mut self.kubelets[number];
        if kubelet.removed_at.is_some() {
            return;
        }
        (kubelet.down_since, kubelet.capacity) = (None, capacity.unwrap_or(kubelet.capacity));
        let (capacity, mut admitted) = (kubelet.capacity, Size::default());
        trace!(self, "kubelet {name} starts with {capacity:?}");
        for uid in self.pods_on(number) {
            match self.pods[&uid].running().filter(|_| self.pods[&uid].is_open()).map(|process| process.allocated) {
                Some(size) if (admitted + size).fits_in(capacity) => admitted = admitted + size,
                Some(_) => self.end(uid, End::Refused("OutOfmemory")),
                None => {}
            }
        }
        self.server.edit(&objects::target(Kind::Node, name), |node| {
            node["status"]["allocatable"] = objects::allocatable(capacity);
            node["status"]["conditions"] = json!([{"type": "Ready", "status": "True"}]);
        });
        self.spread_changes();
        self.wake_kubelet(number);
    }

    /// The kubelet refuses the next pods that it is given.
    pub fn refuse_pods(&mut self, node: &str, count: u32) {
        self.kubelet(node).refusals_to_come = count;
    }

    pub fn stick_resizes(&mut self, node: &str, stuck: Option<Stuck>) {
        trace!(self, "kubelet {node} has its resizes stuck: {stuck:?}");
        self.kubelet(node).stuck = stuck;
        self.wake_kubelet(self.number_of(node));
    }

    /// A pod's process exits by itself.
    pub fn finish(&mut self, pod: &str, code: u8) {
        self.end(self.running_pod(pod), End::Exited(code));
    }

    /// As when the node is short of memory.
    pub fn evict_by_kubelet(&mut self, pod: &str) {
        self.end(self.running_pod(pod), End::Evicted);
    }

    /// No signal ends a pod's process from now on.
    pub fn hang(&mut self, pod: &str) {
        let uid = self.running_pod(pod);
        self.pods[&uid].process.iter_mut().for_each(|process| process.hangs = true);
    }

    /// The names and real sizes of the pods whose processes are alive.
    pub fn processes(&self) -> Vec<(String, Size)> {
        self.pods.values().filter_map(|pod| Some((pod.name().into(), pod.running()?.actual))).collect()
    }

    pub(crate) fn slow_kubelet(&mut self, node: &str, delay: Option<Milliseconds>) {
        trace!(self, "kubelet {node} takes up to {delay:?} ms");
        self.kubelet(node).delay = delay.unwrap_or(USUAL_DELAY);
    }

    pub(crate) fn wake_kubelet(&mut self, number: usize) {
        if !std::mem::replace(&mut self.kubelets[number].will_sync, true) {
            let delay = self.within(1..self.kubelets[number].delay);
            self.after(delay, Step::Sync(number));
        }
    }

    pub(crate) fn sync(&mut self, number: usize) {
        self.kubelets[number].will_sync = false;
        if self.kubelets[number].down_since.is_some() {
            return;
        }
        for uid in self.pods_on(number) {
            let pod = &self.pods[&uid];
            match pod.running() {
                None if pod.process.is_none() && pod.is_open() => self.admit(number, uid),
                Some(process) if process.is_stopping => {}
                Some(_) if pod.deleted_at.is_some() || !pod.is_open() => self.terminate(uid),
                Some(_) => self.resize(number, uid),
                None => {}
            }
        }
        if !std::mem::replace(&mut self.kubelets[number].will_report, true) {
            let delay = self.within(1..self.kubelets[number].delay);
            self.after(delay, Step::Report(number));
        }
    }

    pub(crate) fn report(&mut self, number: usize) {
        self.kubelets[number].will_report = false;
        if self.kubelets[number].down_since.is_some() {
            return;
        }
        for uid in self.pods_on(number) {
            let pod = &mut self.pods[&uid];
            let Some(process) = pod.process.as_mut().filter(|_| pod.gone_at.is_none()) else { continue };
            let target = pod.stored.target();
            if !std::mem::replace(&mut process.is_reported, true) && !pod.is_terminal {
                self.server.edit(&target, |object| process.write_status(object));
            }
            if process.end.is_some() && pod.deleted_at.is_some() {
                let options = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                self.server.call(&target, Action::Delete, &options);
            }
        }
    }

    pub(crate) fn exit(&mut self, uid: Uid, code: u8) {
        if self.pods[&uid].running().is_some_and(|process| !process.hangs) {
            self.end(uid, End::Exited(code));
        }
    }

    pub(crate) fn end(&mut self, uid: Uid, end: End) {
        let pod = &mut self.pods[&uid];
        let (Some(process), Some(node)) = (pod.process.as_mut().filter(|process| process.end.is_none()), pod.node)
        else {
            return;
        };
        (process.end, process.is_reported) = (Some((end, self.now)), false);
        trace!(self, "process {} ends: {end:?}", self.pods[&uid].name());
        self.counters.add(Path::RefusedByKubelet, matches!(end, End::Refused(_)).into());
        self.counters.add(Path::EndedWithNoLeader, self.replicas.active().is_none().into());
        self.wake_kubelet(node);
    }

    pub(crate) fn number_of(&self, node: &str) -> usize {
        self.kubelets.iter().position(|kubelet| kubelet.name == node).expect("the node was added")
    }

    fn running_pod(&self, name: &str) -> Uid {
        let running = self.pods.iter().find(|(_, pod)| pod.name() == name && pod.running().is_some());
        *running.unwrap_or_else(|| panic!("{name} does not run")).0
    }

    fn kubelet(&mut self, node: &str) -> &mut Kubelet {
        let number = self.number_of(node);
        &mut self.kubelets[number]
    }

    fn pods_on(&self, number: usize) -> Vec<Uid> {
        let matters = |pod: &Pod| pod.node == Some(number) && (pod.gone_at.is_none() || pod.running().is_some());
        self.pods.iter().filter(|(_, pod)| matters(pod)).map(|(&uid, _)| uid).collect()
    }

    /// The others that admission counts. A pod whose object is gone is not among them, though it may still run.
    fn admitted_beside(&self, number: usize, uid: Uid) -> impl Iterator<Item = (&Pod, Size)> + Clone {
        let others = self.pods.iter().filter(move |(other, pod)| **other != uid && pod.node == Some(number));
        others.filter(|(_, pod)| pod.gone_at.is_none()).filter_map(|(_, pod)| Some((pod, pod.running()?.allocated)))
    }

    fn admit(&mut self, number: usize, uid: Uid) {
        let (pod, kubelet, mut others) = (&self.pods[&uid], &self.kubelets[number], self.admitted_beside(number, uid));
        let end = match others.clone().map(|(_, size)| size).sum::<Size>() + pod.spec {
            _ if pod.deleted_at.is_some() => Some(End::Exited(KILLED)),
            _ if kubelet.refusals_to_come > 0 => Some(End::Refused("UnexpectedAdmissionError")),
            together if !together.fits_in(kubelet.capacity) => Some(End::Refused("OutOfmemory")),
            _ => others
                .any(|(other, _)| pod.port.is_some() && other.port == pod.port)
                .then_some(End::Refused("NodePorts")),
        };
        drop(others);
        let lifetime = pod.number(RUNS_FOR).or(self.checker.services_end.then_some(SECOND));
        let code = pod.number(EXITS_WITH).unwrap_or(0) as u8;
        self.pods[&uid].process = Some(Process {
            allocated: pod.spec,
            actual: pod.spec,
            has_started: end.is_none(),
            started: self.now,
            seen_generation: pod.object().metadata.generation,
            ..Process::default()
        });
        self.kubelets[number].refusals_to_come = self.kubelets[number].refusals_to_come.saturating_sub(1);
        if let Some(end) = end {
            return self.end(uid, end);
        }
        trace!(self, "process {} starts", self.pods[&uid].name());
        self.check_start(uid);
        lifetime.into_iter().for_each(|lifetime| self.after(lifetime, Step::Exit(uid, code)));
    }

    /// A second, shorter delete does not cut this short.
    fn terminate(&mut self, uid: Uid) {
        let pod = &mut self.pods[&uid];
        let grace = pod.object().metadata.deletion_grace_period_seconds.unwrap_or(0).unsigned_abs() * SECOND;
        let (grace, needs) = (grace.max(SHORTEST_GRACE), pod.number(STOPS_IN).unwrap_or(0));
        let generation = pod.object().metadata.generation;
        if let Some(process) = &mut pod.process {
            (process.is_stopping, process.seen_generation) = (true, generation);
        }
        self.after(needs.min(grace), Step::Exit(uid, if needs > grace { KILLED } else { 0 }));
    }

    fn resize(&mut self, number: usize, uid: Uid) {
        let others: Size = self.admitted_beside(number, uid).map(|(_, size)| size).sum();
        let (pod, kubelet) = (&mut self.pods[&uid], &self.kubelets[number]);
        let (spec, generation) = (pod.spec, pod.object().metadata.generation);
        let is_rolling_back = pod.annotation(keys::RESIZE_STATE).is_some_and(|state| state.contains("RollingBack"));
        let Some(process) = &mut pod.process else { return };
        let before = (process.allocated, process.actual, process.pending, process.seen_generation);
        if kubelet.stuck != Some(Stuck::BeforeTheRuntime) {
            process.actual = process.allocated;
        }
        process.seen_generation = generation;
        process.pending = match others + spec {
            _ if spec == process.allocated => None,
            _ if !spec.fits_in(kubelet.capacity) => Some("Infeasible"),
            all if !all.fits_in(kubelet.capacity) || kubelet.stuck == Some(Stuck::BeforeAdmission) => Some("Deferred"),
            _ => {
                process.allocated = spec;
                None
            }
        };
        if before != (process.allocated, process.actual, process.pending, generation) {
            process.is_reported = false;
            let has_grown = !process.allocated.max(process.actual).fits_in(before.1);
            self.counters.add(Path::GrantedDuringRollback, (has_grown && is_rolling_back).into());
            let sizes = (process.allocated, process.actual);
            trace!(self, "process {} is admitted with and has {sizes:?}", self.pods[&uid].name());
            self.wake_kubelet(number);
        }
    }
}

impl Process {
    fn write_status(&self, pod: &mut Value) {
        let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten().cloned().collect_vec();
        conditions.retain(|one| one["type"] != "PodResizePending" && one["type"] != "PodResizeInProgress");
        let state = match self.end {
            None => json!({"running": {}}),
            Some((_, time)) => json!({"terminated": {"finishedAt": timestamp(Time(time))}}),
        };
        let container = json!({
            "name": "main",
            "allocatedResources": self.allocated.to_json(),
            "resources": {"requests": self.actual.to_json()},
            "state": state,
        });
        pod["status"] = json!({
            "observedGeneration": self.seen_generation,
            "startTime": timestamp(Time(self.started)),
        });
        pod["status"]["conditions"] = conditions.into();
        pod["status"]["containerStatuses"] = Value::from_iter(self.has_started.then_some(container));
        let mut add = |kind: &str, reason: &str| {
            let generation = self.seen_generation;
            set_condition(
                pod,
                json!({"type": kind, "status": "True", "reason": reason, "observedGeneration": generation}),
            );
        };
        let (phase, reason, message) = match self.end.map(|(end, _)| end) {
            None => {
                self.pending.into_iter().for_each(|reason| add("PodResizePending", reason));
                if self.actual != self.allocated {
                    add("PodResizeInProgress", "");
                }
                ("Running", "", "")
            }
            Some(End::Exited(code)) => (if code == 0 { "Succeeded" } else { "Failed" }, "", ""),
            Some(End::Refused(reason)) => ("Failed", reason, "Pod was rejected: the node cannot take it"),
            Some(End::Evicted) => {
                add("DisruptionTarget", "TerminationByKubelet");
                ("Failed", "Evicted", "The node was low on memory")
            }
        };
        for (field, text) in [("phase", phase), ("reason", reason), ("message", message)] {
            pod["status"][field] = json!(text);
        }
    }
}
