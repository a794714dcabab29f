//! A survey as a table or as JSON.

use serde_json::json;

use super::{Mode, Row, State, Survey};

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

impl Survey {
    pub fn to_text(&self, format: Format) -> String {
        match (format, self.mode) {
            (Format::Json, _) => format!("{:#}\n", json!({"workloads": self.rows, "errors": self.errors})),
            (Format::Table, Mode::DryRun) => table(self.rows.iter()),
            (Format::Table, Mode::Write) => table(self.rows.iter().filter(|row| row.state != State::Current)),
        }
    }

    /// What keeps each workload from being current, and then a count of each state.
    pub fn summary(&self) -> Vec<String> {
        let states =
            [State::Rolled, State::Stale, State::Waiting, State::Unreadable, State::Unanswered, State::Current];
        let counts = states.map(|state| (self.rows.iter().filter(|row| row.state == state).count(), state));
        let counts: Vec<String> = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, state)| format!("{count} {}", word(*state)))
            .collect();
        let unsettled = self.rows.iter().filter(|row| !row.is_settled);
        let warnings = unsettled.flat_map(|row| row.warnings.iter().map(move |warning| (row, warning)));
        let mut lines: Vec<String> = warnings
            .filter(|(_, warning)| !warning.starts_with("rolling: "))
            .map(|(row, warning)| format!("{}/{}: {warning}", row.namespace, name(row)))
            .collect();
        match counts.as_slice() {
            [] if self.errors.is_empty() => lines.push("no tracked workloads".to_owned()),
            [] => {}
            counts => lines.push(counts.join(", ")),
        }
        lines
    }
}

fn table<'a>(rows: impl Iterator<Item = &'a Row>) -> String {
    let mut lines = vec![["NAMESPACE", "WORKLOAD", "STATE", "SOURCES"].map(String::from)];
    lines.extend(rows.map(|row| [row.namespace.clone(), name(row), word(row.state), row.sources.join(",")]));
    if lines.len() == 1 {
        return String::new();
    }
    let [first, second, third] =
        [0, 1, 2].map(|column| lines.iter().map(|line| line[column].len() + 3).max().unwrap_or(0));
    let line = |[namespace, name, state, sources]: &[String; 4]| {
        format!("{namespace:first$}{name:second$}{state:third$}{sources}").trim_end().to_owned() + "\n"
    };
    lines.iter().map(line).collect()
}

fn name(row: &Row) -> String {
    format!("{}/{}", row.kind.to_lowercase(), row.name)
}

fn word(state: State) -> String {
    format!("{state:?}").to_lowercase()
}
