//! What the watcher must know of paced changes beyond the record's `wait` and `released`.
//!
//! A change that was stored without these details counts as one of every key.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    ops::Not,
};

use serde::{Deserialize, Serialize};

use crate::model::{is_default, source::SourceId};

/// The record's `pacing`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Pacing {
    /// For the changes in `wait`, if the workload is paced.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub waiting: BTreeMap<SourceId, ChangeDetails>,
    /// For the changes in `released`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub released: BTreeMap<SourceId, ChangeDetails>,
    /// The workload has a `restamp/order` of its own, so its Namespace's does not apply.
    #[serde(skip_serializing_if = "Not::not")]
    pub has_order: bool,
    /// The command evicts its pods, so they show whether a change is good although it is `OnDelete`.
    #[serde(skip_serializing_if = "Not::not")]
    pub evicts: bool,
    /// What waits is not paced or held, but waits for the watcher's cooldown to end.
    #[serde(skip_serializing_if = "Not::not")]
    pub cooldown: bool,
}

/// More about one waiting or released change.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ChangeDetails {
    /// The keys that count for the workload, or `None` for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<BTreeSet<String>>,
    /// The source's resource version when this content was first found waiting, or was released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<u64>,
    /// When the source was written, in Unix seconds. Only where equal content in two namespaces has
    /// different fingerprints.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<u64>,
    /// The whole source as it was last seen, if keys that do not count have changed since. If dev passes
    /// with the id that prod is halted on, prod's halt ends.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latest: Option<WholeSource>,
    /// Of a waiting change: the failure that keeps it from being released.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// Of a waiting change: a person has paused it.
    #[serde(skip_serializing_if = "Not::not")]
    pub paused: bool,
    /// Of a waiting change: a person has lifted its order, its steps and the cap.
    #[serde(skip_serializing_if = "Not::not")]
    pub promoted: bool,
    /// Of a waiting change: the failures that a person has overridden, without their causes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Halt>,
    /// Of a released change: the order in which the workload went.
    #[serde(skip_serializing_if = "is_default")]
    pub order: i32,
    /// Of a change that was released to a failed workload: the time of the first release that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<u64>,
    /// Of a released change: why the workload failed, or gave no evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// Of a released change that has failed: the template has returned to an earlier version.
    #[serde(skip_serializing_if = "Not::not")]
    pub rolled_back: bool,
}

/// All of a source at one time, by the two things that can show it to be the same as a replica.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct WholeSource {
    /// As [`Change::id`](super::Change::id).
    pub id: String,
    /// As [`ChangeDetails::written`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub written: Option<u64>,
}

/// Another workload's failure with the content that this one waits for.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(default)]
pub struct Halt {
    /// Such as `shop/deployment/web`.
    pub workload: String,
    /// The time of the release that failed, in Unix seconds.
    pub at: u64,
    /// What went wrong.
    pub failure: String,
}

impl Halt {
    /// Whether it is one of these failures, in whichever words.
    pub fn is_among(&self, failures: &[Self]) -> bool {
        failures.iter().any(|other| other.workload == self.workload && other.at == self.at)
    }
}

impl fmt::Display for Halt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let colon = if self.failure.is_empty() { "" } else { ": " };
        write!(formatter, "{} failed with it{colon}{}", self.workload, self.failure)
    }
}
