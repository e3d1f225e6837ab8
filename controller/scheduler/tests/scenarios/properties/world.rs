//! Random clusters, trees, workloads and edits.

use proptest::{collection::vec, option, prelude::*};

use crate::harness::*;

const NODES: usize = 6;
const QUEUES: usize = 6;

#[derive(Clone, Debug)]
pub struct World {
    spreads: bool,
    nodes: Vec<NodePlan>,
    queues: Vec<QueuePlan>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug)]
pub struct NodePlan {
    memory: u128,
    cpu: u128,
    gpus: u128,
    zone: u8,
}

#[derive(Clone, Debug)]
pub struct QueuePlan {
    parent: Option<usize>,
    guaranteed: Option<Bound>,
    max: Option<Bound>,
    rule: Option<Rule>,
}

#[derive(Clone, Copy, Debug)]
enum Bound {
    Percent(u8),
    Memory(u128),
}

#[derive(Clone, Copy, Debug)]
enum Rule {
    Fair,
    Weight(u8),
    Users(u8),
    Applications(u32),
    Drivers,
    Zone(u8),
    Unpreemptible,
    Stopped,
}

#[derive(Clone, Debug)]
pub struct JobPlan {
    queue: usize,
    memory: u128,
    cpu: u128,
    count: usize,
    application: Option<u8>,
    traits: Vec<Trait>,
}

#[derive(Clone, Copy, Debug)]
enum Trait {
    Gang,
    Gpu,
    Priority,
    Driver,
    OtherUser,
    Port,
    Tag,
    Avoid,
    Near,
    Spread,
    Pinned(usize),
    Deadline(u64),
    Service,
}

/// A number picks one of the containers that the step can apply to.
#[derive(Clone, Debug)]
pub enum Step {
    Ask(JobPlan),
    Foreign {
        node: usize,
        memory: u128,
        daemon: bool,
    },
    End(usize),
    Withdraw(usize),
    Stop(usize),
    Overstay(usize),
    Resize(usize, u128),
    Confirm(usize),
    /// Commits an earlier grant again, on some node.
    Replay(usize, usize),
    Wait(u64),
    SetNode(usize, Option<NodePlan>),
    Cordon(usize),
    Drain(usize),
    Silence(usize),
    SetQueue(usize, Option<QueuePlan>),
    Restart,
}

pub fn world() -> impl Strategy<Value = World> {
    (any::<bool>(), vec(node_plan(), 1..=NODES), vec(queue_plan(), 1..=QUEUES), vec(step(), 1..40))
        .prop_map(|(spreads, nodes, queues, steps)| World { spreads, nodes, queues, steps })
}

fn node_plan() -> impl Strategy<Value = NodePlan> {
    (4..12u128, 4..12u128, 0..3u128, 0..2u8).prop_map(|(memory, cpu, gpus, zone)| NodePlan { memory, cpu, gpus, zone })
}

fn queue_plan() -> impl Strategy<Value = QueuePlan> {
    let bound = || prop_oneof![(0..=100u8).prop_map(Bound::Percent), (0..24u128).prop_map(Bound::Memory)];
    let rule = prop_oneof![
        Just(Rule::Fair),
        (0..4u8).prop_map(Rule::Weight),
        (0..=100u8).prop_map(Rule::Users),
        (1..3u32).prop_map(Rule::Applications),
        Just(Rule::Drivers),
        (0..2u8).prop_map(Rule::Zone),
        Just(Rule::Unpreemptible),
        Just(Rule::Stopped),
    ];
    (option::of(0..QUEUES), option::weighted(0.7, bound()), option::weighted(0.35, bound()), option::of(rule))
        .prop_map(|(parent, guaranteed, max, rule)| QueuePlan { parent, guaranteed, max, rule })
}

fn job_plan() -> impl Strategy<Value = JobPlan> {
    use Trait::*;
    let plain = vec![Gang, Gang, Gang, Gpu, Priority, Driver, OtherUser, Port, Tag, Avoid, Near, Spread, Service];
    let one = prop_oneof![
        13 => proptest::sample::select(plain),
        1 => (0..NODES).prop_map(Pinned),
        2 => (1..100u64).prop_map(Deadline),
    ];
    (0..QUEUES, 1..8u128, 0..5u128, 1..5usize, option::of(0..3u8), vec(one, 0..3)).prop_map(
        |(queue, memory, cpu, count, application, traits)| JobPlan { queue, memory, cpu, count, application, traits },
    )
}

fn step() -> impl Strategy<Value = Step> {
    let pick = || 0..64usize;
    let node_edit = prop_oneof![
        2 => (0..NODES, option::weighted(0.7, node_plan())).prop_map(|(node, plan)| Step::SetNode(node, plan)),
        1 => (0..NODES).prop_map(Step::Cordon),
        1 => (0..NODES).prop_map(Step::Drain),
        1 => (0..NODES).prop_map(Step::Silence),
    ];
    let upset = prop_oneof![
        (0..NODES, 1..4u128, any::<bool>()).prop_map(|(node, memory, daemon)| Step::Foreign { node, memory, daemon }),
        pick().prop_map(Step::Withdraw),
        pick().prop_map(Step::Stop),
        pick().prop_map(Step::Overstay),
        (pick(), 0..NODES).prop_map(|(grant, node)| Step::Replay(grant, node)),
    ];
    prop_oneof![
        24 => job_plan().prop_map(Step::Ask),
        10 => pick().prop_map(Step::End),
        12 => prop_oneof![1..4u64, 1..40u64].prop_map(Step::Wait),
        10 => upset,
        4 => (pick(), 1..9u128).prop_map(|(pick, size)| Step::Resize(pick, size)),
        2 => pick().prop_map(Step::Confirm),
        4 => node_edit,
        3 => (0..QUEUES, option::weighted(0.8, queue_plan())).prop_map(|(queue, plan)| Step::SetQueue(queue, plan)),
        1 => Just(Step::Restart),
    ]
}

impl World {
    /// The cluster before the first step. Its tree is sound, and only edits may break it.
    pub fn cluster(&self) -> Cluster {
        let policy = if self.spreads { Policy::Spread } else { Policy::Pack };
        let mut cluster = Cluster::with(policy, self.nodes.iter().map(NodePlan::spec));
        for (number, plan) in self.queues.iter().enumerate() {
            let plan = QueuePlan { parent: plan.parent.filter(|&parent| parent < number), ..plan.clone() };
            cluster.set_queue(&format!("q{number}"), plan.spec());
        }
        cluster
    }

    pub fn play(&self) -> Cluster {
        let mut cluster = self.cluster();
        self.steps.iter().enumerate().for_each(|(number, step)| step.take(&mut cluster, number));
        cluster
    }
}

impl Step {
    pub fn take(&self, cluster: &mut Cluster, number: usize) {
        let host = |node: usize| format!("n{}", node + 1);
        let toggle = |cluster: &mut Cluster, node: usize, flag: fn(&mut NodeSpec) -> &mut bool| {
            if cluster.nodes.contains_key(&*host(node)) {
                cluster.edit_node(&host(node), |spec| *flag(spec) ^= true);
            }
        };
        let placed = |record: &Record| record.node.is_some();
        let ours = |record: &Record| record.node.is_some() && record.job.queue.is_some();
        match *self {
            Self::Ask(ref plan) => drop(cluster.asks(plan.count, plan.job(cluster, number))),
            Self::Foreign { node, memory, daemon } => {
                let lifetime = if daemon { Lifetime::Daemon } else { Lifetime::Batch };
                cluster.run(job(memory).foreign().lifetime(lifetime), &host(node));
            }
            Self::End(pick) => with_one(cluster, pick, placed, Cluster::end),
            Self::Withdraw(pick) => with_one(cluster, pick, |record| record.node.is_none(), Cluster::end),
            Self::Stop(pick) => with_one(cluster, pick, placed, Cluster::stop),
            Self::Overstay(pick) => with_one(cluster, pick, placed, |cluster, id| cluster.set_life(id, Life::Overdue)),
            Self::Resize(pick, size) => with_one(cluster, pick, ours, |cluster, id| cluster.want(id, size)),
            Self::Confirm(pick) => with_one(cluster, pick, ours, Cluster::confirm),
            Self::Replay(pick, node) => {
                let (grants, node) = (cluster.grants(), cluster.scheduler.ledger().node_id(&host(node)));
                if let (Some(&ask), Some(node)) = (grants.get(pick % grants.len().max(1)), node) {
                    assert_eq!(cluster.commit(&[Operation::Allocate { ask, node }]), Err(Refusal::Stale));
                }
            }
            Self::Wait(seconds) => cluster.wait(seconds),
            Self::SetNode(node, Some(ref plan)) => cluster.set_node(&host(node), plan.spec()),
            Self::SetNode(node, None) => cluster.delete_node(&host(node)),
            Self::Cordon(node) => toggle(cluster, node, |spec| &mut spec.cordoned),
            Self::Drain(node) => toggle(cluster, node, |spec| &mut spec.draining),
            Self::Silence(node) => toggle(cluster, node, |spec| &mut spec.silent),
            Self::SetQueue(queue, Some(ref plan)) => cluster.set_queue(&format!("q{queue}"), plan.spec()),
            Self::SetQueue(queue, None) => cluster.delete_queue(&format!("q{queue}")),
            Self::Restart => drop(cluster.restart()),
        }
        cluster.settle();
    }
}

fn with_one(cluster: &mut Cluster, pick: usize, suits: fn(&Record) -> bool, act: impl Fn(&mut Cluster, ContainerId)) {
    let ids: Vec<_> = cluster.records.iter().filter(|(_, record)| suits(record)).map(|(&id, _)| id).collect();
    if !ids.is_empty() {
        act(cluster, ids[pick % ids.len()]);
    }
}

impl NodePlan {
    fn spec(&self) -> NodeSpec {
        node(self.memory).with(Resource::CPU, self.cpu).with(GPU, self.gpus).label(ZONE, &self.zone.to_string())
    }
}

impl QueuePlan {
    fn spec(&self) -> QueueSpec {
        let limits = |bound: Option<Bound>| match bound {
            Some(Bound::Percent(share)) => percent(share.into()),
            Some(Bound::Memory(size)) => amount(size),
            None => Limits::default(),
        };
        let mut spec = queue().guaranteed(limits(self.guaranteed)).max(limits(self.max));
        spec.parent = self.parent.map(|parent| format!("q{parent}").into());
        match self.rule {
            Some(Rule::Fair) => spec.fair = true,
            Some(Rule::Weight(weight)) => spec.weight = weight.into(),
            Some(Rule::Users(least)) => {
                let minimum_share = f64::from(least) / 100.0;
                spec.user_limit = Some(UserLimit { minimum_share, factor: Some(2.0), ..UserLimit::default() });
            }
            Some(Rule::Applications(most)) => spec.max_running_applications = Some(most),
            Some(Rule::Drivers) => spec.max_driver_share = Some(0.25),
            Some(Rule::Zone(zone)) => spec.node_selector = selector(ZONE, &zone.to_string()),
            Some(Rule::Unpreemptible) => spec.preemptible = false,
            Some(Rule::Stopped) => spec.stopped = true,
            None => {}
        }
        spec
    }
}

impl JobPlan {
    fn job(&self, cluster: &Cluster, number: usize) -> Job {
        let is_leaf = |name: &&Text| cluster.queues.values().all(|spec| spec.parent.as_ref() != Some(name));
        let leaves: Vec<_> = cluster.queues.keys().filter(is_leaf).collect();
        let mut job = job(self.memory).with(Resource::CPU, self.cpu).queue(leaves[self.queue % leaves.len()]);
        job.application = self.application.map(|application| format!("app{application}").into());
        self.traits.iter().fold(job, |job, &one| match one {
            Trait::Gang => job.gang(&format!("gang{number}"), self.count as u32),
            Trait::Gpu => job.with(GPU, 1),
            Trait::Priority => job.priority(1),
            Trait::Driver => job.driver(),
            Trait::OtherUser => job.namespace("other"),
            Trait::Port => job.port(80),
            Trait::Tag => job.tag("web"),
            Trait::Avoid => job.avoid("web"),
            Trait::Near => job.tag("ring").near("ring", ZONE),
            Trait::Spread => job.tag("even").shaped(|shape| shape.spread.push(even("even", ZONE))),
            Trait::Pinned(node) => job.pinned(&format!("n{}", node + 1)),
            Trait::Deadline(seconds) => job.deadline(seconds),
            Trait::Service => job.lifetime(Lifetime::Service),
        })
    }
}
