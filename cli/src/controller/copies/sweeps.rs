//! When to sweep a namespace. Pods and revisions are not watched, so a sweep repeats, ever less often, while
//! they keep a copy.

use std::{collections::HashSet, time::Duration};

use restamp_policy::source::SourceId;
use tokio::time::Instant;

/// Long enough for a burst to end, and for the Lease to tell the policy of a refusal.
const FIRST_DELAY: Duration = Duration::from_secs(5);

/// The longest delay while a pod runs on a lost copy, since that pod's containers cannot start again.
const MAX_DELAY_FOR_PODS: Duration = Duration::from_secs(30);

/// What a sweep has left to come back for.
#[derive(Default)]
pub struct Found {
    pub unused: HashSet<SourceId>,
    pub has_retained: bool,
    pub has_pods_without_copies: bool,
}

/// The state of one namespace.
#[derive(Default)]
pub struct Sweep {
    pub due: Option<Instant>,
    pub is_running: bool,
    /// How many sweeps have run since one was last asked for.
    repeats: u32,
    /// A pod may name a copy that does not exist.
    pub must_see_pods: bool,
    /// The copies that the last sweep found unused. Only the next sweep deletes them, since lists are of different moments.
    pub unused: HashSet<SourceId>,
}

impl Sweep {
    pub fn ask(&mut self) {
        self.repeats = 0;
        self.due.get_or_insert(Instant::now() + FIRST_DELAY);
        self.due = self.due.min(Some(Instant::now() + FIRST_DELAY));
    }

    pub fn ask_for_pods(&mut self) {
        self.must_see_pods = true;
        self.ask();
    }

    /// Tells whether the namespace has another sweep to come.
    pub fn finish(&mut self, found: Found, resync: Duration) -> bool {
        (self.is_running, self.unused) = (false, found.unused);
        self.must_see_pods |= found.has_pods_without_copies;
        if !self.unused.is_empty() {
            self.repeat(FIRST_DELAY);
        } else if found.has_pods_without_copies {
            self.repeat(MAX_DELAY_FOR_PODS);
        } else if found.has_retained {
            self.repeat(resync);
        }
        self.due.is_some()
    }

    fn repeat(&mut self, max_delay: Duration) {
        let due = Instant::now() + FIRST_DELAY.saturating_mul(2_u32.saturating_pow(self.repeats)).min(max_delay);
        self.repeats = self.repeats.saturating_add(1);
        self.due = Some(self.due.map_or(due, |asked| asked.min(due)));
    }
}
