//! The command's one way to write a workload.
//!
//! A *touch* is an empty merge patch, which takes a workload through admission. That includes every
//! other webhook, and one of those may rewrite the pod template and so restart the pods. So a
//! [`Knock`] touches as a dry run first, and for real only if restamp has something to write.

mod effect;
mod request;
#[cfg(test)]
mod tests;
mod workload_id;

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    time::Duration,
};

use kube::{Client, api::ObjectMeta};
use restamp_policy::{
    receipt::{Finding, Receipt},
    record::{self, Record},
    touch::Purpose,
};

use self::request::{Manner, Reply, WholeWorkload};
pub(crate) use self::{effect::Effect, workload_id::WorkloadId};
use crate::failure::Failure;

/// For two touches, each of which a webhook may hold for 30 s.
const TIMEOUT: Duration = Duration::from_secs(75);

/// A workload that is rolling has its status written often, and each write is a conflict.
const MAX_TRIES: usize = 10;

const NOT_APPLIED: &str = "the policy's changes are not applied; is it mutating, and in protect mode?";

pub(crate) fn annotation<'a>(metadata: &'a ObjectMeta, key: &str) -> Option<&'a str> {
    metadata.annotations.as_ref()?.get(key).map(String::as_str)
}

/// The workload's record. One that cannot be read counts as empty, since it still shows tracking.
pub(crate) fn record_of(metadata: &ObjectMeta) -> Option<Record> {
    annotation(metadata, record::ANNOTATION).map(|text| Record::parse(text).unwrap_or_default())
}

pub(crate) fn hash(value: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Which record one version of a workload has, in a few bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Glimpse {
    version: u64,
    record: Option<u64>,
}

impl Glimpse {
    pub fn of(metadata: &ObjectMeta) -> Self {
        Self {
            version: hash(&metadata.resource_version),
            record: annotation(metadata, record::ANNOTATION).map(|text| hash(&text)),
        }
    }

    pub fn has_record_of(self, other: Self) -> bool {
        self.record == other.record
    }
}

/// What a knock found.
pub(crate) struct Touched {
    /// `None` if the policy did not see it.
    pub receipt: Option<Receipt>,
    /// The policy's other warnings.
    pub warnings: Vec<String>,
    /// Afterwards, or after a dry run as it would be.
    pub metadata: ObjectMeta,
    pub effect: Effect,
    /// The effect is a write, and the knock was not to make it.
    pub is_withheld: bool,
    /// Stands for the policy's version and settings. Its first release does not tell them.
    pub settings: Option<u64>,
}

impl Touched {
    pub fn was_written(&self) -> bool {
        self.effect.is_a_write() && !self.is_withheld
    }

    fn new(warnings: &[String], metadata: ObjectMeta, effect: Effect) -> Self {
        let ours = warnings.iter().filter_map(|line| line.strip_prefix("restamp: "));
        let others = ours.filter(|line| !line.starts_with("receipt: ")).chain(effect.warning());
        Self {
            receipt: Receipt::from_warnings(warnings),
            warnings: others.map(String::from).collect(),
            metadata,
            effect,
            is_withheld: false,
            settings: warnings.iter().rfind(|line| line.starts_with("restamp: receipt: settings ")).map(hash),
        }
    }
}

/// Asks the policy about a workload, and writes what it has to write.
pub(crate) struct Knock<'a> {
    client: &'a Client,
    workload: &'a WorkloadId,
    purpose: Purpose,
    seen: Option<Glimpse>,
    dry_run: bool,
    may_roll: bool,
}

impl<'a> Knock<'a> {
    pub fn new(client: &'a Client, workload: &'a WorkloadId) -> Self {
        Self { client, workload, purpose: Purpose::Check, seen: None, dry_run: false, may_roll: true }
    }

    pub fn purpose(self, purpose: Purpose) -> Self {
        Self { purpose, ..self }
    }

    /// The workload as the caller last saw it. Unless it was written since, that saves a read.
    pub fn seen(self, glimpse: Glimpse) -> Self {
        Self { seen: Some(glimpse), ..self }
    }

    /// Finds the effect, and writes nothing.
    pub fn dry_run(self, dry_run: bool) -> Self {
        Self { dry_run, ..self }
    }

    /// Without this, it writes only what starts no rollout.
    pub fn may_roll(self, may_roll: bool) -> Self {
        Self { may_roll, ..self }
    }

    pub async fn send(self) -> Result<Touched, Failure> {
        let tries = async {
            for _ in 1..MAX_TRIES {
                match self.try_once().await {
                    Err(Failure::Conflict) => {}
                    result => return result,
                }
            }
            self.try_once().await
        };
        tokio::time::timeout(TIMEOUT, tries).await.map_err(|_| Failure::TimedOut)?
    }

    async fn try_once(&self) -> Result<Touched, Failure> {
        let Reply { warnings, object } = self.touch(Manner::DryRun).await;
        let rehearsed = match object {
            Ok(object) => self.judge(&warnings, object).await?,
            Err(denial @ Failure::Denied(_)) => self.judge_denied(&warnings, denial).await?,
            Err(failure) => return Err(failure),
        };
        if !rehearsed.effect.is_a_write() {
            return Ok(rehearsed);
        }
        if self.dry_run || (rehearsed.effect == Effect::Rollout && !self.may_roll) {
            return Ok(Touched { is_withheld: true, ..rehearsed });
        }
        // Without the precondition, two replicas would both write, the second for nothing.
        let Reply { warnings, object } = self.touch(Manner::WriteOver(&rehearsed.metadata)).await;
        let written = object?.metadata;
        let effect = match Receipt::from_warnings(&warnings) {
            Some(receipt) if written.resource_version != rehearsed.metadata.resource_version => {
                Effect::of_write(&receipt)
            }
            _ => Effect::Nothing,
        };
        Ok(Touched::new(&warnings, written, effect))
    }

    /// Compares a dry run's result with the stored workload, which is read only if it must be.
    async fn judge(&self, warnings: &[String], rehearsed: WholeWorkload) -> Result<Touched, Failure> {
        let found = |object: WholeWorkload, effect| Ok(Touched::new(warnings, object.metadata, effect));
        let Some(receipt) = Receipt::from_warnings(warnings) else { return found(rehearsed, Effect::Nothing) };
        let says = |finding| receipt.sources(finding).is_some();
        let after = Glimpse::of(&rehearsed.metadata);
        if after.record.is_none() {
            let is_dropped = says(Finding::Rolled) || says(Finding::Current);
            return if is_dropped {
                Err(Failure::Other(NOT_APPLIED.to_owned()))
            } else {
                found(rehearsed, Effect::Nothing)
            };
        }
        match self.seen.filter(|seen| seen.version == after.version) {
            Some(seen) if seen == after && !says(Finding::Rolled) => return found(rehearsed, Effect::Nothing),
            Some(seen) if seen != after && says(Finding::Rolled) => return found(rehearsed, Effect::Rollout),
            _ => {}
        }
        let stored = request::read(self.client, self.workload).await?;
        let before = Glimpse::of(&stored.metadata);
        match (says(Finding::Rolled), before.record == after.record, before.version == after.version) {
            (true, false, _) => found(rehearsed, Effect::Rollout),
            (true, true, true) => Err(Failure::Other(NOT_APPLIED.to_owned())),
            (false, true, _) => found(stored, Effect::Nothing),
            (_, _, false) => Err(Failure::Conflict),
            (false, false, true) => {
                match Effect::of_new_record(&self.purpose, &self.workload.resource, &stored, &rehearsed) {
                    effect if effect.is_a_write() => found(rehearsed, effect),
                    effect => found(stored, effect),
                }
            }
        }
    }

    /// A denial matters only where restamp may have had something to write.
    async fn judge_denied(&self, warnings: &[String], denial: Failure) -> Result<Touched, Failure> {
        let stored = request::read(self.client, self.workload).await?.metadata;
        let is_tracked = annotation(&stored, record::ANNOTATION).is_some();
        let receipt = Receipt::from_warnings(warnings);
        match (receipt.as_ref().and_then(|receipt| receipt.findings().next()), is_tracked) {
            (Some((Finding::Untracked, _)), _) | (Some((Finding::Current, _)), true) | (None, false) => {
                Ok(Touched::new(warnings, stored, Effect::Nothing))
            }
            _ => Err(denial),
        }
    }

    async fn touch(&self, manner: Manner<'_>) -> Reply {
        request::touch(self.client, self.workload, self.purpose.field_manager(), manner).await
    }
}
