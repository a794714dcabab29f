//! Reading what a workload owns.

use std::fmt::Debug;

use k8s_openapi::NamespaceResourceScope;
use kube::{
    Api, Resource, ResourceExt,
    api::{ApiResource, ListParams},
    core::{DynamicResourceScope, Selector},
};
use serde::de::DeserializeOwned;

use super::Debt;
use crate::failure::Failure;

/// A DaemonSet can have thousands of pods.
const PAGE_SIZE: u32 = 100;

impl Debt {
    /// What `keep` makes of each object of kind `K` that the workload controls, read as a `Part`.
    pub(super) async fn owned<K, Part, Kept>(
        &self,
        selector: &Selector,
        keep: impl Fn(Part) -> Kept,
    ) -> Result<Vec<Kept>, Failure>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope>,
        Part: Resource<DynamicType = ApiResource, Scope = DynamicResourceScope> + Clone + Debug + DeserializeOwned,
    {
        let resource = ApiResource::erase::<K>(&());
        let api: Api<Part> = Api::namespaced_with(self.client.clone(), &self.id.namespace, &resource);
        let uid = self.workload.uid().unwrap_or_default();
        let is_owned = |object: &Part| object.owner_references().iter().any(|owner| owner.uid == uid);
        let mut params = ListParams::default().labels_from(selector).limit(PAGE_SIZE);
        let mut kept = Vec::new();
        loop {
            let page = api.list(&params).await.map_err(|error| Failure::of(&error, "list", &resource))?;
            kept.extend(page.items.into_iter().filter(is_owned).map(&keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }
}
