//! What `validate` answers.

use serde_json::Value;

/// The policy's answer.
#[derive(Debug)]
pub struct Response {
    /// Why the request is refused, if it is.
    pub refusal: Option<String>,
    /// The object to store, where it differs from the one in the request.
    pub object: Option<Value>,
    /// Lines that the client shows to its user.
    pub warnings: Vec<String>,
}
