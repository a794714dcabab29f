//! The real watcher and the real policy together, on a paused clock.
//!
//! - `api` is the API server: objects, watches, admission, and what can go wrong with them.
//! - `model` is what runs behind it: sources, workloads, their controllers and their pods.
//! - `oracle` holds every run to restamp's promises. It knows what people did, when a template changed
//!   and what each pod has read, and neither the record nor the watcher's state.
//! - `pinned_pods` takes the pods of pinned templates through the policy, and mounts their copies.
//! - `world` is what a test can do and see.
//!
//! `histories` makes seeded moves in that world, `search` makes every short sequence of moves, and the other modules
//! have one test for each rule.

mod api;
mod cluster;
mod model;
mod oracle;
mod pinned_pods;
mod world;

mod answers;
mod argo;
mod blame;
mod bounds;
mod checks;
mod commands;
mod copies;
mod evidence;
mod failures;
mod halts;
mod histories;
mod late_crashes;
mod lost_records;
mod missed;
mod outages;
mod pinning;
mod requests;
mod resyncs;
mod rollbacks;
mod search;
mod steps;
mod timing;

use jiff::{SignedDuration, Timestamp};

use crate::cluster::clock;

/// Noon in UTC. Tests count time in seconds since then.
const NOON: Timestamp = Timestamp::constant(1_800_014_400, 0);

fn now() -> f64 {
    clock::now().duration_since(NOON).as_secs_f64()
}

/// As Kubernetes writes times, in whole seconds.
fn timestamp(time: f64) -> String {
    (NOON + SignedDuration::from_secs(time.floor() as i64)).to_string()
}
