//! The workloads that wait or are stale, as metrics. A current one has no series.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
};

use crate::{
    cluster::clock,
    workload::{WorkloadId, status::Status},
};

#[derive(Debug)]
struct Series {
    reason: &'static str,
    has_change: bool,
    /// In Unix seconds.
    since: u64,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct WaitingWorkloads(Arc<Mutex<BTreeMap<WorkloadId, Series>>>);

impl WaitingWorkloads {
    /// A wait keeps its start when its reason changes.
    pub fn set(&self, workload: &WorkloadId, status: Option<Status>) {
        let mut all = self.lock();
        let earlier = all.remove(workload);
        if let Some((Status { has_change, since, .. }, reason)) = status.zip(status.and_then(|it| it.reason.label())) {
            let earlier = earlier.filter(|earlier| earlier.has_change == has_change).map(|earlier| earlier.since);
            let since = since.into_iter().chain(earlier).min().unwrap_or_else(clock::seconds);
            all.insert(workload.clone(), Series { reason, has_change, since });
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<WorkloadId, Series>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for WaitingWorkloads {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let all = self.lock();
        let start = all.values().filter(|series| series.has_change).map(|series| series.since).min();
        let help = "The age of the oldest change that waits, or 0";
        let age = encoder.encode_descriptor("oldest_waiting_change_seconds", help, None, MetricType::Gauge)?;
        ConstGauge::new(start.map_or(0, |start| clock::seconds().saturating_sub(start))).encode(age)?;

        let help =
            "The Unix time since which a workload waits or is stale, by `namespace`, `kind`, `name` and `reason`";
        let mut family = encoder.encode_descriptor("workload_waiting_since_seconds", help, None, MetricType::Gauge)?;
        for (WorkloadId { resource, namespace, name }, Series { reason, since, .. }) in all.iter() {
            let labels =
                [("namespace", namespace.as_str()), ("kind", &resource.kind), ("name", name), ("reason", reason)];
            ConstGauge::new(*since).encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }
}
