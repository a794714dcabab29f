//! Decide: which workload to knock at, and when. It does no I/O, so it is tested on a paused clock.

mod ending;
mod index;
mod outline;
mod queue;
mod rest;
mod resync;
#[cfg(test)]
mod tests;
mod timetable;

use std::{collections::BTreeMap, time::Duration};

use restamp_policy::source::{Origin, SourceId};
use tokio::time::Instant;

pub use self::{
    ending::{Ending, Footing},
    outline::{Interests, Outline, PAUSE_PERIOD},
    timetable::MAX_SETTLE,
};
use self::{
    index::Index,
    queue::{Priority, Queue},
    timetable::Timetable,
};
use super::look::{Key, Reach, Via};
use crate::{rate::Rate, touch::Glimpse};

/// A knock to send now.
pub struct Visit {
    pub workload: Key,
    pub glimpse: Glimpse,
    /// Not while the workload rests after its last rollout.
    pub may_roll: bool,
}

pub struct Counts {
    pub workloads: usize,
    pub pending: usize,
    pub retrying: usize,
}

struct Known {
    timetable: Timetable,
    identity: u64,
    glimpse: Glimpse,
    interests: Interests,
    /// The settings that the policy last answered for it under.
    settings: Option<u64>,
    /// Where its last knock stands among all that were sent.
    turn: u64,
}

pub struct Agenda {
    settle: Duration,
    writes_nothing: bool,
    workloads: BTreeMap<Key, Known>,
    index: Index,
    queue: Queue,
    /// How many knocks were sent, and how many of those the policy has answered.
    turns: u64,
    answers: u64,
    /// The next answer shows that the policy is up, and under which settings.
    is_probing: bool,
    retrying: usize,
}

impl Agenda {
    pub fn new(settle: Duration, rate: Rate, writes_nothing: bool) -> Self {
        Self {
            settle,
            writes_nothing,
            workloads: BTreeMap::new(),
            index: Index::default(),
            queue: Queue::new(rate),
            turns: 0,
            answers: 0,
            is_probing: false,
            retrying: 0,
        }
    }

    /// Gives the workloads that it concerns.
    pub fn source_written(&mut self, source: &SourceId, exists: bool) -> Vec<Key> {
        let (settle, concerned) = (self.settle, Vec::from_iter(self.index.concerned_by(source)));
        for workload in &concerned {
            let is_on_record =
                self.workloads.get(workload).is_some_and(|known| known.interests.sources.contains(source));
            self.change(workload, |timetable| {
                timetable.expect_on_record(source, exists && !is_on_record);
                if source.origin() == Origin::SecretProviderClass {
                    timetable.ask_for_echo();
                }
                timetable.settle(settle);
            });
        }
        concerned
    }

    /// A first list cannot show what was written between a workload's first knock and it.
    pub fn sources_listed(&mut self, reach: &Reach) {
        self.ask_each(|workload, known| {
            known.interests.places(&workload.namespace).any(|(origin, namespace)| reach.covers(origin, namespace))
        });
    }

    pub fn workload_seen(&mut self, workload: &Key, outline: &Outline, via: Via) {
        let known = self.workloads.entry(workload.clone()).or_insert_with(|| Known {
            timetable: Timetable::new(outline),
            identity: outline.identity,
            glimpse: Glimpse::default(),
            interests: Interests::default(),
            settings: None,
            turn: 0,
        });
        let is_recreated = std::mem::replace(&mut known.identity, outline.identity) != outline.identity;
        let has_new_record = !std::mem::replace(&mut known.glimpse, outline.glimpse).has_record_of(outline.glimpse);
        let is_live = via != Via::FirstList;
        let due = Instant::now() + if is_live { self.settle } else { Duration::ZERO };
        self.change(workload, |timetable| {
            if timetable.see(outline, is_recreated) {
                timetable.ask(if is_live && outline.is_tracked { Priority::Fresh } else { Priority::Background }, due);
            }
        });
        if has_new_record || !self.writes_nothing {
            self.follow_from(workload, &outline.interests, due);
        }
    }

    /// Takes interests from a record that a dry run made, and that was never stored.
    pub fn follow(&mut self, workload: &Key, interests: &Interests) {
        self.follow_from(workload, interests, Instant::now() + self.settle);
    }

    pub fn workload_gone(&mut self, workload: &Key) {
        if let Some(known) = self.workloads.remove(workload) {
            self.index.remove(workload, &known.interests);
            self.queue.set(workload, None);
            self.retrying -= usize::from(known.timetable.is_retrying());
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    /// Whether a knock is in flight, or will be once its sources have settled.
    pub fn is_busy(&self) -> bool {
        self.queue.has_any_in_flight() || self.next_due().is_some_and(|due| due <= Instant::now() + self.settle)
    }

    /// Each visit is owed an [`Agenda::finish`].
    pub fn start(&mut self) -> Option<Visit> {
        let (workload, answers) = (self.queue.start()?, self.answers);
        self.change(&workload, |timetable| timetable.start(answers));
        let known = self.workloads.get_mut(&workload)?;
        self.turns += 1;
        known.turn = self.turns;
        Some(Visit { workload, glimpse: known.glimpse, may_roll: !known.timetable.is_resting() })
    }

    /// Gives where the workload stands now.
    pub fn finish(&mut self, workload: &Key, ending: &Ending) -> Footing {
        self.queue.finish();
        self.answers += u64::from(ending.footing.is_an_answer());
        let (answers, settle) = (self.answers, self.settle);
        let before = self.workloads.get(workload).and_then(|known| known.timetable.footing());
        let finished = self.change(workload, |timetable| timetable.finish(ending, answers, settle)).flatten();
        let Some(footing) = finished else { return Footing::Gone };
        if footing == Footing::Withheld && !self.writes_nothing {
            self.change(workload, |timetable| timetable.ask(Priority::Fresh, Instant::now()));
        }
        if footing.is_an_answer() {
            self.heed_answer(workload, ending.settings, before);
        } else if footing == Footing::Unanswered && !self.is_probing {
            self.probe();
        }
        footing
    }

    /// Whether a write to one of its sources is still to be knocked for.
    pub fn is_settling(&self, workload: &Key) -> bool {
        self.workloads.get(workload).is_some_and(|known| known.timetable.is_settling())
    }

    pub fn counts(&self) -> Counts {
        Counts { workloads: self.workloads.len(), pending: self.queue.len(), retrying: self.retrying }
    }

    fn follow_from(&mut self, workload: &Key, interests: &Interests, due: Instant) {
        let Some(known) = self.workloads.get_mut(workload).filter(|known| known.interests != *interests) else {
            return;
        };
        let before = std::mem::replace(&mut known.interests, interests.clone());
        self.index.remove(workload, &before);
        self.index.add(workload, interests);
        // A write to a source that was not in the index yet has passed this workload by.
        if !interests.is_subset(&before) {
            self.change(workload, |timetable| timetable.ask(Priority::Background, due));
        }
    }

    fn ask_each(&mut self, mut is_due: impl FnMut(&Key, &mut Known) -> bool) {
        let due =
            self.workloads.iter_mut().filter_map(|(workload, known)| is_due(workload, known).then(|| workload.clone()));
        Vec::from_iter(due).iter().for_each(|workload| self.ask(workload));
    }

    fn ask(&mut self, workload: &Key) {
        self.change(workload, |timetable| timetable.ask(Priority::Background, Instant::now()));
    }

    /// Changes a workload's timetable, and its place in the queue with it.
    fn change<T>(&mut self, workload: &Key, change: impl FnOnce(&mut Timetable) -> T) -> Option<T> {
        let timetable = &mut self.workloads.get_mut(workload)?.timetable;
        self.retrying -= usize::from(timetable.is_retrying());
        let result = change(timetable);
        self.retrying += usize::from(timetable.is_retrying());
        self.queue.set(workload, timetable.place());
        Some(result)
    }
}
