//! A pinned pod has the content of its template, never waits for long, and does not stay on a failed release.

use super::{Oracle, Rollout, Timeline, pacing::RELEASE_SECONDS, part};
use crate::controller::tests::{
    model::{Content, Pod, Workload, pin_of},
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

    pub fn copies_may_be_missing(&mut self) {
        self.timelines.iter_mut().for_each(|timeline| timeline.may_lack_a_copy = true);
    }

    /// For a template that has returned to earlier content, by a verdict or with its lost stamps. It is a new template
    /// if an edit stays in it, or if the earlier one had no pins.
    pub fn rolled_back(&mut self, index: usize, workload: &Workload, content: Content) {
        let timeline = &mut self.timelines[index];
        let (version, content, is_content_known) =
            match timeline.rollouts.iter().rfind(|rollout| rollout.revision == workload.revision) {
                Some(earlier) => (earlier.version, earlier.content.clone(), earlier.is_content_known),
                None => (timeline.last_rollout().version, content, true),
            };
        let rollout = Rollout::new(version, content, workload.revision, false, false);
        timeline.rollouts.push(Rollout { is_content_known, ..rollout });
    }

    /// For any other new template that pins less than the sources' present content.
    pub fn kept_back(&mut self, index: usize, is_by_watcher: bool, content: Content, workloads: &[Workload]) {
        let (workload, timeline) = (&workloads[index], &self.timelines[index]);
        let last = timeline.last_rollout();
        let version = timeline.versions.iter().rposition(|it| it.content == content).unwrap_or(last.version);
        let is_release = is_by_watcher && content != last.content;
        let was_healthy = timeline.last_unhealthy < now() - 2.0 && workload.app.kind.shows_its_health();
        if is_by_watcher {
            self.check_keeping(index, workload, &content);
        }
        if is_release && workload.app.is_paced {
            self.note_hindrances(workloads);
            self.check_release(index, &content, workloads);
        }
        let gives_evidence = is_release && workload.app.is_paced && was_healthy;
        let rollout = Rollout::new(version, content, workload.revision, is_release, gives_evidence);
        self.timelines[index].rollouts.push(rollout);
        if is_release && workload.app.is_paced && !was_healthy {
            self.check_rescue(index, workloads);
        }
    }

    /// The watcher may keep a workload from a source that has failed, is paused or was undone: while it delivers
    /// another source, or by one rollout onto the copy of what an unpinned workload has.
    fn check_keeping(&mut self, index: usize, workload: &Workload, content: &Content) {
        let (timeline, app) = (&self.timelines[index], &workload.app);
        let before = &workload.templates[timeline.last_rollout().revision];
        let gains_a_pin =
            app.pinned().any(|it| pin_of(before, it).is_none() && pin_of(workload.template(), it).is_some());
        let is_sheltered = gains_a_pin && app.pinned().any(|source| self.suspects.contains(source));
        let is_rightly_kept = |source| {
            let has_had_it = timeline.rollouts.iter().any(|it| part(&it.content, source) == part(content, source));
            let may_be_kept = has_had_it && (is_sheltered || self.suspects.contains(source));
            may_be_kept || part(content, source) == part(timeline.content(), source)
        };
        let has_live_change = timeline.undelivered().iter().any(|version| app.live.contains(&version.write.0));
        let has_cause = gains_a_pin || has_live_change || *content != timeline.last_rollout().content;
        let is_open = app.is_in_window(now()) || app.is_in_window(now() - RELEASE_SECONDS);
        let rows = [
            (!app.pinned().all(is_rightly_kept), "is pinned to other content than its source holds"),
            (!has_cause, "is restarted for nothing"),
            (app.is_held, "rolls under a hold"),
            (!is_open && !timeline.is_stranded(), "rolls outside its window"),
        ];
        for (_, text) in rows.into_iter().filter(|(is_broken, _)| *is_broken) {
            self.violated(format!("{index} {text}"));
        }
    }

    /// A deletion passes every budget, so it is only for a pinned template's pod that serves nobody.
    pub fn deleted(&mut self, index: usize, workload: &Workload, pod: &Pod) {
        if pod.is_ready || pod.spec.is_null() {
            self.violated(format!("a pod of {index} is deleted although it is ready or has no pins"));
        }
        self.evicted(index, workload, pod);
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
        read.all(|entry| stamped.content.contains(entry) || !pod.on_copies.contains(entry))
    }

    /// Only a workload that has been pinned from its creation is sure to have a version to return to.
    fn stays_on_a_failure(&self, workload: &Workload) -> bool {
        let rollout = self.last_rollout();
        let is_always_pinned = !workload.app.is_adopted && self.rollouts.iter().skip(1).all(|it| it.is_by_watcher);
        // No rollback helps against a source that it reads live.
        let mut on_copies = workload.pods.iter().flat_map(|pod| &pod.on_copies);
        let has_way_back = workload.app.live.is_empty() || on_copies.any(|entry| entry.2.keeps_pods_unready());
        rollout.gives_evidence && rollout.is_conclusive && rollout.is_failing && is_always_pinned && has_way_back
    }

    /// Whether the pod started without a pin of its template, and is down or may have other content for it.
    pub(super) fn is_astray(&self, workload: &Workload, pod: &Pod) -> bool {
        let is_live = |source| pin_of(workload.template(), source).is_some() && !pod.pinned.contains(&source);
        let meant = &self.last_rollout().content;
        let is_at_risk = self.content() != meant || pod.read.as_ref().is_some_and(|(_, read)| read != meant);
        workload.app.pinned().any(is_live) && (!pod.is_ready || is_at_risk)
    }
}
