//! Tells whether sources in two namespaces hold the same, where their fingerprints cannot. The hashes stay in memory.

use std::collections::BTreeMap;

use kube::{Client, api::ObjectMeta};
use restamp_policy::{record::Change, source::SourceId};
use serde::Deserialize;

use super::copies::resource;
use crate::cluster::{error::RequestError, hash, request::Collection};

/// A hash of each value of a source.
#[derive(Default)]
pub(crate) struct Replica {
    pub resource_version: Option<u64>,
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
            resource_version: source.metadata.resource_version.and_then(|text| text.parse().ok()),
            values: source.data.into_iter().chain(source.binary_data).map(|(key, value)| (key, hash(&value))).collect(),
        })
    }

    /// For a change that the source holds.
    pub fn names(&self, change: &Change) -> Names {
        let part = self.values.iter().filter(|(key, _)| change.keys.as_ref().is_none_or(|keys| keys.contains(*key)));
        Names { whole: hash(&self.values), part: hash(&Vec::from_iter(part)) }
    }
}
