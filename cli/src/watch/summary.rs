//! The little that the watcher keeps of a workload, and of a touch's result.

use std::{
    collections::BTreeSet,
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use kube::api::ObjectMeta;
use restamp_policy::{receipt::Finding, source::SourceId};

use crate::{
    failure::Failure,
    touch::{Touched, WorkloadId, annotation, record_of},
};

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

#[derive(Clone, Debug, Default)]
pub struct Summary {
    /// Tells an object from an earlier one of its name.
    pub identity: u64,
    /// Changes with each write that the policy's answer could depend on, and not with the status.
    pub revision: u64,
    pub has_record: bool,
    pub rolls: u64,
    pub interests: Interests,
    /// `None` if the annotation cannot be understood.
    pub pause_period: Option<Duration>,
}

impl Summary {
    pub fn of(workload: &WorkloadId, metadata: &ObjectMeta) -> Self {
        let record = record_of(metadata);
        let placed = |source: &SourceId| {
            SourceId::new(source.namespace().or(Some(&workload.namespace)), source.kind(), source.name()).ok()
        };
        let annotations: Vec<(&String, &String)> =
            metadata.annotations.iter().flatten().filter(|(key, _)| *key != REVISION).collect();
        Self {
            identity: hash(&metadata.uid),
            revision: hash(&(metadata.generation, annotations)),
            has_record: record.is_some(),
            rolls: record.as_ref().map_or(0, |record| record.rolls()),
            interests: Interests {
                sources: record.iter().flat_map(|record| record.watched_sources()).filter_map(placed).collect(),
                patterns: record.iter().flat_map(|record| record.watched_patterns()).map(String::from).collect(),
            },
            pause_period: humantime::parse_duration(annotation(metadata, PAUSE_PERIOD).unwrap_or("0s").trim()).ok(),
        }
    }
}

pub fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// How a touch ended, with the workload as it was afterwards.
#[derive(Debug)]
pub enum Outcome {
    /// The policy saw it and read every source.
    Confirmed(Summary),
    Unreadable(Summary),
    Unanswered(Summary),
    Failed,
    Gone,
}

impl Outcome {
    pub fn of(workload: &WorkloadId, result: &Result<Touched, Failure>) -> Self {
        let touched = match result {
            Ok(touched) => touched,
            Err(Failure::NotFound) => return Self::Gone,
            Err(_) => return Self::Failed,
        };
        let summary = Summary::of(workload, &touched.metadata);
        match &touched.receipt {
            None => Self::Unanswered(summary),
            Some(receipt) if receipt.sources(Finding::Unreadable).is_some() => Self::Unreadable(summary),
            Some(_) => Self::Confirmed(summary),
        }
    }

    pub fn summary(&self) -> Option<&Summary> {
        match self {
            Self::Confirmed(summary) | Self::Unreadable(summary) | Self::Unanswered(summary) => Some(summary),
            Self::Failed | Self::Gone => None,
        }
    }

    pub fn word(&self) -> &'static str {
        match self {
            Self::Confirmed(_) => "confirmed",
            Self::Unreadable(_) => "unreadable",
            Self::Unanswered(_) => "unanswered",
            Self::Failed => "failed",
            Self::Gone => "gone",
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

    fn summary(annotations: Value) -> Summary {
        let metadata = serde_json::from_value(json!({"namespace": "shop", "annotations": annotations})).unwrap();
        Summary::of(&WorkloadId::of(&Arc::new(ApiResource::erase::<Deployment>(&())), &metadata), &metadata)
    }

    #[test]
    fn the_record_gives_the_sources_with_their_namespaces() {
        let record = r#"{"v":1,"sources":{"secret/db":{"seen":"skipped"}},"dependsOn":["ops/configmap/restamp"]}"#;
        let sources = summary(json!({"restamp/record": record})).interests.sources;
        assert_eq!(Vec::from_iter(sources.iter().map(SourceId::as_str)), ["ops/configmap/restamp", "shop/secret/db"]);
    }

    #[test]
    fn the_controllers_revision_is_no_write() {
        assert_eq!(summary(json!({REVISION: "2"})).revision, summary(json!({})).revision);
        assert_ne!(summary(json!({"restamp/hold": "true"})).revision, summary(json!({})).revision);
    }

    #[rstest]
    #[case("5m", Some(300))]
    #[case(" 1h30m\n", Some(5400))]
    #[case("1.5h", Some(5400))]
    #[case("0", Some(0))]
    #[case("5", None)]
    fn a_pause_period_is_a_go_duration(#[case] text: &str, #[case] seconds: Option<u64>) {
        assert_eq!(summary(json!({PAUSE_PERIOD: text})).pause_period, seconds.map(Duration::from_secs));
    }
}
