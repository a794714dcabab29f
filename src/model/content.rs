//! A ConfigMap or Secret, parsed. Nothing here prints, and no error quotes the input.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, engine::general_purpose::STANDARD};

use super::{
    errors::LookupError,
    json::{Json, Needed},
    keys::{KeyFilter, Selection},
    source::SourceKind,
};

const NEEDED: Needed = Needed { keys: &["metadata", "annotations", "data", "binaryData"], levels: 3 };

pub struct Content<'a> {
    pub metadata: Metadata<'a>,
    pub is_immutable: bool,
    /// Empty for a ConfigMap.
    pub secret_type: Cow<'a, str>,
    /// `data` and `binaryData` together, decoded, in the byte order of their keys.
    pub entries: BTreeMap<Cow<'a, str>, Datum<'a>>,
}

pub struct Datum<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// Whether it came from a ConfigMap's `binaryData`.
    pub is_binary: bool,
}

pub struct Metadata<'a>(Json<'a>);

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

    /// The last write, in Unix seconds.
    pub fn last_second(&self) -> Option<u64> {
        Some(humantime::parse_rfc3339(self.last()).ok()?.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs())
    }
}

impl<'a> Metadata<'a> {
    pub fn resource_version(&self) -> Option<Cow<'a, str>> {
        self.0.get("resourceVersion").as_str().filter(|version| !version.is_empty())
    }

    pub fn uid(&self) -> String {
        self.0.text_at(&["uid"]).unwrap_or_default()
    }

    pub fn annotation(&self, key: &str) -> Option<String> {
        self.0.find(&["annotations", key]).map(|value| value.text())
    }

    pub fn label(&self, key: &str) -> Option<String> {
        self.0.text_at(&["labels", key])
    }

    pub fn writes(&self) -> Writes {
        let managers = self.0.get("managedFields").into_items();
        Writes {
            created: self.0.text_at(&["creationTimestamp"]).unwrap_or_default(),
            times: managers.iter().map(|manager| manager.text_at(&["time"])).collect::<Option<_>>().unwrap_or_default(),
        }
    }
}

impl<'a> Content<'a> {
    pub fn parse(json: &'a [u8], kind: SourceKind) -> Result<Self, LookupError> {
        Json::open_map(json, NEEDED).and_then(|object| Self::of(&object, kind)).ok_or(LookupError::Malformed)
    }

    fn of(object: &Json<'a>, kind: SourceKind) -> Option<Self> {
        let map = |name: &str| Some(object.get(name)).filter(|map| map.is_map() || map.is_null());
        let text = |value: &Json<'a>| if value.is_null() { Some(Cow::default()) } else { value.as_str() };
        let mut entries = BTreeMap::new();
        for (values, is_binary) in [(map("data")?, false), (map("binaryData")?, true)] {
            for (key, value) in values.into_fields().iter() {
                let bytes = match text(value)? {
                    text if is_binary || kind == SourceKind::Secret => STANDARD.decode(text.as_bytes()).ok()?.into(),
                    Cow::Borrowed(text) => text.as_bytes().into(),
                    Cow::Owned(text) => text.into_bytes().into(),
                };
                entries.insert(key.to_owned().into(), Datum { bytes, is_binary });
            }
        }
        Some(Self {
            metadata: Metadata(map("metadata")?),
            is_immutable: object.get("immutable").is_true(),
            secret_type: text(&object.get("type"))?,
            entries,
        })
    }

    pub fn has(&self, key: &str) -> bool {
        self.entries.contains_key(key)
    }

    /// Whether there are keys that would count, and the filter's `except` leaves out each of them.
    pub fn has_only_ignored(&self, selection: &Selection, filter: &KeyFilter) -> bool {
        let keys: Vec<&str> = match selection {
            _ if filter.except.is_empty() => return false,
            Selection::Whole => self.entries.keys().map(Cow::as_ref).collect(),
            Selection::Keys(keys) => keys.iter().map(String::as_str).collect(),
        };
        let mut chosen = keys.into_iter().filter(|key| filter.only.is_empty() || filter.only.contains(*key)).peekable();
        chosen.peek().is_some() && chosen.all(|key| filter.except.contains(key))
    }

    pub fn selected<'s>(
        &'s self,
        selection: &'s Selection,
        filter: &'s KeyFilter,
    ) -> impl Iterator<Item = (&'s str, &'s Datum<'a>)> {
        let entries = self.entries.iter().map(|(key, datum)| (key.as_ref(), datum));
        entries.filter(|(key, _)| selection.includes(key) && filter.passes(key))
    }
}
