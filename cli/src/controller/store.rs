//! The store: one entry for each workload, kept in step with the work queue and the metrics.
//!
//! It does no I/O. What must outlive the process is in the workloads' records, and all that is here
//! can be lost at any moment, at the price of some requests and a longer bake.

mod cached;
mod check;
mod cooldown;
mod entry;
mod index;
mod lost_record;
mod resync;

use std::{collections::BTreeMap, time::Duration};

use restamp_policy::source::SourceId;
use tokio::time::Instant;

pub(crate) use self::check::MAX_SETTLE;
use self::{cached::Cached, index::Index};
pub(super) use self::{cached::Interests, entry::Entry};
use super::{
    Options,
    informer::{SourceScope, Written},
    queue::{Lane, Queue},
    reconcile::{self, Task},
};
use crate::{
    report::Reporter,
    workload::{Key, WorkloadObject, changes::bare_name},
};

/// How long after its deletion a workload of the same name may take up the pods that it orphaned.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(600);

/// How long paced changes wait for that workload.
const SUCCESSOR_GRACE: Duration = Duration::from_secs(30);

/// What this replica may do.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Role {
    /// It holds the Lease, and does everything.
    Leader,
    /// Another replica holds the Lease. This one checks workloads, and leaves the rest to that one.
    Follower,
    /// No replica for these namespaces is known to hold the Lease. This one does all but pacing.
    Alone,
    DryRun,
}

pub(super) struct Store<'a> {
    options: &'a Options,
    pub reporter: &'a Reporter,
    entries: BTreeMap<Key, Box<Entry>>,
    index: Index,
    queue: Queue,
    pub role: Role,
    /// The records of deleted workloads whose pods may still run.
    orphaned: BTreeMap<Key, (Instant, Box<lost_record::LostRecord>)>,
    /// How many touches the policy has answered, and how many checks were sent.
    pub answers: u64,
    checks: u64,
    /// The next answer shows that the policy is up, and under which settings.
    is_probing: bool,
    /// How many entries have a check to come, and how many are retrying one.
    pending: usize,
    retrying: usize,
    /// Something has changed that the planner reads.
    pub needs_plan: bool,
}

impl<'a> Store<'a> {
    pub fn new(options: &'a Options, reporter: &'a Reporter) -> Self {
        Self {
            options,
            reporter,
            entries: BTreeMap::new(),
            index: Index::default(),
            queue: Queue::new(options.rate),
            role: if options.dry_run { Role::DryRun } else { Role::Alone },
            orphaned: BTreeMap::new(),
            answers: 0,
            checks: 0,
            is_probing: false,
            pending: 0,
            retrying: 0,
            needs_plan: false,
        }
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry> {
        self.entries.values().map(Box::as_ref)
    }

    pub fn entry(&self, key: &Key) -> Option<&Entry> {
        self.entries.get(key).map(Box::as_ref)
    }

    /// A workload whose record may be about to come back, with a release or a halt that others must wait for.
    pub fn awaited_record(&self) -> Option<&Key> {
        let lost = self.entries().filter(|entry| entry.lost_record.is_some() && !entry.check.retry.is_isolated);
        let orphaned = self.orphaned.iter().filter(|(_, (deleted, _))| deleted.elapsed() < SUCCESSOR_GRACE);
        lost.map(|entry| &entry.key).chain(orphaned.map(|(key, _)| key)).next()
    }

    /// The one way to change an entry. Its place in the queue and its series follow.
    pub fn update<T>(&mut self, key: &Key, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        let entry = self.entries.get_mut(key)?;
        self.pending -= usize::from(entry.is_pending());
        self.retrying -= usize::from(entry.is_retrying());
        self.needs_plan |= entry.rollout.is_some();
        let result = change(entry);
        self.pending += usize::from(entry.is_pending());
        self.retrying += usize::from(entry.is_retrying());
        self.needs_plan |= entry.rollout.is_some();

        let schedule = reconcile::schedule(entry, self.role);
        self.queue.reschedule(key, std::mem::replace(&mut entry.schedule, schedule), schedule);
        let status = entry.status(self.role);
        if std::mem::replace(&mut entry.shown, status) != status {
            self.reporter.metrics.waiting.set(key, status);
        }
        entry.events.drain(..).for_each(|event| self.reporter.report(event));
        Some(result)
    }

    pub fn set_role(&mut self, role: Role) {
        if std::mem::replace(&mut self.role, role) != role {
            self.reporter.is_follower.set(role == Role::Follower);
            self.needs_plan = true;
            self.update_each(|_| true, Entry::change_role);
        }
    }

    /// The next workload to reconcile. Each task must end with [`Store::finish`].
    pub fn start(&mut self) -> Option<Task> {
        let ((lane, key), role) = (self.queue.start()?, self.role);
        self.checks += 1;
        let turn = self.checks;
        self.update(&key, |entry| {
            let action = reconcile::action(entry, role, lane);
            entry.start(action, turn);
            Task { key: key.clone(), uid: entry.workload.uid.clone(), lane, action }
        })
    }

    pub fn finish(&mut self, task: &Task) {
        self.queue.finish(task.lane);
        self.update_for(task, Entry::finish);
    }

    /// Changes the task's entry, unless its workload has been deleted since.
    pub fn update_for<T>(&mut self, task: &Task, change: impl FnOnce(&mut Entry) -> T) -> Option<T> {
        self.update(&task.key, |entry| (entry.workload.uid == task.uid).then(|| change(entry)))?
    }

    pub fn next_due(&self) -> Option<Instant> {
        self.queue.next_due()
    }

    /// Whether a check is in flight, or will be once its sources have settled.
    pub fn has_checks_due(&self) -> bool {
        let by = Instant::now() + self.options.settle;
        self.queue.has_work(Lane::Fresh, by) || self.queue.has_work(Lane::Background, by)
    }

    pub fn show_counts(&self) {
        let metrics = &self.reporter.metrics;
        metrics.workloads.set(self.entries.len() as u64);
        metrics.pending.set(self.pending as u64);
        metrics.retrying.set(self.retrying as u64);
    }

    pub fn source_written(&mut self, source: &SourceId, exists: bool, written: Written) {
        let settle = self.options.settle;
        for key in self.index.concerned_by(source) {
            self.update(&key, |entry| entry.source_written(source, exists, written, settle));
        }
    }

    /// A first list cannot show what was written between a workload's first check and it.
    pub fn sources_listed(&mut self, scope: &SourceScope) {
        self.check_each(|entry| entry.places().any(|(origin, namespace)| scope.covers(origin, namespace)));
    }

    /// Takes a workload from a list or a watch.
    pub fn workload_written(&mut self, key: &Key, object: &WorkloadObject, is_first_list: bool) {
        let is_known = |entry: &Entry| entry.workload.uid.as_deref() == object.metadata.uid.as_deref();
        if !self.entries.get(key).is_some_and(|entry| is_known(entry)) {
            self.workload_deleted(key, false);
            let lost_record = self.orphaned.remove(key).filter(|(deleted, _)| deleted.elapsed() < ORPHAN_TIMEOUT);
            let entry = Entry::new(key.clone(), is_first_list, lost_record.map(|(_, record)| record));
            self.entries.insert(key.clone(), Box::new(entry));
        }
        self.observe(key, object, if is_first_list { Duration::ZERO } else { self.options.settle });
    }

    /// Takes a workload from a response, which must not bring back one that was deleted meanwhile.
    pub fn workload_read(&mut self, task: &Task, object: &WorkloadObject) {
        if self
            .entries
            .get(&task.key)
            .is_some_and(|entry| entry.workload.uid.as_deref() == object.metadata.uid.as_deref())
        {
            self.observe(&task.key, object, self.options.settle);
        }
    }

    pub fn workload_deleted(&mut self, key: &Key, orphans_pods: bool) {
        let Some(entry) = self.entries.remove(key) else { return };
        self.index.remove(key, &entry.interests);
        self.queue.reschedule(key, entry.schedule, Default::default());
        self.pending -= usize::from(entry.is_pending());
        self.retrying -= usize::from(entry.is_retrying());
        self.needs_plan |= entry.rollout.is_some();
        self.reporter.metrics.waiting.set(key, None);
        if let Some(record) = entry.record_for_successor(orphans_pods) {
            self.orphaned.retain(|_, (deleted, _)| deleted.elapsed() < ORPHAN_TIMEOUT);
            self.orphaned.insert(key.clone(), (Instant::now(), record));
        }
    }

    /// Indexes the workload under these sources. A write to one that was not in the index has passed it by.
    pub fn follow(&mut self, key: &Key, interests: Interests, delay: Duration) {
        let Some(entry) = self.entries.get_mut(key).filter(|entry| entry.interests != interests) else { return };
        let has_grown = !interests.is_subset(&entry.interests);
        self.index.remove(key, &entry.interests);
        self.index.add(key, &interests);
        self.update(key, |entry| {
            entry.check.found_on_record(&interests);
            entry.interests = interests;
            if has_grown {
                entry.check.ask(Lane::Background, Instant::now() + delay);
            }
        });
    }

    /// `delay` is how long a check waits if someone else has written the workload.
    fn observe(&mut self, key: &Key, object: &WorkloadObject, delay: Duration) {
        let (role, limits) = (self.role, self.options.limits);
        let mut unseen_writes = Vec::new();
        let observed = self.update(key, |entry| {
            let (cached, interests) = Cached::of(key, object, &entry.workload)?;
            unseen_writes = entry.unseen_writes(&cached);
            entry.observe(cached, role, delay, &limits);
            // Writes to the sources of a lost record still count.
            interests.filter(|_| entry.lost_record.is_none() || entry.workload.record.text.is_some())
        });
        if let Some(interests) = observed.flatten() {
            self.follow(key, interests, delay);
        }
        unseen_writes.iter().for_each(|source| self.check_other_users(key, source));
    }

    /// The watch of a source may be silent, and one of its other users may have a lower order.
    fn check_other_users(&mut self, key: &Key, source: &SourceId) {
        let uses_it = |entry: &Entry| entry.interests.sources.iter().any(|it| bare_name(it) == bare_name(source));
        let at = Instant::now() + self.options.settle;
        self.update_each(|entry| entry.key != *key && uses_it(entry), |entry| entry.check.write_suspected(source, at));
    }

    fn update_each(&mut self, is_chosen: impl Fn(&Entry) -> bool, change: impl Fn(&mut Entry)) {
        let keys = Vec::from_iter(self.entries().filter(|entry| is_chosen(entry)).map(|entry| entry.key.clone()));
        for key in keys {
            self.update(&key, &change);
        }
    }

    fn check_each(&mut self, is_chosen: impl Fn(&Entry) -> bool) {
        self.update_each(is_chosen, |entry| entry.check.ask(Lane::Background, Instant::now()));
    }
}
