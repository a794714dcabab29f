//! What a real touch would do to a workload.

use restamp_policy::{
    instruction::Instruction,
    reason::{Blocker, PolicyWarning, Reason},
    receipt::{Finding, Receipt},
};
use serde_json::Value;

use super::request::WholeWorkload;
use crate::workload::WorkloadId;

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
        instruction: &Instruction,
        id: &WorkloadId,
        stored: &WholeWorkload,
        dry_run: &WholeWorkload,
    ) -> Self {
        let waits = |it: &WholeWorkload| {
            it.object.record().is_some_and(|record| record.all_versions().any(|(_, it)| it.is_due()))
        };
        let is_part_of_a_rollout = match instruction {
            Instruction::Done { .. } => true,
            Instruction::Check(check) => check.restore.as_ref().is_some_and(|restore| restore.stamps.is_some()),
            // To the policy, the edit of a webhook ahead of it is what rolls.
            Instruction::Now { .. } => waits(stored) && !waits(dry_run),
            other => other.release().is_some() && waits(stored) && !waits(dry_run),
        };
        if is_part_of_a_rollout || template(id, stored) == template(id, dry_run) {
            Self::Record
        } else if tracking_state(dry_run).is_some_and(|after| Some(after) != tracking_state(stored)) {
            Self::Deferred
        } else {
            // An opt-out needs no write. Nor do stamps for the edit of a webhook ahead of the policy.
            Self::Nothing
        }
    }

    pub(super) fn warning(self) -> Option<PolicyWarning> {
        let text = "waiting: writing its record would restart it, since another webhook changes the pod template; \
                    its next deploy writes the record";
        (self == Self::Deferred)
            .then(|| PolicyWarning { reason: Reason::Waiting(Blocker::InvalidAnnotation), text: text.to_owned() })
    }
}

/// Only the policy's settings say where another kind keeps its template, so there all content counts.
fn template(id: &WorkloadId, object: &WholeWorkload) -> Value {
    let mut value = object.to_value();
    if id.is_built_in() {
        return value.pointer_mut(id.kind().template_pointer()).map(Value::take).unwrap_or_default();
    }
    without(value, &["apiVersion", "kind", "metadata", "status"])
}

/// The record without the names of the stamps, or `None` for a workload that is not tracked.
fn tracking_state(object: &WholeWorkload) -> Option<Value> {
    let text = object.object.record_text()?;
    Some(without(serde_json::from_str(text).ok()?, &["stamps"])).filter(|record| record["optedOut"] != true)
}

fn without(mut value: Value, fields: &[&str]) -> Value {
    if let Some(object) = value.as_object_mut() {
        object.retain(|field, _| !fields.contains(&field.as_str()));
    }
    value
}
