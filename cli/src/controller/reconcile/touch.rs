//! What every touch of the watcher has in common: its outcome goes into the store, the log and the Events.

use restamp_policy::{
    reason::{PolicyWarning, Reason as PolicyReason},
    receipt::Finding,
    touch::Purpose,
};
use tracing::{debug, warn};

use super::Reconcile;
use crate::{
    cluster::{error::RequestError, hash},
    controller::{retry::Answers, store::Entry},
    report::{EventKind, log},
    workload::{
        pods::Pod,
        status::{Reason, Status},
        touch::{Effect, Touch, Touched},
    },
};

/// For a policy that does not record a cooldown, and so gives no warning of its own.
const COOLDOWN: &str = "a source changed, but its pause-period has not passed, or a source flaps";

pub struct Sent {
    pub result: Result<Touched, RequestError>,
    pub answers: Answers,
}

impl Reconcile<'_, '_> {
    /// A touch that starts no rollout of a workload that is not paced.
    pub(super) fn touch(&self, purpose: Purpose) -> Option<Touch<'_>> {
        let mut touch = Touch::new(&self.context.client, &self.task.key, purpose);
        touch.seen = Some(self.update(|entry| entry.workload.version)?);
        touch.dry_run = self.context.options.dry_run;
        touch.instruction.cooldown = true;
        Some(touch)
    }

    /// Sends the touch, and lets `finish` take its outcome into the entry.
    pub(super) async fn send(&self, touch: Touch<'_>, finish: impl FnOnce(&mut Entry, &Sent)) -> Option<Sent> {
        let (before, may_roll) = (self.context.store.borrow().answers, !touch.instruction.cooldown);
        let previous = self.update(|entry| entry.check.reason())?;
        let result = touch.send().await;
        let (status, mut store) = (Status::of_touch(&result), self.context.store.borrow_mut());
        store.answers += u64::from(status.reason.is_an_answer());
        let sent = Sent { result, answers: Answers { before, after: store.answers } };

        let written = sent.result.as_ref().ok().and_then(Touched::written);
        if let Some(object) = written {
            store.workload_read(&self.task, object);
        }
        let reason = store.update_for(&self.task, |entry| {
            entry.check.status = Some(status);
            if written.is_some_and(|object| entry.is_at(object)) {
                entry.check.not_edited();
            }
            if let Some(touched) = sent.result.as_ref().ok().filter(|_| status.reason.is_an_answer()) {
                entry.check.settings = touched.settings;
                entry.follow_cooldown(may_roll);
                report_answer(entry, touched, self.context.options.dry_run);
            }
            finish(entry, &sent);
            let reason = entry.check.reason().unwrap_or(status.reason);
            log_trouble(entry, &sent.result, reason, previous != Some(reason));
            reason
        });
        let reason = reason.unwrap_or(Reason::Gone);
        self.context.reporter.metrics.touches.get_or_create(&[("outcome", reason.outcome())]).inc();
        debug!(workload = %self.task.key, outcome = reason.outcome(), "touched");
        store.learn_of_policy(&self.task.key, reason, previous);
        Some(sent)
    }

    /// Whether a revert may return to an earlier revision, since none of its pods has read later content.
    pub(super) async fn may_reuse_revision(&self) -> Option<bool> {
        let since =
            self.update(|entry| entry.unchanged_until.filter(|_| entry.workload.health.pods.has_old_pods()))??;
        let (workload, pods) = self.read_with_pods().await.ok()?;
        let stamps = workload.stamps();
        let may_be_old = |pod: &Pod| stamps.is_empty() || !pod.has_stamps(&stamps);
        Some(!pods?.iter().any(|pod| may_be_old(pod) && pod.may_have_read_since(since)))
    }
}

fn report_answer(entry: &mut Entry, touched: &Touched, is_dry_run: bool) {
    let is_rollback = touched.warnings.iter().all(|it| it.reason != PolicyReason::Rolling)
        && touched.warnings.iter().any(|it| it.reason == PolicyReason::RolledBack);
    if touched.effect == Effect::Rollout && !touched.is_withheld && !is_rollback {
        let sources = touched.sources(Finding::Rolled).unwrap_or_default().to_vec();
        entry.report(EventKind::Rolled, sources, joined(touched.warnings.iter()), 0);
    }
    if is_dry_run && touched.is_withheld {
        return;
    }
    let cause = cause_of_wait(entry, touched);
    let occurrence = cause.as_ref().map(|cause| hash(&(entry.workload.record.rolls, cause)));
    let is_news = std::mem::replace(&mut entry.reported_wait, occurrence) != occurrence;
    if let Some((cause, occurrence)) = cause.zip(occurrence).filter(|_| is_news) {
        entry.report(EventKind::Waiting, Vec::new(), cause, occurrence);
    }
}

/// What the workload waits for, if the touch showed that it does.
fn cause_of_wait(entry: &Entry, touched: &Touched) -> Option<String> {
    let causes = joined(touched.warnings.iter().filter(|warning| warning.reason.explains_wait()));
    match entry.check.reason()? {
        Reason::Stale => Some(COOLDOWN.to_owned()),
        // A restart reports its own steps.
        Reason::Waiting if entry.workload.record.status.is_some_and(|it| it.reason == Reason::Restarting) => None,
        Reason::Waiting | Reason::OtherAdmission if causes.is_empty() => Some(joined(touched.warnings.iter())),
        Reason::Waiting | Reason::OtherAdmission => Some(causes),
        _ => None,
    }
}

/// A trouble gets one line for as long as it lasts.
fn log_trouble(entry: &Entry, result: &Result<Touched, RequestError>, reason: Reason, is_news: bool) {
    let workload = &entry.key;
    match (result, reason) {
        (Err(error @ RequestError::Forbidden { .. }), _) => log::warn_once(&error.to_string()),
        _ if !is_news => {}
        (Err(error), Reason::Denied) => warn!(%workload, %error, "a policy denies the write; retrying"),
        (Err(error), Reason::Failed) => warn!(%workload, %error, "the touch failed; retrying"),
        _ if !entry.is_tracked() => {}
        (_, Reason::Unanswered) => warn!(%workload, "the policy is not answering; retrying"),
        (_, Reason::LeftOut) => {
            warn!(%workload, "the policy answers for other workloads; check that its rules cover this one")
        }
        (Ok(touched), Reason::Unreadable) => {
            warn!(%workload, warnings = joined(touched.warnings.iter()), "a source cannot be read; retrying");
        }
        _ => {}
    }
}

fn joined<'a>(warnings: impl Iterator<Item = &'a PolicyWarning>) -> String {
    Vec::from_iter(warnings.map(|warning| warning.text.as_str())).join("; ")
}
