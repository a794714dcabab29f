//! What restamp cannot vouch for, whether live settings, an annotation or a limit is the cause.

/// How far a doubt reaches. Each includes those before it.
#[derive(Clone, Copy, Debug, Default, Eq, Ord, PartialEq, PartialOrd)]
pub enum Doubt {
    #[default]
    None,
    /// More sources may be meant than were understood, so the record forgets none.
    Sources,
    /// Fewer may be meant, so the changes of those that join meanwhile wait.
    Exceptions,
    /// When to roll is unclear, so every change waits until a person says now.
    Timing,
    /// Whether or how to roll is unclear, so every change waits.
    Everything,
    /// Even the way to fingerprint is unclear, so nothing of any content is written.
    Settings,
}
