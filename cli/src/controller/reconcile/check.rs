//! The actions that any workload may need: a check, and keeping the record of a wait true.

use restamp_policy::instruction::{Check, Instruction};

use super::{copies, task::Task, touch};
use crate::{
    controller::{
        informer::Written,
        options::Role,
        store::{Interests, Watched, dry_run},
    },
    report::{EventKind, log},
};

pub async fn check(task: &Task<'_>) -> Option<()> {
    let role = task.context.store.borrow().role;
    let is_dry_run = task.context.options.dry_run;
    let (mut check, knows_of_loss) = task.update(|watched| {
        let Watched { workload, check, cooldown, recovery, .. } = &*watched;
        let written = check.first_write.filter(|written| written.is_sure && !is_dry_run);
        // The record must first show whether the latest write has undone the change that waits, and only
        // the leader finds out whether a pod has read that change.
        let may_be_undone = workload.changes().is_some_and(|changes| changes.cooldown)
            && (!check.unchecked.is_empty() || role == Role::Follower);
        let must_wait = may_be_undone || !cooldown.allows_rollout(workload.pause_period);
        let cooldown = !is_dry_run && must_wait;
        let check = Check {
            cooldown,
            only_if_rolling: !cooldown && !is_dry_run && is_likely_to_roll(watched),
            restore: recovery.to_restore(),
            ..written.map(Written::to_check).unwrap_or_default()
        };
        (check, recovery.is_lost())
    })?;
    check.reuse_revision = check.only_if_rolling && touch::may_reuse_revision(task).await.unwrap_or(false);
    let restores = check.restore.is_some();
    let touch = touch::new(task, Instruction::Check(check))?;
    if touch.instruction.is_only_if_rolling() {
        Box::pin(copies::prepare(task, &touch)).await;
    }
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
    touch::write(task, touch::new(task, Instruction::Check(Check { cooldown: true, ..written.to_check() }))?).await
}

pub async fn dismiss_undone(task: &Task<'_>) -> Option<()> {
    let (wait, token) =
        task.update(|it| it.workload.changes().and_then(|it| Some((it.wait.clone()?, it.token()))))??;
    let pods = task.read_with_pods().await.map(|(_, pods)| pods);
    match &pods {
        Ok(Some(pods)) if !pods.iter().any(|pod| wait.since.is_none_or(|since| pod.may_have_read_since(since))) => {
            return touch::write(task, touch::new(task, Instruction::Dismiss { token })?).await;
        }
        Ok(_) => {}
        Err(error) => log::request_failed(&format!("{}: cannot list its pods; retrying", task.key), error),
    }
    task.rollout(|state| state.found_readers(&token, pods.is_ok()))
}

/// Whether a source's write is the reason for the check, and nothing is known to keep the workload waiting.
fn is_likely_to_roll(Watched { workload, check, cooldown, recovery, .. }: &Watched) -> bool {
    let is_free = workload.changes().is_none_or(|changes| {
        changes.cooldown || (changes.wait.is_none() && !changes.is_undated() && changes.last_trial().is_none())
    });
    let is_written = !check.unchecked.is_empty() && check.first_write.is_some_and(|it| it.may_change_content);
    workload.record.is_tracked && !recovery.is_lost() && is_free && (is_written || cooldown.pause_end.is_some())
}
