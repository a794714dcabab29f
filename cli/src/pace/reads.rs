//! The status and the pods of one workload that is in a change.

use std::time::Duration;

use jiff::Timestamp;
use k8s_openapi::{api::core::v1::Pod, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Client, Resource,
    api::{ApiResource, GetParams, ListParams, ObjectMeta},
    core::{Request, Selector},
};
use restamp_policy::{
    record::{Hindrance, Record},
    workload::{Kind, Progress},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    calendar,
    schedule::{Observation, Time},
};
use crate::{
    connection::Metadata,
    failure::Failure,
    touch::{WorkloadId, record_of},
};

const TIMEOUT: Duration = Duration::from_secs(15);

/// A page is held whole while it is decoded.
const PAGE_SIZE: u32 = 50;

/// How many seconds a node's clock may be behind the API server's.
const CLOCK_SKEW: i64 = 1;

async fn fetch<T: DeserializeOwned>(
    client: &Client,
    request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    verb: &'static str,
    resource: &ApiResource,
) -> Result<T, Failure> {
    let sent = async { client.request(request.map_err(kube::Error::BuildRequest)?).await };
    let response = tokio::time::timeout(TIMEOUT, sent).await.map_err(|_| Failure::TimedOut)?;
    response.map_err(|error| Failure::of(&error, verb, resource))
}

async fn get(client: &Client, workload: &WorkloadId) -> Result<Value, Failure> {
    let request = Request::new(Metadata::url_path(&workload.resource, Some(&workload.namespace)));
    fetch(client, request.get(&workload.name, &GetParams::default()), "get", &workload.resource).await
}

pub async fn status(client: &Client, workload: &WorkloadId, now: Time) -> Result<(ObjectMeta, Observation), Failure> {
    Ok(observation(&workload.resource, get(client, workload).await?, now))
}

fn observation(resource: &ApiResource, mut object: Value, at: Time) -> (ObjectMeta, Observation) {
    let metadata = ObjectMeta::deserialize(&object["metadata"]).unwrap_or_default();
    let generation = metadata.generation.unwrap_or_default();
    // A write to the record moves a Deployment's generation, and that must not make it look unhealthy.
    let behind = object["status"]["observedGeneration"].as_i64().filter(|observed| *observed < generation);
    if let Some(observed) = behind {
        object["metadata"]["generation"] = observed.into();
    }
    let shown = Kind::of(&resource.group, &resource.kind).progress(&object);
    let progress = record_of(&metadata).and_then(|record| of_owed_restart(&record, &shown)).unwrap_or(shown);
    (metadata, Observation { at, progress, generation, is_observed: behind.is_none() })
}

/// A status does not show a restart that the command has yet to finish.
fn of_owed_restart(record: &Record, shown: &Progress) -> Option<Progress> {
    let owed = record.owed()?;
    // A newer value of its own source holds the restart too, and then the workload is the first to get that.
    let paced = record.wait().filter(|wait| wait.reason == Hindrance::Paced);
    let is_superseded = paced.iter().flat_map(|wait| &wait.changes).any(|change| owed.sources.contains(&change.source));
    let is_held = owed.held && !is_superseded;
    if is_held || !calendar::allows(owed.window.as_deref(), Timestamp::now()) {
        return Some(Progress::Inert("its restart waits".to_owned()));
    }
    matches!(shown, Progress::Complete).then(|| Progress::Underway("its restart is not finished".to_owned()))
}

#[derive(Deserialize)]
struct Page {
    metadata: kube::core::ListMeta,
    items: Vec<PodTimes>,
}

#[derive(Deserialize)]
struct PodTimes {
    #[serde(default)]
    status: Value,
}

/// Whether a container of the workload may have started at `since` or later.
pub async fn is_exposed(client: &Client, workload: &WorkloadId, since: u64) -> Result<bool, Failure> {
    let Some(selector) = selector(&get(client, workload).await?) else { return Ok(true) };
    let request = Request::new(Pod::url_path(&(), Some(&workload.namespace)));
    let mut params = ListParams::default().labels_from(&selector).limit(PAGE_SIZE);
    loop {
        let page: Page = fetch(client, request.list(&params), "list", &ApiResource::erase::<Pod>(&())).await?;
        if page.items.iter().any(|pod| may_have_started(&pod.status, since)) {
            return Ok(true);
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            return Ok(false);
        }
    }
}

/// A DeploymentConfig's selector is a plain map.
fn selector(workload: &Value) -> Option<Selector> {
    let spellings = [workload["spec"]["selector"].clone(), json!({"matchLabels": workload["spec"]["selector"]})];
    let parse = |spelling: Value| Selector::try_from(LabelSelector::deserialize(spelling).ok()?).ok();
    spellings.into_iter().filter_map(parse).find(|selector| !selector.selects_all())
}

fn may_have_started(pod_status: &Value, since: u64) -> bool {
    let containers = |field: &str| pod_status[field].as_array().into_iter().flatten();
    let is_recent = |state: &Value| {
        let started = state["startedAt"].as_str().and_then(|text| text.parse::<Timestamp>().ok());
        started.is_none_or(|started| started.as_second() + CLOCK_SKEW >= since.cast_signed())
    };
    let has_started = |container: &Value| {
        let states = [&container["state"]["running"], &container["state"]["terminated"]];
        states.into_iter().filter(|state| state.is_object()).any(is_recent)
    };
    match pod_status["phase"].as_str() {
        Some("Succeeded" | "Failed") => false,
        // Its node is out of reach, so its status may be old.
        Some("Unknown") => true,
        Some("Running") if containers("containerStatuses").next().is_none() => true,
        _ => containers("initContainerStatuses").chain(containers("containerStatuses")).any(has_started),
    }
}

#[cfg(test)]
mod tests {
    use k8s_openapi::api::apps::v1::Deployment;
    use rstest::rstest;

    use super::*;

    const BEFORE: &str = "1970-01-01T00:01:38Z";
    const WITHIN_SKEW: &str = "1970-01-01T00:01:39Z";
    const AFTER: &str = "1970-01-01T00:02:00Z";

    fn pod(phase: &str, field: &str, state: Value) -> Value {
        json!({"phase": phase, field: [{"state": state}]})
    }

    fn running(since: &str) -> Value {
        json!({"running": {"startedAt": since}})
    }

    #[rstest]
    #[case::older(pod("Running", "containerStatuses", running(BEFORE)), false)]
    #[case::node_a_second_behind(pod("Running", "containerStatuses", running(WITHIN_SKEW)), true)]
    #[case::newer(pod("Running", "containerStatuses", running(AFTER)), true)]
    #[case::init_container(pod("Pending", "initContainerStatuses", json!({"terminated": {"startedAt": AFTER}})), true)]
    #[case::yet_to_start(pod("Pending", "containerStatuses", json!({"waiting": {}})), false)]
    #[case::unscheduled(json!({"phase": "Pending"}), false)]
    #[case::ended(pod("Failed", "containerStatuses", json!({"terminated": {"startedAt": AFTER}})), false)]
    #[case::no_time(pod("Running", "containerStatuses", json!({"running": {}})), true)]
    #[case::no_containers(json!({"phase": "Running"}), true)]
    #[case::lost_node(pod("Unknown", "containerStatuses", running(BEFORE)), true)]
    fn a_pod_is_exposed_if_a_container_may_have_started_since(#[case] status: Value, #[case] expected: bool) {
        assert_eq!(may_have_started(&status, 100), expected);
    }

    #[rstest]
    #[case::labels(json!({"matchLabels": {"app": "web"}}), Some("app=web"))]
    #[case::expressions(json!({"matchExpressions": [{"key": "app", "operator": "Exists"}]}), Some("app"))]
    #[case::plain_map(json!({"app": "web"}), Some("app=web"))]
    #[case::empty(json!({}), None)]
    #[case::absent(Value::Null, None)]
    fn pods_are_found_by_the_selector(#[case] spelling: Value, #[case] expected: Option<&str>) {
        let found = selector(&json!({"spec": {"selector": spelling}}));
        assert_eq!(found.map(|selector| selector.to_string()).as_deref(), expected);
    }

    #[rstest]
    #[case::under_way(false, None, None, true)]
    #[case::held(true, None, None, false)]
    #[case::outside_its_window(false, Some("soon"), None, false)]
    #[case::held_for_a_newer_value(true, None, Some("configmap/app"), true)]
    #[case::held_for_another_source(true, None, Some("secret/db"), false)]
    fn an_owed_restart_is_under_way_unless_it_has_to_wait(
        #[case] held: bool,
        #[case] window: Option<&str>,
        #[case] waiting: Option<&str>,
        #[case] is_under_way: bool,
    ) {
        let owed = json!({"restart": "evict", "roll": 1, "sources": ["configmap/app"], "held": held, "window": window});
        let wait =
            waiting.map(|source| json!({"reason": "paced", "changes": [{"source": source, "id": "2", "seen": "2"}]}));
        let record = Record::parse(&json!({"v": 1, "owed": owed, "wait": wait}).to_string()).unwrap();
        let progress = of_owed_restart(&record, &Progress::Complete).unwrap();
        assert_eq!(matches!(progress, Progress::Underway(_)), is_under_way, "{progress:?}");
    }

    #[rstest]
    fn a_controller_that_lags_does_not_make_a_workload_unhealthy(#[values(4, 5)] observed: i64) {
        let status = json!({
            "observedGeneration": observed, "replicas": 1, "updatedReplicas": 1, "readyReplicas": 1, "availableReplicas": 1,
        });
        let object = json!({"metadata": {"generation": 5}, "spec": {"replicas": 1}, "status": status});
        let (_, seen) = observation(&ApiResource::erase::<Deployment>(&()), object, Time::ZERO);
        assert!(matches!(seen.progress, Progress::Complete), "{seen:?}");
        assert_eq!((seen.generation, seen.is_observed), (5, observed == 5));
    }
}
