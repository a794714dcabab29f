//! What the record says of pinned sources. The pins themselves are in the pod template.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::Seen;
use crate::model::{is_default, pins::Pins, source::SourceId};

/// The record's `pinning`.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub struct Pinning {
    /// The sources that are to be pinned. The template follows with its next rollout.
    #[serde(skip_serializing_if = "BTreeSet::is_empty")]
    pub sources: BTreeSet<SourceId>,
    /// What a rollback returns to.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub(crate) previous: BTreeMap<SourceId, Version>,
    /// The sources that an undo has left behind, each with the name of the content that was undone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub behind: BTreeMap<SourceId, String>,
}

/// One version of a source, as a template had it.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
#[serde(default)]
pub(crate) struct Version {
    pub pin: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub seen: Seen,
}

impl Pinning {
    /// The versions that a rollback returns to.
    pub fn previous(&self) -> Pins {
        Pins(self.previous.iter().map(|(source, version)| (source.clone(), version.pin.clone())).collect())
    }
}
