//! The actions that any workload may need: a check, and keeping the record of a wait true.

use restamp_policy::touch::Purpose;

use super::{copies, task::Task, touch};
use crate::{
    controller::{
        options::Role,
        store::{Interests, TouchOutcome, Watched, dry_run},
    },
    report::{EventKind, log},
};

pub async fn check(task: &Task<'_>) -> Option<()> {
    let role = task.context.store.borrow().role;
    let mut touch = touch::new(task, Purpose::Check)?;
    let knows_of_loss = task.update(|watched| {
        let Watched { workload, check, cooldown, recovery, .. } = &*watched;
        let is_answered = !check.outcome.is_some_and(TouchOutcome::is_silence);
        // The policy's first release knows no other purpose than a check, and does not answer one.
        if let Some(written) = check.first_write.filter(|it| it.is_sure && is_answered && !touch.dry_run) {
            touch.purpose = written.purpose();
        }
        recovery.restore_with(&mut touch.instruction);
        // The record must first show whether the latest write has undone the change that waits, and only
        // the leader finds out whether a pod has read that change.
        let may_be_undone = workload.changes().is_some_and(|changes| changes.is_in_cooldown)
            && (!check.unchecked.is_empty() || role == Role::Follower);
        let must_wait = may_be_undone || !cooldown.allows_rollout(workload.pause_period);
        touch.instruction.cooldown = !touch.dry_run && must_wait;
        touch.expects_rollout = !touch.instruction.cooldown && is_likely_to_roll(watched);
        recovery.is_lost()
    })?;
    if touch.expects_rollout && !touch.dry_run {
        touch.instruction.reuse_revision = touch::may_reuse_revision(task).await.unwrap_or(false);
        Box::pin(copies::prepare(task, &touch)).await;
    }
    let restores = touch.instruction.restore.is_some();
    let sent = touch::send(task, touch).await?;
    task.update(|Watched { workload, check, recovery, .. }| {
        if check.is_answered() && knows_of_loss {
            recovery.finish(restores);
        }
        if check.is_answered() && !workload.is_undated() && check.unchecked.is_empty() {
            check.first_write = None;
        }
    });
    let touched = sent.ok().filter(|_| role == Role::DryRun)?;

    // With nothing written, only the dry run's own record shows what to watch and what would roll.
    let record = touched.object.as_ref()?.record().filter(|_| touched.receipt.is_some())?;
    task.context.store.borrow_mut().follow(&task.key, Interests::of(&task.key, &record), task.context.options.settle);
    let sources = task.update(|it| dry_run::new_rollout(&mut it.unwritten, it.workload.hashes, &touched))??;
    task.report(EventKind::WouldRoll, sources, String::new(), 0);
    Some(())
}

pub async fn date_wait(task: &Task<'_>) -> Option<()> {
    let written = task.update(|watched| watched.check.first_write)??;
    touch::write(task, touch::new(task, written.purpose())?).await
}

pub async fn dismiss_undone(task: &Task<'_>) -> Option<()> {
    let wait = task.update(|watched| watched.workload.changes()?.wait.clone())??;
    let pods = task.read_with_pods().await.map(|(_, pods)| pods);
    match &pods {
        Ok(Some(pods)) if !pods.iter().any(|pod| wait.since.is_none_or(|since| pod.may_have_read_since(since))) => {
            return touch::write(task, touch::new(task, Purpose::Dismiss { token: wait.token })?).await;
        }
        Ok(_) => {}
        Err(error) => log::request_failed(&format!("{}: cannot list its pods; retrying", task.key), error),
    }
    task.rollout(|state| state.found_readers(&wait.token, pods.is_ok()))
}

/// Whether a source's write is the reason for the check, and nothing is known to keep the workload waiting.
fn is_likely_to_roll(Watched { workload, check, cooldown, recovery, .. }: &Watched) -> bool {
    let is_free = workload.changes().is_none_or(|changes| {
        changes.is_in_cooldown || (changes.wait.is_none() && !changes.is_undated && changes.releases.is_empty())
    });
    let is_written = !check.unchecked.is_empty() && check.first_write.is_some_and(|it| it.may_change_content);
    workload.record.is_tracked && !recovery.is_lost() && is_free && (is_written || cooldown.pause_end.is_some())
}
