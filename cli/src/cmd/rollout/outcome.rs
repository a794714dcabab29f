//! What a verb that writes did to each workload, as a table, as JSON and as Events.

use serde::Serialize;
use serde_json::json;

use super::users::Users;
use crate::{
    cluster::{clock, hash},
    cmd::common::{
        answer::{Answer, Format, PLAIN, table, tally},
        statuses::Statuses,
    },
    report::{self, Event, EventKind},
    workload::{Key, Stored, WorkloadId},
};

pub(super) const NOT_TAKEN: &str =
    "the policy did not record it; the source may have changed again, or the policy is down or of another version";

#[derive(Serialize)]
pub(super) struct Outcome {
    #[serde(flatten)]
    pub id: WorkloadId,
    #[serde(skip)]
    uid: String,
    pub result: &'static str,
    detail: String,
    /// For a workload that was written.
    #[serde(skip)]
    event: Option<(EventKind, String)>,
}

impl Outcome {
    pub fn new(workload: &Stored, result: &'static str, detail: impl Into<String>) -> Self {
        Self { id: workload.id.clone(), uid: workload.uid().to_owned(), result, detail: detail.into(), event: None }
    }

    pub fn with_event(self, kind: EventKind, message: String) -> Self {
        Self { event: Some((kind, message)), ..self }
    }
}

/// Records the Events, unless this is a dry run. `nothing` is said if there is no outcome.
pub(super) async fn answer(
    statuses: Statuses,
    users: &Users,
    outcomes: &[Outcome],
    (format, dry_run): (Format, bool),
    nothing: String,
) -> Answer {
    let mut remarks = statuses.remarks;
    for Outcome { id, uid, event, .. } in outcomes.iter().filter(|_| !dry_run) {
        let Some((kind, message)) = event.clone() else { continue };
        let (workload, uid, sources) =
            (Key::new(id.clone()), Some(uid.as_str().into()), vec![users.source.to_string()]);
        let event = Event { workload, uid, kind, sources, message, occurrence: hash(&clock::now()) };
        if let Err(error) = report::record_now(&statuses.connection.client, &event).await {
            remarks.add_note(format!("no Event was recorded: {error}"));
            break;
        }
    }
    let cells =
        |it: &Outcome| (PLAIN, [it.id.namespace.clone(), it.id.path(), it.result.to_owned(), it.detail.clone()]);
    let text = match format {
        Format::Table => table(["NAMESPACE", "WORKLOAD", "RESULT", "DETAIL"], outcomes.iter().map(cells)),
        Format::Json => remarks.with_json(json!({"source": users.source, "dryRun": dry_run, "workloads": outcomes})),
    };
    let count = tally(outcomes.iter().map(|outcome| outcome.result))
        .map(|count| if dry_run { count + " (dry run)" } else { count });
    remarks.notes.extend(count.or(remarks.errors.is_empty().then_some(nothing)));
    Answer { text, remarks, has_findings: false }
}
