//! The earlier templates that a workload's controller keeps, as ReplicaSets or ControllerRevisions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::apps::v1::{ControllerRevision, ReplicaSet};
use kube::{
    Client, ResourceExt,
    api::{ApiResource, DynamicObject, ObjectMeta},
};
use restamp_policy::record::{self, Record};
use serde_json::Value;

use super::Stored;
use crate::cluster::{
    error::RequestError,
    request::{self, Collection},
};

pub(crate) struct Revision {
    /// `None` where a controller took an older revision up again, and kept no time for that.
    pub time: Option<Timestamp>,
    pub template: Value,
    /// Controllers copy a workload's annotations to its newest revision.
    pub record: Option<Record>,
}

/// By number. Empty for a kind that keeps no revisions.
pub(crate) async fn list(client: &Client, workload: &Stored) -> Result<BTreeMap<u64, Revision>, RequestError> {
    let Some(params) = workload.selector().filter(|_| !workload.is_job()) else { return Ok(BTreeMap::new()) };
    let namespace = &workload.id.namespace;
    if !matches!(&*workload.id.resource.kind, "Deployment" | "Rollout") {
        let keep = |it: ControllerRevision| workload.owns(&it.metadata).then(|| of_controller_revision(&it));
        return Ok(BTreeMap::from_iter(request::list(client, namespace, params, keep).await?));
    }
    // A typed template would lose the fields of later Kubernetes versions, and hide an edit of one.
    let keep = |it: DynamicObject| workload.owns(&it.metadata).then(|| of_replica_set(&it));
    let all =
        Collection::namespaced(client, &ApiResource::erase::<ReplicaSet>(&()), namespace).list(params, keep).await?;
    Ok(all.into_iter().flatten().collect())
}

pub(crate) fn template_of(revision: &ControllerRevision) -> &Value {
    revision.data.as_ref().map_or(&Value::Null, |data| &data.0["spec"]["template"])
}

/// A template that comes back gets no new object: the old one is given the next number, and that is its only write.
fn of_controller_revision(object: &ControllerRevision) -> (u64, Revision) {
    let writes = object.managed_fields().iter().filter_map(|write| write.time.clone());
    let time = writes.chain(object.creation_timestamp()).map(|time| time.0).max();
    let (template, record) = (template_of(object).clone(), record_of(&object.metadata));
    (object.revision.unsigned_abs(), Revision { time, template, record })
}

/// A ReplicaSet that came back has its earlier numbers in an annotation.
fn of_replica_set(object: &DynamicObject) -> Vec<(u64, Revision)> {
    let annotations = ["deployment.kubernetes.io", "rollout.argoproj.io"]
        .into_iter()
        .flat_map(|group| ["revision-history", "revision"].map(|name| format!("{group}/{name}")));
    let texts = annotations.filter_map(|key| object.annotations().get(&key));
    let numbers = texts.flat_map(|text| text.split(',').flat_map(str::parse));
    let times = [object.creation_timestamp().map(|time| time.0)].into_iter().chain(std::iter::repeat(None));
    let template = &object.data["spec"]["template"];
    numbers
        .zip(times.map(|time| Revision { time, template: template.clone(), record: record_of(&object.metadata) }))
        .collect()
}

fn record_of(metadata: &ObjectMeta) -> Option<Record> {
    Record::parse(metadata.annotations.as_ref()?.get(record::ANNOTATION)?)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_replica_set_that_came_back_stands_for_each_of_its_revisions() {
        let annotations =
            json!({"deployment.kubernetes.io/revision-history": "2", "deployment.kubernetes.io/revision": "4"});
        let object = json!({"metadata": {"annotations": annotations, "creationTimestamp": Timestamp::UNIX_EPOCH}});
        let found = of_replica_set(&serde_json::from_value(object).unwrap());
        let times = Vec::from_iter(found.iter().map(|(number, revision)| (*number, revision.time)));
        assert_eq!(times, [(2, Some(Timestamp::UNIX_EPOCH)), (4, None)]);
    }
}
