//! Which workloads are in one change, and which changes are halted.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    fmt,
    rc::Rc,
};

use restamp_policy::{
    record::{Change, Record, Released, Verdict},
    source::SourceId,
};

use super::{
    Key, Time,
    member::{Member, Papers},
};
use crate::touch::WorkloadId;

/// A source's kind and name, which its copies in other namespaces share.
pub fn bare_name(source: &SourceId) -> &str {
    &source.as_str()[source.namespace().map_or(0, |namespace| namespace.len() + 1)..]
}

#[derive(Eq, Hash, PartialEq)]
enum Content<'a> {
    Whole(&'a str),
    /// The part that a workload uses.
    Part(&'a str),
}

/// A number for each change. Two with one source name and the same whole content, or part in use, are one.
#[derive(Default)]
pub struct Changes<'a> {
    numbers: HashMap<(&'a str, Content<'a>), usize>,
    /// For each number a lower one of the same change, or itself.
    links: Vec<usize>,
    awaited: BTreeSet<usize>,
}

impl<'a> Changes<'a> {
    pub fn of(members: &'a BTreeMap<Key, Member>) -> Self {
        let mut changes = Self::default();
        for member in members.values() {
            for change in member.papers.releases.iter().map(|release| &release.change).chain(member.awaited()) {
                let [whole, part] = [Content::Whole(&change.id), Content::Part(&change.seen)]
                    .map(|content| changes.enter(bare_name(&change.source), content));
                changes.links[whole.max(part)] = whole.min(part);
            }
        }
        changes.awaited = members.values().flat_map(|member| changes.awaited_by(member)).collect();
        changes
    }

    /// Every number is below this.
    pub fn bound(&self) -> usize {
        self.links.len()
    }

    pub fn number(&self, change: &Change) -> usize {
        self.root(self.numbers[&(bare_name(&change.source), Content::Whole(&change.id))])
    }

    pub fn awaited_by(&self, member: &Member) -> impl Iterator<Item = usize> {
        member.awaited().iter().map(|change| self.number(change))
    }

    /// Whether a release still says something about its change. Once its workload waits for a newer value, that
    /// is so only while copies of the source still have the old one.
    pub fn is_relevant(&self, member: &Member, release: &Released) -> bool {
        let number = self.number(&release.change);
        !member.is_superseded(release)
            || self.awaited.contains(&number) && !self.awaited_by(member).any(|own| own == number)
    }

    /// Each halted change with a workload that failed with it.
    pub fn failures(&self, members: &'a BTreeMap<Key, Member>) -> impl Iterator<Item = (&'a Key, &'a Change)> {
        members.iter().flat_map(move |(workload, member)| {
            let failed = member.releases().filter(|(_, verdict)| *verdict == Verdict::Failed);
            let relevant = failed.filter(move |(release, _)| self.is_relevant(member, release));
            relevant.map(move |(release, _)| (workload, &release.change))
        })
    }

    fn enter(&mut self, name: &'a str, content: Content<'a>) -> usize {
        let next = self.links.len();
        let number = *self.numbers.entry((name, content)).or_insert(next);
        self.links.extend((number == next).then_some(next));
        self.root(number)
    }

    fn root(&self, mut number: usize) -> usize {
        while self.links[number] != number {
            number = self.links[number];
        }
        number
    }
}

/// A change that goes no further because a workload failed with it.
#[derive(Debug, PartialEq)]
pub struct Halt {
    pub source: String,
    pub failed: WorkloadId,
    pub waiting: Vec<WorkloadId>,
}

impl fmt::Display for Halt {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} is halted: {} failed with it", self.source, self.failed)?;
        match self.waiting.len() {
            0 => Ok(()),
            1 => write!(formatter, "; 1 workload waits"),
            count => write!(formatter, "; {count} workloads wait"),
        }
    }
}

/// The halts that these records show.
pub fn halts<'a>(records: impl IntoIterator<Item = (&'a WorkloadId, &'a Record)>) -> Vec<Halt> {
    let member = |record| Member::new(Papers::of(record), Time::ZERO);
    let members = records.into_iter().map(|(workload, record)| (Rc::new(workload.clone()), member(record))).collect();
    let changes = Changes::of(&members);
    let halt = |(failed, change): (&Key, &Change)| {
        let number = changes.number(change);
        let waiting = members.iter().filter(|(_, member)| changes.awaited_by(member).any(|own| own == number));
        Halt {
            source: change.source.to_string(),
            failed: WorkloadId::clone(failed),
            waiting: waiting.map(|(workload, _)| WorkloadId::clone(workload)).collect(),
        }
    };
    changes.failures(&members).map(halt).collect()
}
