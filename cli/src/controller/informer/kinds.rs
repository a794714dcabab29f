//! The kinds that are watched, and the little that is kept of each object.

use std::{str::FromStr, sync::Arc};

use futures::stream::LocalBoxStream;
use kube::{
    Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta},
};
use restamp_policy::{
    copy::{LABEL as COPY_LABEL, is_copy},
    source::{Origin, SourceId},
};

use super::{
    Scope, Written,
    stream::{self, Signal},
};
use crate::{
    cluster::{connection::Metadata, hash},
    workload::{Key, WorkloadId, WorkloadObject},
};

/// A kind of source.
#[derive(Clone, Copy)]
pub struct SourceKindRow {
    pub origin: Origin,
    /// As it stands in a source's name.
    word: &'static str,
    /// The group, kind and plural of the objects that show a change.
    shown_by: [&'static str; 3],
}

const SOURCE_ROWS: [SourceKindRow; 3] = [
    SourceKindRow { origin: Origin::ConfigMap, word: "configmap", shown_by: ["", "ConfigMap", "configmaps"] },
    SourceKindRow { origin: Origin::Secret, word: "secret", shown_by: ["", "Secret", "secrets"] },
    SourceKindRow {
        origin: Origin::SecretProviderClass,
        word: "secretproviderclass",
        shown_by: ["secrets-store.csi.x-k8s.io", "SecretProviderClassPodStatus", "secretproviderclasspodstatuses"],
    },
];

impl FromStr for SourceKindRow {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        let names = |row: &Self| matches!(text.strip_prefix(row.word), Some("" | "s" | "es"));
        SOURCE_ROWS.into_iter().find(names).ok_or("expected ConfigMap, Secret or SecretProviderClass")
    }
}

impl SourceKindRow {
    pub fn resource(&self) -> ApiResource {
        let [group, kind, plural] = self.shown_by;
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", kind), plural)
    }

    fn item(&self, metadata: &ObjectMeta, name: &str, version: u64) -> Option<Item> {
        let source = [metadata.namespace.as_deref()?, self.word, name].join("/").parse().ok()?;
        let is_labelled = metadata.labels.as_ref().is_some_and(|labels| labels.contains_key(COPY_LABEL));
        Some(Item {
            address: address(metadata),
            subject: if is_labelled && is_copy(&source) { Subject::Copy(source) } else { Subject::Source(source) },
            version,
            written: None,
            workload: None,
        })
    }
}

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
    pub version: u64,
    /// When a source was written, if it says.
    pub written: Option<Written>,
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

pub(super) fn open(client: &Client, scope: &Scope, row: Option<SourceKindRow>) -> LocalBoxStream<'static, Signal> {
    match row {
        // One status for each pod, with the versions that it has mounted and no content.
        Some(row @ SourceKindRow { origin: Origin::SecretProviderClass, .. }) => {
            stream::open(client, scope, move |object: DynamicObject| {
                let status = &object.data["status"];
                // A pod of the same name takes its predecessor's report over, with another path.
                let version =
                    hash(&(&object.metadata.uid, &status["targetPath"], &status["objects"], &status["mounted"]));
                row.item(&object.metadata, status["secretProviderClassName"].as_str()?, version)
            })
        }
        Some(row) => stream::open(client, scope, move |Metadata { metadata, .. }| {
            let item = row.item(&metadata, metadata.name.as_deref()?, hash(&metadata.resource_version))?;
            Some(Item { written: Some(Written::live(&metadata)), ..item })
        }),
        None => {
            let resource = scope.resource.clone();
            stream::open(client, scope, move |object| Some(workload_item(&resource, object)))
        }
    }
}

fn workload_item(resource: &Arc<ApiResource>, object: WorkloadObject) -> Item {
    let metadata = &object.metadata;
    Item {
        address: address(metadata),
        subject: Subject::Workload(Key::new(WorkloadId::of(resource, metadata))),
        version: hash(&metadata.resource_version),
        written: None,
        workload: Some(Box::new(object)),
    }
}

fn address(metadata: &ObjectMeta) -> u64 {
    hash(&(&metadata.namespace, &metadata.name))
}
