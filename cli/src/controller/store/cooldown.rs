//! When a workload that is not paced may roll: not within its `pause-period`, and ever less often while
//! a source flaps.

use std::time::Duration;

use tokio::time::Instant;

use super::{cached::Cached, outcome::TouchOutcome};
use crate::cluster::clock;

/// The gap after the second rollout in a row. It doubles with each further one.
const FIRST_GAP: Duration = Duration::from_secs(5);
const MAX_GAP: Duration = Duration::from_secs(300);

/// A workload that has not rolled for this long beyond its gap is no longer flapping.
const CALM: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Cooldown {
    /// The last rollout, and the gap that must follow it.
    last_rollout: Option<(Instant, Duration)>,
    /// The end of the `pause-period` of the change that waits. It counts from the first change, so that
    /// a user name and its password, written apart, roll together.
    pub pause_end: Option<Instant>,
    /// A change waits, and no check has been allowed to roll it yet.
    pub is_roll_due: bool,
}

impl Cooldown {
    /// The record shows a new rollout, which may be another replica's.
    pub fn rolled(&mut self) {
        let gap = match self.last_rollout {
            Some((last, gap)) if last.elapsed() < gap + CALM => (gap * 2).clamp(FIRST_GAP, MAX_GAP),
            _ => Duration::ZERO,
        };
        *self = Self { last_rollout: Some((Instant::now(), gap)), ..Self::default() };
    }

    /// Begins the cooldown of a change that a touch was not allowed to roll, or ends one that is over.
    pub fn follow(&mut self, workload: &Cached, outcome: TouchOutcome, was_allowed_to_roll: bool) {
        let changes = workload.changes().filter(|changes| changes.cooldown);
        if changes.is_none() && outcome != (TouchOutcome::Withheld { has_change: true }) {
            (self.pause_end, self.is_roll_due) = (None, false);
            return;
        }
        let since = changes.and_then(|changes| changes.wait.as_ref()?.since).unwrap_or_else(clock::seconds);
        self.pause_end.get_or_insert_with(|| clock::end_of(workload.pause_period, since));
        self.is_roll_due = !was_allowed_to_roll;
    }

    pub fn end(&self) -> Option<Instant> {
        self.last_rollout.map(|(last, gap)| last + gap).max(self.pause_end)
    }

    pub fn allows_rollout(&self, pause_period: Duration) -> bool {
        (pause_period.is_zero() || self.pause_end.is_some()) && self.end().is_none_or(|end| end <= Instant::now())
    }
}
