//! No missed change, no needless restart, and one Job for a change.

use super::{Oracle, SEEN_AFTER, WATCH_LAG};
use crate::controller::tests::{
    model::{Kind, Pod, Workload},
    now,
};

/// Times in the cluster are whole seconds, and the watcher allows for one more of clock skew.
const CLOCK_SLACK: f64 = 2.0;

impl Oracle {
    /// For a template that the watcher is changing now.
    pub(super) fn check_cause(&mut self, index: usize, workload: &Workload) {
        let (timeline, app) = (&self.timelines[index], &workload.app);
        let first_change = timeline.undelivered().first().map(|version| version.began);
        let is_changed = *timeline.content() != timeline.last_rollout().content;
        let is_stale = |pod: &Pod| pod.read.as_ref().is_some_and(|(_, read)| read != timeline.content());
        // Of a change that was undone, the watcher knows only when it began, and only if it saw that.
        let may_have_been_read = first_change.is_some_and(|since| {
            let has_started =
                timeline.last_start + CLOCK_SLACK >= since || workload.pods.iter().any(|pod| pod.started.is_none());
            let is_undated = timeline.undelivered().iter().any(|version| version.is_undated);
            let is_just_undone = timeline.last_write + WATCH_LAG > now();
            !self.is_calm_since(since) || app.kind == Kind::CronJob || has_started || is_undated || is_just_undone
        });
        if !is_changed && !may_have_been_read && !self.is_behind(index, workload) && !workload.pods.iter().any(is_stale)
        {
            self.violated(format!("{index} is restarted for nothing"));
        }
        if app.is_held {
            self.violated(format!("{index} rolls under a hold"));
        }
        let pause_end = first_change.zip(app.pause_period).map(|(first, period)| first + f64::from(period));
        if !app.is_paced && pause_end.is_some_and(|end| now() + CLOCK_SLACK < end) {
            self.violated(format!("{index} rolls within its pause-period"));
        }
    }

    pub fn evicted(&mut self, index: usize, workload: &Workload, pod: &Pod) {
        if pod.lacks_a_copy {
            return;
        }
        if pod.revision == workload.revision && !self.timelines[index].is_astray(workload, pod) {
            self.violated(format!("a pod of {index} is evicted although it has the present template"));
        }
        if pod.is_ready && workload.pods.iter().any(|other| !other.is_ready && other.started.is_none()) {
            self.violated(format!("a pod of {index} is evicted while another is starting"));
        }
    }

    pub fn job_started(&mut self, index: usize, workload: &Workload) {
        if workload.jobs.len() > self.rollouts(index).len() + self.kills {
            self.violated(format!("{index} gets a second Job for one change"));
        }
    }

    /// Whether a pod, or the last Job, runs on other content than its sources hold.
    pub fn is_behind(&self, index: usize, workload: &Workload) -> bool {
        let timeline = &self.timelines[index];
        let is_stale = |at: f64, read| {
            let version = timeline.versions.iter().rposition(|version| version.at <= at).unwrap();
            let was_undone = timeline.versions[..version].iter().any(|earlier| earlier.content == *timeline.content());
            read != timeline.content() && (timeline.versions[version].was_visible || !was_undone)
        };
        match workload.jobs.last() {
            _ if workload.is_deleted => false,
            Some(job) => is_stale(job.started, &job.read),
            None if workload.app.kind == Kind::CronJob => timeline.versions[0].content != *timeline.content(),
            None => workload.pods.iter().any(|pod| pod.read.as_ref().is_some_and(|(at, read)| is_stale(*at, read))),
        }
    }

    /// Whether it has had a change for this long, with nothing in the watcher's way, and has not rolled for it.
    pub fn has_waited(&self, index: usize, workload: &Workload, seconds: f64) -> bool {
        let timeline = &self.timelines[index];
        let rollout = timeline.last_rollout();
        // A write that the policy has not seen starts pods on whatever the sources hold.
        let then = timeline.versions.iter().rfind(|version| version.at <= rollout.at && !rollout.is_content_known);
        let is_changed = [Some(&rollout.content), then.map(|version| &version.content)]
            .iter()
            .flatten()
            .all(|content| *content != timeline.content());
        is_changed
            && self.is_behind(index, workload)
            && self.is_calm_since(now() - seconds)
            && timeline.versions.last().unwrap().at + seconds < now()
            && rollout.at + SEEN_AFTER < now()
    }

    /// Whether the pod has read a value that was gone again before any watcher could have the policy look.
    pub fn has_read_the_unseen(&self, index: usize, pod: &Pod) -> bool {
        let versions = &self.timelines[index].versions;
        let version = |(at, _): &(f64, _)| versions.iter().rfind(|version| version.at <= *at);
        pod.read.as_ref().and_then(version).is_some_and(|version| !version.was_visible)
    }
}
