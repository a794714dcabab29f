//! The workloads that wait or are stale, as metrics. A current one has no series.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use jiff::Timestamp;
use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
};
use restamp_policy::record::Hindrance;

use crate::touch::WorkloadId;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Lag {
    pub reason: &'static str,
    /// In Unix seconds.
    pub since: u64,
    /// A change is known to wait. Otherwise one could, unseen.
    pub has_change: bool,
}

#[derive(Debug)]
struct Series {
    lag: Lag,
    /// What a paced change waits for, if not for its turn. It changes with no write to the workload.
    obstacle: Option<&'static str>,
}

#[derive(Clone, Debug, Default)]
pub struct Lags(Arc<Mutex<BTreeMap<WorkloadId, Series>>>);

impl Lags {
    /// A wait keeps its start when its reason changes.
    pub fn set(&self, workload: &WorkloadId, lag: Option<Lag>) {
        let mut lags = self.lock();
        let earlier = lags.remove(workload);
        if let Some(lag) = lag {
            let earlier = earlier.filter(|earlier| earlier.lag.has_change == lag.has_change);
            let since = earlier.as_ref().map_or(lag.since, |earlier| earlier.lag.since.min(lag.since));
            let obstacle =
                earlier.filter(|earlier| earlier.lag.reason == lag.reason).and_then(|earlier| earlier.obstacle);
            lags.insert(workload.clone(), Series { lag: Lag { since, ..lag }, obstacle });
        }
    }

    pub fn name_obstacles(&self, obstacle_of: impl Fn(&WorkloadId) -> Option<&'static str>) {
        for (workload, series) in
            self.lock().iter_mut().filter(|(_, series)| series.lag.reason == Hindrance::Paced.word())
        {
            series.obstacle = obstacle_of(workload);
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<WorkloadId, Series>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub fn now() -> u64 {
    Timestamp::now().as_second().unsigned_abs()
}

impl Collector for Lags {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let lags = self.lock();
        let start = lags.values().filter(|series| series.lag.has_change).map(|series| series.lag.since).min();
        let help = "The age of the oldest change that waits";
        let age = encoder.encode_descriptor("oldest_waiting_change_seconds", help, None, MetricType::Gauge)?;
        ConstGauge::new(start.map_or(0, |start| now().saturating_sub(start))).encode(age)?;

        let help = "The Unix time since which a workload waits or is stale";
        let mut family = encoder.encode_descriptor("workload_waiting_since_seconds", help, None, MetricType::Gauge)?;
        for (WorkloadId { resource, namespace, name }, Series { lag, obstacle }) in lags.iter() {
            let reason = obstacle.unwrap_or(lag.reason);
            let labels =
                [("namespace", namespace.as_str()), ("kind", &resource.kind), ("name", name), ("reason", reason)];
            ConstGauge::new(lag.since).encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }
}
