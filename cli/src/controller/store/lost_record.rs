//! A record that a workload has lost, to a write that the policy did not see or to being deleted and made again.
//!
//! A new record would take the sources as they are now for what the pods have. So the watcher keeps the
//! old one, and has the policy put it back unless all pods are sure to have started on the present content.

use std::collections::BTreeMap;

use restamp_policy::internal::Instruction;

use super::{Entry, Role, cached::Cached};

pub struct LostRecord {
    text: Box<str>,
    /// The stamps that went with it, if the template without them may be one that old pods have.
    stamps: Option<BTreeMap<String, String>>,
    /// Pods have outlived the record, or a source has been written since they were replaced.
    pub is_needed: bool,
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
