//! The verdict on a trial: it must keep making progress, and then stay healthy for the bake.

use std::time::Duration;

use restamp_policy::{
    instruction::Judgement,
    record::{Doubt, Trial, Verdict},
    workload::Progress,
};

use super::{Analysis, Canary};
use crate::{
    cluster::clock,
    controller::{
        options::Limits,
        rollout::{bake::Bake, inspection::Evidence, monitor::Findings},
    },
};

/// A status may still tell of the last rollout's failure for a moment after the next has begun.
const STATUS_LAG: Duration = Duration::from_secs(10);

/// How long new pods may be unable to start before another workload tries. A node may take the progress deadline.
const BLOCKED_GRACE: Duration = Duration::from_secs(30);

/// Where pods cannot be listed: how long a baking workload may have too few ready.
const DEGRADED_GRACE: Duration = Duration::from_secs(10);

impl Analysis {
    pub(super) fn judge(&mut self, canary: &Canary, limits: &Limits) -> Option<Judgement> {
        let (at, has_baked) = (self.at, self.bake.as_ref().is_some_and(Bake::is_over));
        let judged = |verdict, cause| Judgement { at, verdict, failure: Some(cause), ..Judgement::default() };
        let exempt = |cause: &str| Some(judged(Verdict::Exempt, cause.to_owned()));
        let phase = match (&self.bake, self.recorded) {
            (None, _) => "",
            (Some(_), Verdict::Passed) => "degraded after its bake: ",
            (Some(_), _) => "degraded while baking: ",
        };
        let failed = |cause: &str| match canary.doubt {
            Some(doubt) => exempt(&format!("{phase}{cause}, but {doubt}")),
            None => Some(judged(Verdict::Failed, format!("{phase}{cause}"))),
        };
        let crash_loop = self.bake.as_ref().and_then(|bake| bake.crash_loop.as_ref()).filter(|_| self.may_fail);
        let failed_check = self.findings.iter().flat_map(Findings::failures).next().filter(|_| self.may_fail);

        // The first row that fits decides, here and below.
        let (lack, has_given_up) = match (self.recorded, &canary.progress) {
            _ if self.is_rolled_back => {
                return exempt(&format!("{}: {}", Doubt::GoodFailsToo, self.failure_on_good_version(canary.trial)?));
            }
            // Its pods may have recovered by reading the newer content.
            (Verdict::Failed, _) => return self.pass(limits).filter(|_| canary.grace.is_none()),
            (Verdict::Pending, Progress::Inert(cause)) => return exempt(cause),
            (Verdict::Pending, _) if canary.health.waits_for_a_person => return exempt("it waits to be promoted"),
            (Verdict::Pending, _) if self.edited.duration_since(self.started) >= limits.deadline => {
                return exempt("its template keeps being edited");
            }
            (_, Progress::Inert(_)) => return None,
            _ if let Some((id, series)) = failed_check => {
                return Some(Judgement { series: Some(id.clone()), ..failed(&series.cause)? });
            }
            _ if let Some(cause) = crash_loop.filter(|_| self.incomplete.is_none()) => return failed(cause),
            _ if self.incomplete.is_none() => return self.pass(limits),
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
            |bake: &Bake| bake.ready == 0 || canary.health.pods.ready < bake.ready.min(canary.health.desired);
        let is_degraded = self.bake.as_ref().is_some_and(has_too_few);
        let overdue =
            |cause: &str| failed(&format!("no progress for {}: {cause}", humantime::format_duration(limits.deadline)));

        match evidence? {
            Evidence::Crashing(cause) => failed(cause),
            Evidence::Collapsed(cause) => Some(Judgement { unsure: true, ..failed(cause)? }),
            Evidence::Outage => {
                let is_over =
                    self.outage.is_some_and(|(first, last)| last - first >= canary.grace.unwrap_or(limits.deadline));
                exempt("its pods fail, and so do those on the good version").filter(|_| is_pending && is_over)
            }
            _ if let Some(cause) = crash_loop => failed(cause),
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
            Evidence::Progressing | Evidence::Unknown if has_baked => self.pass(limits),
            Evidence::NotReady(_) | Evidence::Blocked(_) | Evidence::NoNode(_) if has_baked && !is_degraded => {
                self.pass(limits)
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

    /// The verdict on a workload whose pods give no cause for concern.
    fn pass(&self, limits: &Limits) -> Option<Judgement> {
        let end = self.bake.as_ref().filter(|bake| bake.is_over())?.end();
        let (verdict, failure) = match &self.findings {
            None => (Verdict::Passed, None),
            Some(findings) => findings.verdict(end, self.recorded == Verdict::Failed, limits)?,
        };
        let passed_at = (verdict == Verdict::Passed).then(clock::seconds);
        Some(Judgement { at: self.at, verdict, failure, passed_at, ..Judgement::default() })
    }

    /// What has gone wrong after the rollback as it did before.
    fn failure_on_good_version(&self, trial: &Trial) -> Option<&String> {
        let Some(series) = &trial.series else {
            return match self.incomplete.as_ref()?.evidence.as_ref()? {
                Evidence::Crashing(cause) | Evidence::Collapsed(cause) => Some(cause),
                _ => None,
            };
        };
        let end = self.bake.as_ref()?.end();
        let findings = self.findings.as_ref().filter(|findings| findings.evaluated() >= Some(end))?;
        let (_, series) = findings.failures().find(|(id, _)| *id == series)?;
        (!(series.is_shared && findings.neighbours.stay_on_content)).then_some(&series.cause)
    }
}
