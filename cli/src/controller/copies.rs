//! Which copies to make, and where to look for unused ones: the cluster is to have those that pins name, and no others.
//!
//! Many workloads share a copy, so this works by copy and by namespace, beside the queue of workloads.
//! A copy that a template or a record names and that does not exist is *made*. The rest takes lists of pods and
//! revisions, and is left to *sweeps* of the namespace: one collects unused copies, and one rescues the pods
//! that wait for a lost copy.

mod named;
mod sweeps;

use std::{
    collections::{BTreeMap, HashMap, HashSet},
    time::Duration,
};

use restamp_policy::{
    copy::copy_of,
    pins::Pins,
    source::{Origin, SourceId},
};
use tokio::{sync::watch, time::Instant};

pub(super) use self::{
    named::placed,
    sweeps::{Collected, Purpose},
};
use self::{
    named::{Named, NamedBy},
    sweeps::Sweeps,
};
use super::{
    informer::{InformerEvent, SourceScope},
    retry::{MAX_DELAY, Retry},
};
use crate::{
    cluster::{clock, lease::Refusals},
    report::log,
    workload::{Key, copies::CopyError},
};

const MAX_MAKING: usize = 8;

/// A restore brings copies before the workloads that name them.
const RESTORE_GRACE: Duration = Duration::from_secs(3600);

pub(super) enum Job {
    /// A source with its namespace, and a version.
    Make(SourceId, String),
    Sweep(String, Purpose),
}

/// A copy that is needed, and that the informer has not shown yet.
struct Missing {
    source: SourceId,
    version: String,
    /// `None` if only a write of the source is worth another try.
    due: Option<Instant>,
    is_being_made: bool,
    retry: Retry,
    /// Why the last request for it failed.
    refusal: Option<String>,
    /// At the end of the last job. While the Lease shows a refusal, no further pod comes to wait for the copy.
    was_refused: bool,
}

/// Each source and copy in here has its namespace.
pub(super) struct Copies {
    kinds: Vec<Origin>,
    listed: Vec<SourceScope>,
    /// For one that no watcher made here, with the end of its grace.
    existing: HashMap<SourceId, Option<Instant>>,
    named: Named,
    missing: BTreeMap<SourceId, Missing>,
    pub sweeps: Sweeps,
    making: usize,
    /// The Lease tells the policy, so that no pod waits for a refused copy, and `restamp status`.
    refused: watch::Sender<Refusals>,
}

impl Copies {
    pub fn new(kinds: &[Origin], refused: watch::Sender<Refusals>) -> Self {
        Self {
            kinds: kinds.to_vec(),
            listed: Vec::new(),
            existing: HashMap::new(),
            named: Named::default(),
            missing: BTreeMap::new(),
            sweeps: Sweeps::default(),
            making: 0,
            refused,
        }
    }

    pub fn take_in(&mut self, event: &InformerEvent) {
        match event {
            _ if self.kinds.is_empty() => {}
            InformerEvent::CopyWritten { copy, .. } | InformerEvent::CopyDeleted(copy)
                if !self.kinds.contains(&copy.origin()) => {}
            InformerEvent::CopyWritten { copy, restored_at } => {
                self.existing.insert(copy.clone(), restored_at.map(|time| clock::end_of(RESTORE_GRACE, time)));
                self.forget(copy);
                self.sweeps.ask(namespace_of(copy), Purpose::Collect);
            }
            InformerEvent::CopyDeleted(copy) => self.copy_deleted(copy),
            InformerEvent::SourceWritten { source, .. } => {
                let its_own = self.missing.values_mut().filter(|missing| missing.source == *source);
                its_own.for_each(|missing| missing.due = Some(Instant::now()));
            }
            InformerEvent::Listed { sources, .. } => self.listed.extend(sources.clone()),
            InformerEvent::WorkloadWritten { .. }
            | InformerEvent::WorkloadDeleted { .. }
            | InformerEvent::Failed(..) => {}
        }
    }

    /// The next job that is due, or else when one will be. `may_collect` tells whether every workload of a
    /// namespace is known.
    pub fn start(&mut self, may_collect: impl Fn(&str) -> bool) -> Result<Job, Option<Instant>> {
        let now = Instant::now();
        while let Some((due, copy)) = self.next_missing().filter(|(due, _)| *due <= now) {
            let is_retry = self.missing.get(&copy).is_some_and(|missing| missing.retry.failures > 0);
            if is_retry && self.named.by(&copy).is_none() {
                self.forget(&copy);
                continue;
            }
            let missing = self.missing.get_mut(&copy).ok_or(Some(due))?;
            (missing.due, missing.is_being_made) = (None, true);
            self.making += 1;
            return Ok(Job::Make(missing.source.clone(), missing.version.clone()));
        }
        let next_make = self.next_missing().map(|(due, _)| due);
        match self.sweeps.start(may_collect) {
            Ok((namespace, purpose)) => Ok(Job::Sweep(namespace, purpose)),
            Err(next_sweep) => Err(next_sweep.into_iter().chain(next_make).min()),
        }
    }

    fn next_missing(&self) -> Option<(Instant, SourceId)> {
        // Each event asks this, so a burst of missing copies is scanned only when a job can start.
        if self.making >= MAX_MAKING {
            return None;
        }
        let is_known = |copy: &SourceId| {
            !self.kinds.contains(&copy.origin())
                || self.listed.iter().any(|it| it.covers(copy.origin(), namespace_of(copy)))
        };
        let waiting = self
            .missing
            .iter()
            .filter(|(copy, missing)| missing.due.is_some() && !missing.is_being_made && is_known(copy));
        waiting.filter_map(|(copy, missing)| Some((missing.due?, copy))).min().map(|(due, copy)| (due, copy.clone()))
    }

    /// Takes the pins of a workload's template, as text, and those that its record keeps to return to.
    pub fn workload_written(&mut self, key: &Key, template: Option<&str>, kept: &[Pins]) {
        if self.kinds.is_empty() {
            return;
        }
        let Some(before) = self.named.set(key, template, kept) else { return };
        for (source, version) in self.named.of(key) {
            if let Some(missing) = self.need(source, version) {
                missing.due.get_or_insert_with(Instant::now);
            }
        }
        for copy in before.iter().filter_map(|(source, version)| copy_of(source, version)) {
            if self.missing.contains_key(&copy) && self.named.by(&copy).is_none() {
                self.forget(&copy);
            }
        }
        self.sweeps.ask(&key.namespace, Purpose::Collect);
    }

    pub fn workload_deleted(&mut self, key: &Key) {
        self.workload_written(key, None, &[]);
    }

    /// The copy may still be needed: a revert may have named it just as it was collected, or a person deleted it.
    fn copy_deleted(&mut self, copy: &SourceId) {
        self.existing.remove(copy);
        if let Some((source, version)) = self.named.origin_of(copy) {
            self.need(source, version);
        }
        self.sweeps.ask(namespace_of(copy), Purpose::Rescue);
    }

    /// `None` if the copy exists.
    fn need(&mut self, source: SourceId, version: String) -> Option<&mut Missing> {
        let copy = copy_of(&source, &version).filter(|copy| !self.exists(copy))?;
        let (due, retry) = (Some(Instant::now()), Retry::default());
        let missing = Missing { source, version, due, is_being_made: false, retry, refusal: None, was_refused: false };
        Some(self.missing.entry(copy).or_insert(missing))
    }

    fn forget(&mut self, copy: &SourceId) {
        if self.missing.remove(copy).is_some_and(|missing| missing.refusal.is_some()) {
            self.publish_refusals();
        }
    }

    /// Even a copy that was made stays missing until the informer shows it, since it may be deleted before that.
    pub fn finish_making(&mut self, source: &SourceId, version: &str, result: &Result<(), CopyError>) {
        // No pod waits for a version that only a record keeps, and that may have been lost long ago.
        let gives_up = *result == Err(CopyError::Lost) && self.is_only_kept(source, version);
        let Some(missing) = self.need(source.clone(), version.to_owned()) else { return };
        let refusal = if let Err(CopyError::Request(error)) = result { Some(error.to_string()) } else { None };
        if !gives_up {
            missing.due = Some(missing.retry.back_off(MAX_DELAY));
        }
        if missing.refusal != refusal {
            missing.refusal = refusal;
            self.publish_refusals();
        }
        if !gives_up && let Err(error) = result {
            log::warn_once(&format!(
                "cannot copy version {version} of {source}, so new pods get the live source: {error}"
            ));
        }
    }

    /// For a [`Job::Make`].
    pub fn finish_job(&mut self, source: &SourceId, version: &str, is_made: bool) {
        self.making -= 1;
        let mut is_refused_again = false;
        if let Some(missing) = copy_of(source, version).and_then(|copy| self.missing.get_mut(&copy)) {
            missing.is_being_made = false;
            let is_refused = missing.refusal.is_some();
            is_refused_again = std::mem::replace(&mut missing.was_refused, is_refused) && is_refused;
        }
        if !is_made && !is_refused_again && !self.is_only_kept(source, version) {
            self.sweeps.ask(namespace_of(source), Purpose::Rescue);
        }
    }

    fn is_only_kept(&self, source: &SourceId, version: &str) -> bool {
        copy_of(source, version).is_some_and(|copy| self.named.by(&copy) == Some(NamedBy::Record))
    }

    fn publish_refusals(&self) {
        let refusals =
            self.missing.values().filter_map(|missing| Some((missing.source.clone(), missing.refusal.clone()?)));
        self.refused.send_replace(refusals.collect());
    }

    pub fn exists(&self, copy: &SourceId) -> bool {
        self.existing.contains_key(copy)
    }

    /// The copies of a namespace that no workload has in its template or its record.
    pub fn unnamed_in(&self, namespace: &str) -> HashSet<SourceId> {
        let is_unnamed = |copy: &&SourceId| namespace_of(copy) == namespace && self.named.by(copy).is_none();
        self.existing.keys().filter(is_unnamed).cloned().collect()
    }

    /// Whether the copy's workload may be yet to be restored.
    pub fn is_in_grace(&self, copy: &SourceId) -> bool {
        self.existing.get(copy).copied().flatten().is_some_and(|end| Instant::now() < end)
    }
}

fn namespace_of(source: &SourceId) -> &str {
    source.namespace().unwrap_or_default()
}
