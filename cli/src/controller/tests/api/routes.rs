//! What the API server does with each request.

use std::collections::BTreeSet;

use http::{Method, request::Parts};
use serde::Serialize;
use serde_json::{Value, json};

use super::{Address, Feed, Refusal, address, merge, to_json};
use crate::controller::tests::{
    cluster::{Cluster, Patched, Writer},
    model::{Kind, Workload},
    now, timestamp,
};

const OTHER_PLURALS: [&str; 12] = [
    "clusteradmissionpolicies",
    "configmaps",
    "secrets",
    "pods",
    "controllerrevisions",
    "replicasets",
    "replicationcontrollers",
    "jobs",
    "leases",
    "events",
    "namespaces",
    "nodes",
];

pub struct Call {
    pub method: Method,
    /// Empty for discovery, as is a group's name for the list of groups.
    pub plural: &'static str,
    group: String,
    namespace: Option<String>,
    name: Option<String>,
    query: Vec<(String, String)>,
    pub body: Value,
    is_by_watcher: bool,
}

pub enum Reply {
    /// With the warnings.
    Once(Result<String, Refusal>, Vec<String>),
    Watch(Feed),
}

impl Call {
    pub fn parse(head: &Parts, body: &[u8], is_by_watcher: bool) -> Self {
        let path = Vec::from_iter(head.uri.path().split('/').filter(|word| !word.is_empty()));
        let (group, rest) = match path.as_slice() {
            ["apis", group, _, rest @ ..] => (*group, rest),
            ["api", _, rest @ ..] | ["apis", rest @ ..] => ("", rest),
            _ => panic!("no route for {}", head.uri),
        };
        let (namespace, rest) = match rest {
            ["namespaces", namespace, rest @ ..] if !rest.is_empty() => (Some(*namespace), rest),
            _ => (None, rest),
        };
        let mut plurals = OTHER_PLURALS.into_iter().chain(Kind::ALL.map(|kind| kind.row().plural));
        let decode = |text: &str| text.replace("%3A", ":").replace("%3D", "=");
        let pairs = head.uri.query().unwrap_or_default().split('&').filter_map(|pair| pair.split_once('='));
        Self {
            method: head.method.clone(),
            plural: rest.first().map_or("", |word| plurals.find(|plural| plural == word).unwrap()),
            group: group.to_owned(),
            namespace: namespace.map(String::from),
            name: rest.get(1).map(ToString::to_string),
            query: pairs.map(|(name, value)| (name.to_owned(), decode(value))).collect(),
            body: if body.is_empty() { Value::Null } else { serde_json::from_slice(body).unwrap() },
            is_by_watcher,
        }
    }

    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.query.iter().find(|(its_name, _)| its_name == name).map(|(_, value)| value.as_str())
    }

    pub fn manager(&self) -> &str {
        self.parameter("fieldManager").unwrap_or_default()
    }

    /// The object as a POST stores it.
    fn created(&self) -> Value {
        let (mut object, time) = (self.body.clone(), timestamp(now()));
        object["metadata"]["managedFields"] = json!([{"manager": self.manager(), "time": time}]);
        object["metadata"]["creationTimestamp"] = time.into();
        object
    }

    /// Whether it is for this kind, namespace or subresource.
    fn concerns(&self, name: &str) -> bool {
        let removal = match (self.method.as_str(), self.plural) {
            ("POST", "pods") => Some("eviction"),
            ("DELETE", "pods") => Some("deletion"),
            _ => None,
        };
        [Some(self.plural), self.namespace.as_deref(), removal].contains(&Some(name))
    }

    fn address(&self) -> Address {
        let name = self.name.as_deref().or(self.body["metadata"]["name"].as_str());
        address(self.plural, self.namespace.as_deref().unwrap_or_default(), name.unwrap())
    }
}

impl Cluster {
    pub fn answer(&mut self, call: Call) -> Reply {
        self.requests += usize::from(!matches!(call.plural, "leases" | "events") && call.parameter("watch").is_none());
        if call.plural == "pods" {
            self.mount_copies();
        }
        let result = match (call.method.as_str(), call.plural) {
            (_, plural) if self.network.forbidden.iter().any(|name| call.concerns(name)) => {
                Err((403, format!("{plural} is forbidden: User \"restamp\" cannot do that")))
            }
            ("GET", "") => Ok(self.discovery(&call.group).to_string()),
            ("GET", plural) if call.parameter("watch").is_some() => {
                let after = call.parameter("resourceVersion").unwrap().parse().unwrap();
                return Reply::Watch(self.storage.watch(plural, call.namespace.as_deref(), after));
            }
            ("GET", "nodes") => {
                let node = self.workloads.iter().find_map(|it| it.node_object(call.name.as_ref().unwrap()));
                node.as_ref().map(to_json).ok_or_else(not_found)
            }
            ("GET", _) if call.name.is_some() => self.storage.get(&call.address()).map(to_json).ok_or_else(not_found),
            ("GET", _) => Ok(self.list(&call)),
            ("POST", "pods") => self.evict(&call.address(), &call.body["deleteOptions"]["preconditions"]["uid"]),
            ("DELETE", "pods") => self.delete_pod(&call.address(), &call.body["preconditions"]["uid"]),
            ("POST", "configmaps" | "secrets") if self.admission.denies_copies => {
                Err((400, "admission webhook \"labels\" denied the request: it has no team".to_owned()))
            }
            ("POST", "jobs") => self.create_job(&call.body),
            ("POST", _) if self.storage.get(&call.address()).is_some() => Err((409, "already exists".to_owned())),
            ("POST", _) => Ok(to_json(self.storage.put(&call.address(), call.created()))),
            ("DELETE", _) if self.storage.get(&call.address()).is_none() => Err(not_found()),
            ("DELETE", _) => {
                self.storage.delete(&call.address());
                Ok("{}".to_owned())
            }
            ("PATCH", "leases") => self.patched(&call).map(|lease| to_json(self.storage.put(&call.address(), lease))),
            ("PATCH", _) => return self.patch_workload(&call),
            other => panic!("no route for {other:?}"),
        };
        Reply::Once(result, Vec::new())
    }

    /// The cluster has only the kinds that a test needs.
    fn discovery(&self, group: &str) -> Value {
        let is_needed = |kind: &Kind| {
            self.workloads.iter().any(|it| it.app.kind == *kind) || self.network.forbidden.contains(kind.row().plural)
        };
        let rows = Kind::ALL.into_iter().filter(is_needed).map(Kind::row);
        if group.is_empty() {
            let entry =
                |name| json!({"name": name, "versions": [{"groupVersion": format!("{name}/v1"), "version": "v1"}]});
            return json!({"groups": Vec::from_iter(BTreeSet::from_iter(rows.map(|row| row.group)).into_iter().map(entry))});
        }
        let resources = rows.filter(|row| row.group == group).map(|row| {
            json!({"name": row.plural, "kind": row.kind, "namespaced": true, "singularName": "", "verbs": ["list"]})
        });
        json!({"groupVersion": format!("{group}/v1"), "resources": Vec::from_iter(resources)})
    }

    fn list(&self, call: &Call) -> String {
        fn page(version: u64, items: impl Iterator<Item = impl Serialize>) -> String {
            format!(r#"{{"metadata":{{"resourceVersion":"{version}"}},"items":{}}}"#, to_json(&Vec::from_iter(items)))
        }
        let (version, namespace) = (self.storage.version, call.namespace.as_deref());
        let app = call.parameter("labelSelector").and_then(|selector| selector.strip_prefix("app="));
        let name = call.parameter("fieldSelector").and_then(|selector| selector.strip_prefix("metadata.name="));
        let is_selected =
            |it: &&Workload| Some(it.app.namespace) == namespace && app.is_none_or(|app| app == it.app.name);
        let owners = self.workloads.iter().filter(is_selected);
        match call.plural {
            "pods" => page(version, owners.flat_map(Workload::pod_objects)),
            "controllerrevisions" => page(version, owners.flat_map(Workload::revision_objects)),
            "clusteradmissionpolicies" => {
                let spec = json!({"module": "restamp", "settings": self.admission.settings});
                page(version, [json!({"metadata": {"name": "restamp"}, "spec": spec})].iter())
            }
            "jobs" => page(version, owners.flat_map(Workload::job_objects)),
            plural => {
                let objects = self.storage.list(plural, namespace);
                page(version, objects.filter(|object| name.is_none_or(|name| object["metadata"]["name"] == name)))
            }
        }
    }

    /// The stored object with the patch, unless that names another resource version.
    fn patched(&self, call: &Call) -> Result<Value, Refusal> {
        let mut object = self.storage.get(&call.address()).ok_or_else(not_found)?.clone();
        let version = &call.body["metadata"]["resourceVersion"];
        if !version.is_null() && *version != object["metadata"]["resourceVersion"] {
            return Err((409, "the object has been modified".to_owned()));
        }
        merge(&mut object, call.body.clone());
        Ok(object)
    }

    fn patch_workload(&mut self, call: &Call) -> Reply {
        let index = self.workloads.iter().position(|workload| workload.app.address() == call.address()).unwrap();
        let (version, is_dry_run) = (self.storage.version, call.parameter("dryRun").is_some());
        let (result, warnings) = match self.patched(call) {
            _ if self.network.fails_patches => (Err((500, "etcd is unavailable".to_owned())), Vec::new()),
            Ok(object) => self.submit(
                index,
                object,
                Writer { manager: call.manager(), is_watcher: call.is_by_watcher, is_dry_run },
            ),
            Err(refusal) => (Err(refusal), Vec::new()),
        };
        let is_stored = self.storage.version != version;
        self.patches.push(Patched { at: now(), workload: index, is_stored });
        tracing::trace!(manager = call.manager(), is_dry_run, is_stored, body = %call.body, "patch of {index}");
        Reply::Once(result.map(|object| to_json(&object)), warnings)
    }
}

fn not_found() -> Refusal {
    (404, "not found".to_owned())
}
