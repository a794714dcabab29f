//! SecretProviderClasses, as their pods report them: the CSI driver keeps one status for each pod.

use std::collections::BTreeSet;

use crate::{
    host::Reader,
    model::{
        errors::{LookupError, ReadError},
        fingerprint::sha256_hex,
        json::{Json, Needed},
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
    let json = reader.list_class_statuses().map_err(|error| match error {
        LookupError::KindNotGranted(_) | LookupError::Forbidden(_) => ReadError::StatusesNotGranted,
        other => other.into(),
    })?;
    let list = Json::open_map(&json, Needed::TOP_LEVEL);
    let items = list.and_then(|list| list.find(&["items"])).ok_or(LookupError::Malformed)?;
    Ok(items.into_items().iter().filter_map(report).collect())
}

/// `None` for a status that says nothing yet.
fn report(status: &Json) -> Option<PodReport> {
    let mut versions = BTreeSet::new();
    for object in status.find(&["status", "objects"])?.into_items().iter() {
        let [id, version] = ["id", "version"].map(|field| object.text_at(&[field]).unwrap_or_default());
        versions.insert([&id, ": ", &version, "\n"].concat());
    }
    let metadata = |path: &[&str]| status.find(&["metadata"]).and_then(|json| json.text_at(path)).unwrap_or_default();
    let [pod_name, pod_uid] = ["name", "uid"].map(|field| metadata(&["ownerReferences", "0", field]));
    let has_ordinal = pod_name.rsplit_once('-').is_some_and(|(_, ordinal)| ordinal.parse::<u32>().is_ok());
    let created = metadata(&["creationTimestamp"]);
    Some(PodReport {
        class: status.text_at(&["status", "secretProviderClassName"]).filter(|_| !versions.is_empty())?,
        digest: sha256_hex(versions.iter().map(String::as_str)),
        generation: status.get("metadata").get("generation").as_u64().unwrap_or(1),
        id: tag(&[&metadata(&["uid"]), &metadata(&["name"]), &created]),
        pod: has_ordinal.then(|| tag(&[&pod_uid])),
        created,
    })
}

/// The record has two for each pod, so they are short.
fn tag(parts: &[&str]) -> String {
    let mut hash = sha256_hex(parts.iter().copied());
    hash.truncate(8);
    hash
}
