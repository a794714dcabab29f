//! What a real touch would do to a workload.

use kube::api::ApiResource;
use restamp_policy::{
    receipt::{Finding, Receipt},
    record,
    touch::Purpose,
    workload::BUILT_IN,
};
use serde_json::Value;

use super::{annotation, record_of, request::WholeWorkload};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    /// restamp has nothing to write.
    Nothing,
    /// Only the record changes.
    Record,
    Rollout,
    /// Only the record should change, but other admission would change the pod template with it.
    Deferred,
}

impl Effect {
    pub fn is_a_write(self) -> bool {
        matches!(self, Self::Record | Self::Rollout)
    }

    pub(super) fn of_write(receipt: &Receipt) -> Self {
        if receipt.sources(Finding::Rolled).is_some() { Self::Rollout } else { Self::Record }
    }

    /// For a dry run that changed the record and did not roll.
    pub(super) fn of_new_record(
        purpose: &Purpose,
        resource: &ApiResource,
        stored: &WholeWorkload,
        rehearsed: &WholeWorkload,
    ) -> Self {
        let waits = |object: &WholeWorkload| record_of(&object.metadata).is_some_and(|record| record.wait().is_some());
        let is_part_of_a_rollout = match purpose {
            Purpose::Done { .. } => true,
            // To the policy, the edit of a webhook ahead of it is what rolls.
            Purpose::Release { .. } | Purpose::Now { .. } => waits(stored) && !waits(rehearsed),
            _ => false,
        };
        if is_part_of_a_rollout || template(resource, stored) == template(resource, rehearsed) {
            Self::Record
        } else if knowledge(rehearsed).is_some_and(|after| Some(after) != knowledge(stored)) {
            Self::Deferred
        } else {
            // An opt-out needs no write. Nor do stamps for the edit of a webhook ahead of the policy.
            Self::Nothing
        }
    }

    pub(super) fn warning(self) -> Option<&'static str> {
        (self == Self::Deferred).then_some(
            "waiting: writing its record would restart it, since other admission changes the pod template; \
             its next deploy writes the record",
        )
    }
}

/// Only the policy's settings say where another kind keeps its template, so there all content counts.
fn template(resource: &ApiResource, object: &WholeWorkload) -> Value {
    let mut value = object.to_value();
    if let Some((.., pointer)) = BUILT_IN.iter().find(|row| (row.0, row.1) == (&resource.group, &resource.kind)) {
        return value.pointer_mut(pointer).map(Value::take).unwrap_or_default();
    }
    without(value, &["apiVersion", "kind", "metadata", "status"])
}

/// The record without the names of the stamps, or `None` for a workload that is not tracked.
fn knowledge(object: &WholeWorkload) -> Option<Value> {
    let text = annotation(&object.metadata, record::ANNOTATION)?;
    Some(without(serde_json::from_str(text).ok()?, &["stamps"])).filter(|record| record["optedOut"] != true)
}

fn without(mut value: Value, fields: &[&str]) -> Value {
    if let Some(object) = value.as_object_mut() {
        object.retain(|field, _| !fields.contains(&field.as_str()));
    }
    value
}
