//! Copies of pinned sources: making, listing and deleting them. Content passes through, and is not kept.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use jiff::{SignedDuration, Timestamp};
use k8s_openapi::{
    api::core::v1::{ConfigMap, Secret},
    apimachinery::pkg::apis::meta::v1::ManagedFieldsEntry,
};
use kube::{
    Client,
    api::{ApiResource, DeleteParams, ListParams, ObjectMeta},
    core::ObjectList,
};
use restamp_policy::{
    copy::{LABEL as COPY_LABEL, SALT as COPY_SALT, copy_of, version_of},
    source::{SourceId, SourceKind},
};
use serde::de::IgnoredAny;
use serde_json::{Value, json, value::RawValue};

use crate::cluster::{
    connection::Metadata,
    error::RequestError,
    request::{CREATOR, Collection},
};

const SOURCE: &str = "restamp/source";
const WRITTEN: &str = "restamp/written";
const WRITER: &str = "restamp/writer";

/// Of copies' metadata.
const PAGE_SIZE: u32 = 500;

const CONTENT_FIELDS: [&str; 3] = ["f:data", "f:binaryData", "f:type"];

/// The API server reads its clock once for a new object's field manager, and once for its creation.
const MAX_CREATION: SignedDuration = SignedDuration::from_secs(2);

/// One version of a source.
pub(crate) struct SourceCopy {
    pub version: String,
    /// When the source was written, and by which field manager.
    pub written: Option<Timestamp>,
    pub writer: Option<String>,
    /// `data` and `binaryData`, with bytes in base64.
    pub data: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum CopyError {
    #[error("the source no longer holds that version")]
    Lost,
    #[error(transparent)]
    Request(#[from] RequestError),
}

/// Copies a source, which has its namespace, if it holds this version. A copy that exists counts as made.
pub(crate) async fn make(
    client: &Client,
    source: &SourceId,
    version: &str,
    inherit_labels: &[String],
) -> Result<(), CopyError> {
    let resource = resource(source);
    let objects = Collection { client, resource: &resource, namespace: source.namespace() };
    let copy = copy_of(source, version).ok_or(CopyError::Lost)?;
    let json = match objects.get::<Box<RawValue>>(source.name()).await {
        Ok(json) if version_of(source, json.get().as_bytes()).as_deref() == Some(version) => json,
        // The copy may have been made in time, although the watch has not shown it.
        Ok(_) | Err(RequestError::NotFound) => {
            return match objects.get(copy.name()).await {
                Ok(IgnoredAny) => Ok(()),
                Err(RequestError::NotFound) => Err(CopyError::Lost),
                Err(error) => Err(error.into()),
            };
        }
        Err(error) => return Err(error.into()),
    };
    let undecodable = |error| RequestError::of(&kube::Error::SerdeError(error), "get", &resource);
    let object = as_copy(json.get(), &copy, inherit_labels).map_err(undecodable)?;
    match objects.create(&object).await {
        Ok(IgnoredAny) | Err(RequestError::Conflict) => Ok(()),
        Err(error) if source.kind() == SourceKind::Secret => Err(without_quotes(error).into()),
        Err(error) => Err(error.into()),
    }
}

/// An admission rule may quote the Secret that it refuses, in any encoding. So only the API server's own words stay.
fn without_quotes(error: RequestError) -> RequestError {
    const WITHHELD: &str = "its reason is withheld, since that may quote the Secret";
    let text = match &error {
        RequestError::Denied(text)
        | RequestError::Invalid(text)
        | RequestError::TooManyRequests(text)
        | RequestError::Other(text) => text,
        RequestError::Forbidden { .. } | RequestError::Conflict | RequestError::NotFound | RequestError::TimedOut => {
            return error;
        }
    };
    // Before the first colon stands `admission webhook "NAME" denied the request`, or `secrets "NAME" is forbidden`.
    let (frame, cause) = text.split_once(": ").unwrap_or_default();
    let is_forbidden = frame.starts_with("secrets \"") && frame.ends_with("\" is forbidden");
    if frame == "cannot reach the API server" || (is_forbidden && cause.starts_with("exceeded quota: ")) {
        return error;
    }
    let refuser = match cause.split_once(" denied request") {
        _ if frame.starts_with("admission webhook \"") => frame.split(" denied").next().unwrap_or_default(),
        Some((policy, _)) if is_forbidden && policy.starts_with("ValidatingAdmissionPolicy '") => policy,
        _ => "the API server",
    };
    RequestError::Denied(format!("{refuser} refused it; {WITHHELD}"))
}

fn as_copy(json: &str, copy: &SourceId, inherit_labels: &[String]) -> serde_json::Result<Value> {
    let immutable = Some(true);
    Ok(match copy.kind() {
        SourceKind::ConfigMap => {
            let source: ConfigMap = serde_json::from_str(json)?;
            json!(ConfigMap { metadata: metadata(copy, &source.metadata, inherit_labels), immutable, ..source })
        }
        SourceKind::Secret => {
            let source: Secret = serde_json::from_str(json)?;
            json!(Secret { metadata: metadata(copy, &source.metadata, inherit_labels), immutable, ..source })
        }
    })
}

/// The source's other labels and its annotations would get the copy pruned, replicated or loaded twice.
fn metadata(copy: &SourceId, source: &ObjectMeta, inherit_labels: &[String]) -> ObjectMeta {
    let write = last_write_of_content(source);
    let notes = [
        (SOURCE, source.name.clone()),
        (WRITTEN, write.and_then(|write| Some(write.time.as_ref()?.0.to_string()))),
        (WRITER, write.and_then(|write| write.manager.clone())),
        (COPY_SALT, source.uid.clone().filter(|_| copy.kind() == SourceKind::Secret)),
    ];
    let mut labels = source.labels.clone().unwrap_or_default();
    labels.retain(|key, _| inherit_labels.contains(key));
    labels.insert(COPY_LABEL.to_owned(), "true".to_owned());
    ObjectMeta {
        name: Some(copy.name().to_owned()),
        namespace: copy.namespace().map(String::from),
        labels: Some(labels),
        annotations: Some(notes.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value?))).collect()),
        ..ObjectMeta::default()
    }
}

pub(crate) fn last_write_of_content(source: &ObjectMeta) -> Option<&ManagedFieldsEntry> {
    let has_content = |write: &&ManagedFieldsEntry| {
        write.fields_v1.as_ref().is_some_and(|fields| CONTENT_FIELDS.iter().any(|it| fields.0.get(it).is_some()))
    };
    source.managed_fields.iter().flatten().filter(has_content).max_by_key(|write| &write.time)
}

/// When a copy was created, in Unix seconds, unless a watcher created it. A restore drops the watcher's entry in
/// `managedFields`, or brings it back with a time before the new object's.
pub(crate) fn restored_at(copy: &ObjectMeta) -> Option<u64> {
    let created = copy.creation_timestamp.as_ref()?.0;
    let is_the_creation = |write: &ManagedFieldsEntry| {
        write.manager.as_deref() == Some(CREATOR)
            && write.time.as_ref().is_some_and(|time| created.duration_since(time.0) <= MAX_CREATION)
    };
    (!copy.managed_fields.iter().flatten().any(is_the_creation)).then(|| created.as_second().unsigned_abs())
}

/// `copy` has its namespace. A copy that is gone counts as deleted.
pub(crate) async fn delete(client: &Client, copy: &SourceId) -> Result<(), RequestError> {
    let resource = resource(copy);
    let objects = Collection { client, resource: &resource, namespace: copy.namespace() };
    match objects.send("delete", objects.request().delete(copy.name(), &DeleteParams::default())).await {
        Ok(IgnoredAny) | Err(RequestError::NotFound) => Ok(()),
        Err(error) => Err(error),
    }
}

/// The versions of a source that copies hold, the oldest first. It reads the content of no other source's copy.
pub(crate) async fn list(client: &Client, namespace: &str, source: &SourceId) -> Result<Vec<SourceCopy>, RequestError> {
    let resource = resource(source);
    let objects = Collection::namespaced(client, &resource, namespace);
    let (mut params, mut copies) = (ListParams::default().labels(COPY_LABEL).limit(PAGE_SIZE), Vec::new());
    loop {
        let page: ObjectList<Metadata> = objects.send("list", objects.request().list_metadata(&params)).await?;
        for (name, copy) in page.items.into_iter().filter_map(|it| without_content(source, it.metadata)) {
            match content(objects, source.kind(), &name).await {
                Ok(data) => copies.push(SourceCopy { data, ..copy }),
                Err(RequestError::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
        params.continue_token = page.metadata.continue_.filter(|token| !token.is_empty());
        if params.continue_token.is_none() {
            copies.sort_by_key(|copy| copy.written);
            return Ok(copies);
        }
    }
}

/// With its name. `None` for another source's copy.
fn without_content(source: &SourceId, metadata: ObjectMeta) -> Option<(String, SourceCopy)> {
    let (name, mut notes) = (metadata.name?, metadata.annotations?);
    let version = name.rsplit_once('-')?.1.to_owned();
    let written = notes.get(WRITTEN).map_or(metadata.creation_timestamp.map(|it| it.0), |text| text.parse().ok());
    let is_its_copy = notes.get(SOURCE)? == source.name() && copy_of(source, &version)?.name() == name;
    is_its_copy.then(|| (name, SourceCopy { version, written, writer: notes.remove(WRITER), data: BTreeMap::new() }))
}

async fn content(
    objects: Collection<'_>,
    kind: SourceKind,
    name: &str,
) -> Result<BTreeMap<String, String>, RequestError> {
    let (text, bytes) = match kind {
        SourceKind::ConfigMap => objects.find(name).await.map(|it: ConfigMap| (it.data, it.binary_data))?,
        SourceKind::Secret => objects.find(name).await.map(|it: Secret| (None, it.data))?,
    };
    let bytes = bytes.into_iter().flatten().map(|(key, bytes)| (key, BASE64_STANDARD.encode(bytes.0)));
    Ok(text.into_iter().flatten().chain(bytes).collect())
}

pub(super) fn resource(source: &SourceId) -> ApiResource {
    match source.kind() {
        SourceKind::ConfigMap => ApiResource::erase::<ConfigMap>(&()),
        SourceKind::Secret => ApiResource::erase::<Secret>(&()),
    }
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("configmap", json!({"kind": "ConfigMap", "data": {"a": "1"}, "binaryData": {"b": "/w=="}}))]
    #[case("secret", json!({"kind": "Secret", "data": {"a": "/w==", "b": ""}, "type": "kubernetes.io/tls"}))]
    fn a_copy_has_all_content_of_its_source(#[case] word: &str, #[case] content: Value) {
        let copy = format!("shop/{word}/app-restamp-0123456789abcdef").parse().unwrap();
        let object = as_copy(&content.to_string(), &copy, &[]).unwrap();
        content.as_object().unwrap().iter().for_each(|(field, value)| assert_eq!(object[field], *value, "{field}"));
    }

    #[rstest]
    #[case::a_webhook(
        r#"admission webhook "scan.example.com" denied the request: hunter2 is weak"#,
        r#"admission webhook "scan.example.com" refused"#
    )]
    #[case::a_webhook_in_the_servers_words(
        r#"admission webhook "scan.example.com" denied the request: secrets "a" is forbidden: exceeded quota: hunter2"#,
        r#"admission webhook "scan.example.com" refused"#
    )]
    #[case::a_policy(
        r#"secrets "a" is forbidden: ValidatingAdmissionPolicy 'scan' with binding 'all' denied request: hunter2"#,
        "ValidatingAdmissionPolicy 'scan' with binding 'all' refused"
    )]
    #[case::validation(r#"Secret "a" is invalid: data[a]: Invalid value: "hunter2""#, "the API server refused")]
    #[case::no_frame("hunter2", "the API server refused")]
    #[case::a_quota(r#"secrets "a" is forbidden: exceeded quota: full, requested: secrets=1"#, "exceeded quota: full")]
    fn a_refusal_of_a_secret_names_its_author_and_quotes_nothing(
        #[case] message: &str,
        #[case] expected: &str,
        #[values(403, 422, 500)] code: u16,
    ) {
        let error = kube::Error::Api(kube::core::Status::failure(message, "").with_code(code).boxed());
        let shown = without_quotes(RequestError::of(&error, "create", &ApiResource::erase::<Secret>(&()))).to_string();
        assert!(shown.contains(expected) && !shown.contains("hunter2"), "{shown}");
    }
}
