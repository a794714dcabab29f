//! What the host sends to `validate`.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::{json::Json, receipt::FIELD_MANAGER};

#[derive(Deserialize)]
pub struct Payload<'a> {
    #[serde(borrow)]
    pub request: Request<'a>,
    pub settings: Option<&'a RawValue>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Request<'a> {
    pub kind: GroupKind,
    pub namespace: Option<String>,
    operation: String,
    sub_resource: Option<String>,
    #[serde(borrow, default, deserialize_with = "object")]
    pub object: Option<Json<'a>>,
    #[serde(borrow, default, deserialize_with = "object")]
    old_object: Option<Json<'a>>,
    #[serde(borrow)]
    user_info: Option<Json<'a>>,
    #[serde(borrow)]
    options: Option<Json<'a>>,
}

#[derive(Deserialize)]
pub struct GroupKind {
    #[serde(default)]
    pub group: String,
    pub kind: String,
}

impl<'a> Request<'a> {
    /// Whether this creates or updates an object itself, and not a subresource of it.
    pub fn writes_object(&self) -> bool {
        matches!(self.operation.as_str(), "CREATE" | "UPDATE") && self.sub_resource.as_deref().is_none_or(str::is_empty)
    }

    /// The object as the cluster has it, on an update.
    pub fn stored_object(&self) -> Option<&Json<'a>> {
        self.old_object.as_ref().filter(|_| self.operation == "UPDATE")
    }

    /// Whether the `restamp` command sent this, and waits for a receipt.
    pub fn is_touch(&self) -> bool {
        text_field(&self.options, "fieldManager").is_some_and(|manager| manager == FIELD_MANAGER)
    }

    /// Whether this is a CREATE by nobody. The API server names a user even for anonymous clients.
    pub fn is_unattributed_create(&self) -> bool {
        self.operation == "CREATE" && text_field(&self.user_info, "username").is_none_or(|name| name.is_empty())
    }
}

fn object<'de: 'a, 'a, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json<'a>>, D::Error> {
    Json::object(deserializer)
}

fn text_field(object: &Option<Json>, name: &str) -> Option<String> {
    object.as_ref()?.find(&[name])?.as_string()
}
