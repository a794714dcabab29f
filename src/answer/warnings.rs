//! The warnings that a decision gives rise to.

use super::advice;
use crate::{
    decide::{Action, Decision, Facts, Standing},
    host::Occasion,
    model::{
        doubt::Doubt,
        fault::Failure,
        settings::OnFault,
        source::SourceId,
        text::{Quoted, Sources},
        warning::Warning,
    },
    read::Sighting,
};

pub fn warnings(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let mut warnings = of_faults(facts, decision);
    if facts.tracking.is_on {
        warnings.extend(of_action(facts, decision));
        warnings.extend(of_recording(facts, decision));
        warnings.extend(advice::of_inertia(facts, decision));
        warnings.extend(advice::of_slips(facts, decision));
    } else if !facts.submission.baseline().opted_out {
        warnings.push(match decision.action {
            Action::Unstamp => Warning::Unstamped,
            _ if decision.case.keeps_stamps_for_good() => Warning::OptedOutKeepingStamps,
            _ => Warning::OptedOut,
        });
    }
    warnings.extend(advice::of_rollback(facts, decision));
    warnings
}

/// What could not be understood.
pub fn of_input(facts: &Facts) -> Vec<Warning> {
    [&facts.intent.warnings, &facts.tracking.warnings, &facts.sightings.warnings]
        .into_iter()
        .flatten()
        .cloned()
        .collect()
}

/// That, and what is missing or could not be read.
pub fn of_faults(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    [of_input(facts), absences(facts, decision), failures(facts, decision, |_| true)].concat()
}

pub fn absences(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let (mut missing, mut keys) = (Vec::new(), Vec::new());
    for (source, lack) in decision.lacks(facts) {
        match &lack.key {
            Some(key) => keys.push(Warning::MissingKey(source.clone(), Quoted::new(key))),
            None => missing.push(source.clone()),
        }
    }
    naming(missing, Warning::MissingSources).into_iter().chain(keys).collect()
}

/// The look-ups that failed, one line for each cause that counts.
pub fn failures(facts: &Facts, decision: &Decision, counts: fn(&Failure) -> bool) -> Vec<Warning> {
    if facts.sightings.over_limit {
        return vec![Warning::OverLimit];
    }
    let mut by_cause: Vec<(&Failure, Vec<SourceId>)> = Vec::new();
    for compared in &decision.sources {
        let Sighting::Unreadable(failure) = compared.sighting else { continue };
        match by_cause.iter_mut().find(|(cause, _)| *cause == failure) {
            Some((_, sources)) => sources.push(compared.source.clone()),
            None => by_cause.extend(counts(failure).then(|| (failure, vec![compared.source.clone()]))),
        }
    }
    let reads = by_cause.into_iter().map(|(failure, sources)| Warning::Unreadable(Sources(sources), failure.clone()));
    let lists = facts.sightings.failed_lists.iter().filter(|(_, failure)| counts(failure));
    reads.chain(lists.map(|(origin, failure)| Warning::Unlistable(*origin, failure.clone()))).collect()
}

fn of_action(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let changed = decision.those(|compared| compared.has_changed());
    let headline = match decision.action {
        Action::Roll => naming(changed, Warning::Rolling),
        Action::Wait(obstacle) => naming(changed, |sources| Warning::Waiting(sources, obstacle)),
        Action::Waive => naming(changed, Warning::Waived),
        _ => decision.rolls.then_some(Warning::Refreshing),
    };
    let owed = decision.record.as_ref().and_then(|record| record.owed.as_ref());
    let recreated = decision.those(|compared| {
        let existed = compared.recorded.seen.fingerprint().is_some_and(|old| !old.is_by_version());
        existed && compared.standing == Standing::Changed && compared.snapshot().is_some_and(|now| now.is_immutable)
    });
    let would_be_refused = facts.submission.occasion == Occasion::DryRun
        && facts.settings.on_missing_source == OnFault::Reject
        && decision.case.is_edited
        && !decision.with(Standing::Blocking).is_empty();
    let warnings = [
        headline,
        owed.map(|owed| Warning::Owed(Sources(owed.sources.clone()), owed.restart.word())),
        naming(recreated, Warning::Recreated),
        decision.is_shrunk.then_some(Warning::Shrunk),
        would_be_refused.then_some(Warning::WouldBeRefused),
    ];
    warnings.into_iter().flatten().collect()
}

/// What is taken on trust, since no pod starts.
fn of_recording(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let Facts { submission, tracking, sightings, .. } = facts;
    if decision.starts_pods {
        return Vec::new();
    }
    let is_replaced = submission.record.is_none() && submission.has_record();
    let new = decision.with(Standing::New);
    let tracks_nothing = advice::is_first(facts) && decision.sources.is_empty() && !sightings.over_limit;
    let warnings = [
        is_replaced.then_some(Warning::RecordReplaced),
        (tracks_nothing || !new.is_empty()).then_some(Warning::NewlyTracked(Sources(new))),
        naming(decision.with(Standing::Incomparable), Warning::Refingerprinted)
            .filter(|_| tracking.doubt == Doubt::None),
    ];
    warnings.into_iter().flatten().collect()
}

pub fn naming(sources: Vec<SourceId>, warning: impl FnOnce(Sources) -> Warning) -> Option<Warning> {
    (!sources.is_empty()).then(|| warning(Sources(sources)))
}
