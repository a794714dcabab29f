//! Events on workloads.

use std::{collections::VecDeque, time::Duration};

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
};
use kube::{
    Api, Client,
    api::{ApiResource, ObjectMeta, PostParams},
};

use crate::{failure::Failure, touch::hash, watch::look::Key};

const COMPONENT: &str = "restamp";
const MAX_IN_FLIGHT: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(15);

/// Past this many unsent, the oldest go: the log has them too.
const MAX_WAITING: usize = 5000;

/// Leaves room for a dash and 16 digits in a name's 253 characters.
const MAX_NAME_PREFIX: usize = 236;

pub struct EventDraft {
    pub workload: Key,
    pub uid: Option<String>,
    pub reason: &'static str,
    pub is_warning: bool,
    pub message: String,
    /// Tells it from others with the same reason. It goes into the Event's name, so of two replicas
    /// that see the same thing, only the first makes an Event.
    pub occasion: u64,
}

pub struct Outbox {
    client: Client,
    waiting: VecDeque<(EventDraft, Timestamp)>,
    in_flight: FuturesUnordered<LocalBoxFuture<'static, Result<(), Failure>>>,
}

impl Outbox {
    pub fn new(client: Client) -> Self {
        Self { client, waiting: VecDeque::new(), in_flight: FuturesUnordered::new() }
    }

    pub fn add(&mut self, draft: EventDraft) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting.pop_front();
        }
        self.waiting.push_back((draft, Timestamp::now()));
    }

    pub fn send_some(&mut self) {
        let count = self.waiting.len().min(MAX_IN_FLIGHT - self.in_flight.len());
        for (draft, at) in self.waiting.drain(..count) {
            self.in_flight.push(Box::pin(send(self.client.clone(), draft, at)));
        }
    }

    /// The next result, or `None` at once if nothing is in flight.
    pub async fn next(&mut self) -> Option<Result<(), Failure>> {
        self.in_flight.next().await
    }
}

async fn send(client: Client, draft: EventDraft, at: Timestamp) -> Result<(), Failure> {
    let EventDraft { workload, uid, reason, is_warning, message, occasion } = draft;
    let prefix = workload.name.get(..MAX_NAME_PREFIX).unwrap_or(&workload.name).trim_end_matches('.');
    let name = format!("{prefix}-{:016x}", hash(&(&uid, reason, occasion)));
    let event = Event {
        metadata: ObjectMeta { name: Some(name), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(workload.resource.api_version.clone()),
            kind: Some(workload.resource.kind.clone()),
            namespace: Some(workload.namespace.clone()),
            name: Some(workload.name.clone()),
            uid,
            ..ObjectReference::default()
        },
        type_: Some(if is_warning { "Warning" } else { "Normal" }.to_owned()),
        reason: Some(reason.to_owned()),
        message: Some(message),
        source: Some(EventSource { component: Some(COMPONENT.to_owned()), host: None }),
        count: Some(1),
        first_timestamp: Some(Time(at)),
        last_timestamp: Some(Time(at)),
        ..Event::default()
    };
    let api: Api<Event> = Api::namespaced(client, &workload.namespace);
    match tokio::time::timeout(TIMEOUT, api.create(&PostParams::default(), &event)).await {
        Ok(Ok(_)) => Ok(()),
        Ok(Err(kube::Error::Api(status))) if status.is_already_exists() => Ok(()),
        Ok(Err(error)) => Err(Failure::of(&error, "create", &ApiResource::erase::<Event>(&()))),
        Err(_) => Err(Failure::TimedOut),
    }
}
