//! Where one change is, in a table, in lines of progress and as JSON.

use std::{collections::BTreeMap, fmt, time::Duration};

use anstyle::Style;
use humantime::format_duration;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{
    cluster::clock,
    cmd::{
        common::{
            answer::{BAD, GOOD, NOTABLE, some_of, table},
            statuses::{Row, Statuses, halt_lines, halt_to_json, style},
        },
        rollout::users::Users,
    },
    controller::rollout::HaltedSource,
    workload::{
        Key, WorkloadId,
        status::{Phase, WaitCause},
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum State {
    Halted,
    /// A workload's pods are not getting there, and pacing has no halt for that.
    Stuck,
    /// An undo keeps a workload on an earlier version.
    Undone,
    Paused,
    Progressing,
    /// The user may not read enough to tell.
    Unknown,
    Arrived,
}

impl State {
    pub fn is_final(self) -> bool {
        !matches!(self, Self::Paused | Self::Progressing)
    }
}

impl fmt::Display for State {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&format!("{self:?}").to_lowercase())
    }
}

pub(super) struct Summary {
    source: String,
    pub state: State,
    pub halts: Vec<HaltedSource>,
    /// In the order in which they get the change.
    rows: Vec<Row>,
    steps: BTreeMap<Key, usize>,
    untracked: Vec<WorkloadId>,
    bake: Duration,
}

impl Summary {
    pub fn of(users: &Users, statuses: &mut Statuses) -> Self {
        let (mut rows, halts) = (std::mem::take(&mut statuses.rows), std::mem::take(&mut statuses.halts));
        let steps = statuses.schedule.steps(users.name(), &mut statuses.remarks);
        rows.sort_by_key(|row| steps.get(&row.workload.id).copied().unwrap_or(usize::MAX));
        let has = |phase: Phase| rows.iter().any(|row| row.phase == phase);
        let waits_for = |cause: WaitCause| rows.iter().any(|row| row.waits_for.as_ref() == Some(&cause));
        if has(Phase::Unchecked) {
            let source = &users.source;
            statuses.remarks.errors.insert(format!(
                "cannot tell whether {source} has changed; that needs permission to get it, or to patch workloads"
            ));
        }
        let state = match () {
            () if halts.iter().any(|halted| !statuses.schedule.is_retried(halted)) => State::Halted,
            () if has(Phase::Stuck) => State::Stuck,
            () if waits_for(WaitCause::Behind) => State::Undone,
            () if waits_for(WaitCause::Paused) => State::Paused,
            () if rows.iter().any(|row| !matches!(row.phase, Phase::Current | Phase::Unchecked)) => State::Progressing,
            () if !statuses.remarks.errors.is_empty() => State::Unknown,
            () => State::Arrived,
        };
        let (source, untracked, bake) = (users.source.to_string(), users.untracked.clone(), statuses.schedule.bake());
        Self { source, state, halts, rows, steps, untracked, bake }
    }

    pub fn table(&self) -> String {
        let cells = |row: &Row| {
            let step = self.step_of(row).map(|step| step.to_string()).unwrap_or_default();
            [row.workload.id.namespace.clone(), row.workload.id.path(), row.phase.to_string(), step, self.detail(row)]
        };
        table(
            ["NAMESPACE", "WORKLOAD", "STATE", "STEP", "DETAIL"],
            self.rows.iter().map(|row| (style(row.phase), cells(row))),
        )
    }

    /// Its row in the list of changes.
    pub fn line(&self) -> (Style, [String; 4]) {
        let style = match self.state {
            State::Halted | State::Stuck | State::Unknown => BAD,
            State::Undone | State::Paused => NOTABLE,
            State::Progressing | State::Arrived => GOOD,
        };
        let arrived = format!("{} of {}", self.those(Phase::Current).len(), self.rows.len());
        (style, [self.source.clone(), self.state.to_string(), arrived, self.step_in_words().unwrap_or_default()])
    }

    /// What follows the table.
    pub fn notes(&self) -> Vec<String> {
        let untracked = Vec::from_iter(self.untracked.iter().map(ToString::to_string));
        let untracked = (!untracked.is_empty())
            .then(|| format!("not restarted, since nothing tracks {} there: {}", self.source, some_of(&untracked)));
        let headline = (!self.rows.is_empty()).then(|| self.headline());
        untracked.into_iter().chain(self.halts.iter().flat_map(halt_lines)).chain(headline).collect()
    }

    /// For someone who follows the change. No line has a time in it, so each is new only when something has happened.
    pub fn progress(&self) -> Vec<String> {
        let mut groups: BTreeMap<String, Vec<String>> = BTreeMap::new();
        for row in &self.rows {
            let has_a_step = row.waits_for_its_turn() && self.step_of(row).is_some();
            let group = match row.phase {
                Phase::Current => continue,
                Phase::Baking if row.detail.is_none() => format!("baking for {}", format_duration(self.bake)),
                Phase::Rolling | Phase::Stale => row.phase.to_string(),
                Phase::Waiting if has_a_step && self.is_next(row) => "next".to_owned(),
                Phase::Waiting if has_a_step => continue,
                phase => format!("{phase} ({})", self.detail(row)),
            };
            groups.entry(group).or_default().push(row.workload.id.to_string());
        }
        let groups = groups.iter().map(|(group, workloads)| format!("  {group}: {}", some_of(workloads)));
        [self.headline()].into_iter().chain(groups).collect()
    }

    pub fn to_json(&self) -> Value {
        let workload = |row: &Row| {
            let mut json = row.to_json();
            (json["step"], json["detail"]) = (self.step_of(row).into(), self.detail(row).into());
            json
        };
        json!({
            "source": self.source,
            "state": self.state,
            "step": self.step(),
            "steps": self.last_step(),
            "halts": Vec::from_iter(self.halts.iter().map(halt_to_json)),
            "workloads": Vec::from_iter(self.rows.iter().map(workload)),
            "untracked": Vec::from_iter(self.untracked.iter().map(ToString::to_string)),
        })
    }

    fn headline(&self) -> String {
        let (source, arrived, all) = (&self.source, self.those(Phase::Current).len(), self.rows.len());
        let count = format!("{arrived} of {all} workload{}", if all == 1 { "" } else { "s" });
        match (self.state, self.step_in_words()) {
            (State::Arrived, _) => format!("{source} has arrived: {count}"),
            (State::Progressing, Some(step)) => format!("{source} is at step {step}, and has reached {count}"),
            (State::Progressing | State::Unknown | State::Halted, _) => format!("{source} has reached {count}"),
            (state, _) => format!("{source} is {state}, and has reached {count}"),
        }
    }

    fn detail(&self, row: &Row) -> String {
        let warning = row.warnings.iter().find(|warning| warning.reason.explains_wait()).or(row.warnings.first());
        match (row.phase, &row.waits_for) {
            (Phase::Stuck, Some(WaitCause::Halted(_))) => "it failed with the change".to_owned(),
            (_, Some(WaitCause::Halted(_)))
                if row.workload.changes().returned_from().any(|it| row.sources.contains(&it.to_string())) =>
            {
                "it failed with the change, and was rolled back".to_owned()
            }
            (Phase::Baking, _) if row.detail.is_none() => {
                let baked = row.ready_since.map(|since| Duration::from_secs(clock::seconds().saturating_sub(since)));
                let baked =
                    baked.map(|baked| format!("{} of ", format_duration(baked.min(self.bake)))).unwrap_or_default();
                format!("healthy for {baked}{}", format_duration(self.bake))
            }
            (Phase::Stale, _) => "the watcher has not rolled it yet; restamp sync does that now".to_owned(),
            (_, Some(WaitCause::Policy(_))) if row.waits_for_its_turn() => "it is next".to_owned(),
            (_, Some(cause)) if cause.is_turn() || *cause == WaitCause::Paused => cause.to_string(),
            _ => row.detail.clone().or(warning.map(|warning| warning.text.clone())).unwrap_or_default(),
        }
    }

    fn those(&self, phase: Phase) -> Vec<&Row> {
        self.rows.iter().filter(|row| row.phase == phase).collect()
    }

    fn step_of(&self, row: &Row) -> Option<usize> {
        self.steps.get(&row.workload.id).copied()
    }

    fn is_next(&self, row: &Row) -> bool {
        self.step_of(row) == self.those(Phase::Waiting).into_iter().filter_map(|row| self.step_of(row)).min()
    }

    /// The first that is not over.
    fn step(&self) -> Option<usize> {
        self.rows.iter().filter(|row| row.phase != Phase::Current).filter_map(|row| self.step_of(row)).min()
    }

    /// Not known while the change stands still.
    fn last_step(&self) -> Option<usize> {
        self.steps
            .values()
            .max()
            .copied()
            .filter(|_| !matches!(self.state, State::Halted | State::Undone | State::Paused))
    }

    fn step_in_words(&self) -> Option<String> {
        let step = self.step()?;
        Some(self.last_step().map_or(step.to_string(), |last| format!("{step} of {last}")))
    }
}
