//! What the watcher remembers of one workload in a change, and what has been decided for it.

use std::{
    mem::{Discriminant, discriminant},
    time::Duration,
};

use restamp_policy::{instruction::HaltUpdate, record::Verdict, workload::Progress};
use tokio::time::Instant;

use super::{
    Blocker, Finding, Limits, Member, TICK,
    analysis::{Analysis, Canary, Judgement},
    grant::Grant,
    planner::Decision,
};
use crate::{
    cluster::clock,
    controller::retry::{Answers, MAX_DELAY, Retry},
    workload::{
        Key,
        changes::{Changes, Release},
        health::Health,
    },
};

/// A workload that has not been healthy for this long before its release gives no evidence.
const UNHEALTHY_GRACE: Duration = Duration::from_secs(30);

/// How long new content waits for a canary of the last. It doubles each time that it cuts one short,
/// so that a source that keeps changing lets the canary finish.
const FIRST_GRACE: Duration = Duration::from_secs(10);

/// However short the bake, a workload that gives no evidence counts as rolling for this long.
const MIN_EXEMPT_TURN: Duration = Duration::from_secs(10);

/// After this many failures, a pod counts as having read an undone change.
const MAX_TRIES_FOR_READERS: u8 = 3;

/// A blocker that lasts this long gets an Event, once for each kind.
const REPORT_AFTER: Duration = Duration::from_secs(60);

pub struct RolloutState {
    token: Option<String>,
    /// When the present wait was first seen.
    pub wait_seen: Instant,
    unhealthy_since: Option<Instant>,
    /// A pod has read a change that is now undone.
    has_readers: bool,
    blocker: Option<(Blocker, Instant)>,
    reported: Vec<Discriminant<Blocker>>,
    grant: Option<Grant>,
    /// When this replica last had a release written, in Unix seconds. The record has the time at which it was sent.
    written_at: u64,
    pub halts: Vec<HaltUpdate>,
    /// For its writes other than checks.
    pub retry: Retry,

    analysis: Option<Box<Analysis>>,
    has_found_failure: bool,
    /// How often in a row its analysis was cut short.
    interruptions: u8,
    watched_until: Option<Instant>,
    /// The release after whose pass its template was edited. What happens from then on is the edit's doing.
    edited_after: Option<u64>,
}

impl RolloutState {
    pub fn new() -> Self {
        Self {
            token: None,
            wait_seen: Instant::now(),
            unhealthy_since: None,
            has_readers: false,
            blocker: None,
            reported: Vec::new(),
            grant: None,
            written_at: 0,
            halts: Vec::new(),
            retry: Retry::default(),
            analysis: None,
            has_found_failure: false,
            interruptions: 0,
            watched_until: None,
            edited_after: None,
        }
    }

    /// Takes in the workload as it is now, and the time that has passed.
    pub fn observe(&mut self, changes: &Changes, health: &Health, template: Option<u64>, limits: &Limits) {
        let token = changes.wait.as_ref().map(|wait| &wait.token);
        if self.token.as_ref() != token {
            (self.token, self.wait_seen, self.has_readers) = (token.cloned(), Instant::now(), false);
            (self.halts, self.retry) = (Vec::new(), Retry::default());
            self.grant.take_if(|grant| !grant.is_running());
        }
        if token.is_none() {
            (self.blocker, self.reported) = (None, Vec::new());
        }
        self.grant.take_if(|grant| grant.has_lapsed());
        let is_healthy = health.progress_before_release(changes) == Progress::Complete;
        self.unhealthy_since = (!is_healthy).then(|| self.unhealthy_since.unwrap_or_else(Instant::now));
        self.analyse(changes, Canary { health, progress: health.progress(changes), template, grace: None }, limits);
    }

    fn analyse(&mut self, changes: &Changes, mut canary: Canary, limits: &Limits) {
        let last = changes.last_release();
        if let Some(analysis) = &self.analysis {
            let is_replaced = last.is_some_and(|last| last.at > analysis.at);
            if is_replaced && (analysis.recorded == Verdict::Pending || analysis.was_cut_short) {
                self.interruptions = self.interruptions.saturating_add(1);
            }
            if last.is_some_and(|last| last.verdict == Verdict::Passed) && analysis.recorded != Verdict::Passed {
                (self.interruptions, self.watched_until) = (0, Some(Instant::now() + limits.bake));
            }
            if analysis.recorded == Verdict::Passed && analysis.is_edited(&canary) {
                self.edited_after = Some(analysis.at);
            }
        }
        let is_watched = |release: &&Release| {
            let is_its_own = self.edited_after != Some(release.at) && !changes.is_superseded(release);
            release.verdict == Verdict::Passed && is_its_own && self.watched_until > Some(Instant::now())
        };
        let Some(release) = changes.open_release().or(last.filter(is_watched)) else {
            self.analysis = None;
            return;
        };
        if self.analysis.as_ref().is_none_or(|analysis| analysis.at != release.at) {
            (self.analysis, self.has_found_failure) = (None, false);
        }
        canary.grace = self.grace(changes, limits);
        let analysis =
            self.analysis.get_or_insert_with(|| Box::new(Analysis::new(release.at, release.verdict, &canary)));
        if std::mem::replace(&mut analysis.recorded, release.verdict) != release.verdict {
            (analysis.judgement, self.retry) = (None, Retry::default());
        }
        analysis.advance(&canary, limits);
        self.has_found_failure |= analysis.has_failed();
    }

    /// `None` unless the source of a release that is still open has changed again.
    fn grace(&self, changes: &Changes, limits: &Limits) -> Option<Duration> {
        let open =
            changes.releases.iter().filter(|release| matches!(release.verdict, Verdict::Pending | Verdict::Failed));
        let grace = FIRST_GRACE.saturating_mul(2_u32.saturating_pow(self.interruptions.into()));
        open.clone()
            .any(|release| changes.is_superseded(release))
            .then_some(grace.min(limits.deadline.max(limits.bake)))
    }

    /// Whether time alone can change what is to be done for it.
    pub fn is_active(&self, changes: &Changes, limits: &Limits) -> bool {
        let is_waiting = changes.wait.as_ref().is_some_and(|wait| wait.is_paced);
        is_waiting
            || self.analysis.is_some()
            || changes.open_release().is_some()
            || self.has_exempt_turn(changes, limits)
    }

    /// A workload that gives no evidence may never finish, so it counts as rolling for a limited time.
    fn has_exempt_turn(&self, changes: &Changes, limits: &Limits) -> bool {
        let turn = if changes.restart.is_some() { limits.deadline } else { limits.bake.max(MIN_EXEMPT_TURN) };
        let last = changes.last_release().filter(|last| last.verdict == Verdict::Exempt);
        last.is_some_and(|last| clock::seconds().abs_diff(last.at.max(self.written_at)) <= turn.as_secs())
    }

    pub fn bake_end(&self, limits: &Limits) -> Option<Instant> {
        Some(self.analysis.as_ref()?.baking_since()? + limits.bake)
    }

    pub fn member<'a>(
        &'a self,
        key: &'a Key,
        changes: &'a Changes,
        health: &Health,
        leads: bool,
        limits: &Limits,
    ) -> Member<'a> {
        let mut member = Member::new(key, changes, health);
        let (progress, baking_since) =
            (health.progress(changes), self.analysis.as_ref().and_then(|it| it.baking_since()));
        let failure = self.verdict().filter(|judgement| leads && judgement.verdict == Verdict::Failed);
        member.new_failure = failure.map(|judgement| (judgement.at, judgement.cause.as_deref().unwrap_or_default()));
        member.is_releasing = self.grant.is_some();
        member.is_isolated = self.retry.is_isolated;
        member.may_be_interrupted =
            baking_since.zip(self.grace(changes, limits)).is_some_and(|(since, grace)| since.elapsed() >= grace);
        let is_done = !health.starts_pods || (progress == Progress::Complete && health.is_observed);
        let is_restarting = changes.restart.is_some() && !changes.restart_waits();
        member.is_rolling = (member.is_rolling && baking_since.is_none() && failure.is_none())
            || member.is_releasing
            || (self.has_exempt_turn(changes, limits) && (is_restarting || !is_done));

        // One that is busy for a moment keeps its place in the order.
        let is_recent = self.unhealthy_since.is_some_and(|since| since.elapsed() < UNHEALTHY_GRACE);
        let unhealthy = match health.progress_before_release(changes) {
            Progress::Underway(lack) | Progress::Failed(lack) if is_recent && !member.gives_evidence => Some(lack),
            _ => None,
        };
        member.gives_evidence |= unhealthy.is_some();
        member.not_ready = match unhealthy {
            _ if self.retry.is_backing_off() => Some(Blocker::Retrying),
            _ if failure.is_some() => Some(Blocker::Preparing),
            _ if self.may_be_dismissed(changes) => Some(Blocker::Undone),
            unhealthy => unhealthy.map(Blocker::Unhealthy),
        };
        member
    }

    pub fn take_decision(&mut self, decision: Decision, order: i32, leads: bool, limits: &Limits) {
        let now = Instant::now();
        if decision.is_watched {
            self.watched_until = Some(now + TICK + limits.bake);
        }
        if decision.blocker.is_some() {
            self.grant.take_if(|grant| grant.queued_since().is_some());
        }
        if self.blocker() != decision.blocker.as_ref() {
            self.blocker = decision.blocker.map(|blocker| (blocker, now));
        }
        if leads {
            self.halts = decision.halts;
            if let Some((verdict, token)) = decision.release.zip(self.token.clone()) {
                self.grant = Some(Grant::new(token, verdict, order));
            }
        }
    }

    /// For a replica that begins or ceases to lead.
    pub fn forget_decisions(&mut self) {
        (self.analysis, self.halts) = (None, Vec::new());
        self.grant.take_if(|grant| grant.queued_since().is_some());
    }

    pub fn token(&self) -> Option<&str> {
        self.token.as_deref()
    }

    pub fn blocker(&self) -> Option<&Blocker> {
        self.blocker.as_ref().map(|(blocker, _)| blocker)
    }

    pub fn lacks_a_leader(&self) -> bool {
        matches!(self.blocker(), Some(Blocker::NoLease(_)))
    }

    /// The policy's own warning names a hold, a window and a pause.
    pub fn blocker_to_report(&mut self) -> Option<Blocker> {
        let (blocker, _) = self.blocker.as_ref().filter(|(_, since)| since.elapsed() >= REPORT_AFTER)?;
        let is_news = !matches!(blocker, Blocker::Held | Blocker::Window | Blocker::Paused)
            && !self.reported.contains(&discriminant(blocker));
        self.reported.extend(is_news.then(|| discriminant(blocker)));
        is_news.then(|| blocker.clone())
    }

    pub fn release_due(&self) -> Option<Instant> {
        self.grant.as_ref()?.queued_since()
    }

    pub fn start_release(&mut self) -> Option<Grant> {
        self.grant.as_mut()?.start();
        self.grant.clone()
    }

    pub fn note_release(&mut self) {
        self.written_at = clock::seconds();
    }

    pub fn finish_release(&mut self, is_in_doubt: bool) {
        if let Some(grant) = self.grant.take_if(|grant| grant.is_running()).filter(|_| is_in_doubt) {
            self.grant = Some(grant.in_doubt());
        }
    }

    /// Gives the time of the next try, if it needs one.
    pub fn finish_write(&mut self, is_written: bool, answers: Answers) -> Option<Instant> {
        self.halts.clear();
        if is_written {
            self.retry = Retry::default();
        }
        (!is_written).then(|| self.retry.touch_failed(answers, MAX_DELAY))
    }

    pub fn verdict(&self) -> Option<&Judgement> {
        self.analysis.as_ref()?.judgement.as_ref()
    }

    /// Whether it was this replica that found its release to have failed.
    pub fn has_found_failure(&self) -> bool {
        self.has_found_failure
    }

    pub fn inspection_due(&self) -> Option<Instant> {
        self.analysis.as_ref()?.inspection_due()
    }

    pub fn start_inspection(&mut self, changes: &Changes) -> Option<Release> {
        let analysis = self.analysis.as_mut()?;
        analysis.start_inspection();
        changes.releases.iter().filter(|release| release.at == analysis.at).max_by_key(|it| it.failing_since).cloned()
    }

    /// No pod is evicted while the policy does not answer, and that says nothing of the workload.
    pub fn restart_was_unanswered(&mut self) {
        if let Some(analysis) = &mut self.analysis {
            analysis.restart_clock();
        }
    }

    pub fn finish_inspection(&mut self, at: u64, finding: Finding) {
        if let Some(analysis) = self.analysis.as_mut().filter(|analysis| analysis.at == at) {
            analysis.finish_inspection(finding);
        }
    }

    /// Whether a change was undone and no pod is known to have read it. Where that cannot be told, one has.
    fn may_be_dismissed(&self, changes: &Changes) -> bool {
        let Some(wait) = changes.wait.as_ref().filter(|wait| wait.changes.iter().any(|it| it.is_undone)) else {
            return false;
        };
        !self.has_readers
            && if wait.since.is_some() { wait.is_sure } else { self.retry.failures < MAX_TRIES_FOR_READERS }
    }

    pub fn must_look_for_readers(&self, changes: &Changes) -> bool {
        self.may_be_dismissed(changes) && !changes.is_undated
    }

    /// For a look that found a reader, or that failed.
    pub fn found_readers(&mut self, token: &str, is_certain: bool) {
        if self.token() == Some(token) {
            self.has_readers = is_certain || self.retry.failures >= MAX_TRIES_FOR_READERS - 1;
            if self.has_readers {
                self.retry = Retry::default();
            } else {
                self.retry.back_off(MAX_DELAY);
            }
        }
    }
}
