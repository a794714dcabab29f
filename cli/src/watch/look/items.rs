//! The kinds that are watched, and the little that is kept of each object.

use std::{str::FromStr, sync::Arc};

use futures::stream::LocalBoxStream;
use kube::{
    Client,
    api::{ApiResource, DynamicObject, GroupVersionKind, ObjectMeta},
};
use restamp_policy::source::{Origin, SourceId};

use super::{
    FeedScope, Key,
    feed::{self, Signal},
};
use crate::{
    connection::Metadata,
    pace::Written,
    touch::{WorkloadId, hash},
};

/// A kind of source.
#[derive(Clone, Copy)]
pub struct SourceRow {
    pub origin: Origin,
    /// As it stands in a source's name.
    word: &'static str,
    /// The group, kind and plural of the objects that show a change.
    shown_by: [&'static str; 3],
}

const SOURCE_ROWS: [SourceRow; 3] = [
    SourceRow { origin: Origin::ConfigMap, word: "configmap", shown_by: ["", "ConfigMap", "configmaps"] },
    SourceRow { origin: Origin::Secret, word: "secret", shown_by: ["", "Secret", "secrets"] },
    SourceRow {
        origin: Origin::SecretProviderClass,
        word: "secretproviderclass",
        shown_by: ["secrets-store.csi.x-k8s.io", "SecretProviderClassPodStatus", "secretproviderclasspodstatuses"],
    },
];

impl FromStr for SourceRow {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim().to_lowercase();
        let names = |row: &Self| matches!(text.strip_prefix(row.word), Some("" | "s" | "es"));
        SOURCE_ROWS.into_iter().find(names).ok_or("expected ConfigMap, Secret or SecretProviderClass")
    }
}

impl SourceRow {
    pub fn resource(&self) -> ApiResource {
        let [group, kind, plural] = self.shown_by;
        ApiResource::from_gvk_with_plural(&GroupVersionKind::gvk(group, "v1", kind), plural)
    }

    fn item(&self, metadata: &ObjectMeta, name: &str, version: u64) -> Option<Item> {
        let source = [metadata.namespace.as_deref()?, self.word, name].join("/").parse().ok()?;
        Some(Item {
            address: address(metadata),
            referent: Referent::Source(source),
            version,
            written: None,
            metadata: None,
        })
    }
}

/// What a write to an object is a write to.
#[derive(Clone)]
pub enum Referent {
    Source(SourceId),
    Workload(Key),
}

pub struct Item {
    /// Tells the object from the others of its list.
    pub address: u64,
    pub referent: Referent,
    pub version: u64,
    /// When a source was written, if it says.
    pub written: Option<Written>,
    /// Of a workload only: a Secret's can hold its content.
    pub metadata: Option<Box<ObjectMeta>>,
}

impl Item {
    pub fn is_being_deleted(&self) -> bool {
        self.metadata.as_ref().is_some_and(|metadata| metadata.deletion_timestamp.is_some())
    }
}

pub(super) fn feed(client: &Client, scope: &FeedScope, row: Option<SourceRow>) -> LocalBoxStream<'static, Signal> {
    match row {
        // One status for each pod, with the versions that it has mounted and no content.
        Some(row @ SourceRow { origin: Origin::SecretProviderClass, .. }) => {
            feed::open(client, scope, move |object: DynamicObject| {
                let status = &object.data["status"];
                let version = hash(&(&object.metadata.uid, &status["objects"], &status["mounted"]));
                row.item(&object.metadata, status["secretProviderClassName"].as_str()?, version)
            })
        }
        Some(row) => feed::open(client, scope, move |Metadata { metadata, .. }| {
            let item = row.item(&metadata, metadata.name.as_deref()?, hash(&metadata.resource_version))?;
            Some(Item { written: Some(Written::live(&metadata)), ..item })
        }),
        None => {
            let resource = scope.resource.clone();
            feed::open(client, scope, move |Metadata { metadata, .. }| Some(workload_item(&resource, metadata)))
        }
    }
}

fn workload_item(resource: &Arc<ApiResource>, metadata: ObjectMeta) -> Item {
    Item {
        address: address(&metadata),
        referent: Referent::Workload(Key::new(WorkloadId::of(resource, &metadata))),
        version: hash(&metadata.resource_version),
        written: None,
        metadata: Some(Box::new(metadata)),
    }
}

fn address(metadata: &ObjectMeta) -> u64 {
    hash(&(&metadata.namespace, &metadata.name))
}
