//! Carrying out the restarts that the policy has left to the command.

use std::time::Duration;

use futures::{StreamExt, stream};
use kube::Client;

use super::{CONCURRENCY, Row, Statuses};
use crate::{
    cluster::error::RequestError,
    report::one_line,
    restart::{self, RestartState},
    workload::{
        WorkloadId,
        status::{Phase, WaitCause},
    },
};

/// As the watcher's default for a restart that makes no progress.
const DEADLINE: Duration = Duration::from_secs(600);

impl Statuses {
    pub async fn carry_out_restarts(&mut self, deadline: Duration) {
        self.carry_out(deadline, |row| row.workload.has_pending_restart() && row.phase != Phase::Unanswered).await;
    }

    /// For workloads that were released since their rows were made.
    pub async fn finish_restarts_without_watcher(&mut self, was_released: impl Fn(&WorkloadId) -> bool) {
        let ids = self.rows.iter().map(|row| &row.workload.id);
        let due =
            Vec::from_iter(ids.filter(|id| was_released(id) && self.schedule.has_watcher(id) == Some(false)).cloned());
        self.carry_out(DEADLINE, |row| due.contains(&row.workload.id)).await;
    }

    async fn carry_out(&mut self, deadline: Duration, is_due: impl Fn(&Row) -> bool) {
        let client = &self.connection.client;
        let restarts =
            stream::iter(self.rows.iter_mut().filter(|row| is_due(row))).map(|row| carry_out(client, row, deadline));
        for (doing, error) in restarts.buffer_unordered(CONCURRENCY).collect::<Vec<_>>().await.into_iter().flatten() {
            self.remarks.add_error(&doing, &error);
        }
    }
}

/// Gives what failed, if anything did.
async fn carry_out(client: &Client, row: &mut Row, deadline: Duration) -> Option<(String, RequestError)> {
    let id = row.workload.id.clone();
    let tell = |step: &str| eprintln!("{id}: {}", one_line(step));
    match restart::carry_out(client, &id, deadline, tell).await {
        Ok(RestartState::Done(_)) if row.phase == Phase::Unreadable => {}
        Ok(RestartState::Done(_)) => {
            row.set(Phase::Rolled, None);
            row.warnings.retain(|warning| !warning.reason.explains_wait());
        }
        Ok(state @ RestartState::Stopped(_)) => row.set(Phase::Stuck, Some(state.to_string())),
        Ok(state) => row.set_waiting(WaitCause::Restarting, Some(state.to_string())),
        Err(error) => {
            row.set_waiting(WaitCause::Restarting, None);
            return Some((format!("cannot restart {id}"), error));
        }
    }
    None
}
