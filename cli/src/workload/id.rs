//! A workload's address.

use std::{cmp::Ordering, fmt, rc::Rc, sync::Arc};

use kube::{
    Client,
    api::{ApiResource, ObjectMeta},
};
use restamp_policy::workload::{BUILT_IN, Kind};
use serde::{Serialize, Serializer};

use crate::cluster::request::Collection;

/// An address that is cheap to copy.
pub(crate) type Key = Rc<WorkloadId>;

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

    #[cfg(test)]
    pub fn for_tests(kind: &str, namespace: &str, name: &str) -> Self {
        let resource = Arc::new(ApiResource::from_gvk(&kube::api::GroupVersionKind::gvk("apps", "v1", kind)));
        Self { resource, namespace: namespace.to_owned(), name: name.to_owned() }
    }

    pub fn kind(&self) -> Kind {
        Kind::of(&self.resource.group, &self.resource.kind)
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.resource.group == group && self.resource.kind == kind
    }

    pub fn is_built_in(&self) -> bool {
        BUILT_IN.iter().any(|(group, kind, ..)| self.is(group, kind))
    }

    pub fn path(&self) -> String {
        path(&self.resource.kind, &self.name)
    }

    /// The workloads of its kind in its namespace.
    pub fn collection<'a>(&'a self, client: &'a Client) -> Collection<'a> {
        Collection::namespaced(client, &self.resource, &self.namespace)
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

/// As the commands' JSON names a workload.
impl Serialize for WorkloadId {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map([("namespace", &self.namespace), ("kind", &self.resource.kind), ("name", &self.name)])
    }
}

impl fmt::Display for WorkloadId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}/{}", self.namespace, self.path())
    }
}

/// Such as `deployment/web`.
pub(crate) fn path(kind: &str, name: &str) -> String {
    format!("{}/{name}", kind.to_lowercase())
}
