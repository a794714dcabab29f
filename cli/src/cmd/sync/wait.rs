//! `sync --wait`. It polls, and so takes no permission beyond the `list` that `sync` has anyway.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use indicatif::{ProgressBar, ProgressStyle};
use kube::Client;
use restamp_policy::{record::Verdict, workload::Progress};
use tokio::time::{Instant, sleep};

use crate::{
    cluster::error::RequestError,
    cmd::common::{
        inventory,
        statuses::{Row, Statuses},
    },
    report::one_line,
    workload::{Stored, WorkloadId, progress::RolloutProgress, status::Phase},
};

const INTERVAL: Duration = Duration::from_secs(1);

impl Statuses {
    /// Follows the rollouts that it started, and those that a watcher has started or will start in their turn.
    pub(super) async fn wait_for_rollouts(&mut self, timeout: Duration) {
        let deadline = Instant::now() + timeout;
        // A restart that the command has carried out is followed only if a controller does the rest.
        let is_under_way = |row: &&mut Row| {
            let is_carried_out = row.workload.has_pending_restart() && row.workload.why_pods_stay().is_some();
            row.waits_for_its_turn() || (matches!(row.phase, Phase::Rolled | Phase::Rolling) && !is_carried_out)
        };
        let mut pending = Vec::from_iter(self.rows.iter_mut().filter(is_under_way));
        let style =
            ProgressStyle::with_template("{bar:30} {pos}/{len} rolled out  {wide_msg}").expect("a valid template");
        let progress = ProgressBar::new(pending.len() as u64).with_style(style);
        while !pending.is_empty() {
            let before = pending.len();
            let ids = Vec::from_iter(pending.iter().map(|row| row.workload.id.clone()));
            // An API server that is away for a moment is asked again until the time is up.
            let mut fetched = fetch(&self.connection.client, &ids).await;
            if let Ok(workloads) = &mut fetched {
                pending.retain_mut(|row| is_still_rolling(row, workloads.remove(&row.workload.id)));
            }
            progress.inc((before - pending.len()) as u64);
            if Instant::now() >= deadline {
                fetched.err().inspect(|error| self.remarks.add_error("cannot follow the rollouts", error));
                break;
            }
            if let Some(row) = pending.first() {
                progress.set_message(format!(
                    "{}: {}",
                    row.workload.id,
                    one_line(row.detail.as_deref().unwrap_or_default())
                ));
                sleep(INTERVAL).await;
            }
        }
        progress.finish_and_clear();
        let time = humantime::format_duration(timeout);
        for row in pending {
            if row.phase == Phase::Waiting {
                self.remarks.add_note(format!("not every paced workload has had its turn within {time}"));
                continue;
            }
            let missing = row.detail.take().map(|missing| format!(": {missing}")).unwrap_or_default();
            row.set(Phase::Stuck, Some(format!("its rollout has not finished within {time}{missing}")));
        }
    }
}

fn is_still_rolling(row: &mut Row, workload: Option<Stored>) -> bool {
    let Some(workload) = workload else {
        row.set(Phase::Stuck, Some("it was deleted".to_owned()));
        return false;
    };
    let rolls = |workload: &Stored| workload.live_record().map(|record| record.rolls);
    let (has_rolled, workload) = (rolls(&workload) > rolls(&row.workload), Arc::new(workload));
    let changes = workload.changes();
    row.workload = workload.clone();
    if row.phase == Phase::Waiting {
        if changes.wait.is_some() {
            row.waits_for = Some(row.workload.waits_for());
            return row.waits_for_its_turn();
        }
        row.set(if has_rolled { Phase::Rolled } else { Phase::Rolling }, None);
        row.warnings.retain(|warning| !warning.reason.explains_wait());
    }
    // A failure of an earlier change halts that one, and may outlast this rollout.
    let last = changes.trials().max_by_key(|(_, trial)| trial.at);
    if last.is_some_and(|(source, trial)| trial.verdict == Verdict::Failed && row.sources.contains(&source.to_string()))
    {
        row.set(Phase::Stuck, Some("it has failed with its change".to_owned()));
        return false;
    }
    let progress = match row.workload.health().progress(changes) {
        Progress::Underway(missing) if changes.evicts || changes.pending_restart.is_some() => {
            RolloutProgress::Underway(missing)
        }
        Progress::Complete if changes.evicts => RolloutProgress::Complete,
        _ => row.workload.rollout_progress(),
    };
    match progress {
        RolloutProgress::Complete if row.phase == Phase::Rolling => {
            row.set(Phase::Current, None);
            row.sources = row.workload.tracked_sources();
        }
        RolloutProgress::Complete => row.detail = None,
        RolloutProgress::Underway(missing) => row.detail = Some(missing),
        RolloutProgress::Stuck(cause) => row.set(Phase::Stuck, Some(cause)),
    }
    row.phase != Phase::Stuck && row.detail.is_some()
}

/// One list for each namespace and kind, narrowed to a name where there is just one.
async fn fetch(client: &Client, ids: &[WorkloadId]) -> Result<BTreeMap<WorkloadId, Stored>, RequestError> {
    let mut found = BTreeMap::new();
    for group in ids.chunk_by(|one, other| (&one.namespace, &one.resource) == (&other.namespace, &other.resource)) {
        let WorkloadId { resource, namespace, name } = &group[0];
        let params = inventory::named((group.len() == 1).then_some(name));
        let objects = Stored::list(client, resource, Some(namespace), params).await?;
        found.extend(objects.into_iter().map(|one| (one.id.clone(), one)));
    }
    Ok(found)
}
