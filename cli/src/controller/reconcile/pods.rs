//! The actions that look at a workload's pods, and replace those that their controller would not replace.

use tokio::time::Instant;

use super::task::Task;
use crate::{
    cluster::{clock, error::RequestError, hash},
    controller::rollout::{Evidence, Inspection},
    report::{EventKind, log},
    restart::{self, Outcome},
    workload::pods::{self, Pod},
};

/// Gives a canary's analysis the evidence of its pods.
pub async fn inspect(task: &Task<'_>) -> Option<()> {
    let at = task.rollout(|state| Some(state.analysis.as_mut()?.start_inspection()))??;
    let trial = task.update(|watched| {
        let trials = watched.workload.changes()?.trials().map(|(_, trial)| trial).filter(|trial| trial.at == at);
        trials.max_by_key(|trial| trial.failing_since).cloned()
    })??;
    let inspect = async {
        let (workload, Some(mut pods)) = task.read_with_pods().await? else { return Ok(None) };
        pods::note_lost_nodes(&task.context.client, &mut pods).await;
        let baseline = task.rollout(|state| {
            state.learn_from(&pods, workload.changes());
            let start_time = pods.iter().map(|pod| pod.starts.allowed).max().unwrap_or_default();
            state.analysis.iter_mut().for_each(|analysis| analysis.start_time = start_time);
            state.baseline
        });
        Ok(Some(Inspection::of(&workload, pods, &trial, &baseline.unwrap_or_default())))
    };
    let (evidence, crashes) = match inspect.await {
        Ok(Some(Inspection::Found(evidence, crashes))) => (evidence, crashes),
        Ok(Some(Inspection::InTheWay(pod))) => (clear_the_way(task, &pod).await, Vec::new()),
        Ok(None) | Err(RequestError::NotFound) => (Evidence::Unknown, Vec::new()),
        Err(error) => {
            log::request_failed(&format!("{}: cannot inspect its pods, so only its status counts", task.key), &error);
            (Evidence::Unknown, Vec::new())
        }
    };
    task.rollout(|state| {
        state.baseline.outage_until = (evidence == Evidence::Outage).then(clock::now).or(state.baseline.outage_until);
        state.analysis.as_mut().map(|analysis| analysis.finish_inspection(at, evidence, crashes))
    })?;
    task.update(|watched| task.context.rollouts.borrow_mut().observe(&task.key, &watched.workload))
}

/// Without the pods to look at, a workload waits for its turn.
pub async fn assess_need(task: &Task<'_>) -> Option<()> {
    let found = task.read_with_pods().await.ok().and_then(|(workload, pods)| Some((workload, pods?)));
    task.rollout(|state| {
        let need = found.and_then(|(workload, pods)| {
            state.learn_from(&pods, workload.changes());
            state.baseline.need(&pods, workload.changes())
        });
        state.need = Some((need, Instant::now()));
    })
}

/// Replaces a pod that never became ready on content that failed, and that keeps the fix from going out.
async fn clear_the_way(task: &Task<'_>, pod: &Pod) -> Evidence {
    let (name, namespace) = (&pod.name, &task.key.namespace);
    let Err(error) = replace(task, pod, "failed on the last value and kept the fix from going out").await else {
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

/// A budget may refuse to evict a pod that is not ready, so a pinned one is deleted, as its controller would do.
pub(super) async fn replace(task: &Task<'_>, pod: &Pod, why: &str) -> Result<(), RequestError> {
    let (client, namespace) = (&task.context.client, &task.key.namespace);
    let is_pinned = pod.stamps.contains_key(restamp_policy::pins::ANNOTATION);
    let verb = if is_pinned && !pod.is_ready() {
        pods::delete(client, namespace, pod).await.map(|()| "deleted")?
    } else {
        pods::evict(client, namespace, pod).await.map(|()| "evicted")?
    };
    task.report(EventKind::Restarting, Vec::new(), format!("{verb} pod {}, which {why}", pod.name), hash(&pod.uid));
    Ok(())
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
