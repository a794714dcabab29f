//! The actions that carry out what the planner and a canary's analysis have decided.

use std::time::Duration;

use futures::future::OptionFuture;
use restamp_policy::{
    instruction::{self, Instruction},
    record::{Trial, Verdict},
    workload::Progress,
};
use tokio::time::Instant;

use super::{copies, task::Task, touch};
use crate::{
    cluster::{clock, error::RequestError},
    controller::{
        rollout::{Grant, crashes_anyway},
        store::Urgency,
    },
    report::EventKind,
    workload::touch::{Effect, Touch},
};

/// If the source was reverted before the rollback, the next check turns the failure into a pass. By then
/// the halts that the failure causes in other namespaces are written.
const FAILURE_LINGERS: Duration = Duration::from_secs(5);

/// By then the watch would show a release whose response was lost.
const RELEASE_DOUBT: Duration = Duration::from_secs(5);

pub async fn release(task: &Task<'_>, grant: &Grant) -> Option<()> {
    let (changes, health) = task.update(|it| Some((it.workload.changes()?.clone(), it.workload.health.clone())))??;
    let progress = health.progress_before_release(&changes);
    let has_recovered = progress == Progress::Complete && changes.returned_from().next().is_none();
    // A quick rollout leaves no old pod to compare the new ones with.
    let read = OptionFuture::from((health.pods.total > 0).then(|| task.read_with_pods())).await;
    let pods = read.and_then(|read| read.ok()?.1).unwrap_or_default();
    task.rollout(|state| state.learn_from(&pods, &changes));
    let reuse_revision = touch::may_reuse_revision(task).await.unwrap_or(false);
    let release = instruction::Release {
        at: changes.next_trial_time(clock::seconds()),
        token: grant.token.clone(),
        verdict: grant.verdict,
        order: grant.order,
        has_recovered,
        is_unhealthy: crashes_anyway(&pods, &changes)
            || (grant.verdict == Verdict::Exempt && matches!(progress, Progress::Underway(_) | Progress::Failed(_))),
        only_if_rolling: true,
        reuse_revision,
    };
    let touch = leaders_touch(task, Instruction::Release(release))?;
    copies::prepare(task, &touch).await;
    let sent = touch::send(task, touch).await?;
    task.rollout(|state| match sent {
        Ok(touched) if touched.effect == Effect::Rollout => state.released_at = clock::seconds(),
        Err(RequestError::TimedOut | RequestError::Other(_)) => {
            state.in_doubt_until = Some(Instant::now() + RELEASE_DOUBT)
        }
        _ => {}
    })
}

pub async fn judge(task: &Task<'_>) -> Option<()> {
    let judgement = task.rollout(|state| state.analysis.as_ref()?.judgement.clone())??;
    let touch = leaders_touch(task, Instruction::Judge(judgement.clone()))?;
    // The policy rolls a pinned workload back in this very write.
    let may_roll_back = judgement.verdict == Verdict::Failed && task.update(|it| it.workload.is_to_be_pinned())?;
    touch::write(task, touch).await?;
    if may_roll_back {
        task.update(|watched| watched.check.ask(Urgency::Background, Instant::now() + FAILURE_LINGERS));
    }
    let (cause, record) = (judgement.failure?, task.update(|watched| watched.workload.changes().cloned())??);
    // The policy has the last word on whether a failure counts.
    let verdict = if judgement.verdict == Verdict::Failed { Verdict::Exempt } else { judgement.verdict };
    let is_on_record = |(_, trial): &(_, &Trial)| trial.at == judgement.at && trial.verdict == verdict;
    let sources = Vec::from_iter(record.trials().filter(is_on_record).map(|(source, _)| source.to_string()));
    let names = sources.join(", ");
    let inconclusive =
        |next| (EventKind::Inconclusive, format!("it cannot show whether {names} is good, so {next}: {cause}"));
    let (kind, message) = match verdict {
        Verdict::Pending => (EventKind::Waiting, format!("{names} goes no further for now, since {cause}")),
        Verdict::Passed => (EventKind::Unchecked, format!("{names} has passed by its pods alone, since {cause}")),
        _ if record.returned_from().next().is_some() => inconclusive("it tries again once it is healthy"),
        _ => inconclusive("the next workload tries"),
    };
    (!sources.is_empty()).then(|| task.report(kind, sources, message, judgement.at))
}

pub async fn pin_good(task: &Task<'_>) -> Option<()> {
    touch::write(task, leaders_touch(task, Instruction::PinGood)?).await
}

pub async fn write_halts(task: &Task<'_>) -> Option<()> {
    let mut touch = leaders_touch(task, Instruction::default())?;
    touch.instruction = Instruction::Halt(task.rollout(|state| std::mem::take(&mut state.halts))?);
    touch::write(task, touch).await
}

/// A touch that cannot land once another replica may lead.
fn leaders_touch<'a>(task: &'a Task, instruction: Instruction) -> Option<Touch<'a>> {
    let mut touch = touch::new(task, instruction)?;
    touch.deadline = Some(task.context.leadership.as_ref()?.write_deadline()?);
    Some(touch)
}
