//! When to *check* a workload next, with a touch that asks for nothing else, and how the last touch ended.

use std::time::Duration;

use restamp_policy::source::{Origin, SourceId};
use tokio::time::Instant;

use super::Interests;
use crate::{
    controller::{
        informer::Written,
        queue::Lane,
        retry::{Answers, MAX_DELAY, MAX_SLOW_DELAY, Retry},
    },
    workload::status::{Reason, Status},
};

/// The longest that further writes to its sources put a check off.
pub const MAX_SETTLE: Duration = Duration::from_secs(30);

/// Half a minute of tries. A match may also stay off the record for good, past a limit.
const MAX_TRIES_FOR_A_MATCH: u8 = 5;

/// After this many tries, other workloads no longer wait for one whose source cannot be read.
const MAX_TRIES_TO_READ: u8 = 3;

/// The policy finds CSI rotations in a list that may lag, so it is asked once more this much later.
const SECOND_CHECK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
struct Due {
    lane: Lane,
    at: Instant,
    /// When the burst of writes began that the check waits out.
    settling_since: Option<Instant>,
}

pub struct UncheckedWrite {
    pub source: SourceId,
    pub seen: Instant,
    /// A check has begun since.
    is_covered: bool,
}

#[derive(Default)]
pub struct Check {
    next: Option<Due>,
    /// The workload was written, and perhaps not by our own touch. Someone else's write may have read a
    /// source just before a change, or have passed while the policy was down.
    after_edit: Option<(Lane, Instant)>,
    /// How the last touch ended.
    pub status: Option<Status>,
    pub retry: Retry,
    /// The writes that the record may not show yet. The planner waits for these.
    pub unchecked: Vec<UncheckedWrite>,
    /// When the first write was made that the record has no time for.
    pub first_write: Option<Written>,
    /// New matches of a pattern. The policy finds those in a list that may lag.
    expected: Vec<SourceId>,
    wants_second_check: bool,
    /// Such a list may have lagged for longer than the tries.
    is_unsure: bool,
    /// The settings that the policy last answered under.
    pub settings: Option<u64>,
    /// Where its last check stands among all that were sent.
    pub turn: u64,
}

impl Check {
    pub fn due(&self) -> Option<(Lane, Instant)> {
        match (self.next, self.after_edit) {
            (Some(next), Some((lane, at))) if next.settling_since.is_none() => {
                Some((next.lane.min(lane), next.at.min(at)))
            }
            (Some(next), _) => Some((next.lane, next.at)),
            (None, after_edit) => after_edit,
        }
    }

    pub fn reason(&self) -> Option<Reason> {
        self.status.map(|status| status.reason)
    }

    /// Whether its state may change with no write that the watcher sees.
    pub fn may_change_unseen(&self) -> bool {
        self.is_unsure || matches!(self.reason(), Some(Reason::Waiting | Reason::OtherAdmission))
    }

    /// Asks for a check, but not in the middle of a burst.
    pub fn ask(&mut self, lane: Lane, at: Instant) {
        let next = self.next.get_or_insert(Due { lane, at, settling_since: None });
        next.lane = next.lane.min(lane);
        if next.settling_since.is_none() {
            next.at = next.at.min(at);
        }
    }

    pub fn edited(&mut self, lane: Lane, at: Instant) {
        self.after_edit.get_or_insert((lane, at));
    }

    /// The last write of the workload has turned out to be our own.
    pub fn not_edited(&mut self) {
        self.after_edit = None;
    }

    /// Asks for a check once the workload's sources have been quiet for `settle`.
    pub fn source_written(&mut self, source: &SourceId, is_new_match: bool, written: Written, settle: Duration) {
        let now = Instant::now();
        let since = self.next.and_then(|next| next.settling_since).unwrap_or(now);
        self.next =
            Some(Due { lane: Lane::Fresh, at: (now + settle).min(since + MAX_SETTLE), settling_since: Some(since) });
        self.note_unchecked(source);
        let first = self.first_write.get_or_insert(written);
        first.is_sure &= written.is_sure;
        first.may_change_content |= written.may_change_content;
        self.expected.retain(|expected| expected != source);
        self.expected.extend(is_new_match.then(|| source.clone()));
        self.wants_second_check |= source.origin() == Origin::SecretProviderClass;
    }

    /// Another workload's record shows a write that the watch has not.
    pub fn write_suspected(&mut self, source: &SourceId, at: Instant) {
        self.note_unchecked(source);
        self.ask(Lane::Fresh, at);
    }

    fn note_unchecked(&mut self, source: &SourceId) {
        if !self.unchecked.iter().any(|write| write.source == *source && !write.is_covered) {
            self.unchecked.push(UncheckedWrite { source: source.clone(), seen: Instant::now(), is_covered: false });
        }
    }

    pub fn found_on_record(&mut self, interests: &Interests) {
        self.expected.retain(|source| !interests.sources.contains(source));
    }

    pub fn start(&mut self, turn: u64) {
        (self.next, self.after_edit, self.is_unsure, self.turn) = (None, None, false, turn);
        for write in std::mem::take(&mut self.unchecked) {
            if self.unchecked.iter().all(|earlier| earlier.source != write.source) {
                self.unchecked.push(UncheckedWrite { is_covered: true, ..write });
            }
        }
    }

    /// For a check in this lane, once `status` has its outcome.
    pub fn finish(&mut self, lane: Lane, answers: Answers, is_tracked: bool) {
        let Some(status) = &mut self.status else { return };
        let awaits_match = !self.expected.is_empty() && self.retry.failures < MAX_TRIES_FOR_A_MATCH;
        let max_delay = match status.reason {
            Reason::Failed => Some(MAX_DELAY),
            Reason::Unanswered if is_tracked => Some(MAX_DELAY),
            Reason::Unanswered | Reason::Unreadable | Reason::Denied => Some(MAX_SLOW_DELAY),
            Reason::Current | Reason::Rolled | Reason::Waiting if awaits_match => Some(MAX_DELAY),
            _ => None,
        };
        let retry_at = max_delay.map(|max_delay| self.retry.touch_failed(answers, max_delay));
        self.retry.is_isolated = match status.reason {
            Reason::Denied => true,
            Reason::Unreadable => self.retry.failures >= MAX_TRIES_TO_READ,
            reason => self.retry.is_isolated && !reason.is_an_answer(),
        };
        if status.reason == Reason::Unanswered && self.retry.is_isolated {
            status.reason = Reason::LeftOut;
        }
        let reason = status.reason;
        if reason.is_an_answer() && (reason != Reason::Unreadable || self.retry.is_isolated) {
            self.unchecked.retain(|write| !write.is_covered);
            self.unchecked.shrink_to_fit();
        }
        match retry_at {
            // One with a record may only have been unlucky twice, so it is still tried.
            Some(at) if reason != Reason::LeftOut || is_tracked => self.ask(lane, at),
            Some(_) => {}
            None => self.conclude(),
        }
    }

    fn conclude(&mut self) {
        self.retry = Retry::default();
        // A check that is still to come has yet to look for what came during this one.
        if self.next.is_none() {
            self.is_unsure = self.wants_second_check || !std::mem::take(&mut self.expected).is_empty();
            if std::mem::take(&mut self.wants_second_check) {
                self.ask(Lane::Background, Instant::now() + SECOND_CHECK);
            }
        }
    }
}
