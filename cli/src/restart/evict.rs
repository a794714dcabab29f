//! `evict`: the stale pods of an `OnDelete` StatefulSet or DaemonSet, one at a time.

mod choice;

use std::collections::BTreeMap;

use jiff::SignedDuration;
use k8s_openapi::api::apps::v1::ControllerRevision;
use kube::{Client, ResourceExt};
use serde_json::Value;

use self::choice::{Age, Candidate, Choice, Readiness, choose};
use super::step::{Next, RestartState, Step};
use crate::{
    cluster::{clock, error::RequestError, request},
    workload::{
        Stored,
        pods::{self, Pod, PodState, REVISION_LABEL},
        revisions::template_of,
    },
};

pub(super) async fn next(client: &Client, workload: &Stored) -> Result<Next, RequestError> {
    if workload.spec()["updateStrategy"]["type"] != "OnDelete" {
        return Ok(Next::Finish("its controller replaces the pods".to_owned()));
    }
    // Or else a replacement could be made from the old template.
    if !workload.is_observed() {
        return Ok(Next::Stay(RestartState::Underway("its controller has not seen the new stamps".to_owned())));
    }
    let no_selector = || RequestError::Other("its spec.selector cannot be parsed".to_owned());
    let age_by_label = |revision: ControllerRevision| {
        let label = revision.labels().get(REVISION_LABEL).cloned().unwrap_or_else(|| revision.name_any());
        workload.owns(&revision.metadata).then(|| (label, age(template_of(&revision), workload)))
    };
    let params = workload.selector().ok_or_else(no_selector)?;
    let ages = BTreeMap::from_iter(request::list(client, &workload.id.namespace, params, age_by_label).await?);
    let mut pods = pods::list(client, workload).await?.ok_or_else(no_selector)?;

    let min_ready = SignedDuration::from_secs(workload.spec()["minReadySeconds"].as_i64().unwrap_or(0));
    let candidate = |pod: &Pod| Candidate {
        name: pod.name.clone(),
        age: pod.revision.as_ref().and_then(|label| ages.get(label)).copied().unwrap_or(Age::Edited),
        readiness: readiness(pod, min_ready),
    };
    let places = places(workload, pods.iter().map(candidate).collect());
    Ok(match choose(&places) {
        Choice::Evict(chosen) => {
            pods.retain(|pod| pod.name == chosen.name);
            Next::Step(Step::Evict(Box::new(pods.pop().ok_or(RequestError::NotFound)?)))
        }
        Choice::Finish => Next::Finish("every pod has the change".to_owned()),
        Choice::Stay(state) => Next::Stay(state),
    })
}

/// How the template that a pod was made from differs from the present one.
fn age(revision: &Value, workload: &Stored) -> Age {
    let [old, new] = [revision, workload.template()].map(|it| workload.parts_of(it));
    match (old.stamps == new.stamps, old.user == new.user) {
        (true, _) => Age::Current,
        (false, true) => Age::Stale,
        (false, false) => Age::Edited,
    }
}

fn readiness(pod: &Pod, min_ready: SignedDuration) -> Readiness {
    match pod.state {
        PodState::Terminating => Readiness::Terminating,
        PodState::Ready { since } => {
            let is_proven =
                min_ready.is_zero() || since.is_some_and(|since| clock::now().duration_since(since) > min_ready);
            if is_proven { Readiness::Ready } else { Readiness::JustReady }
        }
        _ => Readiness::Unready { error: pod.error.clone() },
    }
}

/// A place for each pod that there should be, in the order in which the controller fills them.
fn places(workload: &Stored, mut pods: Vec<Candidate>) -> Vec<Option<Candidate>> {
    if workload.id.resource.kind == "StatefulSet" {
        let first = workload.spec()["ordinals"]["start"].as_u64().unwrap_or(0);
        let ordinals = first..first + workload.spec()["replicas"].as_u64().unwrap_or(1);
        let mut by_name = BTreeMap::from_iter(pods.into_iter().map(|pod| (pod.name.clone(), pod)));
        let places = Vec::from_iter(ordinals.map(|ordinal| by_name.remove(&format!("{}-{ordinal}", workload.id.name))));
        // What is left is being scaled away, which is disruption enough for now. But the controller
        // removes no pod while another is down, and that one may need the change to recover.
        if places.iter().flatten().any(|pod| matches!(pod.readiness, Readiness::Unready { .. })) {
            return places;
        }
        let surplus = by_name.into_values().map(|pod| Some(Candidate { readiness: Readiness::Terminating, ..pod }));
        return places.into_iter().chain(surplus).collect();
    }
    pods.sort_by(|left, right| left.name.cmp(&right.name));
    let desired = workload.object["status"]["desiredNumberScheduled"].as_u64().unwrap_or(0);
    let vacancies = (pods.len() as u64..desired).map(|_| None);
    vacancies.chain(pods.into_iter().map(Some)).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    fn template(image: &str, annotations: Value, env: Value) -> Value {
        json!({"metadata": {"annotations": annotations}, "spec": {"containers": [{"image": image, "env": env}]}})
    }

    fn annotated(annotations: Value) -> Value {
        template("app:1", annotations, Value::Null)
    }

    fn with_variable(name: &str, value: &str) -> Value {
        template("app:1", Value::Null, json!([{"name": name, "value": value}]))
    }

    const OURS: &str = "checksum/secret-db";
    const A_CHARTS: &str = "checksum/secret-other";

    #[rstest]
    #[case::the_same(annotated(json!({OURS: "2"})), annotated(json!({OURS: "2"})), Age::Current)]
    #[case::a_stamp(annotated(json!({OURS: "1"})), annotated(json!({OURS: "2"})), Age::Stale)]
    #[case::the_first_stamp(
        json!({"$patch": "replace", "metadata": {"creationTimestamp": null}, "spec": {"containers": [{"image": "app:1"}]}}),
        annotated(json!({OURS: "2"})),
        Age::Stale,
    )]
    #[case::a_deleted_source(annotated(json!({"checksum/secret-gone": "1"})), annotated(Value::Null), Age::Stale)]
    #[case::a_variable(with_variable("FABRIC8_DB_SECRET", "1"), with_variable("FABRIC8_DB_SECRET", "2"), Age::Stale)]
    #[case::another_style(with_variable("FABRIC8_OLD_SECRET", "1"), annotated(json!({OURS: "2"})), Age::Stale)]
    #[case::an_image_alone(annotated(json!({OURS: "2"})), template("app:2", json!({OURS: "2"}), Value::Null), Age::Current)]
    #[case::an_image_too(annotated(json!({OURS: "1"})), template("app:2", json!({OURS: "2"}), Value::Null), Age::Edited)]
    #[case::a_variable_of_the_users(with_variable("MODE", "old"), annotated(json!({OURS: "2"})), Age::Edited)]
    #[case::a_checksum_of_the_charts(
        annotated(json!({OURS: "1", A_CHARTS: "1"})),
        annotated(json!({OURS: "2", A_CHARTS: "2"})),
        Age::Edited,
    )]
    fn only_stamps_make_a_pod_stale(#[case] revision: Value, #[case] present: Value, #[case] expected: Age) {
        let record = json!({"v": 1, "stamps": {"annotations": [OURS], "env": ["FABRIC8_DB_SECRET"]}});
        let object =
            json!({"metadata": {"annotations": {"restamp/record": record.to_string()}}, "spec": {"template": present}});
        let workload =
            Stored::of(&crate::workload::WorkloadId::for_tests("StatefulSet", "shop", "db").resource, object);
        assert_eq!(age(&revision, &workload), expected);
    }
}
