//! What the host sends to `validate`.

use serde_json::Value;

use crate::model::{
    instruction::{self, FIELD_MANAGER, Instruction},
    json::ValueExt,
    limits::PARSED_REQUEST_BYTES,
    record,
    settings::Settings,
    text::Cause,
};

pub struct Request {
    pub kind: GroupKind,
    pub namespace: Option<String>,
    operation: String,
    subresource: Option<String>,
    pub object: Option<Value>,
    old_object: Option<Value>,
    has_user: bool,
    pub field_manager: Option<String>,
    pub is_dry_run: bool,
    /// At least the size of the object.
    pub bytes: usize,
    /// The static settings, as they were sent.
    pub settings_text: String,
    /// For a touch, `object` is without the label that carries its instruction.
    pub request_type: RequestType,
}

pub struct GroupKind {
    pub group: String,
    pub kind: String,
}

/// Who asks.
#[derive(Clone, Debug, PartialEq)]
pub enum RequestType {
    Write,
    DryRun,
    /// The `restamp` command, which waits for a receipt.
    Touch(Box<Instruction>),
    /// A touch from a command of another version.
    UnsupportedTouch,
    /// A touch that the policy has answered. A later webhook's edit makes the API server send it again.
    AnsweredTouch,
    /// The audit scanner, which presents a stored object as new and ignores any change to it.
    Audit,
}

impl RequestType {
    pub fn instruction(&self) -> Option<&Instruction> {
        if let Self::Touch(instruction) = self { Some(instruction) } else { None }
    }
}

impl Request {
    pub fn parse(payload: &[u8]) -> Result<(Self, Settings), Cause> {
        let invalid = |cause: &str| Cause::new(&cause);
        if parsed_size(payload) > PARSED_REQUEST_BYTES {
            return Err(invalid("it has too many fields for the policy's memory"));
        }
        let bytes = payload.len();
        let payload = str::from_utf8(payload).map_err(|error| Cause::new(&error))?;
        let mut payload: Value = serde_json::from_str(payload).map_err(|error| Cause::new(&error))?;
        let settings_text = payload.at(&["settings"]).to_string();
        let settings = Settings::from_json(payload.at(&["settings"])).map_err(|error| Cause::new(&error))?;
        let mut fields = take(&mut payload, "request").ok_or_else(|| invalid("it has no request"))?;
        let (object, old_object) = (take(&mut fields, "object"), take(&mut fields, "oldObject"));
        let text = |path: &[&str]| fields.text_at(path).map(String::from);
        let mut request = Self {
            object,
            old_object,
            kind: GroupKind {
                group: text(&["kind", "group"]).unwrap_or_default(),
                kind: text(&["kind", "kind"]).ok_or_else(|| invalid("it has no kind"))?,
            },
            namespace: text(&["namespace"]),
            operation: text(&["operation"]).ok_or_else(|| invalid("it has no operation"))?,
            subresource: text(&["subResource"]),
            has_user: text(&["userInfo", "username"]).is_some(),
            field_manager: text(&["options", "fieldManager"]),
            is_dry_run: fields.at(&["dryRun"]) == true,
            bytes,
            settings_text,
            request_type: RequestType::Write,
        };
        if request.is_audit() {
            request.request_type = RequestType::Audit;
        } else if request.field_manager.as_deref() == Some(FIELD_MANAGER) {
            request.request_type = request.take_instruction().unwrap_or(RequestType::AnsweredTouch);
        } else if request.is_dry_run {
            request.request_type = RequestType::DryRun;
        }
        Ok((request, settings))
    }

    /// Removes the label, and the entry in `managedFields` that setting it has made.
    fn take_instruction(&mut self) -> Option<RequestType> {
        let (object, label) = (self.object.as_mut()?, ["metadata", "labels", instruction::LABEL]);
        let instruction = serde_json::from_str(object.text_at(&label)?);
        object.set(&label, None);
        if let Some(Value::Array(entries)) = object.pointer_mut("/metadata/managedFields") {
            entries.retain(|entry| entry.text_at(&["manager"]) != Some(FIELD_MANAGER));
        }
        Some(instruction.map_or(RequestType::UnsupportedTouch, RequestType::Touch))
    }

    /// Whether this creates or updates an object itself, and not a subresource of it.
    pub fn writes_object(&self) -> bool {
        matches!(self.operation.as_str(), "CREATE" | "UPDATE") && self.subresource.is_none()
    }

    /// The object as it is requested and as it is stored, if this updates its status.
    pub fn status_write(&self) -> Option<(&Value, &Value)> {
        self.object.as_ref().zip(self.stored_object()).filter(|_| self.subresource.as_deref() == Some("status"))
    }

    /// The Pod that it creates, if it creates one.
    pub fn new_pod(&self) -> Option<&Value> {
        self.new_object("", "Pod")
    }

    /// The Job that it creates, if it creates one.
    pub fn new_job(&self) -> Option<&Value> {
        self.new_object("batch", "Job")
    }

    fn new_object(&self, group: &str, kind: &str) -> Option<&Value> {
        let is_of_kind = self.kind.group == group && self.kind.kind == kind;
        self.object.as_ref().filter(|_| is_of_kind && self.operation == "CREATE" && self.writes_object())
    }

    /// The object as the cluster has it, unless it is new.
    pub fn stored_object(&self) -> Option<&Value> {
        if self.is_audit() {
            self.object.as_ref()
        } else {
            self.old_object.as_ref().filter(|_| self.operation == "UPDATE")
        }
    }

    /// A CREATE by nobody, of what has been stored. The API server names a user even for anonymous clients.
    fn is_audit(&self) -> bool {
        let object_has = |path: &[&str]| self.object.as_ref().and_then(|object| object.text_at(path)).is_some();
        self.operation == "CREATE"
            && !self.has_user
            && object_has(&["metadata", "resourceVersion"])
            && object_has(&["metadata", "annotations", record::ANNOTATION])
    }
}

fn take(map: &mut Value, name: &str) -> Option<Value> {
    map.get_mut(name).map(Value::take).filter(|value| !value.is_null())
}

/// About the memory that JSON takes as a `Value`, beyond its strings. A map that has a key takes room for eleven.
fn parsed_size(json: &[u8]) -> usize {
    let size_at = |pair: &[u8]| match pair {
        b"{\"" => 384,
        [b'[', _] => 96,
        [b',', _] => 48,
        _ => 0,
    };
    json.windows(2).map(size_at).fold(0, usize::saturating_add)
}
