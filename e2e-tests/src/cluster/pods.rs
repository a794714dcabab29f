//! Nodes that kwok plays, and ways to steer the pods on them.
//!
//! A pod is ready as soon as it is scheduled, and a Job's pod then succeeds. The annotations below
//! change that. They may stand on a pod template, or be put on a pod and taken off again.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

/// The pod is in CrashLoopBackOff while it has this annotation.
pub const BROKEN: &str = "test/broken";

/// The same, if another annotation or a variable of the pod has one of these space-separated values.
pub const FAILS_ON: &str = "test/fails-on";

/// How long the pod takes to start, such as `2s`.
pub const START_DELAY: &str = "test/start-delay";

/// A Job's pod does not end while it has this annotation.
pub const KEEPS_RUNNING: &str = "test/keeps-running";

/// A DaemonSet has this many pods.
pub const NODES: usize = 2;

pub(super) const STAGES: &str = include_str!("kwok-stages.yaml");

pub(super) fn nodes() -> Vec<Value> {
    let room = json!({"cpu": "1000", "memory": "1Ti", "pods": "10000"});
    let node = |number| {
        json!({
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": format!("node-{number}")},
            "status": {"allocatable": room, "capacity": room},
        })
    };
    (0..NODES).map(node).collect()
}

/// The stamp of a whole ConfigMap or Secret with no `binaryData`, as `docs/stamps.md` defines it.
pub fn digest(source: &Value) -> String {
    let mut hash = Sha256::new();
    for (key, value) in source["data"].as_object().into_iter().flatten() {
        let text = value.as_str().unwrap();
        let bytes = if source["kind"] == "Secret" { STANDARD.decode(text).unwrap() } else { text.into() };
        hash.update([key.as_bytes(), b": ", &bytes, b"\n"].concat());
    }
    hash.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

/// Makes the workload's pods crash when they are stamped with one of these ConfigMaps or Secrets.
pub fn fail_on(workload: &mut Value, sources: &[Value]) {
    let digests: Vec<String> = sources.iter().map(digest).collect();
    workload["spec"]["template"]["metadata"]["annotations"][FAILS_ON] = digests.join(" ").into();
}

pub fn is_ready(pod: &Value) -> bool {
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    pod["metadata"]["deletionTimestamp"].is_null()
        && conditions.any(|condition| condition["type"] == "Ready" && condition["status"] == "True")
}
