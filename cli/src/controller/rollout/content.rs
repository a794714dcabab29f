//! What one workload's content says about another's.
//!
//! Each relation is between two workloads alone. Nothing is joined through a third, so a pass or a
//! failure counts only for content that the workload took.

use restamp_policy::{
    record::{Change, Versions},
    source::SourceId,
};

use crate::workload::replica::Names;

/// A change in a workload's record, with where its source is.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Content<'a> {
    /// As the workload names it.
    pub source: &'a SourceId,
    pub namespace: &'a str,
    pub change: &'a Change,
    pub versions: &'a Versions,
    /// A resource version at which the source held the part that counts.
    pub resource_version: Option<u64>,
    /// From a read of the source, where the change's own names do not hold in other namespaces.
    pub names: Option<Names>,
    /// A name for all that the source holds now, if it was read and still holds this change.
    pub whole_now: Option<u64>,
}

/// The comparisons are between content of one source's name.
impl<'a> Content<'a> {
    /// The source's kind and name, which its replicas in other namespaces share.
    pub fn name(&self) -> &'a str {
        self.source.without_namespace()
    }

    /// Whether both are of one write of the source, or of replicas with equal content.
    pub(super) fn is_of_one_change_with(&self, other: &Self) -> bool {
        let are_alike = |(own, other): (Names, Names)| own.whole == other.whole || own.part == other.part;
        self.change.has_name_of(other.change) || self.names.zip(other.names).is_some_and(are_alike)
    }

    /// Whether a workload with one content must wait for the rollout of a workload with the other.
    pub(super) fn is_paced_with(&self, other: &Self) -> bool {
        self.is_of_one_change_with(other) || (self.is_in_place_of(other) && self.shares_a_key_with(other))
    }

    /// Whether this content was taken from a source that already held the other.
    pub(super) fn came_after(&self, waiting: &Self) -> bool {
        self.is_in_place_of(waiting)
            && waiting.resource_version.zip(self.resource_version).is_some_and(|(waiting, own)| waiting <= own)
    }

    /// Whether both sources are the same now, as after a fix of a key that only one workload reads.
    pub(super) fn has_become_replica_of(&self, other: &Self) -> bool {
        !self.is_in_place_of(other) && self.whole_now.is_some() && self.whole_now == other.whole_now
    }

    pub(super) fn is_in_place_of(&self, other: &Self) -> bool {
        self.namespace == other.namespace
    }

    pub(super) fn has_key(&self, key: &String) -> bool {
        self.change.keys.as_ref().is_none_or(|keys| keys.contains(key))
    }

    pub(super) fn shares_a_key_with(&self, other: &Self) -> bool {
        self.change.keys.as_ref().is_none_or(|keys| keys.iter().any(|key| other.has_key(key)))
    }

    pub(super) fn has_all_keys_of(&self, other: &Self) -> bool {
        other.change.keys.as_ref().map_or(self.change.keys.is_none(), |keys| keys.iter().all(|key| self.has_key(key)))
    }
}
