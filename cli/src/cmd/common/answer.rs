//! What a command that runs once has to say, and how it reaches a terminal.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt::Display,
    io::{self, Write},
};

use anstyle::{AnsiColor, Style};
use comfy_table::{ContentArrangement, Table, presets};
use serde_json::{Value, json};

pub(crate) use crate::report::some_of;
use crate::{cluster::error::RequestError, evaluate::Evaluator, report::one_line};

pub(crate) const EXIT_ERROR: u8 = 2;

pub(crate) const PLAIN: Style = Style::new();
pub(crate) const HEADING: Style = Style::new().bold();
pub(crate) const GOOD: Style = AnsiColor::Green.on_default();
pub(crate) const NOTABLE: Style = AnsiColor::Yellow.on_default();
pub(crate) const BAD: Style = AnsiColor::Red.on_default();

/// As between kubectl's columns.
const GAP: u16 = 3;

#[derive(Clone, Copy, clap::ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

/// What goes to standard error.
#[derive(Default)]
pub(crate) struct Remarks {
    pub notes: Vec<String>,
    /// With any of these, the answer may be incomplete.
    pub errors: BTreeSet<String>,
}

impl Remarks {
    pub fn add_error(&mut self, doing: &str, error: &RequestError) {
        match error {
            // Deleted since it was listed.
            RequestError::NotFound => false,
            RequestError::Forbidden { .. } => self.errors.insert(error.to_string()),
            _ => self.errors.insert(format!("{doing}: {error}")),
        };
    }

    /// An answer can do without `what` for want of a permission, but must say so.
    pub fn add_unchecked(&mut self, what: &str, error: &RequestError) {
        match error {
            RequestError::Forbidden { verb, resource } => {
                self.add_note(format!("not checked: {what}; that needs permission to {verb} {resource}"));
            }
            _ => self.add_error(&format!("cannot read {what}"), error),
        }
    }

    /// Says what an answer from the policy's core rests on, and what could not be read for it.
    pub fn add_limits_of(&mut self, evaluator: &Evaluator) {
        if let Some(origin) = evaluator.uncertain_settings() {
            self.add_note(format!("settings: {origin}"));
        }
        for (what, error) in evaluator.errors() {
            self.add_unchecked(&what, &error);
        }
    }

    /// A JSON answer, which has the remarks too.
    pub fn with_json(&self, mut answer: Value) -> String {
        (answer["notes"], answer["errors"]) = (json!(self.notes), json!(self.errors));
        format!("{answer:#}\n")
    }

    pub fn add_note(&mut self, note: String) {
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }
}

pub(crate) struct Answer {
    /// For standard output. It may hold styles.
    pub text: String,
    pub remarks: Remarks,
    /// Whether there is something for a script to act on, as a difference is for `kubectl diff`.
    pub has_findings: bool,
}

impl Answer {
    /// Gives the exit code.
    pub fn show(self) -> io::Result<u8> {
        ignore_closed_pipe(anstream::stdout().write_all(self.text.as_bytes()))?;
        self.remarks.notes.iter().for_each(|note| eprintln!("{}", one_line(note)));
        self.remarks.errors.iter().for_each(|error| anstream::eprintln!("{BAD}error:{BAD:#} {}", one_line(error)));
        Ok(self.exit_code())
    }

    pub fn exit_code(&self) -> u8 {
        if self.remarks.errors.is_empty() { self.has_findings.into() } else { EXIT_ERROR }
    }
}

/// A reader that stops early, such as `head`, is no error.
pub(crate) fn ignore_closed_pipe(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
}

/// Columns as kubectl prints them, each row in a style. With no rows there is no header either.
pub(crate) fn table<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = (Style, [String; N])>) -> String {
    let (styles, rows): (Vec<Style>, Vec<_>) = rows.into_iter().unzip();
    styled(&columns(header, rows), styles)
}

/// The same with no styles, and with cells that go on in the next line rather than past the width.
pub(crate) fn table_within<const N: usize>(
    width: u16,
    header: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut table = columns(header, rows);
    table.set_content_arrangement(ContentArrangement::Dynamic).set_width(width);
    styled(&table, std::iter::repeat(PLAIN))
}

fn columns<const N: usize>(header: [&str; N], rows: impl IntoIterator<Item = [String; N]>) -> Table {
    let mut table = Table::new();
    table.load_preset(presets::NOTHING).set_header(header);
    table.add_rows(rows.into_iter().map(|cells| cells.map(|cell| one_line(&cell))));
    for column in table.column_iter_mut() {
        column.set_padding((0, GAP));
    }
    table
}

fn styled(table: &Table, styles: impl IntoIterator<Item = Style>) -> String {
    let lines = table.lines().zip([HEADING].into_iter().chain(styles)).filter(|_| !table.is_empty());
    lines.map(|(line, style)| format!("{style}{}{style:#}\n", line.trim_end())).collect()
}

/// Such as `2 stale, 1 current`.
pub(crate) fn tally<T: Display + Ord>(words: impl IntoIterator<Item = T>) -> Option<String> {
    let mut counts: BTreeMap<T, usize> = BTreeMap::new();
    words.into_iter().for_each(|word| *counts.entry(word).or_default() += 1);
    let counts = Vec::from_iter(counts.iter().map(|(word, count)| format!("{count} {word}")));
    (!counts.is_empty()).then(|| counts.join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cell_cannot_break_its_row_or_style_it() {
        let rows = [["wide name", "a\nb"], ["x", "\u{1b}[2J"]].map(|cells| (PLAIN, cells.map(String::from)));
        assert_eq!(table(["A", "B"], rows), "\u{1b}[1mA           B\u{1b}[0m\nwide name   a b\nx            [2J\n");
    }
}
