//! What comes out of the deciding step.

use super::{
    Action, Case, Compared, Facts,
    table::{Edit, Move},
};
use crate::{
    model::{
        copy::ABSENT,
        pins::Pins,
        reason::Blocker,
        record::Record,
        source::SourceId,
        stamps::{StampNames, Stamps},
    },
    workload::Template,
};

/// What is to happen, and why.
pub struct Decision<'a> {
    pub action: Action,
    pub case: Case,
    pub sources: Vec<Compared<'a>>,
    pub(super) edit: Edit,
    /// The template with its stamps as stored.
    pub template: Template<'a>,
    /// The names of the stamps that are restamp's.
    pub owned: StampNames,
    /// What is to stand under those names instead, if anything is.
    pub stamps: Option<Stamps>,
    /// The pins that the template has afterwards.
    pub pins: Pins,
    /// Whether the stamps are in a smaller style than was asked for.
    pub is_combined_to_fit: bool,
    pub starts_pods: bool,
    /// Whether restamp is why pods restart.
    pub rolls: bool,
    /// Whether the template returns to an earlier version of a pinned source.
    pub rewinds: bool,
    /// An Argo Rollout's `spec.restartAt`, where it is to be another than in the request.
    pub restart_at: Option<String>,
    pub record: Option<Record>,
}

impl Decision<'_> {
    /// Whether restamp restarts pods now or is about to, so that it matters whether they could start.
    pub fn leads_to_a_restart(&self) -> bool {
        let awaits_release = self.wait_reason() == Some(Blocker::Paced) && self.case.has_changes;
        let has_pending_restart =
            self.restart_at.is_some() || self.record.as_ref().is_some_and(|record| record.pending_restart.is_some());
        !self.case.is_fresh && (self.rolls || awaits_release || has_pending_restart)
    }

    /// Whether a person's write turns pinning on or starts pinned pods, so that it matters whether copies are made.
    pub fn asks_for_copies(&self, Facts { submission, .. }: &Facts) -> bool {
        let Some(record) = self.record.as_ref().filter(|it| it.sources_to_pin().next().is_some()) else { return false };
        let is_news = self.starts_pods || record.sources_to_pin().ne(submission.baseline().sources_to_pin());
        submission.instruction().is_none() && is_news
    }

    /// The earlier versions that the write has chosen for new pods. Without its copy, those would get the live source.
    pub fn needed_copies(&self) -> impl Iterator<Item = (&SourceId, &str)> {
        let is_chosen =
            |it: &&Compared| it.pin.rewind.map_or(it.pin.stays && self.case.is_create, |to| to != Move::ToRevision);
        let earlier = self.sources.iter().filter(is_chosen).filter(|it| it.pin.version != it.pin.present);
        earlier.filter_map(|it| Some((it.source, it.pin.version.as_deref()?))).filter(|(_, version)| *version != ABSENT)
    }

    /// What a change waits for, as the record says it.
    pub fn wait_reason(&self) -> Option<Blocker> {
        self.case.blocker.map(Blocker::as_stored)
    }

    /// Whether the request by itself gives the workload pods that have read nothing yet.
    pub(super) fn starts_afresh(&self) -> bool {
        self.case.is_fresh && matches!(self.action, Action::Stamp | Action::Roll)
    }
}
