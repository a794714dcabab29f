//! When a workload rolls.

use crate::settings::Refresh;

pub struct Facts {
    pub is_create: bool,
    pub is_held: bool,
    /// A required source or key is missing.
    pub is_blocked: bool,
    pub has_changes: bool,
    /// The template differs from the stored one in more than restamp's stamps.
    pub is_edited: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Decision {
    /// Current stamps on a template that is new or being edited anyway.
    Stamp,
    /// Stamps as stored, and changes marked as waiting.
    Wait,
    /// Current stamps, on a template that is sure to differ from the stored one.
    Roll,
    /// Stamps as stored.
    Keep,
}

/// The first row that fits decides.
pub fn decide(facts: &Facts, refresh: Refresh) -> Decision {
    match facts {
        Facts { is_create: true, .. } => Decision::Stamp,
        Facts { is_held: true, .. } | Facts { is_blocked: true, .. } => Decision::Wait,
        Facts { has_changes: true, .. } => Decision::Roll,
        Facts { is_edited: true, .. } if refresh == Refresh::OnEdit => Decision::Stamp,
        _ if refresh == Refresh::Always => Decision::Stamp,
        _ => Decision::Keep,
    }
}
