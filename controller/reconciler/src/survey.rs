//! A reconciler that only looks: the ledger that listed objects amount to, and what would be placed next.
//!
//! Its writes are never polled. `kubectl tallyard` uses it to check the published figures and to try out remedies.

use std::time::Duration;

use tallyard_scheduler::{Ask, ContainerId, Decision, Kind as AskKind, Text, Time};

use crate::{
    Reconciler, Settings,
    api::{Event, Kind, Object, Uid, Version},
};

pub struct Survey(Reconciler);

impl Survey {
    /// The state that a new leader would start from. Preemption is due at once, so that a trial shows its victims.
    pub fn new(objects: impl IntoIterator<Item = Object>, now: Time) -> Self {
        let mut settings = Settings::default();
        settings.scheduler.preemption_delay = Duration::ZERO;
        let mut reconciler = Reconciler::new(settings);
        let starts = Kind::ALL.iter().map(|&kind| Event::ListStarted(kind));
        let ends = Kind::ALL.iter().map(|&kind| Event::ListEnded(kind, Version(0)));
        let events = starts.chain(objects.into_iter().map(Event::Seen)).chain(ends);
        events.for_each(|event| reconciler.handle_event(event, now));
        reconciler.lead(0);
        reconciler.activate_when_ready();
        reconciler.refresh_due();
        // This takes in the ledger's changes, which puts every ask in its place in line.
        reconciler.scheduler.take_changed_queues();
        Self(reconciler)
    }

    pub fn reconciler(&self) -> &Reconciler {
        &self.0
    }

    /// What a pod waits with: its own ask, or the one for its increase.
    pub fn ask_of(&self, pod: Uid) -> Option<ContainerId> {
        self.0.reserving_ask(pod)
    }

    /// The UID, namespace and name of the pod that a container, or an increase, belongs to.
    pub fn pod_of(&self, id: ContainerId) -> Option<(Uid, &Text, &Text)> {
        let uid = self.0.pods.uid_of(self.0.scheduler.subject_of(id))?;
        self.0.pods.get(uid).map(|pod| (uid, &pod.facts.namespace, &pod.facts.name))
    }

    /// The reason and message that the controller would publish. It has none before [`Self::play_on`].
    pub fn reason_of(&mut self, pod: Uid) -> Option<(&'static str, String)> {
        let hindrance = self.0.pods.get(pod)?.hindrance.as_deref().cloned();
        let reason = hindrance.or_else(|| self.0.reason_for(self.0.reserving_ask(pod)?))?;
        Some((reason.word, reason.message))
    }

    /// Makes every decision that can be made now. A backlog gets each container that its turn would bring.
    pub fn play_on(&mut self) -> Vec<Decision> {
        let (scheduler, now) = (&mut self.0.scheduler, self.0.now);
        let mut decisions = Vec::new();
        loop {
            scheduler.schedule(now, usize::MAX);
            let start = decisions.len();
            decisions.extend(std::iter::from_fn(|| scheduler.poll_decision()));
            let mut is_over = true;
            for &decision in &decisions[start..] {
                let Decision::Wanted(backlog) = decision else { continue };
                let Some(mut ask) = scheduler.ledger().container(backlog).map(|one| one.ask.clone()) else { continue };
                let AskKind::Backlog { count, coming } = ask.kind else { continue };
                match count {
                    0 | 1 => scheduler.release(backlog),
                    _ => {
                        let rest = Ask { kind: AskKind::Backlog { count: count - 1, coming }, ..ask.clone() };
                        scheduler.update(backlog, rest, now);
                    }
                }
                (ask.kind, ask.arrival.sequence) = (AskKind::Container, ask.arrival.sequence.saturating_sub(1));
                scheduler.ask(ask, now);
                is_over = false;
            }
            if is_over {
                return decisions;
            }
        }
    }
}
