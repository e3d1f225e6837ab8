//! Carries out the scheduler's resizes on pods: the record goes into an annotation first, and then the spec follows.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tallyard_crds::{
    keys,
    quantity::{Quantities, Quantity},
    request::{DEFAULT_RESIZE_TIMEOUT_SECONDS, ResizeState, ResizeStatus},
};
use tallyard_scheduler::{ContainerId, ResizeFacts, ResizeRecord, Resource, Resources, Time};

use super::{Place, Pod, size::Sizes};
use crate::{
    Names, Plan, Reconciler,
    api::{Action, Outcome, Uid, Version},
    events::Severity,
    outbox::{Lane, Subject},
};

#[derive(Default)]
pub(super) struct Resizing {
    /// The pod's version that the write in flight was sent for, if that changes the spec or records a claim to more
    /// room. While such a write may land, the resize stands still, so that no report lowers the charge.
    in_flight: Option<Version>,
    /// The same for an earlier write that was not refused.
    may_land: Option<Version>,
    /// The limits from before the first resize that were above their requests.
    limits: Resources,
    desired: Resources,
    /// Whether the owner has changed that since the charge was last looked at with nothing left to write.
    has_new_wish: bool,
    state: Option<ResizeState>,
    message: String,
    /// A size that the API server did not take and why, until that has been refunded.
    refusal: Option<(Resources, String)>,
    /// Why the annotation that a user set cannot be read.
    error: Option<String>,
}

/// The value of the annotation [`keys::RESIZE_STATE`].
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Stored {
    state: Option<ResizeState>,
    #[serde(skip_serializing_if = "String::is_empty")]
    message: String,
    /// The size that was last asked for, which `state` is about.
    desired: Quantities,
    confirmed: Quantities,
    granted: Quantities,
    peak: Quantities,
    /// In milliseconds since 1970.
    #[serde(skip_serializing_if = "Option::is_none")]
    deadline: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    abandoned: Option<Quantities>,
    #[serde(skip_serializing_if = "Quantities::is_empty")]
    limits: Quantities,
}

impl Pod {
    pub(super) fn has_unsettled_resize(&self) -> bool {
        let sent_for = self.resizing.iter().flat_map(|resizing| [resizing.in_flight, resizing.may_land]);
        sent_for.flatten().any(|version| version == self.facts.version)
    }
}

impl Reconciler {
    pub(super) fn refresh_resize(&mut self, uid: Uid, id: ContainerId) {
        let pod = &self.pods[uid];
        let Some(sizes) = pod.facts.sizes.clone().filter(|_| self.is_active()) else {
            if self.pods[uid].resizing.take().is_some() {
                self.scheduler.forget_resize(id);
            }
            return;
        };
        if pod.has_unsettled_resize() {
            return;
        }
        let stored = Stored::of(&sizes);
        let wish = self.wish(uid, &sizes);
        let is_untouched = self.scheduler.resize_of(id).is_none() && stored.is_none();
        if is_untouched && matches!(wish, Ok(None)) {
            self.pods[uid].resizing = None;
            return;
        }
        let names = &mut self.names;
        let resizing = self.pods[uid].resizing.get_or_insert_with(|| {
            let above_requests =
                || sizes.limits.map(|resource, limit| if limit > sizes.spec.get(resource) { limit } else { 0 });
            let limits =
                stored.as_ref().map_or_else(above_requests, |stored| names.amounts(keys::RESIZE_STATE, &stored.limits));
            let (state, message) =
                stored.as_ref().map(|stored| (stored.state, stored.message.clone())).unwrap_or_default();
            Box::new(Resizing { limits, state, message, ..Resizing::default() })
        });
        let error = wish.as_ref().err().cloned();
        if let Some(error) = std::mem::replace(&mut resizing.error, error.clone()).ne(&error).then_some(error).flatten()
        {
            self.report(uid, Severity::Warning, "InvalidResize", &error);
        }
        // The API server takes no resize before the kubelet has reported a size.
        let Some((allocated, actual)) = sizes.reported.clone().or_else(|| stored.is_some().then(Default::default))
        else {
            return self.set_resize_state(uid, ResizeState::Pending, "it has not started yet".into());
        };
        let record = stored.map(|stored| stored.record(&mut self.names));
        let granted = self
            .scheduler
            .resize_of(id)
            .map(|view| view.record)
            .or(record.as_ref())
            .map_or(&sizes.spec, |record| &record.granted);
        let (desired, timeout) = wish.ok().flatten().unwrap_or_else(|| (granted.clone(), default_timeout()));
        let (spec, footprint) = (sizes.spec.clone(), sizes.footprint.clone());
        let stored_claim = record.as_ref().map(ResizeRecord::claim).unwrap_or_default();
        let seen = sizes.is_seen;
        let facts = ResizeFacts { desired, timeout, spec, allocated, actual, seen, footprint, stored_claim };
        let refusal = self.pods[uid].resizing.as_mut().and_then(|resizing| {
            resizing.has_new_wish |= std::mem::replace(&mut resizing.desired, facts.desired.clone()) != facts.desired;
            resizing.refusal.take()
        });
        self.scheduler.resize(id, facts.clone(), record.as_ref(), self.now);
        let granted = self.scheduler.resize_of(id).map(|view| &view.record.granted);
        if let Some((_, why)) = refusal.filter(|(size, _)| granted == Some(size) && *size != sizes.spec) {
            self.scheduler.resize_refused(id);
            self.scheduler.resize(id, facts, None, self.now);
            self.set_resize_state(uid, ResizeState::RolledBack, why);
        }
        self.follow_resize(uid, id);
    }

    /// Keeps the reason of an increase that waits up to date.
    pub(crate) fn note_resize_wait(&mut self, uid: Uid) {
        if let Some(&Place::Bound(id)) = self.pods.get(uid).filter(|pod| pod.resizing.is_some()).map(|pod| &pod.place) {
            self.follow_resize(uid, id);
        }
    }

    /// What a pod's record says that its kubelet may hold, if this replica has not taken up its resize, as a standby.
    pub(super) fn stored_charge(&mut self, uid: Uid) -> Option<Resources> {
        let pod = &self.pods[uid];
        let sizes = pod.facts.sizes.as_ref().filter(|_| pod.resizing.is_none())?;
        let record = Stored::of(sizes)?.record(&mut self.names);
        Some(sizes.footprint.with(&record.claim()))
    }

    pub(crate) fn resize_status(&self, uid: Uid) -> Option<ResizeStatus> {
        let resizing = self.pods.get(uid)?.resizing.as_ref()?;
        Some(ResizeStatus { state: resizing.state?, message: resizing.message.clone() })
    }

    pub(super) fn plan_resize(&mut self, uid: Uid, lane: Lane) -> Option<Plan> {
        let pod = &self.pods[uid];
        let (Place::Bound(id), Some(resizing), Some(sizes), None) =
            (&pod.place, &pod.resizing, pod.facts.sizes.clone(), pod.facts.deleted)
        else {
            return None;
        };
        let (record, names) = (self.scheduler.resize_of(*id)?.record, &self.names);
        let quantities = |size: &Resources| names.quantities(size.iter());
        let stored = Stored {
            state: resizing.state,
            message: resizing.error.clone().unwrap_or_else(|| resizing.message.clone()),
            desired: quantities(&resizing.desired),
            confirmed: quantities(&record.confirmed),
            granted: quantities(&record.granted),
            // The spec is about to follow the grant, and that should not cost another write.
            peak: quantities(&record.claim()),
            deadline: record.deadline.map(|deadline| deadline.0),
            abandoned: record.abandoned.as_ref().map(quantities),
            limits: quantities(&resizing.limits),
        };
        let text = serde_json::to_string(&stored).ok()?;
        if sizes.resize_state.as_deref() != Some(&text) {
            // Most increases are granted before status has its turn to say that they wait.
            let old = Stored::of(&sizes);
            let is_unchanged = |old: &Stored| (&old.granted, old.deadline) == (&stored.granted, stored.deadline);
            let only_waits = stored.state == Some(ResizeState::Pending) && sizes.spec == record.granted;
            if lane == Lane::Promise && only_waits && old.as_ref().is_none_or(is_unchanged) {
                self.outbox.want(Subject::Pod(uid), Lane::Status);
                return None;
            }
            let claimed = old.map_or_else(|| sizes.spec.clone(), |old| old.record(&mut self.names).claim());
            let (plan, version) = (pod.annotate(uid, keys::RESIZE_STATE, Some(&text)), pod.facts.version);
            self.pods[uid].resizing.as_mut()?.in_flight = (!record.claim().fits_in(&claimed)).then_some(version);
            return Some(plan);
        }
        if sizes.spec == record.granted {
            // A grant that was taken back before it was stored leaves no report behind that would lower its charge.
            if std::mem::take(&mut self.pods[uid].resizing.as_mut()?.has_new_wish) {
                self.agenda.add(Subject::Pod(uid));
            }
            return None;
        }
        // A limit that equalled its request moves with it. Another is raised only as far as the request needs.
        let limits = sizes.limits.map(|resource, _| resizing.limits.get(resource).max(record.granted.get(resource)));
        let requests = sizes
            .spec
            .max(&record.granted)
            .iter()
            .map(|(resource, _)| (resource, record.granted.get(resource)))
            .collect::<Vec<_>>();
        let resources = json!({"requests": names.quantities(requests), "limits": quantities(&limits)});
        let plan = pod.write_if_unchanged(
            uid,
            Action::Resize,
            json!({"spec": {"containers": [{"name": *sizes.container, "resources": resources}]}}),
        );
        let pod = &mut self.pods[uid];
        pod.resizing.as_mut()?.in_flight = Some(pod.facts.version);
        Some(plan)
    }

    /// The answer to any write of the pod.
    pub(super) fn settle_claim(&mut self, uid: Uid, outcome: &Outcome) {
        let Some(resizing) = &mut self.pods[uid].resizing else { return };
        let Some(version) = resizing.in_flight.take() else { return };
        if !matches!(outcome, Outcome::Refused { code, .. } if *code != 409) {
            resizing.may_land = Some(version);
        }
        self.agenda.add(Subject::Pod(uid));
    }

    pub(super) fn settle_resize(&mut self, uid: Uid, outcome: &Outcome) {
        let pod = &mut self.pods[uid];
        let (Place::Bound(id), Some(resizing)) = (&pod.place, &mut pod.resizing) else { return };
        let Some(record) = self.scheduler.resize_of(*id).map(|view| view.record) else { return };
        let is_late =
            !matches!(outcome, Outcome::Done(_)) && record.deadline.is_some_and(|deadline| deadline <= self.now);
        // Giving up would leave an unconfirmed increase in the spec for good, and admission may yet relent.
        let is_unconfirmed = |sizes: &Sizes| sizes.reported.as_ref().is_some_and(|(_, has)| !sizes.spec.fits_in(has));
        let undoes_an_increase = record.rolling_back
            || (record.deadline.is_none() && pod.facts.sizes.as_deref().is_some_and(is_unconfirmed));
        let tries_again = undoes_an_increase && matches!(outcome, Outcome::Refused { code: 403, .. });
        let rejection = outcome.rejection().filter(|_| !tries_again);
        if let Some(why) = rejection.or(is_late.then_some("it gave no answer in time")) {
            // While an earlier copy may still land, the charge stays. Storing the message rules that copy out.
            resizing.message = format!("the API server did not take it: {}", crate::status::shortened(why));
            resizing.refusal = Some((record.granted.clone(), resizing.message.clone()));
        }
    }

    /// The size that a pod's owner wants and how long it may take, unless that is the size it was born with.
    fn wish(&mut self, uid: Uid, sizes: &Sizes) -> Result<Option<(Resources, Duration)>, String> {
        if self.pods[uid].facts.membership.is_some() {
            return Ok(self.wish_of_request(uid, sizes));
        }
        let Some(stated) = &sizes.resize else { return Ok(None) };
        let desired = read_size(&mut self.names, stated, &sizes.spec)
            .map_err(|error| format!("the annotation {}: {error}", keys::RESIZE))?;
        let Some(seconds) = &sizes.resize_timeout else { return Ok(Some((desired, default_timeout()))) };
        match seconds.trim().parse::<u32>() {
            Ok(seconds @ 1..) => Ok(Some((desired, Duration::from_secs(seconds.into())))),
            _ => {
                Err(format!("the annotation {}: {seconds:?} is not a number of seconds above 0", keys::RESIZE_TIMEOUT))
            }
        }
    }

    fn follow_resize(&mut self, uid: Uid, id: ContainerId) {
        use tallyard_scheduler::ResizeState as Is;
        let Some(view) = self.scheduler.resize_of(id) else { return };
        view.due.into_iter().for_each(|due| self.agenda.add_at(Subject::Pod(uid), due.max(Time(self.now.0 + 1))));
        let (state, increase, is_abandoned) = (view.state, view.increase, view.record.abandoned.is_some());
        let size = self.names.summary(view.record.granted.iter());
        let before = self.resize_status(uid);
        let (state, message) = match (state, before) {
            (Is::Pending, _) => (
                ResizeState::Pending,
                increase.and_then(|ask| self.reason_for(ask)).map(|why| why.message).unwrap_or_default(),
            ),
            (Is::InProgress, Some(was)) if was.state == ResizeState::RolledBack && is_abandoned => {
                (was.state, was.message)
            }
            (Is::InProgress, _) => (ResizeState::InProgress, format!("the kubelet has yet to confirm {size}")),
            (Is::Confirmed, _) => (ResizeState::Confirmed, format!("it has {size}")),
            (Is::RollingBack, _) => {
                (ResizeState::RollingBack, format!("the kubelet did not confirm in time, so it returns to {size}"))
            }
            (Is::RolledBack, Some(ResizeStatus { state: ResizeState::RolledBack, message })) => {
                (ResizeState::RolledBack, message)
            }
            (Is::RolledBack, Some(ResizeStatus { state: ResizeState::Pending, message })) => (
                ResizeState::RolledBack,
                format!("the increase was not granted in time, so it keeps {size}: {message}"),
            ),
            (Is::RolledBack, _) => {
                (ResizeState::RolledBack, format!("the kubelet did not confirm in time, so it is back at {size}"))
            }
        };
        self.set_resize_state(uid, state, message);
    }

    fn set_resize_state(&mut self, uid: Uid, state: ResizeState, message: String) {
        let Some(resizing) =
            self.pods[uid].resizing.as_mut().filter(|was| (was.state, &was.message) != (Some(state), &message))
        else {
            return;
        };
        let is_new_state = resizing.state.replace(state) != Some(state);
        resizing.message = message.clone();
        self.note_resized_member(uid);
        self.outbox.want(Subject::Pod(uid), if is_new_state { Lane::Promise } else { Lane::Status });
        match state {
            ResizeState::Confirmed if is_new_state => self.report(uid, Severity::Normal, "ResizeConfirmed", &message),
            ResizeState::RolledBack if is_new_state => {
                self.report(uid, Severity::Warning, "ResizeRolledBack", &message)
            }
            _ => {}
        }
    }
}

impl Stored {
    fn of(sizes: &Sizes) -> Option<Self> {
        serde_json::from_str(sizes.resize_state.as_ref()?).ok()
    }

    fn record(&self, names: &mut Names) -> ResizeRecord {
        ResizeRecord {
            confirmed: names.amounts(keys::RESIZE_STATE, &self.confirmed),
            granted: names.amounts(keys::RESIZE_STATE, &self.granted),
            peak: names.amounts(keys::RESIZE_STATE, &self.peak),
            deadline: self.deadline.map(Time),
            abandoned: self.abandoned.as_ref().map(|abandoned| names.amounts(keys::RESIZE_STATE, abandoned)),
            rolling_back: self.state == Some(ResizeState::RollingBack),
        }
    }
}

/// Reads `cpu=2,memory=3Gi`. What it does not name stays as in `size`.
fn read_size(names: &mut Names, text: &str, size: &Resources) -> Result<Resources, String> {
    let mut size = size.clone();
    for part in text.split([',', ';', '\n']).map(str::trim).filter(|part| !part.is_empty()) {
        let (name, quantity) =
            part.split_once(['=', ':']).ok_or_else(|| format!("{part:?} is not of the form memory=3Gi"))?;
        let name = name.trim().to_lowercase();
        let resource = [Resource::CPU, Resource::MEMORY].into_iter().find(|&resource| names.name_of(resource) == name);
        let resource = resource.ok_or_else(|| format!("only cpu and memory can be resized, not {name:?}"))?;
        size.set(resource, Quantity(quantity.trim().into()).amount(&name).map_err(|error| format!("{name}: {error}"))?);
    }
    Ok(size)
}

fn default_timeout() -> Duration {
    Duration::from_secs(DEFAULT_RESIZE_TIMEOUT_SECONDS.into())
}
