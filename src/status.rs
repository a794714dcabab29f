//! The way of a write to a workload's `status`: restamp's conditions are made those that the stored record calls for.
//!
//! Nothing is read or decided here, and no write is refused: the workload's own controller is the one who writes.

use serde::Deserialize;
use serde_json::{Value, json};

use crate::{
    answer::Answer,
    host::Request,
    model::{
        conditions::{self, Condition, Shown},
        json::ValueExt,
        lease::last_write,
        record::{self, Record},
        settings::Settings,
        text::timestamp,
    },
    workload::PodCounts,
};

/// `None` if the request does not write the status of a kind that gets conditions.
pub fn admit(request: &Request, settings: &Settings) -> Option<Answer> {
    let has_conditions = request.kind.group == "apps" && conditions::KINDS.contains(&request.kind.kind.as_str());
    let (object, stored) = request.status_write().filter(|_| has_conditions)?;
    let namespace = request.namespace.as_deref().unwrap_or_default();
    // Where no watcher runs, nothing would end a condition.
    let text = stored.text_at(&["metadata", "annotations", record::ANNOTATION]);
    let record = text.filter(|_| settings.is_watched(namespace)).and_then(Record::parse).unwrap_or_default();
    let name = stored.text_at(&["metadata", "name"]).unwrap_or_default();
    let address = format!("{namespace}/{}/{name}", request.kind.kind.to_ascii_lowercase());

    let [requested, before] = [object, stored].map(|it| Shown::of(it.at(&["status"])));
    let mut due = conditions::of(&record, &address, has_old_pods(object));
    due.retain(|condition| requested.has_room_for(condition));
    // A StatefulSet's controller drops all conditions at each write, so only the command's own write ends an override.
    let is_by_command = request.field_manager.as_deref() == Some(conditions::FIELD_MANAGER);
    let kept = requested.ours().chain(before.ours().filter(|_| !is_by_command)).find(|it| it.is_override());
    if let Some((reconciling, kept)) = due.iter_mut().find(|it| it.is_reconciling()).zip(kept) {
        reconciling.clone_from(kept);
    }

    let is_foreign = |entry: &&Value| Condition::parse(entry).is_none_or(|it| !it.is_ours());
    let mut all = Vec::from_iter(entries(object).iter().filter(is_foreign).cloned());
    all.extend(due.iter().map(|condition| entry(condition, stored, latest_time(object, &record))));
    let written = (all != entries(object)).then(|| {
        let mut object = object.clone();
        object.set(&["status", "conditions"], Some(all.into()));
        object
    });
    Some(Answer::with_object(written, Vec::new()))
}

fn entries(workload: &Value) -> &[Value] {
    workload.at(&["status", "conditions"]).items()
}

fn has_old_pods(workload: &Value) -> bool {
    let [generation, observed] =
        [["metadata", "generation"], ["status", "observedGeneration"]].map(|path| workload.at(&path).as_u64());
    observed.is_some_and(|observed| Some(observed) < generation)
        || PodCounts::of(workload.at(&["status"])).has_old_pods()
}

/// The stored entry keeps its time, so that a write with no news changes nothing and wakes no controller.
fn entry(condition: &Condition, stored: &Value, now: u64) -> Value {
    let is_earlier = |entry: &&Value| Condition::parse(entry).is_some_and(|it| it.has_status_of(condition));
    let since = entries(stored).iter().find(is_earlier).and_then(|earlier| earlier.text_at(&["lastTransitionTime"]));
    let mut entry = json!(condition);
    entry.set(&["lastTransitionTime"], Some(since.map_or_else(|| timestamp(now), String::from).into()));
    entry
}

/// The policy has no clock. A controller's write brings the API server's time, and else the record's must do.
fn latest_time(workload: &Value, record: &Record) -> u64 {
    let managers = Vec::deserialize(workload.at(&["metadata", "managedFields"])).unwrap_or_default();
    let written = last_write(&managers).and_then(|time| u64::try_from(time).ok());
    let recorded = record.last_trial().map(|trial| trial.at).max(record.wait.as_ref().and_then(|wait| wait.since));
    written.max(recorded).unwrap_or_default()
}
