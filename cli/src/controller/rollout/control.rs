//! The *control*: what pods on the good version show. A value is at fault only where those do better.
//!
//! | pods on the good version | pods on the new one | conclusion | see |
//! |---|---|---|---|
//! | healthy | healthy | pass | `analysis` |
//! | healthy | fail | reject, and roll back | `analysis` |
//! | fail too | fail | no evidence; the trial goes on, or is repeated, once they are healthy | [`Baseline`] |
//! | down, or one that has just started fails | not tried | the change is released now | [`Need`] |

use std::{collections::HashMap, time::Duration};

use jiff::{SignedDuration, Timestamp};
use restamp_policy::record::{Record, Verdict};

use super::member::{Member, Need};
use crate::{
    cluster::clock,
    workload::{
        Key,
        pods::{Pod, PodState},
    },
};

/// A pod that has been ready may fail its probe for this long without that being a failure.
const UNREADY_GRACE: SignedDuration = SignedDuration::from_secs(10);

/// A pod of a workload that waits may take this long to start, or as long as its startup probes allow.
const START_GRACE: SignedDuration = SignedDuration::from_secs(30);

/// A container that crashes sooner has not got past its start.
const FALSE_START: Duration = Duration::from_secs(10);

/// A workload whose pods have crashed again within this time has that habit.
const HABIT: SignedDuration = SignedDuration::from_mins(10);

/// A pod's last crash, where it has had more than is usual.
pub struct Crash {
    pub pod: String,
    pub at: Timestamp,
    pub ran_for: Duration,
    pub is_repeated: bool,
}

/// What a workload's pods do whatever their content, and so is no failure of that content.
#[derive(Clone, Copy, Debug, Default)]
pub struct Baseline {
    /// Each pod restarts this often before it runs.
    restarts: u32,
    /// When pods on the good version were last seen to fail.
    pub outage_until: Option<Timestamp>,
}

impl Baseline {
    /// A pod that has crashed on the content on trial shows nothing usual, unless that was at its start.
    pub fn learn(&mut self, pods: &[Pod], record: &Record, first_complete: Option<Timestamp>) {
        let trial = record.last_trial().filter(|trial| trial.verdict != Verdict::Passed || first_complete.is_some());
        let on_trial_since = trial.map(|trial| trial.failing_since.unwrap_or(trial.at).cast_signed());
        let is_usual = |pod: &&Pod| {
            let since = if pod.starts.last_run < FALSE_START {
                first_complete.map(Timestamp::as_second)
            } else {
                on_trial_since
            };
            pod.starts.last_crash.zip(since).is_none_or(|(crash, since)| crash.as_second() < since)
        };
        let usual = pods.iter().filter(is_usual).filter_map(|pod| pod.starts.early_restarts);
        self.restarts = usual.min().unwrap_or(self.restarts);
    }

    /// Whether or not the pod runs again. A crash in an outage is none.
    pub fn unusual_crash(&self, Pod { name, starts, .. }: &Pod) -> Option<Crash> {
        let at = starts.last_crash.filter(|at| starts.crashes > self.restarts && Some(*at) > self.outage_until)?;
        Some(Crash {
            pod: name.clone(),
            at,
            ran_for: starts.last_run,
            is_repeated: starts.crashes >= self.restarts + 2,
        })
    }

    /// Whether the pod has crashed twice more than is usual, and also since any outage.
    pub fn crashes(&self, pod: &Pod) -> bool {
        let is_unusual = self.restarts == 0 || pod.starts.crashes >= self.restarts + 2;
        let is_after_outage = self.outage_until.is_none() || pod.starts.last_crash > self.outage_until;
        matches!(pod.state, PodState::Crashing(_)) && is_unusual && is_after_outage
    }

    /// Whether the pod was ready, and has not been for too long since any outage.
    pub fn has_collapsed(&self, pod: &Pod) -> bool {
        let PodState::NoLongerReady { since } = pod.state else { return false };
        clock::now().duration_since(self.outage_until.map_or(since, |end| end.max(since))) >= UNREADY_GRACE
    }

    /// For the pods of a workload whose change waits.
    pub fn need(&self, pods: &[Pod], record: &Record) -> Option<Need> {
        let is_overdue = |pod: &Pod| {
            let age = clock::now().duration_since(pod.created);
            pod.state == PodState::Starting && age >= START_GRACE && age.unsigned_abs() >= pod.starts.allowed
        };
        let mut pods = pods.iter().filter(|pod| pod.state != PodState::Terminating).peekable();
        let cannot_start = |pod: &Pod| self.crashes(pod) || is_overdue(pod);
        let is_held_back =
            |pod: &Pod| pod.pins.iter().any(|(it, _)| record.versions_of(it).is_some_and(|it| it.is_due()));
        let is_down = pods.peek().is_some() && pods.clone().all(|pod| cannot_start(pod) || self.has_collapsed(pod));
        let made = record.wait.as_ref()?.since.unwrap_or_else(clock::seconds);
        let was_down = pods.clone().all(|pod| pod.unready_since.as_second().unsigned_abs() <= made);
        match is_down {
            _ if pods.any(|pod| cannot_start(pod) && is_held_back(pod)) => Some(Need::Now),
            true if was_down => Some(Need::Now),
            true => Some(Need::IfItWorks),
            false => None,
        }
    }
}

/// Whether most pods crash again and again on the good version, although they get ready in between.
pub fn crashes_anyway(pods: &[Pod], record: &Record) -> bool {
    let has_the_habit = |Pod { starts, .. }: &&Pod| {
        let is_recent = starts.last_crash.is_some_and(|at| clock::now().duration_since(at) < HABIT);
        starts.crashes >= 2 && starts.last_run >= FALSE_START && is_recent
    };
    record.all_versions().all(|(_, it)| !it.is_on_trial() && !it.is_rolled_back())
        && pods.iter().filter(has_the_habit).count() * 2 > pods.len()
}

/// Whether only pins have changed in the trial. An unpinned pod may have reread its source, and is no control.
pub fn applies_to(record: &Record) -> bool {
    record.all_versions().all(|(_, it)| it.pinned || (it.open_trial().is_none() && it.waiting.is_none()))
}

/// Whether there are pods on the good version among these, and none of those works.
pub fn fails_among(old: &[Pod], record: &Record) -> bool {
    let is_on_good = |pod: &&Pod| {
        let mut on_trial = record.all_versions().filter(|(_, it)| it.is_on_trial());
        on_trial.all(|(source, it)| pod.pins.version(source) == it.good.as_ref().and_then(|good| good.pin.as_deref()))
    };
    let mut control = old.iter().filter(is_on_good).peekable();
    applies_to(record)
        && control.peek().is_some()
        && control.all(|pod| matches!(pod.state, PodState::Crashing(_) | PodState::NoLongerReady { .. }))
}

/// The members whose trials show nothing for now, since all the pinned workloads that wait behind them have gone down.
pub fn in_outage(members: &[Member]) -> Vec<Key> {
    let mut are_all_down: HashMap<&str, bool> = HashMap::new();
    for member in members.iter().filter(|member| member.has_pods && applies_to(member.record)) {
        for wanted in member.waiting.iter().filter(|it| it.content.versions.open_trial().is_none()) {
            *are_all_down.entry(wanted.content.name()).or_insert(true) &= member.has_gone_down;
        }
    }
    let is_excused = |member: &&Member| {
        let mut tried = member.trials.iter().filter(|it| !it.trial.rolled_back);
        !member.is_up && applies_to(member.record) && tried.any(|it| are_all_down.get(it.content.name()) == Some(&true))
    };
    members.iter().filter(is_excused).map(|member| member.key.clone()).collect()
}
