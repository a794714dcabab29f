//! Whether a workload's pods are getting to its template, for someone who reads it once.

use jiff::{SignedDuration, Timestamp};
use restamp_policy::workload::{PodCounts, Progress};
use serde_json::Value;

use super::{Stored, text};
use crate::cluster::clock;

/// A Deployment's default progress deadline, for the kinds that have none.
const PROGRESS_DEADLINE: SignedDuration = SignedDuration::from_mins(10);

/// How long a pod may take to start, unless its probes allow more.
pub(crate) const START_TIME: SignedDuration = SignedDuration::from_mins(1);

#[derive(Debug, PartialEq)]
pub(crate) enum RolloutProgress {
    Complete,
    /// With what is still missing.
    Underway(String),
    /// With why it will not finish.
    Stuck(String),
}

impl Stored {
    pub fn pod_counts(&self) -> PodCounts {
        PodCounts::of(&self.object["status"])
    }

    pub fn may_have_old_pods(&self) -> bool {
        self.pod_counts().has_old_pods() || (self.pod_counts().total > 0 && !self.is_observed())
    }

    /// Whether a change has rolled it, or has come with an edit while it was paced.
    pub fn has_taken_a_change(&self) -> bool {
        self.changes().rolls > 0 || self.changes().last_trial().is_some()
    }

    pub fn desired_pods(&self) -> u64 {
        self.pod_counts().scheduled.or(self.spec()["replicas"].as_u64()).unwrap_or(1)
    }

    /// As when a quota is full. Only a Deployment's status tells.
    pub fn cannot_create_pods(&self) -> bool {
        self.conditions().any(|condition| condition["type"] == "ReplicaFailure" && condition["status"] == "True")
    }

    /// Whether it has pods and none is ready, for longer than a new workload takes to start.
    pub fn is_down(&self) -> bool {
        let created = text(&self.object["metadata"]["creationTimestamp"]).parse::<Timestamp>();
        let has_started = created.is_ok_and(|created| clock::now().duration_since(created) > START_TIME);
        let was_available = self.conditions().any(|condition| condition["reason"] == "NewReplicaSetAvailable");
        let pods = self.pod_counts();
        // Another kind's status may not count ready pods.
        self.id.is_built_in()
            && pods.total > 0
            && pods.ready == 0
            && self.desired_pods() > 0
            && (has_started || was_available)
    }

    pub fn rollout_progress(&self) -> RolloutProgress {
        match (self.progress(), self.why_pods_stay()) {
            (Progress::Failed(cause), _) => RolloutProgress::Stuck(format!("its rollout has failed: {cause}")),
            (Progress::Underway(missing), _) if self.stands_still() => {
                RolloutProgress::Stuck(format!("its rollout makes no progress: {missing}"))
            }
            (Progress::Underway(missing), _) => RolloutProgress::Underway(missing),
            (_, Some(cause)) => RolloutProgress::Stuck(format!("pods keep the old configuration: {cause}")),
            (_, None) => RolloutProgress::Complete,
        }
    }

    /// The same for a workload that has no pod to replace, so that a pause or a partition is in nobody's way.
    pub fn progress_of_new_pods(&self) -> RolloutProgress {
        let (ready, desired) = (self.pod_counts().ready, self.desired_pods());
        match self.progress() {
            Progress::Failed(_) | Progress::Underway(_) => self.rollout_progress(),
            Progress::Inert(_) if ready < desired && self.why_pods_stay().is_some() => {
                RolloutProgress::Underway(format!("{ready} of {desired} pods are ready"))
            }
            Progress::Inert(_) | Progress::Complete => RolloutProgress::Complete,
        }
    }

    /// Why a new template would not replace all of the pods that it has.
    pub fn why_pods_stay(&self) -> Option<String> {
        let partition = self.spec()["updateStrategy"]["rollingUpdate"]["partition"].as_u64().unwrap_or(0);
        match self.progress() {
            _ if self.pod_counts().total == 0 || self.spec()["replicas"] == 0 => None,
            // Of another kind, `Inert` may mean only that its status cannot be read.
            Progress::Inert(cause) if self.id.is_built_in() => Some(cause),
            _ => (partition > 0).then(|| format!("its partition is {partition}")),
        }
    }

    fn conditions(&self) -> impl Iterator<Item = &Value> {
        self.object["status"]["conditions"].as_array().into_iter().flatten()
    }

    /// Each step of a rollout is a write of the status, whose time the API server keeps.
    fn stands_still(&self) -> bool {
        let writes = self.object["metadata"]["managedFields"].as_array().into_iter().flatten();
        let last_write = writes.filter_map(|entry| text(&entry["time"]).parse::<Timestamp>().ok()).max();
        ["StatefulSet", "DaemonSet"].contains(&&*self.id.resource.kind)
            && self.is_observed()
            && last_write.is_some_and(|time| clock::now().duration_since(time) > PROGRESS_DEADLINE)
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::{RolloutProgress::*, *};
    use crate::workload::WorkloadId;

    #[rstest]
    #[case::lately("2030-01-01T00:09:00Z", 2, Underway("1 of 3 pods are updated".into()))]
    #[case::long_ago("2030-01-01T00:11:00Z", 2, Stuck("its rollout makes no progress: 1 of 3 pods are updated".into()))]
    #[case::before_this_rollout("2030-01-01T00:11:00Z", 1, Underway("its controller has not seen the last change".into()))]
    #[tokio::test(start_paused = true)]
    async fn a_stateful_set_is_stuck_ten_minutes_after_its_last_step(
        #[case] now: Timestamp,
        #[case] observed: u64,
        #[case] expected: RolloutProgress,
    ) {
        let object = json!({
            "metadata": {"generation": 2, "managedFields": [{"time": "2029-01-01T00:00:00Z"}, {"time": "2030-01-01T00:00:00Z"}]},
            "spec": {"replicas": 3},
            "status": {"observedGeneration": observed, "replicas": 3, "updatedReplicas": 1},
        });
        clock::set(now);
        let workload = Stored::of(&WorkloadId::for_tests("StatefulSet", "shop", "db").resource, object);
        assert_eq!(workload.rollout_progress(), expected);
    }
}
