//! The reviews that the policy is timed on.

use restamp_e2e::{
    module::Module,
    objects::{config_map, container, deployment, secret},
    sandbox::Sandbox,
};
use serde_json::{Value, json};

pub const NAMESPACE: &str = "bench";

/// Lines of configuration, in four keys of `bytes` in all.
pub fn content(bytes: usize, version: usize) -> Value {
    let line = format!("option.{version} = \"some value of a typical length\"\n");
    let text: String = line.chars().cycle().take(bytes / 4).collect();
    json!({"a.conf": text, "b.conf": text, "c.conf": text, "d.conf": text})
}

pub struct Case {
    pub label: &'static str,
    pub sources: Vec<Value>,
    /// The Secret of `secretDigestKey`, with its uid.
    key: Value,
    /// An UPDATE of a workload that is current.
    pub unchanged: Value,
    /// The same, but the workload has not seen the first source's content yet.
    pub changed: Value,
    /// The same, but the workload has not opted in.
    pub untracked: Value,
}

impl Case {
    /// Typical, many sources, and one large one.
    pub fn standard(module: &Module, key: &Value) -> [Self; 3] {
        [("3 sources of 2 KiB", 3, 2048), ("50 sources of 2 KiB", 50, 2048), ("1 source of 1 MB", 1, 1_000_000)]
            .map(|(label, count, bytes)| Self::new(module, key, label, count, bytes))
    }

    /// Every third source is a Secret.
    pub fn new(module: &Module, key: &Value, label: &'static str, count: usize, bytes: usize) -> Self {
        let source = |index: usize, version: usize| {
            let make = if index % 3 == 2 { secret } else { config_map };
            make(&format!("source-{count}-{bytes}-{index}"), content(bytes, version))
        };
        let sources: Vec<Value> = (0..count).map(|index| source(index, 1)).collect();
        let mut sandbox = Sandbox::new(module, NAMESPACE);
        sandbox.settings = settings_with(key);
        sandbox.put(key.clone());
        let mut update = |workload: Value, first_source: Value| {
            sources.iter().skip(1).chain([&first_source]).for_each(|source| sandbox.put(source.clone()));
            sandbox.stored = Value::Null;
            sandbox.write(workload);
            let mut request = sandbox.request(sandbox.stored.clone());
            request["resource"] = json!({"group": "apps", "version": "v1", "resource": "deployments"});
            request
        };
        let tracked = workload(json!({"restamp/track": "true"}), &sources);
        Self {
            label,
            unchanged: update(tracked.clone(), source(0, 1)),
            changed: update(tracked, source(0, 0)),
            untracked: update(workload(json!({}), &sources), source(0, 1)),
            sources,
            key: key.clone(),
        }
    }

    pub fn settings(&self) -> Value {
        settings_with(&self.key)
    }

    /// What a review looks up: the sources, and the key if one of them is a Secret.
    pub fn reads(&self) -> impl Iterator<Item = &Value> {
        let has_secret = self.sources.iter().any(|source| source["kind"] == "Secret");
        self.sources.iter().chain(has_secret.then_some(&self.key))
    }

    /// The settings with which the `lookups` baseline reads the same objects.
    pub fn lookup_settings(&self) -> Value {
        let sources = self.reads().map(|source| json!([source["kind"], NAMESPACE, source["metadata"]["name"]]));
        json!({"sources": Value::from_iter(sources)})
    }
}

fn settings_with(key: &Value) -> Value {
    json!({"secretDigestKey": {"namespace": NAMESPACE, "name": key["metadata"]["name"], "key": "key"}})
}

/// A Deployment as the API server holds one after `kubectl apply`.
pub fn workload(annotations: Value, sources: &[Value]) -> Value {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_lowercase();
    let names: Vec<String> = sources
        .iter()
        .map(|source| format!("{}/{}", text(&source["kind"]), text(&source["metadata"]["name"])))
        .collect();
    let mut workload = deployment("web", annotations, &Vec::from_iter(names.iter().map(String::as_str)));
    let variables = || (0..19).map(|index| format!("SETTING_{index}"));
    let probe = json!({"httpGet": {"path": "/healthz", "port": 8080, "scheme": "HTTP"}, "periodSeconds": 10, "timeoutSeconds": 1});
    let app = container(&mut workload);
    app["env"] = variables().map(|name| json!({"name": name, "value": "a typical value"})).collect();
    app["ports"] = json!([{"containerPort": 8080, "name": "http", "protocol": "TCP"}]);
    app["resources"] = json!({"limits": {"memory": "256Mi"}, "requests": {"cpu": "100m", "memory": "128Mi"}});
    (app["livenessProbe"], app["readinessProbe"]) = (probe.clone(), probe);
    let applied = workload.to_string();

    let owned = Value::from_iter(
        variables().map(|name| (format!(r#"k:{{"name":"{name}"}}"#), json!({".": {}, "f:name": {}, "f:value": {}}))),
    );
    let fields =
        json!({"f:spec": {"f:template": {"f:spec": {"f:containers": {r#"k:{"name":"app"}"#: {"f:env": owned}}}}}});
    let metadata = &mut workload["metadata"];
    metadata["annotations"]["kubectl.kubernetes.io/last-applied-configuration"] = applied.into();
    metadata["managedFields"] =
        json!([{"manager": "kubectl", "operation": "Update", "fieldsType": "FieldsV1", "fieldsV1": fields}]);
    (metadata["namespace"], metadata["resourceVersion"], metadata["generation"]) =
        (NAMESPACE.into(), "4711".into(), 3.into());
    workload["status"] = json!({"observedGeneration": 3, "replicas": 2, "readyReplicas": 2, "updatedReplicas": 2});
    workload
}
