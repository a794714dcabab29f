//! Which keys of a source count.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// The keys that pods can see.
#[derive(Clone, Debug, PartialEq)]
pub enum Selection {
    Whole,
    Keys(BTreeSet<String>),
}

impl Selection {
    pub fn includes(&self, key: &str) -> bool {
        match self {
            Self::Whole => true,
            Self::Keys(keys) => keys.contains(key),
        }
    }
}

/// What annotations leave of a selection.
#[derive(Clone, Debug, Default, Deserialize, PartialEq, Serialize)]
pub struct KeyFilter {
    /// From `restamp/keys`. If empty, all keys pass.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub only: BTreeSet<String>,
    /// From `restamp/ignore-keys`.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub except: BTreeSet<String>,
}

pub static NO_FILTER: KeyFilter = KeyFilter { only: BTreeSet::new(), except: BTreeSet::new() };

impl KeyFilter {
    /// What the source itself leaves out, which is the same for all of its readers.
    pub fn without_only(&self) -> Self {
        Self { only: BTreeSet::new(), except: self.except.clone() }
    }

    pub fn passes(&self, key: &str) -> bool {
        (self.only.is_empty() || self.only.contains(key)) && !self.except.contains(key)
    }
}

/// The keys in a list as people type it. `None` if an item is no valid key.
pub fn key_list(text: &str) -> Option<BTreeSet<String>> {
    let is_key = |key: &str| key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte));
    list_items(text).map(|key| is_key(key).then(|| key.to_owned())).collect()
}

/// The items of an annotation's list, which commas or white space separate.
pub fn list_items(text: &str) -> impl Iterator<Item = &str> {
    text.split(|character: char| character == ',' || character.is_whitespace()).filter(|item| !item.is_empty())
}
