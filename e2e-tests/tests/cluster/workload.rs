//! A workload of any kind, and the count of its rollouts as Kubernetes' own controllers see them.

use restamp_e2e::{
    cluster::{Finished, History, Kubectl, eventually, pods},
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

/// Those of Kubewarden's custom resources that the chart makes.
pub fn kubewarden_definitions() -> [Value; 2] {
    [("PolicyServer", "policyservers"), ("ClusterAdmissionPolicy", "clusteradmissionpolicies")].map(|(kind, plural)| {
        let mut definition = definition("policies.kubewarden.io/v1", kind, plural);
        definition["spec"]["scope"] = "Cluster".into();
        definition
    })
}

/// A namespaced custom resource that may hold anything.
pub fn definition(api_version: &str, kind: &str, plural: &str) -> Value {
    let (group, version) = api_version.split_once('/').unwrap();
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group,
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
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

    /// How often it has had a new template, the first and a return to an earlier one included.
    pub fn revisions(&self) -> u64 {
        if self.kind == Kind::Fleet {
            return self.stored()["metadata"]["generation"].as_u64().unwrap();
        }
        eventually("the controller has seen the workload", || {
            let stored = self.stored();
            stored["status"]["observedGeneration"] == stored["metadata"]["generation"]
        });
        // A count of these objects would miss a return, which reuses one.
        let (history, number) = match self.kind {
            Kind::Deployment => ("replicasets", "/metadata/annotations/deployment.kubernetes.io~1revision"),
            _ => ("controllerrevisions", "/revision"),
        };
        let number = |revision: &Value| revision.pointer(number)?.to_string().trim_matches('"').parse().ok();
        self.owned(history).iter().filter_map(number).max().unwrap_or(0)
    }

    /// By name, and with those that are being deleted.
    pub fn pods(&self) -> Vec<Value> {
        self.owned("pods")
    }

    /// Waits until it has this many pods, all of them ready.
    #[track_caller]
    pub fn wait_for_ready_pods(&self, count: usize) {
        eventually(&format!("{} has {count} ready pods", self.path), || {
            let pods = self.pods();
            pods.len() == count && pods.iter().all(pods::is_ready)
        });
    }

    /// Deletes a StatefulSet's pod, and waits until another has its name.
    #[track_caller]
    pub fn replace_pod(&self, ordinal: usize) {
        let path = format!("pod/{}-{ordinal}", self.name);
        let uid =
            || self.kubectl.run(&["get", &path, "--ignore-not-found", "--output=jsonpath={.metadata.uid}"]).stdout;
        let old = uid();
        // kubectl's own wait can miss the deletion, and then watches the replacement for ever.
        self.kubectl.run(&["delete", "--wait=false", &path]);
        eventually(&format!("{path} is replaced"), || !["", &old].contains(&&*uid()));
    }

    fn owned(&self, resource: &str) -> Vec<Value> {
        let list = self.kubectl.run(&["get", resource, "--output=json", "--selector", &format!("app={}", self.name)]);
        list.json()["items"].as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn assert_revisions(&self, expected: u64) {
        assert_eq!(self.revisions(), expected, "revisions of {}", self.path);
    }

    /// Whether its template was last changed when its sources held what they hold now.
    pub fn is_current(&self) -> bool {
        History::open(&self.kubectl).runs_on_present_content(&self.stored())
    }

    #[track_caller]
    pub fn wait_until_current(&self) {
        eventually(&format!("{} is current", self.path), || self.is_current());
    }

    /// It is current, with this many revisions, and a touch would not add one.
    #[track_caller]
    pub fn assert_current_at(&self, revisions: u64) {
        assert!(self.is_current(), "{} is not current", self.path);
        self.assert_revisions(revisions);
        let touch = ["patch", &self.path, "--type=merge", "--patch={}", "--dry-run=server", "--output=json"];
        let touched = self.kubectl.run(&touch).json();
        assert_eq!(touched["spec"]["template"], self.stored()["spec"]["template"], "a touch of {}", self.path);
    }
}
