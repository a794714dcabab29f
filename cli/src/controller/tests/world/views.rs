//! What a user can see of a world: rollouts, pods, Events and metrics.

use prometheus_client::encoding::text::encode;
use serde_json::Value;

use super::World;
use crate::controller::tests::model::{Pod, Setting};

/// To a tenth of a second, so that tests can compare times.
fn rounded(time: f64) -> f64 {
    (time * 10.0).round() / 10.0
}

impl World {
    pub fn stored(&self, index: usize) -> Value {
        let cluster = self.cluster();
        cluster.storage.get(&cluster.workloads[index].app.address()).unwrap().clone()
    }

    /// When the watchers changed a template, and whose.
    pub fn rollouts(&self) -> Vec<(f64, usize)> {
        let cluster = self.cluster();
        let of = |index| {
            let rollouts = cluster.oracle.rollouts(index).iter().filter(|rollout| rollout.is_by_watcher);
            rollouts.map(move |rollout| (rollout.at, index))
        };
        let mut all = Vec::from_iter((0..cluster.workloads.len()).flat_map(of));
        all.sort_by(|one, other| one.0.total_cmp(&other.0));
        all.into_iter().map(|(at, index)| (rounded(at), index)).collect()
    }

    pub fn rolled(&self) -> Vec<usize> {
        self.rollouts().into_iter().map(|(_, index)| index).collect()
    }

    pub fn rollout_times(&self) -> Vec<f64> {
        self.rollouts().into_iter().map(|(at, _)| at).collect()
    }

    /// The workloads that have rolled, with those together that did so within moments.
    pub fn steps(&self) -> Vec<Vec<usize>> {
        let sorted = |step: &[(f64, usize)]| {
            let mut step = Vec::from_iter(step.iter().map(|(_, index)| *index));
            step.sort_unstable();
            step
        };
        self.rollouts().chunk_by(|one, next| next.0 - one.0 < 2.0).map(sorted).collect()
    }

    pub fn step_sizes(&self) -> Vec<usize> {
        self.steps().iter().map(Vec::len).collect()
    }

    /// When the watchers sent a patch, and for which workload. Those that follow at once count as one touch.
    pub fn touches(&self) -> Vec<(f64, usize)> {
        let mut all = Vec::from_iter(self.cluster().patches.iter().map(|patch| (rounded(patch.at), patch.workload)));
        all.dedup();
        all
    }

    /// The workloads that have a pod, or a last Job, on other content than their sources hold.
    pub fn behind(&self) -> Vec<usize> {
        let cluster = self.cluster();
        (0..cluster.workloads.len())
            .filter(|index| cluster.oracle.is_behind(*index, &cluster.workloads[*index]))
            .collect()
    }

    /// The workloads that have all their pods, ready and on this value.
    pub fn running_on(&self, value: Setting) -> Vec<usize> {
        let workloads = &self.cluster().workloads;
        let is_on_it = |pod: &Pod| pod.settings().any(|setting| setting == value);
        (0..workloads.len())
            .filter(|it| workloads[*it].is_complete() && workloads[*it].pods.iter().all(is_on_it))
            .collect()
    }

    /// The workloads of which a pod has ever read this value.
    pub fn reached_by(&self, value: Setting) -> Vec<usize> {
        let workloads = &self.cluster().workloads;
        (0..workloads.len()).filter(|index| workloads[*index].ever_read.contains(&value)).collect()
    }

    /// How often each workload's template has changed, whoever changed it.
    pub fn template_changes(&self) -> Vec<usize> {
        let cluster = self.cluster();
        (0..cluster.workloads.len()).map(|index| cluster.oracle.rollouts(index).len()).collect()
    }

    /// The serial numbers of its pods, which count from 1.
    pub fn pods(&self, index: usize) -> Vec<u32> {
        self.cluster().workloads[index].pods.iter().map(|pod| pod.serial).collect()
    }

    pub fn has_event(&self, index: usize, reason: &str, words: &str) -> bool {
        self.events(index, reason).iter().any(|message| message.contains(words))
    }

    /// The messages of a workload's Events with this reason.
    pub fn events(&self, index: usize, reason: &str) -> Vec<String> {
        let cluster = self.cluster();
        let app = &cluster.workloads[index].app;
        let events = cluster.storage.list("events", Some(app.namespace));
        let events = events.filter(|event| event["involvedObject"]["name"] == app.name && event["reason"] == reason);
        events.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    /// The workloads that an Event blames for a halt.
    pub fn blamed(&self) -> Vec<usize> {
        let count = self.cluster().workloads.len();
        (0..count).filter(|index| !self.events(*index, "RolloutHalted").is_empty()).collect()
    }

    /// A metric of the newest watcher, without the prefix `restamp_`.
    pub fn metric(&self, name: &str) -> u64 {
        let prefix = format!("restamp_{name} ");
        self.metrics().lines().find_map(|line| line.strip_prefix(&prefix)?.parse().ok()).unwrap()
    }

    /// The `reason` of each workload's series, if it has one.
    pub fn reasons(&self) -> Vec<Option<String>> {
        let (metrics, cluster) = (self.metrics(), self.cluster());
        let reason = |name: &str| {
            let (_, rest) = metrics.split_once(&format!("name=\"{name}\",reason=\""))?;
            rest.split('"').next().map(String::from)
        };
        cluster.workloads.iter().map(|workload| reason(&workload.app.name)).collect()
    }

    pub fn metrics(&self) -> String {
        let mut text = String::new();
        encode(&mut text, &self.watchers.last().unwrap().metrics.registry()).unwrap();
        text
    }
}
