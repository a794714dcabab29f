//! Kubewarden's `kubernetes` capabilities, with its grants, its cache and its error texts.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use serde::Deserialize;
use serde_json::{Value, json};

use crate::module::Capabilities;

const CACHE_LIFE: Duration = Duration::from_secs(5);

/// The objects behind a host. An error is the text that a Kubernetes client would give.
pub trait Objects: Send + Sync {
    fn get(&self, kind: &str, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, String>;
    fn list(&self, kind: &str, namespace: &str) -> Result<Vec<Value>, String>;
}

/// What a policy may use, as in an entry of policy-server's `policies.yml`.
#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Grants {
    pub context_aware_resources: Vec<GrantedKind>,
    pub host_capabilities: Vec<String>,
}

#[derive(Clone, Deserialize)]
pub struct GrantedKind {
    pub kind: String,
}

impl Grants {
    pub fn of_kinds(kinds: &[&str]) -> Self {
        let context_aware_resources = kinds.iter().map(|kind| GrantedKind { kind: (*kind).to_owned() }).collect();
        Self { context_aware_resources, host_capabilities: vec!["kubernetes/*".to_owned()] }
    }

    fn check(&self, capability: &str, kind: &str) -> Result<(), String> {
        let allows = |grant: &String| {
            grant.strip_suffix('*').map_or(grant == capability, |prefix| capability.starts_with(prefix))
        };
        let refused = if !self.host_capabilities.iter().any(allows) {
            format!("the '{capability}' host capability")
        } else if !self.context_aware_resources.iter().any(|granted| granted.kind == kind) {
            format!("Kubernetes v1/{kind} resources")
        } else {
            return Ok(());
        };
        Err(format!("Policy has not been granted access to {refused}. The violation has been reported."))
    }
}

#[derive(Clone, Deserialize, Eq, Hash, PartialEq)]
struct Call {
    kind: String,
    namespace: String,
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
        let Call { kind, namespace, name, .. } = call;
        let missing = || format!("Cannot find v1/{kind} named '{name}' inside of namespace 'Some({namespace:?})'");
        let object = self.objects.get(kind, namespace, name)?.ok_or_else(missing)?;
        if !call.disable_cache {
            self.cache.lock().unwrap().insert(call.clone(), (Instant::now(), object.clone()));
        }
        Ok(object)
    }

    fn list(&self, call: &Call) -> Result<Vec<u8>, String> {
        let mut items = self.objects.list(&call.kind, &call.namespace)?;
        if let Some(masks) = &call.field_masks {
            // A mask never prunes the metadata.
            let is_kept = |field: &String| field == "metadata" || masks.iter().any(|mask| mask.starts_with(field));
            items.iter_mut().filter_map(Value::as_object_mut).for_each(|item| item.retain(|field, _| is_kept(field)));
        }
        Ok(json!({"apiVersion": "v1", "kind": "List", "metadata": {}, "items": items}).to_string().into_bytes())
    }
}

impl Capabilities for Host {
    fn call(&self, capability: &str, payload: &[u8]) -> Result<Vec<u8>, String> {
        let call: Call = serde_json::from_slice(payload).map_err(|error| error.to_string())?;
        self.grants.check(capability, &call.kind)?;
        let answer = match capability {
            "kubernetes/get_resource" => self.get(&call),
            "kubernetes/list_resources_by_namespace" => self.list(&call),
            _ => return Err(format!("unknown operation: {capability}")),
        };
        answer.map_err(|cause| format!("Callback evaluation failure: {cause}\n\nStack backtrace:\n   0: <unknown>"))
    }
}
