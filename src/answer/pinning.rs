//! What a user must be told of pinned sources, and of those that were to be.

use crate::{
    decide::{Decision, Diff, Facts},
    model::{
        pins::{self, Pins},
        warning::{CannotPin, Warning, naming},
    },
    read::Observed,
};

pub fn of_pins(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let Facts { submission, tracking, .. } = facts;
    let (Some(record), old) = (&decision.record, submission.baseline()) else { return Vec::new() };
    let pins = match &decision.stamps {
        Some(stamps) => Pins::parse(stamps.annotations.get(pins::ANNOTATION).map_or("", String::as_str)),
        None => tracking.pins.stored.clone(),
    };
    let is_rolled_back = |source| {
        record.pacing.released.get(source).is_some_and(|details| details.rolled_back)
            && !record.pinning.behind.contains_key(source)
    };
    let undone = submission.undone_source().into_iter().filter(|source| !record.pinning.behind.contains_key(source));
    let mut warnings = Vec::from_iter(
        [
            naming(record.pinning.behind.keys().cloned().collect(), Warning::Behind),
            naming(
                decision.those(|it| it.diff == Diff::Changed && it.pin.stays && it.pin.rewind.is_none()),
                Warning::EditKeepsPin,
            ),
            naming(
                Vec::from_iter(record.waiting_sources().filter(|source| is_rolled_back(*source)).cloned()),
                Warning::FailedHere,
            ),
            naming(undone.cloned().collect(), Warning::NothingToUndo),
        ]
        .into_iter()
        .flatten(),
    );
    // On manifests nothing is pinned, whatever the settings: that is left to the policy in the cluster.
    let is_stored = |observed: &Observed| matches!(observed, Observed::Present(now) if now.resource_version.is_some());
    if facts.observations.sources.iter().any(is_stored) {
        warnings.extend(tracking.pins.warnings.iter().cloned());
    }
    // The rest would be said at every write until the next rollout.
    if submission.instruction().is_none() && record.pinning.sources == old.pinning.sources && !decision.starts_pods {
        return warnings;
    }
    let lacks_a_pin = decision
        .those(|it| it.pin.is_wanted && pins.version(it.source).is_none() && !matches!(it.observed, Observed::Missing));
    let unwanted = pins.iter().map(|(source, _)| source).filter(|source| !record.pinning.sources.contains(source));
    let tokens =
        decision.those(|it| tracking.pins.wanted.contains(it.source) && it.snapshot().is_some_and(|now| now.is_token));
    let named = facts.intent.pin.iter().flat_map(|choice| &choice.named).filter(|source| {
        tracking.pins.wanted.contains(source) && !record.pinning.sources.contains(source) && !tokens.contains(source)
    });
    warnings.extend(naming(lacks_a_pin, Warning::NotPinnedYet).filter(|_| !decision.starts_pods));
    warnings.extend(naming(unwanted.cloned().collect(), Warning::StillPinned));
    warnings.extend(naming(named.cloned().collect(), |sources| Warning::CannotPin(sources, CannotPin::Unused)));
    warnings.extend(naming(tokens, |sources| Warning::CannotPin(sources, CannotPin::Token)));
    warnings
}
