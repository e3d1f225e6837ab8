//! ContainerRequests through their whole life.
//!
//! The end of a container is noted in the request's record, the record is stored in its status, and only then does
//! the pod's finalizer come off or its index get used again. So no end is lost, and none counts twice.

mod members;
mod record;
mod status;
mod template;
mod window;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use rangemap::RangeSet;
use slotmap::SecondaryMap;
use tallyard_crds::request::ResizeStatus;
use tallyard_scheduler::{ContainerId, Map, Text, Time};

pub(crate) use self::{members::Stage, template::Membership};
use self::{
    record::{Done, Ending, Record},
    template::Template,
};
use crate::{
    Reconciler,
    api::{self, Kind, Uid, Version},
    outbox::{Lane, Subject},
    status::Published,
};

#[derive(Default)]
pub(crate) struct Requests {
    by_uid: Map<Uid, Box<Request>>,
    by_backlog: SecondaryMap<ContainerId, Uid>,
}

struct Request {
    published: Published,
    /// Its UID as text, which names its gang, and its application unless the spec does.
    id: Text,
    created: Time,
    first_version: Version,
    generation: i64,
    is_deleted: bool,
    template: Result<Template, String>,
    /// The count, also of a spec that is wrong otherwise.
    stated_count: u32,
    queue: Text,
    revision: u32,
    may_have_outdated_pods: bool,

    /// As the status has it, and with the ends that have been noted since.
    stored: Record,
    record: Record,
    done: Done,
    /// By pod: the index and attempt whose end is not stored yet.
    unstored: Map<Uid, (u32, u32)>,
    endings: Vec<(u32, u32, Ending)>,
    /// Whether a pod among `unstored` is being deleted, or is gone.
    has_leaving_pod: bool,

    /// Pairs of index and pod, for each [`Stage`].
    members: [BTreeSet<(u32, Uid)>; 5],
    /// The indexes whose pod is to be created. Once that has been sent, when it may be sent again.
    creating: BTreeMap<u32, Option<Time>>,
    /// The indexes that no new pod may get.
    taken: RangeSet<u32>,
    window: u32,
    backlog: Option<ContainerId>,
    backlog_revision: u32,
    /// Since when room has been kept for a pod that has not come.
    held_since: Option<Time>,
    waiting_since: Option<Time>,

    /// Why the API server refuses its pods.
    refusal: Option<String>,
    pause: Duration,
    paused_until: Time,
    refusing_nodes: Vec<Text>,
    resize: Option<ResizeStatus>,
}

/// Orders asks that were created in the same second: by their objects, and within a request by index.
pub(crate) fn sequence(version: Version, index: u32) -> u64 {
    (version.0 as u64 & (u64::MAX >> 22)) << 20 | u64::from(index)
}

impl Request {
    fn new(published: Published, object: &api::Request) -> Self {
        Self {
            id: published.uid.to_string().into(),
            published,
            created: object.metadata.created(),
            first_version: object.metadata.resource_version,
            generation: -1,
            is_deleted: false,
            template: Err(String::new()),
            stated_count: 0,
            queue: Text::default(),
            revision: 0,
            may_have_outdated_pods: false,
            stored: Record::default(),
            record: Record::default(),
            done: Done::default(),
            unstored: Map::default(),
            endings: Vec::new(),
            has_leaving_pod: false,
            members: Default::default(),
            creating: BTreeMap::new(),
            taken: RangeSet::new(),
            window: window::SMALLEST_WINDOW,
            backlog: None,
            backlog_revision: 0,
            held_since: None,
            waiting_since: None,
            refusal: None,
            pause: Duration::ZERO,
            paused_until: Time(0),
            refusing_nodes: Vec::new(),
            resize: None,
        }
    }

    fn members(&self, stage: Stage) -> impl DoubleEndedIterator<Item = Uid> {
        self.members[stage as usize].iter().map(|&(_, pod)| pod)
    }

    fn count(&self, stage: Stage) -> u32 {
        self.members[stage as usize].len() as u32
    }

    /// The containers that wait for a node, with or without a pod.
    fn pending(&self) -> u32 {
        let placed = self.count(Stage::Running) + self.count(Stage::Releasing) + self.count(Stage::Evicted);
        self.stated_count.saturating_sub(self.done.total().saturating_add(placed))
    }

    /// The containers that were lost, and are asked for again as soon as that is stored.
    fn retries_unstored(&self) -> u32 {
        self.endings.iter().filter(|&&(index, ..)| self.record.attempt(index).is_some()).count() as u32
    }

    /// Whether anything waits for the ends to be stored. If not, the pods' finalizers keep them, and they coalesce.
    fn must_store_at_once(&self) -> bool {
        let is_over = self.done.total() >= self.stated_count;
        !self.endings.is_empty() && (is_over || self.has_leaving_pod || self.retries_unstored() > 0)
    }

    fn join(&mut self, stage: Stage, index: u32, pod: Uid) {
        self.members[stage as usize].insert((index, pod));
        self.taken.insert(index..index + 1);
        self.may_have_outdated_pods |= stage == Stage::Waiting;
    }

    fn leave(&mut self, stage: Stage, index: u32, pod: Uid) {
        self.members[stage as usize].remove(&(index, pod));
    }

    fn note(&mut self, index: u32, attempt: u32, ending: Ending, pod: Uid) {
        self.record.note(index, attempt, ending);
        self.done += self.record.done_among(index..index + 1);
        self.endings.push((index, attempt, ending));
        self.unstored.insert(pod, (index, attempt));
        self.taken.insert(index..index + 1);
    }

    /// Undoes the note of a pod's end, which has not been stored.
    fn take_back(&mut self, pod: Uid) {
        let Some(ended) = self.unstored.swap_remove(&pod) else { return };
        self.endings.retain(|&(index, attempt, _)| (index, attempt) != ended);
        self.take_stored(self.stored.clone());
    }

    /// Takes in the record from the status. Returns the pods whose end it holds now.
    fn take_stored(&mut self, stored: Record) -> Vec<Uid> {
        self.record = stored.clone();
        stored.done_ranges().for_each(|range| self.taken.insert(range));
        for (index, attempt, ending) in std::mem::take(&mut self.endings) {
            self.record.note(index, attempt, ending);
            if !stored.covers(index, attempt) {
                self.endings.push((index, attempt, ending));
            } else {
                self.free(index);
            }
        }
        self.done = self.record.done_among(0..u32::MAX);
        self.creating.retain(|&index, _| self.record.attempt(index).is_some());
        let mut settled = Vec::new();
        self.unstored.retain(|&pod, &mut (index, attempt)| {
            settled.extend(stored.covers(index, attempt).then_some(pod));
            !stored.covers(index, attempt)
        });
        self.has_leaving_pod &= !self.unstored.is_empty();
        self.stored = stored;
        settled
    }

    /// Gives up the pods that have not been sent. One that has may exist, and is dealt with when it is seen.
    fn stop_creating(&mut self) {
        let unsent: Vec<_> = self.creating.extract_if(.., |_, sent| sent.is_none()).collect();
        unsent.into_iter().for_each(|(index, _)| self.free(index));
    }

    fn free(&mut self, index: u32) {
        let has_pod =
            self.members.iter().any(|pods| pods.range((index, Uid::nil())..=(index, Uid::max())).next().is_some());
        if self.record.attempt(index).is_some() && !has_pod && !self.creating.contains_key(&index) {
            self.taken.remove(index..index + 1);
        }
    }
}

impl Reconciler {
    pub(crate) fn see_request(&mut self, object: api::Request) {
        let (meta, uid) = (&object.metadata, object.metadata.uid);
        let status = object.status.0.as_ref().ok();
        let published =
            Published::new(&mut self.names, Kind::Request, meta, status.map(|status| (status, &status.conditions[..])));
        let request =
            self.requests.by_uid.entry(uid).or_insert_with(|| Box::new(Request::new(published.clone(), &object)));
        request.published = published;
        request.resize = status.and_then(|status| status.resize.clone());
        let mut changed = request.take_stored(status.map(|status| Record::read(&status.indexes)).unwrap_or_default());

        if std::mem::replace(&mut request.generation, meta.generation) != meta.generation {
            let before = request.template.as_ref().ok().map(|template| (template.size.clone(), template.min_count));
            request.is_deleted = meta.deletion_timestamp.is_some();
            request.stated_count = object.spec.0.as_ref().map_or(0, |spec| spec.count);
            request.template = object.spec.0.and_then(|spec| Template::new(spec, &request.published, &mut self.names));
            (request.refusal, request.pause, request.paused_until) = (None, Duration::ZERO, Time(0));
            if request.is_deleted
                || before != request.template.as_ref().ok().map(|template| (template.size.clone(), template.min_count))
            {
                changed.extend(request.members(Stage::Waiting).chain(request.members(Stage::Running)));
            }
            self.revise(uid);
        }
        changed.into_iter().for_each(|pod| self.agenda.add(Subject::Pod(pod)));
        self.agenda.add(Subject::Request(uid));
    }

    pub(crate) fn forget_request(&mut self, uid: Uid) {
        if !self.requests.by_uid.contains_key(&uid) {
            return;
        }
        self.drop_backlog(uid);
        self.agenda.cancel(&Subject::Request(uid));
        let Some(request) = self.requests.by_uid.swap_remove(&uid) else { return };
        if request.done.total() > 0 {
            self.scheduler.set_gang_done(&request.published.namespace, &request.id, 0);
        }
        let members = request.members.iter().flatten().map(|&(_, pod)| pod);
        members.chain(request.unstored.keys().copied()).for_each(|pod| self.agenda.add(Subject::Pod(pod)));
    }

    /// After a change that may give the requests of a namespace, or of all, another queue or partition.
    pub(crate) fn refresh_requests_in(&mut self, namespace: Option<&Text>) {
        let all = self.requests.by_uid.values().map(|request| &request.published).filter(|_| self.is_active());
        let inside = all.filter(|request| namespace.is_none_or(|name| request.namespace == *name));
        inside.map(|request| request.uid).collect::<Vec<_>>().into_iter().for_each(|uid| self.revise(uid));
    }

    pub(crate) fn refresh_request(&mut self, uid: Uid) {
        if !self.is_active() || !self.requests.by_uid.contains_key(&uid) {
            return;
        }
        self.fit_to_count(uid);
        self.refresh_backlog(uid);
        let request = &mut self.requests.by_uid[&uid];
        request.waiting_since = (request.pending() > 0).then(|| request.waiting_since.unwrap_or(self.now));
        if request.template.as_ref().is_ok_and(|template| template.min_count > 1) {
            // None of these is asked for again, so the gang must be able to go on without them.
            self.scheduler.set_gang_done(&request.published.namespace, &request.id, request.done.total());
        }
        self.outbox
            .want(Subject::Request(uid), if request.must_store_at_once() { Lane::Promise } else { Lane::Status });
    }

    /// Works out a request's queue, and with that which of its waiting pods are out of date.
    fn revise(&mut self, uid: Uid) {
        let request = &mut self.requests.by_uid[&uid];
        let Ok(template) = &request.template else { return };
        request.queue = match &template.queue {
            Some(queue) => self.names.text(queue),
            None => self.queues.default_for(&request.published.namespace, &mut self.names),
        };
        request.revision = template.revision(&request.queue, &self.queues.partition(&request.queue));
        request.may_have_outdated_pods = true;
        request
            .creating
            .keys()
            .for_each(|&index| self.agenda.add(Subject::NewPod(request.published.namespace.clone(), uid, index)));
        self.agenda.add(Subject::Request(uid));
    }
}
