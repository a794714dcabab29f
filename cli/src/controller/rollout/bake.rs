//! The time for which a workload must stay healthy once its rollout is complete.
//!
//! A container that crashes is restarted at once, and the workload's status may never show that. So a bake is over
//! only when its pods have been inspected at its end.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::control::Crash;
use crate::cluster::clock;

/// However long a container ran before its crash, the bake after that lasts no longer.
const MAX_AFTER_CRASH: Duration = Duration::from_secs(600);

pub struct Bake {
    pub since: Instant,
    /// When the workload was first complete. A crash from then on is no part of a pod's start.
    pub began: Timestamp,
    pub length: Duration,
    /// How many pods were ready when it was last complete.
    pub ready: u64,
    /// The end that a crash has set.
    put_off_until: Option<Instant>,
    inspected: Option<Instant>,
    /// When it was complete again after a moment of not being so, unless it has been inspected since.
    pub stumbled: Option<Instant>,
    /// A pod that has crashed twice, whether or not it runs again.
    pub crash_loop: Option<String>,
}

impl Bake {
    pub fn new(length: Duration, ready: u64) -> Self {
        let (put_off_until, inspected, stumbled, crash_loop) = Default::default();
        Self {
            since: Instant::now(),
            began: clock::now(),
            length,
            ready,
            put_off_until,
            inspected,
            stumbled,
            crash_loop,
        }
    }

    pub fn end(&self) -> Instant {
        self.put_off_until.into_iter().fold(self.since + self.length, Instant::max)
    }

    pub fn is_over(&self) -> bool {
        self.inspection_due().is_none()
    }

    pub fn inspection_due(&self) -> Option<Instant> {
        self.stumbled.or((self.inspected < Some(self.end())).then(|| self.end()))
    }

    pub fn start_inspection(&mut self) {
        (self.inspected, self.stumbled) = (Some(Instant::now()), None);
    }

    /// A crash starts the bake again, and for long enough to see the container crash once more.
    pub fn note_crash(&mut self, Crash { pod, at, ran_for, is_repeated }: Crash) {
        let length = self.length.max((ran_for * 2).min(MAX_AFTER_CRASH));
        let end = clock::end_of(length, at.as_second().unsigned_abs());
        // Times in the cluster are whole seconds, so `end` is never before now.
        let end = Some(end).filter(|end| *end > Instant::now());
        self.put_off_until = self.put_off_until.max(end).max(Some(self.since + length));
        if is_repeated && at.as_second() >= self.began.as_second() {
            self.crash_loop = Some(format!("pod {pod} keeps crashing"));
        }
    }
}
