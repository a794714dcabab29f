//! A ConfigMap or Secret, parsed. Nothing here prints, and no error quotes the input.

use std::{borrow::Cow, collections::BTreeMap};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;

use crate::{
    LookupError,
    json::{Fields, Text},
    source::SourceKind,
    uses::Selection,
};

pub struct Content<'a> {
    pub resource_version: Option<String>,
    pub annotations: Fields<'a>,
    /// `data` and `binaryData` together, decoded, in the byte order of their keys.
    pub entries: BTreeMap<Text<'a>, Entry<'a>>,
}

pub struct Entry<'a> {
    pub bytes: Cow<'a, [u8]>,
    /// Whether it came from a ConfigMap's `binaryData`.
    pub is_binary: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Object<'a> {
    #[serde(borrow)]
    metadata: Option<Metadata<'a>>,
    #[serde(borrow)]
    data: Option<BTreeMap<Text<'a>, Option<Text<'a>>>>,
    #[serde(borrow)]
    binary_data: Option<BTreeMap<Text<'a>, Option<Text<'a>>>>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata<'a> {
    resource_version: Option<String>,
    #[serde(borrow)]
    annotations: Option<Fields<'a>>,
}

impl<'a> Content<'a> {
    pub fn parse(json: &'a [u8], kind: SourceKind) -> Result<Self, LookupError> {
        let json = str::from_utf8(json).map_err(|_| LookupError::Malformed)?;
        let object: Object = serde_json::from_str(json).map_err(|_| LookupError::Malformed)?;
        let mut entries = BTreeMap::new();
        for (values, is_binary) in [(object.data, false), (object.binary_data, true)] {
            for (key, text) in values.into_iter().flatten() {
                let bytes = match text.unwrap_or_default().0 {
                    text if is_binary || kind == SourceKind::Secret => {
                        STANDARD.decode(text.as_bytes()).map_err(|_| LookupError::Malformed)?.into()
                    }
                    Cow::Borrowed(text) => text.as_bytes().into(),
                    Cow::Owned(text) => text.into_bytes().into(),
                };
                entries.insert(key, Entry { bytes, is_binary });
            }
        }
        let metadata = object.metadata.unwrap_or_default();
        Ok(Self {
            resource_version: metadata.resource_version.filter(|version| !version.is_empty()),
            annotations: metadata.annotations.unwrap_or_default(),
            entries,
        })
    }

    pub fn selected<'s>(&'s self, selection: &'s Selection) -> impl Iterator<Item = (&'s str, &'s Entry<'a>)> {
        self.entries.iter().map(|(key, entry)| (key.as_str(), entry)).filter(|(key, _)| selection.includes(key))
    }
}
