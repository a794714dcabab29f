//! `restamp rollout pause`, `resume` and `promote`.
//!
//! Each is an instruction that the policy writes into the record of every workload that waits for the
//! change. So it outlasts the watcher, and ends when the source changes again.

use anyhow::Result;
use futures::{StreamExt, stream};
use restamp_policy::{
    instruction::{Instruction, Release, Steer, Steering},
    record::{Halt, Record, Verdict, Versions},
    source::SourceId,
};

use super::{
    outcome::{self, NOT_TAKEN, Outcome},
    users::{RolloutOptions, Users},
};
use crate::{
    cluster::{clock, error::RequestError},
    cmd::common::{
        answer::Answer,
        selection,
        statuses::{CONCURRENCY, PolicyClient, Row, Statuses, halt_lines},
    },
    report::EventKind,
    workload::{status::Phase, window},
};

#[derive(clap::Args)]
pub(crate) struct SteerOptions {
    /// A ConfigMap or Secret, such as configmap/app
    #[arg(value_name = "SOURCE", required = true, num_args = 1..=2)]
    source: Vec<String>,
    /// Show what would happen, and write nothing
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    pub common: RolloutOptions,
}

impl SteerOptions {
    /// The source's users, with a row for each.
    pub(super) async fn read(self) -> Result<(Statuses, Users)> {
        let mut users = Users::new(selection::source(&self.source)?);
        let mut statuses = self.common.connect(Some(&users.source)).await?;
        statuses.list().await?;
        users.read(&mut statuses).await;
        users.require_some(&mut statuses);
        Ok((statuses, users))
    }
}

struct Request {
    policy: PolicyClient,
    steering: Steering,
    /// The failures that are no longer to halt the change.
    overrides: Vec<Halt>,
    dry_run: bool,
}

pub(super) async fn run(steering: Steering, options: SteerOptions, overrides_halts: bool) -> Result<Answer> {
    let (format, dry_run) = (options.common.output, options.dry_run);
    let (mut statuses, users) = options.read().await?;
    let halts = Vec::from_iter(statuses.halts.iter().filter(|halt| halt.source == users.name()).cloned());
    if steering == Steering::Promote && !overrides_halts && !halts.is_empty() {
        statuses.remarks.notes.extend(halts.iter().flat_map(halt_lines));
        let refusal = "nothing was promoted; --force gives the halted value to every workload".to_owned();
        return Ok(Answer {
            has_findings: true,
            ..outcome::answer(statuses, &users, &[], (format, dry_run), refusal).await
        });
    }
    if steering == Steering::Promote && !dry_run {
        statuses.write_halts().await;
    }
    let mut overrides = Vec::from_iter(halts.into_iter().filter(|_| overrides_halts).map(|halted| halted.halt));
    statuses
        .remarks
        .notes
        .extend(overrides.iter().map(|halt| format!("overriding the halt of {}: {halt}", users.source)));
    // A workload that was rolled back may halt no other now, and would do so again or hold them up.
    for Row { workload, .. } in statuses.rows.iter().filter(|_| steering == Steering::Resume) {
        let versions = workload.changes().versions_of(&users.tracked[&workload.id]).filter(|it| it.is_repeat());
        let halt = versions.and_then(|it| it.trial.as_ref()).map(|it| (it.at, it.failure.clone().unwrap_or_default()));
        let halt = halt.map(|(at, failure)| Halt { workload: workload.id.to_string(), at, failure });
        overrides.extend(halt.filter(|halt| !halt.is_among(&overrides)));
    }
    let request = Request { policy: statuses.policy(), steering, overrides, dry_run };

    // The watcher acts meanwhile, and takes the first workload that is free to go. So they are freed in its own
    // order, and the one that it would choose is freed alone.
    // A workload whose failure is overridden would go first for want of others, so it is freed last.
    let has_failed = |row: &Row| request.overrides.iter().any(|halt| halt.workload == row.workload.id.to_string());
    let rank = |row: &Row| (has_failed(row), statuses.schedule.rank(&row.workload.id));
    let mut rows = Vec::from_iter(statuses.rows.iter().map(|row| (rank(row), row)));
    rows.sort_by_key(|(rank, _)| *rank);
    let first = rows.iter().position(|(_, row)| row.workload.changes().is_paced_now()).map_or(0, |index| index + 1);
    let mut results = Vec::new();
    for batch in rows[..first].chunks(1).chain(rows[first..].chunk_by(|(one, _), (other, _)| one == other)) {
        let sent = stream::iter(batch)
            .map(async |(_, row)| (&row.workload.id, request.send(row, &users.tracked[&row.workload.id]).await));
        results.extend(sent.buffered(CONCURRENCY).collect::<Vec<_>>().await);
    }
    results.sort_by_key(|(id, _)| *id);
    let mut outcomes = Vec::new();
    for (id, result) in results {
        match result {
            Ok(outcome) => outcomes.extend(outcome),
            Err(error) => statuses.remarks.add_error(&format!("cannot write {id}"), &error),
        }
    }
    if steering == Steering::Promote && !dry_run {
        statuses.finish_restarts_without_watcher(|id| outcomes.iter().any(|outcome| outcome.id == *id)).await;
    }

    let (source, scope) = (&users.source, statuses.connection.scope_name());
    let nothing = match steering {
        Steering::Resume => format!("{source} is neither paused nor halted in {scope}"),
        Steering::Pause | Steering::Promote => format!("no paced workload in {scope} waits for {source}"),
    };
    let has_findings = steering == Steering::Pause && outcomes.iter().all(|outcome| outcome.result != "paused");
    Ok(Answer { has_findings, ..outcome::answer(statuses, &users, &outcomes, (format, dry_run), nothing).await })
}

impl Request {
    /// `None` for a workload that the request does not concern.
    async fn send(&self, row: &Row, source: &SourceId) -> Result<Option<Outcome>, RequestError> {
        let (workload, record) = (&row.workload, row.workload.changes());
        let versions = record.versions_of(source).cloned().unwrap_or_default();
        let is_undone = versions.is_behind() && self.steering == Steering::Resume;
        let is_paced = record.wait.as_ref().is_some_and(|wait| wait.paced) && !versions.is_behind();
        let waiting = versions.waiting.as_ref().filter(|_| is_paced || is_undone);
        let has_failed = has_failed(record, source) && !self.overrides.is_empty() && self.steering == Steering::Resume;
        match (self.steering, waiting) {
            (Steering::Pause, None) if matches!(row.phase, Phase::Stale | Phase::Waiting | Phase::Down) => {
                return Ok(Some(Outcome::new(
                    workload,
                    "skipped",
                    "it does not wait for a turn, so a pause cannot stop it; set restamp/hold on it",
                )));
            }
            (_, None) if !has_failed => return Ok(None),
            (Steering::Resume, Some(waiting)) if !waiting.paused && !is_undone && self.overrides.is_empty() => {
                return Ok(None);
            }
            _ => {}
        }

        // With no other change and nothing else to wait for, it needs no watcher.
        let is_free = self.steering == Steering::Promote && record.is_paced_now() && !window::keeps_waiting(record);
        let is_alone = record.all_versions().all(|(other, it)| other == source || !it.is_due());
        let release = waiting.filter(|_| is_free && is_alone).map(|waiting| Release {
            at: record.next_trial_time(clock::seconds()),
            token: waiting.token(source),
            verdict: Verdict::Exempt,
            order: 0,
            has_recovered: false,
            is_unhealthy: false,
            only_if_rolling: false,
            reuse_revision: false,
        });
        let own_halt = versions.halt().cloned().filter(|_| !self.overrides.is_empty());
        let steer = Steer {
            source: source.clone(),
            seen: waiting.map(|waiting| waiting.change.seen.clone()).unwrap_or_default(),
            steering: self.steering,
            overrides: self.overrides.iter().cloned().chain(own_halt).collect(),
            release,
        };
        let after = self.policy.touch(workload, Instruction::Steer(steer), self.dry_run);
        self.outcome(row, &after.await?, source).map(Some).ok_or_else(|| RequestError::Other(NOT_TAKEN.to_owned()))
    }

    /// `None` unless the record shows what was asked for, or that the watcher came first.
    fn outcome(&self, before: &Row, after: &Row, source: &SourceId) -> Option<Outcome> {
        let versions_in = |row: &Row| row.workload.changes().versions_of(source).cloned().unwrap_or_default();
        let (record, earlier, versions) = (after.workload.changes(), versions_in(before), versions_in(after));
        let waiting = versions.waiting.as_ref();
        let is_newly_halted = versions.is_rejected() && versions.halt().is_some() && versions.halt() != earlier.halt();
        let overtaken = |detail: &str| Some(Outcome::new(&after.workload, "skipped", detail));
        let (result, detail) = match (self.steering, waiting) {
            _ if after.phase == Phase::Unanswered => return None,
            (Steering::Pause, Some(waiting)) if waiting.paused => ("paused", ""),
            (Steering::Resume | Steering::Promote, None) if after.phase == Phase::Rolled => ("rolled", ""),
            (_, None) if earlier.waiting.is_some() => return overtaken("it was released meanwhile"),
            (Steering::Resume | Steering::Promote, Some(_)) if is_newly_halted => {
                return overtaken("its change was halted meanwhile; see restamp rollout status");
            }
            (Steering::Resume | Steering::Promote, None) if !has_failed(record, source) => {
                ("exempt", "its failure no longer halts the change")
            }
            (Steering::Resume, Some(waiting)) if !waiting.paused && versions.rejected.is_none() => ("resumed", ""),
            (Steering::Promote, Some(waiting)) if waiting.promoted => match () {
                () if !record.is_paced_now() => (
                    "promoted",
                    "it is held, lacks a required source, or has an invalid annotation; see restamp explain",
                ),
                () if window::keeps_waiting(record) => ("promoted", "it waits for its window"),
                () => ("promoted", "it also waits for another change, and takes both in that change's turn"),
            },
            _ => return None,
        };
        let (kind, done) = match self.steering {
            Steering::Pause => (EventKind::Paused, "paused with restamp rollout pause"),
            Steering::Resume => (EventKind::Resumed, "resumed with restamp rollout resume"),
            Steering::Promote => (EventKind::Promoted, "promoted with restamp rollout promote"),
        };
        let although = self.overrides.first().map(|halt| format!(", although {halt}")).unwrap_or_default();
        Some(Outcome::new(&after.workload, result, detail).with_event(kind, format!("{source} was {done}{although}")))
    }
}

fn has_failed(record: &Record, source: &SourceId) -> bool {
    let has_its_content = |versions: &&Versions| !versions.is_superseded();
    let trial = record.versions_of(source).filter(has_its_content).and_then(Versions::open_trial);
    trial.is_some_and(|trial| trial.verdict == Verdict::Failed)
}
