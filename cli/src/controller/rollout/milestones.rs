//! When a paced change starts, and when it has arrived. Each is told once, with all of its workloads.

use std::collections::{BTreeMap, BTreeSet};

use restamp_policy::{
    record::{Change, Verdict, Versions},
    source::SourceId,
    workload::Progress,
};

use super::{content::Content, member::Member};
use crate::{
    cluster::clock,
    controller::store::Store,
    report::{Event, EventKind},
    workload::{Key, replica::Names},
};

/// One change on its way through the workloads.
struct Spread {
    source: SourceId,
    change: Change,
    names: Option<Names>,
    workloads: BTreeSet<Key>,
    /// In Unix seconds. A trial from before then is of an earlier change to the same content.
    began: u64,
    /// `None` until the first look. A change that is found under way was told by an earlier leader.
    has_started: Option<bool>,
}

/// The changes that have not arrived, by their source's name.
#[derive(Default)]
pub(super) struct Milestones(BTreeMap<String, Vec<Spread>>);

impl Milestones {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn report(&mut self, store: &Store, members: &[Member], events: &mut Vec<Event>) {
        for member in members {
            // Replicas are not told as changes of their own before they are compared.
            let is_named = |content: &Content| member.is_checked || !content.change.local;
            for wanted in member.waiting.iter().filter(|it| !it.waiting.undone && is_named(&it.content)) {
                self.add(member.key, &wanted.content, member.since().unwrap_or_else(clock::seconds));
            }
            let pending = member.trials.iter().filter(|it| it.trial.verdict == Verdict::Pending);
            for tried in pending.filter(|it| !it.content.versions.is_superseded()) {
                self.add(member.key, &tried.content, tried.trial.at);
            }
        }
        self.0.retain(|_, changes| {
            changes.retain_mut(|change| change.advance(store, members, events));
            !changes.is_empty()
        });
    }

    fn add(&mut self, key: &Key, content: &Content, since: u64) {
        let changes = self.0.entry(content.name().to_owned()).or_default();
        let index = changes.iter().position(|change| change.is_of(content)).unwrap_or_else(|| {
            let (source, change, workloads) = (content.source.clone(), content.change.clone(), BTreeSet::new());
            changes.push(Spread { source, change, names: None, workloads, began: since, has_started: None });
            changes.len() - 1
        });
        let change = &mut changes[index];
        change.workloads.insert(key.clone());
        (change.began, change.names) = (change.began.min(since), change.names.or(content.names));
    }
}

impl Spread {
    /// Reports what is new, and gives whether there is more to come.
    fn advance(&mut self, store: &Store, members: &[Member], events: &mut Vec<Event>) -> bool {
        let (mut has_started, mut is_unfinished) = (false, false);
        for Member { key, record, waiting, trials, .. } in members {
            let (is_member, name) = (self.workloads.contains(*key), self.source.without_namespace());
            let is_undone = |(source, it): (&SourceId, &Versions)| it.is_behind() && source.without_namespace() == name;
            match waiting.iter().find(|it| is_member && it.content.name() == name) {
                _ if is_member && record.all_versions().any(is_undone) => return false,
                Some(wanted) if !self.is_of(&wanted.content) => return false,
                wanted => is_unfinished |= wanted.is_some(),
            }
            let tried = trials.iter().find(|it| it.trial.at >= self.began && self.is_of(&it.content));
            if let Some((tried, health)) = tried.zip(store.get(key).map(|watched| &watched.workload.health)) {
                let is_rolling = !health.is_observed
                    || matches!(health.progress(record), Progress::Underway(_) | Progress::Failed(_));
                has_started = true;
                is_unfinished |= match tried.trial.verdict {
                    Verdict::Pending | Verdict::Failed => true,
                    Verdict::Exempt => is_rolling,
                    Verdict::Passed => false,
                };
                self.workloads.insert((*key).clone());
            }
        }
        if has_started && self.has_started == Some(false) {
            events.extend(self.events(store, EventKind::ChangeStarted));
        }
        self.has_started = Some(has_started || self.has_started == Some(true));
        if has_started && !is_unfinished {
            events.extend(self.events(store, EventKind::ChangeArrived));
        }
        is_unfinished
    }

    fn is_of(&self, content: &Content) -> bool {
        let own = Content { change: &self.change, names: self.names, ..*content };
        content.name() == self.source.without_namespace() && own.is_of_one_change_with(content)
    }

    fn events(&self, store: &Store, kind: EventKind) -> impl Iterator<Item = Event> {
        self.workloads.iter().filter(|key| store.get(key).is_some()).map(move |key| {
            let sources = vec![self.source.without_namespace().to_owned()];
            Event { workload: key.clone(), uid: None, kind, sources, message: String::new(), occurrence: 0 }
        })
    }
}
