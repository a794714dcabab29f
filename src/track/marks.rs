//! What a source's own metadata says about tracking it.

use std::collections::BTreeSet;

use super::{
    Reason,
    annotations::{BOOLEAN, boolean},
    native, reloader,
};
use crate::model::{
    content::Metadata,
    keys::key_list,
    settings::{Dialect, Settings},
    source::SourceId,
    warning::Warning,
};

pub struct Marks {
    pub stays_out: bool,
    pub ignored_keys: BTreeSet<String>,
    /// With any of these, it is unclear whether the source, or all of it, counts.
    pub garbled: Vec<Warning>,
}

impl Marks {
    pub fn of(source: &SourceId, reason: Reason, metadata: &Metadata, settings: &Settings) -> Self {
        let mut garbled = Vec::new();
        // What cannot be understood leaves the source in, so that its fingerprint is not lost.
        let mut is = |key: &'static str, parse: fn(&str) -> Option<bool>, when_garbled: bool| {
            metadata.annotation(key).is_some_and(|text| {
                parse(text.trim()).unwrap_or_else(|| {
                    garbled.push(Warning::GarbledOnSource(source.clone(), key, BOOLEAN));
                    when_garbled
                })
            })
        };
        let stays_out = is(native::IGNORE, boolean, false)
            || (settings.dialects.contains(&Dialect::Reloader) && is(reloader::IGNORE, reloader::go_boolean, false))
            || (reason == Reason::Searched && !is(reloader::MATCH, reloader::go_boolean, true))
            || !settings.source_selector.matches(|key| metadata.label(key));
        let ignored_keys =
            key_list(&metadata.annotation(native::IGNORE_KEYS).unwrap_or_default()).unwrap_or_else(|| {
                garbled.push(Warning::GarbledOnSource(source.clone(), native::IGNORE_KEYS, "a list of keys"));
                BTreeSet::new()
            });
        Self { stays_out, ignored_keys, garbled }
    }
}
