//! The status of each workload that uses a source, as far as it concerns that source.

use std::{
    cell::RefCell,
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use anyhow::Result;
use restamp_policy::{evaluate::WhatIf, source::SourceId};

use crate::{
    cluster::{connection::ClusterOptions, rate::Rate},
    cmd::common::{
        answer::Format,
        selection::Selection,
        statuses::{PolicyClient, Row, Statuses, WorkloadOptions},
    },
    evaluate::{SettingsOptions, SourceRef},
    workload::{Stored, WorkloadId, status::Phase},
};

#[derive(clap::Args)]
pub(crate) struct RolloutOptions {
    /// The form of the output
    #[arg(short, long, value_enum, default_value = "table")]
    pub output: Format,
    #[command(flatten)]
    settings: SettingsOptions,
    #[command(flatten)]
    cluster: ClusterOptions,
}

impl RolloutOptions {
    /// A source that names its namespace is looked for there, unless `-n` or `-A` says otherwise.
    pub async fn connect(self, source: Option<&SourceId>) -> Result<Statuses> {
        let Self { output, settings, mut cluster } = self;
        cluster.default_to(source.and_then(SourceId::namespace));
        Statuses::new(WorkloadOptions { selection: Selection::default(), output, settings, cluster }).await
    }
}

/// The workloads that use one source.
pub(super) struct Users {
    pub source: SourceId,
    /// The tracked workloads, each with its own name for the source.
    pub tracked: BTreeMap<WorkloadId, SourceId>,
    /// The workloads that no change of the source restarts.
    pub untracked: Vec<WorkloadId>,
    /// A row stands until its workload is written, which saves a dry run and a list of pods.
    settled: RefCell<BTreeMap<WorkloadId, Row>>,
}

impl Users {
    pub fn new(source: SourceId) -> Self {
        Self { source, tracked: BTreeMap::new(), untracked: Vec::new(), settled: RefCell::default() }
    }

    /// The source's kind and name.
    pub fn name(&self) -> &str {
        self.source.without_namespace()
    }

    /// Makes the next read ask the policy about every user. Only that shows a new write of the source.
    pub fn forget(&mut self) {
        self.settled.get_mut().clear();
    }

    /// Gives `statuses` a row for each user among the workloads that it has listed. Writes nothing.
    pub async fn read(&mut self, statuses: &mut Statuses) {
        self.collect(statuses, &statuses.listed.clone()).await;
        statuses.add_pacing(Some(self.name())).await;
        statuses.find_outages();
    }

    /// The same among these workloads alone, with the schedule that `statuses` has for all.
    pub async fn read_among(&mut self, statuses: &mut Statuses, candidates: &[Arc<Stored>]) {
        self.collect(statuses, candidates).await;
        statuses.apply_schedule(Some(self.name()));
        statuses.find_outages();
    }

    async fn collect(&mut self, statuses: &mut Statuses, candidates: &[Arc<Stored>]) {
        let workloads = self.find_users(statuses, candidates);
        let row_of = async |policy: &PolicyClient, workload: &Arc<Stored>| {
            if let Some(row) = self
                .settled
                .borrow()
                .get(&workload.id)
                .filter(|row| row.workload.resource_version() == workload.resource_version())
            {
                return Ok(row.clone());
            }
            let mut row = policy.ask(workload).await?;
            narrow(&mut row, &self.tracked[&workload.id], policy).await;
            if (row.phase == Phase::Current || row.waits_for.is_some()) && !row.workload.has_pending_restart() {
                self.settled.borrow_mut().insert(workload.id.clone(), row.clone());
            }
            Ok(row)
        };
        statuses.collect(&workloads, Rate::UNLIMITED, row_of).await;
        let untracked = statuses.rows.extract_if(.., |row| row.phase == Phase::Untracked);
        self.untracked.extend(untracked.map(|row| row.workload.id.clone()));

        let mut homes =
            self.source.namespace().into_iter().chain(statuses.connection.namespaces.iter().map(String::as_str));
        if !statuses.connection.namespaces.is_empty() && homes.any(|home| statuses.evaluator.is_shared(home)) {
            statuses.remarks.add_note(format!(
                "not checked: workloads in other namespaces, which may name {}; add -A",
                self.source
            ));
        }
    }

    /// Fails where a mistyped name or namespace would otherwise pass for a change that has arrived.
    pub fn require_some(&self, statuses: &mut Statuses) {
        if statuses.rows.is_empty() && statuses.remarks.errors.is_empty() {
            let scope = statuses.connection.scope_name();
            statuses
                .remarks
                .errors
                .insert(format!("no tracked workload in {scope} uses {}; check the name and -n", self.source));
        }
    }

    fn find_users(&mut self, statuses: &Statuses, candidates: &[Arc<Stored>]) -> Vec<Arc<Stored>> {
        (self.tracked, self.untracked) = Default::default();
        for workload in candidates.iter().filter(|workload| !workload.is_job()) {
            let (namespace, is_everywhere) = (&workload.id.namespace, statuses.connection.namespaces.is_empty());
            let Some(own_name) = SourceRef::of(&self.source, namespace).seen_from(namespace) else { continue };
            // Without a namespace of its own, it is the source of that name in each namespace.
            let is_meant = |source: &&SourceId| {
                **source == own_name || (is_everywhere && source.without_namespace() == self.source.as_str())
            };
            if let Some(source) = workload.live_record().and_then(|record| record.tracked_sources().find(is_meant)) {
                self.tracked.insert(workload.id.clone(), source.clone());
                continue;
            }
            let evaluation =
                statuses.evaluator.without_reads(workload, &[WhatIf { source: own_name.clone(), keys: None }]);
            match evaluation.iter().flat_map(|evaluation| &evaluation.sources).find(|it| it.source == own_name) {
                Some(source) if source.tracked => _ = self.tracked.insert(workload.id.clone(), own_name),
                Some(source) if source.used && !workload.id.is("batch", "CronJob") => {
                    self.untracked.push(workload.id.clone())
                }
                _ => {}
            }
        }
        candidates.iter().filter(|workload| self.tracked.contains_key(&workload.id)).cloned().collect()
    }
}

/// For each source's kind and name, the listed workloads that may use it.
pub(super) fn candidates(statuses: &Statuses) -> BTreeMap<String, Vec<Arc<Stored>>> {
    let rows = BTreeMap::from_iter(statuses.rows.iter().map(|row| (&row.workload.id, row)));
    let mut candidates: BTreeMap<String, Vec<Arc<Stored>>> = BTreeMap::new();
    for workload in &statuses.listed {
        let used = statuses.evaluator.without_reads(workload, &[]).into_iter().flat_map(|it| it.sources);
        let changed = rows.get(&workload.id).into_iter().flat_map(|row| &row.sources).filter_map(|it| it.parse().ok());
        let sources = used.map(|it| it.source).chain(changed).chain(workload.changes().tracked_sources().cloned());
        for name in BTreeSet::from_iter(sources.map(|source| source.without_namespace().to_owned())) {
            candidates.entry(name).or_default().push(workload.clone());
        }
    }
    candidates
}

/// Turns the policy's answer about all sources into the status for one.
async fn narrow(row: &mut Row, source: &SourceId, policy: &PolicyClient) {
    let workload = row.workload.clone();
    let record = workload.changes();
    let is_restarting = record.pending_restart.as_ref().is_some_and(|restart| restart.sources.contains(source));
    let is_waiting = record.waiting_sources().any(|it| it == source);
    // A long list ends in `+N`, and an empty one stands for any source.
    let is_named = row.sources.is_empty() || row.sources.iter().any(|it| it == source.as_str() || it.starts_with('+'));
    match row.phase {
        Phase::Untracked | Phase::Unanswered => {}
        Phase::Stale | Phase::Unreadable | Phase::Unchecked if is_named => {}
        _ if is_waiting || is_restarting => {
            (row.phase, row.waits_for) = (Phase::Waiting, Some(workload.waits_for()));
            row.check_pods(Some(source), policy).await;
        }
        Phase::Waiting if is_named => row.check_pods(Some(source), policy).await,
        _ => {
            row.set(Phase::Current, None);
            row.check_pods(Some(source), policy).await;
            row.warnings.clear();
        }
    }
    row.sources = vec![source.to_string()];
}
