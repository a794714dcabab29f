//! Workloads: their kinds, and the metadata and pod template in an object.

mod defaults;
mod health;
mod parts;
pub(crate) mod references;
mod spelling;
mod strategy;
mod submission;
mod template;
mod uses;

use std::rc::Rc;

use serde_json::Value;

pub use self::{
    health::{PodCounts, Progress},
    parts::TemplateParts,
    references::named_sources,
};
pub(crate) use self::{
    submission::{Submission, Templates},
    template::Template,
    uses::{MissingInput, Use, Uses},
};
pub use crate::model::kinds::{BUILT_IN, Kind};
use crate::model::{
    errors::InvalidWorkload,
    json::{Fields, Json},
    limits::ANNOTATION_BYTES,
    record,
};

/// One version of a workload.
pub(crate) struct Workload<'a> {
    pub object: &'a Json<'a>,
    metadata: Rc<Fields<'a>>,
    pub annotations: Rc<Fields<'a>>,
    pub record_text: Option<String>,
    pub template_path: Vec<String>,
}

impl<'a> Workload<'a> {
    pub fn new(object: &'a Json<'a>, kind: &Kind) -> Result<Self, InvalidWorkload> {
        let map = |json: Option<&Json<'a>>, name: &'static str| match json.filter(|json| !json.is_null()) {
            None => Ok(Rc::default()),
            Some(Json::Map(fields)) => Ok(Rc::clone(fields)),
            Some(_) => Err(InvalidWorkload::NotAMap(name)),
        };
        let metadata = map(map(Some(object), "the object")?.get("metadata"), "metadata")?;
        let annotations = map(metadata.get("annotations"), "annotations")?;
        let record_text = annotations.get(record::ANNOTATION).map(Json::text);
        Ok(Self { object, metadata, annotations, record_text, template_path: kind.template_path() })
    }

    pub fn namespace(&self) -> Option<String> {
        self.metadata_text("namespace")
    }

    pub fn name(&self) -> Option<String> {
        self.metadata_text("name")
    }

    pub fn is_being_deleted(&self) -> bool {
        self.metadata_text("deletionTimestamp").is_some()
    }

    pub fn has_controlling_owner(&self) -> bool {
        let owners = self.object.value_at(&["metadata", "ownerReferences"]);
        owners.as_array().into_iter().flatten().any(|owner| owner.get("controller") == Some(&Value::Bool(true)))
    }

    /// Whether `managedFields` says that this manager last wrote a field of this name. In a request, that counts too.
    pub fn is_written_by(&self, manager: &str, field: &str) -> bool {
        let entries = self.metadata.get("managedFields").cloned().map(Json::into_items).unwrap_or_default();
        let mut its_own = entries.iter().filter(|entry| entry.text_at(&["manager"]).as_deref() == Some(manager));
        its_own.any(|entry| entry.text().contains(field))
    }

    pub fn summary_label(&self) -> Option<String> {
        self.metadata.get("labels")?.text_at(&[record::SUMMARY_LABEL])
    }

    /// An Argo Rollout's `spec.restartAt`.
    pub fn restart_at(&self) -> Option<String> {
        self.object.text_at(&["spec", "restartAt"])
    }

    /// Since when all its pods are of the present template and ready, if they are. Empty if the
    /// status does not say.
    pub fn ready_since(&self) -> Option<String> {
        let status = self.object.value_at(&["status"]);
        let pods = self.pod_counts();
        let ready = pods.ready.min(pods.updated);
        let conditions = status.get("conditions").and_then(Value::as_array).into_iter().flatten();
        let mut completions =
            conditions.filter(|condition| condition.get("type").is_some_and(|name| name == "Progressing"));
        let time = completions.find_map(|condition| condition.get("lastUpdateTime")?.as_str()).unwrap_or_default();
        (ready > 0 && ready >= pods.scheduled.unwrap_or(pods.total)).then(|| time.to_owned())
    }

    pub fn pod_counts(&self) -> PodCounts {
        let status = self.object.get("status").into_fields();
        PodCounts::from_fields(&|name| status.get(name)?.as_u64())
    }

    /// Whether it has no pods and is to have none, as when it is scaled to zero or selects no node.
    pub fn has_no_pods(&self) -> bool {
        let count = |path: [&str; 2]| self.object.find(&path)?.as_u64();
        let wanted = count(["spec", "replicas"]).or_else(|| {
            // A DaemonSet's status says so, once its controller has seen the present spec.
            let is_observed = count(["status", "observedGeneration"])? >= count(["metadata", "generation"])?;
            count(["status", "desiredNumberScheduled"]).filter(|_| is_observed)
        });
        wanted == Some(0) && self.pod_counts().total == 0
    }

    /// The pod template's annotations, found without parsing the template.
    pub fn template_annotations(&self) -> Rc<Fields<'a>> {
        let annotations = self.template_json().and_then(|template| template.find(&["metadata", "annotations"]));
        annotations.map(Json::into_fields).unwrap_or_default()
    }

    pub fn template(&self) -> Result<Template<'a>, InvalidWorkload> {
        Template::new(self.template_json().ok_or_else(|| InvalidWorkload::NoTemplate(self.template_path.join(".")))?)
    }

    /// Whether the pod templates are the same text, which spares opening both.
    pub fn has_template_text_of(&self, other: &Self) -> bool {
        self.template_json().zip(other.template_json()).is_some_and(|(own, other)| own == other)
    }

    /// Whether the annotations stay within Kubernetes' limit with this record among them.
    pub fn has_room_for(&self, record: &str) -> bool {
        let fits = |size: fn(&Json) -> usize| {
            let others = self.annotations.iter().filter(|(key, _)| *key != record::ANNOTATION);
            let bytes: usize = others.map(|(key, value)| key.len() + size(value)).sum();
            bytes + record::ANNOTATION.len() + record.len() <= ANNOTATION_BYTES
        };
        fits(|value| value.length()) || fits(|value| value.text().len())
    }

    fn template_json(&self) -> Option<Json<'a>> {
        self.object.find(&self.template_path).filter(|template| !template.is_null())
    }

    fn metadata_text(&self, field: &str) -> Option<String> {
        self.metadata.get(field)?.as_string().filter(|text| !text.is_empty())
    }
}
