//! One workload's next knock: settling, resting, retrying, and at most one in flight.

use std::{collections::BTreeSet, time::Duration};

use restamp_policy::source::SourceId;
use tokio::time::Instant;

use super::{
    ending::{Ending, Footing},
    outline::Outline,
    queue::Priority,
    rest::Rest,
};

/// The longest that further writes put a knock off.
pub const MAX_SETTLE: Duration = Duration::from_secs(30);

const FIRST_RETRY: Duration = Duration::from_secs(1);

/// For an outage, which ends without a sign.
const MAX_RETRY: Duration = Duration::from_secs(60);

/// For what may be meant to stay as it is, such as a Secret that the policy may not read.
const MAX_SLOW_RETRY: Duration = Duration::from_secs(300);

/// Half a minute of tries. A match may also stay off the record for good, past a limit.
const MAX_TRIES_FOR_A_MATCH: u32 = 5;

/// When to look a second time at what the policy reads from a list.
const ECHO: Duration = Duration::from_secs(5);

#[derive(Clone, Copy)]
struct Appointment {
    priority: Priority,
    due: Instant,
    /// When the burst of writes began that the knock waits out.
    settling_since: Option<Instant>,
}

struct Flight {
    priority: Priority,
    /// The policy's count of answers when the knock was sent.
    answers: u64,
    /// The revision that the watch last showed meanwhile, which may be this knock's own write.
    revision_seen: Option<u64>,
}

pub struct Timetable {
    next: Option<Appointment>,
    flight: Option<Flight>,
    rest: Rest,
    is_tracked: bool,
    /// The last revision that the watch showed, and the one that the last knock wrote.
    revision_seen: Option<u64>,
    revision_written: Option<u64>,
    footing: Option<Footing>,
    failures: u32,
    /// The policy's count of answers when it last left this workload's knock unanswered.
    answers_at_silence: Option<u64>,
    /// New matches of a pattern. The policy finds those in a list that may lag.
    expected: BTreeSet<SourceId>,
    /// A class was written. That too comes from a list, and the record need not show it.
    wants_echo: bool,
    /// Such a list may have lagged for longer than the tries.
    is_unsure: bool,
}

impl Timetable {
    pub fn new(outline: &Outline) -> Self {
        Self {
            next: None,
            flight: None,
            rest: Rest::new(outline.rolls),
            is_tracked: false,
            revision_seen: None,
            revision_written: None,
            footing: None,
            failures: 0,
            answers_at_silence: None,
            expected: BTreeSet::new(),
            wants_echo: false,
            is_unsure: false,
        }
    }

    /// A resting workload is knocked at until it is known to be stale, and rolls after the rest.
    pub fn place(&self) -> Option<(Priority, Instant)> {
        let next = self.next.filter(|_| self.flight.is_none())?;
        let is_known_stale = self.footing == Some(Footing::Withheld);
        Some((next.priority, if is_known_stale { self.rest.earliest(next.due) } else { next.due }))
    }

    pub fn is_resting(&self) -> bool {
        self.rest.earliest(Instant::now()) > Instant::now()
    }

    pub fn is_settling(&self) -> bool {
        self.next.is_some_and(|next| next.settling_since.is_some())
    }

    pub fn is_idle(&self) -> bool {
        self.next.is_none() && self.flight.is_none()
    }

    pub fn footing(&self) -> Option<Footing> {
        self.footing
    }

    /// Silence about a workload that is not tracked, or that the policy leaves out, is no failure.
    pub fn is_retrying(&self) -> bool {
        match self.footing {
            Some(Footing::LeftOut) => false,
            Some(Footing::Unanswered) => self.is_tracked,
            _ => self.failures > 0,
        }
    }

    /// Whether its state may change with no write that the watcher sees.
    pub fn take_doubt(&mut self) -> bool {
        std::mem::take(&mut self.is_unsure) || matches!(self.footing, Some(Footing::Waiting | Footing::Deferred))
    }

    /// Asks for a knock, but not in the middle of a burst.
    pub fn ask(&mut self, priority: Priority, due: Instant) {
        let next = self.next.get_or_insert(Appointment { priority, due, settling_since: None });
        next.priority = next.priority.min(priority);
        if next.settling_since.is_none() {
            next.due = next.due.min(due);
        }
    }

    /// Asks for a knock once the workload's sources have been quiet for `settle`.
    pub fn settle(&mut self, settle: Duration) {
        let now = Instant::now();
        let since = self.next.and_then(|next| next.settling_since).unwrap_or(now);
        let due = (now + settle).min(since + MAX_SETTLE);
        self.next = Some(Appointment { priority: Priority::Fresh, due, settling_since: Some(since) });
    }

    pub fn expect_on_record(&mut self, source: &SourceId, is_expected: bool) {
        if is_expected {
            self.expected.insert(source.clone())
        } else {
            self.expected.remove(source)
        };
    }

    pub fn ask_for_echo(&mut self) {
        self.wants_echo = true;
    }

    /// Takes in the workload as the watch shows it, and says whether someone else wrote it. That
    /// write may have read a source just before a change, or have passed while the policy was down.
    pub fn see(&mut self, outline: &Outline, is_recreated: bool) -> bool {
        if is_recreated {
            self.rest = Rest::new(outline.rolls);
        }
        self.take_in(outline);
        let revision = Some(outline.revision);
        let is_written = std::mem::replace(&mut self.revision_seen, revision) != revision;
        match &mut self.flight {
            Some(flight) if is_written && !is_recreated => {
                flight.revision_seen = revision;
                false
            }
            _ => is_recreated || (is_written && self.revision_written != revision),
        }
    }

    /// Marks the knock as sent. `answers` is the policy's count of answers so far.
    pub fn start(&mut self, answers: u64) {
        self.flight = self.next.take().map(|next| Flight { priority: next.priority, answers, revision_seen: None });
    }

    /// Gives the footing that follows, or `None` if the knock was at an earlier workload of this name.
    pub fn finish(&mut self, ending: &Ending, answers: u64, settle: Duration) -> Option<Footing> {
        let flight = self.flight.take()?;
        self.revision_written = ending.written.as_ref().map(|outline| outline.revision);
        ending.written.iter().for_each(|outline| self.take_in(outline));
        if flight.revision_seen.is_some() && flight.revision_seen != self.revision_written {
            self.ask(flight.priority, Instant::now() + settle);
        }
        let footing = match (ending.footing, self.answers_at_silence.take()) {
            (Footing::Unanswered, _) if self.footing == Some(Footing::LeftOut) => Footing::LeftOut,
            (Footing::Unanswered, Some(before)) if before < flight.answers => Footing::LeftOut,
            (footing, _) => footing,
        };
        self.answers_at_silence = (footing == Footing::Unanswered).then_some(answers);
        self.footing = Some(footing);
        match self.retry_limit(footing) {
            Some(limit) => {
                let delay = FIRST_RETRY.saturating_mul(2_u32.saturating_pow(self.failures)).min(limit);
                self.ask(flight.priority, Instant::now() + delay);
                self.failures = self.failures.saturating_add(1);
            }
            None => self.conclude(),
        }
        Some(footing)
    }

    fn take_in(&mut self, outline: &Outline) {
        if std::mem::replace(&mut self.is_tracked, outline.is_tracked) != outline.is_tracked {
            self.rest = Rest::new(outline.rolls);
        }
        self.rest.see_rolls(outline.rolls);
        self.rest.pause_period = outline.pause_period.unwrap_or_default();
        self.expected.retain(|source| !outline.interests.sources.contains(source));
    }

    /// The longest wait before another try, or `None` if the knock needs none.
    fn retry_limit(&self, footing: Footing) -> Option<Duration> {
        match footing {
            Footing::Failed => Some(MAX_RETRY),
            Footing::Unanswered | Footing::LeftOut if self.is_tracked => Some(MAX_RETRY),
            Footing::Unanswered | Footing::Unreadable | Footing::Denied => Some(MAX_SLOW_RETRY),
            Footing::Current | Footing::Waiting if !self.expected.is_empty() => {
                (self.failures < MAX_TRIES_FOR_A_MATCH).then_some(MAX_RETRY)
            }
            _ => None,
        }
    }

    fn conclude(&mut self) {
        self.failures = 0;
        // A knock that is still to come has yet to look for what came during this one.
        if self.next.is_none() {
            self.is_unsure |= self.wants_echo || !std::mem::take(&mut self.expected).is_empty();
            if std::mem::take(&mut self.wants_echo) {
                self.ask(Priority::Background, Instant::now() + ECHO);
            }
        }
    }
}
