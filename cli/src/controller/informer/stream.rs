//! One list, and the watch that follows it. Each object is cut down as it arrives.

use std::{
    fmt::Debug,
    future::ready,
    sync::{Arc, Mutex, PoisonError},
    time::Duration,
};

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
use tokio::time::Instant;

use crate::cluster::{error::RequestError, transport::is_watch};

/// A page is held whole while it is decoded, and `kubectl apply` copies content into the metadata.
const PAGE_SIZE: u32 = 100;

/// The API server ends each watch after this many seconds. One that it has not ended 5 s after its last
/// event has lost its connection, and kube begins the next.
const WATCH_SECONDS: u32 = 60;

/// The watch before lasted longer than this only if the API server did not end it.
const OVERDUE: Duration = Duration::from_secs(WATCH_SECONDS as u64 + 4);

const WENT_QUIET: &str = "the API server stopped answering the watch";

/// One kind, in one namespace or in all.
#[derive(Eq, Hash, PartialEq)]
pub struct Scope {
    pub resource: Arc<ApiResource>,
    pub namespace: Option<String>,
}

pub enum Signal<Item> {
    Event(Event<Item>),
    /// The API server has accepted a watch.
    Watching,
    Failed(RequestError),
}

pub(super) fn open<K, Item: 'static>(
    client: &Client,
    scope: &Scope,
    cut: impl Fn(K) -> Option<Item> + 'static,
) -> LocalBoxStream<'static, Signal<Item>>
where
    K: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope>
        + Clone
        + Debug
        + DeserializeOwned
        + Send
        + 'static,
{
    let (sender, watches) = unbounded();
    let (client, resource) = (signalling_watches(client.clone(), sender), scope.resource.clone());
    let api: Api<K> = match &scope.namespace {
        Some(namespace) => Api::namespaced_with(client, namespace, scope.resource.as_ref()),
        None => Api::all_with(client, scope.resource.as_ref()),
    };
    let start = move || {
        watcher::watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE).timeout(WATCH_SECONDS))
            .boxed_local()
    };
    let events = stream::unfold((start(), start), async |(mut events, start)| {
        let event = events.next().await?;
        let events = if event.as_ref().is_err_and(calls_for_new_list) { start() } else { events };
        Some((event, (events, start)))
    });
    let signals = events.backoff(ResetByTime::default()).filter_map(move |event| {
        ready(match event {
            Ok(event) => cut_event(event, &cut).map(Signal::Event),
            Err(error) => request_error(error, &resource).map(Signal::Failed),
        })
    });
    stream::select(signals, watches.map(|accepted| accepted.map_or_else(Signal::Failed, |()| Signal::Watching)))
        .boxed_local()
}

fn cut_event<K, Item>(event: Event<K>, cut: impl Fn(K) -> Option<Item>) -> Option<Event<Item>> {
    Some(match event {
        Event::Init => Event::Init,
        Event::InitApply(object) => Event::InitApply(cut(object)?),
        Event::InitDone => Event::InitDone,
        Event::Apply(object) => Event::Apply(cut(object)?),
        Event::Delete(object) => Event::Delete(cut(object)?),
    })
}

/// kube's watcher gives no sign of a watch that was accepted and has had no event yet, nor of one that it gave up.
fn signalling_watches(client: Client, signals: UnboundedSender<Result<(), RequestError>>) -> Client {
    let (namespace, last_accepted) = (client.default_namespace().to_owned(), Arc::new(Mutex::new(None::<Instant>)));
    let service = tower::service_fn(move |request: Request<Body>| {
        let (client, signals, last_accepted) = (client.clone(), signals.clone(), last_accepted.clone());
        let swap =
            move |next| std::mem::replace(&mut *last_accepted.lock().unwrap_or_else(PoisonError::into_inner), next);
        async move {
            let is_watch = is_watch(&request);
            if swap(None).is_some_and(|accepted| is_watch && accepted.elapsed() > OVERDUE) {
                signals.unbounded_send(Err(RequestError::Other(WENT_QUIET.to_owned()))).ok();
            }
            let response = client.send(request).await?;
            if is_watch {
                swap(Some(Instant::now()));
                signals.unbounded_send(Ok(())).ok();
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
fn request_error(error: watcher::Error, resource: &ApiResource) -> Option<RequestError> {
    Some(match error {
        watcher::Error::WatchError(status) if status.code == 410 => return None,
        watcher::Error::WatchError(status) => RequestError::of(&kube::Error::Api(status), "watch", resource),
        watcher::Error::InitialListFailed(error) => RequestError::of(&error, "list", resource),
        watcher::Error::WatchStartFailed(error) | watcher::Error::WatchFailed(error) => {
            RequestError::of(&error, "watch", resource)
        }
        watcher::Error::NoResourceVersion => RequestError::Other(error.to_string()),
    })
}
