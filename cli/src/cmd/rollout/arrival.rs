//! Whether one source's content has reached a workload's pods, whatever else is going on there.

use restamp_policy::{record::Verdict, source::SourceId};

use crate::{
    cmd::common::statuses::{PolicyClient, Row},
    workload::{
        pods::{self, Pod, PodState},
        progress::RolloutProgress,
        status::Phase,
    },
};

impl Row {
    /// Turns the policy's answer about all sources into the status for one.
    pub(super) async fn narrow_to(&mut self, source: &SourceId, policy: &PolicyClient) {
        let workload = self.workload.clone();
        let is_restarting =
            workload.changes().pending_restart.as_ref().is_some_and(|restart| restart.sources.contains(source));
        let is_waiting = workload.live_record().is_some_and(|record| record.waiting_sources().any(|it| it == source));
        // A long list ends in `+N`, and an empty one stands for any source.
        let is_named =
            self.sources.is_empty() || self.sources.iter().any(|it| it == source.as_str() || it.starts_with('+'));
        match self.phase {
            Phase::Untracked | Phase::Unanswered => {}
            Phase::Stale | Phase::Unreadable | Phase::Unchecked if is_named => {}
            _ if is_waiting || is_restarting => {
                (self.phase, self.waits_for) = (Phase::Waiting, Some(workload.waits_for()));
                self.check_pods(policy).await;
            }
            Phase::Waiting if is_named => self.check_pods(policy).await,
            _ => self.check_arrival(source, policy).await,
        }
        self.sources = vec![source.to_string()];
    }

    /// A pod that is terminating still runs on the old value, which may be a password that is to be revoked.
    async fn check_arrival(&mut self, source: &SourceId, policy: &PolicyClient) {
        let workload = self.workload.clone();
        let record = workload.changes();
        let has_rolled = workload.live_record().is_some_and(|record| record.rolls > 0);
        let (mut stamps, own) = (workload.stamps(), policy.evaluator.stamp_sources(&workload).stamps_of(source));
        if own.iter().any(|name| stamps.contains_key(name)) {
            stamps.retain(|name, _| own.contains(name));
        }
        let pods = pods::list(&policy.client, &workload).await.ok().flatten();
        let is_old = |pod: &&Pod| stamps.iter().any(|stamp| pod.has_old_stamp(stamp, has_rolled));
        let (old, new): (Vec<&Pod>, Vec<&Pod>) = pods.iter().flatten().partition(is_old);
        let has_old_pods = !old.is_empty() || (pods.is_none() && has_rolled && workload.may_have_old_pods());
        let crash = new.iter().find_map(|pod| match &pod.state {
            PodState::Crashing(cause) => Some(format!("pod {} keeps crashing ({cause})", pod.name)),
            _ => None,
        });
        let trial = record.versions_of(source).and_then(|versions| versions.trial.as_ref());
        let is_for_another = record.open_trial().is_some_and(|open| trial.is_none_or(|own| own.at != open.at));
        let is_judged_by_watcher = trial.is_some_and(|trial| trial.verdict == Verdict::Pending);
        let has_arrived_anyway = !has_old_pods && workload.has_all_pods_ready();

        // The first row that fits decides.
        let (phase, detail) = match (workload.rollout_progress(), crash) {
            (RolloutProgress::Complete, _) if !has_old_pods => (Phase::Current, None),
            (RolloutProgress::Stuck(_), _) if has_arrived_anyway => (Phase::Current, None),
            (RolloutProgress::Underway(_), _) if has_arrived_anyway && is_for_another => (Phase::Current, None),
            (RolloutProgress::Stuck(cause), _) | (_, Some(cause)) if is_judged_by_watcher => {
                (Phase::Rolling, Some(cause))
            }
            (RolloutProgress::Stuck(cause), _) | (_, Some(cause)) => (Phase::Stuck, Some(cause)),
            (RolloutProgress::Underway(missing), None) => (Phase::Rolling, Some(missing)),
            (RolloutProgress::Complete, None) => {
                (Phase::Rolling, Some("pods with the old value have not ended".to_owned()))
            }
        };
        self.set(phase, detail);
        self.warnings.clear();
        let ready_since = |pod: &&Pod| if let PodState::Ready { since } = pod.state { since } else { None };
        self.ready_since = new.iter().filter_map(ready_since).max().map(|since| since.as_second().unsigned_abs());
    }
}
