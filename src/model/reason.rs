//! Reason codes: what each warning is about, so that no program has to read the policy's English.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a change waits for.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each text says it")]
pub enum Blocker {
    #[error("restamp/hold is on; remove that annotation when the pods may roll")]
    Hold,
    #[error("the hold setting is on; turn it off in the policy's settings when the pods may roll")]
    HoldSetting,
    #[error("the live settings are unusable; fix or delete the ConfigMap of settingsFrom")]
    UnusableSettings,
    #[error("an annotation is invalid; fix the one that another warning names")]
    #[serde(rename = "doubt")]
    InvalidAnnotation,
    #[error("a required source or key is missing; create it, and the rollout follows")]
    MissingSource,
    #[error("only a new name for the template starts new pods; change or remove the Knative template's metadata.name")]
    FixedName,
    #[error("it rolls within its restamp/window; restamp watch releases it")]
    Window,
    #[error("its rollout is paced; restamp watch releases it")]
    Paced,
    #[error(
        "restamp watch waits for its pause-period to pass, or for a source to stop flapping; restamp sync rolls it now"
    )]
    Cooldown,
}

impl Blocker {
    /// The one of the record's four that stands for it.
    pub fn as_stored(self) -> Self {
        match self {
            Self::Hold | Self::HoldSetting | Self::FixedName | Self::Cooldown => Self::Hold,
            Self::UnusableSettings | Self::InvalidAnnotation => Self::InvalidAnnotation,
            Self::MissingSource => Self::MissingSource,
            Self::Window | Self::Paced => Self::Paced,
        }
    }
}

/// What a warning is about.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
pub enum Reason {
    /// This request rolls the workload.
    Rolling,
    /// Another workload has failed with a change.
    Halted,
    /// A person has paused a change.
    Paused,
    /// The restart is left to the command.
    RestartPending,
    /// A required source or key is missing.
    MissingSource,
    /// Sources could not be read.
    Unreadable,
    /// An annotation, or the live settings, cannot be parsed or used.
    InvalidConfig,
    /// The workload could not be stamped.
    NotStamped,
    /// A change will not restart the pods, although that seems to be meant.
    WillNotRestart,
    /// Something was recorded without a restart.
    Recorded,
    /// The workload is no longer tracked.
    OptedOut,
    /// An undo has left the workload behind a source.
    Behind,
    /// The workload failed on a source's content, and has returned to the version before.
    RolledBack,
    /// The workload cannot return to an earlier version, since no copy holds it.
    NoCopy,
    /// A source is not pinned although it is to be, or the other way round.
    NotPinned,
    /// Anything else that a user should know.
    Advice,
    /// A change waits.
    #[serde(untagged)]
    Waiting(Blocker),
}

impl Reason {
    /// Whether the warning says what the workload waits for.
    pub fn explains_wait(self) -> bool {
        use Reason::*;
        matches!(self, Waiting(_) | Halted | Paused | RestartPending | MissingSource | Behind | RolledBack)
    }
}

/// One of the policy's warnings.
#[derive(Clone, Debug, Eq, PartialEq)]
pub struct PolicyWarning {
    /// What it is about.
    pub reason: Reason,
    /// Its text, without the leading `restamp: `.
    pub text: String,
}

impl fmt::Display for PolicyWarning {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
