//! The steps that changes would take if every workload passed, found by running the planner ahead.

use std::collections::{BTreeMap, BTreeSet};

use restamp_policy::{
    record::{Record, Trial, Verdict},
    source::SourceId,
};

use super::{
    member::Member,
    planner::{self, Decision},
};
use crate::{
    cluster::clock,
    workload::{Key, health::Health, replica::Names, status::WaitCause},
};

/// A workload as someone other than the watcher can read it.
#[derive(Clone)]
pub(crate) struct Participant {
    pub key: Key,
    pub record: Record,
    /// For what its sources hold now, where they had to be read.
    pub names: BTreeMap<SourceId, Names>,
    pub health: Health,
    /// Its own or its Namespace's. `None` if that cannot be understood.
    pub order: Option<i32>,
}

impl Participant {
    pub fn member(&self) -> Member<'_> {
        let mut member = Member::new(&self.key, &self.record, &self.health);
        member.order = self.order.unwrap_or_default();
        member.not_ready = self.order.is_none().then_some(WaitCause::InvalidNamespaceOrder);
        let held = member.trials.iter_mut().map(|it| &mut it.content).filter(|it| !it.versions.is_superseded());
        for content in member.waiting.iter_mut().map(|it| &mut it.content).chain(held) {
            content.names = self.names.get(content.source).copied();
        }
        member
    }

    fn pass_pending(&mut self) {
        for versions in self.record.versions.values_mut() {
            let verdict = if versions.waiting.is_some() { Verdict::Exempt } else { Verdict::Passed };
            versions.trial.iter_mut().filter(|it| it.verdict == Verdict::Pending).for_each(|it| it.verdict = verdict);
        }
    }

    fn release(&mut self, decision: &Decision, verdict: Verdict, at: u64) {
        for (source, versions) in &mut self.record.versions {
            let is_lifted = decision.halts.iter().any(|update| update.source == *source);
            let is_due = is_lifted || versions.is_due();
            if let Some(waiting) = versions.waiting.take_if(|_| is_due) {
                let (taken_from, order) = (waiting.change.found_in, self.order.unwrap_or_default());
                versions.trial =
                    Some(Trial { change: waiting.change, at, taken_from, order, verdict, ..Trial::default() });
            }
        }
    }
}

/// The round, from 1, in which each waiting workload is released. One that waits for a person or a window has none.
pub(crate) fn rounds(participants: &[Participant], max_rolling: usize) -> BTreeMap<Key, usize> {
    let (mut all, mut rounds, now) = (participants.to_vec(), BTreeMap::new(), clock::seconds());
    for wait in all.iter_mut().filter_map(|one| one.record.wait.as_mut()) {
        wait.since = Some(wait.since.map_or(now, |since| since.min(now)));
    }
    for round in 1.. {
        all.iter_mut().for_each(Participant::pass_pending);
        let decisions = planner::plan(&mut Vec::from_iter(all.iter().map(Participant::member)), max_rolling).decisions;
        if decisions.iter().all(|decision| decision.release.is_none()) {
            break;
        }
        for (one, decision) in all.iter_mut().zip(decisions) {
            let Some(grant) = &decision.release else { continue };
            one.release(&decision, grant.verdict, now + round as u64);
            rounds.insert(one.key.clone(), round);
        }
    }
    rounds
}

/// The step, from 1, of each workload in the latest change of a source, be that taken or still to come.
pub(crate) fn steps(participants: &[Participant], source: &str, max_rolling: usize) -> BTreeMap<Key, usize> {
    let (mut waiting, mut released) = (BTreeMap::new(), Vec::new());
    for Member { key, waiting: wanted, trials, .. } in participants.iter().map(Participant::member) {
        match wanted.iter().find(|it| it.content.name() == source) {
            Some(wanted) => _ = waiting.insert(key, wanted.content),
            None => released.extend(trials.into_iter().filter(|it| it.content.name() == source).map(|it| (key, it))),
        }
    }
    let newest = released.iter().map(|(_, tried)| *tried).max_by_key(|tried| tried.trial.at);
    let latest = waiting.values().next().copied().or(newest.map(|tried| tried.content));
    released.retain(|(_, tried)| latest.is_some_and(|latest| tried.content.is_of_one_change_with(&latest)));
    released.sort_by_key(|(_, tried)| (tried.trial.at, tried.trial.order));

    // The record has no step numbers, so those that were taken are told by their sizes.
    let (mut steps, mut step, mut room, mut order) = (BTreeMap::new(), 0, 0, None);
    for (passed, (key, tried)) in released.into_iter().enumerate() {
        if order.replace(tried.trial.order) != Some(tried.trial.order) || room == 0 {
            (step, room) = (step + 1, (passed + 1).min(max_rolling));
        }
        room -= 1;
        steps.insert(key.clone(), step);
    }
    let mut rounds = rounds(participants, max_rolling);
    rounds.retain(|key, _| waiting.contains_key(key));
    let own_rounds = BTreeSet::from_iter(rounds.values().copied());
    steps.extend(rounds.into_iter().map(|(key, round)| (key, step + own_rounds.range(..=round).count())));
    steps
}

#[cfg(test)]
mod tests;
