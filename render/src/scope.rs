//! Whether a kind's objects are in namespaces, as far as that can be told with no cluster.

use std::collections::BTreeMap;

use crate::manifest::Manifest;

/// Each of Kubernetes' own API groups, with those of its kinds that are in no namespace.
const CLUSTER_SCOPED: [(&str, &[&str]); 22] = [
    ("", &["ComponentStatus", "Namespace", "Node", "PersistentVolume"]),
    (
        "admissionregistration.k8s.io",
        &[
            "MutatingAdmissionPolicy",
            "MutatingAdmissionPolicyBinding",
            "MutatingWebhookConfiguration",
            "ValidatingAdmissionPolicy",
            "ValidatingAdmissionPolicyBinding",
            "ValidatingWebhookConfiguration",
        ],
    ),
    ("apiextensions.k8s.io", &["CustomResourceDefinition"]),
    ("apiregistration.k8s.io", &["APIService"]),
    ("apps", &[]),
    ("authentication.k8s.io", &["SelfSubjectReview", "TokenReview"]),
    ("authorization.k8s.io", &["SelfSubjectAccessReview", "SelfSubjectRulesReview", "SubjectAccessReview"]),
    ("autoscaling", &[]),
    ("batch", &[]),
    ("certificates.k8s.io", &["CertificateSigningRequest", "ClusterTrustBundle"]),
    ("coordination.k8s.io", &[]),
    ("discovery.k8s.io", &[]),
    ("events.k8s.io", &[]),
    ("flowcontrol.apiserver.k8s.io", &["FlowSchema", "PriorityLevelConfiguration"]),
    ("networking.k8s.io", &["IPAddress", "IngressClass", "ServiceCIDR"]),
    ("node.k8s.io", &["RuntimeClass"]),
    ("policy", &["PodSecurityPolicy"]),
    ("rbac.authorization.k8s.io", &["ClusterRole", "ClusterRoleBinding"]),
    ("resource.k8s.io", &["DeviceClass", "DeviceTaintRule", "ResourceSlice"]),
    ("scheduling.k8s.io", &["PriorityClass"]),
    ("storage.k8s.io", &["CSIDriver", "CSINode", "StorageClass", "VolumeAttachment", "VolumeAttributesClass"]),
    ("storagemigration.k8s.io", &["StorageVersionMigration"]),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Scope {
    Namespaced,
    Cluster,
    /// A custom kind whose definition is not at hand, on an object that names no namespace.
    Unknown,
}

/// The scopes of custom kinds, by group and kind.
pub struct Scopes(BTreeMap<(String, String), Scope>);

impl Scopes {
    /// What the CustomResourceDefinitions among these manifests say.
    pub fn among(manifests: impl Iterator<Item = Manifest>) -> Self {
        let is_definition = |manifest: &Manifest| {
            (manifest.group(), manifest.kind()) == ("apiextensions.k8s.io", "CustomResourceDefinition")
        };
        let row = |definition: Manifest| {
            let scope = if definition.text("/spec/scope") == "Cluster" { Scope::Cluster } else { Scope::Namespaced };
            ((definition.text("/spec/group").to_owned(), definition.text("/spec/names/kind").to_owned()), scope)
        };
        Self(manifests.filter(is_definition).map(row).collect())
    }

    /// The kind counts first, since charts write a namespace into cluster-scoped objects too.
    pub fn of(&self, manifest: &Manifest) -> Scope {
        let built_in = CLUSTER_SCOPED.iter().find(|(group, _)| *group == manifest.group());
        let built_in = built_in
            .map(|(_, kinds)| if kinds.contains(&manifest.kind()) { Scope::Cluster } else { Scope::Namespaced });
        let custom = || self.0.get(&(manifest.group().to_owned(), manifest.kind().to_owned())).copied();
        let by_object = if manifest.namespace_or("").is_empty() { Scope::Unknown } else { Scope::Namespaced };
        built_in.or_else(custom).unwrap_or(by_object)
    }
}
