//! One list and watch for each kind.

use std::{borrow::Cow, sync::Arc};

use futures::{
    StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::{
    Api, Client,
    core::DynamicResourceScope,
    runtime::{WatchStreamExt, watcher},
};
use serde::{Deserialize, Deserializer};
use tallyard_crds::keys;
use tallyard_reconciler::api::{Event, Kind, Object};

use crate::metrics::Metrics;

/// A connection that died silently is noticed after this long.
const WATCH_SECONDS: u32 = 60;

pub struct Watches {
    client: Client,
    namespace: String,
    metrics: Arc<Metrics>,
    streams: SelectAll<BoxStream<'static, Event>>,
    handles: Vec<(Kind, AbortHandle)>,
}

impl Watches {
    /// Nothing is sent before the first call of [`Self::next`].
    pub fn start(client: Client, namespace: &str, metrics: Arc<Metrics>) -> Self {
        let mut watches =
            Self { client, namespace: namespace.into(), metrics, streams: SelectAll::new(), handles: Vec::new() };
        Kind::ALL.iter().for_each(|&kind| watches.restart(kind));
        watches
    }

    pub fn restart(&mut self, kind: Kind) {
        self.handles.extract_if(.., |(of, _)| *of == kind).for_each(|(_, old)| old.abort());
        macro_rules! by_number {
            ($($number:literal)*) => { [$(Self::watch::<$number>),*] };
        }
        let watchers: [fn(&Self) -> BoxStream<'static, Event>; Kind::ALL.len()] =
            by_number!(0 1 2 3 4 5 6 7 8 9 10 11 12 13 14);
        let (stream, handle) = abortable(watchers[kind as usize](self));
        self.streams.push(stream.boxed());
        self.handles.push((kind, handle));
    }

    pub async fn next(&mut self) -> Option<Event> {
        self.streams.next().await
    }

    fn watch<const KIND: usize>(&self) -> BoxStream<'static, Event> {
        let (kind, client, metrics) = (Kind::ALL[KIND], self.client.clone(), self.metrics.clone());
        let config = watcher::Config::default().timeout(WATCH_SECONDS);
        let (api, config): (Api<Watched<KIND>>, _) = match kind {
            Kind::Brake => (
                Api::namespaced_with(client, &self.namespace, &()),
                config.fields(&format!("metadata.name={}", keys::BRAKE)),
            ),
            _ => (Api::all(client), config),
        };
        let events = watcher(api, config).default_backoff().filter_map(move |event| {
            std::future::ready(match event {
                Ok(watcher::Event::Init) => Some(Event::ListStarted(kind)),
                Ok(watcher::Event::InitApply(one) | watcher::Event::Apply(one)) => Some(Event::Seen(one.object)),
                Ok(watcher::Event::InitDone) => Some(Event::ListEnded(kind)),
                Ok(watcher::Event::Delete(one)) => Some(Event::Deleted(one.object)),
                Err(error) => {
                    tracing::warn!("watching {}.{}: {error}", kind.plural(), kind.api_version());
                    metrics.count_api_error("Watch", 0);
                    None
                }
            })
        });
        events.boxed()
    }
}

/// The reconciler's slim object, with as much of the usual metadata as kube's watcher reads.
#[derive(Clone, Debug)]
struct Watched<const KIND: usize> {
    object: Object,
    meta: Box<ObjectMeta>,
}

impl<'de, const KIND: usize> Deserialize<'de> for Watched<KIND> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        let object = Kind::ALL[KIND].parse(json)?;
        let resource_version = Some(object.meta().resource_version.to_string());
        Ok(Self { object, meta: Box::new(ObjectMeta { resource_version, ..ObjectMeta::default() }) })
    }
}

impl<const KIND: usize> kube::Resource for Watched<KIND> {
    type DynamicType = ();
    type Scope = DynamicResourceScope;

    fn kind(_: &()) -> Cow<'_, str> {
        Kind::ALL[KIND].name().into()
    }

    fn group(_: &()) -> Cow<'_, str> {
        Kind::ALL[KIND].api_version().rsplit_once('/').map_or("", |(group, _)| group).into()
    }

    fn version(_: &()) -> Cow<'_, str> {
        Kind::ALL[KIND].api_version().rsplit('/').next().unwrap_or_default().into()
    }

    fn plural(_: &()) -> Cow<'_, str> {
        Kind::ALL[KIND].plural().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.meta
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.meta
    }
}

#[cfg(test)]
mod tests {
    use kube::api::WatchEvent;

    use super::*;

    #[test]
    fn an_object_that_is_nested_too_deeply_still_comes_through_its_watch() {
        let spec = format!("{}{}", "[".repeat(200), "]".repeat(200));
        let event =
            format!(r#"{{"type":"ADDED","object":{{"metadata":{{"name":"deep"}},"spec":{{"template":{spec}}}}}}}"#);
        let event: WatchEvent<Watched<{ Kind::Request as usize }>> = serde_json::from_str(&event).unwrap();
        assert!(matches!(event, WatchEvent::Added(deep) if deep.object.meta().name == "deep"));
    }
}
