//! The order that a Namespace gives its workloads.

use k8s_openapi::api::core::v1::Namespace;
use kube::{Client, api::ApiResource};
use restamp_policy::{ORDER_ANNOTATION, parse_order};
use serde_json::Value;

use crate::cluster::{error::RequestError, request::Collection};

/// 0 without the annotation, and `None` if it cannot be understood.
pub(crate) async fn of_namespace(client: &Client, name: &str) -> Result<Option<i32>, RequestError> {
    let namespaces = Collection { client, resource: &ApiResource::erase::<Namespace>(&()), namespace: None };
    let namespace: Value = namespaces.get(name).await?;
    Ok(namespace["metadata"]["annotations"][ORDER_ANNOTATION].as_str().map_or(Some(0), parse_order))
}
