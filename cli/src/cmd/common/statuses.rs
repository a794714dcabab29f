//! The status of each selected workload, for `restamp status`, `sync` and `explain`.
//!
//! `policy` finds what the policy says of a workload, `pods` whether its pods have followed, `copies` whether its
//! copies are refused, and `pacing` what the watcher is doing about those that wait. Each fills in a [`Row`].
//! `pods` sorts them with `old_pods`, and decides by the table in `arrival`.

mod arrival;
mod copies;
mod old_pods;
mod output;
mod pacing;
mod pods;
mod policy;
mod restarts;
mod row;
mod selected;

use std::sync::Arc;

use anyhow::Result;

pub(crate) use self::{
    output::{halt_lines, halt_to_json},
    policy::PolicyClient,
    row::{Row, style},
    selected::{CONCURRENCY, Statuses, WorkloadOptions},
};
use crate::{cluster::rate::Rate, workload::Stored};

impl Statuses {
    /// Finds each workload's status, and writes nothing.
    pub async fn read(&mut self, rate: Rate) -> Result<()> {
        let row_of = async |policy: &PolicyClient, workload: &Arc<Stored>| {
            let mut row = policy.ask(workload).await?;
            row.check_pods(None, policy).await;
            Ok(row)
        };
        let workloads = self.list().await?;
        self.collect(&workloads, rate, row_of).await;
        self.add_pacing(None).await;
        self.add_refused_copies().await;
        self.find_outages();
        Ok(())
    }
}
