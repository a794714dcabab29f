//! One touch of every workload, for `restamp status` and `restamp sync`.

mod output;

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use futures::{StreamExt, stream};
use indicatif::ProgressBar;
use kube::api::{Api, ApiResource, ListParams};
pub(crate) use output::Format;
use restamp_policy::receipt::Finding;
use serde::Serialize;

use crate::{
    connection::{Connection, Metadata},
    failure::Failure,
    rate::{Limiter, Rate},
    touch::{Glimpse, Knock, Touched, WorkloadId, record_of},
};

const PAGE_SIZE: u32 = 250;
const LIST_TIMEOUT: Duration = Duration::from_secs(60);
const CONCURRENCY: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    DryRun,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum State {
    Current,
    /// A touch would roll it.
    Stale,
    Rolled,
    Waiting,
    Unreadable,
    /// It has a record, and the policy did not see the touch.
    Unanswered,
}

#[derive(Serialize)]
struct Row {
    namespace: String,
    kind: String,
    name: String,
    state: State,
    sources: Vec<String>,
    warnings: Vec<String>,
    /// Whether it is current now. One that rolled may still have a source that cannot be read.
    #[serde(skip)]
    is_settled: bool,
}

/// What the touches found.
pub(crate) struct Survey {
    mode: Mode,
    rows: Vec<Row>,
    pub notes: Vec<String>,
    pub errors: BTreeSet<String>,
}

struct Listed {
    id: WorkloadId,
    /// `None` if it has no record.
    rolls: Option<u64>,
    glimpse: Glimpse,
}

impl Survey {
    pub async fn run(connection: &Connection, mode: Mode, rate: Rate) -> Self {
        let discovery = connection.discover().await;
        let notes = discovery.lacking.iter().map(|kind| format!("the cluster has no {kind}")).collect();
        let mut survey = Self { mode, rows: Vec::new(), notes, errors: discovery.errors.into_iter().collect() };
        let mut workloads = Vec::new();
        for resource in discovery.kinds.values() {
            for scope in connection.scopes() {
                if let Err(failure) = list(connection.api(resource, scope), resource, &mut workloads).await {
                    survey.add_error(&format!("cannot list {}", resource.plural), &failure);
                }
            }
        }
        workloads.sort_by(|one, other| one.id.cmp(&other.id));
        survey.touch_all(connection, &workloads, rate).await;
        survey
    }

    /// 0 if all are current, 1 if not, and 2 if that is not known.
    pub fn exit_code(&self) -> u8 {
        if self.errors.is_empty() { self.rows.iter().any(|row| !row.is_settled).into() } else { 2 }
    }

    async fn touch_all(&mut self, connection: &Connection, workloads: &[Listed], rate: Rate) {
        let progress = ProgressBar::new(workloads.len() as u64);
        let dry_run = self.mode == Mode::DryRun;
        let paced = stream::unfold((workloads.iter(), Limiter::new(rate)), async |(mut rest, mut limiter)| {
            let workload = rest.next()?;
            limiter.wait().await;
            Some((workload, (rest, limiter)))
        });
        let touches = paced.map(async |workload| {
            (
                workload,
                Knock::new(&connection.client, &workload.id).seen(workload.glimpse).dry_run(dry_run).send().await,
            )
        });
        let mut touches = Box::pin(touches.buffered(CONCURRENCY));
        let (mut answered, mut silent) = (0, 0);
        while let Some((workload, result)) = touches.next().await {
            progress.inc(1);
            match result {
                Ok(touched) => {
                    *(if touched.receipt.is_some() { &mut answered } else { &mut silent }) += 1;
                    self.rows.extend(row(workload, touched, self.mode));
                }
                Err(failure) => self.add_error(&format!("cannot touch {}", workload.id), &failure),
            }
        }
        progress.finish_and_clear();

        let unanswered = self.rows.iter().filter(|row| row.state == State::Unanswered).count();
        if unanswered > 0 || (answered == 0 && silent > 0) {
            let count = if answered == 0 { silent } else { unanswered };
            self.errors.insert(format!(
                "the policy is not answering for {count} of {} workloads; is its server running, and do its rules cover them?",
                workloads.len()
            ));
        }
    }

    fn add_error(&mut self, doing: &str, failure: &Failure) {
        match failure {
            // Deleted since it was listed.
            Failure::NotFound => false,
            Failure::MissingRight { .. } => self.errors.insert(failure.to_string()),
            _ => self.errors.insert(format!("{doing}: {failure}")),
        };
    }
}

async fn list(api: Api<Metadata>, resource: &Arc<ApiResource>, workloads: &mut Vec<Listed>) -> Result<(), Failure> {
    let mut params = ListParams::default().limit(PAGE_SIZE);
    loop {
        let page = tokio::time::timeout(LIST_TIMEOUT, api.list(&params)).await.map_err(|_| Failure::TimedOut)?;
        let page = page.map_err(|error| Failure::of(&error, "list", resource))?;
        for metadata in
            page.items.iter().map(|item| &item.metadata).filter(|metadata| metadata.deletion_timestamp.is_none())
        {
            workloads.push(Listed {
                id: WorkloadId::of(resource, metadata),
                rolls: record_of(metadata).map(|record| record.rolls()),
                glimpse: Glimpse::of(metadata),
            });
        }
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(()),
        }
    }
}

/// `None` for a workload that is not tracked.
fn row(workload: &Listed, touched: Touched, mode: Mode) -> Option<Row> {
    let (state, sources, is_settled) = match &touched.receipt {
        Some(receipt) => {
            let (finding, sources) = receipt.findings().next()?;
            let state = match finding {
                Finding::Rolled if mode == Mode::DryRun => State::Stale,
                Finding::Rolled => State::Rolled,
                Finding::Unreadable => State::Unreadable,
                Finding::Waiting => State::Waiting,
                Finding::Current => State::Current,
                Finding::Untracked => return None,
            };
            (
                state,
                sources.to_vec(),
                matches!(state, State::Current | State::Rolled) && receipt.findings().count() == 1,
            )
        }
        None => workload.rolls.map(|_| (State::Unanswered, Vec::new(), false))?,
    };
    let WorkloadId { resource, namespace, name } = workload.id.clone();
    Some(Row { namespace, kind: resource.kind.clone(), name, state, sources, warnings: touched.warnings, is_settled })
}
