//! The warnings that a decision gives rise to.

use super::{advice, pacing, pinning};
use crate::{
    decide::{Action, Decision, Diff, Facts},
    host::RequestType,
    model::{
        errors::ReadError,
        invalid_config::InvalidConfig,
        reason::Blocker,
        settings::OnError,
        source::SourceId,
        text::{Quoted, Sources},
        warning::{Warning, naming},
    },
    read::Observed,
};

pub fn warnings(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let mut warnings = of_errors(facts, decision);
    if facts.tracking.is_on {
        warnings.extend(of_action(facts, decision));
        warnings.extend(pacing::of_overrides(facts, decision));
        warnings.extend(pacing::of_own_checksum(facts, decision));
        // Its advice, `--now`, would ship a halted value.
        warnings.extend(pacing::of_no_watcher(facts).filter(|_| pacing::of_stops(decision).is_empty()));
        warnings.extend(of_recording(facts, decision));
        warnings.extend(advice::of_no_restart(facts, decision));
        warnings.extend(advice::of_sources(facts, decision));
        warnings.extend(advice::of_stale_names(facts, decision));
        warnings.extend(advice::of_likely_mistakes(facts, decision));
    } else if !facts.submission.baseline().opted_out {
        warnings.push(match decision.action {
            Action::Unstamp => Warning::Unstamped,
            _ if decision.case.keeps_stamps_for_good() => Warning::OptedOutKeepingStamps,
            _ => Warning::OptedOut,
        });
    }
    warnings.extend(pinning::of_pins(facts, decision));
    warnings.extend(advice::of_rollback(facts, decision));
    warnings
}

/// What could not be understood.
pub fn of_input(facts: &Facts) -> Vec<Warning> {
    [&facts.intent.warnings, &facts.tracking.warnings, &facts.observations.warnings]
        .into_iter()
        .flatten()
        .cloned()
        .collect()
}

/// That, and what is missing or could not be read.
pub fn of_errors(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    [of_input(facts), absences(facts, decision), failures(facts, decision, |_| true)].concat()
}

pub fn absences(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let (mut missing, mut keys) = (Vec::new(), Vec::new());
    for (source, missing_input) in decision.missing_inputs(facts) {
        match &missing_input.key {
            Some(key) => keys.push(Warning::MissingKey(source.clone(), Quoted::new(key))),
            None => missing.push(source.clone()),
        }
    }
    naming(missing, Warning::MissingSources).into_iter().chain(keys).collect()
}

/// The look-ups that failed, one line for each cause that counts.
pub fn failures(facts: &Facts, decision: &Decision, counts: fn(&ReadError) -> bool) -> Vec<Warning> {
    if facts.observations.over_limit {
        return vec![Warning::OverLimit];
    }
    let mut by_cause: Vec<(&ReadError, Vec<SourceId>)> = Vec::new();
    for compared in &decision.sources {
        let Observed::Unreadable(error) = compared.observed else { continue };
        match by_cause.iter_mut().find(|(cause, _)| *cause == error) {
            Some((_, sources)) => sources.push(compared.source.clone()),
            None => by_cause.extend(counts(error).then(|| (error, vec![compared.source.clone()]))),
        }
    }
    let reads = by_cause.into_iter().map(|(error, sources)| Warning::Unreadable(Sources(sources), error.clone()));
    let lists = facts.observations.failed_lists.iter().filter(|(_, error)| counts(error));
    reads.chain(lists.map(|(origin, error)| Warning::Unlistable(*origin, error.clone()))).collect()
}

fn of_action(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let changed = decision.those(|compared| compared.has_changed());
    let stops = pacing::of_stops(decision);
    let stopped_pins = decision.those(|it| it.diff == Diff::Behind && !it.versions.is_behind()).len();
    let headline = match decision.action {
        // The usual line would advise `--now`.
        Action::Wait(Blocker::Paced | Blocker::Window) if stops.len() > stopped_pins => None,
        Action::Roll => naming(changed, Warning::Rolling),
        Action::Wait(blocker) => naming(changed, |sources| Warning::Waiting(sources, blocker)),
        Action::SkipRestart => naming(changed, Warning::RestartSkipped),
        _ if decision.rewinds => None,
        _ => decision.rolls.then_some(Warning::Refreshing),
    };
    let pending = decision.record.as_ref().and_then(|record| record.pending_restart.as_ref());
    let flapping = decision.record.iter().flat_map(|record| record.waiting()).filter(|(_, it)| it.flaps() > 0);
    let recreated = decision.those(|compared| {
        let existed = compared.recorded.seen.fingerprint().is_some_and(|old| !old.is_by_version());
        existed && compared.diff == Diff::Changed && compared.snapshot().is_some_and(|now| now.is_immutable)
    });
    let would_be_refused = *facts.submission.request_type == RequestType::DryRun
        && facts.settings.on_missing_source == OnError::Reject
        && decision.case.is_edited
        && !decision.with(Diff::Blocking).is_empty();
    let warnings = [
        headline,
        pending.map(|pending| Warning::PendingRestart(Sources(pending.sources.clone()), pending.restart.word())),
        naming(flapping.map(|(source, _)| source.clone()).collect(), Warning::Flapping),
        naming(recreated, Warning::Recreated),
        decision.is_combined_to_fit.then_some(Warning::CombinedToFit),
        would_be_refused.then_some(Warning::WouldBeRefused),
    ];
    warnings.into_iter().flatten().chain(stops).collect()
}

/// What is taken on trust, since no pod starts.
fn of_recording(facts: &Facts, decision: &Decision) -> Vec<Warning> {
    let Facts { submission, tracking, observations, .. } = facts;
    if decision.starts_pods {
        return Vec::new();
    }
    let is_replaced = submission.record.is_none() && submission.has_record();
    let new = decision.with(Diff::New);
    let tracks_nothing = advice::is_first(facts) && decision.sources.is_empty() && !observations.over_limit;
    let warnings = [
        is_replaced.then_some(Warning::RecordReplaced),
        (tracks_nothing || !new.is_empty()).then_some(Warning::NewlyTracked(Sources(new))),
        naming(decision.with(Diff::Incomparable), Warning::Refingerprinted)
            .filter(|_| tracking.invalid == InvalidConfig::None),
    ];
    warnings.into_iter().flatten().collect()
}
