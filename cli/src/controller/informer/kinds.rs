//! The kinds that are watched, and the little that is kept of each object.

use std::sync::Arc;

use futures::stream::LocalBoxStream;
use kube::{
    Client,
    api::{ApiResource, DynamicObject, ObjectMeta},
};
use restamp_policy::{
    copy::{LABEL as COPY_LABEL, is_copy},
    source::{Origin, SourceId},
};

use super::{
    stream::{self, Scope, Signal},
    written::Written,
};
use crate::{
    cluster::{connection::Metadata, hash},
    workload::{Key, WorkloadId, WorkloadObject, copies},
};

/// What a write to an object is a write to.
#[derive(Clone)]
pub enum Subject {
    Source(SourceId),
    /// A copy of a pinned source, which is no source itself.
    Copy(SourceId),
    Workload(Key),
}

pub struct Item {
    /// Tells the object from the others of its list.
    pub address: u64,
    pub subject: Subject,
    /// A hash that changes with each write that counts.
    pub state: u64,
    /// When a source was written, if it says.
    pub written: Option<Written>,
    /// Of a copy that no watcher made in this cluster: when it was created, in Unix seconds.
    pub restored_at: Option<u64>,
    pub workload: Option<Box<WorkloadObject>>,
}

impl Item {
    pub fn is_being_deleted(&self) -> bool {
        self.workload.as_ref().is_some_and(|workload| workload.metadata.deletion_timestamp.is_some())
    }

    /// As under `kubectl delete --cascade=orphan`.
    pub fn orphans_pods(&self) -> bool {
        self.workload.iter().flat_map(|workload| &workload.metadata.finalizers).flatten().any(|name| name == "orphan")
    }
}

pub(super) fn open(client: &Client, scope: &Scope, origin: Option<Origin>) -> LocalBoxStream<'static, Signal<Item>> {
    match origin {
        // One status for each pod, with the versions that it has mounted and no content.
        Some(origin @ Origin::SecretProviderClass) => {
            stream::open(client, scope, move |object: DynamicObject| {
                let status = &object.data["status"];
                // A pod of the same name takes its predecessor's report over, with another path.
                let state =
                    hash(&(&object.metadata.uid, &status["targetPath"], &status["objects"], &status["mounted"]));
                source_item(origin, &object.metadata, status["secretProviderClassName"].as_str()?, state)
            })
        }
        Some(origin) => stream::open(client, scope, move |Metadata { metadata, .. }| {
            let item = source_item(origin, &metadata, metadata.name.as_deref()?, hash(&metadata.resource_version))?;
            Some(Item { written: Some(Written::live(&metadata)), ..item })
        }),
        None => {
            let resource = scope.resource.clone();
            stream::open(client, scope, move |object| Some(workload_item(&resource, object)))
        }
    }
}

fn source_item(origin: Origin, metadata: &ObjectMeta, name: &str, state: u64) -> Option<Item> {
    let source = SourceId::of(Some(metadata.namespace.as_deref()?), origin, name).ok()?;
    let is_labelled = metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(COPY_LABEL));
    let subject = if is_labelled && is_copy(&source) { Subject::Copy(source) } else { Subject::Source(source) };
    let restored_at = if matches!(subject, Subject::Copy(_)) { copies::restored_at(metadata) } else { None };
    Some(Item { address: address(metadata), subject, state, written: None, restored_at, workload: None })
}

fn workload_item(resource: &Arc<ApiResource>, object: WorkloadObject) -> Item {
    let metadata = &object.metadata;
    Item {
        address: address(metadata),
        subject: Subject::Workload(Key::new(WorkloadId::of(resource, metadata))),
        state: hash(&metadata.resource_version),
        written: None,
        restored_at: None,
        workload: Some(Box::new(object)),
    }
}

fn address(metadata: &ObjectMeta) -> u64 {
    hash(&(&metadata.namespace, &metadata.name))
}
