//! `restamp rollout undo`: pinned workloads return to the version before. The source is never written.

use anyhow::Result;
use futures::{StreamExt, stream};
use restamp_policy::{instruction::Instruction, pins::Pins, reason::Reason, record::Versions, source::SourceId};

use super::{
    outcome::{self, NOT_TAKEN, Outcome},
    steer::SteerOptions,
    users::Users,
};
use crate::{
    cluster::error::RequestError,
    cmd::common::{
        answer::Answer,
        statuses::{CONCURRENCY, PolicyClient, Row, Statuses},
    },
    evaluate::SourceRef,
    report::EventKind,
    workload::status::Phase,
};

const NOT_UNDONE: &str = "skipped";

pub(super) async fn run(options: SteerOptions) -> Result<Answer> {
    let (format, dry_run) = (options.common.output, options.dry_run);
    let (mut statuses, users) = options.read().await?;

    let mut unaffected = Vec::new();
    for row in statuses.rows.iter().filter(|row| row.phase != Phase::Stale) {
        unaffected.extend((!is_in_latest_change(row, &statuses, &users).await).then_some(&row.workload.id));
    }
    if unaffected.len() == statuses.rows.len() {
        unaffected.clear();
    }
    let policy = statuses.policy();
    let results = stream::iter(&statuses.rows).map(async |row| {
        let (id, source) = (&row.workload.id, &users.tracked[&row.workload.id]);
        let can_return = row.workload.changes().versions_of(source).is_some_and(Versions::can_stay);
        let result = match () {
            () if !can_return && Pins::of(row.workload.template()).version(source).is_none() => {
                Ok(Outcome::new(&row.workload, NOT_UNDONE, "it is not pinned, so the source itself must be reverted"))
            }
            () if unaffected.contains(&id) => {
                Ok(Outcome::new(&row.workload, "unaffected", "the last change did not affect it"))
            }
            () => undo(&policy, row, source, dry_run).await,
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

/// A workload that reads other keys took another change last, and its version before is of that change.
async fn is_in_latest_change(row: &Row, statuses: &Statuses, users: &Users) -> bool {
    let place = |row: &Row| SourceRef::of(&users.tracked[&row.workload.id], &row.workload.id.namespace);
    let last_change =
        |row: &Row| row.workload.changes().versions_of(&users.tracked[&row.workload.id])?.last_change().cloned();
    let neighbours = statuses.rows.iter().filter(|other| place(other) == place(row));
    // A change that the policy has yet to see is later than any on record.
    if neighbours.clone().any(|other| other.phase == Phase::Stale) {
        return false;
    }
    match (last_change(row), neighbours.filter_map(last_change).max_by_key(|change| change.found_in)) {
        (Some(own), Some(latest)) => own.has_name_of(&latest),
        (None, Some(_)) => false,
        // Records of an earlier release may not name the change.
        (_, None) => {
            let (present, pins) =
                (statuses.evaluator.present_version(&place(row)).await, Pins::of(row.workload.template()));
            present.is_some() && pins.version(&users.tracked[&row.workload.id]) == present.as_deref()
        }
    }
}

async fn undo(policy: &PolicyClient, row: &Row, source: &SourceId, dry_run: bool) -> Result<Outcome, RequestError> {
    let after = policy.touch(&row.workload, Instruction::Undo(source.clone()), dry_run).await?;
    let is_behind = after.workload.changes().versions_of(source).is_some_and(Versions::is_behind);
    let lacks_a_copy = after.warnings.iter().any(|warning| warning.reason == Reason::NoCopy);
    let outcome = match after.phase {
        Phase::Unanswered => return Err(RequestError::Other(NOT_TAKEN.to_owned())),
        _ if !is_behind && lacks_a_copy => {
            let cause = "no copy holds its earlier version, so the source itself must be reverted";
            return Ok(Outcome::new(&row.workload, NOT_UNDONE, cause));
        }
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
