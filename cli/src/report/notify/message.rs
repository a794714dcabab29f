//! What is posted: one notification for each workload, gathered into messages.

use serde::Serialize;

use crate::report::event::{Event, Topic};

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
}

impl Notification {
    pub fn of(topic: Topic, Event { workload, sources, message, .. }: &Event) -> Self {
        Self {
            topic,
            namespace: workload.namespace.clone(),
            workload: workload.path(),
            sources: sources.clone(),
            detail: Some(message.clone()).filter(|message| !message.is_empty()),
        }
    }
}

/// Notifications of one topic that are posted together.
#[derive(Debug)]
pub struct Message {
    pub topic: Topic,
    pub notifications: Vec<Notification>,
}
