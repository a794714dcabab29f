//! When a workload need not wait for its turn, and when a failure is not yet the value's.

use super::{Oracle, Rollout, Timeline, pacing::RELEASE_SECONDS, part};
use crate::controller::tests::{
    model::{Content, Obstacle, Pod, Program, Workload},
    now,
};

/// A workload that has been complete for this much longer than a bake has surely passed.
const PASS_SECONDS: u32 = 5;

impl Timeline {
    /// Whether a pod fails that has started since a change for which its workload waits.
    fn fails_since_the_write(&self, workload: &Workload) -> bool {
        let mut unseen = self.versions.iter().skip_while(|it| it.at < self.last_rollout().at);
        let Some(change) = self.undelivered().first().or(unseen.next()) else { return false };
        // Times in the cluster are whole seconds, and the watcher allows for one more of clock skew.
        let is_new = |pod: &Pod| pod.started.is_some_and(|started| started + 2.0 >= change.began);
        workload.pods.iter().any(|pod| pod.is_failing() && is_new(pod))
    }

    /// A workload that is down, or fails on a mixed pair, has nothing to lose by going out of turn.
    pub(super) fn is_stranded(&self) -> bool {
        self.last_stranded + RELEASE_SECONDS > now()
    }

    /// Whether only an outage that began after the write has taken it down. That must not spread an untested value.
    pub(super) fn is_down_since_the_write(&self, workload: &Workload) -> bool {
        let was_healthy = self.last_healthy > self.versions.last().unwrap().at + 2.0;
        workload.is_in_outage() && was_healthy && !self.fails_since_the_write(workload)
    }
}

impl Oracle {
    pub(super) fn follow_faults(&mut self, index: usize, workload: &Workload) {
        let (timeline, Workload { app, pods, .. }) = (&mut self.timelines[index], workload);
        let is_down = pods.iter().all(|pod| !pod.is_ready) && pods.iter().any(Pod::is_failing);
        if is_down || timeline.fails_since_the_write(workload) {
            timeline.last_stranded = now();
        }
        if workload.is_in_outage() {
            let began = if timeline.outage.end + 2.0 > now() { timeline.outage.start } else { now() };
            timeline.outage = began..now();
        }
        // Only a pinned source has a control, which shows that false starts are usual.
        let has_control = app.is_pinned && app.live.is_empty();
        let may_be_blamed = |pod: &Pod| {
            let is_misfit = pod.exits && (pod.program != Program::Broken || workload.obstacle == Some(Obstacle::Crash));
            workload.is_in_outage() || is_misfit || (pod.false_starts > 0 && !has_control)
        };
        if pods.iter().any(may_be_blamed) {
            for (source, _) in &app.reads {
                self.last_failures.insert(source, now());
                self.suspects.insert(source);
            }
        }
    }

    /// Whether the pods that a new one is compared with fail too: the workload's own old ones, or those of all the
    /// pinned workloads that still wait.
    pub(super) fn control_fails(&self, index: usize, workloads: &[Workload]) -> bool {
        let own = &workloads[index];
        let is_unready = |pod: &Pod| !pod.is_ready && pod.started.is_some();
        let waits = |other: &usize| {
            let (timeline, app) = (&self.timelines[*other], &workloads[*other].app);
            let is_behind = |source| part(timeline.content(), source) != part(&timeline.last_rollout().content, source);
            let is_shared = |source| own.app.pinned().any(|it| it == source);
            !workloads[*other].pods.is_empty() && app.pinned().any(|source| is_shared(source) && is_behind(source))
        };
        let waiting = Vec::from_iter((0..workloads.len()).filter(|other| *other != index).filter(waits));
        let all_fail = !waiting.is_empty() && waiting.iter().all(|it| workloads[*it].pods.iter().any(is_unready));
        own.app.is_pinned && (all_fail || own.pods.iter().any(|pod| pod.revision != own.revision && is_unready(pod)))
    }

    /// Whether each source that this content changes goes back to its good version, or to the one before that.
    pub(super) fn is_return(&self, index: usize, content: &Content) -> bool {
        let rollouts = &self.timelines[index].rollouts;
        let bake = self.limits.unwrap().bake.as_secs() as u32;
        let has_passed = |rollout: &&Rollout| rollout.gives_evidence && rollout.healthy_for > bake + PASS_SECONDS;
        content.iter().all(|(source, ..)| {
            let had_it = |it: &Rollout| part(&it.content, source) == part(content, source);
            let Some(last) = rollouts.iter().rposition(|it| it.is_complete && had_it(it)) else {
                return had_it(rollouts.last().unwrap());
            };
            let mut later = Vec::from_iter(rollouts[last + 1..].iter().filter(has_passed));
            later.dedup_by_key(|it| part(&it.content, source));
            later.len() <= 1
        })
    }
}
