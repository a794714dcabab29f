//! SecretProviderClasses, as their pods report them: the CSI driver keeps one status for each pod.

use std::collections::BTreeSet;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    host::Reader,
    model::{
        errors::{LookupError, ReadError},
        fingerprint::sha256_hex,
        json::ValueExt,
        source::SourceId,
    },
};

/// What one pod has mounted.
#[derive(Clone)]
pub struct PodReport {
    class: String,
    /// Of the objects' names and versions.
    pub digest: String,
    pub created: String,
    /// Counts up with each rewrite: at a rotation, and when a pod of the same name takes the report over.
    pub generation: u64,
    /// A short name for this report, which one that is created again under its name does not have.
    pub id: String,
    /// A short name for the pod's uid, if the pod's name is of a kind that comes back, as a StatefulSet's is.
    pub pod: Option<String>,
}

/// The namespace's reports, which are listed at most once.
#[derive(Default)]
pub struct Statuses(Option<Result<Vec<PodReport>, ReadError>>);

impl Statuses {
    pub fn classes(&mut self, reader: &mut Reader) -> Result<Vec<String>, ReadError> {
        Ok(self.all(reader)?.iter().map(|report| report.class.clone()).collect())
    }

    pub fn reports_on(&mut self, class: &SourceId, reader: &mut Reader) -> Result<Vec<PodReport>, ReadError> {
        Ok(self.all(reader)?.iter().filter(|report| report.class == class.name()).cloned().collect())
    }

    fn all(&mut self, reader: &mut Reader) -> Result<&Vec<PodReport>, ReadError> {
        self.0.get_or_insert_with(|| list(reader)).as_ref().map_err(ReadError::clone)
    }
}

fn list(reader: &mut Reader) -> Result<Vec<PodReport>, ReadError> {
    let statuses = reader.list_class_statuses().map_err(|error| match error {
        LookupError::KindNotGranted(_) | LookupError::Forbidden(_) => ReadError::StatusesNotGranted,
        other => other.into(),
    })?;
    Ok(statuses.iter().filter_map(report).collect())
}

/// `None` for a status that says nothing yet.
fn report(status: &Value) -> Option<PodReport> {
    let mut versions = BTreeSet::new();
    for object in status.at(&["status", "objects"]).items() {
        let [id, version] = ["id", "version"].map(|field| object.text_at(&[field]).unwrap_or_default());
        versions.insert([id, ": ", version, "\n"].concat());
    }
    let metadata = ObjectMeta::deserialize(status.get("metadata")?).ok()?;
    let pod = metadata.owner_references.iter().flatten().next();
    let has_ordinal = |name: &str| name.rsplit_once('-').is_some_and(|(_, ordinal)| ordinal.parse::<u32>().is_ok());
    let created = metadata.creation_timestamp.map(|time| time.0.to_string()).unwrap_or_default();
    Some(PodReport {
        class: status.text_at(&["status", "secretProviderClassName"]).filter(|_| !versions.is_empty())?.to_owned(),
        digest: sha256_hex(versions.iter().map(String::as_str)),
        generation: metadata.generation.map_or(1, i64::unsigned_abs),
        id: tag(&[&metadata.uid.unwrap_or_default(), &metadata.name.unwrap_or_default(), &created]),
        pod: pod.filter(|pod| has_ordinal(&pod.name)).map(|pod| tag(&[&pod.uid])),
        created,
    })
}

/// The record has two for each pod, so they are short.
fn tag(parts: &[&str]) -> String {
    let mut hash = sha256_hex(parts.iter().copied());
    hash.truncate(8);
    hash
}
