//! The actions that carry out what the planner and a canary's analysis have decided.

use std::time::Duration;

use restamp_policy::{record::Verdict, touch::Purpose, workload::Progress};
use tokio::time::Instant;

use super::{Reconcile, touch::Sent};
use crate::{
    cluster::{clock, error::RequestError, hash},
    controller::{
        queue::Lane,
        rollout::{Finding, Inspection},
        store::Entry,
    },
    report::{EventKind, log},
    workload::{
        Stored,
        changes::Release,
        pods::{self, Pod},
        status::Reason,
        touch::{Effect, Touch, Touched},
    },
};

/// If the source was reverted before the rollback, the next check turns the failure into a pass. By then
/// the halts that it causes in other namespaces are written.
const FAILURE_LINGERS: Duration = Duration::from_secs(5);

impl Reconcile<'_, '_> {
    pub(super) async fn release(&self) -> Option<()> {
        let (grant, last, has_recovered) = self.update(|entry| {
            let changes = entry.workload.changes()?;
            let is_healthy = entry.workload.health.progress_before_release(changes) == Progress::Complete;
            let has_recovered = is_healthy && changes.returned_from().next().is_none();
            Some((entry.rollout.as_mut()?.start_release()?, changes.last_release().map(|it| it.at), has_recovered))
        })??;
        let reuse_revision = self.may_reuse_revision().await.unwrap_or(false);
        // A verdict names its release by the time, so no two have the same.
        let at = clock::seconds().max(last.map_or(0, |last| last.saturating_add(1)));
        let mut touch = self.leaders_touch(Purpose::Release { at, token: grant.token, verdict: grant.verdict })?;
        (touch.instruction.cooldown, touch.expects_rollout) = (false, true);
        (touch.instruction.order, touch.instruction.reuse_revision) = (grant.order, reuse_revision);
        touch.instruction.has_recovered = has_recovered;
        self.prepare_copies(&touch).await;
        let finish = |entry: &mut Entry, sent: &Sent| {
            finish_write(entry, sent);
            if let Some(rollout) = &mut entry.rollout {
                if sent.result.as_ref().is_ok_and(|touched| touched.effect == Effect::Rollout) {
                    rollout.note_release();
                }
                rollout.finish_release(matches!(sent.result, Err(RequestError::TimedOut | RequestError::Other(_))));
            }
        };
        self.send(touch, finish).await.map(drop)
    }

    pub(super) async fn judge(&self) -> Option<()> {
        let judgement = self.update(|entry| entry.rollout.as_ref()?.verdict().cloned())??;
        let mut touch = self.leaders_touch(Purpose::Judge { at: judgement.at, verdict: judgement.verdict })?;
        touch.instruction.failure = judgement.cause.clone();
        // The policy rolls a pinned workload back in this very write.
        let may_roll_back =
            judgement.verdict == Verdict::Failed && self.update(|it| it.workload.record.previous_pins.is_some())?;
        touch.instruction.cooldown = !may_roll_back;
        self.write(touch).await?;
        if may_roll_back {
            self.update(|entry| entry.check.ask(Lane::Background, Instant::now() + FAILURE_LINGERS));
        }
        let cause = judgement.cause.filter(|_| judgement.verdict == Verdict::Exempt)?;
        self.update(|entry| {
            let is_on_record = |release: &&Release| release.at == judgement.at && release.verdict == Verdict::Exempt;
            let released = entry.workload.changes()?.releases.iter().filter(is_on_record);
            let sources = Vec::from_iter(released.map(|release| release.content.source.to_string()));
            let message =
                format!("it cannot show whether {} is good, so the next workload tries: {cause}", sources.join(", "));
            (!sources.is_empty()).then(|| entry.report(EventKind::Inconclusive, sources, message, judgement.at))
        })?
    }

    pub(super) async fn write_halts(&self) -> Option<()> {
        let mut touch = self.leaders_touch(Purpose::Check)?;
        touch.instruction.halts = self.update(|entry| Some(std::mem::take(&mut entry.rollout.as_mut()?.halts)))??;
        self.write(touch).await
    }

    pub(super) async fn inspect_pods(&self) -> Option<()> {
        let release = self.update(|entry| entry.rollout.as_mut()?.start_inspection(entry.workload.changes()?))??;
        let inspect = |(workload, pods): (Stored, Option<_>)| Some(Inspection::of(&workload, pods?, &release));
        let finding = match self.read_with_pods().await.map(inspect) {
            Ok(Some(Inspection::Found(finding))) => finding,
            Ok(Some(Inspection::InTheWay(pod))) => self.evict_failed_pod(&pod).await,
            Ok(None) | Err(RequestError::NotFound) => Finding::Unknown,
            Err(error) => {
                let key = &self.task.key;
                log::request_failed(&format!("{key}: cannot inspect its pods, so only its status counts"), &error);
                Finding::Unknown
            }
        };
        self.update(|entry| {
            entry.rollout.as_mut()?.finish_inspection(release.at, finding);
            entry.advance_rollout(&self.context.options.limits);
            Some(())
        })?
    }

    /// For a pod that never became ready on content that failed, and that keeps the fix from going out.
    async fn evict_failed_pod(&self, pod: &Pod) -> Finding {
        let (name, namespace) = (&pod.name, &self.task.key.namespace);
        let remedy = |error: &RequestError| {
            format!(
                "pod {name} failed on the last value and is not replaced; run: kubectl delete pod -n {namespace} {name} ({error})"
            )
        };
        match pods::evict(&self.context.client, namespace, pod).await {
            Ok(()) => {
                let message =
                    format!("evicted pod {name}, which failed on the last value and kept the fix from going out");
                self.update(|entry| entry.report(EventKind::Restarting, Vec::new(), message, hash(&pod.uid)));
                Finding::Progressing
            }
            Err(RequestError::NotFound | RequestError::Conflict) => Finding::Progressing,
            Err(error @ (RequestError::Forbidden { .. } | RequestError::Denied(_))) => {
                Finding::NeedsAPerson(remedy(&error))
            }
            Err(error) => Finding::Blocked(remedy(&error)),
        }
    }

    /// Sends a touch that is to change only the record.
    pub(super) async fn write(&self, touch: Touch<'_>) -> Option<()> {
        self.send(touch, finish_write).await.map(drop)
    }

    /// A touch that cannot land once another replica may lead.
    fn leaders_touch(&self, purpose: Purpose) -> Option<Touch<'_>> {
        let mut touch = self.touch(purpose)?;
        touch.deadline = Some(self.context.leadership.as_ref()?.write_deadline()?);
        Some(touch)
    }
}

/// A write that has changed nothing is tried again as one that has failed.
fn finish_write(entry: &mut Entry, sent: &Sent) {
    let Some(rollout) = &mut entry.rollout else { return };
    let retry_at = rollout.finish_write(sent.result.as_ref().ok().and_then(Touched::written).is_some(), sent.answers);
    // The write may be withdrawn, and only another touch can then show that the failure is over.
    if let Some(at) = retry_at.filter(|_| !entry.check.reason().is_some_and(Reason::is_an_answer)) {
        entry.check.ask(Lane::Background, at);
    }
}
