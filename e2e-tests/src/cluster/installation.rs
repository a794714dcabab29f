//! The chart's output, put to work. This does the part of Kubewarden's controller and of a kubelet.

use std::{fs, process::Command};

use base64::{Engine, engine::general_purpose::STANDARD};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{ControlPlane, Kubectl, PolicyServer, Process, ServerKind, eventually, free_port, run};
use crate::{module::Module, objects::deployment, project_root, workspace_binary};

pub struct Installation {
    objects: Vec<Value>,
    /// Of the release, its service accounts, and the policy server.
    namespace: String,
}

impl Installation {
    /// Renders the chart with `values` as the release `namespace`.
    pub fn render(namespace: &str, values: &Value) -> Self {
        let mut helm = Command::new("helm");
        helm.args(["template", namespace, "--namespace", namespace, "--values=-"])
            .arg(project_root().join("charts/restamp"));
        let yaml =
            run(helm.arg(format!("--set-string=kubewardenNamespace={namespace}")), &values.to_string()).ok().stdout;
        let objects = yaml_serde::Deserializer::from_str(&yaml).map(|document| Value::deserialize(document).unwrap());
        Self { objects: objects.collect(), namespace: namespace.to_owned() }
    }

    /// The first object of this kind.
    #[track_caller]
    pub fn object(&self, kind: &str) -> &Value {
        self.objects.iter().find(|object| object["kind"] == kind).unwrap_or_else(|| panic!("the chart has no {kind}"))
    }

    /// For a test to spoil.
    pub fn object_mut(&mut self, kind: &str) -> &mut Value {
        self.objects.iter_mut().find(|object| object["kind"] == kind).unwrap()
    }

    /// Creates the namespace, the accounts and their rights.
    pub fn grant(&self, plane: &ControlPlane) {
        let is_rbac = |object: &&Value| {
            object["kind"] == "ServiceAccount" || object["apiVersion"] == "rbac.authorization.k8s.io/v1"
        };
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.namespace}});
        let objects: Vec<Value> =
            [&namespace].into_iter().chain(self.objects.iter().filter(is_rbac)).cloned().collect();
        plane.admin(&self.namespace).send(&["apply", "--server-side"], &objects);
    }

    /// The policy's entry in `policies.yml`.
    pub fn policy_entry(&self, kind: ServerKind, plane: &ControlPlane) -> Value {
        let spec = &self.object("ClusterAdmissionPolicy")["spec"];
        json!({
            "module": kind.module_url(&Module::default_path(), plane.folder()),
            "policyMode": spec["mode"].as_str().unwrap_or("protect"),
            "allowedToMutate": spec["mutating"],
            "settings": spec["settings"],
            "contextAwareResources": spec["contextAwareResources"],
            "timeoutEvalSeconds": spec["timeoutEvalSeconds"],
            "hostCapabilities": ["*"],
        })
    }

    pub fn server_account(&self, plane: &ControlPlane) -> Kubectl {
        plane.service_account(
            &self.namespace,
            self.object("PolicyServer")["spec"]["serviceAccountName"].as_str().unwrap(),
        )
    }

    pub fn watcher_account(&self, plane: &ControlPlane) -> Kubectl {
        plane.service_account(&self.namespace, self.watcher_pod()["serviceAccountName"].as_str().unwrap())
    }

    /// Starts the policy server, and waits until the API server calls it for workloads in `namespace`.
    pub fn serve(&self, kind: ServerKind, plane: &ControlPlane, namespace: &str) -> PolicyServer {
        let policies = json!({"restamp": self.policy_entry(kind, plane)});
        let server = PolicyServer::start(kind, plane, &self.server_account(plane), &policies);
        let spec = &self.object("ClusterAdmissionPolicy")["spec"];
        let ca_bundle = STANDARD.encode(fs::read(plane.folder().join("tls.crt")).unwrap());
        let mut webhook = json!({
            "name": "restamp.kubewarden.admission",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("{}/validate/restamp", server.url()), "caBundle": ca_bundle},
        });
        for field in ["rules", "failurePolicy", "timeoutSeconds", "namespaceSelector", "matchConditions"] {
            webhook[field] = spec[field].clone();
        }
        let admin = plane.admin(namespace);
        admin.apply(&[json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": self.namespace},
            "webhooks": [webhook],
        })]);
        let probe = [deployment("probe", json!({"restamp/probe": ""}), &[])];
        eventually("the webhook is in force", || {
            admin.send(&["create", "--dry-run=server"], &probe).stderr.contains("restamp: ")
        });
        server
    }

    /// Runs the watcher with the chart's arguments and account. Gives its port too.
    pub fn start_watcher(&self, account: &Kubectl) -> (Process, u16) {
        let port = free_port();
        let arguments =
            self.watcher_pod()["containers"][0]["args"].as_array().unwrap().iter().filter_map(Value::as_str);
        let mut command = account.command(workspace_binary("restamp"));
        command
            .args(arguments.filter(|argument| !argument.starts_with("--listen")))
            .arg(format!("--listen=127.0.0.1:{port}"));
        (Process::start(command), port)
    }

    fn watcher_pod(&self) -> &Value {
        &self.object("Deployment")["spec"]["template"]["spec"]
    }
}
