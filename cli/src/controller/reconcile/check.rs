//! The actions that any workload may need: a check, and keeping the record of a wait true.

use restamp_policy::touch::Purpose;

use super::Reconcile;
use crate::{
    controller::{
        dry_run,
        informer::Written,
        store::{Entry, Interests, Role},
    },
    report::{EventKind, log},
    workload::status::Reason,
};

impl Reconcile<'_, '_> {
    pub(super) async fn check(&self) -> Option<()> {
        let role = self.context.store.borrow().role;
        let mut touch = self.touch(Purpose::Check)?;
        let knows_of_loss = self.update(|entry| {
            let is_answered = !matches!(entry.check.reason(), Some(Reason::Unanswered | Reason::LeftOut));
            // The policy's first release knows no other purpose than a check, and does not answer one.
            if let Some(written) = entry.check.first_write.filter(|it| it.is_sure && is_answered && !touch.dry_run) {
                touch.purpose = written.purpose();
            }
            if let Some(lost) = &entry.lost_record {
                lost.restore_with(&mut touch.instruction);
            }
            // The record must first show whether the latest write has undone the change that waits, and only
            // the leader finds out whether a pod has read that.
            let may_be_undone = entry.workload.changes().is_some_and(|changes| changes.is_in_cooldown)
                && (!entry.check.unchecked.is_empty() || role == Role::Follower);
            let must_wait = may_be_undone || !entry.cooldown.allows_rollout(entry.workload.pause_period);
            touch.instruction.cooldown = !touch.dry_run && must_wait;
            touch.expects_rollout = !touch.instruction.cooldown && is_likely_to_roll(entry);
            entry.lost_record.is_some()
        })?;
        if touch.expects_rollout && !touch.dry_run {
            touch.instruction.reuse_revision = self.may_reuse_revision().await.unwrap_or(false);
            Box::pin(self.prepare_copies(&touch)).await;
        }
        let restores = touch.instruction.restore.is_some();
        let sent = self.send(touch, |entry, sent| {
            let is_answer = entry.check.reason().is_some_and(Reason::is_an_answer);
            entry.check.finish(self.task.lane, sent.answers, entry.is_tracked());
            entry.awaits_first_check &= !is_answer;
            if is_answer && knows_of_loss {
                entry.finish_recovery(restores);
            }
            let is_undated = entry.workload.changes().is_some_and(|changes| changes.is_undated);
            if is_answer && !is_undated && entry.check.unchecked.is_empty() {
                entry.check.first_write = None;
            }
        });
        let touched = sent.await?.result.ok().filter(|_| role == Role::DryRun)?;

        // With nothing written, only the dry run's own record shows what to watch and what would roll.
        let record = touched.object.as_ref()?.record().filter(|_| touched.receipt.is_some())?;
        let interests = Interests::of(&self.task.key, &record);
        self.context.store.borrow_mut().follow(&self.task.key, interests, self.context.options.settle);
        self.update(|entry| {
            if let Some(sources) = dry_run::new_rollout(&mut entry.unwritten, entry.workload.version, &touched) {
                entry.report(EventKind::WouldRoll, sources, String::new(), 0);
            }
        })
    }

    pub(super) async fn date_wait(&self) -> Option<()> {
        let written: Written = self.update(|entry| entry.check.first_write)??;
        self.write(self.touch(written.purpose())?).await
    }

    pub(super) async fn dismiss_undone(&self) -> Option<()> {
        let wait = self.update(|entry| entry.workload.changes()?.wait.clone())??;
        let has_readers = match self.read_with_pods().await {
            Ok((_, Some(pods))) => {
                Some(pods.iter().any(|pod| wait.since.is_none_or(|since| pod.may_have_read_since(since))))
            }
            Ok((_, None)) => Some(true),
            Err(error) => {
                log::request_failed(&format!("{}: cannot list its pods; retrying", self.task.key), &error);
                None
            }
        };
        if has_readers == Some(false) {
            return self.write(self.touch(Purpose::Dismiss { token: wait.token })?).await;
        }
        self.update(|entry| entry.rollout.as_mut().map(|it| it.found_readers(&wait.token, has_readers.is_some())))?
    }
}

/// Whether a source's write is the reason for the check, and nothing is known to keep the workload waiting.
fn is_likely_to_roll(entry: &Entry) -> bool {
    let is_free = entry.workload.changes().is_none_or(|changes| {
        changes.is_in_cooldown || (changes.wait.is_none() && !changes.is_undated && changes.releases.is_empty())
    });
    let is_written =
        !entry.check.unchecked.is_empty() && entry.check.first_write.is_some_and(|it| it.may_change_content);
    let has_cause = is_written || entry.cooldown.pause_end.is_some();
    entry.workload.record.is_tracked && entry.lost_record.is_none() && is_free && has_cause
}
