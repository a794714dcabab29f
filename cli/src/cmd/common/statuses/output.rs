//! Statuses as a table or as JSON.

use std::collections::BTreeMap;

use anyhow::Result;
use restamp_policy::record::Halt;
use serde_json::{Value, json};

use super::{Row, Statuses, style};
use crate::{
    cmd::common::answer::{Answer, Format, some_of, table, tally},
    controller::rollout::HaltedSource,
    workload::status::Phase,
};

impl Statuses {
    /// JSON has every row, and a table those that are `in_table`.
    pub(crate) fn answer(mut self, format: Format, in_table: impl Fn(&Row) -> bool) -> Result<Answer> {
        // An untracked workload is of interest if it was asked about, or if someone expects more of it.
        let is_named = self.selection.has_names()?;
        self.rows.retain(|row| row.phase != Phase::Untracked || is_named || row.reasons().next().is_some());
        let mut by_need = Vec::from_iter(&self.rows);
        by_need.sort_by_key(|row| (!row.needs_attention, row.phase));
        let text = match format {
            Format::Json => {
                let workloads = Vec::from_iter(self.rows.iter().map(Row::to_json));
                let json = json!({"workloads": workloads, "halts": Vec::from_iter(self.halts.iter().map(halt_to_json)), "errors": self.remarks.errors});
                format!("{json:#}\n")
            }
            Format::Table => {
                let lines = by_need.iter().filter(|row| in_table(row)).map(|row| (style(row.phase), cells(row)));
                table(["NAMESPACE", "WORKLOAD", "STATE", "SOURCES"], lines)
            }
        };
        let mut remarks = self.remarks;
        remarks.notes.extend(reasons(&by_need));
        remarks.notes.extend(self.halts.iter().flat_map(halt_lines));
        let nothing = remarks.errors.is_empty().then(|| "no tracked workloads".to_owned());
        remarks.notes.extend(tally(self.rows.iter().map(|row| row.phase)).or(nothing));
        Ok(Answer { text, remarks, has_findings: self.rows.iter().any(|row| row.needs_attention) })
    }
}

/// What is halted and what to do, how the workload failed, and any other remedy.
pub(crate) fn halt_lines(halted: &HaltedSource) -> Vec<String> {
    let Halt { workload, failure, .. } = &halted.halt;
    let failure = (!failure.is_empty()).then(|| format!("{workload}: {failure}"));
    [halted.to_string()].into_iter().chain(failure).chain(order_remedy(halted)).collect()
}

/// A client fails with a new password for as long as its server waits for it.
fn order_remedy(HaltedSource { source, waiting, .. }: &HaltedSource) -> Option<String> {
    (source.starts_with("secret/") && !waiting.is_empty()).then(|| {
        format!("if a server must get {source} before its clients, give it a lower restamp/order, and then run restamp rollout resume")
    })
}

pub(crate) fn halt_to_json(HaltedSource { source, halt, waiting, .. }: &HaltedSource) -> Value {
    json!({"source": source, "failed": halt.workload, "failure": halt.failure, "waiting": waiting.len()})
}

fn cells(row: &Row) -> [String; 4] {
    let sources = if row.phase == Phase::Current { String::new() } else { row.sources.join(",") };
    [row.workload.id.namespace.clone(), row.workload.id.path(), row.phase.to_string(), sources]
}

/// Each reason once, with the workloads that share it.
fn reasons(rows: &[&Row]) -> Vec<String> {
    let all = || rows.iter().flat_map(|row| row.reasons().map(move |reason| (&row.workload.id, reason)));
    let mut workloads: BTreeMap<&String, Vec<String>> = BTreeMap::new();
    all().for_each(|(id, reason)| workloads.entry(reason).or_default().push(id.to_string()));
    all().filter_map(|(_, reason)| Some(format!("{}: {reason}", some_of(&workloads.remove(reason)?)))).collect()
}
