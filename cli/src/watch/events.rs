//! The Event on a workload that says which sources rolled it.

use std::{collections::VecDeque, time::Duration};

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::Time,
    jiff::Timestamp,
};
use kube::{
    Api, Client,
    api::{ApiResource, ObjectMeta, PostParams},
};

use crate::{failure::Failure, touch::WorkloadId};

const COMPONENT: &str = "restamp";
const MAX_IN_FLIGHT: usize = 2;
const TIMEOUT: Duration = Duration::from_secs(15);

/// Past this many unsent, the oldest go: the log has them too.
const MAX_WAITING: usize = 5000;

struct Rollout {
    workload: WorkloadId,
    uid: Option<String>,
    message: String,
    at: Timestamp,
}

pub struct Events {
    client: Client,
    waiting: VecDeque<Rollout>,
    in_flight: FuturesUnordered<LocalBoxFuture<'static, Result<(), Failure>>>,
}

impl Events {
    pub fn new(client: Client) -> Self {
        Self { client, waiting: VecDeque::new(), in_flight: FuturesUnordered::new() }
    }

    pub fn add(&mut self, workload: &WorkloadId, metadata: &ObjectMeta, sources: &[String]) {
        if self.waiting.len() == MAX_WAITING {
            self.waiting.pop_front();
        }
        let message = match sources {
            [] => "Rolling: the stamps were out of date".to_owned(),
            _ => format!("Rolling: {} changed", sources.join(", ")),
        };
        self.waiting.push_back(Rollout {
            workload: workload.clone(),
            uid: metadata.uid.clone(),
            message,
            at: Timestamp::now(),
        });
    }

    pub fn send_some(&mut self) {
        let count = self.waiting.len().min(MAX_IN_FLIGHT - self.in_flight.len());
        for rollout in self.waiting.drain(..count) {
            self.in_flight.push(Box::pin(send(self.client.clone(), rollout)));
        }
    }

    /// The next result, or `None` at once if nothing is in flight.
    pub async fn next(&mut self) -> Option<Result<(), Failure>> {
        self.in_flight.next().await
    }
}

async fn send(client: Client, Rollout { workload, uid, message, at }: Rollout) -> Result<(), Failure> {
    let api: Api<Event> = Api::namespaced(client, &workload.namespace);
    let event = Event {
        metadata: ObjectMeta { generate_name: Some(format!("{}-", workload.name)), ..ObjectMeta::default() },
        involved_object: ObjectReference {
            api_version: Some(workload.resource.api_version.clone()),
            kind: Some(workload.resource.kind.clone()),
            namespace: Some(workload.namespace),
            name: Some(workload.name),
            uid,
            ..ObjectReference::default()
        },
        type_: Some("Normal".to_owned()),
        reason: Some("Restamped".to_owned()),
        message: Some(message),
        source: Some(EventSource { component: Some(COMPONENT.to_owned()), host: None }),
        count: Some(1),
        first_timestamp: Some(Time(at)),
        last_timestamp: Some(Time(at)),
        ..Event::default()
    };
    let created = tokio::time::timeout(TIMEOUT, api.create(&PostParams::default(), &event))
        .await
        .map_err(|_| Failure::TimedOut)?;
    created.map(drop).map_err(|error| Failure::of(&error, "create", &ApiResource::erase::<Event>(&())))
}
