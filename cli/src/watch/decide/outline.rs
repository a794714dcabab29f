//! The little that deciding needs of a workload.

use std::{collections::BTreeSet, time::Duration};

use kube::api::ObjectMeta;
use restamp_policy::{
    record::Record,
    source::{Origin, SourceId},
};

use crate::touch::{Glimpse, WorkloadId, annotation, hash, record_of};

pub const PAUSE_PERIOD: &str = "deployment.reloader.stakater.com/pause-period";

/// Written by the Deployment controller after each rollout, through a path that skips the policy.
const REVISION: &str = "deployment.kubernetes.io/revision";

/// What a workload's record says to watch.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Interests {
    /// Each with its namespace.
    pub sources: BTreeSet<SourceId>,
    pub patterns: BTreeSet<String>,
}

impl Interests {
    pub fn of(workload: &WorkloadId, record: &Record) -> Self {
        let placed = |source: &SourceId| match source.namespace() {
            Some(_) => Some(source.clone()),
            None => format!("{}/{source}", workload.namespace).parse().ok(),
        };
        Self {
            sources: record.watched_sources().chain(record.watched_classes()).filter_map(placed).collect(),
            patterns: record.watched_patterns().map(String::from).collect(),
        }
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.sources.is_subset(&other.sources) && self.patterns.is_subset(&other.patterns)
    }

    /// The kinds and namespaces that they lie in, for a workload in `home`.
    pub fn places<'a>(&'a self, home: &'a str) -> impl Iterator<Item = (Origin, &'a str)> {
        // A pattern's kind is spelled as a source's.
        let origin =
            |pattern: &String| Some(format!("{}/a", pattern.split_once('/')?.0).parse::<SourceId>().ok()?.origin());
        let named = self.sources.iter().map(move |source| (source.origin(), source.namespace().unwrap_or(home)));
        named.chain(self.patterns.iter().filter_map(origin).map(move |origin| (origin, home)))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outline {
    /// Tells an object from an earlier one of its name.
    pub identity: u64,
    /// Changes with each write that the policy's answer could depend on, and not with the status.
    pub revision: u64,
    pub glimpse: Glimpse,
    /// It has a record, and has not opted out.
    pub is_tracked: bool,
    pub rolls: u64,
    pub interests: Interests,
    /// `None` if the annotation cannot be understood.
    pub pause_period: Option<Duration>,
}

impl Outline {
    pub fn of(workload: &WorkloadId, metadata: &ObjectMeta) -> Self {
        let record = record_of(metadata);
        let annotations: Vec<(&String, &String)> =
            metadata.annotations.iter().flatten().filter(|(key, _)| *key != REVISION).collect();
        let owners =
            Vec::from_iter(metadata.owner_references.iter().flatten().map(|owner| (&owner.uid, owner.controller)));
        Self {
            identity: hash(&metadata.uid),
            revision: hash(&(metadata.generation, annotations, &metadata.labels, owners)),
            glimpse: Glimpse::of(metadata),
            is_tracked: record.as_ref().is_some_and(|record| !record.is_opted_out()),
            rolls: record.as_ref().map_or(0, Record::rolls),
            interests: record.map(|record| Interests::of(workload, &record)).unwrap_or_default(),
            pause_period: humantime::parse_duration(annotation(metadata, PAUSE_PERIOD).unwrap_or("0s").trim()).ok(),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use k8s_openapi::api::apps::v1::Deployment;
    use kube::api::ApiResource;
    use rstest::rstest;
    use serde_json::{Value, json};

    use super::*;

    fn outline(annotations: Value) -> Outline {
        let metadata = serde_json::from_value(json!({"namespace": "shop", "annotations": annotations})).unwrap();
        Outline::of(&WorkloadId::of(&Arc::new(ApiResource::erase::<Deployment>(&())), &metadata), &metadata)
    }

    #[test]
    fn the_record_gives_the_sources_with_their_namespaces() {
        let record = r#"{"v":1,"sources":{"secret/db":{"seen":"skipped"}},"dependsOn":["ops/configmap/restamp"]}"#;
        let sources = outline(json!({"restamp/record": record})).interests.sources;
        assert_eq!(Vec::from_iter(sources.iter().map(SourceId::as_str)), ["ops/configmap/restamp", "shop/secret/db"]);
    }

    #[test]
    fn the_controllers_revision_is_no_write() {
        assert_eq!(outline(json!({REVISION: "2"})).revision, outline(json!({})).revision);
        assert_ne!(outline(json!({"restamp/hold": "true"})).revision, outline(json!({})).revision);
    }

    #[rstest]
    #[case("5m", Some(300))]
    #[case(" 1h30m\n", Some(5400))]
    #[case("1.5h", Some(5400))]
    #[case("0", Some(0))]
    #[case("5", None)]
    fn a_pause_period_is_a_go_duration(#[case] text: &str, #[case] seconds: Option<u64>) {
        assert_eq!(outline(json!({PAUSE_PERIOD: text})).pause_period, seconds.map(Duration::from_secs));
    }
}
