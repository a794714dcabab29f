//! Small Kubernetes objects for tests and benchmarks.

use base64::{Engine, engine::general_purpose::STANDARD};
use serde_json::{Map, Value, json};

pub fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

/// A Secret with these values, given in the clear.
pub fn secret(name: &str, data: Value) -> Value {
    let encode = |value: &Value| Value::from(STANDARD.encode(value.as_str().unwrap_or_default()));
    let data: Map<String, Value> =
        data.as_object().into_iter().flatten().map(|(key, value)| (key.clone(), encode(value))).collect();
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": data})
}

/// The object with these annotations in place of its own.
pub fn annotated(mut object: Value, annotations: Value) -> Value {
    object["metadata"]["annotations"] = annotations;
    object
}

/// A Deployment whose one container takes each of `sources`, such as `secret/db`, through `envFrom`.
pub fn deployment(name: &str, annotations: Value, sources: &[&str]) -> Value {
    let reference = |source: &&str| match source.split_once('/') {
        Some(("secret", name)) => json!({"secretRef": {"name": name}}),
        _ => json!({"configMapRef": {"name": source.trim_start_matches("configmap/")}}),
    };
    let env_from: Vec<Value> = sources.iter().map(reference).collect();
    json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": name, "annotations": annotations},
        "spec": {
            "selector": {"matchLabels": {"app": name}},
            "template": {
                "metadata": {"labels": {"app": name}},
                "spec": {"containers": [{"name": "app", "image": "app:1", "envFrom": env_from}]},
            },
        },
    })
}

/// The first container of a workload whose template is at `spec.template`.
pub fn container(workload: &mut Value) -> &mut Value {
    &mut workload["spec"]["template"]["spec"]["containers"][0]
}

/// The request of a review in which nobody creates `object`, as the audit scanner sends it.
pub fn creation(namespace: &str, object: Value) -> Value {
    let (group, kind) = (if object["kind"] == "Pod" { "" } else { "apps" }, object["kind"].as_str().unwrap());
    json!({
        "uid": "00000000-0000-0000-0000-000000000000",
        "kind": {"group": group, "version": "v1", "kind": kind},
        "resource": {"group": group, "version": "v1", "resource": kind.to_lowercase() + "s"},
        "operation": "CREATE",
        "namespace": namespace,
        "userInfo": {},
        "object": object,
    })
}
