//! The selected workloads, and a row for each.

use std::{pin::pin, sync::Arc};

use anyhow::Result;
use futures::{StreamExt, stream};
use indicatif::ProgressBar;

use super::{PolicyClient, Row};
use crate::{
    cluster::{
        connection::{ClusterOptions, Connection},
        error::RequestError,
        rate::{Limiter, Rate},
    },
    cmd::common::{
        answer::{Format, Remarks},
        inventory,
        schedule::Schedule,
        selection::Selection,
    },
    controller::rollout::HaltedSource,
    evaluate::{Evaluator, SettingsOptions},
    workload::{
        Stored,
        status::{Phase, WaitCause},
    },
};

pub(crate) const CONCURRENCY: usize = 8;

#[derive(clap::Args)]
pub(crate) struct WorkloadOptions {
    #[command(flatten)]
    pub selection: Selection,
    /// The form of the output
    #[arg(short, long, value_enum, default_value = "table")]
    pub output: Format,
    #[command(flatten)]
    pub settings: SettingsOptions,
    #[command(flatten)]
    pub cluster: ClusterOptions,
}

pub(crate) struct Statuses {
    pub connection: Connection,
    pub evaluator: Evaluator,
    pub selection: Selection,
    /// The selected workloads, as they were stored when they were last listed.
    pub listed: Vec<Arc<Stored>>,
    pub schedule: Schedule,
    /// In the order of their namespace, kind and name.
    pub rows: Vec<Row>,
    pub halts: Vec<HaltedSource>,
    pub remarks: Remarks,
}

impl Statuses {
    pub async fn new(options: WorkloadOptions) -> Result<Self> {
        let mut connection = options.cluster.connect().await?;
        let evaluator = Evaluator::new(&connection.client, &options.settings).await?;
        evaluator.add_kinds_to(&mut connection);
        let (listed, schedule, rows, halts, remarks) = Default::default();
        Ok(Self { connection, evaluator, selection: options.selection, listed, schedule, rows, halts, remarks })
    }

    pub async fn list(&mut self) -> Result<Vec<Arc<Stored>>> {
        self.listed = inventory::list(&self.connection, &self.selection, &mut self.remarks).await?;
        Ok(self.listed.clone())
    }

    pub fn policy(&self) -> PolicyClient {
        PolicyClient::new(self.connection.client.clone(), self.evaluator.clone())
    }

    /// A workload that waits may be down already, such as from a mounted file that it has reread.
    pub fn find_outages(&mut self) {
        for row in &mut self.rows {
            if row.phase == Phase::Waiting && row.waits_for != Some(WaitCause::Restarting) && row.workload.is_down() {
                row.phase = Phase::Down;
            }
        }
    }

    /// Makes a row of each of these workloads.
    pub async fn collect(
        &mut self,
        workloads: &[Arc<Stored>],
        rate: Rate,
        row_of: impl AsyncFn(&PolicyClient, &Arc<Stored>) -> Result<Row, RequestError>,
    ) {
        let policy = self.policy();
        self.rows.clear();
        let progress = ProgressBar::new(workloads.len() as u64);
        let spaced = stream::unfold((workloads.iter(), Limiter::new(rate)), async |(mut rest, mut limiter)| {
            let workload = rest.next()?;
            limiter.wait().await;
            Some((workload, (rest, limiter)))
        });
        let results = spaced.map(async |workload| (workload, row_of(&policy, workload).await));
        let mut results = pin!(results.buffered(CONCURRENCY));
        while let Some((workload, result)) = results.next().await {
            progress.inc(1);
            match result {
                Ok(row) => self.rows.push(row),
                Err(error) => self.remarks.add_error(&format!("cannot touch {}", workload.id), &error),
            }
        }
        progress.finish_and_clear();
        policy.add_remarks(&self.rows, &mut self.remarks);
    }
}
