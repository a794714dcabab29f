//! What the record tells the command of the workload as a whole: its wait, and its pending restart.

use std::collections::BTreeSet;

use super::{Action, Compared, Decision, Diff, Facts};
use crate::model::{
    instruction::{Check, Instruction},
    invalid_config::InvalidConfig,
    reason::Blocker,
    record::{PendingRestart, Record, Versions, Wait},
    settings::Restart,
    source::SourceId,
    text::timestamp,
};

/// Fills in a record whose entries and versions are complete.
pub fn carry_over(record: &mut Record, facts: &Facts, decision: &Decision) {
    record.wait = wait(record, facts, decision);
    if record.wait.is_none() {
        record.versions.values_mut().filter(|it| it.rejected.is_none()).for_each(|it| it.waiting = None);
        record.versions.retain(|_, versions| **versions != Versions::default());
    }
    record.pending_restart = pending_restart(record, facts, decision);
    let is_in_a_change = record.wait.as_ref().is_some_and(|wait| wait.paced) || record.last_trial().is_some();
    record.evicts = is_in_a_change && facts.tracking.restart == Restart::Evict;
    record.cooldown = match decision.action {
        Action::Wait(blocker) if decision.case.has_changes => blocker == Blocker::Cooldown,
        _ => facts.submission.baseline().cooldown && record.waiting_sources().next().is_some(),
    };
}

fn wait(next: &Record, facts: &Facts, decision: &Decision) -> Option<Wait> {
    let Facts { submission, intent, settings, .. } = facts;
    let old = submission.baseline().wait.as_ref();
    let _ = next.waiting().next()?;
    // A change goes on waiting while its source is missing or cannot be read.
    if !decision.sources.iter().any(|it| it.has_changed() || it.diff == Diff::Behind) {
        return old.cloned();
    }
    let noted = match submission.instruction() {
        Some(Instruction::Check(Check { since: Some(since), sure, .. })) => Some((*since, *sure)),
        _ => None,
    };
    let start = old.and_then(|old| Some((old.since?, old.sure))).or(noted);
    // A workload that is not paced gets a `wait` only once the watcher has dated it.
    let paced = intent.is_paced(settings) || next.all_versions().any(|(_, versions)| versions.halt().is_some());
    (paced || start.is_some()).then(|| Wait {
        reason: decision.wait_reason().unwrap_or(if paced { Blocker::Paced } else { Blocker::Hold }),
        paced,
        since: start.map(|(since, _)| since),
        sure: start.is_some_and(|(_, sure)| sure),
        window: intent.window.clone(),
        order: intent.order,
    })
}

fn pending_restart(next: &Record, facts: &Facts, decision: &Decision) -> Option<PendingRestart> {
    let Facts { submission, intent, tracking, .. } = facts;
    let restart = tracking.restart;
    let mut pending = match (decision.action, &submission.baseline().pending_restart) {
        (Action::SkipRestart, _) => return None,
        // Nothing is left to do where the request itself, or the stamps, restart the pods.
        _ if decision.starts_afresh() => return None,
        (Action::Roll, _) if restart == Restart::Rollout || decision.case.has_no_pods => return None,
        (action, old) if action == Action::Roll || (decision.rewinds && restart == Restart::Evict) => {
            let earlier = old.iter().flat_map(|old| &old.sources);
            let moved =
                decision.sources.iter().filter(|it| it.is_rewound() || (action == Action::Roll && it.has_changed()));
            let sources: BTreeSet<SourceId> = earlier.chain(moved.map(|compared| compared.source)).cloned().collect();
            let sources = Vec::from_iter(sources);
            // A rollback does not wait for a window.
            PendingRestart { restart, roll: next.rolls, sources, held: false, window: None, forced: decision.rewinds }
        }
        (_, Some(old)) if is_done(old, facts, decision) => return None,
        // With no stamp to show for it, a restartAt stays pending even after the mechanism has changed.
        (_, Some(old))
            if [restart, Restart::RestartAt].contains(&old.restart)
                || tracking.invalid >= InvalidConfig::Everything =>
        {
            old.clone()
        }
        _ => return None,
    };
    pending.held = is_held(decision);
    pending.forced |= !pending.held && matches!(submission.instruction(), Some(Instruction::Now { .. }));
    pending.window = intent.window.clone().filter(|_| !pending.forced);
    Some(pending)
}

/// Whether a pod that went now might not come back, or would read what is not released.
fn is_held(decision: &Decision) -> bool {
    let may_be_missing = |compared: &Compared| compared.diff == Diff::Unread && compared.tracked.usage.is_required();
    decision.wait_reason().is_some_and(|reason| reason != Blocker::Paced || !decision.case.is_held_by_pins)
        || decision.sources.iter().any(may_be_missing)
}

fn is_done(pending: &PendingRestart, facts: &Facts, decision: &Decision) -> bool {
    matches!(facts.submission.instruction(), Some(Instruction::Done { roll, .. }) if *roll == pending.roll)
        && !(pending.restart == Restart::RestartAt && is_held(decision))
}

pub fn restart_at(facts: &Facts, decision: &Decision) -> Option<String> {
    let Facts { submission, tracking, .. } = facts;
    let pending =
        submission.baseline().pending_restart.as_ref().filter(|pending| pending.restart == Restart::RestartAt);
    match (submission.instruction(), pending) {
        (Some(Instruction::Done { at, .. }), Some(pending))
            if decision.action != Action::Roll && is_done(pending, facts, decision) =>
        {
            Some(timestamp(*at))
        }
        // Argo stops a restart that is under way when a re-apply takes the time back.
        _ if tracking.restart == Restart::RestartAt => submission
            .stored
            .as_ref()?
            .restart_at()
            .filter(|stored| submission.requested.restart_at().as_ref() < Some(stored)),
        _ => None,
    }
}
