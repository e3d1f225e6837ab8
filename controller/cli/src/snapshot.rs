//! The objects that a verb reads, listed once and then, if it wants, kept up to date.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{
    StreamExt,
    future::try_join_all,
    stream::{self, BoxStream, SelectAll},
};
use itertools::Itertools;
use tallyard_crds::{API_VERSION, keys};
use tallyard_feed::{Source, refusal_code};
use tallyard_reconciler::api::{self, Event, Kind, Object};

use crate::cluster::Cluster;

/// By namespace and name.
type Objects = BTreeMap<(String, String), Arc<Object>>;

#[derive(Clone, Default)]
pub struct Snapshot {
    kinds: BTreeMap<Kind, Objects>,
    /// The kinds that the user may not list everywhere, each with the namespace that was read instead, if any.
    pub forbidden: BTreeMap<Kind, Option<String>>,
}

/// A snapshot and the watches that follow from it. Nothing is watched before the first call of [`Self::next`].
pub struct Mirror {
    pub snapshot: Snapshot,
    changes: SelectAll<Changes>,
}

type Changes = BoxStream<'static, (Kind, Result<Change>)>;

pub enum Change {
    Listed(Objects),
    Seen(Object),
    Deleted(Object),
}

macro_rules! accessors {
    ($($name:ident: $kind:ident($type:ty),)*) => {$(
        pub fn $name(&self) -> impl Iterator<Item = &$type> + Clone {
            self.of(Kind::$kind).filter_map(|object| if let Object::$kind(one) = object { Some(&**one) } else { None })
        }
    )*};
}

impl Snapshot {
    accessors! {
        pods: Pod(api::pod::Pod),
        core_nodes: Node(api::core::Node),
        nodes: LedgerNode(api::LedgerNode),
        queues: Queue(api::Queue),
        requests: Request(api::Request),
        reservations: Reservation(api::Reservation),
        brakes: Brake(api::core::ConfigMap),
    }

    pub fn all(&self) -> impl Iterator<Item = &Object> {
        self.kinds.keys().flat_map(|&kind| self.of(kind))
    }

    pub fn get(&self, kind: Kind, namespace: &str, name: &str) -> Option<&Object> {
        self.kinds.get(&kind)?.get(&(namespace.into(), name.into())).map(Arc::as_ref)
    }

    pub fn pod(&self, namespace: &str, name: &str) -> Option<&api::pod::Pod> {
        if let Object::Pod(pod) = self.get(Kind::Pod, namespace, name)? { Some(pod) } else { None }
    }

    pub fn apply(&mut self, kind: Kind, change: Change) {
        let objects = self.kinds.entry(kind).or_default();
        match change {
            Change::Listed(all) => *objects = all,
            Change::Seen(object) => drop(objects.insert(key(&object), Arc::new(object))),
            Change::Deleted(object) => drop(objects.remove(&key(&object))),
        }
    }

    /// What the user may not read, in phrases.
    pub fn unseen(&self) -> Vec<String> {
        let groups = self.forbidden.iter().map(|(&kind, read)| (read, plural(kind))).into_group_map();
        let phrases = groups.into_iter().sorted().rev().map(|(read, kinds)| match read {
            Some(namespace) => format!("{} outside namespace {namespace}", kinds.join(", ")),
            None => format!("any {}", kinds.join(", ")),
        });
        phrases.collect()
    }

    fn of(&self, kind: Kind) -> impl Iterator<Item = &Object> + Clone {
        self.kinds.get(&kind).into_iter().flat_map(|objects| objects.values().map(Arc::as_ref))
    }
}

impl Mirror {
    pub async fn open(cluster: &Cluster, sources: impl IntoIterator<Item = Source>) -> Result<Self> {
        Self::open_as_allowed(cluster, sources, false).await
    }

    /// All that the controller reads, as far as the user may. The brake is left out if its namespace is unknown.
    pub async fn of_everything(cluster: &Cluster, controller_namespace: Option<&str>) -> Result<Self> {
        let brake = controller_namespace.map(|namespace| Source::of(Kind::Brake).within(namespace).named(keys::BRAKE));
        let others = Kind::ALL.iter().filter(|&&kind| kind != Kind::Brake).map(|&kind| Source::of(kind));
        Self::open_as_allowed(cluster, others.chain(brake), true).await
    }

    async fn open_as_allowed(
        cluster: &Cluster,
        sources: impl IntoIterator<Item = Source>,
        is_optional: bool,
    ) -> Result<Self> {
        let opened = try_join_all(sources.into_iter().map(async |source| {
            let is_namespaced = [Kind::Pod, Kind::Request, Kind::Reservation, Kind::Claim, Kind::Budget];
            anyhow::Ok(match list(cluster, source.clone(), is_optional).await? {
                None if is_namespaced.contains(&source.kind) => {
                    (source.kind, false, list(cluster, source.within(&cluster.namespace), is_optional).await?)
                }
                opened => (source.kind, opened.is_some(), opened),
            })
        }));
        let mut mirror = Self { snapshot: Snapshot::default(), changes: SelectAll::new() };
        for (kind, is_whole, opened) in opened.await? {
            if !is_whole {
                mirror.snapshot.forbidden.insert(kind, opened.is_some().then(|| cluster.namespace.clone()));
            }
            if let Some((listed, changes)) = opened {
                mirror.snapshot.apply(kind, listed);
                mirror.changes.push(changes);
            }
        }
        Ok(mirror)
    }

    /// Takes in one change. After an error the watch starts again by itself.
    pub async fn next(&mut self) -> Result<()> {
        let Some((kind, change)) = self.changes.next().await else { return std::future::pending().await };
        self.snapshot.apply(kind, change.with_context(|| format!("cannot watch {}", plural(kind)))?);
        Ok(())
    }

    /// Takes in the changes of a stretch of time, and returns whether there were any.
    pub async fn follow(&mut self, length: Duration) -> Result<bool> {
        let (end, mut has_changed) = (tokio::time::Instant::now() + length, false);
        while let Ok(taken) = tokio::time::timeout_at(end, self.next()).await {
            taken?;
            has_changed = true;
            if tokio::time::Instant::now() >= end {
                break;
            }
        }
        Ok(has_changed)
    }

    /// Follows the cluster until `look` has an answer. Only a refusal ends the wait, since an outage may pass.
    pub async fn until<T>(&mut self, mut look: impl FnMut(&Snapshot) -> Result<Option<T>>) -> Result<T> {
        loop {
            if let Some(answer) = look(&self.snapshot)? {
                return Ok(answer);
            }
            let Err(error) = self.follow(Duration::from_millis(50)).await else { continue };
            match refusal_code(&error) {
                Some(401 | 403) => return Err(error),
                _ => crate::output::warn(crate::cluster::describe(&error)),
            }
        }
    }
}

/// The list, and the changes after it. None if it is optional and forbidden.
async fn list(cluster: &Cluster, source: Source, is_optional: bool) -> Result<Option<(Change, Changes)>> {
    let (kind, mut changes) = (source.kind, changes(cluster, source));
    let error = match changes.next().await.context("the list ended early")?.1 {
        Ok(listed) => return Ok(Some((listed, changes))),
        Err(error) => error,
    };
    match refusal_code(&error) {
        Some(403) if is_optional => Ok(None),
        Some(404) if kind.api_version() == API_VERSION => {
            bail!("Tallyard is not installed at {}: it has no {}", cluster.address, plural(kind))
        }
        _ => Err(error.context(format!("cannot list {} at {}", plural(kind), cluster.address))),
    }
}

/// A list is one change, so that a snapshot never has half of one.
fn changes(cluster: &Cluster, source: Source) -> Changes {
    let (kind, mut listing) = (source.kind, None::<Objects>);
    let changes = source.follow(cluster.client.clone()).flat_map(move |event| {
        stream::iter(match (event, &mut listing) {
            (Ok(Event::ListStarted(_)), _) => {
                listing = Some(Objects::new());
                None
            }
            (Ok(Event::Seen(object)), Some(listed)) => {
                listed.insert(key(&object), Arc::new(object));
                None
            }
            (Ok(Event::ListEnded(..)), _) => listing.take().map(Change::Listed).map(Ok),
            (Ok(Event::Seen(object)), None) => Some(Ok(Change::Seen(object))),
            (Ok(Event::Deleted(object)), _) => Some(Ok(Change::Deleted(object))),
            (Err(failure), _) => Some(Err(failure.error)),
        })
    });
    changes.map(move |change| (kind, change)).boxed()
}

fn key(object: &Object) -> (String, String) {
    (object.meta().namespace.clone(), object.meta().name.clone())
}

fn plural(kind: Kind) -> &'static str {
    match kind {
        Kind::LedgerNode => "tnodes",
        Kind::Brake => "brake",
        _ => kind.plural(),
    }
}
