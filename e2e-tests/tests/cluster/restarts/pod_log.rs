//! Every change of a scene's pods, as the API server tells it.

use std::collections::BTreeSet;

use restamp_e2e::cluster::{Process, eventually, pods::is_ready};
use serde_json::Value;

use crate::scene::Scene;

pub struct PodLog {
    watch: Process,
    count: usize,
}

impl PodLog {
    /// Returns once `count` pods are ready.
    pub fn start(scene: &Scene, count: usize) -> Self {
        let mut kubectl = scene.kubectl.command("kubectl");
        kubectl.args(["get", "--raw", &format!("/api/v1/namespaces/{}/pods?watch=true", scene.namespace)]);
        let log = Self { watch: Process::start(kubectl), count };
        log.wait_for(0);
        log
    }

    /// Waits until this many pods have gone and all are ready again.
    #[track_caller]
    pub fn wait_for(&self, deletions: usize) {
        eventually(&format!("{deletions} pods have been replaced"), || {
            self.deleted().len() >= deletions && self.ready_counts().last() == Some(&self.count)
        });
    }

    /// The names of the pods that were told to go, in order.
    pub fn deleted(&self) -> Vec<String> {
        let mut seen = BTreeSet::new();
        let going = self.pods().into_iter().filter(|pod| !pod["metadata"]["deletionTimestamp"].is_null());
        let going = going.filter(|pod| seen.insert(pod["metadata"]["uid"].to_string()));
        going.map(|pod| pod["metadata"]["name"].as_str().unwrap().to_owned()).collect()
    }

    /// The most pods that were not ready at one time, since all first were.
    pub fn most_down(&self) -> usize {
        self.count - self.ready_counts().into_iter().skip_while(|ready| *ready < self.count).min().unwrap()
    }

    fn ready_counts(&self) -> Vec<usize> {
        let mut ready = BTreeSet::new();
        let count = |pod: Value| {
            let uid = pod["metadata"]["uid"].to_string();
            _ = if is_ready(&pod) { ready.insert(uid) } else { ready.remove(&uid) };
            ready.len()
        };
        self.pods().into_iter().map(count).collect()
    }

    /// The last line may be half written.
    fn pods(&self) -> Vec<Value> {
        let log = self.watch.log();
        log.lines().map_while(|line| Some(serde_json::from_str::<Value>(line).ok()?["object"].take())).collect()
    }
}
