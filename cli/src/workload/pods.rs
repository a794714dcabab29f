//! A workload's pods: which they are, how each is doing, and evicting or deleting one.

mod starts;

use std::collections::{BTreeMap, BTreeSet};

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{self, ContainerState, ContainerStatus, PodStatus},
    apimachinery::pkg::apis::meta::v1::{OwnerReference, Time},
};
use kube::{
    Client,
    api::{ApiResource, DeleteParams, ObjectMeta, PostParams, Preconditions},
};
use restamp_policy::{
    copy::{ABSENT, is_copy},
    pins::Pins,
    source::SourceId,
    workload::named_sources,
};
use serde::de::IgnoredAny;
use serde_json::json;

use self::starts::Starts;
use super::{Stored, object::stamps_in};
use crate::cluster::{
    clock,
    error::RequestError,
    request::{self, Collection},
};

/// How many seconds a node's clock may be behind the API server's.
const CLOCK_SKEW: i64 = 1;

/// A container that runs again is still crashing if its last crash is no older than this.
const RECENT_CRASH: SignedDuration = SignedDuration::from_mins(2);

/// The node of a pod is read once that has not been ready for this long, and no more nodes than these at a time.
const NODE_CHECK_AFTER: SignedDuration = SignedDuration::from_secs(9);
const MAX_NODE_CHECKS: usize = 8;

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
    /// The copies that the pod runs on, and the sources that its template pins but that it reads live.
    pub pins: Pins,
    pub unpinned: Vec<SourceId>,
    /// The copies that its spec names. That cannot change, whereas anyone may edit the annotation with its pins.
    pub copies: Vec<SourceId>,
    /// A container is yet to be created, as when a ConfigMap or Secret is missing.
    pub waits_for_a_source: bool,
    pub state: PodState,
    /// When it was last ready, or else was created.
    pub unready_since: Timestamp,
    pub starts: Starts,
    node: Option<String>,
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
    Unscheduled,
    Terminating,
}

/// The pods that have not ended, or `None` for a workload with no selector.
pub(crate) async fn list(client: &Client, workload: &Stored) -> Result<Option<Vec<Pod>>, RequestError> {
    let Some(params) = workload.selector() else { return Ok(None) };
    let params = params.fields("status.phase!=Failed,status.phase!=Succeeded");
    let keep = |pod: v1::Pod| belongs_to(&pod.metadata, workload).then(|| Pod::of(pod));
    request::list(client, &workload.id.namespace, params, keep).await.map(Some)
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

/// For a pinned pod that is not ready; the chart's admission policy allows no other. An eviction would be refused
/// for as long as that pod keeps a PodDisruptionBudget from being met.
pub(crate) async fn delete(client: &Client, namespace: &str, pod: &Pod) -> Result<(), RequestError> {
    // A StatefulSet's replacement has the same name.
    let preconditions = Some(Preconditions { uid: Some(pod.uid.clone()), resource_version: None });
    let resource = ApiResource::erase::<v1::Pod>(&());
    let pods = Collection::namespaced(client, &resource, namespace);
    let request = pods.request().delete(&pod.name, &DeleteParams { preconditions, ..DeleteParams::default() });
    pods.send("delete", request).await.map(|IgnoredAny| ())
}

/// A pod on a node that is not ready keeps its last status, which says nothing of its content. Without permission to
/// get nodes, all stay as they are.
pub(crate) async fn note_lost_nodes(client: &Client, pods: &mut [Pod]) {
    let is_in_doubt = |pod: &Pod| {
        matches!(pod.state, PodState::Starting | PodState::NoLongerReady { .. })
            && clock::now().duration_since(pod.unready_since) >= NODE_CHECK_AFTER
    };
    let names = BTreeSet::from_iter(pods.iter().filter(|pod| is_in_doubt(pod)).filter_map(|pod| pod.node.clone()));
    let nodes = Collection { client, resource: &ApiResource::erase::<v1::Node>(&()), namespace: None };
    for name in names.into_iter().take(MAX_NODE_CHECKS) {
        let conditions = nodes.get(&name).await.map(|node: v1::Node| node.status.and_then(|status| status.conditions));
        let is_lost = match conditions {
            Ok(all) => all.iter().flatten().any(|it| it.type_ == "Ready" && it.status != "True"),
            Err(RequestError::NotFound) => true,
            Err(_) => return,
        };
        for pod in pods.iter_mut().filter(|pod| is_lost && pod.node.as_ref() == Some(&name) && is_in_doubt(pod)) {
            pod.state = PodState::Blocked("has lost its node".to_owned());
        }
    }
}

/// The first to replace, since a StatefulSet makes no pod above one that is missing.
pub(crate) fn lowest_ordinal(pods: impl Iterator<Item = Pod>) -> Option<Pod> {
    pods.min_by_key(|pod| (pod.name.len(), pod.name.clone()))
}

/// Selectors may overlap. A ReplicaSet's name is its workload's and one more word.
fn belongs_to(pod: &ObjectMeta, workload: &Stored) -> bool {
    let is_its_revision = |owner: &OwnerReference| {
        let suffix = owner.name.strip_prefix(&workload.id.name).and_then(|rest| rest.strip_prefix('-'));
        matches!(&*owner.kind, "ReplicaSet" | "ReplicationController") && suffix.is_some_and(|it| !it.contains('-'))
    };
    !workload.id.is_built_in() || workload.owns(pod) || pod.owner_references.iter().flatten().any(is_its_revision)
}

impl Pod {
    pub fn of(v1::Pod { metadata, spec, status }: v1::Pod) -> Self {
        // Stamps, pins and sources are read as in a workload's template, which has no type.
        let mut template = json!({"metadata": {"annotations": metadata.annotations}, "spec": spec});
        let (mut pins, status) = (Pins::of(&template), status.unwrap_or_default());
        let sources = named_sources(&mut template["spec"]);
        let unpinned = pins.take(&sources);
        let reasons = || containers(&status).filter_map(waiting_reason);
        let created = time(&metadata.creation_timestamp).unwrap_or_default();
        let ready = status.conditions.iter().flatten().find(|condition| condition.type_ == "Ready");
        Self {
            unready_since: ready.and_then(|ready| time(&ready.last_transition_time)).unwrap_or(created),
            starts: Starts::of(spec.as_ref(), containers(&status), created),
            node: spec.and_then(|spec| spec.node_name),
            name: metadata.name.unwrap_or_default(),
            uid: metadata.uid.unwrap_or_default(),
            created,
            revision: metadata.labels.and_then(|mut labels| labels.remove(REVISION_LABEL)),
            stamps: stamps_in(&template),
            pins,
            unpinned,
            copies: sources.into_iter().filter(|it| is_copy(it) && !it.name().ends_with(ABSENT)).collect(),
            waits_for_a_source: status.phase.as_deref() == Some("Pending")
                || reasons().any(|reason| matches!(reason, "CreateContainerConfigError" | "ContainerCreating")),
            state: if metadata.deletion_timestamp.is_none() { state(&status) } else { PodState::Terminating },
            error: reasons().find(|reason| reason.ends_with("BackOff") || reason.ends_with("Error")).map(String::from),
            last_read: last_read(&status),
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

fn state(status: &PodStatus) -> PodState {
    let condition = |name: &str| status.conditions.iter().flatten().find(|condition| condition.type_ == name);
    let is = |name: &str, value: &str| condition(name).is_some_and(|condition| condition.status == value);
    let since = condition("Ready").and_then(|ready| time(&ready.last_transition_time));
    if is("Ready", "True") {
        return PodState::Ready { since };
    }
    if let Some(crash) = containers(status).find_map(crash) {
        return PodState::Crashing(crash);
    }
    if let Some(reason) = containers(status).filter_map(waiting_reason).find(|reason| IMAGE_ERRORS.contains(reason)) {
        return PodState::Blocked(format!("cannot pull its image ({reason})"));
    }
    if is("PodScheduled", "False") {
        return PodState::Unscheduled;
    }
    let starts = status.container_statuses.iter().flatten().map(|it| running_since(it.state.as_ref()?));
    let last_start = starts.collect::<Option<Vec<_>>>().and_then(|starts| starts.into_iter().max());
    // A pod that was never ready has had the condition since before its containers started.
    match since.zip(last_start).filter(|(since, start)| since.as_second() > start.as_second() + CLOCK_SKEW) {
        Some(_) if is("ContainersReady", "True") => PodState::Blocked("has lost its node".to_owned()),
        Some((since, _)) => PodState::NoLongerReady { since },
        None => PodState::Starting,
    }
}

/// What a container shows once it has crashed for the second time.
fn crash(container: &ContainerStatus) -> Option<String> {
    let [now, last] = [&container.state, &container.last_state].map(|state| state.as_ref()?.terminated.as_ref());
    let last_end = last.and_then(|last| time(&last.finished_at));
    let is_recent = last_end.is_some_and(|end| clock::now().duration_since(end) < RECENT_CRASH);
    let back_off = waiting_reason(container).filter(|reason| *reason == "CrashLoopBackOff");
    let restarts = container.restart_count;
    let has_crashed_again = (restarts >= 1 && (back_off.is_some() || now.is_some())) || (restarts >= 2 && is_recent);
    // An init container that has completed is ready.
    if container.ready || !has_crashed_again {
        return None;
    }
    let end = now.or(last).map(|end| format!("{}, exit code {}", end.reason.as_deref().unwrap_or(""), end.exit_code));
    Some(Vec::from_iter(back_off.into_iter().chain(end.as_deref())).join(": "))
}

/// The kubelet writes a pod's volumes before it pulls an image, and a container that waits may start at
/// any moment with those volumes. So only a container that has started gives a time.
fn last_read(status: &PodStatus) -> Option<Timestamp> {
    let start = |state: &ContainerState| running_since(state).or_else(|| time(&state.terminated.as_ref()?.started_at));
    let starts = containers(status).map(|it| it.state.as_ref().and_then(start).unwrap_or(Timestamp::MAX));
    match (status.phase.as_deref(), starts.max()) {
        // The pod's node is out of reach, so the status may be old.
        (Some("Unknown"), _) => Some(Timestamp::MAX),
        (Some("Pending") | None, None) if status.start_time.is_none() => None,
        (_, start) => start.or(Some(Timestamp::MAX)),
    }
}

fn containers(status: &PodStatus) -> impl Iterator<Item = &ContainerStatus> {
    status.init_container_statuses.iter().chain(&status.container_statuses).flatten()
}

fn waiting_reason(container: &ContainerStatus) -> Option<&str> {
    container.state.as_ref()?.waiting.as_ref()?.reason.as_deref()
}

fn running_since(state: &ContainerState) -> Option<Timestamp> {
    time(&state.running.as_ref()?.started_at)
}

fn time(time: &Option<Time>) -> Option<Timestamp> {
    time.as_ref().map(|time| time.0)
}

#[cfg(test)]
mod tests;
