//! The cluster through Kubewarden's host calls.

use k8s_openapi::{
    ListableResource, NamespaceResourceScope, Resource,
    api::{
        coordination::v1::Lease,
        core::v1::{ConfigMap, Secret},
    },
};
use kubewarden_policy_sdk::{
    Error,
    host_capabilities::kubernetes::{
        GetResourceRequest, ListResourcesByNamespaceRequest, get_resource, list_resources_by_namespace,
    },
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{Cluster, error_text::cause_of};
use crate::model::{content::Content, errors::LookupError, pattern, source::SourceKind};

/// Read, and expected to be missing, to learn whether a kind may be read at all.
const PROBE_NAME: &str = "restamp-access-probe";

pub struct Kubewarden;

impl Cluster for Kubewarden {
    fn get(&mut self, kind: SourceKind, namespace: &str, name: &str) -> Result<Option<Content>, LookupError> {
        Ok(match kind {
            SourceKind::ConfigMap => get::<ConfigMap>(kind, namespace, name)?.map(Content::from),
            SourceKind::Secret => get::<Secret>(kind, namespace, name)?.map(Content::from),
        })
    }

    fn list_names(&mut self, kind: SourceKind, namespace: &str) -> Result<Vec<String>, LookupError> {
        let (selector, masks) = (pattern::field_selector(kind), &["metadata.name"]);
        Ok(match kind {
            SourceKind::ConfigMap => list::<ConfigMap>(kind, namespace, selector, masks)?
                .into_iter()
                .flat_map(|it| it.metadata.name)
                .collect(),
            SourceKind::Secret => {
                list::<Secret>(kind, namespace, selector, masks)?.into_iter().flat_map(|it| it.metadata.name).collect()
            }
        })
    }

    fn get_lease(&mut self, namespace: &str, name: &str) -> Result<Option<Lease>, LookupError> {
        get(SourceKind::ConfigMap, namespace, name)
    }

    fn list_class_statuses(&mut self, namespace: &str) -> Result<Vec<Value>, LookupError> {
        let masks = [
            "metadata.creationTimestamp",
            "metadata.generation",
            "metadata.name",
            "metadata.ownerReferences",
            "metadata.uid",
            "status.objects",
            "status.secretProviderClassName",
        ];
        Ok(list(SourceKind::Secret, namespace, None, &masks)?.into_iter().map(|ClassStatus(status)| status).collect())
    }
}

/// `kind` is the one that an error tells the user to grant.
fn get<K: Resource + DeserializeOwned + Clone>(
    kind: SourceKind,
    namespace: &str,
    name: &str,
) -> Result<Option<K>, LookupError> {
    let request = GetResourceRequest {
        api_version: K::API_VERSION.to_owned(),
        kind: K::KIND.to_owned(),
        name: name.to_owned(),
        namespace: Some(namespace.to_owned()),
        // The cache lasts 5 s: a touch just after a change would see the old content.
        disable_cache: true,
        field_masks: None,
    };
    get_resource(&request).map(Some).or_else(|error| cause::<K>(error, kind, name).map_or(Ok(None), Err))
}

/// The server keeps whatever is listed in memory for good, so `masks` name the fields that are needed.
fn list<K: ListableResource + DeserializeOwned + Clone>(
    kind: SourceKind,
    namespace: &str,
    field_selector: Option<String>,
    masks: &[&str],
) -> Result<Vec<K>, LookupError> {
    // A list that RBAC refuses never returns, whereas a read fails at once.
    get::<K>(kind, namespace, PROBE_NAME)?;
    let request = ListResourcesByNamespaceRequest {
        api_version: K::API_VERSION.to_owned(),
        kind: K::KIND.to_owned(),
        namespace: namespace.to_owned(),
        label_selector: None,
        field_selector,
        field_masks: Some(masks.iter().copied().map(String::from).collect()),
    };
    match list_resources_by_namespace(&request) {
        Ok(list) => Ok(list.items),
        Err(error) => Err(cause::<K>(error, kind, "").unwrap_or(LookupError::Other)),
    }
}

/// `None` if the object does not exist. The SDK's errors end here, since their text can quote a Secret.
fn cause<K: Resource>(error: Error, kind: SourceKind, name: &str) -> Option<LookupError> {
    let Error::HostCall { source, .. } = error else { return Some(LookupError::Malformed) };
    cause_of(&source.to_string(), kind, &[K::API_VERSION, K::KIND].join("/"), name)
}

/// A custom resource of the Secrets Store CSI driver, which k8s-openapi has no type for.
#[derive(Clone, Deserialize)]
struct ClassStatus(Value);

impl Resource for ClassStatus {
    const API_VERSION: &str = "secrets-store.csi.x-k8s.io/v1";
    const GROUP: &str = "secrets-store.csi.x-k8s.io";
    const KIND: &str = "SecretProviderClassPodStatus";
    const URL_PATH_SEGMENT: &str = "secretproviderclasspodstatuses";
    const VERSION: &str = "v1";
    type Scope = NamespaceResourceScope;
}

impl ListableResource for ClassStatus {
    const LIST_KIND: &str = "SecretProviderClassPodStatusList";
}
