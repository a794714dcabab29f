//! Evaluates the checks for each workload that is judged or observed.
//!
//! A series is *new* if the same query did not return it at the time when the workload took the change. Prometheus is
//! asked about that time, so a watcher need not have run then. Workloads with the same query share its answers.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use restamp_policy::record::Verdict;
use tokio::time::Instant;

use super::neighbours::Neighbours;
use crate::{
    checks::{Check, Checks, PodNames, Series},
    cluster::error::RequestError,
    controller::{options::Limits, reads::Reads},
    report::{log, outcomes::Outcomes},
    workload::Key,
};

/// Between two evaluations of a trial, and of a workload that has passed and has no new series.
const PERIOD: Duration = Duration::from_secs(10);
const OBSERVATION_PERIOD: Duration = Duration::from_secs(30);

/// What a trial needs of the checks now.
#[derive(Clone, Copy)]
pub struct Demand {
    pub is_observation: bool,
    /// Its verdict waits for an evaluation from this time or later.
    pub verdict_at: Option<Instant>,
}

/// What the checks have shown for one trial.
pub struct Findings {
    /// The time that tells what is new, in Unix seconds.
    before: u64,
    started: Instant,
    checks: Vec<Finding>,
    /// When a new series was last returned.
    last_trouble: Option<Instant>,
    pub neighbours: Neighbours,
}

#[derive(Default)]
struct Finding {
    /// The ids of the series that are not new.
    earlier: Option<BTreeSet<String>>,
    /// By their ids.
    new: BTreeMap<String, NewSeries>,
    evaluated: Option<Instant>,
    /// Since when Prometheus has not answered, and why.
    unanswered: Option<(Instant, String)>,
}

pub struct NewSeries {
    since: Instant,
    /// Which check returns what.
    pub cause: String,
    /// It names no pod, so any workload of the namespace may be behind it.
    pub is_shared: bool,
}

impl Findings {
    pub fn since(before: u64) -> Self {
        Self {
            before,
            started: Instant::now(),
            checks: Vec::new(),
            last_trouble: None,
            neighbours: Neighbours::default(),
        }
    }

    /// When the check that was evaluated longest ago was.
    pub fn evaluated(&self) -> Option<Instant> {
        self.checks.iter().map(|check| check.evaluated).min()?
    }

    /// Whether the last evaluation has returned this new series, or any.
    pub fn has_new(&self, id: Option<&str>) -> bool {
        self.checks.iter().flat_map(|check| check.new.keys()).any(|new| id.is_none_or(|id| id == new))
    }

    /// The new series that two evaluations in a row have returned, with their ids.
    pub fn failures(&self) -> impl Iterator<Item = (&String, &NewSeries)> {
        self.checks
            .iter()
            .flat_map(|check| check.new.iter().filter(|(_, series)| check.evaluated >= Some(series.since + PERIOD / 2)))
    }

    /// What the checks say to a bake that has ended at `end`, and why if that is no plain pass. `None` until they can tell.
    pub fn verdict(&self, end: Instant, has_failed: bool, limits: &Limits) -> Option<(Verdict, Option<String>)> {
        let evaluated = self.evaluated().filter(|evaluated| *evaluated >= end)?;
        let is_troubled = self.last_trouble.is_some_and(|last| evaluated <= last + limits.bake);
        match self.unanswered() {
            // Only an answer can take a failure back.
            unanswered if has_failed && (is_troubled || unanswered.is_some()) => None,
            // Series that come and go must not keep it waiting for ever.
            _ if self.has_new(None) && end.elapsed() < limits.deadline => None,
            Some((since, cause)) if since.elapsed() < limits.deadline => Some((Verdict::Pending, Some(cause.clone()))),
            unanswered => Some((Verdict::Passed, unanswered.map(|(_, cause)| cause.clone()))),
        }
    }

    /// Of the checks that have no answer, the one that has had none for the shortest time.
    pub fn unanswered(&self) -> Option<&(Instant, String)> {
        self.checks.iter().filter_map(|check| check.unanswered.as_ref()).max()
    }
}

type Answer = (Result<Vec<Series>, RequestError>, Instant);

pub struct Monitor {
    checks: Option<Checks>,
    /// By the query, and the time that it is about unless that is now.
    pub reads: Reads<(String, Option<u64>), Vec<Series>>,
    /// For each check that has no answer: its first and its last try. So only one step waits out an outage.
    outages: BTreeMap<String, (Instant, Instant)>,
    outcomes: Outcomes,
}

impl Monitor {
    pub fn new(checks: Option<Checks>, outcomes: Outcomes) -> Self {
        Self { checks, reads: Reads::new(PERIOD), outages: BTreeMap::new(), outcomes }
    }

    /// Asks for the evaluations that are due, and takes in those that have come. An outage that no try has met for
    /// `memory` is forgotten.
    pub(super) fn evaluate(&mut self, mut trials: Vec<(&Key, Demand, &mut Findings)>, memory: Duration) {
        let Some(checks) = self.checks.clone() else { return };
        self.outages.retain(|_, (_, last)| last.elapsed() < memory);
        // Only so many requests are in flight, and a slow server must not keep them from some workload for ever.
        trials.sort_by_key(|(.., findings)| findings.evaluated());
        for (workload, demand, findings) in trials {
            findings.checks.resize_with(checks.all.len(), Finding::default);
            for (check, finding) in checks.all.iter().zip(&mut findings.checks) {
                let Some(since) = finding.due(demand, findings.started) else { continue };
                let query = check.query_for(workload);
                let mut ask = |time| self.ask(&checks, &query, time, since);
                let Some((now, asked)) = ask(None) else { continue };
                let (pods, suspects) = (PodNames::of(workload), &findings.neighbours.suspects);
                let new = now.and_then(|now| finding.new_among(now, &pods, suspects, || ask(Some(findings.before))));
                let Some(new) = new.transpose() else { continue };
                let outage = self.note_answer(check, new.as_ref().err(), asked);
                finding.take_in(check, new, asked, outage);
                findings.last_trouble = findings.last_trouble.max((!finding.new.is_empty()).then_some(asked));
            }
        }
    }

    fn ask(&mut self, checks: &Checks, query: &str, time: Option<u64>, since: Instant) -> Option<Answer> {
        let outcomes = &self.outcomes;
        let read = || {
            let (answer, outcomes) = (checks.prometheus.query(query, time), outcomes.clone());
            async move {
                let answer = answer.await;
                outcomes.of(if answer.is_ok() { "answered" } else { "failed" }).inc();
                answer
            }
        };
        self.reads.get((query.to_owned(), time), since, read).cloned()
    }

    /// Gives the start of the check's outage, or else `asked`.
    fn note_answer(&mut self, check: &Check, error: Option<&RequestError>, asked: Instant) -> Instant {
        let Some(error) = error else {
            self.outages.remove(&check.name);
            return asked;
        };
        if !self.outages.contains_key(&check.name) {
            log::request_failed(&format!("the check {} has no answer", check.name), error);
        }
        let (first, last) = self.outages.entry(check.name.clone()).or_insert((asked, asked));
        *last = asked.max(*last);
        *first
    }
}

impl Finding {
    /// If an evaluation is due: how old an answer may be, which may have been asked for another workload.
    fn due(&self, Demand { is_observation, verdict_at }: Demand, started: Instant) -> Option<Instant> {
        let period = if is_observation && self.new.is_empty() { OBSERVATION_PERIOD } else { PERIOD };
        match (self.evaluated, verdict_at.filter(|at| *at <= Instant::now())) {
            (last, Some(at)) if last < Some(at) => Some(at),
            (None, _) => Some(started),
            (Some(last), _) => (last.elapsed() >= period).then(|| last + period / 2),
        }
    }

    /// The workload's new series by their ids, or `None` until Prometheus has said what it returned before.
    fn new_among(
        &mut self,
        now: Vec<Series>,
        pods: &PodNames,
        suspects: &[String],
        ask_about_before: impl FnOnce() -> Option<Answer>,
    ) -> Result<Option<BTreeMap<String, Series>>, RequestError> {
        let mut own = BTreeMap::from_iter(now.into_iter().filter_map(|series| Some((series.id(pods)?, series))));
        if self.earlier.is_none() && !own.is_empty() {
            let Some((before, _)) = ask_about_before() else { return Ok(None) };
            self.earlier = Some(before?.iter().filter_map(|series| series.id(pods)).collect());
        }
        own.retain(|id, series| {
            let is_suspect = series.pod().is_none() && suspects.contains(id);
            is_suspect || self.earlier.as_ref().is_some_and(|earlier| !earlier.contains(id))
        });
        Ok(Some(own))
    }

    fn take_in(
        &mut self,
        check: &Check,
        new: Result<BTreeMap<String, Series>, RequestError>,
        asked: Instant,
        outage: Instant,
    ) {
        let unanswered_since = self.unanswered.take().map_or(outage, |(since, _)| since);
        let so_far = std::mem::take(&mut self.new);
        self.evaluated = Some(asked);
        match new {
            Ok(new) => self.new.extend(new.into_iter().map(|(id, series)| {
                let since = so_far.get(&id).map_or(asked, |earlier| earlier.since);
                let cause = format!("the check {} returns {series}", check.name);
                (id, NewSeries { since, cause, is_shared: series.pod().is_none() })
            })),
            Err(cause) => {
                self.unanswered = Some((unanswered_since, format!("the check {} has no answer: {cause}", check.name)))
            }
        }
    }
}
