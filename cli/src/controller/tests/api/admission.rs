//! A workload's way into storage: the real policy, other webhooks, and then validation.

use std::collections::BTreeSet;

use k8s_openapi::api::coordination::v1::Lease;
use restamp_policy::{Content, LookupError, instruction::LABEL as INSTRUCTION_LABEL, source::SourceKind, validate};
use serde_json::{Value, json};

use super::{Refusal, Storage, address, to_json};
use crate::controller::tests::model::Kind;

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Policy {
    #[default]
    Up,
    /// Under `failurePolicy: Ignore`.
    Down,
    /// It answers with findings alone, and leaving the instruction's label where it is.
    OtherVersion,
}

#[derive(Default)]
pub struct Admission {
    pub policy: Policy,
    pub settings: Value,
    /// The namespaces that the policy's rules leave out.
    pub left_out: BTreeSet<&'static str>,
    /// The policy's look-ups fail.
    pub cannot_read: bool,
    /// The policy's lists of names are behind, and empty.
    pub lists_lag: bool,
    /// A validating webhook denies each write of the workloads with these names.
    pub denied: BTreeSet<String>,
    /// One denies each copy of a source.
    pub denies_copies: bool,
    /// A mutating webhook after the policy has begun to edit each pod template.
    pub injects_sidecar: bool,
    /// One that notes each write on the workload, so that the API server asks the policy a second time.
    pub notes_writes: bool,
}

pub struct Write<'a> {
    pub kind: Kind,
    pub object: Value,
    pub stored: Option<&'a Value>,
    pub manager: &'a str,
    pub is_dry_run: bool,
}

impl Admission {
    /// The object to store, and the warnings.
    pub fn admit(&self, storage: &Storage, mut write: Write) -> (Result<Value, Refusal>, Vec<String>) {
        let metadata = &write.object["metadata"];
        let is_left_out = self.left_out.contains(metadata["namespace"].as_str().unwrap());
        let is_denied = self.denied.contains(metadata["name"].as_str().unwrap());
        let warnings = match self.policy {
            _ if is_left_out => Vec::new(),
            Policy::Down => Vec::new(),
            Policy::Up => self.ask_policy(storage, &mut write),
            Policy::OtherVersion => vec!["restamp: receipt: current".to_owned()],
        };
        if self.notes_writes {
            write.object["metadata"]["annotations"]["example.com/written"] = storage.version.to_string().into();
            self.ask_policy(storage, &mut write);
        }
        let Write { kind, mut object, .. } = write;
        if self.injects_sidecar {
            object.pointer_mut(kind.template_pointer()).unwrap()["metadata"]["annotations"]["sidecar"] = "v2".into();
        }
        let result = match object["metadata"]["labels"].as_object().unwrap().values().all(is_label_value) {
            false => Err((422, "metadata.labels: Invalid value".to_owned())),
            true if is_denied => Err((400, "admission webhook \"freeze\" denied the request: not today".to_owned())),
            true => Ok(object),
        };
        (result, warnings)
    }

    pub fn admit_pod(&self, storage: &Storage, namespace: &str, pod: Value) -> Value {
        if self.policy == Policy::Down {
            return pod;
        }
        let request = json!({"kind": {"kind": "Pod"}, "namespace": namespace, "operation": "CREATE", "object": pod});
        let payload = to_json(&json!({"settings": self.settings, "request": request}));
        let response = validate(payload.as_bytes(), &mut Host { storage, admission: self });
        assert!(response.refusal.is_none(), "{response:?}");
        response.object.unwrap_or(pod)
    }

    fn ask_policy(&self, storage: &Storage, write: &mut Write) -> Vec<String> {
        let row = write.kind.row();
        let payload = format!(
            r#"{{"settings":{},"request":{{"kind":{{"group":"{}","kind":"{}"}},"namespace":{},"operation":"{}",
            "userInfo":{{"username":"ann"}},"dryRun":{},"options":{},"object":{},"oldObject":{}}}}}"#,
            to_json(&self.settings),
            row.group,
            row.kind,
            write.object["metadata"]["namespace"],
            if write.stored.is_some() { "UPDATE" } else { "CREATE" },
            write.is_dry_run,
            if write.manager.is_empty() { json!({}) } else { json!({"fieldManager": write.manager}) },
            to_json(&write.object),
            to_json(&write.stored),
        );
        let response = validate(payload.as_bytes(), &mut Host { storage, admission: self });
        assert!(response.refusal.is_none(), "{response:?}");
        if let Some(object) = response.object {
            write.object = object;
        }
        response.warnings
    }
}

/// What a touch's patch or object asks for, or `null`.
pub fn instruction_in(object: &Value) -> Value {
    serde_json::from_str(object["metadata"]["labels"][INSTRUCTION_LABEL].as_str().unwrap_or("null")).unwrap()
}

fn is_label_value(value: &Value) -> bool {
    let text = value.as_str().unwrap();
    text.len() <= 63 && text.chars().all(|character| character.is_ascii_alphanumeric() || "-_.".contains(character))
}

struct Host<'a> {
    storage: &'a Storage,
    admission: &'a Admission,
}

fn plural(kind: SourceKind) -> &'static str {
    if kind == SourceKind::Secret { "secrets" } else { "configmaps" }
}

impl restamp_policy::Cluster for Host<'_> {
    fn get(&mut self, kind: SourceKind, namespace: &str, name: &str) -> Result<Option<Content>, LookupError> {
        if self.admission.cannot_read {
            return Err(LookupError::Unreachable);
        }
        let object = self.storage.get(&address(plural(kind), namespace, name));
        object.map(|object| Content::parse(to_json(object).as_bytes(), kind)).transpose()
    }

    fn get_lease(&mut self, namespace: &str, name: &str) -> Result<Option<Lease>, LookupError> {
        Ok(self.storage.get(&address("leases", namespace, name)).cloned().map(|mut lease| {
            lease["metadata"]["managedFields"] = json!([{"time": lease["spec"]["renewTime"]}]);
            serde_json::from_value(lease).unwrap()
        }))
    }

    fn list_names(&mut self, kind: SourceKind, namespace: &str) -> Result<Vec<String>, LookupError> {
        let objects = self.storage.list(plural(kind), Some(namespace)).filter(|_| !self.admission.lists_lag);
        Ok(objects.map(|object| object["metadata"]["name"].as_str().unwrap().to_owned()).collect())
    }
}
