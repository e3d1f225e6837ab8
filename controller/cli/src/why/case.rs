//! The facts around one waiting ask. Totals come from the published status, which a tenant may read too, and the pods
//! behind them from the survey, which has only those that the user may read.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;
use tallyard_crds::keys;
use tallyard_reconciler::{
    Survey,
    api::{Kind, Object, Uid, pod::Pod},
    rounded,
};
use tallyard_scheduler::{Container, ContainerId, Kind as AskKind, Life, Lifetime, Time};

use super::{
    Ahead, Explanation, Holder, HolderState, Limit, Reserved, Rival,
    subject::{Subject, reason_of},
};
use crate::{amounts::Amounts, nodes, queues, snapshot::Snapshot};

/// The reasons of asks that no release can help. They hold up no one behind them.
const STUCK: [&str; 7] = [
    "QueueNotFound",
    "QueueNotReady",
    "QueueNotALeaf",
    "NamespaceNotAllowed",
    "QueueStopped",
    "LargerThanQueueMax",
    "GangIncomplete",
];
const HOPELESS: &str = "waiting for other work to end will not help";

pub struct Case<'a> {
    pub snapshot: &'a Snapshot,
    pub now: Time,
    pub lead: &'a Pod,
    pub ask: ContainerId,
    pub is_increase: bool,
    /// The subject's waiting pods, and the rest of the lead's gang.
    pub fellows: BTreeSet<Uid>,
    /// Of all that must start together.
    pub need: Amounts,
    /// Its queue, and those above it. Empty if its queue is not known.
    pub lineage: Vec<queues::Row>,
    /// What it has reserved, which its queues count as used.
    reserved: Amounts,
    /// What those ahead would add to its queues.
    pub wanted_ahead: Amounts,
}

impl<'a> Case<'a> {
    /// None if no pod of the subject is an ask, as when its volume is not ready.
    pub fn gather(
        snapshot: &'a Snapshot,
        survey: &Survey,
        subject: &Subject<'a>,
        explanation: &mut Explanation,
        now: Time,
    ) -> Option<Self> {
        let (scheduler, names) = (survey.reconciler().scheduler(), survey.reconciler().names());
        let ledger = scheduler.ledger();
        let asks = subject.waiting.iter().filter_map(|&pod| Some((pod, survey.ask_of(pod.metadata.uid)?)));
        let (lead, ask) = asks.min_by_key(|&(pod, ask)| (!pod.spec.node_name.is_empty(), ledger[ask].ask.arrival))?;
        let container = &ledger[ask];
        let gang_of = |one: &Container| Some((one.ask.namespace.clone(), one.ask.tenant.as_ref()?.gang.clone()?));
        let gang = gang_of(container);
        let members = ledger.containers().filter(|(_, other)| gang.is_some() && gang_of(other) == gang);
        let (placed, unplaced): (Vec<_>, Vec<_>) = members.partition(|(_, member)| member.allocation().is_some());
        let missing = gang.map_or(1, |(_, gang)| (gang.minimum as usize).saturating_sub(placed.len()));
        let others = unplaced.iter().filter(|&&(id, _)| id != ask).map(|&(_, other)| other).take(missing.max(1) - 1);
        let starting =
            std::iter::once(container).chain(others).map(|one| Amounts::named(names, one.size())).collect_vec();

        let mut case = Self {
            snapshot,
            now,
            lead,
            ask,
            is_increase: !lead.spec.node_name.is_empty(),
            fellows: (unplaced.iter().filter_map(|&(id, _)| Some(survey.pod_of(id)?.0)))
                .chain(subject.waiting.iter().map(|pod| pod.metadata.uid))
                .collect(),
            need: starting.iter().fold(Amounts::default(), Amounts::plus),
            lineage: Vec::new(),
            reserved: Amounts::default(),
            wanted_ahead: Amounts::default(),
        };
        (explanation.pod, explanation.is_increase) = (Some(lead.metadata.name.clone()), case.is_increase);
        (explanation.size, explanation.together) = (starting[0].without_pods(), starting.len());
        if explanation.reason.as_deref().is_none_or(|reason| reason != "PodRefused" && reason != "InvalidSpec") {
            let (reason, message) = reason_of(lead).unzip();
            (explanation.reason, explanation.message) =
                (reason.or(explanation.reason.take()), message.or(explanation.message.take()));
        }
        let reserving_queue = case.note_reservations(survey, explanation);
        case.note_queues(survey, reserving_queue, explanation);
        case.note_holders(survey, explanation);
        case.note_largest_node(explanation);
        Some(case)
    }

    /// By how much the ask, with `others`, would pass a queue's max.
    pub fn excess(&self, queue: &queues::Row, others: &Amounts) -> Amounts {
        self.need.map(|resource, need| {
            let used = queue.used.get(resource).saturating_sub(self.reserved.get(resource)) + others.get(resource);
            queue.max.0.get(resource).map_or(0, |&max| (used + need).saturating_sub(max))
        })
    }

    /// The queue whose rule the controller's message speaks of.
    pub fn blamed_queue(&self, explanation: &Explanation) -> Option<&queues::Row> {
        let mut words = explanation.message.as_deref()?.split(' ').skip_while(|&word| word != "queue");
        let name = words.nth(1)?;
        self.lineage.iter().find(|queue| queue.name == name)
    }

    pub fn node(&self, name: &str) -> Option<nodes::Row> {
        let Object::LedgerNode(node) = self.snapshot.get(Kind::LedgerNode, "", name)? else { return None };
        Some(nodes::Row::of(node))
    }

    fn note_largest_node(&self, explanation: &mut Explanation) {
        let capacities = self.snapshot.nodes().flat_map(|node| &node.status.0).map(|status| &status.capacity);
        for (resource, amount) in explanation.size.iter() {
            let each = capacities.clone().map(|all| all.get(resource).and_then(|one| one.amount(resource).ok()));
            explanation.notes.extend(each.max().filter(|&most| most < Some(amount)).map(|most| match most {
                Some(most) => format!("No node has more than {resource}={}.", rounded(resource, most)),
                None => format!("No node has any {resource}."),
            }));
        }
    }

    /// Returns the queue that they are charged to.
    fn note_reservations(&mut self, survey: &Survey, explanation: &mut Explanation) -> Option<&'a str> {
        let (scheduler, mut queue, mut bounds) = (survey.reconciler().scheduler(), None, Vec::new());
        for reservation in self.snapshot.reservations() {
            let Ok(spec) = &reservation.spec.0 else { continue };
            let Some(pod) = spec.ask.uid.parse().ok().filter(|uid| self.fellows.contains(uid)) else { continue };
            let status = reservation.status.0.clone().unwrap_or_default();
            queue = Some(spec.queue.as_str());
            // Of a request's several reservations, only those of the asks in `need` are taken out of `used`.
            if pod == self.lead.metadata.uid || explanation.together > 1 {
                self.reserved = Amounts::of(&spec.resources).plus(&self.reserved);
                let ask = survey.ask_of(pod).filter(|&ask| scheduler.ledger()[ask].reservation().is_some());
                bounds.push(ask.zip(scheduler.ledger().node(&spec.node_name)).and_then(|(ask, node)| {
                    let clashing = scheduler.clashing_with(ask, node).into_iter().map(|other| scheduler.ends_by(other));
                    clashing.chain([scheduler.room_by(node)]).collect::<Option<Vec<_>>>()?.into_iter().max()
                }));
            }
            if explanation.reservations.iter().all(|known| known.node != spec.node_name) {
                explanation.reservations.push(Reserved {
                    node: spec.node_name.clone(),
                    lacks: Amounts::of(&status.waiting_for),
                    age_seconds: self.now.since(reservation.metadata.created()).as_secs(),
                    handed_off_from: status.handed_off_from,
                });
            }
        }
        let bound = bounds.into_iter().collect::<Option<Vec<_>>>().and_then(|bounds| bounds.into_iter().max());
        let bound = bound.filter(|&bound| bound > self.now && !self.snapshot.forbidden.contains_key(&Kind::Pod));
        // An increase gains nothing from the end of its own pod, which the bound may count on.
        let bound = bound.filter(|_| !self.is_increase);
        explanation.room_within_seconds = bound.map(|bound| bound.since(self.now).as_secs() + 1);
        queue
    }

    fn note_queues(&mut self, survey: &Survey, reserving_queue: Option<&str>, explanation: &mut Explanation) {
        let (ledger, names) = (survey.reconciler().scheduler().ledger(), survey.reconciler().names());
        let Some(leaf) = ledger[self.ask].queue() else { return };
        let meta = &self.lead.metadata;
        let is_known = meta.labels.contains_key(keys::QUEUE)
            || self.is_increase
            || self.snapshot.get(Kind::Namespace, "", &meta.namespace).is_some()
            || reserving_queue == Some(&ledger[leaf].name);
        if !is_known {
            return explanation.notes.push("Its queue is its namespace's, and you may not read which that is.".into());
        }
        explanation.queue = Some(ledger[leaf].path.to_string());
        let rows = queues::tree(self.snapshot);
        let row = |name: &str| rows.iter().find(|row| row.name == name).cloned();
        self.lineage = ledger.lineage(leaf).filter_map(|(_, queue)| row(&queue.name)).collect();
        for (level, queue) in self.lineage.iter().enumerate() {
            let excess = self.excess(queue, &Amounts::default());
            let drawn_on = queue.guaranteed.iter().filter(|&(resource, _)| explanation.size.get(resource) > 0);
            let fullest = drawn_on.max_by_key(|&(resource, amount)| queue.used.get(resource) * 1_000_000 / amount);
            let fullest = fullest.map(|(resource, _)| resource);
            for (resource, _) in self.need.iter() {
                // A max that is only inherited is shown at the queue that sets it.
                let above = self.lineage.get(level + 1).and_then(|parent| parent.max.0.get(resource));
                let max = queue.max.0.get(resource).filter(|&max| Some(max) != above).copied();
                let (guaranteed, over_by) = (queue.guaranteed.get(resource), max.map_or(0, |_| excess.get(resource)));
                let shown = |amount: u128| (amount > 0).then(|| rounded(resource, amount));
                let matters = resource != "pods" && (max.is_some() || (level == 0 && Some(resource) == fullest));
                explanation.limits.extend((matters || over_by > 0).then(|| Limit {
                    queue: queue.name.clone(),
                    resource: resource.into(),
                    used: rounded(resource, queue.used.get(resource)),
                    guaranteed: shown(guaranteed),
                    max: max.map(|max| rounded(resource, max)),
                    over_by: shown(over_by),
                }));
            }
        }
        let Some(own) = self.lineage.first().filter(|_| !is_stuck(self.lead)) else { return };
        if self.snapshot.forbidden.contains_key(&Kind::Pod) {
            explanation.unseen_pending = own.pending.beyond(&Amounts::named(names, &ledger[leaf].usage.pending));
        }
        // Under a max, only the queues below it compete.
        let capped = self.lineage.iter().find(|queue| !self.excess(queue, &Amounts::default()).is_empty());
        let is_below_the_cap = |row: &queues::Row| {
            let mut above = ledger.queue_id(&row.name).into_iter().flat_map(|id| ledger.lineage(id));
            capped.is_none_or(|capped| above.any(|(_, queue)| *queue.name == capped.name))
        };
        let rivals = rows.iter().filter(|row| row.is_leaf && row.name != own.name && row.state == "Open");
        let rivals = rivals.filter(|row| row.pending.overlaps(&explanation.size) && is_below_the_cap(row)).map(|row| {
            let mut drawn_on = row.guaranteed.iter().filter(|&(resource, _)| row.pending.get(resource) > 0).peekable();
            let is_under_guarantee =
                drawn_on.peek().is_some() && drawn_on.all(|(resource, amount)| row.used.get(resource) < amount);
            Rival { queue: row.name.clone(), pending: row.pending.clone(), is_under_guarantee }
        });
        explanation.rivals = rivals.collect();
        explanation.ahead = Some(self.find_those_ahead(survey));
    }

    fn find_those_ahead(&mut self, survey: &Survey) -> Vec<Ahead> {
        let (scheduler, names) = (survey.reconciler().scheduler(), survey.reconciler().names());
        let (mut ahead, mut positions, mut stuck) = (Vec::<Ahead>::new(), BTreeMap::new(), BTreeSet::new());
        // A backlog has no pod, so it goes by the name of the pods of its request, which come before it.
        let mut requests = BTreeMap::new();
        for id in scheduler.ahead_of(self.ask) {
            let other = &scheduler.ledger()[id];
            let Some(tenant) = &other.ask.tenant else { continue };
            let origin = (other.ask.namespace.clone(), tenant.application.clone(), other.ask.arrival.time);
            let pod = survey.pod_of(id).and_then(|(_, namespace, name)| self.snapshot.pod(namespace, name));
            let name = match pod {
                Some(pod) => super::waiting::title_of(pod),
                None => requests.get(&origin).cloned().unwrap_or_else(|| "a request with no pods yet".into()),
            };
            requests.insert(origin, name.clone());
            let key = (other.ask.namespace.to_string(), name);
            if pod.map_or(stuck.contains(&key), |pod| is_stuck(pod) || self.fellows.contains(&pod.metadata.uid)) {
                stuck.insert(key);
                continue;
            }
            let count = if let AskKind::Backlog { count, .. } = other.ask.kind { count } else { 1 };
            let size = Amounts::named(names, other.size());
            let is_charged = self.snapshot.reservations().flat_map(|one| &one.spec.0).any(|spec| {
                pod.is_some_and(|pod| spec.ask.pod == pod.metadata.name && spec.ask.uid.parse() == Ok(pod.metadata.uid))
            });
            if !is_charged {
                self.wanted_ahead = size.map(|_, amount| amount * u128::from(count)).plus(&self.wanted_ahead);
            }
            let position = *positions.entry(key).or_insert_with_key(|(namespace, name)| {
                let (size, priority) = (size.without_pods(), other.ask.priority);
                ahead.push(Ahead { namespace: namespace.clone(), name: name.clone(), count: 0, size, priority });
                ahead.len() - 1
            });
            ahead[position].count += count;
        }
        ahead
    }

    fn note_holders(&self, survey: &Survey, explanation: &mut Explanation) {
        let (scheduler, names) = (survey.reconciler().scheduler(), survey.reconciler().names());
        let ledger = scheduler.ledger();
        let holds = |id: ContainerId, wanted: &Amounts| Amounts::named(names, ledger[id].size()).overlaps(wanted);
        let (mut holders, mut unseen) = (Vec::new(), Amounts::default());
        for Reserved { node: name, lacks, .. } in &explanation.reservations {
            let node = ledger.node(name);
            let clashing = node.map(|node| scheduler.clashing_with(self.ask, node)).unwrap_or_default();
            for &id in node.into_iter().flat_map(|node| &node.allocations) {
                let is_movable =
                    ledger[id].ask.shape.lifetime != Lifetime::Daemon && id != scheduler.subject_of(self.ask);
                if clashing.contains(&id) || (is_movable && holds(id, lacks)) {
                    holders.extend(self.holder(survey, id, clashing.contains(&id)));
                }
            }
            let seen = node.map(|node| Amounts::named(names, &node.allocated)).unwrap_or_default();
            let allocated = self.node(name).unwrap_or_default().allocated;
            unseen = lacks.map(|resource, _| allocated.beyond(&seen).get(resource)).plus(&unseen);
        }
        let reason = explanation.reason.as_deref().unwrap_or_default();
        let full = self.lineage.iter().rev().find(|queue| !self.excess(queue, &Amounts::default()).is_empty());
        let barring = self.blamed_queue(explanation).or(full);
        let barring =
            barring.filter(|_| explanation.reservations.is_empty() && !is_stuck(self.lead) && reason != "Paused");
        // Under a max that grows with the cluster, the reason is `Unschedulable` even for an ask that is larger than it.
        let is_outgrown = |queue: &queues::Row| queue.max.0.iter().any(|(name, &max)| self.need.get(name) > max);
        let barring = barring.filter(|_| !self.lineage.iter().any(is_outgrown));
        if let Some((row, queue)) = barring.and_then(|row| Some((row, ledger.queue_id(&row.name)?))) {
            let excess = self.excess(row, &self.wanted_ahead);
            let wanted = if excess.is_empty() { &self.need } else { &excess };
            let user_label = ledger[queue].spec.user_limit.as_ref().and_then(|limit| limit.label.as_ref());
            let user = |one: &Container| {
                user_label.and_then(|key| one.ask.labels.get(key)).unwrap_or(&one.ask.namespace).clone()
            };
            let counts = |one: &Container| match reason {
                "UserLimit" => user(one) == user(&ledger[self.ask]),
                "DriverLimit" => one.ask.tenant.as_ref().is_some_and(|tenant| tenant.driver),
                _ => true,
            };
            let is_within =
                |one: &Container| one.queue().is_some_and(|leaf| ledger.lineage(leaf).any(|(id, _)| id == queue));
            let charged = ledger.containers().filter(|&(id, one)| is_within(one) && counts(one) && holds(id, wanted));
            let others = charged.filter(|&(id, _)| id != scheduler.subject_of(self.ask));
            holders.extend(others.filter_map(|(id, _)| self.holder(survey, id, false)));
            let usage = &ledger[queue].usage;
            let seen = Amounts::named(names, &usage.used.beyond(&usage.reserved));
            unseen = wanted.map(|resource, _| row.used.beyond(&row.reserved).beyond(&seen).get(resource));
        }
        holders.sort_by_cached_key(|one| {
            (
                (explanation.reservations.len() > 1).then(|| one.node.clone()),
                !one.clashes,
                one.ends_within_seconds.unwrap_or(u64::MAX),
                one.state,
                one.namespace.clone(),
                one.pod.clone(),
            )
        });
        explanation.waits_for = holders;
        if self.snapshot.forbidden.contains_key(&Kind::Pod) {
            explanation.unseen_held = unseen;
        }
    }

    fn holder(&self, survey: &Survey, id: ContainerId, clashes: bool) -> Option<Holder> {
        let scheduler = survey.reconciler().scheduler();
        let (ledger, (_, namespace, name)) = (scheduler.ledger(), survey.pod_of(id)?);
        let (container, allocation) = (&ledger[id], ledger[id].allocation()?);
        Some(Holder {
            namespace: namespace.to_string(),
            pod: name.to_string(),
            node: ledger[allocation.node].name.to_string(),
            queue: container.queue().map(|queue| ledger[queue].name.to_string()),
            size: Amounts::named(survey.reconciler().names(), container.size()).without_pods(),
            state: match allocation.life {
                Life::Overdue => HolderState::Overdue,
                _ if self.snapshot.pod(namespace, name).is_none() => HolderState::Vanished,
                Life::Victim | Life::Releasing { .. } => HolderState::Releasing,
                Life::Running if container.ask.shape.lifetime == Lifetime::Service => HolderState::Service,
                Life::Running => HolderState::Running,
            },
            ends_within_seconds: scheduler.ends_by(id).map(|end| end.since(self.now).as_secs() + 1),
            clashes,
        })
    }
}

fn is_stuck(pod: &Pod) -> bool {
    reason_of(pod).is_some_and(|(reason, message)| STUCK.contains(&reason.as_str()) || message.contains(HOPELESS))
}
