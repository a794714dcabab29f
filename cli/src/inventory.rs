//! The stored workloads that a selection names. It takes the right to `list`, and no other.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use anyhow::{Result, bail};
use k8s_openapi::{api::batch::v1::Job, apimachinery::pkg::apis::meta::v1::LabelSelector};
use kube::{
    Client, Resource,
    api::{ApiResource, DynamicObject, ListParams, ObjectMeta},
    core::{ListMeta, Request},
};
use restamp_policy::{
    record::{self, Record},
    workload::{BUILT_IN, Kind, Progress},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    answer::Remarks,
    connection::Connection,
    failure::Failure,
    kinds::Discovery,
    selection::{Selection, Target},
    touch::WorkloadId,
};

const PAGE_SIZE: u32 = 500;
const LIST_TIMEOUT: Duration = Duration::from_secs(60);

/// A workload as the API server has it.
pub(crate) struct Stored {
    pub id: WorkloadId,
    pub object: Value,
    /// One that cannot be read counts as empty, since it still shows tracking.
    pub record: Option<Record>,
}

impl Stored {
    pub fn of(resource: &Arc<ApiResource>, object: Value) -> Self {
        let [namespace, name] = ["namespace", "name"].map(|field| text(&object["metadata"][field]).to_owned());
        let record = object["metadata"]["annotations"][record::ANNOTATION].as_str();
        let record = record.map(|text| Record::parse(text).unwrap_or_default());
        Self { id: WorkloadId { resource: resource.clone(), namespace, name }, object, record }
    }

    /// The same with the record that a knock has left, or would leave.
    pub fn with_record(&self, record: Option<Record>) -> Self {
        Self { id: self.id.clone(), object: self.object.clone(), record }
    }

    /// Its record, unless that is only what an opt-out leaves.
    pub fn live_record(&self) -> Option<&Record> {
        self.record.as_ref().filter(|record| !record.is_opted_out())
    }

    pub fn tracked_sources(&self) -> Vec<String> {
        self.live_record().into_iter().flat_map(Record::tracked_sources).map(ToString::to_string).collect()
    }

    pub fn owes_restart(&self) -> bool {
        self.live_record().is_some_and(|record| record.owed().is_some())
    }

    pub fn is_job(&self) -> bool {
        self.id.resource.group == "batch" && self.id.resource.kind == "Job"
    }

    pub fn kind(&self) -> Kind {
        Kind::of(&self.id.resource.group, &self.id.resource.kind)
    }

    pub fn is_built_in(&self) -> bool {
        BUILT_IN.iter().any(|(group, kind, _)| self.id.resource.group == *group && self.id.resource.kind == *kind)
    }

    /// Such as `deployment/web`.
    pub fn path(&self) -> String {
        path(&self.id.resource.kind, &self.id.name)
    }

    pub fn metadata(&self) -> ObjectMeta {
        ObjectMeta::deserialize(&self.object["metadata"]).unwrap_or_default()
    }

    pub fn template(&self) -> &Value {
        self.object.pointer(self.kind().template_pointer()).unwrap_or(&Value::Null)
    }

    pub fn progress(&self) -> Progress {
        self.kind().progress(&self.object)
    }

    /// Picks out its pods and revisions, and maybe those of others.
    pub fn selector(&self) -> Option<ListParams> {
        let selector = LabelSelector::deserialize(&self.object["spec"]["selector"]).ok()?;
        let selector = kube::core::Selector::try_from(selector).ok().filter(|selector| !selector.selects_all())?;
        Some(ListParams::default().labels_from(&selector))
    }
}

/// Such as `deployment/web`.
pub(crate) fn path(kind: &str, name: &str) -> String {
    format!("{}/{name}", kind.to_lowercase())
}

pub(crate) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The selected workloads, in the order of their namespace, kind and name.
pub(crate) async fn take(
    connection: &Connection,
    selection: &Selection,
    remarks: &mut Remarks,
) -> Result<Vec<Arc<Stored>>> {
    let targets = selection.targets()?;
    let discovery = connection.discover().await;
    remarks.notes.extend(discovery.lacking.iter().map(|kind| format!("the cluster has no {kind}")));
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
            match list(&connection.client, resource, scope, params.clone()).await {
                Ok(objects) => found.extend(objects),
                Err(_) if *resource == jobs && targets.is_empty() => {}
                Err(failure) => {
                    is_complete = false;
                    remarks.add_failure(&format!("cannot list {}", resource.plural), &failure);
                }
            }
        }
        if let Some(name) = name.filter(|_| found.is_empty() && is_complete) {
            remarks.errors.insert(format!("{} not found in {}", path(&resource.kind, name), connection.scope_name()));
        }
        let stored = found.into_iter().map(|object| Stored::of(resource, object));
        workloads.extend(stored.map(|stored| (stored.id.clone(), stored)));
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
            "{:?} is no kind of workload; write KIND/NAME, such as deploy/web, or add a kind with --workload",
            target.kind
        ),
        found => Ok(found),
    }
}

pub(crate) fn named(name: Option<&str>) -> ListParams {
    ListParams { field_selector: name.map(|name| format!("metadata.name={name}")), ..ListParams::default() }
}

/// Every page of a list, each object with its type, and without those that are being deleted.
pub(crate) async fn list(
    client: &Client,
    resource: &ApiResource,
    scope: Option<&str>,
    params: ListParams,
) -> Result<Vec<Value>, Failure> {
    #[derive(Deserialize)]
    struct Page {
        metadata: ListMeta,
        items: Option<Vec<Value>>,
    }

    let (mut objects, mut params) = (Vec::new(), params.limit(PAGE_SIZE));
    loop {
        let page = async {
            let request = Request::new(DynamicObject::url_path(resource, scope)).list(&params);
            client.request::<Page>(request.map_err(kube::Error::BuildRequest)?).await
        };
        let page = tokio::time::timeout(LIST_TIMEOUT, page).await.map_err(|_| Failure::TimedOut)?;
        let page = page.map_err(|error| Failure::of(&error, "list", resource))?;
        for mut object in page.items.into_iter().flatten().filter(|item| item["metadata"].is_object()) {
            (object["apiVersion"], object["kind"]) =
                (resource.api_version.clone().into(), resource.kind.clone().into());
            // The bulk of most objects.
            for entry in
                object.pointer_mut("/metadata/managedFields").and_then(Value::as_array_mut).into_iter().flatten()
            {
                entry.as_object_mut().map(|entry| entry.remove("fieldsV1"));
            }
            if object["metadata"]["deletionTimestamp"].is_null() {
                objects.push(object);
            }
        }
        match page.metadata.continue_.filter(|token| !token.is_empty()) {
            Some(token) => params = params.continue_token(&token),
            None => return Ok(objects),
        }
    }
}
