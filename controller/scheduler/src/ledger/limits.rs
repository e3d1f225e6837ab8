//! Whether an ask's queue allows it.

use super::{ContainerId, Ledger, QueueId};
use crate::{Kind, QueueFault, Resource, Resources};

/// Why a queue does not let an ask start. Each names the queue whose rule it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Barred {
    Fault(QueueId, QueueFault),
    NotALeaf(QueueId),
    Namespace(QueueId),
    Stopped(QueueId),
    /// It would pass the max even in an empty queue.
    LargerThanMax(QueueId, Resource),
    Max(QueueId, Resource),
    Applications(QueueId),
    Drivers(QueueId),
    /// The user limit. This and `Headroom` depend on who else waits, so the proposer checks them and commit does not.
    User(QueueId),
    /// What is left under the max is kept for an earlier ask.
    Headroom(QueueId),
}

impl Barred {
    /// Whether only an edit can lift it, and no release.
    pub fn is_lasting(self) -> bool {
        use Barred::*;
        matches!(self, Fault(..) | NotALeaf(_) | Namespace(_) | Stopped(_) | LargerThanMax(..))
    }

    pub fn queue(self) -> QueueId {
        use Barred::*;
        let (Fault(queue, _)
        | NotALeaf(queue)
        | Namespace(queue)
        | Stopped(queue)
        | LargerThanMax(queue, _)
        | Max(queue, _)
        | Applications(queue)
        | Drivers(queue)
        | User(queue)
        | Headroom(queue)) = self;
        queue
    }
}

impl Ledger {
    /// Whether the queues allow asks that hold nothing, of this `size` together. The first stands for their application.
    /// Asks that were `admitted` before keep their place among the applications and drivers.
    pub(crate) fn allows(&self, asks: &[ContainerId], size: &Resources, admitted: bool) -> Result<(), Barred> {
        let container = &self.containers[asks[0]];
        let Some(charge) = &container.charge else { return Ok(()) };
        let (leaf, application) = (&self.queues[charge.queue], &self.applications[charge.application]);
        if let Some(fault) = leaf.fault {
            return Err(Barred::Fault(charge.queue, fault));
        }
        if !leaf.is_leaf {
            return Err(Barred::NotALeaf(charge.queue));
        }
        // A bar that lasts is the one to report, so the others wait until all queues have been seen.
        let (mut full, mut crowded) = (None, None);
        for (queue_id, queue) in self.lineage(charge.queue) {
            let (spec, usage) = (&queue.spec, &queue.usage);
            if !spec.namespace_selector.0.is_empty() {
                let labels = self.terms.namespace_labels(&container.ask.namespace);
                if !labels.is_some_and(|labels| spec.namespace_selector.matches(labels)) {
                    return Err(Barred::Namespace(queue_id));
                }
            }
            if spec.stopped && !application.started {
                return Err(Barred::Stopped(queue_id));
            }
            for cap in queue.max.iter().filter(|cap| !cap.inherited) {
                let amount = size.get(cap.resource);
                if amount > cap.amount {
                    return Err(Barred::LargerThanMax(queue_id, cap.resource));
                }
                if amount > 0 && usage.used.get(cap.resource) + amount > cap.amount {
                    full = full.or(Some(Barred::Max(queue_id, cap.resource)));
                }
            }
            if application.holding == 0
                && spec.max_running_applications.is_some_and(|max| usage.running_applications >= max)
            {
                crowded = crowded.or(Some(Barred::Applications(queue_id)));
            }
            if let Some(share) = spec.max_driver_share.filter(|_| container.ask.is_driver()) {
                let alone = usage.drivers.get(Resource::PODS) == u128::from(container.ask.kind != Kind::Container);
                let drivers = asks.iter().map(|&id| &self.containers[id]).filter(|one| one.ask.is_driver());
                let held: Resources = drivers.map(|driver| driver.size()).chain([&usage.drivers]).sum();
                if !alone && held.dominant_share(&queue.reach()) > share {
                    crowded = crowded.or(Some(Barred::Drivers(queue_id)));
                }
            }
        }
        crowded.filter(|_| !admitted).or(full).map_or(Ok(()), Err)
    }
}
