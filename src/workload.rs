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

use serde_json::Value;

use self::template::check_map;
pub use self::{
    health::{PodCounts, Progress},
    parts::{TemplateParts, stamps_in},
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
    json::{Fields, ValueExt},
    limits::ANNOTATION_BYTES,
    record,
};

/// One version of a workload.
pub(crate) struct Workload<'a> {
    pub object: &'a Value,
    pub annotations: &'a Fields,
    pub record_text: Option<String>,
    pub template_pointer: String,
    /// `null` if there is none.
    template: &'a Value,
}

impl<'a> Workload<'a> {
    pub fn new(object: &'a Value, kind: &Kind) -> Result<Self, InvalidWorkload> {
        check_map(object, "the object")?;
        check_map(object.at(&["metadata"]), "metadata")?;
        let annotations = check_map(object.at(&["metadata", "annotations"]), "annotations")?;
        Ok(Self {
            object,
            annotations,
            record_text: annotations.get(record::ANNOTATION).map(|record| record.text().into()),
            template_pointer: kind.template_pointer().to_owned(),
            template: object.pointer(kind.template_pointer()).unwrap_or(&Value::Null),
        })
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
        self.object.at(&["metadata", "ownerReferences"]).items().iter().any(|owner| owner.at(&["controller"]) == true)
    }

    /// Whether `managedFields` says that this manager last wrote a field of this name. In a request, that counts too.
    pub fn is_written_by(&self, manager: &str, field: &str) -> bool {
        let entries = self.object.at(&["metadata", "managedFields"]).items();
        let mut its_own = entries.iter().filter(|entry| entry.text_at(&["manager"]) == Some(manager));
        its_own.any(|entry| entry.text().contains(field))
    }

    pub fn summary_label(&self) -> Option<String> {
        self.object.text_at(&["metadata", "labels", record::SUMMARY_LABEL]).map(String::from)
    }

    /// An Argo Rollout's `spec.restartAt`.
    pub fn restart_at(&self) -> Option<String> {
        self.object.text_at(&["spec", "restartAt"]).map(String::from)
    }

    /// Since when all its pods are of the present template and ready, if they are. Empty if the
    /// status does not say.
    pub fn ready_since(&self) -> Option<String> {
        let pods = self.pod_counts();
        let ready = pods.ready.min(pods.updated);
        let conditions = self.object.at(&["status", "conditions"]).items();
        let mut completions = conditions.iter().filter(|condition| condition.at(&["type"]) == "Progressing");
        let time = completions.find_map(|condition| condition.text_at(&["lastUpdateTime"])).unwrap_or_default();
        (ready > 0 && ready >= pods.scheduled.unwrap_or(pods.total)).then(|| time.to_owned())
    }

    pub fn pod_counts(&self) -> PodCounts {
        PodCounts::of(self.object.at(&["status"]))
    }

    /// Whether it has no pods and is to have none, as when it is scaled to zero or selects no node.
    pub fn has_no_pods(&self) -> bool {
        let count = |path: [&str; 2]| self.object.at(&path).as_u64();
        let wanted = count(["spec", "replicas"]).or_else(|| {
            // A DaemonSet's status says so, once its controller has seen the present spec.
            let is_observed = count(["status", "observedGeneration"])? >= count(["metadata", "generation"])?;
            count(["status", "desiredNumberScheduled"]).filter(|_| is_observed)
        });
        wanted == Some(0) && self.pod_counts().total == 0
    }

    /// The pod template's annotations, whatever the shape of the rest.
    pub fn template_annotations(&self) -> &'a Fields {
        self.template.at(&["metadata", "annotations"]).fields()
    }

    pub fn template(&self) -> Result<Template<'a>, InvalidWorkload> {
        if self.template.is_null() {
            return Err(InvalidWorkload::NoTemplate(self.template_pointer.trim_start_matches('/').replace('/', ".")));
        }
        Template::new(self.template)
    }

    /// Whether both have the same pod template, in the same spelling.
    pub fn has_template_of(&self, other: &Self) -> bool {
        !self.template.is_null() && self.template == other.template
    }

    /// Whether the annotations stay within Kubernetes' limit with this record among them.
    pub fn has_room_for(&self, record: &str) -> bool {
        let others = self.annotations.iter().filter(|(key, _)| *key != record::ANNOTATION);
        let bytes: usize = others.map(|(key, value)| key.len() + value.text().len()).sum();
        bytes + record::ANNOTATION.len() + record.len() <= ANNOTATION_BYTES
    }

    fn metadata_text(&self, field: &str) -> Option<String> {
        self.object.text_at(&["metadata", field]).map(String::from)
    }
}
