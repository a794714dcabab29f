//! The halted changes, as metrics.

use std::{
    collections::BTreeSet,
    fmt,
    sync::{Arc, Mutex, PoisonError},
};

use prometheus_client::{
    collector::Collector,
    encoding::{DescriptorEncoder, EncodeMetric},
    metrics::{MetricType, gauge::ConstGauge},
};

/// Each source's kind and name, with the namespace of the workload that failed.
#[derive(Clone, Debug, Default)]
pub(crate) struct HaltedSources(Arc<Mutex<BTreeSet<(String, String)>>>);

impl HaltedSources {
    pub fn set(&self, halted: BTreeSet<(String, String)>) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = halted;
    }
}

impl Collector for HaltedSources {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let all = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let help = "Paced changes that a failed workload has halted";
        let count = encoder.encode_descriptor("halted_changes", help, None, MetricType::Gauge)?;
        ConstGauge::new(BTreeSet::from_iter(all.iter().map(|(source, _)| source)).len() as u64).encode(count)?;

        let help = "1 for each halt, by `source` and the `namespace` of the workload that failed";
        let mut family = encoder.encode_descriptor("source_halted", help, None, MetricType::Gauge)?;
        for (source, namespace) in all.iter() {
            let labels = [("namespace", namespace.as_str()), ("source", source)];
            ConstGauge::new(1_u64).encode(family.encode_family(&labels)?)?;
        }
        Ok(())
    }
}
