//! Workloads: finding the metadata and pod template in an object, and putting them back.

mod kinds;
mod rollout;

pub use kinds::BUILT_IN;
pub(crate) use kinds::{WorkloadKind, template_path};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::{
    raw::{self, Fields},
    record,
    template::{Misshapen, Template},
};

/// The API server refuses an object whose annotations add up to more.
const ANNOTATION_BYTES: usize = 256 * 1024;

pub(crate) struct Workload<'a> {
    fields: &'a Fields<'a>,
    metadata: Fields<'a>,
    pub annotations: Fields<'a>,
    template_path: &'a [String],
}

impl<'a> Workload<'a> {
    pub fn new(fields: &'a Fields<'a>, template_path: &'a [String]) -> Result<Self, Misshapen> {
        let metadata = raw::fields(fields.get("metadata").copied()).map_err(|_| Misshapen::NotAMap("metadata"))?;
        let annotations =
            raw::fields(metadata.get("annotations").copied()).map_err(|_| Misshapen::NotAMap("annotations"))?;
        Ok(Self { fields, metadata, annotations, template_path })
    }

    pub fn namespace(&self) -> Option<String> {
        self.metadata_text("namespace")
    }

    pub fn is_being_deleted(&self) -> bool {
        self.metadata_text("deletionTimestamp").is_some()
    }

    pub fn has_resource_version(&self) -> bool {
        self.metadata_text("resourceVersion").is_some()
    }

    pub fn has_controlling_owner(&self) -> bool {
        let owners: Option<Vec<Value>> =
            self.metadata.get("ownerReferences").and_then(|owners| serde_json::from_str(owners.get()).ok());
        owners.iter().flatten().any(|owner| owner.get("controller") == Some(&Value::Bool(true)))
    }

    pub fn record_text(&self) -> Option<String> {
        self.annotations.get(record::ANNOTATION).map(|text| raw::text(text))
    }

    /// The pod template's annotations, found without parsing the template.
    pub fn template_annotations(&self) -> Fields<'a> {
        let annotations = self.raw_template().and_then(|template| raw::find(template, &["metadata", "annotations"]));
        raw::fields(annotations).unwrap_or_default()
    }

    pub fn template(&self) -> Result<Template, Misshapen> {
        let raw = self.raw_template().filter(|raw| raw.get() != "null");
        Template::parse(raw.ok_or_else(|| Misshapen::NoTemplate(self.template_path.join(".")))?)
    }

    /// Whether the annotations stay within Kubernetes' limit with this record among them.
    pub fn has_room_for(&self, record: &str) -> bool {
        let fits = |size: fn(&RawValue) -> usize| {
            let others = self.annotations.iter().filter(|(key, _)| *key != record::ANNOTATION);
            let bytes: usize = others.map(|(key, value)| key.len() + size(value)).sum();
            bytes + record::ANNOTATION.len() + record.len() <= ANNOTATION_BYTES
        };
        // Escaped text is never shorter, so it mostly settles the matter without unescaping.
        fits(|value| value.get().len()) || fits(|value| raw::text(value).len())
    }

    /// The object with this template, if one is given, and this record or none.
    /// `None` if that is the object as it is.
    pub fn rewritten(&self, template: Option<&Template>, record: Option<&str>) -> Option<Box<RawValue>> {
        let mut parts: Vec<(&str, Box<RawValue>)> = Vec::new();
        if self.record_text().as_deref() != record {
            parts.push(("metadata", self.metadata_with(record).ok()?));
        }
        if let Some(template) = template {
            let (first, rest) = self.template_path.split_first()?;
            parts.push((first, raw::replaced(self.fields.get(first)?, rest, template.to_raw().ok()?)?));
        }
        if parts.is_empty() {
            return None;
        }
        let mut fields: Fields = self.fields.clone();
        fields.extend(parts.iter().map(|(key, value)| ((*key).to_owned(), value.as_ref())));
        to_raw_value(&fields).ok()
    }

    fn metadata_with(&self, record: Option<&str>) -> serde_json::Result<Box<RawValue>> {
        let record = record.map(to_raw_value).transpose()?;
        let mut annotations: Fields = self.annotations.clone();
        match &record {
            Some(record) => annotations.insert(record::ANNOTATION.to_owned(), record),
            None => annotations.remove(record::ANNOTATION),
        };
        let annotations = to_raw_value(&annotations)?;
        let mut metadata: Fields = self.metadata.clone();
        metadata.insert("annotations".to_owned(), &annotations);
        to_raw_value(&metadata)
    }

    fn raw_template(&self) -> Option<&'a RawValue> {
        let (first, rest) = self.template_path.split_first()?;
        raw::find(self.fields.get(first)?, rest)
    }

    fn metadata_text(&self, field: &str) -> Option<String> {
        let text: String = serde_json::from_str(self.metadata.get(field)?.get()).ok()?;
        (!text.is_empty()).then_some(text)
    }
}
