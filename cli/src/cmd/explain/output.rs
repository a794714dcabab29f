//! An explanation, as JSON or as a page, laid out like those of `kubectl describe`.

use restamp_policy::evaluate::SourceState;
use serde::Serialize;

use super::history::PastRollout;
use crate::{
    cmd::common::{
        answer::{HEADING, some_of, table_within},
        statuses,
    },
    report::one_line,
    workload::{WorkloadId, status::Phase},
};

const LABEL_WIDTH: usize = 11;

/// Where there is no terminal to ask.
const DEFAULT_WIDTH: u16 = 120;
const MIN_WIDTH: u16 = 40;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Explanation<'a> {
    #[serde(flatten)]
    pub id: &'a WorkloadId,
    pub tracked: bool,
    pub why: String,
    pub state: Phase,
    /// The policy's warnings, and what the command adds to them.
    pub reasons: Vec<String>,
    pub waiting_since: Option<String>,
    /// Commands that end what is in the way.
    pub remedies: Vec<String>,
    pub sources: Vec<SourceLine>,
    pub rollouts: Vec<PastRollout>,
}

#[derive(Serialize)]
pub(super) struct SourceLine {
    pub source: String,
    pub state: SourceState,
    /// `None` for all.
    pub keys: Option<Vec<String>>,
    pub required: bool,
    pub why: String,
}

pub(super) fn page(explanation: &Explanation) -> String {
    let Explanation { id, tracked, why, state, reasons, waiting_since, remedies, sources, rollouts } = explanation;
    let width = width();
    let style = statuses::style(*state);
    let since = waiting_since.as_ref().map(|time| format!(" since {time}")).unwrap_or_default();
    let mut page = [
        field("Workload", [id.to_string()]),
        field("Tracked", wrapped(&format!("{}: {why}", if *tracked { "yes" } else { "no" }), width)),
        field("State", [format!("{style}{state}{style:#}{since}")]),
        field("Why", reasons.iter().flat_map(|reason| wrapped(reason, width))),
        // A command stays on one line, so that it can be pasted.
        field("Remedy", remedies.iter().map(|remedy| one_line(remedy))),
    ]
    .concat();

    let sources = sources.iter().map(|line| {
        let keys = line.keys.as_ref().map_or("all".to_owned(), |keys| some_of(keys).replace(", ", ","));
        let state = match (line.state, line.required) {
            (SourceState::Missing, true) => "missing (required)".to_owned(),
            (SourceState::Missing, false) => "missing (optional)".to_owned(),
            (state, _) => state.to_string(),
        };
        [line.source.clone(), state, keys, line.why.clone()]
    });
    let rollouts = rollouts.iter().map(|rollout| {
        [rollout.revision.to_string(), rollout.time.clone().unwrap_or("-".to_owned()), rollout.cause.clone()]
    });
    for table in [
        table_within(width, ["SOURCE", "STATE", "KEYS", "WHY"], sources),
        table_within(width, ["REVISION", "TIME", "CAUSE"], rollouts),
    ] {
        if !table.is_empty() {
            page += &format!("\n{table}");
        }
    }
    page
}

/// A label, and its values one below the other.
fn field(label: &str, values: impl IntoIterator<Item = String>) -> String {
    let labels = [format!("{label}:")].into_iter().chain(std::iter::repeat(String::new()));
    labels.zip(values).map(|(label, value)| format!("{HEADING}{label:LABEL_WIDTH$}{HEADING:#}{value}\n")).collect()
}

fn width() -> u16 {
    let asked = std::env::var("COLUMNS").ok().and_then(|columns| columns.trim().parse().ok());
    let of_terminal = || console::Term::stdout().size_checked().map(|(_, columns)| columns);
    asked.or_else(of_terminal).unwrap_or(DEFAULT_WIDTH).max(MIN_WIDTH)
}

/// The lines of a field's value.
fn wrapped(text: &str, width: u16) -> Vec<String> {
    let table = table_within(width - LABEL_WIDTH as u16, [""], [[text.to_owned()]]);
    table.lines().skip(1).map(String::from).collect()
}
