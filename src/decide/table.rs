//! The roll table.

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
