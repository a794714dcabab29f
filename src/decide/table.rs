//! The two tables. That of [`PinCase`] moves or keeps each pin, and then that of [`Case`] says whether the workload rolls.

use crate::model::{invalid_config::InvalidConfig, reason::Blocker, settings::Refresh};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Action {
    /// A setting refuses the request.
    Refuse(Refusal),
    /// No stamps and no record.
    Unstamp,
    /// Current stamps on a template that is new or being edited anyway.
    Stamp,
    /// Stamps as stored, and changes recorded as seen.
    SkipRestart,
    /// Stamps as stored, and changes marked as waiting.
    Wait(Blocker),
    /// Current stamps, on a template that is sure to differ from the stored one.
    Roll,
    /// Stamps as stored.
    Keep,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Refusal {
    MissingSource,
    LookupFailure,
}

/// What the roll table asks about.
pub struct Case {
    pub refusal: Option<Refusal>,
    pub is_tracked: bool,
    pub is_create: bool,
    /// A CREATE brings a record, and that still matches: its pods may have outlived their workload.
    pub is_recreated: bool,
    /// The template differs from the stored one in more than restamp's stamps.
    pub is_edited: bool,
    /// The request by itself is sure to start new pods, which read what the sources hold now.
    pub is_fresh: bool,
    pub skips_restart: bool,
    /// What a change waits for, or would.
    pub blocker: Option<Blocker>,
    pub has_changes: bool,
    /// A change is due, and the stored workload has no pod that it could restart.
    pub has_no_pods: bool,
    /// Each changed source is pinned, so no pod reads a change before the template has it.
    pub is_held_by_pins: bool,
    /// Each change is the arrival of a source that the pods wait for, and that is to be pinned.
    pub lacks_first_pins: bool,
    pub has_stamps: bool,
    pub refresh: Refresh,
    pub invalid: InvalidConfig,
}

impl Case {
    /// The first row that fits decides.
    pub fn action(&self) -> Action {
        match *self {
            Self { refusal: Some(refusal), is_edited: true, .. } => Action::Refuse(refusal),
            // Under `onChange` an edit may be only apparent, and removing stamps would make it a restart.
            Self { is_tracked: false, has_stamps: true, refresh: Refresh::OnChange, .. } => Action::Keep,
            Self { is_tracked: false, is_edited: true, .. } => Action::Unstamp,
            Self { is_tracked: false, .. } => Action::Keep,
            Self { is_recreated: true, refresh: Refresh::OnEdit | Refresh::OnChange, .. } => Action::Keep,
            Self { is_create: true, .. } => Action::Stamp,
            Self { skips_restart: true, .. } => Action::SkipRestart,
            Self { blocker: Some(_), is_fresh: true, .. } => Action::Stamp,
            // A workload with no pods takes the change now. Otherwise a scale-up would start a pod on the new content,
            // and the workload's turn would restart that pod for nothing.
            Self {
                blocker: Some(Blocker::Paced | Blocker::Window), has_no_pods: true, is_held_by_pins: false, ..
            } => Action::Roll,
            Self { blocker: Some(Blocker::Paced | Blocker::Window), lacks_first_pins: true, .. } => Action::Roll,
            Self { blocker: Some(blocker), .. } => Action::Wait(blocker),
            Self { has_changes: true, .. } => Action::Roll,
            Self { is_edited: true, refresh: Refresh::OnEdit | Refresh::Always, .. } => Action::Stamp,
            Self { refresh: Refresh::Always, invalid: InvalidConfig::None, .. } => Action::Stamp,
            _ => Action::Keep,
        }
    }

    pub fn keeps_stamps_for_good(&self) -> bool {
        self.has_stamps && self.refresh == Refresh::OnChange
    }
}

/// What a request edits in the template, beside restamp's stamps. A new workload counts as an edit of the metadata.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Edit {
    None,
    /// Only annotations and labels, such as a chart's checksum.
    Metadata,
    Spec,
}

/// What a write is to one source.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Write {
    /// `kubectl rollout undo`.
    Revision,
    /// `restamp rollout undo` of this source.
    Undo,
    /// `restamp sync --now` or `--no-restart`.
    Forced,
    Edit(Edit),
    /// The watcher lets the workload roll, and nothing holds it.
    Turn,
    Other,
}

/// What becomes of one source's pin.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Move {
    /// The roll table decides whether it goes to what the source holds.
    Free,
    Stay,
    ToGood,
    ToPrevious,
    ToRevision,
}

/// What the pin table asks about one source.
pub struct PinCase {
    pub write: Write,
    pub is_pinned: bool,
    /// The template has a pin, or a copy holds what it has.
    pub can_stay: bool,
    /// The source holds other content than the template has.
    pub has_change: bool,
    pub is_on_trial: bool,
    pub has_failed: bool,
    pub is_rejected: bool,
    pub is_paused: bool,
    /// By a hold, or by a window, of which the policy cannot tell whether it is open.
    pub is_held: bool,
}

impl PinCase {
    /// The first row that fits decides.
    pub fn action(&self) -> Move {
        let is_kept = match self.write {
            Write::Undo => true,
            Write::Forced => false,
            // A new program may need the new content.
            Write::Edit(Edit::Spec) => self.is_rejected,
            Write::Edit(_) => self.is_rejected || self.is_paused || self.is_held,
            _ => self.is_rejected || self.is_paused,
        };
        match *self {
            Self { write: Write::Revision, .. } => Move::ToRevision,
            Self { write: Write::Undo, has_change: false, is_on_trial: true, .. } => Move::ToGood,
            Self { write: Write::Undo, has_change: false, .. } => Move::ToPrevious,
            Self { has_failed: true, has_change: false, .. } => Move::ToGood,
            Self { has_failed: true, write: Write::Other, .. } => Move::ToGood,
            _ if !(is_kept && self.has_change && self.can_stay) => Move::Free,
            Self { is_pinned: true, .. } | Self { write: Write::Other, .. } => Move::Stay,
            // New pods would read the live source.
            _ => Move::ToGood,
        }
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::{
        Edit::{Metadata, Spec},
        Move::*,
        Write::*,
        *,
    };

    #[rstest]
    #[case::a_failure_returns("pinned trial failed", &[Other, Edit(Metadata), Edit(Spec)], ToGood)]
    #[case::a_fix_is_taken_in_its_turn("pinned trial failed change", &[Turn, Edit(Metadata)], Free)]
    #[case::rejected("pinned change rejected", &[Other, Turn, Edit(Metadata), Edit(Spec), Undo], Stay)]
    #[case::a_person_takes_it("pinned change rejected paused", &[Forced], Free)]
    #[case::so_may_a_revision("pinned change rejected held", &[Revision], ToRevision)]
    #[case::paused("pinned change paused", &[Other, Turn, Edit(Metadata)], Stay)]
    #[case::held("pinned change held", &[Edit(Metadata)], Stay)]
    #[case::a_new_program("pinned change paused held", &[Edit(Spec)], Free)]
    #[case::a_checksum("pinned change", &[Edit(Metadata)], Free)]
    #[case::adopted("copied change rejected", &[Turn, Edit(Metadata), Edit(Spec), Undo], ToGood)]
    #[case::adopted_and_left_alone("copied change rejected", &[Other], Stay)]
    #[case::with_no_copy("change rejected", &[Other, Edit(Spec), Undo], Free)]
    #[case::undo_of_a_trial("pinned trial", &[Undo], ToGood)]
    #[case::undo_of_a_pass("pinned", &[Undo], ToPrevious)]
    fn the_pin_table(#[case] facts: &str, #[case] writes: &[Write], #[case] expected: Move) {
        let is = |fact| facts.contains(fact);
        for &write in writes {
            let case = PinCase {
                write,
                is_pinned: is("pinned"),
                can_stay: is("pinned") || is("copied"),
                has_change: is("change"),
                is_on_trial: is("trial"),
                has_failed: is("failed"),
                is_rejected: is("rejected"),
                is_paused: is("paused"),
                is_held: is("held"),
            };
            assert_eq!(case.action(), expected, "{write:?}");
        }
    }
}
