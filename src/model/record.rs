//! The record: what restamp remembers of a workload, in an annotation on the workload itself.
//!
//! Every later release must read what this one writes. `docs/architecture/record.md` defines the format.

mod entries;
mod format_1;
mod pending;
mod queries;
mod versions;

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
};

use serde::{Deserialize, Serialize};

pub(crate) use self::{
    entries::{Entry, Mount, Rotation, Seen},
    versions::token,
};
pub use self::{
    pending::{PendingRestart, Wait},
    versions::{Change, Doubt, Halt, Rejection, Trial, Verdict, Version, Versions, Waiting},
};
use super::{
    fingerprint::{Fingerprint, sha256_hex, short},
    is_default,
    json::if_understood,
    pattern::Pattern,
    reason::Blocker,
    source::{SourceId, SourceKind},
    stamps::{self, StampNames},
};

/// The annotation that holds the record.
pub const ANNOTATION: &str = "restamp/record";

/// The label that holds the record's summary while the annotations have no room even for that.
pub const SUMMARY_LABEL: &str = "restamp/summary";

const FORMAT: u32 = 2;

/// A workload's record.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    v: Format,
    /// Boxed, since a map takes room for eleven values at once, and the watcher keeps thousands of records.
    #[serde(default, deserialize_with = "entries::understood", skip_serializing_if = "BTreeMap::is_empty")]
    sources: BTreeMap<SourceId, Box<Entry>>,
    #[serde(default, deserialize_with = "if_understood", skip_serializing_if = "BTreeMap::is_empty")]
    classes: BTreeMap<SourceId, Box<Entry>>,
    /// Each pattern, and whether a match that is not among the sources is new to the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) patterns: BTreeMap<String, bool>,
    /// Objects with no stamp whose writes matter: the settings, the digest key, a missing prerequisite.
    #[serde(default, deserialize_with = "if_understood", skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) depends_on: BTreeSet<SourceId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) stamps: StampNames,
    /// How often a change has rolled the workload.
    #[serde(default, skip_serializing_if = "is_default")]
    pub rolls: u64,
    /// Pods started while there were too many sources to enter them all.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) incomplete: bool,
    /// Whether the workload is no longer tracked.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub opted_out: bool,
    /// Stands for all entries while there is no room for them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) summary: Option<String>,
    /// What waits, if the workload is paced or the watcher has noted it.
    #[serde(default, deserialize_with = "if_understood", skip_serializing_if = "Option::is_none")]
    pub wait: Option<Wait>,
    /// The facts about the versions of each source that is paced or pinned, or whose change waits.
    #[serde(default, deserialize_with = "if_understood", skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<SourceId, Box<Versions>>,
    /// The restart that is left to the command.
    #[serde(rename = "owed", default, deserialize_with = "if_understood", skip_serializing_if = "Option::is_none")]
    pub pending_restart: Option<PendingRestart>,
    /// The command evicts its pods, so they show whether a change is good although it is `OnDelete`.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub evicts: bool,
    /// What waits is not paced or held, but waits for the watcher's cooldown to end.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub cooldown: bool,
    /// The sources for which the last rollout added all stamps at once, so that those do not show it.
    #[serde(default, deserialize_with = "if_understood", skip_serializing_if = "Vec::is_empty")]
    pub stamped_for: Vec<SourceId>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Format(u32);

impl Default for Format {
    fn default() -> Self {
        Self(FORMAT)
    }
}

impl Record {
    /// Reads the annotation's value. `None` if it is damaged, or of a format still to come.
    pub fn parse(text: &str) -> Option<Self> {
        let mut record = serde_json::from_str::<Self>(text).ok()?;
        match std::mem::take(&mut record.v).0 {
            1 => record.migrate(text),
            FORMAT => {}
            _ => return None,
        }
        // A record edited while the policy was down must not make other fields restamp's.
        let StampNames { annotations, env } = &mut record.stamps;
        for (names, is_stamp) in
            [(annotations, stamps::is_annotation_stamp as fn(&str) -> bool), (env, stamps::is_variable_stamp)]
        {
            names.retain(|name| is_stamp(name));
        }
        Some(record)
    }

    /// Completes a record of format 1, which was parsed from `text` as if it had format 2.
    fn migrate(&mut self, text: &str) {
        let is_local = |source: &SourceId| {
            let fingerprint = self.sources.get(source).and_then(|entry| entry.seen.fingerprint());
            fingerprint.is_some_and(|fingerprint| !fingerprint.is_plain_digest())
        };
        let format_1::Migrated { versions, is_paced, has_order, evicts, cooldown } = format_1::read(text, is_local);
        (self.versions, self.evicts, self.cooldown) = (versions, evicts, cooldown);
        if let Some(wait) = &mut self.wait {
            wait.paced = is_paced || wait.reason == Blocker::Paced;
            wait.order = wait.order.or(has_order.then_some(0));
        }
    }

    /// The ConfigMaps and Secrets whose writes call for a touch.
    pub fn watched_sources(&self) -> impl Iterator<Item = &SourceId> {
        self.sources.keys().chain(&self.depends_on)
    }

    /// The Secret of `secretDigestKey`, if a fingerprint is made with it.
    pub fn digest_key(&self) -> Option<&SourceId> {
        let mut fingerprints = self.entries().filter_map(|(_, entry)| entry.seen.fingerprint());
        // Any other Secret there is a missing one, in the workload's own namespace.
        let secrets = self.depends_on.iter().filter(|source| source.kind() == SourceKind::Secret);
        let key = secrets.max_by_key(|source| source.namespace().is_some());
        key.filter(|_| fingerprints.any(Fingerprint::needs_the_shared_key))
    }

    /// The SecretProviderClasses whose pods' reports call for a touch.
    pub fn watched_classes(&self) -> impl Iterator<Item = &SourceId> {
        self.classes.keys()
    }

    /// The [patterns](crate::pattern::Pattern) whose matches call for a touch too.
    pub fn watched_patterns(&self) -> impl Iterator<Item = &str> {
        self.patterns.keys().map(String::as_str)
    }

    /// The sources that count.
    pub fn tracked_sources(&self) -> impl Iterator<Item = &SourceId> {
        self.entries().filter(|(_, entry)| entry.seen != Seen::Skipped).map(|(source, _)| source)
    }

    /// The sources whose change has not rolled yet.
    pub fn waiting_sources(&self) -> impl Iterator<Item = &SourceId> {
        self.entries().filter(|(_, entry)| entry.waiting).map(|(source, _)| source)
    }

    /// The sources that the pods have seen otherwise than by an earlier record.
    pub fn changed_since(&self, earlier: &Self) -> Vec<SourceId> {
        let has_changed = |(source, now): &(&SourceId, &Entry)| match earlier.entry(source) {
            Some(then) => (then.waiting && !now.waiting) || then.seen.differs_from(&now.seen),
            None => earlier.has_looked_for(source) && Seen::Missing.differs_from(&now.seen),
        };
        self.entries().filter(has_changed).map(|(source, _)| source.clone()).collect()
    }

    /// The names of restamp's stamps. A summary has no names, so there their form must do.
    pub(crate) fn stamp_names(&self, by_form: impl FnOnce() -> StampNames) -> StampNames {
        let mut names = if self.summary.is_some() { by_form() } else { self.stamps.clone() };
        names.annotations.extend(stamps::names::ALWAYS_OWNED.map(String::from));
        names
    }

    pub(crate) fn entry(&self, source: &SourceId) -> Option<&Entry> {
        if source.is_class() { self.classes.get(source) } else { self.sources.get(source) }.map(Box::as_ref)
    }

    pub(crate) fn entries(&self) -> impl Iterator<Item = (&SourceId, &Entry)> {
        self.sources.iter().chain(&self.classes).map(|(source, entry)| (source, entry.as_ref()))
    }

    pub(crate) fn enter(&mut self, source: SourceId, entry: Entry) {
        if source.is_class() { &mut self.classes } else { &mut self.sources }.insert(source, Box::new(entry));
    }

    fn has_looked_for(&self, source: &SourceId) -> bool {
        let complete = self.patterns.iter().filter(|(_, is_complete)| **is_complete);
        complete.filter_map(|(text, _)| text.parse::<Pattern>().ok()).any(|pattern| pattern.matches(source))
    }

    /// The least that can still tell whether anything changed.
    pub(crate) fn summarised(&self) -> Self {
        let summary = match &self.summary {
            Some(summary) => summary.clone(),
            None if self.incomplete || self.waiting_sources().next().is_some() => "waiting".to_owned(),
            None => summary_of(self.entries().filter_map(|(source, entry)| Some((source, entry.seen.fingerprint()?)))),
        };
        Self::of_summary(summary)
    }

    /// What is left after an opt-out: only what it takes to remove the stamps later.
    pub(crate) fn opted_out(stamps: StampNames, rolls: u64) -> Self {
        Self { stamps, rolls, opted_out: true, ..Self::default() }
    }

    pub(crate) fn of_summary(summary: String) -> Self {
        Self { summary: Some(summary), ..Self::default() }
    }

    pub(crate) fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

/// A hash of the fingerprints of ConfigMaps and Secrets, which come in the order of their names.
pub(crate) fn summary_of<'a>(sources: impl Iterator<Item = (&'a SourceId, &'a Fingerprint)>) -> String {
    let sources = sources.filter(|(source, _)| !source.is_class());
    short(sha256_hex(
        sources.flat_map(|(source, fingerprint)| [source.as_str(), fingerprint.digest(), fingerprint.layout()]),
    ))
}
