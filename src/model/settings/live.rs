//! `settingsFrom`: settings that override the static ones from a ConfigMap, read on each request.

use serde_json::{Map, Value};

use super::{Settings, SettingsError};
use crate::model::{content::Content, errors::LookupError};

/// The key that holds all settings as one YAML map.
const SINGLE_KEY: &str = "config";

/// Far more than any settings need; it bounds the parser's time on each request.
const MAX_BYTES: usize = 16 * 1024;

/// Aliases multiply. With these few, the parsed value stays within a few megabytes.
const MAX_ALIASES: usize = 6;

/// These decide what the policy may read, and show of a Secret. Permission to edit a ConfigMap must not reach them.
const STATIC_ONLY: [&str; 7] =
    ["sourceKinds", "sharedNamespaces", "workloads", "secretDigest", "secretDigestKey", "settingsFrom", "pinning"];

#[derive(Debug, thiserror::Error)]
pub enum LiveSettingsError {
    #[error(transparent)]
    Unreadable(#[from] LookupError),
    #[error(transparent)]
    Invalid(#[from] SettingsError),
    #[error("it holds more than {MAX_BYTES} bytes")]
    TooLarge,
    #[error("it has the key {SINGLE_KEY} beside others; use one layout")]
    BothLayouts,
    #[error("{0} can be set only in the policy itself")]
    StaticOnly(String),
    #[error("key {0} has more than {MAX_ALIASES} YAML aliases")]
    TooManyAliases(String),
    #[error("key {key} is not valid YAML: {cause}")]
    Yaml { key: String, cause: String },
}

impl Settings {
    /// These settings under the overrides in a ConfigMap.
    pub(crate) fn overridden_by(&self, config_map: &Content) -> Result<Self, LiveSettingsError> {
        let mut settings = self.clone();
        for (name, value) in overrides(config_map)? {
            if STATIC_ONLY.contains(&name.as_str()) {
                return Err(LiveSettingsError::StaticOnly(name));
            }
            let value = if name == "hold" { yaml_1_1_boolean(value) } else { value };
            settings.set(&name, &value)?;
        }
        Ok(settings)
    }
}

fn overrides(content: &Content) -> Result<Map<String, Value>, LiveSettingsError> {
    let entries = &content.entries;
    if entries.values().map(|entry| entry.bytes.len()).sum::<usize>() > MAX_BYTES {
        return Err(LiveSettingsError::TooLarge);
    }
    match entries.get(SINGLE_KEY) {
        Some(_) if entries.len() > 1 => Err(LiveSettingsError::BothLayouts),
        Some(entry) => match yaml(SINGLE_KEY, &entry.bytes)? {
            Value::Object(values) => Ok(values),
            Value::Null => Ok(Map::new()),
            _ => Err(SettingsError::NotAMap.into()),
        },
        None => entries.iter().map(|(key, entry)| Ok((key.to_string(), yaml(key, &entry.bytes)?))).collect(),
    }
}

fn yaml(key: &str, bytes: &[u8]) -> Result<Value, LiveSettingsError> {
    let invalid = |cause: String| LiveSettingsError::Yaml { key: key.to_owned(), cause };
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if alias_count(text) > MAX_ALIASES {
        return Err(LiveSettingsError::TooManyAliases(key.to_owned()));
    }
    // The crate's own value type refuses a key given twice, which JSON's would let pass.
    let value: yaml_serde::Value = yaml_serde::from_slice(text).map_err(|error| invalid(error.to_string()))?;
    serde_json::to_value(value).map_err(|error| invalid(error.to_string()))
}

/// At least the number of aliases. The parser's own limit is reached only after memory runs out.
fn alias_count(text: &[u8]) -> usize {
    let names_after = |mark: u8| {
        let ends_name = |byte: &u8| !byte.is_ascii_alphanumeric() && !matches!(byte, b'-' | b'_');
        let rests = text.split(move |byte| *byte == mark).skip(1);
        rests.filter_map(move |rest| rest.split(ends_name).next()).filter(|name| !name.is_empty())
    };
    let anchors: Vec<&[u8]> = names_after(b'&').collect();
    names_after(b'*').filter(|name| anchors.contains(name)).count()
}

/// Static settings pass through kubectl, which takes `yes` and `off` for booleans.
fn yaml_1_1_boolean(value: Value) -> Value {
    match value.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "y" | "on") => Value::Bool(true),
        Some("false" | "no" | "n" | "off") => Value::Bool(false),
        _ => value,
    }
}
