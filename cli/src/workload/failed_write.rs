//! Who wrote the content that a workload has failed with, and which keys that changed. It holds no value.

use kube::Client;
use restamp_policy::{copy::copy_of, pins::Pins};
use serde::Serialize;

use super::{Stored, WorkloadId, replica::Replica};
use crate::cluster::error::RequestError;

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct FailedWrite {
    pub source: String,
    /// Its field manager, such as `helm`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub writer: Option<String>,
    /// Known only where a copy holds the last good version.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub changed_keys: Vec<String>,
}

impl FailedWrite {
    /// For those of the halted sources that have not been written since the workload took them.
    pub async fn read(client: &Client, id: &WorkloadId, halted: &[String]) -> Result<Vec<Self>, RequestError> {
        let workload = Stored::read(client, id).await?;
        let (pins, mut writes) = (Pins::of(workload.template()), Vec::new());
        for (source, versions) in &workload.changes().versions {
            let name = source.without_namespace().to_owned();
            let Some(trial) = versions.trial.as_ref().filter(|_| halted.contains(&name)) else { continue };
            let namespace = source.namespace().unwrap_or(&id.namespace).to_owned();
            let live = Replica::read(client.clone(), namespace.clone(), source.clone()).await?;
            if live.resource_version != trial.taken_from {
                continue;
            }
            let good_pin = match trial.rolled_back {
                true => pins.version(source),
                false => versions.good.as_ref().and_then(|good| good.pin.as_deref()),
            };
            let mut changed_keys = Vec::new();
            if let Some(copy) = good_pin.and_then(|version| copy_of(source, version)) {
                changed_keys = live.keys_changed_since(&Replica::read(client.clone(), namespace, copy).await?);
            }
            writes.push(Self { source: name, writer: live.writer, changed_keys });
        }
        Ok(writes)
    }
}
