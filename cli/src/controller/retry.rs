//! Back-off after failed requests, and whether the failure is the workload's own.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};
use tokio::time::Instant;

/// For an outage, which ends without a sign.
pub const MAX_DELAY: Duration = Duration::from_secs(60);

/// For what may be meant to stay as it is, such as a Secret that the policy may not read.
pub const MAX_SLOW_DELAY: Duration = Duration::from_secs(300);

/// How many touches the policy had answered, for any workload, when one began and when it ended.
#[derive(Clone, Copy)]
pub struct Answers {
    pub before: u64,
    pub after: u64,
}

#[derive(Default)]
pub struct Retry {
    pub failures: u8,
    due: Option<Instant>,
    /// The policy's count of answers when the last touch failed.
    answers_at_failure: Option<u64>,
    /// The policy has answered for others between two failures, so this is no outage. Other workloads
    /// do not wait for this one.
    pub is_isolated: bool,
}

impl Retry {
    /// Gives the time of the next try: after 1 s, and then twice as long each time.
    pub fn back_off(&mut self, max_delay: Duration) -> Instant {
        let mut delays = ExponentialBuilder::new().with_max_delay(max_delay).without_max_times().build();
        let due = Instant::now() + delays.nth(self.failures.into()).unwrap_or(max_delay);
        (self.failures, self.due) = (self.failures.saturating_add(1), Some(due));
        due
    }

    /// Backs off after a touch, whose failure may be the workload's own.
    pub fn touch_failed(&mut self, answers: Answers, max_delay: Duration) -> Instant {
        self.is_isolated |= self.answers_at_failure.replace(answers.after).is_some_and(|last| last < answers.before);
        self.back_off(max_delay)
    }

    /// For when the answers to others may have come just between two outages.
    pub fn forget_isolation(&mut self) {
        (self.is_isolated, self.answers_at_failure) = (false, None);
    }

    pub fn not_before(&self, wanted: Instant) -> Instant {
        self.due.map_or(wanted, |due| due.max(wanted))
    }

    pub fn is_backing_off(&self) -> bool {
        self.due.is_some_and(|due| due > Instant::now())
    }
}
