//! One list, and the watch that follows it. Each object is cut down as it arrives.

use std::{fmt::Debug, future::ready, time::Duration};

use futures::{
    StreamExt,
    channel::mpsc::{UnboundedSender, unbounded},
    stream::{self, LocalBoxStream},
};
use http::Request;
use kube::{
    Api, Client, Resource,
    api::ApiResource,
    client::Body,
    core::DynamicResourceScope,
    runtime::{
        WatchStreamExt,
        utils::Backoff,
        watcher::{self, DefaultBackoff, Event},
    },
};
use serde::de::DeserializeOwned;

use super::{FeedScope, items::Item};
use crate::failure::Failure;

/// A page is held whole while it is decoded, and `kubectl apply` copies content into the metadata.
const PAGE_SIZE: u32 = 100;

pub enum Signal {
    Event(Event<Item>),
    /// The API server has accepted a watch.
    Watching,
    Failed(Failure),
}

pub(super) fn open<K>(
    client: &Client,
    scope: &FeedScope,
    cut: impl Fn(K) -> Option<Item> + 'static,
) -> LocalBoxStream<'static, Signal>
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + 'static,
{
    let (sender, accepted) = unbounded();
    let (client, resource) = (telling_of_watches(client.clone(), sender), scope.resource.clone());
    let api: Api<K> = match &scope.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, scope.resource.as_ref()),
        None => Api::all_with(client, scope.resource.as_ref()),
    };
    let start = move || watcher::watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE)).boxed_local();
    let events = stream::unfold((start(), start), async |(mut events, start)| {
        let event = events.next().await?;
        let events = if event.as_ref().is_err_and(calls_for_new_list) { start() } else { events };
        Some((event, (events, start)))
    });
    let signals = events.backoff(ResetByTime::default()).filter_map(move |event| {
        ready(match event {
            Ok(event) => cut_event(event, &cut).map(Signal::Event),
            Err(error) => failure(error, &resource).map(Signal::Failed),
        })
    });
    stream::select(signals, accepted.map(|()| Signal::Watching)).boxed_local()
}

fn cut_event<K>(event: Event<K>, cut: impl Fn(K) -> Option<Item>) -> Option<Event<Item>> {
    Some(match event {
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(cut(object)?),
        Event::InitDone => Event::InitDone,
        Event::Apply(object) => Event::Apply(cut(object)?),
        Event::Delete(object) => Event::Delete(cut(object)?),
    })
}

/// kube's watcher gives no sign of a watch that was accepted and has had no event yet.
fn telling_of_watches(client: Client, accepted: UnboundedSender<()>) -> Client {
    let namespace = client.default_namespace().to_owned();
    let service = tower::service_fn(move |request: Request<Body>| {
        let (client, accepted) = (client.clone(), accepted.clone());
        async move {
            let is_watch = request.uri().query().is_some_and(|query| query.contains("watch=true"));
            let response = client.send(request).await?;
            if is_watch {
                accepted.unbounded_send(()).ok();
            }
            Ok::<_, kube::Error>(response)
        }
    });
    Client::new(service, namespace)
}

/// kube's back-off, reset only by two minutes with no error. It would also be by any event, and
/// each try at a list begins with one.
#[derive(Default)]
struct ResetByTime(DefaultBackoff);

impl Iterator for ResetByTime {
    type Item = Duration;

    fn next(&mut self) -> Option<Duration> {
        self.0.next()
    }
}

impl Backoff for ResetByTime {
    fn reset(&mut self) {}
}

/// kube goes on from where it was after these, which skips an event or fails again for good.
fn calls_for_new_list(error: &watcher::Error) -> bool {
    match error {
        watcher::Error::WatchError(status) | watcher::Error::WatchStartFailed(kube::Error::Api(status)) => {
            // The second is what a cluster says after it was restored from a backup.
            status.code == 410 || status.message.contains("Too large resource version")
        }
        watcher::Error::WatchFailed(kube::Error::SerdeError(_)) => true,
        _ => false,
    }
}

/// `None` for an expired watch, which is routine and leads to a new list.
fn failure(error: watcher::Error, resource: &ApiResource) -> Option<Failure> {
    Some(match error {
        watcher::Error::WatchError(status) if status.code == 410 => return None,
        watcher::Error::WatchError(status) => Failure::of(&kube::Error::Api(status), "watch", resource),
        watcher::Error::InitialListFailed(error) => Failure::of(&error, "list", resource),
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
            Failure::of(&error, "watch", resource)
        }
        watcher::Error::NoResourceVersion => Failure::Other(error.to_string()),
    })
}
