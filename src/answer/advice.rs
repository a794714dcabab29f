//! What a user must be told who asked for restarts, or for a rollback, and will not get that.

use crate::{
    decide::{Compared, Decision, Facts},
    model::{
        settings::Restart,
        source::SourceId,
        text::Quoted,
        warning::{NoRestartReason, RollbackEffect, Warning, naming},
    },
    read::Observed,
    track::{Intent, TrackReason},
};

/// What people give `reload` when they take it for a switch.
const SWITCHES: [&str; 5] = ["true", "false", "yes", "auto", "all"];

/// Each is tried on every source that the pods use.
const MAX_EXCEPTIONS_CHECKED: usize = 32;

pub fn is_first(facts: &Facts) -> bool {
    facts.submission.record.as_ref().is_none_or(|record| record.opted_out)
}

/// Some advice is given when tracking starts, at each rollout and to each touch, and not at every write.
fn is_due(facts: &Facts, decision: &Decision) -> bool {
    is_first(facts) || decision.rolls || facts.submission.instruction().is_some()
}

pub fn of_no_restart(facts: &Facts, decision: &Decision) -> Option<Warning> {
    let Facts { submission, intent, settings, tracking, .. } = facts;
    if !is_due(facts, decision) {
        return None;
    }
    let no_restart_reason = match tracking.restart {
        Restart::Rollout if submission.has_fixed_name(&decision.template) => Some(NoRestartReason::FixedName),
        Restart::Rollout if submission.kind.can(Restart::Job) => {
            (intent.has_reloader_opt_in() && intent.restart.is_none()).then_some(NoRestartReason::NoJobStarts)
        }
        Restart::Rollout => submission.no_restart_reason(intent.style(settings)),
        _ => None,
    };
    no_restart_reason.map(Warning::WillNotRestart)
}

/// Annotations that are valid, select nothing, and are most likely not what was meant.
pub fn of_likely_mistakes(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let Facts { intent, tracking, observations, .. } = facts;
    let is_missing = |compared: &Compared| matches!(compared.observed, Observed::Missing);
    let mut warnings = Vec::new();
    for compared in decision.sources.iter().filter(|compared| is_missing(compared) && intent.has_reloader_opt_in()) {
        if SWITCHES.contains(&compared.source.name()) {
            warnings.push(Warning::NoMatch(compared.source.origin(), Quoted::new(compared.source.name())));
        }
    }
    if observations.over_limit {
        return warnings;
    }
    for pattern in
        tracking.patterns.iter().filter(|pattern| pattern.looks_mistaken() && observations.failed_lists.is_empty())
    {
        if !decision.sources.iter().any(|compared| !is_missing(compared) && pattern.matches(compared.source)) {
            warnings.push(Warning::NoMatch(pattern.origin(), Quoted::new(pattern.expression())));
        }
    }
    let finds_any =
        || decision.sources.iter().any(|compared| compared.tracked.usage.exists() && !compared.is_ignored());
    warnings.extend((!intent.searched.is_empty() && !finds_any()).then_some(Warning::NothingFound));
    let untracked = tracking.keys.iter().filter(|(source, _)| !tracking.sources.contains_key(source));
    warnings.extend(untracked.map(|(source, _)| Warning::KeysOfUntracked(source.clone())));
    warnings
}

/// Sources whose changes restart nothing, or start pods that lack a file.
pub fn of_sources(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let mut warnings = Vec::new();
    for compared in decision.sources.iter().filter(|_| is_due(facts, decision) || decision.starts_pods) {
        let source = || compared.source.clone();
        warnings.extend(compared.rotation().filter(|pods| pods.is_per_pod()).map(|_| Warning::VersionPerPod(source())));
        let Some(snapshot) = compared.snapshot() else { continue };
        warnings.extend(snapshot.ignores_every_key.then(|| Warning::EveryKeyIgnored(source())));
        let file = snapshot.missing_file.as_ref().filter(|_| compared.missing_input.is_none());
        warnings.extend(file.map(|key| Warning::MissingFile(source(), Quoted::new(key))));
    }
    warnings
}

/// kustomize's `namePrefix` renames a source and the template's references, and no name in an annotation.
pub fn of_stale_names(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let Facts { submission, intent, tracking, .. } = facts;
    let is_due = is_due(facts, decision) || decision.starts_pods;
    let in_vain = decision.those(|compared| {
        let Compared { source, tracked, observed, .. } = compared;
        tracked.reason == TrackReason::Named
            && matches!(observed, Observed::Missing)
            && !tracked.usage.exists()
            && !(intent.has_reloader_opt_in() && SWITCHES.contains(&source.name()))
            && (is_due || submission.baseline().entry(source).is_none())
    });
    // An exception that names nothing is harmless, unless it was meant for a source that now counts.
    let renamed = |excepted: &SourceId| {
        let name = excepted.name();
        let has_name_within = |used: &&SourceId| {
            let is_within = format!("-{}-", used.name()).contains(&format!("-{name}-"));
            used.origin() == excepted.origin() && is_within && tracking.sources.contains_key(used)
        };
        Some(Warning::ExceptedInVain(excepted.clone(), tracking.uses.keys().find(has_name_within)?.clone()))
    };
    let is_idle = |source: &&SourceId| {
        !tracking.uses.contains_key(source) && !tracking.sources.contains_key(source) && !intent.also.contains(source)
    };
    let exceptions = tracking.except.iter().filter(|_| is_due).filter(is_idle).take(MAX_EXCEPTIONS_CHECKED);
    naming(in_vain, Warning::NamedInVain).into_iter().chain(exceptions.filter_map(renamed)).collect()
}

/// `kubectl rollout undo` brings back a revision's annotations, and of its configuration only what is pinned.
pub fn of_rollback(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let Facts { submission, intent, settings, .. } = facts;
    let Some(stored) = submission.rolled_back() else { return Vec::new() };
    let before = Intent::of(stored, settings);
    let effects = [
        (!before.hold && intent.hold, RollbackEffect::HoldReturns),
        (before.hold && !intent.hold, RollbackEffect::HoldEnds),
        (before.asks() && !intent.asks(), RollbackEffect::OptsOut),
    ];
    let records = decision.record.as_ref().zip(submission.carried_record.as_ref());
    let mut newer = records.map(|(now, revision)| now.changed_since(revision)).unwrap_or_default();
    // A source that is gone, such as one that kustomize has pruned, cannot be reverted.
    let gone = decision.those(|compared| matches!(compared.observed, Observed::Missing));
    newer.retain(|source| facts.tracking.pins.requested.version(source).is_none() && !gone.contains(source));
    let effects = effects.into_iter().filter_map(|(happens, effect)| happens.then_some(Warning::RolledBack(effect)));
    effects.chain(naming(newer, Warning::NotRolledBack)).collect()
}
