//! Faults that no value causes.

use tracing::info;

use super::World;
use crate::controller::tests::{model::LostNode, now};

impl World {
    /// A dependency of these workloads is away. None of their pods is ready meanwhile.
    pub fn outage(&self, affected: impl IntoIterator<Item = usize>, seconds: u32) {
        for index in affected {
            info!("a dependency of {index} is away for {seconds} s");
            let workload = &mut self.cluster().workloads[index];
            workload.outage_until = workload.outage_until.max(now() + f64::from(seconds));
        }
    }

    /// As if its pods had always crashed twice before they run. Tells whether it is so now, and was not before:
    /// in mid-rollout there may be no old pod to show that.
    pub fn make_flaky(&self, index: usize) -> bool {
        let workload = &mut self.cluster().workloads[index];
        let is_possible = workload.is_complete() && workload.app.false_starts == 0;
        if is_possible {
            info!("the pods of {index} crash twice before they run");
            workload.app.false_starts = 2;
            workload.pods.iter_mut().for_each(|pod| pod.backdate_false_starts(2));
        }
        is_possible
    }

    /// The node of its newest pod is out of reach for this long. Tells whether it has a pod.
    pub fn lose_node(&self, index: usize, seconds: u32) -> bool {
        let workload = &mut self.cluster().workloads[index];
        let Some(node) = workload.pods.last().map(|pod| pod.node) else { return false };
        info!("{index} loses its node {node} for {seconds} s");
        workload.lost_node = Some(LostNode { node, since: now(), until: now() + f64::from(seconds) });
        true
    }
}
