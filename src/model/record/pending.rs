//! What the record tells the command: what waits, what was released, which restart is pending.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::model::{
    fingerprint::{sha256_hex, short},
    is_default,
    kinds::Restart,
    reason::Blocker,
    source::SourceId,
};

/// Changes that have not rolled yet.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Wait {
    /// What they wait for, [as stored](Blocker::as_stored).
    pub reason: Blocker,
    /// One for each source.
    pub changes: Vec<Change>,
    /// When the first was made, in Unix seconds, once the watcher has noted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<u64>,
    /// Whether it is certain that no container read a change before then.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sure: bool,
    /// The workload's [window](crate::window::Window).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    /// The workload's place among those of a change.
    #[serde(default, skip_serializing_if = "is_default")]
    pub order: i32,
}

/// A source's new content. Its names are equal across namespaces wherever fingerprints can show that.
#[derive(Clone, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Change {
    /// The source.
    pub source: SourceId,
    /// A name for all of the content, as it was when the part that counts last changed.
    pub id: String,
    /// A name for the part that counts for this workload.
    pub seen: String,
    /// The content is again what the record has, but a container may have read another meanwhile.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub undone: bool,
}

/// A paced change that has rolled. It stays on record while it is what the pods have of its source.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Released {
    /// The change.
    pub change: Change,
    /// When it rolled, in Unix seconds.
    pub at: u64,
    /// How that went.
    pub verdict: Verdict,
}

/// What the watcher made of a paced rollout.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// It rolls or bakes.
    Pending,
    /// It stayed healthy.
    Passed,
    /// It did not, which halts its change.
    Failed,
    /// It gives no evidence.
    Exempt,
}

/// A restart that the policy has decided and the command must carry out.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct PendingRestart {
    /// The mechanism.
    pub restart: Restart,
    /// The count of rollouts that it belongs to.
    pub roll: u64,
    /// The sources that changed.
    pub sources: Vec<SourceId>,
    /// Whether no step may be taken for now.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub held: bool,
    /// The [window](crate::window::Window) outside which none may be taken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    /// Whether a person has overridden the window.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) forced: bool,
}

impl Wait {
    /// Names exactly these changes, so that a touch cannot release one that came since.
    pub fn token(&self) -> String {
        Change::token(&self.changes)
    }
}

impl Change {
    pub(crate) fn token(changes: &[Self]) -> String {
        short(sha256_hex(changes.iter().flat_map(|change| [change.source.as_str(), " ", &change.id, &change.seen])))
    }
}
