//! The ways in which people and their tools write a pod template.

use serde_json::{Value, json};
use tracing::info;

use super::World;
use crate::controller::tests::{
    api::{Address, address, merge},
    cluster::{Cluster, Writer},
    model::Kind,
    now, timestamp,
};

/// From a restore's sources to its workloads, in seconds.
const RESTORE_GAP: u32 = 2;

impl World {
    /// An edit of only the template's `annotations` or `labels`, such as a chart's checksum. The manifest keeps it.
    pub fn edit_metadata(&self, index: usize, metadata: Value) {
        let patch = json!({"spec": {"template": {"metadata": metadata}}});
        merge(&mut self.cluster().workloads[index].app.extra, patch.clone());
        self.patch(index, patch);
    }

    /// An edit of the pod's spec. The manifest keeps it.
    pub fn set_image(&self, index: usize, image: &str) {
        image.clone_into(&mut self.cluster().workloads[index].app.image);
        let container = self.cluster().workloads[index].app.container();
        self.patch(index, json!({"spec": {"template": {"spec": {"containers": [container]}}}}));
    }

    /// `kubectl rollout restart`.
    pub fn kubectl_restart(&self, index: usize) {
        let annotations = json!({"kubectl.kubernetes.io/restartedAt": timestamp(now())});
        self.patch(index, json!({"spec": {"template": {"metadata": {"annotations": annotations}}}}));
    }

    /// `kubectl rollout undo`, which names no field manager. With no earlier revision it writes nothing.
    pub fn kubectl_undo(&self, index: usize) {
        info!("{index} is undone with kubectl");
        let mut object = self.stored(index);
        let cluster = &mut *self.cluster();
        let workload = &cluster.workloads[index];
        assert!(workload.app.keeps_history || !workload.app.is_pinned, "its earlier copies may be gone");
        let Some((revision, annotations)) = workload.previous.clone() else { return };
        object["spec"]["template"] = workload.templates[revision].clone();
        if workload.app.kind == Kind::Deployment {
            object["metadata"]["annotations"] = annotations;
            // The controller's own annotation stays.
            let number = workload.templates.len().to_string();
            object["metadata"]["annotations"]["deployment.kubernetes.io/revision"] = number.into();
        }
        let stored = cluster.submit(index, object, Writer::person("")).0.unwrap();
        cluster.workloads[index].app.is_held = stored["metadata"]["annotations"]["restamp/hold"] == "true";
        cluster.oracle.undone_with_kubectl(index);
    }

    /// Backs the workloads' namespaces up, loses them, and restores them as Velero does: sources and copies first, and
    /// then pods and workloads as they were stored.
    pub async fn restore(&mut self) {
        info!("all is lost, and restored from a backup");
        let count = self.cluster().workloads.len();
        let backup = Vec::from_iter((0..count).map(|index| {
            let saved = (as_new(self.stored(index)), self.cluster().workloads[index].pods.clone());
            self.delete(index);
            saved
        }));
        self.restore_sources();
        self.run(RESTORE_GAP).await;
        let cluster = &mut *self.cluster();
        for (index, (object, pods)) in backup.into_iter().enumerate() {
            cluster.workloads[index].is_deleted = false;
            cluster.workloads[index].restore_pods(pods);
            cluster.submit(index, object, Writer::person("velero")).0.unwrap();
        }
    }

    fn restore_sources(&self) {
        let Cluster { storage, sources, .. } = &mut *self.cluster();
        for plural in ["configmaps", "secrets"] {
            let place = |object: &Value| -> Address {
                let [namespace, name] = ["namespace", "name"].map(|it| object["metadata"][it].as_str().unwrap());
                address(plural, namespace, name)
            };
            let objects = Vec::from_iter(storage.list(plural, None).map(|object| (place(object), object.clone())));
            for (address, object) in objects.into_iter().filter(|(address, _)| address.1 != "restamp") {
                storage.delete(&address);
                storage.put(&address, as_new(object));
            }
        }
        sources.all().into_iter().for_each(|place| sources.note_version(storage, place));
    }
}

/// Without what the API server and the controllers had added.
fn as_new(mut object: Value) -> Value {
    let metadata = json!({"uid": null, "resourceVersion": null, "generation": null, "creationTimestamp": null});
    merge(&mut object, json!({"metadata": metadata, "status": null}));
    object
}
