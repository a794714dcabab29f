//! All that the watcher knows of one workload.

use std::{rc::Rc, time::Duration};

use restamp_policy::source::{Origin, SourceId};
use tokio::time::Instant;

use super::{Interests, Role, cached::Cached, check::Check, cooldown::Cooldown, lost_record::LostRecord};
use crate::{
    cluster::{clock, hash},
    controller::{
        dry_run::Unwritten,
        informer::Written,
        queue::{Lane, Schedule},
        reconcile::Action,
        restart::RestartTracker,
        rollout::{Blocker, Limits, RolloutState},
    },
    report::{Event, EventKind},
    workload::{
        Key, WorkloadObject,
        changes::{Changes, Content, bare_name},
        status::{Reason, Status},
    },
};

pub struct Entry {
    pub key: Key,
    pub workload: Cached,
    pub interests: Interests,
    pub check: Check,
    pub cooldown: Cooldown,
    /// While its record has a change that waits or was released.
    pub rollout: Option<Box<RolloutState>>,
    /// While its record has a pending restart.
    pub restart: Option<Box<RestartTracker>>,
    /// When to look for a pinned pod that has failed and that its controller does not replace.
    pub failed_pod_due: Option<Instant>,
    /// Until the policy has answered for the workload again.
    pub lost_record: Option<Box<LostRecord>>,
    /// One that seemed not to be needed, and since when.
    pub(super) spare_record: Option<(Instant, Box<LostRecord>)>,
    /// The pods that it had when it last had no old ones read nothing new before this time, in Unix seconds.
    pub unchanged_until: Option<u64>,
    /// It was there before the watcher, and the policy has not answered for it yet.
    pub awaits_first_check: bool,
    /// Only under `--dry-run`.
    pub unwritten: Option<Box<Unwritten>>,
    /// The wait that was last reported.
    pub reported_wait: Option<u64>,
    pub running: Option<Action>,
    /// What the store has yet to report, what the queue has, and what the metrics show.
    pub(super) events: Vec<Event>,
    pub(super) schedule: Schedule,
    pub(super) shown: Option<Status>,
}

impl Entry {
    pub(super) fn new(key: Key, is_first_list: bool, lost_record: Option<Box<LostRecord>>) -> Self {
        let mut check = Check::default();
        // Any source may have changed while no watcher ran.
        check.first_write = is_first_list.then(Written::unknown);
        Self {
            workload: Cached::unseen(&key),
            key,
            interests: Interests::default(),
            check,
            cooldown: Cooldown::default(),
            rollout: None,
            restart: None,
            failed_pod_due: None,
            lost_record,
            spare_record: None,
            unchanged_until: None,
            awaits_first_check: is_first_list,
            unwritten: None,
            reported_wait: None,
            running: None,
            events: Vec::new(),
            schedule: Schedule::default(),
            shown: None,
        }
    }

    pub fn is_tracked(&self) -> bool {
        self.workload.record.is_tracked || self.lost_record.is_some()
    }

    /// Whether a check waits or is in flight.
    pub fn is_pending(&self) -> bool {
        self.check.due().is_some() || self.cooldown.is_roll_due || self.running == Some(Action::Check)
    }

    /// Silence about a workload that is not tracked, or that the policy leaves out, is no failure.
    pub fn is_retrying(&self) -> bool {
        match self.check.reason() {
            Some(Reason::LeftOut) => false,
            Some(Reason::Unanswered) => self.is_tracked(),
            _ => self.check.retry.failures > 0,
        }
    }

    pub fn places(&self) -> impl Iterator<Item = (Origin, &str)> {
        self.interests.places(&self.key.namespace)
    }

    pub fn status(&self, role: Role) -> Option<Status> {
        let mut touched = self.check.status.unwrap_or(Status::new(Reason::Current));
        touched.has_change &= touched.reason != Reason::Denied || self.is_tracked();
        touched.reason = match touched.reason {
            Reason::Stale if !touched.has_change => Reason::Current,
            Reason::Stale if role != Role::DryRun => Reason::Cooldown,
            Reason::Unanswered | Reason::LeftOut | Reason::Failed if !self.is_tracked() => Reason::Untracked,
            reason => reason,
        };
        let mut status = Status::combine(self.workload.record.status, touched);
        status.reason = match (status.reason, self.rollout.as_ref().and_then(|rollout| rollout.blocker())) {
            (Reason::Paced, Some(Blocker::Halted(_))) => Reason::Halted,
            (Reason::Paced, Some(Blocker::Window)) => Reason::Window,
            (reason, _) => reason,
        };
        status.reason.label().map(|_| status)
    }

    pub fn report(&mut self, kind: EventKind, sources: Vec<String>, message: String, occurrence: u64) {
        let uid = self.workload.uid.as_deref().map(String::from);
        self.events.push(Event { workload: self.key.clone(), uid, kind, sources, message, occurrence });
    }

    /// Whether the watch has shown this very version, and no write after it.
    pub fn is_at(&self, object: &WorkloadObject) -> bool {
        self.workload.revision == super::cached::revision(object)
    }

    /// Begins the cooldown of a change that a touch was not allowed to roll, or ends one that is over.
    pub fn follow_cooldown(&mut self, was_allowed_to_roll: bool) {
        let changes = self.workload.changes().filter(|changes| changes.is_in_cooldown);
        let is_withheld = self.check.status.is_some_and(|status| status.reason == Reason::Stale && status.has_change);
        if changes.is_none() && !is_withheld {
            (self.cooldown.pause_end, self.cooldown.is_roll_due) = (None, false);
            return;
        }
        let since = changes.and_then(|changes| changes.wait.as_ref()?.since).unwrap_or_else(clock::seconds);
        self.cooldown.pause_end.get_or_insert_with(|| clock::end_of(self.workload.pause_period, since));
        self.cooldown.is_roll_due = !was_allowed_to_roll;
    }

    pub(super) fn start(&mut self, action: Action, turn: u64) {
        self.running = Some(action);
        if action == Action::Check {
            self.check.start(turn);
            self.cooldown.is_roll_due &= !self.cooldown.allows_rollout(self.workload.pause_period);
        }
    }

    pub(super) fn finish(&mut self) {
        self.running = None;
        if let Some(rollout) = &mut self.rollout {
            rollout.finish_release(false);
        }
    }

    pub(super) fn source_written(&mut self, source: &SourceId, exists: bool, written: Written, settle: Duration) {
        let (health, record) = (&self.workload.health, &self.workload.record);
        let is_at_rest = health.is_observed && !health.pods.has_old_pods() && record.status.is_none();
        if is_at_rest && self.check.first_write.is_none() {
            self.unchanged_until = written.is_sure.then_some(written.since);
        }
        self.need_lost_record();
        self.check.source_written(source, exists && !self.interests.sources.contains(source), written, settle);
    }

    /// Another leader may act meanwhile, so only the record counts.
    pub(super) fn change_role(&mut self) {
        if let Some(rollout) = &mut self.rollout {
            rollout.forget_decisions();
        }
    }

    /// The sources for which a paced change has begun to wait, although no write of theirs has been seen.
    pub(super) fn unseen_writes(&self, next: &Cached) -> Vec<SourceId> {
        let paced = next.changes().filter(|changes| changes.is_paced_now() && self.workload.uid.is_some());
        let waiting = paced.into_iter().flat_map(Changes::waiting).map(|waiting| &waiting.content);
        let is_known = |content: &Content| {
            let is_it = |other: &Content| other.source == content.source && other.seen == content.seen;
            let has_it = |old: &Changes| {
                old.waiting().iter().any(|it| is_it(&it.content)) || old.releases.iter().any(|it| is_it(&it.content))
            };
            self.workload.changes().is_some_and(has_it)
                || self.check.unchecked.iter().any(|write| bare_name(&write.source) == bare_name(&content.source))
        };
        waiting.filter(|content| !is_known(content)).map(|content| content.source.clone()).collect()
    }

    pub(super) fn observe(&mut self, workload: Cached, role: Role, delay: Duration, limits: &Limits) {
        let before = std::mem::replace(&mut self.workload, workload);
        if self.workload.revision != before.revision {
            let is_urgent = self.is_tracked() && !self.awaits_first_check;
            self.check.edited(if is_urgent { Lane::Fresh } else { Lane::Background }, Instant::now() + delay);
        }
        // Scaling does not pass the policy, which lets a workload with no pods take its change at once.
        let has_lost_its_pods = before.health.pods.total > 0 && self.workload.health.pods.total == 0;
        if has_lost_its_pods && self.workload.health.desired == 0 && self.workload.record.status.is_some() {
            self.check.ask(Lane::Fresh, Instant::now());
        }
        if self.workload.pause_period != before.pause_period {
            self.cooldown.pause_end = None;
        }
        if !Rc::ptr_eq(&self.workload.record, &before.record) {
            self.observe_record(&before, role);
        }
        self.keep_lost_record(&before, role);
        self.look_out_for_failed_pod();

        self.rollout =
            self.workload.changes().map(|_| self.rollout.take().unwrap_or_else(|| Box::new(RolloutState::new())));
        self.advance_rollout(limits);
        if self.workload.changes().is_some_and(|changes| changes.restart.is_some()) {
            self.restart.get_or_insert_with(|| Box::new(RestartTracker::new(limits.deadline))).look_again();
        }
    }

    fn observe_record(&mut self, before: &Cached, role: Role) {
        let record = self.workload.record.clone();
        if record.is_tracked != before.record.is_tracked {
            self.cooldown = Cooldown::default();
        }
        if let Some(sources) = record.rolled_for.clone().filter(|_| role != Role::DryRun && self.lost_record.is_none())
        {
            self.cooldown.rolled();
            self.report_rollout(before, sources);
        }
        // That the policy found it waiting says nothing once the record has changed.
        self.check.status.take_if(|status| status.reason == Reason::Waiting);
        let is_undated = |workload: &Cached| workload.changes().is_some_and(|changes| changes.is_undated);
        if is_undated(&self.workload) {
            self.check.first_write.get_or_insert_with(Written::unknown);
        } else if is_undated(before) && self.check.unchecked.is_empty() {
            self.check.first_write = None;
        }
    }

    fn report_rollout(&mut self, before: &Cached, sources: Vec<String>) {
        let returned_from = |workload: &Cached| {
            Vec::from_iter(workload.changes().into_iter().flat_map(Changes::returned_from).map(ToString::to_string))
        };
        let (mut returned, earlier) = (returned_from(&self.workload), returned_from(before));
        returned.retain(|source| !earlier.contains(source));
        let occurrence = hash(&self.workload.revision);
        if returned.is_empty() {
            let last_release = |workload: &Cached| workload.changes()?.last_release().map(|release| release.at);
            let had_its_turn = before.changes().is_some_and(Changes::is_paced_now)
                && last_release(&self.workload) > last_release(before);
            self.report(
                if had_its_turn { EventKind::Released } else { EventKind::Restamped },
                sources,
                String::new(),
                occurrence,
            );
        } else {
            let message = format!("rolled back to an earlier version of {}", returned.join(", "));
            self.report(EventKind::RolledBack, returned, message, occurrence);
        }
    }
}
