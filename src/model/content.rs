//! A ConfigMap or Secret, parsed. Nothing here prints, and no error quotes the input.

use std::collections::BTreeMap;

use k8s_openapi::{
    ByteString,
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};

use super::{
    errors::LookupError,
    keys::{KeyFilter, Selection},
    source::SourceKind,
};

/// What restamp reads of a ConfigMap or Secret.
#[derive(Clone)]
pub struct Content {
    pub(crate) metadata: Metadata,
    pub(crate) is_immutable: bool,
    /// Empty for a ConfigMap.
    pub(crate) secret_type: String,
    /// `data` and `binaryData` together, decoded, in the byte order of their keys.
    pub(crate) entries: BTreeMap<String, Datum>,
}

#[derive(Clone)]
pub struct Datum {
    pub bytes: Vec<u8>,
    /// Whether it came from a ConfigMap's `binaryData`.
    pub is_binary: bool,
}

#[derive(Clone)]
pub struct Metadata(ObjectMeta);

/// When a source was written, as the API server spells times. Such texts sort as the times do.
#[derive(Clone, Debug, Default)]
pub struct Writes {
    pub created: String,
    /// The last write of each field manager. Empty unless all of them are known.
    pub times: Vec<String>,
}

impl Writes {
    pub fn last(&self) -> &str {
        self.times.iter().max().map_or("", String::as_str)
    }
}

impl Metadata {
    pub fn resource_version(&self) -> Option<&str> {
        self.0.resource_version.as_deref().filter(|version| !version.is_empty())
    }

    pub fn uid(&self) -> String {
        self.0.uid.clone().unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        self.0.annotations.as_ref()?.get(key).cloned()
    }

    pub fn label(&self, key: &str) -> Option<String> {
        self.0.labels.as_ref()?.get(key).cloned()
    }

    pub fn writes(&self) -> Writes {
        let text = |time: &Option<Time>| time.as_ref().map(|Time(time)| time.to_string());
        let times: Option<_> = self.0.managed_fields.iter().flatten().map(|manager| text(&manager.time)).collect();
        Writes { created: text(&self.0.creation_timestamp).unwrap_or_default(), times: times.unwrap_or_default() }
    }
}

impl From<ConfigMap> for Content {
    fn from(ConfigMap { metadata, immutable, data, binary_data }: ConfigMap) -> Self {
        let texts = data.into_iter().flatten().map(|(key, text)| (key, Datum { bytes: text.into(), is_binary: false }));
        Self {
            metadata: Metadata(metadata),
            is_immutable: immutable == Some(true),
            secret_type: String::new(),
            entries: texts.chain(decoded(binary_data, true)).collect(),
        }
    }
}

impl From<Secret> for Content {
    fn from(Secret { metadata, immutable, type_, data, .. }: Secret) -> Self {
        Self {
            metadata: Metadata(metadata),
            is_immutable: immutable == Some(true),
            secret_type: type_.unwrap_or_default(),
            entries: decoded(data, false).collect(),
        }
    }
}

fn decoded(data: Option<BTreeMap<String, ByteString>>, is_binary: bool) -> impl Iterator<Item = (String, Datum)> {
    data.into_iter().flatten().map(move |(key, ByteString(bytes))| (key, Datum { bytes, is_binary }))
}

impl Content {
    /// From the object as the API server returns it.
    pub fn parse(json: &[u8], kind: SourceKind) -> Result<Self, LookupError> {
        let content = match kind {
            SourceKind::ConfigMap => serde_json::from_slice::<ConfigMap>(json).map(Self::from),
            SourceKind::Secret => serde_json::from_slice::<Secret>(json).map(Self::from),
        };
        content.map_err(|_| LookupError::Malformed)
    }

    pub(crate) fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// Whether there are keys that would count, and the filter's `except` leaves out each of them.
    pub(crate) fn has_only_ignored(&self, selection: &Selection, filter: &KeyFilter) -> bool {
        let keys: Vec<&str> = match selection {
            _ if filter.except.is_empty() => return false,
            Selection::Whole => self.entries.keys().map(String::as_str).collect(),
            Selection::Keys(keys) => keys.iter().map(String::as_str).collect(),
        };
        let mut chosen = keys.into_iter().filter(|key| filter.only.is_empty() || filter.only.contains(*key)).peekable();
        chosen.peek().is_some() && chosen.all(|key| filter.except.contains(key))
    }

    pub(crate) fn selected<'s>(
        &'s self,
        selection: &'s Selection,
        filter: &'s KeyFilter,
    ) -> impl Iterator<Item = (&'s str, &'s Datum)> {
        let entries = self.entries.iter().map(|(key, datum)| (key.as_str(), datum));
        entries.filter(|(key, _)| selection.includes(key) && filter.passes(key))
    }
}
