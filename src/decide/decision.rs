//! What comes out of the deciding step.

use super::{Action, Case, Compared, Facts, compared::Rewind};
use crate::{
    model::{
        reason::Blocker,
        record::{Change, Record},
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
    pub changes: Vec<Change>,
    /// The template with its stamps as stored.
    pub template: Template<'a>,
    /// The names of the stamps that are restamp's.
    pub owned: StampNames,
    /// What is to stand under those names instead, if anything is.
    pub stamps: Option<Stamps>,
    /// Whether they are in a smaller style than was asked for.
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
        let awaits_release = self.blocked_reason() == Some(Blocker::Paced) && self.case.has_changes;
        let has_pending_restart =
            self.restart_at.is_some() || self.record.as_ref().is_some_and(|record| record.pending_restart.is_some());
        !self.case.is_fresh && (self.rolls || awaits_release || has_pending_restart)
    }

    /// Whether a person's write turns pinning on or starts pinned pods, so that it matters whether copies are made.
    pub fn asks_for_copies(&self, Facts { submission, .. }: &Facts) -> bool {
        let pinned = self.record.as_ref().map(|record| &record.pinning.sources).filter(|sources| !sources.is_empty());
        let is_news = |sources| self.starts_pods || sources != &submission.baseline().pinning.sources;
        submission.instruction().is_none() && pinned.is_some_and(is_news)
    }

    pub fn blocked_reason(&self) -> Option<Blocker> {
        self.case.blocker.map(Blocker::as_stored)
    }

    /// Whether the request by itself gives the workload pods that have read nothing yet.
    pub(super) fn starts_afresh(&self) -> bool {
        self.case.is_fresh && matches!(self.action, Action::Stamp | Action::Roll)
    }

    pub(super) fn rewind_of(&self, source: &SourceId, facts: &Facts) -> Option<Rewind> {
        self.sources.iter().find(|compared| compared.source == source && compared.is_rewound(facts))?.pin.rewind
    }
}
