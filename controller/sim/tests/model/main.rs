//! Tests on the simulated cluster. Its checker watches every step of each, and a failing one prints its trace.

mod peer_bugs;
mod promises;
mod races;
mod requests;
mod seeds;

use std::{cell::Cell, rc::Rc, time::Duration};

use serde_json::{Value, json};
use tallyard_crds::keys;
use tallyard_reconciler::{
    Settings,
    api::{Action, Kind},
};
use tallyard_sim::{
    Cluster, Fault, SECOND,
    objects::{self, STOPS_IN, Size},
};

const NODE: Size = Size::new(4, 8);
/// Long enough for a successor to take over after a crash.
const FAILOVER: u64 = 25;

/// With nodes `n0` and so on, and one replica that leads.
fn cluster(nodes: &[Size]) -> Cluster {
    let mut settings = Settings::default();
    settings.scheduler.preemption_delay = Duration::from_secs(5);
    let mut cluster = Cluster::new(0, settings, true);
    nodes.iter().enumerate().for_each(|(number, &size)| cluster.add_node(&format!("n{number}"), size));
    cluster.start_replica();
    cluster.wait(3);
    cluster
}

fn gibibytes(memory: u64) -> Size {
    Size::new(1, memory)
}

/// Ways to say more of a pod, or of the pods of a request.
trait Described: Sized {
    fn with(self, path: &str, value: Value) -> Self;
    fn in_queue(self, queue: &str) -> Self;
    /// Its process takes this long to stop, within a grace period of `grace`.
    fn stopping_in(self, seconds: u64, grace: u64) -> Self;
}

impl Described for Value {
    fn with(mut self, path: &str, value: Value) -> Self {
        *path.split(' ').fold(&mut self, |object, field| &mut object[field]) = value;
        self
    }

    fn in_queue(self, queue: &str) -> Self {
        let path = if self["kind"] == "Pod" { format!("metadata labels {}", keys::QUEUE) } else { "spec queue".into() };
        self.with(&path, json!(queue))
    }

    fn stopping_in(self, seconds: u64, grace: u64) -> Self {
        let pod = if self["kind"] == "Pod" { "" } else { "spec template " };
        self.with(&format!("{pod}metadata annotations {STOPS_IN}"), json!((seconds * SECOND).to_string()))
            .with(&format!("{pod}spec terminationGracePeriodSeconds"), json!(grace))
    }
}

/// What a person would do and look up with kubectl.
trait Kubectl {
    fn wait(&mut self, seconds: u64);
    /// Creates it, and gives it time to start.
    fn submit(&mut self, object: Value);
    fn add_queue(&mut self, name: &str, spec: Value);
    fn edit(&mut self, request: &str, spec: Value);
    fn resize(&mut self, pod: &str, size: Size);
    /// Kills all replicas, does something while none runs, and waits for a new one to lead.
    fn restart(&mut self, meanwhile: impl FnOnce(&mut Self));
    /// The writes of this action meet this fault, from the `skipped` one on.
    fn sabotage(&mut self, action: Action, skipped: usize, fault: Fault);
    /// Counts such writes from now on.
    fn count_writes(&mut self, kind: Kind, action: Action) -> Rc<Cell<usize>>;
    fn node_of(&self, pod: &str) -> Option<&str>;
    fn figure(&self, kind: Kind, name: &str, figure: &str) -> Size;
    fn used(&self, queue: &str) -> Size;
    /// Pending, running, releasing, succeeded, failed and released.
    fn counts(&self, request: &str) -> [u64; 6];
    fn condition(&self, request: &str, kind: &str) -> &Value;
    /// The names of the live processes that start with this, in the order of their pods' creation.
    fn running(&self, prefix: &str) -> Vec<String>;
}

impl Kubectl for Cluster {
    fn wait(&mut self, seconds: u64) {
        self.run_for(seconds * SECOND);
    }

    fn submit(&mut self, object: Value) {
        self.create(object);
        self.wait(5);
    }

    fn add_queue(&mut self, name: &str, spec: Value) {
        self.submit(objects::object(Kind::Queue, name, spec));
    }

    fn edit(&mut self, request: &str, spec: Value) {
        self.patch(Kind::Request, request, json!({"spec": spec}));
        self.wait(5);
    }

    fn resize(&mut self, pod: &str, size: Size) {
        let annotations = json!({keys::RESIZE: size.to_list(), keys::RESIZE_TIMEOUT: "20"});
        self.patch(Kind::Pod, pod, json!({"metadata": {"annotations": annotations}}));
        self.wait(5);
    }

    fn restart(&mut self, meanwhile: impl FnOnce(&mut Self)) {
        self.crash_all();
        meanwhile(self);
        self.start_replica();
        self.wait(FAILOVER);
    }

    fn sabotage(&mut self, action: Action, skipped: usize, fault: Fault) {
        let mut seen = 0;
        self.sabotage_writes(move |write| {
            seen += usize::from(write.action == action);
            (write.action == action && seen > skipped).then_some(fault)
        });
    }

    fn count_writes(&mut self, kind: Kind, action: Action) -> Rc<Cell<usize>> {
        let count = Rc::new(Cell::new(0));
        let counter = count.clone();
        self.sabotage_writes(move |write| {
            counter.update(|count| count + usize::from((write.target.kind, write.action) == (kind, action)));
            None
        });
        count
    }

    fn node_of(&self, pod: &str) -> Option<&str> {
        self.get(Kind::Pod, pod)["spec"]["nodeName"].as_str()
    }

    fn figure(&self, kind: Kind, name: &str, figure: &str) -> Size {
        let figure = &self.get(kind, name)["status"][figure];
        assert!(figure.is_object(), "{name} does not publish that");
        Size::of_json(figure)
    }

    fn used(&self, queue: &str) -> Size {
        self.figure(Kind::Queue, queue, "used")
    }

    fn counts(&self, request: &str) -> [u64; 6] {
        let status = &self.get(Kind::Request, request)["status"];
        ["pending", "running", "releasing", "succeeded", "failed", "released"]
            .map(|field| status[field].as_u64().unwrap())
    }

    fn condition(&self, request: &str, kind: &str) -> &Value {
        let conditions = self.get(Kind::Request, request)["status"]["conditions"].as_array().unwrap();
        conditions.iter().find(|condition| condition["type"] == kind).unwrap()
    }

    fn running(&self, prefix: &str) -> Vec<String> {
        self.processes().into_iter().map(|(name, _)| name).filter(|name| name.starts_with(prefix)).collect()
    }
}
