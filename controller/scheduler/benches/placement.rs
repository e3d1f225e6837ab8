//! The scheduler alone, on one core. Each figure covers an ask's whole way in: filing, proposal, commit and decision.
//! Every case checks what was placed.

use std::time::Duration;

use divan::{Bencher, counter::ItemsCount};
use rand::{Rng, SeedableRng, rngs::SmallRng, seq::IndexedRandom};
use tallyard_scheduler::{
    Arrival, Ask, ContainerId, Decision, Effect, Gang, Kind, Labels, Limit, Limits, NodeAffinity, NodeSpec,
    PodSelector, PodTerm, QueueSpec, Resource, Resources, Scheduler, Selector, Settings, Shape, Spread, Taint, Tenant,
    Test, Text, Time, Toleration, UserLimit, WHOLE,
};

const GPU: Resource = Resource::new(3, true);
const CONTAINERS: usize = 100_000;
const APPLICATIONS: usize = 10_000;
const START: Time = Time(1_000_000);

fn main() {
    divan::Divan::default().sample_count(5).sample_size(1).config_with_args().main();
}

/// One queue and 10,000 applications, whose containers arrive interleaved.
#[divan::bench(args = [5_000, 50_000])]
fn mixed_nodes(bencher: Bencher, nodes: usize) {
    place(bencher, CONTAINERS, || Cluster::new(nodes).asking(CONTAINERS, |_, _| {}));
}

/// The same work in 1,000 leaves, five levels deep, each with a guarantee and a max.
#[divan::bench]
fn thousand_queues(bencher: Bencher) {
    place(bencher, CONTAINERS, || Cluster::new(5_000).with_tree(&[2, 4, 5, 5, 5]).asking(CONTAINERS, |_, _| {}));
}

#[divan::bench(args = [10_000, 100_000])]
fn all_different_shapes(bencher: Bencher, count: usize) {
    let differ = |number: usize, shape: &mut Shape| {
        shape.resources += &[(Resource::MEMORY, number as u128)].into_iter().collect()
    };
    place(bencher, count, || Cluster::new(5_000).asking(count, differ));
}

/// In groups of 100 that keep to one pod a node.
#[divan::bench(args = [10_000, 100_000])]
fn anti_affinity(bencher: Bencher, count: usize) {
    let apart = |number: usize, shape: &mut Shape| shape.anti_affinity = vec![fellows(number, "hostname")];
    place(bencher, count, || Cluster::new(5_000).asking(count, apart));
}

/// In groups of 100 that spread over zones.
#[divan::bench(args = [10_000, 100_000])]
fn topology_spread(bencher: Bencher, count: usize) {
    let even = |number: usize, shape: &mut Shape| {
        shape.node_affinity.clear();
        let term = fellows(number, "zone");
        shape.spread = vec![Spread { term, max_skew: 1, min_domains: 1, honor_affinity: true, honor_taints: false }];
    };
    place(bencher, count, || Cluster::new(5_000).asking(count, even));
}

#[divan::bench(args = [10, 1_000])]
fn gangs_of(bencher: Bencher, members: usize) {
    place(bencher, CONTAINERS, || {
        let mut cluster = Cluster::new(5_000).asking(CONTAINERS, |_, _| {});
        for (number, ask) in cluster.asks.iter_mut().enumerate() {
            let (tenant, name) = (ask.tenant.as_mut().unwrap(), Text::from(format!("gang-{}", number / members)));
            (tenant.application, tenant.gang) = (name.clone(), Some(Gang { name, minimum: members as u32 }));
        }
        cluster
    });
}

/// A full cluster with this many asks waiting: one container ends, the next is asked for, and the scheduler runs.
#[divan::bench(args = [1_000, 10_000, 100_000])]
fn churn_with_waiting(bencher: Bencher, waiting: usize) {
    const ENDS: usize = 10_000;
    let full = || {
        let mut cluster = Cluster::new(1_000).asking(150_000 + waiting, |_, _| {});
        while cluster.asked - cluster.running.len() < waiting {
            cluster.submit(500);
            cluster.settle();
        }
        cluster
    };
    bencher.counter(ItemsCount::new(ENDS)).with_inputs(full).bench_local_refs(|cluster| {
        let before = cluster.scheduler.totals().placements;
        for _ in 0..ENDS {
            cluster.end_one();
            cluster.submit(1);
            cluster.settle();
        }
        assert!(cluster.scheduler.totals().placements - before > ENDS as u64 / 2);
    });
}

/// One queue fills the cluster, and another takes a tenth of it back. Victims end as soon as they are chosen.
#[divan::bench(args = [500, 5_000])]
fn preemption(bencher: Bencher, nodes: usize) {
    let borrowed = || {
        let mut cluster = Cluster::new(nodes).with_tree(&[2]).asking(nodes * 12, |_, shape| {
            *shape = Shape { resources: size(4_000, 8, 0), ..Shape::default() };
        });
        for (number, ask) in cluster.asks.iter_mut().enumerate() {
            ask.tenant.as_mut().unwrap().queue = cluster.leaves[usize::from(number < nodes)].clone();
        }
        cluster.submit(nodes * 11);
        cluster.settle();
        assert!(cluster.running.len() < nodes * 11, "the cluster is full");
        cluster
    };
    bencher.counter(ItemsCount::new(nodes)).with_inputs(borrowed).bench_local_refs(|cluster| {
        let goal = cluster.running.len() + nodes;
        cluster.submit(nodes);
        cluster.settle();
        while cluster.running.len() < goal {
            cluster.now = cluster.scheduler.next_wakeup().expect("the guarantee is restored").max(cluster.now);
            cluster.settle();
        }
    });
}

/// A rebuild of the ledger from running containers, in groups of ten that each have their own anti-affinity.
#[divan::bench(args = [5_000, 50_000])]
fn rebuild_with_anti_affinity(bencher: Bencher, count: usize) {
    let empty = || Cluster::new(5_000).asking(count, |_, _| {});
    bencher.counter(ItemsCount::new(count)).with_inputs(empty).bench_local_refs(
        |Cluster { scheduler, asks, .. }| {
            for (number, mut ask) in asks.drain(..).enumerate() {
                ask.labels = [group_label(number * 10)].into_iter().collect();
                let anti_affinity = vec![fellows(number * 10, "hostname")];
                ask.shape = scheduler.shape(Shape { anti_affinity, ..Shape::clone(&ask.shape) });
                scheduler.observe(ask, &format!("node-{}", number % 5_000).into(), START);
            }
            assert_eq!(scheduler.ledger().containers().count(), count);
        },
    );
}

/// This many users share a full queue evenly, and all want more: one container ends, and its user gets the next.
#[divan::bench(args = [100, 1_000])]
fn users_at_their_limit(bencher: Bencher, users: usize) {
    const ENDS: usize = 1_000;
    let full = || {
        let mut cluster = Cluster::new(5_000).asking(users * 40, |_, shape| {
            *shape = Shape { resources: size(1_000, 1, 0), ..Shape::default() };
        });
        let names: Vec<Text> = (0..users).map(|user| format!("user-{user}").into()).collect();
        cluster.asks.iter_mut().zip(names.iter().cycle()).for_each(|(ask, name)| ask.namespace = name.clone());
        let (weights, step) = Default::default();
        let user_limit = Some(UserLimit { minimum_share: 0.0, factor: None, label: None, weights, step });
        let max = Limits { named: vec![(Resource::CPU, Limit::Amount(users as u128 * 5_000))], others: None };
        cluster.scheduler.set_queue(&"default".into(), Some(QueueSpec { user_limit, max, ..QueueSpec::default() }));
        cluster.submit(users * 40);
        cluster.settle();
        cluster
    };
    bencher.counter(ItemsCount::new(ENDS)).with_inputs(full).bench_local_refs(|cluster| {
        for _ in 0..ENDS {
            cluster.end_one();
            cluster.settle();
        }
        assert_eq!(cluster.running.len(), users * 5);
    });
}

/// Small nodes join a cluster where asks of this many shapes wait for a large one.
#[divan::bench(args = [1_000, 10_000])]
fn nodes_join_with_shapes_waiting(bencher: Bencher, shapes: usize) {
    const JOINS: usize = 100;
    let waiting = || {
        let mut cluster = Cluster::new(1_000).asking(shapes, |number, shape| {
            *shape = Shape { resources: size(50_000 + number as u128, 1, 0), ..Shape::default() };
        });
        cluster.submit(shapes);
        cluster.settle();
        cluster
    };
    bencher.counter(ItemsCount::new(JOINS)).with_inputs(waiting).bench_local_refs(|cluster| {
        for number in 0..JOINS {
            let spec = NodeSpec { capacity: size(4_000, 16, 0), ..NodeSpec::default() };
            cluster.scheduler.set_node(&format!("new-{number}").into(), Some(spec));
            cluster.settle();
        }
        assert!(cluster.running.len() < shapes / 2);
    });
}

fn place(bencher: Bencher, count: usize, cluster: impl Fn() -> Cluster) {
    bencher.counter(ItemsCount::new(count)).with_inputs(cluster).bench_local_refs(|cluster| {
        cluster.submit(count);
        cluster.settle();
        assert_eq!(cluster.running.len(), count);
    });
}

struct Cluster {
    scheduler: Scheduler,
    random: SmallRng,
    now: Time,
    leaves: Vec<Text>,
    /// Last first.
    asks: Vec<Ask>,
    asked: usize,
    running: Vec<ContainerId>,
}

impl Cluster {
    /// Five kinds of node in three zones. A tenth have GPUs and a taint.
    fn new(nodes: usize) -> Self {
        let (mut scheduler, mut random) = (Scheduler::new(Settings::default()), SmallRng::seed_from_u64(1));
        let (hostname, zone, zones) = (Text::from("hostname"), Text::from("zone"), ["a", "b", "c"].map(Text::from));
        for number in 0..nodes {
            let (cpu, memory, gpus) = match random.random_range(0..10) {
                0 => (96, 768, 8),
                _ => *[(16, 64, 0), (32, 128, 0), (64, 128, 0), (48, 384, 0)].choose(&mut random).unwrap(),
            };
            let mut capacity = size(cpu * 1000, memory, gpus);
            capacity.set(Resource::PODS, 110);
            let name = Text::from(format!("node-{number}"));
            let labels = [(hostname.clone(), name.clone()), (zone.clone(), zones[number % 3].clone())];
            let taints = (gpus > 0).then(|| Taint { key: "gpu".into(), value: "".into(), effect: Effect::NoSchedule });
            let (labels, taints) = (labels.into_iter().collect(), taints.into_iter().collect());
            scheduler.set_node(&name, Some(NodeSpec { capacity, labels, taints, ..NodeSpec::default() }));
        }
        scheduler.set_queue(&"default".into(), Some(QueueSpec::default()));
        let leaves = vec!["default".into()];
        Self { scheduler, random, now: START, leaves, asks: Vec::new(), asked: 0, running: Vec::new() }
    }

    /// A tree with this many children at each level.
    fn with_tree(mut self, fan_outs: &[u32]) -> Self {
        let mut parents: Vec<Option<Text>> = vec![None];
        for &fan_out in fan_outs {
            let children = parents.iter().flat_map(|parent| (0..fan_out).map(move |child| (parent, child)));
            let children = children.map(|(parent, child)| {
                let name = Text::from(format!("{}{child}", parent.as_deref().unwrap_or("q")));
                let guaranteed = Limits { named: Vec::new(), others: Some(WHOLE / fan_out) };
                let max = Limits { named: vec![(GPU, Limit::Share(WHOLE / 10 * 9))], others: None };
                self.scheduler.set_queue(
                    &name,
                    Some(QueueSpec { parent: parent.clone(), guaranteed, max, ..QueueSpec::default() }),
                );
                Some(name)
            });
            parents = children.collect();
        }
        self.leaves = parents.into_iter().flatten().collect();
        self
    }

    /// Prepares asks of twenty sizes. A fifth of the applications are tied to a zone, and one in fifty needs a GPU.
    fn asking(mut self, count: usize, adjust: impl Fn(usize, &mut Shape)) -> Self {
        let applications = (0..APPLICATIONS).map(|number| {
            let cpu = *[100, 250, 500, 1_000, 4_000].choose(&mut self.random).unwrap();
            let memory = *[1, 2, 4, 8].choose(&mut self.random).unwrap();
            let mut shape = Shape { resources: size(cpu, memory, u128::from(number % 50 == 1)), ..Shape::default() };
            if number % 50 == 1 {
                shape.tolerations.push(Toleration { key: Some("gpu".into()), value: Test::Exists, effect: None });
            } else if number % 5 == 0 {
                let zone = ["a", "b", "c"][number % 3];
                shape.node_affinity.push(NodeAffinity::of(Selector::of([("zone".into(), zone.into())])));
            }
            (Text::from(format!("application-{number}")), shape)
        });
        let (applications, namespace): (Vec<_>, Text) = (applications.collect(), "batch".into());
        let groups: Vec<Labels> =
            (0..=count / 100).map(|group| [group_label(group * 100)].into_iter().collect()).collect();
        for number in (0..count).rev() {
            let (application, mut shape) = applications[number % APPLICATIONS].clone();
            adjust(number, &mut shape);
            let queue = self.leaves[number % APPLICATIONS % self.leaves.len()].clone();
            self.asks.push(Ask {
                shape: self.scheduler.shape(shape),
                namespace: namespace.clone(),
                labels: groups[number / 100].clone(),
                tenant: Some(Tenant { queue, application, started: false, driver: false, gang: None }),
                priority: 0,
                arrival: Arrival { time: START, sequence: number as u64 },
                preempts_since: Some(START),
                kind: Kind::Container,
            });
        }
        self.settle();
        self
    }

    fn submit(&mut self, count: usize) {
        for ask in self.asks.drain(self.asks.len() - count..).rev() {
            self.scheduler.ask(ask, self.now);
        }
        self.asked += count;
    }

    fn end_one(&mut self) {
        let ended = self.running.swap_remove(self.random.random_range(..self.running.len()));
        self.scheduler.release(ended);
        self.now = self.now + Duration::from_millis(5);
    }

    fn settle(&mut self) {
        let mut has_more = true;
        while has_more {
            has_more = self.scheduler.schedule(self.now, 128);
            while let Some(decision) = self.scheduler.poll_decision() {
                match decision {
                    Decision::Allocated(id) => self.running.push(id),
                    Decision::Evict { victim, .. } => {
                        self.scheduler.release(victim);
                        has_more = true;
                    }
                    _ => {}
                }
            }
        }
    }
}

/// With one place for a pod.
fn size(millicores: u128, gibibytes: u128, gpus: u128) -> Resources {
    [(Resource::CPU, millicores), (Resource::MEMORY, gibibytes << 30), (Resource::PODS, 1), (GPU, gpus)]
        .into_iter()
        .collect()
}

fn group_label(number: usize) -> (Text, Text) {
    ("group".into(), (number / 100).to_string().into())
}

fn fellows(number: usize, topology_key: &str) -> PodTerm {
    let pods = PodSelector {
        labels: Selector::of([group_label(number)]),
        namespaces: vec!["batch".into()],
        namespace_selector: None,
    };
    PodTerm { pods, topology_key: topology_key.into() }
}
