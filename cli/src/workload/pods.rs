//! A workload's pods: which they are, how each is doing, and evicting one.

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1;
use kube::{
    Client,
    api::{ApiResource, PostParams},
};
use restamp_policy::{
    pins::Pins,
    record::Record,
    source::SourceId,
    workload::{TemplateParts, named_sources},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json};

use super::{Stored, text};
use crate::cluster::{clock, error::RequestError, request::Collection};

/// How many seconds a node's clock may be behind the API server's.
const CLOCK_SKEW: i64 = 1;

/// A container that runs again is still crashing if its last crash is no older than this.
const RECENT_CRASH: SignedDuration = SignedDuration::from_mins(2);

const IMAGE_ERRORS: [&str; 4] = ["ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName"];

/// On a StatefulSet's pod it holds the revision's name; on a DaemonSet's, the revision's own such label.
pub(crate) const REVISION_LABEL: &str = "controller-revision-hash";

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pod {
    pub name: String,
    pub uid: String,
    pub created: Timestamp,
    pub revision: Option<String>,
    /// Whatever has the form of a stamp, by name.
    pub stamps: BTreeMap<String, String>,
    /// The copies that it runs on, and the sources that its template pins but that it has live.
    pub pins: Pins,
    pub unpinned: Vec<SourceId>,
    /// A container is yet to be created, as when a ConfigMap or Secret is missing.
    pub waits_for_a_source: bool,
    pub state: PodState,
    /// The kubelet's word for why a container waits, if that is an error, such as `CrashLoopBackOff`.
    pub error: Option<String>,
    /// The latest time at which it may have read a source. `None` if it is on no node yet.
    last_read: Option<Timestamp>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum PodState {
    Ready {
        since: Option<Timestamp>,
    },
    /// It has not been ready yet.
    Starting,
    /// A container has crashed at least twice.
    Crashing(String),
    NoLongerReady {
        since: Timestamp,
    },
    /// It cannot run for a reason that no configuration causes: its node, or its image.
    Blocked(String),
    Terminating,
}

/// The pods that have not ended, or `None` for a workload with no selector.
pub(crate) async fn list(client: &Client, workload: &Stored) -> Result<Option<Vec<Pod>>, RequestError> {
    let Some(params) = workload.selector() else { return Ok(None) };
    let params = params.fields("status.phase!=Failed,status.phase!=Succeeded");
    let resource = ApiResource::erase::<v1::Pod>(&());
    let pods = Collection::namespaced(client, &resource, &workload.id.namespace);
    pods.list(params, |pod: Value| belongs_to(&pod, workload).then(|| Pod::of(pod))).await.map(Some)
}

/// Goes through the Eviction API, so a PodDisruptionBudget holds.
pub(crate) async fn evict(client: &Client, namespace: &str, pod: &Pod) -> Result<(), RequestError> {
    // A StatefulSet's replacement has the same name.
    let eviction = json!({
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name},
        "deleteOptions": {"preconditions": {"uid": pod.uid}},
    });
    let resource = ApiResource::erase::<v1::Pod>(&());
    let pods = Collection::namespaced(client, &resource, namespace);
    let request =
        pods.request().create_subresource("eviction", &pod.name, &PostParams::default(), eviction.to_string().into());
    let evictions = ApiResource { plural: "pods/eviction".to_owned(), ..resource.clone() };
    Collection { resource: &evictions, ..pods }.send("create", request).await.map(|IgnoredAny| ())
}

/// Selectors may overlap. A ReplicaSet's name is its workload's and one more word.
fn belongs_to(pod: &Value, workload: &Stored) -> bool {
    let is_its_revision = |owner: &Value| {
        let suffix = text(&owner["name"]).strip_prefix(&workload.id.name).and_then(|rest| rest.strip_prefix('-'));
        matches!(text(&owner["kind"]), "ReplicaSet" | "ReplicationController")
            && suffix.is_some_and(|it| !it.contains('-'))
    };
    !workload.id.is_built_in() || workload.owns(pod) || items(&pod["metadata"]["ownerReferences"]).any(is_its_revision)
}

impl Pod {
    pub fn of(mut pod: Value) -> Self {
        let mut pins = Pins::of(&pod);
        let unpinned = pins.take(&pod.get_mut("spec").map(named_sources).unwrap_or_default());
        let stamps = TemplateParts::of(&pod, &Value::Null, &Record::default()).stamps;
        let (metadata, status) = (&pod["metadata"], &pod["status"]);
        let mut reasons = containers(status).map(waiting_reason);
        Self {
            name: text(&metadata["name"]).to_owned(),
            uid: text(&metadata["uid"]).to_owned(),
            created: time(&metadata["creationTimestamp"]).unwrap_or_default(),
            revision: metadata["labels"][REVISION_LABEL].as_str().map(String::from),
            stamps,
            pins,
            unpinned,
            waits_for_a_source: status["phase"] == "Pending"
                || containers(status)
                    .any(|it| matches!(waiting_reason(it), "CreateContainerConfigError" | "ContainerCreating")),
            state: if metadata["deletionTimestamp"].is_null() { state(status) } else { PodState::Terminating },
            error: reasons.find(|reason| reason.ends_with("BackOff") || reason.ends_with("Error")).map(String::from),
            last_read: last_read(status),
        }
    }

    pub fn has_stamps(&self, stamps: &BTreeMap<String, String>) -> bool {
        stamps.iter().all(|(name, value)| self.stamps.get(name) == Some(value))
    }

    pub fn is_ready(&self) -> bool {
        matches!(self.state, PodState::Ready { .. })
    }

    /// Whether it may have read its sources at that time, in Unix seconds, or later.
    pub fn may_have_read_since(&self, since: u64) -> bool {
        let is_recent = |read: Timestamp| read.as_second() + CLOCK_SKEW >= since.cast_signed();
        self.state != PodState::Terminating && self.last_read.is_some_and(is_recent)
    }
}

fn state(status: &Value) -> PodState {
    let condition = |name: &str| items(&status["conditions"]).find(|it| it["type"] == name).unwrap_or(&Value::Null);
    let since = time(&condition("Ready")["lastTransitionTime"]);
    if condition("Ready")["status"] == "True" {
        return PodState::Ready { since };
    }
    if let Some(crash) = containers(status).find_map(crash) {
        return PodState::Crashing(crash);
    }
    if let Some(reason) = containers(status).map(waiting_reason).find(|reason| IMAGE_ERRORS.contains(reason)) {
        return PodState::Blocked(format!("cannot pull its image ({reason})"));
    }
    if condition("PodScheduled")["status"] == "False" {
        return PodState::Blocked("cannot be scheduled".to_owned());
    }
    let starts = items(&status["containerStatuses"]).map(|container| time(&container["state"]["running"]["startedAt"]));
    let last_start = starts.collect::<Option<Vec<_>>>().and_then(|starts| starts.into_iter().max());
    // A pod that was never ready has had the condition since before its containers started.
    match since.zip(last_start).filter(|(since, start)| since.as_second() > start.as_second() + CLOCK_SKEW) {
        Some(_) if condition("ContainersReady")["status"] == "True" => {
            PodState::Blocked("has lost its node".to_owned())
        }
        Some((since, _)) => PodState::NoLongerReady { since },
        None => PodState::Starting,
    }
}

/// What a container shows once it has crashed for the second time.
fn crash(container: &Value) -> Option<String> {
    let restarts = container["restartCount"].as_u64().unwrap_or(0);
    let (now, last) = (&container["state"]["terminated"], &container["lastState"]["terminated"]);
    let is_recent = time(&last["finishedAt"]).is_some_and(|end| clock::now().duration_since(end) < RECENT_CRASH);
    let backs_off = waiting_reason(container) == "CrashLoopBackOff";
    let has_crashed_again = (restarts >= 1 && (backs_off || now.is_object())) || (restarts >= 2 && is_recent);
    // An init container that has completed is ready.
    if container["ready"] == true || !has_crashed_again {
        return None;
    }
    let end = [now, last].into_iter().find(|end| end.is_object());
    let end = end.map(|end| format!("{}, exit code {}", text(&end["reason"]), end["exitCode"]));
    Some(Vec::from_iter(backs_off.then(|| "CrashLoopBackOff".to_owned()).into_iter().chain(end)).join(": "))
}

/// The kubelet writes a pod's volumes before it pulls an image, and a container that waits may start at
/// any moment with those. So only a container that has started gives a time.
fn last_read(status: &Value) -> Option<Timestamp> {
    let start = |container: &Value| {
        let state = &container["state"];
        time(&state["running"]["startedAt"]).or(time(&state["terminated"]["startedAt"])).unwrap_or(Timestamp::MAX)
    };
    match (text(&status["phase"]), containers(status).map(start).max()) {
        // Its node is out of reach, so its status may be old.
        ("Unknown", _) => Some(Timestamp::MAX),
        ("Pending" | "", None) if status["startTime"].is_null() => None,
        (_, start) => start.or(Some(Timestamp::MAX)),
    }
}

fn containers(status: &Value) -> impl Iterator<Item = &Value> {
    items(&status["initContainerStatuses"]).chain(items(&status["containerStatuses"]))
}

fn waiting_reason(container: &Value) -> &str {
    text(&container["state"]["waiting"]["reason"])
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn time(value: &Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}

#[cfg(test)]
mod tests;
