//! Pins: which version of each source the pods of a template get. `docs/architecture/record.md` defines the format.

use std::collections::BTreeMap;

use serde_json::Value;

pub use super::stamps::names::PINS as ANNOTATION;
use super::{
    copy::{ABSENT, copy_of, is_version},
    json::ValueExt,
    source::SourceId,
    stamps::Stamps,
};

/// The version of each pinned source.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Pins(pub(crate) BTreeMap<SourceId, String>);

impl Pins {
    /// Those of a pod template or a Pod.
    pub fn of(template: &Value) -> Self {
        Self::parse(template.text_at(&["metadata", "annotations", ANNOTATION]).unwrap_or_default())
    }

    /// Reads the annotation's value, such as `configmap/app=0123456789abcdef`, and passes over what is no pin.
    pub fn parse(text: &str) -> Self {
        let pin = |item: &str| {
            let (source, version) = item.split_once('=')?;
            let source = source.parse::<SourceId>().ok()?;
            let is_pin = source.namespace().is_none() && !source.is_class() && is_version(version);
            is_pin.then(|| (source, version.to_owned()))
        };
        Self(text.split(',').filter_map(pin).collect())
    }

    /// The version that a source is pinned to.
    pub fn version(&self, source: &SourceId) -> Option<&str> {
        self.0.get(source).map(String::as_str)
    }

    /// Each source with its version.
    pub fn iter(&self) -> impl Iterator<Item = (&SourceId, &str)> {
        self.0.iter().map(|(source, version)| (source, version.as_str()))
    }

    /// The copies that they name.
    pub fn copies(&self) -> impl Iterator<Item = SourceId> {
        self.iter().filter(|(_, version)| *version != ABSENT).filter_map(|(source, version)| copy_of(source, version))
    }

    /// Takes out the pins of these sources, and gives those that had one.
    pub fn take(&mut self, sources: &[SourceId]) -> Vec<SourceId> {
        sources.iter().filter_map(|source| Some(self.0.remove_entry(source)?.0)).collect()
    }

    /// Whether nothing is pinned.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes these the only pins among the stamps.
    pub(crate) fn write(&self, stamps: &mut Stamps) {
        let items = Vec::from_iter(self.iter().map(|(source, version)| [source.as_str(), version].join("=")));
        stamps.annotations.remove(ANNOTATION);
        stamps.annotations.extend((!items.is_empty()).then(|| (ANNOTATION.to_owned(), items.join(","))));
    }
}
