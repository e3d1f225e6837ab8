//! What would help. A proposal is a remedy together with the edit that tries it.

use itertools::Itertools;
use k8s_openapi::api::core::v1::{Taint, Toleration};
use serde::Serialize;
use serde_json::{Value, json};
use tallyard_crds::{keys, node::NodeState, quantity::is_bytes};
use tallyard_reconciler::{
    Survey,
    api::{Kind, Object, Uid, pod::Pod},
};

use super::{
    Explanation,
    case::Case,
    sections::some_of,
    subject::Subject,
    trial::{Edit, Outcome},
};
use crate::{
    amounts::{Amounts, counted, span},
    queues,
    snapshot::Snapshot,
    target::TargetKind,
};

const HOSTNAME: &str = "kubernetes.io/hostname";

#[derive(Default, Serialize)]
pub struct Remedy {
    pub advice: String,
    pub commands: Vec<String>,
    /// None if it was not tried.
    pub trial: Option<Outcome>,
}

pub struct Proposal {
    pub remedy: Remedy,
    /// None if it cannot be tried.
    pub edit: Option<Edit>,
    worth: Worth,
}

/// When a proposal is worth telling.
enum Worth {
    /// It lifts a bar that is known to stand, even if another stands behind it.
    Always,
    UnlessItFails,
    /// It is a guess. The function words it, given the nodes that it led to.
    IfItWorks(Wording),
}

type Wording = Box<dyn FnOnce(&[String]) -> (String, Vec<String>) + Send>;

impl Remedy {
    fn new(advice: impl Into<String>, commands: impl IntoIterator<Item = String>) -> Self {
        Self { advice: advice.into(), commands: commands.into_iter().collect(), trial: None }
    }
}

impl Proposal {
    pub fn into_remedy(mut self) -> Option<Remedy> {
        match (self.worth, &self.remedy.trial) {
            (Worth::IfItWorks(word), Some(Outcome::Starts { nodes })) => {
                (self.remedy.advice, self.remedy.commands) = word(nodes)
            }
            (Worth::IfItWorks(_), _) | (Worth::UnlessItFails, Some(Outcome::Waits { .. })) => return None,
            _ => {}
        }
        Some(self.remedy)
    }

    fn guess(edit: Edit, word: impl FnOnce(&[String]) -> (String, Vec<String>) + Send + 'static) -> Self {
        Self { remedy: Remedy::default(), edit: Some(edit), worth: Worth::IfItWorks(Box::new(word)) }
    }
}

pub fn start_the_controller() -> Remedy {
    let command = "kubectl get pods -A -l app.kubernetes.io/name=tallyard";
    Remedy::new("Find out why the controller is not running.", [command.into()])
}

/// The advice that follows from the reason alone.
pub fn for_reason(snapshot: &Snapshot, explanation: &Explanation, subject: &Subject) -> Option<Remedy> {
    let (namespace, is_request) = (subject.namespace, subject.kind == TargetKind::Request);
    let get = |kinds: &str| [format!("kubectl -n {namespace} get {kinds}")];
    Some(match explanation.reason.as_deref()? {
        reason @ ("QueueNotFound" | "QueueNotALeaf" | "NamespaceNotAllowed" | "QueueNotReady") => {
            let own = explanation.queue.as_deref().and_then(|path| path.rsplit('/').next());
            let rows = queues::tree(snapshot);
            let top = rows.iter().position(|row| reason == "QueueNotALeaf" && Some(row.name.as_str()) == own);
            let below = top.map_or(&rows[..], |top| &rows[top + 1..]).iter();
            let below = below.take_while(|row| top.is_none_or(|top| row.depth > rows[top].depth));
            let open = below.filter(|row| row.is_leaf && row.state == "Open" && Some(row.name.as_str()) != own);
            let open = open.map(|row| row.name.clone()).collect_vec();
            let field = if is_request { "spec.queue".into() } else { format!("the label {}", keys::QUEUE) };
            let others = if open.is_empty() { String::new() } else { format!(" Open queues: {}.", some_of(&open)) };
            let fix = if reason == "QueueNotFound" { "create" } else { "change" };
            let advice = format!("Name another queue in {field}, or have an administrator {fix} this one.{others}");
            Remedy::new(advice, ["kubectl tallyard queues".into()])
        }
        "GangIncomplete" => Remedy::new(
            "Create the missing pods, or lower the gang's minimum. A quota or a Job's parallelism may hold them back.",
            get("resourcequotas,jobs"),
        ),
        "InvalidSpec" => Remedy::new("Correct the spec.", [format!("kubectl -n {namespace} edit {}", subject.title())]),
        "PodRefused" => Remedy::new(
            "Change the request so that the API server takes its pods, or have the rule that refuses them changed.",
            get("resourcequotas,limitranges"),
        ),
        "VolumeNotReady" => Remedy::new("See to its claims.", get("persistentvolumeclaims")),
        "SchedulingGated" => Remedy::new("Whoever set its spec.schedulingGates has to remove them.", []),
        "InvalidLabel" => Remedy::new("Correct the label.", []),
        "Unsupported" => Remedy::new("Create it again without that, or for another scheduler.", []),
        "BindingRefused" => Remedy::new("Have an administrator look at the admission rule that refuses it.", []),
        _ => return None,
    })
}

impl Case<'_> {
    pub fn proposals(&self, survey: &Survey, explanation: &Explanation) -> Vec<Proposal> {
        let mut all = Vec::from_iter(self.resume(explanation));
        all.extend(self.ask_for_less(survey, explanation).filter(|_| !self.is_increase));
        all.extend(self.raise_max(explanation));
        all.extend(self.lift_queue_rule(survey, explanation));
        let is_about_nodes = match explanation.reason.as_deref() {
            Some(reason) => ["Unschedulable", "NoRoom"].contains(&reason),
            None => !self.snapshot.forbidden.contains_key(&Kind::Node),
        };
        all.extend(self.go_first(explanation).filter(|_| !self.is_increase));
        if is_about_nodes && !self.is_increase {
            all.extend(
                [self.backfill(survey), self.open_nodes(), self.tolerate(), self.go_anywhere()].into_iter().flatten(),
            );
            all.extend(self.add_nodes(survey, explanation));
        }
        all
    }

    fn resume(&self, explanation: &Explanation) -> Option<Proposal> {
        let is_paused = self.snapshot.brakes().any(|brake| crate::brake::is_paused(&brake.data, "placement"));
        (is_paused || explanation.reason.as_deref() == Some("Paused")).then(|| Proposal {
            remedy: Remedy::new("Resume placement.", ["kubectl tallyard resume placement".into()]),
            edit: Some(in_place(|object| {
                if let Object::Brake(brake) = object {
                    brake.data.remove("placement");
                }
            })),
            worth: Worth::Always,
        })
    }

    /// The largest size that a node has free and the queues have left, if that is at least a tenth of the ask.
    fn ask_for_less(&self, survey: &Survey, explanation: &Explanation) -> Option<Proposal> {
        let (size, together) = (&explanation.size, explanation.together as u128);
        let mut allowed = size.clone();
        for queue in &self.lineage {
            let excess = self.excess(queue, &Amounts::default());
            allowed = allowed
                .map(|name, amount| amount.min(size.get(name).saturating_sub(excess.get(name).div_ceil(together))));
        }
        let part = |less: &Amounts| size.iter().map(|(name, whole)| less.get(name) * 1000 / whole).min().unwrap_or(0);
        let is_blind = self.snapshot.forbidden.contains_key(&Kind::Node);
        let eligible = survey.reconciler().scheduler().eligible_nodes(self.ask).into_iter();
        let reserved = explanation.reservations.iter().map(|reserved| reserved.node.as_str());
        let names = eligible.filter(|node| node.reservations.is_empty()).map(|node| &*node.name).chain(reserved);
        let rooms = names.filter_map(|name| self.node(name)).map(|node| node.free());
        let fitting = rooms.map(|free| allowed.map(|name, amount| amount.min(free.get(name))));
        // For a gang, the smallest of as many nodes as it has members.
        let best =
            fitting.sorted_by_cached_key(|less| std::cmp::Reverse(part(less))).take(explanation.together).next_back();
        let less = best.or(is_blind.then_some(allowed))?;
        let less = less
            .map(|name, amount| if is_bytes(name) && amount < size.get(name) { amount >> 20 << 20 } else { amount });
        let cut = size.beyond(&less);
        let first = Amounts::of(&self.lead.spec.containers.first()?.resources.requests);
        if cut.is_empty() || part(&less) < 100 || cut.iter().any(|(name, amount)| amount >= first.get(name)) {
            return None;
        }
        let stated = cut.map(|name, amount| first.get(name) - amount).quantities();
        let words = stated.iter().map(|(name, quantity)| format!("{name}={quantity}")).join(",");
        let meta = &self.lead.metadata;
        let owner = |pod: &Pod| pod.metadata.controller().map(|owner| owner.uid.clone());
        let resizes = cut.get("cpu") + cut.get("memory") > 0
            && self.snapshot.pods().any(|pod| crate::resize::is_running(pod) && owner(pod) == owner(self.lead));
        let warning = match (resizes, cut.get("memory")) {
            (false, _) => "",
            (true, 0) => " The request's running containers are resized too.",
            (true, _) => " The request's running containers shrink too, and may be OOM-killed.",
        };
        let remedy = match meta.labels.get(keys::REQUEST).filter(|_| meta.controller().is_some()) {
            Some(request) => Remedy::new(
                format!("Ask for {words}, if that is enough.{warning}"),
                [patch_command(&format!("-n {} patch creq {request}", meta.namespace), &json!({"resources": stated}))],
            ),
            None => Remedy::new(format!("Create it again with requests of {words}, if that is enough."), []),
        };
        let edit = self.on_its_pods(move |pod| {
            pod.spec.containers.iter_mut().take(1).for_each(|first| first.resources.requests.extend(stated.clone()))
        });
        Some(Proposal { remedy, edit: Some(edit), worth: Worth::UnlessItFails })
    }

    /// Far enough for those ahead too, since they would take the room first.
    fn raise_max(&self, explanation: &Explanation) -> Option<Proposal> {
        let is_barred = |queue: &queues::Row| !self.excess(queue, &Amounts::default()).is_empty();
        if !self.lineage.iter().any(is_barred) && explanation.reason.as_deref() != Some("QueueFull") {
            return None;
        }
        let (mut patches, mut words) = (Vec::new(), Vec::new());
        for queue in &self.lineage {
            let Some(Object::Queue(object)) = self.snapshot.get(Kind::Queue, "", &queue.name) else { continue };
            let stated = &object.spec.0.as_ref().ok()?.max;
            let is_own = |name: &str| stated.contains_key(name) || stated.contains_key("*");
            let excess = self.excess(queue, &self.wanted_ahead);
            let raised = excess.map(|name, excess| match queue.max.get(name) + excess {
                _ if !is_own(name) => 0,
                amount if is_bytes(name) => amount.next_multiple_of(1 << 20),
                amount => amount,
            });
            if !raised.is_empty() {
                words.push(format!("of queue {} to {raised}", queue.name));
                patches.push((queue.name.clone(), json!({"max": raised})));
            }
        }
        let least = if explanation.unseen_pending.is_empty() { "" } else { ", or more if others are ahead" };
        (!patches.is_empty()).then(|| patch_queues(format!("Raise the max {}{least}.", words.join(", and ")), patches))
    }

    fn lift_queue_rule(&self, survey: &Survey, explanation: &Explanation) -> Option<Proposal> {
        let name = &self.blamed_queue(explanation)?.name;
        let queue = survey.reconciler().scheduler().ledger().queue(name)?;
        let (advice, patch) = match explanation.reason.as_deref()? {
            "QueueStopped" => (format!("Open queue {name}."), json!({"state": "Open"})),
            "ApplicationLimit" => {
                let running = queue.usage.running_applications.max(queue.spec.max_running_applications?) as usize;
                let most = running + explanation.ahead.as_ref().map_or(0, Vec::len) + 1;
                (
                    format!("Let queue {name} run {}.", counted(most, "application")),
                    json!({"maxRunningApplications": most}),
                )
            }
            "DriverLimit" => {
                (format!("Raise or lift the limit on drivers in queue {name}."), json!({"maxDriverPercent": null}))
            }
            "UserLimit" => {
                (format!("Raise or lift the limit on each user of queue {name}."), json!({"userLimit": null}))
            }
            _ => return None,
        };
        Some(patch_queues(advice, vec![(name.clone(), patch)]))
    }

    fn go_first(&self, explanation: &Explanation) -> Option<Proposal> {
        let highest = explanation.ahead.as_ref()?.iter().map(|one| one.priority).max()?;
        let edit = self.on_its_pods(move |pod| pod.spec.priority = highest.saturating_add(1));
        let advice = format!("Use a PriorityClass above {highest}, to go before those ahead of it.");
        Some(Proposal::guess(edit, move |_| (advice, Vec::new())))
    }

    /// The longest deadline that ends before some other ask's reservation can start.
    fn backfill(&self, survey: &Survey) -> Option<Proposal> {
        let scheduler = survey.reconciler().scheduler();
        let needed = scheduler.ledger()[self.ask].size();
        let open = scheduler.eligible_nodes(self.ask).into_iter().filter(|node| needed.fits_in(&node.free));
        let start =
            open.filter(|node| !node.reservations.is_empty()).filter_map(|node| scheduler.room_by(node)).max()?;
        let grace = self.lead.spec.termination_grace_period_seconds.unwrap_or(30).unsigned_abs();
        // In whole minutes, with at least one to spare for acting on the advice.
        let minutes = start.since(self.now).as_secs().saturating_sub(grace + 60) / 60;
        let edit = self.on_its_pods(move |pod| pod.spec.active_deadline_seconds = Some(60 * minutes));
        let advice = format!(
            "If it ends within {}, say so with activeDeadlineSeconds. It may then use a node reserved for later.",
            span(60 * minutes)
        );
        (minutes > 0).then(|| Proposal::guess(edit, move |_| (advice, Vec::new())))
    }

    fn open_nodes(&self) -> Option<Proposal> {
        let is_draining = |node: &&tallyard_reconciler::api::LedgerNode| {
            node.spec.0.as_ref().is_ok_and(|spec| spec.state == NodeState::Draining)
        };
        let draining = self.snapshot.nodes().filter(is_draining).map(|node| node.metadata.name.clone()).collect_vec();
        let cordoned = self.snapshot.core_nodes().filter(|node| node.spec.unschedulable);
        let cordoned = cordoned.map(|node| node.metadata.name.clone()).collect_vec();
        let edit = in_place(|object| match object {
            Object::Node(node) => {
                node.spec.unschedulable = false;
                node.spec.taints.retain(|taint| taint.key != "node.kubernetes.io/unschedulable");
            }
            Object::LedgerNode(node) => node.spec.0.iter_mut().for_each(|spec| spec.state = NodeState::Active),
            _ => {}
        });
        (!draining.is_empty() || !cordoned.is_empty()).then(|| {
            Proposal::guess(edit, move |nodes| {
                let commands = [("kubectl tallyard drain --undo", draining), ("kubectl uncordon", cordoned)];
                let commands = commands.into_iter().filter_map(|(command, closed)| {
                    let names = nodes.iter().filter(|node| closed.contains(node)).join(" ");
                    (!names.is_empty()).then(|| format!("{command} {names}"))
                });
                ("Return a cordoned or draining node to service.".into(), commands.collect())
            })
        })
    }

    /// Kubernetes' own taints mark nodes that are unwell or are not for work, so those are never proposed.
    fn tolerate(&self) -> Option<Proposal> {
        let is_chosen = |taint: &&Taint| taint.effect != "PreferNoSchedule" && !taint.key.contains("kubernetes.io/");
        let taints = self.snapshot.core_nodes().flat_map(|node| {
            node.spec.taints.iter().filter(is_chosen).map(|taint| (node.metadata.name.clone(), taint.key.clone()))
        });
        let taints = taints.collect_vec();
        let tolerations = taints.iter().map(|(_, key)| key).unique().map(|key| Toleration {
            key: Some(key.clone()),
            operator: Some("Exists".into()),
            ..Toleration::default()
        });
        let tolerations = tolerations.collect_vec();
        let edit = self.on_its_pods(move |pod| pod.spec.tolerations.extend(tolerations.clone()));
        (!taints.is_empty()).then(|| {
            Proposal::guess(edit, move |nodes| {
                let keys =
                    taints.iter().filter(|(node, _)| nodes.contains(node)).map(|(_, key)| key).unique().join(", ");
                (format!("Tolerate the taint {keys}, if those nodes are meant for such work."), Vec::new())
            })
        })
    }

    fn go_anywhere(&self) -> Option<Proposal> {
        let spec = &self.lead.spec;
        let has_affinity = spec.affinity.as_ref().is_some_and(|affinity| affinity.node_affinity.is_some());
        let edit = self.on_its_pods(|pod| {
            pod.spec.node_selector.clear();
            pod.spec.affinity.iter_mut().for_each(|affinity| affinity.node_affinity = None);
        });
        let selector = spec.node_selector.iter().map(|(key, value)| format!("{key}={value}")).join(",");
        let what = [
            (!selector.is_empty()).then(|| format!("nodeSelector ({selector})")),
            has_affinity.then(|| "node affinity".into()),
        ];
        let what = what.into_iter().flatten().join(" and ");
        (!what.is_empty()).then(|| Proposal::guess(edit, move |_| (format!("Do without its {what}."), Vec::new())))
    }

    fn add_nodes(&self, survey: &Survey, explanation: &Explanation) -> Option<Proposal> {
        let (scheduler, size, count) = (survey.reconciler().scheduler(), &explanation.size, explanation.together);
        let needed = scheduler.ledger()[self.ask].size();
        let eligible = scheduler.eligible_nodes(self.ask).into_iter();
        let model = eligible.filter(|node| needed.fits_in(&node.spec.capacity)).map(|node| node.name.to_string()).min();
        let scaler = match explanation.reason.as_deref() {
            Some("Unschedulable") => " An autoscaler sees that it is Unschedulable.",
            _ => "",
        };
        let nodes = if count == 1 { "a node".into() } else { format!("up to {count} nodes") };
        let Some(model) = model else {
            let advice = format!("Add {nodes} that it may use, with {size} free.{scaler}");
            return Some(Proposal { remedy: Remedy::new(advice, []), edit: None, worth: Worth::Always });
        };
        let remedy = Remedy::new(format!("Add {nodes} like {model}.{scaler}"), []);
        let edit = Box::new(move |object: Object, objects: &mut Vec<Object>| {
            for number in (1..=count).take_while(|_| object.meta().name == model) {
                let (mut copy, name) = (object.clone(), format!("new-node-{number}"));
                let meta = match &mut copy {
                    Object::Node(node) => &mut node.metadata,
                    Object::LedgerNode(node) => &mut node.metadata,
                    _ => break,
                };
                meta.labels.insert(HOSTNAME.into(), name.clone());
                (meta.name, meta.uid) = (name, Uid::from_u128(number as u128));
                objects.push(copy);
            }
            objects.push(object);
        });
        Some(Proposal { remedy, edit: Some(edit), worth: Worth::Always })
    }

    fn on_its_pods(&self, change: impl Fn(&mut Pod) + Send + Sync + 'static) -> Edit {
        let fellows = self.fellows.clone();
        in_place(move |object| match object {
            Object::Pod(pod) if fellows.contains(&pod.metadata.uid) && pod.spec.node_name.is_empty() => change(pod),
            _ => {}
        })
    }
}

fn in_place(change: impl Fn(&mut Object) + Send + Sync + 'static) -> Edit {
    Box::new(move |mut object, objects| {
        change(&mut object);
        objects.push(object);
    })
}

/// What is tried is the very patch that the command sends.
fn patch_queues(advice: String, patches: Vec<(String, Value)>) -> Proposal {
    let commands = patches.iter().map(|(name, patch)| patch_command(&format!("patch tq {name}"), patch));
    let remedy = Remedy::new(advice, commands);
    let edit = in_place(move |object| {
        let Object::Queue(queue) = object else { return };
        for (_, patch) in patches.iter().filter(|(name, _)| *name == queue.metadata.name) {
            let mut spec = json!(queue.spec.0.as_ref().ok());
            for (field, value) in patch.as_object().into_iter().flatten() {
                match value.as_object() {
                    Some(entries) => entries.iter().for_each(|(key, entry)| spec[field][key] = entry.clone()),
                    None => spec[field] = value.clone(),
                }
            }
            queue.spec.0 = serde_json::from_value(spec).map_err(|error| error.to_string());
        }
    });
    Proposal { remedy, edit: Some(edit), worth: Worth::Always }
}

/// The API server has checked every name in it, so none needs quoting.
fn patch_command(words: &str, spec: &Value) -> String {
    format!("kubectl {words} --type merge -p '{}'", json!({"spec": spec}))
}
