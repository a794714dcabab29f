//! What state a workload is in, and why it waits. `status`, `explain`, metrics and Events are views of these.

use std::fmt;

use restamp_policy::{
    reason::Blocker,
    record::{Record, Versions},
};
use serde::Serialize;

use super::Key;

/// What `status` shows as a workload's state, in the order in which it lists them.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Phase {
    /// A change waits, and the workload has no ready pod.
    Down,
    /// The template is current, and the pods are not getting there.
    Stuck,
    /// This command's touch has rolled it.
    Rolled,
    /// A touch would roll it.
    Stale,
    Waiting,
    Unreadable,
    /// The policy did not see the touch.
    Unanswered,
    /// Its changes were taken as seen, with no restart.
    Recorded,
    /// The template is current, and pods with old stamps are being replaced.
    Rolling,
    /// Its pods have a paced change, and have not been healthy for long enough.
    Baking,
    Untracked,
    /// Current as far as the user may read.
    Unchecked,
    Current,
}

impl Phase {
    pub fn needs_attention(self) -> bool {
        matches!(self, Self::Down | Self::Stuck | Self::Stale | Self::Waiting | Self::Unreadable | Self::Unanswered)
    }
}

impl fmt::Display for Phase {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

/// Why a change has not reached a workload.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum WaitCause {
    /// The policy's own reason. For a paced change, the planner may know one of the causes below instead.
    #[error("the policy holds its change back")]
    Policy(Blocker),
    #[error("a required source is missing, or the record gives no reason")]
    Unexplained,
    #[error("a source changed, but its pause-period has not passed, or a source flaps")]
    Cooldown,
    #[error("an undo keeps it on an earlier version")]
    Behind,
    #[error("its restart is not finished")]
    Restarting,
    #[error("writing its record would restart it, since another webhook changes the pod template")]
    OtherAdmission,

    // A paced change that may stand still for any time.
    #[error("its change is halted: {0} failed with it")]
    Halted(String),
    #[error("its change is paused")]
    Paused,
    #[error("it is outside its window")]
    Window,
    #[error("restamp/order on its Namespace is not a whole number")]
    InvalidNamespaceOrder,
    #[error("no watcher is running, so nothing will release it")]
    NoWatcher,

    // A paced change that goes to other workloads first.
    #[error("{0} is rolling out or baking")]
    Canary(Key),
    #[error("{0} has a lower order and goes first")]
    Order(Key),
    #[error("it cannot show whether the change is good, so {0} goes first")]
    NoEvidence(Key),
    #[error("{0} is in the step before it")]
    Step(Key),
    #[error("as many workloads are rolling as --max-rolling allows")]
    MaxRolling,

    // A paced change that could not be released even in its turn.
    #[error("the policy has not checked {0} for the change yet")]
    Unchecked(Key),
    #[error("the watcher is preparing its release")]
    Preparing,
    #[error("its release has failed, and is tried again")]
    Retrying,
    #[error("it is not healthy yet: {0}")]
    Unhealthy(String),
    #[error("it has failed, and tries the change again once it has been healthy on its good version for a bake")]
    Recovering,
    #[error("its pause-period has not passed")]
    PausePeriod,
    #[error("its change was undone, and the watcher is finding out whether a pod has read it")]
    Undone,
    #[error("its Namespace cannot be read for restamp/order: {0}")]
    NamespaceUnread(String),
    #[error("a source of its name cannot be read, to tell whether it is a replica: {0}")]
    ReplicaUnread(String),
    #[error("the watcher has not been able to list {0}")]
    Listing(String),
    #[error("the watcher does not have the Lease: {0}")]
    NoLease(String),
}

impl WaitCause {
    /// What the record alone shows, if it shows a change that has not arrived.
    pub fn of_record(record: &Record) -> Option<Self> {
        // While a change is due, one that a pin sets aside is not what the workload waits for.
        let has_due = record.all_versions().any(|(_, it)| it.is_due());
        let mut stopping = record.all_versions().map(|(_, it)| it).filter(|it| it.is_due() || !has_due);
        let halt = stopping.clone().filter(|it| it.is_rejected()).find_map(Versions::halt);
        Some(match (record.wait.as_ref().map(|wait| wait.reason), halt) {
            _ if record.cooldown => Self::Cooldown,
            (Some(Blocker::Paced), Some(halt)) => Self::Halted(halt.workload.clone()),
            (Some(Blocker::Paced), None) if stopping.any(Versions::is_paused) => Self::Paused,
            (Some(reason), _) => Self::Policy(reason),
            (None, _) if stopping.any(Versions::is_behind) => Self::Behind,
            (None, _) if record.waiting_sources().next().is_some() => Self::Unexplained,
            (None, _) => record.pending_restart.as_ref().map(|_| Self::Restarting)?,
        })
    }

    /// Whether a paced change is on its way, and the workload only waits for its turn.
    pub fn is_turn(&self) -> bool {
        self.label() == "paced" && *self != Self::NoWatcher
    }

    /// The `reason` of the workload's series in the metrics.
    pub fn label(&self) -> &'static str {
        match self {
            Self::Policy(Blocker::Hold) => "hold",
            Self::Policy(Blocker::MissingSource) => "missingSource",
            Self::Policy(Blocker::InvalidAnnotation) | Self::InvalidNamespaceOrder => "doubt",
            Self::Unexplained => "waiting",
            Self::Cooldown => "resting",
            Self::Behind => "behind",
            Self::Restarting => "restarting",
            Self::OtherAdmission => "otherAdmission",
            Self::Halted(_) => "halted",
            Self::Paused => "paused",
            Self::Window => "window",
            _ => "paced",
        }
    }
}
