//! The least time between a workload's rollouts.

use std::time::Duration;

use tokio::time::Instant;

/// The gap after the second rollout in a row. It doubles with each further one.
const FIRST_GAP: Duration = Duration::from_secs(5);
const MAX_GAP: Duration = Duration::from_secs(300);

/// A workload that rests this long beyond its gap is no longer flapping.
const CALM: Duration = Duration::from_secs(60);

/// Longer than any real pause, and short enough that no sum of times overflows.
const MAX_PAUSE: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub struct Rest {
    rolls: u64,
    last_rollout: Option<Instant>,
    /// `None` until a rollout has been seen to happen.
    gap: Option<Duration>,
    pub pause_period: Duration,
}

impl Rest {
    /// The record has no times, so a workload that has ever rolled may have done so just now.
    pub fn new(rolls: u64) -> Self {
        Self { rolls, last_rollout: (rolls > 0).then(Instant::now), gap: None, pause_period: Duration::ZERO }
    }

    /// Takes the record's count of rollouts, which shows another replica's too.
    pub fn see_rolls(&mut self, rolls: u64) {
        if rolls > self.rolls {
            self.gap = Some(match self.gap.zip(self.last_rollout) {
                Some((gap, last)) if last.elapsed() < gap + CALM => (gap * 2).clamp(FIRST_GAP, MAX_GAP),
                _ => Duration::ZERO,
            });
            self.last_rollout = Some(Instant::now());
            self.rolls = rolls;
        }
    }

    /// The first time from `wanted` on at which the workload may roll.
    pub fn earliest(&self, wanted: Instant) -> Instant {
        let gap = self.gap.unwrap_or_default().max(self.pause_period.min(MAX_PAUSE));
        self.last_rollout.map_or(wanted, |last| wanted.max(last + gap))
    }
}
