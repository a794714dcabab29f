//! What `validate` answers.

use serde::Serialize;
use serde_json::value::RawValue;

/// The policy's answer, in the form of the SDK's `ValidationResponse` but with the object as text.
#[derive(Debug, Serialize)]
pub struct Response {
    /// Whether the request is admitted.
    pub accepted: bool,
    /// Why it is not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The object to store, where it differs from the one in the request.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mutated_object: Option<Box<RawValue>>,
    /// Lines that the client shows to its user.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<String>,
}
