//! One workload's next touch: settling, retrying, and at most one in flight.

use std::{collections::BTreeSet, time::Duration};

use restamp_policy::source::SourceId;
use tokio::time::Instant;

use crate::watch::{
    pacing::Pacing,
    queue::Priority,
    summary::{Outcome, Summary},
};

/// The longest that further writes put a touch off.
pub const MAX_SETTLE: Duration = Duration::from_secs(30);

const FIRST_RETRY: Duration = Duration::from_secs(1);

/// For an outage, which ends without a sign.
const MAX_RETRY: Duration = Duration::from_secs(60);

/// For what may be meant to stay as it is, such as a Secret that the policy may not read.
const MAX_SLOW_RETRY: Duration = Duration::from_secs(300);

/// Half a minute of tries. A match may also stay off the record for good, past a limit.
const MAX_TRIES_FOR_A_MATCH: u32 = 5;

#[derive(Clone, Copy)]
struct Want {
    priority: Priority,
    due: Instant,
    /// When the burst of writes began that the touch waits out.
    settling_since: Option<Instant>,
}

struct Flight {
    priority: Priority,
    /// The revision that the watch last showed meanwhile, which may be this touch's own write.
    revision_seen: Option<u64>,
}

pub struct Plan {
    want: Option<Want>,
    flight: Option<Flight>,
    pacing: Pacing,
    /// The last revision that the watch showed, and the one that the last touch left.
    revision_seen: Option<u64>,
    revision_touched: Option<u64>,
    failures: u32,
    /// The policy's count of answers when it last left this workload's touch unanswered.
    answers_at_silence: Option<u64>,
    /// New matches of a pattern. The policy finds those in a list that may lag.
    expected: BTreeSet<SourceId>,
}

impl Plan {
    pub fn new(summary: &Summary) -> Self {
        Self {
            want: None,
            flight: None,
            pacing: Pacing::new(summary.rolls),
            revision_seen: None,
            revision_touched: None,
            failures: 0,
            answers_at_silence: None,
            expected: BTreeSet::new(),
        }
    }

    pub fn place(&self) -> Option<(Priority, Instant)> {
        self.want.filter(|_| self.flight.is_none()).map(|want| (want.priority, self.pacing.earliest(want.due)))
    }

    pub fn is_retrying(&self) -> bool {
        self.failures > 0
    }

    /// Asks for a touch, but not in the middle of a burst.
    pub fn ask(&mut self, priority: Priority, due: Instant) {
        let want = self.want.get_or_insert(Want { priority, due, settling_since: None });
        want.priority = want.priority.min(priority);
        if want.settling_since.is_none() {
            want.due = want.due.min(due);
        }
    }

    /// Asks for a touch once the workload's sources have been quiet for `settle`.
    pub fn settle(&mut self, settle: Duration) {
        let now = Instant::now();
        let since = self.want.and_then(|want| want.settling_since).unwrap_or(now);
        let due = (now + settle).min(since + MAX_SETTLE);
        self.want = Some(Want { priority: Priority::Fresh, due, settling_since: Some(since) });
    }

    pub fn expect_on_record(&mut self, source: &SourceId, is_expected: bool) {
        if is_expected {
            self.expected.insert(source.clone())
        } else {
            self.expected.remove(source)
        };
    }

    /// Takes in the workload as the watch shows it, and says whether someone else wrote it. That
    /// write may have read a source just before a change, or have passed while the policy was down.
    pub fn see(&mut self, summary: &Summary, is_recreated: bool) -> bool {
        if is_recreated {
            self.pacing = Pacing::new(summary.rolls);
        }
        self.pacing.see_rolls(summary.rolls);
        self.pacing.pause_period = summary.pause_period.unwrap_or_default();
        let revision = Some(summary.revision);
        let is_written = std::mem::replace(&mut self.revision_seen, revision) != revision;
        match &mut self.flight {
            Some(flight) if is_written && !is_recreated => {
                flight.revision_seen = revision;
                false
            }
            _ => is_recreated || (is_written && self.revision_touched != revision),
        }
    }

    /// Marks the touch as sent, and gives the count of rollouts before it.
    pub fn start(&mut self) -> u64 {
        self.flight = self.want.take().map(|want| Flight { priority: want.priority, revision_seen: None });
        self.pacing.rolls()
    }

    /// Gives the number of failures in a row. `answers` is the policy's count of answers so far.
    pub fn finish(&mut self, outcome: &Outcome, answers: u64, settle: Duration) -> u32 {
        // With no flight, the touch was of an earlier workload of this name.
        let Some(flight) = self.flight.take() else { return 0 };
        self.revision_touched = outcome.summary().map(|summary| summary.revision);
        if let Some(summary) = outcome.summary() {
            self.pacing.see_rolls(summary.rolls);
            self.expected.retain(|source| !summary.interests.sources.contains(source));
        }
        if flight.revision_seen.is_some() && flight.revision_seen != self.revision_touched {
            self.ask(flight.priority, Instant::now() + settle);
        }
        match self.retry_limit(outcome, answers) {
            Some(limit) => {
                let delay = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(self.failures)).min(limit);
                self.ask(flight.priority, Instant::now() + delay);
                self.failures = self.failures.saturating_add(1);
            }
            None => self.failures = 0,
        }
        self.failures
    }

    /// The longest wait before another try, or `None` if the touch needs none.
    fn retry_limit(&mut self, outcome: &Outcome, answers: u64) -> Option<Duration> {
        let answers_at_silence = self.answers_at_silence.take();
        match outcome {
            Outcome::Failed => Some(MAX_RETRY),
            Outcome::Unanswered(summary) if summary.has_record => Some(MAX_RETRY),
            // The policy has answered others since the last try, so its rules leave this one out.
            Outcome::Unanswered(_) if answers_at_silence.is_some_and(|before| before < answers) => None,
            Outcome::Unanswered(_) => {
                self.answers_at_silence = Some(answers);
                Some(MAX_SLOW_RETRY)
            }
            Outcome::Unreadable(_) => Some(MAX_SLOW_RETRY),
            Outcome::Confirmed(_) if !self.expected.is_empty() && self.failures < MAX_TRIES_FOR_A_MATCH => {
                Some(MAX_RETRY)
            }
            Outcome::Confirmed(_) | Outcome::Gone => {
                // A touch that is still wanted has yet to look for what came during this one.
                self.expected.retain(|_| self.want.is_some());
                None
            }
        }
    }
}
