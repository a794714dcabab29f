//! The waPC shell: what the module exports to Kubewarden, and the host calls that it makes.

use std::collections::BTreeSet;

use kubewarden_policy_sdk::{
    host_capabilities::kubernetes::{GetResourceRequest, ListResourcesByNamespaceRequest},
    protocol_version_guest,
    settings::SettingsValidationResponse,
};
use serde::{Deserialize, Serialize};
use wapc_guest::{CallResult, host_call, register_function};

use crate::{Cluster, LookupError, settings::Settings, source::SourceKind};

/// Read, and expected to be missing, to learn whether a kind may be read at all.
const PROBE_NAME: &str = "restamp-access-probe";

/// Quicker and smaller than the default.
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

#[expect(unsafe_code, reason = "the host finds the entry point by its name")]
#[unsafe(no_mangle)]
extern "C" fn wapc_init() {
    register_function("validate", validate);
    register_function("validate_settings", validate_settings);
    register_function("protocol_version", protocol_version_guest);
}

fn validate(payload: &[u8]) -> CallResult {
    Ok(serde_json::to_vec(&crate::validate(payload, &mut Host))?)
}

fn validate_settings(payload: &[u8]) -> CallResult {
    let message = Settings::from_json(payload).err().map(|error| error.to_string());
    Ok(serde_json::to_vec(&SettingsValidationResponse { valid: message.is_none(), message })?)
}

struct Host;

impl Cluster for Host {
    fn get(&mut self, kind: SourceKind, namespace: &str, name: &str) -> Result<Option<Vec<u8>>, LookupError> {
        let request = GetResourceRequest {
            api_version: "v1".into(),
            kind: kind.api_kind().into(),
            name: name.into(),
            namespace: Some(namespace.into()),
            // The cache lasts 5 s: a touch just after a change would see the old content.
            disable_cache: true,
            field_masks: None,
        };
        call("get_resource", &request, kind, name)
    }

    fn list_names(&mut self, kind: SourceKind, namespace: &str) -> Result<Vec<String>, LookupError> {
        #[derive(Deserialize)]
        struct List {
            items: Vec<Item>,
        }
        #[derive(Deserialize)]
        struct Item {
            metadata: Named,
        }
        #[derive(Deserialize)]
        struct Named {
            name: String,
        }

        // A list that RBAC refuses never returns, whereas a read fails at once.
        self.get(kind, namespace, PROBE_NAME)?;
        let request = ListResourcesByNamespaceRequest {
            api_version: "v1".into(),
            kind: kind.api_kind().into(),
            namespace: namespace.into(),
            label_selector: None,
            field_selector: None,
            // The server keeps whatever is listed in memory for good.
            field_masks: Some(BTreeSet::from(["metadata.name".into()])),
        };
        let answer = call("list_resources_by_namespace", &request, kind, "")?.ok_or(LookupError::Other)?;
        let list: List = serde_json::from_slice(&answer).map_err(|_| LookupError::Malformed)?;
        Ok(list.items.into_iter().map(|item| item.metadata.name).collect())
    }
}

/// The SDK's own wrappers would copy each source, and quote it in their errors.
fn call(
    operation: &str,
    request: &impl Serialize,
    kind: SourceKind,
    name: &str,
) -> Result<Option<Vec<u8>>, LookupError> {
    let request = serde_json::to_vec(request).map_err(|_| LookupError::Other)?;
    match host_call("kubewarden", "kubernetes", operation, &request) {
        Ok(answer) => Ok(Some(answer)),
        Err(error) => LookupError::from_host(&error.to_string(), kind, name).map_or(Ok(None), Err),
    }
}
