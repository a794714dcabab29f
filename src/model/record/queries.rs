//! What the facts about all sources' versions come to for the workload.

use super::{Record, Trial, Verdict, Versions, Waiting, versions::token};
use crate::model::{pins::Pins, reason::Blocker, source::SourceId};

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
