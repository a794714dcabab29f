//! The steps that changes would take if every workload passed, found by running the planner ahead.

use std::collections::{BTreeMap, BTreeSet};

use restamp_policy::record::Verdict;

use super::{member::Member, planner};
use crate::{
    cluster::clock,
    workload::{
        Key,
        changes::{Changes, Content, Release, Waiting, bare_name},
        health::Health,
        status::WaitCause,
    },
};

/// A workload as someone other than the watcher can read it.
#[derive(Clone)]
pub(crate) struct Participant {
    pub key: Key,
    pub changes: Changes,
    pub health: Health,
    /// Its own or its Namespace's. `None` if that cannot be understood.
    pub order: Option<i32>,
}

impl Participant {
    pub fn member(&self) -> Member<'_> {
        Member {
            order: self.order.unwrap_or_default(),
            not_ready: self.order.is_none().then_some(WaitCause::InvalidNamespaceOrder),
            ..Member::new(&self.key, &self.changes, &self.health)
        }
    }

    fn pass_pending(&mut self) {
        let waiting = Vec::from_iter(self.changes.waiting().iter().map(|waiting| waiting.content.source.clone()));
        for release in self.changes.releases.iter_mut().filter(|release| release.verdict == Verdict::Pending) {
            release.verdict = if waiting.contains(&release.content.source) { Verdict::Exempt } else { Verdict::Passed };
        }
    }

    fn release(&mut self, verdict: Verdict, at: u64) {
        for Waiting { content, .. } in self.changes.wait.take().into_iter().flat_map(|wait| wait.changes) {
            self.changes.releases.retain(|release| release.content.source != content.source);
            let order = self.order.unwrap_or_default();
            self.changes.releases.push(Release {
                content,
                at,
                verdict,
                order,
                failing_since: None,
                failure: None,
                is_rolled_back: false,
            });
        }
    }
}

/// The round, from 1, in which each waiting workload is released. One that waits for a person or a window has none.
pub(crate) fn rounds(participants: &[Participant], max_rolling: usize) -> BTreeMap<Key, usize> {
    let (mut all, mut rounds, now) = (participants.to_vec(), BTreeMap::new(), clock::seconds());
    for wait in all.iter_mut().filter_map(|one| one.changes.wait.as_mut()) {
        wait.since = Some(wait.since.map_or(now, |since| since.min(now)));
    }
    for round in 1.. {
        all.iter_mut().for_each(Participant::pass_pending);
        let decisions = planner::plan(&Vec::from_iter(all.iter().map(Participant::member)), max_rolling).decisions;
        if decisions.iter().all(|decision| decision.release.is_none()) {
            break;
        }
        for (one, verdict) in all.iter_mut().zip(decisions).filter_map(|(one, it)| Some((one, it.release?.verdict))) {
            one.release(verdict, now + round as u64);
            rounds.insert(one.key.clone(), round);
        }
    }
    rounds
}

/// The step, from 1, of each workload in the latest change of a source, be that taken or still to come.
pub(crate) fn steps(participants: &[Participant], source: &str, max_rolling: usize) -> BTreeMap<Key, usize> {
    let is_its = |content: &Content| bare_name(&content.source) == source;
    let mut waiting = BTreeMap::new();
    let mut released = Vec::new();
    for Participant { key, changes, .. } in participants {
        match changes.waiting().iter().find(|waiting| is_its(&waiting.content)) {
            Some(change) => _ = waiting.insert(key, &change.content),
            None => released.extend(changes.releases.iter().filter(|it| is_its(&it.content)).map(|it| (key, it))),
        }
    }
    let newest = released.iter().map(|(_, release)| *release).max_by_key(|release| release.at);
    let latest = waiting.values().next().copied().or(newest.map(|release| &release.content));
    released.retain(|(_, release)| latest.is_some_and(|latest| release.content.is_of_one_change_with(latest)));
    released.sort_by_key(|(_, release)| (release.at, release.order));

    // The record has no step numbers, so those that were taken are told by their sizes.
    let (mut steps, mut step, mut room, mut order) = (BTreeMap::new(), 0, 0, None);
    for (passed, (key, release)) in released.into_iter().enumerate() {
        if order.replace(release.order) != Some(release.order) || room == 0 {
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
