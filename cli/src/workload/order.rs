//! The order that a Namespace gives its workloads.

use k8s_openapi::api::core::v1::Namespace;
use kube::{Client, ResourceExt, api::ApiResource};
use restamp_policy::{ORDER_ANNOTATION, parse_order};

use crate::cluster::{error::RequestError, request::Collection};

/// 0 without the annotation, and `None` if it cannot be understood.
pub(crate) async fn of_namespace(client: &Client, name: &str) -> Result<Option<i32>, RequestError> {
    let namespaces = Collection { client, resource: &ApiResource::erase::<Namespace>(&()), namespace: None };
    let namespace: Namespace = namespaces.get(name).await?;
    Ok(namespace.annotations().get(ORDER_ANNOTATION).map_or(Some(0), |text| parse_order(text)))
}
