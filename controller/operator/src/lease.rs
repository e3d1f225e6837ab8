//! Leadership: a Lease, renewed by compare-and-swap and timed on this process's monotonic clock.
//!
//! ```text
//! last renewal        stops writing     its writes have ended   a standby takes over      and places
//!      0 ─────────────── 7 s ────────────────── 11 s ─────────────── 12 s ──────────────── 16 s
//! ```
//!
//! That leaves 4 s of the 20 that a takeover may last for listing a large cluster. A leader that stops cleanly leaves its
//! marks in the Lease, and its successor waits for nothing else.

use std::time::Duration;

use anyhow::{Context, bail};
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::MicroTime,
    jiff::Timestamp,
};
use kube::{Api, Client, ResourceExt, api::PostParams};
use tallyard_crds::keys::LEASE;
use tallyard_reconciler::Marks;
use tokio::{
    sync::{oneshot, watch},
    time::{Instant, sleep, timeout, timeout_at},
};

const HANDOVER: &str = "tallyard.dev/handover";
const DURATION: Duration = Duration::from_secs(12);
const RENEW_DEADLINE: Duration = Duration::from_secs(7);
const RENEW_INTERVAL: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(400);
/// The deadline of every write that must not land under a later leader.
pub const WRITE_DEADLINE: Duration = Duration::from_secs(4);
const _: () = assert!(RENEW_DEADLINE.as_secs() + WRITE_DEADLINE.as_secs() < DURATION.as_secs());

#[derive(Clone)]
pub enum Role {
    Standby,
    /// No write of an earlier leader can land any more.
    Leader {
        term: u32,
        marks: Option<Marks>,
    },
}

type Farewell = (Option<Marks>, oneshot::Sender<()>);

/// The control loop's end.
pub struct Handle {
    role: watch::Receiver<Option<Role>>,
    held_until: watch::Receiver<Instant>,
    farewell: oneshot::Sender<Farewell>,
}

pub struct Elector {
    namespace: String,
    identity: String,
    role: watch::Sender<Option<Role>>,
    held_until: watch::Sender<Instant>,
    farewell: oneshot::Receiver<Farewell>,
}

/// A Lease that this process has just won.
struct Won {
    lease: Lease,
    marks: Option<Marks>,
    /// How long an earlier leader's writes may still land.
    wait: Duration,
}

impl Handle {
    pub async fn next_role(&mut self) -> anyhow::Result<Role> {
        self.role.changed().await.context("the Lease is no longer kept")?;
        Ok(self.role.borrow().clone().unwrap_or(Role::Standby))
    }

    /// Whether the first attempt at the Lease is over.
    pub fn has_answered(&self) -> bool {
        self.role.borrow().is_some()
    }

    pub fn is_held(&self) -> bool {
        Instant::now() < *self.held_until.borrow()
    }

    /// Without marks, the successor waits out the writes that may be in flight.
    pub async fn give_up(self, marks: Option<Marks>) {
        let (done, is_done) = oneshot::channel();
        if self.farewell.send((marks, done)).is_ok() {
            // A standby has nothing to give up, and drops the sender.
            let _ = timeout(WRITE_DEADLINE, is_done).await;
        }
    }
}

impl Elector {
    pub fn new(namespace: &str, name: &str) -> (Handle, Self) {
        let (role, held_until, farewell) = (watch::channel(None), watch::channel(Instant::now()), oneshot::channel());
        // A container that restarts keeps its name, and must not take its predecessor's Lease for its own.
        let identity = format!("{name}_{:x}", Timestamp::now().as_nanosecond());
        let elector = Self {
            namespace: namespace.into(),
            identity,
            role: role.0,
            held_until: held_until.0,
            farewell: farewell.1,
        };
        (Handle { role: role.1, held_until: held_until.1, farewell: farewell.0 }, elector)
    }

    /// Ends with an error when leadership is lost. The [`Handle`] learns of that only once the elector is dropped.
    pub async fn run(&mut self, client: Client) -> anyhow::Result<()> {
        let api: Api<Lease> = Api::namespaced(client, &self.namespace);
        let mut seen = None;
        let Won { mut lease, marks, wait } = loop {
            match timeout(WRITE_DEADLINE, self.try_to_win(&api, &mut seen)).await.context("it timed out").flatten() {
                Ok(Some(won)) => break won,
                Ok(None) => {}
                Err(error) => tracing::warn!("cannot get the Lease {}/{LEASE}: {error:#}", self.namespace),
            }
            self.role.send_if_modified(|role| role.replace(Role::Standby).is_none());
            tokio::select! {
                () = sleep(POLL_INTERVAL) => {}
                _ = &mut self.farewell => return Ok(()),
            }
        };
        let term = lease.spec.as_ref().and_then(|spec| spec.lease_transitions).unwrap_or(0).unsigned_abs();
        let (leads_at, mut role) = (Instant::now() + wait, Some(Role::Leader { term, marks }));
        loop {
            if let Some(role) = role.take_if(|_| Instant::now() >= leads_at) {
                self.role.send_replace(Some(role));
            }
            self.role.send_if_modified(|role| role.is_none() && role.replace(Role::Standby).is_none());
            let pause = if role.is_some() { RENEW_INTERVAL.min(leads_at - Instant::now()) } else { RENEW_INTERVAL };
            tokio::select! {
                () = sleep(pause) => {}
                farewell = &mut self.farewell => {
                    let Ok((marks, done)) = farewell else { return Ok(()) };
                    if let Err(error) = release(&api, lease, marks).await {
                        tracing::warn!("{error:#}");
                    }
                    return done.send(()).or(Ok(()));
                }
            }
            let deadline = *self.held_until.borrow();
            lease =
                timeout_at(deadline, self.renew(&api, lease)).await.context("the Lease was not renewed in time")??;
        }
    }

    /// `seen` is the version that the Lease has had since the instant beside it.
    async fn try_to_win(
        &self,
        api: &Api<Lease>,
        seen: &mut Option<(Option<String>, Instant)>,
    ) -> anyhow::Result<Option<Won>> {
        let (started, found) = (Instant::now(), api.get_opt(LEASE).await?);
        let version = found.as_ref().and_then(ResourceExt::resource_version);
        let had_a_holder = seen.is_some();
        let mut lease = found.clone().unwrap_or_default();
        let old = lease.spec.take().unwrap_or_default();
        let holder = old.holder_identity.as_deref().filter(|holder| !holder.is_empty());
        if holder.is_some() || (found.is_none() && had_a_holder) {
            let since = seen.take().filter(|(known, _)| *known == version).map_or(Instant::now(), |(_, since)| since);
            *seen = Some((version, since));
            // It may be this process's own, from a win whose answer was lost.
            if holder != Some(&self.identity) && since.elapsed() < DURATION {
                return Ok(None);
            }
        }
        let marks = lease.annotations_mut().remove(HANDOVER).and_then(|marks| serde_json::from_str(&marks).ok());
        // A Lease that is missing may have been deleted under a leader.
        let is_clean = marks.is_some();
        let now = Some(MicroTime(Timestamp::now()));
        lease.metadata.name = Some(LEASE.into());
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            lease_duration_seconds: Some(DURATION.as_secs() as i32),
            lease_transitions: Some(old.lease_transitions.map_or(0, |transitions| transitions.saturating_add(1))),
            acquire_time: now.clone(),
            renew_time: now,
            ..LeaseSpec::default()
        });
        let written = match found {
            Some(_) => api.replace(LEASE, &PostParams::default(), &lease).await,
            None => api.create(&PostParams::default(), &lease).await,
        };
        match written {
            Err(kube::Error::Api(status)) if status.code == 409 => {
                seen.get_or_insert((None, Instant::now()));
                Ok(None)
            }
            written => {
                let lease = written?;
                self.held_until.send_replace(started + RENEW_DEADLINE);
                Ok(Some(Won { lease, marks, wait: if is_clean { Duration::ZERO } else { WRITE_DEADLINE } }))
            }
        }
    }

    /// Tries until it succeeds or the Lease is another's. The caller sets the deadline.
    async fn renew(&self, api: &Api<Lease>, mut lease: Lease) -> anyhow::Result<Lease> {
        loop {
            let started = Instant::now();
            anyhow::ensure!(started < *self.held_until.borrow(), "the Lease was not renewed in time");
            lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
            // Admission converts the Lease for each Binding, and its managed fields would be most of that work.
            lease.metadata.managed_fields = Some(vec![Default::default()]);
            let error = match timeout(WRITE_DEADLINE, api.replace(LEASE, &PostParams::default(), &lease)).await {
                Ok(Ok(renewed)) => {
                    self.held_until.send_replace(started + RENEW_DEADLINE);
                    return Ok(renewed);
                }
                Ok(Err(error)) => error.to_string(),
                Err(elapsed) => elapsed.to_string(),
            };
            tracing::warn!("cannot renew the Lease: {error}");
            // A renewal may have landed unanswered, and then the version that is held is stale.
            match api.get_opt(LEASE).await {
                Ok(Some(now))
                    if now.spec.as_ref().is_some_and(|spec| spec.holder_identity.as_ref() == Some(&self.identity)) =>
                {
                    lease = now
                }
                Ok(_) => bail!("the Lease has been taken or deleted"),
                Err(_) => {}
            }
            sleep(POLL_INTERVAL).await;
        }
    }
}

async fn release(api: &Api<Lease>, mut lease: Lease, marks: Option<Marks>) -> anyhow::Result<()> {
    lease.spec.get_or_insert_default().holder_identity = None;
    if let Some(marks) = &marks {
        lease.annotations_mut().insert(HANDOVER.into(), serde_json::to_string(marks)?);
    }
    api.replace(LEASE, &PostParams::default(), &lease).await.context("cannot hand the Lease over")?;
    tracing::info!(clean = marks.is_some(), "handed the Lease over");
    Ok(())
}
