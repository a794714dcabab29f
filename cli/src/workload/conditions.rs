//! The one write of a workload's status.

use kube::{
    Client,
    api::{Patch, PatchParams},
};
use restamp_policy::conditions::{Condition, FIELD_MANAGER, KINDS, Shown};

use super::{WorkloadId, WorkloadObject};
use crate::cluster::error::RequestError;

pub(crate) fn are_for(workload: &WorkloadId) -> bool {
    KINDS.iter().any(|kind| workload.is("apps", kind))
}

/// Sends [`Shown::reset`], and gives the workload as it then is.
pub(crate) async fn reset(
    client: &Client,
    workload: &WorkloadId,
    shown: &Shown,
    kept: Option<&Condition>,
) -> Result<WorkloadObject, RequestError> {
    let params = PatchParams { field_manager: Some(FIELD_MANAGER.to_owned()), ..PatchParams::default() };
    let (collection, patch) = (workload.collection(client), Patch::Strategic(shown.reset(kept)));
    let request = collection.request().patch_subresource("status", &workload.name, &params, &patch);
    collection.send("patch the status of", request).await
}
