//! Scenarios on a real API server. Each has a namespace, a policy server and a webhook of its own.

mod alerts;
mod chart;
mod commands;
mod conditions;
mod copies;
mod dashboard;
mod everyday;
mod guides;
mod lost_records;
mod on_call;
mod ordinary;
mod other_admission;
mod pacing;
mod questions;
mod render;
mod restarts;
mod resync;
mod scene;
mod standalone;
mod takeover;
mod telling;
mod tools;
mod undo;
mod watcher;
mod webhook;
mod workload;

use std::{process::ExitCode, sync::Arc};

use libtest_mimic::{Arguments, Trial};
use restamp_e2e::cluster::ServerKind;

use crate::{scene::Stage, workload::Kind};

/// Scenarios mostly wait, so more run at once than there are cores.
const THREADS: usize = 4;

/// Functions with their names.
#[macro_export]
macro_rules! scenarios {
    ($($function:ident),* $(,)?) => { &[$((stringify!($function), $function)),*] };
}

pub type Scenario = (&'static str, fn(&Stage));
pub type ScenarioOfKind = (&'static str, fn(&Stage, Kind));

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(THREADS);
    let server = ServerKind::detect();
    let stage = Arc::new(Stage::start(server));
    let trial = |name: String, scenario: Box<dyn FnOnce(&Stage) + Send>| {
        let stage = stage.clone();
        Trial::test(name, move || {
            scenario(&stage);
            Ok(())
        })
    };

    let mut trials = Vec::new();
    let groups = [
        ("watcher", watcher::SCENARIOS),
        ("ordinary", ordinary::SCENARIOS),
        ("other_admission", other_admission::SCENARIOS),
        ("lost_records", lost_records::SCENARIOS),
        ("resync", resync::SCENARIOS),
        ("telling", telling::SCENARIOS),
        ("commands", commands::SCENARIOS),
        ("conditions", conditions::SCENARIOS),
        ("copies", copies::SCENARIOS),
        ("takeover", takeover::SCENARIOS),
        ("chart", chart::scenarios().leak()),
        ("render", render::SCENARIOS),
        ("alerts", alerts::SCENARIOS),
        ("dashboard", dashboard::SCENARIOS),
        ("on_call", on_call::SCENARIOS),
        ("pacing", pacing::SCENARIOS),
        ("questions", questions::SCENARIOS),
        ("restarts", restarts::SCENARIOS),
        ("standalone", standalone::SCENARIOS),
        ("tools", tools::SCENARIOS),
        ("guides", guides::SCENARIOS),
        ("undo", undo::SCENARIOS),
    ];
    for (group, scenarios) in groups {
        trials.extend(scenarios.iter().map(|(name, scenario)| trial(format!("{group}::{name}"), Box::new(scenario))));
    }
    for (name, scenario) in everyday::SCENARIOS {
        trials
            .extend(Kind::ALL.map(|kind| {
                trial(format!("everyday::{name}::{kind:?}"), Box::new(move |stage| scenario(stage, kind)))
            }));
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    println!("The scenarios ran on {server}.");
    conclusion.exit_code()
}
