//! Pinned sources. Their pods have the version in the template, whatever the source holds or has held.
//!
//! [`compare`] corrects each source's comparison for that, and for a *rewind*: a return to an earlier
//! version in this very request. The roll table then decides as it does for any workload.

use std::borrow::Cow;

use super::{
    Compared, Diff, Facts,
    compared::{Pinned, Rewind},
    pending,
};
use crate::{
    model::{
        fingerprint::Fingerprint,
        instruction::Instruction,
        pins::{self, Pins},
        record::{Entry, Released, Seen, Verdict, pinning::Version},
        settings::Style,
        stamps::{
            StampNames, Stamps,
            names::{COMBINED, ROLL_COUNTER},
        },
    },
    read::Observed,
};

/// What the API server calls the Kubernetes provider of Terraform and OpenTofu. That names no field manager either,
/// and sends the pins that it saw when it planned.
const TERRAFORM: &str = "HashiCorp";

/// Corrects the comparisons, and takes any rewind into `stamps`, which are the template's as stored.
pub fn compare(facts: &Facts, sources: &mut [Compared], stamps: &mut Stamps, owned: &StampNames, is_edited: bool) {
    let Facts { submission, templates, tracking, .. } = facts;
    for compared in sources.iter_mut().filter(|compared| tracking.pins.concerns(compared.source)) {
        let is_token = compared.snapshot().is_some_and(|snapshot| snapshot.is_token);
        compared.pin.is_wanted = tracking.pins.wanted.contains(compared.source) && !compared.is_ignored() && !is_token;
        compared.pin.version = tracking.pins.stored.version(compared.source).map(String::from);
        compared.pin.has_arrived = has_arrived(compared, facts);
        compared.diff = against_its_pin(compared);
    }
    let revision = is_undo(facts, is_edited).then(|| templates.requested.stamps(owned));
    let is_all_pinned = sources.iter().all(|compared| compared.is_ignored() || compared.pin.is_wanted);
    let mut pins = tracking.pins.stored.clone();
    for compared in sources.iter_mut().filter(|it| tracking.pins.concerns(it.source) && !it.is_ignored()) {
        let last_seen = compared.recorded.seen.fingerprint().map(Fingerprint::id);
        if let Some((cause, to)) = rewind_of(compared, facts, revision.as_ref(), stamps) {
            // An old combined stamp would take up pods that have the old content of the other sources.
            if is_all_pinned || !stamps.annotations.contains_key(COMBINED) {
                set_stamp(stamps, compared, facts, to.stamp.clone());
            }
            pins.0.insert(compared.source.clone(), to.pin.clone());
            pins.write(stamps);
            rewind(compared, cause, to);
        }
        hold(compared, facts, last_seen, owned, is_edited);
    }
    // The counter keeps a revision from being taken up whose pods may have read an unpinned source since.
    if let Some(revision) = revision.filter(|_| is_all_pinned || !submission.may_return_to_old_pods()) {
        stamps.annotations.remove(ROLL_COUNTER);
        stamps.annotations.extend(revision.annotations.into_iter().filter(|(name, _)| name == ROLL_COUNTER));
    }
}

/// Gives `due` the pins of `existing`, and the stamps of the sources that stay.
pub fn keep(due: &mut Stamps, existing: &Stamps, sources: &[Compared], facts: &Facts) {
    let annotation = existing.annotations.get_key_value(pins::ANNOTATION);
    due.annotations.extend(annotation.map(|(name, text)| (name.clone(), text.clone())));
    for compared in sources.iter().filter(|compared| compared.pin.stays) {
        if let Some(stamp) = stamp_of(existing, compared, facts) {
            set_stamp(due, compared, facts, Some(stamp));
        }
    }
}

/// The pins of a template that changes anyway. Without an edit only a change moves a pin, so that a
/// rollback finds the revision before.
pub fn due(sources: &[Compared], is_edited: bool) -> Pins {
    let pin = |compared: &Compared| {
        let Pinned { is_wanted, version, stays, .. } = &compared.pin;
        let version = match compared.diff {
            _ if *stays => version.as_ref(),
            _ if !is_wanted => None,
            Diff::Unread => version.as_ref(),
            // The pods wait for the source, and would never get it on an old copy.
            Diff::Blocking => None,
            _ if version.is_some() && !is_edited && !compared.has_changed() => version.as_ref(),
            _ => compared.snapshot()?.version.as_ref(),
        };
        Some((compared.source.clone(), version?.clone()))
    };
    Pins(sources.iter().filter_map(pin).collect())
}

fn has_arrived(compared: &Compared, facts: &Facts) -> bool {
    let is_starting = || facts.submission.stored.as_ref().is_some_and(|stored| stored.ready_since().is_none());
    let lacks_its_pin = compared.pin.is_wanted && compared.pin.version.is_none();
    lacks_its_pin && compared.diff == Diff::NoEffect && compared.recorded.awaited.is_some() && is_starting()
}

fn against_its_pin(compared: &Compared) -> Diff {
    let Some(now) = compared.snapshot().filter(|now| now.version.is_some()) else { return compared.diff };
    match (compared.diff, &compared.pin.version) {
        _ if compared.pin.has_arrived => Diff::Changed,
        (diff, None) | (diff @ (Diff::Unchanged | Diff::Blocking), _) => diff,
        (Diff::Undone, _) => Diff::NoEffect,
        (_, version) if *version == now.version => Diff::NoEffect,
        // The record cannot tell whether a key that counts has changed, and the pods would never get it.
        (Diff::New, _) => Diff::Changed,
        (Diff::NoEffect, _) if compared.recorded.awaited.is_some() => Diff::Changed,
        (Diff::Incomparable, _) if now.remade.is_none() => Diff::Changed,
        (diff, _) => diff,
    }
}

/// `kubectl rollout undo` sends a revision's template, and no field manager, unlike what applies manifests.
fn is_undo(Facts { submission, tracking, .. }: &Facts, is_edited: bool) -> bool {
    let pins = &tracking.pins;
    let is_of_a_revision = pins.requested != pins.stored || (is_edited && submission.carried_record.is_some());
    submission.has_no_manager
        && submission.stored.is_some()
        && !pins.requested.is_empty()
        && is_of_a_revision
        && !submission.requested.is_written_by(TERRAFORM, pins::ANNOTATION)
}

fn rewind_of(
    compared: &Compared,
    facts: &Facts,
    revision: Option<&Stamps>,
    stamps: &Stamps,
) -> Option<(Rewind, Version)> {
    let (Facts { submission, intent, settings, tracking, .. }, source) = (facts, compared.source);
    let record = submission.baseline();
    if let Some(revision) = revision {
        let (pin, stamp) = (tracking.pins.requested.version(source)?, stamp_of(revision, compared, facts));
        // Revisions may differ only in keys that the pods do not see.
        let is_as_recorded = compared.pin.version.as_deref() == Some(pin)
            || (stamp.is_some() && stamp == stamp_of(stamps, compared, facts) && compared.pin.version.is_some());
        let seen = if is_as_recorded { compared.recorded.seen.clone() } else { Seen::Unread };
        return Some((Rewind::Revision, Version { pin: pin.to_owned(), stamp, seen }));
    }
    let has_failed = |released: &Released| match submission.instruction() {
        Some(Instruction::Judge { at, verdict, .. }) if released.change.source == *source && released.at <= *at => {
            released.verdict != Verdict::Failed
                && pending::judged(released, *verdict, released.at == *at, false) == Verdict::Failed
        }
        _ => false,
    };
    let runs_the_source = !compared.has_changed() && !record.pinning.behind.contains_key(source);
    let cause = if intent.is_paced(settings) && record.released.iter().any(has_failed) {
        Rewind::Failure
    } else {
        (submission.undone_source() == Some(source) && runs_the_source).then_some(Rewind::Instruction)?
    };
    Some((cause, record.pinning.previous.get(source).filter(|_| compared.pin.is_wanted)?.clone()))
}

fn rewind(compared: &mut Compared, cause: Rewind, to: Version) {
    let is_current = compared.snapshot().is_some_and(|now| {
        let recorded = to.seen.fingerprint();
        now.version.as_ref() == Some(&to.pin) || recorded.and_then(|it| it.agrees_with(&now.fingerprint)) == Some(true)
    });
    compared.diff = match compared.diff {
        diff @ (Diff::Unread | Diff::Blocking) => diff,
        _ if is_current => Diff::NoEffect,
        _ => Diff::Changed,
    };
    compared.recorded = Cow::Owned(Entry { waiting: !is_current, ..Entry::of(to.seen) });
    (compared.pin.version, compared.pin.rewind, compared.pin.stays) = (Some(to.pin), Some(cause), true);
}

/// Keeps a source from content that a person has undone, and an edit from content that is halted.
fn hold(compared: &mut Compared, facts: &Facts, last_seen: Option<String>, owned: &StampNames, is_edited: bool) {
    let (submission, source) = (facts.submission, compared.source);
    let is_forced = matches!(submission.instruction(), Some(Instruction::Now { .. } | Instruction::NoRestart));
    if compared.pin.version.is_none() || submission.stored.is_none() || is_forced {
        return;
    }
    let is_undone = matches!(compared.pin.rewind, Some(Rewind::Instruction | Rewind::Revision))
        || submission.undone_source() == Some(source);
    let behind = submission.baseline().pinning.behind.get(source);
    let ends_undo = || is_edited && !facts.templates.drops_only_defaults(owned);
    let seen = match compared.diff {
        Diff::Changed => pending::content_name(compared.fingerprint()),
        // What it will hold is not known, so all stays as it is.
        Diff::Unread | Diff::Blocking if compared.recorded.waiting => {
            compared.pin.behind = behind.cloned().or(last_seen.filter(|_| is_undone));
            compared
                .pin
                .behind
                .take_if(|_| ends_undo() && !is_undone && !matches!(compared.observed, Observed::Unreadable(_)));
            return;
        }
        _ => return,
    };
    let is_halted = compared.pin.is_wanted && is_halted(compared, &seen, facts);
    if is_undone || (behind == Some(&seen) && (!ends_undo() || is_halted)) {
        (compared.diff, compared.pin.behind) = (Diff::Behind, Some(seen));
    }
    compared.pin.stays |= compared.diff == Diff::Behind || (is_halted && is_edited);
}

/// An edit may change which keys count, and with that the name of the content, but not that of the whole source.
fn is_halted(compared: &Compared, seen: &str, facts: &Facts) -> bool {
    let (record, source) = (facts.submission.baseline(), compared.source);
    let whole = compared.snapshot().map(|now| now.whole.as_ref().unwrap_or(&now.fingerprint).id());
    let has_halt = record.pacing.waiting.get(source).is_some_and(|details| details.halt.is_some());
    let waiting = record.wait.iter().filter(|_| has_halt).flat_map(|wait| &wait.changes);
    let failed = record.released.iter().filter(|it| it.verdict == Verdict::Failed).map(|it| &it.change);
    waiting.chain(failed).any(|it| it.source == *source && (it.seen == seen || Some(&it.id) == whole.as_ref()))
}

/// Where a source's stamp is among these, which may have been combined to fit.
fn place_of<'a>(stamps: &Stamps, compared: &'a Compared, facts: &Facts) -> Option<(Style, &'a str)> {
    if stamps.annotations.contains_key(COMBINED) {
        return Some((Style::Combined, COMBINED));
    }
    Some((facts.intent.style(facts.settings), compared.stamp.as_deref()?))
}

pub fn stamp_of(stamps: &Stamps, compared: &Compared, facts: &Facts) -> Option<String> {
    let (style, name) = place_of(stamps, compared, facts)?;
    stamps.of_style(style).get(name).cloned()
}

fn set_stamp(stamps: &mut Stamps, compared: &Compared, facts: &Facts, value: Option<String>) {
    if let Some((style, name)) = place_of(stamps, compared, facts) {
        stamps.of_style_mut(style).remove(name);
        stamps.of_style_mut(style).extend(value.map(|value| (name.to_owned(), value)));
    }
}
