//! Queue objects, and the namespace labels that name a default queue.

use std::collections::BTreeMap;

use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::json;
use tallyard_crds::{
    keys,
    quantity::{self, QuantityOrShare},
    queue::{self, Ordering, QueueState, QueueStatus},
};
use tallyard_scheduler::{
    Labels, Limit, Limits, MAX_DEPTH, QueueFault, QueueSpec, Resource, Resources, Text, UserLimit,
};

use crate::{
    Names, Plan, Reconciler,
    api::{self, Kind, Strings},
    outbox::{Lane, Subject},
    status::{self, Published},
};

/// A DNS name, a slash and 63 characters.
const LONGEST_RESOURCE_NAME: usize = 317;

#[derive(Default)]
pub(crate) struct Queues {
    objects: FxHashMap<Text, Queue>,
    /// The queue that each namespace's label names.
    defaults: FxHashMap<Text, Text>,
}

struct Queue {
    published: Published,
    parent: Option<String>,
    node_selector: Strings,
    error: Option<String>,
}

impl Queues {
    pub fn names(&self) -> impl Iterator<Item = &Text> {
        self.objects.keys().sorted()
    }

    pub fn default_for(&self, namespace: &str, names: &mut Names) -> Text {
        self.defaults.get(namespace).cloned().unwrap_or_else(|| names.text(keys::DEFAULT_QUEUE))
    }

    /// The node selectors of a queue and those above it.
    pub fn partition(&self, name: &str) -> Strings {
        let lineage = std::iter::successors(self.objects.get(name), |queue| self.objects.get(queue.parent.as_deref()?));
        lineage.take(MAX_DEPTH).flat_map(|queue| queue.node_selector.clone()).collect()
    }

    pub fn error(&self, name: &str) -> Option<&str> {
        self.objects.get(name)?.error.as_deref()
    }
}

impl Reconciler {
    pub(crate) fn see_queue(&mut self, name: &Text, object: Option<api::Queue>) {
        let old = self.queues.objects.remove(name);
        let mut spec = None;
        if let Some(object) = object {
            let status = object.status.0.as_ref().ok().map(|status| (status, &status.conditions[..]));
            let published = Published::new(&mut self.names, Kind::Queue, &object.metadata, status);
            let read = object.spec.0.as_ref().map_err(String::clone).and_then(|spec| queue_spec(&mut self.names, spec));
            let (parent, node_selector) =
                object.spec.0.map(|spec| (spec.parent, spec.node_selector)).unwrap_or_default();
            let error = read.as_ref().err().cloned();
            spec = Some(read.unwrap_or_else(|_| QueueSpec {
                parent: parent.as_deref().map(Text::from),
                preemptible: false,
                invalid: true,
                ..QueueSpec::default()
            }));
            self.queues.objects.insert(name.clone(), Queue { published, parent, node_selector, error });
        }
        self.scheduler.set_queue(name, spec);
        self.outbox.want(Subject::Queue(name.clone()), Lane::Status);
        let position = |queue: Option<&Queue>| {
            queue.map(|queue| (queue.parent.clone(), queue.node_selector.clone())).unwrap_or_default()
        };
        if position(old.as_ref()) != position(self.queues.objects.get(name)) {
            self.refresh_requests_in(None);
        }
    }

    pub(crate) fn see_namespace(&mut self, name: &Text, labels: Option<Labels>) {
        let default =
            labels.as_ref().and_then(|labels| labels.get(keys::QUEUE)).filter(|queue| !queue.is_empty()).cloned();
        self.scheduler.set_namespace(name, labels);
        let old = match default.clone() {
            Some(default) => self.queues.defaults.insert(name.clone(), default),
            None => self.queues.defaults.remove(name),
        };
        if old != default {
            self.refresh_requests_in(Some(name));
            let inside = self.waiting.pods().filter(|&uid| self.pods[uid].facts.namespace == *name);
            inside.for_each(|uid| self.agenda.add(Subject::Pod(uid)));
        }
    }

    pub(crate) fn plan_queue(&self, name: &Text) -> Option<Plan> {
        let Some(object) = self.queues.objects.get(name) else {
            let is_wanted = self.settings.creates_default_queue && **name == *keys::DEFAULT_QUEUE;
            return is_wanted.then(|| status::create(Kind::Queue, "", name, json!({})));
        };
        let (queue, names) = (self.scheduler.ledger().queue(name)?, &self.names);
        let counts_pods = queue.cap(Resource::PODS).is_some() || queue.guaranteed.get(Resource::PODS) > 0;
        let figure = |resources: &Resources| {
            status::usage(if counts_pods { names.quantities(resources.iter()) } else { names.sizes(resources) })
        };
        let (usage, max) = (&queue.usage, queue.max.iter().map(|cap| (cap.resource, cap.amount)));
        let mut summary = status::summary(
            names,
            &[
                ("used", &usage.used),
                ("guaranteed", &queue.guaranteed),
                ("reserved", &usage.reserved),
                ("releasing", &usage.releasing),
                ("pending", &usage.pending),
            ],
        );
        summary.extend((!queue.max.is_empty()).then(|| ("max".into(), names.summary(max.clone()))));

        let parent = object.parent.as_deref().unwrap_or_default();
        let (reason, message) = match queue.fault {
            None if queue.spec.stopped => {
                ("Stopped", "applications that have started finish, and no new one starts".into())
            }
            None => ("Open", String::new()),
            Some(QueueFault::Invalid | QueueFault::NotFound) => {
                ("InvalidSpec", object.error.clone().unwrap_or_default())
            }
            Some(QueueFault::ParentNotFound) => ("ParentNotFound", format!("its parent {parent} does not exist")),
            Some(QueueFault::Cycle) => ("Cycle", format!("its parent {parent} is also below it")),
            Some(QueueFault::TooDeep) => {
                ("TooDeep", format!("it is more than {MAX_DEPTH} levels deep, or below a cycle"))
            }
            Some(QueueFault::Ancestor) => ("ParentNotReady", format!("its parent {parent} is not ready")),
        };
        let ready = object.published.condition("Ready", queue.fault.is_none(), reason, &message, self.now);
        let scaled = queue.scaled_down.iter().map(|&resource| names.name_of(resource)).sorted().join(", ");
        let fits = if scaled.is_empty() {
            object.published.condition("GuaranteeFits", true, "Fits", "", self.now)
        } else {
            let whole = if parent.is_empty() { "its nodes have".into() } else { format!("{parent} is guaranteed") };
            let message =
                format!("it and its siblings state more {scaled} than {whole}, so their guarantees are scaled down");
            object.published.condition("GuaranteeFits", false, "ScaledDown", &message, self.now)
        };
        let is_too_deep = queue.fault == Some(QueueFault::TooDeep);
        let depth = if is_too_deep { MAX_DEPTH + 1 } else { queue.path.split('/').count() };
        object.published.plan(&QueueStatus {
            depth: depth as u32,
            guaranteed: names.quantities(queue.guaranteed.iter()),
            max: names.quantities(max),
            used: figure(&usage.used),
            reserved: figure(&usage.reserved),
            releasing: figure(&usage.releasing),
            pending: figure(&usage.pending),
            summary,
            conditions: vec![ready, fits],
        })
    }
}

/// A Queue's spec as the scheduler takes it. The error names the field.
pub fn queue_spec(names: &mut Names, spec: &queue::QueueSpec) -> Result<QueueSpec, String> {
    let within = |field: &'static str| move |error: String| format!("spec.{field}: {error}");
    let user_limit = spec.user_limit.as_ref().map(|limit| -> Result<UserLimit, String> {
        Ok(UserLimit {
            minimum_share: limit.minimum_percent / 100.0,
            factor: limit.factor,
            label: limit.label.as_deref().map(|label| names.text(label)),
            weights: limit.weights.iter().map(|(user, &weight)| (names.text(user), weight)).collect(),
            step: names.read("", &limit.step)?,
        })
    });
    let user_limit = user_limit.transpose().map_err(within("userLimit.step"))?;
    let namespaces = spec.namespace_selector.as_ref().map(|selector| names.checked_selector(selector));
    Ok(QueueSpec {
        parent: spec.parent.as_deref().map(|parent| names.text(parent)),
        guaranteed: limits(names, &spec.guaranteed).map_err(within("guaranteed"))?,
        max: limits(names, &spec.max).map_err(within("max"))?,
        weight: spec.weight,
        fair: spec.ordering == Ordering::Fair,
        user_limit,
        max_running_applications: spec.max_running_applications,
        max_driver_share: spec.max_driver_percent.map(|percent| percent / 100.0),
        namespace_selector: namespaces.transpose().map_err(within("namespaceSelector"))?.unwrap_or_default(),
        node_selector: names.having(&spec.node_selector),
        preemptible: spec.preemptible,
        stopped: spec.state == QueueState::Stopped,
        invalid: false,
    })
}

fn limits(names: &mut Names, stated: &BTreeMap<String, QuantityOrShare>) -> Result<Limits, String> {
    const { assert!(quantity::WHOLE == tallyard_scheduler::WHOLE) };
    let mut limits = Limits::default();
    for (name, limit) in stated {
        match (name.as_str(), limit.limit(name).map_err(|error| format!("{name}: {error}"))?) {
            ("*", quantity::Limit::Share(parts)) => limits.others = Some(parts),
            ("*", _) => return Err(format!("\"*\" takes a share such as 40%, not {}", limit.0)),
            _ if !is_resource_name(name) => return Err(not_a_resource(name)),
            (_, quantity::Limit::Share(parts)) => limits.named.push((names.resource(name), Limit::Share(parts))),
            (_, quantity::Limit::Amount(amount)) => limits.named.push((names.resource(name), Limit::Amount(amount))),
        }
    }
    Ok(limits)
}

/// A limit on a misspelt resource would limit nothing.
pub(crate) fn is_resource_name(name: &str) -> bool {
    matches!(name, "cpu" | "memory" | "ephemeral-storage" | "pods")
        || (name.starts_with("hugepages-") && name.len() <= 63)
        || (name.contains('/') && name.len() <= LONGEST_RESOURCE_NAME)
}

pub(crate) fn not_a_resource(name: &str) -> String {
    format!("{name:?} is not a resource, such as cpu, memory, ephemeral-storage, pods or nvidia.com/gpu")
}
