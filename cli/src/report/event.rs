//! Something that has happened to a workload.

use std::rc::Rc;

use serde::Serialize;

use crate::workload::Key;

const MAX_NAMES: usize = 3;

#[derive(Clone, Debug)]
pub(crate) struct Event {
    pub workload: Key,
    pub uid: Option<Rc<str>>,
    pub kind: EventKind,
    pub sources: Vec<String>,
    pub message: String,
    /// Tells it from others of its kind. Replicas that see the same thing make one Kubernetes Event.
    pub occurrence: u64,
}

#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub(crate) enum EventKind {
    /// This replica's touch has rolled it.
    Rolled,
    WouldRoll,
    /// Its record shows a new rollout, whoever wrote it.
    Restamped,
    /// The same for a paced change, which is notified as a whole.
    Released,
    /// A paced change that it is in has gone to its first workload, or has reached its last.
    ChangeStarted,
    ChangeArrived,
    Paused,
    Promoted,
    Undone,
    Waiting,
    Halted,
    /// A halt that an earlier leader found.
    StillHalted,
    Resumed,
    /// Its pods have returned to an earlier version of a pinned source.
    RolledBack,
    /// A canary could not show whether the change is good, so another workload tries.
    Inconclusive,
    /// It has passed by its pods alone, since a check had no answer.
    Unchecked,
    Restarting,
    Restarted,
    RestartWaiting,
    RestartStopped,
    RestartResumed,
}

/// What a notification is about.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize, clap::ValueEnum)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Topic {
    Rollout,
    Halt,
    Recovery,
    Rollback,
    Arrival,
}

/// Where an event goes, and under which name.
pub(super) struct Channels {
    pub log: Option<&'static str>,
    /// The reason of a Kubernetes Event.
    pub reason: Option<&'static str>,
    pub topic: Option<Topic>,
    pub is_warning: bool,
}

impl EventKind {
    pub(super) fn channels(self) -> Channels {
        let (log, reason, topic, is_warning) = match self {
            Self::Rolled => (Some("rolled"), None, None, false),
            Self::WouldRoll => (Some("would roll"), None, Some(Topic::Rollout), false),
            Self::Restamped => (None, Some("Restamped"), Some(Topic::Rollout), false),
            Self::Released => (None, Some("Restamped"), None, false),
            Self::ChangeStarted => (None, None, Some(Topic::Rollout), false),
            Self::ChangeArrived => (None, None, Some(Topic::Arrival), false),
            Self::Paused => (None, Some("RolloutPaused"), None, false),
            Self::Undone => (None, Some("RolloutUndone"), None, false),
            Self::Promoted => (None, Some("RolloutPromoted"), None, false),
            Self::Waiting => (Some("waiting"), Some("RestampWaiting"), None, false),
            Self::Halted => (Some("halted"), Some("RolloutHalted"), Some(Topic::Halt), true),
            // The earlier leader may have been killed before its Event was sent.
            Self::StillHalted => (Some("still halted"), Some("RolloutHalted"), None, true),
            Self::Resumed => (Some("resumed"), Some("RolloutResumed"), Some(Topic::Recovery), false),
            Self::RolledBack => (Some("rolled back"), Some("RolledBack"), Some(Topic::Rollback), true),
            Self::Inconclusive => (Some("inconclusive"), Some("RolloutInconclusive"), None, true),
            Self::Unchecked => (Some("unchecked"), Some("RolloutUnchecked"), None, true),
            Self::Restarting => (Some("restart"), Some("Restarting"), None, false),
            Self::Restarted => (Some("restart"), Some("Restarted"), None, false),
            Self::RestartWaiting => (Some("restart"), Some("RestartWaiting"), None, false),
            Self::RestartStopped => (Some("restart"), Some("RestartStopped"), Some(Topic::Halt), true),
            Self::RestartResumed => (Some("restart"), Some("RestartResumed"), Some(Topic::Recovery), false),
        };
        Channels { log, reason, topic, is_warning }
    }
}

impl Event {
    /// The message of its Kubernetes Event.
    pub(super) fn summary(&self) -> String {
        match (self.kind, self.sources.as_slice()) {
            (EventKind::Restamped, _) if !self.message.is_empty() => self.message.clone(),
            (EventKind::Restamped | EventKind::Released, []) => "Rolling: the stamps were out of date".to_owned(),
            (EventKind::Restamped | EventKind::Released, sources) => format!("Rolling: {} changed", sources.join(", ")),
            (EventKind::Waiting, _) => format!("Waiting: {}", self.message.trim_start_matches("waiting: ")),
            _ => self.message.clone(),
        }
    }
}

/// Whoever can write a workload chooses some of the text, and must not steer a terminal or a chat with it.
pub(crate) fn one_line(text: &str) -> String {
    text.replace(char::is_control, " ")
}

/// Such as `a, b, c and 2 more`.
pub(crate) fn some_of(names: &[String]) -> String {
    match names.split_at_checked(MAX_NAMES) {
        Some((first, rest)) if !rest.is_empty() => format!("{} and {} more", first.join(", "), rest.len()),
        _ => names.join(", "),
    }
}
