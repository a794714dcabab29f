//! What the host sends to `validate`.

use crate::model::{
    instruction::{self, Instruction},
    json::{Json, Needed},
    record,
    settings::Settings,
    text::Cause,
    touch::Purpose,
};

const NEEDED: Needed =
    Needed { keys: &["request", "object", "oldObject", "metadata", "annotations", "spec"], levels: 5 };

pub struct Request<'a> {
    pub kind: GroupKind,
    pub namespace: Option<String>,
    operation: String,
    is_of_subresource: bool,
    pub object: Option<Json<'a>>,
    old_object: Option<Json<'a>>,
    user_info: Json<'a>,
    pub field_manager: Option<String>,
    pub is_dry_run: bool,
    /// At least the size of the object.
    pub bytes: usize,
    /// The static settings, as they were sent.
    pub settings_text: String,
    /// A touch's instruction. `object` is without its label.
    pub instruction: Option<Instruction>,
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
    Touch(Purpose),
    /// The audit scanner, which presents a stored object as new and ignores any change to it.
    Audit,
}

impl<'a> Request<'a> {
    pub fn parse(payload: &'a [u8]) -> Result<(Self, Settings), Cause> {
        let invalid = |cause: &str| Cause::new(&cause);
        let (bytes, payload) =
            (payload.len(), Json::open_map(payload, NEEDED).ok_or_else(|| invalid("it is not a JSON map"))?);
        let settings_text = present(&payload, "settings").as_ref().map(Json::to_json).unwrap_or_default();
        let settings = Settings::from_json(settings_text.as_bytes()).map_err(|error| Cause::new(&error))?;
        let fields = present(&payload, "request").ok_or_else(|| invalid("it has no request"))?;
        let mut request = Self {
            object: present(&fields, "object"),
            old_object: present(&fields, "oldObject"),
            kind: GroupKind {
                group: fields.text_at(&["kind", "group"]).unwrap_or_default(),
                kind: fields.text_at(&["kind", "kind"]).ok_or_else(|| invalid("it has no kind"))?,
            },
            namespace: text_at(&fields, &["namespace"]),
            operation: fields.text_at(&["operation"]).ok_or_else(|| invalid("it has no operation"))?,
            is_of_subresource: text_at(&fields, &["subResource"]).is_some(),
            user_info: fields.get("userInfo"),
            field_manager: text_at(&fields, &["options", "fieldManager"]),
            is_dry_run: fields.get("dryRun").is_true(),
            bytes,
            settings_text,
            instruction: None,
        };
        request.instruction = request.take_instruction();
        Ok((request, settings))
    }

    /// Removes the label, and the entry in `managedFields` that setting it has made.
    fn take_instruction(&mut self) -> Option<Instruction> {
        let manager = self.field_manager.as_ref().filter(|manager| Purpose::of(manager).is_some())?;
        let text = text_at(self.object.as_ref()?, &["metadata", "labels", instruction::LABEL])?;
        let instruction = serde_json::from_str(&text).ok()?;
        let metadata = self.object.as_mut()?.field("metadata")?;
        metadata.field("labels")?.set(instruction::LABEL, None);
        if let Some(entries) = metadata.find_mut(&["managedFields"]).and_then(Json::items_mut) {
            entries.retain(|entry| entry.text_at(&["manager"]).as_ref() != Some(manager));
        }
        Some(instruction)
    }

    /// Whether this creates or updates an object itself, and not a subresource of it.
    pub fn writes_object(&self) -> bool {
        matches!(self.operation.as_str(), "CREATE" | "UPDATE") && !self.is_of_subresource
    }

    /// The Pod that it creates, if it creates one.
    pub fn new_pod(&self) -> Option<&Json<'a>> {
        let is_pod = self.kind.group.is_empty() && self.kind.kind == "Pod";
        self.object.as_ref().filter(|_| is_pod && self.operation == "CREATE" && self.writes_object())
    }

    /// The object as the cluster has it, unless it is new.
    pub fn stored_object(&self) -> Option<&Json<'a>> {
        if self.is_audit() {
            self.object.as_ref()
        } else {
            self.old_object.as_ref().filter(|_| self.operation == "UPDATE")
        }
    }

    pub fn request_type(&self) -> RequestType {
        match self.field_manager.as_deref().and_then(Purpose::of) {
            _ if self.is_audit() => RequestType::Audit,
            Some(purpose) => RequestType::Touch(purpose),
            None if self.is_dry_run => RequestType::DryRun,
            None => RequestType::Write,
        }
    }

    /// A CREATE by nobody, of what has been stored. The API server names a user even for anonymous clients.
    fn is_audit(&self) -> bool {
        let object_has = |path: &[&str]| self.object.as_ref().and_then(|object| text_at(object, path)).is_some();
        self.operation == "CREATE"
            && text_at(&self.user_info, &["username"]).is_none()
            && object_has(&["metadata", "resourceVersion"])
            && object_has(&["metadata", "annotations", record::ANNOTATION])
    }
}

fn present<'a>(json: &Json<'a>, name: &str) -> Option<Json<'a>> {
    Some(json.get(name)).filter(|value| !value.is_null())
}

fn text_at(json: &Json, path: &[&str]) -> Option<String> {
    json.text_at(path).filter(|text| !text.is_empty())
}
