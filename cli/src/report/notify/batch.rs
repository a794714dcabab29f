//! When notifications become a message.

use std::time::Duration;

use tokio::{
    sync::{mpsc::UnboundedReceiver, watch},
    time::{Instant, sleep_until},
};

use super::message::{Message, Notification};
use crate::report::event::Topic;

/// The time without a further notification after which a message is complete.
const QUIET: Duration = Duration::from_secs(2);

/// The longest that a rollout waits for the rest of its change, and that any other waits at all.
const MAX_ROLLOUT_DELAY: Duration = Duration::from_secs(15 * 60);
const MAX_URGENT_DELAY: Duration = Duration::from_secs(10);

struct Batch {
    messages: Vec<Message>,
    last_notification: Instant,
    deadline: Instant,
}

impl Batch {
    fn new() -> Self {
        Self { messages: Vec::new(), last_notification: Instant::now(), deadline: Instant::now() + MAX_ROLLOUT_DELAY }
    }

    fn add(&mut self, notification: Notification) {
        self.last_notification = Instant::now();
        if notification.topic != Topic::Rollout {
            self.deadline = self.deadline.min(self.last_notification + MAX_URGENT_DELAY);
        }
        // Halts and recoveries keep their order, so that the last word on a workload is the true one.
        let earlier = match notification.topic {
            Topic::Rollout => self.messages.iter_mut().find(|message| message.topic == Topic::Rollout),
            _ => self.messages.iter_mut().rfind(|message| message.topic != Topic::Rollout),
        };
        match earlier.filter(|message| message.topic == notification.topic) {
            Some(message) => message.notifications.push(notification),
            None => self.messages.push(Message { topic: notification.topic, notifications: vec![notification] }),
        }
    }

    fn due(&self, expects_more: bool) -> Instant {
        let can_wait = expects_more && self.messages.iter().all(|message| message.topic == Topic::Rollout);
        if can_wait { self.deadline } else { self.deadline.min(self.last_notification + QUIET) }
    }
}

/// Hands on messages until `notifications` is closed.
pub(super) async fn gather(
    mut notifications: UnboundedReceiver<Notification>,
    mut expects_more: watch::Receiver<bool>,
    mut hand_on: impl FnMut(Message),
) {
    while let Some(first) = notifications.recv().await {
        let mut batch = Batch::new();
        batch.add(first);
        loop {
            let due = batch.due(*expects_more.borrow_and_update());
            tokio::select! {
                biased;
                notification = notifications.recv() => match notification {
                    Some(notification) => batch.add(notification),
                    None => break,
                },
                Ok(()) = expects_more.changed() => {}
                () = sleep_until(due) => break,
            }
        }
        batch.messages.into_iter().for_each(&mut hand_on);
    }
}
