//! Replaces the pods of a pinned workload that are not on its template's versions, and that its controller leaves there.

use jiff::SignedDuration;
use restamp_policy::{instruction::Instruction, pins::Pins, record::Versions};

use super::{pods, task::Task};
use crate::{
    cluster::{clock, error::RequestError},
    controller::store::Watched,
    report::log,
    workload::{
        Stored,
        pods::{Pod, PodState, lowest_ordinal},
        touch::Touch,
    },
};

/// A pod that has not been ready for this long is taken to have failed.
const GRACE: SignedDuration = SignedDuration::from_secs(30);

pub async fn replace(task: &Task<'_>) -> Option<()> {
    let has_found_one = match look(task).await {
        Ok(has_found_one) => has_found_one,
        Err(RequestError::NotFound | RequestError::Conflict) => true,
        Err(error) => {
            log::request_failed(
                &format!("{}: cannot replace a pod that is not on its template's pins", task.key),
                &error,
            );
            !matches!(error, RequestError::Forbidden { .. })
        }
    };
    task.update(|Watched { key, workload, stray_pods, .. }| {
        stray_pods.take_if(|looks| !looks.look_again(has_found_one, key, workload));
    })
}

/// Tells whether there is, or may still be, such a pod.
async fn look(task: &Task<'_>) -> Result<bool, RequestError> {
    let (workload, all) = task.read_with_pods().await?;
    let all = all.unwrap_or_default();
    // A replacement would be made from the old template again.
    if !workload.is_observed() || all.iter().any(|pod| pod.state == PodState::Terminating) {
        return Ok(workload.id.is_built_in() && all.iter().any(|pod| !pod.unpinned.is_empty()));
    }
    if let Some(pod) = failed_on_another_version(&workload, &all) {
        return pods::replace(task, &pod, "failed on a version that the template no longer has").await.map(|()| true);
    }
    let looks =
        task.update(|it| it.stray_pods.as_ref().map(|it| (it.may_have_bad_value, it.replacing_since))).flatten();
    let (may_have_bad_value, replacing_since) = looks.unwrap_or_default();
    let copies =
        Vec::from_iter(Pins::of(workload.template()).copies().flat_map(|copy| copy.within(&workload.id.namespace)));
    let can_be_pinned = copies.iter().all(|copy| task.context.copies.borrow().exists(copy));
    let is_stray = |pod: &&Pod| {
        let is_successor = replacing_since.is_some_and(|since| pod.created.as_second() >= since.as_second());
        !pod.unpinned.is_empty() && !is_successor && (may_have_bad_value || has_failed(pod))
    };
    let Some(pod) = all.iter().filter(is_stray).min_by_key(|pod| pod.is_ready()).filter(|_| can_be_pinned) else {
        return Ok(false);
    };
    let mut probe = Touch::new(&task.context.client, &task.key, Instruction::default());
    probe.dry_run = true;
    let is_policy_up = probe.send().await?.receipt.is_some();
    let since = is_policy_up
        .then(|| replacing_since.unwrap_or_else(|| clock::now().max(pod.created + SignedDuration::from_secs(1))));
    task.update(|it| it.stray_pods.iter_mut().for_each(|looks| looks.replacing_since = since));
    if is_policy_up && (!pod.is_ready() || all.iter().all(Pod::is_ready)) {
        pods::replace(task, pod, "started on the live source in place of its copy").await?;
    }
    Ok(true)
}

fn failed_on_another_version(workload: &Stored, all: &[Pod]) -> Option<Pod> {
    let (strategy, pins) = (&workload.spec()["updateStrategy"], Pins::of(workload.template()));
    let has_partition = strategy["rollingUpdate"]["partition"].as_u64() > Some(0);
    if !workload.id.is("apps", "StatefulSet") || strategy["type"] == "OnDelete" || has_partition {
        return None;
    }
    let has_left = |(_, it): (_, &Versions)| it.is_rolled_back() || it.is_behind();
    let has_returned = workload.changes().all_versions().any(has_left);
    let is_lost = |pod: &Pod| {
        has_failed(pod) || (has_returned && matches!(pod.state, PodState::Starting | PodState::NoLongerReady { .. }))
    };
    let is_outdated = |pod: &Pod| {
        pod.stamps.get(restamp_policy::pins::ANNOTATION).map(|text| Pins::parse(text)).unwrap_or_default() != pins
    };
    lowest_ordinal(all.iter().filter(|pod| is_outdated(pod) && is_lost(pod)).cloned())
}

fn has_failed(pod: &Pod) -> bool {
    match pod.state {
        PodState::Crashing(_) => true,
        PodState::Starting => clock::now().duration_since(pod.created) >= GRACE,
        PodState::NoLongerReady { since } => clock::now().duration_since(since) >= GRACE,
        PodState::Ready { .. } | PodState::Blocked(_) | PodState::Unscheduled | PodState::Terminating => false,
    }
}
