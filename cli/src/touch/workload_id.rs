//! A workload's address.

use std::{cmp::Ordering, fmt, sync::Arc};

use kube::api::{ApiResource, ObjectMeta};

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
