//! The API server joined to the model behind it, and to the oracle that watches both.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use serde_json::Value;
use tracing::info;

use super::api::admission::instruction_in;
use super::{
    api::{
        Address, Refusal, Storage,
        admission::{Admission, Policy, Write},
        network::Network,
    },
    model::{APP, Alerts, Kind, Setting, Sources, Workload},
    now,
    oracle::Oracle,
};

/// A watcher's patch of a workload.
pub struct Patched {
    pub at: f64,
    pub workload: usize,
    pub is_stored: bool,
}

/// Who writes a workload, and how.
#[derive(Clone, Copy)]
pub struct Writer<'a> {
    /// Empty for none.
    pub manager: &'a str,
    pub is_watcher: bool,
    pub is_dry_run: bool,
}

impl<'a> Writer<'a> {
    pub fn person(manager: &'a str) -> Self {
        Self { manager, is_watcher: false, is_dry_run: false }
    }
}

#[derive(Default)]
pub struct Cluster {
    pub storage: Storage,
    pub admission: Admission,
    pub network: Network,
    pub sources: Sources,
    pub workloads: Vec<Workload>,
    pub alerts: Alerts,
    pub oracle: Oracle,
    pub patches: Vec<Patched>,
    /// Without watches, Leases and Events.
    pub requests: usize,
}

#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<Cluster>>);

impl Shared {
    pub fn lock(&self) -> MutexGuard<'_, Cluster> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Cluster {
    /// Takes a workload through admission, and stores it. Also gives the warnings.
    pub fn submit(
        &mut self,
        index: usize,
        object: Value,
        Writer { manager, is_watcher, is_dry_run }: Writer,
    ) -> (Result<Value, Refusal>, Vec<String>) {
        let (kind, address) = (self.workloads[index].app.kind, self.workloads[index].app.address());
        let stored = self.storage.get(&address);
        let instruction = instruction_in(&object);
        let restores = instruction["check"]["restore"]["stamps"].is_object();
        let (result, warnings) =
            self.admission.admit(&self.storage, Write { kind, object, stored, manager, is_dry_run });
        let Ok(mut object) = result else { return (result, warnings) };
        let is_recreated = stored.is_none();
        let is_new_generation = stored.is_none_or(|stored| {
            let is_annotated = stored["metadata"]["annotations"] != object["metadata"]["annotations"];
            stored["spec"] != object["spec"] || (kind == Kind::Deployment && is_annotated)
        });
        let generation = stored.map_or(0, |stored| stored["metadata"]["generation"].as_u64().unwrap());
        object["metadata"]["generation"] = (generation + u64::from(is_new_generation)).into();
        if is_dry_run {
            return (Ok(object), warnings);
        }
        let object = self.storage.put(&address, object).clone();
        self.oracle.admitted(index, restores);
        tracing::debug!(
            manager,
            record = object["metadata"]["annotations"]["restamp/record"].as_str(),
            "{index} is stored"
        );
        let known_templates = self.workloads[index].templates.len();
        if self.workloads[index].take_up(&object) {
            info!(manager, "the template of {index} changes");
            let workload = &self.workloads[index];
            let content = self.sources.content_under(&workload.app, workload.template());
            if instruction["judge"].is_object() || (restores && workload.revision < known_templates) {
                self.oracle.rolled_back(index, workload, content);
            } else if self.admission.policy == Policy::Down || is_recreated {
                self.oracle.rolled_unrecorded(index, workload);
            } else if content != self.sources.content(&workload.app) {
                self.oracle.kept_back(index, is_watcher, content, &self.workloads);
            } else {
                self.oracle.rolled(index, is_watcher, &self.workloads);
            }
        }
        (Ok(object), warnings)
    }

    /// One second of the controllers and the kubelets.
    pub fn tick(&mut self) {
        self.mount_copies();
        for workload in self.workloads.iter_mut().filter(|workload| !workload.is_deleted) {
            if let Some(status) = workload.tick(&self.sources) {
                tracing::debug!(%status, "{}", workload.app.name);
                self.storage.edit(&workload.app.address(), |object| object["status"] = status);
            }
        }
        self.run_init_steps();
        self.alerts.tick(&self.workloads);
        self.oracle.tick(&self.workloads);
        self.oracle.follow_alerts(&self.alerts, &self.workloads);
    }

    fn run_init_steps(&mut self) {
        for Workload { app, pods, .. } in self.workloads.iter().filter(|it| it.app.writes_its_source) {
            for pod in pods.iter().filter(|pod| pod.started == Some(now())) {
                let value = Setting::Good(1000 + pod.serial);
                self.sources.write(&mut self.storage, (app.namespace, APP), &[("a", Some(value))]);
                self.oracle.written(&[app.namespace], APP, &self.sources, &self.workloads);
            }
        }
    }

    pub fn evict(&mut self, address: &Address, uid: &Value) -> Result<String, Refusal> {
        let (index, pod) = self.find_pod(address, uid)?;
        let workload = &mut self.workloads[index];
        if !workload.may_evict(&workload.pods[pod]) {
            return Err((429, "Cannot evict pod as it would violate the pod's disruption budget.".to_owned()));
        }
        info!("{} is evicted", address.2);
        let pod = workload.pods.remove(pod);
        self.oracle.evicted(index, workload, &pod);
        Ok("{}".to_owned())
    }

    /// No budget has a say in this.
    pub fn delete_pod(&mut self, address: &Address, uid: &Value) -> Result<String, Refusal> {
        let (index, pod) = self.find_pod(address, uid)?;
        let workload = &mut self.workloads[index];
        info!("{} is deleted", address.2);
        let object = workload.pod_objects().nth(pod).unwrap();
        let pod = workload.pods.remove(pod);
        self.oracle.deleted(index, workload, &pod);
        Ok(object.to_string())
    }

    /// Its workload, and its place there. A StatefulSet's next pod has the same name, so the uid must be given.
    fn find_pod(&self, (_, namespace, name): &Address, uid: &Value) -> Result<(usize, usize), Refusal> {
        let find = |(index, workload): (usize, &Workload)| {
            let pod = workload.pods.iter().position(|pod| workload.pod_name(pod) == *name);
            Some((index, pod.filter(|_| workload.app.namespace == namespace)?))
        };
        let (index, pod) = self.workloads.iter().enumerate().find_map(find).ok_or((404, "not found".to_owned()))?;
        if *uid != self.workloads[index].pods[pod].uid() {
            return Err((409, "the precondition has failed".to_owned()));
        }
        Ok((index, pod))
    }

    pub fn create_job(&mut self, job: &Value) -> Result<String, Refusal> {
        let owner = &job["metadata"]["ownerReferences"][0]["uid"];
        let index = self.workloads.iter().position(|workload| *owner == workload.uid).unwrap();
        self.workloads[index].start_job(job, &self.sources)?;
        info!("a Job of {index} starts");
        self.oracle.job_started(index, &self.workloads[index]);
        Ok("{}".to_owned())
    }
}
