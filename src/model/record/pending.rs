//! What the record tells the command of the workload as a whole: what waits, what is on trial, which restart is pending.

use std::ops::Not;

use serde::{Deserialize, Serialize};

use super::{Record, Trial, Verdict, Versions, Waiting};
use crate::model::{
    fingerprint::{sha256_hex, short},
    kinds::Restart,
    pins::Pins,
    reason::Blocker,
    source::SourceId,
};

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

impl Record {
    /// The facts about each source that has any.
    pub fn all_versions(&self) -> impl Iterator<Item = (&SourceId, &Versions)> + Clone {
        self.versions.iter().map(|(source, versions)| (source, &**versions))
    }

    /// Those about one source.
    pub fn versions_of(&self, source: &SourceId) -> Option<&Versions> {
        self.versions.get(source).map(Box::as_ref)
    }

    /// Whether it has anything for the watcher to follow.
    pub fn has_changes(&self) -> bool {
        let has_versions = self.all_versions().any(|(_, it)| it.waiting.is_some() || it.trial.is_some());
        has_versions || self.pending_restart.is_some() || self.waiting_sources().next().is_some()
    }

    /// The changes that wait, but for those that a person has undone.
    pub fn waiting(&self) -> impl Iterator<Item = (&SourceId, &Waiting)> {
        let wanted = self.all_versions().filter(|(_, versions)| !versions.is_behind());
        wanted.filter_map(|(source, versions)| Some((source, versions.waiting.as_ref()?)))
    }

    /// The last trial of each source.
    pub fn trials(&self) -> impl Iterator<Item = (&SourceId, &Trial)> {
        self.all_versions().filter_map(|(source, versions)| Some((source, versions.trial.as_ref()?)))
    }

    /// The latest of them.
    pub fn last_trial(&self) -> Option<&Trial> {
        self.trials().map(|(_, trial)| trial).max_by_key(|trial| (trial.at, trial.doubt.is_none()))
    }

    /// The open trial that the next verdict is about. A verdict counts for earlier trials too.
    pub fn open_trial(&self) -> Option<&Trial> {
        let open = self.all_versions().filter_map(|(_, versions)| versions.open_trial());
        open.max_by_key(|trial| (trial.verdict == Verdict::Pending, trial.at, trial.doubt.is_none()))
    }

    /// Whether the workload rolls or bakes, and others wait for that.
    pub fn has_pending_trial(&self) -> bool {
        self.trials().any(|(_, trial)| trial.verdict == Verdict::Pending)
    }

    /// What the watcher's verdict on the trials up to `at` makes of one source's trial.
    pub fn judged(&self, versions: &Versions, at: u64, verdict: Verdict) -> Option<Verdict> {
        versions.judged(at, verdict, self.all_versions().any(|(_, versions)| versions.is_retrial()))
    }

    /// A verdict names its trial by the time, so no later trial has the time of an earlier one.
    pub fn next_trial_time(&self, now: u64) -> u64 {
        now.max(self.last_trial().map_or(0, |last| last.at.saturating_add(1)))
    }

    /// Whether a change waits for nothing but its release, which may have to wait for a window.
    pub fn is_paced_now(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.reason == Blocker::Paced)
    }

    /// Whether a change waits, and the record does not say since when.
    pub fn is_undated(&self) -> bool {
        let is_behind = |source| self.versions_of(source).is_some_and(Versions::is_behind);
        match &self.wait {
            Some(wait) => wait.since.is_none(),
            None => self.waiting_sources().any(|source| !is_behind(source)),
        }
    }

    /// The pinned sources whose content the workload has left for an earlier version, or is kept from by an undo.
    pub fn returned_from(&self) -> impl Iterator<Item = &SourceId> {
        self.all_versions().filter(|(_, it)| it.is_rolled_back() || it.is_behind()).map(|(source, _)| source)
    }

    /// The sources that are to be pinned.
    pub fn sources_to_pin(&self) -> impl Iterator<Item = &SourceId> {
        self.all_versions().filter(|(_, versions)| versions.to_pin).map(|(source, _)| source)
    }

    /// The versions that the template may return to: the good ones, and those before them.
    pub fn kept_pins(&self) -> [Pins; 2] {
        [|it: &Versions| it.good.clone(), |it: &Versions| it.previous.clone()].map(|version| {
            Pins(self.all_versions().filter_map(|(source, it)| Some((source.clone(), version(it)?.pin?))).collect())
        })
    }

    /// Names exactly the changes that are due, so that a touch cannot release one that came since.
    pub fn token(&self) -> String {
        token(self.all_versions())
    }
}

impl Waiting {
    /// The [token](Record::token) that the record has while this is its only change that is due.
    pub fn token(&self, source: &SourceId) -> String {
        token_of([(source, self)].into_iter())
    }
}

pub(crate) fn token<'a>(all: impl Iterator<Item = (&'a SourceId, &'a Versions)>) -> String {
    token_of(all.filter(|(_, it)| it.is_due()).filter_map(|(source, it)| Some((source, it.waiting.as_ref()?))))
}

fn token_of<'a>(due: impl Iterator<Item = (&'a SourceId, &'a Waiting)>) -> String {
    short(sha256_hex(due.flat_map(|(source, it)| [source.as_str(), " ", &it.change.id, &it.change.seen])))
}
