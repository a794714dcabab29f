//! A value is blamed only when it is at fault, and a good one arrives with nobody acting.
//!
//! - `control`: what pods on the good version say about a failure of those on the new one.
//! - `faults`: failures that no value causes.
//! - `retries`: a rejection is about one value, with one program and the other sources of that time.
//! - `turns`: who need not wait, and who must wait longer.

mod control;
mod faults;
mod retries;
mod turns;

use super::{
    model::{APP, App, Kind, Setting},
    world::World,
};

const SECRET: &str = "secret/db";

fn pinned(kind: Kind) -> App {
    App { kind, is_pinned: true, keeps_history: true, ..App::paced(&["a"]) }
}

fn deployments(count: usize) -> Vec<App> {
    vec![pinned(Kind::Deployment); count]
}

/// It reads [`SECRET`] too, and pins all but these.
fn with_secret(live: &'static [&'static str]) -> App {
    App { reads: vec![(APP, &["a"]), (SECRET, &["a"])], live, ..pinned(Kind::Deployment) }
}

async fn assert_that_all_get(world: &mut World, value: Setting, seconds: u32) {
    let all = Vec::from_iter(0..world.cluster().workloads.len());
    for _ in 0..seconds {
        if world.running_on(value) == all {
            return;
        }
        world.run(1).await;
    }
    let (reasons, rollouts) = (world.reasons(), world.rollouts());
    assert_eq!(world.running_on(value), all, "the reasons are {reasons:?}, and the rollouts {rollouts:?}");
}

/// Each workload has rolled once, and none has halted the change.
fn assert_that_nothing_was_blamed(world: &World) {
    let count = world.cluster().workloads.len();
    assert_eq!((world.blamed(), world.template_changes()), (vec![], vec![1; count]));
}
