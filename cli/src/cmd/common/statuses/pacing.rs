//! What pacing adds to a status: a halt, a bake, and what a change waits for.

use std::{collections::BTreeMap, sync::Arc};

use restamp_policy::{instruction::Instruction, reason::Blocker, record::Verdict};

use super::{Row, Statuses};
use crate::{
    cmd::common::{answer::Remarks, inventory, schedule::Schedule, selection::Selection},
    controller::rollout::HaltedSource,
    workload::{
        Stored,
        progress::RolloutProgress,
        status::{Phase, WaitCause},
        touch::Touch,
    },
};

const WATCHER_UNCHECKED: &str = "not checked: whether a watcher is running; that needs permission to list leases";

impl Statuses {
    /// With a source's kind and name, only its halts and bakes count.
    pub async fn add_pacing(&mut self, source: Option<&str>) {
        self.update_schedule().await;
        let is_its = |name: &str| source.is_none_or(|source| source == name);
        let has_failed =
            |halt: &HaltedSource, row: &Row| is_its(&halt.source) && halt.failed.as_deref() == Some(&row.workload.id);
        let waits_behind =
            |halt: &HaltedSource, row: &Row| row.phase == Phase::Waiting && halt.concerns(&row.workload.id);
        self.halts = self.schedule.halts.clone();
        self.halts.retain(|halt| self.rows.iter().any(|row| has_failed(halt, row) || waits_behind(halt, row)));
        for row in &mut self.rows {
            let workload = row.workload.clone();
            let changes = workload.changes();
            let pending =
                changes.trials().filter(|(_, trial)| trial.verdict == Verdict::Pending).map(|(source, _)| source);
            let pending = Vec::from_iter(pending.filter(|it| is_its(it.without_namespace())));
            let failed_with = self.halts.iter().filter(|halt| has_failed(halt, row));
            let failed_with = Vec::from_iter(failed_with.map(|halt| halt.source.clone()));
            match row.phase {
                Phase::Waiting if changes.is_paced_now() => add_planned_cause(row, &self.schedule),
                Phase::Waiting | Phase::Stale | Phase::Unreadable | Phase::Unanswered | Phase::Untracked => {}
                _ if !failed_with.is_empty() => {
                    let detail = row.detail.take();
                    row.set(Phase::Stuck, detail);
                    (row.waits_for, row.sources) = (Some(WaitCause::Halted(row.workload.id.to_string())), failed_with);
                }
                Phase::Current | Phase::Unchecked if !pending.is_empty() => {
                    match row.workload.rollout_progress() {
                        RolloutProgress::Complete => row.set(Phase::Baking, None),
                        _ if row.workload.why_pods_stay().is_some() && row.workload.has_all_pods_ready() => {
                            row.set(Phase::Baking, None)
                        }
                        RolloutProgress::Underway(cause) | RolloutProgress::Stuck(cause) => {
                            row.set(Phase::Rolling, Some(cause))
                        }
                    }
                    row.sources = pending.iter().map(ToString::to_string).collect();
                    if self.schedule.has_watcher(&row.workload.id) == Some(false) {
                        row.detail = Some("no watcher is running, so nothing will end its bake".to_owned());
                    }
                }
                _ => {}
            }
        }
    }

    /// Puts each halt on record that the watcher has not written yet. A release that bypasses the watcher
    /// can take a failure off the record, and that must not free the workloads that wait behind it.
    pub async fn write_halts(&mut self) {
        self.update_schedule().await;
        for (key, decision) in &self.schedule.decisions {
            let halts = Vec::from_iter(decision.halts.iter().filter(|update| update.halt.is_some()).cloned());
            if !halts.is_empty()
                && let Err(error) = Touch::new(&self.connection.client, key, Instruction::Halt(halts)).send().await
            {
                self.remarks.add_error(&format!("cannot record the halt of {key}"), &error);
            }
        }
    }

    async fn update_schedule(&mut self) {
        let by_id = |workload: &Arc<Stored>| (workload.id.clone(), workload.clone());
        let mut all =
            BTreeMap::from_iter(self.listed.iter().chain(self.rows.iter().map(|row| &row.workload)).map(by_id));
        // What a workload waits for may be outside the selection.
        if !self.selection.is_everything() && all.values().any(|workload| workload.changes().is_paced_now()) {
            let others = inventory::list(&self.connection, &Selection::default(), &mut Remarks::default()).await;
            all = others.iter().flatten().map(by_id).chain(all).collect();
        }
        self.schedule
            .update(&self.connection.client, all.values().map(|workload| (&**workload, workload.changes())))
            .await;
    }
}

fn add_planned_cause(row: &mut Row, schedule: &Schedule) {
    let planned = schedule.decisions.get(&row.workload.id).and_then(|decision| decision.waits_for.clone());
    let (mut cause, has_watcher) =
        (planned.unwrap_or(WaitCause::Policy(Blocker::Paced)), schedule.has_watcher(&row.workload.id));
    if has_watcher == Some(false) && !matches!(cause, WaitCause::Halted(_) | WaitCause::Paused) {
        cause = WaitCause::NoWatcher;
    }
    let window = row.workload.changes().wait.as_ref().and_then(|wait| wait.window.clone()).unwrap_or_default();
    let detail = match cause {
        WaitCause::Halted(_) => Some("its change is halted".to_owned()),
        WaitCause::Paused => None,
        WaitCause::Window => Some(format!("{cause} {window:?}")),
        WaitCause::NoWatcher | WaitCause::InvalidNamespaceOrder => Some(cause.to_string()),
        _ => has_watcher.is_none().then(|| WATCHER_UNCHECKED.to_owned()),
    };
    row.set_waiting(cause, detail);
}
