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
    instruction::{Handling, Instruction},
    reason::PolicyWarning,
    receipt::{Finding, Receipt},
    touch::Purpose,
};
use tokio::time::Instant;

pub(crate) use self::effect::Effect;
use self::request::{Mode, Reply, WholeWorkload};
use super::{WorkloadId, WorkloadObject};
use crate::cluster::{error::RequestError, hash};

/// A workload that is rolling has its status written often, and each write is a conflict.
const MAX_TRIES: usize = 10;

const NOT_APPLIED: &str = "the policy's changes are not applied; is it mutating, and in protect mode?";

/// One version of a workload, in a few bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct WorkloadHashes {
    resource_version: u64,
    record: Option<u64>,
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

/// What a touch found.
pub(crate) struct Touched {
    /// `None` if the policy did not see it.
    pub receipt: Option<Receipt>,
    /// The policy's other warnings.
    pub warnings: Vec<PolicyWarning>,
    /// Afterwards, or after a dry run as it would be. `None` if a touch with an instruction left it as it is.
    pub object: Option<WorkloadObject>,
    pub effect: Effect,
    /// The effect is a write, and the touch was not to make it.
    pub is_withheld: bool,
    /// Stands for the policy's version and settings. Its first release does not tell them.
    pub settings: Option<u64>,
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

    fn new(warnings: &[String], object: Option<WorkloadObject>, effect: Effect) -> Self {
        Self {
            receipt: Receipt::from_warnings(warnings),
            warnings: PolicyWarning::all_in(warnings).into_iter().chain(effect.warning()).collect(),
            object,
            effect,
            is_withheld: false,
            settings: warnings.iter().rfind(|line| line.starts_with("restamp: receipt: settings ")).map(hash),
        }
    }
}

/// Asks the policy about a workload, and writes what it has to write.
pub(crate) struct Touch<'a> {
    client: &'a Client,
    workload: &'a WorkloadId,
    pub purpose: Purpose,
    /// An older policy does without it. With `cooldown`, the touch starts no rollout under that one either.
    pub instruction: Instruction,
    /// The workload as the caller last saw it. Unless it was written since, that saves a read.
    pub seen: Option<WorkloadHashes>,
    /// Finds the effect, and writes nothing.
    pub dry_run: bool,
    /// Tries one write before any dry run.
    pub expects_rollout: bool,
    /// The time after which no write may land.
    pub deadline: Option<Instant>,
}

impl<'a> Touch<'a> {
    pub fn new(client: &'a Client, workload: &'a WorkloadId, purpose: Purpose) -> Self {
        let instruction = Instruction::default();
        Self {
            client,
            workload,
            purpose,
            instruction,
            seen: None,
            dry_run: false,
            expects_rollout: false,
            deadline: None,
        }
    }

    pub async fn send(self) -> Result<Touched, RequestError> {
        if self.expects_rollout
            && !self.dry_run
            && let Some(touched) = self.roll_at_once().await?
        {
            return Ok(touched);
        }
        let mut instruction = Some(&self.instruction).filter(|instruction| **instruction != Instruction::default());
        for _ in 0..MAX_TRIES {
            match self.dry_run_and_write(instruction).await {
                Err(RequestError::Conflict) => {}
                Err(RequestError::Invalid(_)) if instruction.is_some() => instruction = None,
                result => return result,
            }
        }
        Err(RequestError::Conflict)
    }

    /// `None` if it takes a dry run to find out what to do.
    async fn roll_at_once(&self) -> Result<Option<Touched>, RequestError> {
        let instruction = Instruction { only_if_rolling: true, ..self.instruction.clone() };
        let Reply { warnings, object } = request::patch(self, Some(&instruction), Mode::Write).await;
        match object {
            Ok(written) => Ok(Some(of_write(&warnings, written.object))),
            Err(RequestError::Invalid(_)) => Ok(of_refusal(&warnings)),
            Err(RequestError::Denied(_) | RequestError::Conflict) => Ok(None),
            Err(error) => Err(error),
        }
    }

    async fn dry_run_and_write(&self, instruction: Option<&Instruction>) -> Result<Touched, RequestError> {
        let Reply { warnings, object } = request::patch(self, instruction, Mode::DryRun).await;
        let dry_run = match object {
            Ok(object) => self.judge(&warnings, object).await?,
            Err(denial @ RequestError::Denied(_)) => self.judge_denied(&warnings, denial).await?,
            Err(error @ RequestError::Invalid(_)) if instruction.is_some() => of_refusal(&warnings).ok_or(error)?,
            Err(error) => return Err(error),
        };
        let Some(version) = dry_run.written().map(|object| &object.metadata.resource_version) else {
            return Ok(dry_run);
        };
        if self.dry_run || (dry_run.effect == Effect::Rollout && self.instruction.cooldown) {
            return Ok(Touched { is_withheld: true, ..dry_run });
        }
        // Without the precondition, two replicas would both write, the second for nothing.
        let Reply { warnings, object } = request::patch(self, instruction, Mode::WriteOver(version.as_deref())).await;
        let written = match object {
            Ok(WholeWorkload { object, .. }) if object.metadata.resource_version == *version => {
                Touched::new(&warnings, Some(object), Effect::Nothing)
            }
            Ok(written) => of_write(&warnings, written.object),
            Err(error @ RequestError::Invalid(_)) if instruction.is_some() => of_refusal(&warnings).ok_or(error)?,
            Err(error) => return Err(error),
        };
        Ok(Touched { settings: dry_run.settings, ..written })
    }

    /// Compares a dry run's result with the stored workload, which is read only if it must be.
    async fn judge(&self, warnings: &[String], dry_run: WholeWorkload) -> Result<Touched, RequestError> {
        let found = |workload: WholeWorkload, effect| Ok(Touched::new(warnings, Some(workload.object), effect));
        let not_applied = || Err(RequestError::Other(NOT_APPLIED.to_owned()));
        let Some(receipt) = Receipt::from_warnings(warnings) else { return found(dry_run, Effect::Nothing) };
        let rolls = receipt.sources(Finding::Rolled).is_some();
        let after = WorkloadHashes::of(&dry_run.object);
        if after.record.is_none() {
            let is_dropped = rolls || receipt.sources(Finding::Current).is_some();
            return if is_dropped { not_applied() } else { found(dry_run, Effect::Nothing) };
        }
        match self.seen.filter(|seen| seen.resource_version == after.resource_version) {
            Some(seen) if seen.record == after.record && !rolls => return found(dry_run, Effect::Nothing),
            Some(seen) if seen.record != after.record && rolls => return found(dry_run, Effect::Rollout),
            Some(seen) if seen.template == after.template && !rolls && self.workload.is_built_in() => {
                return found(dry_run, Effect::Record);
            }
            _ => {}
        }
        let stored = request::read(self.client, self.workload).await?;
        let before = WorkloadHashes::of(&stored.object);
        match (rolls, before.record == after.record, before.resource_version == after.resource_version) {
            (true, false, _) => found(dry_run, Effect::Rollout),
            (true, true, true) => not_applied(),
            (false, true, _) => found(stored, Effect::Nothing),
            (_, _, false) => Err(RequestError::Conflict),
            (false, false, true) if self.instruction.restore_stamps.is_some() => found(dry_run, Effect::Record),
            (false, false, true) => match Effect::of_new_record(&self.purpose, self.workload, &stored, &dry_run) {
                effect if effect.is_a_write() => found(dry_run, effect),
                effect => found(stored, effect),
            },
        }
    }

    /// A denial matters only where restamp may have had something to write.
    async fn judge_denied(&self, warnings: &[String], denial: RequestError) -> Result<Touched, RequestError> {
        let stored = request::read(self.client, self.workload).await?.object;
        let receipt = Receipt::from_warnings(warnings);
        match (receipt.as_ref().and_then(|receipt| receipt.findings().next()), stored.record_text().is_some()) {
            (Some((Finding::Untracked, _)), _) | (Some((Finding::Current, _)), true) | (None, false) => {
                Ok(Touched::new(warnings, Some(stored), Effect::Nothing))
            }
            _ => Err(denial),
        }
    }
}

fn of_write(warnings: &[String], written: WorkloadObject) -> Touched {
    let effect = Receipt::from_warnings(warnings).map_or(Effect::Nothing, |receipt| Effect::of_write(&receipt));
    Touched::new(warnings, Some(written), effect)
}

/// For a patch that was refused for its instruction's label. `None` if the policy has something to write.
fn of_refusal(warnings: &[String]) -> Option<Touched> {
    let touched = Touched::new(warnings, None, Effect::Nothing);
    (touched.receipt.is_none() || Handling::from_warnings(warnings) == Some(Handling::Unchanged)).then_some(touched)
}
