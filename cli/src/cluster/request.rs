//! Reading and creating objects of any kind, with errors that name the permission that was needed.

use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject, GetParams, GroupVersionKind, ListParams, PostParams},
    core::{ListMeta, Request},
};
use restamp_policy::source::Origin;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::error::RequestError;

/// A page is held whole while it is decoded, and a DaemonSet can have thousands of pods.
const PAGE_SIZE: u32 = 50;

/// The field manager of the objects that restamp creates.
pub(crate) const CREATOR: &str = "restamp";

/// The objects of one kind, in one namespace or in all.
#[derive(Clone, Copy)]
pub(crate) struct Collection<'a> {
    pub client: &'a Client,
    pub resource: &'a ApiResource,
    pub namespace: Option<&'a str>,
}

type Built = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

impl<'a> Collection<'a> {
    pub fn namespaced(client: &'a Client, resource: &'a ApiResource, namespace: &'a str) -> Self {
        Self { client, resource, namespace: Some(namespace) }
    }

    pub fn request(self) -> Request {
        Request::new(DynamicObject::url_path(self.resource, self.namespace))
    }

    pub async fn get<T: DeserializeOwned>(self, name: &str) -> Result<T, RequestError> {
        self.send("get", self.request().get(name, &GetParams::default())).await
    }

    /// What `keep` makes of the objects of every page.
    pub async fn list<T: DeserializeOwned, Kept>(
        self,
        mut params: ListParams,
        mut keep: impl FnMut(T) -> Option<Kept>,
    ) -> Result<Vec<Kept>, RequestError> {
        #[derive(Deserialize)]
        struct Page<T> {
            #[serde(default)]
            metadata: ListMeta,
            items: Option<Vec<T>>,
        }

        params.limit.get_or_insert(PAGE_SIZE);
        let mut kept = Vec::new();
        loop {
            let page: Page<T> = self.send("list", self.request().list(&params)).await?;
            kept.extend(page.items.into_iter().flatten().filter_map(&mut keep));
            params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(kept);
            }
        }
    }

    /// One object, for someone who may list but perhaps not get.
    pub async fn find<T: DeserializeOwned>(self, name: &str) -> Result<T, RequestError> {
        let params = ListParams::default().fields(&format!("metadata.name={name}"));
        self.list(params, Some).await?.pop().ok_or(RequestError::NotFound)
    }

    pub async fn create<T: DeserializeOwned>(self, object: &impl Serialize) -> Result<T, RequestError> {
        let params = PostParams { field_manager: Some(CREATOR.to_owned()), ..PostParams::default() };
        self.send("create", self.request().create(&params, serde_json::to_vec(object).unwrap_or_default())).await
    }

    pub async fn send<T: DeserializeOwned>(self, verb: &'static str, request: Built) -> Result<T, RequestError> {
        let response = async { self.client.request(request.map_err(kube::Error::BuildRequest)?).await };
        response.await.map_err(|error| RequestError::of(&error, verb, self.resource))
    }
}

/// The objects that show the state of this kind of source.
pub(crate) fn resource_of(origin: Origin) -> ApiResource {
    let (group, kind) = match origin {
        Origin::ConfigMap => ("", "ConfigMap"),
        Origin::Secret => ("", "Secret"),
        Origin::SecretProviderClass => ("secrets-store.csi.x-k8s.io", "SecretProviderClassPodStatus"),
    };
    ApiResource::from_gvk(&GroupVersionKind::gvk(group, "v1", kind))
}

/// [`Collection::list`] for a kind that has a type.
pub(crate) async fn list<K: Resource<DynamicType = ()> + DeserializeOwned, Kept>(
    client: &Client,
    namespace: &str,
    params: ListParams,
    keep: impl FnMut(K) -> Option<Kept>,
) -> Result<Vec<Kept>, RequestError> {
    Collection::namespaced(client, &ApiResource::erase::<K>(&()), namespace).list(params, keep).await
}
