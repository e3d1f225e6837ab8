//! From YARN's queues to Queue objects: one for each queue in each partition that it may use.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use tallyard_crds::{
    keys,
    quantity::Quantity,
    queue::{Ordering, Queue, QueueSpec, QueueState, UserLimit},
};

use super::{
    Arguments,
    capacity::{self, Capacity, Limits, Portion, Sizes},
    names,
    report::Report,
    settings::{Setting, Settings},
    tree::{ROOT, YarnQueue},
};

/// Annotation on an imported Queue: its path in YARN.
const YARN_QUEUE: &str = "tallyard.dev/yarn-queue";
const LABELS: &str = "accessible-node-labels";
/// The value of the partition label on nodes that had no label in YARN.
const DEFAULT_PARTITION: &str = "default";
/// The largest count or factor that the API takes.
const MOST: f64 = 1_000_000.0;
const JAVA_INT_MAX: f64 = i32::MAX as f64;

struct Translator<'a> {
    settings: &'a Settings,
    arguments: &'a Arguments,
    report: &'a mut Report,
    preempts: bool,
    partition: Option<&'a str>,
    drafts: Vec<Draft<'a>>,
}

/// A queue that has no name yet.
struct Draft<'a> {
    path: &'a str,
    partition: Option<&'a str>,
    /// Its position among the drafts.
    parent: Option<usize>,
    spec: QueueSpec,
}

/// What a queue hands down to its children.
struct Above<'a> {
    draft: Option<usize>,
    sizes: &'a Sizes,
    /// The nearest `disable_preemption`. In YARN a child may turn it off again, so only leaves are marked.
    is_protected: bool,
}

pub fn translate(
    root: &YarnQueue,
    settings: &Settings,
    arguments: &Arguments,
    report: &mut Report,
) -> Result<Vec<Queue>> {
    let preempts = is_true(settings.site("yarn.resourcemanager.scheduler.monitor.enable"))?.unwrap_or(false);
    let preempts = preempts || arguments.preemption;
    let mut translator = Translator { settings, arguments, report, preempts, partition: None, drafts: Vec::new() };
    translator.report_on_the_cluster()?;

    let is_protected = is_true(settings.of(ROOT, "disable_preemption"))?.unwrap_or(false);
    let labels = if arguments.partition_label.is_some() { partitions(root, settings)? } else { BTreeSet::new() };
    for partition in std::iter::once(None).chain(labels.into_iter().map(Some)) {
        translator.partition = partition;
        let sizes = arguments.cluster_size.clone().filter(|_| partition.is_none()).unwrap_or_default();
        for key in ["capacity", "maximum-capacity"] {
            if translator
                .in_partition(ROOT, key)
                .is_some_and(|stated| !matches!(stated.value.parse(), Ok(100.0 | -1.0)))
            {
                translator.report.dropped(&translator.partition_key(key), ROOT, "the top queues share all the nodes");
            }
        }
        translator.children(root, &Above { draft: None, sizes: &sizes, is_protected })?;
    }
    Ok(translator.name())
}

impl<'a> Translator<'a> {
    fn report_on_the_cluster(&mut self) -> Result<()> {
        let (settings, report) = (self.settings, &mut *self.report);
        // One rule of dealing covers both modes.
        is_true(settings.global("legacy-queue-mode.enabled"))?;
        if !settings.global("resource-calculator").is_some_and(|class| class.value.contains("Dominant")) {
            report.changed("resource-calculator", "", "YARN counted memory alone, and Tallyard counts every resource");
        }
        if self.preempts {
            report.changed(
                "preemption",
                "",
                "queues are brought up to their guarantees, and spare room is not rebalanced",
            );
        } else {
            let reason = "the files do not set yarn.resourcemanager.scheduler.monitor.enable, so no queue is \
                          preemptible; add yarn-site.xml or pass --preemption to change that";
            report.add("preemption is off".into(), "", reason);
        }
        if self.running_applications(ROOT)?.is_some() {
            self.report.dropped("max-parallel-apps", ROOT, "only queues have such a limit, and the cluster has none");
        }
        Ok(())
    }

    fn children(&mut self, parent: &'a YarnQueue, above: &Above) -> Result<()> {
        let children = parent.children.iter().filter(|child| self.is_in_partition(child)).collect_vec();
        let capacities: Vec<_> = children.iter().map(|child| self.guarantee(&child.path)).try_collect()?;
        let deal = capacity::deal(&capacities, above.sizes);
        for remark in &deal.remarks {
            self.report.changed(&self.partition_key("capacity"), &parent.path, remark);
        }
        for (child, Portion { guaranteed, sizes, weight }) in children.into_iter().zip(deal.portions) {
            let path = &child.path;
            let is_protected = is_true(self.settings.of(path, "disable_preemption"))?.unwrap_or(above.is_protected);
            let is_top = above.draft.is_none();
            let partition = self.partition.unwrap_or(DEFAULT_PARTITION);
            let label = self.arguments.partition_label.clone().filter(|_| is_top);
            let is_stopped = self.is_stopped(path)? || (is_top && self.is_stopped(ROOT)?);
            let mut spec = QueueSpec {
                parent: None,
                guaranteed,
                max: self.max(path)?,
                weight,
                ordering: Ordering::Fifo,
                user_limit: None,
                max_running_applications: self.running_applications(path)?,
                max_driver_percent: None,
                namespace_selector: None,
                node_selector: label.map(|key| (key, partition.to_owned())).into_iter().collect(),
                preemptible: true,
                state: if is_stopped { QueueState::Stopped } else { QueueState::Open },
            };
            if spec.max_running_applications.is_some() && self.partition.is_some() {
                self.report.changed("max-parallel-apps", path, "applications are counted in each partition apart");
            }
            if child.children.is_empty() {
                spec.ordering = self.ordering(path)?;
                spec.user_limit = self.user_limit(path)?;
                spec.max_driver_percent = self.driver_percent(path)?;
                spec.preemptible = self.preempts && !is_protected;
            }
            self.drafts.push(Draft { path, partition: self.partition, parent: above.draft, spec });
            self.children(child, &Above { draft: Some(self.drafts.len() - 1), sizes: &sizes, is_protected })?;
        }
        Ok(())
    }

    /// Whether any leaf here or below may use the partition. A queue that lists no labels has its parent's.
    fn is_in_partition(&self, queue: &YarnQueue) -> bool {
        let Some(partition) = self.partition else { return true };
        let lineage = std::iter::successors(Some(&*queue.path), |path| Some(path.rsplit_once('.')?.0));
        let listing = lineage.take_while(|&path| path != ROOT).find(|path| self.settings.has(path, LABELS));
        let lists = |listed: &Setting| listed.list().any(|label| label == "*" || label == partition);
        listing.is_none_or(|path| self.settings.of(path, LABELS).is_some_and(lists))
            && (queue.children.is_empty() || queue.children.iter().any(|child| self.is_in_partition(child)))
    }

    fn partition_key(&self, key: &str) -> String {
        self.partition.map_or_else(|| key.into(), |label| format!("{LABELS}.{label}.{key}"))
    }

    fn in_partition(&self, path: &str, key: &str) -> Option<&'a Setting> {
        self.settings.of(path, &self.partition_key(key))
    }

    fn capacity(&mut self, path: &str, key: &str) -> Result<Option<Capacity>> {
        let is_set = |stated: &&Setting| key == "capacity" || stated.value.parse() != Ok(-1.0);
        let Some(stated) = self.in_partition(path, key).filter(is_set) else { return Ok(None) };
        let mut capacity = stated.parse(Capacity::parse)?;
        for resource in capacity.remove_unknown() {
            let reason = "Kubernetes has no such resource; add it under its device plugin's name";
            self.report.dropped(&format!("{resource} in {key}"), path, reason);
        }
        if stated.value.contains("gpu") && !stated.value.contains(".com/gpu") {
            self.report.changed(key, path, "GPUs are taken to be nvidia.com/gpu");
        }
        Ok(Some(capacity))
    }

    fn guarantee(&mut self, path: &str) -> Result<Capacity> {
        let stated = self.capacity(path, "capacity")?;
        if stated.is_none() && self.partition.is_none() {
            self.report.add("no capacity is set".into(), path, "as in YARN, such a queue gets only what others leave");
        }
        Ok(stated.unwrap_or_default())
    }

    fn max(&mut self, path: &str) -> Result<Limits> {
        let max = self.capacity(path, "maximum-capacity")?.unwrap_or_default();
        if max.has_weight() {
            self.report.dropped("a weight in maximum-capacity", path, "a max is a quantity or a percentage");
        }
        Ok(max.as_max())
    }

    fn is_stopped(&self, path: &str) -> Result<bool> {
        let Some(state) = self.settings.of(path, "state") else { return Ok(false) };
        state.parse(|text| match text.to_uppercase().as_str() {
            "RUNNING" => Ok(false),
            "STOPPED" | "DRAINING" => Ok(true),
            _ => bail!("expected RUNNING or STOPPED"),
        })
    }

    /// A queue's own setting, or else the one for all queues.
    fn own_or_global(&self, path: &str, key: &str) -> Option<&'a Setting> {
        self.settings.of(path, key).or(self.settings.global(key))
    }

    fn running_applications(&self, path: &str) -> Result<Option<u32>> {
        let Some(stated) = self.own_or_global(path, "max-parallel-apps") else { return Ok(None) };
        Ok(stated.limit(0.0..=JAVA_INT_MAX)?.filter(|&count| count <= MOST).map(|count| count as u32))
    }

    fn ordering(&mut self, path: &str) -> Result<Ordering> {
        let policy = self.settings.of(path, "ordering-policy").map(|policy| policy.value.to_lowercase());
        Ok(match policy.as_deref() {
            None | Some("fifo") => Ordering::Fifo,
            Some("fair") => {
                let reason = "pod priority comes first, then the smallest dominant share, not the least memory";
                self.report.changed("ordering-policy fair", path, reason);
                Ordering::Fair
            }
            Some(other) => {
                self.report.changed(&format!("ordering-policy {other}"), path, "it becomes Fifo");
                Ordering::Fifo
            }
        })
    }

    fn driver_percent(&mut self, path: &str) -> Result<Option<f64>> {
        const KEY: &str = "maximum-am-resource-percent";
        let stated = self.in_partition(path, KEY).or(self.own_or_global(path, KEY));
        let fraction = stated.map_or(Ok(0.1), |stated| stated.number(0.0..=100.0))?;
        if fraction >= 1.0 {
            return Ok(None);
        }
        let reason = "it limits driver pods, to that part of all that the queue can reach (YARN's default is 0.1)";
        self.report.changed(KEY, "", reason);
        Ok(Some((fraction * 1e6).round() / 1e4))
    }

    fn user_limit(&mut self, path: &str) -> Result<Option<UserLimit>> {
        let settings = self.settings;
        let minimum = self.own_or_global(path, "minimum-user-limit-percent");
        let minimum_percent = minimum.map_or(Ok(100.0), |stated| stated.number(0.0..=100.0))?;
        let factor = self.own_or_global(path, "user-limit-factor");
        let factor = factor.map_or(Ok(Some(1.0)), |stated| stated.limit(0.0..=JAVA_INT_MAX))?;
        let factor = factor.filter(|&factor| factor <= MOST);

        let mut weights = BTreeMap::new();
        for queue in path.match_indices('.').map(|(end, _)| &path[..end]).chain([path]) {
            for user in settings.between(queue, "user-settings.", ".weight") {
                if let Some(weight) = settings.of(queue, &format!("user-settings.{user}.weight")) {
                    weights.insert(user.to_owned(), weight.number(0.0..=MOST)?.max(0.001));
                }
            }
        }
        let mut step = BTreeMap::new();
        for (key, resource, unit) in [("mb", "memory", 1 << 20), ("vcores", "cpu", 1000)] {
            let name = format!("yarn.scheduler.minimum-allocation-{key}");
            if let Some(stated) = settings.site(&name) {
                step.insert(resource.into(), Quantity::of(resource, stated.number(0.0..=JAVA_INT_MAX)? as u128 * unit));
                self.report.changed(&name, "", "it rounds user limits, and no longer the size of containers");
            }
        }

        const SETTINGS: &str = "minimum-user-limit-percent, user-limit-factor and user-settings";
        if self.arguments.no_user_limits {
            self.report.dropped(SETTINGS, "", "--no-user-limits was given");
            return Ok(None);
        }
        if factor.is_none() && minimum_percent == 100.0 && weights.is_empty() {
            return Ok(None);
        }
        let label = self.arguments.user_label.clone();
        let reason = match &label {
            Some(label) => format!("a user is now the value of the pod label {label}"),
            None => "a user is now a namespace; see --user-label".into(),
        };
        self.report.changed(SETTINGS, "", &reason);
        if factor.is_some_and(|factor| factor <= 1.0) {
            let reason = "as in YARN, one user cannot borrow beyond the queue's guarantee; see --no-user-limits";
            self.report.add("user-limit-factor is at most 1".into(), path, reason);
        }
        Ok(Some(UserLimit { minimum_percent, factor, label, weights, step }))
    }

    fn name(self) -> Vec<Queue> {
        let paths = self.drafts.iter().map(|draft| (&draft.path[ROOT.len() + 1..], draft.partition));
        let names = names::assign(&paths.collect_vec());
        if !names.iter().any(|name| name == keys::DEFAULT_QUEUE) {
            let reason = "the controller makes one, with no guarantee and no max, for work that names no queue";
            self.report.add("there is no queue named default".into(), "", reason);
        }
        let queues = self.drafts.into_iter().zip(&names).map(|(draft, name)| {
            if name != names::last_part(draft.path) {
                self.report.add("renamed".into(), &format!("{} to {name}", draft.path), "work must use the new names");
            }
            let parent = draft.parent.map(|parent| names[parent].clone());
            let mut queue = Queue::new(name, QueueSpec { parent, ..draft.spec });
            queue.metadata.annotations = Some([(YARN_QUEUE.into(), draft.path.into())].into());
            queue
        });
        queues.collect()
    }
}

/// The node labels that any queue lists or has a capacity in.
fn partitions<'a>(root: &YarnQueue, settings: &'a Settings) -> Result<BTreeSet<&'a str>> {
    let mut labels = BTreeSet::new();
    for queue in root.all() {
        labels.extend(settings.of(&queue.path, LABELS).into_iter().flat_map(Setting::list));
        labels.extend(settings.between(&queue.path, &format!("{LABELS}."), ".capacity"));
    }
    labels.remove("*");
    for &label in &labels {
        let is_usable = names::is_label_value(label) && label != DEFAULT_PARTITION;
        ensure!(is_usable, "the YARN label {label:?} cannot be the value of --partition-label on a node; rename it");
    }
    Ok(labels)
}

fn is_true(setting: Option<&Setting>) -> Result<Option<bool>> {
    setting.map(Setting::is_true).transpose()
}
