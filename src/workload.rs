//! Workloads: finding the metadata and pod template in an object, and putting them back.

mod kinds;
mod rollout;

use std::borrow::Cow;

pub use kinds::BUILT_IN;
pub(crate) use kinds::{WorkloadKind, template_path};
use serde_json::{
    Value,
    value::{RawValue, to_raw_value},
};

use crate::{
    json::{Fields, Json, Text},
    record,
    template::{Misshapen, Template},
};

/// The API server refuses an object whose annotations add up to more.
const ANNOTATION_BYTES: usize = 256 * 1024;

static NO_FIELDS: Fields = Fields::new();

pub(crate) struct Workload<'a> {
    object: &'a Json<'a>,
    metadata: &'a Fields<'a>,
    pub annotations: &'a Fields<'a>,
    pub record_text: Option<String>,
    template_path: &'a [String],
}

impl<'a> Workload<'a> {
    pub fn new(object: &'a Json<'a>, template_path: &'a [String]) -> Result<Self, Misshapen> {
        let map = |json: Option<&'a Json<'a>>, name: &'static str| match json.filter(|json| !json.is_null()) {
            None => Ok(&NO_FIELDS),
            Some(Json::Map(fields)) => Ok(fields),
            Some(_) => Err(Misshapen::NotAMap(name)),
        };
        let metadata = map(map(Some(object), "the object")?.get("metadata"), "metadata")?;
        let annotations = map(metadata.get("annotations"), "annotations")?;
        let record_text = annotations.get(record::ANNOTATION).map(Json::text);
        Ok(Self { object, metadata, annotations, record_text, template_path })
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
        let owners = self.metadata.get("ownerReferences").and_then(|owners| owners.to_value().ok()).unwrap_or_default();
        owners.as_array().into_iter().flatten().any(|owner| owner.get("controller") == Some(&Value::Bool(true)))
    }

    /// The pod template's annotations, found without parsing the template.
    pub fn template_annotations(&self) -> Fields<'a> {
        let annotations = self.template_json().and_then(|template| template.find(&["metadata", "annotations"]));
        annotations.map(Json::into_fields).unwrap_or_default()
    }

    pub fn template(&self) -> Result<Template, Misshapen> {
        let json = self.template_json().ok_or_else(|| Misshapen::NoTemplate(self.template_path.join(".")))?;
        Template::new(json.to_value().map_err(|_| Misshapen::Unparsable)?)
    }

    /// Whether the pod templates are the same text, which spares parsing both.
    pub fn has_template_text_of(&self, other: &Self) -> bool {
        self.template_json().zip(other.template_json()).is_some_and(|(own, other)| own.is_same_text(&other))
    }

    /// Whether the annotations stay within Kubernetes' limit with this record among them.
    pub fn has_room_for(&self, record: &str) -> bool {
        let fits = |size: fn(&Json) -> usize| {
            let others = self.annotations.iter().filter(|(key, _)| key.as_str() != record::ANNOTATION);
            let bytes: usize = others.map(|(key, value)| key.as_str().len() + size(value)).sum();
            bytes + record::ANNOTATION.len() + record.len() <= ANNOTATION_BYTES
        };
        fits(|value| value.max_length()) || fits(|value| value.text().len())
    }

    /// The object with these [changes](Template::changes_from) to its template, and this record or none.
    /// `None` if that is the object as it is.
    pub fn rewritten(&self, changes: &[(&str, Option<&Value>)], record: Option<&str>) -> Option<Box<RawValue>> {
        let has_other_record = self.record_text.as_deref() != record;
        let mut object: Json = (has_other_record || !changes.is_empty()).then(|| self.object.clone())?;
        if let (Json::Map(fields), true) = (&mut object, has_other_record) {
            let (mut metadata, mut annotations) = (self.metadata.clone(), self.annotations.clone());
            match record {
                Some(record) => {
                    annotations.insert(Text(record::ANNOTATION.into()), Json::Parsed(Cow::Owned(record.into())))
                }
                None => annotations.remove(record::ANNOTATION),
            };
            metadata.insert(Text("annotations".into()), Json::Map(annotations));
            fields.insert(Text("metadata".into()), Json::Map(metadata));
        }
        if !changes.is_empty() {
            let template = object.find_mut(self.template_path)?;
            let mut fields = template.clone().into_fields();
            for (name, value) in changes.iter().copied() {
                match value {
                    Some(value) => fields.insert(Text(name.into()), Json::Parsed(Cow::Borrowed(value))),
                    None => fields.remove(name),
                };
            }
            *template = Json::Map(fields);
        }
        to_raw_value(&object).ok()
    }

    fn template_json(&self) -> Option<Json<'a>> {
        self.object.find(self.template_path).filter(|template| !template.is_null())
    }

    fn metadata_text(&self, field: &str) -> Option<String> {
        self.metadata.get(field)?.as_string().filter(|text| !text.is_empty())
    }
}
