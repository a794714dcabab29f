//! The stored workloads that a selection names. It takes permission to `list`, and no other.

use std::{collections::BTreeMap, sync::Arc};

use anyhow::{Result, bail};
use k8s_openapi::api::batch::v1::Job;
use kube::api::{ApiResource, ListParams};

use super::{
    answer::Remarks,
    selection::{Selection, Target},
};
use crate::{
    cluster::{connection::Connection, discovery::Discovery},
    workload::{Stored, path},
};

/// The selected workloads, in the order of their namespace, kind and name.
pub(crate) async fn list(
    connection: &Connection,
    selection: &Selection,
    remarks: &mut Remarks,
) -> Result<Vec<Arc<Stored>>> {
    let targets = selection.targets()?;
    let discovery = connection.discover().await;
    remarks.notes.extend(discovery.missing.iter().map(|kind| format!("the cluster has no {kind}")));
    remarks.errors.extend(discovery.errors.iter().cloned());
    // A Job never rolls, and is looked at only to tell someone who expects it to.
    let jobs = Arc::new(ApiResource::erase::<Job>(&()));
    let mut wanted = Vec::new();
    if targets.is_empty() {
        wanted.extend(discovery.kinds.values().chain([&jobs]).map(|resource| (resource, None)));
    }
    for target in &targets {
        wanted.extend(resolve(target, &discovery, &jobs)?.map(|resource| (resource, target.name.as_deref())));
    }

    let mut workloads = BTreeMap::new();
    for (resource, name) in wanted {
        let params = ListParams { label_selector: selection.selector.clone(), ..named(name) };
        let (mut found, mut is_complete) = (Vec::new(), true);
        for scope in connection.scopes() {
            match Stored::list(&connection.client, resource, scope, params.clone()).await {
                Ok(objects) => found.extend(objects),
                Err(_) if *resource == jobs && targets.is_empty() => {}
                Err(error) => {
                    is_complete = false;
                    remarks.add_error(&format!("cannot list {}", resource.plural), &error);
                }
            }
        }
        if let Some(name) = name.filter(|_| found.is_empty() && is_complete) {
            remarks.errors.insert(format!("{} not found in {}", path(&resource.kind, name), connection.scope_name()));
        }
        workloads.extend(found.into_iter().map(|stored| (stored.id.clone(), stored)));
    }
    // Such a Job has its annotations from its owner, which answers for them.
    let is_owned_job = |stored: &Stored| stored.is_job() && stored.object["metadata"]["ownerReferences"].is_array();
    Ok(workloads.into_values().filter(|stored| !targets.is_empty() || !is_owned_job(stored)).map(Arc::new).collect())
}

/// `None` if discovery failed, which has been said.
fn resolve<'a>(
    target: &Target,
    discovery: &'a Discovery,
    jobs: &'a Arc<ApiResource>,
) -> Result<Option<&'a Arc<ApiResource>>> {
    let is_job = ["job", "jobs"].contains(&target.kind.trim_end_matches(".batch"));
    match discovery.called(&target.kind).or(is_job.then_some(jobs)) {
        None if discovery.errors.is_empty() => bail!(
            "{:?} is not a kind of workload; write KIND/NAME, such as deploy/web, or add a kind with --workload",
            target.kind
        ),
        found => Ok(found),
    }
}

pub(crate) fn named(name: Option<&str>) -> ListParams {
    ListParams { field_selector: name.map(|name| format!("metadata.name={name}")), ..ListParams::default() }
}
