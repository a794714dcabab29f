//! A workload of any kind, and the count of its rollouts as Kubernetes' own controllers see them.

use restamp_e2e::{
    cluster::{Finished, Kubectl, eventually},
    objects::{container, deployment},
};
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Deployment,
    StatefulSet,
    DaemonSet,
    /// A custom resource, which no controller acts on.
    Fleet,
}

impl Kind {
    pub const ALL: [Self; 4] = [Self::Deployment, Self::StatefulSet, Self::DaemonSet, Self::Fleet];
}

pub fn fleet_definition() -> Value {
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "fleets.example.com"},
        "spec": {
            "group": "example.com",
            "scope": "Namespaced",
            "names": {"kind": "Fleet", "plural": "fleets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
        },
    })
}

pub struct Workload {
    kubectl: Kubectl,
    kind: Kind,
    name: String,
    /// Such as `deployment/web`.
    pub path: String,
    pub manifest: Value,
}

impl Workload {
    /// Uses `configmap/app` and `secret/db`, and is not created yet.
    pub fn new(kubectl: &Kubectl, kind: Kind, name: &str, annotations: Value) -> Self {
        let mut manifest = deployment(name, annotations, &["configmap/app", "secret/db"]);
        manifest["kind"] = format!("{kind:?}").into();
        if kind == Kind::Fleet {
            manifest["apiVersion"] = "example.com/v1".into();
        }
        Self {
            kubectl: kubectl.clone(),
            kind,
            name: name.to_owned(),
            path: format!("{kind:?}/{name}").to_lowercase(),
            manifest,
        }
    }

    /// A tracked workload, created and rolled out.
    pub fn running(kubectl: &Kubectl, kind: Kind, name: &str) -> Self {
        let workload = Self::new(kubectl, kind, name, json!({"restamp/track": "true"}));
        workload.send(&["apply"]);
        workload.assert_revisions(1);
        workload
    }

    #[track_caller]
    pub fn send(&self, verb: &[&str]) -> Finished {
        self.kubectl.send(verb, std::slice::from_ref(&self.manifest))
    }

    pub fn set_image(&mut self, image: &str) {
        container(&mut self.manifest)["image"] = image.into();
    }

    pub fn touch(&self) -> Finished {
        self.kubectl.merge(&self.path, &json!({}))
    }

    pub fn stored(&self) -> Value {
        self.kubectl.get(&self.path)
    }

    pub fn resource_version(&self) -> Value {
        self.stored()["metadata"]["resourceVersion"].take()
    }

    /// The number of templates that it has had: ReplicaSets, ControllerRevisions or generations.
    pub fn revisions(&self) -> u64 {
        if self.kind == Kind::Fleet {
            return self.stored()["metadata"]["generation"].as_u64().unwrap();
        }
        eventually("the controller has seen the workload", || {
            let stored = self.stored();
            stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
        });
        let history = if self.kind == Kind::Deployment { "replicasets" } else { "controllerrevisions" };
        self.kubectl
            .run(&["get", history, "--output=name", "--selector", &format!("app={}", self.name)])
            .stdout
            .lines()
            .count() as u64
    }

    #[track_caller]
    pub fn assert_revisions(&self, expected: u64) {
        assert_eq!(self.revisions(), expected, "revisions of {}", self.path);
    }

    /// Whether a touch would leave the template as it is, in the policy's own words.
    pub fn is_current(&self) -> bool {
        let touch = ["patch", &self.path, "--type=merge", "--patch={}", "--field-manager=restamp", "--dry-run=server"];
        self.kubectl.attempt(&touch, "").stderr.contains("restamp: receipt: current")
    }

    #[track_caller]
    pub fn wait_until_current(&self) {
        eventually(&format!("{} is current", self.path), || self.is_current());
    }

    /// It is current, with this many revisions.
    #[track_caller]
    pub fn assert_current_at(&self, revisions: u64) {
        assert!(self.is_current(), "{} is not current", self.path);
        self.assert_revisions(revisions);
    }
}
