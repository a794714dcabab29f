//! A record that a workload has lost, to a write that the policy did not see or to being deleted and made again.
//!
//! A new record would take the sources as they are now for what the pods have. So the watcher keeps the
//! old one, and has the policy put it back unless all pods are sure to have started on the present content.

use std::{collections::BTreeMap, time::Duration};

use restamp_policy::instruction::Instruction;
use tokio::time::Instant;

use super::{Entry, Role, cached::Cached};

/// The new record may hold a write that the source's watch shows only this much later.
const WATCH_LAG: Duration = Duration::from_secs(5);

pub struct LostRecord {
    text: Box<str>,
    /// The stamps that went with it, if the template without them may be one that old pods have.
    stamps: Option<BTreeMap<String, String>>,
    /// Pods have outlived the record, or a source has been written since they were replaced.
    is_needed: bool,
}

impl LostRecord {
    fn of(workload: &Cached, is_needed: bool) -> Option<Box<Self>> {
        let text = workload.record.text.clone().filter(|_| workload.record.is_tracked)?;
        Some(Box::new(Self { text, stamps: workload.stamps.clone(), is_needed }))
    }

    pub fn restore_with(&self, instruction: &mut Instruction) {
        if self.is_needed {
            (instruction.restore, instruction.restore_stamps) = (Some(self.text.to_string()), self.stamps.clone());
        }
    }
}

impl Entry {
    /// The record that a workload of its name should start from, if its pods may outlive it unchanged.
    pub(super) fn record_for_successor(self, orphans_pods: bool) -> Option<Box<LostRecord>> {
        let keeps_pods = self.workload.health.is_on_delete && (orphans_pods || self.restart.is_some());
        self.lost_record.or_else(|| LostRecord::of(&self.workload, true)).filter(|_| keeps_pods)
    }

    /// For an answer to a check that was sent after the loss.
    pub fn finish_recovery(&mut self, has_restored: bool) {
        let lost = self.lost_record.take_if(|lost| has_restored || !lost.is_needed);
        self.spare_record = lost.filter(|_| !has_restored).map(|lost| (Instant::now(), lost));
    }

    /// For a write of one of its sources.
    pub(super) fn need_lost_record(&mut self) {
        let spare = self.spare_record.take().filter(|(since, _)| since.elapsed() < WATCH_LAG);
        self.lost_record = self.lost_record.take().or(spare.map(|(_, lost)| lost));
        if let Some(lost) = &mut self.lost_record {
            lost.is_needed = true;
        }
    }

    /// The policy never removes a record from running pods, so this was a write that it did not see.
    pub(super) fn keep_lost_record(&mut self, before: &Cached, role: Role) {
        let keeps_pods = self.workload.version.template == before.version.template
            || self.workload.health.is_on_delete
            || self.key.is("batch", "CronJob")
            || self.restart.is_some();
        let has_record = self.workload.record.text.is_some();
        // A follower keeps it for the case that it takes over, until the leader has written a record.
        let is_rewritten = before.uid.is_some() && !self.workload.version.has_record_of(before.version);
        if role == Role::DryRun || (has_record && (!keeps_pods || (role == Role::Follower && is_rewritten))) {
            self.lost_record = None;
        } else if !has_record && self.lost_record.is_none() {
            self.lost_record = LostRecord::of(before, keeps_pods || before.stamps.is_some());
        }
    }
}
