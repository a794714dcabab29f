//! One reconcile: the one thing that is due for one workload. [`due_actions`] is the table of those things.

mod check;
mod pacing;
mod pinning;
mod touch;

use std::{cell::RefCell, rc::Rc};

use kube::Client;
use tokio::time::Instant;

use super::{
    Options,
    copies::Copies,
    queue::{Lane, Schedule},
    restart::{self, Outcome},
    store::{Entry, Role, Store},
};
use crate::{
    cluster::{clock, error::RequestError, hash, lease::Leadership},
    report::{Reporter, log},
    workload::{
        Key, Stored,
        pods::{self, Pod},
    },
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Action {
    /// Let a paced change roll.
    Release,
    /// Write a canary's verdict into its record.
    Judge,
    /// Ask the policy whether it must roll.
    Check,
    /// Write into the record since when a change waits.
    DateWait,
    /// Write a halt into the record, or lift one.
    WriteHalts,
    /// Forget a change that was undone, unless a pod has read it.
    DismissUndone,
    /// Find out from its pods how a canary is doing.
    InspectPods,
    /// Take the next step of a restart that a stamp cannot bring about.
    Restart,
    /// Evict a pinned pod that has failed on a version which the template no longer has.
    ReplaceFailedPod,
}

/// The first row of a lane that is due is the one to do.
fn due_actions(entry: &Entry, role: Role) -> impl Iterator<Item = (Action, Lane, Instant)> {
    let (leads, acts) = (role == Role::Leader, matches!(role, Role::Leader | Role::Alone));
    let (changes, rollout) = (entry.workload.changes(), entry.rollout.as_deref());
    let at_once = |is_due: bool| is_due.then_some(entry.workload.seen);
    let write = |due: Option<Instant>| Some(rollout?.retry.not_before(due?));

    // Only the leader puts a lost record back, and a follower's write would look as if it had.
    let may_check = role != Role::Follower || entry.lost_record.is_none();
    let check = entry.check.due();
    let after_cooldown = entry.cooldown.end().filter(|_| entry.cooldown.is_roll_due);
    let date = entry.check.first_write.filter(|_| changes.is_some_and(|changes| changes.is_undated));
    let date = date.filter(|_| entry.check.unchecked.is_empty());
    let is_undone = rollout.zip(changes).is_some_and(|(rollout, changes)| rollout.must_look_for_readers(changes));
    let rows = [
        (Action::Release, Lane::Rollout, leads, rollout.and_then(|rollout| rollout.release_due())),
        (Action::Judge, Lane::Rollout, leads, write(at_once(rollout.is_some_and(|it| it.verdict().is_some())))),
        (Action::Check, check.map_or(Lane::Fresh, |(lane, _)| lane), may_check, check.map(|(_, at)| at)),
        (Action::Check, Lane::Fresh, check.is_none() && ((acts && !is_undone) || role == Role::DryRun), after_cooldown),
        (Action::DateWait, Lane::Fresh, role != Role::DryRun, write(date.map(|written| written.recordable_at))),
        (Action::WriteHalts, Lane::Fresh, leads, write(at_once(rollout.is_some_and(|it| !it.halts.is_empty())))),
        (Action::DismissUndone, Lane::Fresh, acts, write(at_once(is_undone))),
        (Action::InspectPods, Lane::Follow, leads, rollout.and_then(|rollout| rollout.inspection_due())),
        (Action::Restart, Lane::Follow, acts, entry.restart.as_ref().map(|restart| restart.due)),
        (Action::ReplaceFailedPod, Lane::Follow, acts, entry.failed_pod_due),
    ];
    rows.into_iter().filter_map(|(action, lane, applies, due)| Some((action, lane, due.filter(|_| applies)?)))
}

/// When the workload is due in each lane. It has at most one reconcile at a time.
pub(super) fn schedule(entry: &Entry, role: Role) -> Schedule {
    due_actions(entry, role).filter(|_| entry.running.is_none()).map(|(_, lane, due)| (lane, due)).collect()
}

/// What to do for a workload whose time in this lane has come.
pub(super) fn action(entry: &Entry, role: Role, lane: Lane) -> Action {
    let now = Instant::now();
    let first = due_actions(entry, role).find(|(_, its_lane, due)| *its_lane == lane && *due <= now);
    first.map_or(Action::Check, |(action, ..)| action)
}

pub(super) struct Task {
    pub key: Key,
    pub uid: Option<Rc<str>>,
    pub lane: Lane,
    pub action: Action,
}

/// What all reconciles share. The store is never borrowed across an `await`.
pub(super) struct Context<'a> {
    pub client: Client,
    pub options: &'a Options,
    pub reporter: &'a Reporter,
    pub store: RefCell<Store<'a>>,
    pub copies: RefCell<Copies>,
    /// `None` under `--dry-run`.
    pub leadership: Option<Leadership>,
}

struct Reconcile<'a, 'b> {
    context: &'a Context<'b>,
    task: Task,
}

pub(super) async fn reconcile(context: &Context<'_>, task: Task) {
    let this = Reconcile { context, task };
    // Each gives `None` where the workload, or the reason for the action, has gone meanwhile. Each is
    // boxed, or every reconcile would be as large as the largest.
    match this.task.action {
        Action::Release => Box::pin(this.release()).await,
        Action::Judge => Box::pin(this.judge()).await,
        Action::Check => Box::pin(this.check()).await,
        Action::DateWait => Box::pin(this.date_wait()).await,
        Action::WriteHalts => Box::pin(this.write_halts()).await,
        Action::DismissUndone => Box::pin(this.dismiss_undone()).await,
        Action::InspectPods => Box::pin(this.inspect_pods()).await,
        Action::Restart => Box::pin(this.restart()).await,
        Action::ReplaceFailedPod => Box::pin(this.replace_failed_pod()).await,
    };
    context.store.borrow_mut().finish(&this.task);
}

impl Reconcile<'_, '_> {
    fn update<T>(&self, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.context.store.borrow_mut().update_for(&self.task, change)
    }

    /// The workload as it is now, and its pods unless it has no selector.
    async fn read_with_pods(&self) -> Result<(Stored, Option<Vec<Pod>>), RequestError> {
        let workload = Stored::read(&self.context.client, &self.task.key).await?;
        self.context.store.borrow_mut().workload_read(&self.task, &workload.without_template());
        let pods = pods::list(&self.context.client, &workload).await?;
        Ok((workload, pods))
    }

    async fn restart(&self) -> Option<()> {
        // A watcher that is stopping starts no further reconcile, and the next would not know of the Job.
        let has_created_job = self.restart_step().await?;
        if has_created_job {
            self.restart_step().await?;
        }
        Some(())
    }

    /// Tells whether the step has created a Job.
    async fn restart_step(&self) -> Option<bool> {
        let mut created_job = self.update(|entry| entry.restart.as_mut().map(|restart| restart.start_step()))??;
        let (sources, result) = restart::step(&self.context.client, &self.task.key, &mut created_job).await;
        if let Err(error) = &result {
            log::warn_once(&format!("{}: {error}", self.task.key));
        }
        let has_created_job = created_job.is_some() && matches!(result, Ok(Outcome::Stepped(_)));
        self.update(|entry| {
            if let Some(rollout) = entry.rollout.as_mut().filter(|_| result.as_ref().is_ok_and(Outcome::is_unanswered))
            {
                rollout.restart_was_unanswered();
            }
            let tracker = entry.restart.as_mut()?;
            let events = tracker.finish_step(result, created_job, sources);
            let sources = tracker.sources.clone();
            entry.restart.take_if(|tracker| tracker.is_over);
            for (kind, message) in events {
                let occurrence = hash(&(clock::now(), &message));
                entry.report(kind, sources.clone(), message, occurrence);
            }
            Some(has_created_job)
        })?
    }
}
