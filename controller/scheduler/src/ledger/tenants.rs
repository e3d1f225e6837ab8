//! Applications and gangs: the groups that containers are counted in besides nodes and queues.

use std::time::Duration;

use slotmap::new_key_type;

use super::{Change, Charge, ContainerId, Ledger, Life, QueueId, Sign, State, queues::change_usage};
use crate::{Arrival, Resources, Set, Text, Time};

/// A Job has no pod at all between one's end and the next one's creation, and must not lose its place for that.
const IDLE_APPLICATION_KEPT: Duration = Duration::from_secs(30);

new_key_type! {
    pub(crate) struct ApplicationId;
    pub(crate) struct GangId;
}

#[derive(Default)]
pub(crate) struct Application {
    pub queue: QueueId,
    pub arrival: Arrival,
    pub used: Resources,
    /// Its allocations and reservations.
    pub holding: u32,
    pub started: bool,
    running_drivers: u32,
    members: u32,
    idle_since: Option<Time>,
}

/// All that an ask's verdict takes from its application.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Standing {
    pub started: bool,
    pub holding: bool,
    /// Itself, while a driver of its own runs: the driver's node lets it past a reservation.
    pub driven: Option<ApplicationId>,
}

#[derive(Default)]
pub(crate) struct GangCounts {
    pub members: Set<ContainerId>,
    pub running: u32,
    pub reserved: u32,
    /// Members that have ended and count toward the minimum.
    pub done: u32,
    /// As its latest member states it.
    pub minimum: u32,
    was_forming: bool,
}

impl GangCounts {
    /// How many more must start together.
    pub fn missing(&self) -> u32 {
        self.minimum.saturating_sub(self.running + self.done)
    }
}

impl Ledger {
    pub(crate) fn standing(&self, id: ApplicationId) -> Option<Standing> {
        let application = self.applications.get(id)?;
        let driven = (application.running_drivers > 0).then_some(id);
        Some(Standing { started: application.started, holding: application.holding > 0, driven })
    }

    pub(crate) fn has_gang(&self, id: GangId) -> bool {
        self.gangs.contains_key(id)
    }

    /// The gang that a container waits for, if that has not reached its minimum.
    pub(crate) fn forming_gang(&self, id: ContainerId) -> Option<GangId> {
        self.containers[id].gang().filter(|&gang| self.gangs[gang].missing() > 0)
    }

    /// Returns whether that is news.
    pub(crate) fn note_forming(&mut self, id: GangId, is_forming: bool) -> bool {
        std::mem::replace(&mut self.gangs[id].was_forming, is_forming) != is_forming
    }

    pub(crate) fn observe_gang_done(&mut self, namespace: &Text, name: &Text, done: u32) {
        let id = self.name_gang(namespace, name);
        if std::mem::replace(&mut self.gangs[id].done, done) != done {
            self.changes.push(Change::Gang(id));
        }
    }

    /// Enters a container in its queue, application and gang.
    pub(super) fn join(&mut self, id: ContainerId) -> Option<Charge> {
        let ask = &self.containers[id].ask;
        let (tenant, namespace, arrival) = (ask.tenant.clone()?, ask.namespace.clone(), ask.arrival);
        let queue = self.name_queue(&tenant.queue);
        let gang = tenant.gang.map(|gang| {
            let joined = self.name_gang(&namespace, &gang.name);
            self.gangs[joined].members.insert(id);
            self.gangs[joined].minimum = gang.minimum;
            joined
        });
        let user = self.queues[queue].spec.user_limit.as_ref().map(|limit| {
            let labelled = limit.label.as_ref().and_then(|label| self.containers[id].ask.labels.get(label));
            labelled.unwrap_or(&namespace).clone()
        });
        let application = *self.application_ids.entry((queue, namespace, tenant.application)).or_insert_with(|| {
            self.queues[queue].applications += 1;
            self.applications.insert(Application { queue, arrival, ..Application::default() })
        });
        let joined = &mut self.applications[application];
        joined.members += 1;
        joined.idle_since = None;
        joined.arrival = joined.arrival.min(arrival);
        joined.started |= tenant.started;
        Some(Charge { queue, application, gang, user })
    }

    pub(super) fn leave(&mut self, id: ContainerId) {
        let Some(charge) = self.containers[id].charge.take() else { return };
        self.applications[charge.application].members -= 1;
        if let Some(gang) = charge.gang {
            self.gangs[gang].members.swap_remove(&id);
        }
    }

    /// Apart from the accounts, since a trial that is undone has started nothing.
    pub(super) fn note_start(&mut self, id: ContainerId) {
        let container = &self.containers[id];
        if let (Some(charge), State::Allocated(_)) = (&container.charge, &container.state) {
            self.applications[charge.application].started = true;
        }
    }

    pub(super) fn account_in_tenants(&mut self, id: ContainerId, sign: Sign) {
        let container = &self.containers[id];
        let Some(charge) = &container.charge else { return };
        let running = container.life() == Some(Life::Running);
        if let Some(gang) = charge.gang {
            if running {
                sign.count(&mut self.gangs[gang].running);
            } else if container.reservation().is_some() {
                sign.count(&mut self.gangs[gang].reserved);
            }
            self.changes.push(Change::Gang(gang));
        }
        if sign == Sign::Charge || container.state != State::Waiting {
            self.changes.push(Change::Application(charge.application));
        }
        if container.state == State::Waiting {
            return;
        }
        let application = &mut self.applications[charge.application];
        sign.add(&mut application.used, container.size());
        sign.count(&mut application.holding);
        if running && container.ask.is_driver() {
            sign.count(&mut application.running_drivers);
        }
        if application.holding == u32::from(sign == Sign::Charge) {
            change_usage(&mut self.queues, charge.queue, |usage| sign.count(&mut usage.running_applications));
        }
    }

    pub(super) fn forget_idle_tenants(&mut self, now: Time) {
        self.applications.retain(|_, application| {
            let kept =
                application.members > 0 || now < *application.idle_since.get_or_insert(now) + IDLE_APPLICATION_KEPT;
            self.queues[application.queue].applications -= u32::from(!kept);
            kept
        });
        self.application_ids.retain(|_, id| self.applications.contains_key(*id));
        self.gangs.retain(|_, gang| !gang.members.is_empty() || gang.done > 0);
        self.gang_ids.retain(|_, id| self.gangs.contains_key(*id));
    }

    fn name_gang(&mut self, namespace: &Text, name: &Text) -> GangId {
        let key = (namespace.clone(), name.clone());
        *self.gang_ids.entry(key).or_insert_with(|| self.gangs.insert(GangCounts::default()))
    }
}
