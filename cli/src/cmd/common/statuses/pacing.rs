//! What pacing adds to a status: a halt, a bake, and what a change waits for.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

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
        self.apply_schedule(source);
    }

    /// The same with the schedule as it is, so that it takes time for the rows alone.
    pub fn apply_schedule(&mut self, source: Option<&str>) {
        let mut halts = BTreeMap::new();
        for row in &mut self.rows {
            let own = Vec::from_iter(
                self.schedule.halts_of(&row.workload.id).filter(|it| stops(it, row, source, &self.schedule)),
            );
            halts.extend(own.iter().map(|halted| ((&halted.source, &halted.halt.workload), *halted)));
            add_pacing_to(row, &own, source, &self.schedule);
        }
        self.halts = halts.into_values().cloned().collect();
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

/// Whether the workload has failed with the change that is asked about, or that change waits behind the halt.
fn stops(halted: &HaltedSource, row: &Row, source: Option<&str>, schedule: &Schedule) -> bool {
    let id = &row.workload.id;
    if source.is_none_or(|source| source == halted.source) {
        return row.phase == Phase::Waiting || halted.failed.as_deref() == Some(id);
    }
    // A halt of one pinned source holds back no other.
    let cause = schedule.decisions.get(id).and_then(|decision| decision.waits_for.as_ref());
    row.phase == Phase::Waiting && matches!(cause, Some(WaitCause::Halted(failed)) if *failed == halted.halt.workload)
}

fn add_pacing_to(row: &mut Row, halts: &[&HaltedSource], source: Option<&str>, schedule: &Schedule) {
    let workload = row.workload.clone();
    let (changes, is_unwatched) = (workload.changes(), schedule.has_watcher(&workload.id) == Some(false));
    let failures = halts.iter().filter(|halted| halted.failed.as_deref() == Some(&workload.id));
    let (retried, failed_with): (Vec<&HaltedSource>, Vec<_>) = failures.partition(|halted| schedule.is_retried(halted));
    let pending = changes.trials().filter(|(_, trial)| trial.verdict == Verdict::Pending).map(|(source, _)| source);
    let pending = pending.filter(|it| source.is_none_or(|source| source == it.without_namespace()));
    let on_trial =
        BTreeSet::from_iter(pending.map(ToString::to_string).chain(retried.iter().map(|it| it.source.clone())));
    match row.phase {
        Phase::Waiting if changes.is_paced_now() && row.waits_for.is_some() => add_planned_cause(row, schedule),
        Phase::Waiting | Phase::Stale | Phase::Unreadable | Phase::Unanswered | Phase::Untracked => {}
        _ if !failed_with.is_empty() => {
            let detail = row.detail.take();
            row.set(Phase::Stuck, detail);
            row.waits_for = Some(WaitCause::Halted(workload.id.to_string()));
            row.sources = failed_with.iter().map(|halted| halted.source.clone()).collect();
        }
        // The watcher has the last word on a trial.
        Phase::Stuck if row.has_failing_pods && !on_trial.is_empty() && !is_unwatched => {
            let detail = row.detail.take();
            row.set(Phase::Rolling, detail);
        }
        Phase::Current | Phase::Unchecked if !on_trial.is_empty() => {
            match workload.progress_of_new_pods() {
                RolloutProgress::Complete => {
                    row.set(Phase::Baking, changes.open_trial().and_then(|it| it.failure.clone()))
                }
                RolloutProgress::Underway(cause) | RolloutProgress::Stuck(cause) => {
                    row.set(Phase::Rolling, Some(cause))
                }
            }
            row.sources = Vec::from_iter(on_trial);
            if is_unwatched {
                row.detail = Some("no watcher is running, so nothing will end its bake".to_owned());
            }
        }
        _ => {}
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
