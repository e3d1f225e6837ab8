//! Waiting containers are a number. Only a window of them exists as pods, and the rest are the request's backlog.

use std::time::Duration;

use tallyard_crds::request::MAX_COUNT;
use tallyard_scheduler::{Arrival, Ask, ContainerId, Kind, Labels, Resource, Shape, Tenant};

use super::{Membership, Stage, sequence, template::cpu_and_memory};
use crate::{
    Plan, Reconciler,
    api::{self, Action, Outcome, Target, Uid},
    outbox::{Lane, Subject},
    pod::Place,
};

pub(super) const SMALLEST_WINDOW: u32 = 4;
const LARGEST_WINDOW: u32 = 128;
/// How long scarce room is kept for a pod that is being created.
const LONGEST_HOLD: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

impl Reconciler {
    /// Withdraws what a request has too much of, and creates what it has too little of.
    pub(super) fn fit_to_count(&mut self, uid: Uid) {
        let request = &mut self.requests.by_uid[&uid];
        let Some(template) = request.template.as_ref().ok().filter(|_| !request.is_deleted) else {
            request.stop_creating();
            return;
        };
        let (count, window) = (template.count, request.window.max(template.min_count));
        let open = count.saturating_sub(request.done.total() + request.count(Stage::Releasing));
        let running = request.count(Stage::Running);
        let unplaced = open.saturating_sub(running + request.count(Stage::Evicted));

        let is_outdated =
            |pod: &Uid| self.pods[*pod].facts.membership.as_ref().is_some_and(|born| born.revision != request.revision);
        let mut surplus: Vec<Uid> =
            request.members(Stage::Running).rev().take(running.saturating_sub(open) as usize).collect();
        if std::mem::take(&mut request.may_have_outdated_pods) {
            surplus.extend(request.members(Stage::Waiting).filter(is_outdated));
        }
        surplus.extend(
            request.members(Stage::Waiting).rev().take(request.count(Stage::Waiting).saturating_sub(unplaced) as usize),
        );

        // A container that was lost waits for its own index. That is no reason to withdraw one that has a pod.
        let creatable = unplaced.saturating_sub(request.retries_unstored());
        let wanted = creatable.min(window).saturating_sub(request.count(Stage::Waiting)) as usize;
        if self.now < request.paused_until {
            self.agenda.add_at(Subject::Request(uid), request.paused_until);
        } else if request.creating.len() > wanted {
            request.stop_creating();
        } else {
            // After a refusal, one pod finds out whether it still stands.
            let wanted = if request.refusal.is_some() { wanted.min(1) } else { wanted };
            let free =
                request.taken.gaps(&(0..2 * MAX_COUNT)).flatten().take(wanted.saturating_sub(request.creating.len()));
            for index in free.collect::<Vec<_>>() {
                request.taken.insert(index..index + 1);
                request.creating.insert(index, None);
                self.outbox.want(Subject::NewPod(request.published.namespace.clone(), uid, index), Lane::Promise);
            }
        }
        surplus.into_iter().for_each(|pod| self.withdraw(pod));
    }

    /// Tells the scheduler of the containers that have no pod.
    pub(super) fn refresh_backlog(&mut self, uid: Uid) {
        let request = &self.requests.by_uid[&uid];
        let count = request.pending().saturating_sub(request.count(Stage::Waiting));
        let Some(template) = request.template.as_ref().ok().filter(|_| count > 0 && !request.is_deleted) else {
            return self.drop_backlog(uid);
        };
        let has_given_way = request.held_since.is_some_and(|since| self.now >= since + LONGEST_HOLD);
        let coming = !has_given_way && request.refusal.is_none() && self.now >= request.paused_until;
        // Until a pod has come back from admission, the bare size stands for it.
        let model = request.members(Stage::Waiting).next_back().and_then(|pod| match self.pods[pod].place {
            Place::Asking(id) => Some(id),
            _ => None,
        });
        let known = model.or(request.backlog.filter(|_| request.backlog_revision == request.revision));
        let mut ask = known.map(|id| self.scheduler.ledger()[id].ask.clone()).unwrap_or_else(|| {
            let mut resources = template.size.clone();
            resources.set(Resource::PODS, 1);
            let application = template.application.as_deref().map_or(request.id.clone(), |name| self.names.text(name));
            Ask {
                shape: self.scheduler.shape(Shape { resources, ..Shape::default() }),
                namespace: request.published.namespace.clone(),
                labels: Labels::default(),
                tenant: Some(Tenant {
                    queue: request.queue.clone(),
                    application,
                    started: false,
                    driver: false,
                    gang: None,
                }),
                priority: 0,
                arrival: Arrival::default(),
                preempts_since: None,
                kind: Kind::Container,
            }
        });
        ask.arrival = Arrival { time: request.created, sequence: sequence(request.first_version, 2 * MAX_COUNT) };
        ask.kind = Kind::Backlog { count, coming };
        ask.tenant.iter_mut().for_each(|tenant| tenant.gang = None);

        let request = &mut self.requests.by_uid[&uid];
        request.backlog_revision = request.revision;
        if let Some(since) = request.held_since.filter(|_| !has_given_way) {
            self.agenda.add_at(Subject::Request(uid), since + LONGEST_HOLD);
        }
        match request.backlog {
            Some(id) => self.scheduler.update(id, ask, self.now),
            None => {
                let id = *request.backlog.insert(self.scheduler.ask(ask, self.now));
                self.requests.by_backlog.insert(id, uid);
            }
        }
    }

    pub(super) fn drop_backlog(&mut self, uid: Uid) {
        if let Some(id) = self.requests.by_uid[&uid].backlog.take() {
            self.scheduler.release(id);
            self.requests.by_backlog.remove(id);
        }
    }

    /// A backlog's turn has come. It keeps it for a moment, and only if a pod is really on its way.
    pub(crate) fn hurry_request(&mut self, backlog: ContainerId) {
        let Some(&uid) = self.requests.by_backlog.get(backlog) else { return };
        self.fit_to_count(uid);
        let request = &mut self.requests.by_uid[&uid];
        if request.creating.is_empty() {
            request.held_since = Some(Default::default());
        } else if request.held_since.is_some() {
            return;
        }
        request.held_since.get_or_insert(self.now);
        self.agenda.add(Subject::Request(uid));
    }

    /// The window widens while pods are placed as fast as they come, and narrows while they wait.
    pub(crate) fn note_placed_member(&mut self, pod: Uid) {
        let has_waited = self.now.since(self.pods[pod].first_seen) > Duration::from_secs(1);
        if let Some(uid) = self.request_of(pod).map(|request| request.published.uid) {
            let request = &mut self.requests.by_uid[&uid];
            request.window =
                if has_waited { request.window - 1 } else { request.window + 1 }.clamp(SMALLEST_WINDOW, LARGEST_WINDOW);
            request.held_since = request.held_since.filter(|&since| since != Default::default());
        }
    }

    pub(crate) fn plan_new_pod(&mut self, uid: Uid, index: u32) -> Option<Plan> {
        let request = self.requests.by_uid.get_mut(&uid)?;
        let (template, sent) = (request.template.as_ref().ok()?, request.creating.get_mut(&index)?);
        if let Some(due) = sent.filter(|&due| self.now < due) {
            self.agenda.add_at(Subject::NewPod(request.published.namespace.clone(), uid, index), due);
            return None;
        }
        *sent = Some(self.now);
        let membership = Membership {
            request: uid,
            index,
            attempt: request.record.attempt(index)?,
            revision: request.revision,
            born: cpu_and_memory(&template.size),
            cause: None,
        };
        let name = membership.pod_name(&request.published.name);
        let body = template.pod(&name, &membership, &request.queue, &self.queues.partition(&request.queue));
        Some(Plan {
            target: Target::new(api::Kind::Pod, &request.published.namespace, &name),
            action: Action::Create,
            body,
        })
    }

    pub(crate) fn settle_new_pod(&mut self, uid: Uid, index: u32, outcome: &Outcome) {
        let Some(request) = self.requests.by_uid.get_mut(&uid) else { return };
        if let Some(message) = outcome.obstacle() {
            request.creating.entry(index).and_modify(|sent| *sent = None);
            request.stop_creating();
            if self.now >= request.paused_until {
                request.pause = (2 * request.pause).clamp(Duration::from_millis(500), LONGEST_PAUSE);
                request.paused_until = self.now + request.pause;
            }
            request.refusal = Some(message.into());
        } else if matches!(outcome, Outcome::Done(_) | Outcome::Refused { code: 409, .. }) {
            request.creating.entry(index).and_modify(|sent| *sent = Some(self.now + crate::WATCH_PATIENCE));
            if self.now < request.paused_until || request.refusal.take().is_none() {
                return;
            }
            request.pause = Duration::ZERO;
        }
        self.agenda.add(Subject::Request(uid));
    }
}
