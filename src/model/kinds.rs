//! The kinds of workload. A row says where a kind keeps its pod template, how else it can restart,
//! and when it is healthy.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

const SPEC_TEMPLATE: &str = "/spec/template";

/// How a change restarts a workload's pods.
#[derive(Clone, Copy, Debug, Deserialize, Eq, Hash, Ord, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Restart {
    /// New stamps, which the workload's own controller rolls out.
    Rollout,
    /// New stamps, after which the command evicts the pods of an `OnDelete` workload.
    Evict,
    /// An Argo Rollout's `spec.restartAt`, and no stamps.
    RestartAt,
    /// New stamps, after which the command starts a Job from the CronJob.
    Job,
}

impl Restart {
    pub(crate) const ALL: [Self; 4] = [Self::Rollout, Self::Evict, Self::RestartAt, Self::Job];

    /// The mechanism as users write it.
    pub fn word(self) -> &'static str {
        match self {
            Self::Rollout => "rollout",
            Self::Evict => "evict",
            Self::RestartAt => "restartAt",
            Self::Job => "job",
        }
    }
}

/// How a kind's status tells that a rollout is complete.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Health {
    Deployment,
    StatefulSet,
    DaemonSet,
    Rollout,
    DeploymentConfig,
    Knative,
    /// A `Ready` or `Available` condition at the current generation.
    Conditions,
    /// It has no pods of its own to judge by.
    None,
}

/// The kinds that need no setting: API group, kind, JSON pointer to the pod template, the mechanism that the kind has
/// beside a rollout, and health.
pub const BUILT_IN: [(&str, &str, &str, Restart, Health); 9] = [
    ("apps", "Deployment", SPEC_TEMPLATE, Restart::Rollout, Health::Deployment),
    ("apps", "StatefulSet", SPEC_TEMPLATE, Restart::Evict, Health::StatefulSet),
    ("apps", "DaemonSet", SPEC_TEMPLATE, Restart::Evict, Health::DaemonSet),
    ("batch", "CronJob", "/spec/jobTemplate/spec/template", Restart::Job, Health::None),
    ("extensions", "Deployment", SPEC_TEMPLATE, Restart::Rollout, Health::Deployment),
    ("extensions", "StatefulSet", SPEC_TEMPLATE, Restart::Evict, Health::StatefulSet),
    ("extensions", "DaemonSet", SPEC_TEMPLATE, Restart::Evict, Health::DaemonSet),
    ("apps.openshift.io", "DeploymentConfig", SPEC_TEMPLATE, Restart::Rollout, Health::DeploymentConfig),
    ("argoproj.io", "Rollout", SPEC_TEMPLATE, Restart::RestartAt, Health::Rollout),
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

/// A kind of workload.
#[derive(Clone, Debug)]
pub struct Kind {
    pub(crate) group: Cow<'static, str>,
    pub(crate) name: Cow<'static, str>,
    template_pointer: Cow<'static, str>,
    own_restart: Restart,
    pub(crate) health: Health,
}

impl Kind {
    /// A built-in kind, or else one with its template at `spec.template` and conditions in its status.
    pub fn of(group: &str, name: &str) -> Self {
        built_in().find(|kind| kind.is(group, name)).unwrap_or_else(|| Self {
            group: group.to_owned().into(),
            name: name.to_owned().into(),
            template_pointer: SPEC_TEMPLATE.into(),
            own_restart: Restart::Rollout,
            health: if group == "serving.knative.dev" { Health::Knative } else { Health::Conditions },
        })
    }

    /// The JSON pointer to the pod template.
    pub fn template_pointer(&self) -> &str {
        &self.template_pointer
    }

    /// A kind from the `workloads` setting.
    pub(crate) fn custom(group: &str, name: &str, template_pointer: &str) -> Result<Self, String> {
        if name.is_empty() || group.contains('/') {
            return Err(format!("{group:?} and {name:?} must be an API group, without a version, and a kind"));
        }
        if NEVER_STAMPED.contains(&(group, name)) {
            return Err(format!("a {name} cannot be rolled; name the kind that owns it"));
        }
        let path = template_pointer.strip_prefix('/').unwrap_or_default();
        if path.split('/').any(str::is_empty) || path.split('/').next() == Some("metadata") {
            return Err(format!("templatePath {template_pointer:?} must be a JSON pointer such as {SPEC_TEMPLATE}"));
        }
        Ok(Self { template_pointer: template_pointer.to_owned().into(), ..Self::of(group, name) })
    }

    /// `None` if the kind is no workload.
    pub(crate) fn find(group: &str, name: &str, custom: &[Self]) -> Option<Self> {
        custom.iter().cloned().chain(built_in()).find(|kind| kind.is(group, name))
    }

    pub(crate) fn can(&self, restart: Restart) -> bool {
        [Restart::Rollout, self.own_restart].contains(&restart)
    }

    fn is(&self, group: &str, name: &str) -> bool {
        self.group == group && self.name == name
    }
}

pub(crate) fn built_in_named(name: &str) -> Option<Kind> {
    built_in().find(|kind| kind.name == name)
}

fn built_in() -> impl Iterator<Item = Kind> {
    BUILT_IN.into_iter().map(|(group, name, pointer, own_restart, health)| Kind {
        group: group.into(),
        name: name.into(),
        template_pointer: pointer.into(),
        own_restart,
        health,
    })
}
