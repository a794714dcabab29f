//! What passes between Kubewarden and a policy.

use std::sync::Arc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;

/// A compiled policy in some runtime.
pub trait Guest {
    /// Calls `validate` on a fresh instance. An error is a trap, or the guest's own error.
    fn review(&self, payload: &[u8], host: Arc<dyn Capabilities>) -> Result<Vec<u8>>;
}

/// The host's side of a policy's calls. An error reaches the policy as text alone.
pub trait Capabilities: Send + Sync {
    /// `capability` is, for example, `kubernetes/get_resource`.
    fn call(&self, capability: &str, payload: &[u8]) -> Result<Vec<u8>, String>;
}

/// What a policy answers to `validate`.
#[derive(Debug, Deserialize)]
pub struct Answer {
    pub accepted: bool,
    pub message: Option<String>,
    pub mutated_object: Option<Value>,
    pub warnings: Option<Vec<String>>,
}

/// What Kubewarden sends to `validate`.
pub fn payload(request: &Value, settings: &Value) -> String {
    format!(r#"{{"request":{request},"settings":{settings}}}"#)
}

pub fn validate(guest: &impl Guest, request: &Value, settings: &Value, host: Arc<dyn Capabilities>) -> Result<Answer> {
    Ok(serde_json::from_slice(&guest.review(payload(request, settings).as_bytes(), host)?)?)
}
