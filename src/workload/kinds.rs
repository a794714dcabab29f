//! The kinds of workload, and where each keeps its pod template.

const SPEC_TEMPLATE: &str = "/spec/template";

/// The kinds that need no setting, as API group, kind and JSON pointer to the pod template.
pub const BUILT_IN: [(&str, &str, &str); 9] = [
    ("apps", "Deployment", SPEC_TEMPLATE),
    ("apps", "StatefulSet", SPEC_TEMPLATE),
    ("apps", "DaemonSet", SPEC_TEMPLATE),
    ("batch", "CronJob", "/spec/jobTemplate/spec/template"),
    ("extensions", "Deployment", SPEC_TEMPLATE),
    ("extensions", "StatefulSet", SPEC_TEMPLATE),
    ("extensions", "DaemonSet", SPEC_TEMPLATE),
    ("apps.openshift.io", "DeploymentConfig", SPEC_TEMPLATE),
    ("argoproj.io", "Rollout", SPEC_TEMPLATE),
];

/// These cannot roll, and inherit their owner's annotations: a stamped ReplicaSet no longer matches
/// its Deployment, which then makes new ones without end.
const NEVER_STAMPED: [(&str, &str); 5] = [
    ("", "Pod"),
    ("", "ReplicationController"),
    ("apps", "ReplicaSet"),
    ("extensions", "ReplicaSet"),
    ("batch", "Job"),
];

/// A kind from the `workloads` setting.
#[derive(Clone, Debug)]
pub(crate) struct WorkloadKind {
    group: String,
    kind: String,
    template_pointer: String,
}

impl WorkloadKind {
    pub fn custom(group: &str, kind: &str, template_pointer: &str) -> Result<Self, String> {
        if kind.is_empty() || group.contains('/') {
            return Err(format!("{group:?} and {kind:?} must be an API group, without a version, and a kind"));
        }
        if NEVER_STAMPED.contains(&(group, kind)) {
            return Err(format!("a {kind} cannot be rolled; name the kind that owns it"));
        }
        let path = steps(template_pointer);
        if !template_pointer.starts_with('/')
            || path.iter().any(String::is_empty)
            || path.first().is_some_and(|first| first == "metadata")
        {
            return Err(format!("templatePath {template_pointer:?} must be a JSON pointer such as {SPEC_TEMPLATE}"));
        }
        Ok(Self { group: group.to_owned(), kind: kind.to_owned(), template_pointer: template_pointer.to_owned() })
    }
}

/// The path to a kind's pod template, or `None` if the kind is no workload.
pub(crate) fn template_path(group: &str, kind: &str, custom: &[WorkloadKind]) -> Option<Vec<String>> {
    custom
        .iter()
        .map(|row| (row.group.as_str(), row.kind.as_str(), row.template_pointer.as_str()))
        .chain(BUILT_IN)
        .find(|row| (row.0, row.1) == (group, kind))
        .map(|(_, _, pointer)| steps(pointer))
}

fn steps(pointer: &str) -> Vec<String> {
    pointer.split('/').skip(1).map(|step| step.replace("~1", "/").replace("~0", "~")).collect()
}
