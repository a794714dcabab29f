//! The actions that look at a workload's pods, and evict those that their controller would not replace.

use std::time::Duration;

use jiff::SignedDuration;
use restamp_policy::pins::Pins;
use tokio::time::Instant;

use super::task::Task;
use crate::{
    cluster::{clock, error::RequestError, hash},
    controller::rollout::{Evidence, Inspection},
    report::{EventKind, log},
    restart::{self, Outcome},
    workload::{
        Stored,
        pods::{self, Pod, PodState},
    },
};

const LOOK_PERIOD: Duration = Duration::from_secs(5);

/// An outdated pod that is not ready at this age is taken to have failed.
const START_GRACE: SignedDuration = SignedDuration::from_secs(30);

/// Gives a canary's analysis the evidence of its pods.
pub async fn inspect(task: &Task<'_>) -> Option<()> {
    let at = task.rollout(|state| Some(state.analysis.as_mut()?.start_inspection()))??;
    let release = task.update(|watched| {
        let releases = watched.workload.changes()?.releases.iter().filter(|release| release.at == at);
        releases.max_by_key(|release| release.failing_since).cloned()
    })??;
    let inspect = |(workload, pods): (Stored, Option<_>)| Some(Inspection::of(&workload, pods?, &release));
    let evidence = match task.read_with_pods().await.map(inspect) {
        Ok(Some(Inspection::Found(evidence))) => evidence,
        Ok(Some(Inspection::InTheWay(pod))) => clear_the_way(task, &pod).await,
        Ok(None) | Err(RequestError::NotFound) => Evidence::Unknown,
        Err(error) => {
            log::request_failed(&format!("{}: cannot inspect its pods, so only its status counts", task.key), &error);
            Evidence::Unknown
        }
    };
    task.rollout(|state| state.analysis.as_mut().map(|analysis| analysis.finish_inspection(at, evidence)))?;
    task.update(|watched| task.context.rollouts.borrow_mut().observe(&task.key, &watched.workload))
}

/// Evicts a pod that never became ready on content that failed, and that keeps the fix from going out.
async fn clear_the_way(task: &Task<'_>, pod: &Pod) -> Evidence {
    let (name, namespace) = (&pod.name, &task.key.namespace);
    let Err(error) = evict(task, pod, "failed on the last value and kept the fix from going out").await else {
        return Evidence::Progressing;
    };
    let remedy = format!(
        "pod {name} failed on the last value and is not replaced; run: kubectl delete pod -n {namespace} {name} ({error})"
    );
    match error {
        RequestError::NotFound | RequestError::Conflict => Evidence::Progressing,
        RequestError::Forbidden { .. } | RequestError::Denied(_) => Evidence::NeedsAPerson(remedy),
        _ => Evidence::Blocked(remedy),
    }
}

/// Deletes a pinned pod that has failed on a version which the template no longer has.
pub async fn replace_failed(task: &Task<'_>) -> Option<()> {
    let has_rolled_back = task.update(|watched| {
        watched.failed_pod_due = Some(Instant::now() + LOOK_PERIOD);
        watched.workload.changes().is_some_and(|changes| changes.returned_from().next().is_some())
    })?;
    let deletion = async {
        let (workload, pods) = task.read_with_pods().await?;
        let Some(pod) = failed_pod(&workload, pods.unwrap_or_default(), has_rolled_back) else { return Ok(()) };
        pods::delete(&task.context.client, &task.key.namespace, &pod).await?;
        let message = format!("deleted pod {}, which failed on a version that the template no longer has", pod.name);
        task.report(EventKind::Restarting, Vec::new(), message, hash(&pod.uid));
        Ok(())
    };
    match deletion.await {
        Ok(()) | Err(RequestError::NotFound | RequestError::Conflict) => {}
        Err(error) => log::request_failed(
            &format!("{}: cannot replace a pod that failed on an earlier version", task.key),
            &error,
        ),
    }
    Some(())
}

async fn evict(task: &Task<'_>, pod: &Pod, why: &str) -> Result<(), RequestError> {
    pods::evict(&task.context.client, &task.key.namespace, pod).await?;
    task.report(EventKind::Restarting, Vec::new(), format!("evicted pod {}, which {why}", pod.name), hash(&pod.uid));
    Ok(())
}

fn failed_pod(workload: &Stored, pods: Vec<Pod>, has_rolled_back: bool) -> Option<Pod> {
    // A replacement would otherwise be made from the old template again.
    let has_partition = workload.spec()["updateStrategy"]["rollingUpdate"]["partition"].as_u64() > Some(0);
    if !workload.is_observed() || has_partition || pods.iter().any(|pod| pod.state == PodState::Terminating) {
        return None;
    }
    let pins = Pins::of(workload.template());
    let has_failed = |pod: &Pod| match pod.state {
        PodState::Crashing(_) => true,
        PodState::Starting | PodState::NoLongerReady { .. } => {
            has_rolled_back || clock::now().duration_since(pod.created) >= START_GRACE
        }
        PodState::Ready { .. } | PodState::Blocked(_) | PodState::Terminating => false,
    };
    let is_outdated = |pod: &Pod| pod.pins.iter().any(|(source, version)| pins.version(source) != Some(version));
    pods::lowest_ordinal(pods.into_iter().filter(|pod| is_outdated(pod) && has_failed(pod)))
}

/// Takes the next step of a pending restart.
pub async fn restart(task: &Task<'_>) -> Option<()> {
    // A watcher that is stopping starts no further reconcile, and the next watcher would not know of the Job.
    let has_created_job = restart_step(task).await?;
    if has_created_job {
        restart_step(task).await?;
    }
    Some(())
}

/// Tells whether the step has created a Job.
async fn restart_step(task: &Task<'_>) -> Option<bool> {
    let mut created_job = task.update(|watched| watched.restart.as_mut().map(|tracker| tracker.start_step()))??;
    let (sources, result) = restart::step(&task.context.client, &task.key, &mut created_job).await;
    match &result {
        Err(error) => log::warn_once(&format!("{}: {error}", task.key)),
        // No pod is evicted while the policy does not answer, and that says nothing of a canary.
        Ok(outcome) if outcome.is_unanswered() => {
            task.rollout(|state| state.analysis.as_mut().map(|analysis| analysis.restart_clock()));
        }
        Ok(_) => {}
    }
    let has_created_job = created_job.is_some() && matches!(result, Ok(Outcome::Stepped(_)));
    task.update(|watched| {
        let tracker = watched.restart.as_mut()?;
        for (kind, message) in tracker.finish_step(result, created_job, sources) {
            let occurrence = hash(&(clock::now(), &message));
            task.report(kind, tracker.sources.clone(), message, occurrence);
        }
        watched.restart.take_if(|tracker| tracker.is_over);
        Some(has_created_job)
    })?
}
