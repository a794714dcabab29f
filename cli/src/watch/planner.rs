//! Which workload to touch, and when. It does no I/O, so that it can be tested on a paused clock.

mod plan;
#[cfg(test)]
mod tests;

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use kube::api::ApiResource;
pub use plan::MAX_SETTLE;
use restamp_policy::source::{SourceId, SourceKind};
use tokio::time::Instant;

use self::plan::Plan;
use super::{
    index::Index,
    queue::{Key, Priority, Queue},
    summary::{Interests, Outcome, Summary},
    versions::Versions,
};
use crate::{rate::Rate, touch::WorkloadId};

/// What a watch saw. Sources come with their namespace.
pub enum Update {
    SourceListStarted(SourceKind),
    Source(SourceId, u64),
    SourceDeleted(SourceId),
    SourceListEnded(SourceKind),
    WorkloadListStarted(Arc<ApiResource>),
    Workload(WorkloadId, Summary),
    WorkloadDeleted(WorkloadId),
    WorkloadListEnded(Arc<ApiResource>),
}

pub struct Counts {
    pub sources: usize,
    pub workloads: usize,
    pub pending: usize,
    pub retrying: usize,
}

struct Known {
    plan: Plan,
    identity: u64,
    interests: Interests,
    /// Unset when a list starts, so that what it lacks can be told at its end.
    is_listed: bool,
}

pub struct Planner {
    settle: Duration,
    versions: Versions,
    listed_source_kinds: BTreeSet<SourceKind>,
    listed_workload_kinds: Vec<Arc<ApiResource>>,
    workloads: BTreeMap<Key, Known>,
    index: Index,
    queue: Queue,
    /// How many touches the policy has answered.
    answers: u64,
    retrying: usize,
}

impl Planner {
    pub fn new(settle: Duration, rate: Rate) -> Self {
        Self {
            settle,
            versions: Versions::default(),
            listed_source_kinds: BTreeSet::new(),
            listed_workload_kinds: Vec::new(),
            workloads: BTreeMap::new(),
            index: Index::default(),
            queue: Queue::new(rate),
            answers: 0,
            retrying: 0,
        }
    }

    pub fn apply(&mut self, update: Update) {
        match update {
            Update::SourceListStarted(kind) => self.versions.start_list(kind),
            Update::Source(source, version) => {
                if self.versions.see(source.clone(), version) != Some(version) {
                    self.source_written(&source, true);
                }
            }
            Update::SourceDeleted(source) => {
                self.versions.remove(&source);
                self.source_written(&source, false);
            }
            Update::SourceListEnded(kind) => {
                self.versions.end_list(kind).iter().for_each(|source| self.source_written(source, false));
                if self.listed_source_kinds.insert(kind) {
                    self.recheck_absent_sources(kind);
                }
            }
            Update::WorkloadListStarted(resource) => self.unlist(&resource),
            Update::Workload(workload, summary) => self.workload_seen(Key::new(workload), summary),
            Update::WorkloadDeleted(workload) => self.forget(&Key::new(workload)),
            Update::WorkloadListEnded(resource) => {
                self.forget_unlisted(&resource);
                if !self.listed_workload_kinds.contains(&resource) {
                    self.listed_workload_kinds.push(resource);
                }
            }
        }
    }

    pub fn forget_kind(&mut self, resource: &ApiResource) {
        self.unlist(resource);
        self.forget_unlisted(resource);
    }

    pub fn resync(&mut self) {
        for workload in Vec::from_iter(self.workloads.keys().cloned()) {
            self.change(&workload, |plan| plan.ask(Priority::Background, Instant::now()));
        }
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    /// A workload to touch now, with its count of rollouts. Each is owed a [`Planner::finish_touch`].
    pub fn start_touch(&mut self) -> Option<(WorkloadId, u64)> {
        let workload = self.queue.start()?;
        let rolls = self.change(&workload, Plan::start).unwrap_or_default();
        Some((WorkloadId::clone(&workload), rolls))
    }

    /// Gives the number of failures in a row if the touch will be tried again.
    pub fn finish_touch(&mut self, workload: &WorkloadId, outcome: &Outcome) -> Option<u32> {
        self.queue.finish();
        self.answers += u64::from(matches!(outcome, Outcome::Confirmed(_) | Outcome::Unreadable(_)));
        let (answers, settle) = (self.answers, self.settle);
        let workload = self.workloads.get_key_value(workload)?.0.clone();
        self.change(&workload, |plan| plan.finish(outcome, answers, settle)).filter(|failures| *failures > 0)
    }

    pub fn counts(&self) -> Counts {
        Counts {
            sources: self.versions.len(),
            workloads: self.workloads.len(),
            pending: self.queue.len(),
            retrying: self.retrying,
        }
    }

    /// A source that is seen for the first time counts too: it may have been written between a
    /// workload's first touch and the list.
    fn source_written(&mut self, source: &SourceId, exists: bool) {
        let (is_fresh, settle) = (self.listed_source_kinds.contains(&source.kind()), self.settle);
        for workload in self.index.concerned_by(source) {
            let is_on_record =
                self.workloads.get(&workload).is_some_and(|known| known.interests.sources.contains(source));
            self.change(&workload, |plan| {
                plan.expect_on_record(source, exists && !is_on_record);
                if is_fresh { plan.settle(settle) } else { plan.ask(Priority::Background, Instant::now()) }
            });
        }
    }

    /// The first list cannot show a source that was deleted between a workload's first touch and it.
    fn recheck_absent_sources(&mut self, kind: SourceKind) {
        let absent = self.index.sources().filter(|source| source.kind() == kind && !self.versions.contains(source));
        for workload in Vec::from_iter(absent.flat_map(|source| self.index.concerned_by(source))) {
            self.change(&workload, |plan| plan.ask(Priority::Background, Instant::now()));
        }
    }

    fn workload_seen(&mut self, workload: Key, summary: Summary) {
        let is_live = self.listed_workload_kinds.contains(&workload.resource);
        let workload = self.workloads.get_key_value(&workload).map_or(workload.clone(), |(key, _)| key.clone());
        let known = self.workloads.entry(workload.clone()).or_insert_with(|| Known {
            plan: Plan::new(&summary),
            identity: summary.identity,
            interests: Interests::default(),
            is_listed: true,
        });
        known.is_listed = true;
        let is_recreated = std::mem::replace(&mut known.identity, summary.identity) != summary.identity;
        // A write to a source that was not in the index yet has passed this workload by.
        let has_new_interests = !summary.interests.sources.is_subset(&known.interests.sources)
            || !summary.interests.patterns.is_subset(&known.interests.patterns);
        if known.interests != summary.interests {
            self.index.remove(&workload, &known.interests);
            self.index.add(&workload, &summary.interests);
            known.interests = summary.interests.clone();
        }
        let priority = if is_live && summary.has_record { Priority::Fresh } else { Priority::Background };
        let due = Instant::now() + if is_live { self.settle } else { Duration::ZERO };
        self.change(&workload, |plan| {
            if plan.see(&summary, is_recreated) {
                plan.ask(priority, due);
            } else if has_new_interests {
                plan.ask(Priority::Background, due);
            }
        });
    }

    fn unlist(&mut self, resource: &ApiResource) {
        let of_kind = self.workloads.iter_mut().filter(|(workload, _)| *workload.resource == *resource);
        of_kind.for_each(|(_, known)| known.is_listed = false);
    }

    fn forget_unlisted(&mut self, resource: &ApiResource) {
        let unlisted =
            self.workloads.iter().filter(|(workload, known)| !known.is_listed && *workload.resource == *resource);
        for workload in Vec::from_iter(unlisted.map(|(workload, _)| workload.clone())) {
            self.forget(&workload);
        }
    }

    fn forget(&mut self, workload: &Key) {
        if let Some(known) = self.workloads.remove(workload) {
            self.index.remove(workload, &known.interests);
            self.queue.set(workload, None);
            self.retrying -= usize::from(known.plan.is_retrying());
        }
    }

    /// Changes a workload's plan, and its place in the queue with it.
    fn change<T>(&mut self, workload: &Key, change: impl FnOnce(&mut Plan) -> T) -> Option<T> {
        let plan = &mut self.workloads.get_mut(workload)?.plan;
        self.retrying -= usize::from(plan.is_retrying());
        let result = change(plan);
        self.retrying += usize::from(plan.is_retrying());
        self.queue.set(workload, plan.place());
        Some(result)
    }
}
