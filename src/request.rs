//! What the host sends to `validate`.

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::{
    raw::{self, Fields},
    receipt::FIELD_MANAGER,
};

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
    #[serde(borrow)]
    pub object: Option<Fields<'a>>,
    #[serde(borrow)]
    old_object: Option<Fields<'a>>,
    user_info: Option<&'a RawValue>,
    options: Option<&'a RawValue>,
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
    pub fn stored_object(&self) -> Option<&Fields<'a>> {
        self.old_object.as_ref().filter(|_| self.operation == "UPDATE")
    }

    /// Whether the `restamp` command sent this, and waits for a receipt.
    pub fn is_touch(&self) -> bool {
        text_field(self.options, "fieldManager").is_some_and(|manager| manager == FIELD_MANAGER)
    }

    /// Whether this is a CREATE by nobody. The API server names a user even for anonymous clients.
    pub fn is_unattributed_create(&self) -> bool {
        self.operation == "CREATE" && text_field(self.user_info, "username").is_none_or(|name| name.is_empty())
    }
}

fn text_field(object: Option<&RawValue>, name: &str) -> Option<String> {
    serde_json::from_str(raw::find(object?, &[name])?.get()).ok()
}
