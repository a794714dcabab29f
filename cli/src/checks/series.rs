//! A series that a check returns: whose it is, when two are the same, and its text.

use std::{collections::BTreeMap, fmt};

use regex_lite::Regex;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::{report::one_line, workload::WorkloadId};

/// What Kubernetes makes the random parts of names from.
const GENERATED: &str = "[bcdfghjklmnpqrstvwxz2456789]";

/// A pod's name keeps so much of what comes before its random part.
const MAX_PREFIX: usize = 58;

/// A hyphen on each side of a revision's hash.
const MAX_REVISION: usize = 12;

/// These change when a pod is replaced, while its alert goes on.
const LABELS_OF_ONE_POD: [&str; 12] = [
    "container_id",
    "controller_revision_hash",
    "host_ip",
    "id",
    "instance",
    "kubernetes_pod_name",
    "name",
    "node",
    "pod",
    "pod_ip",
    "pod_template_hash",
    "uid",
];

/// The text goes into records and Events.
const MAX_TEXT: usize = 200;

#[derive(Clone, Debug, Deserialize, PartialEq)]
pub(crate) struct Series {
    #[serde(rename = "metric")]
    pub labels: BTreeMap<String, String>,
}

/// A regular expression for the names of a workload's pods, the earlier ones too.
pub(crate) struct PodNames(Regex);

impl PodNames {
    pub fn of(workload: &WorkloadId) -> Self {
        let literal = |name: &str| name.replace(|it: char| !it.is_ascii_alphanumeric() && it != '-', "[.]");
        let (name, kind) = (&workload.name, workload.resource.kind.as_str());
        let pattern = match kind {
            "StatefulSet" => format!("{}-[0-9]+", literal(name)),
            _ if name.len() + MAX_REVISION > MAX_PREFIX => {
                format!("{}.+", literal(&name[..name.floor_char_boundary(MAX_PREFIX)]))
            }
            "Deployment" | "Rollout" => format!("{}-{GENERATED}{{4,10}}-{GENERATED}{{5}}", literal(name)),
            "DaemonSet" | "CloneSet" => format!("{}-{GENERATED}{{5}}", literal(name)),
            _ => format!("{}-.+", literal(name)),
        };
        Self(Regex::new(&format!("^{pattern}$")).expect("the name is escaped"))
    }

    /// Without anchors, which PromQL adds.
    pub fn as_str(&self) -> &str {
        self.0.as_str().trim_matches(['^', '$'])
    }
}

impl Series {
    pub fn pod(&self) -> Option<&String> {
        self.labels.get("pod").or(self.labels.get("kubernetes_pod_name"))
    }

    /// A hash that stays the same when the workload's pods are replaced. `None` if it names another's pod.
    pub fn id(&self, pods: &PodNames) -> Option<String> {
        let pod = self.pod();
        if pod.is_some_and(|pod| !pods.0.is_match(pod)) {
            return None;
        }
        let lasting =
            self.labels.iter().filter(|(name, _)| pod.is_none() || !LABELS_OF_ONE_POD.contains(&name.as_str()));
        let hash = lasting.fold(Sha256::new(), |hash, label| hash.chain_update(serde_json::json!(label).to_string()));
        Some(hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect())
    }
}

/// Such as `HighErrorRate{pod="web-0"}`.
impl fmt::Display for Series {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = self.labels.get("alertname").or(self.labels.get("__name__")).map_or("", String::as_str);
        let others =
            self.labels.iter().filter(|(name, _)| !["__name__", "alertname", "alertstate"].contains(&&***name));
        let others = Vec::from_iter(others.map(|(name, value)| format!("{name}={value:?}")));
        formatter.write_str(&shortened(&format!("{name}{{{}}}", others.join(", "))))
    }
}

pub(super) fn shortened(text: &str) -> String {
    let start = &text[..text.floor_char_boundary(MAX_TEXT)];
    one_line(start) + if start.len() < text.len() { "…" } else { "" }
}
