//! Makes the look-ups that its settings list, reads none of the answers, and accepts.

#![cfg(target_arch = "wasm32")]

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
        let request = serde_json::to_vec(&restamp_baselines::lookup(&kind, &namespace, &name))?;
        host_call("kubewarden", "kubernetes", "get_resource", &request)?;
    }
    Ok(br#"{"accepted":true}"#.to_vec())
}

restamp_baselines::policy!(validate);
