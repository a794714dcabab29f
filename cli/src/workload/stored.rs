//! A whole workload, as the API server has it.

use std::{
    collections::BTreeMap,
    sync::{Arc, LazyLock},
};

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    Client,
    api::{ApiResource, ListParams, ObjectMeta},
    core::Selector,
};
use restamp_policy::{
    record::{self, Record},
    workload::{Progress, TemplateParts},
};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{WorkloadId, WorkloadObject, health::Health, status::WaitCause, text};
use crate::cluster::{error::RequestError, request::Collection};

const PAGE_SIZE: u32 = 500;

#[cfg(test)]
thread_local! {
    /// How often a command has looked at a workload. Tests count that, and not time.
    static LOOKS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
}

pub(crate) struct Stored {
    pub id: WorkloadId,
    pub object: Value,
    /// A record that cannot be read counts as empty, since it still shows tracking.
    pub record: Option<Record>,
}

impl Stored {
    pub fn of(resource: &Arc<ApiResource>, object: Value) -> Self {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]).to_owned());
        let record = object["metadata"]["annotations"][record::ANNOTATION].as_str();
        let record = record.map(|text| Record::parse(text).unwrap_or_default());
        Self { id: WorkloadId { resource: resource.clone(), namespace, name }, object, record }
    }

    /// A workload that is being deleted is not found.
    pub async fn read(client: &Client, id: &WorkloadId) -> Result<Self, RequestError> {
        let params = ListParams::default().fields(&format!("metadata.name={}", id.name));
        Self::list(client, &id.resource, Some(&id.namespace), params).await?.pop().ok_or(RequestError::NotFound)
    }

    /// The workloads of a kind in a namespace or in all, but for those that are being deleted.
    pub async fn list(
        client: &Client,
        resource: &Arc<ApiResource>,
        namespace: Option<&str>,
        params: ListParams,
    ) -> Result<Vec<Self>, RequestError> {
        let keep = |mut object: Value| {
            if !object["metadata"].is_object() || !object["metadata"]["deletionTimestamp"].is_null() {
                return None;
            }
            (object["apiVersion"], object["kind"]) =
                (resource.api_version.clone().into(), resource.kind.clone().into());
            // The bulk of most objects.
            let writes = object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut);
            for write in writes.into_iter().flatten().filter_map(Value::as_object_mut) {
                write.remove("fieldsV1");
            }
            Some(Self::of(resource, object))
        };
        Collection { client, resource, namespace }.list(params.limit(PAGE_SIZE), keep).await
    }

    /// The same with the record that a touch has left, or would leave.
    pub fn with_record(&self, record: Option<Record>) -> Self {
        Self { id: self.id.clone(), object: self.object.clone(), record }
    }

    /// Its record, unless that is only what an opt-out leaves.
    pub fn live_record(&self) -> Option<&Record> {
        #[cfg(test)]
        Self::count_looks(1);
        self.record.as_ref().filter(|record| !record.opted_out)
    }

    /// Its live record, or an empty one.
    pub fn changes(&self) -> &Record {
        static EMPTY: LazyLock<Record> = LazyLock::new(Record::default);
        self.live_record().unwrap_or(&EMPTY)
    }

    /// For a workload that is known to wait: what its record says of the cause.
    pub fn waits_for(&self) -> WaitCause {
        WaitCause::of_record(self.changes()).unwrap_or(WaitCause::Unexplained)
    }

    pub fn health(&self) -> Health {
        Health::of(&self.id, &self.without_template())
    }

    pub fn tracked_sources(&self) -> Vec<String> {
        self.live_record().into_iter().flat_map(Record::tracked_sources).map(ToString::to_string).collect()
    }

    pub fn has_pending_restart(&self) -> bool {
        self.live_record().is_some_and(|record| record.pending_restart.is_some())
    }

    pub fn is_job(&self) -> bool {
        self.id.is("batch", "Job")
    }

    pub fn uid(&self) -> &str {
        text(&self.object["metadata"]["uid"])
    }

    pub fn resource_version(&self) -> &str {
        text(&self.object["metadata"]["resourceVersion"])
    }

    pub fn spec(&self) -> &Value {
        &self.object["spec"]
    }

    /// Whether its controller has seen its last change. Argo writes that generation as a string.
    pub fn is_observed(&self) -> bool {
        let observed = &self.object["status"]["observedGeneration"];
        observed.as_u64().or_else(|| text(observed).parse().ok()) >= self.object["metadata"]["generation"].as_u64()
    }

    pub fn without_template(&self) -> WorkloadObject {
        WorkloadObject::deserialize(&self.object).unwrap_or_default()
    }

    pub fn template(&self) -> &Value {
        self.object.pointer(self.id.kind().template_pointer()).unwrap_or(&Value::Null)
    }

    /// restamp's stamps in its template, by name.
    pub fn stamps(&self) -> BTreeMap<String, String> {
        self.parts_of(self.template()).stamps
    }

    /// Takes apart one of its templates, present or past.
    pub fn parts_of(&self, template: &Value) -> TemplateParts {
        TemplateParts::of(template, self.template(), self.record.as_ref().unwrap_or(&Record::default()))
    }

    pub fn progress(&self) -> Progress {
        self.id.kind().progress(&self.object)
    }

    /// Picks out its pods and revisions, and maybe those of others. A DeploymentConfig's is a plain map.
    pub fn selector(&self) -> Option<ListParams> {
        let spellings = [self.spec()["selector"].clone(), json!({"matchLabels": self.spec()["selector"]})];
        let parse = |spelling: Value| Selector::try_from(LabelSelector::deserialize(spelling).ok()?).ok();
        let selector = spellings.into_iter().filter_map(parse).find(|selector| !selector.selects_all())?;
        Some(ListParams::default().labels_from(&selector))
    }

    pub fn owns(&self, object: &ObjectMeta) -> bool {
        object.owner_references.iter().flatten().any(|owner| owner.uid == self.uid())
    }
}

#[cfg(test)]
impl Stored {
    pub fn count_looks(count: usize) {
        LOOKS.set(LOOKS.get() + count);
    }

    pub fn looks() -> usize {
        LOOKS.get()
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case::labels(json!({"matchLabels": {"app": "web"}}), Some("app=web"))]
    #[case::expressions(json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}), Some("app"))]
    #[case::plain_map(json!({"app": "web"}), Some("app=web"))]
    #[case::empty(json!({}), None)]
    #[case::absent(Value::Null, None)]
    fn pods_are_found_by_the_selector(#[case] spelling: Value, #[case] expected: Option<&str>) {
        let workload =
            Stored::of(&Arc::new(ApiResource::erase::<Deployment>(&())), json!({"spec": {"selector": spelling}}));
        assert_eq!(workload.selector().and_then(|params| params.label_selector).as_deref(), expected);
    }
}
