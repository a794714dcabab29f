//! What the rules ask to be done for a workload, and when it may be asked again.

use std::{collections::BTreeMap, time::Duration};

use restamp_policy::touch::Purpose;

use super::Time;

const FIRST_RETRY: Duration = Duration::from_secs(1);
const MAX_RETRY: Duration = Duration::from_secs(300);

/// After this many failures in a row, others no longer wait for an errand.
const PATIENCE: u32 = 3;

#[derive(Clone, Debug, PartialEq)]
pub enum Errand {
    /// Read its status.
    Read,
    /// Find out whether one of its containers has started since then.
    ListPods {
        token: String,
        since: u64,
    },
    Touch(Purpose),
}

/// A workload has at most one errand of each sort out.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Sort {
    Read,
    ListPods,
    Release,
    /// A touch that only writes to the record.
    Entry,
}

impl Errand {
    pub fn sort(&self) -> Sort {
        match self {
            Self::Read => Sort::Read,
            Self::ListPods { .. } => Sort::ListPods,
            Self::Touch(Purpose::Release { .. }) => Sort::Release,
            Self::Touch(_) => Sort::Entry,
        }
    }
}

#[derive(Default)]
struct Attempt {
    is_running: bool,
    failures: u32,
    retry_at: Time,
}

/// A workload's errands that are out or have failed.
#[derive(Default)]
pub struct Attempts(BTreeMap<Sort, Attempt>);

impl Attempts {
    pub fn may_start(&self, sort: Sort, now: Time) -> bool {
        self.0.get(&sort).is_none_or(|attempt| !attempt.is_running && attempt.retry_at <= now)
    }

    pub fn start(&mut self, sort: Sort, now: Time) -> bool {
        let may_start = self.may_start(sort, now);
        self.0.entry(sort).or_default().is_running |= may_start;
        may_start
    }

    pub fn finish(&mut self, sort: Sort, has_worked: bool, now: Time) {
        let failures = self.0.remove(&sort).map_or(0, |attempt| attempt.failures);
        if !has_worked {
            let retry_at = now + FIRST_RETRY.saturating_mul(2u32.saturating_pow(failures)).min(MAX_RETRY);
            self.0.insert(sort, Attempt { is_running: false, failures: failures + 1, retry_at });
        } else if self.0.is_empty() {
            // An emptied map keeps its node, and there may be thousands.
            self.0 = BTreeMap::new();
        }
    }

    pub fn is_running(&self, sort: Sort) -> bool {
        self.0.get(&sort).is_some_and(|attempt| attempt.is_running)
    }

    pub fn running(&self) -> usize {
        self.0.values().filter(|attempt| attempt.is_running).count()
    }

    pub fn keeps_failing(&self, sort: Sort) -> bool {
        self.0.get(&sort).is_some_and(|attempt| attempt.failures >= PATIENCE)
    }

    pub fn forget_failures(&mut self) {
        self.0.retain(|_, attempt| attempt.is_running);
    }
}
