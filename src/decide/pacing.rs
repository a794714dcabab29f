//! The record's details of paced changes: which content each is, and what has halted it.

use std::collections::BTreeSet;

use super::{Action, Compared, Decision, Facts, compared::Rewind};
use crate::model::{
    instruction::{Instruction, Steer, Steering},
    keys::Selection,
    reason::Blocker,
    record::{
        Change, Record, Released, Verdict,
        pacing::{ChangeDetails, Halt, Pacing, WholeSource},
    },
    settings::Restart,
};

/// For a record whose `wait` and `released` are complete.
pub fn details(next: &Record, facts: &Facts, decision: &Decision) -> Pacing {
    let Facts { submission, intent, settings, tracking, .. } = facts;
    let mut pacing = Pacing::default();
    for released in &next.released {
        let details = of_released(released, facts, decision);
        pacing.released.extend(details.map(|details| (released.change.source.clone(), details)));
    }
    for change in next.wait.iter().flat_map(|wait| &wait.changes).filter(|_| intent.is_paced(settings)) {
        let details = of_waiting(change, own_halt(change, next, &pacing, facts), next, facts, decision);
        pacing.waiting.extend(details.map(|details| (change.source.clone(), details)));
    }
    pacing.has_order = !pacing.waiting.is_empty() && intent.order.is_some();
    pacing.evicts = !(pacing.waiting.is_empty() && pacing.released.is_empty()) && tracking.restart == Restart::Evict;
    pacing.cooldown = match decision.action {
        Action::Wait(blocker) if decision.case.has_changes => blocker == Blocker::Cooldown,
        _ => submission.baseline().pacing.cooldown && next.waiting_sources().next().is_some(),
    };
    pacing
}

/// A workload that was rolled back waits for the content that it failed with, behind a halt like any other.
fn own_halt(change: &Change, next: &Record, pacing: &Pacing, facts: &Facts) -> Option<Halt> {
    let details = pacing.released.get(&change.source).filter(|details| details.rolled_back)?;
    let failed = next.released.iter().find(|it| it.change.source == change.source && it.change.seen == change.seen)?;
    let failure = details.failure.clone().unwrap_or_default();
    Some(Halt { workload: facts.submission.address(), at: failed.at, failure })
}

/// A failure does not tell which source was at fault, so new content in any of them is worth another try.
fn may_be_fixed(own: &Halt, next: &Record, facts: &Facts) -> bool {
    let old = facts.submission.baseline();
    let is_open = |released: &&Released| matches!(released.verdict, Verdict::Pending | Verdict::Failed);
    let mut failed = old.released.iter().filter(|released| released.at == own.at || is_open(released));
    failed.any(|Released { change: Change { source, seen, .. }, .. }| {
        let mut waiting = next.wait.iter().flat_map(|wait| &wait.changes);
        let is_reverted = old.pacing.released.get(source).is_some_and(|details| details.rolled_back)
            && next.entry(source).is_none_or(|entry| !entry.waiting);
        is_reverted || waiting.any(|change| change.source == *source && change.seen != *seen)
    })
}

/// A change that was stored without details gets none unasked, so that an upgrade writes nothing.
fn of_waiting(
    change: &Change,
    halt: Option<Halt>,
    next: &Record,
    facts: &Facts,
    decision: &Decision,
) -> Option<ChangeDetails> {
    let old = facts.submission.baseline();
    let mut details = match old.waiting_change(&change.source, &change.seen) {
        Some(_) => old.pacing.waiting.get(&change.source).cloned(),
        None => of_content(change, decision).map(|details| ChangeDetails { halt, ..details }),
    };
    if let Some(Instruction::Halt(updates)) = facts.submission.instruction()
        && let Some(update) = updates.iter().find(|it| it.source == change.source && it.seen == change.seen)
    {
        details.get_or_insert_default().halt = update.halt.clone();
    }
    if let Some(Steer { steering, overrides, .. }) = steer_for(change, facts) {
        let details = details.get_or_insert_default();
        (details.paused, details.promoted) = (*steering == Steering::Pause, *steering == Steering::Promote);
        for halt in overrides {
            if !halt.is_among(&details.overrides) {
                details.overrides.push(Halt { failure: String::new(), ..halt.clone() });
            }
        }
    }
    if let Some(details) = &mut details {
        let may_be_over = |halt: &Halt| halt.workload == facts.submission.address() && may_be_fixed(halt, next, facts);
        details.halt.take_if(|halt| halt.is_among(&details.overrides) || may_be_over(halt));
        let is_from_elsewhere =
            |workload: &str| workload.split_once('/').is_none_or(|(its, _)| its != facts.submission.namespace);
        match &details.halt {
            Some(halt) if is_from_elsewhere(&halt.workload) => note_latest(details, change, decision),
            _ => details.latest = None,
        }
    }
    details
}

/// A pause also stops a release that the watcher decided on before it saw the pause.
pub fn is_paused(change: &Change, facts: &Facts) -> bool {
    match steer_for(change, facts) {
        Some(steer) => steer.steering == Steering::Pause,
        None => facts.submission.baseline().waiting_details(change).is_some_and(|details| details.paused),
    }
}

fn steer_for<'a>(change: &Change, facts: &'a Facts) -> Option<&'a Steer> {
    let Some(Instruction::Steer(steer)) = facts.submission.instruction() else { return None };
    (steer.source == change.source && steer.seen == change.seen).then_some(steer)
}

fn of_released(released: &Released, facts: &Facts, decision: &Decision) -> Option<ChangeDetails> {
    let (old, instruction, source) =
        (facts.submission.baseline(), facts.submission.instruction(), &released.change.source);
    let previous = old.released.iter().find(|previous| previous.change.source == *source);
    let mut details = old.pacing.released.get(source).cloned();
    if decision.action == Action::Roll && decision.changes.contains(&released.change) {
        let failed_at = previous.filter(|previous| previous.verdict == Verdict::Failed).map(|previous| previous.at);
        let failing_since = details.and_then(|details| details.failing_since).or(failed_at);
        let waited = old.waiting_details(&released.change);
        let content = of_content(&released.change, decision)?;
        let release = instruction.and_then(Instruction::release);
        details = Some(ChangeDetails {
            written: waited.map_or(content.written, |waited| waited.written),
            order: release.map_or(0, |release| release.order),
            failing_since: failing_since.filter(|_| !release.is_some_and(|release| release.has_recovered)),
            ..content
        });
    }
    if released.verdict == Verdict::Passed && details.as_ref().is_some_and(|details| details.rolled_back) {
        details = of_content(&released.change, decision);
    }
    if let Some(Instruction::Judge { failure: Some(failure), .. }) = instruction
        && previous.is_some_and(|previous| previous.verdict != released.verdict)
    {
        details.get_or_insert_default().failure = Some(failure.clone());
    }
    if let Some(rewind) = decision.rewind_of(source, facts) {
        let details = details.get_or_insert_default();
        details.rolled_back = true;
        details.failure = details.failure.take().or((rewind != Rewind::Failure).then(|| "it was undone".to_owned()));
    }
    match (released.verdict, &mut details) {
        (Verdict::Passed, Some(details)) if previous.is_none_or(|previous| previous.verdict != Verdict::Passed) => {
            (details.failing_since, details.failure) = (None, None);
            note_latest(details, &released.change, decision);
        }
        (Verdict::Exempt, Some(details)) => details.failing_since = None,
        _ => {}
    }
    details
}

fn note_latest(details: &mut ChangeDetails, change: &Change, decision: &Decision) {
    let compared = decision.sources.iter().find(|compared| *compared.source == change.source);
    if let Some(snapshot) = compared.and_then(Compared::snapshot) {
        let id = snapshot.whole.as_ref().unwrap_or(&snapshot.fingerprint).id();
        let written = of_content(change, decision).and_then(|content| content.written);
        details.latest = (id != change.id).then_some(WholeSource { id, written });
    }
}

fn of_content(change: &Change, decision: &Decision) -> Option<ChangeDetails> {
    let compared = decision.sources.iter().find(|compared| *compared.source == change.source)?;
    let Some(snapshot) = compared.snapshot() else { return Some(ChangeDetails::default()) };
    Some(ChangeDetails {
        keys: keys(compared).filter(|_| !snapshot.fingerprint.is_by_version()),
        version: snapshot.resource_version,
        written: snapshot.writes.last_second().filter(|_| !snapshot.fingerprint.is_plain_digest()),
        ..ChangeDetails::default()
    })
}

fn keys(Compared { tracked, .. }: &Compared) -> Option<BTreeSet<String>> {
    match tracked.selection() {
        Selection::Whole => Some(tracked.only.clone()).filter(|only| !only.is_empty()),
        Selection::Keys(used) => {
            Some(used.iter().filter(|key| tracked.only.is_empty() || tracked.only.contains(*key)).cloned().collect())
        }
    }
}
