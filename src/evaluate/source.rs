//! What a decision says of each source.

use std::{collections::BTreeSet, fmt};

use serde::Serialize;

use super::what_if::CountedKeys;
use crate::{
    decide::{Compared, Decision, Diff, Facts},
    model::{keys::Selection, source::SourceId},
    read::Observed,
    track::TrackReason,
    workload::Use,
};

/// What the policy makes of one source.
#[derive(Clone, Debug)]
pub struct SourceEvaluation {
    /// The source.
    pub source: SourceId,
    /// Whether its changes count.
    pub tracked: bool,
    /// Whether the pod template refers to it.
    pub used: bool,
    /// Why it counts, or does not.
    pub why: String,
    /// The keys that count, or for an untracked source those that the pods see; `None` for all.
    pub keys: Option<BTreeSet<String>>,
    /// Whether pods cannot start without it.
    pub required: bool,
    /// How it compares with what the pods have.
    pub state: SourceState,
    /// What a touch would do about that.
    pub effect: SourceEffect,
    /// The name of its stamp.
    pub stamp: Option<String>,
}

/// What a touch does about a source.
#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum SourceEffect {
    /// It has changed, and the workload rolls.
    Rolls,
    /// It has changed or is missing, and the workload waits.
    Waits,
    /// There is nothing to compare it with, so it is recorded with no restart.
    Recorded,
    /// It differs in a way that is no change, such as a creation under `onSourceCreated: ignore`.
    NoChange,
    /// A what-if changes only keys that do not count.
    NoKeyCounts,
    /// The pods have what counts of it.
    Unchanged,
    /// It was not read.
    Unknown,
    /// It is ignored, or nothing tracks it.
    Untracked,
}

/// A source against what the pods have of it.
#[derive(Clone, Copy, Debug, Eq, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum SourceState {
    /// They have what it holds.
    Current,
    /// They do not.
    Changed,
    /// It is not on record yet.
    New,
    /// It does not exist, or lacks a required key.
    Missing,
    /// Its own annotations or labels, or an exception, leave it out.
    Ignored,
    /// It was not read.
    Unreadable,
    /// The pods use it, and nothing tracks it.
    Untracked,
}

impl fmt::Display for SourceState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.pad(&format!("{self:?}").to_lowercase())
    }
}

/// The sources that the workload tracks or uses, in the order of their names.
pub fn all(facts: &Facts, decision: &Decision, no_key_counts: &[SourceId]) -> Vec<SourceEvaluation> {
    let tracking = &facts.tracking;
    let tracked = decision.sources.iter().map(|compared| {
        let effect = effect(compared, decision, no_key_counts.contains(compared.source));
        of_tracked(compared, effect, facts)
    });
    let untracked = tracking.uses.iter().filter(|(source, _)| !tracking.sources.contains_key(source));
    let mut sources =
        Vec::from_iter(tracked.chain(untracked.map(|(source, usage)| of_untracked(source, usage, facts))));
    sources.sort_by(|one, other| one.source.cmp(&other.source));
    sources
}

fn effect(compared: &Compared, decision: &Decision, no_key_counts: bool) -> SourceEffect {
    match compared.diff {
        _ if compared.is_ignored() => SourceEffect::Untracked,
        Diff::Changed | Diff::Undone if decision.rolls => SourceEffect::Rolls,
        Diff::Changed | Diff::Undone | Diff::Behind | Diff::Blocking => SourceEffect::Waits,
        Diff::Unread if compared.recorded.waiting => SourceEffect::Waits,
        _ if no_key_counts => SourceEffect::NoKeyCounts,
        Diff::Unread => SourceEffect::Unknown,
        Diff::New | Diff::Incomparable => SourceEffect::Recorded,
        Diff::NoEffect | Diff::DeletionIgnored => SourceEffect::NoChange,
        Diff::Unchanged | Diff::Skipped => SourceEffect::Unchanged,
    }
}

fn of_tracked(compared: &Compared, effect: SourceEffect, facts: &Facts) -> SourceEvaluation {
    let Compared { source, tracked, recorded, .. } = compared;
    let state = match compared.diff {
        _ if compared.is_ignored() => SourceState::Ignored,
        _ if compared.has_changed() || compared.diff == Diff::Behind => SourceState::Changed,
        Diff::Unread if recorded.waiting => SourceState::Changed,
        Diff::Unread => SourceState::Unreadable,
        Diff::Blocking => SourceState::Missing,
        _ if matches!(compared.observed, Observed::Missing) => SourceState::Missing,
        Diff::New => SourceState::New,
        _ => SourceState::Current,
    };
    let opts_out = compared.is_ignored() && ![TrackReason::Searched, TrackReason::Excepted].contains(&tracked.reason);
    let why = if opts_out { "its own annotations or labels leave it out" } else { reason_text(tracked.reason) };
    let fingerprint = compared.fingerprint().or(recorded.seen.fingerprint());
    SourceEvaluation {
        source: (*source).clone(),
        tracked: !compared.is_ignored(),
        used: tracked.usage.exists(),
        why: why.to_owned(),
        keys: CountedKeys::of(tracked, fingerprint, facts.settings).listed(),
        required: tracked.usage.is_required(),
        state,
        effect,
        stamp: compared.stamp.clone(),
    }
}

fn of_untracked(source: &SourceId, usage: &Use, facts: &Facts) -> SourceEvaluation {
    let why = match facts.tracking.is_on {
        true if facts.tracking.except.contains(source) => reason_text(TrackReason::Excepted),
        true => "no annotation asks for it",
        false => "the workload is not tracked",
    };
    SourceEvaluation {
        source: source.clone(),
        tracked: false,
        used: usage.exists(),
        why: why.to_owned(),
        keys: if let Selection::Keys(keys) = &usage.selection { Some(keys.clone()) } else { None },
        required: usage.is_required(),
        state: SourceState::Untracked,
        effect: SourceEffect::Untracked,
        stamp: None,
    }
}

fn reason_text(reason: TrackReason) -> &'static str {
    match reason {
        TrackReason::Used => "the pods use it",
        TrackReason::Searched => "the pods use it, and it counts while it carries reloader.stakater.com/match",
        TrackReason::Named => "an annotation names it",
        TrackReason::Matched | TrackReason::Unlisted => "a pattern matches it",
        TrackReason::Excepted => "an exclusion list names it",
        TrackReason::Frozen => "it stays tracked while an annotation or setting is invalid",
    }
}
