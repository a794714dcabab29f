//! What the watcher remembers of each workload that is in a change, beyond its record.

use std::{
    collections::{BTreeMap, BTreeSet},
    mem::{Discriminant, discriminant},
    time::Duration,
};

use restamp_policy::{
    instruction::HaltUpdate,
    record::{Doubt, Record, Trial, Verdict},
    workload::Progress,
};
use tokio::time::Instant;

use super::{
    analysis::{Analysis, Canary},
    control::{self, Baseline},
    member::{Member, Need, Tried},
    planner::Grant,
};
use crate::{
    cluster::{clock, hash},
    controller::{
        options::Limits,
        retry::{MAX_DELAY, Retry},
        store::Cached,
    },
    workload::{Key, health::Health, pods::Pod, status::WaitCause, window},
};

/// A workload that has not been healthy for this long before its release gives no evidence.
const UNHEALTHY_GRACE: Duration = Duration::from_secs(30);

/// How long new content waits for a canary of the content before. It doubles each time that a canary is cut
/// short, so that a source that keeps changing lets the canary finish.
const FIRST_GRACE: Duration = Duration::from_secs(10);

/// However short the bake, a workload that gives no evidence counts as rolling for this long.
const MIN_EXEMPT_TURN: Duration = Duration::from_secs(10);

/// A workload that was down for longer than this before its change was seen is broken, and no sign of an outage.
const OUTAGE_LEAD: Duration = Duration::from_secs(10);

/// The first delay of a change whose source flaps. It doubles with each further flap.
const FLAP_DELAY: Duration = Duration::from_secs(20);
const MAX_FLAP_DELAY: Duration = Duration::from_secs(300);

/// The pods of an unhealthy workload that waits are listed this often at first, and at least.
const NEED_PERIOD: Duration = Duration::from_secs(2);
const MAX_NEED_PERIOD: Duration = Duration::from_secs(30);

/// After this many failures to list its pods, a workload counts as having read an undone change.
const MAX_TRIES_FOR_READERS: u8 = 3;

/// A cause of waiting that lasts this long gets an Event, once for each kind.
const REPORT_AFTER: Duration = Duration::from_secs(60);

/// The workloads whose records have a change that waits or was released.
pub struct Rollouts {
    pub limits: Limits,
    has_checks: bool,
    pub states: BTreeMap<Key, Box<RolloutState>>,
    /// Something has changed that the planner reads.
    pub needs_plan: bool,
}

impl Rollouts {
    pub fn new(limits: Limits, has_checks: bool) -> Self {
        Self { limits, has_checks, states: BTreeMap::new(), needs_plan: false }
    }

    pub fn get(&self, key: &Key) -> Option<&RolloutState> {
        self.states.get(key).map(Box::as_ref)
    }

    /// Takes in the workload as it is now, and the time that has passed.
    pub fn observe(&mut self, key: &Key, workload: &Cached) {
        let Some(record) = workload.changes() else { return self.remove(key) };
        let state = self.states.entry(key.clone()).or_default();
        state.observe(record, workload);
        state.analyse(record, workload, &self.limits, self.has_checks);
    }

    pub fn remove(&mut self, key: &Key) {
        self.needs_plan |= self.states.remove(key).is_some();
    }

    pub fn note_changed(&mut self, keys: &BTreeSet<Key>) {
        self.needs_plan |= keys.iter().any(|key| self.states.contains_key(key));
    }

    /// For a replica that begins or ceases to lead. Another leader may act meanwhile, so only the records count.
    pub fn forget_decisions(&mut self) {
        self.states.values_mut().for_each(|state| (state.analysis, state.halts) = (None, Vec::new()));
        self.needs_plan = true;
    }
}

struct SeenWait {
    token: String,
    /// A hash of all that waits, and when that was first seen.
    contents: u64,
    seen: Instant,
}

#[derive(Default)]
pub struct RolloutState {
    wait: Option<SeenWait>,
    /// Whether the workload is healthy, and since when that has been so.
    health: Option<(bool, Instant)>,
    /// Since when none of its pods has been ready.
    down_since: Option<Instant>,
    pub baseline: Baseline,
    /// What the last look at its pods found while it waited, and when that was.
    pub need: Option<(Option<Need>, Instant)>,
    /// A pod has read a change that is now undone.
    has_readers: bool,
    /// What the planner last found the workload to wait for, and since when.
    waits_for: Option<(WaitCause, Instant)>,
    reported: Vec<Discriminant<WaitCause>>,
    /// The halts that the planner last found the record to lack.
    pub halts: Vec<HaltUpdate>,
    /// For the writes other than checks.
    pub retry: Retry,
    /// A release whose response was lost may have been made. It keeps its place until then.
    pub in_doubt_until: Option<Instant>,
    /// When this replica last had a release written, in Unix seconds. The record has the time at which it was sent.
    pub released_at: u64,

    pub analysis: Option<Box<Analysis>>,
    /// The time of the last trial that this replica has found to have failed, and not only read that in the record.
    pub found_failure: Option<u64>,
    /// The time of the last failed trial after whose rollback the workload has been healthy.
    recovered_from: Option<u64>,
    /// The time of a trial whose content has failed elsewhere, so that earlier ill health is no excuse.
    pub suspect_trial: Option<u64>,
    /// How many analyses in a row were cut short.
    interruptions: u8,
    /// Until then its change is going out, so that it can still fail whatever `--observe` is.
    pub watched_until: Option<Instant>,
    /// The trial after whose pass the template was edited. What happens from then on is the edit's doing.
    edited_after: Option<u64>,
}

impl RolloutState {
    fn observe(&mut self, record: &Record, Cached { health, .. }: &Cached) {
        let token = record.wait.is_some().then(|| record.token());
        if self.token() != token.as_deref() {
            // A halt or a pause changes which of the changes are due, and not since when they have been known.
            let contents = hash(&Vec::from_iter(record.waiting().map(|(source, it)| (source, &it.change.seen))));
            let seen =
                self.wait.take().filter(|wait| wait.contents == contents).map_or_else(Instant::now, |wait| wait.seen);
            (self.wait, self.has_readers) = (token.clone().map(|token| SeenWait { token, contents, seen }), false);
            (self.halts, self.retry, self.in_doubt_until, self.need) = (Vec::new(), Retry::default(), None, None);
        }
        if token.is_none() {
            (self.waits_for, self.reported) = (None, Vec::new());
        }
        let is_healthy = health.progress_before_release(record) == Progress::Complete;
        self.health =
            self.health.filter(|(was_healthy, _)| *was_healthy == is_healthy).or(Some((is_healthy, Instant::now())));
        self.down_since = (health.pods.ready == 0 && !is_healthy).then(|| self.down_since.unwrap_or_else(Instant::now));
        self.need.take_if(|_| is_healthy);
    }

    fn analyse(&mut self, record: &Record, Cached { health, hashes, .. }: &Cached, limits: &Limits, has_checks: bool) {
        let (last, progress) = (record.last_trial(), health.progress(record));
        if let Some(analysis) = &self.analysis {
            let is_replaced = last.is_some_and(|last| last.at > analysis.at);
            if is_replaced && (analysis.recorded == Verdict::Pending || analysis.was_cut_short) {
                self.interruptions = self.interruptions.saturating_add(1);
            }
            if last.is_some_and(|last| last.verdict == Verdict::Passed) && analysis.recorded != Verdict::Passed {
                (self.interruptions, self.watched_until) = (0, Some(Instant::now() + limits.bake));
            }
            if analysis.recorded == Verdict::Passed && analysis.template != hashes.template {
                self.edited_after = Some(analysis.at);
            }
        }
        // An exempt trial is taken up again once its workload starts pods.
        let open =
            record.open_trial().filter(|it| it.verdict != Verdict::Exempt || !matches!(progress, Progress::Inert(_)));
        let is_complete = progress == Progress::Complete && health.is_observed;
        let rolling_back = self.rolling_back(record, is_complete);
        let Some(trial) = open.or(self.observed(record, limits)).or(rolling_back) else {
            self.analysis = None;
            return;
        };
        self.analysis.take_if(|analysis| analysis.at != trial.at);
        let is_excuse = |doubt: &Doubt| *doubt != Doubt::WasUnhealthy || self.suspect_trial != Some(trial.at);
        // The verdict counts for earlier trials too, and one of those may have no excuse.
        let mut unjudged = record.all_versions().filter_map(|(_, it)| it.open_trial());
        let is_answerable = unjudged.any(|it| it.verdict != Verdict::Failed && it.doubt.is_none());
        let (grace, doubt) = (self.grace(record, limits), trial.doubt.filter(|it| is_excuse(it) && !is_answerable));
        let canary = Canary { trial, health, progress, template: hashes.template, grace, doubt };
        let analysis = self.analysis.get_or_insert_with(|| Box::new(Analysis::new(&canary, limits, has_checks)));
        if std::mem::replace(&mut analysis.recorded, trial.verdict) != trial.verdict {
            (analysis.judgement, self.retry) = (None, Retry::default());
        }
        analysis.advance(&canary, limits);
        self.found_failure = analysis.failure().map(|failure| failure.at).or(self.found_failure);
    }

    /// The trial that has passed and can still fail: for `--observe`, and while its change is going out.
    fn observed<'a>(&self, record: &'a Record, limits: &Limits) -> Option<&'a Trial> {
        let trial =
            record.last_trial().filter(|it| it.verdict == Verdict::Passed && self.edited_after != Some(it.at))?;
        let end = trial.passed_at.map(|at| clock::end_of(limits.observe, at)).max(self.watched_until)?;
        let is_current = record.all_versions().any(|(_, it)| it.trial.as_ref() == Some(trial) && !it.is_superseded());
        (is_current && end > Instant::now()).then_some(trial)
    }

    /// The failed trial for which the good version is the control: until its pods are healthy, or its series has gone.
    fn rolling_back<'a>(&mut self, record: &'a Record, is_complete: bool) -> Option<&'a Trial> {
        let trial = record.last_trial().filter(|it| it.rolled_back && it.verdict == Verdict::Failed)?;
        let is_over = match &trial.series {
            Some(_) if record.all_versions().any(|(_, it)| it.is_behind()) => true,
            Some(series) => self.analysis.as_ref().is_some_and(|it| it.at == trial.at && it.is_rid_of(series)),
            None if self.found_failure != Some(trial.at) => return None,
            None => is_complete,
        };
        self.recovered_from = is_over.then_some(trial.at).or(self.recovered_from);
        (self.recovered_from != Some(trial.at) && control::applies_to(record)).then_some(trial)
    }

    pub fn learn_from(&mut self, pods: &[Pod], record: &Record) {
        let first_complete = self.analysis.as_ref().and_then(|analysis| Some(analysis.bake.as_ref()?.began));
        self.baseline.learn(pods, record, first_complete);
    }

    /// `None` unless the source of an open trial has changed again.
    fn grace(&self, record: &Record, limits: &Limits) -> Option<Duration> {
        let grace = FIRST_GRACE.saturating_mul(2_u32.saturating_pow(self.interruptions.into()));
        let is_overtaken = record.all_versions().any(|(_, it)| it.open_trial().is_some() && it.is_due());
        is_overtaken.then_some(grace.min(limits.deadline.max(limits.bake)))
    }

    /// Whether time alone can change what is to be done for the workload.
    pub(super) fn is_active(&self, record: &Record, limits: &Limits) -> bool {
        record.wait.as_ref().is_some_and(|wait| wait.paced)
            || self.analysis.is_some()
            || self.observed(record, limits).is_some()
            || record.trials().any(|(_, trial)| matches!(trial.verdict, Verdict::Pending | Verdict::Failed))
            || self.has_exempt_turn(record, limits)
    }

    /// A workload that gives no evidence may never finish, so it counts as rolling for a limited time.
    fn has_exempt_turn(&self, record: &Record, limits: &Limits) -> bool {
        let turn = if record.pending_restart.is_some() { limits.deadline } else { limits.bake.max(MIN_EXEMPT_TURN) };
        let last = record.last_trial().filter(|last| last.verdict == Verdict::Exempt);
        last.is_some_and(|last| clock::seconds().abs_diff(last.at.max(self.released_at)) <= turn.as_secs())
    }

    /// Adds to a member what only the watcher knows of it.
    pub(super) fn add_to<'a>(&'a self, member: &mut Member<'a>, health: &Health, leads: bool, limits: &Limits) {
        let (record, analysis) = (member.record, self.analysis.as_deref());
        let baking_since = analysis.and_then(|analysis| Some(analysis.bake.as_ref()?.since));
        let failure = analysis.and_then(Analysis::failure).filter(|_| leads);
        if let Some(failure) = failure {
            member.new_failure = failure.failure.as_deref();
            for tried in &mut member.trials {
                tried.verdict =
                    record.judged(tried.content.versions, failure.at, Verdict::Failed).unwrap_or(tried.verdict);
            }
        }
        member.is_releasing |= self.in_doubt_until > Some(Instant::now());
        member.is_isolated = self.retry.is_isolated;
        member.may_be_interrupted =
            baking_since.zip(self.grace(record, limits)).is_some_and(|(since, grace)| since.elapsed() >= grace);
        let is_done = !health.starts_pods || (health.progress(record) == Progress::Complete && health.is_observed);
        let is_restarting = record.pending_restart.is_some() && !window::restart_waits(record);
        member.is_rolling = (member.is_rolling && baking_since.is_none() && failure.is_none())
            || member.is_releasing
            || (self.has_exempt_turn(record, limits) && (is_restarting || !is_done));

        (member.has_gone_down, member.need) = (self.is_down_since_the_write(), self.need.and_then(|(need, _)| need));
        let (is_healthy, lasted) =
            self.health.map_or((true, Duration::MAX), |(is_healthy, since)| (is_healthy, since.elapsed()));
        let is_repeat = member.due().all(|it| it.content.versions.is_repeat() && !it.waiting.promoted);
        // The others wait for an acquitted workload's second trial, but not for ever.
        let is_given_up = !is_healthy && lasted >= limits.deadline && member.trials.iter().any(Tried::is_acquitted);
        let is_recovering =
            is_repeat && member.gives_evidence && !is_given_up && !(is_healthy && lasted >= limits.bake);
        member.gives_evidence &= !is_given_up;
        member.need.take_if(|_| is_repeat);
        let flaps = member.due().map(|it| it.waiting.flaps()).max().and_then(|flaps| flaps.checked_sub(1));
        let delay =
            flaps.map(|flaps| FLAP_DELAY.saturating_mul(2_u32.saturating_pow(flaps.into())).min(MAX_FLAP_DELAY));
        let is_flapping =
            delay.zip(member.since()).is_some_and(|(delay, since)| clock::end_of(delay, since) > Instant::now());

        // A workload that is unhealthy only for a moment, or in what may be an outage, keeps its place in the order.
        let grace = if self.is_down_since_the_write() { limits.deadline } else { UNHEALTHY_GRACE };
        let is_recent = !is_healthy && lasted < grace;
        let unhealthy = match health.progress_before_release(record) {
            Progress::Underway(lack) | Progress::Failed(lack) if is_recent && !member.gives_evidence => Some(lack),
            _ => None,
        };
        member.gives_evidence |= unhealthy.is_some();
        member.not_ready = match unhealthy {
            _ if self.retry.is_backing_off() => Some(WaitCause::Retrying),
            _ if failure.is_some() => Some(WaitCause::Preparing),
            _ if self.may_be_dismissed(record) => Some(WaitCause::Undone),
            _ if is_recovering && member.due().next().is_some() => Some(WaitCause::Recovering),
            _ if is_flapping && member.need.is_none() => Some(WaitCause::Cooldown),
            unhealthy => unhealthy.map(WaitCause::Unhealthy),
        };
    }

    /// When to look at the pods of an unhealthy workload that waits, which may be in need of its change.
    pub fn need_due(&self, record: &Record, health: &Health) -> Option<Instant> {
        let (_, since) =
            self.health.filter(|(is_healthy, _)| !is_healthy && health.starts_pods && health.pods.total > 0)?;
        let is_waiting = record.is_paced_now() && record.all_versions().any(|(_, it)| it.is_due() && !it.is_rejected());
        let period = |last: Instant| {
            (last.saturating_duration_since(since.max(self.wait_seen())) / 4).clamp(NEED_PERIOD, MAX_NEED_PERIOD)
        };
        (is_waiting && !record.has_pending_trial()).then(|| self.need.map_or(since, |(_, last)| last + period(last)))
    }

    fn is_down_since_the_write(&self) -> bool {
        self.down_since.is_some_and(|since| since + OUTAGE_LEAD >= self.wait_seen())
    }

    /// Pods on the good version fail in the other workloads.
    pub(super) fn note_outage(&mut self) {
        if let Some(analysis) = &mut self.analysis {
            analysis.note_outage();
            self.baseline.outage_until = Some(clock::now());
        }
    }

    pub(super) fn token(&self) -> Option<&str> {
        self.wait.as_ref().map(|wait| wait.token.as_str())
    }

    pub(super) fn wait_seen(&self) -> Instant {
        self.wait.as_ref().map_or_else(Instant::now, |wait| wait.seen)
    }

    pub fn waits_for(&self) -> Option<&WaitCause> {
        self.waits_for.as_ref().map(|(cause, _)| cause)
    }

    /// Notes what the workload waits for. Gives the cause if it is due for an Event.
    pub(super) fn set_waits_for(&mut self, cause: Option<WaitCause>) -> Option<WaitCause> {
        if self.waits_for() != cause.as_ref() {
            self.waits_for = cause.map(|cause| (cause, Instant::now()));
        }
        let (cause, since) = self.waits_for.as_ref()?;
        let has_policys_warning = matches!(cause, WaitCause::Policy(_) | WaitCause::Window | WaitCause::Paused);
        if since.elapsed() < REPORT_AFTER || has_policys_warning || self.reported.contains(&discriminant(cause)) {
            return None;
        }
        self.reported.push(discriminant(cause));
        Some(cause.clone())
    }

    /// Whether a grant is for the changes that wait now, and no later plan has found a cause to wait.
    pub fn upholds(&self, grant: &Grant) -> bool {
        self.token() == Some(&grant.token) && self.waits_for.is_none()
    }

    /// Whether a change was undone and no pod is known to have read it. Where that cannot be told, a pod has.
    fn may_be_dismissed(&self, record: &Record) -> bool {
        let Some(wait) = record.wait.as_ref().filter(|_| record.waiting().any(|(_, it)| it.undone)) else {
            return false;
        };
        !self.has_readers && if wait.since.is_some() { wait.sure } else { self.retry.failures < MAX_TRIES_FOR_READERS }
    }

    pub fn must_look_for_readers(&self, record: &Record) -> bool {
        self.may_be_dismissed(record) && !record.is_undated()
    }

    /// For a look at the pods that found a reader of the undone change, or that failed.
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
