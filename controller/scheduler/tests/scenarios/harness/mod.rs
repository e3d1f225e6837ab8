//! A cluster that drives the scheduler as the controller does, and audits the ledger after every pass.
//!
//! Facts pile up until [`Cluster::settle`] or [`Cluster::wait`] lets the scheduler act on them.

mod audit;
mod build;
mod kubelet;

use std::time::Duration;

pub use tallyard_scheduler::*;

pub use self::{At::*, build::*, kubelet::RESIZE_TIMEOUT};

/// Long enough for an ask to reserve.
pub const PATIENCE: u64 = 3;
/// Long enough for an ask to preempt.
pub const DELAY: u64 = 31;
/// So few that passes are often cut short.
const DECISIONS_PER_PASS: usize = 7;
const MOST_PASSES: usize = 5_000;

pub struct Cluster {
    pub scheduler: Scheduler,
    pub now: Time,
    pub decisions: Vec<Decision>,
    pub nodes: Map<Text, NodeSpec>,
    pub queues: Map<Text, QueueSpec>,
    /// The test's own record of what it asked for and was granted, which the audit goes by.
    pub records: Map<ContainerId, Record>,
    arrivals: u64,
}

pub struct Record {
    pub job: Job,
    pub node: Option<Text>,
    pub reserved: Option<Text>,
    pub life: Life,
    pub since: Time,
    pod: Option<kubelet::Pod>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum At<'a> {
    Waiting,
    Reserved(&'a str),
    On(&'a str),
}

impl Cluster {
    /// Nodes n1, n2 and so on of these sizes, and the queue `default`.
    pub fn of(sizes: &[u128]) -> Self {
        Self::with(Policy::Pack, sizes.iter().map(|&size| node(size)))
    }

    pub fn with(policy: Policy, nodes: impl IntoIterator<Item = NodeSpec>) -> Self {
        let mut cluster = Self {
            scheduler: Scheduler::new(Settings { policy, ..Settings::default() }),
            now: Time(1_000_000),
            decisions: Vec::new(),
            nodes: Map::default(),
            queues: Map::default(),
            records: Map::default(),
            arrivals: 0,
        };
        cluster.set_queue("default", queue());
        nodes.into_iter().zip(1..).for_each(|(spec, number)| cluster.set_node(&format!("n{number}"), spec));
        cluster
    }

    pub fn set_node(&mut self, name: &str, spec: NodeSpec) {
        let spec = spec.label(HOST, name);
        self.nodes.insert(name.into(), spec.clone());
        self.scheduler.set_node(&name.into(), Some(spec));
    }

    pub fn edit_node(&mut self, name: &str, change: impl FnOnce(&mut NodeSpec)) {
        let mut spec = self.nodes[name].clone();
        change(&mut spec);
        self.set_node(name, spec);
    }

    pub fn delete_node(&mut self, name: &str) {
        self.nodes.shift_remove(name);
        self.scheduler.set_node(&name.into(), None);
    }

    pub fn set_queue(&mut self, name: &str, spec: QueueSpec) {
        self.queues.insert(name.into(), spec.clone());
        self.scheduler.set_queue(&name.into(), Some(spec));
    }

    pub fn delete_queue(&mut self, name: &str) {
        self.queues.shift_remove(name);
        self.scheduler.set_queue(&name.into(), None);
    }

    pub fn ask(&mut self, job: Job) -> ContainerId {
        self.enter(job, None)
    }

    pub fn asks(&mut self, count: usize, job: Job) -> Vec<ContainerId> {
        (0..count).map(|_| self.ask(job.clone())).collect()
    }

    /// A container that is found running.
    pub fn run(&mut self, job: Job, node: &str) -> ContainerId {
        self.enter(job, Some(node.into()))
    }

    pub fn runs(&mut self, count: usize, job: Job, node: &str) -> Vec<ContainerId> {
        (0..count).map(|_| self.run(job.clone(), node)).collect()
    }

    /// Tells a container to stop. It has 30 s to do so.
    pub fn stop(&mut self, id: ContainerId) {
        self.set_life(id, Life::Releasing { due: self.now + Duration::from_secs(30) });
    }

    pub fn set_life(&mut self, id: ContainerId, life: Life) {
        self.records[&id].life = life;
        self.scheduler.set_life(id, life);
    }

    /// The kubelet confirms a container's end, or an ask is withdrawn.
    pub fn end(&mut self, id: ContainerId) {
        self.records.shift_remove(&id);
        self.scheduler.release(id);
    }

    pub fn end_all(&mut self, ids: &[ContainerId]) {
        ids.iter().for_each(|&id| self.end(id));
    }

    pub fn commit(&mut self, operations: &[Operation]) -> Result<(), Refusal> {
        let verdict = self.scheduler.commit(&operations.iter().copied().collect(), self.now);
        self.take_decisions();
        verdict
    }

    pub fn settle(&mut self) {
        self.wait(0);
    }

    pub fn wait(&mut self, seconds: u64) {
        let end = self.now + Duration::from_secs(seconds);
        self.run_until(end);
        self.now = end;
    }

    /// Lets time pass until the scheduler wants no further wake-up.
    pub fn rest(&mut self) {
        self.run_until(Time(u64::MAX));
    }

    pub fn at(&self, id: ContainerId) -> At<'_> {
        let record = &self.records[&id];
        record.node.as_deref().map(On).or(record.reserved.as_deref().map(Reserved)).unwrap_or(Waiting)
    }

    pub fn runs_now(&self, id: ContainerId) -> bool {
        matches!(self.at(id), On(_))
    }

    pub fn running(&self, ids: &[ContainerId]) -> usize {
        ids.iter().filter(|&&id| self.runs_now(id)).count()
    }

    pub fn reserving(&self, ids: &[ContainerId]) -> usize {
        ids.iter().filter(|&&id| matches!(self.at(id), Reserved(_))).count()
    }

    /// The containers that were granted, in that order.
    pub fn grants(&self) -> Vec<ContainerId> {
        let granted = |decision: &Decision| if let Decision::Allocated(id) = decision { Some(*id) } else { None };
        self.decisions.iter().filter_map(granted).collect()
    }

    /// The victims that have not yet been told to stop.
    pub fn victims(&self) -> Vec<ContainerId> {
        self.records.iter().filter(|(_, record)| record.life == Life::Victim).map(|(&id, _)| id).collect()
    }

    pub fn queue(&self, name: &str) -> &Queue {
        self.scheduler.ledger().queue(name).expect("the queue is known")
    }

    pub fn queue_id(&self, name: &str) -> QueueId {
        self.scheduler.ledger().queue_id(name).expect("the queue is known")
    }

    pub fn node_id(&self, name: &str) -> NodeId {
        self.scheduler.ledger().node_id(name).expect("the node is known")
    }

    pub fn used(&self, queue: &str) -> u128 {
        gigabytes(&self.queue(queue).usage.used)
    }

    /// What the queue `default` has used, reserved and pending.
    pub fn figures(&self) -> [u128; 3] {
        let usage = &self.queue("default").usage;
        [&usage.used, &usage.reserved, &usage.pending].map(gigabytes)
    }

    pub fn free(&self, node: &str) -> u128 {
        gigabytes(&self.scheduler.ledger()[self.node_id(node)].free)
    }

    pub fn explain(&mut self, id: ContainerId) -> Wait {
        self.scheduler.explain(id, self.now).expect("it waits")
    }

    pub fn bar(&mut self, id: ContainerId) -> Option<Barred> {
        if let Cause::Barred(bar) = self.scheduler.explain(id, self.now)?.cause { Some(bar) } else { None }
    }

    pub fn misfits(&mut self, id: ContainerId) -> Vec<(Misfit, u32)> {
        match self.explain(id).cause {
            Cause::NoRoom { misfits, .. } => misfits.to_vec(),
            other => panic!("it does not wait for room: {other:?}"),
        }
    }

    fn enter(&mut self, job: Job, node: Option<Text>) -> ContainerId {
        self.arrivals += 1;
        let tenant = job.queue.clone().map(|queue| Tenant {
            queue,
            application: job.application.clone().unwrap_or_else(|| self.arrivals.to_string().into()),
            started: false,
            driver: job.driver,
            gang: job.gang.clone(),
        });
        let ask = Ask {
            shape: self.scheduler.shape(job.shape.clone()),
            namespace: job.namespace.clone(),
            labels: job.labels.iter().cloned().collect(),
            tenant,
            priority: job.priority,
            arrival: Arrival { time: self.now, sequence: self.arrivals },
            preempts_since: job.preempts.then_some(self.now),
            kind: job.kind,
        };
        let id = match &node {
            Some(node) => self.scheduler.observe(ask, node, self.now),
            None => self.scheduler.ask(ask, self.now),
        };
        self.records.insert(id, Record { job, node, reserved: None, life: Life::Running, since: self.now, pod: None });
        id
    }

    /// The scheduler runs now, and after that only when it asks to.
    fn run_until(&mut self, end: Time) {
        for _ in 0..MOST_PASSES {
            self.report_sizes();
            let has_more = self.scheduler.schedule(self.now, DECISIONS_PER_PASS);
            let has_grown = self.take_decisions();
            if has_more || has_grown {
                continue;
            }
            match self.scheduler.next_wakeup().into_iter().chain(self.next_resize_due()).min() {
                Some(time) if time <= end => self.now = self.now.max(time),
                _ => return,
            }
        }
        panic!("the scheduler does not come to rest: {:?}", self.decisions.iter().rev().take(12).collect::<Vec<_>>());
    }

    /// Returns whether an increase was granted.
    fn take_decisions(&mut self) -> bool {
        let decisions: Vec<_> = std::iter::from_fn(|| self.scheduler.poll_decision()).collect();
        for &decision in &decisions {
            let ledger = self.scheduler.ledger();
            let name = |node: NodeId| ledger[node].name.clone();
            match decision {
                Decision::Allocated(id) => {
                    let record = &mut self.records[&id];
                    assert_eq!(record.node, None, "{id:?} was granted twice");
                    (record.node, record.since) = (ledger[id].allocation().map(|held| name(held.node)), self.now);
                }
                Decision::Reservation(id) => {
                    if let Some(record) = self.records.get_mut(&id) {
                        record.reserved = ledger[id].reservation().map(|held| name(held.node));
                    }
                }
                Decision::Evict { victim, .. } => {
                    let before = std::mem::replace(&mut self.records[&victim].life, Life::Victim);
                    assert_eq!(before, Life::Running, "{victim:?} was evicted twice");
                }
                Decision::Granted(id) => self.patch_size(id),
                Decision::Wanted(_) => {}
            }
        }
        self.audit(&decisions);
        self.decisions.extend(&decisions);
        decisions.iter().any(|decision| matches!(decision, Decision::Granted(_)))
    }
}
