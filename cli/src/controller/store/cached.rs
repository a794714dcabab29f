//! The little that the store keeps of a workload. Its record is parsed once, when its text changes.

use std::{collections::BTreeMap, rc::Rc, time::Duration};

use restamp_policy::{
    conditions::Shown,
    pins::Pins,
    record::Record,
    source::{Origin, SourceId},
};
use tokio::time::Instant;

use crate::{
    cluster::hash,
    report::log,
    workload::{WorkloadId, WorkloadObject, health::Health, status::WaitCause, touch::WorkloadHashes},
};

const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";

/// Written by the Deployment controller after each rollout, through a path that skips the policy.
const REVISION: &str = "deployment.kubernetes.io/revision";

/// Watches and responses overtake each other. A lower resource version is a late copy for this long,
/// and after that a cluster that was restored from a backup.
const MAX_OVERTAKING: Duration = Duration::from_secs(60);

/// Longer than any real pause, and short enough that no sum of times overflows.
const MAX_PAUSE_PERIOD: Duration = Duration::from_secs(10 * 365 * 24 * 3600);

pub struct Cached {
    pub uid: Option<Rc<str>>,
    resource_version: Option<u64>,
    pub seen: Instant,
    pub hashes: WorkloadHashes,
    /// Changes with each write that the policy's answer could depend on, and not with the status.
    pub revision: u64,
    pub health: Health,
    pub conditions: Shown,
    pub pause_period: Duration,
    pub record: Rc<CachedRecord>,
    /// The template's stamps, while the workload may have old pods. A write that drops the stamps may keep those pods.
    pub stamps: Option<BTreeMap<String, String>>,
}

#[derive(Default)]
pub struct CachedRecord {
    pub text: Option<Box<str>>,
    /// There is a record, and it is not only what an opt-out leaves.
    pub is_tracked: bool,
    pub rolls: u64,
    /// The sources for which the workload has rolled since the record before, if it has.
    pub rolled_for: Option<Vec<String>>,
    pub waits_for: Option<WaitCause>,
    /// If the workload is to be pinned: its good versions, and those before them.
    pub kept_pins: Vec<Pins>,
    /// When the watcher first saw this text.
    pub seen: Option<Instant>,
    changes: Option<Box<Record>>,
}

/// What a workload's record says to watch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interests {
    /// Each with its namespace.
    pub sources: Box<[SourceId]>,
    pub patterns: Box<[String]>,
}

impl Cached {
    /// Stands for a workload that has not been seen yet.
    pub fn unseen(id: &WorkloadId) -> Self {
        Self::with_record(id, &WorkloadObject::default(), Rc::default())
    }

    /// `None` if `before` is newer. The interests come only with a new record.
    pub fn of(id: &WorkloadId, object: &WorkloadObject, before: &Self) -> Option<(Self, Option<Interests>)> {
        let mut cached = Self::with_record(id, object, before.record.clone());
        if cached.resource_version < before.resource_version && before.seen.elapsed() < MAX_OVERTAKING {
            return None;
        }
        if object.record_text() == before.record.text.as_deref() {
            return Some((cached, None));
        }
        let record = object.record().filter(|record| !record.opted_out);
        let summary = record.as_ref().map(|record| CachedRecord::of(record, &before.record)).unwrap_or_default();
        cached.record = Rc::new(CachedRecord { text: object.record_text().map(Box::from), ..summary });
        Some((cached, Some(record.map(|record| Interests::of(id, &record)).unwrap_or_default())))
    }

    /// The record, if a change waits or was tried.
    pub fn changes(&self) -> Option<&Record> {
        self.record.changes.as_deref()
    }

    pub fn is_to_be_pinned(&self) -> bool {
        !self.record.kept_pins.is_empty()
    }

    /// Whether a change waits, and the record does not say since when.
    pub fn is_undated(&self) -> bool {
        self.changes().is_some_and(Record::is_undated)
    }

    /// Whether the workload has not been written since it was this object.
    pub fn is_at(&self, object: &WorkloadObject) -> bool {
        self.revision == revision(object)
    }

    fn with_record(id: &WorkloadId, object: &WorkloadObject, record: Rc<CachedRecord>) -> Self {
        let pause_period = object.annotation(PAUSE_PERIOD).map(|text| humantime::parse_duration(text.trim()));
        if matches!(pause_period, Some(Err(_))) {
            log::warn_once(&format!("{id}: ignoring {PAUSE_PERIOD}; expected a duration such as 5m"));
        }
        let health = Health::of(id, object);
        let stamps = object.stamps.as_ref().filter(|_| health.may_have_old_pods()).cloned();
        Self {
            uid: object.metadata.uid.as_deref().map(Rc::from),
            resource_version: object.metadata.resource_version.as_ref().and_then(|text| text.parse().ok()),
            seen: Instant::now(),
            hashes: WorkloadHashes::of(object),
            revision: revision(object),
            health,
            conditions: Shown::of(&object.status),
            pause_period: pause_period.and_then(Result::ok).unwrap_or_default().min(MAX_PAUSE_PERIOD),
            record,
            stamps,
        }
    }
}

fn revision(WorkloadObject { metadata, .. }: &WorkloadObject) -> u64 {
    let annotations = Vec::from_iter(metadata.annotations.iter().flatten().filter(|(key, _)| *key != REVISION));
    let owners = Vec::from_iter(metadata.owner_references.iter().flatten().map(|owner| (&owner.uid, owner.controller)));
    hash(&(metadata.generation, annotations, &metadata.labels, owners))
}

impl CachedRecord {
    fn of(record: &Record, before: &Self) -> Self {
        let earlier = before.text.as_deref().filter(|_| before.is_tracked && record.rolls > before.rolls);
        let changed = earlier.and_then(Record::parse).map(|earlier| record.changed_since(&earlier));
        Self {
            text: None,
            is_tracked: true,
            rolls: record.rolls,
            rolled_for: changed.map(|sources| sources.iter().map(ToString::to_string).collect()),
            kept_pins: record.sources_to_pin().next().map(|_| record.kept_pins().into()).unwrap_or_default(),
            seen: Some(Instant::now()),
            waits_for: WaitCause::of_record(record),
            changes: record.has_changes().then(|| Box::new(record.clone())),
        }
    }
}

impl Interests {
    pub fn of(id: &WorkloadId, record: &Record) -> Self {
        let placed = |source: &SourceId| match source.namespace() {
            Some(_) => Some(source.clone()),
            None => format!("{}/{source}", id.namespace).parse().ok(),
        };
        Self {
            sources: record.watched_sources().chain(record.watched_classes()).filter_map(placed).collect(),
            patterns: record.watched_patterns().map(String::from).collect(),
        }
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.sources.iter().all(|source| other.sources.contains(source))
            && self.patterns.iter().all(|pattern| other.patterns.contains(pattern))
    }

    /// The kinds and namespaces of these sources, for a workload in `home`.
    pub fn places<'a>(&'a self, home: &'a str) -> impl Iterator<Item = (Origin, &'a str)> {
        // A pattern's kind is spelled as a source's.
        let origin =
            |pattern: &String| Some(format!("{}/a", pattern.split_once('/')?.0).parse::<SourceId>().ok()?.origin());
        let named = self.sources.iter().map(move |source| (source.origin(), source.namespace().unwrap_or(home)));
        named.chain(self.patterns.iter().filter_map(origin).map(move |origin| (origin, home)))
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn cached(annotations: Value) -> (Cached, Option<Interests>) {
        let id = WorkloadId::for_tests("Deployment", "shop", "web");
        let object = serde_json::from_value(json!({"metadata": {"annotations": annotations}})).unwrap();
        Cached::of(&id, &object, &Cached::unseen(&id)).unwrap()
    }

    #[test]
    fn the_record_gives_the_sources_with_their_namespaces() {
        let record = r#"{"v":1,"sources":{"secret/db":{"seen":"skipped"}},"dependsOn":["ops/configmap/restamp"]}"#;
        let sources = cached(json!({"restamp/record": record})).1.unwrap().sources;
        assert_eq!(Vec::from_iter(sources.iter().map(SourceId::as_str)), ["shop/secret/db", "ops/configmap/restamp"]);
    }

    #[test]
    fn the_controllers_revision_is_no_write() {
        assert_eq!(cached(json!({REVISION: "2"})).0.revision, cached(json!({})).0.revision);
        assert_ne!(cached(json!({"restamp/hold": "true"})).0.revision, cached(json!({})).0.revision);
    }

    #[rstest]
    #[case("5m", 300)]
    #[case(" 1h30m\n", 5400)]
    #[case("1.5h", 5400)]
    #[case("0", 0)]
    #[case("5", 0)]
    fn a_pause_period_is_a_go_duration(#[case] text: &str, #[case] seconds: u64) {
        assert_eq!(cached(json!({PAUSE_PERIOD: text})).0.pause_period.as_secs(), seconds);
    }
}
