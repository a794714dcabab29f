//! What people, operators and autoscalers do to a cluster.

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tracing::info;

use super::World;
use crate::controller::tests::{
    api::{address, admission::Policy, merge},
    cluster::{Cluster, Writer},
    model::{APP, App, Kind, Setting, Workload},
    now, timestamp,
};

impl World {
    /// Creates namespaces, sources and workloads. A source has the same keys in each namespace.
    pub(super) fn install(&self, apps: Vec<App>) {
        let key = json!({"metadata": {"name": "digest", "namespace": "restamp"}, "data": {"key": BASE64_STANDARD.encode([7; 32])}});
        self.cluster().storage.put(&address("secrets", "restamp", "digest"), key);
        for app in &apps {
            let Cluster { storage, sources, .. } = &mut *self.cluster();
            for (source, _) in app.reads.iter().filter(|(source, _)| !app.optional.contains(source)) {
                let reads = apps.iter().flat_map(|app| &app.reads).filter(|(other, _)| other == source);
                let keys = reads.flat_map(|(_, keys)| *keys).chain(&["a"]);
                let values = Vec::from_iter(keys.map(|key| (*key, Some(Setting::Good(0)))));
                sources.write(storage, (app.namespace, source), &values);
            }
        }
        apps.into_iter().for_each(|app| self.create(app));
    }

    /// Its sources must exist.
    pub fn create(&self, mut app: App) {
        let cluster = &mut *self.cluster();
        let (index, policy) = (cluster.workloads.len(), cluster.admission.policy);
        if app.name.is_empty() {
            app.name = format!("w{index:02}");
        }
        let namespace = address("namespaces", "", app.namespace);
        if cluster.storage.get(&namespace).is_none() {
            cluster.storage.put(&namespace, json!({"metadata": {"name": app.namespace}}));
        }
        if app.is_adopted {
            cluster.admission.policy = Policy::Down;
        }
        let manifest = app.manifest();
        cluster.workloads.push(Workload::new(app));
        cluster.submit(index, manifest, Writer::person("kubectl")).0.unwrap();
        cluster.admission.policy = policy;
        cluster.workloads[index].populate(&cluster.sources);
        cluster.oracle.created(&cluster.workloads[index], &cluster.sources);
    }

    /// Writes a key of [`APP`] in every namespace.
    pub fn set(&self, key: &'static str, value: Setting) {
        self.set_everywhere(APP, &[(key, value)]);
    }

    pub fn set_everywhere(&self, source: &'static str, values: &[(&'static str, Setting)]) {
        let copies = self.cluster().sources.all().into_iter().filter(|(_, other)| *other == source);
        self.set_in(&Vec::from_iter(copies.map(|(namespace, _)| namespace)), source, values);
    }

    pub fn set_in(&self, namespaces: &[&'static str], source: &'static str, values: &[(&'static str, Setting)]) {
        self.write(namespaces, source, &Vec::from_iter(values.iter().map(|(key, value)| (*key, Some(*value)))));
    }

    pub fn remove_key(&self, namespace: &'static str, source: &'static str, key: &'static str) {
        self.write(&[namespace], source, &[(key, None)]);
    }

    fn write(&self, namespaces: &[&'static str], source: &'static str, values: &[(&'static str, Option<Setting>)]) {
        info!("{source} in {namespaces:?} gets {values:?}");
        let Cluster { storage, sources, oracle, workloads, .. } = &mut *self.cluster();
        for namespace in namespaces {
            sources.write(storage, (namespace, source), values);
        }
        oracle.written(namespaces, source, sources, workloads);
    }

    pub fn order_namespace(&self, namespace: &'static str, order: i32) {
        let Cluster { storage, oracle, .. } = &mut *self.cluster();
        let annotate = |it: &mut Value| it["metadata"]["annotations"]["restamp/order"] = order.to_string().into();
        storage.edit(&address("namespaces", "", namespace), annotate);
        oracle.namespace_orders.insert(namespace, order);
    }

    /// `kubectl patch`. An empty patch does what a server-side re-apply does.
    pub fn patch(&self, index: usize, patch: Value) {
        info!("{index} is patched with {patch}");
        let mut object = self.stored(index);
        merge(&mut object, patch);
        self.cluster().submit(index, object, Writer::person("kubectl")).0.unwrap();
    }

    pub fn hold(&self, index: usize, is_held: bool) {
        self.cluster().workloads[index].app.is_held = is_held;
        self.patch(index, json!({"metadata": {"annotations": {"restamp/hold": is_held.then_some("true")}}}));
    }

    /// Gives a workload restamp's annotations, which its `extra` has kept from it.
    pub fn opt_in(&self, index: usize) {
        self.cluster().workloads[index].app.extra = json!({});
        let annotations = self.cluster().workloads[index].app.annotations();
        self.patch(index, json!({"metadata": {"annotations": annotations}}));
    }

    /// A rule that denies copies comes or goes.
    pub fn deny_copies(&self, is_denied: bool) {
        let mut cluster = self.cluster();
        cluster.admission.denies_copies = is_denied;
        cluster.oracle.copies_may_be_missing();
    }

    /// `kubectl replace`, with a manifest that has neither stamps nor a record.
    pub fn replace(&self, index: usize) {
        info!("{index} is replaced");
        let (stored, mut object) = (self.stored(index), self.cluster().workloads[index].app.manifest());
        let kept = json!({"uid": stored["metadata"]["uid"], "resourceVersion": stored["metadata"]["resourceVersion"]});
        merge(&mut object, json!({"metadata": kept, "status": stored["status"]}));
        self.cluster().submit(index, object, Writer::person("kubectl")).0.unwrap();
    }

    /// `kubectl delete --cascade=orphan`, and a new workload that takes the pods up.
    pub fn orphan_and_recreate(&self, index: usize) {
        info!("{index} is orphaned and made again");
        let cluster = &mut *self.cluster();
        let (address, manifest) = (cluster.workloads[index].app.address(), cluster.workloads[index].app.manifest());
        let deleting = json!({"metadata": {"finalizers": ["orphan"], "deletionTimestamp": timestamp(now())}});
        cluster.storage.edit(&address, |object| merge(object, deleting));
        cluster.storage.delete(&address);
        cluster.submit(index, manifest, Writer::person("operator")).0.unwrap();
    }

    pub fn delete(&self, index: usize) {
        let Cluster { storage, workloads, .. } = &mut *self.cluster();
        storage.delete(&workloads[index].app.address());
        (workloads[index].is_deleted, workloads[index].pods) = (true, Vec::new());
    }

    /// Through the `scale` subresource, which passes no admission. For a DaemonSet, nodes come or go.
    pub fn scale(&self, index: usize, replicas: usize) {
        info!("{index} is scaled to {replicas}");
        let Cluster { storage, workloads, .. } = &mut *self.cluster();
        let workload = &mut workloads[index];
        let is_new = std::mem::replace(&mut workload.app.replicas, replicas) != replicas;
        if is_new && !matches!(workload.app.kind, Kind::DaemonSet | Kind::CronJob) {
            workload.generation += 1;
            let patch = json!({"metadata": {"generation": workload.generation}, "spec": {"replicas": replicas}});
            storage.edit(&workload.app.address(), |object| merge(object, patch));
        }
    }

    /// Its oldest pod loses its node.
    pub fn drain(&self, index: usize) {
        info!("a pod of {index} is drained");
        let workload = &mut self.cluster().workloads[index];
        if !workload.pods.is_empty() {
            workload.drain(0);
        }
    }

    /// The oracle expects nothing of the watcher while the policy is down, nor until its retries have caught up.
    pub async fn without_policy(&mut self, seconds: u32, meanwhile: impl FnOnce(&Self)) {
        info!("the policy is down for {seconds} s");
        self.cluster().admission.policy = Policy::Down;
        self.cluster().oracle.disturb(f64::from(seconds + seconds.min(60) + 5));
        meanwhile(self);
        self.run(seconds).await;
        self.cluster().admission.policy = Policy::Up;
    }
}
