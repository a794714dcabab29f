//! `restartAt`: Argo's controller replaces a Rollout's pods, with no canary.
//!
//! The policy sets `spec.restartAt` in the very write that clears the debt, so it is set once. All it
//! lacks is a clock.

use jiff::Timestamp;

use super::{Debt, Mechanism, Next};
use crate::failure::Failure;

pub(super) struct RestartAt;

impl Mechanism for RestartAt {
    async fn next(_: &Debt) -> Result<Next, Failure> {
        Ok(Next::Finish("set spec.restartAt".to_owned()))
    }
}

/// Argo spares pods of the very second of `restartAt`, and one of this second may be older than the change.
pub(super) fn cutoff(now: Timestamp) -> u64 {
    now.as_second().unsigned_abs() + 1
}
