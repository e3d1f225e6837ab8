//! The objects that a verb reads, listed once and then, if it wants, kept up to date.

use std::{borrow::Cow, collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use futures::{
    StreamExt,
    future::try_join_all,
    stream::{self, BoxStream, SelectAll},
};
use itertools::Itertools;
use kube::{
    Api,
    api::ObjectMeta,
    core::DynamicResourceScope,
    runtime::{WatchStreamExt, watcher},
};
use serde::{Deserialize, Deserializer};
use tallyard_crds::{API_VERSION, keys};
use tallyard_reconciler::api::{self, Kind, Object};

use crate::cluster::Cluster;

pub const WATCH_LENGTH: Duration = Duration::from_secs(60);
const PAGE_SIZE: u32 = 5000;

/// By namespace and name.
type Objects = BTreeMap<(String, String), Arc<Object>>;

#[derive(Clone, Default)]
pub struct Snapshot {
    kinds: BTreeMap<Kind, Objects>,
    /// The kinds that the user may not list everywhere, each with the namespace that was read instead, if any.
    pub forbidden: BTreeMap<Kind, Option<String>>,
}

/// Some objects of one kind.
#[derive(Clone)]
pub struct Source {
    kind: Kind,
    namespace: Option<String>,
    config: watcher::Config,
    /// Whether to go on with as much as the user may read.
    is_optional: bool,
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

impl Source {
    pub fn of(kind: Kind) -> Self {
        let config = watcher::Config::default().timeout(WATCH_LENGTH.as_secs() as u32).page_size(PAGE_SIZE);
        Self { kind, namespace: None, config, is_optional: false }
    }

    /// All that the controller reads, as far as the user may. The brake is left out if its namespace is unknown.
    pub fn everything(controller_namespace: Option<&str>) -> Vec<Self> {
        let brake = controller_namespace.map(|namespace| Self::of(Kind::Brake).within(namespace).named(keys::BRAKE));
        let others = Kind::ALL.iter().filter(|&&kind| kind != Kind::Brake).map(|&kind| Self::of(kind));
        others.chain(brake).map(|source| Self { is_optional: true, ..source }).collect()
    }

    pub fn within(self, namespace: &str) -> Self {
        Self { namespace: Some(namespace.into()), ..self }
    }

    pub fn named(self, name: &str) -> Self {
        Self { config: self.config.fields(&format!("metadata.name={name}")), ..self }
    }

    pub fn labelled(self, key: &str, value: &str) -> Self {
        Self { config: self.config.labels(&format!("{key}={value}")), ..self }
    }

    /// The list, and the changes after it. None if it is optional and forbidden.
    async fn open(&self, cluster: &Cluster) -> Result<Option<(Change, Changes)>> {
        macro_rules! by_number {
            ($($number:literal)*) => { [$(Self::changes::<$number>),*] };
        }
        let watchers: [fn(&Self, &Cluster) -> Changes; Kind::ALL.len()] =
            by_number!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14);
        let mut changes = watchers[self.kind as usize](self, cluster);
        let error = match changes.next().await.context("the list ended early")?.1 {
            Ok(listed) => return Ok(Some((listed, changes))),
            Err(error) => error,
        };
        match error.downcast_ref() {
            Some(kube::Error::Api(status)) if status.code == 403 && self.is_optional => Ok(None),
            Some(kube::Error::Api(status)) if status.code == 404 && self.kind.api_version() == API_VERSION => {
                bail!("Tallyard is not installed at {}: it has no {}", cluster.address, plural(self.kind))
            }
            _ => Err(error.context(format!("cannot list {} at {}", plural(self.kind), cluster.address))),
        }
    }

    fn changes<const KIND: usize>(&self, cluster: &Cluster) -> Changes {
        let api: Api<Slim<KIND>> = match &self.namespace {
            Some(namespace) => Api::namespaced_with(cluster.client.clone(), namespace, &()),
            None => Api::all(cluster.client.clone()),
        };
        let (kind, mut listed) = (self.kind, Objects::new());
        let changes = watcher(api, self.config.clone()).default_backoff().flat_map(move |event| {
            use watcher::{Error, Event};
            stream::iter(match event {
                Ok(Event::Init) => {
                    listed.clear();
                    None
                }
                Ok(Event::InitApply(Slim(object, _))) => {
                    listed.insert(key(&object), Arc::new(object));
                    None
                }
                Ok(Event::InitDone) => Some(Ok(Change::Listed(std::mem::take(&mut listed)))),
                Ok(Event::Apply(Slim(object, _))) => Some(Ok(Change::Seen(object))),
                Ok(Event::Delete(Slim(object, _))) => Some(Ok(Change::Deleted(object))),
                // The version is too old, and a new list follows.
                Err(Error::WatchError(status)) if status.code == 410 => None,
                Err(Error::InitialListFailed(error) | Error::WatchStartFailed(error) | Error::WatchFailed(error)) => {
                    Some(Err(error.into()))
                }
                Err(error) => Some(Err(error.into())),
            })
        });
        changes.map(move |change| (kind, change)).boxed()
    }
}

impl Mirror {
    pub async fn open(cluster: &Cluster, sources: impl IntoIterator<Item = Source>) -> Result<Self> {
        let opened = try_join_all(sources.into_iter().map(async |source| {
            let is_namespaced = [Kind::Pod, Kind::Request, Kind::Reservation, Kind::Claim, Kind::Budget];
            anyhow::Ok(match source.open(cluster).await? {
                None if is_namespaced.contains(&source.kind) => {
                    (source.kind, false, source.within(&cluster.namespace).open(cluster).await?)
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
            match error.downcast_ref() {
                Some(kube::Error::Api(status)) if [401, 403].contains(&status.code) => return Err(error),
                _ => crate::output::warn(crate::cluster::describe(&error)),
            }
        }
    }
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

/// The reconciler's form of an object, which skips most of the JSON, and the version that a watch resumes from.
#[derive(Clone, Debug)]
struct Slim<const KIND: usize>(Object, Box<ObjectMeta>);

impl<'de, const KIND: usize> Deserialize<'de> for Slim<KIND> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let (object, mut meta) = (Kind::ALL[KIND].parse(json)?, Box::<ObjectMeta>::default());
        meta.resource_version = Some(object.meta().resource_version.to_string());
        Ok(Self(object, meta))
    }
}

impl<const KIND: usize> Slim<KIND> {
    fn group_and_version() -> (&'static str, &'static str) {
        Kind::ALL[KIND].api_version().rsplit_once('/').unwrap_or(("", Kind::ALL[KIND].api_version()))
    }
}

impl<const KIND: usize> kube::Resource for Slim<KIND> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn group(_: &()) -> Cow<'_, str> {
        Self::group_and_version().0.into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        Self::group_and_version().1.into()
    }

    fn kind(_: &()) -> Cow<'_, str> {
        Kind::ALL[KIND].name().into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        Kind::ALL[KIND].plural().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.1
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.1
    }
}
