//! The requests behind a touch. They need permission to patch and to list, and none to get.

use http::header::WARNING;
use kube::{
    Client,
    api::{Patch, PatchParams},
};
use restamp_policy::{
    instruction::{FIELD_MANAGER, Instruction, LABEL},
    receipt::Receipt,
};
use serde_json::{Value, json, value::RawValue};
use tokio::time::{Instant, timeout_at};

use crate::{
    cluster::{
        error::RequestError,
        hash,
        transport::{KeepErrorResponse, error_of},
    },
    workload::{WorkloadId, WorkloadObject},
};

/// Asks the policy about a workload, and writes what it has to write.
pub(crate) struct Touch<'a> {
    pub(super) client: &'a Client,
    pub(super) workload: &'a WorkloadId,
    /// One that is only for a rollout is first tried as a write, with no dry run.
    pub instruction: Instruction,
    /// The workload as the caller last saw it. Unless it was written since, that saves a read.
    pub seen: Option<WorkloadHashes>,
    /// Finds the effect, and writes nothing.
    pub dry_run: bool,
    /// The time after which no write may land.
    pub deadline: Option<Instant>,
}

/// One version of a workload, in a few bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct WorkloadHashes {
    pub(super) resource_version: u64,
    pub(super) record: Option<u64>,
    pub template: Option<u64>,
}

impl WorkloadHashes {
    pub fn of(object: &WorkloadObject) -> Self {
        Self {
            resource_version: hash(&object.metadata.resource_version),
            record: object.record_text().map(|text| hash(&text)),
            template: object.template_hash,
        }
    }

    pub fn has_record_of(self, other: Self) -> bool {
        self.record == other.record
    }
}

/// A whole workload. Its template is seldom needed, so that stays text.
pub struct WholeWorkload {
    pub object: WorkloadObject,
    json: Vec<u8>,
}

impl WholeWorkload {
    fn parse(json: Vec<u8>) -> kube::Result<Self> {
        Ok(Self { object: serde_json::from_slice(&json).map_err(kube::Error::SerdeError)?, json })
    }

    pub fn to_value(&self) -> Value {
        serde_json::from_slice(&self.json).unwrap_or_default()
    }
}

/// The API server's answer to a patch. One that it refuses has a receipt too.
pub struct Reply {
    pub receipt: Option<Receipt>,
    pub object: Result<WholeWorkload, RequestError>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode<'a> {
    DryRun,
    Write,
    /// A write, unless the workload no longer has this resource version.
    WriteOver(Option<&'a str>),
}

pub async fn patch(touch: &Touch<'_>, mode: Mode<'_>) -> Reply {
    let mut warnings = Vec::new();
    if touch.deadline.is_some_and(|deadline| deadline <= Instant::now()) {
        return Reply { receipt: None, object: Err(RequestError::TimedOut) };
    }
    // kube's typed calls drop the response's headers, and the receipt is in them.
    let response = async {
        let (head, body) = touch.client.send(build(touch, mode)?.map(Into::into)).await?.into_parts();
        let headers = head.headers.get_all(WARNING).iter().map(|header| String::from_utf8_lossy(header.as_bytes()));
        warnings.extend(headers.flat_map(|header| warning_texts(&header)));
        let body = body.collect_bytes().await?;
        if head.status.is_success() { WholeWorkload::parse(body.into()) } else { Err(error_of(head.status, &body)) }
    };
    let object = match touch.deadline {
        Some(deadline) => timeout_at(deadline, response).await.ok(),
        None => Some(response.await),
    };
    let failed = |error: kube::Error| RequestError::of(&error, "patch", &touch.workload.resource);
    let object = object.map_or(Err(RequestError::TimedOut), |object| object.map_err(failed));
    Reply { receipt: Receipt::parse(&warnings), object }
}

fn build(touch: &Touch, mode: Mode) -> kube::Result<http::Request<Vec<u8>>> {
    let mut patch = json!({"metadata": {"labels": {LABEL: json!(touch.instruction).to_string()}}});
    if let Mode::WriteOver(version) = mode {
        patch["metadata"]["resourceVersion"] = version.into();
    }
    let field_manager = Some(FIELD_MANAGER.to_owned());
    let params = PatchParams { dry_run: mode == Mode::DryRun, field_manager, ..PatchParams::default() };
    let request = touch.workload.collection(touch.client).request();
    let mut request =
        request.patch(&touch.workload.name, &params, &Patch::Merge(patch)).map_err(kube::Error::BuildRequest)?;
    request.extensions_mut().insert(KeepErrorResponse);
    // The API server then gives the write up too, even if this process can no longer tell it to.
    if let Some(deadline) = touch.deadline {
        let uri = format!("{}&timeout={}ms", request.uri(), (deadline - Instant::now()).as_millis().max(1));
        *request.uri_mut() = uri.try_into().map_err(|error| kube::Error::HttpError(http::Error::from(error)))?;
    }
    Ok(request)
}

/// The workload as it is stored.
pub async fn read(client: &Client, workload: &WorkloadId) -> Result<WholeWorkload, RequestError> {
    let json: Box<RawValue> = workload.collection(client).find(&workload.name).await?;
    WholeWorkload::parse(json.get().into()).map_err(|error| RequestError::of(&error, "list", &workload.resource))
}

/// The quoted strings of a `Warning` header, `299 - "text"`. A proxy may join several with commas.
fn warning_texts(header: &str) -> Vec<String> {
    let (mut texts, mut characters) = (Vec::new(), header.chars());
    while characters.any(|character| character == '"') {
        let mut text = String::new();
        while let Some(character) = characters.next().filter(|character| *character != '"') {
            text.extend(if character == '\\' { characters.next() } else { Some(character) });
        }
        texts.push(text);
    }
    texts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn warnings_are_unquoted_even_when_joined() {
        assert_eq!(warning_texts(r#"299 - "key \"a\\b\", c", 299 - "two""#), [r#"key "a\b", c"#, "two"]);
    }
}
