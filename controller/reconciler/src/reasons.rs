//! Why an ask waits, in words that a person can act on.

use itertools::Itertools;
use tallyard_scheduler::{Barred, Cause, ContainerId, Misfit, QueueFault};

use crate::{Reconciler, names::rounded};

/// Autoscalers buy nodes for the pods that have this reason.
pub(crate) const UNSCHEDULABLE: &str = "Unschedulable";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reason {
    pub word: &'static str,
    pub message: String,
}

impl Reason {
    pub fn new(word: &'static str, message: impl Into<String>) -> Self {
        Self { word, message: message.into() }
    }
}

impl Reconciler {
    /// None if it does not wait, or has not been tried yet.
    pub(crate) fn reason_for(&mut self, ask: ContainerId) -> Option<Reason> {
        let wait = self.scheduler.explain(ask, self.now)?;
        let mut reason = match wait.cause {
            Cause::Turn => return None,
            Cause::Paused => Reason::new("Paused", "an administrator has paused placement"),
            Cause::GangIncomplete { present, minimum } => {
                Reason::new("GangIncomplete", format!("{present} of the {minimum} pods that its gang needs exist"))
            }
            Cause::Barred(bar) => self.barred(ask, bar),
            Cause::NoRoom { misfits, together, could_ever } => {
                Reason::new("NoRoom", self.no_room(ask, &misfits, together, could_ever))
            }
        };
        if wait.new_node_helps {
            reason.word = UNSCHEDULABLE;
        }
        Some(reason)
    }

    fn barred(&self, ask: ContainerId, bar: Barred) -> Reason {
        let ledger = self.scheduler.ledger();
        let (queue, namespace) = (&ledger[bar.queue()], &ledger[ask].ask.namespace);
        let name = &queue.name;
        let max = |resource| {
            let resource_name = self.names.name_of(resource);
            format!("{resource_name}={}", rounded(resource_name, queue.cap(resource).map_or(0, |cap| cap.amount)))
        };
        let (word, message) = match bar {
            Barred::Fault(_, QueueFault::NotFound) => ("QueueNotFound", format!("queue {name} does not exist")),
            Barred::Fault(_, fault) => {
                let cause = match fault {
                    QueueFault::Cycle => "its parents form a cycle",
                    QueueFault::ParentNotFound => "its parent does not exist",
                    QueueFault::TooDeep => "it is nested too deeply",
                    QueueFault::Ancestor => "a queue above it is not ready",
                    QueueFault::Invalid | QueueFault::NotFound => {
                        self.queues.error(name).unwrap_or("its spec is wrong")
                    }
                };
                ("QueueNotReady", format!("queue {name} takes no work: {cause}"))
            }
            Barred::NotALeaf(_) => ("QueueNotALeaf", format!("queue {name} has queues below it; name one of those")),
            Barred::Namespace(_) => (
                "NamespaceNotAllowed",
                format!("the namespaceSelector of queue {name} does not match namespace {namespace}"),
            ),
            Barred::Stopped(_) => ("QueueStopped", format!("queue {name} is stopped and starts no new application")),
            Barred::LargerThanMax(_, resource) => (
                "LargerThanQueueMax",
                format!("it needs more than queue {name} may ever use, which is {}", max(resource)),
            ),
            Barred::Max(_, resource) => {
                ("QueueFull", format!("it would take queue {name} past its max of {}", max(resource)))
            }
            Barred::Headroom(_) => {
                ("QueueFull", format!("what is left under the max of queue {name} is kept for an earlier ask"))
            }
            Barred::Applications(_) => {
                let most = queue.spec.max_running_applications.unwrap_or_default();
                ("ApplicationLimit", format!("queue {name} already runs its maxRunningApplications of {most}"))
            }
            Barred::Drivers(_) => {
                ("DriverLimit", format!("another driver would pass the maxDriverPercent of queue {name}"))
            }
            Barred::User(_) => ("UserLimit", format!("its user has reached the userLimit of queue {name}")),
        };
        Reason { word, message }
    }

    fn no_room(&self, ask: ContainerId, misfits: &[(Misfit, u32)], together: u32, could_ever: bool) -> String {
        let ledger = self.scheduler.ledger();
        let is_increase = self.scheduler.subject_of(ask) != ask;
        let misfits = misfits.iter().filter(|(misfit, _)| !is_increase || *misfit != Misfit::NodeAffinity);
        let nodes = if is_increase { 1 } else { ledger.node_count() };
        let fitting = nodes.saturating_sub(misfits.clone().map(|&(_, count)| count as usize).sum());
        let causes = misfits.map(|&(misfit, count)| self.misfit(misfit, count)).join(", ");

        let mut message = if together > 1 {
            format!("{together} pods must start together, and there is no room for all; ")
        } else {
            String::new()
        };
        message += &format!("{fitting} of {nodes} nodes fit{}{causes}", if causes.is_empty() { "" } else { ": " });
        if let Some(reservation) = ledger[ask].reservation() {
            message += &format!("; it has reserved node {}", ledger[reservation.node].name);
        } else if !could_ever {
            message += "; waiting for other work to end will not help";
        }
        message
    }

    fn misfit(&self, misfit: Misfit, count: u32) -> String {
        let [is, has, lacks, does] =
            if count == 1 { ["is", "has", "lacks", "does"] } else { ["are", "have", "lack", "do"] };
        let what = match misfit {
            Misfit::Lacks(resource) => format!("{has} too little free {}", self.names.name_of(resource)),
            Misfit::TooSmall(resource) if resource.is_device() => format!("{lacks} {}", self.names.name_of(resource)),
            Misfit::TooSmall(resource) => format!("{is} too small in {}", self.names.name_of(resource)),
            Misfit::Reserved => format!("{is} reserved for another ask"),
            Misfit::Tainted => format!("{is} tainted"),
            Misfit::NodeAffinity => format!("{does} not match its node selector or affinity"),
            Misfit::Partition => format!("{is} outside its queue's nodeSelector"),
            Misfit::Cordoned => format!("{is} cordoned"),
            Misfit::Draining => format!("{is} draining"),
            Misfit::Silent => format!("{is} silent"),
            Misfit::Ports => format!("{has} its host port taken"),
            Misfit::Affinity => format!("{does} not meet its pod affinity"),
            Misfit::AntiAffinity => format!("{is} ruled out by tags or anti-affinity"),
            Misfit::Spread => "would break its topology spread".into(),
            Misfit::Volume => "cannot reach or provide its volume".into(),
            Misfit::VolumeInUse => "must wait for a volume that another pod holds".into(),
            Misfit::AttachLimit => "can attach no more volumes".into(),
        };
        format!("{count} {what}")
    }
}
