//! Restarts that a stamp cannot bring about: the policy notes them as owed, and the command carries them out.
//!
//! A [`Mechanism`] reads the cluster and names the next step. This module checks that the policy
//! still wants it, and takes it. Nothing is remembered in between, and every step is one that the
//! API server takes only once. So a kill, or a second process at the same work, repeats nothing.

mod course;
mod evict;
mod job;
mod objects;
mod restart_at;
mod restarter;

use std::{fmt, time::Duration};

use jiff::Timestamp;
use kube::{
    Api, Client,
    api::{ApiResource, DynamicObject, PostParams},
    core::Request,
};
use restamp_policy::{
    record::{Owed, Record},
    settings::Restart,
    touch::Purpose,
};
use serde_json::Value;
use tokio::time::{sleep, timeout};

use self::course::Course;
pub(crate) use self::{
    course::News,
    restarter::{RestartNews, Restarter},
};
use crate::{
    failure::Failure,
    pace,
    touch::{Effect, Knock, WorkloadId, record_of},
};

/// For the requests of one turn together.
const TIMEOUT: Duration = Duration::from_secs(120);

/// Where a restart is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum RestartState {
    Done(String),
    /// It should go on by itself, and soon.
    Underway(String),
    /// It may stay here for any time.
    Waiting(String),
    /// Someone has to look. It goes on when the cause is gone.
    Stopped(String),
}

impl fmt::Display for RestartState {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Done(text) => write!(formatter, "{text}"),
            Self::Underway(text) => write!(formatter, "restarting: {text}"),
            Self::Waiting(text) => write!(formatter, "restart waits: {text}"),
            Self::Stopped(text) => write!(formatter, "restart stopped: {text}"),
        }
    }
}

/// One way to restart a workload.
trait Mechanism {
    /// Only reads.
    async fn next(debt: &Debt) -> Result<Next, Failure>;
}

enum Next {
    Step(Step),
    /// Tell the policy that nothing more is owed. The text is what was achieved.
    Finish(String),
    Stay(RestartState),
}

/// The creation of an object. The API server must refuse it the second time.
struct Step {
    resource: ApiResource,
    /// Below the workload's namespace.
    path: String,
    object: Value,
    /// Such as `evict pod web-4` and `evicted pod web-4`.
    to_do: String,
    done: String,
}

/// A stored workload that is owed a restart.
struct Debt {
    client: Client,
    id: WorkloadId,
    workload: DynamicObject,
    record: Record,
    owed: Owed,
}

/// What came of one look at a workload.
#[derive(Clone, Debug, PartialEq)]
enum Turn {
    Stepped(String),
    Finished(String),
    Stayed(RestartState),
}

fn nothing_owed() -> RestartState {
    RestartState::Done("no restart is owed any more".to_owned())
}

/// Where a workload's restart is. Only reads.
pub(crate) async fn inspect(client: &Client, workload: &WorkloadId) -> Result<RestartState, Failure> {
    let Some(debt) = Debt::read(client, workload).await? else { return Ok(nothing_owed()) };
    Ok(match bounded(debt.next()).await? {
        Next::Step(step) => RestartState::Underway(format!("`restamp watch` or `restamp sync` has to {}", step.to_do)),
        Next::Finish(_) => RestartState::Underway("`restamp watch` or `restamp sync` has to complete it".to_owned()),
        Next::Stay(standing) => standing,
    })
}

/// Takes steps, and tells each, until the restart is no longer under way or has stood still for `patience`.
pub(crate) async fn carry_out(
    client: &Client,
    workload: &WorkloadId,
    patience: Duration,
    mut tell: impl FnMut(&str),
) -> Result<RestartState, Failure> {
    let mut course = Course::new(patience);
    while let Some(debt) = Debt::read(client, workload).await? {
        match course.judge(debt.take_turn().await?) {
            Turn::Stepped(text) => tell(&text),
            Turn::Finished(text) => return Ok(RestartState::Done(text)),
            Turn::Stayed(RestartState::Underway(_)) => {}
            Turn::Stayed(standing) => return Ok(standing),
        }
        sleep(course.pause()).await;
    }
    Ok(nothing_owed())
}

impl Debt {
    async fn read(client: &Client, id: &WorkloadId) -> Result<Option<Self>, Failure> {
        let api: Api<DynamicObject> = Api::namespaced_with(client.clone(), &id.namespace, &*id.resource);
        let get = async { api.get_opt(&id.name).await.map_err(|error| Failure::of(&error, "get", &id.resource)) };
        let workload = bounded(get).await?.filter(|workload| workload.metadata.deletion_timestamp.is_none());
        Ok(workload.and_then(|workload| {
            let record = record_of(&workload.metadata)?;
            Some(Self { client: client.clone(), id: id.clone(), owed: record.owed()?.clone(), workload, record })
        }))
    }

    async fn next(&self) -> Result<Next, Failure> {
        if let Some(reason) = reason_to_wait(&self.owed) {
            return Ok(Next::Stay(RestartState::Waiting(reason)));
        }
        match self.owed.restart {
            Restart::Evict => evict::Evict::next(self).await,
            Restart::Job => job::RunJob::next(self).await,
            Restart::RestartAt => restart_at::RestartAt::next(self).await,
            Restart::Rollout => Ok(Next::Finish("its controller replaces the pods".to_owned())),
        }
    }

    async fn take_turn(&self) -> Result<Turn, Failure> {
        bounded(async {
            match self.next().await? {
                Next::Step(step) => match self.objection().await? {
                    Some(standing) => Ok(Turn::Stayed(standing)),
                    None => self.take(step).await,
                },
                Next::Finish(text) => self.finish(text).await,
                Next::Stay(standing) => Ok(Turn::Stayed(standing)),
            }
        })
        .await
    }

    /// The stored record may be behind a live hold or a source, so the policy is asked before each step.
    async fn objection(&self) -> Result<Option<RestartState>, Failure> {
        let touched = Knock::new(&self.client, &self.id).dry_run(true).send().await?;
        if touched.receipt.is_none() {
            return Ok(Some(RestartState::Waiting("the policy is not answering".to_owned())));
        }
        if touched.metadata.resource_version != self.workload.metadata.resource_version {
            return Ok(Some(RestartState::Underway("the workload is being written".to_owned())));
        }
        let record = record_of(&touched.metadata).unwrap_or_default();
        Ok(match record.owed().filter(|owed| owed.roll == self.owed.roll) {
            Some(owed) => reason_to_wait(owed).map(RestartState::Waiting),
            None => Some(RestartState::Waiting("a newer change comes first".to_owned())),
        })
    }

    async fn take(&self, Step { resource, path, object, to_do, done }: Step) -> Result<Turn, Failure> {
        let root = if resource.group.is_empty() { "api" } else { "apis" };
        let url = format!("/{root}/{}/namespaces/{}/{path}", resource.api_version, self.id.namespace);
        let params = PostParams { field_manager: Some(Purpose::Check.field_manager()), ..PostParams::default() };
        let request = Request::new(url).create(&params, object.to_string().into_bytes());
        let request = request.map_err(|error| Failure::Other(error.to_string()))?;
        match self.client.request_text(request).await {
            Ok(_) => Ok(Turn::Stepped(done)),
            // Someone else was first (404, 409), or a disruption budget has no room (429).
            Err(kube::Error::Api(status)) if matches!(status.code, 404 | 409 | 429) => {
                Ok(Turn::Stayed(RestartState::Underway(format!("cannot {to_do} yet: {}", status.message))))
            }
            Err(error) => Err(Failure::of(&error, "create", &resource)),
        }
    }

    async fn finish(&self, text: String) -> Result<Turn, Failure> {
        let purpose = Purpose::Done { roll: self.owed.roll, at: restart_at::cutoff(Timestamp::now()) };
        let touched = Knock::new(&self.client, &self.id).purpose(purpose).send().await?;
        let record = record_of(&touched.metadata).unwrap_or_default();
        Ok(match record.owed() {
            _ if touched.receipt.is_none() => {
                Turn::Stayed(RestartState::Waiting("the policy is not answering".to_owned()))
            }
            None if touched.effect == Effect::Nothing => Turn::Stayed(nothing_owed()),
            None => Turn::Finished(text),
            Some(owed) => Turn::Stayed(match reason_to_wait(owed) {
                Some(reason) => RestartState::Waiting(reason),
                None => RestartState::Underway("a newer change has come".to_owned()),
            }),
        })
    }

    fn spec(&self) -> &Value {
        &self.workload.data["spec"]
    }
}

fn reason_to_wait(owed: &Owed) -> Option<String> {
    if owed.held {
        return Some("a hold is on, a required source is missing, or a newer change waits".to_owned());
    }
    let window = owed.window.as_ref()?;
    let is_open = window.parse().is_ok_and(|window| pace::is_open(&window, Timestamp::now()));
    (!is_open).then(|| format!("its window, {window}, is not open"))
}

async fn bounded<T>(requests: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    timeout(TIMEOUT, requests).await.unwrap_or(Err(Failure::TimedOut))
}
