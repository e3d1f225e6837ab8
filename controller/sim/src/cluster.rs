//! The simulated cluster, and the loop that takes it from one step to the next.

use std::{collections::BTreeMap, ops::Range};

use rand::{Rng, SeedableRng, rngs::SmallRng};
use serde_json::{Value, json};
use tallyard_reconciler::{
    Marks, Settings,
    api::{Action, Kind, Object, Outcome, Target, Uid},
};
use tallyard_scheduler::{Map, Time};

use crate::{
    calls::{Call, Network},
    check::Checker,
    counters::{Counters, Fault, Path},
    kubelet::Kubelet,
    objects::{self, target_of},
    pods::Pod,
    replicas::{Input, Replicas},
    server::{ApiServer, Change},
};

/// A span of time, or a time since 1970 on the one true clock.
pub type Milliseconds = u64;
pub const SECOND: Milliseconds = 1000;
const START: Milliseconds = 1_800_000_000 * SECOND;
/// Far more than any run takes that comes to rest.
const MOST_STEPS: u64 = 300_000;

/// Every method that lets time pass panics when a promise is broken.
pub struct Cluster {
    pub server: ApiServer,
    pub counters: Counters,
    pub(crate) now: Milliseconds,
    pub(crate) settings: Settings,
    pub(crate) random: SmallRng,
    /// Every pod that there has been.
    pub(crate) pods: Map<Uid, Pod>,
    pub(crate) kubelets: Vec<Kubelet>,
    pub(crate) replicas: Replicas,
    pub(crate) network: Network,
    pub(crate) checker: Checker,
    /// How far the API server's clock is ahead of the true one.
    pub(crate) server_skew: i64,
    /// The kinds of fault that a seeded run causes, beside those of writes.
    pub(crate) faults: Vec<Fault>,
    /// How many more may be aimed at a pod that has just been written to.
    pub(crate) strikes: u64,
    pub(crate) traces: bool,
    pub(crate) collects_at: Option<Milliseconds>,
    steps: BTreeMap<(Milliseconds, u64), Step>,
    scheduled: u64,
}

/// Replicas and kubelets go by their numbers.
pub(crate) enum Step {
    Deliver(usize, Input),
    Act(usize),
    Wake(usize),
    StartList(usize, Kind, u32),
    List(usize, Kind, u32),
    Elect(Option<Marks>),
    StartReplica,
    Land(Box<Call>),
    Sync(usize),
    Report(usize),
    Exit(Uid, u8),
    Collect,
    /// Something that a workload or a fault has put off.
    Later(Box<dyn FnOnce(&mut Cluster)>),
}

macro_rules! trace {
    ($cluster:expr, $($message:tt)*) => {
        if $cluster.traces {
            println!("{:9.3} {}", $cluster.elapsed() as f64 / 1000.0, format!($($message)*));
        }
    };
}
pub(crate) use trace;

impl Cluster {
    /// With no node and no replica.
    pub fn new(seed: u64, settings: Settings, traces: bool) -> Self {
        let mut cluster = Self {
            server: ApiServer::default(),
            counters: Counters::default(),
            now: START,
            settings,
            random: SmallRng::seed_from_u64(seed),
            pods: Map::default(),
            kubelets: Vec::new(),
            replicas: Replicas::default(),
            network: Network::default(),
            checker: Checker::default(),
            server_skew: 0,
            faults: Vec::new(),
            strikes: 0,
            traces,
            collects_at: None,
            steps: BTreeMap::new(),
            scheduled: 0,
        };
        cluster.set_time(START);
        cluster.create(objects::object(Kind::Namespace, objects::NAMESPACE, json!({})));
        cluster
    }

    pub fn elapsed(&self) -> Milliseconds {
        self.now - START
    }

    pub fn run_for(&mut self, span: Milliseconds) {
        let end = self.now + span;
        while self.step_until(end) {}
        self.set_time(end);
    }

    /// Runs until no part of the cluster has anything left to do, not even a timer.
    pub fn run_to_rest(&mut self) {
        while self.step_until(Milliseconds::MAX) {}
        self.check_at_rest();
    }

    pub fn create(&mut self, object: Value) -> Outcome {
        self.call_as_user(&target_of(&object), Action::Create, &object)
    }

    pub fn patch(&mut self, kind: Kind, name: &str, patch: Value) -> Outcome {
        self.call_as_user(&objects::target(kind, name), Action::Patch, &patch)
    }

    pub fn delete(&mut self, kind: Kind, name: &str) -> Outcome {
        self.call_as_user(&objects::target(kind, name), Action::Delete, &Value::Null)
    }

    pub fn force_delete(&mut self, pod: &str) -> Outcome {
        self.call_as_user(&objects::target(Kind::Pod, pod), Action::Delete, &json!({"gracePeriodSeconds": 0}))
    }

    pub fn evict(&mut self, pod: &str) -> Outcome {
        self.call_as_user(&objects::target(Kind::Pod, pod), Action::Evict, &json!({}))
    }

    /// Null if there is no such object.
    pub fn get(&self, kind: Kind, name: &str) -> &Value {
        self.server.get(&objects::target(kind, name)).map_or(&Value::Null, |stored| &stored.json)
    }

    pub fn names(&self, kind: Kind) -> Vec<String> {
        self.server.list(kind).map(|(target, _)| target.name.clone()).collect()
    }

    pub(crate) fn after(&mut self, delay: Milliseconds, step: Step) {
        self.scheduled += 1;
        self.steps.insert((self.now + delay, self.scheduled), step);
    }

    pub(crate) fn later(&mut self, delay: Milliseconds, action: impl FnOnce(&mut Self) + 'static) {
        self.after(delay, Step::Later(Box::new(action)));
    }

    pub(crate) fn within(&mut self, range: Range<u64>) -> u64 {
        self.random.random_range(range)
    }

    pub(crate) fn one_in(&mut self, cases: u64) -> bool {
        self.within(0..cases) == 0
    }

    pub(crate) fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.within(0..choices.len() as u64) as usize].clone()
    }

    pub(crate) fn pick_name(&mut self, kind: Kind) -> Option<String> {
        Some(self.names(kind)).filter(|names| !names.is_empty()).map(|names| self.pick(&names))
    }

    /// Tells everyone who watches of what the API server has stored.
    pub(crate) fn spread_changes(&mut self) {
        while let Some(change) = self.server.poll_change() {
            trace!(self, "    {}", self.describe(&change));
            self.note_change(&change);
            if let Object::Pod(_) = &change.stored.object {
                self.follow_pod(&change);
            }
            self.wake_collectors(&change);
            self.tell_replicas(&change);
        }
    }

    fn call_as_user(&mut self, target: &Target, action: Action, body: &Value) -> Outcome {
        trace!(self, "user: {action:?} {:?} {} {body}", target.kind, target.name);
        self.note_user_call(target, action, body);
        let outcome = self.server.call(target, action, body);
        self.spread_changes();
        outcome
    }

    fn step_until(&mut self, end: Milliseconds) -> bool {
        let next = self.steps.first_key_value().map(|(&(time, _), _)| time);
        if let Some(lull) = self.next_lull().filter(|&lull| lull <= end && next.is_none_or(|next| lull < next)) {
            self.set_time(lull.max(self.now));
            self.check_in_lull();
        }
        let Some(entry) = self.steps.first_entry().filter(|entry| entry.key().0 <= end) else { return false };
        let ((time, _), step) = entry.remove_entry();
        self.set_time(time);
        self.counters.reach(Path::Step);
        assert!(self.counters.of(Path::Step) < MOST_STEPS, "Progress: the cluster never comes to rest");
        let is_news = !matches!(step, Step::Deliver(..));
        self.take(step);
        self.spread_changes();
        if is_news {
            self.check_ledger();
        }
        true
    }

    fn take(&mut self, step: Step) {
        match step {
            Step::Deliver(replica, input) => self.deliver(replica, input),
            Step::Act(replica) => self.act(replica),
            Step::Wake(replica) => self.wake(replica),
            Step::StartList(replica, kind, stream) => self.start_list(replica, kind, stream),
            Step::List(replica, kind, stream) => self.list(replica, kind, stream),
            Step::Elect(marks) => self.elect(marks),
            Step::StartReplica => self.start_replica(),
            Step::Land(call) => self.land(*call),
            Step::Sync(kubelet) => self.sync(kubelet),
            Step::Report(kubelet) => self.report(kubelet),
            Step::Exit(pod, code) => self.exit(pod, code),
            Step::Collect => self.collect(),
            Step::Later(action) => action(self),
        }
    }

    fn set_time(&mut self, time: Milliseconds) {
        self.now = time;
        self.server.now = Time(time.saturating_add_signed(self.server_skew));
    }

    fn describe(&self, Change { stored, is_deletion }: &Change) -> String {
        let (json, meta) = (&stored.json, stored.object.meta());
        let details = match &stored.object {
            _ if *is_deletion => "is gone".into(),
            Object::Pod(_) => Pod::describe(stored),
            Object::Queue(_) | Object::Reservation(_) => format!("{} {}", json["spec"], json["status"]["summary"]),
            Object::LedgerNode(node) => {
                let holds = node.status.0.iter().flat_map(|status| &status.unconfirmed_releases);
                let holds: Vec<_> = holds.map(|hold| hold.pod["metadata"]["name"].to_string()).collect();
                format!("{} {} holds {}", json["spec"], json["status"]["summary"], holds.join(" "))
            }
            Object::Request(_) => {
                let shown = ["pending", "running", "releasing", "indexes"].map(|field| &json["status"][field]);
                format!("pending {} running {} releasing {} {}", shown[0], shown[1], shown[2], shown[3])
            }
            _ => format!("{} {}", json["spec"], json["status"]),
        };
        format!("v{} {:?} {} {details}", meta.resource_version, stored.object.kind(), meta.name)
    }
}
