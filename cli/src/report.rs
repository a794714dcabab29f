//! What the watcher tells people: the log, Kubernetes Events, notifications and metrics.
//!
//! Whatever happens to a workload is one [`Event`], and [`EventKind::channels`] says where it goes.

mod event;
pub(crate) mod log;
pub(crate) mod metrics;
pub(crate) mod notify;
pub(crate) mod outbound;
pub(crate) mod outcomes;
mod recorder;

use std::cell::Cell;

use kube::Client;
use tracing::{info, warn};

pub(crate) use self::{
    event::{Event, EventKind, one_line, some_of},
    recorder::record_now,
};
use self::{
    metrics::Metrics,
    notify::{Notification, Notifier},
    recorder::Recorder,
};

pub(crate) struct Reporter {
    pub metrics: Metrics,
    pub notifier: Notifier,
    /// `None` for a watcher that writes nothing.
    recorder: Option<Recorder>,
    /// Another replica sends the notifications.
    pub is_follower: Cell<bool>,
}

impl Reporter {
    pub fn new(client: &Client, notifier: Notifier, is_dry_run: bool) -> Self {
        let recorder = (!is_dry_run).then(|| Recorder::start(client.clone()));
        Self { metrics: Metrics::default(), notifier, recorder, is_follower: Cell::new(false) }
    }

    pub fn report(&self, event: Event) {
        let channels = event.kind.channels();
        let (workload, sources) = (&event.workload, event.sources.join(","));
        let text = Some(&event.message).filter(|message| !message.is_empty());
        match (channels.log, event.kind) {
            (None, _) => {}
            (Some(headline), EventKind::Rolled) => info!(%workload, sources, warnings = text, "{headline}"),
            (Some(headline), EventKind::Waiting) => info!(%workload, warnings = text, "{headline}"),
            (Some(headline), _) if channels.is_warning => warn!(%workload, sources, detail = text, "{headline}"),
            (Some(headline), _) => info!(%workload, sources, detail = text, "{headline}"),
        }
        match event.kind {
            EventKind::Rolled => _ = self.metrics.rollouts.inc(),
            EventKind::WouldRoll => _ = self.metrics.dry_run_rollouts.inc(),
            _ => {}
        }
        if let Some(topic) = channels.topic.filter(|_| !self.is_follower.get()) {
            self.notifier.send(Notification::of(topic, &event));
        }
        if let Some(recorder) = &self.recorder {
            recorder.record(&event);
        }
    }

    /// While it is busy, Events wait, so that a wide fan-out gets the API server to itself.
    pub fn set_busy(&self, is_busy: bool) {
        if let Some(recorder) = &self.recorder {
            recorder.set_busy(is_busy);
        }
    }

    /// Sends what has been gathered. The caller bounds the wait.
    pub async fn close(mut self) {
        if let Some(recorder) = self.recorder {
            recorder.close().await;
        }
        self.notifier.close().await;
    }
}
