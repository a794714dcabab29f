//! The command's one way to write a workload.
//!
//! A *touch* is a patch that changes nothing by itself, and takes a workload through admission. That
//! includes every other webhook, and one of those may rewrite the pod template and so restart the
//! pods. So a touch is a dry run first, and a write only if restamp has something to write. Where a
//! rollout is likely, one write does instead, which the API server refuses unless the policy rolls.

mod effect;
mod request;
#[cfg(test)]
mod tests;

use kube::Client;
use restamp_policy::{
    instruction::Instruction,
    reason::{PolicyWarning, Reason},
    receipt::{Finding, Handling, Receipt},
};

use self::request::{Mode, Reply, WholeWorkload};
pub(crate) use self::{
    effect::Effect,
    request::{Touch, WorkloadHashes},
};
use super::{WorkloadId, WorkloadObject};
use crate::cluster::{error::RequestError, hash};

/// A workload that is rolling has its status written often, and each write is a conflict.
const MAX_TRIES: usize = 10;

const NOT_APPLIED: &str = "the policy's changes are not applied; is it mutating, and in protect mode?";

const OTHER_VERSION: &str =
    "the versions of this command and the policy differ, so changes wait; upgrade both to the same one";

/// What a touch found.
pub(crate) struct Touched {
    /// `None` if the policy did not see it, or is of another version.
    pub receipt: Option<Receipt>,
    /// The policy's other warnings.
    pub warnings: Vec<PolicyWarning>,
    /// Afterwards, or after a dry run as it would be. `None` if the API server refused the touch.
    pub object: Option<WorkloadObject>,
    pub effect: Effect,
    /// The effect is a write, and the touch was not to make it.
    pub is_withheld: bool,
}

impl Touched {
    pub fn says(&self, finding: Finding) -> bool {
        self.sources(finding).is_some()
    }

    pub fn sources(&self, finding: Finding) -> Option<&[String]> {
        self.receipt.as_ref()?.sources(finding)
    }

    /// The workload as the touch has written it.
    pub fn written(&self) -> Option<&WorkloadObject> {
        self.object.as_ref().filter(|_| self.effect.is_a_write() && !self.is_withheld)
    }

    /// Stands for the policy's version and settings.
    pub fn settings(&self) -> Option<u64> {
        self.receipt.as_ref().map(|receipt| hash(&receipt.settings))
    }

    /// Why the touch has no receipt, if the policy did see it.
    pub fn mismatch(&self) -> Option<&PolicyWarning> {
        self.warnings.first().filter(|_| self.receipt.is_none())
    }

    fn new(receipt: Option<Receipt>, object: Option<WorkloadObject>, effect: Effect) -> Self {
        let (receipt, warnings) = match receipt {
            Some(receipt) if receipt.handling == Handling::Unsupported => {
                (None, vec![PolicyWarning { reason: Reason::Advice, text: OTHER_VERSION.to_owned() }])
            }
            Some(mut receipt) => {
                let warnings = std::mem::take(&mut receipt.warnings);
                (Some(receipt), warnings.into_iter().chain(effect.warning()).collect())
            }
            None => (None, Vec::new()),
        };
        Self { receipt, warnings, object, effect, is_withheld: false }
    }
}

impl<'a> Touch<'a> {
    pub fn new(client: &'a Client, workload: &'a WorkloadId, instruction: Instruction) -> Self {
        Self { client, workload, instruction, seen: None, dry_run: false, deadline: None }
    }

    pub async fn send(mut self) -> Result<Touched, RequestError> {
        if self.instruction.is_only_if_rolling()
            && !self.dry_run
            && let Some(touched) = self.roll_at_once().await?
        {
            return Ok(touched);
        }
        self.instruction = self.instruction.unconditional();
        for _ in 0..MAX_TRIES {
            match self.dry_run_and_write().await {
                Err(RequestError::Conflict) => {}
                result => return result,
            }
        }
        Err(RequestError::Conflict)
    }

    /// `None` if it takes a dry run to find out what to do.
    async fn roll_at_once(&self) -> Result<Option<Touched>, RequestError> {
        let Reply { receipt, object } = request::patch(self, Mode::Write).await;
        match object {
            Ok(written) => Ok(Some(of_write(receipt, written.object))),
            Err(RequestError::Invalid(_)) if !has_more_to_write(receipt.as_ref()) => Ok(Some(nothing(receipt, None))),
            Err(RequestError::Invalid(_) | RequestError::Denied(_) | RequestError::Conflict) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn dry_run_and_write(&self) -> Result<Touched, RequestError> {
        let Reply { receipt, object } = request::patch(self, Mode::DryRun).await;
        let dry_run = match object {
            Ok(unchanged) if !has_more_to_write(receipt.as_ref()) => nothing(receipt, Some(unchanged.object)),
            Ok(object) => self.judge(receipt, object).await?,
            Err(denial @ RequestError::Denied(_)) => self.judge_denied(receipt, denial).await?,
            Err(error) => of_refusal(receipt, error)?,
        };
        let Some(version) = dry_run.written().map(|object| &object.metadata.resource_version) else {
            return Ok(dry_run);
        };
        if self.dry_run {
            return Ok(Touched { is_withheld: true, ..dry_run });
        }
        // Without the precondition, two replicas would both write, the second for nothing.
        let Reply { receipt, object } = request::patch(self, Mode::WriteOver(version.as_deref())).await;
        match object {
            Ok(WholeWorkload { object, .. }) if object.metadata.resource_version == *version => {
                Ok(nothing(receipt, Some(object)))
            }
            Ok(written) => Ok(of_write(receipt, written.object)),
            Err(error) => of_refusal(receipt, error),
        }
    }

    /// Compares a dry run's result with the stored workload, which is read only if it must be.
    async fn judge(&self, receipt: Option<Receipt>, dry_run: WholeWorkload) -> Result<Touched, RequestError> {
        let rolls = receipt.as_ref().is_some_and(|receipt| receipt.sources(Finding::Rolled).is_some());
        let found = |workload: WholeWorkload, effect| Ok(Touched::new(receipt, Some(workload.object), effect));
        let after = WorkloadHashes::of(&dry_run.object);
        if after.record.is_none() {
            return found(dry_run, Effect::Nothing);
        }
        if rolls {
            return found(dry_run, Effect::Rollout);
        }
        match self.seen.filter(|seen| seen.resource_version == after.resource_version) {
            Some(seen) if seen.record == after.record => return found(dry_run, Effect::Nothing),
            Some(seen) if seen.template == after.template && self.workload.is_built_in() => {
                return found(dry_run, Effect::Record);
            }
            _ => {}
        }
        let stored = request::read(self.client, self.workload).await?;
        let before = WorkloadHashes::of(&stored.object);
        if before.record == after.record {
            return found(stored, Effect::Nothing);
        }
        if before.resource_version != after.resource_version {
            return Err(RequestError::Conflict);
        }
        match Effect::of_new_record(&self.instruction, self.workload, &stored, &dry_run) {
            effect if effect.is_a_write() => found(dry_run, effect),
            effect => found(stored, effect),
        }
    }

    /// A denial matters only where restamp may have had something to write.
    async fn judge_denied(&self, receipt: Option<Receipt>, denial: RequestError) -> Result<Touched, RequestError> {
        let stored = request::read(self.client, self.workload).await?.object;
        let has_record = stored.record_text().is_some();
        let says = |finding| receipt.as_ref().is_some_and(|receipt| receipt.sources(finding).is_some());
        let is_needless = match &receipt {
            Some(Receipt { handling: Handling::Applied, .. }) => {
                says(Finding::Untracked) || (says(Finding::Current) && has_record)
            }
            Some(_) => true,
            None => !has_record,
        };
        if is_needless { Ok(nothing(receipt, Some(stored))) } else { Err(denial) }
    }
}

fn has_more_to_write(receipt: Option<&Receipt>) -> bool {
    receipt.is_some_and(|receipt| matches!(receipt.handling, Handling::Applied | Handling::Declined))
}

fn nothing(receipt: Option<Receipt>, object: Option<WorkloadObject>) -> Touched {
    Touched::new(receipt, object, Effect::Nothing)
}

fn of_write(receipt: Option<Receipt>, written: WorkloadObject) -> Touched {
    let effect = receipt.as_ref().map_or(Effect::Nothing, Effect::of_write);
    Touched::new(receipt, Some(written), effect)
}

/// The API server refuses a touch whose label the policy has left, which is no error unless the policy meant to write.
fn of_refusal(receipt: Option<Receipt>, error: RequestError) -> Result<Touched, RequestError> {
    match error {
        RequestError::Invalid(_) if !has_more_to_write(receipt.as_ref()) => Ok(nothing(receipt, None)),
        RequestError::Invalid(cause) if cause.contains("metadata.labels") => {
            Err(RequestError::Other(NOT_APPLIED.to_owned()))
        }
        error => Err(error),
    }
}
