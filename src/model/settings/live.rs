//! `settingsFrom`: settings that override the static ones from a ConfigMap, read on each request.

use serde_json::Value;

use super::{Settings, SettingsError, as_map};
use crate::model::content::Content;

/// The key that holds all settings as one YAML map.
const SINGLE_KEY: &str = "config";

/// Far more than any settings need; it bounds the parser's time on each request.
const MAX_BYTES: usize = 16 * 1024;

/// Aliases multiply. With these few, the parsed value stays within a few megabytes.
const MAX_ALIASES: usize = 6;

/// These decide what the policy may read, and show of a Secret. Permission to edit a ConfigMap must not reach them.
const STATIC_ONLY: [&str; 7] =
    ["sourceKinds", "sharedNamespaces", "workloads", "secretDigest", "secretDigestKey", "settingsFrom", "pinning"];

impl Settings {
    /// These settings under the overrides in a ConfigMap.
    pub(crate) fn overridden_by(&self, config_map: &Content) -> Result<Self, SettingsError> {
        let mut settings = self.clone();
        for (name, value) in as_map(&overrides(config_map)?)? {
            if STATIC_ONLY.contains(&name.as_str()) {
                return Err(SettingsError(format!("{name} can be set only in the policy itself")));
            }
            settings.set(name, if name == "hold" { yaml_1_1_boolean(value) } else { value })?;
        }
        Ok(settings)
    }
}

fn overrides(content: &Content) -> Result<Value, SettingsError> {
    let entries = &content.entries;
    if entries.values().map(|entry| entry.bytes.len()).sum::<usize>() > MAX_BYTES {
        return Err(SettingsError(format!("it holds more than {MAX_BYTES} bytes")));
    }
    match entries.get(SINGLE_KEY) {
        Some(_) if entries.len() > 1 => {
            Err(SettingsError(format!("it has the key {SINGLE_KEY} beside others; use one layout")))
        }
        Some(entry) => yaml(SINGLE_KEY, &entry.bytes),
        None => entries.iter().map(|(key, entry)| Ok((key, yaml(key, &entry.bytes)?))).collect(),
    }
}

fn yaml(key: &str, bytes: &[u8]) -> Result<Value, SettingsError> {
    let invalid = |cause: String| SettingsError(format!("key {key} is not valid YAML: {cause}"));
    let text = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    if alias_count(text) > MAX_ALIASES {
        return Err(SettingsError(format!("key {key} has more than {MAX_ALIASES} YAML aliases")));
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
fn yaml_1_1_boolean(value: &Value) -> &Value {
    match value.as_str().map(str::to_ascii_lowercase).as_deref() {
        Some("true" | "yes" | "y" | "on") => &Value::Bool(true),
        Some("false" | "no" | "n" | "off") => &Value::Bool(false),
        _ => value,
    }
}
