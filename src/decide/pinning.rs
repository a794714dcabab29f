//! The record's details of pinned sources: what a rollback returns to, and what an undo has left behind.

use super::{Action, Compared, Decision, Facts, pins, stamper::combined_hash};
use crate::model::{
    fingerprint::Fingerprint,
    record::{
        Released, Verdict,
        pinning::{Pinning, Version},
    },
    source::SourceKind,
    stamps::names::COMBINED,
};

pub fn details(facts: &Facts, decision: &Decision) -> Pinning {
    let mut pinning = Pinning::default();
    for compared in &decision.sources {
        let source = || compared.source.clone();
        pinning.behind.extend(compared.pin.behind.clone().map(|seen| (source(), seen)));
        if compared.pin.is_wanted {
            pinning.sources.insert(source());
            pinning.previous.extend(previous(compared, facts, decision).map(|version| (source(), version)));
        }
    }
    pinning
}

/// The version that the workload last ran well on, before the one that its template is to have.
fn previous(compared: &Compared, facts: &Facts, decision: &Decision) -> Option<Version> {
    let (record, source) = (facts.submission.baseline(), compared.source);
    let so_far = record.pinning.previous.get(source).cloned();
    let details = record.pacing.released.get(source);
    let is_unproven = |released: &Released| match released.verdict {
        _ if released.change.source != *source || details.is_some_and(|details| details.rolled_back) => false,
        Verdict::Pending | Verdict::Failed => true,
        Verdict::Exempt => details.is_some_and(|details| details.failure.is_some()),
        Verdict::Passed => false,
    };
    let moves_on = matches!(decision.action, Action::Stamp | Action::Roll) && compared.has_changed();
    match compared.pin.version.clone() {
        _ if decision.case.is_create => None,
        _ if compared.pin.rewind.is_some() => so_far.filter(|_| !compared.is_rewound(facts)),
        _ if !moves_on || compared.pin.stays || record.released.iter().any(is_unproven) => so_far,
        pin => {
            Some(Version { pin: pin?, stamp: stamp(compared, facts, decision), seen: compared.recorded.seen.clone() })
        }
    }
}

/// The source's stamp so far. The template's may be from before Secrets were keyed, and must stay out of the record.
fn stamp(compared: &Compared, facts: &Facts, decision: &Decision) -> Option<String> {
    let stamps = decision.template.stamps(&decision.owned);
    let is_keyed = |compared: &Compared| compared.recorded.seen.fingerprint().is_some_and(Fingerprint::is_keyed);
    if stamps.annotations.contains_key(COMBINED) && decision.sources.iter().any(is_keyed) {
        let recorded = decision.sources.iter().filter_map(|it| Some((it.source, it.recorded.seen.fingerprint()?)));
        return Some(combined_hash(recorded));
    }
    let in_template = pins::stamp_of(&stamps, compared, facts)?;
    match compared.recorded.seen.fingerprint() {
        Some(recorded) if recorded.is_keyed() => Some(recorded.digest().to_owned()),
        None if compared.source.kind() == SourceKind::Secret => None,
        _ => Some(in_template),
    }
}
