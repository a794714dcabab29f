//! Metadata-only watches. Each object is cut down to an [`Update`] as it arrives.

use std::{collections::HashMap, sync::Arc};

use futures::{
    Stream, StreamExt,
    stream::{self, AbortHandle, LocalBoxStream, SelectAll, abortable},
};
use kube::{
    Api,
    api::{ApiResource, GroupVersionKind},
    runtime::{
        WatchStreamExt,
        watcher::{self, Event},
    },
};
use restamp_policy::source::{SourceId, SourceKind};
use tracing::info;

use super::{
    planner::Update,
    summary::{PAUSE_PERIOD, Summary, hash},
    telemetry::Telemetry,
};
use crate::{
    connection::{Connection, Metadata},
    failure::Failure,
    kinds::Discovery,
    touch::WorkloadId,
};

/// A page is held whole while it is decoded, and `kubectl apply` copies content into the metadata.
const PAGE_SIZE: u32 = 100;

#[derive(Clone)]
struct Subject {
    resource: Arc<ApiResource>,
    /// `None` for workloads.
    source_kind: Option<SourceKind>,
}

struct Running {
    handle: AbortHandle,
    is_workload: bool,
    has_listed: bool,
}

pub struct Streams {
    events: SelectAll<LocalBoxStream<'static, (Subject, watcher::Result<Event<Metadata>>)>>,
    running: HashMap<Arc<ApiResource>, Running>,
    has_discovered: bool,
}

impl Streams {
    pub fn new(connection: &Connection, source_kinds: &[SourceKind]) -> Self {
        let mut streams = Self { events: SelectAll::new(), running: HashMap::new(), has_discovered: false };
        for kind in source_kinds {
            let resource = Arc::new(ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", kind.api_kind())));
            streams.start(connection, Subject { resource, source_kind: Some(*kind) });
        }
        streams
    }

    /// Watches the kinds that were found, and gives those that the cluster no longer has.
    pub fn follow(&mut self, connection: &Connection, discovery: &Discovery) -> Vec<Arc<ApiResource>> {
        for resource in discovery.kinds.values() {
            self.start(connection, Subject { resource: resource.clone(), source_kind: None });
            self.has_discovered = true;
        }
        let is_gone = |resource: &Arc<ApiResource>| {
            discovery.errors.is_empty() && !discovery.kinds.values().any(|found| found == resource)
        };
        let gone = self.running.extract_if(|resource, running| running.is_workload && is_gone(resource));
        gone.inspect(|(_, running)| running.handle.abort()).map(|(resource, _)| resource).collect()
    }

    /// Whether every kind has been listed once.
    pub fn are_ready(&self) -> bool {
        self.has_discovered && self.running.values().all(|running| running.has_listed)
    }

    /// The next update. Dropping the future loses none.
    pub async fn next(&mut self, telemetry: &mut Telemetry) -> Option<Update> {
        loop {
            let (subject, event) = self.events.next().await?;
            if let (Ok(Event::InitDone), Some(running)) = (&event, self.running.get_mut(&subject.resource)) {
                running.has_listed = true;
                info!(kind = subject.resource.kind, "watching");
            }
            let update = match (event, subject.source_kind) {
                (Ok(event), Some(kind)) => source_update(kind, event),
                (Ok(event), None) => Some(workload_update(subject.resource, event, telemetry)),
                (Err(error), _) => {
                    if let Some(failure) = failure(error, &subject.resource) {
                        telemetry.watch_failed(&subject.resource, &failure);
                    }
                    None
                }
            };
            if update.is_some() {
                return update;
            }
        }
    }

    fn start(&mut self, connection: &Connection, subject: Subject) {
        if !self.running.contains_key(&subject.resource) {
            let (events, handle) = abortable(watch(connection.metadata_api(&subject.resource)));
            let running = Running { handle, is_workload: subject.source_kind.is_none(), has_listed: false };
            self.running.insert(subject.resource.clone(), running);
            self.events.push(events.map(move |event| (subject.clone(), event)).boxed_local());
        }
    }
}

fn watch(api: Api<Metadata>) -> impl Stream<Item = watcher::Result<Event<Metadata>>> {
    let start = move || watcher::watcher(api.clone(), watcher::Config::default().page_size(PAGE_SIZE)).boxed_local();
    let events = stream::unfold((start(), start), async |(mut events, start)| {
        let event = events.next().await?;
        let events = if event.as_ref().is_err_and(calls_for_new_list) { start() } else { events };
        Some((event, (events, start)))
    });
    events.default_backoff()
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

fn source_update(kind: SourceKind, event: Event<Metadata>) -> Option<Update> {
    let id = |object: &Metadata| {
        SourceId::new(object.metadata.namespace.as_deref(), kind, object.metadata.name.as_deref()?).ok()
    };
    Some(match event {
        Event::Init => Update::SourceListStarted(kind),
        Event::InitApply(object) | Event::Apply(object) => {
            Update::Source(id(&object)?, hash(&object.metadata.resource_version))
        }
        Event::Delete(object) => Update::SourceDeleted(id(&object)?),
        Event::InitDone => Update::SourceListEnded(kind),
    })
}

fn workload_update(resource: Arc<ApiResource>, event: Event<Metadata>, telemetry: &mut Telemetry) -> Update {
    match event {
        Event::Init => Update::WorkloadListStarted(resource),
        Event::InitApply(object) | Event::Apply(object) if object.metadata.deletion_timestamp.is_none() => {
            let workload = WorkloadId::of(&resource, &object.metadata);
            let summary = Summary::of(&workload, &object.metadata);
            if summary.pause_period.is_none() {
                telemetry.warn_once(&format!("{workload}: ignoring {PAUSE_PERIOD}; expected a duration such as 5m"));
            }
            Update::Workload(workload, summary)
        }
        Event::InitApply(object) | Event::Apply(object) | Event::Delete(object) => {
            Update::WorkloadDeleted(WorkloadId::of(&resource, &object.metadata))
        }
        Event::InitDone => Update::WorkloadListEnded(resource),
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

#[cfg(test)]
mod tests {
    use std::convert::Infallible;

    use http::{Request, Response};
    use kube::{Client, client::Body};
    use rstest::rstest;

    use super::*;
    use crate::transport::failing_on_status;

    const TOO_LARGE: &str = r#"{"type":"ERROR","object":{"code":504,"message":"Timeout: Too large resource version"}}"#;

    #[rstest]
    #[case::refused_on_many_lines(
        403,
        "{\n\"message\": \"secrets is forbidden: User \\\"x\\\" cannot watch\"\n}\n",
        "not allowed to watch secrets; grant that right",
        false
    )]
    #[case::proxy(502, "<html>\n</html>\n", "Bad Gateway (502)", false)]
    #[case::restored(200, TOO_LARGE, "Timeout: Too large resource version (504)", true)]
    #[case::damaged(200, "\"hunter2\"\n", "the API server's response cannot be decoded", true)]
    #[tokio::test(start_paused = true)]
    async fn a_failed_watch_is_named_and_lists_again_where_it_cannot_go_on(
        #[case] code: u16,
        #[case] body: &'static str,
        #[case] expected: &str,
        #[case] lists_again: bool,
    ) {
        let server = tower::service_fn(move |request: Request<Body>| async move {
            let is_watch = request.uri().query().unwrap().contains("watch=true");
            let (code, body) =
                if is_watch { (code, body) } else { (200, r#"{"metadata":{"resourceVersion":"1"},"items":[]}"#) };
            Ok::<_, Infallible>(Response::builder().status(code).body(Body::from(Vec::from(body))).unwrap())
        });
        let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("", "v1", "Secret"));
        let api = Api::all_with(failing_on_status(Client::new(server, "default")), &resource);
        let mut events: Vec<_> = watch(api).skip(2).take(2).collect().await;
        assert_eq!(matches!(events[1], Ok(Event::Init)), lists_again);
        assert_eq!(failure(events.remove(0).unwrap_err(), &resource).unwrap().to_string(), expected);
    }
}
