//! What is found of one source, beside the record and the template.

use std::borrow::Cow;

use super::table::Move;
use crate::{
    model::{
        fingerprint::Fingerprint,
        record::{Entry, Rotation, Seen, Version, Versions},
        source::SourceId,
    },
    read::{Observed, Snapshot},
    track::Tracked,
    workload::MissingInput,
};

/// How a source compares with what the record says the pods have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Diff {
    Unchanged,
    Changed,
    /// It is again what the record has, but a container may have read it otherwise meanwhile.
    Undone,
    /// It has changed, and its pin stays where it is.
    Behind,
    /// It differs from the record in a way that is no change to the pods.
    NoEffect,
    /// It is deleted, which is set to be no change. The pods still have what the record says.
    DeletionIgnored,
    /// Nothing to compare with: the source is newly tracked.
    New,
    /// Nothing to compare with: the record's fingerprint was made another way.
    Incomparable,
    /// Pods cannot start: the source is required and missing, or lacks a required key.
    Blocking,
    /// It could not be read, or was not.
    Unread,
    Skipped,
}

pub struct Compared<'a> {
    pub source: &'a SourceId,
    pub tracked: &'a Tracked,
    pub observed: &'a Observed,
    pub missing_input: Option<&'a MissingInput>,
    pub recorded: Cow<'a, Entry>,
    /// The record's facts about its versions, as far as the request has brought them.
    pub versions: Versions,
    pub diff: Diff,
    /// Whether an annotation that cannot be parsed may be meant to exclude the source.
    pub may_be_excluded: bool,
    /// The name of its stamp, unless the source is ignored.
    pub stamp: Option<String>,
    pub pin: Pinned,
    /// What a class's reports come to.
    pub(super) reported: Option<(Fingerprint, Rotation)>,
}

impl Compared<'_> {
    pub fn has_changed(&self) -> bool {
        matches!(self.diff, Diff::Changed | Diff::Undone)
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        if let Observed::Present(snapshot) = self.observed { Some(snapshot) } else { None }
    }

    /// Its fingerprint now, if it was read and exists.
    pub fn fingerprint(&self) -> Option<&Fingerprint> {
        self.snapshot().map(|snapshot| &snapshot.fingerprint).or(self.reported.as_ref().map(|(now, _)| now))
    }

    /// What is known of a SecretProviderClass's pods.
    pub fn rotation(&self) -> Option<&Rotation> {
        self.reported.as_ref().map(|(_, rotation)| rotation)
    }

    /// Whether it is left out, or was when it could last be read.
    pub fn is_ignored(&self) -> bool {
        self.diff == Diff::Skipped || (self.diff == Diff::Unread && self.recorded.seen == Seen::Skipped)
    }

    /// Whether this request takes the template back to another version of it.
    pub fn is_rewound(&self) -> bool {
        self.pin.rewind.is_some()
    }
}

/// One source's pin.
#[derive(Default)]
pub struct Pinned {
    /// Whether a template that is stamped now pins it.
    pub is_wanted: bool,
    /// The version that the template has, after any rewind.
    pub version: Option<String>,
    /// The version that the source holds.
    pub present: Option<String>,
    /// The version that the workload last ran well on, before this write.
    pub good: Version,
    /// The source has come after its workload, whose pods are still starting.
    pub has_arrived: bool,
    pub rewind: Option<Move>,
    /// It keeps that version and its stamp, even if the template is stamped.
    pub stays: bool,
}
