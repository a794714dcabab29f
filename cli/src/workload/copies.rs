//! Copies of pinned sources: making, listing and deleting them. Content passes through, and is not kept.

use std::collections::BTreeMap;

use jiff::Timestamp;
use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use kube::{
    Client,
    api::{ApiResource, DeleteParams, ListParams},
};
use restamp_policy::{
    copy::{LABEL as COPY_LABEL, SALT as COPY_SALT, copy_of, version_of},
    source::{SourceId, SourceKind},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json, value::RawValue};

use super::text;
use crate::cluster::{error::RequestError, request::Collection};

const SOURCE: &str = "restamp/source";
const WRITTEN: &str = "restamp/written";
const WRITER: &str = "restamp/writer";

const CONTENT_FIELDS: [&str; 3] = ["data", "binaryData", "type"];

/// One version of a source.
pub(crate) struct SourceCopy {
    pub version: String,
    /// When the source was written, and by which field manager.
    pub written: Option<Timestamp>,
    pub writer: Option<String>,
    /// `data` and `binaryData`, as they are stored.
    pub data: BTreeMap<String, Value>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum CopyError {
    #[error("the source no longer holds that version")]
    Lost,
    #[error(transparent)]
    Request(#[from] RequestError),
}

/// Copies a source, which has its namespace, if it holds this version. A copy that exists counts as made.
pub(crate) async fn make(client: &Client, source: &SourceId, version: &str) -> Result<(), CopyError> {
    let resource = resource(source);
    let objects = Collection { client, resource: &resource, namespace: source.namespace() };
    let copy = copy_of(source, version).ok_or(CopyError::Lost)?;
    let json = match objects.get::<Box<RawValue>>(source.name()).await {
        Ok(json) if version_of(source, json.get().as_bytes()).as_deref() == Some(version) => json,
        // It may have been made in time, although the watch has not shown it.
        Ok(_) | Err(RequestError::NotFound) => {
            return match objects.get(copy.name()).await {
                Ok(IgnoredAny) => Ok(()),
                Err(RequestError::NotFound) => Err(CopyError::Lost),
                Err(error) => Err(error.into()),
            };
        }
        Err(error) => return Err(error.into()),
    };
    let object = as_copy(serde_json::from_str(json.get()).unwrap_or_default(), &copy, &resource);
    match objects.create(&object).await {
        Ok(IgnoredAny) | Err(RequestError::Conflict) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

/// The source's own labels and annotations would get the copy pruned, replicated or loaded twice.
fn as_copy(mut source: Value, copy: &SourceId, resource: &ApiResource) -> Value {
    let metadata = &source["metadata"];
    let writes = metadata["managedFields"].as_array().into_iter().flatten();
    let has_content =
        |write: &&Value| CONTENT_FIELDS.iter().any(|field| write["fieldsV1"].get(format!("f:{field}")).is_some());
    let write = writes.filter(has_content).max_by_key(|write| text(&write["time"])).unwrap_or(&Value::Null);
    let salt = if copy.kind() == SourceKind::Secret { &metadata["uid"] } else { &Value::Null };
    let notes =
        [(SOURCE, &metadata["name"]), (WRITTEN, &write["time"]), (WRITER, &write["manager"]), (COPY_SALT, salt)];
    let annotations = BTreeMap::from_iter(notes.into_iter().filter(|(_, value)| value.is_string()));
    let mut object = json!({
        "apiVersion": resource.api_version,
        "kind": resource.kind,
        "metadata": {"name": copy.name(), "namespace": copy.namespace(), "labels": {COPY_LABEL: "true"}, "annotations": annotations},
        "immutable": true,
    });
    for field in CONTENT_FIELDS {
        if let Some(value) = source.get_mut(field) {
            object[field] = value.take();
        }
    }
    object
}

/// `copy` has its namespace. One that is gone counts as deleted.
pub(crate) async fn delete(client: &Client, copy: &SourceId) -> Result<(), RequestError> {
    let resource = resource(copy);
    let objects = Collection { client, resource: &resource, namespace: copy.namespace() };
    match objects.send("delete", objects.request().delete(copy.name(), &DeleteParams::default())).await {
        Ok(IgnoredAny) | Err(RequestError::NotFound) => Ok(()),
        Err(error) => Err(error),
    }
}

/// The versions of a source that copies hold, the oldest first.
pub(crate) async fn list(client: &Client, namespace: &str, source: &SourceId) -> Result<Vec<SourceCopy>, RequestError> {
    let of_source = |object: Value| {
        let (name, annotations) = (text(&object["metadata"]["name"]), &object["metadata"]["annotations"]);
        let (_, version) = name.rsplit_once('-')?;
        let data = ["data", "binaryData"].into_iter().filter_map(|field| object[field].as_object()).flatten();
        (annotations[SOURCE] == source.name() && copy_of(source, version)?.name() == name).then(|| SourceCopy {
            version: version.to_owned(),
            written: annotations[WRITTEN]
                .as_str()
                .unwrap_or(text(&object["metadata"]["creationTimestamp"]))
                .parse()
                .ok(),
            writer: annotations[WRITER].as_str().map(String::from),
            data: data.map(|(key, value)| (key.clone(), value.clone())).collect(),
        })
    };
    let (resource, params) = (resource(source), ListParams::default().labels(COPY_LABEL));
    let mut copies = Collection::namespaced(client, &resource, namespace).list(params, of_source).await?;
    copies.sort_by_key(|copy| copy.written);
    Ok(copies)
}

fn resource(source: &SourceId) -> ApiResource {
    match source.kind() {
        SourceKind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        SourceKind::Secret => ApiResource::erase::<Secret>(&()),
    }
}
