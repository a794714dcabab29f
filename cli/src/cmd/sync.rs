//! `restamp sync`.

mod wait;

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use restamp_policy::instruction::Instruction;

use super::common::{
    answer::Answer,
    flags,
    statuses::{PolicyClient, Row, Statuses, WorkloadOptions},
};
use crate::{
    cluster::{clock, error::RequestError, rate::Rate},
    workload::{Stored, status::Phase},
};

#[derive(clap::Args)]
pub(crate) struct SyncOptions {
    /// Follow the rollouts to their end, paced ones too, and fail if one does
    #[arg(long)]
    wait: bool,
    /// How long to follow rollouts, or a restart that makes no progress; 0 for no limit
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = flags::timeout)]
    timeout: Duration,
    /// Roll paced workloads at once, whatever their turn, window, pause or halt; restamp/hold still applies
    #[arg(long)]
    now: bool,
    /// Record the present content as seen, and restart nothing; needs named workloads or -l
    #[arg(long, conflicts_with_all = ["wait", "now"])]
    no_restart: bool,
    /// How many workloads to check each second, or 0 for no limit
    #[arg(long, default_value = "20")]
    rate: Rate,
    #[command(flatten)]
    workloads: WorkloadOptions,
}

pub(crate) async fn run(options: SyncOptions) -> Result<Answer> {
    let SyncOptions { wait, timeout, now, no_restart, rate, workloads } = options;
    ensure!(
        !no_restart || workloads.selection.is_narrow()?,
        "--no-restart skips a restart for good, so name its workloads, such as deploy/web, or choose them with -l"
    );
    let format = workloads.output;
    let mut statuses = Statuses::new(workloads).await?;
    let workloads = statuses.list().await?;
    if now {
        statuses.write_halts().await;
    }
    if no_restart {
        statuses.collect(&workloads, rate, record_as_seen).await;
    } else {
        statuses.collect(&workloads, rate, async |policy, workload| roll(policy, workload, now).await).await;
        statuses.carry_out_restarts(timeout).await;
    }
    statuses.add_pacing(None).await;
    if wait {
        statuses.wait_for_rollouts(timeout).await;
        statuses.add_pacing(None).await;
    }
    statuses.find_outages();
    statuses.answer(format, |row| row.phase != Phase::Current)
}

async fn roll(policy: &PolicyClient, workload: &Arc<Stored>, now: bool) -> Result<Row, RequestError> {
    let instruction = if now { Instruction::Now { at: clock::seconds() } } else { Instruction::default() };
    let mut row = policy.touch(workload, instruction, false).await?;
    match row.phase {
        Phase::Current => row.check_pods(None, policy).await,
        Phase::Rolled => row.needs_attention |= workload.why_pods_stay().is_some(),
        _ => {}
    }
    Ok(row)
}

async fn record_as_seen(policy: &PolicyClient, workload: &Arc<Stored>) -> Result<Row, RequestError> {
    let before = policy.dry_run(workload).await?;
    let mut row = policy.touch(workload, Instruction::NoRestart, false).await?;
    if row.phase == Phase::Current && [Phase::Stale, Phase::Waiting].contains(&before.phase) {
        row.set(Phase::Recorded, None);
        row.sources = before.sources;
    }
    Ok(row)
}
