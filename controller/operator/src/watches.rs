//! One list and watch for each kind.

use futures::{
    StreamExt,
    stream::{AbortHandle, BoxStream, SelectAll, abortable},
};
use kube::Client;
use tallyard_crds::keys;
use tallyard_feed::{Failure, Source};
use tallyard_reconciler::{
    Marks,
    api::{Event, Kind, Version},
};

pub struct Watches {
    client: Client,
    namespace: String,
    streams: SelectAll<BoxStream<'static, Result<Event, Failure>>>,
    handles: Vec<(Kind, AbortHandle)>,
}

impl Watches {
    /// Nothing is sent before the first call of [`Self::next`].
    pub fn start(client: Client, namespace: &str) -> Self {
        let mut watches = Self { client, namespace: namespace.into(), streams: SelectAll::new(), handles: Vec::new() };
        watches.start_from(&Marks::new());
        watches
    }

    /// Lists every kind from the API server's cache, as far on as the last leader had seen it.
    pub fn start_from(&mut self, marks: &Marks) {
        Kind::ALL.iter().for_each(|kind| self.restart(*kind, marks.get(kind).copied()));
    }

    /// Without a floor, the list is consistent.
    pub fn restart(&mut self, kind: Kind, floor: Option<Version>) {
        self.handles.extract_if(.., |(of, _)| *of == kind).for_each(|(_, old)| old.abort());
        let source = match kind {
            Kind::Brake => Source::of(kind).within(&self.namespace).named(keys::BRAKE),
            _ => Source::of(kind),
        };
        let events = source.not_older_than(floor).follow(self.client.clone()).map(move |event| {
            let what = || format!("cannot watch {}.{}", kind.plural(), kind.api_version());
            event.map_err(|Failure { error, since }| Failure { error: error.context(what()), since })
        });
        let (stream, handle) = abortable(events);
        self.streams.push(stream.boxed());
        self.handles.push((kind, handle));
    }

    pub async fn next(&mut self) -> Option<Result<Event, Failure>> {
        self.streams.next().await
    }
}
