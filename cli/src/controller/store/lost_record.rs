//! A record that a workload has lost, to a write that the policy did not see or to being deleted and made again.
//!
//! A new record would take the sources as they are now for what the pods have. So the watcher keeps the
//! old one, and has the policy put it back unless all pods are sure to have started on the present content.

use std::{collections::BTreeMap, time::Duration};

use restamp_policy::instruction::Restore;
use tokio::time::Instant;

use super::cached::Cached;
use crate::controller::options::Role;

/// The new record may hold a write that the source's watch shows only this much later.
const WATCH_LAG: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Recovery(Option<Box<LostRecord>>);

struct LostRecord {
    text: Box<str>,
    /// The stamps that went with the record, if old pods may have the template without them.
    stamps: Option<BTreeMap<String, String>>,
    state: State,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    /// Pods have outlived the record, or a source has been written since they were replaced.
    Needed,
    /// New pods came with the loss, and no source has been written since.
    NotNeeded,
    /// The policy has written a new record then. The old one is kept only for [`WATCH_LAG`].
    Replaced(Instant),
}

impl LostRecord {
    fn of(workload: &Cached, state: State) -> Option<Box<Self>> {
        let text = workload.record.text.clone().filter(|_| workload.record.is_tracked)?;
        Some(Box::new(Self { text, stamps: workload.stamps.clone(), state }))
    }
}

impl Recovery {
    /// Whether the record was lost, and the policy has not answered for the workload since.
    pub fn is_lost(&self) -> bool {
        self.0.as_ref().is_some_and(|lost| !matches!(lost.state, State::Replaced(_)))
    }

    pub fn to_restore(&self) -> Option<Restore> {
        let lost = self.0.as_ref().filter(|lost| lost.state == State::Needed)?;
        Some(Restore { record: lost.text.to_string(), stamps: lost.stamps.clone() })
    }

    /// For an answer to a check that was sent after the loss.
    pub fn finish(&mut self, has_restored: bool) {
        match &mut self.0 {
            _ if has_restored => self.0 = None,
            Some(lost) if lost.state == State::NotNeeded => lost.state = State::Replaced(Instant::now()),
            _ => {}
        }
    }

    /// The record that a new workload of the deleted one's name should start from.
    pub(super) fn for_successor(self, deleted: &Cached) -> Option<Self> {
        if self.is_lost() { Some(self) } else { LostRecord::of(deleted, State::Needed).map(|lost| Self(Some(lost))) }
    }

    pub(super) fn source_written(&mut self) {
        self.0.take_if(|lost| matches!(lost.state, State::Replaced(at) if at.elapsed() >= WATCH_LAG));
        if let Some(lost) = &mut self.0 {
            lost.state = State::Needed;
        }
    }

    /// The policy never removes a record from running pods, so a write that did so has passed it by.
    pub(super) fn observe(&mut self, before: &Cached, after: &Cached, keeps_pods: bool, role: Role) {
        let has_record = after.record.text.is_some();
        // A follower keeps the old record in case it takes over, until the leader has written a record.
        let is_rewritten = before.uid.is_some() && !after.hashes.has_record_of(before.hashes);
        let is_over = has_record && (!keeps_pods || (role == Role::Follower && is_rewritten));
        if self.is_lost() && (is_over || role == Role::DryRun) {
            self.0 = None;
        } else if !self.is_lost() && !has_record && role != Role::DryRun {
            let state = if keeps_pods || before.stamps.is_some() { State::Needed } else { State::NotNeeded };
            self.0 = LostRecord::of(before, state).or(self.0.take());
        }
    }
}
