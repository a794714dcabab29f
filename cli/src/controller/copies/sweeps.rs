//! When to sweep a namespace. Pods and revisions are not watched, so a sweep repeats, ever less often, while
//! it leaves something to come back for.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use restamp_policy::source::SourceId;
use tokio::time::Instant;

const MAX_RUNNING: usize = 2;

/// Long enough for a burst to end, and for the Lease to tell the policy of a refusal.
const FIRST_DELAY: Duration = Duration::from_secs(5);

/// The longest delay while a pod runs on a lost copy, since that pod's containers cannot start again.
const MAX_RESCUE_DELAY: Duration = Duration::from_secs(30);

/// The pause after a collection, for each object that it listed. With ten times the workloads a change takes
/// ten times as long and each list is ten times as large, so a fixed pause would cost a hundred times the traffic.
const PAUSE_PER_OBJECT: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Eq, Ord, PartialEq, PartialOrd)]
pub enum Purpose {
    /// To replace the pods that wait for a copy which cannot be made.
    Rescue,
    /// To delete the copies that nothing names.
    Collect,
}

/// What a collection has found.
#[derive(Default)]
pub struct Collected {
    /// Only the next collection deletes these, since lists are of different moments.
    pub unused: HashSet<SourceId>,
    /// A copy that no workload names has stayed.
    pub has_retained: bool,
    pub objects_listed: u32,
}

#[derive(Default)]
struct Sweep {
    due: Option<Instant>,
    is_running: bool,
    /// How many sweeps have run since one was last asked for.
    repeats: u32,
    pause_until: Option<Instant>,
    unused: HashSet<SourceId>,
}

impl Sweep {
    fn next_start(&self) -> Option<Instant> {
        let due = self.due.filter(|_| !self.is_running)?;
        Some(self.pause_until.map_or(due, |end| end.max(due)))
    }

    fn run_within(&mut self, delay: Duration) {
        let due = Instant::now() + delay;
        self.due = Some(self.due.map_or(due, |asked| asked.min(due)));
    }

    fn repeat(&mut self, first_delay: Duration, max_delay: Duration) {
        self.run_within(first_delay.saturating_mul(2_u32.saturating_pow(self.repeats)).min(max_delay));
        self.repeats = self.repeats.saturating_add(1);
    }
}

/// By namespace.
#[derive(Default)]
pub struct Sweeps(BTreeMap<(String, Purpose), Sweep>);

impl Sweeps {
    pub fn ask(&mut self, namespace: &str, purpose: Purpose) {
        let sweep = self.of(namespace, purpose);
        sweep.repeats = 0;
        sweep.run_within(FIRST_DELAY);
    }

    /// The next sweep that is due, or else when one will be.
    pub fn start(&mut self, may_collect: impl Fn(&str) -> bool) -> Result<(String, Purpose), Option<Instant>> {
        if self.0.values().filter(|sweep| sweep.is_running).count() >= MAX_RUNNING {
            return Err(None);
        }
        let now = Instant::now();
        let timed = self.0.iter_mut().filter_map(|(key, sweep)| Some((sweep.next_start()?, key, sweep)));
        let possible = timed.filter(|(due, (namespace, purpose), _)| {
            *due > now || *purpose == Purpose::Rescue || may_collect(namespace)
        });
        let (due, key, sweep) = possible.min_by_key(|(due, ..)| *due).ok_or(None)?;
        if due > now {
            return Err(Some(due));
        }
        (sweep.due, sweep.is_running) = (None, true);
        Ok(key.clone())
    }

    /// The copies that the last collection found unused.
    pub fn take_unused(&mut self, namespace: &str) -> HashSet<SourceId> {
        std::mem::take(&mut self.of(namespace, Purpose::Collect).unused)
    }

    pub fn finish_collection(&mut self, namespace: &str, collected: Collected, resync: Duration) {
        let pause = (PAUSE_PER_OBJECT * collected.objects_listed).min(resync);
        let sweep = self.of(namespace, Purpose::Collect);
        (sweep.pause_until, sweep.unused) = (Some(Instant::now() + pause), collected.unused);
        if !sweep.unused.is_empty() {
            sweep.run_within(FIRST_DELAY);
        } else if collected.has_retained {
            sweep.repeat(FIRST_DELAY.max(pause), resync);
        }
        self.finish(namespace, Purpose::Collect);
    }

    pub fn finish_rescue(&mut self, namespace: &str, has_pods_without_copies: bool) {
        if has_pods_without_copies {
            self.of(namespace, Purpose::Rescue).repeat(FIRST_DELAY, MAX_RESCUE_DELAY);
        }
        self.finish(namespace, Purpose::Rescue);
    }

    fn finish(&mut self, namespace: &str, purpose: Purpose) {
        let sweep = self.of(namespace, purpose);
        sweep.is_running = false;
        if sweep.due.is_none() {
            self.0.remove(&(namespace.to_owned(), purpose));
        }
    }

    fn of(&mut self, namespace: &str, purpose: Purpose) -> &mut Sweep {
        self.0.entry((namespace.to_owned(), purpose)).or_default()
    }
}
