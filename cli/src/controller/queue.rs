//! The work queue: actions wait for their time, their priority and a free worker. A workload has one at a time.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use super::{actions::Action, rollout::Grant, store::Urgency};
use crate::{
    cluster::rate::{Limiter, Rate},
    workload::Key,
};

/// In the order of priority.
#[derive(Clone, Copy, PartialEq)]
enum Lane {
    /// Following pods, which is mostly reading. `--rate` does not apply.
    Follow,
    /// Releases and verdicts, which other workloads wait for.
    Rollout,
    Fresh,
    Background,
}

impl Lane {
    const ALL: [Self; 4] = [Self::Follow, Self::Rollout, Self::Fresh, Self::Background];

    fn of(action: &Action) -> Self {
        match action {
            Action::InspectPods | Action::AssessNeed | Action::Restart | Action::ReplaceStrayPod => Self::Follow,
            Action::Release(_) | Action::Judge | Action::PinGood => Self::Rollout,
            Action::Check(Urgency::Fresh)
            | Action::DateWait
            | Action::WriteHalts
            | Action::DismissUndone
            | Action::ResetConditions => Self::Fresh,
            Action::Check(Urgency::Background) => Self::Background,
        }
    }

    /// Each lane has its own workers, so that slow work in one cannot hold up a fresh change.
    fn workers(self) -> usize {
        if self == Self::Fresh { 16 } else { 8 }
    }
}

/// One workload's actions.
#[derive(Default)]
struct Work {
    due: Vec<(Action, Instant)>,
    running: Option<Action>,
}

pub struct Queue {
    work: BTreeMap<Key, Work>,
    waiting: [BTreeSet<(Instant, Key)>; Lane::ALL.len()],
    running: [usize; Lane::ALL.len()],
    limiter: Limiter,
}

impl Queue {
    pub fn new(rate: Rate) -> Self {
        let (work, waiting, running) = Default::default();
        Self { work, waiting, running, limiter: Limiter::new(rate) }
    }

    /// Replaces a workload's actions. A release that has not started stays if its grant `stands`.
    pub fn set(&mut self, key: &Key, due: impl Iterator<Item = (Action, Instant)>, stands: impl Fn(&Grant) -> bool) {
        self.edit(key, |work| {
            work.due.retain(|(action, _)| matches!(action, Action::Release(grant) if stands(grant)));
            work.due.extend(due);
            work.due.shrink_to_fit();
        });
    }

    pub fn add_release(&mut self, key: &Key, grant: Grant) {
        self.edit(key, |work| work.due.insert(0, (Action::Release(Box::new(grant)), Instant::now())));
    }

    /// Whether a release of the workload waits or runs.
    pub fn has_release(&self, key: &Key) -> bool {
        let Some(Work { due, running }) = self.work.get(key) else { return false };
        due.iter().map(|(action, _)| action).chain(running).any(|action| matches!(action, Action::Release(_)))
    }

    /// Whether a check runs, or is due by then.
    pub fn has_checks_due(&self, by: Instant) -> bool {
        [Lane::Fresh as usize, Lane::Background as usize]
            .into_iter()
            .any(|lane| self.running[lane] > 0 || self.waiting[lane].first().is_some_and(|(due, _)| *due <= by))
    }

    /// When [`Queue::start`] will next give an action, unless something happens before.
    pub fn next_due(&self) -> Option<Instant> {
        self.heads().map(|(_, due, _)| due).min()
    }

    /// The action to carry out now. The caller ends it with [`Queue::finish`].
    pub fn start(&mut self) -> Option<(Key, Action)> {
        let now = Instant::now();
        let (lane, key) = self.heads().find(|(_, due, _)| *due <= now).map(|(lane, _, key)| (lane, key.clone()))?;
        let action = self.edit(&key, |work| {
            let first = work.due.iter().position(|(action, due)| Lane::of(action) == lane && *due <= now)?;
            Some(work.running.insert(work.due.remove(first).0).clone())
        })?;
        if lane != Lane::Follow {
            self.limiter.take_slot();
        }
        self.running[lane as usize] += 1;
        Some((key, action))
    }

    pub fn finish(&mut self, key: &Key) {
        if let Some(action) = self.edit(key, |work| work.running.take()) {
            self.running[Lane::of(&action) as usize] -= 1;
        }
    }

    /// Keeps the lanes in step with a workload's actions.
    fn edit<T>(&mut self, key: &Key, edit: impl FnOnce(&mut Work) -> T) -> T {
        let mut work = self.work.remove(key).unwrap_or_default();
        for (action, due) in &work.due {
            self.waiting[Lane::of(action) as usize].remove(&(*due, key.clone()));
        }
        let result = edit(&mut work);
        for (action, due) in work.due.iter().filter(|_| work.running.is_none()) {
            self.waiting[Lane::of(action) as usize].insert((*due, key.clone()));
        }
        if work.running.is_some() || !work.due.is_empty() {
            self.work.insert(key.clone(), work);
        }
        result
    }

    fn heads(&self) -> impl Iterator<Item = (Lane, Instant, &Key)> {
        let open = Lane::ALL.into_iter().filter(|lane| self.running[*lane as usize] < lane.workers());
        open.filter_map(|lane| {
            let (due, key) = self.waiting[lane as usize].first()?;
            Some((lane, if lane == Lane::Follow { *due } else { self.limiter.next_slot().max(*due) }, key))
        })
    }
}
