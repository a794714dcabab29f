//! What a touch asks of the policy.
//!
//! An instruction travels as JSON in a label, where JSON is not a valid value. The API server validates after
//! admission, so it refuses the whole patch unless the policy has removed the label. So nothing is stored, whatever
//! other webhooks did, if the policy is down, is of another version, or has nothing to write.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    record::{Halt, Verdict},
    source::SourceId,
};

/// The label that carries an instruction.
pub const LABEL: &str = "restamp/touch";

/// The field manager of a touch. It still marks the request once the label has gone.
pub const FIELD_MANAGER: &str = "restamp:touch";

/// The policy has no clock, so times come with an instruction, as Unix seconds.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub enum Instruction {
    /// Pass admission.
    Check(Check),
    /// Let paced changes roll.
    Release(Release),
    /// Note how the trials went. A failed one can still pass, or become exempt after its rollback, and the last one can
    /// still fail.
    Judge(Judgement),
    /// Halt waiting changes, or lift their halts.
    Halt(Vec<HaltUpdate>),
    /// Forget the waiting changes that were undone before any container read them.
    Dismiss {
        /// The [token](crate::record::Record::token) of the changes meant.
        token: String,
    },
    /// Note that a [pending restart](crate::record::PendingRestart) is carried out.
    Done {
        /// The rollout that it belongs to.
        roll: u64,
        /// The time.
        at: u64,
    },
    /// Override pace, window and halt, but not a hold.
    Now {
        /// The time.
        at: u64,
    },
    /// Record the present content as seen.
    NoRestart,
    /// Leave the present content of this pinned source for the version before, or do not take it.
    Undo(SourceId),
    /// Roll the pods that read rejected content live onto the good version's copy. The window is open.
    PinGood,
    /// Pause, resume or promote a waiting change.
    Steer(Steer),
}

/// The default only takes the workload through admission.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Check {
    /// If a change waits: when it was made.
    pub since: Option<u64>,
    /// No container can have read the change before `since`.
    pub sure: bool,
    /// Record a change as waiting, where it would roll at once.
    pub cooldown: bool,
    /// Write nothing unless the workload rolls. This makes a write safe without a dry run before it.
    pub only_if_rolling: bool,
    /// No pod of an earlier revision has read later content, so a revert may return to that revision.
    pub reuse_revision: bool,
    /// What the workload has lost. It takes the place of what is stored.
    pub restore: Option<Restore>,
}

/// A record that a workload has lost.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Restore {
    /// Its text.
    pub record: String,
    /// The stamps that the template had, by name, if pods have outlived them.
    pub stamps: Option<BTreeMap<String, String>>,
}

/// A workload's turn.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Release {
    /// The time.
    pub at: u64,
    /// The [token](crate::record::Record::token) of the changes meant. Any others go on waiting.
    pub token: String,
    /// What the rollout counts as to begin with.
    pub verdict: Verdict,
    /// The order in which the workload goes, which may be its Namespace's.
    #[serde(default)]
    pub order: i32,
    /// The workload is healthy without a rollback, so an earlier failure is over.
    #[serde(default)]
    pub has_recovered: bool,
    /// The workload is unhealthy already, so its failure would say nothing of the content.
    #[serde(default)]
    pub is_unhealthy: bool,
    /// As [`Check::only_if_rolling`].
    #[serde(default)]
    pub only_if_rolling: bool,
    /// As [`Check::reuse_revision`].
    #[serde(default)]
    pub reuse_revision: bool,
}

/// The watcher's verdict on a workload's trials.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Judgement {
    /// The time of the latest trial that is meant.
    pub at: u64,
    /// How they went. `Pending` only notes why there is no verdict yet.
    pub verdict: Verdict,
    /// Why the workload failed, or gave no evidence.
    pub failure: Option<String>,
    /// An outage that has just ended would look the same, so a first failure is tried again.
    pub unsure: bool,
    /// As the [trial](crate::record::Trial::series) is to have it.
    pub series: Option<String>,
    /// The time of a pass.
    pub passed_at: Option<u64>,
}

/// What a person asks for one paced change.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(deny_unknown_fields)]
pub struct Steer {
    /// The source whose change waits.
    pub source: SourceId,
    /// The content that is meant. Content that came since is left alone.
    pub seen: String,
    /// What is asked for.
    pub steering: Steering,
    /// Failures that no longer stop the change. A resume ends their rejection, and a promotion only gets past it.
    pub overrides: Vec<Halt>,
    /// For a promoted change that waits for nothing else, and so needs no watcher.
    pub release: Option<Release>,
}

/// The verbs of `restamp rollout` that steer a change.
#[derive(Clone, Copy, Debug, Deserialize, Eq, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Steering {
    /// It is not released.
    Pause,
    /// It is released in its turn.
    Resume,
    /// It is released whatever its turn.
    Promote,
}

/// Halts a waiting change, or lifts its halt.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct HaltUpdate {
    /// The source whose change waits.
    pub source: SourceId,
    /// The content that is meant. Content that came since is left alone.
    pub seen: String,
    /// `None` lifts it.
    pub halt: Option<Halt>,
}

impl Default for Instruction {
    fn default() -> Self {
        Self::Check(Check::default())
    }
}

impl Instruction {
    /// The release that it is, or has with it.
    pub fn release(&self) -> Option<&Release> {
        match self {
            Self::Release(release) => Some(release),
            Self::Steer(steer) => steer.release.as_ref(),
            _ => None,
        }
    }

    /// What it asks to restore.
    pub fn restore(&self) -> Option<&Restore> {
        if let Self::Check(check) = self { check.restore.as_ref() } else { None }
    }

    /// Whether a change that is not paced must wait. The watcher's notes on a record must not jump its timing.
    pub fn is_in_cooldown(&self) -> bool {
        match self {
            Self::Check(check) => check.cooldown,
            Self::Judge(_) | Self::Halt(_) | Self::PinGood | Self::Dismiss { .. } | Self::Done { .. } => true,
            Self::Release(_) | Self::Now { .. } | Self::NoRestart | Self::Undo(_) | Self::Steer(_) => false,
        }
    }

    /// Whether nothing but a rollout may be written.
    pub fn is_only_if_rolling(&self) -> bool {
        matches!(
            self,
            Self::Check(Check { only_if_rolling: true, .. }) | Self::Release(Release { only_if_rolling: true, .. })
        )
    }

    /// The same, where the record alone may be written too.
    pub fn unconditional(self) -> Self {
        match self {
            Self::Check(check) => Self::Check(Check { only_if_rolling: false, ..check }),
            Self::Release(release) => Self::Release(Release { only_if_rolling: false, ..release }),
            other => other,
        }
    }

    pub(crate) fn reuses_revision(&self) -> bool {
        matches!(
            self,
            Self::Check(Check { reuse_revision: true, .. }) | Self::Release(Release { reuse_revision: true, .. })
        )
    }
}
