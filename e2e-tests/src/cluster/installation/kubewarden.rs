//! What Kubewarden's controller 1.36 makes of a PolicyServer and a ClusterAdmissionPolicy.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};
use tempfile::TempDir;

use super::{Container, Installation, container, items, text};
use crate::{
    cluster::{ControlPlane, PolicyServer, ServerKind, free_port},
    module::Module,
};

impl Installation {
    /// The policy's entry in `policies.yml`.
    pub fn policy_entry(&self, kind: ServerKind, plane: &ControlPlane) -> Value {
        let spec = &self.object("ClusterAdmissionPolicy")["spec"];
        json!({
            "module": kind.module_url(&Module::default_path(), plane.folder()),
            "policyMode": spec["mode"],
            "allowedToMutate": spec["mutating"],
            "settings": spec["settings"],
            "contextAwareResources": spec["contextAwareResources"],
            "timeoutEvalSeconds": spec["timeoutEvalSeconds"],
            "hostCapabilities": ["*"],
        })
    }

    /// Serves `policies`, the content of a `policies.yml`, with the PolicyServer's account and variables.
    pub fn start_server(&self, kind: ServerKind, plane: &ControlPlane, policies: &Value) -> PolicyServer {
        let root = TempDir::new_in(plane.folder()).unwrap().keep();
        fs::write(root.join("policies.yml"), policies.to_string()).unwrap();
        // Without a trust root of its own it would fetch Sigstore's.
        fs::write(root.join("trust.json"), "{}").unwrap();
        let arguments = [
            "--policies=policies.yml",
            "--cert-file=../tls.crt",
            "--key-file=../tls.key",
            "--sigstore-trust-config=trust.json",
            "--log-level=warn",
        ];
        let variables = container::variables(&self.object("PolicyServer")["spec"]["env"]);
        let container = Container { arguments: arguments.map(String::from).into(), variables, root };
        PolicyServer::run(kind, &self.server_account(plane), container, free_port())
    }

    pub(super) fn serve_as_controller(&self, kind: ServerKind, plane: &ControlPlane) -> PolicyServer {
        let policies = json!({"restamp": self.policy_entry(kind, plane)});
        let server = self.start_server(kind, plane, &policies);
        // There may be more, for Pods and for statuses. They differ only in what reaches them.
        let policies = self.objects.iter().filter(|object| object["kind"] == "ClusterAdmissionPolicy");
        let webhook = |policy| self.webhook(policy, &server, plane);
        plane.admin("default").apply(&[json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": self.object("PolicyServer")["metadata"]["labels"]["app.kubernetes.io/instance"]},
            "webhooks": Vec::from_iter(policies.map(webhook)),
        })]);
        server
    }

    fn webhook(&self, policy: &Value, server: &PolicyServer, plane: &ControlPlane) -> Value {
        let ca_bundle = STANDARD.encode(fs::read(plane.folder().join("tls.crt")).unwrap());
        let mut webhook = json!({
            "name": format!("{}.kubewarden.admission", text(&policy["metadata"]["name"])),
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": format!("{}/validate/restamp", server.url()), "caBundle": ca_bundle},
        });
        for field in ["rules", "failurePolicy", "timeoutSeconds", "objectSelector", "matchConditions"] {
            webhook[field] = policy["spec"][field].clone();
        }
        // It drops matchLabels, and leaves out its own namespace.
        let own = &self.part("policy-server", "ServiceAccount")["metadata"]["namespace"];
        let mut expressions = vec![json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": [own]})];
        expressions.extend(items(&policy["spec"]["namespaceSelector"]["matchExpressions"]).cloned());
        webhook["namespaceSelector"] = json!({"matchExpressions": expressions});
        webhook
    }
}
