//! A workload without its bulk. The pod template becomes a hash as the object is decoded.

use std::{borrow::Cow, collections::BTreeMap};

use kube::{
    Resource,
    api::{ApiResource, ObjectMeta},
    core::DynamicResourceScope,
};
pub(super) use restamp_policy::workload::stamps_in;
use restamp_policy::{
    pins::ANNOTATION as PINS_ANNOTATION,
    record::{self, Record},
};
use serde::Deserialize;
use serde_json::Value;

use crate::cluster::hash;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(from = "Decoded")]
pub(crate) struct WorkloadObject {
    /// Without `managedFields`.
    pub metadata: ObjectMeta,
    /// Without the template.
    pub spec: Value,
    pub status: Value,
    /// `None` for a kind that keeps its template elsewhere.
    pub template_hash: Option<u64>,
    /// The template's pins, as text.
    pub pins: Option<String>,
    /// The template's stamps. `None` as for `template_hash`, and for a CronJob.
    pub stamps: Option<BTreeMap<String, String>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Decoded {
    metadata: ObjectMeta,
    spec: Value,
    status: Value,
}

impl From<Decoded> for WorkloadObject {
    fn from(Decoded { metadata, mut spec, status }: Decoded) -> Self {
        let pins = pins_within(&spec).map(String::from);
        let stamps = spec.get("template").map(stamps_in);
        let template = ["template", "jobTemplate"].into_iter().find_map(|field| spec.as_object_mut()?.remove(field));
        let metadata = ObjectMeta { managed_fields: None, ..metadata };
        Self { metadata, spec, status, template_hash: template.as_ref().map(hash), pins, stamps }
    }
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// Only the policy's settings say where a kind that is not built in keeps its template.
fn pins_within(value: &Value) -> Option<&str> {
    match value {
        Value::Object(fields) => {
            fields.get(PINS_ANNOTATION).and_then(Value::as_str).or_else(|| fields.values().find_map(pins_within))
        }
        Value::Array(items) => items.iter().find_map(pins_within),
        _ => None,
    }
}

impl WorkloadObject {
    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.metadata.annotations.as_ref()?.get(key).map(String::as_str)
    }

    pub fn record_text(&self) -> Option<&str> {
        self.annotation(record::ANNOTATION)
    }

    /// A record that cannot be read counts as empty, since it still shows tracking.
    pub fn record(&self) -> Option<Record> {
        self.record_text().map(|text| Record::parse(text).unwrap_or_default())
    }
}

impl Resource for WorkloadObject {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
