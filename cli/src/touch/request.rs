//! The requests behind a knock. They need the rights to patch and to list, and none to get.

use http::header::WARNING;
use kube::{
    Client, Resource,
    api::{ListParams, ObjectMeta, Patch, PatchParams},
    core::Request,
};
use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::WorkloadId;
use crate::{
    connection::Metadata,
    failure::Failure,
    transport::{KeepErrorResponse, error_of},
};

/// A whole workload. Mostly only its metadata is needed, so the rest stays text.
pub struct WholeWorkload {
    pub metadata: ObjectMeta,
    json: Vec<u8>,
}

impl WholeWorkload {
    fn parse(json: Vec<u8>) -> kube::Result<Self> {
        #[derive(Deserialize)]
        struct Head {
            metadata: ObjectMeta,
        }
        let Head { metadata } = serde_json::from_slice(&json).map_err(kube::Error::SerdeError)?;
        Ok(Self { metadata, json })
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_slice(&self.json).unwrap_or_default()
    }
}

/// The API server's answer to a touch. One that it refuses has warnings too.
pub struct Reply {
    pub warnings: Vec<String>,
    pub object: Result<WholeWorkload, Failure>,
}

#[derive(Clone, Copy)]
pub enum Manner<'a> {
    DryRun,
    /// A real write, unless the workload has been written since it had this metadata.
    WriteOver(&'a ObjectMeta),
}

pub async fn touch(client: &Client, workload: &WorkloadId, field_manager: String, manner: Manner<'_>) -> Reply {
    let (dry_run, patch) = match manner {
        Manner::DryRun => (true, json!({})),
        Manner::WriteOver(stored) => (false, json!({"metadata": {"resourceVersion": stored.resource_version}})),
    };
    let params = PatchParams { dry_run, field_manager: Some(field_manager), ..PatchParams::default() };
    let mut warnings = Vec::new();
    // kube's typed calls drop the response's headers, and the receipt is in them.
    let object = async {
        let request = collection_of(workload).patch(&workload.name, &params, &Patch::Merge(patch));
        let mut request = request.map_err(kube::Error::BuildRequest)?;
        request.extensions_mut().insert(KeepErrorResponse);
        let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
        let headers = head.headers.get_all(WARNING).iter().map(|header| String::from_utf8_lossy(header.as_bytes()));
        warnings.extend(headers.flat_map(|header| warning_texts(&header)));
        let body = body.collect_bytes().await?;
        if head.status.is_success() { WholeWorkload::parse(body.into()) } else { Err(error_of(head.status, &body)) }
    };
    let object = object.await.map_err(|error| Failure::of(&error, "patch", &workload.resource));
    Reply { warnings, object }
}

/// The workload as it is stored, from a list of that one name.
pub async fn read(client: &Client, workload: &WorkloadId) -> Result<WholeWorkload, Failure> {
    #[derive(Deserialize)]
    struct List {
        items: Vec<Box<RawValue>>,
    }
    let found = async {
        let params = ListParams::default().fields(&format!("metadata.name={}", workload.name));
        let request = collection_of(workload).list(&params).map_err(kube::Error::BuildRequest)?;
        let List { items } = client.request(request).await?;
        items.first().map(|item| WholeWorkload::parse(item.get().into())).transpose()
    };
    found.await.map_err(|error| Failure::of(&error, "list", &workload.resource))?.ok_or(Failure::NotFound)
}

fn collection_of(workload: &WorkloadId) -> Request {
    Request::new(Metadata::url_path(&workload.resource, Some(&workload.namespace)))
}

/// The quoted strings of a `Warning` header, `299 - "text"`. A proxy may join several with commas.
fn warning_texts(header: &str) -> Vec<String> {
    let (mut texts, mut characters) = (Vec::new(), header.chars());
    while characters.any(|character| character == '"') {
        let mut text = String::new();
        while let Some(character) = characters.next().filter(|character| *character != '"') {
            text.extend(if character == '\\' { characters.next() } else { Some(character) });
        }
        texts.push(text);
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_unquoted_even_when_joined() {
        assert_eq!(warning_texts(r#"299 - "key \"a\\b\", c", 299 - "two""#), [r#"key "a\b", c"#, "two"]);
    }
}
