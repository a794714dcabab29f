//! `--dry-run`: the records that would have been written.
//!
//! With nothing written, the policy finds the same change, or the same workload to adopt, at every
//! touch. What is new is told by comparing each dry run's record with the one before.

use restamp_policy::{receipt::Finding, record::Record};

use crate::workload::touch::{Effect, Touched, WorkloadHashes};

pub struct Unwritten {
    /// The stored workload that it was made from.
    basis: WorkloadHashes,
    record: Box<str>,
}

/// The sources for which this touch would have started a rollout that no earlier one would.
pub fn new_rollout(
    last: &mut Option<Box<Unwritten>>,
    stored: WorkloadHashes,
    touched: &Touched,
) -> Option<Vec<String>> {
    let object = touched.object.as_ref()?;
    let earlier = last.replace(Box::new(Unwritten { basis: stored, record: object.record_text()?.into() }));
    let earlier = earlier.filter(|earlier| earlier.basis.has_record_of(stored));
    let earlier = earlier.and_then(|earlier| Record::parse(&earlier.record));
    let record = object.record()?;
    let rolled = touched.sources(Finding::Rolled).filter(|_| touched.effect == Effect::Rollout);

    // A paced change would be released in its turn.
    if record.is_paced_now() {
        let is_told = earlier.as_ref().is_some_and(|told| told.token() == record.token());
        return (!is_told).then(|| record.waiting().map(|(source, _)| source.to_string()).collect());
    }
    match earlier {
        Some(_) if rolled.is_none() && touched.says(Finding::Waiting) => None,
        Some(earlier) => match record.changed_since(&earlier).as_slice() {
            [] => rolled.filter(|_| earlier.rolls != record.rolls).map(Vec::from),
            changed => Some(changed.iter().map(ToString::to_string).collect()),
        },
        None => rolled.map(Vec::from),
    }
}
