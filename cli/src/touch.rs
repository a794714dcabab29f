//! A touch: an empty merge patch, which takes a workload through admission, and its confirmation.

use std::{cmp::Ordering, fmt, sync::Arc, time::Duration};

use http::header::WARNING;
use kube::{
    Client, Resource,
    api::{ApiResource, ObjectMeta, Patch, PatchParams},
    core::Request,
};
use restamp_policy::{
    receipt::{FIELD_MANAGER, Finding, Receipt},
    record::{self, Record},
};

use crate::{connection::Metadata, failure::Failure};

/// Longer than the 30 s that a webhook may take.
const TIMEOUT: Duration = Duration::from_secs(45);

#[derive(Clone, Debug, Eq, PartialEq)]
pub(crate) struct WorkloadId {
    pub resource: Arc<ApiResource>,
    pub namespace: String,
    pub name: String,
}

impl WorkloadId {
    pub fn of(resource: &Arc<ApiResource>, metadata: &ObjectMeta) -> Self {
        let (namespace, name) = (metadata.namespace.clone(), metadata.name.clone());
        Self { resource: resource.clone(), namespace: namespace.unwrap_or_default(), name: name.unwrap_or_default() }
    }

    fn sort_key(&self) -> [&str; 4] {
        [&self.namespace, &self.resource.kind, &self.name, &self.resource.api_version]
    }
}

impl Ord for WorkloadId {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for WorkloadId {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}/{}", self.namespace, self.resource.kind.to_lowercase(), self.name)
    }
}

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// The workload's record. One that cannot be read counts as empty, since it still shows tracking.
pub(crate) fn record_of(metadata: &ObjectMeta) -> Option<Record> {
    annotation(metadata, record::ANNOTATION).map(|text| Record::parse(text).unwrap_or_default())
}

/// A touch that the API server accepted.
pub(crate) struct Touched {
    /// `None` if the policy did not see it.
    pub receipt: Option<Receipt>,
    /// The policy's other warnings.
    pub warnings: Vec<String>,
    pub metadata: ObjectMeta,
}

/// `rolls_before` is the record's count of rollouts, as last seen.
pub(crate) async fn touch(
    client: &Client,
    workload: &WorkloadId,
    rolls_before: u64,
    dry_run: bool,
) -> Result<Touched, Failure> {
    let sent = tokio::time::timeout(TIMEOUT, send(client, workload, dry_run)).await;
    let sent = sent.map_err(|_| Failure::TimedOut)?;
    let (warnings, metadata) = sent.map_err(|error| Failure::of(&error, "patch", &workload.resource))?;
    let receipt = Receipt::from_warnings(&warnings);
    let made = |finding: Finding| receipt.as_ref().is_some_and(|receipt| receipt.sources(finding).is_some());
    let was_dropped = match record_of(&metadata) {
        Some(record) => made(Finding::Rolled) && record.rolls() == rolls_before,
        None => made(Finding::Rolled) || made(Finding::Current),
    };
    if was_dropped {
        return Err(Failure::Other(
            "the policy's changes are not applied; is it mutating, and in protect mode?".to_owned(),
        ));
    }
    let ours = warnings.iter().filter_map(|line| line.strip_prefix("restamp: "));
    let warnings = ours.filter(|line| !line.starts_with("receipt: ")).map(String::from).collect();
    Ok(Touched { receipt, warnings, metadata })
}

/// kube's typed calls drop the response's headers, and the receipt is in them.
async fn send(client: &Client, workload: &WorkloadId, dry_run: bool) -> kube::Result<(Vec<String>, ObjectMeta)> {
    let params = PatchParams { dry_run, field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    let request = Request::new(Metadata::url_path(&workload.resource, Some(&workload.namespace)))
        .patch_metadata(&workload.name, &params, &Patch::Merge(serde_json::Map::new()))
        .map_err(kube::Error::BuildRequest)?;
    let (head, body) = client.send(request.map(Into::into)).await?.into_parts();
    let body = body.collect_bytes().await?;
    let object: Metadata = serde_json::from_slice(&body).map_err(kube::Error::SerdeError)?;
    let headers = head.headers.get_all(WARNING).iter().map(|header| String::from_utf8_lossy(header.as_bytes()));
    Ok((headers.flat_map(|header| warning_texts(&header)).collect(), object.metadata))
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
