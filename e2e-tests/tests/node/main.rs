//! Scenarios with real containers, on the node of `scripts/with-node`. `make node-tests` runs them.
//!
//! They share one node and one `make publish`. A scenario takes a `Scene`, which has a namespace and
//! a release of its own, or follows the manual as a `Reader`. What a container prints is the oracle.

mod certificate;
mod checks;
mod clusters;
mod command;
mod containment;
mod defaults;
mod guides;
mod harness;
mod incident;
mod manual;
mod pacing;
mod pinning;
mod rollouts;
mod server_pod;
mod upgrade;

use std::{
    process::ExitCode,
    sync::{LazyLock, PoisonError, RwLock},
};

use libtest_mimic::{Arguments, Trial};

use crate::harness::Node;

/// Scenarios mostly wait, so more run at once than there are cores.
const THREADS: usize = 4;

/// Functions with their names.
#[macro_export]
macro_rules! scenarios {
    ($($function:ident),* $(,)?) => { &[$((stringify!($function), $function)),*] };
}

pub type Scenario = (&'static str, fn(&Node));

const SIDE_BY_SIDE: &[(&str, &[Scenario])] = &[
    ("pinning", pinning::helm::SCENARIOS),
    ("upgrade", upgrade::SCENARIOS),
    ("checks", checks::SCENARIOS),
    ("pacing", pacing::SCENARIOS),
    ("pinning", pinning::SCENARIOS),
    ("pinning", pinning::copies::SCENARIOS),
    ("pinning", pinning::rollback::SCENARIOS),
    ("certificate", certificate::SCENARIOS),
    ("rollouts", rollouts::SCENARIOS),
    ("server_pod", server_pod::SCENARIOS),
    ("clusters", clusters::SCENARIOS),
    ("command", command::SCENARIOS),
    ("containment", containment::SCENARIOS),
];

/// Each of these has the node to itself, as a `Reader` must: the manual's release covers every namespace.
const ALONE: &[(&str, &[Scenario])] = &[
    ("server_pod", server_pod::ALONE),
    ("defaults", defaults::SCENARIOS),
    ("manual", manual::SCENARIOS),
    ("incident", incident::SCENARIOS),
    ("guides", guides::SCENARIOS),
];

static NODE: LazyLock<Node> = LazyLock::new(Node::prepare);
static TURN: RwLock<()> = RwLock::new(());

fn main() -> ExitCode {
    let mut arguments = Arguments::from_args();
    arguments.test_threads.get_or_insert(THREADS);
    let mut trials = Vec::new();
    for (groups, is_alone) in [(SIDE_BY_SIDE, false), (ALONE, true)] {
        for (group, scenarios) in groups {
            trials.extend(scenarios.iter().map(|&(name, scenario)| {
                Trial::test(format!("{group}::{name}"), move || {
                    let _alone = is_alone.then(|| TURN.write().unwrap_or_else(PoisonError::into_inner));
                    let _shared = (!is_alone).then(|| TURN.read().unwrap_or_else(PoisonError::into_inner));
                    scenario(&NODE);
                    Ok(())
                })
            }));
        }
    }
    let conclusion = libtest_mimic::run(&arguments, trials);
    println!("The scenarios ran on a real node, with {}.", harness::server_binary().display());
    conclusion.exit_code()
}
