//! `--dry-run`: the records that would have been written.
//!
//! With nothing written, the policy finds the same change, or the same workload to adopt, at every
//! knock. What is new is told by comparing each dry run's record with the one before.

use std::collections::BTreeMap;

use restamp_policy::{
    receipt::Finding,
    record::{self, Hindrance, Record},
};

use super::{decide::Visit, look::Key};
use crate::touch::{Effect, Glimpse, Touched, annotation, record_of};

struct Unwritten {
    /// The stored workload that it was made from.
    basis: Glimpse,
    record: Box<str>,
}

#[derive(Default)]
pub struct DryRuns(BTreeMap<Key, Unwritten>);

impl DryRuns {
    /// The sources for which this knock would have started a rollout that no earlier one would.
    pub fn new_rollout(&mut self, visit: &Visit, touched: &Touched) -> Option<Vec<String>> {
        let (receipt, text) = (touched.receipt.as_ref()?, annotation(&touched.metadata, record::ANNOTATION)?);
        let earlier = self.0.insert(visit.workload.clone(), Unwritten { basis: visit.glimpse, record: text.into() });
        let earlier = earlier.filter(|earlier| earlier.basis.has_record_of(visit.glimpse));
        let earlier = earlier.and_then(|earlier| Record::parse(&earlier.record));
        let record = record_of(&touched.metadata)?;
        let rolled = receipt.sources(Finding::Rolled).filter(|_| touched.effect == Effect::Rollout);

        // A paced change would be released in its turn.
        if let Some(wait) = record.wait().filter(|wait| wait.reason == Hindrance::Paced) {
            let is_told = earlier.as_ref().and_then(Record::wait).is_some_and(|told| told.token() == wait.token());
            return (!is_told).then(|| wait.changes.iter().map(|change| change.source.to_string()).collect());
        }
        match earlier {
            Some(_) if rolled.is_none() && receipt.sources(Finding::Waiting).is_some() => None,
            Some(earlier) => match record.changed_since(&earlier).as_slice() {
                [] => rolled.filter(|_| earlier.rolls() != record.rolls()).map(Vec::from),
                changed => Some(changed.iter().map(ToString::to_string).collect()),
            },
            None => rolled.map(Vec::from),
        }
    }

    pub fn forget(&mut self, workload: &Key) {
        self.0.remove(workload);
    }
}
