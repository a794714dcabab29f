//! The record that follows from a decision.

use super::{Action, Compared, Decision, Diff, Facts, compare::can_judge_summary, pending, table::Move, versions};
use crate::{
    model::{
        fingerprint::Fingerprint,
        invalid_config::InvalidConfig,
        record::{Entry, Record, Seen, Versions},
        stamps::StampNames,
    },
    read::Observed,
    track::TrackReason,
};

pub fn of(facts: &Facts, decision: &Decision, stamps: StampNames) -> Option<Record> {
    let Facts { submission, tracking, observations, .. } = facts;
    let old = submission.baseline();
    // A copy of another workload's manifest starts its own count.
    let rolls = if decision.case.is_create && decision.starts_afresh() { 0 } else { old.rolls };
    let mut record = match decision.action {
        Action::Unstamp => return None,
        _ if !tracking.is_on => return Some(Record::opted_out(stamps, rolls)),
        _ => Record::default(),
    };
    (record.stamps, record.rolls) = (stamps, rolls.wrapping_add(decision.rolls.into()));
    if !decision.starts_pods {
        record.stamped_for = old.stamped_for.clone();
    } else if decision.rolls
        && !decision.case.has_stamps
        && record.stamps != StampNames::default()
        && decision.sources.iter().filter(|it| !it.is_ignored()).count() > 1
    {
        let causes = decision.sources.iter().filter(|it| it.has_changed() || it.pin.rewind == Some(Move::ToGood));
        record.stamped_for.extend(causes.map(|it| it.source.clone()));
    }

    for compared in &decision.sources {
        let entry = entry(compared, facts, decision);
        let versions = versions::after_write(compared, &entry, facts, decision);
        if versions != Versions::default() {
            record.versions.insert(compared.source.clone(), Box::new(versions));
        }
        // The pattern stands for its absent matches, or the record would grow with each deletion.
        let is_implied = matches!(compared.tracked.reason, TrackReason::Matched | TrackReason::Unlisted)
            && entry == Entry::of(Seen::Missing);
        if !is_implied {
            record.enter(compared.source.clone(), entry);
        }
    }
    if tracking.invalid != InvalidConfig::None {
        (record.patterns, record.depends_on) = (old.patterns.clone(), old.depends_on.clone());
    }
    for pattern in &tracking.patterns {
        let is_listed =
            !observations.over_limit && observations.failed_lists.iter().all(|(origin, _)| *origin != pattern.origin());
        let was_complete = old.patterns.get(pattern.as_str()) == Some(&true);
        record.patterns.insert(pattern.as_str().to_owned(), was_complete || is_listed || decision.starts_pods);
    }
    let prerequisites = observations
        .missing_inputs
        .iter()
        .map(|(source, _)| source)
        .filter(|source| !tracking.sources.contains_key(source));
    record.depends_on.extend(observations.of_settings.iter().chain(prerequisites).cloned());
    record.incomplete = observations.over_limit && (old.incomplete || decision.starts_pods);
    let has_new_pods = tracking.invalid == InvalidConfig::None && (decision.rolls || decision.starts_afresh());
    record.summary = old.summary.clone().filter(|_| !has_new_pods && !can_judge_summary(facts));
    pending::carry_over(&mut record, facts, decision);
    Some(record)
}

fn entry(compared: &Compared, facts: &Facts, decision: &Decision) -> Entry {
    let old = &*compared.recorded;
    let invalid = facts.tracking.invalid;
    let is_fresh = decision.starts_afresh();
    let old_or_now = || if old.seen.is_known() { old.seen.clone() } else { now(compared, invalid).seen };
    let keeps_its_way =
        in_the_old_way(compared, invalid).is_some() || (invalid == InvalidConfig::Settings && !decision.starts_pods);
    let mut entry = match compared.diff {
        // New pods read content that restamp did not see, so it cannot call them current.
        Diff::Unread => {
            Entry { waiting: old.waiting || (old.seen == Seen::Unread && decision.starts_pods), ..old.clone() }
        }
        Diff::Blocking => match compared.missing_input.is_some_and(|missing_input| missing_input.stops_every_reader) {
            true if is_fresh || old.awaited.is_some() => {
                let last_write = compared.snapshot().map_or("", |snapshot| snapshot.writes.last());
                Entry { awaited: Some(last_write.to_owned()), ..Entry::of(old_or_now()) }
            }
            false if is_fresh => now(compared, invalid),
            // Its return unchanged is then no change.
            _ => Entry { waiting: old.waiting && decision.action != Action::SkipRestart, ..Entry::of(old_or_now()) },
        },
        Diff::Behind => Entry { waiting: true, ..Entry::of(old.seen.clone()) },
        // Without a fingerprint it stays a change until the pods are on what the source holds.
        Diff::Changed if compared.pin.version.is_some() && matches!(decision.action, Action::Wait(_)) => {
            Entry { waiting: true, ..Entry::of(old.seen.clone()) }
        }
        Diff::Changed | Diff::Undone if matches!(decision.action, Action::Wait(_)) => {
            Entry { waiting: true, rotation: old.rotation.clone(), ..Entry::of(old_or_now()) }
        }
        // The way of fingerprinting that is in use may not be the intended one.
        Diff::Incomparable if keeps_its_way => Entry::of(old_or_now()),
        // A write to a key that does not count is no reason to write the workload.
        Diff::Unchanged | Diff::DeletionIgnored if !decision.starts_pods => {
            Entry { rotation: compared.rotation().cloned(), ..Entry::of(old.seen.clone()) }
        }
        _ => now(compared, invalid),
    };
    let joins = compared.diff == Diff::New && facts.submission.record.is_some();
    entry.may_be_excepted = invalid >= InvalidConfig::Exceptions && (old.may_be_excepted || joins);
    entry
}

/// The entry of a source that the pods have as it is now.
fn now(compared: &Compared, invalid: InvalidConfig) -> Entry {
    let seen = match (compared.observed, in_the_old_way(compared, invalid).or(compared.fingerprint())) {
        (Observed::Skipped, _) => Seen::Skipped,
        (_, Some(fingerprint)) => Seen::Present(fingerprint.clone()),
        (_, None) => Seen::Missing,
    };
    Entry { rotation: compared.rotation().cloned(), ..Entry::of(seen) }
}

/// While `restamp/keys` has a typo, keep the old fingerprint, so that a change of the misspelt key is found once the
/// typo is fixed.
fn in_the_old_way<'a>(compared: &'a Compared, invalid: InvalidConfig) -> Option<&'a Fingerprint> {
    let now = compared.snapshot().filter(|_| invalid != InvalidConfig::None)?;
    now.remade.as_ref().filter(|remade| remade.has_method_of(&now.fingerprint))
}
