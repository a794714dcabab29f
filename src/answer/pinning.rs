//! What a user must be told of pinned sources, and of those that were to be.

use crate::{
    decide::{Decision, Diff, Facts},
    model::{
        record::{Verdict, Versions},
        source::SourceId,
        warning::{CannotPin, Warning, naming},
    },
    read::Observed,
};

pub fn of_pins(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let (Facts { submission, tracking, observations, .. }, pins) = (facts, &decision.pins);
    let Some(record) = &decision.record else { return Vec::new() };
    let those = |test: &dyn Fn(&SourceId, &Versions) -> bool| {
        Vec::from_iter(record.all_versions().filter(|(source, it)| test(source, it)).map(|(source, _)| source.clone()))
    };
    let is_back = !decision.rewinds && submission.stored.as_ref().is_some_and(|stored| stored.ready_since().is_some());
    let has_failed = |it: &Versions| it.open_trial().is_some_and(|trial| trial.verdict == Verdict::Failed);
    let not_undone = submission.undone_source().filter(|it| !record.versions_of(it).is_some_and(Versions::is_behind));
    let lacks_a_copy = |source: &SourceId| observations.unusable_copies.contains_key(source);
    let warnings = [
        naming(those(&|_, it| it.is_behind()), Warning::Behind),
        naming(
            decision.those(|it| it.diff == Diff::Behind && decision.case.is_edited && !it.versions.is_behind()),
            Warning::EditKeepsPin,
        ),
        naming(
            those(&|_, it| it.is_rolled_back() && it.waiting.is_some() && !it.is_behind()),
            if is_back { Warning::RolledBackTo } else { Warning::RollingBack },
        ),
        naming(those(&|source, it| it.to_pin && (has_failed(it) || lacks_a_copy(source))), Warning::NoCopy),
        naming(Vec::from_iter(not_undone.filter(|it| !lacks_a_copy(it)).cloned()), Warning::NothingToUndo),
    ];
    let mut warnings = Vec::from_iter(warnings.into_iter().flatten());
    // On manifests nothing is pinned, whatever the settings: that is left to the policy in the cluster.
    let is_stored = |observed: &Observed| matches!(observed, Observed::Present(now) if now.resource_version.is_some());
    if facts.observations.sources.iter().any(is_stored) {
        warnings.extend(tracking.pins.warnings.iter().cloned());
        let with_keys = those(&|source, it| it.to_pin && tracking.has_choice_of_keys(source));
        warnings.extend(naming(with_keys, Warning::PinFreezesKeys));
    }
    // The rest would be said at every write until the next rollout.
    if submission.instruction().is_none()
        && record.sources_to_pin().eq(submission.baseline().sources_to_pin())
        && !decision.starts_pods
    {
        return warnings;
    }
    let to_pin = those(&|_, it| it.to_pin);
    let lacks_a_pin = decision
        .those(|it| it.pin.is_wanted && pins.version(it.source).is_none() && !matches!(it.observed, Observed::Missing));
    let unwanted = pins.iter().map(|(source, _)| source).filter(|source| !to_pin.contains(source));
    let tokens =
        decision.those(|it| tracking.pins.wanted.contains(it.source) && it.snapshot().is_some_and(|now| now.is_token));
    let named =
        facts.intent.pin.iter().flat_map(|choice| &choice.named).filter(|source| {
            tracking.pins.wanted.contains(source) && !to_pin.contains(source) && !tokens.contains(source)
        });
    // The usual lines advise a restart, which would take a change past its halt, its hold or its turn.
    let is_in_a_change =
        record.waiting_sources().next().is_some() || record.all_versions().any(|(_, it)| has_failed(it));
    let not_pinned = if is_in_a_change { Warning::NotPinnedDuringChange } else { Warning::NotPinnedYet };
    warnings.extend(naming(lacks_a_pin, not_pinned).filter(|_| !decision.starts_pods));
    warnings.extend(naming(unwanted.cloned().collect(), Warning::StillPinned).filter(|_| !is_in_a_change));
    warnings.extend(naming(named.cloned().collect(), |sources| Warning::CannotPin(sources, CannotPin::Unused)));
    warnings.extend(naming(tokens, |sources| Warning::CannotPin(sources, CannotPin::Token)));
    warnings
}
