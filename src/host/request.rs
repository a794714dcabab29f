//! What the host sends to `validate`.

use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use crate::model::{
    instruction::{self, Instruction},
    json::Json,
    record,
    settings::Settings,
    text::Cause,
    touch::Purpose,
};

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow)]
    request: Request<'a>,
    settings: Option<&'a RawValue>,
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
    #[serde(borrow)]
    dry_run: Option<Json<'a>>,
    /// At least the size of the object.
    #[serde(skip)]
    pub bytes: usize,
    /// The static settings, as they were sent.
    #[serde(skip)]
    pub settings_text: &'a str,
    /// A touch's instruction. `object` is without its label.
    #[serde(skip)]
    pub instruction: Option<Instruction>,
}

#[derive(Deserialize)]
pub struct GroupKind {
    #[serde(default)]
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
        let text = str::from_utf8(payload).map_err(|error| Cause::new(&error))?;
        let Payload { request, settings } = serde_json::from_str(text).map_err(|error| Cause::new(&error))?;
        let settings_text = settings.map_or("", RawValue::get);
        let settings = Settings::from_json(settings_text.as_bytes()).map_err(|error| Cause::new(&error))?;
        let mut request = Self { bytes: payload.len(), settings_text, ..request };
        request.instruction = request.take_instruction();
        Ok((request, settings))
    }

    /// Removes the label, and the entry in `managedFields` that setting it has made.
    fn take_instruction(&mut self) -> Option<Instruction> {
        let manager = self.field_manager().filter(|manager| Purpose::of(manager).is_some())?;
        let text = text_at(&self.object, &["metadata", "labels", instruction::LABEL])?;
        let instruction = serde_json::from_str(&text).ok()?;
        let metadata = self.object.as_mut()?.field("metadata")?;
        metadata.field("labels")?.set(instruction::LABEL, None);
        if let Some(mut entries) = metadata.find(&["managedFields"]).map(Json::into_items) {
            entries.retain(|entry| entry.text_at(&["manager"]).as_ref() != Some(&manager));
            metadata.set("managedFields", Some(Json::List(entries)));
        }
        Some(instruction)
    }

    /// Whether this creates or updates an object itself, and not a subresource of it.
    pub fn writes_object(&self) -> bool {
        matches!(self.operation.as_str(), "CREATE" | "UPDATE") && self.sub_resource.as_deref().is_none_or(str::is_empty)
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
        match self.field_manager().and_then(|manager| Purpose::of(&manager)) {
            _ if self.is_audit() => RequestType::Audit,
            Some(purpose) => RequestType::Touch(purpose),
            None if self.is_dry_run() => RequestType::DryRun,
            None => RequestType::Write,
        }
    }

    pub fn field_manager(&self) -> Option<String> {
        text_at(&self.options, &["fieldManager"])
    }

    pub fn is_dry_run(&self) -> bool {
        self.dry_run.as_ref().is_some_and(|flag| flag.text() == "true")
    }

    /// A CREATE by nobody, of what has been stored. The API server names a user even for anonymous clients.
    fn is_audit(&self) -> bool {
        self.operation == "CREATE"
            && text_at(&self.user_info, &["username"]).is_none()
            && text_at(&self.object, &["metadata", "resourceVersion"]).is_some()
            && text_at(&self.object, &["metadata", "annotations", record::ANNOTATION]).is_some()
    }
}

fn object<'de: 'a, 'a, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Json<'a>>, D::Error> {
    Json::object(deserializer)
}

fn text_at(json: &Option<Json>, path: &[&str]) -> Option<String> {
    json.as_ref()?.text_at(path).filter(|text| !text.is_empty())
}
