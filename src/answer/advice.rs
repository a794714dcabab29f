//! What a user must be told who asked for restarts, or for a rollback, and will not get that.

use super::warnings::naming;
use crate::{
    decide::{Compared, Decision, Facts},
    model::{
        settings::Restart,
        text::Quoted,
        warning::{Inertia, Relapse, Warning},
    },
    read::Sighting,
    track::Intent,
};

/// What people give `reload` when they take it for a switch.
const SWITCHES: [&str; 5] = ["true", "false", "yes", "auto", "all"];

pub fn is_first(facts: &Facts) -> bool {
    facts.submission.record.as_ref().is_none_or(|record| record.opted_out)
}

/// Said when tracking starts, at each rollout and to each touch, and not at every write.
pub fn of_inertia(facts: &Facts, decision: &Decision) -> Option<Warning> {
    let Facts { submission, intent, settings, tracking, .. } = facts;
    if !(is_first(facts) || decision.rolls || submission.purpose().is_some()) {
        return None;
    }
    let inertia = match tracking.restart {
        Restart::Rollout if submission.has_fixed_name(&decision.template) => Some(Inertia::FixedName),
        Restart::Rollout if submission.kind.can(Restart::Job) => {
            (intent.speaks_reloader() && intent.restart.is_none()).then_some(Inertia::NoJobStarts)
        }
        Restart::Rollout => submission.inertia(intent.style(settings)),
        _ => None,
    };
    inertia.map(Warning::Inert)
}

/// Annotations that are valid, select nothing, and are most likely not what was meant.
pub fn of_slips(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let Facts { intent, tracking, sightings, .. } = facts;
    let is_missing = |compared: &Compared| matches!(compared.sighting, Sighting::Missing);
    let mut warnings = Vec::new();
    for compared in decision.sources.iter().filter(|compared| is_missing(compared) && intent.speaks_reloader()) {
        if SWITCHES.contains(&compared.source.name()) {
            warnings.push(Warning::Slip(compared.source.origin(), Quoted::new(compared.source.name())));
        }
    }
    if sightings.over_limit {
        return warnings;
    }
    for pattern in
        tracking.patterns.iter().filter(|pattern| pattern.looks_mistaken() && sightings.failed_lists.is_empty())
    {
        if !decision.sources.iter().any(|compared| !is_missing(compared) && pattern.matches(compared.source)) {
            warnings.push(Warning::Slip(pattern.origin(), Quoted::new(pattern.expression())));
        }
    }
    let finds_any = || decision.sources.iter().any(|compared| compared.tracked.usage.exists() && !compared.stays_out());
    warnings.extend((!intent.searched.is_empty() && !finds_any()).then_some(Warning::NothingFound));
    let untracked = tracking.keys.iter().filter(|(source, _)| !tracking.sources.contains_key(source));
    warnings.extend(untracked.map(|(source, _)| Warning::KeysOfUntracked(source.clone())));
    warnings
}

/// `kubectl rollout undo` brings back a revision's annotations, and none of its configuration.
pub fn of_rollback(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let Facts { submission, intent, settings, .. } = facts;
    let Some(stored) = submission.rolled_back() else { return Vec::new() };
    let before = Intent::of(stored, settings);
    let relapses = [
        (!before.hold && intent.hold, Relapse::HoldReturns),
        (before.hold && !intent.hold, Relapse::HoldEnds),
        (before.asks() && !intent.asks(), Relapse::OptsOut),
    ];
    let records = decision.record.as_ref().zip(submission.carried_record.as_ref());
    let newer = records.map(|(now, revision)| now.changed_since(revision)).unwrap_or_default();
    let relapses =
        relapses.into_iter().filter_map(|(happens, relapse)| happens.then_some(Warning::RolledBack(relapse)));
    relapses.chain(naming(newer, Warning::NotRolledBack)).collect()
}
