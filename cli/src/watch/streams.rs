//! Metadata-only watches. Each object is cut down to an [`Update`] as it arrives.

use std::{collections::HashMap, sync::Arc};

use futures::{
    StreamExt,
    stream::{AbortHandle, LocalBoxStream, SelectAll, abortable},
};
use kube::{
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
            let config = watcher::Config::default().page_size(PAGE_SIZE);
            let (events, handle) =
                abortable(watcher::watcher(connection.metadata_api(&subject.resource), config).default_backoff());
            let running = Running { handle, is_workload: subject.source_kind.is_none(), has_listed: false };
            self.running.insert(subject.resource.clone(), running);
            self.events.push(events.map(move |event| (subject.clone(), event)).boxed_local());
        }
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
