//! Which waiting changes are halted.
//!
//! A halt is written into the record of each workload that waits for the failed content. So it stands
//! whatever becomes of the workload that failed, until that one passes with this content, a person
//! overrides it, or the policy drops it because the waiting workload would now get other content.

use std::{
    collections::{BTreeMap, HashMap},
    fmt,
};

use restamp_policy::record::Halt;

use super::member::{Group, Groups, Member};
use crate::workload::{
    Key, WorkloadId,
    changes::{Content, Release, Waiting, bare_name},
};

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
        member.paced_changes().iter().any(|waiting| bare_name(&waiting.content.source) == self.source)
            && self.halt.workload == member.key.to_string()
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
    pub waiting: &'a Waiting,
    pub halt: Option<Halt>,
    /// The member that failed, if the record does not name it yet.
    pub new_cause: Option<usize>,
}

/// Each waiting change that is halted or was, and the same by the workload that failed.
pub(super) fn find<'a>(members: &[Member<'a>], groups: &Groups<'a>) -> (Vec<Due<'a>>, Vec<HaltedSource>) {
    let (mut all_due, mut halted) = (Vec::new(), BTreeMap::new());
    for (source, group) in groups.iter() {
        let mut changes: BTreeMap<String, HaltedSource> = BTreeMap::new();
        let new = |halt: &Halt| HaltedSource {
            source: source.to_owned(),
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
        for (index, release) in &group.failed {
            let (member, halt) = (&members[*index], halt_by(&members[*index], release));
            if !member.changes.is_superseded(release) || changes.contains_key(&halt.workload) {
                changes.entry(halt.workload.clone()).or_insert_with(|| new(&halt)).failed = Some(member.key.clone());
            }
        }
        halted.extend(changes.into_iter().map(|(failed, change)| ((source, failed), change)));
    }
    (all_due, halted.into_values().collect())
}

fn of_group<'a>(members: &[Member<'a>], group: &Group<'a>) -> Vec<Due<'a>> {
    let has_halts = group.waiting.iter().any(|(_, waiting)| waiting.halt.is_some());
    let passed = group.passed.iter().filter(|_| has_halts);
    let passed = HashMap::<_, _>::from_iter(passed.map(|(index, release)| (members[*index].key.to_string(), *release)));
    let due = group.waiting.iter().filter_map(|&(member, waiting)| {
        let (own, content) = (&members[member], &waiting.content);
        let is_lifted = |halt: &Halt| passed.get(&halt.workload).is_some_and(|pass| lifts(pass, halt, own, content));
        if let Some(halt) = waiting.halt.as_ref().filter(|halt| !is_lifted(halt)) {
            return Some(Due { member, waiting, halt: Some(halt.clone()), new_cause: None });
        }
        let mut failures = group.failed.iter().filter(|(failed, release)| {
            *failed != member
                && (waiting.overrides.is_empty() || !halt_by(&members[*failed], release).is_among(&waiting.overrides))
        });
        let failure = failures.find(|(failed, release)| halts(&members[*failed], release, own, content));
        let halt = failure.map(|(failed, release)| halt_by(&members[*failed], release));
        (halt != waiting.halt).then(|| Due { member, waiting, halt, new_cause: failure.map(|(failed, _)| *failed) })
    });
    due.collect()
}

fn halt_by(failed: &Member, release: &Release) -> Halt {
    let failure = release.failure.as_deref().or(failed.new_failure.map(|(_, cause)| cause));
    Halt { workload: failed.key.to_string(), at: release.at, failure: failure.unwrap_or_default().to_owned() }
}

/// Whether the failure of one member's release counts against the content that another waits for.
fn halts(failed: &Member, release: &Release, own: &Member, waiting: &Content) -> bool {
    let bad = &release.content;
    let waited_at = |time: u64| own.since().is_none_or(|since| since <= time);
    let gets_all_of_it = waiting.has_all_keys_of(bad);
    // A workload that was failing already shows nothing about part of its new content.
    if release.failing_since.is_some_and(|first| !gets_all_of_it && !waited_at(first)) {
        return false;
    }
    // A workload that was rolled back waits for the failed content itself.
    let newer =
        failed.changes.waiting().iter().find(|next| next.content.source == bad.source && next.content.seen != bad.seen);
    // Of two writes in the failed workload's namespace, the nearer in time is the one that was replicated.
    let is_of_newer = !bad.has_name_of(waiting)
        && newer
            .and_then(|next| next.content.seconds_from(waiting))
            .is_some_and(|it| Some(it) <= bad.seconds_from(waiting));
    let is_one_change = bad.is_of_one_change_with(waiting) && !is_of_newer;

    let shares_content = (is_one_change || bad.came_after(waiting)) && bad.shares_a_key_with(waiting);
    let comes_later_in_order = is_one_change && release.order < own.order;
    let is_still_in_the_source = bad.is_in_place_of(waiting) && newer.is_none();
    shares_content || comes_later_in_order || (is_still_in_the_source && gets_all_of_it && waited_at(release.at))
}

/// Whether the workload that failed has now passed with the content that waits.
fn lifts(pass: &Release, halt: &Halt, own: &Member, waiting: &Content) -> bool {
    // Times alone cannot tell a quick revert in one namespace from the replica of a fix.
    let is_certain = pass.content.is_in_place_of(waiting)
        || pass.content.has_name_of(waiting)
        || waiting.written.is_some_and(|written| written > halt.at);
    // After a rollback it passes in a later release, also with a source that was not at fault and is as it was.
    let is_as_it_failed = pass.at == halt.at || pass.content.written.is_some_and(|written| written < halt.at);
    is_as_it_failed
        || pass.content.has_become_replica_of(waiting, halt.at)
        || (is_certain && pass.vouches_for(waiting, own.since()))
}
