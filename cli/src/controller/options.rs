//! The watcher's flags, and what this replica may do.

use std::time::Duration;

use restamp_policy::source::Origin;

use crate::{checks::Checks, cluster::rate::Rate};

#[derive(Clone)]
pub(crate) struct Options {
    pub settle: Duration,
    pub resync: Duration,
    pub rate: Rate,
    pub source_kinds: Vec<Origin>,
    /// The kinds of source to make copies of.
    pub copy_kinds: Vec<Origin>,
    /// The keys of the labels that a copy takes from its source.
    pub inherit_labels: Vec<String>,
    pub dry_run: bool,
    pub conditions: bool,
    pub checks: Option<Checks>,
    pub limits: Limits,
    pub lease_namespace: String,
    pub lease_name: String,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub max_rolling: usize,
    pub bake: Duration,
    pub observe: Duration,
    pub deadline: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// This replica holds the Lease, and does everything.
    Leader,
    /// Another replica holds the Lease. This one checks workloads, and leaves the rest to the leader.
    Follower,
    /// No replica for these namespaces is known to hold the Lease. This one does all but pacing.
    Alone,
    DryRun,
}
