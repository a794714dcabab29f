//! What a user must be told of a change that is halted or paused, and of a write that gets past pacing.

use crate::{
    decide::{Decision, Facts},
    model::{
        instruction::Instruction,
        record::{Change, pacing::ChangeDetails},
        stamps::names::is_checksum_name,
        text::{Cause, Quoted},
        warning::Warning,
    },
};

/// For each change that still waits, and that a halt or a pause stops.
pub fn of_stops(decision: &Decision) -> Vec<Warning> {
    let stop = |change: &Change| match decision.record.as_ref()?.waiting_details(change)? {
        ChangeDetails { halt: Some(halt), .. } => {
            Some(Warning::Halted(change.source.clone(), Cause::new(&halt.workload)))
        }
        ChangeDetails { paused, .. } => paused.then(|| Warning::Paused(change.source.clone())),
    };
    decision.changes.iter().filter_map(stop).collect()
}

/// For each such change that the request gives to new pods. A release comes only once the halt is over.
pub fn of_overrides(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let is_taken = |change: &&Change| {
        let entry = decision.record.as_ref().and_then(|record| record.entry(&change.source));
        decision.starts_pods
            && entry.is_some_and(|entry| !entry.waiting)
            && facts.submission.instruction().and_then(Instruction::release).is_none()
    };
    let warning = |change: &Change| match facts.submission.baseline().waiting_details(change)? {
        ChangeDetails { halt: Some(halt), .. } => {
            Some(Warning::TakesHalted(change.source.clone(), Cause::new(&halt.workload)))
        }
        ChangeDetails { paused, .. } => paused.then(|| Warning::TakesPaused(change.source.clone())),
    };
    decision.changes.iter().filter(is_taken).filter_map(warning).collect()
}

/// Such an edit cannot wait: the annotation is its author's, and may stand for more than restamp tracks.
pub fn of_own_checksum(facts: &Facts, decision: &Decision) -> Option<Warning> {
    let stored =
        facts.templates.stored.as_ref().filter(|_| decision.case.is_edited && facts.intent.is_paced(facts.settings))?;
    let (before, after) = (stored.annotations(), facts.templates.requested.annotations());
    let mut checksums = before.iter().filter(|(name, _)| is_checksum_name(name) && !decision.owned.contains(name));
    let (name, _) = checksums.find(|(name, old)| after.get(*name).is_some_and(|new| new != *old))?;
    Some(Warning::OwnChecksum(Quoted::new(name)))
}

/// Only a watcher releases a paced change, so without one it would wait for ever.
pub fn of_no_watcher(Facts { submission, intent, settings, .. }: &Facts) -> Option<Warning> {
    let is_watched = settings.watched_namespaces.as_ref().is_none_or(|watched| watched.contains(&submission.namespace));
    (intent.is_paced(settings) && !is_watched).then_some(Warning::NoWatcher)
}
