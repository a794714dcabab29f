//! `restamp rollout undo`: pinned workloads return to the version before. The source is never written.

use std::collections::BTreeSet;

use anyhow::Result;
use futures::{StreamExt, stream};
use restamp_policy::{instruction::Instruction, pins::Pins, source::SourceId};

use super::{
    outcome::{self, NOT_TAKEN, Outcome},
    steer::SteerOptions,
};
use crate::{
    cluster::error::RequestError,
    cmd::common::{
        answer::Answer,
        statuses::{CONCURRENCY, PolicyClient, Row},
    },
    evaluate::SourceRef,
    report::EventKind,
    workload::status::Phase,
};

const NOT_UNDONE: &str = "skipped";

pub(super) async fn run(options: SteerOptions) -> Result<Answer> {
    let (format, dry_run) = (options.common.output, options.dry_run);
    let (mut statuses, users) = options.read().await?;

    // A workload that reads other keys has an older version, and its version before is of another change.
    let mut in_latest_change = BTreeSet::new();
    for Row { workload, .. } in &statuses.rows {
        let source = &users.tracked[&workload.id];
        let present = statuses.evaluator.present_version(&SourceRef::of(source, &workload.id.namespace)).await;
        let is_waiting = workload.live_record().is_some_and(|record| record.waiting_sources().any(|it| it == source));
        if is_waiting || (present.is_some() && Pins::of(workload.template()).version(source) == present.as_deref()) {
            in_latest_change.insert(&workload.id);
        }
    }
    let policy = statuses.policy();
    let results = stream::iter(&statuses.rows).map(async |row| {
        let (id, source) = (&row.workload.id, &users.tracked[&row.workload.id]);
        let result = match Pins::of(row.workload.template()).version(source) {
            None => {
                Ok(Outcome::new(&row.workload, NOT_UNDONE, "it is not pinned, so the source itself must be reverted"))
            }
            Some(_) if in_latest_change.is_empty() || in_latest_change.contains(id) || row.phase == Phase::Stale => {
                undo(&policy, row, source, dry_run).await
            }
            Some(_) => Ok(Outcome::new(&row.workload, "unaffected", "the last change did not affect it")),
        };
        (id, result)
    });
    let mut outcomes = Vec::new();
    for (id, result) in results.buffered(CONCURRENCY).collect::<Vec<_>>().await {
        match result {
            Ok(outcome) => outcomes.push(outcome),
            Err(error) => statuses.remarks.add_error(&format!("cannot write {id}"), &error),
        }
    }

    let has_findings = outcomes.iter().any(|outcome| outcome.result == NOT_UNDONE);
    if !outcomes.is_empty() {
        statuses
            .remarks
            .add_note(format!("{} itself still holds the value; revert or fix it where it is defined", users.source));
    }
    let nothing = "nothing was undone".to_owned();
    Ok(Answer { has_findings, ..outcome::answer(statuses, &users, &outcomes, (format, dry_run), nothing).await })
}

async fn undo(policy: &PolicyClient, row: &Row, source: &SourceId, dry_run: bool) -> Result<Outcome, RequestError> {
    let after = policy.touch(&row.workload, Instruction::Undo(source.clone()), dry_run).await?;
    let is_behind = after.workload.changes().behind.contains(source);
    let outcome = match after.phase {
        Phase::Unanswered => return Err(RequestError::Other(NOT_TAKEN.to_owned())),
        _ if !is_behind => {
            return Ok(Outcome::new(
                &row.workload,
                NOT_UNDONE,
                "it has no earlier version, so the source itself must be reverted",
            ));
        }
        Phase::Rolled => Outcome::new(&row.workload, "undone", "it returns to the version before"),
        _ => Outcome::new(&row.workload, "kept", "it stays on the version that it has"),
    };
    Ok(outcome.with_event(EventKind::Undone, format!("{source} was undone with restamp rollout undo")))
}
