//! A value for which an alert fires goes no further, and a pinned workload does not stay on it.

use super::{Oracle, Rollout};
use crate::controller::tests::{
    model::{Alerts, Content, Setting, Workload},
    now,
};

/// From an alert's start until its verdict is on record: two evaluations, of which the first may be 30 s away.
const VERDICT_SECONDS: u32 = 50;

impl Rollout {
    fn errors(&self) -> impl Iterator<Item = &(&'static str, &'static str, Setting)> {
        self.content.iter().filter(|entry| matches!(entry.2, Setting::Errs(_)))
    }
}

impl Oracle {
    pub fn follow_alerts(&mut self, alerts: &Alerts, workloads: &[Workload]) {
        let Some(limits) = self.limits else { return };
        for (index, workload @ Workload { app, pods, .. }) in workloads.iter().enumerate() {
            // No watcher can tell whose fault an alert of the namespace is, or a crash that comes late.
            let is_ours = |pod: &String| pod.starts_with(&format!("{}-", app.name));
            let has_alert = alerts.firing(app.namespace, now()).any(|it| it.get("pod").is_none_or(is_ours));
            if (has_alert && self.has_checks) || pods.iter().any(|pod| pod.exits_after().is_some()) {
                for (source, _) in &app.reads {
                    self.last_failures.insert(source, now());
                    self.suspects.insert(source);
                }
            }
            let can_see = self.has_checks && !alerts.is_down() && self.is_calm_since(now());
            let timeline = &mut self.timelines[index];
            let is_superseded = !timeline.undelivered().is_empty();
            let [.., before, rollout] = &mut timeline.rollouts[..] else { continue };
            let was_quiet =
                [0.0, 1.0].iter().all(|lag| alerts.firing(app.namespace, rollout.at - lag).next().is_none());
            let is_caused =
                was_quiet && before.errors().next().is_none() && pods.iter().any(|it| alerts.has_own_alert(it));
            let is_judged = rollout.gives_evidence
                && timeline.outage.end < rollout.at
                && workload.is_complete()
                && now() < rollout.at + limits.observe.as_secs_f64();
            rollout.alerting_for =
                if can_see && is_caused && is_judged && !is_superseded { rollout.alerting_for + 1 } else { 0 };

            let is_pinned =
                !app.is_adopted && rollout.errors().all(|it| pods.iter().all(|pod| pod.on_copies.contains(it)));
            if rollout.alerting_for > VERDICT_SECONDS
                && is_pinned
                && timeline.rollouts[1..].iter().all(|it| it.is_by_watcher)
            {
                self.violated(format!("{index} has caused an alert, and is not rolled back"));
            }
        }
    }

    /// For a paced workload that the watcher is releasing now.
    pub(super) fn check_alerts(&mut self, index: usize, taken: &Content, workloads: &[Workload]) {
        let own = &self.timelines[index];
        let spreads = |other: &usize| {
            let rollout = self.timelines[*other].last_rollout();
            let is_same_content = own.versions.last().unwrap().at < rollout.at
                && workloads[*other].app.namespace == workloads[index].app.namespace;
            let is_news = |entry| taken.contains(entry) && !own.last_rollout().content.contains(entry);
            rollout.alerting_for > VERDICT_SECONDS && is_same_content && rollout.errors().any(is_news)
        };
        if let Some(other) = (0..workloads.len()).find(spreads) {
            self.violated(format!("{index} is released with a value for which {other} has an alert"));
        }
    }
}
