//! A pinned pod has the content of its template, never waits for long, and does not stay on a failed release.

use super::{Oracle, Timeline};
use crate::controller::tests::{
    model::{Pod, Workload},
    now,
};

/// How long a watcher may take to make a copy, or to replace a pod that waits for a lost one.
const COPY_SECONDS: f64 = 45.0;

impl Oracle {
    /// For a pod whose template has pins.
    pub fn pod_admitted(&mut self, index: usize, is_pinned: bool, is_policy_up: bool) {
        // A copy that could not be made while the watcher was away stays lost.
        let was_calm = self.is_calm_since(0.0);
        if !is_pinned && is_policy_up && was_calm && !self.timelines[index].may_lack_a_copy {
            self.violated(format!("a pod of {index} starts on the live source"));
        }
    }

    /// For a template that has returned to an earlier one, by a verdict or with its lost stamps.
    pub fn rolled_back(&mut self, index: usize, workload: &Workload) {
        let timeline = &self.timelines[index];
        let earlier = timeline.rollouts.iter().rfind(|rollout| rollout.revision == workload.revision);
        let version = earlier.map_or(timeline.last_rollout().version, |rollout| rollout.version);
        let is_known = earlier.is_some_and(|rollout| rollout.is_content_known);
        let rollout = super::Rollout::new(version, false, false);
        let rollout = super::Rollout { revision: workload.revision, is_content_known: is_known, ..rollout };
        self.timelines[index].rollouts.push(rollout);
    }

    pub fn follow_pinned_pods(&mut self, index: usize, workload: &Workload) {
        let timeline = &self.timelines[index];
        let is_calm = self.is_calm_since(now() - COPY_SECONDS);
        let is_stuck = |pod: &Pod| pod.lacks_a_copy && pod.read.is_none() && pod.created + COPY_SECONDS < now();
        let is_all_pinned = !workload.pods.is_empty() && workload.pods.iter().all(|pod| !pod.on_copies.is_empty());
        let rows = [
            (
                workload.pods.iter().any(|pod| !timeline.is_as_stamped(pod)),
                "has a pod on other content than its template's",
            ),
            (is_calm && workload.pods.iter().any(is_stuck), "has a pod that waits for a copy"),
            (
                workload.pods.iter().any(|pod| pod.lacks_a_copy && pod.read.is_some()),
                "has lost a copy that a pod runs on",
            ),
            (is_all_pinned && timeline.stays_on_a_failure(workload), "has failed, and is not rolled back"),
        ];
        for (_, text) in rows.into_iter().filter(|(is_broken, _)| *is_broken) {
            self.violated(format!("{index} {text}"));
        }
    }
}

impl Timeline {
    fn is_as_stamped(&self, pod: &Pod) -> bool {
        let stamped = self.rollouts.iter().find(|rollout| rollout.revision == pod.revision);
        let Some(stamped) = stamped.filter(|rollout| rollout.is_content_known) else { return true };
        let mut read = pod.read.iter().flat_map(|(_, content)| content);
        read.all(|entry| self.versions[stamped.version].content.contains(entry) || !pod.on_copies.contains(entry))
    }

    /// Only a workload that has been pinned from its creation is sure to have a version to return to.
    fn stays_on_a_failure(&self, workload: &Workload) -> bool {
        let rollout = self.last_rollout();
        let is_always_pinned = !workload.app.is_adopted && self.rollouts.iter().skip(1).all(|it| it.is_by_watcher);
        rollout.gives_evidence && rollout.is_conclusive && rollout.is_failing && is_always_pinned
    }
}
