//! A workload's series in the metrics, which it has while it is behind its sources or may be.

use super::{
    options::Role,
    rollout::RolloutState,
    store::{TouchOutcome, Watched},
};
use crate::{report::metrics::Series, workload::status::WaitCause};

/// The record says best what a change waits for, unless the last touch shows that nothing can move.
pub fn of(watched: &Watched, rollout: Option<&RolloutState>, role: Role) -> Option<Series> {
    let recorded = match (&watched.workload.record.waits_for, rollout.and_then(RolloutState::waits_for)) {
        (Some(recorded), Some(planned @ (WaitCause::Halted(_) | WaitCause::Window))) if recorded.is_turn() => {
            Some(planned.label())
        }
        (recorded, _) => recorded.as_ref().map(WaitCause::label),
    };
    let (reason, has_change) = match watched.check.outcome {
        Some(TouchOutcome::Untracked | TouchOutcome::Gone) => return None,
        Some(TouchOutcome::Unanswered | TouchOutcome::LeftOut | TouchOutcome::Failed) if !watched.is_tracked() => {
            return None;
        }
        None | Some(TouchOutcome::Current | TouchOutcome::Withheld { has_change: false }) => (recorded?, true),
        Some(TouchOutcome::Waiting) => (recorded.unwrap_or(WaitCause::Unexplained.label()), false),
        Some(TouchOutcome::Withheld { .. }) if role == Role::DryRun => ("dryRun", true),
        Some(TouchOutcome::Withheld { .. }) => (WaitCause::Cooldown.label(), true),
        Some(TouchOutcome::Deferred { has_change }) => (WaitCause::OtherAdmission.label(), has_change),
        Some(TouchOutcome::Denied) => ("denied", watched.is_tracked()),
        Some(trouble) => (trouble.label(), false),
    };
    let changes = watched.workload.changes();
    let since = changes.and_then(|changes| changes.wait.as_ref()?.since);
    let restarting = changes.into_iter().flat_map(|it| &it.pending_restart).flat_map(|restart| &restart.sources);
    let sources = changes.into_iter().flat_map(|it| it.waiting_sources()).chain(restarting);
    let sources = sources.map(|source| source.without_namespace().to_owned()).collect();
    Some(Series { reason, has_change: has_change || recorded.is_some(), since, sources })
}
