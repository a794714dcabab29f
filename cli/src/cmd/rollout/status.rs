//! `restamp rollout status`. It polls, and so takes no permission beyond those of `restamp status`.

mod summary;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use anyhow::Result;
use restamp_policy::source::SourceId;
use serde_json::json;
use tokio::time::{Instant, sleep};

use self::summary::{State, Summary};
use super::users::{self, RolloutOptions, Users};
use crate::{
    cluster::rate::Rate,
    cmd::common::{
        answer::{Answer, Format, Remarks, table},
        flags, selection,
        statuses::{Statuses, halt_lines},
    },
    report::one_line,
    workload::status::Phase,
};

const INTERVAL: Duration = Duration::from_secs(1);

/// How often the policy is asked about every user, in case the source was written again and no watcher runs.
const RECHECK_PERIOD: Duration = Duration::from_secs(30);

/// An API server that is away for a moment is asked this often before its error counts.
const MAX_TRIES: usize = 5;

#[derive(clap::Args)]
pub(crate) struct StatusOptions {
    /// A ConfigMap or Secret, such as configmap/app [default: list the changes under way]
    #[arg(value_name = "SOURCE", num_args = 0..=2)]
    source: Vec<String>,
    /// Follow the change; --watch=false shows where it is, and ends
    #[arg(short, long, value_name = "BOOL", default_value = "true", default_missing_value = "true", num_args = 0..=1, require_equals = true, action = clap::ArgAction::Set)]
    watch: bool,
    /// How long to follow it; 0 for no limit
    #[arg(long, value_name = "DURATION", default_value = "30m", value_parser = flags::timeout)]
    timeout: Duration,
    #[command(flatten)]
    common: RolloutOptions,
}

pub(super) async fn run(options: StatusOptions) -> Result<Answer> {
    let source = (!options.source.is_empty()).then(|| selection::source(&options.source)).transpose()?;
    let format = options.common.output;
    let mut statuses = options.common.connect(source.as_ref()).await?;
    let Some(source) = source else { return list(statuses, format).await };
    let summary = follow(&mut statuses, Users::new(source), options.watch.then_some(options.timeout)).await?;
    let mut remarks = statuses.remarks;
    let text = match format {
        Format::Table => summary.table(),
        Format::Json => json(std::slice::from_ref(&summary), &remarks),
    };
    remarks.notes.extend(summary.notes());
    Ok(Answer { text, remarks, has_findings: summary.state != State::Arrived })
}

/// Without a timeout it reads once.
async fn follow(statuses: &mut Statuses, mut users: Users, timeout: Option<Duration>) -> Result<Summary> {
    let (start, mut rechecked, mut is_rechecking) = (Instant::now(), Instant::now(), true);
    let (mut told, mut tries) = (Vec::new(), 0);
    loop {
        let began = Instant::now();
        if is_rechecking {
            users.forget();
            rechecked = began;
        }
        statuses.remarks = Remarks::default();
        statuses.list().await?;
        users.read(statuses).await;
        tries = if statuses.remarks.errors.is_empty() { 0 } else { tries + 1 };
        users.require_some(statuses);
        let summary = Summary::of(&users, statuses);

        let is_over = summary.state.is_final() && (tries == 0 || tries >= MAX_TRIES);
        let Some(timeout) = timeout.filter(|_| !(is_over && is_rechecking)) else { return Ok(summary) };
        if !is_over && start.elapsed() >= timeout {
            let time = humantime::format_duration(timeout);
            statuses.remarks.add_note(format!("{} has not arrived within {time}", users.source));
            return Ok(summary);
        }
        if !summary.state.is_final() {
            let lines = summary.progress();
            lines.iter().filter(|line| !told.contains(*line)).for_each(|line| eprintln!("{}", one_line(line)));
            told = lines;
        }
        is_rechecking = is_over || rechecked.elapsed() >= RECHECK_PERIOD;
        if !is_over {
            // A large cluster is asked less often.
            sleep(INTERVAL.max(began.elapsed() * 2).min(timeout.saturating_sub(start.elapsed()))).await;
        }
    }
}

async fn list(mut statuses: Statuses, format: Format) -> Result<Answer> {
    statuses.read(Rate::UNLIMITED).await?;
    let is_in_a_change = |phase| {
        matches!(phase, Phase::Stuck | Phase::Down | Phase::Stale | Phase::Waiting | Phase::Rolling | Phase::Baking)
    };
    let names = statuses.rows.iter().filter(|row| is_in_a_change(row.phase)).flat_map(|row| {
        // The pods do not always show which source a rollout is for.
        if row.sources.is_empty() { row.workload.tracked_sources() } else { row.sources.clone() }
    });
    let mut sources = BTreeSet::from_iter(names.filter_map(|name| name.parse::<SourceId>().ok()));
    if statuses.connection.namespaces.is_empty() {
        sources = sources.iter().filter_map(|source| source.without_namespace().parse().ok()).collect();
    }
    let candidates = if sources.is_empty() { BTreeMap::new() } else { users::candidates(&statuses) };
    let mut summaries = Vec::new();
    for source in sources {
        let mut users = Users::new(source);
        let candidates = candidates.get(users.name()).map_or(&[][..], Vec::as_slice);
        users.read_among(&mut statuses, candidates).await;
        summaries.push(Summary::of(&users, &mut statuses));
    }
    summaries.retain(|summary| summary.state != State::Arrived);

    let mut remarks = statuses.remarks;
    let text = match format {
        Format::Table => table(["SOURCE", "STATE", "ARRIVED", "STEP"], summaries.iter().map(Summary::line)),
        Format::Json => json(&summaries, &remarks),
    };
    let mut said = BTreeSet::new();
    let lines = summaries.iter().flat_map(|summary| &summary.halts).flat_map(halt_lines);
    remarks.notes.extend(lines.filter(|line| said.insert(line.clone())));
    if summaries.is_empty() && remarks.errors.is_empty() {
        remarks.add_note(format!("no change is under way in {}", statuses.connection.scope_name()));
    }
    let has_findings = summaries.iter().any(|summary| matches!(summary.state, State::Halted | State::Stuck));
    Ok(Answer { text, remarks, has_findings })
}

fn json(summaries: &[Summary], remarks: &Remarks) -> String {
    remarks.with_json(json!({"changes": Vec::from_iter(summaries.iter().map(Summary::to_json))}))
}
