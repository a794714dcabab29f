//! The time between a source's write and the records that show it.
//!
//! The watcher checks a source's users one by one. No change starts before the last of them, which may have
//! the lowest order. And only the watcher knows when the write was, so it puts that time into each wait.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use kube::api::ObjectMeta;
use restamp_policy::{source::SourceId, touch::Purpose};

use super::{Time, changes::bare_name};
use crate::touch::WorkloadId;

/// A round in which nothing is checked for this long is given up. `--settle` delays a check by half as much.
const STALL: Duration = Duration::from_secs(60);

/// A workload's watch may show a wait this much sooner than the source's watch shows its cause.
const WATCH_SKEW: Duration = Duration::from_secs(1);

/// A time in `managedFields` that is older than this is of an earlier write, or the watch was cut off.
const MAX_LAG: u64 = 60;

/// Another replica may have seen the write, and gets this long to say so.
const UNSURE_DELAY: u64 = 3;

/// When a source was written.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Written {
    since: u64,
    /// The content did not change before `since`.
    is_sure: bool,
}

impl Written {
    /// A write that a watch shows at `now`.
    pub fn live_at(source: &ObjectMeta, now: Time) -> Self {
        let times = source.managed_fields.iter().flatten().filter_map(|entry| entry.time.as_ref());
        match times.filter_map(|time| u64::try_from(time.0.as_second()).ok()).max() {
            Some(stamped) if stamped + MAX_LAG >= now.as_secs() => Self::sure_at(Time::from_secs(stamped).min(now)),
            _ => Self::unknown_at(now),
        }
    }

    pub(super) fn sure_at(time: Time) -> Self {
        Self { since: time.as_secs(), is_sure: true }
    }

    pub fn unknown_at(now: Time) -> Self {
        Self { since: now.as_secs(), is_sure: false }
    }
}

#[derive(Default)]
struct Round {
    began: Time,
    moved: Time,
    unchecked: BTreeSet<WorkloadId>,
}

impl Round {
    fn check(&mut self, workload: &WorkloadId, now: Time) {
        if self.unchecked.remove(workload) {
            self.moved = now;
        }
    }

    fn is_open(&self, now: Time) -> bool {
        !self.unchecked.is_empty() && now < self.moved + STALL
    }
}

#[derive(Default)]
pub struct Checks {
    has_listed: bool,
    /// Any source may have changed while no watcher ran.
    first_round: Round,
    /// At most two for a source: writes during a round all join the next, so that each round ends.
    rounds: BTreeMap<String, Vec<Round>>,
    /// The first write that each workload's record does not account for yet.
    dates: BTreeMap<WorkloadId, Written>,
}

impl Checks {
    pub fn listed(&mut self, workload: &WorkloadId, now: Time) {
        if !self.has_listed && self.first_round.unchecked.insert(workload.clone()) {
            self.date(workload, Written::unknown_at(now));
        }
    }

    pub fn listing_ended(&mut self, now: Time) {
        self.has_listed = true;
        self.first_round.moved = now;
    }

    pub fn source_written<'a>(
        &mut self,
        source: &SourceId,
        written: Written,
        concerned: impl IntoIterator<Item = &'a WorkloadId>,
        now: Time,
    ) {
        let concerned = Vec::from_iter(concerned);
        if concerned.is_empty() {
            return;
        }
        for workload in &concerned {
            let earlier = self.date(workload, written);
            earlier.is_sure &= written.is_sure;
        }
        let rounds = self.rounds.entry(bare_name(source).to_owned()).or_default();
        rounds.retain(|round| round.is_open(now));
        if rounds.len() < 2 {
            rounds.push(Round { began: now, moved: now, unchecked: BTreeSet::new() });
        }
        if let Some(round) = rounds.last_mut() {
            round.unchecked.extend(concerned.into_iter().cloned());
        }
    }

    pub fn checked(&mut self, workload: &WorkloadId, now: Time) {
        self.first_round.check(workload, now);
        self.rounds.retain(|_, rounds| {
            rounds.iter_mut().for_each(|round| round.check(workload, now));
            rounds.retain(|round| round.is_open(now));
            !rounds.is_empty()
        });
    }

    pub fn expire(&mut self, now: Time) {
        self.rounds.retain(|_, rounds| rounds.iter().any(|round| round.is_open(now)));
        if self.has_listed && !self.first_round.is_open(now) {
            self.first_round = Round::default();
        }
    }

    /// Whether every user of the source has been checked for the change that a record showed at `seen`.
    pub fn are_done(&self, source: &SourceId, seen: Time, now: Time) -> bool {
        let mut rounds = self.rounds.get(bare_name(source)).into_iter().flatten();
        self.has_listed
            && !self.first_round.is_open(now)
            && now >= seen + WATCH_SKEW
            && !rounds.any(|round| round.began <= seen + WATCH_SKEW && round.is_open(now))
    }

    /// Keeps an earlier date.
    pub fn date(&mut self, workload: &WorkloadId, written: Written) -> &mut Written {
        self.dates.entry(workload.clone()).or_insert(written)
    }

    pub fn drop_date(&mut self, workload: &WorkloadId) {
        self.dates.remove(workload);
    }

    /// The touch that dates a workload's wait, once it is due.
    pub fn note(&self, workload: &WorkloadId, now: Time) -> Option<Purpose> {
        let Written { since, is_sure } = *self.dates.get(workload)?;
        (is_sure || now.as_secs() >= since + UNSURE_DELAY).then_some(Purpose::NoteWait { since, sure: is_sure })
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::json;

    use super::*;

    #[rstest]
    #[case::the_newest_writer(&["1970-01-01T00:00:05Z", "1970-01-01T00:16:30Z"], 990, true)]
    #[case::a_server_that_is_ahead(&["1970-01-01T00:17:00Z"], 1000, true)]
    #[case::an_earlier_write(&["1970-01-01T00:10:00Z"], 1000, false)]
    #[case::no_managed_fields(&[], 1000, false)]
    fn a_write_is_dated_by_its_managed_fields(#[case] times: &[&str], #[case] since: u64, #[case] is_sure: bool) {
        let fields = Vec::from_iter(times.iter().map(|time| json!({"time": time})));
        let source = serde_json::from_value(json!({"managedFields": fields})).unwrap();
        assert_eq!(Written::live_at(&source, Time::from_secs(1000)), Written { since, is_sure });
    }
}
