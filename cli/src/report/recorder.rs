//! Kubernetes Events on workloads.

use std::time::Duration;

use futures::{StreamExt, stream};
use k8s_openapi::{api::core::v1, apimachinery::pkg::apis::meta::v1::Time};
use kube::{Client, api::ApiResource};
use serde::de::IgnoredAny;
use serde_json::{
    json,
    value::{RawValue, to_raw_value},
};
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
    time::{Instant, timeout_at},
};

use super::{Event, log};
use crate::cluster::{clock, error::RequestError, hash, request::Collection};

const COMPONENT: &str = "restamp";
const MAX_IN_FLIGHT: usize = 2;

/// Past this many unsent, later ones are dropped: the log has them too.
const MAX_WAITING: usize = 5000;

/// How long an Event waits for a busy watcher.
const MAX_DELAY: Duration = Duration::from_secs(60);

/// Leaves room for a dash and 16 digits in a name's 253 characters.
const MAX_NAME_PREFIX: usize = 236;

/// As text, which takes the least memory.
struct Unsent {
    namespace: String,
    json: Box<RawValue>,
    due: Instant,
}

/// For a command that runs once.
pub(crate) async fn record_now(client: &Client, event: &Event) -> Result<(), RequestError> {
    let Some(unsent) = Unsent::of(event) else { return Ok(()) };
    unsent.send(client).await.map(drop)
}

pub(super) struct Recorder {
    unsent: mpsc::Sender<Unsent>,
    is_busy: watch::Sender<bool>,
    task: JoinHandle<()>,
}

impl Recorder {
    pub fn start(client: Client) -> Self {
        let ((unsent, mut receiver), (is_busy, busy)) = (mpsc::channel(MAX_WAITING), watch::channel(false));
        let events = stream::poll_fn(move |context| receiver.poll_recv(context));
        let task = tokio::spawn(events.for_each_concurrent(MAX_IN_FLIGHT, move |event: Unsent| {
            let (client, mut busy) = (client.clone(), busy.clone());
            async move {
                timeout_at(event.due, busy.wait_for(|is_busy| !is_busy)).await.ok();
                match event.send(&client).await {
                    Ok(IgnoredAny) | Err(RequestError::Conflict) => {}
                    Err(error) => log::request_failed("cannot record an Event", &error),
                }
            }
        }));
        Self { unsent, is_busy, task }
    }

    pub fn record(&self, event: &Event) {
        if let Some(unsent) = Unsent::of(event) {
            self.unsent.try_send(unsent).ok();
        }
    }

    pub fn set_busy(&self, is_busy: bool) {
        self.is_busy.send_if_modified(|was| std::mem::replace(was, is_busy) != is_busy);
    }

    pub async fn close(self) {
        drop((self.unsent, self.is_busy));
        self.task.await.ok();
    }
}

impl Unsent {
    /// `None` for a kind that has no Kubernetes Event.
    fn of(event: &Event) -> Option<Self> {
        let (Event { workload, uid, occurrence, .. }, channels) = (event, event.kind.channels());
        let (uid, reason, time) = (uid.as_deref(), channels.reason?, Time(clock::now()));
        let prefix = workload.name.get(..MAX_NAME_PREFIX).unwrap_or(&workload.name).trim_end_matches('.');
        let object = json!({
            "apiVersion": "v1",
            "kind": "Event",
            // The name follows from the occurrence, so the API server takes the Event only once.
            "metadata": {"name": format!("{prefix}-{:016x}", hash(&(uid, reason, occurrence)))},
            "involvedObject": {
                "apiVersion": workload.resource.api_version,
                "kind": workload.resource.kind,
                "namespace": workload.namespace,
                "name": workload.name,
                "uid": uid,
            },
            "type": if channels.is_warning { "Warning" } else { "Normal" },
            "reason": reason,
            "message": event.summary(),
            "source": {"component": COMPONENT},
            "count": 1,
            "firstTimestamp": time,
            "lastTimestamp": time,
        });
        let json = to_raw_value(&object).ok()?;
        Some(Self { namespace: workload.namespace.clone(), json, due: Instant::now() + MAX_DELAY })
    }

    async fn send(&self, client: &Client) -> Result<IgnoredAny, RequestError> {
        Collection::namespaced(client, &ApiResource::erase::<v1::Event>(&()), &self.namespace).create(&self.json).await
    }
}
