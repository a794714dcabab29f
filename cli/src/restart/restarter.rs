//! The watcher's end: follows every restart that is owed, a turn at a time.

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use kube::{Client, ResourceExt};
use tokio::time::{Instant, sleep_until};

use super::{Course, Debt, News, RestartState, Turn, nothing_owed};
use crate::{failure::Failure, touch::WorkloadId};

const MAX_IN_FLIGHT: usize = 4;

/// News of one workload's restart.
pub(crate) struct RestartNews {
    pub workload: WorkloadId,
    pub uid: Option<String>,
    pub sources: Vec<String>,
    pub news: News,
    pub text: String,
}

/// The workload as it was read, if it was and owed anything, and what came of it.
type Taken = (WorkloadId, Option<Debt>, Result<Turn, Failure>);

struct Followed {
    course: Course,
    /// `None` during a turn.
    due: Option<Instant>,
    /// Its record was seen anew during this turn, which may have read an older one.
    is_outdated: bool,
    uid: Option<String>,
    sources: Vec<String>,
    failure: Option<Failure>,
}

pub(crate) struct Restarter {
    client: Client,
    patience: Duration,
    is_active: bool,
    followed: BTreeMap<WorkloadId, Followed>,
    turns: FuturesUnordered<LocalBoxFuture<'static, Taken>>,
    reports: VecDeque<RestartNews>,
}

impl Restarter {
    /// A restart that makes no progress for `patience` counts as stopped.
    pub fn new(client: Client, patience: Duration) -> Self {
        let (followed, turns, reports) = Default::default();
        Self { client, patience, is_active: true, followed, turns, reports }
    }

    /// The workload's record says that a restart is owed.
    pub fn owe(&mut self, workload: &WorkloadId) {
        let followed = self.followed.entry(workload.clone()).or_insert_with(|| Followed {
            course: Course::new(self.patience),
            due: Some(Instant::now()),
            is_outdated: false,
            uid: None,
            sources: Vec::new(),
            failure: None,
        });
        match &mut followed.due {
            Some(due) => *due = Instant::now().min(*due),
            None => followed.is_outdated = true,
        }
    }

    /// While it is not active, it remembers what is owed and starts no turn.
    pub fn set_active(&mut self, is_active: bool) {
        self.is_active = is_active;
    }

    /// Does the work until there is news. Nothing is lost if the future is dropped.
    pub async fn next(&mut self) -> RestartNews {
        loop {
            if let Some(report) = self.reports.pop_front() {
                return report;
            }
            let has_room = self.is_active && self.turns.len() < MAX_IN_FLIGHT;
            let dues = self.followed.iter().filter_map(|(workload, followed)| Some((followed.due?, workload)));
            let first = has_room.then(|| dues.min()).flatten().map(|(due, workload)| (due, workload.clone()));
            let wait = async {
                let (due, workload) = first?;
                sleep_until(due).await;
                Some(workload)
            };
            tokio::select! {
                Some(taken) = self.turns.next() => self.finish_turn(taken),
                Some(workload) = wait => self.start_turn(workload),
                else => std::future::pending().await,
            }
        }
    }

    fn start_turn(&mut self, workload: WorkloadId) {
        self.followed.entry(workload.clone()).and_modify(|followed| followed.due = None);
        let client = self.client.clone();
        self.turns.push(Box::pin(async move {
            match Debt::read(&client, &workload).await {
                Ok(Some(debt)) => {
                    let turn = debt.take_turn().await;
                    (workload, Some(debt), turn)
                }
                Ok(None) => (workload, None, Ok(Turn::Stayed(nothing_owed()))),
                Err(failure) => (workload, None, Err(failure)),
            }
        }));
    }

    fn finish_turn(&mut self, (workload, debt, result): Taken) {
        let Some(followed) = self.followed.get_mut(&workload) else { return };
        if let Some(debt) = debt {
            followed.uid = debt.workload.uid();
            followed.sources = debt.owed.sources.iter().map(ToString::to_string).collect();
        }
        let earlier_failure = std::mem::replace(&mut followed.failure, result.as_ref().err().cloned());
        let new_failure = followed.failure.as_ref().filter(|_| earlier_failure.is_none());
        let mut all_news = Vec::from_iter(new_failure.map(|failure| (News::Failed, failure.to_string())));
        let turn = followed.course.judge(result.unwrap_or_else(|failure| Turn::Stayed(after(&failure))));
        let is_over = matches!(turn, Turn::Finished(_) | Turn::Stayed(RestartState::Done(_)));
        all_news.extend(followed.course.news(turn));
        self.reports.extend(all_news.into_iter().map(|(news, text)| RestartNews {
            workload: workload.clone(),
            uid: followed.uid.clone(),
            sources: followed.sources.clone(),
            news,
            text,
        }));
        followed.due = Some(Instant::now() + followed.course.pause());
        if !std::mem::take(&mut followed.is_outdated) && is_over {
            self.followed.remove(&workload);
        }
    }
}

fn after(failure: &Failure) -> RestartState {
    match failure {
        Failure::MissingRight { .. } | Failure::Denied(_) => RestartState::Stopped(failure.to_string()),
        _ => RestartState::Underway(failure.to_string()),
    }
}
