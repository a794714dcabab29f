//! What a touch asks of the policy beyond its [purpose](super::touch::Purpose).
//!
//! An instruction travels as JSON in a label, where JSON is not a valid value. The API server
//! validates after admission, so it refuses the whole patch unless the policy has removed the label.
//! Nothing is stored, whatever other webhooks did, if the policy is down, is older, or declines.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Serialize};

use super::{
    receipt::PREFIX,
    record::{is_default, pacing::Halt},
    source::SourceId,
};

/// The label that carries an instruction.
pub const LABEL: &str = "restamp/instruction";

/// The default asks for nothing, and needs no label.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Instruction {
    /// Decline unless the workload rolls. This makes a write safe without a dry run before it.
    #[serde(skip_serializing_if = "Not::not")]
    pub only_if_rolling: bool,
    /// Record a change as waiting, where it would roll at once.
    #[serde(skip_serializing_if = "Not::not")]
    pub cooldown: bool,
    /// No pod of an earlier revision has read later content, so a revert may return to that revision.
    #[serde(skip_serializing_if = "Not::not")]
    pub reuse_revision: bool,
    /// A record that the workload has lost. It takes the place of the stored one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore: Option<String>,
    /// With `restore`: the stamps that the template had, by name, for pods that have outlived them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub restore_stamps: Option<BTreeMap<String, String>>,
    /// With a release: the order in which the workload went, which may be its Namespace's.
    #[serde(skip_serializing_if = "is_default")]
    pub order: i32,
    /// With a release: the workload is healthy without a rollback, so an earlier failure is over.
    #[serde(skip_serializing_if = "Not::not")]
    pub has_recovered: bool,
    /// With a verdict: why the workload failed, or gave no evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Halts to write into the record, or to lift.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub halts: Vec<HaltUpdate>,
    /// A pinned source whose present content the workload is to leave for the version before, or not to take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undo: Option<SourceId>,
    /// What a person asks for one paced change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub steer: Option<Steer>,
}

/// Pauses, resumes or promotes a waiting change.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Steer {
    /// The source whose change waits.
    pub source: SourceId,
    /// The content that is meant. Content that came since is left alone.
    pub seen: String,
    /// What is asked for.
    pub steering: Steering,
    /// Failures that no longer halt the change. The workload's own becomes exempt.
    pub overrides: Vec<Halt>,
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

/// What the policy did with an instruction. An older policy gives none of these.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Handling {
    /// It has written the workload, and removed the label.
    Applied,
    /// It has nothing to write.
    Unchanged,
    /// It has something to write, but was to write only a rollout.
    Declined,
}

impl Handling {
    /// The last one counts: after a conflict the API server passes on the warnings of each try.
    pub fn from_warnings(warnings: &[String]) -> Option<Self> {
        let all = [Self::Applied, Self::Unchanged, Self::Declined];
        warnings.iter().rev().find_map(|line| all.into_iter().find(|handling| *line == handling.line()))
    }

    pub(crate) fn line(self) -> String {
        let word = match self {
            Self::Applied => "applied",
            Self::Unchanged => "unchanged",
            Self::Declined => "declined",
        };
        format!("{PREFIX}instruction {word}")
    }
}
