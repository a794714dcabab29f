//! Follows a trial: its rollout's progress, its bake, and what its pods and the checks show. `verdict` judges that.

mod verdict;

use std::time::Duration;

use jiff::Timestamp;
use restamp_policy::{
    instruction::Judgement,
    record::{Doubt, Trial, Verdict},
    workload::{PodCounts, Progress},
};
use tokio::time::Instant;

use super::{
    bake::Bake,
    control::Crash,
    inspection::Evidence,
    monitor::{Demand, Findings},
};
use crate::{cluster::clock, controller::options::Limits, workload::health::Health};

/// A quick rollout is over before its pods are first listed.
const FIRST_INSPECTION: Duration = Duration::from_secs(2);
const INSPECTION_PERIOD: Duration = Duration::from_secs(5);

/// The workload as it is now.
pub struct Canary<'a> {
    /// If it is rolled back, the workload's pods are the control for its failure.
    pub trial: &'a Trial,
    pub health: &'a Health,
    pub progress: Progress,
    pub template: Option<u64>,
    /// If the source has changed again: how long the new content waits for this canary.
    pub grace: Option<Duration>,
    pub doubt: Option<Doubt>,
}

/// A time in which the rollout is not complete.
struct Incomplete {
    since: Instant,
    inspected: Option<Instant>,
    evidence: Option<Evidence>,
}

pub struct Analysis {
    pub at: u64,
    /// The verdict on record.
    pub recorded: Verdict,
    /// A verdict that the record does not have yet.
    pub judgement: Option<Judgement>,
    /// The analysis was ended only so that newer content could go to the workload.
    pub was_cut_short: bool,
    /// Whether its pods could still fail the trial.
    may_fail: bool,
    started: Instant,
    /// What the startup probes of its pods allow.
    pub start_time: Duration,
    /// When pods on the good version were first and last seen to fail too.
    outage: Option<(Instant, Instant)>,
    edited: Instant,
    last_progress: Instant,
    /// The most updated pods, the fewest old ones and the most new ready ones so far.
    best: (u64, u64, u64),
    pub template: Option<u64>,
    pub bake: Option<Bake>,
    incomplete: Option<Incomplete>,
    /// `None` if the installation has no checks.
    pub findings: Option<Findings>,
    is_rolled_back: bool,
}

impl Analysis {
    pub fn new(Canary { trial, health, template, .. }: &Canary, limits: &Limits, has_checks: bool) -> Self {
        let now = Instant::now();
        let passed = trial.passed_at.and_then(|at| Timestamp::from_second(at.cast_signed()).ok());
        let mut bake = Bake::new(limits.bake, health.pods.ready);
        bake.began = passed.unwrap_or(bake.began);
        Self {
            at: trial.at,
            recorded: trial.verdict,
            judgement: None,
            was_cut_short: false,
            may_fail: true,
            started: now,
            start_time: Duration::ZERO,
            outage: None,
            edited: now,
            last_progress: now,
            best: (0, u64::MAX, 0),
            template: *template,
            bake: (trial.verdict == Verdict::Passed).then_some(bake),
            incomplete: None,
            findings: has_checks.then(|| Findings::since(trial.at)),
            is_rolled_back: trial.rolled_back,
        }
    }

    pub fn inspection_due(&self) -> Option<Instant> {
        let incomplete = self.incomplete.as_ref().filter(|_| self.may_fail);
        let next =
            incomplete.map(|it| it.inspected.map_or(it.since + FIRST_INSPECTION, |last| last + INSPECTION_PERIOD));
        let of_bake = self.bake.as_ref().filter(|_| !self.is_rolled_back).and_then(Bake::inspection_due);
        next.into_iter().chain(of_bake).min().filter(|_| self.failure().is_none())
    }

    /// Gives the time of the trial that the inspection is for.
    pub fn start_inspection(&mut self) -> u64 {
        self.incomplete.iter_mut().for_each(|incomplete| incomplete.inspected = Some(Instant::now()));
        self.bake.iter_mut().for_each(Bake::start_inspection);
        self.at
    }

    pub fn finish_inspection(&mut self, at: u64, evidence: Evidence, crashes: Vec<Crash>) {
        if let Some(bake) = self.bake.as_mut().filter(|_| at == self.at) {
            crashes.into_iter().for_each(|crash| bake.note_crash(crash));
        }
        if let Some(incomplete) = self.incomplete.as_mut().filter(|it| at == self.at && it.inspected.is_some()) {
            // The time in which its pods could not start is not theirs.
            let is_blocked = |evidence: &Evidence| matches!(evidence, Evidence::Blocked(_) | Evidence::NoNode(_));
            if incomplete.evidence.as_ref().is_some_and(is_blocked) && matches!(evidence, Evidence::NotReady(_)) {
                self.last_progress = Instant::now();
            }
            if incomplete.evidence.insert(evidence) == &Evidence::Outage {
                self.note_outage();
            }
        }
    }

    /// Pods on the good version fail too, so what the new ones show is no evidence for now.
    pub fn note_outage(&mut self) {
        let now = Instant::now();
        (self.outage, self.last_progress) = (Some((self.outage.map_or(now, |(first, _)| first), now)), now);
        if let Some(incomplete) = &mut self.incomplete {
            incomplete.evidence = Some(Evidence::Outage);
        }
        self.forget_findings();
    }

    /// Whatever the checks return by now is not the change's doing.
    fn forget_findings(&mut self) {
        self.findings.iter_mut().for_each(|findings| *findings = Findings::since(clock::seconds()));
    }

    /// `None` while the checks could say nothing about the change.
    pub fn demand(&self) -> Option<Demand> {
        let verdict_at = self.bake.as_ref().map(Bake::end);
        let is_wanted = match self.recorded {
            _ if self.is_rolled_back => verdict_at.is_some_and(|at| at <= Instant::now()),
            Verdict::Pending => self.bake.is_some() || self.best.2 > 0,
            Verdict::Passed => self.may_fail,
            Verdict::Exempt | Verdict::Failed => self.bake.is_some(),
        };
        let is_observation = self.recorded == Verdict::Passed;
        is_wanted.then_some(Demand { is_observation, verdict_at: verdict_at.filter(|_| !is_observation) })
    }

    /// Whether the series that it failed by has gone, well after its rollback.
    pub fn is_rid_of(&self, series: &str) -> bool {
        let Some(findings) = &self.findings else { return true };
        let is_late =
            self.is_rolled_back && self.bake.as_ref().is_some_and(|it| findings.evaluated() >= Some(it.end()));
        is_late && findings.unanswered().is_none() && !findings.has_new(Some(series))
    }

    /// A failure that the record does not have yet.
    pub fn failure(&self) -> Option<&Judgement> {
        self.judgement.as_ref().filter(|judgement| judgement.verdict == Verdict::Failed)
    }

    /// For a delay that is not the workload's doing.
    pub fn restart_clock(&mut self) {
        self.last_progress = Instant::now();
    }

    /// A failure stands until it is on record. Any other judgement lasts only as long as its cause.
    pub fn advance(&mut self, canary: &Canary, limits: &Limits) {
        let is_edited = std::mem::replace(&mut self.template, canary.template) != canary.template;
        let deadline = limits.deadline.max(canary.health.own_deadline).max(self.start_time);
        let limits = Limits { deadline, ..*limits };
        self.is_rolled_back = canary.trial.rolled_back;
        self.follow(canary, is_edited, &limits);
        self.may_fail = self.recorded == Verdict::Pending
            || self.is_rolled_back
            || (self.recorded != Verdict::Failed && canary.doubt.is_none());
        if self.failure().is_none() {
            self.judgement = self.judge(canary, &limits).filter(|it| match it.verdict {
                Verdict::Pending => self.recorded == Verdict::Pending && canary.trial.failure.is_none(),
                verdict => verdict != self.recorded,
            });
        }
    }

    /// A new replica count or node does not begin the bake anew, or an autoscaler could draw it out for ever.
    fn follow(&mut self, Canary { health, progress, .. }: &Canary, is_edited: bool, limits: &Limits) {
        let now = Instant::now();
        if is_edited {
            self.edited = now;
            (self.bake, self.incomplete, self.best, self.last_progress) = (None, None, (0, u64::MAX, 0), now);
        }
        // Until its controller has seen the release, the status is of the old pods.
        if *progress == Progress::Complete && (health.is_observed || self.bake.is_some()) {
            // A bake that an outage has interrupted begins again.
            let was_outage = self.outage.take().is_some();
            self.bake.take_if(|_| was_outage && self.recorded != Verdict::Passed);
            match &mut self.bake {
                Some(bake) => bake.stumbled = bake.stumbled.or(self.incomplete.as_ref().map(|_| now)),
                // Its pods may have started days after it took the change.
                None if self.recorded == Verdict::Exempt && clock::seconds() > self.at + limits.deadline.as_secs() => {
                    self.forget_findings()
                }
                None => {}
            }
            // After a rollback, an alert may take minutes to end.
            let length = if self.is_rolled_back { limits.deadline } else { limits.bake };
            let bake = self.bake.get_or_insert_with(|| Bake::new(length, 0));
            (bake.length, bake.ready) = (length, health.pods.ready);
            (self.incomplete, self.last_progress) = (None, now);
            return;
        }
        self.incomplete.get_or_insert(Incomplete { since: now, inspected: None, evidence: None });
        self.bake.take_if(|_| self.recorded == Verdict::Failed || matches!(progress, Progress::Inert(_)));
        let PodCounts { total, updated, ready, .. } = health.pods;
        let old = total.saturating_sub(updated);
        let best = (self.best.0.max(updated), self.best.1.min(old), self.best.2.max(ready.saturating_sub(old)));
        if (health.is_observed && std::mem::replace(&mut self.best, best) != best) || health.waits_at_a_step {
            self.last_progress = now;
        }
    }
}
