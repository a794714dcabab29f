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

use crate::{cluster::clock, workload::WorkloadId};

#[derive(Debug)]
pub(crate) struct Series {
    pub reason: &'static str,
    /// A change is known to wait. Otherwise one could, unseen.
    pub has_change: bool,
    /// In Unix seconds. `None` leaves it to the time at which the series began.
    pub since: Option<u64>,
    /// The kinds and names of the sources that wait, as far as the record tells.
    pub sources: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct WaitingWorkloads(Arc<Mutex<BTreeMap<WorkloadId, Series>>>);

impl WaitingWorkloads {
    /// A wait keeps its start when its reason changes.
    pub fn set(&self, workload: &WorkloadId, series: Option<Series>) {
        let mut all = self.lock();
        let (id, earlier) = all.remove_entry(workload).unzip();
        if let Some(mut series) = series {
            let earlier = earlier.filter(|it| it.has_change == series.has_change).and_then(|it| it.since);
            series.since = series.since.into_iter().chain(earlier).min().or_else(|| Some(clock::seconds()));
            all.insert(id.unwrap_or_else(|| workload.clone()), series);
        }
    }

    fn lock(&self) -> MutexGuard<'_, BTreeMap<WorkloadId, Series>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Collector for WaitingWorkloads {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let all = self.lock();
        let start = all.values().filter(|series| series.has_change).filter_map(|series| series.since).min();
        let help = "The age of the oldest change that waits, or 0";
        let age = encoder.encode_descriptor("oldest_waiting_change_seconds", help, None, MetricType::Gauge)?;
        ConstGauge::new(start.map_or(0, |start| clock::seconds().saturating_sub(start))).encode(age)?;

        let help =
            "The age of each change that waits, by `namespace` and `source`, which is empty where no record names it";
        let mut ages = encoder.encode_descriptor("change_waiting_seconds", help, None, MetricType::Gauge)?;
        for ((namespace, source), start) in starts_by_source(&all) {
            let labels = [("namespace", namespace), ("source", source)];
            ConstGauge::new(clock::seconds().saturating_sub(start)).encode(ages.encode_family(&labels)?)?;
        }

        let help =
            "The Unix time since which a workload waits or is stale, by `namespace`, `kind`, `name` and `reason`";
        let mut family = encoder.encode_descriptor("workload_waiting_since_seconds", help, None, MetricType::Gauge)?;
        for (WorkloadId { resource, namespace, name }, Series { reason, since, .. }) in all.iter() {
            let labels =
                [("namespace", namespace.as_str()), ("kind", &resource.kind), ("name", name), ("reason", reason)];
            ConstGauge::new(since.unwrap_or_default()).encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }
}

/// When the first workload of each namespace began to wait for each source.
fn starts_by_source(all: &BTreeMap<WorkloadId, Series>) -> BTreeMap<(&str, &str), u64> {
    let mut starts = BTreeMap::new();
    for (workload, series) in all.iter().filter(|(_, series)| series.has_change) {
        let Some(since) = series.since else { continue };
        let unknown = series.sources.is_empty().then_some("");
        for source in series.sources.iter().map(String::as_str).chain(unknown) {
            let start = starts.entry((workload.namespace.as_str(), source)).or_insert(since);
            *start = since.min(*start);
        }
    }
    starts
}
