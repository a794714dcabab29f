//! Kubewarden's `kubernetes` capabilities, with its grants, its cache and its error texts.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::guest::Capabilities;

const CACHE_LIFE: Duration = Duration::from_secs(5);

/// The objects behind a host. An error is the text that a Kubernetes client would give.
pub trait Objects: Send + Sync {
    fn get(&self, collection: &Collection, name: &str) -> Result<Option<Vec<u8>>, String>;
    fn list(&self, collection: &Collection) -> Result<Vec<Value>, String>;
}

/// The objects of one kind in one namespace.
#[derive(Clone, Deserialize, Eq, Hash, PartialEq)]
pub struct Collection {
    pub api_version: String,
    pub kind: String,
    pub namespace: String,
}

/// What a policy may use, as in an entry of policy-server's `policies.yml`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Grants {
    pub context_aware_resources: Vec<GrantedKind>,
    pub host_capabilities: Vec<String>,
}

#[derive(Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct GrantedKind {
    /// `None` grants the kind in any version.
    pub api_version: Option<String>,
    pub kind: String,
}

impl Grants {
    pub fn of_kinds(kinds: &[&str]) -> Self {
        let grant = |kind: &&str| GrantedKind { api_version: None, kind: (*kind).to_owned() };
        let context_aware_resources = kinds.iter().map(grant).collect();
        Self { context_aware_resources, host_capabilities: vec!["kubernetes/*".to_owned()] }
    }

    fn check(&self, capability: &str, Collection { api_version, kind, .. }: &Collection) -> Result<(), String> {
        let allows = |grant: &String| {
            grant.strip_suffix('*').map_or(grant == capability, |prefix| capability.starts_with(prefix))
        };
        let covers = |granted: &GrantedKind| {
            granted.kind == *kind && granted.api_version.as_ref().is_none_or(|granted| granted == api_version)
        };
        let refused = if !self.host_capabilities.iter().any(allows) {
            format!("the '{capability}' host capability")
        } else if !self.context_aware_resources.iter().any(covers) {
            format!("Kubernetes {api_version}/{kind} resources")
        } else {
            return Ok(());
        };
        Err(format!("Policy has not been granted access to {refused}. The violation has been reported."))
    }
}

#[derive(Clone, Deserialize, Eq, Hash, PartialEq)]
struct Call {
    #[serde(flatten)]
    collection: Collection,
    label_selector: Option<String>,
    field_selector: Option<String>,
    #[serde(default)]
    name: String,
    #[serde(default)]
    disable_cache: bool,
    field_masks: Option<Vec<String>>,
}

pub struct Host {
    objects: Arc<dyn Objects>,
    grants: Grants,
    cache: Mutex<HashMap<Call, (Instant, Vec<u8>)>>,
}

impl Host {
    pub fn new(objects: Arc<dyn Objects>, grants: Grants) -> Self {
        Self { objects, grants, cache: Mutex::default() }
    }

    fn get(&self, call: &Call) -> Result<Vec<u8>, String> {
        if let Some((_, object)) = self.cache.lock().unwrap().get(call).filter(|(at, _)| at.elapsed() < CACHE_LIFE) {
            return Ok(object.clone());
        }
        let Call { collection: collection @ Collection { api_version, kind, namespace }, name, .. } = call;
        let missing =
            || format!("Cannot find {api_version}/{kind} named '{name}' inside of namespace 'Some({namespace:?})'");
        let object = self.objects.get(collection, name)?.ok_or_else(missing)?;
        if !call.disable_cache {
            self.cache.lock().unwrap().insert(call.clone(), (Instant::now(), object.clone()));
        }
        Ok(object)
    }

    fn list(&self, call: &Call) -> Result<Vec<u8>, String> {
        let mut items = self.objects.list(&call.collection)?;
        // The policy selects only by a Secret's type. Any other selector is refused rather than ignored.
        if let Some(labels) = &call.label_selector {
            return Err(format!("label selector not supported: {labels}"));
        }
        for term in call.field_selector.iter().flat_map(|selector| selector.split(',')) {
            let unwanted = term.strip_prefix("type!=").filter(|_| call.collection.kind == "Secret");
            let unwanted = unwanted.ok_or(format!("field selector not supported: {term}"))?;
            items.retain(|secret| secret["type"].as_str().unwrap_or("Opaque") != unwanted);
        }
        if let Some(masks) = call.field_masks.as_ref().filter(|masks| !masks.is_empty()) {
            // A mask never prunes an object's type or metadata.
            let masks = Vec::from_iter(masks.iter().map(String::as_str).chain(["apiVersion", "kind", "metadata"]));
            items.iter_mut().for_each(|item| prune(item, &masks));
        }
        let Collection { api_version, kind, .. } = &call.collection;
        let list = json!({"apiVersion": api_version, "kind": format!("{kind}List"), "metadata": {}, "items": items});
        Ok(list.to_string().into_bytes())
    }
}

impl Capabilities for Host {
    fn call(&self, capability: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
        let call: Call = serde_json::from_slice(payload).map_err(|error| error.to_string())?;
        self.grants.check(capability, &call.collection)?;
        let answer = match capability {
            "kubernetes/get_resource" => self.get(&call),
            "kubernetes/list_resources_by_namespace" => self.list(&call),
            _ => return Err(format!("unknown operation: {capability}")),
        };
        answer.map_err(|cause| format!("Callback evaluation failure: {cause}\n\nStack backtrace:\n   0: <unknown>"))
    }
}

/// Keeps what the dotted paths name. A path goes through lists.
fn prune(value: &mut Value, masks: &[&str]) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| prune(item, masks)),
        Value::Object(fields) => fields.retain(|name, field| {
            if masks.contains(&name.as_str()) {
                return true;
            }
            let below = Vec::from_iter(masks.iter().filter_map(|mask| mask.strip_prefix(name)?.strip_prefix('.')));
            prune(field, &below);
            !below.is_empty()
        }),
        _ => {}
    }
}
