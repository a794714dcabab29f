//! What a user must be told of a change that is halted or paused, and of a write that gets past pacing.

use crate::{
    decide::{Action, Compared, Decision, Facts},
    model::{
        instruction::Instruction,
        record::Versions,
        source::SourceId,
        stamps::names::is_checksum_name,
        text::{Cause, Quoted},
        warning::Warning,
    },
};

/// For each change that still waits, and that a halt or a pause stops.
pub fn of_stops(decision: &Decision) -> Vec<Warning> {
    let stop = |(source, versions): (&SourceId, &Versions)| match versions.halt().filter(|_| versions.is_rejected()) {
        Some(halt) => Some(Warning::Halted(source.clone(), Cause::new(&halt.workload))),
        None => (versions.is_paused() && !versions.is_behind()).then(|| Warning::Paused(source.clone())),
    };
    decision.record.iter().flat_map(|record| record.all_versions()).filter_map(stop).collect()
}

/// For each such change that the request gives to new pods, unless it is the watcher's release.
pub fn of_overrides(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let takes = matches!(decision.action, Action::Stamp | Action::Roll)
        && !decision.case.is_create
        && facts.submission.instruction().and_then(Instruction::release).is_none();
    let warning = |Compared { source, versions, .. }: &Compared| match versions.halt() {
        Some(halt) if versions.is_rejected() => {
            Some(Warning::TakesHalted((*source).clone(), Cause::new(&halt.workload)))
        }
        Some(_) => Some(Warning::TriesAgain((*source).clone())),
        None => versions.is_paused().then(|| Warning::TakesPaused((*source).clone())),
    };
    decision.sources.iter().filter(|compared| takes && compared.has_changed()).filter_map(warning).collect()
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
    (intent.is_paced(settings) && !settings.is_watched(&submission.namespace)).then_some(Warning::NoWatcher)
}
