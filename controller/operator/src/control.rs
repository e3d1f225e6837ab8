//! The control loop: events and outcomes in, writes out.

use std::{
    pin::pin,
    time::{Duration, SystemTime},
};

use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tallyard_feed::Failure;
use tallyard_reconciler::{
    Marks, Reconciler,
    api::{Event, Kind, Outcome, WriteId},
};
use tallyard_scheduler::Time;
use tokio::{
    signal::unix::{SignalKind, signal},
    time::{Instant, sleep_until},
};

use crate::{
    lease::{self, Role},
    probes::Shared,
    watches::Watches,
    writes,
};

/// How long a successor waits for its watches to reach the last leader's marks before it lists anew.
const CATCH_UP: Duration = Duration::from_millis(500);
/// How long a leader that is told to stop waits for its writes to settle.
const WIND_DOWN: Duration = Duration::from_secs(1);
/// A leader that cannot watch some kind for this long makes way for a replica that can.
const LONGEST_BLINDNESS: Duration = Duration::from_secs(30);
const HEARTBEAT: Duration = Duration::from_secs(5);
/// The most events and outcomes that are taken in before the reconciler acts on them.
const BATCH: usize = 512;

struct Control<'a> {
    client: kube::Client,
    reconciler: Reconciler,
    watches: Watches,
    writes: FuturesUnordered<LocalBoxFuture<'a, (WriteId, Outcome)>>,
    shared: &'a Shared,
    clock: Clock,
    leads_since: Option<Instant>,
    /// Why it has to stop leading.
    fault: Option<anyhow::Error>,
}

enum Phase {
    Standby,
    CatchingUp { term: u32, marks: Marks, until: Instant },
    Leading,
    Stopping { until: Instant },
}

pub async fn run(
    client: kube::Client,
    namespace: &str,
    reconciler: Reconciler,
    mut lease: lease::Handle,
    shared: &Shared,
) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let mut control = Control {
        watches: Watches::start(client.clone(), namespace),
        client,
        reconciler,
        writes: FuturesUnordered::new(),
        shared,
        clock: Clock::start(),
        leads_since: None,
        fault: None,
    };
    let (mut phase, mut has_polled) = (Phase::Standby, false);
    let mut alarm = pin!(sleep_until(Instant::now()));
    loop {
        tokio::select! {
            biased;
            _ = async { tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} } } => {
                phase = Phase::Stopping { until: Instant::now() + WIND_DOWN };
            }
            role = lease.next_role() => match (role?, &phase) {
                // Lists that begin after the Lease was won need no catching up.
                (Role::Leader { term, marks }, Phase::Standby) if !has_polled => {
                    control.watches.start_from(&marks.unwrap_or_default());
                    phase = control.lead(term, &[]);
                }
                (Role::Leader { term, marks: None }, Phase::Standby) => phase = control.lead(term, Kind::ALL),
                (Role::Leader { term, marks: Some(marks) }, Phase::Standby) => {
                    phase = Phase::CatchingUp { term, marks, until: Instant::now() + CATCH_UP };
                }
                _ => {}
            },
            Some(input) = control.next_input(), if lease.has_answered() => {
                has_polled = true;
                control.take_in(input);
            }
            () = &mut alarm => {}
        }
        if control.fault.is_some() && matches!(phase, Phase::Leading) {
            phase = Phase::Stopping { until: Instant::now() + WIND_DOWN };
        }
        let mut deadline = Instant::now() + HEARTBEAT;
        match &phase {
            Phase::CatchingUp { term, marks, until } => match control.reconciler.behind(marks) {
                behind if behind.is_empty() || Instant::now() >= *until => phase = control.lead(*term, &behind),
                _ => deadline = *until,
            },
            Phase::Stopping { until } => match control.reconciler.marks() {
                None if Instant::now() < *until => deadline = *until,
                marks => {
                    lease.give_up(marks.filter(|_| control.reconciler.is_active())).await;
                    return control.fault.map_or(Ok(()), Err);
                }
            },
            Phase::Standby | Phase::Leading => {}
        }
        if !matches!(phase, Phase::Stopping { .. }) {
            control.act(&lease)?;
            deadline =
                control.reconciler.next_wakeup().map_or(deadline, |time| control.clock.instant(time).min(deadline));
        }
        // An alarm that is early does no harm, and moving it is not free.
        if alarm.is_elapsed() || deadline < alarm.deadline() {
            alarm.as_mut().reset(deadline);
        }
    }
}

enum Input {
    Event(Event),
    Failure(Failure),
    Outcome(WriteId, Outcome),
}

impl Control<'_> {
    fn lead(&mut self, term: u32, lists_anew: &[Kind]) -> Phase {
        for &kind in lists_anew {
            self.watches.restart(kind, None);
            self.reconciler.handle_event(Event::ListStarted(kind), self.clock.now());
        }
        tracing::info!(term, ?lists_anew, "leading");
        self.reconciler.lead(term);
        self.leads_since = Some(Instant::now());
        Phase::Leading
    }

    async fn next_input(&mut self) -> Option<Input> {
        tokio::select! {
            biased;
            Some((id, outcome)) = self.writes.next() => Some(Input::Outcome(id, outcome)),
            event = self.watches.next() => event.map(|event| event.map_or_else(Input::Failure, Input::Event)),
        }
    }

    /// Takes in one input, and those that are ready behind it.
    fn take_in(&mut self, first: Input) {
        let (now, mut next) = (self.clock.now(), Some(first));
        for taken in 1.. {
            match next {
                Some(Input::Event(event)) => {
                    if let (Event::ListStarted(kind), true) = (&event, self.reconciler.is_listed()) {
                        tracing::info!(?kind, "listing anew after a gap in a watch");
                    }
                    self.reconciler.handle_event(event, now);
                }
                Some(Input::Outcome(id, outcome)) => self.reconciler.handle_outcome(id, outcome, now),
                Some(Input::Failure(failure)) => self.note_failure(failure),
                None => return,
            }
            next = if taken < BATCH { self.next_input().now_or_never().flatten() } else { None };
        }
    }

    fn note_failure(&mut self, Failure { error, since }: Failure) {
        tracing::warn!("{error:#}");
        self.shared.metrics.count_api_error("Watch", 0);
        if self.leads_since.is_some_and(|leads_since| leads_since.max(since).elapsed() >= LONGEST_BLINDNESS) {
            self.fault.get_or_insert_with(|| anyhow::anyhow!("this replica has given up the Lease: {error:#}"));
        }
    }

    fn act(&mut self, lease: &lease::Handle) -> anyhow::Result<()> {
        let was_active = self.reconciler.is_active();
        self.reconciler.advance(self.clock.now());
        if self.reconciler.is_active() && !was_active {
            tracing::info!(nodes = self.reconciler.scheduler().ledger().node_count(), "the ledger is rebuilt; placing");
        }
        while let Some(write) = self.reconciler.poll_write(self.clock.now()) {
            anyhow::ensure!(lease.is_held(), "the Lease was not renewed in time");
            self.writes.push(writes::send(self.client.clone(), write, &self.shared.metrics).boxed_local());
        }
        self.shared.follow(&mut self.reconciler, self.clock.now());
        Ok(())
    }
}

/// The time of day at the start, carried on by the monotonic clock, so that a step of the system's ends no hold early.
struct Clock {
    started: Instant,
    time_at_start: Time,
}

impl Clock {
    fn start() -> Self {
        Self { started: Instant::now(), time_at_start: Time(0) + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default() }
    }

    fn now(&self) -> Time {
        self.time_at_start + self.started.elapsed()
    }

    fn instant(&self, time: Time) -> Instant {
        self.started + time.min(self.now() + HEARTBEAT).since(self.time_at_start)
    }
}
