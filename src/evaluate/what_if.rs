//! A change that is not made, put in the place of what was read.

use std::collections::BTreeSet;

use crate::{
    decide::Facts,
    model::{
        errors::ReadError,
        fingerprint::Fingerprint,
        keys::{KeyFilter, Selection},
        record::Seen,
        settings::{Basis, Settings},
        source::SourceId,
    },
    read::{Observed, Snapshot},
    track::Tracked,
};

/// A change to take as made, although it is not.
#[derive(Clone, Debug)]
pub struct WhatIf {
    /// The source.
    pub source: SourceId,
    /// The keys that change; `None` for all.
    pub keys: Option<BTreeSet<String>>,
}

/// Alters the facts as the changes would, and gives the sources in which they change no key that counts.
pub fn apply(changes: &[WhatIf], facts: &mut Facts) -> Vec<SourceId> {
    let mut no_key_counts = Vec::new();
    for WhatIf { source, keys } in changes {
        let source = source.clone().seen_from(&facts.submission.namespace);
        add_if_matched(&source, facts);
        let mut all = facts.tracking.sources.iter().zip(&mut facts.observations.sources);
        let Some(((_, tracked), observed)) = all.find(|((known, _), _)| **known == source) else { continue };
        let seen = facts.submission.baseline().entry(&source).map(|entry| &entry.seen);
        let recorded = seen.and_then(Seen::fingerprint);
        let mut snapshot = match &*observed {
            Observed::Present(snapshot) => (**snapshot).clone(),
            Observed::Skipped | Observed::Frozen | Observed::Unreadable(ReadError::OverLimit) => continue,
            _ if seen == Some(&Seen::Skipped) => continue,
            _ => Snapshot::of(recorded.cloned().unwrap_or_else(|| Fingerprint::unknown(facts.settings.fingerprint))),
        };
        // A source's creation is a change whichever keys it has.
        let is_created = matches!(observed, Observed::Missing) || seen == Some(&Seen::Missing);
        let counted = CountedKeys::of(tracked, Some(&snapshot.fingerprint), facts.settings);
        let counts = match keys {
            Some(keys) => keys.iter().any(|key| counted.contains(key)),
            None => !snapshot.ignores_every_key && counted.listed().is_none_or(|keys| !keys.is_empty()),
        };
        if counts || is_created {
            snapshot.fingerprint.alter();
            snapshot.version = None;
            snapshot.remade.iter_mut().for_each(Fingerprint::alter);
            *observed = Observed::Present(Box::new(snapshot));
        } else {
            no_key_counts.push(source);
        }
    }
    no_key_counts
}

/// A pattern also stands for the sources that do not exist yet.
fn add_if_matched(source: &SourceId, facts: &mut Facts) {
    let Facts { tracking, observations, .. } = facts;
    if !tracking.sources.contains_key(source) && !tracking.except.contains(source) && !observations.over_limit {
        tracking.offer(source);
        if let Some(index) = tracking.sources.keys().position(|known| known == source) {
            observations.sources.insert(index, Observed::Missing);
        }
    }
}

/// The keys of a source that count for a workload.
pub struct CountedKeys {
    selection: Selection,
    filter: KeyFilter,
}

impl CountedKeys {
    /// The fingerprint tells which keys the source itself leaves out, also where it cannot be read.
    pub fn of(tracked: &Tracked, fingerprint: Option<&Fingerprint>, settings: &Settings) -> Self {
        if fingerprint.map_or(settings.fingerprint == Basis::ResourceVersion, Fingerprint::is_by_version) {
            return Self { selection: Selection::Whole, filter: KeyFilter::default() };
        }
        let except = fingerprint.map(|fingerprint| fingerprint.filter().except.clone()).unwrap_or_default();
        Self { selection: tracked.selection().clone(), filter: KeyFilter { only: tracked.only.clone(), except } }
    }

    fn contains(&self, key: &str) -> bool {
        self.selection.includes(key) && self.filter.passes(key)
    }

    /// `None` for all that the source does not leave out.
    pub fn listed(&self) -> Option<BTreeSet<String>> {
        let keys = match &self.selection {
            Selection::Keys(keys) => keys,
            Selection::Whole if self.filter.only.is_empty() => return None,
            Selection::Whole => &self.filter.only,
        };
        Some(keys.iter().filter(|key| self.contains(key)).cloned().collect())
    }
}
