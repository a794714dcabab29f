//! The commands that end what keeps a workload from running on its configuration.
//!
//! They hold only names that Kubernetes has checked, so they are safe to paste into a shell.

use std::collections::BTreeSet;

use restamp_policy::{
    evaluate::{Evaluation, SourceState},
    reason::Blocker,
};

use crate::{
    cmd::common::statuses::{Row, Statuses},
    workload::status::{Phase, WaitCause},
};

const HOLD: &str = "restamp/hold";

pub(super) fn commands(row: &Row, evaluation: &Evaluation, statuses: &Statuses) -> Vec<String> {
    let (workload, halts) = (&row.workload, &statuses.halts);
    let halted = BTreeSet::from_iter(halts.iter().filter(|halt| halt.concerns(&workload.id)).map(|halt| &halt.source));
    if !halted.is_empty() {
        return halted.into_iter().map(|source| format!("revert or fix {source}")).collect();
    }
    let (namespace, spec) = (&workload.id.namespace, &workload.object["spec"]);
    let it = format!("-n {namespace} {}", workload.id.path());
    let waits_for = workload
        .live_record()
        .and_then(|record| Some(record.wait.as_ref()?.reason))
        .or(evaluation.blocker.map(Blocker::as_stored));
    let phase = if row.phase == Phase::Down { Phase::Waiting } else { row.phase };
    let is_routine = row.waits_for_its_turn() && statuses.schedule.has_watcher(&workload.id) == Some(true);
    let command = match (phase, waits_for) {
        _ if row.waits_for == Some(WaitCause::Paused) => {
            let paused = workload.changes().waiting().filter(|(_, waiting)| waiting.paused);
            return paused.map(|(source, _)| format!("restamp rollout resume -n {namespace} {source}")).collect();
        }
        (Phase::Untracked, _) if workload.is_job() || evaluation.tracked => return Vec::new(),
        (Phase::Untracked, _) => format!("kubectl annotate --overwrite {it} restamp/track=true"),
        (Phase::Stale, _) => format!("restamp sync {it}"),
        _ if row.waits_for == Some(WaitCause::Behind) => {
            format!("revert the source, or to move on: restamp sync --now {it}")
        }
        // Its pods are what it waits for, or the watcher releases it in its turn.
        (Phase::Waiting, _) if row.waits_for.is_none() || is_routine => return Vec::new(),
        (Phase::Waiting, Some(Blocker::Paced)) => format!("restamp sync --now {it}"),
        (Phase::Waiting, Some(Blocker::Hold)) if workload.object["metadata"]["annotations"][HOLD].is_string() => {
            format!("kubectl annotate {it} {HOLD}-")
        }
        (Phase::Waiting, Some(Blocker::Hold)) => format!("turn the hold setting off, then: restamp sync {it}"),
        (Phase::Waiting, Some(Blocker::MissingSource)) => return creations(evaluation, namespace, &it),
        (Phase::Waiting, Some(Blocker::InvalidAnnotation)) => format!("kubectl edit {it}"),
        (Phase::Waiting, None) if workload.has_pending_restart() => format!("restamp sync {it}"),
        (Phase::Stuck, _) if spec["paused"] == true => {
            format!("kubectl patch {it} --type merge -p '{{\"spec\":{{\"paused\":false}}}}'")
        }
        (Phase::Stuck, _) if spec["updateStrategy"]["type"] == "OnDelete" && !workload.has_pending_restart() => {
            format!("delete its pods; for the next change: kubectl annotate {it} restamp/restart=evict")
        }
        _ => return Vec::new(),
    };
    vec![command]
}

fn creations(evaluation: &Evaluation, namespace: &str, it: &str) -> Vec<String> {
    let missing = evaluation.sources.iter().filter(|source| source.required && source.state == SourceState::Missing);
    let creations = missing.map(|source| format!("create {} in {namespace}", source.source));
    let creations = Vec::from_iter(creations);
    let first = if creations.is_empty() { "add what is missing".to_owned() } else { creations.join(", ") };
    vec![format!("{first}, then: restamp sync {it}")]
}
