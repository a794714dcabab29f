//! Which waiting changes are halted.
//!
//! A halt is a rejection in the record of each workload that waits for the failed content. So it stands
//! whatever becomes of the workload that failed, until that one passes with this content or fails without it, a person
//! overrides it, or the policy drops it because the waiting workload would now get other content.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use restamp_policy::record::{Halt, Verdict};

use super::{
    content::Content,
    member::{Group, Groups, Member, Tried},
};
use crate::workload::{Key, WorkloadId};

/// A source whose change goes no further, because a workload failed with it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct HaltedSource {
    /// The source's kind and name.
    pub source: String,
    pub halt: Halt,
    /// The workload that failed, if it is among the members and still has that verdict.
    pub failed: Option<Key>,
    pub waiting: Vec<Key>,
}

impl HaltedSource {
    /// Whether the member has caused this halt, and waits for new content of the source.
    pub(super) fn awaits_pass_of(&self, member: &Member) -> bool {
        member.waiting.iter().any(|it| it.content.name() == self.source) && self.halt.workload == member.key.to_string()
    }

    /// That of the workload that failed.
    pub(super) fn namespace(&self) -> &str {
        self.halt.workload.split('/').next().unwrap_or_default()
    }

    pub fn concerns(&self, workload: &WorkloadId) -> bool {
        self.failed.iter().chain(&self.waiting).any(|key| **key == *workload)
    }
}

impl fmt::Display for HaltedSource {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} is halted: {} failed with it", self.source, self.halt.workload)?;
        match self.waiting.len() {
            0 => Ok(()),
            1 => write!(formatter, "; 1 workload waits"),
            count => write!(formatter, "; {count} workloads wait"),
        }?;
        write!(formatter, "; revert or fix the source")
    }
}

/// The halt that should stand in one member's record for one of its changes.
pub(super) struct Due<'a> {
    pub member: usize,
    pub content: Content<'a>,
    pub halt: Option<Halt>,
    /// The member that failed, if the record does not name it yet.
    pub new_cause: Option<usize>,
}

/// Each waiting change that is halted or was, and the same by the workload that failed.
pub(super) fn find<'a>(members: &[Member<'a>], groups: &Groups<'a>) -> (Vec<Due<'a>>, Vec<HaltedSource>) {
    let (mut all_due, mut halted) = (Vec::new(), BTreeMap::new());
    for (source, group) in groups {
        let mut changes: BTreeMap<String, HaltedSource> = BTreeMap::new();
        let new = |halt: &Halt| HaltedSource {
            source: (*source).to_owned(),
            halt: halt.clone(),
            failed: None,
            waiting: Vec::new(),
        };
        for due in of_group(members, group) {
            if let Some(halt) = &due.halt {
                let change = changes.entry(halt.workload.clone()).or_insert_with(|| new(halt));
                change.waiting.push(members[due.member].key.clone());
            }
            all_due.push(due);
        }
        for (index, tried) in &group.failed {
            let (member, halt) = (&members[*index], halt_by(&members[*index], tried));
            if !tried.content.versions.is_superseded() || changes.contains_key(&halt.workload) {
                changes.entry(halt.workload.clone()).or_insert_with(|| new(&halt)).failed = Some(member.key.clone());
            }
        }
        halted.extend(changes.into_iter().map(|(failed, change)| ((source, failed), change)));
    }
    (all_due, halted.into_values().collect())
}

fn of_group<'a>(members: &[Member<'a>], group: &Group<'a>) -> Vec<Due<'a>> {
    let has_halts = group.waiting.iter().any(|(_, wanted)| wanted.content.versions.halt().is_some());
    let acquitted = group.exempt.iter().filter(|(_, tried)| tried.is_acquitted());
    let passed = group.passed.iter().chain(acquitted).filter(|_| has_halts);
    let passed = HashMap::<_, _>::from_iter(passed.map(|(index, tried)| (members[*index].key.to_string(), tried)));
    let due = group.waiting.iter().filter_map(|&(member, wanted)| {
        let (own, content, overrides) = (&members[member], wanted.content, &wanted.waiting.overrides);
        let is_lifted = |halt: &Halt| passed.get(&halt.workload).is_some_and(|pass| lifts(pass, halt, own, &content));
        let recorded = content.versions.halt();
        if let Some(halt) = recorded.filter(|halt| !is_lifted(halt)) {
            return Some(Due { member, content, halt: Some(halt.clone()), new_cause: None });
        }
        let mut failures = group.failed.iter().filter(|(failed, tried)| {
            *failed != member && (overrides.is_empty() || !halt_by(&members[*failed], tried).is_among(overrides))
        });
        let failure = failures.find(|(_, tried)| halts(tried, own, &content));
        let halt = failure.map(|(failed, tried)| halt_by(&members[*failed], tried));
        (halt.as_ref() != recorded).then(|| Due {
            member,
            content,
            halt,
            new_cause: failure.map(|(failed, _)| *failed),
        })
    });
    due.collect()
}

fn halt_by(failed: &Member, Tried { trial, .. }: &Tried) -> Halt {
    let failure = trial.failure.as_deref().filter(|_| trial.verdict == Verdict::Failed).or(failed.new_failure);
    Halt { workload: failed.key.to_string(), at: trial.at, failure: failure.unwrap_or_default().to_owned() }
}

/// Whether one member's failure counts against the content that another waits for.
fn halts(Tried { content: bad, trial, .. }: &Tried, own: &Member, waiting: &Content) -> bool {
    let waited_at = |time: u64| own.since().is_none_or(|since| since <= time);
    let gets_all_of_it = waiting.has_all_keys_of(bad);
    // A workload that was failing already shows nothing about part of its new content.
    if trial.failing_since.is_some_and(|first| !gets_all_of_it && !waited_at(first)) {
        return false;
    }
    let is_one_change = bad.is_of_one_change_with(waiting);
    let shares_content = (is_one_change || bad.came_after(waiting)) && bad.shares_a_key_with(waiting);
    let comes_later_in_order = is_one_change && trial.order < own.order;
    // A workload that was rolled back waits for the failed content itself.
    let is_still_in_the_source = bad.is_in_place_of(waiting)
        && bad.versions.waiting.as_ref().map_or(!trial.rolled_back, |next| next.change.seen == bad.change.seen);
    shares_content || comes_later_in_order || (is_still_in_the_source && gets_all_of_it && waited_at(trial.at))
}

/// Whether the workload that failed has now passed with the content that waits, or was acquitted.
fn lifts(pass: &Tried, halt: &Halt, own: &Member, waiting: &Content) -> bool {
    pass.trial.at == halt.at || pass.content.has_become_replica_of(waiting) || pass.vouches_for(waiting, own.since())
}
