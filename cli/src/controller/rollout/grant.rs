//! The planner's permission to release what waits in a workload, until it is known to be used or not.

use std::time::Duration;

use restamp_policy::record::Verdict;
use tokio::time::Instant;

/// A release whose response was lost may have been made. It keeps its place until the watch would show that.
const RELEASE_DOUBT: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Grant {
    pub token: String,
    pub verdict: Verdict,
    pub order: i32,
    stage: Stage,
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Queued(Instant),
    Running,
    InDoubtUntil(Instant),
}

impl Grant {
    pub fn new(token: String, verdict: Verdict, order: i32) -> Self {
        Self { token, verdict, order, stage: Stage::Queued(Instant::now()) }
    }

    pub fn queued_since(&self) -> Option<Instant> {
        if let Stage::Queued(since) = self.stage { Some(since) } else { None }
    }

    pub fn start(&mut self) {
        self.stage = Stage::Running;
    }

    pub fn is_running(&self) -> bool {
        self.stage == Stage::Running
    }

    pub fn in_doubt(self) -> Self {
        Self { stage: Stage::InDoubtUntil(Instant::now() + RELEASE_DOUBT), ..self }
    }

    pub fn has_lapsed(&self) -> bool {
        matches!(self.stage, Stage::InDoubtUntil(end) if end <= Instant::now())
    }
}
