//! The store: what is known of each workload, and which have changed since someone last asked.
//!
//! It does no I/O. What must outlive the process is in the workloads' records, and all that is here
//! can be lost at any moment, at the price of some requests and a longer bake.

mod cached;
mod check;
mod cooldown;
pub mod dry_run;
mod index;
mod lost_record;
mod outcome;
mod stray_pods;
mod watched;

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use restamp_policy::source::SourceId;
use tokio::time::Instant;

pub(crate) use self::check::MAX_SETTLE;
pub(super) use self::{
    cached::{Cached, Interests},
    check::Urgency,
    outcome::TouchOutcome,
    watched::Watched,
};
use self::{index::Index, lost_record::Recovery};
use super::{
    informer::{SourceScope, Written},
    options::{Options, Role},
};
use crate::workload::{Key, WorkloadObject};

/// How long after its deletion a workload of the same name may take up the pods that it orphaned.
const ORPHAN_TIMEOUT: Duration = Duration::from_secs(600);

/// How long paced changes wait for that successor.
const SUCCESSOR_GRACE: Duration = Duration::from_secs(30);

pub(super) struct Store {
    options: Options,
    pub role: Role,
    workloads: BTreeMap<Key, Box<Watched>>,
    changed: BTreeSet<Key>,
    index: Index,
    /// The records of deleted workloads whose pods may still run.
    orphaned: BTreeMap<Key, (Instant, Recovery)>,
    /// How many checks were started.
    checks: u64,
    /// How many workloads have a check to come, and how many are retrying one.
    pub pending: usize,
    pub retrying: usize,
}

impl Store {
    pub fn new(options: &Options) -> Self {
        let role = if options.dry_run { Role::DryRun } else { Role::Alone };
        let (workloads, changed, index, orphaned, checks, pending, retrying) = Default::default();
        Self { options: options.clone(), role, workloads, changed, index, orphaned, checks, pending, retrying }
    }

    pub fn len(&self) -> usize {
        self.workloads.len()
    }

    pub fn all(&self) -> impl Iterator<Item = &Watched> {
        self.workloads.values().map(Box::as_ref)
    }

    pub fn get(&self, key: &Key) -> Option<&Watched> {
        self.workloads.get(key).map(Box::as_ref)
    }

    /// Whether it knows this very workload, and not just an earlier one of its name.
    pub fn has(&self, key: &Key, object: &WorkloadObject) -> bool {
        self.get(key).is_some_and(|watched| watched.workload.uid.as_deref() == object.metadata.uid.as_deref())
    }

    /// The workloads that were added, updated or deleted since the last call.
    pub fn take_changed(&mut self) -> BTreeSet<Key> {
        std::mem::take(&mut self.changed)
    }

    /// A workload whose record may be about to come back, with a release or a halt that others must wait for.
    pub fn awaited_record(&self) -> Option<&Key> {
        let lost = self.all().filter(|watched| watched.recovery.is_lost() && !watched.check.retry.is_isolated);
        let orphaned = self.orphaned.iter().filter(|(_, (deleted, _))| deleted.elapsed() < SUCCESSOR_GRACE);
        lost.map(|watched| &watched.key).chain(orphaned.map(|(key, _)| key)).next()
    }

    /// The one way to change what is known of a workload.
    pub fn update<T>(&mut self, key: &Key, update: impl FnOnce(&mut Watched) -> T) -> Option<T> {
        let watched = self.workloads.get_mut(key)?;
        self.pending -= usize::from(watched.is_pending());
        self.retrying -= usize::from(watched.is_retrying());
        let result = update(watched);
        self.pending += usize::from(watched.is_pending());
        self.retrying += usize::from(watched.is_retrying());
        self.changed.insert(key.clone());
        Some(result)
    }

    pub fn update_each(&mut self, is_chosen: impl Fn(&Watched) -> bool, update: impl Fn(&mut Watched)) {
        for key in Vec::from_iter(self.all().filter(|watched| is_chosen(watched)).map(|watched| watched.key.clone())) {
            self.update(&key, &update);
        }
    }

    pub fn check_each(&mut self, is_chosen: impl Fn(&Watched) -> bool) {
        self.update_each(is_chosen, |watched| watched.check.ask_in_background());
    }

    pub fn start_check(&mut self, key: &Key) {
        self.checks += 1;
        let turn = self.checks;
        self.update(key, |Watched { workload, check, cooldown, .. }| {
            check.start(turn);
            cooldown.is_roll_due &= !cooldown.allows_rollout(workload.pause_period);
        });
    }

    /// The role bears on every workload.
    pub fn set_role(&mut self, role: Role) {
        self.role = role;
        self.changed.extend(self.workloads.keys().cloned());
    }

    pub fn source_written(&mut self, source: &SourceId, exists: bool, written: Written) {
        let settle = self.options.settle;
        for key in self.index.concerned_by(source) {
            self.update(&key, |watched| watched.source_written(source, exists, written, settle));
        }
    }

    /// A first list of sources cannot show what was written since a workload's first check.
    pub fn sources_listed(&mut self, scope: &SourceScope) {
        self.check_each(|watched| watched.places().any(|(origin, namespace)| scope.covers(origin, namespace)));
    }

    /// If the record shows a new rollout, gives the workload as it was before.
    pub fn workload_written(&mut self, key: &Key, object: &WorkloadObject, is_first_list: bool) -> Option<Cached> {
        let watched = self.workloads.entry(key.clone()).or_insert_with(|| {
            let orphaned = self.orphaned.remove(key).filter(|(deleted, _)| deleted.elapsed() < ORPHAN_TIMEOUT);
            Box::new(Watched::new(key.clone(), is_first_list, orphaned.unzip().1.unwrap_or_default()))
        });
        let (cached, interests) = Cached::of(key, object, &watched.workload)?;
        let unseen_writes = watched.unseen_writes(&cached);
        // How long a check waits if someone else has written the workload.
        let delay = if is_first_list { Duration::ZERO } else { self.options.settle };
        let (role, deadline) = (self.role, self.options.limits.deadline);
        let before_rollout = self.update(key, |watched| watched.observe(cached, role, delay, deadline))?;

        // Writes to the sources of a lost record still count.
        let lacks_record = object.record_text().is_none() && self.get(key)?.recovery.is_lost();
        if let Some(interests) = interests.filter(|_| !lacks_record) {
            self.follow(key, interests, delay);
        }
        unseen_writes.iter().for_each(|source| self.check_other_users(key, source));
        before_rollout
    }

    pub fn workload_deleted(&mut self, key: &Key, orphans_pods: bool) {
        let Some(watched) = self.workloads.remove(key) else { return };
        self.index.remove(key, &watched.interests);
        self.pending -= usize::from(watched.is_pending());
        self.retrying -= usize::from(watched.is_retrying());
        self.changed.insert(key.clone());
        // A new workload of this name may take up the pods as they are.
        if watched.workload.health.is_on_delete && (orphans_pods || watched.restart.is_some()) {
            let recovery = watched.recovery.for_successor(&watched.workload);
            self.orphaned.retain(|_, (deleted, _)| deleted.elapsed() < ORPHAN_TIMEOUT);
            self.orphaned.extend(recovery.map(|recovery| (key.clone(), (Instant::now(), recovery))));
        }
    }

    /// Indexes the workload under these sources. A source that is new to it may have been written unseen.
    pub fn follow(&mut self, key: &Key, interests: Interests, delay: Duration) {
        let Some(watched) = self.workloads.get(key).filter(|watched| watched.interests != interests) else { return };
        let has_grown = !interests.is_subset(&watched.interests);
        self.index.remove(key, &watched.interests);
        self.index.add(key, &interests);
        self.update(key, |watched| {
            watched.check.found_on_record(&interests);
            watched.interests = interests;
            if has_grown {
                watched.check.ask(Urgency::Background, Instant::now() + delay);
            }
        });
    }

    /// The watch of a source may be silent, and one of the source's other users may have a lower order.
    fn check_other_users(&mut self, key: &Key, source: &SourceId) {
        let uses_it = |other: &Watched| {
            other.interests.sources.iter().any(|it| it.without_namespace() == source.without_namespace())
        };
        let at = Instant::now() + self.options.settle;
        self.update_each(|other| other.key != *key && uses_it(other), |other| other.check.write_suspected(source, at));
    }
}
