//! Bad content reaches one workload, and the cap, the order and the windows hold.

use super::{Oracle, Rollout, SEEN_AFTER, Timeline, Update};
use crate::controller::tests::{
    model::{App, Content, Kind, Pod, Setting, Workload},
    now,
};

/// A release may land this long after it was decided.
pub const RELEASE_SECONDS: f64 = 15.0;

/// A workload that gives no evidence counts as rolling for at least this long.
const BLIND_TURN: f64 = 9.0;

/// How long after its first crash a pod must have halted its change, and how long after the deadline one that hangs.
const VERDICT_SECONDS: u32 = 30;

impl Timeline {
    /// The last write of this source that changed what it would get, up to that version.
    fn last_change(&self, source: &str, version: usize) -> Option<&Update> {
        self.versions[..=version].iter().rfind(|version| version.write.0 == source)
    }
}

/// Across namespaces, readers of different keys are in one change only if the whole source was seen alike for both.
fn is_one_write([one, other]: [&App; 2], [change, others_change]: [&Update; 2]) -> bool {
    let keys = |app: &App| app.reads.iter().find(|(source, _)| *source == change.write.0).map(|(_, keys)| *keys);
    let is_comparable = one.namespace == other.namespace || keys(one) == keys(other) || !change.is_overtaken;
    change.write == others_change.write && is_comparable
}

impl Oracle {
    /// For a paced workload that the watcher is releasing now, with this content.
    pub(super) fn check_release(&mut self, index: usize, content: &Content, workloads: &[Workload]) {
        if self.timelines[index].is_stranded() {
            return;
        }
        self.check_alerts(index, content, workloads);
        let app = &workloads[index].app;
        if !app.is_in_window(now()) && !app.is_in_window(now() - RELEASE_SECONDS) {
            self.violated(format!("{index} is released outside its window"));
        }
        let others = || (0..workloads.len()).filter(|other| *other != index);
        let rolling = Vec::from_iter(others().filter(|other| self.is_rolling(*other, &workloads[*other])));
        if rolling.len() >= self.limits.unwrap().max_rolling {
            self.violated(format!("{index} is released while {rolling:?} are rolling"));
        }
        let first = others().find(|other| self.must_go_before([*other, index], content, workloads));
        if let Some(other) = first.filter(|_| self.blind_until < now() && !self.is_return(index, content)) {
            self.violated(format!("{index} is released before {other}, which has a lower order"));
        }
    }

    /// For an unhealthy workload that has just been released. It must not get a value that is rejected, nor, if an
    /// outage has taken it down since the write, one that another workload is failing on.
    pub(super) fn check_rescue(&mut self, index: usize, workloads: &[Workload]) {
        let timeline = &self.timelines[index];
        let [.., before, latest] = &timeline.rollouts[..] else { return };
        let must_wait = timeline.is_down_since_the_write(&workloads[index]);
        let news = latest.content.iter().filter(|entry| !before.content.contains(entry));
        let victim = |it: &(_, _, Setting)| Some((it.2, self.other_victim(index, (it.0, it.2), must_wait, workloads)?));
        for (bad, other) in Vec::from_iter(news.filter_map(victim)) {
            self.violated(format!("{index} is released with {bad:?}, on which {other} has failed"));
        }
    }

    /// What keeps a workload from its turn, or from showing whether its content is good.
    pub(super) fn note_hindrances(&mut self, workloads: &[Workload]) {
        for (timeline, workload @ Workload { app, pods, .. }) in self.timelines.iter_mut().zip(workloads) {
            // Only a workload that surges can replace its other pods while one is on a lost node.
            let is_lost =
                |pod: &Pod| workload.is_lost(pod.node) && (pod.revision == workload.revision || !app.kind.surges());
            let is_obstructed = workload.obstacle.is_some() || pods.iter().any(is_lost);
            let cannot_start = is_obstructed || workload.wanted() == 0 || workload.is_deleted;
            let must_wait = app.is_held || !app.is_in_window(now());
            if cannot_start || must_wait {
                timeline.last_hindered = now();
            }
            // Evictions stop for a newer change too. A workload whose pods are all ready then shows nothing.
            let evictions_wait = app.kind == Kind::Evicted && (must_wait || !timeline.undelivered().is_empty());
            let is_at_rest = pods.len() >= workload.wanted() && pods.iter().all(|pod| pod.is_ready);
            let rollout = timeline.rollouts.last_mut().unwrap();
            let is_stopped = evictions_wait && is_at_rest && !rollout.is_complete;
            rollout.gives_evidence &= rollout.is_conclusive || !(cannot_start || is_stopped);
        }
    }

    fn is_rolling(&self, index: usize, workload: &Workload) -> bool {
        let rollout = self.timelines[index].last_rollout();
        let is_blind_turn = rollout.is_by_watcher
            && workload.app.is_paced
            && workload.app.kind == Kind::Widget
            && workload.wanted() > 0
            && now() < rollout.at + BLIND_TURN
            && self.is_calm_since(rollout.at);
        let makes_progress = rollout.gives_evidence && !self.has_failed_since(&workload.app, rollout.at);
        !rollout.is_complete && (is_blind_turn || makes_progress) && workload.stopped_with.is_none()
    }

    fn has_failed_since(&self, app: &App, time: f64) -> bool {
        app.reads.iter().any(|(source, _)| self.last_failures.get(source).is_some_and(|failed| *failed >= time))
    }

    fn order(&self, app: &App) -> i32 {
        app.order.or(self.namespace_orders.get(app.namespace).copied()).unwrap_or(0)
    }

    /// Whether `first` has a lower order, is free to go, and has not finished with a change that `second` is taking.
    fn must_go_before(&self, [first, second]: [usize; 2], taken: &Content, workloads: &[Workload]) -> bool {
        let ([app, other_app], [own, other]) =
            ([first, second].map(|it| &workloads[it].app), [first, second].map(|it| &self.timelines[it]));
        if !app.is_paced || app.is_held || !app.kind.shows_its_health() || self.order(app) >= self.order(other_app) {
            return false;
        }
        let rollout = own.last_rollout();
        other_app.reads.iter().any(|(source, _)| {
            let changes = [own, other].map(|timeline| timeline.last_change(source, timeline.versions.len() - 1));
            let [Some(change), Some(others_change)] = changes else { return false };
            let is_news = |timeline: &Timeline, after: &Content| {
                after.iter().any(|entry| entry.0 == *source && !timeline.last_rollout().content.contains(entry))
            };
            // A workload that waited through a failure may be halted, and then its order blocks no other.
            let began = own.undelivered().first().map_or(rollout.at, |version| version.at).min(change.at);
            let is_free = own.last_hindered < change.at - RELEASE_SECONDS && !self.has_failed_since(app, began - 60.0);
            let waits = is_news(own, own.content()) && own.last_unhealthy < change.at - 2.0;
            let has_finished = own.rollouts.iter().any(|rollout| rollout.at > change.at && rollout.is_complete);
            let rolls = rollout.at > change.at && rollout.gives_evidence && !has_finished;
            is_one_write([app, other_app], [change, others_change])
                && is_news(other, taken)
                && is_free
                && (waits || rolls)
        })
    }

    /// Notes what a workload's new pods fail on, and looks for another victim of the same value.
    pub(super) fn follow_failures(&mut self, index: usize, workloads: &[Workload]) {
        let (workload, is_calm) = (&workloads[index], self.is_calm_since(now()));
        let deadline =
            self.limits.map_or(0, |limits| limits.deadline.as_secs() as u32).max(workload.app.own_deadline());
        let is_doubted = self.control_fails(index, workloads) || workload.pods.iter().any(|pod| pod.false_starts > 0);
        let rollouts = &mut self.timelines[index].rollouts;
        let (rollout, earlier) = rollouts.split_last_mut().unwrap();
        let (mut news, mut crashes) = (Vec::new(), false);
        rollout.is_failing = false;
        for pod in
            workload.pods.iter().filter(|pod| !pod.is_ready && pod.started.is_some() && !workload.is_lost(pod.node))
        {
            for entry @ &(source, _, setting) in pod.read.iter().flat_map(|(_, content)| content) {
                if matches!(setting, Setting::Good(_)) {
                    continue;
                }
                self.last_failures.insert(source, now());
                self.suspects.extend(workload.app.reads.iter().map(|(source, _)| *source));
                let has_it = |rollout: &Rollout| rollout.content.contains(entry);
                let is_released = has_it(rollout) && !earlier.last().is_some_and(has_it);
                if setting.keeps_pods_unready() && pod.revision == workload.revision && is_released {
                    (rollout.is_failing, crashes) = (true, crashes || pod.crashes());
                    if !rollout.failed_on.contains(&setting) {
                        rollout.failed_on.push(setting);
                        news.push((source, setting));
                    }
                }
            }
        }
        if is_doubted && rollout.is_failing && rollout.doubted_for < deadline {
            (rollout.doubted_for, rollout.last_doubt) = (rollout.doubted_for + 1, now());
        }
        // The trial begins anew once the control is healthy. A container in back-off shows nothing until its next start.
        let has_restarted = |pod: &Pod| pod.started.is_some_and(|at| at > rollout.last_doubt + SEEN_AFTER);
        let is_anew = rollout.last_doubt < now() && (!crashes || workload.pods.iter().any(has_restarted));
        rollout.failing_for = if rollout.is_failing && is_calm && is_anew { rollout.failing_for + 1 } else { 0 };
        rollout.is_conclusive |= rollout.failing_for > VERDICT_SECONDS + if crashes { 0 } else { deadline };
        if !rollout.gives_evidence {
            return;
        }
        for (source, setting) in news {
            if let Some(other) = self.other_victim(index, (source, setting), true, workloads) {
                self.violated(format!("{setting:?} has reached both {other} and {index}"));
            }
        }
    }

    /// Another workload that has failed on a value which this one has taken. One whose trial is open may count too.
    fn other_victim(
        &self,
        one: usize,
        (source, bad): (&str, Setting),
        counts_open_trials: bool,
        workloads: &[Workload],
    ) -> Option<usize> {
        let (own, deadline) = (&self.timelines[one], self.limits?.deadline.as_secs_f64());
        let latest = own.last_rollout();
        let is_victim = |other: usize, rollout: &Rollout| {
            let (others, apps) = (&self.timelines[other], [one, other].map(|it| &workloads[it].app));
            let still_fails = rollout.is_failing && std::ptr::eq(rollout, others.last_rollout());
            let changes = [own.last_change(source, latest.version), others.last_change(source, rollout.version)];
            let [Some(change), Some(others_change)] = changes else { return false };
            // A workload whose own keys have changed since the first release has other content, and may try.
            let is_same_content = change.at.max(others_change.at) < latest.at.min(rollout.at);
            let is_one_change = apps[0].namespace == apps[1].namespace || is_one_write(apps, [change, others_change]);
            // Once its good version has failed too, the others wait for its next trial for a deadline at most.
            let is_void =
                apps[1].is_pinned && others.outage.end > rollout.at && others.outage.start + deadline < latest.at;
            rollout.gives_evidence
                && rollout.failed_on.contains(&bad)
                && ((rollout.is_conclusive && !is_void) || (still_fails && counts_open_trials))
                && is_same_content
                && is_one_change
        };
        let mut others = (0..workloads.len()).filter(|other| *other != one && !self.promoted.contains(&bad));
        others.find(|other| self.timelines[*other].rollouts.iter().any(|rollout| is_victim(*other, rollout)))
    }
}
