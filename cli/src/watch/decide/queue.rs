//! Knocks that wait for their time, their turn and a free slot.

use std::collections::{BTreeMap, BTreeSet};

use tokio::time::Instant;

use crate::{
    rate::{Limiter, Rate},
    watch::look::Key,
};

#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub enum Priority {
    /// Something was just written.
    Fresh,
    /// A start or a resync.
    Background,
}

impl Priority {
    /// Background knocks leave slots free, so that slow ones cannot hold up a fresh change.
    fn max_in_flight(self) -> usize {
        match self {
            Self::Fresh => 16,
            Self::Background => 8,
        }
    }
}

pub struct Queue {
    lanes: BTreeMap<Priority, BTreeSet<(Instant, Key)>>,
    places: BTreeMap<Key, (Priority, Instant)>,
    in_flight: usize,
    limiter: Limiter,
}

impl Queue {
    pub fn new(rate: Rate) -> Self {
        Self { lanes: BTreeMap::new(), places: BTreeMap::new(), in_flight: 0, limiter: Limiter::new(rate) }
    }

    /// The knocks that wait or are in flight.
    pub fn len(&self) -> usize {
        self.places.len() + self.in_flight
    }

    pub fn has_any_in_flight(&self) -> bool {
        self.in_flight > 0
    }

    /// Gives the workload this place, or none, instead of the one that it had.
    pub fn set(&mut self, workload: &Key, place: Option<(Priority, Instant)>) {
        if let Some((priority, due)) = self.places.remove(workload) {
            self.lanes.entry(priority).or_default().remove(&(due, workload.clone()));
        }
        if let Some((priority, due)) = place {
            self.places.insert(workload.clone(), (priority, due));
            self.lanes.entry(priority).or_default().insert((due, workload.clone()));
        }
    }

    /// When [`Queue::start`] will next give a workload, unless something happens before.
    pub fn next_due(&self) -> Option<Instant> {
        self.heads().map(|(due, _)| *due.max(&self.limiter.next_slot())).min()
    }

    /// The workload to knock at now. Each one is owed a [`Queue::finish`].
    pub fn start(&mut self) -> Option<Key> {
        let now = Instant::now();
        let (_, workload) = self.heads().find(|(due, _)| *due <= now && self.limiter.next_slot() <= now)?.clone();
        self.set(&workload, None);
        self.limiter.take_slot();
        self.in_flight += 1;
        Some(workload)
    }

    pub fn finish(&mut self) {
        self.in_flight -= 1;
    }

    fn heads(&self) -> impl Iterator<Item = &(Instant, Key)> {
        let open = self.lanes.iter().filter(|(priority, _)| self.in_flight < priority.max_in_flight());
        open.filter_map(|(_, lane)| lane.first())
    }
}
