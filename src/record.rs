//! The record: what restamp remembers of a workload, in an annotation on the workload itself.
//!
//! Every later release must read what this one writes; `docs/record.md` defines the format.

use std::{
    collections::{BTreeMap, BTreeSet},
    ops::Not,
};

use serde::{Deserialize, Serialize};

use crate::{source::SourceId, stamps};

/// The annotation that holds the record.
pub const ANNOTATION: &str = "restamp/record";

const VERSION: u32 = 1;

/// A workload's record.
#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Record {
    v: u32,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) sources: BTreeMap<SourceId, Entry>,
    /// Each pattern, and whether a match that is not among the sources is new to the pods.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) patterns: BTreeMap<String, bool>,
    /// The settings ConfigMap and the digest key: no stamps, but a write to them matters.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(crate) depends_on: BTreeSet<SourceId>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) stamps: StampNames,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) rolls: u64,
    /// Pods started while there were too many sources to enter them all.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) incomplete: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub(crate) opted_out: bool,
}

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct Entry {
    pub seen: Seen,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub waiting: bool,
}

/// What a source was when the pods were last known to match it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Seen {
    Present(Fingerprint),
    Missing,
    /// Ignored, or not matched by Reloader's search, for now.
    Skipped,
    #[default]
    Unread,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub(crate) struct Fingerprint {
    /// The method that made it.
    pub by: String,
    /// A hash of the choice of keys, unless the whole source counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keys: Option<String>,
    pub digest: String,
    /// Tells apart contents that have the same digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub layout: Option<String>,
}

/// Names of template annotations and of container variables.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub(crate) struct StampNames {
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub annotations: BTreeSet<String>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub env: BTreeSet<String>,
}

impl Default for Record {
    fn default() -> Self {
        Self {
            v: VERSION,
            sources: BTreeMap::new(),
            patterns: BTreeMap::new(),
            depends_on: BTreeSet::new(),
            stamps: StampNames::default(),
            rolls: 0,
            incomplete: false,
            opted_out: false,
        }
    }
}

impl Record {
    /// Reads the annotation's value. `None` if it is damaged, or of a format still to come.
    pub fn parse(text: &str) -> Option<Self> {
        let mut record = serde_json::from_str::<Self>(text).ok().filter(|record| record.v == VERSION)?;
        // A record edited while the policy was down must not make other fields restamp's.
        record.stamps.annotations.retain(|name| stamps::is_annotation_stamp(name));
        record.stamps.env.retain(|name| stamps::is_variable_stamp(name));
        Some(record)
    }

    /// The objects whose writes call for a touch.
    pub fn watched_sources(&self) -> impl Iterator<Item = &SourceId> {
        self.sources.keys().chain(&self.depends_on)
    }

    /// The [patterns](crate::pattern::Pattern) whose matches call for a touch too.
    pub fn watched_patterns(&self) -> impl Iterator<Item = &str> {
        self.patterns.keys().map(String::as_str)
    }

    /// How often a change has rolled the workload.
    pub fn rolls(&self) -> u64 {
        self.rolls
    }

    /// What is left after an opt-out: only what it takes to remove the stamps later.
    pub(crate) fn opted_out(stamps: StampNames, rolls: u64) -> Self {
        Self { stamps, rolls, opted_out: true, ..Self::default() }
    }

    pub(crate) fn to_text(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
