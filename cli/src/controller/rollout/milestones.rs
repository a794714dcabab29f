//! When a paced change starts, and when it has arrived. Each is told once, with all of its workloads.

use std::collections::{BTreeMap, BTreeSet};

use restamp_policy::{record::Verdict, workload::Progress};

use crate::{
    cluster::clock,
    controller::store::Store,
    report::{Event, EventKind},
    workload::{
        Key,
        changes::{Content, Release, bare_name},
    },
};

/// One change on its way through the workloads.
struct Spread {
    content: Content,
    workloads: BTreeSet<Key>,
    /// In Unix seconds. A release from before then is of an earlier change to the same content.
    began: u64,
    /// `None` until the first look. A change that is found under way was told by an earlier leader.
    has_started: Option<bool>,
}

/// The changes that have not arrived, by their source's name.
#[derive(Default)]
pub(super) struct Milestones(BTreeMap<String, Vec<Spread>>);

impl Milestones {
    pub fn report(&mut self, store: &Store, events: &mut Vec<Event>) {
        for (key, changes) in store.all().filter_map(|watched| Some((&watched.key, watched.workload.changes()?))) {
            if let Some(wait) = changes.wait.as_ref().filter(|wait| wait.is_paced) {
                for waiting in wait.changes.iter().filter(|waiting| !waiting.is_undone) {
                    self.add(key, &waiting.content, wait.since.unwrap_or_else(clock::seconds));
                }
            }
            for release in
                changes.releases.iter().filter(|it| it.verdict == Verdict::Pending && !changes.is_superseded(it))
            {
                self.add(key, &release.content, release.at);
            }
        }
        self.0.retain(|_, changes| {
            changes.retain_mut(|change| change.advance(store, events));
            !changes.is_empty()
        });
    }

    fn add(&mut self, key: &Key, content: &Content, since: u64) {
        let changes = self.0.entry(bare_name(&content.source).to_owned()).or_default();
        match changes.iter_mut().find(|change| change.content.is_of_one_change_with(content)) {
            Some(change) => {
                change.workloads.insert(key.clone());
                change.began = change.began.min(since);
            }
            None => changes.push(Spread {
                content: content.clone(),
                workloads: [key.clone()].into(),
                began: since,
                has_started: None,
            }),
        }
    }
}

impl Spread {
    /// Reports what is new, and gives whether there is more to come.
    fn advance(&mut self, store: &Store, events: &mut Vec<Event>) -> bool {
        let (mut has_started, mut is_unfinished) = (false, false);
        for watched in store.all() {
            let Some(changes) = watched.workload.changes() else { continue };
            let is_member = self.workloads.contains(&watched.key);
            if is_member && changes.behind.iter().any(|source| bare_name(source) == bare_name(&self.content.source)) {
                return false;
            }
            let waiting = changes.waiting().iter().find(|waiting| self.has_source_of(&waiting.content));
            match waiting.filter(|_| is_member) {
                Some(waiting) if !self.content.is_of_one_change_with(&waiting.content) => return false,
                waiting => is_unfinished |= waiting.is_some(),
            }
            if let Some(release) = changes.releases.iter().find(|release| self.includes(release)) {
                let health = &watched.workload.health;
                let is_rolling = !health.is_observed
                    || matches!(health.progress(changes), Progress::Underway(_) | Progress::Failed(_));
                has_started = true;
                is_unfinished |= match release.verdict {
                    Verdict::Pending | Verdict::Failed => true,
                    Verdict::Exempt => is_rolling,
                    Verdict::Passed => false,
                };
                self.workloads.insert(watched.key.clone());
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

    fn has_source_of(&self, content: &Content) -> bool {
        bare_name(&content.source) == bare_name(&self.content.source)
    }

    fn includes(&self, release: &Release) -> bool {
        release.at >= self.began
            && self.has_source_of(&release.content)
            && self.content.is_of_one_change_with(&release.content)
    }

    fn events(&self, store: &Store, kind: EventKind) -> impl Iterator<Item = Event> {
        self.workloads.iter().filter(|key| store.get(key).is_some()).map(move |key| {
            let sources = vec![bare_name(&self.content.source).to_owned()];
            Event { workload: key.clone(), uid: None, kind, sources, message: String::new(), occurrence: 0 }
        })
    }
}
