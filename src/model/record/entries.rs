//! What the record says of each source.

use std::{collections::BTreeMap, ops::Not};

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use crate::model::{fingerprint::Fingerprint, is_default, limits::MAX_UNSHARED_ROTATIONS, source::SourceId};

#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct Entry {
    pub seen: Seen,
    #[serde(default, skip_serializing_if = "Not::not")]
    pub waiting: bool,
    /// No container of the present template can read the source until it, or a key of it, arrives.
    /// This is the time of its last write so far, or empty.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub awaited: Option<String>,
    /// It joined while an exception could not be understood, and may be what that meant.
    #[serde(rename = "doubted", default, skip_serializing_if = "Not::not")]
    pub may_be_excepted: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rotation: Option<Rotation>,
}

/// What a source was when the pods were last known to match it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Seen {
    Present(Fingerprint),
    Missing,
    /// Ignored, or not matched by Reloader's search or the selector, for now.
    Skipped,
    #[default]
    Unread,
}

/// What older pods may still report of a SecretProviderClass without that being a change.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rotation {
    /// The digests that came before the one that was seen.
    pub past: Vec<String>,
    /// When the newest report was created that may still have one of them.
    pub up_to: String,
    /// Whose each report is that a pod of the same name may take over. A stored record may lack it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mounts: Option<Vec<Mount>>,
    /// The digest that was seen is not one that was rotated to: new pods started on it instead.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub remounted: bool,
    /// How many rotations have found pods on versions of their own, since pods last agreed.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unshared: u8,
}

/// The pod that a report belongs to.
#[derive(Clone, Debug, Deserialize, Eq, Ord, PartialEq, PartialOrd, Serialize)]
pub struct Mount {
    pub report: String,
    pub pod: String,
    /// The report's generation when this pod started.
    pub first: u64,
    /// Its generation when it was last read.
    pub last: u64,
    /// The pod took the report over after the digest was seen.
    #[serde(default, skip_serializing_if = "Not::not")]
    pub newer: bool,
}

impl Rotation {
    /// Whether each pod gets a version of its own, so that rolling for a new one would never end.
    pub fn is_per_pod(&self) -> bool {
        self.unshared >= MAX_UNSHARED_ROTATIONS
    }
}

impl Entry {
    pub fn of(seen: Seen) -> Self {
        Self { seen, ..Self::default() }
    }
}

impl Seen {
    pub fn fingerprint(&self) -> Option<&Fingerprint> {
        if let Self::Present(fingerprint) = self { Some(fingerprint) } else { None }
    }

    /// As [`Change::seen`](super::Change::seen), if it is known.
    pub fn name(&self) -> Option<String> {
        self.fingerprint().map(Fingerprint::id).or((*self == Self::Missing).then(|| Fingerprint::MISSING.to_owned()))
    }

    /// Whether it says anything about what the pods have.
    pub fn is_known(&self) -> bool {
        matches!(self, Self::Present(_) | Self::Missing)
    }

    /// Whether they are known to be of different content.
    pub fn differs_from(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Present(one), Self::Present(other)) => one.agrees_with(other) == Some(false),
            _ => self.is_known() && other.is_known() && self != other,
        }
    }
}

/// The entries of ConfigMaps and Secrets. A damaged one counts as unread, and the others keep their fingerprints.
pub fn understood<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<SourceId, Box<Entry>>, D::Error> {
    let entry = |(name, raw): (String, Box<RawValue>)| {
        let source = name.parse::<SourceId>().ok().filter(|source| !source.is_class())?;
        Some((source, serde_json::from_str(raw.get()).unwrap_or_default()))
    };
    Ok(BTreeMap::deserialize(deserializer)?.into_iter().filter_map(entry).collect())
}
