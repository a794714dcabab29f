//! What the record tells the command, and what its touches answer: waits, releases and pending restarts.

use std::{
    collections::BTreeSet,
    time::{Duration, UNIX_EPOCH},
};

use super::{Action, Compared, Decision, Diff, Facts, compared::Rewind, pacing};
use crate::model::{
    fingerprint::Fingerprint,
    instruction::{Check, Instruction},
    invalid_config::InvalidConfig,
    reason::Blocker,
    record::{Change, PendingRestart, Record, Released, Verdict, Wait},
    settings::Restart,
    source::SourceId,
};

/// The last second that RFC 3339 can spell.
const END_OF_TIME: u64 = 253_402_300_799;

/// The sources' changes, once those that the watcher dismisses are taken out.
pub fn changes(facts: &Facts, sources: &mut [Compared]) -> Vec<Change> {
    let change = |compared: &Compared| change_of(compared, facts);
    let mut changes: Vec<Change> = sources.iter().filter(|compared| compared.has_changed()).map(change).collect();
    if matches!(facts.submission.instruction(), Some(Instruction::Dismiss { token }) if *token == Change::token(&changes))
    {
        changes.retain(|change| !change.undone);
        let undone = sources.iter_mut().filter(|compared| compared.diff == Diff::Undone);
        undone.for_each(|compared| compared.diff = Diff::Unchanged);
    }
    changes
}

fn change_of(compared: &Compared, facts: &Facts) -> Change {
    let seen = content_name(compared.fingerprint());
    // A write to a key that does not count leaves the change as it is, and so its token and its turn.
    let id = match facts.submission.baseline().waiting_change(compared.source, &seen) {
        Some(waiting) => waiting.id.clone(),
        None => {
            content_name(compared.snapshot().and_then(|snapshot| snapshot.whole.as_ref()).or(compared.fingerprint()))
        }
    };
    Change { source: compared.source.clone(), id, seen, undone: compared.diff == Diff::Undone }
}

pub fn content_name(fingerprint: Option<&Fingerprint>) -> String {
    fingerprint.map_or_else(|| Fingerprint::MISSING.to_owned(), Fingerprint::id)
}

/// Fills in a record whose entries are complete.
pub fn carry_over(record: &mut Record, facts: &Facts, decision: &Decision) {
    if !(decision.case.is_create && decision.starts_afresh()) {
        record.wait = wait(record, facts, decision);
        record.released = released(record, facts, decision);
        record.pending_restart = pending_restart(record, facts, decision);
        record.pacing = pacing::details(record, facts, decision);
    }
}

fn wait(next: &Record, facts: &Facts, decision: &Decision) -> Option<Wait> {
    let Facts { submission, intent, settings, .. } = facts;
    let old = submission.baseline().wait.as_ref();
    let (Action::Wait(blocker), true) = (decision.action, decision.case.has_changes) else {
        // A change goes on waiting while its source is missing or cannot be read.
        let mut wait = old?.clone();
        wait.changes.retain(|change| next.entry(&change.source).is_some_and(|entry| entry.waiting));
        wait.changes.retain(|change| !next.pinning.behind.contains_key(&change.source));
        return Some(wait).filter(|wait| !wait.changes.is_empty());
    };
    let noted = match submission.instruction() {
        Some(Instruction::Check(Check { since: Some(since), sure, .. })) => Some((*since, *sure)),
        _ => None,
    };
    let start = old.and_then(|old| Some((old.since?, old.sure))).or(noted);
    // A workload that is not paced gets a `wait` only once the watcher has dated it.
    (intent.is_paced(settings) || start.is_some()).then(|| Wait {
        reason: blocker.as_stored(),
        changes: decision.changes.clone(),
        since: start.map(|(since, _)| since),
        sure: start.is_some_and(|(_, sure)| sure),
        window: intent.window.clone(),
        order: intent.order.unwrap_or_default(),
    })
}

fn released(next: &Record, facts: &Facts, decision: &Decision) -> Vec<Released> {
    let Facts { submission, intent, settings, tracking, .. } = facts;
    let old = submission.baseline();
    let delivered = if decision.action == Action::Roll { decision.changes.as_slice() } else { &[] };
    let kept = |released: &Released| {
        let source = &released.change.source;
        let (before, after) = old.entry(source).zip(next.entry(source))?;
        let verdict = match decision.rewind_of(source, facts) {
            _ if delivered.iter().any(|newer| newer.source == *source) => None,
            Some(Rewind::Failure) => Some(released.verdict),
            // To undo a canary is to say that it has failed.
            Some(_) => matches!(released.verdict, Verdict::Pending | Verdict::Failed).then_some(Verdict::Failed),
            None if old.pacing.released.get(source).is_some_and(|details| details.rolled_back) => {
                if !after.waiting {
                    return reverted(released, facts, decision);
                }
                Some(released.verdict)
            }
            None => (!before.seen.differs_from(&after.seen)).then_some(released.verdict),
        };
        Some(Released { verdict: verdict?, ..released.clone() })
    };
    let mut all: Vec<Released> = old.released.iter().filter_map(kept).collect();
    let deliver = |at: u64, verdict: Verdict| {
        delivered.iter().map(move |change| Released { change: change.clone(), at, verdict })
    };
    match submission.instruction() {
        _ if !intent.is_paced(settings) && tracking.invalid < InvalidConfig::Timing => all.clear(),
        Some(instruction) if let Some(release) = instruction.release() => {
            all.extend(deliver(release.at, release.verdict))
        }
        Some(Instruction::Now { at }) => all.extend(deliver(*at, Verdict::Exempt)),
        Some(Instruction::Judge { at, verdict, .. }) => {
            for released in all.iter_mut().filter(|released| released.at <= *at) {
                let is_superseded = next.entry(&released.change.source).is_some_and(|entry| entry.waiting);
                released.verdict = judged(released, *verdict, released.at == *at, is_superseded);
            }
        }
        _ => {}
    }
    if let Some(Instruction::Steer(steer)) = submission.instruction() {
        for released in all.iter_mut().filter(|it| it.change.source == steer.source && it.verdict == Verdict::Failed) {
            if steer.overrides.iter().any(|halt| halt.at == released.at) {
                released.verdict = Verdict::Exempt;
            }
        }
    }
    all
}

/// A source that is reverted after a rollback holds what the workload ran well on. No rollout follows, so
/// this stands for its pass, which is what lifts a halt in another namespace.
fn reverted(failed: &Released, facts: &Facts, decision: &Decision) -> Option<Released> {
    let compared = decision.sources.iter().find(|compared| *compared.source == failed.change.source)?;
    let at = failed.at.saturating_add(1);
    (!compared.has_changed()).then(|| Released { change: change_of(compared, facts), at, verdict: Verdict::Passed })
}

/// Once the source has changed again, healthy pods may have read the newer content and prove nothing.
pub fn judged(released: &Released, verdict: Verdict, is_latest: bool, is_superseded: bool) -> Verdict {
    match (released.verdict, verdict) {
        (Verdict::Pending, Verdict::Passed) if is_superseded => Verdict::Exempt,
        (Verdict::Pending, _) => verdict,
        (Verdict::Failed, Verdict::Passed) if !is_superseded => verdict,
        (Verdict::Passed, Verdict::Failed) if is_latest => verdict,
        (so_far, _) => so_far,
    }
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
            let moved = decision
                .sources
                .iter()
                .filter(|it| it.is_rewound(facts) || (action == Action::Roll && it.has_changed()));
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
    decision.blocked_reason().is_some_and(|reason| reason != Blocker::Paced || !decision.case.is_held_by_pins)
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
            Some(humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(END_OF_TIME.min(*at))).to_string())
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
