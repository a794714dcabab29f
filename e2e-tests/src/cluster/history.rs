//! What a workload's pods have read, worked out from the API server's history and not from restamp.
//!
//! All objects share etcd's one counter of revisions. Pods start when their template is written, so
//! they read the sources as those were at that revision.

use axum::http::Request;
use serde_json::{Value, json};
use tokio::{
    runtime::{Builder, Runtime},
    time::timeout,
};

use super::{Kubectl, installation::items, patience::PATIENCE};

pub struct History {
    client: kube::Client,
    runtime: Runtime,
}

impl History {
    pub fn open(kubectl: &Kubectl) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { client: runtime.block_on(kubectl.client()).unwrap(), runtime }
    }

    /// Whether the sources of this stored workload hold what they did when its template was last changed.
    pub fn runs_on_present_content(&self, workload: &Value) -> bool {
        let start = self.start_of_template(workload);
        sources(workload).iter().all(|(collection, name)| {
            let content = |revision| {
                self.find(collection, name, revision).map(|source| json!([source["data"], source["binaryData"]]))
            };
            content(Some(start)) == content(None)
        })
    }

    fn start_of_template(&self, workload: &Value) -> u64 {
        let [api_version, kind, namespace, name] =
            ["/apiVersion", "/kind", "/metadata/namespace", "/metadata/name"].map(|field| text(workload, field));
        let collection = format!("/apis/{api_version}/namespaces/{namespace}/{}s", kind.to_lowercase());
        let revision = |object: &Value| text(object, "/metadata/resourceVersion").parse::<u64>().unwrap();
        let has_same_template = |earlier: &Value| earlier["spec"]["template"] == workload["spec"]["template"];
        let mut start = revision(workload);
        while let Some(earlier) = self.find(&collection, name, Some(start - 1)).filter(has_same_template) {
            start = revision(&earlier);
        }
        start
    }

    /// Only a list can be had at an exact revision.
    fn find(&self, collection: &str, name: &str, revision: Option<u64>) -> Option<Value> {
        let exactly = revision.map(|revision| format!("&resourceVersionMatch=Exact&resourceVersion={revision}"));
        let url = format!("{collection}?fieldSelector=metadata.name%3D{name}{}", exactly.unwrap_or_default());
        let request = Request::get(url).body(Vec::new()).unwrap();
        let list = self.runtime.block_on(async { timeout(PATIENCE, self.client.request::<Value>(request)).await });
        list.expect("the API server answers").unwrap()["items"].get(0).cloned()
    }
}

/// The collection and name of each source in `envFrom`, in a plain volume or in `restamp/also`.
fn sources(workload: &Value) -> Vec<(String, &str)> {
    let own_namespace = text(workload, "/metadata/namespace");
    let pod = &workload["spec"]["template"]["spec"];
    let uses =
        items(&pod["containers"]).flat_map(|container| items(&container["envFrom"])).chain(items(&pod["volumes"]));
    let places = [
        ("configmap", "/configMapRef/name"),
        ("configmap", "/configMap/name"),
        ("secret", "/secretRef/name"),
        ("secret", "/secret/secretName"),
    ];
    let used = uses.flat_map(|item| places.map(|(kind, field)| [own_namespace, kind, text(item, field)]));
    let named = text(workload, "/metadata/annotations/restamp~1also").split(',').map(|source| {
        let mut parts = source.trim().rsplit('/');
        let [name, kind, namespace] = [(); 3].map(|()| parts.next().unwrap_or(own_namespace));
        [namespace, kind, name]
    });
    let sources = used.chain(named).filter(|[_, _, name]| !name.is_empty());
    sources.map(|[namespace, kind, name]| (format!("/api/v1/namespaces/{namespace}/{kind}s"), name)).collect()
}

fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}
