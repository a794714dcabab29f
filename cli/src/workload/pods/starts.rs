//! How a pod's containers have started so far, and how long they may take.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::{ContainerStatus, PodSpec, Probe};

/// A restart within this time of the pod's creation belongs to its start, as while a proxy beside it comes up.
const START: SignedDuration = SignedDuration::from_mins(10);

/// More restarts than these are no habit to allow for.
const MAX_EARLY_RESTARTS: u32 = 5;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Starts {
    /// The most that one of its containers has had.
    pub crashes: u32,
    pub last_crash: Option<Timestamp>,
    /// How long the container had run by then.
    pub last_run: Duration,
    /// If it runs: how often a container restarted before it did.
    pub early_restarts: Option<u32>,
    /// What its startup probes allow.
    pub allowed: Duration,
}

impl Starts {
    pub(super) fn of<'a>(
        spec: Option<&PodSpec>,
        containers: impl Iterator<Item = &'a ContainerStatus>,
        created: Timestamp,
    ) -> Self {
        let all = spec.into_iter().flat_map(|spec| spec.init_containers.iter().flatten().chain(&spec.containers));
        let allowed = all.filter_map(|container| container.startup_probe.as_ref()).map(allowed_by).sum();
        let (mut starts, mut runs, mut early) = (Self { allowed, ..Self::default() }, true, None);
        for container in containers {
            let [now, last] =
                [&container.state, &container.last_state].map(|state| state.as_ref()?.terminated.as_ref());
            let is_running = container.state.as_ref().is_some_and(|state| state.running.is_some());
            let run = now.filter(|_| !container.ready).or(last);
            let end = run.and_then(|run| Some(run.finished_at.as_ref()?.0));
            let restarts = container.restart_count.unsigned_abs();
            starts.crashes = starts.crashes.max(restarts + u32::from(!is_running && !container.ready && end.is_some()));
            // A container that could not be started has the time zero.
            let start = run.and_then(|run| Some(run.started_at.as_ref()?.0)).filter(|start| *start >= created);
            let ran_for = start.zip(end).and_then(|(start, end)| end.duration_since(start).try_into().ok());
            (starts.last_crash, starts.last_run) =
                (starts.last_crash, starts.last_run).max((end, ran_for.unwrap_or_default()));
            runs &= container.ready;
            early =
                early.max(Some(if end.is_some_and(|end| end.duration_since(created) < START) { restarts } else { 0 }));
        }
        Self { early_restarts: early.filter(|_| runs).map(|count| count.min(MAX_EARLY_RESTARTS)), ..starts }
    }
}

/// With Kubernetes' defaults.
fn allowed_by(probe: &Probe) -> Duration {
    let [delay, period, tries] =
        [(probe.initial_delay_seconds, 0), (probe.period_seconds, 10), (probe.failure_threshold, 3)]
            .map(|(given, default)| u64::from(given.unwrap_or(default).unsigned_abs()));
    Duration::from_secs(delay + period * tries)
}
