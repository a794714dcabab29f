//! `restamp explain`: why a workload restarted, or why it did not.

mod history;
mod output;
mod remedy;

use anyhow::{Result, ensure};
use futures::{StreamExt, stream};
use restamp_policy::evaluate::{Evaluation, SourceEvaluation, SourceState};
use serde_json::json;

use self::output::{Explanation, SourceLine};
use super::{
    common::{
        answer::{Answer, Format},
        statuses::{Row, Statuses, halt_lines},
    },
    status::StatusOptions,
};
use crate::{
    cluster::error::RequestError,
    evaluate::{CONCURRENCY, StampSources},
    workload::{
        revisions,
        status::{Phase, WaitCause},
    },
};

const NO_WORKLOAD: &str = "the policy's workloads setting does not name its kind";

pub(crate) async fn run(options: StatusOptions) -> Result<Answer> {
    ensure!(
        !options.workloads.selection.is_everything(),
        "name a workload, such as deploy/web, or choose some with -l"
    );
    let format = options.workloads.output;
    let mut statuses = Statuses::new(options.workloads).await?;
    statuses.read(options.rate).await?;
    let mut remarks = std::mem::take(&mut statuses.remarks);

    let explained = stream::iter(&statuses.rows).map(|row| explain(&statuses, row)).buffered(CONCURRENCY);
    let (explanations, errors): (Vec<_>, Vec<_>) = explained.unzip().await;
    remarks.add_limits_of(&statuses.evaluator);
    errors.iter().flatten().for_each(|error| remarks.add_unchecked("past rollouts", error));
    if explanations.is_empty() && remarks.errors.is_empty() {
        remarks.notes.push(format!("no such workloads in {}", statuses.connection.scope_name()));
    }
    let text = match format {
        Format::Table => Vec::from_iter(explanations.iter().map(output::page)).join("\n"),
        Format::Json => remarks.with_json(json!({"workloads": explanations})),
    };
    Ok(Answer { text, remarks, has_findings: false })
}

/// With why its past rollouts are missing, if they are.
async fn explain<'a>(statuses: &'a Statuses, row: &'a Row) -> (Explanation<'a>, Option<RequestError>) {
    let (workload, id) = (&row.workload, &row.workload.id);
    let evaluation = statuses.evaluator.evaluate(workload, Vec::new()).await;
    let stamps = evaluation.as_ref().map(|it| StampSources::new(&it.sources)).unwrap_or_default();
    let rollouts = revisions::list(&statuses.connection.client, workload).await;
    let rollouts = rollouts.map(|revisions| history::rollouts(workload, &revisions, &stamps));
    let halts = statuses.halts.iter().filter(|halt| halt.concerns(id));
    let turn = row.waits_for.as_ref().filter(|it| it.is_turn() && !matches!(it, WaitCause::Policy(_)));
    let explanation = Explanation {
        id,
        tracked: row.phase != Phase::Untracked,
        why: evaluation.as_ref().map_or(NO_WORKLOAD.to_owned(), |evaluation| why(evaluation, row)),
        state: row.phase,
        reasons: row
            .reasons()
            .cloned()
            .chain(turn.map(ToString::to_string))
            .chain(halts.flat_map(halt_lines))
            .collect(),
        waiting_since: workload
            .live_record()
            .and_then(|record| record.wait.as_ref()?.since)
            .and_then(|since| Some(jiff::Timestamp::from_second(since.try_into().ok()?).ok()?.to_string())),
        remedies: evaluation.as_ref().map(|evaluation| remedy::commands(row, evaluation, statuses)).unwrap_or_default(),
        sources: evaluation.iter().flat_map(|evaluation| &evaluation.sources).map(|source| line(source, row)).collect(),
        rollouts: rollouts.clone().unwrap_or_default(),
    };
    (explanation, rollouts.err())
}

/// The policy itself has the last word, since the settings here may not be its own.
fn why(evaluation: &Evaluation, row: &Row) -> String {
    match (evaluation.tracked, row.phase) {
        (true, Phase::Untracked) => "the policy's rules or settings leave it out".to_owned(),
        _ => evaluation.why.clone(),
    }
}

/// The policy may have read a source that the user cannot.
fn line(source: &SourceEvaluation, row: &Row) -> SourceLine {
    let is_listed = row.sources.iter().any(|name| name == source.source.as_str());
    let state = match (source.state, row.phase) {
        (SourceState::Unreadable, Phase::Stale) if is_listed => SourceState::Changed,
        (SourceState::Unreadable, Phase::Current) => SourceState::Current,
        (_, Phase::Untracked) => SourceState::Untracked,
        (state, _) => state,
    };
    SourceLine {
        source: source.source.to_string(),
        state,
        keys: source.keys.as_ref().map(|keys| keys.iter().cloned().collect()),
        required: source.required,
        why: source.why.clone(),
    }
}
