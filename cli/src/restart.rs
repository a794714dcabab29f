//! Restarts that a stamp cannot bring about: the policy records them as pending, and the command carries them out.
//!
//! Each mechanism reads the cluster and names the next step. This module checks that the policy still
//! wants it, and takes it. The API server takes each step only once, so a kill, or a second process at
//! the same work, repeats nothing. The exception is a Job that is deleted as soon as it has run: only the
//! process that created it knows of it, until the record does.

mod evict;
mod job;
mod step;
mod tracker;

use std::time::Duration;

use k8s_openapi::api::batch::v1::Job;
use kube::{Client, api::ApiResource};
use restamp_policy::{instruction::Instruction, record::PendingRestart, settings::Restart};
use serde::de::IgnoredAny;
use tokio::time::sleep_until;

use self::step::{CreatedJob, NOT_ANSWERING, Next, Step};
pub(crate) use self::{
    step::{Outcome, RestartState},
    tracker::RestartTracker,
};
use crate::{
    cluster::{clock, error::RequestError, request::Collection},
    workload::{
        Stored, WorkloadId, WorkloadObject, pods,
        touch::{Effect, Touch, Touched},
        window::reason_to_wait,
    },
};

const BEING_WRITTEN: &str = "the workload is being written";

/// A stored workload with a pending restart.
struct Restarting<'a> {
    client: &'a Client,
    workload: Stored,
    pending: PendingRestart,
}

fn nothing_pending() -> RestartState {
    RestartState::Done("no restart is pending any more".to_owned())
}

/// Where a workload's restart is. Only reads.
pub(crate) async fn inspect(client: &Client, id: &WorkloadId) -> Result<RestartState, RequestError> {
    let Some(restarting) = Restarting::read(client, id).await? else { return Ok(nothing_pending()) };
    Ok(match restarting.next(None).await? {
        Next::Step(step) => {
            RestartState::Underway(format!("`restamp watch` or `restamp sync` has to {}", step.words().0))
        }
        Next::Finish(_) => RestartState::Underway("`restamp watch` or `restamp sync` has to complete it".to_owned()),
        Next::Stay(state) => state,
    })
}

/// Takes steps, and reports each, until the restart is no longer under way or has stood still for `deadline`.
pub(crate) async fn carry_out(
    client: &Client,
    id: &WorkloadId,
    deadline: Duration,
    mut report: impl FnMut(&str),
) -> Result<RestartState, RequestError> {
    let (mut tracker, mut created_job) = (RestartTracker::new(deadline), None);
    loop {
        let outcome = match step(client, id, &mut created_job).await.1 {
            // To give up now would leave the next process to create the Job again.
            Err(error) if created_job.is_some() => Outcome::Stayed(tracker::state_after(&error)),
            Ok(outcome) if created_job.is_some() && outcome.is_unanswered() => {
                Outcome::Stayed(RestartState::Underway(NOT_ANSWERING.to_owned()))
            }
            result => result?,
        };
        match tracker.judge(outcome) {
            Outcome::Stepped(text) => report(&text),
            Outcome::Finished(text) => return Ok(RestartState::Done(text)),
            Outcome::Stayed(RestartState::Underway(_)) => {}
            Outcome::Stayed(state) => return Ok(state),
        }
        sleep_until(tracker.due).await;
    }
}

/// Takes the next step, if there is one. Also gives the sources that the restart is for, if it could read them.
pub(crate) async fn step(
    client: &Client,
    id: &WorkloadId,
    created_job: &mut CreatedJob,
) -> (Option<Vec<String>>, Result<Outcome, RequestError>) {
    match Restarting::read(client, id).await {
        Ok(Some(restarting)) => {
            let sources = restarting.pending.sources.iter().map(ToString::to_string).collect();
            (Some(sources), restarting.step(created_job).await)
        }
        other => (None, other.map(|_| Outcome::Stayed(nothing_pending()))),
    }
}

impl<'a> Restarting<'a> {
    async fn read(client: &'a Client, id: &WorkloadId) -> Result<Option<Self>, RequestError> {
        let workload = match Stored::read(client, id).await {
            Err(RequestError::NotFound) => return Ok(None),
            result => result?,
        };
        let pending = workload.record.as_ref().and_then(|record| record.pending_restart.as_ref()).cloned();
        Ok(pending.map(|pending| Self { client, workload, pending }))
    }

    async fn next(&self, created_job: CreatedJob) -> Result<Next, RequestError> {
        match (self.pending.restart, reason_to_wait(&self.pending)) {
            (Restart::Job, _) if created_job == Some(self.pending.roll) => {
                Ok(job::created(&self.workload, self.pending.roll))
            }
            (_, Some(reason)) => Ok(Next::Stay(RestartState::Waiting(reason))),
            (Restart::Evict, None) => evict::next(self.client, &self.workload).await,
            (Restart::Job, None) => job::next(self.client, &self.workload, self.pending.roll).await,
            // The policy sets the field in the very write that ends the pending restart, so it is set once.
            (Restart::RestartAt, None) => Ok(Next::Finish("set spec.restartAt".to_owned())),
            (Restart::Rollout, None) => Ok(Next::Finish("its controller replaces the pods".to_owned())),
        }
    }

    async fn step(&self, created_job: &mut CreatedJob) -> Result<Outcome, RequestError> {
        match self.next(*created_job).await? {
            Next::Step(step) => match self.objection().await? {
                Some(state) => Ok(Outcome::Stayed(state)),
                None => self.take(step, created_job).await,
            },
            Next::Finish(text) => {
                // The Job that was found may be gone by the next try.
                *created_job = (self.pending.restart == Restart::Job).then_some(self.pending.roll);
                let outcome = self.finish(text).await?;
                created_job.take_if(|_| matches!(outcome, Outcome::Finished(_)));
                Ok(outcome)
            }
            Next::Stay(state) => Ok(Outcome::Stayed(state)),
        }
    }

    /// The stored record may be behind a live hold or a source, so the policy is asked before each step.
    async fn objection(&self) -> Result<Option<RestartState>, RequestError> {
        let mut touch = Touch::new(self.client, &self.workload.id, Instruction::default());
        touch.dry_run = true;
        let Touched { receipt: Some(_), object: Some(object), .. } = touch.send().await? else {
            return Ok(Some(RestartState::Waiting(NOT_ANSWERING.to_owned())));
        };
        if object.metadata.resource_version.as_deref() != Some(self.workload.resource_version()) {
            return Ok(Some(RestartState::Underway(BEING_WRITTEN.to_owned())));
        }
        Ok(match pending_restart(&object).filter(|pending| pending.roll == self.pending.roll) {
            Some(pending) => reason_to_wait(&pending).map(RestartState::Waiting),
            None => Some(RestartState::Waiting("a newer change comes first".to_owned())),
        })
    }

    async fn take(&self, step: Step, created_job: &mut CreatedJob) -> Result<Outcome, RequestError> {
        let ((to_do, done), namespace) = (step.words(), &self.workload.id.namespace);
        let result = match step {
            Step::Evict(pod) => pods::evict(self.client, namespace, &pod).await,
            Step::CreateJob { job, .. } => {
                let resource = ApiResource::erase::<Job>(&());
                let result = Collection::namespaced(self.client, &resource, namespace).create(&job).await;
                if matches!(result, Ok(IgnoredAny) | Err(RequestError::Conflict)) {
                    *created_job = Some(self.pending.roll);
                }
                result.map(drop)
            }
        };
        let not_yet = |cause: &str| Ok(Outcome::Stayed(RestartState::Underway(format!("cannot {to_do} yet: {cause}"))));
        match result {
            Ok(()) => Ok(Outcome::Stepped(done)),
            Err(RequestError::NotFound | RequestError::Conflict) => not_yet("another client took this step first"),
            Err(RequestError::TooManyRequests(cause)) => not_yet(&cause),
            Err(error) => Err(error),
        }
    }

    async fn finish(&self, text: String) -> Result<Outcome, RequestError> {
        // Argo spares pods of the very second of `restartAt`, and one of this second may be older than the change.
        let done = Instruction::Done { roll: self.pending.roll, at: clock::seconds() + 1 };
        let touched = Touch::new(self.client, &self.workload.id, done).send().await?;
        Ok(match touched.object.as_ref().and_then(pending_restart) {
            _ if touched.receipt.is_none() => Outcome::Stayed(RestartState::Waiting(NOT_ANSWERING.to_owned())),
            None if touched.object.is_none() => Outcome::Stayed(RestartState::Underway(BEING_WRITTEN.to_owned())),
            None if touched.effect == Effect::Nothing => Outcome::Stayed(nothing_pending()),
            None => Outcome::Finished(text),
            Some(pending) => Outcome::Stayed(match reason_to_wait(&pending) {
                Some(reason) => RestartState::Waiting(reason),
                None => RestartState::Underway("a newer change has come".to_owned()),
            }),
        })
    }
}

fn pending_restart(object: &WorkloadObject) -> Option<PendingRestart> {
    object.record()?.pending_restart
}
