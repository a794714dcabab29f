//! The changes that a workload's record shows as waiting or released.

use restamp_policy::{
    reason::Blocker,
    record::{Change, ChangeDetails, Halt, PendingRestart, Record, Verdict, WholeSource},
    source::SourceId,
};

use super::window;
use crate::cluster::clock;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Changes {
    pub wait: Option<Wait>,
    pub releases: Vec<Release>,
    pub restart: Option<PendingRestart>,
    /// A change waits, and the record does not say since when.
    pub is_undated: bool,
    pub is_in_cooldown: bool,
    /// The workload's pods are evicted for a change.
    pub evicts: bool,
    /// The pinned sources of which an undo keeps the workload on an earlier version.
    pub behind: Vec<SourceId>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Wait {
    pub reason: Blocker,
    /// Names exactly these changes to the policy.
    pub token: String,
    pub changes: Vec<Waiting>,
    /// When the first change was made, in Unix seconds, and whether no container can have read it earlier.
    pub since: Option<u64>,
    pub is_sure: bool,
    pub window: Option<String>,
    /// `None` leaves the order to the Namespace.
    pub order: Option<i32>,
    /// The workload needs a release, now or once a hold has ended.
    pub is_paced: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Waiting {
    pub content: Content,
    pub is_undone: bool,
    pub halt: Option<Halt>,
    pub is_paused: bool,
    pub is_promoted: bool,
    /// The failures that a person has overridden.
    pub overrides: Vec<Halt>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Release {
    pub content: Content,
    /// In Unix seconds.
    pub at: u64,
    pub verdict: Verdict,
    pub order: i32,
    /// If the workload had failed already: the time of the first release that failed.
    pub failing_since: Option<u64>,
    pub failure: Option<String>,
    /// The release has failed, and the template has returned to an earlier version.
    pub is_rolled_back: bool,
}

/// What one workload gets of one source. The watcher never sees content, only these names for it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Content {
    /// As the workload names it.
    pub source: SourceId,
    /// Where the source is.
    pub namespace: String,
    /// A name for all of the source, and one for the part that counts.
    pub id: String,
    pub seen: String,
    /// The keys of that part in their order, or `None` for all.
    pub keys: Option<Vec<String>>,
    /// A resource version at which the source held that part.
    pub resource_version: Option<u64>,
    /// When the source was written, where equal content has different names in two namespaces.
    pub written: Option<u64>,
    /// `id` and `written` as they were last seen, since other keys may have changed.
    pub latest: WholeSource,
}

impl Changes {
    pub fn of(namespace: &str, record: &Record) -> Self {
        let (pacing, none) = (&record.pacing, ChangeDetails::default());
        let waiting = |change: &Change| {
            let details = pacing.waiting.get(&change.source).unwrap_or(&none);
            Waiting {
                content: Content::of(namespace, change, details),
                is_undone: change.undone,
                halt: details.halt.clone(),
                is_paused: details.paused,
                is_promoted: details.promoted,
                overrides: details.overrides.clone(),
            }
        };
        let wait = record.wait.as_ref().map(|wait| Wait {
            reason: wait.reason,
            token: wait.token(),
            changes: wait.changes.iter().map(waiting).collect(),
            since: wait.since,
            is_sure: wait.sure,
            window: wait.window.clone(),
            order: (pacing.has_order || wait.order != 0).then_some(wait.order),
            is_paced: wait.reason == Blocker::Paced || !pacing.waiting.is_empty(),
        });
        let releases = record.released.iter().map(|released| {
            let details = pacing.released.get(&released.change.source).unwrap_or(&none);
            Release {
                content: Content::of(namespace, &released.change, details),
                at: released.at,
                verdict: released.verdict,
                order: details.order,
                failing_since: details.failing_since,
                failure: details.failure.clone(),
                is_rolled_back: details.rolled_back,
            }
        });
        let behind = Vec::from_iter(record.pinning.behind.keys().cloned());
        let is_waiting = wait.is_some() || record.waiting_sources().any(|source| !behind.contains(source));
        Self {
            is_undated: is_waiting && wait.as_ref().is_none_or(|wait| wait.since.is_none()),
            wait,
            releases: releases.collect(),
            restart: record.pending_restart.clone(),
            is_in_cooldown: pacing.cooldown,
            evicts: pacing.evicts,
            behind,
        }
    }

    pub fn waiting(&self) -> &[Waiting] {
        self.wait.as_ref().map_or(&[], |wait| &wait.changes)
    }

    pub fn waits_for(&self, source: &SourceId) -> bool {
        self.waiting().iter().any(|waiting| waiting.content.source == *source)
    }

    /// Whether a change waits for nothing but its release, which may have to wait for a window.
    pub fn is_paced_now(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| wait.reason == Blocker::Paced)
    }

    pub fn is_outside_window(&self) -> bool {
        self.wait.as_ref().is_some_and(|wait| !window::is_open(wait.window.as_deref()))
    }

    /// Whether the pending restart may take no step for now.
    pub fn restart_waits(&self) -> bool {
        self.restart.as_ref().and_then(reason_to_wait).is_some()
    }

    /// Whether the workload rolls or bakes.
    pub fn has_pending_release(&self) -> bool {
        self.open_release().is_some_and(|release| release.verdict == Verdict::Pending)
    }

    /// The pinned sources whose content the workload has left for an earlier version, or was kept from by an undo.
    pub fn returned_from(&self) -> impl Iterator<Item = &SourceId> {
        let rolled_back = self.releases.iter().filter(|release| release.is_rolled_back);
        rolled_back.map(|release| &release.content.source).filter(|it| !self.behind.contains(it)).chain(&self.behind)
    }

    /// Whether the source has changed again since this release, or the pods have left it.
    pub fn is_superseded(&self, release: &Release) -> bool {
        release.is_rolled_back || self.waits_for(&release.content.source)
    }

    pub fn release_of(&self, source: &SourceId) -> Option<&Release> {
        self.releases.iter().find(|release| release.content.source == *source)
    }

    pub fn last_release(&self) -> Option<&Release> {
        self.releases.iter().max_by_key(|release| release.at)
    }

    /// The last release that is pending or has failed.
    pub fn open_release(&self) -> Option<&Release> {
        self.releases.iter().filter(|release| release.is_open()).max_by_key(|release| release.at)
    }

    /// A verdict names its release by the time, so no two releases have the same.
    pub fn next_release_time(&self) -> u64 {
        clock::seconds().max(self.last_release().map_or(0, |last| last.at.saturating_add(1)))
    }
}

impl Release {
    pub fn is_open(&self) -> bool {
        matches!(self.verdict, Verdict::Pending | Verdict::Failed)
    }
}

impl Content {
    fn of(namespace: &str, change: &Change, details: &ChangeDetails) -> Self {
        Self {
            source: change.source.clone(),
            namespace: change.source.namespace().unwrap_or(namespace).to_owned(),
            id: change.id.clone(),
            seen: change.seen.clone(),
            keys: details.keys.as_ref().map(|keys| keys.iter().cloned().collect()),
            resource_version: details.version,
            written: details.written,
            latest: details
                .latest
                .clone()
                .unwrap_or_else(|| WholeSource { id: change.id.clone(), written: details.written }),
        }
    }
}

/// A source's kind and name, which its replicas in other namespaces share.
pub(crate) fn bare_name(source: &SourceId) -> &str {
    &source.as_str()[source.namespace().map_or(0, |namespace| namespace.len() + 1)..]
}

/// Why a pending restart may take no step for now.
pub(crate) fn reason_to_wait(pending: &PendingRestart) -> Option<String> {
    if pending.held {
        return Some("a hold is on, a required source is missing, or a newer change waits".to_owned());
    }
    let window = pending.window.as_deref().filter(|window| !window::is_open(Some(window)))?;
    Some(format!("its window, {window}, is not open"))
}
