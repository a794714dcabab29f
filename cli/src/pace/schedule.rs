//! The pacing rules. Records, observations and the time go in, and errands come out; there is no I/O and no clock.
//!
//! What must outlive the process is in the records: who waits, who was released, and with what verdict.
//! All else here can be lost at any moment, at the price of some reads and a longer bake.

mod changes;
mod checks;
mod errand;
#[cfg(test)]
mod histories;
mod member;
mod step;
#[cfg(test)]
mod tests;
mod trial;
#[cfg(test)]
mod world;

use std::{
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
    time::Duration,
};

use restamp_policy::{record::Verdict, source::SourceId, touch::Purpose};

use self::{changes::Changes, checks::Checks, member::Member};
pub use self::{
    changes::{Halt, halts},
    checks::Written,
    errand::{Errand, Sort},
    member::{Observation, Papers},
};
use crate::touch::WorkloadId;

/// A point in time, as the time since 1970.
pub type Time = Duration;

pub type Key = Rc<WorkloadId>;

/// How many errands may be out before those that are in no hurry wait.
const MAX_CHORES: usize = 8;

/// How soon the rules are applied again if nothing happens, since windows open and retries fall due.
const TICK: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    pub max_rolling: usize,
    pub bake: Duration,
    pub deadline: Duration,
}

/// A workload that halts changes.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Culprit {
    pub sources: Vec<String>,
    /// `None` if an earlier leader found the failure.
    pub why: Option<String>,
}

/// How things stood when the rules were last applied.
#[derive(Debug, Default)]
pub struct Overview {
    pub halted_changes: usize,
    pub culprits: BTreeMap<Key, Culprit>,
    pub behind_halts: BTreeSet<Key>,
    /// A change is on its way: neither halted, nor waiting for a window or a person.
    pub is_travelling: bool,
    /// When to apply the rules again even if nothing happens.
    pub wake: Option<Time>,
}

pub struct Schedule {
    limits: Limits,
    members: BTreeMap<Key, Member>,
    checks: Checks,
    overview: Overview,
}

impl Schedule {
    pub fn new(limits: Limits) -> Self {
        Self { limits, members: BTreeMap::new(), checks: Checks::default(), overview: Overview::default() }
    }

    pub fn overview(&self) -> &Overview {
        &self.overview
    }

    pub fn papers(&self, workload: &WorkloadId) -> Option<&Papers> {
        self.members.get(workload).map(|member| &member.papers)
    }

    /// The verdict on the workload's last release.
    pub fn last_verdict(&self, workload: &WorkloadId) -> Option<Verdict> {
        self.members.get(workload)?.releases().max_by_key(|(release, _)| release.at).map(|(_, verdict)| verdict)
    }

    /// Takes a tracked workload's record. Tells whether that is news.
    pub fn see(&mut self, workload: &WorkloadId, papers: Papers, now: Time) -> bool {
        self.checks.listed(workload, now);
        let was_undated = self.papers(workload).is_some_and(|papers| papers.is_undated);
        if papers.is_undated {
            self.checks.date(workload, Written::unknown_at(now));
        } else if was_undated {
            self.checks.drop_date(workload);
        }
        match self.members.get_mut(workload) {
            _ if papers == Papers::default() => self.members.remove(workload).is_some(),
            Some(member) => member.see(papers, now),
            None => self.members.insert(Rc::new(workload.clone()), Member::new(papers, now)).is_none(),
        }
    }

    /// Tells whether the workload was in a change.
    pub fn forget(&mut self, workload: &WorkloadId, now: Time) -> bool {
        self.checks.checked(workload, now);
        self.checks.drop_date(workload);
        self.members.remove(workload).is_some()
    }

    /// Every workload has been listed.
    pub fn listing_ended(&mut self, now: Time) {
        self.checks.listing_ended(now);
    }

    pub fn source_written<'a>(
        &mut self,
        source: &SourceId,
        written: Written,
        concerned: impl IntoIterator<Item = &'a WorkloadId>,
        now: Time,
    ) {
        self.checks.source_written(source, written, concerned, now);
    }

    /// The workload's record is up to date with every write so far.
    pub fn checked(&mut self, workload: &WorkloadId, now: Time) {
        self.checks.checked(workload, now);
        if !self.papers(workload).is_some_and(|papers| papers.is_undated) {
            self.checks.drop_date(workload);
        }
    }

    /// Takes a status that was read together with the record last seen.
    pub fn observe(&mut self, workload: &WorkloadId, observation: Observation) {
        if let Some(member) = self.members.get_mut(workload) {
            member.observe(observation, &self.limits);
        }
    }

    /// Takes whether a container started during the wait that has this token.
    pub fn pods_seen(&mut self, workload: &WorkloadId, token: &str, is_exposed: bool) {
        if let Some(member) = self.members.get_mut(workload) {
            member.pods_seen(token, is_exposed);
        }
    }

    /// Each errand is owed one of these. One that did not work is tried again, ever more slowly.
    pub fn finished(&mut self, workload: &WorkloadId, sort: Sort, has_worked: bool, now: Time) {
        if let Some(member) = self.members.get_mut(workload) {
            member.attempts.finish(sort, has_worked, now);
        }
    }

    /// Applies the rules, and gives the errands to start. A replica that does not lead only dates waits.
    pub fn advance(&mut self, is_leading: bool, now: Time) -> Vec<(Key, Errand)> {
        self.checks.expire(now);
        if !is_leading {
            self.members.values_mut().for_each(Member::step_down);
        }
        let changes = Changes::of(&self.members);
        let mut errands = self.chores(is_leading, now);
        if is_leading {
            errands.extend(self.follow_trials(now));
            errands.extend(step::next(&self.members, &changes, &self.checks, &self.limits, now));
        }
        self.overview = self.survey(&changes, is_leading, now);
        errands.retain(|(workload, errand)| {
            self.members.get_mut(workload).is_some_and(|member| member.attempts.start(errand.sort(), now))
        });
        errands
    }

    fn chores(&self, is_leading: bool, now: Time) -> Vec<(Key, Errand)> {
        let running: usize = self.members.values().map(|member| member.attempts.running()).sum();
        let chores = self.members.iter().filter_map(|(workload, member)| {
            let note = member.papers.is_undated.then(|| self.checks.note(workload, now)).flatten();
            let chores = [note.map(Errand::Touch), is_leading.then(|| member.chore(&self.limits, now)).flatten()];
            let chore = chores.into_iter().flatten().find(|chore| member.attempts.may_start(chore.sort(), now))?;
            Some((workload.clone(), chore))
        });
        chores.take(MAX_CHORES.saturating_sub(running)).collect()
    }

    fn follow_trials(&self, now: Time) -> impl Iterator<Item = (Key, Errand)> {
        self.members.iter().flat_map(move |(workload, member)| {
            let read = member.next_read(&self.limits).filter(|due| *due <= now).map(|_| Errand::Read);
            let judge = member.unwritten().map(|(at, verdict)| Errand::Touch(Purpose::Judge { at, verdict }));
            read.into_iter().chain(judge).map(|errand| (workload.clone(), errand))
        })
    }

    fn survey(&self, changes: &Changes, is_leading: bool, now: Time) -> Overview {
        let mut overview = Overview::default();
        let mut halted = BTreeSet::new();
        for (workload, change) in changes.failures(&self.members) {
            halted.insert(changes.number(change));
            let culprit = overview.culprits.entry(workload.clone()).or_default();
            culprit.sources.push(change.source.to_string());
            culprit.why = self.members[workload].failure().map(String::from);
        }
        overview.halted_changes = halted.len();
        for (workload, member) in self.members.iter().filter(|(_, member)| member.is_in_change(&self.limits, now)) {
            let is_halted = changes.awaited_by(member).any(|number| halted.contains(&number));
            overview.behind_halts.extend(is_halted.then(|| workload.clone()));
            overview.is_travelling =
                overview.is_travelling || member.is_on_trial() || !is_halted && member.releasable(now).is_some();
            let read = member.next_read(&self.limits).filter(|due| is_leading && *due > now);
            overview.wake = [overview.wake, read, Some(now + TICK)].into_iter().flatten().min();
        }
        overview
    }
}
