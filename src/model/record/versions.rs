//! What the record knows of one source's versions: which one waits, is on trial, is good, and is rejected.
//!
//! What the template has is in the source's [entry](super::Entry), and in the template's pins.

use std::{collections::BTreeSet, fmt, ops::Not};

use serde::{Deserialize, Serialize};

use super::Seen;
use crate::model::{
    fingerprint::{sha256_hex, short},
    is_default,
    source::SourceId,
};

/// The facts about one source of a workload.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Versions {
    /// The source is to be pinned. The template follows with its next rollout.
    #[serde(skip_serializing_if = "Not::not")]
    pub to_pin: bool,
    /// The template has a pin for it.
    #[serde(skip_serializing_if = "Not::not")]
    pub pinned: bool,
    /// What the source holds, while the template has something else.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub waiting: Option<Waiting>,
    /// The last change that a paced workload took, and how that went.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trial: Option<Trial>,
    /// The last change that a pinned workload took, if it is not paced.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken: Option<Change>,
    /// The last good version. It is left out while the template has it, with its pin.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub good: Option<Version>,
    /// The good version before that one, for an undo.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub previous: Option<Version>,
    /// Content that the source holds, and that no ordinary write may take.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rejected: Option<Rejection>,
}

/// A source's new content, as one workload gets it. The record has only names for content.
#[derive(Clone, Debug, Default, Deserialize, Eq, Hash, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Change {
    /// A name for all of the source, as it was when the part that counts last changed.
    pub id: String,
    /// A name for the part that counts for this workload.
    pub seen: String,
    /// The keys of that part, or `None` for all.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keys: Option<BTreeSet<String>>,
    /// The source's resource version when the policy first found this content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub found_in: Option<u64>,
    /// Equal content has other names in another namespace, as under a keyed digest.
    #[serde(skip_serializing_if = "Not::not")]
    pub local: bool,
}

/// A change that the template does not have yet.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Waiting {
    /// The content.
    pub change: Change,
    /// The content is again what the template has, but a container may have read another meanwhile.
    #[serde(skip_serializing_if = "Not::not")]
    pub undone: bool,
    /// A person has paused it.
    #[serde(skip_serializing_if = "Not::not")]
    pub paused: bool,
    /// A person has lifted its order, its steps and the cap.
    #[serde(skip_serializing_if = "Not::not")]
    pub promoted: bool,
    /// During how many trials in a row the source was written again.
    #[serde(skip_serializing_if = "is_default")]
    pub overtaken: u8,
    /// The failures that a person has overridden, without their causes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub overrides: Vec<Halt>,
}

/// A change that a paced workload has taken, by whichever write.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Trial {
    /// The content.
    pub change: Change,
    /// When it began, in Unix seconds. A verdict names its trial by this time.
    pub at: u64,
    /// The source's resource version then.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub taken_from: Option<u64>,
    /// The order in which the workload went.
    #[serde(skip_serializing_if = "is_default")]
    pub order: i32,
    /// How it stands.
    pub verdict: Verdict,
    /// Why the workload failed, or gave no evidence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failure: Option<String>,
    /// If a check is behind `failure`: a hash of the series that the check returned.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub series: Option<String>,
    /// When it passed, in Unix seconds. The workload is observed from then on, so an edit of its template removes this.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub passed_at: Option<u64>,
    /// Why a failure would not count against the content.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<Doubt>,
    /// If the workload had failed already: the time of the first trial that failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub failing_since: Option<u64>,
    /// As the change [had it](Waiting::overtaken) while it waited.
    #[serde(skip_serializing_if = "is_default")]
    pub overtaken: u8,
    /// The workload has failed with this content before.
    #[serde(skip_serializing_if = "Not::not")]
    pub repeated: bool,
    /// The trial has failed, and the template has left this content for an earlier version.
    #[serde(skip_serializing_if = "Not::not")]
    pub rolled_back: bool,
    /// It has failed only in that a person undid it.
    #[serde(skip_serializing_if = "Not::not")]
    pub undone: bool,
}

/// What the watcher has made of a trial.
#[derive(Clone, Copy, Debug, Default, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Verdict {
    /// The workload rolls or bakes, and the next step waits for it.
    #[default]
    Pending,
    /// It stayed healthy.
    Passed,
    /// It did not, which rejects the content.
    Failed,
    /// It has given no evidence so far. The trial stays open, and no other workload waits for it.
    Exempt,
}

/// Why the failure of a trial says nothing of its content.
#[derive(Clone, Copy, Debug, Deserialize, PartialEq, Serialize, thiserror::Error)]
#[serde(rename_all = "camelCase")]
#[expect(missing_docs, reason = "each text says it")]
pub enum Doubt {
    #[error("its pod's spec was edited too")]
    SpecEdited,
    #[error("it was unhealthy before")]
    WasUnhealthy,
    #[error("it has run well on this content")]
    WasGood,
    #[error("it fails on its good version too")]
    GoodFailsToo,
}

/// One version of a source, as a template had it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Version {
    /// `None` if no copy holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pin: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) stamp: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) seen: Seen,
}

/// Content that is not to be taken, and why.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Rejection {
    /// The content.
    pub change: Change,
    /// The failure, here or elsewhere. `None` if a person has undone the change.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub halt: Option<Halt>,
    /// This workload may try the content once all the same.
    #[serde(skip_serializing_if = "Not::not")]
    pub may_try: bool,
}

/// A workload's failure with some content.
#[derive(Clone, Debug, Default, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(default)]
pub struct Halt {
    /// Such as `shop/deployment/web`.
    pub workload: String,
    /// The time of the trial that failed, in Unix seconds.
    pub at: u64,
    /// What went wrong.
    pub failure: String,
}

impl Versions {
    /// The failure for which the source's content is rejected.
    pub fn halt(&self) -> Option<&Halt> {
        self.rejected.as_ref()?.halt.as_ref()
    }

    /// Whether a person's undo keeps the template from what the source holds.
    pub fn is_behind(&self) -> bool {
        self.waiting.is_some() && self.rejected.as_ref().is_some_and(|rejected| rejected.halt.is_none())
    }

    /// Whether a rejection keeps the template from what the source holds.
    pub fn is_rejected(&self) -> bool {
        self.waiting.is_some() && self.rejected.as_ref().is_some_and(|rejected| !rejected.may_try)
    }

    /// Whether a person has paused the change that waits.
    pub fn is_paused(&self) -> bool {
        self.waiting.as_ref().is_some_and(|waiting| waiting.paused)
    }

    /// Whether the template has other content than its good version.
    pub fn is_on_trial(&self) -> bool {
        self.good.is_some() && self.trial.as_ref().is_some_and(|it| it.verdict != Verdict::Passed && !it.rolled_back)
    }

    /// Whether new pods can be kept from what the source holds, by the template's pin or by the good version's.
    pub fn can_stay(&self) -> bool {
        self.pinned || (self.has_good_copy() && !self.is_on_trial())
    }

    /// Whether a change waits that the next release takes. A rejection or a pause of one pinned source holds back no other.
    pub fn is_due(&self) -> bool {
        self.waiting.is_some() && !(self.can_stay() && (self.is_rejected() || self.is_paused()))
    }

    /// Whether the pods read rejected content live, although a copy holds the good version.
    pub fn needs_its_pin(&self) -> bool {
        self.is_rejected() && !self.pinned && self.can_stay()
    }

    /// Whether the change that waits is back to content that the workload has run well on.
    pub fn is_return(&self) -> bool {
        let mut good = [&self.good, &self.previous].into_iter().flatten().filter_map(|version| version.seen.name());
        self.waiting
            .as_ref()
            .is_some_and(|it| (it.undone && !self.is_on_trial()) || good.any(|name| name == it.change.seen))
    }

    /// Whether the change that waits is the one that the workload was rolled back from.
    pub fn is_repeat(&self) -> bool {
        let failed = self.trial.as_ref().filter(|trial| trial.rolled_back);
        failed.zip(self.waiting.as_ref()).is_some_and(|(trial, waiting)| trial.change.seen == waiting.change.seen)
    }

    /// Whether the source has changed again since the trial began, or the template has left its content.
    pub fn is_superseded(&self) -> bool {
        self.waiting.is_some() || self.is_rolled_back()
    }

    /// Whether the last trial has failed, and the template has returned to an earlier version.
    pub fn is_rolled_back(&self) -> bool {
        self.trial.as_ref().is_some_and(|trial| trial.rolled_back)
    }

    /// The trial, if a verdict can still change it. Unpinned pods prove nothing once their source has changed again.
    pub fn open_trial(&self) -> Option<&Trial> {
        self.trial.as_ref().filter(|trial| match trial.verdict {
            Verdict::Pending => true,
            Verdict::Failed => !trial.rolled_back,
            Verdict::Exempt => !trial.rolled_back && (self.pinned || self.waiting.is_none()),
            Verdict::Passed => false,
        })
    }

    /// Whether the template has rejected content that it can leave again.
    pub(super) fn is_retrial(&self) -> bool {
        let has_it = self.rejected.is_some() && self.waiting.is_none();
        has_it
            && self.is_on_trial()
            && self.has_good_copy()
            && self.trial.iter().all(|it| it.verdict != Verdict::Failed)
    }

    /// What the watcher's verdict on the trials up to `at` makes of this source's trial.
    pub(crate) fn judged(&self, at: u64, verdict: Verdict, has_retrial: bool) -> Option<Verdict> {
        use Verdict::*;
        let trial = self.trial.as_ref()?;
        // The first row that fits decides.
        Some(match (trial.verdict, verdict) {
            (Failed, Exempt) if trial.rolled_back && trial.at == at && !self.is_behind() => Exempt,
            (so_far, _) if trial.at > at || trial.rolled_back => so_far,
            // Healthy pods may have read the newer content.
            (Pending | Exempt, Passed) if self.is_superseded() && !self.pinned => Exempt,
            // The watcher fails a workload that was unhealthy only once something else speaks against its content.
            (Pending | Exempt, Failed) if trial.doubt.is_some_and(|it| it != Doubt::WasUnhealthy || !self.pinned) => {
                Exempt
            }
            // Content that has failed before takes all the blame.
            (so_far, Failed) if has_retrial && !self.is_retrial() => so_far,
            (Pending, _) | (Exempt, Passed | Failed) => verdict,
            (Failed, Passed) if self.pinned || !self.is_superseded() => Passed,
            (Passed, Failed) if trial.at == at && trial.doubt.is_none() => Failed,
            (so_far, _) => so_far,
        })
    }

    /// The latest change of the source that has concerned the workload.
    pub fn last_change(&self) -> Option<&Change> {
        let waiting = self.waiting.as_ref().map(|waiting| &waiting.change);
        waiting.or(self.trial.as_ref().map(|trial| &trial.change)).or(self.taken.as_ref())
    }

    fn has_good_copy(&self) -> bool {
        self.to_pin && self.good.as_ref().is_some_and(|good| good.pin.is_some())
    }
}

impl Change {
    /// Whether both are of one write of the source, or have the same content where it counts.
    pub fn has_name_of(&self, other: &Self) -> bool {
        self.id == other.id || self.seen == other.seen
    }
}

impl Waiting {
    /// The [token](super::Record::token) that the record has while this is its only change that is due.
    pub fn token(&self, source: &SourceId) -> String {
        token_of([(source, self)].into_iter())
    }

    /// How many times the source has flapped: it was written during three trials in a row, and then during each further one.
    pub fn flaps(&self) -> u8 {
        self.overtaken.saturating_sub(2)
    }
}

impl From<Change> for Waiting {
    fn from(change: Change) -> Self {
        Self { change, ..Self::default() }
    }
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

pub(crate) fn token<'a>(all: impl Iterator<Item = (&'a SourceId, &'a Versions)>) -> String {
    token_of(all.filter(|(_, it)| it.is_due()).filter_map(|(source, it)| Some((source, it.waiting.as_ref()?))))
}

fn token_of<'a>(due: impl Iterator<Item = (&'a SourceId, &'a Waiting)>) -> String {
    short(sha256_hex(due.flat_map(|(source, it)| [source.as_str(), " ", &it.change.id, &it.change.seen])))
}
