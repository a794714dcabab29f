//! A workload that waits for a change or has been released for one.

use std::time::Duration;

use jiff::Timestamp;
use restamp_policy::{
    record::{Change, Hindrance, Record, Released, Verdict, Wait},
    touch::Purpose,
    workload::Progress,
};

use super::{
    Limits, Time,
    errand::{Attempts, Errand, Sort},
    trial::Trial,
};
use crate::pace::calendar;

/// A workload is released only on a status that is no older than this.
const FRESH: Duration = Duration::from_secs(10);

/// However short the bake, a workload that gives no evidence may keep its place under the cap this long.
const MIN_EXEMPT_TURN: Duration = Duration::from_secs(10);

/// What a workload's record says of pacing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Papers {
    pub wait: Option<Wait>,
    /// A change waits, and the record does not say since when.
    pub is_undated: bool,
    pub releases: Vec<Released>,
    /// The command has yet to finish a restart.
    pub is_owed: bool,
}

impl Papers {
    pub fn of(record: &Record) -> Self {
        let is_waiting = record.wait().is_some() || record.waiting_sources().next().is_some();
        Self {
            wait: record.wait().cloned(),
            is_undated: is_waiting && record.wait().is_none_or(|wait| wait.since.is_none()),
            releases: record.released().to_vec(),
            is_owed: record.owed().is_some() && !record.released().is_empty(),
        }
    }

    pub fn last_release(&self) -> Option<&Released> {
        self.releases.iter().max_by_key(|release| release.at)
    }
}

/// A workload's status at one time.
#[derive(Clone, Debug)]
pub struct Observation {
    pub at: Time,
    /// As of the last generation that its controller has seen.
    pub progress: Progress,
    pub generation: i64,
    pub is_observed: bool,
}

/// What a waiting workload can tell about a change.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Role {
    /// It has not passed with the source's last value, so it is the first to try the new one.
    Suspect,
    Witness,
    Inert,
    Unhealthy,
}

#[derive(Default)]
pub struct Member {
    pub papers: Papers,
    /// When the present wait was first seen.
    pub wait_seen: Time,
    pub attempts: Attempts,
    observation: Option<Observation>,
    trial: Trial,
    /// Verdicts that the record lacks so far, each for the releases up to a time. They count at once.
    unwritten: Vec<(u64, Verdict)>,
    /// Whether a container started while a change stood that is now undone.
    is_exposed: Option<bool>,
}

fn is_open(verdict: Verdict) -> bool {
    matches!(verdict, Verdict::Pending | Verdict::Failed)
}

impl Member {
    pub fn new(papers: Papers, now: Time) -> Self {
        Self { papers, wait_seen: now, ..Self::default() }
    }

    /// Tells whether the papers are news.
    pub fn see(&mut self, papers: Papers, now: Time) -> bool {
        if papers == self.papers {
            return false;
        }
        if papers.last_release().map(|release| release.at) > self.papers.last_release().map(|release| release.at) {
            (self.observation, self.trial) = (None, Trial::beginning(now));
        }
        if papers.wait.as_ref().map(Wait::token) != self.papers.wait.as_ref().map(Wait::token) {
            (self.wait_seen, self.is_exposed, self.observation) = (now, None, None);
        }
        self.attempts.forget_failures();
        self.unwritten.retain(|(at, verdict)| {
            papers.releases.iter().any(|entry| entry.at <= *at && is_open(entry.verdict) && entry.verdict != *verdict)
        });
        self.papers = papers;
        true
    }

    /// Another leader may act meanwhile, so only the record counts.
    pub fn step_down(&mut self) {
        (self.observation, self.trial, self.is_exposed) = (None, Trial::default(), None);
        self.unwritten.clear();
    }

    pub fn observe(&mut self, observation: Observation, limits: &Limits) {
        if let Some((at, so_far)) = self.open_release() {
            let verdict = self.trial.judge(at, so_far, &observation, limits);
            self.unwritten.extend((verdict != so_far).then_some((at, verdict)));
        }
        self.observation = Some(observation);
    }

    pub fn pods_seen(&mut self, token: &str, is_exposed: bool) {
        if self.papers.wait.as_ref().is_some_and(|wait| wait.token() == token) {
            self.is_exposed = Some(is_exposed);
        }
    }

    /// Each release with its present verdict.
    pub fn releases(&self) -> impl Iterator<Item = (&Released, Verdict)> {
        self.papers.releases.iter().map(|release| {
            let later = self.unwritten.iter().filter(|(at, _)| release.at <= *at);
            (release, later.fold(release.verdict, |so_far, (_, next)| if is_open(so_far) { *next } else { so_far }))
        })
    }

    pub fn unwritten(&self) -> Option<(u64, Verdict)> {
        self.unwritten.first().copied()
    }

    pub fn failure(&self) -> Option<&str> {
        self.trial.failure.as_deref()
    }

    pub fn awaited(&self) -> &[Change] {
        self.papers.wait.as_ref().map_or(&[], |wait| &wait.changes)
    }

    /// Whether the workload waits for another value of the source than the one that it was released for.
    pub fn is_superseded(&self, release: &Released) -> bool {
        self.awaited().iter().any(|change| change.source == release.change.source && change.seen != release.change.seen)
    }

    pub fn is_in_change(&self, limits: &Limits, now: Time) -> bool {
        let has_errands = self.papers.is_undated || !self.unwritten.is_empty();
        has_errands || self.papers.wait.is_some() || self.open_release().is_some() || self.is_rolling(limits, now)
    }

    pub fn is_on_trial(&self) -> bool {
        self.releases().any(|(_, verdict)| verdict == Verdict::Pending)
    }

    /// Whether it takes a place under the cap.
    pub fn is_rolling(&self, limits: &Limits, now: Time) -> bool {
        self.attempts.is_running(Sort::Release)
            || self.is_on_trial() && !self.trial.is_baking()
            || self.has_exempt_turn(limits, now)
    }

    /// Its wait, if only the pace keeps that from rolling.
    pub fn releasable(&self, now: Time) -> Option<&Wait> {
        let now = Timestamp::UNIX_EPOCH.checked_add(now).ok()?;
        self.papers
            .wait
            .as_ref()
            .filter(|wait| wait.reason == Hindrance::Paced && calendar::allows(wait.window.as_deref(), now))
    }

    /// One whose status is unknown counts as a witness, and so keeps its place in the order.
    pub fn role(&self) -> Role {
        let is_suspect = self.releases().any(|(release, verdict)| is_open(verdict) && self.is_superseded(release));
        match self.observation.as_ref().map(|observation| &observation.progress) {
            Some(Progress::Inert(_)) => Role::Inert,
            _ if is_suspect => Role::Suspect,
            None | Some(Progress::Complete) => Role::Witness,
            Some(_) if self.is_on_trial() => Role::Witness,
            Some(_) => Role::Unhealthy,
        }
    }

    /// Whether others of its order go ahead of it for now.
    pub fn is_occupied(&self, now: Time) -> bool {
        let is_stuck = |sort| self.attempts.keeps_failing(sort) && !self.attempts.may_start(sort, now);
        self.releases().any(|(release, verdict)| verdict == Verdict::Pending && !self.is_superseded(release))
            || self.attempts.is_running(Sort::Release)
            || self.has_undone_change() && self.exposure() != Some(true)
            || is_stuck(Sort::Release)
            || is_stuck(Sort::Read)
    }

    pub fn has_fresh_status(&self, now: Time) -> bool {
        self.observation.as_ref().is_some_and(|observation| now < observation.at + FRESH)
    }

    /// When its trial calls for the next look at its status.
    pub fn next_read(&self, limits: &Limits) -> Option<Time> {
        let (_, so_far) = self.open_release()?;
        Some(self.observation.as_ref().map_or(Time::ZERO, |last| self.trial.next_read(last.at, so_far, limits)))
    }

    /// An errand that is in no hurry.
    pub fn chore(&self, limits: &Limits, now: Time) -> Option<Errand> {
        let last_read = self.observation.as_ref().map(|observation| observation.at);
        let undone = self.papers.wait.as_ref().filter(|_| self.has_undone_change());
        match (undone, self.exposure()) {
            (Some(wait), None) => Some(Errand::ListPods { token: wait.token(), since: wait.since? }),
            (Some(wait), Some(false)) => Some(Errand::Touch(Purpose::Dismiss { token: wait.token() })),
            _ if self.has_exempt_turn(limits, now) => {
                let is_due = last_read.is_none_or(|last| self.trial.next_read(last, Verdict::Exempt, limits) <= now);
                is_due.then_some(Errand::Read)
            }
            _ => (last_read.is_none() && self.releasable(now).is_some()).then_some(Errand::Read),
        }
    }

    fn has_undone_change(&self) -> bool {
        self.awaited().iter().any(|change| change.undone)
    }

    /// Where it cannot be told, a container counts as having started.
    fn exposure(&self) -> Option<bool> {
        let cannot_tell = |wait: &Wait| match wait.since {
            Some(_) => !wait.sure || self.attempts.keeps_failing(Sort::ListPods),
            None => self.attempts.keeps_failing(Sort::Entry),
        };
        self.is_exposed.or(self.papers.wait.as_ref().is_some_and(cannot_tell).then_some(true))
    }

    /// The time and verdict of the last release that is on trial or has failed.
    fn open_release(&self) -> Option<(u64, Verdict)> {
        let open = self.releases().filter(|(_, verdict)| is_open(*verdict));
        open.map(|(release, verdict)| (release.at, verdict)).max_by_key(|(at, _)| *at)
    }

    /// A workload that gives no evidence may never finish, so its place under the cap is for a limited time.
    fn has_exempt_turn(&self, limits: &Limits, now: Time) -> bool {
        let Some(release) = self.papers.last_release().filter(|last| last.verdict == Verdict::Exempt) else {
            return false;
        };
        let has_ended = self.observation.as_ref().is_some_and(|observation| match observation.progress {
            Progress::Complete => observation.is_observed,
            Progress::Inert(_) => true,
            Progress::Underway(_) | Progress::Failed(_) => false,
        });
        let turn = if self.papers.is_owed { limits.deadline } else { limits.bake.max(MIN_EXEMPT_TURN) };
        (self.papers.is_owed || !has_ended) && now < self.trial.start(release.at) + turn
    }
}
