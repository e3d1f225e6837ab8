//! What-if replays: a workload goes through the real scheduler, on a clock that jumps from event to event.
//!
//! The scheduler is told what a cluster would tell it: a container's size and deadline when it is submitted, and its
//! end when it has ended. Only the replay knows durations. Containers start the moment that they are placed.

use std::{cmp::Reverse, collections::BinaryHeap, time::Duration};

use tallyard_scheduler::{
    Arrival, Ask, Cause, ContainerId, Decision, Gang, Kind, Labels, Life, Lifetime, Map, NodeSpec, QueueSpec, Resource,
    Resources, Scheduler, Settings, Shape, Tenant, Text, Time, Totals,
};

/// The kubelet's default, for a node that states none.
const PODS_PER_NODE: u128 = 110;
/// With nothing running and nothing to come, what has not started after this long never will.
const LONGEST_STANDSTILL: Duration = Duration::from_secs(3600);

#[derive(Clone, Default)]
pub struct Cluster {
    pub nodes: Vec<(Text, NodeSpec)>,
    pub queues: Vec<(Text, QueueSpec)>,
    pub settings: Settings,
    /// The grace period of every pod. It lengthens each deadline, and a victim of preemption uses all of it.
    pub grace: Duration,
}

/// A ContainerRequest, and how long each of its containers runs.
#[derive(Clone, Debug)]
pub struct Job {
    pub name: Text,
    pub queue: Text,
    pub namespace: Text,
    pub submitted: Time,
    pub duration: Duration,
    /// A container that reaches it is stopped.
    pub deadline: Option<Duration>,
    pub count: u32,
    pub min_count: u32,
    pub priority: i32,
    /// Of each container.
    pub resources: Resources,
}

/// One container's time on a node.
#[derive(Clone, Debug, PartialEq)]
pub struct Run {
    /// Its position in the workload.
    pub job: usize,
    pub node: Text,
    pub start: Time,
    pub end: Time,
    /// Then it was asked for again, to run from the beginning.
    pub was_preempted: bool,
}

pub struct Outcome {
    /// In the order of their starts.
    pub runs: Vec<Run>,
    /// The jobs that have a container that never started, and why.
    pub stuck: Map<usize, Cause>,
    pub totals: Totals,
}

struct Replay<'a> {
    scheduler: Scheduler,
    jobs: &'a [Job],
    grace: Duration,
    now: Time,
    /// The job of each container that waits.
    waiting: Map<ContainerId, usize>,
    /// The position of each running container's run.
    running: Map<ContainerId, usize>,
    ends: BinaryHeap<Reverse<(Time, ContainerId)>>,
    runs: Vec<Run>,
    /// By job: how many containers have finished.
    finished: Vec<u32>,
}

/// `on_finish` is called as each job's last container ends.
pub fn replay(cluster: &Cluster, jobs: &[Job], mut on_finish: impl FnMut()) -> Outcome {
    let mut replay = Replay::new(cluster, jobs);
    let mut order: Vec<usize> = (0..jobs.len()).collect();
    order.sort_by_key(|&job| jobs[job].submitted);
    let mut arrivals = order.into_iter().peekable();
    let mut last_fact = Time(0);
    loop {
        let arrival = arrivals.peek().map(|&job| jobs[job].submitted);
        let fact = arrival.into_iter().chain(replay.ends.peek().map(|&Reverse((end, _))| end)).min();
        let wakeup = replay.scheduler.next_wakeup().map(|time| time.max(replay.now + Duration::from_millis(1)));
        let wakeup = wakeup.filter(|&time| fact.is_some() || time < last_fact + LONGEST_STANDSTILL);
        let Some(now) = fact.into_iter().chain(wakeup).min() else { return replay.outcome() };
        replay.now = now;
        if fact == Some(now) {
            last_fact = now;
        }
        replay.release_ended(&mut on_finish);
        while let Some(job) = arrivals.next_if(|&job| jobs[job].submitted <= now) {
            replay.ask(job, jobs[job].count, false);
        }
        replay.schedule();
    }
}

impl<'a> Replay<'a> {
    fn new(cluster: &Cluster, jobs: &'a [Job]) -> Self {
        let mut scheduler = Scheduler::new(cluster.settings);
        for (name, mut spec) in cluster.nodes.iter().cloned() {
            if spec.capacity.get(Resource::PODS) == 0 {
                spec.capacity.set(Resource::PODS, PODS_PER_NODE);
            }
            scheduler.set_node(&name, Some(spec));
        }
        cluster.queues.iter().for_each(|(name, spec)| scheduler.set_queue(name, Some(spec.clone())));
        for Job { namespace, .. } in jobs {
            let labels = [("kubernetes.io/metadata.name".into(), namespace.clone())];
            scheduler.set_namespace(namespace, Some(labels.into_iter().collect()));
        }
        Self {
            scheduler,
            jobs,
            grace: cluster.grace,
            now: Time(0),
            waiting: Map::default(),
            running: Map::default(),
            ends: BinaryHeap::new(),
            runs: Vec::new(),
            finished: vec![0; jobs.len()],
        }
    }

    fn ask(&mut self, position: usize, count: u32, started: bool) {
        let job = &self.jobs[position];
        let mut resources = job.resources.clone();
        resources.set(Resource::PODS, 1);
        let lifetime = job.deadline.map_or(Lifetime::Batch, |deadline| Lifetime::Bounded(deadline + self.grace));
        let gang = (job.min_count > 1).then(|| Gang { name: job.name.clone(), minimum: job.min_count });
        let ask = Ask {
            shape: self.scheduler.shape(Shape { resources, lifetime, ..Shape::default() }),
            namespace: job.namespace.clone(),
            labels: Labels::default(),
            tenant: Some(Tenant {
                queue: job.queue.clone(),
                application: job.name.clone(),
                started,
                driver: false,
                gang,
            }),
            priority: job.priority,
            arrival: Arrival { time: job.submitted, sequence: position as u64 },
            preempts_since: Some(self.now),
            kind: Kind::Container,
        };
        for _ in 0..count {
            self.waiting.insert(self.scheduler.ask(ask.clone(), self.now), position);
        }
    }

    fn release_ended(&mut self, on_finish: &mut impl FnMut()) {
        while let Some(&Reverse((_, id))) = self.ends.peek().filter(|&&Reverse((end, _))| end <= self.now) {
            self.ends.pop();
            // A victim's former end is still in the heap.
            let Some(run) = self.running.swap_remove(&id) else { continue };
            let Run { job: position, was_preempted, .. } = self.runs[run];
            let job = &self.jobs[position];
            self.scheduler.release(id);
            if was_preempted {
                self.ask(position, 1, true);
                continue;
            }
            self.finished[position] += 1;
            let is_over = self.finished[position] == job.count;
            if job.min_count > 1 {
                let done = if is_over { 0 } else { self.finished[position] };
                self.scheduler.set_gang_done(&job.namespace, &job.name, done);
            }
            if is_over {
                on_finish();
            }
        }
    }

    fn schedule(&mut self) {
        loop {
            self.scheduler.schedule(self.now, usize::MAX);
            let mut has_evicted = false;
            while let Some(decision) = self.scheduler.poll_decision() {
                match decision {
                    Decision::Allocated(id) => self.start(id),
                    Decision::Evict { victim, .. } => {
                        self.evict(victim);
                        has_evicted = true;
                    }
                    Decision::Reservation(_) | Decision::Granted(_) | Decision::Wanted(_) => {}
                }
            }
            if !has_evicted {
                return;
            }
        }
    }

    fn start(&mut self, id: ContainerId) {
        let position = self.waiting.swap_remove(&id).expect("only what waits is allocated");
        let (job, ledger) = (&self.jobs[position], self.scheduler.ledger());
        let node = ledger[ledger[id].state.node().expect("it was just allocated")].name.clone();
        let end = self.now + job.deadline.map_or(job.duration, |deadline| deadline.min(job.duration));
        self.running.insert(id, self.runs.len());
        self.runs.push(Run { job: position, node, start: self.now, end, was_preempted: false });
        self.ends.push(Reverse((end, id)));
    }

    fn evict(&mut self, victim: ContainerId) {
        let (run, due) = (&mut self.runs[self.running[&victim]], self.now + self.grace);
        self.scheduler.set_life(victim, Life::Releasing { due });
        if due < run.end {
            (run.end, run.was_preempted) = (due, true);
            self.ends.push(Reverse((due, victim)));
        }
    }

    fn outcome(mut self) -> Outcome {
        let explain = |(&id, &job)| Some((job, self.scheduler.explain(id, self.now)?.cause));
        let mut stuck: Map<usize, Cause> = self.waiting.iter().filter_map(explain).collect();
        stuck.sort_keys();
        Outcome { runs: self.runs, stuck, totals: self.scheduler.totals() }
    }
}
