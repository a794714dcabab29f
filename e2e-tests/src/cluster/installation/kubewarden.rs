//! What Kubewarden's controller 1.36 makes of a PolicyServer and a ClusterAdmissionPolicy.

use std::fs;

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Value, json};

use super::{Installation, items};
use crate::{
    cluster::{ControlPlane, PolicyServer, ServerKind},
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

    pub(super) fn serve_as_controller(&self, kind: ServerKind, plane: &ControlPlane) -> PolicyServer {
        let policies = json!({"restamp": self.policy_entry(kind, plane)});
        let server = PolicyServer::start(kind, plane, &self.server_account(plane), &policies);
        let policy = self.object("ClusterAdmissionPolicy");
        let ca_bundle = STANDARD.encode(fs::read(plane.folder().join("tls.crt")).unwrap());
        let mut webhook = json!({
            "name": "restamp.kubewarden.admission",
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

        plane.admin("default").apply(&[json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "MutatingWebhookConfiguration",
            "metadata": {"name": policy["metadata"]["labels"]["app.kubernetes.io/instance"]},
            "webhooks": [webhook],
        })]);
        server
    }
}
