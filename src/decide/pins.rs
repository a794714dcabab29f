//! Pinned sources. Their pods have the version in the template, whatever the source holds or has held.
//!
//! [`compare`] corrects each source's comparison for that. [`apply_moves`] does what the [table](PinCase::action)
//! says, which may be a *rewind*: a return to an earlier version in this very request. The roll table then decides
//! for the sources that are left.

use std::borrow::Cow;

use super::{
    Compared, Diff, Facts,
    compared::Pinned,
    stamper::combined_hash,
    table::{Edit, Move, PinCase, Write},
    versions,
};
use crate::{
    model::{
        copy::ABSENT,
        fingerprint::Fingerprint,
        instruction::Instruction,
        pins::{self, Pins},
        record::{Change, Entry, Rejection, Seen, Verdict, Version},
        settings::{OnEvent, Style},
        source::SourceKind,
        stamps::{
            Stamps,
            names::{COMBINED, ROLL_COUNTER},
        },
    },
    read::Observed,
};

pub fn compare(facts: &Facts, sources: &mut [Compared]) {
    let Facts { submission, settings, tracking, observations, .. } = facts;
    for compared in sources {
        let (source, now) = (compared.source, compared.snapshot());
        let is_wanted =
            tracking.pins.wanted.contains(source) && !compared.is_ignored() && !now.is_some_and(|it| it.is_token);
        // Absence is a version too, unless the source's arrival would never move the pin.
        let is_absent = matches!(compared.observed, Observed::Missing)
            && !compared.tracked.usage.is_required()
            && settings.on_source_created != OnEvent::Ignore;
        let present = now.and_then(|now| now.version.clone()).or(is_absent.then(|| ABSENT.to_owned()));
        // A workload may have been restored without its copies, or be another namespace's manifest.
        let is_usable = submission.stored.is_some() || !observations.unusable_copies.contains_key(source);
        let version = tracking.pins.stored.version(source).filter(|_| is_usable).map(String::from);
        (compared.versions.to_pin, compared.versions.pinned) = (is_wanted, version.is_some());
        compared.pin = Pinned { is_wanted, version, present, ..Pinned::default() };
        compared.pin.has_arrived = has_arrived(compared, facts);
        compared.diff = against_its_pin(compared);
        let kept = [&mut compared.versions.good, &mut compared.versions.previous].into_iter().flatten();
        kept.for_each(|version| _ = version.pin.take_if(|pin| observations.has_lost_copy(source, pin)));
    }
}

/// Takes any rewind into `stamps`, which are the template's as stored. `revision` has those of an undo's revision.
pub fn apply_moves(facts: &Facts, sources: &mut [Compared], stamps: &mut Stamps, revision: Option<Stamps>, edit: Edit) {
    let Facts { submission, tracking, observations, .. } = facts;
    let is_all_pinned = sources.iter().all(|compared| compared.is_ignored() || compared.pin.is_wanted);
    let all_good = Vec::from_iter(sources.iter().map(|compared| good_version(compared, stamps, sources, facts)));
    let mut pins = tracking.pins.stored.clone();
    for (compared, good) in sources.iter_mut().zip(all_good).filter(|(compared, _)| !compared.is_ignored()) {
        compared.pin.good = good.clone();
        let case = case(compared, facts, revision.is_some(), edit);
        let (action, left) = (case.action(), versions::present(compared));
        let has_copy = |to: &Version| to.pin.is_some() && !observations.unusable_copies.contains_key(compared.source);
        let to = match action {
            Move::Free => continue,
            Move::Stay => None,
            Move::ToGood => Some(good.clone()).filter(has_copy),
            Move::ToPrevious => compared.versions.previous.clone().filter(has_copy),
            Move::ToRevision => revision.as_ref().and_then(|revision| of_revision(compared, revision, &good, facts)),
        };
        if let Some((pin, to)) = to.and_then(|to| Some((to.pin.clone()?, to))) {
            // An old combined stamp would take up pods that have the old content of the other sources.
            if is_all_pinned || !stamps.annotations.contains_key(COMBINED) {
                set_stamp(stamps, compared, facts, to.stamp.clone());
            }
            pins.0.insert(compared.source.clone(), pin);
            pins.write(stamps);
            if to.pin != compared.pin.version {
                rewind(compared, action, to, good, facts, edit);
            }
        } else if action != Move::Stay {
            continue;
        }
        let is_undone = case.write == Write::Undo || compared.pin.rewind == Some(Move::ToRevision);
        if is_undone && compared.recorded.waiting | compared.versions.waiting.is_some() {
            let waiting = compared.versions.waiting.get_or_insert_with(|| left.into());
            compared.versions.rejected = Some(Rejection { change: waiting.change.clone(), halt: None, may_try: false });
        }
        compared.pin.stays = true;
        if compared.has_changed() {
            compared.diff = Diff::Behind;
        }
    }
    // The counter keeps a revision from being taken up whose pods may have read an unpinned source since.
    if let Some(revision) = revision.filter(|_| is_all_pinned || !submission.may_return_to_old_pods()) {
        stamps.annotations.remove(ROLL_COUNTER);
        stamps.annotations.extend(revision.annotations.into_iter().filter(|(name, _)| name == ROLL_COUNTER));
    }
}

fn case(compared: &Compared, facts: &Facts, is_revision: bool, edit: Edit) -> PinCase {
    let (Facts { submission, intent, settings, observations, .. }, versions) = (facts, &compared.versions);
    let is_held = intent.hold || settings.hold;
    let may_roll = !is_held && observations.missing_inputs.is_empty();
    PinCase {
        write: match submission.instruction() {
            _ if is_revision => Write::Revision,
            Some(Instruction::Undo(source)) if source == compared.source => Write::Undo,
            Some(Instruction::Now { .. } | Instruction::NoRestart) if !is_held => Write::Forced,
            _ if edit != Edit::None => Write::Edit(edit),
            Some(asked) if may_roll && (asked.release().is_some() || *asked == Instruction::PinGood) => Write::Turn,
            _ => Write::Other,
        },
        is_pinned: versions.pinned,
        can_stay: versions.can_stay(),
        has_change: versions.waiting.is_some(),
        is_on_trial: versions.is_on_trial(),
        has_failed: versions.to_pin && versions.open_trial().is_some_and(|trial| trial.verdict == Verdict::Failed),
        is_rejected: versions.is_rejected(),
        is_paused: versions.is_paused(),
        is_held: is_held || (intent.is_paced(settings) && intent.window.is_some()),
    }
}

/// The version that the workload last ran well on. `stamps` are the template's as stored.
fn good_version(compared: &Compared, stamps: &Stamps, sources: &[Compared], facts: &Facts) -> Version {
    let good = compared.versions.good.clone().unwrap_or_default();
    if compared.versions.is_on_trial() {
        return good;
    }
    let pin = compared.pin.version.clone().or(good.pin);
    let stamp = pin.as_ref().and_then(|_| stamp_to_keep(compared, stamps, sources, facts));
    Version { pin, stamp, seen: compared.recorded.seen.clone() }
}

/// The source's stamp so far. The template's may be from before Secrets were keyed, and must stay out of the record.
fn stamp_to_keep(compared: &Compared, stamps: &Stamps, sources: &[Compared], facts: &Facts) -> Option<String> {
    let is_keyed = |compared: &Compared| compared.recorded.seen.fingerprint().is_some_and(Fingerprint::is_keyed);
    if stamps.annotations.contains_key(COMBINED) && sources.iter().any(is_keyed) {
        return Some(combined_hash(sources.iter().filter_map(|it| Some((it.source, it.recorded.seen.fingerprint()?)))));
    }
    let in_template = stamp_of(stamps, compared, facts)?;
    match compared.recorded.seen.fingerprint() {
        Some(recorded) if recorded.is_keyed() => Some(recorded.digest().to_owned()),
        None if compared.source.kind() == SourceKind::Secret => None,
        _ => Some(in_template),
    }
}

fn of_revision(compared: &Compared, revision: &Stamps, good: &Version, facts: &Facts) -> Option<Version> {
    let pin = Some(facts.tracking.pins.requested.version(compared.source)?.to_owned());
    let (stamp, stored) = (stamp_of(revision, compared, facts), facts.templates.stored.as_ref()?);
    let stored_stamp = stamp_of(&stored.stamps(&revision.names()), compared, facts);
    let has = Version { pin: compared.pin.version.clone(), stamp: stored_stamp, seen: compared.recorded.seen.clone() };
    // Revisions may differ only in keys that the pods do not see.
    let is_it = |known: &&Version| known.pin == pin || (known.pin.is_some() && stamp.is_some() && known.stamp == stamp);
    let known = [&has, good].into_iter().chain(&compared.versions.previous).find(is_it);
    let present =
        compared.fingerprint().filter(|now| pin == compared.pin.present || stamp.as_deref() == Some(now.digest()));
    let seen = known.map(|known| known.seen.clone()).or(present.cloned().map(Seen::Present)).unwrap_or_default();
    Some(Version { pin, stamp, seen })
}

fn rewind(compared: &mut Compared, action: Move, to: Version, good: Version, facts: &Facts, edit: Edit) {
    let is_current = to.pin == compared.pin.present || to.seen.name() == Some(versions::present(compared).seen);
    let is_like = |other: &Version| other.pin == to.pin || (to.seen.is_known() && other.seen == to.seen);
    let (is_good, is_previous) = (is_like(&good), compared.versions.previous.as_ref().is_some_and(is_like));
    let keeps_content = to.seen.is_known() && to.seen == compared.recorded.seen;
    let mut versions = std::mem::take(&mut compared.versions);
    // A write with no field manager that passes the policy twice looks like an undo to what the source holds.
    let moves_on = is_current && !is_good;
    let has_verdict_to_come = !moves_on && versions.open_trial().is_some_and(|trial| trial.verdict != Verdict::Exempt);
    match &mut versions.trial {
        _ if keeps_content => {}
        // To undo a canary is to say that it has failed.
        Some(trial) if has_verdict_to_come => {
            if trial.verdict != Verdict::Failed {
                (trial.undone, trial.failure) = (true, Some("it was undone".to_owned()));
            }
            (trial.verdict, trial.rolled_back, versions.good) = (Verdict::Failed, true, None);
        }
        _ if is_good || (is_previous && !moves_on) => (versions.trial, versions.good) = (None, None),
        _ => {
            let name = to.pin.clone().unwrap_or_default();
            let unknown = Change { id: name.clone(), seen: name, ..Change::default() };
            let change = if is_current { versions::present(compared) } else { unknown };
            versions::begin_trial(&mut versions, change.into(), good, compared, facts, edit);
            versions.trial.iter_mut().for_each(|trial| trial.taken_from = trial.change.found_in);
        }
    }
    versions.previous.take_if(|_| is_previous && !keeps_content && !moves_on);
    compared.versions = versions;
    compared.diff = match compared.diff {
        diff @ (Diff::Unread | Diff::Blocking) => diff,
        _ if is_current => Diff::NoEffect,
        _ => Diff::Changed,
    };
    compared.recorded = Cow::Owned(Entry { waiting: !is_current, ..Entry::of(to.seen) });
    (compared.pin.version, compared.pin.rewind, compared.versions.pinned) = (to.pin, Some(action), true);
    versions::note_waiting(compared, facts);
}

/// Gives `due` the pins of `existing`, and the stamps of the sources that stay.
pub fn keep(due: &mut Stamps, existing: &Stamps, sources: &[Compared], facts: &Facts) {
    let annotation = existing.annotations.get_key_value(pins::ANNOTATION);
    due.annotations.extend(annotation.map(|(name, text)| (name.clone(), text.clone())));
    for compared in sources.iter().filter(|compared| compared.pin.stays && compared.pin.version.is_some()) {
        let stamp = stamp_of(existing, compared, facts);
        if stamp.is_some() || !due.annotations.contains_key(COMBINED) {
            set_stamp(due, compared, facts, stamp);
        }
    }
}

/// The pins of a template that changes anyway. Without an edit only a change moves a pin, so that a
/// rollback finds the revision before.
pub fn due(sources: &[Compared], is_edited: bool) -> Pins {
    let pin = |compared: &Compared| {
        let Pinned { is_wanted, version, present, stays, .. } = &compared.pin;
        let version = match compared.diff {
            // The pods wait for the source, and would never get it on an old copy.
            Diff::Blocking if compared.pin.rewind.is_none() && !compared.versions.is_rejected() => &None,
            _ if *stays => version,
            _ if !is_wanted => &None,
            Diff::Unread => version,
            _ if version.is_some() && !is_edited && !compared.has_changed() => version,
            _ => present,
        };
        Some((compared.source.clone(), version.clone()?))
    };
    Pins(sources.iter().filter_map(pin).collect())
}

fn has_arrived(compared: &Compared, facts: &Facts) -> bool {
    let is_starting = || facts.submission.stored.as_ref().is_some_and(|stored| stored.ready_since().is_none());
    let lacks_its_pin = compared.pin.is_wanted && compared.pin.version.is_none();
    lacks_its_pin && compared.diff == Diff::NoEffect && compared.recorded.awaited.is_some() && is_starting()
}

fn against_its_pin(compared: &Compared) -> Diff {
    if compared.pin.present.is_none() {
        return compared.diff;
    }
    match (compared.diff, &compared.pin.version) {
        _ if compared.pin.has_arrived => Diff::Changed,
        (diff, None) | (diff @ (Diff::Unchanged | Diff::Blocking), _) => diff,
        (Diff::Undone, _) => Diff::NoEffect,
        (_, version) if *version == compared.pin.present => Diff::NoEffect,
        // The record cannot tell whether a key that counts has changed, and the pods would never get it.
        (Diff::New, _) => Diff::Changed,
        (Diff::NoEffect, _) if compared.recorded.awaited.is_some() => Diff::Changed,
        (Diff::Incomparable, _) if compared.snapshot().is_some_and(|now| now.remade.is_none()) => Diff::Changed,
        (diff, _) => diff,
    }
}

/// Where a source's stamp is among these, which may have been combined to fit.
fn place_of<'a>(stamps: &Stamps, compared: &'a Compared, facts: &Facts) -> Option<(Style, &'a str)> {
    if stamps.annotations.contains_key(COMBINED) {
        return Some((Style::Combined, COMBINED));
    }
    Some((facts.intent.style(facts.settings), compared.stamp.as_deref()?))
}

fn stamp_of(stamps: &Stamps, compared: &Compared, facts: &Facts) -> Option<String> {
    let (style, name) = place_of(stamps, compared, facts)?;
    stamps.of_style(style).get(name).cloned()
}

fn set_stamp(stamps: &mut Stamps, compared: &Compared, facts: &Facts, value: Option<String>) {
    if let Some((style, name)) = place_of(stamps, compared, facts) {
        stamps.of_style_mut(style).remove(name);
        stamps.of_style_mut(style).extend(value.map(|value| (name.to_owned(), value)));
    }
}
