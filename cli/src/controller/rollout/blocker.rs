//! What a paced workload waits for.

use restamp_policy::record::Halt;

use crate::workload::Key;

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Blocker {
    #[error("its change is halted: {} failed with it", .0.workload)]
    Halted(Halt),
    #[error("its change is paused")]
    Paused,
    #[error("it is outside its window")]
    Window,
    /// The record has the reason, such as a hold.
    #[error("the policy holds its change back")]
    Held,
    #[error("restamp/order on its Namespace is not a whole number")]
    InvalidNamespaceOrder,

    #[error("{0} is rolling out or baking")]
    Canary(Key),
    #[error("{0} has a lower order and goes first")]
    Order(Key),
    #[error("it cannot show whether the change is good, so {0} goes first")]
    NoEvidence(Key),
    #[error("{0} is in the step before it")]
    Step(Key),
    #[error("as many workloads are rolling as --max-rolling allows")]
    MaxRolling,

    #[error("the policy has not checked {0} for the change yet")]
    Unchecked(Key),
    #[error("the watcher is preparing its release")]
    Preparing,
    #[error("its release has failed, and is tried again")]
    Retrying,
    #[error("it is not healthy yet: {0}")]
    Unhealthy(String),
    #[error("its pause-period has not passed")]
    PausePeriod,
    #[error("its change was undone, and the watcher is finding out whether a pod has read it")]
    Undone,
    #[error("its Namespace cannot be read for restamp/order: {0}")]
    NamespaceUnread(String),
    #[error("the watcher has not been able to list {0}")]
    Listing(String),
    #[error("the watcher does not have the Lease: {0}")]
    NoLease(String),
}

impl Blocker {
    /// Whether it ends by itself within moments, so that the workload keeps its place in the step.
    pub(super) fn keeps_its_turn(&self) -> bool {
        !matches!(self, Self::Unhealthy(_) | Self::PausePeriod | Self::Undone)
    }
}
