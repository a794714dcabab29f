//! What one workload's content says about another's.
//!
//! Each relation is between two workloads alone. Nothing is joined through a third, so a pass or a
//! failure counts only for content that the workload took.

use crate::workload::changes::{Content, Release};

/// Where fingerprints cannot show equality, sources of one name that were written within this many
/// seconds are one change. A pass counts within a narrower span, since a wrong guess there spreads harm.
const ONE_CHANGE: u64 = 60;
const ONE_CHANGE_FOR_A_PASS: u64 = 10;

/// All of these compare content of one source's name.
impl Content {
    /// Whether both are of one write of the source, or of its replicas.
    pub(super) fn is_of_one_change_with(&self, other: &Self) -> bool {
        self.has_name_of(other) || self.seconds_from(other).is_some_and(|seconds| seconds <= ONE_CHANGE)
    }

    /// Whether a workload with one content must wait for the rollout of a workload with the other.
    pub(super) fn is_paced_with(&self, other: &Self) -> bool {
        self.is_of_one_change_with(other) || (self.is_in_place_of(other) && self.shares_a_key_with(other))
    }

    /// Whether this content was released from a source that already held the other.
    pub(super) fn came_after(&self, waiting: &Self) -> bool {
        self.is_in_place_of(waiting)
            && waiting.resource_version.zip(self.resource_version).is_some_and(|(waiting, own)| waiting <= own)
    }

    /// Whether both sources were the same when last seen, as after a fix of a key that only one workload reads.
    pub(super) fn has_become_replica_of(&self, other: &Self, failed_at: u64) -> bool {
        let is_one_later_write =
            |(own, other): (u64, u64)| other > failed_at && own.abs_diff(other) <= ONE_CHANGE_FOR_A_PASS;
        let (own, others) = (&self.latest, &other.latest);
        !self.is_in_place_of(other)
            && (own.id == others.id || own.written.zip(others.written).is_some_and(is_one_later_write))
    }

    pub(super) fn has_name_of(&self, other: &Self) -> bool {
        self.id == other.id || self.seen == other.seen
    }

    pub(super) fn is_in_place_of(&self, other: &Self) -> bool {
        self.namespace == other.namespace
    }

    /// How far apart two replicas were written, if only that can show them to be one change.
    pub(super) fn seconds_from(&self, other: &Self) -> Option<u64> {
        Some(self.written?.abs_diff(other.written?)).filter(|_| !self.is_in_place_of(other))
    }

    pub(super) fn has_key(&self, key: &String) -> bool {
        self.keys.as_ref().is_none_or(|keys| keys.binary_search(key).is_ok())
    }

    pub(super) fn shares_a_key_with(&self, other: &Self) -> bool {
        self.keys.as_ref().is_none_or(|keys| keys.iter().any(|key| other.has_key(key)))
    }

    pub(super) fn has_all_keys_of(&self, other: &Self) -> bool {
        other.keys.as_ref().map_or(self.keys.is_none(), |keys| keys.iter().all(|key| self.has_key(key)))
    }
}

impl Release {
    /// Whether this release's pass is evidence for content that has waited since `since`, as far as their keys meet.
    /// A pass in another namespace from before then is of an earlier change.
    pub(super) fn vouches_for(&self, waiting: &Content, since: Option<u64>) -> bool {
        let own = &self.content;
        if own.is_in_place_of(waiting) {
            return own.has_name_of(waiting) || own.came_after(waiting);
        }
        let is_replica = own.seconds_from(waiting).is_some_and(|seconds| seconds <= ONE_CHANGE_FOR_A_PASS);
        let since = if own.has_name_of(waiting) { since } else { waiting.written.filter(|_| is_replica) };
        since.is_some_and(|since| self.at >= since)
    }
}
