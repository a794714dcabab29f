//! When to *check* a workload next, with a touch that asks for nothing else, and how the last touch ended.

use std::time::Duration;

use restamp_policy::source::{Origin, SourceId};
use tokio::time::Instant;

use super::{
    cached::{Cached, Interests},
    outcome::TouchOutcome,
};
use crate::controller::{
    informer::Written,
    retry::{Answers, MAX_DELAY, MAX_SLOW_DELAY, Retry},
};

/// The longest that further writes to its sources put a check off.
pub const MAX_SETTLE: Duration = Duration::from_secs(30);

/// Half a minute of tries. A match may also stay off the record for good, past a limit.
const MAX_TRIES_FOR_A_MATCH: u8 = 5;

/// After this many tries, other workloads no longer wait for one whose source cannot be read.
const MAX_TRIES_TO_READ: u8 = 3;

/// The policy finds CSI rotations in a list that may lag, so it is asked once more this much later.
const SECOND_CHECK: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Urgency {
    /// Something was just written.
    Fresh,
    /// A start or a resync.
    Background,
}

#[derive(Clone, Copy)]
struct Due {
    urgency: Urgency,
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
    pub is_in_flight: bool,
    /// The workload was there before the watcher, and the policy has not answered for it yet.
    pub awaits_first_answer: bool,
    /// The workload was written, and perhaps not by our own touch. Someone else's write may have read a
    /// source just before a change, or have passed while the policy was down.
    after_edit: Option<(Urgency, Instant)>,
    /// How the last touch ended.
    pub outcome: Option<TouchOutcome>,
    pub retry: Retry,
    /// The writes that the record may not show yet. The planner waits for these.
    pub unchecked: Vec<UncheckedWrite>,
    /// When the first write was made that the record has no time for.
    pub first_write: Option<Written>,
    /// New matches of a pattern. The policy finds those in a list that may lag.
    expected: Vec<SourceId>,
    wants_second_check: bool,
    /// The policy's list of matches or CSI rotations may have lagged for longer than the tries.
    is_unsure: bool,
    /// The settings that the policy last answered under.
    pub settings: Option<u64>,
    /// Where the last check stands among those of all workloads.
    pub turn: u64,
    /// Stands for the policy's last explanation of a wait, so that each gets one Event.
    pub reported_wait: Option<u64>,
}

impl Check {
    pub fn new(is_first_list: bool) -> Self {
        // Any source may have changed while no watcher ran.
        Self {
            awaits_first_answer: is_first_list,
            first_write: is_first_list.then(Written::unknown),
            ..Self::default()
        }
    }

    pub fn due(&self) -> Option<(Urgency, Instant)> {
        match (self.next, self.after_edit) {
            (Some(next), Some((urgency, at))) if next.settling_since.is_none() => {
                Some((next.urgency.min(urgency), next.at.min(at)))
            }
            (Some(next), _) => Some((next.urgency, next.at)),
            (None, after_edit) => after_edit,
        }
    }

    pub fn is_answered(&self) -> bool {
        self.outcome.is_some_and(TouchOutcome::is_an_answer)
    }

    pub fn is_left_out(&self) -> bool {
        self.outcome == Some(TouchOutcome::LeftOut)
    }

    /// Whether the policy's answer may change with no write that the watcher sees.
    pub fn may_change_unseen(&self) -> bool {
        self.is_unsure || matches!(self.outcome, Some(TouchOutcome::Waiting | TouchOutcome::Deferred { .. }))
    }

    pub fn ask_in_background(&mut self) {
        self.ask(Urgency::Background, Instant::now());
    }

    /// Asks for a check, but not in the middle of a burst.
    pub fn ask(&mut self, urgency: Urgency, at: Instant) {
        let next = self.next.get_or_insert(Due { urgency, at, settling_since: None });
        next.urgency = next.urgency.min(urgency);
        if next.settling_since.is_none() {
            next.at = next.at.min(at);
        }
    }

    pub fn edited(&mut self, urgency: Urgency, at: Instant) {
        self.after_edit.get_or_insert((urgency, at));
    }

    /// The last write of the workload has turned out to be our own.
    pub fn not_edited(&mut self) {
        self.after_edit = None;
    }

    /// Asks for a check once the workload's sources have been quiet for `settle`.
    pub fn source_written(&mut self, source: &SourceId, is_new_match: bool, written: Written, settle: Duration) {
        let now = Instant::now();
        let since = self.next.and_then(|next| next.settling_since).unwrap_or(now);
        self.next = Some(Due {
            urgency: Urgency::Fresh,
            at: (now + settle).min(since + MAX_SETTLE),
            settling_since: Some(since),
        });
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
        self.ask(Urgency::Fresh, at);
    }

    fn note_unchecked(&mut self, source: &SourceId) {
        if !self.unchecked.iter().any(|write| write.source == *source && !write.is_covered) {
            self.unchecked.push(UncheckedWrite { source: source.clone(), seen: Instant::now(), is_covered: false });
        }
    }

    pub fn record_changed(&mut self, before: &Cached, after: &Cached) {
        // That the policy found the workload waiting says nothing once the record has changed.
        self.outcome.take_if(|outcome| *outcome == TouchOutcome::Waiting);
        if after.is_undated() {
            self.first_write.get_or_insert_with(Written::unknown);
        } else if before.is_undated() && self.unchecked.is_empty() {
            self.first_write = None;
        }
    }

    pub fn found_on_record(&mut self, interests: &Interests) {
        self.expected.retain(|source| !interests.sources.contains(source));
    }

    pub fn start(&mut self, turn: u64) {
        (self.next, self.after_edit, self.is_unsure) = (None, None, false);
        (self.is_in_flight, self.turn) = (true, turn);
        for write in std::mem::take(&mut self.unchecked) {
            if self.unchecked.iter().all(|earlier| earlier.source != write.source) {
                self.unchecked.push(UncheckedWrite { is_covered: true, ..write });
            }
        }
    }

    /// For a check of this urgency, once `outcome` is set.
    pub fn finish(&mut self, urgency: Urgency, answers: Answers, is_tracked: bool) {
        let Some(outcome) = &mut self.outcome else { return };
        let awaits_match = !self.expected.is_empty() && self.retry.failures < MAX_TRIES_FOR_A_MATCH;
        let max_delay = match *outcome {
            TouchOutcome::Failed => Some(MAX_DELAY),
            TouchOutcome::Unanswered if is_tracked => Some(MAX_DELAY),
            TouchOutcome::Unanswered | TouchOutcome::Unreadable | TouchOutcome::Denied => Some(MAX_SLOW_DELAY),
            TouchOutcome::Current | TouchOutcome::Waiting if awaits_match => Some(MAX_DELAY),
            _ => None,
        };
        let retry_at = max_delay.map(|max_delay| self.retry.touch_failed(answers, max_delay));
        self.retry.is_isolated = match *outcome {
            TouchOutcome::Denied => true,
            TouchOutcome::Unreadable => self.retry.failures >= MAX_TRIES_TO_READ,
            outcome => self.retry.is_isolated && !outcome.is_an_answer(),
        };
        if *outcome == TouchOutcome::Unanswered && self.retry.is_isolated {
            *outcome = TouchOutcome::LeftOut;
        }
        let outcome = *outcome;
        self.awaits_first_answer &= !outcome.is_an_answer();
        if outcome.is_an_answer() && (outcome != TouchOutcome::Unreadable || self.retry.is_isolated) {
            self.unchecked.retain(|write| !write.is_covered);
            self.unchecked.shrink_to_fit();
        }
        match retry_at {
            // A workload with a record may only have been unlucky twice, so it is still tried.
            Some(at) if outcome != TouchOutcome::LeftOut || is_tracked => self.ask(urgency, at),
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
                self.ask(Urgency::Background, Instant::now() + SECOND_CHECK);
            }
        }
    }
}
