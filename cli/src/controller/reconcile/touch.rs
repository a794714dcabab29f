//! What every touch of the watcher has in common: its outcome goes into the store, the log and the Events.

use restamp_policy::{
    instruction::Instruction,
    reason::{PolicyWarning, Reason},
    receipt::Finding,
};
use tracing::{debug, warn};

use super::task::Task;
use crate::{
    cluster::{error::RequestError, hash},
    controller::{
        actions::Action,
        context::Context,
        retry::{Answers, MAX_DELAY, Retry},
        store::{TouchOutcome, Urgency, Watched},
    },
    report::{EventKind, log},
    workload::{
        pods::Pod,
        status::WaitCause,
        touch::{Effect, Touch, Touched},
    },
};

type Sent = Result<Touched, RequestError>;

pub fn new<'a>(task: &'a Task, instruction: Instruction) -> Option<Touch<'a>> {
    let mut touch = Touch::new(&task.context.client, &task.key, instruction);
    touch.seen = Some(task.update(|watched| watched.workload.hashes)?);
    touch.dry_run = task.context.options.dry_run;
    Some(touch)
}

/// Sends the touch, and takes its outcome in.
pub async fn send(task: &Task<'_>, touch: Touch<'_>) -> Option<Sent> {
    let Context { store, probes, reporter, .. } = task.context;
    let (before, may_roll) = (probes.borrow().answers, !touch.instruction.is_in_cooldown());
    let previous = task.update(|watched| watched.check.outcome)?;
    let sent = touch.send().await;
    let outcome = TouchOutcome::of(&sent);
    probes.borrow_mut().answers += u64::from(outcome.is_an_answer());
    let answers = Answers { before, after: probes.borrow().answers };

    let written = sent.as_ref().ok().and_then(Touched::written);
    if let Some(object) = written {
        task.observe(object);
    }
    let outcome = task.update(|watched| {
        watched.check.outcome = Some(outcome);
        if written.is_some_and(|object| watched.workload.is_at(object)) {
            watched.check.not_edited();
        }
        if let Some(touched) = sent.as_ref().ok().filter(|_| outcome.is_an_answer()) {
            watched.check.settings = touched.settings();
            watched.cooldown.follow(&watched.workload, outcome, may_roll);
            report_answer(task, watched, touched);
        }
        match task.action {
            Action::Check(urgency) => watched.check.finish(urgency, answers, watched.is_tracked()),
            _ => finish_write(task, watched, written.is_some(), answers),
        }
        // A check that is unanswered again may now count as left out.
        let outcome = watched.check.outcome.unwrap_or(outcome);
        log_trouble(watched, &sent, outcome, previous != Some(outcome));
        outcome
    });
    let outcome = outcome.unwrap_or(TouchOutcome::Gone);
    reporter.metrics.touches.of(outcome.label()).inc();
    debug!(workload = %task.key, outcome = outcome.label(), "touched");
    let is_policy_back = probes.borrow_mut().follow_up(&mut store.borrow_mut(), &task.key, outcome, previous);
    if is_policy_back {
        task.context.retry_writes();
    }
    Some(sent)
}

/// Sends a touch that is to change only the record.
pub async fn write(task: &Task<'_>, touch: Touch<'_>) -> Option<()> {
    send(task, touch).await.map(drop)
}

/// Whether a revert may return to an earlier revision, since none of that revision's pods has read later content.
pub async fn may_reuse_revision(task: &Task<'_>) -> Option<bool> {
    let since =
        task.update(|watched| watched.unchanged_until.filter(|_| watched.workload.health.pods.has_old_pods()))??;
    let (workload, pods) = task.read_with_pods().await.ok()?;
    let stamps = workload.stamps();
    let may_be_old = |pod: &Pod| stamps.is_empty() || !pod.has_stamps(&stamps);
    Some(!pods?.iter().any(|pod| may_be_old(pod) && pod.may_have_read_since(since)))
}

/// For a touch other than a check. One that has changed nothing is tried again, as one that has failed is.
fn finish_write(task: &Task, watched: &mut Watched, is_written: bool, answers: Answers) {
    let mut rollouts = task.context.rollouts.borrow_mut();
    let Some(state) = rollouts.states.get_mut(&task.key) else { return };
    state.halts.clear();
    if is_written {
        state.retry = Retry::default();
        return;
    }
    let retry_at = state.retry.touch_failed(answers, MAX_DELAY);
    // The write may be withdrawn, and only another touch can then show that the failure is over.
    if !watched.check.is_answered() {
        watched.check.ask(Urgency::Background, retry_at);
    }
}

fn report_answer(task: &Task, watched: &mut Watched, touched: &Touched) {
    let has = |reason: Reason| touched.warnings.iter().any(|warning| warning.reason == reason);
    let is_rollback = has(Reason::RolledBack) && !has(Reason::Rolling);
    if touched.effect == Effect::Rollout && !touched.is_withheld && !is_rollback {
        let sources = touched.sources(Finding::Rolled).unwrap_or_default().to_vec();
        task.report(EventKind::Rolled, sources, joined(touched.warnings.iter()), 0);
    }
    if touched.is_withheld {
        return;
    }
    let cause = cause_of_wait(watched, touched);
    let occurrence = cause.as_ref().map(|cause| hash(&(watched.workload.record.rolls, cause)));
    let is_news = std::mem::replace(&mut watched.check.reported_wait, occurrence) != occurrence;
    if let Some((cause, occurrence)) = cause.zip(occurrence).filter(|_| is_news) {
        task.report(EventKind::Waiting, Vec::new(), cause, occurrence);
    }
}

/// What the workload waits for, if the touch showed that it does.
fn cause_of_wait(watched: &Watched, touched: &Touched) -> Option<String> {
    let causes = joined(touched.warnings.iter().filter(|warning| warning.reason.explains_wait()));
    match watched.check.outcome? {
        // A restart reports its own steps.
        TouchOutcome::Waiting if watched.workload.record.waits_for == Some(WaitCause::Restarting) => None,
        TouchOutcome::Waiting | TouchOutcome::Deferred { .. } => {
            Some(if causes.is_empty() { joined(touched.warnings.iter()) } else { causes })
        }
        _ => None,
    }
}

/// A trouble gets one line for as long as it lasts.
fn log_trouble(watched: &Watched, sent: &Sent, outcome: TouchOutcome, is_news: bool) {
    let workload = &watched.key;
    match (sent, outcome) {
        (Err(error @ RequestError::Forbidden { .. }), _) => log::warn_once(&error.to_string()),
        (Ok(touched), _) if let Some(mismatch) = touched.mismatch() => log::warn_once(&mismatch.text),
        _ if !is_news => {}
        (Err(error), TouchOutcome::Denied) => warn!(%workload, %error, "a policy denies the write; retrying"),
        (Err(error), TouchOutcome::Failed) => warn!(%workload, %error, "the touch failed; retrying"),
        _ if !watched.is_tracked() => {}
        (_, TouchOutcome::Unanswered) => warn!(%workload, "the policy is not answering; retrying"),
        (_, TouchOutcome::LeftOut) => {
            warn!(%workload, "the policy answers for other workloads; check that its rules cover this one")
        }
        (Ok(touched), TouchOutcome::Unreadable) => {
            warn!(%workload, warnings = joined(touched.warnings.iter()), "a source cannot be read; retrying");
        }
        _ => {}
    }
}

fn joined<'a>(warnings: impl Iterator<Item = &'a PolicyWarning>) -> String {
    Vec::from_iter(warnings.map(|warning| warning.text.as_str())).join("; ")
}
