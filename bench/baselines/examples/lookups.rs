//! Makes the look-ups that its settings list, reads none of the answers, and accepts.

#![cfg(target_arch = "wasm32")]

use kubewarden_policy_sdk::host_capabilities::kubernetes::GetResourceRequest;
use serde::Deserialize;
use wapc_guest::{CallResult, host_call};

#[derive(Deserialize)]
struct Payload {
    settings: Settings,
}

#[derive(Deserialize)]
struct Settings {
    /// Kind, namespace and name.
    sources: Vec<[String; 3]>,
}

fn validate(payload: &[u8]) -> CallResult {
    for [kind, namespace, name] in serde_json::from_slice::<Payload>(payload)?.settings.sources {
        let (api_version, namespace) = ("v1".into(), Some(namespace));
        let request = GetResourceRequest { api_version, kind, name, namespace, disable_cache: true, field_masks: None };
        host_call("kubewarden", "kubernetes", "get_resource", &serde_json::to_vec(&request)?)?;
    }
    Ok(br#"{"accepted":true}"#.to_vec())
}

restamp_baselines::policy!(validate);
