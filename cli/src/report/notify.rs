//! Notifications: rollouts, halts, rollbacks and arrivals, posted to a URL.
//!
//! The watcher hands over a [`Notification`] and goes on. One task gathers notifications into messages (`batch`),
//! and another writes each in the receiver's form (`format`) and posts it (`receiver`).

mod batch;
mod format;
mod message;
mod receiver;
#[cfg(test)]
mod tests;

use std::path::PathBuf;

use anyhow::Result;
use kube::Client;
use prometheus_client::registry::Registry;
use tokio::{
    sync::{mpsc, watch},
    task::JoinHandle,
};

pub(super) use self::message::Notification;
use self::{
    format::{Format, Style},
    receiver::{OUTCOMES, Receiver},
};
use super::{event::Topic, outcomes::Outcomes};

/// Messages that may wait for a slow receiver. Later ones are dropped.
const MAX_WAITING: usize = 100;

#[derive(clap::Args)]
#[command(next_help_heading = "Notifications")]
pub(crate) struct NotifyOptions {
    /// Post rollouts, halts, rollbacks and arrivals to the URL in this file
    #[arg(long, value_name = "FILE")]
    notify_url_file: Option<PathBuf>,
    /// The form that the receiver expects
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "json", ignore_case = true)]
    notify_format: Format,
    /// What each message begins with, such as the cluster's name
    #[arg(long, value_name = "TEXT", default_value = "restamp")]
    notify_title: String,
    /// Post only these events, separated by commas
    #[arg(long, value_enum, value_name = "EVENTS", value_delimiter = ',', ignore_case = true)]
    notify_events: Vec<Topic>,
}

/// The watcher's end. No call but `close` waits, and with no URL none does anything.
#[derive(Default)]
pub(crate) struct Notifier {
    running: Option<Running>,
    outcomes: Outcomes,
}

struct Running {
    /// Empty for all.
    topics: Vec<Topic>,
    notifications: mpsc::UnboundedSender<Notification>,
    expects_more: watch::Sender<bool>,
    delivery: JoinHandle<()>,
}

impl NotifyOptions {
    /// Fails if the file holds no URL.
    pub fn start(&self, client: Client, is_dry_run: bool) -> Result<Notifier> {
        let Some(url_file) = &self.notify_url_file else { return Ok(Notifier::default()) };
        let outcomes = Outcomes::default();
        let receiver = Receiver::new(url_file, outcomes.clone())?;
        let style = Style { format: self.notify_format, title: self.notify_title.clone(), is_dry_run };

        let (notifications, incoming) = mpsc::unbounded_channel();
        let (expects_more, expectation) = watch::channel(false);
        let (messages, mut waiting) = mpsc::channel::<message::Message>(MAX_WAITING);
        let dropped = outcomes.of("dropped");
        tokio::spawn(batch::gather(incoming, expectation, move |message| {
            if messages.try_send(message).is_err() {
                dropped.inc();
            }
        }));
        let delivery = tokio::spawn(async move {
            while let Some(mut message) = waiting.recv().await {
                message.add_writes(&client).await;
                receiver.deliver(&style.body(&message)).await;
            }
        });
        let topics = self.notify_events.clone();
        Ok(Notifier { running: Some(Running { topics, notifications, expects_more, delivery }), outcomes })
    }
}

impl Notifier {
    pub fn register(&self, registry: &mut Registry) {
        // An alert on an increase misses the first one of a series that starts at 1.
        OUTCOMES.into_iter().for_each(|outcome| drop(self.outcomes.of(outcome)));
        let help = "Notifications, by `outcome`: sent, retried, failed, or dropped from a full queue";
        registry.register("notifications", help, self.outcomes.0.clone());
    }

    pub fn send(&self, notification: Notification) {
        if let Some(running) = &self.running
            && (running.topics.is_empty() || running.topics.contains(&notification.topic))
        {
            running.notifications.send(notification).ok();
        }
    }

    /// While this is true, rollouts are kept back for one message.
    pub fn expect_more(&self, is_expected: bool) {
        if let Some(running) = &self.running {
            running.expects_more.send_if_modified(|was| std::mem::replace(was, is_expected) != is_expected);
        }
    }

    /// Posts what has been gathered. The caller bounds the wait.
    pub async fn close(&mut self) {
        if let Some(Running { notifications, delivery, .. }) = self.running.take() {
            drop(notifications);
            delivery.await.ok();
        }
    }
}
