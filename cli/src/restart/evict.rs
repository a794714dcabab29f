//! `evict`: the stale pods of an `OnDelete` StatefulSet or DaemonSet, one at a time.

mod choice;
mod revision;

use std::collections::BTreeMap;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::{
        apps::v1::ControllerRevision,
        core::v1::{Pod, PodStatus},
    },
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use kube::{
    ResourceExt,
    api::{ApiResource, DynamicObject, NotUsed, Object},
    core::Selector,
};
use serde::Deserialize;
use serde_json::json;

use self::{
    choice::{Choice, Member, Readiness, choose},
    revision::Age,
};
use super::{Debt, Mechanism, Next, RestartState, Step};
use crate::failure::Failure;

/// On a StatefulSet's pod it holds the revision's name; on a DaemonSet's, the revision's own such label.
const REVISION_LABEL: &str = "controller-revision-hash";

type PodState = Object<NotUsed, PodStatus>;

pub(super) struct Evict;

impl Mechanism for Evict {
    async fn next(debt: &Debt) -> Result<Next, Failure> {
        if debt.spec()["updateStrategy"]["type"] != "OnDelete" {
            return Ok(Next::Finish("its controller replaces the pods".to_owned()));
        }
        // Or else a replacement could be made from the old template.
        if debt.workload.data["status"]["observedGeneration"].as_i64() < debt.workload.metadata.generation {
            return Ok(Next::Stay(RestartState::Underway("its controller has not seen the new stamps".to_owned())));
        }
        let places = places(debt, members(debt).await?);
        Ok(match choose(&places) {
            Choice::Evict(member) => Next::Step(eviction(member)),
            Choice::Finish => Next::Finish("every pod has the change".to_owned()),
            Choice::Stay(standing) => Next::Stay(standing),
        })
    }
}

async fn members(debt: &Debt) -> Result<Vec<Member>, Failure> {
    let selector = LabelSelector::deserialize(&debt.spec()["selector"]).ok().and_then(|it| Selector::try_from(it).ok());
    let selector = selector.ok_or_else(|| Failure::Other("its selector cannot be understood".to_owned()))?;
    let age_by_label = |revision: DynamicObject| {
        let label = revision.labels().get(REVISION_LABEL).cloned().unwrap_or_else(|| revision.name_any());
        (label, Age::of(&revision.data["data"]["spec"]["template"], &debt.spec()["template"], &debt.record))
    };
    let ages = BTreeMap::from_iter(debt.owned::<ControllerRevision, _, _>(&selector, age_by_label).await?);
    let min_ready = SignedDuration::from_secs(debt.spec()["minReadySeconds"].as_i64().unwrap_or(0));
    let member = |pod: PodState| Member {
        name: pod.name_any(),
        uid: pod.uid().unwrap_or_default(),
        age: pod.labels().get(REVISION_LABEL).and_then(|label| ages.get(label)).copied().unwrap_or(Age::Edited),
        readiness: readiness(&pod, min_ready),
    };
    debt.owned::<Pod, _, _>(&selector, member).await
}

fn readiness(pod: &PodState, min_ready: SignedDuration) -> Readiness {
    if pod.metadata.deletion_timestamp.is_some() {
        return Readiness::Terminating;
    }
    let mut conditions = pod.status.iter().flat_map(|status| &status.conditions).flatten();
    if let Some(ready) = conditions.find(|condition| condition.type_ == "Ready" && condition.status == "True") {
        let mut since = ready.last_transition_time.iter();
        let is_proven = min_ready.is_zero() || since.any(|time| Timestamp::now().duration_since(time.0) > min_ready);
        return if is_proven { Readiness::Ready } else { Readiness::JustReady };
    }
    let lists = pod.status.iter().flat_map(|status| [&status.init_container_statuses, &status.container_statuses]);
    let mut reasons =
        lists.flatten().flatten().filter_map(|container| container.state.as_ref()?.waiting.as_ref()?.reason.as_ref());
    let trouble = reasons.find(|reason| reason.ends_with("BackOff") || reason.ends_with("Error"));
    Readiness::Unready { trouble: trouble.cloned() }
}

/// A place for each pod that there should be, in the order in which the controller fills them.
fn places(debt: &Debt, mut members: Vec<Member>) -> Vec<Option<Member>> {
    if debt.id.resource.kind == "StatefulSet" {
        let first = debt.spec()["ordinals"]["start"].as_u64().unwrap_or(0);
        let ordinals = first..first + debt.spec()["replicas"].as_u64().unwrap_or(1);
        let mut by_name = BTreeMap::from_iter(members.into_iter().map(|member| (member.name.clone(), member)));
        let places = Vec::from_iter(ordinals.map(|ordinal| by_name.remove(&format!("{}-{ordinal}", debt.id.name))));
        // What is left is being scaled away, which is disruption enough for now.
        let surplus = by_name.into_values().map(|member| Some(Member { readiness: Readiness::Terminating, ..member }));
        return places.into_iter().chain(surplus).collect();
    }
    members.sort_by(|left, right| left.name.cmp(&right.name));
    let desired = debt.workload.data["status"]["desiredNumberScheduled"].as_u64().unwrap_or(0);
    let vacancies = (members.len() as u64..desired).map(|_| None);
    vacancies.chain(members.into_iter().map(Some)).collect()
}

fn eviction(Member { name, uid, .. }: &Member) -> Step {
    Step {
        resource: ApiResource { plural: "pods/eviction".to_owned(), ..ApiResource::erase::<Pod>(&()) },
        path: format!("pods/{name}/eviction"),
        // A StatefulSet's replacement has the same name.
        object: json!({
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": name},
            "deleteOptions": {"preconditions": {"uid": uid}},
        }),
        to_do: format!("evict pod {name}"),
        done: format!("evicted pod {name}"),
    }
}
