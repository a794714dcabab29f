//! What the record tells the command of the workload as a whole: its wait, and its pending restart.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use crate::model::{kinds::Restart, reason::Blocker, source::SourceId};

/// What the workload's waiting changes have in common.
#[derive(Clone, Debug, Deserialize, Eq, Hash, PartialEq, Serialize)]
pub struct Wait {
    /// What they wait for, [as stored](Blocker::as_stored).
    pub reason: Blocker,
    /// They need a release, now or once a hold has ended.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub paced: bool,
    /// When the first was made, in Unix seconds, once the watcher has noted it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub since: Option<u64>,
    /// Whether it is certain that no container read a change before then.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub sure: bool,
    /// The workload's [window](crate::window::Window).
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub window: Option<String>,
    /// The workload's own `restamp/order`. Without one, its Namespace's applies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub order: Option<i32>,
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
