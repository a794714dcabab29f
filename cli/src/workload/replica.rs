//! Tells whether sources in two namespaces hold the same, where their fingerprints cannot. The hashes stay in memory.

use std::collections::{BTreeMap, BTreeSet};

use kube::{Client, api::ObjectMeta};
use restamp_policy::{record::Change, source::SourceId};
use serde::Deserialize;

use super::copies::{last_write_of_content, resource};
use crate::cluster::{error::RequestError, hash, request::Collection};

/// A hash of each value of a source.
#[derive(Default)]
pub(crate) struct Replica {
    pub resource_version: Option<u64>,
    /// The field manager that last wrote its content.
    pub writer: Option<String>,
    values: BTreeMap<String, u64>,
}

/// As [`Change::id`] and [`Change::seen`], but equal in every namespace.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Names {
    pub whole: u64,
    pub part: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Source {
    metadata: ObjectMeta,
    data: BTreeMap<String, String>,
    binary_data: BTreeMap<String, String>,
}

impl Replica {
    /// A source that does not exist has no values.
    pub async fn read(client: Client, namespace: String, source: SourceId) -> Result<Self, RequestError> {
        let source = match Collection::namespaced(&client, &resource(&source), &namespace).find(source.name()).await {
            Err(RequestError::NotFound) => Source::default(),
            found => found?,
        };
        Ok(Self {
            writer: last_write_of_content(&source.metadata).and_then(|write| write.manager.clone()),
            resource_version: source.metadata.resource_version.and_then(|text| text.parse().ok()),
            values: source.data.into_iter().chain(source.binary_data).map(|(key, value)| (key, hash(&value))).collect(),
        })
    }

    /// Empty if the earlier one does not exist.
    pub fn keys_changed_since(&self, earlier: &Self) -> Vec<String> {
        let keys = BTreeSet::from_iter(self.values.keys().chain(earlier.values.keys()));
        let has_changed = |key: &&String| self.values.get(*key) != earlier.values.get(*key);
        keys.into_iter().filter(|_| earlier.resource_version.is_some()).filter(has_changed).cloned().collect()
    }

    /// For a change that the source holds.
    pub fn names(&self, change: &Change) -> Names {
        let part = self.values.iter().filter(|(key, _)| change.keys.as_ref().is_none_or(|keys| keys.contains(*key)));
        Names { whole: hash(&self.values), part: hash(&Vec::from_iter(part)) }
    }
}
