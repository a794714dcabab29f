//! What is posted: one notification for each workload, gathered into messages.

use std::time::Duration;

use kube::Client;
use serde::Serialize;
use tokio::time::{Instant, timeout_at};

use crate::{
    report::event::{Event, EventKind, Topic},
    workload::{WorkloadId, failed_write::FailedWrite},
};

/// A halt is posted without what takes longer to find out.
const READ_LIMIT: Duration = Duration::from_secs(3);

/// What happened to one workload.
#[derive(Clone, Debug, Serialize)]
pub struct Notification {
    #[serde(skip)]
    pub topic: Topic,
    pub namespace: String,
    /// Such as `deployment/web`.
    pub workload: String,
    pub sources: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The workload, if it has halted a change.
    #[serde(skip)]
    pub failed: Option<WorkloadId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<FailedWrite>,
    /// The command to run next. It holds only names that Kubernetes has checked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl Notification {
    pub fn of(topic: Topic, Event { workload, kind, sources, message, .. }: &Event) -> Self {
        let namespace = &workload.namespace;
        let next = match (kind, sources.first()) {
            (EventKind::Halted, Some(source)) => Some(format!("restamp rollout status -n {namespace} {source}")),
            (EventKind::RestartStopped, _) => Some(format!("restamp explain -n {namespace} {}", workload.path())),
            _ => None,
        };
        Self {
            topic,
            namespace: workload.namespace.clone(),
            workload: workload.path(),
            sources: sources.clone(),
            detail: Some(message.clone()).filter(|message| !message.is_empty()),
            failed: (*kind == EventKind::Halted).then(|| WorkloadId::clone(workload)),
            writes: Vec::new(),
            next,
        }
    }
}

/// Notifications of one topic that are posted together.
#[derive(Debug)]
pub struct Message {
    pub topic: Topic,
    pub notifications: Vec<Notification>,
}

impl Message {
    /// Tells of each halt who wrote what, as far as that can be read in time.
    pub async fn add_writes(&mut self, client: &Client) {
        let deadline = Instant::now() + READ_LIMIT;
        for Notification { failed, sources, writes, .. } in &mut self.notifications {
            let Some(failed) = failed else { continue };
            if let Ok(Ok(found)) = timeout_at(deadline, FailedWrite::read(client, failed, sources)).await {
                *writes = found;
            }
        }
    }
}
