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

/// A [`Response`] whose object has not been parsed again, as making a `RawValue` of it would.
pub struct Reply {
    pub refusal: Option<String>,
    pub object: Option<String>,
    pub warnings: Vec<String>,
}

impl From<Reply> for Response {
    fn from(Reply { refusal, object, warnings }: Reply) -> Self {
        let mutated_object = object.and_then(|object| RawValue::from_string(object).ok());
        Self { accepted: refusal.is_none(), message: refusal, mutated_object, warnings }
    }
}
