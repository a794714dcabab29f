//! The verdict on a trial: it must keep making progress, and then stay healthy for the bake.

use std::time::Duration;

use restamp_policy::{
    record::{Doubt, Verdict},
    workload::{PodCounts, Progress},
};
use tokio::time::Instant;

use super::inspection::Evidence;
use crate::{controller::options::Limits, workload::health::Health};

/// A status may still tell of the last rollout's failure for a moment after the next has begun.
const STATUS_LAG: Duration = Duration::from_secs(10);

/// How long new pods may be unable to start before another workload tries. A node may take the progress deadline.
const BLOCKED_GRACE: Duration = Duration::from_secs(30);

/// Where pods cannot be listed: how long a baking workload may have too few ready.
const DEGRADED_GRACE: Duration = Duration::from_secs(10);

/// A quick rollout is over before its pods are first listed.
const FIRST_INSPECTION: Duration = Duration::from_secs(2);
const INSPECTION_PERIOD: Duration = Duration::from_secs(5);

/// A verdict that the record does not have yet.
#[derive(Clone, Debug, PartialEq)]
pub struct Judgement {
    /// The time of the trial.
    pub at: u64,
    pub verdict: Verdict,
    pub cause: Option<String>,
    /// An outage that has just ended would have looked the same.
    pub is_unsure: bool,
}

/// The workload as it is now.
pub struct Canary<'a> {
    pub health: &'a Health,
    pub progress: Progress,
    pub template: Option<u64>,
    /// If the source has changed again: how long the new content waits for this canary.
    pub grace: Option<Duration>,
    pub doubt: Option<Doubt>,
    /// It has failed its trial, and its pods are on their way back to the good version.
    pub is_rolling_back: bool,
}

#[derive(Clone, Copy)]
struct Bake {
    since: Instant,
    ready: u64,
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
    template: Option<u64>,
    bake: Option<Bake>,
    incomplete: Option<Incomplete>,
}

impl Analysis {
    pub fn new(at: u64, recorded: Verdict, canary: &Canary) -> Self {
        let now = Instant::now();
        Self {
            at,
            recorded,
            judgement: None,
            was_cut_short: false,
            may_fail: true,
            started: now,
            start_time: Duration::ZERO,
            outage: None,
            edited: now,
            last_progress: now,
            best: (0, u64::MAX, 0),
            template: canary.template,
            bake: (recorded == Verdict::Passed).then_some(Bake { since: now, ready: canary.health.pods.ready }),
            incomplete: None,
        }
    }

    pub fn baking_since(&self) -> Option<Instant> {
        self.bake.map(|bake| bake.since)
    }

    pub fn is_edited(&self, canary: &Canary) -> bool {
        self.template != canary.template
    }

    pub fn inspection_due(&self) -> Option<Instant> {
        let incomplete = self.incomplete.as_ref().filter(|_| self.may_fail && self.failure().is_none())?;
        Some(incomplete.inspected.map_or(incomplete.since + FIRST_INSPECTION, |last| last + INSPECTION_PERIOD))
    }

    /// Gives the time of the trial that the inspection is for.
    pub fn start_inspection(&mut self) -> u64 {
        if let Some(incomplete) = &mut self.incomplete {
            incomplete.inspected = Some(Instant::now());
        }
        self.at
    }

    pub fn finish_inspection(&mut self, at: u64, evidence: Evidence) {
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
        self.follow(canary, is_edited);
        self.may_fail = self.recorded == Verdict::Pending
            || canary.is_rolling_back
            || (self.recorded != Verdict::Failed && canary.doubt.is_none());
        if self.failure().is_none() {
            let deadline = limits.deadline.max(canary.health.own_deadline).max(self.start_time);
            let judged =
                self.judge(canary, &Limits { deadline, ..*limits }).filter(|(verdict, _)| *verdict != self.recorded);
            let is_unsure = matches!(self.incomplete, Some(Incomplete { evidence: Some(Evidence::Collapsed(_)), .. }));
            self.judgement = judged.map(|(verdict, cause)| Judgement { at: self.at, verdict, cause, is_unsure });
        }
    }

    /// A new replica count or node does not begin the bake anew, or an autoscaler could draw it out for ever.
    fn follow(&mut self, Canary { health, progress, .. }: &Canary, is_edited: bool) {
        let now = Instant::now();
        if is_edited {
            self.edited = now;
            (self.bake, self.incomplete, self.best, self.last_progress) = (None, None, (0, u64::MAX, 0), now);
        }
        // Until its controller has seen the release, the status is of the old pods.
        if *progress == Progress::Complete && (health.is_observed || self.bake.is_some()) {
            self.bake.get_or_insert(Bake { since: now, ready: 0 }).ready = health.pods.ready;
            // A bake that an outage has interrupted begins again.
            if self.outage.take().is_some() && self.recorded != Verdict::Passed {
                self.bake = Some(Bake { since: now, ready: health.pods.ready });
            }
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

    fn judge(&mut self, canary: &Canary, limits: &Limits) -> Option<(Verdict, Option<String>)> {
        let has_baked = self.bake.is_some_and(|bake| bake.since.elapsed() >= limits.bake);
        let exempt = |cause: &str| Some((Verdict::Exempt, Some(cause.to_owned())));
        let (lack, has_given_up) = match (self.recorded, &canary.progress) {
            _ if canary.is_rolling_back => {
                let (Evidence::Crashing(cause) | Evidence::Collapsed(cause)) =
                    self.incomplete.as_ref()?.evidence.as_ref()?
                else {
                    return None;
                };
                return exempt(&format!("{}: {cause}", Doubt::GoodFailsToo));
            }
            // Its pods may have recovered by reading the newer content.
            (Verdict::Failed, _) => return (has_baked && canary.grace.is_none()).then_some((Verdict::Passed, None)),
            (Verdict::Pending, Progress::Inert(cause)) => return exempt(cause),
            (Verdict::Pending, _) if canary.health.waits_for_a_person => return exempt("it waits to be promoted"),
            (Verdict::Pending, _) if self.edited.duration_since(self.started) >= limits.deadline => {
                return exempt("its template keeps being edited");
            }
            (_, Progress::Inert(_)) => return None,
            _ if self.incomplete.is_none() => return has_baked.then_some((Verdict::Passed, None)),
            _ if !self.may_fail => return None,
            (_, Progress::Complete) => ("its controller has not started the rollout", false),
            (_, Progress::Underway(lack)) => (lack.as_str(), false),
            (_, Progress::Failed(cause)) => {
                (cause.as_str(), canary.health.is_observed && self.started.elapsed() >= STATUS_LAG)
            }
        };
        let incomplete = self.incomplete.as_ref()?;
        // What new pods show stands, but their absence says nothing until the controller has seen the workload.
        let evidence = incomplete.evidence.as_ref().map(|evidence| match evidence {
            Evidence::NoNewPods | Evidence::Progressing if !canary.health.is_observed => &Evidence::Unknown,
            evidence => evidence,
        });
        let (stalled, is_pending) = (self.last_progress.elapsed(), self.recorded == Verdict::Pending);
        let has_too_few =
            |bake: Bake| bake.ready == 0 || canary.health.pods.ready < bake.ready.min(canary.health.desired);
        let is_degraded = self.bake.is_some_and(has_too_few);
        let phase = match (self.bake, self.recorded) {
            (None, _) => "",
            (Some(_), Verdict::Passed) => "degraded after its bake: ",
            (Some(_), _) => "degraded while baking: ",
        };
        let failed = |cause: &str| match canary.doubt {
            Some(doubt) => exempt(&format!("{phase}{cause}, but {doubt}")),
            None => Some((Verdict::Failed, Some(format!("{phase}{cause}")))),
        };
        let overdue =
            |cause: &str| failed(&format!("no progress for {}: {cause}", humantime::format_duration(limits.deadline)));

        // The first row that fits decides.
        match evidence? {
            Evidence::Crashing(cause) | Evidence::Collapsed(cause) => failed(cause),
            Evidence::Outage => {
                let is_over =
                    self.outage.is_some_and(|(first, last)| last - first >= canary.grace.unwrap_or(limits.deadline));
                exempt("its pods fail, and so do those on the good version").filter(|_| is_pending && is_over)
            }
            Evidence::Unknown if is_degraded && incomplete.since.elapsed() >= DEGRADED_GRACE => failed(lack),
            Evidence::Unknown if is_degraded => None,
            Evidence::NotReady(cause) if self.recorded == Verdict::Exempt && stalled >= limits.deadline => {
                overdue(cause)
            }
            _ if self.recorded == Verdict::Exempt => None,
            Evidence::Blocked(_) | Evidence::NoNode(_) | Evidence::NeedsAPerson(_) if !is_pending => None,
            Evidence::NeedsAPerson(cause) => exempt(cause),
            Evidence::Blocked(cause) | Evidence::NoNode(cause) if has_given_up => exempt(cause),
            _ if has_given_up => failed(lack),
            _ if !is_pending => None,
            Evidence::RestartWaits if canary.grace.is_none_or(|grace| stalled >= grace) => {
                self.was_cut_short = canary.grace.is_some();
                exempt("its restart waits")
            }
            // The workload is being resized, or a pod is being moved, and those that run are healthy.
            Evidence::Progressing | Evidence::Unknown if has_baked => Some((Verdict::Passed, None)),
            Evidence::NotReady(_) | Evidence::Blocked(_) | Evidence::NoNode(_) if has_baked && !is_degraded => {
                Some((Verdict::Passed, None))
            }
            Evidence::Blocked(cause) if stalled >= BLOCKED_GRACE.min(limits.deadline) => exempt(cause),
            Evidence::NoNode(cause) if stalled >= canary.grace.unwrap_or(limits.deadline) => exempt(cause),
            Evidence::NoNewPods if stalled >= BLOCKED_GRACE.min(limits.deadline) => exempt("it has created no new pod"),
            Evidence::Progressing if stalled >= limits.deadline => exempt(lack),
            Evidence::NotReady(cause) if stalled >= limits.deadline => overdue(cause),
            Evidence::Unknown if stalled >= limits.deadline => overdue(lack),
            Evidence::NotReady(_) | Evidence::Unknown
                if self.bake.is_none() && canary.grace.is_some_and(|it| stalled >= it) =>
            {
                self.was_cut_short = true;
                failed(&format!("its source changed again before it was ready: {lack}"))
            }
            _ => None,
        }
    }
}
