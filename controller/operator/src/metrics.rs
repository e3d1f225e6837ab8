//! Prometheus metrics. Label values come only from what an administrator makes: queues and the nodes' resources.

use std::{
    sync::{Mutex, atomic::AtomicU64},
    time::Duration,
};

use prometheus_client::{
    encoding::text::encode,
    metrics::{
        counter::Counter,
        family::Family,
        gauge::Gauge,
        histogram::{Histogram, exponential_buckets},
    },
    registry::{Metric, Registry},
};
use tallyard_reconciler::{Measure, Reconciler};
use tallyard_scheduler::{Life, Resource, Time};

const GAUGES_INTERVAL: Duration = Duration::from_secs(2);

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    registry: Mutex<Registry>,
    leader: Gauge,
    queue_resources: Family<Labels<3>, Gauge<f64, AtomicU64>>,
    reservations: Gauge,
    overdue_releases: Gauge,
    waited: Family<Labels<1>, Histogram, fn() -> Histogram>,
    released: Histogram,
    assumed_releases: Counter,
    /// Placements, rejected proposals, handoffs, preemptions and rollbacks.
    totals: [Counter; 5],
    api_errors: Family<Labels<2>, Counter>,
    /// When the gauges were last set, and for which state of the scheduler.
    gauged: Mutex<(Time, u64, Vec<String>)>,
}

impl Default for Metrics {
    fn default() -> Self {
        fn add<M: Metric + Clone>(registry: &mut Registry, name: &str, help: &str, metric: M) -> M {
            registry.register(name, help, metric.clone());
            metric
        }
        let seconds: fn() -> Histogram = || Histogram::new(exponential_buckets(0.25, 4.0, 10));
        let mut registry = Registry::with_prefix("tallyard");
        let all = &mut registry;
        Self {
            leader: add(all, "leader", "1 while this replica places", Gauge::default()),
            queue_resources: add(
                all,
                "queue_resources",
                "A queue's figures, in cores, bytes or devices",
                Family::default(),
            ),
            reservations: add(all, "reservations", "Asks that hold a reservation", Gauge::default()),
            overdue_releases: add(
                all,
                "overdue_releases",
                "Pods that should have ended and are still charged",
                Gauge::default(),
            ),
            waited: add(
                all,
                "wait_seconds",
                "From a pod's creation to its placement",
                Family::new_with_constructor(seconds),
            ),
            released: add(all, "release_seconds", "From a pod's deletion to the kubelet's confirmation", seconds()),
            assumed_releases: add(all, "assumed_releases", "Releases without the kubelet's word", Counter::default()),
            totals: [
                ("placements", "Containers placed"),
                ("rejected_proposals", "Proposals that commit refused"),
                ("handoffs", "Reservations that ended in a start on another node"),
                ("preemptions", "Pods chosen for eviction"),
                ("rollbacks", "Increases that were not confirmed in time"),
            ]
            .map(|(name, help)| add(all, name, help, Counter::default())),
            api_errors: add(all, "api_errors", "Calls that failed. Code 0 is no answer", Family::default()),
            gauged: Mutex::default(),
            registry: Mutex::new(registry),
        }
    }
}

impl Metrics {
    pub fn text(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.registry.lock().expect("a panic ends the process")).expect("a String takes any text");
        text
    }

    pub fn count_api_error(&self, action: &str, code: u16) {
        self.api_errors.get_or_create(&[("action", action.into()), ("code", code.to_string())]).inc();
    }

    pub fn follow(&self, reconciler: &mut Reconciler, now: Time) {
        while let Some(measure) = reconciler.poll_measure() {
            match measure {
                Measure::Waited { queue, time } => {
                    self.waited.get_or_create(&[("queue", queue.to_string())]).observe(time.as_secs_f64())
                }
                Measure::Released(time) => self.released.observe(time.as_secs_f64()),
                Measure::AssumedRelease => drop(self.assumed_releases.inc()),
            }
        }
        self.leader.set(reconciler.is_active().into());
        let totals = reconciler.scheduler().totals();
        let totals =
            [totals.placements, totals.refused_proposals, totals.handoffs, totals.preemptions, totals.rollbacks];
        self.totals.iter().zip(totals).for_each(|(counter, total)| _ = counter.inc_by(total - counter.get()));

        let (gauged, epoch, queues) = &mut *self.gauged.lock().expect("a panic ends the process");
        if reconciler.is_active() && *epoch != reconciler.scheduler().epoch() && now >= *gauged + GAUGES_INTERVAL {
            (*gauged, *epoch) = (now, reconciler.scheduler().epoch());
            self.set_gauges(reconciler, queues);
        }
    }

    fn set_gauges(&self, reconciler: &Reconciler, known_queues: &mut Vec<String>) {
        // Held, so that no scrape sees the gauges half set.
        let _registry = self.registry.lock();
        let ledger = reconciler.scheduler().ledger();
        self.reservations.set(ledger.reservations().count() as i64);
        let releasing =
            ledger.nodes().filter(|(_, node)| !node.releasing.is_empty()).flat_map(|(_, node)| &node.allocations);
        self.overdue_releases.set(releasing.filter(|&&id| ledger[id].life() == Some(Life::Overdue)).count() as i64);

        let queues = ledger.queues().map(|(_, queue)| queue).filter(|queue| queue.present);
        for gone in known_queues.drain(..).filter(|name| ledger.queue(name).is_none_or(|queue| !queue.present)) {
            self.waited.remove(&[("queue", gone)]);
        }
        self.queue_resources.clear();
        for queue in queues {
            known_queues.push(queue.name.to_string());
            let usage = &queue.usage;
            for (resource, _) in queue.capacity.iter() {
                let figures = [
                    ("used", &usage.used),
                    ("reserved", &usage.reserved),
                    ("releasing", &usage.releasing),
                    ("pending", &usage.pending),
                    ("guaranteed", &queue.guaranteed),
                ];
                let figures = figures.into_iter().map(|(figure, amounts)| (figure, amounts.get(resource)));
                let name = reconciler.names().name_of(resource);
                for (figure, amount) in figures.chain(queue.cap(resource).map(|cap| ("max", cap.amount))) {
                    let labels =
                        [("queue", queue.name.to_string()), ("resource", name.into()), ("figure", figure.into())];
                    self.queue_resources
                        .get_or_create(&labels)
                        .set(amount as f64 / if resource == Resource::CPU { 1000.0 } else { 1.0 });
                }
            }
        }
    }
}
