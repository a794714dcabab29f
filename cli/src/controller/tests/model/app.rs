//! A workload as its owner describes it, and its manifest.

use serde_json::{Value, json};

use super::Kind;
use crate::controller::tests::api::{Address, address, merge};

pub const APP: &str = "configmap/app";

/// The API server gives it to each Deployment that names none.
const DEFAULT_DEADLINE: u32 = 600;

#[derive(Clone, Debug)]
pub struct App {
    pub kind: Kind,
    pub namespace: &'static str,
    /// If empty, the world numbers it.
    pub name: String,
    pub replicas: usize,
    /// Sources with their keys, or with none for all of them.
    pub reads: Vec<(&'static str, &'static [&'static str])>,
    pub is_paced: bool,
    pub is_held: bool,
    pub is_pinned: bool,
    /// The sources that it reads live although it is pinned.
    pub live: &'static [&'static str],
    /// The sources that it can start without. They are absent at first.
    pub optional: &'static [&'static str],
    /// Its name chooses a [`Program`](super::Program).
    pub image: String,
    /// A PodDisruptionBudget with `maxUnavailable: 1`.
    pub has_budget: bool,
    /// Its old revisions stay although it is pinned, and with them their copies.
    pub keeps_history: bool,
    pub order: Option<i32>,
    /// From and to, in minutes after noon. With none it is always open.
    pub windows: &'static [(u32, u32)],
    pub pause_period: Option<u32>,
    /// The seconds from a container's start until it is ready.
    pub startup: f64,
    /// The seconds that a startup probe allows for that.
    pub startup_probe: Option<u32>,
    /// A Deployment's `progressDeadlineSeconds`.
    pub progress_deadline: u32,
    /// How often each pod crashes before it runs, as while its proxy starts.
    pub false_starts: u32,
    /// Each new pod writes the key `a` of [`APP`], as an init step might.
    pub writes_its_source: bool,
    /// It was created before the policy was installed, and so has no stamps.
    pub is_adopted: bool,
    /// A merge patch for its manifest.
    pub extra: Value,
}

impl App {
    /// A Deployment that reads these keys of [`APP`].
    pub fn immediate(keys: &'static [&'static str]) -> Self {
        Self {
            kind: Kind::Deployment,
            namespace: "shop",
            name: String::new(),
            replicas: 2,
            reads: vec![(APP, keys)],
            is_paced: false,
            is_held: false,
            is_pinned: false,
            live: &[],
            optional: &[],
            image: "app:1".to_owned(),
            has_budget: false,
            keeps_history: false,
            order: None,
            windows: &[],
            pause_period: None,
            startup: 1.0,
            startup_probe: None,
            progress_deadline: DEFAULT_DEADLINE,
            false_starts: 0,
            writes_its_source: false,
            is_adopted: false,
            extra: json!({}),
        }
    }

    pub fn paced(keys: &'static [&'static str]) -> Self {
        Self { is_paced: true, ..Self::immediate(keys) }
    }

    /// That many paced Deployments that read the key `a`.
    pub fn many(count: usize) -> Vec<Self> {
        vec![Self::paced(&["a"]); count]
    }

    pub fn address(&self) -> Address {
        address(self.kind.row().plural, self.namespace, &self.name)
    }

    /// The sources that it asks to have pinned.
    pub fn pinned(&self) -> impl Iterator<Item = &'static str> {
        self.reads.iter().map(|(source, _)| *source).filter(|source| self.is_pinned && !self.live.contains(source))
    }

    /// The seconds that its owner allows for a start, or 0.
    pub fn own_deadline(&self) -> u32 {
        let chosen = if self.progress_deadline == DEFAULT_DEADLINE { 0 } else { self.progress_deadline };
        chosen.max(self.startup_probe.unwrap_or(0))
    }

    pub fn is_in_window(&self, time: f64) -> bool {
        let includes = |&(from, to): &(u32, u32)| (f64::from(from)..f64::from(to)).contains(&(time / 60.0));
        self.windows.is_empty() || self.windows.iter().any(includes)
    }

    pub fn manifest(&self) -> Value {
        let (row, labels) = (self.kind.row(), json!({"app": self.name}));
        let template = json!({"metadata": {"labels": labels}, "spec": {"containers": [self.container()]}});
        let mut spec = json!({"selector": {"matchLabels": labels}, "template": template});
        match self.kind {
            Kind::CronJob => spec = json!({"schedule": "@daily", "jobTemplate": {"spec": {"template": template}}}),
            Kind::DaemonSet => {}
            _ => spec["replicas"] = self.replicas.into(),
        }
        if self.kind == Kind::Deployment {
            spec["progressDeadlineSeconds"] = self.progress_deadline.into();
        }
        if self.kind == Kind::Evicted {
            spec["updateStrategy"]["type"] = "OnDelete".into();
        }
        let mut manifest = json!({
            "apiVersion": format!("{}/v1", row.group),
            "kind": row.kind,
            "metadata": {"name": self.name, "namespace": self.namespace, "labels": labels},
            "spec": spec,
        });
        merge(&mut manifest["metadata"]["annotations"], self.annotations());
        merge(&mut manifest, self.extra.clone());
        manifest
    }

    /// As a merge patch.
    pub fn annotations(&self) -> Value {
        let time = |minutes: u32| format!("{}:{:02}", 12 + minutes / 60, minutes % 60);
        let windows = Vec::from_iter(self.windows.iter().map(|&(from, to)| format!("{}-{}", time(from), time(to))));
        let restart = match self.kind {
            Kind::Evicted => Some("evict"),
            Kind::CronJob => Some("job"),
            _ => None,
        };
        json!({
            "restamp/track": "true",
            "restamp/rollout": self.is_paced.then_some("paced"),
            "restamp/hold": self.is_held.then_some("true"),
            "restamp/pin": self.is_pinned.then(|| Vec::from_iter(self.pinned()).join(",")),
            "restamp/order": self.order.map(|order| order.to_string()),
            "restamp/window": (!windows.is_empty()).then(|| windows.join("; ")),
            "restamp/restart": restart,
            "deployment.reloader.stakater.com/pause-period": self.pause_period.map(|seconds| format!("{seconds}s")),
        })
    }

    pub fn container(&self) -> Value {
        let (mut variables, mut whole) = (Vec::new(), Vec::new());
        for (source, keys) in &self.reads {
            let (kind, name) = source.split_once('/').unwrap();
            let kind = if kind == "secret" { "secret" } else { "configMap" };
            let reference = |key: Option<&str>| {
                let mut reference = json!({"name": name});
                merge(&mut reference, json!({"key": key, "optional": self.optional.contains(source).then_some(true)}));
                reference
            };
            let variable = |key: &&str| json!({"name": format!("{name}_{key}"), "valueFrom": {format!("{kind}KeyRef"): reference(Some(key))}});
            variables.extend(keys.iter().map(variable));
            whole.extend(keys.is_empty().then(|| json!({format!("{kind}Ref"): reference(None)})));
        }
        let mut container = json!({"name": "app", "image": self.image, "env": variables, "envFrom": whole});
        if let Some(seconds) = self.startup_probe {
            container["startupProbe"] =
                json!({"tcpSocket": {"port": 80}, "periodSeconds": 10, "failureThreshold": seconds / 10});
        }
        container
    }
}
