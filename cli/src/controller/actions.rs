//! All that the watcher does to a workload, and when each action is due.

use tokio::time::Instant;

use super::{
    options::Role,
    rollout::{Grant, RolloutState},
    store::{Urgency, Watched},
};
use crate::workload::window;

#[derive(Clone, Debug)]
pub enum Action {
    /// Let a paced change roll. Only the planner asks for this.
    Release(Box<Grant>),
    /// Write a canary's verdict into its record.
    Judge,
    /// Ask the policy whether the workload must roll.
    Check(Urgency),
    /// Write into the record since when a change waits.
    DateWait,
    /// Write a halt into the record, or lift one.
    WriteHalts,
    /// Forget a change that was undone, unless a pod has read it.
    DismissUndone,
    /// Find out from a canary's pods how it is doing.
    InspectPods,
    /// Find out from its pods whether an unhealthy workload needs its change now.
    AssessNeed,
    /// Take the next step of a restart that a stamp cannot bring about.
    Restart,
    /// Roll pods that read rejected content live onto the copy of their good version.
    PinGood,
    /// Replace a pod that is not on its template's pins, and that its controller leaves there.
    ReplaceStrayPod,
    /// Bring the conditions in its status up to date, or remove them.
    ResetConditions,
}

/// Each action that the workload needs, with its time. Of two that are due in one lane, the earlier row goes first.
pub fn due(
    watched: &Watched,
    rollout: Option<&RolloutState>,
    next_reset: Option<Instant>,
    role: Role,
) -> impl Iterator<Item = (Action, Instant)> {
    let Watched { workload, check, cooldown, .. } = watched;
    let (leads, acts) = (role == Role::Leader, matches!(role, Role::Leader | Role::Alone));
    let (changes, analysis) = (workload.changes(), rollout.and_then(|rollout| rollout.analysis.as_deref()));
    let at_once = |is_due: bool| is_due.then_some(workload.seen);
    let write = |due: Option<Instant>| Some(rollout?.retry.not_before(due?));

    // Only the leader puts a lost record back, and a follower's write would look as if it had.
    let may_check = role != Role::Follower || !watched.recovery.is_lost();
    let (urgency, next_check) = check.due().unzip();
    let is_undone = rollout.zip(changes).is_some_and(|(rollout, changes)| rollout.must_look_for_readers(changes));
    let may_roll = next_check.is_none() && ((acts && !is_undone) || role == Role::DryRun);
    let may_date = check.unchecked.is_empty() && changes.is_some_and(|changes| changes.is_undated());
    let needs_pin = changes.is_some_and(|record| {
        record.is_paced_now()
            && record.all_versions().any(|(_, it)| it.needs_its_pin())
            && !window::keeps_waiting(record)
    });
    let rows = [
        (Action::Judge, leads, write(at_once(analysis.is_some_and(|it| it.judgement.is_some())))),
        (Action::Check(urgency.unwrap_or(Urgency::Fresh)), may_check, next_check),
        (Action::Check(Urgency::Fresh), may_roll && cooldown.is_roll_due, cooldown.end()),
        (Action::DateWait, may_date && role != Role::DryRun, write(check.first_write.map(|it| it.recordable_at))),
        (Action::WriteHalts, leads, write(at_once(rollout.is_some_and(|it| !it.halts.is_empty())))),
        (Action::PinGood, leads, write(at_once(needs_pin))),
        (Action::DismissUndone, acts, write(at_once(is_undone))),
        (Action::InspectPods, leads, analysis.and_then(|analysis| analysis.inspection_due())),
        (
            Action::AssessNeed,
            leads,
            rollout.zip(changes).and_then(|(it, record)| it.need_due(record, &workload.health)),
        ),
        (Action::Restart, acts, watched.restart.as_ref().map(|restart| restart.due)),
        (Action::ReplaceStrayPod, acts, watched.stray_pods.as_ref().map(|looks| looks.due)),
        (Action::ResetConditions, acts, next_reset),
    ];
    rows.into_iter().filter(|(_, applies, _)| *applies).filter_map(|(action, _, due)| Some((action, due?)))
}
