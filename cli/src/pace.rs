//! Paced rollouts: a change goes to one workload, then to ever more, and halts at the first that fails.
//!
//! The policy keeps a paced workload's change waiting. `schedule` holds the rules for when to release it, and
//! the [`Pacer`] feeds them, runs their errands and reports halts.

mod calendar;
mod lease;
mod options;
mod reads;
mod runner;
mod schedule;

use std::{
    collections::{BTreeMap, VecDeque},
    time::{Duration, SystemTime},
};

use futures::{StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use kube::api::ObjectMeta;
use restamp_policy::{record::Verdict, source::SourceId};
use tokio::time::{Instant, sleep_until};
use tracing::warn;

pub use self::{
    calendar::{is_open, is_window_open},
    lease::{Leadership, Watchers},
    options::PaceOptions,
    schedule::{Halt, Written, halts},
};
use self::{
    lease::Election,
    runner::{Found, Runner},
    schedule::{Culprit, Errand, Key, Papers, Schedule, Time},
};
use crate::{
    connection::Connection,
    failure::Failure,
    rate::Rate,
    touch::{Effect, Touched, WorkloadId, record_of},
};

/// Applying the rules takes time in proportion to the workloads, so news is collected for this long.
const BATCH: Duration = Duration::from_millis(50);

/// A lower version is a late copy for this long, and after that a cluster that was restored from a backup.
const MAX_OVERTAKING: Duration = Duration::from_secs(60);

pub enum PaceNews {
    Released { workload: WorkloadId, touched: Box<Touched> },
    Halted { workload: WorkloadId, uid: Option<String>, sources: Vec<String>, message: String },
    Resumed { workload: WorkloadId, uid: Option<String>, sources: Vec<String>, message: String },
    Trouble(String),
}

/// The newest copy seen of a workload in the schedule. Watches and responses overtake each other.
struct Newest {
    version: Option<u64>,
    seen: Instant,
    uid: Option<String>,
}

type Returned = (Key, Errand, Result<Found, Failure>);

pub struct Pacer {
    schedule: Schedule,
    election: Election,
    runner: Runner,
    errands: FuturesUnordered<LocalBoxFuture<'static, Returned>>,
    newest: BTreeMap<WorkloadId, Newest>,
    /// The halts that have been reported, each with its workload's UID.
    announced: BTreeMap<Key, (Vec<String>, Option<String>)>,
    reports: VecDeque<PaceNews>,
    advanced: Instant,
    wake: Option<Instant>,
    is_ready: bool,
}

fn now() -> Time {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
}

impl Written {
    /// A write that a watch shows now.
    pub fn live(source: &ObjectMeta) -> Self {
        Self::live_at(source, now())
    }

    /// A deletion, or a write that a list has brought to light.
    pub fn unknown() -> Self {
        Self::unknown_at(now())
    }
}

impl Pacer {
    pub fn start(connection: &Connection, options: &PaceOptions, rate: Rate) -> Self {
        let namespace = options.lease_namespace.as_deref().unwrap_or(connection.client.default_namespace());
        let election = Election::start(connection, namespace, &options.lease_name);
        Self {
            schedule: Schedule::new(options.limits()),
            runner: Runner::new(connection.client.clone(), rate, election.leadership.clone()),
            election,
            errands: FuturesUnordered::new(),
            newest: BTreeMap::new(),
            announced: BTreeMap::new(),
            reports: VecDeque::new(),
            advanced: Instant::now(),
            wake: None,
            is_ready: false,
        }
    }

    pub fn leadership(&self) -> Leadership {
        self.election.leadership.clone()
    }

    pub fn halted_changes(&self) -> usize {
        self.schedule.overview().halted_changes
    }

    /// Whether a change is on its way, and not halted.
    pub fn is_travelling(&self) -> bool {
        self.schedule.overview().is_travelling
    }

    /// What a paced workload waits for, if not for its turn.
    pub fn reason(&self, workload: &WorkloadId) -> Option<&'static str> {
        if self.schedule.overview().behind_halts.contains(workload) {
            return Some("halted");
        }
        (!is_window_open(self.schedule.papers(workload)?.wait.as_ref()?)).then_some("window")
    }

    /// Takes a stored workload, from a watch or a response.
    pub fn see(&mut self, workload: &WorkloadId, metadata: &ObjectMeta) {
        self.take(workload, metadata);
    }

    pub fn forget(&mut self, workload: &WorkloadId) {
        self.newest.remove(workload);
        if self.schedule.forget(workload, now()) {
            self.hurry();
        }
    }

    /// Nothing is released until every kind has been listed once.
    pub fn set_ready(&mut self, is_ready: bool) {
        if is_ready && !self.is_ready {
            self.is_ready = true;
            self.schedule.listing_ended(now());
        }
    }

    /// Each of the `concerned` is owed a [`Pacer::checked`].
    pub fn source_written<'a>(
        &mut self,
        source: &SourceId,
        written: Written,
        concerned: impl IntoIterator<Item = &'a WorkloadId>,
    ) {
        self.schedule.source_written(source, written, concerned, now());
    }

    /// The policy has seen the workload since the last write to its sources.
    pub fn checked(&mut self, workload: &WorkloadId) {
        self.schedule.checked(workload, now());
    }

    /// Does the work, until there is something to report. Dropping the future loses nothing.
    pub async fn next(&mut self) -> PaceNews {
        loop {
            if self.wake.is_some_and(|wake| wake <= Instant::now()) {
                self.advance();
            }
            if let Some(report) = self.reports.pop_front() {
                return report;
            }
            tokio::select! {
                Some((workload, errand, result)) = self.errands.next() => self.finish(&workload, &errand, result),
                () = sleep_until(self.wake.unwrap_or_else(Instant::now)), if self.wake.is_some() => {}
                else => std::future::pending().await,
            }
        }
    }

    pub async fn stop(&mut self) {
        self.errands.clear();
        self.election.resign().await;
    }

    /// Tells whether the schedule now has this copy's record.
    fn take(&mut self, workload: &WorkloadId, metadata: &ObjectMeta) -> bool {
        let record = record_of(metadata).filter(|_| metadata.deletion_timestamp.is_none());
        let papers = record.as_ref().map(Papers::of);
        let version = metadata.resource_version.as_ref().and_then(|text| text.parse().ok());
        if self.newest.get(workload).is_some_and(|new| version < new.version && new.seen.elapsed() < MAX_OVERTAKING) {
            return papers.as_ref() == self.schedule.papers(workload);
        }
        let Some(papers) = papers else {
            self.forget(workload);
            return false;
        };
        if self.schedule.see(workload, papers, now()) {
            self.hurry();
        }
        match self.schedule.papers(workload) {
            Some(_) => self
                .newest
                .insert(workload.clone(), Newest { version, seen: Instant::now(), uid: metadata.uid.clone() }),
            None => self.newest.remove(workload),
        };
        true
    }

    fn hurry(&mut self) {
        self.wake = Some(self.advanced + BATCH);
    }

    fn advance(&mut self) {
        let (is_leading, now) = (self.election.leadership.is_held(), now());
        for (workload, errand) in self.schedule.advance(is_leading, now) {
            let runner = self.runner.clone();
            self.errands.push(Box::pin(async move {
                let result = runner.run(&workload, &errand).await;
                (workload, errand, result)
            }));
        }
        self.advanced = Instant::now();
        self.wake = self.schedule.overview().wake.map(|wake| self.advanced + wake.saturating_sub(now).max(BATCH));
        if is_leading {
            self.announce_halts();
        } else {
            self.announced.clear();
        }
        if let Some(failure) = self.election.leadership.failure().filter(|_| self.is_travelling()) {
            self.reports.push_back(PaceNews::Trouble(format!("paced changes wait, for want of the Lease: {failure}")));
        }
    }

    fn finish(&mut self, workload: &WorkloadId, errand: &Errand, result: Result<Found, Failure>) {
        // A response must not bring back a workload that was deleted meanwhile.
        let is_known = self.newest.contains_key(workload);
        let has_worked = result.as_ref().is_ok_and(Found::has_worked);
        match result {
            Ok(Found::Status(metadata, observation)) => {
                if is_known && self.take(workload, &metadata) {
                    self.schedule.observe(workload, observation);
                }
            }
            Ok(Found::Pods { token, is_exposed }) => self.schedule.pods_seen(workload, &token, is_exposed),
            Ok(Found::Touched(touched)) => {
                if is_known {
                    self.take(workload, &touched.metadata);
                }
                if touched.effect == Effect::Rollout {
                    self.reports.push_back(PaceNews::Released { workload: workload.clone(), touched });
                }
            }
            Ok(Found::Withdrawn) => {}
            Err(Failure::NotFound) => self.forget(workload),
            Err(failure) => self.reports.extend(runner::complaint(workload, errand, &failure).map(PaceNews::Trouble)),
        }
        self.schedule.finished(workload, errand.sort(), has_worked, now());
        self.hurry();
    }

    fn announce_halts(&mut self) {
        let culprits = &self.schedule.overview().culprits;
        for (workload, (sources, uid)) in self.announced.extract_if(.., |workload, _| !culprits.contains_key(workload))
        {
            let cause = match self.schedule.last_verdict(&workload) {
                Some(Verdict::Passed) => format!("{workload} is healthy"),
                Some(_) => "it has changed again".to_owned(),
                None => format!("{workload} is deleted or no longer paced"),
            };
            let message = format!("{} is no longer halted: {cause}", sources.join(", "));
            self.reports.push_back(PaceNews::Resumed { workload: WorkloadId::clone(&workload), uid, sources, message });
        }
        for (key, Culprit { sources, why }) in culprits {
            let (workload, sources) = (WorkloadId::clone(key), sources.clone());
            let uid = self.newest.get(&workload).and_then(|newest| newest.uid.clone());
            match (self.announced.insert(key.clone(), (sources.clone(), uid.clone())), why) {
                (Some(_), _) => {}
                (None, None) => warn!(%workload, sources = sources.join(","), "still halted"),
                (None, Some(why)) => {
                    let message = format!("{} is halted: {workload} failed with it: {why}", sources.join(", "));
                    self.reports.push_back(PaceNews::Halted { workload, uid, sources, message });
                }
            }
        }
    }
}
