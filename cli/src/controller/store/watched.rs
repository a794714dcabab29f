//! What the store knows of one workload, and how a write of the workload or of a source changes that.

use std::{rc::Rc, time::Duration};

use restamp_policy::{
    record::{Record, Waiting},
    source::{Origin, SourceId},
};
use tokio::time::Instant;

use super::{
    cached::{Cached, Interests},
    check::{Check, Urgency},
    cooldown::Cooldown,
    dry_run::Unwritten,
    lost_record::Recovery,
    outcome::TouchOutcome,
    stray_pods::StrayPods,
};
use crate::{
    controller::{informer::Written, options::Role},
    report::Event,
    restart::RestartTracker,
    workload::Key,
};

pub struct Watched {
    pub key: Key,
    pub workload: Cached,
    pub interests: Interests,
    pub check: Check,
    pub cooldown: Cooldown,
    pub recovery: Recovery,
    /// While the record has a pending restart.
    pub restart: Option<Box<RestartTracker>>,
    pub stray_pods: Option<Box<StrayPods>>,
    /// The Event of a rollback, until the pods are back.
    pub rollback: Option<Box<Event>>,
    /// When the watch last showed a write of one of its sources.
    pub last_write: Option<Instant>,
    /// In Unix seconds: the first write of a source since the workload was last at rest, with no old pods.
    pub unchanged_until: Option<u64>,
    /// Only under `--dry-run`.
    pub unwritten: Option<Box<Unwritten>>,
}

impl Watched {
    pub(super) fn new(key: Key, is_first_list: bool, recovery: Recovery) -> Self {
        let (workload, check) = (Cached::unseen(&key), Check::new(is_first_list));
        let (interests, cooldown, restart, stray_pods, rollback, last_write, unchanged_until, unwritten) =
            Default::default();
        Self {
            key,
            workload,
            interests,
            check,
            cooldown,
            recovery,
            restart,
            stray_pods,
            rollback,
            last_write,
            unchanged_until,
            unwritten,
        }
    }

    pub fn is_tracked(&self) -> bool {
        self.workload.record.is_tracked || self.recovery.is_lost()
    }

    /// Whether a check waits or is in flight.
    pub fn is_pending(&self) -> bool {
        self.check.due().is_some() || self.cooldown.is_roll_due || self.check.is_in_flight
    }

    /// Silence about a workload that is not tracked, or that the policy leaves out, is no failure.
    pub fn is_retrying(&self) -> bool {
        match self.check.outcome {
            Some(TouchOutcome::LeftOut) => false,
            Some(TouchOutcome::Unanswered) => self.is_tracked(),
            _ => self.check.retry.failures > 0,
        }
    }

    pub fn places(&self) -> impl Iterator<Item = (Origin, &str)> {
        self.interests.places(&self.key.namespace)
    }

    pub(super) fn source_written(&mut self, source: &SourceId, exists: bool, written: Written, settle: Duration) {
        let (health, record) = (&self.workload.health, &self.workload.record);
        let is_at_rest = health.is_observed && !health.pods.has_old_pods() && record.waits_for.is_none();
        if is_at_rest && self.check.first_write.is_none() {
            self.unchanged_until = written.is_sure.then_some(written.since);
        }
        self.last_write = Some(Instant::now());
        self.recovery.source_written();
        self.check.source_written(source, exists && !self.interests.sources.contains(source), written, settle);
    }

    /// The sources for which a paced change has begun to wait, although no write of theirs has been seen.
    pub(super) fn unseen_writes(&self, next: &Cached) -> Vec<SourceId> {
        let paced = next.changes().filter(|changes| changes.is_paced_now() && self.workload.uid.is_some());
        let is_known = |(source, waiting): &(&SourceId, &Waiting)| {
            let old = self.workload.changes().and_then(|old| old.versions_of(source));
            let mut earlier = old
                .into_iter()
                .flat_map(|old| old.last_change().into_iter().chain(old.trial.as_ref().map(|it| &it.change)));
            earlier.any(|it| it.seen == waiting.change.seen)
                || self
                    .check
                    .unchecked
                    .iter()
                    .any(|write| write.source.without_namespace() == source.without_namespace())
        };
        paced
            .into_iter()
            .flat_map(Record::waiting)
            .filter(|it| !is_known(it))
            .map(|(source, _)| source.clone())
            .collect()
    }

    /// If the record shows a new rollout, gives the workload as it was before. `deadline` is for a restart.
    pub(super) fn observe(&mut self, next: Cached, role: Role, delay: Duration, deadline: Duration) -> Option<Cached> {
        let before = std::mem::replace(&mut self.workload, next);
        let Cached { health, record, .. } = &self.workload;
        if self.workload.revision != before.revision {
            let is_urgent = self.is_tracked() && !self.check.awaits_first_answer;
            self.check.edited(if is_urgent { Urgency::Fresh } else { Urgency::Background }, Instant::now() + delay);
        }
        // Scaling does not pass the policy, which lets a workload with no pods take its change at once.
        let has_lost_its_pods = before.health.pods.total > 0 && health.pods.total == 0;
        if has_lost_its_pods && health.desired == 0 && record.waits_for.is_some() {
            self.check.ask(Urgency::Fresh, Instant::now());
        }
        if self.workload.pause_period != before.pause_period {
            self.cooldown.pause_end = None;
        }
        if record.is_tracked != before.record.is_tracked {
            self.cooldown = Cooldown::default();
        }
        let is_new_record = !Rc::ptr_eq(record, &before.record);
        if is_new_record {
            self.check.record_changed(&before, &self.workload);
        }
        let has_rolled =
            is_new_record && record.rolled_for.is_some() && role != Role::DryRun && !self.recovery.is_lost();
        if has_rolled {
            self.cooldown.rolled();
        }

        let keeps_pods = self.workload.hashes.template == before.hashes.template
            || health.is_on_delete
            || self.key.is("batch", "CronJob")
            || self.restart.is_some();
        self.recovery.observe(&before, &self.workload, keeps_pods, role);
        if is_new_record || health.pods != before.health.pods || health.is_observed != before.health.is_observed {
            StrayPods::look_if_needed(&mut self.stray_pods, &self.key, &self.workload);
        }
        if self.workload.changes().is_some_and(|changes| changes.pending_restart.is_some()) {
            self.restart.get_or_insert_with(|| Box::new(RestartTracker::new(deadline))).look_again();
        }
        has_rolled.then_some(before)
    }
}
