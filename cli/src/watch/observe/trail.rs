//! What has been seen of one workload, and what is news about it.

use kube::api::ObjectMeta;
use restamp_policy::record::{self, Record};

use super::{
    causes::Setback,
    lags::{Lag, now},
};
use crate::{
    touch::{Glimpse, annotation},
    watch::decide::Footing,
};

#[derive(Default)]
pub struct Trail {
    pub uid: Option<String>,
    glimpse: Glimpse,
    /// As text, which is smaller.
    record: Option<Box<str>>,
    pub footing: Option<Footing>,
    pub setback: Option<Setback>,
    /// The wait that was last told of.
    pub told_wait: Option<u64>,
}

impl Trail {
    pub fn record(&self) -> Option<Record> {
        Record::parse(self.record.as_ref()?).filter(|record| !record.is_opted_out())
    }

    pub fn is_up_to_date(&self, metadata: &ObjectMeta) -> bool {
        self.uid == metadata.uid && self.glimpse.has_record_of(Glimpse::of(metadata))
    }

    /// Takes in the stored workload. If it has rolled since the last look, gives the sources for which.
    pub fn see(&mut self, metadata: &ObjectMeta) -> Option<Vec<String>> {
        if self.uid != metadata.uid {
            *self = Self { uid: metadata.uid.clone(), ..Self::default() };
        }
        let before = self.record();
        self.glimpse = Glimpse::of(metadata);
        self.record = annotation(metadata, record::ANNOTATION).map(Box::from);
        let (before, after) = before.zip(self.record()).filter(|(before, after)| after.rolls() > before.rolls())?;
        Some(after.changed_since(&before).iter().map(ToString::to_string).collect())
    }

    pub fn lag(&self) -> Option<Lag> {
        let record = self.record().filter(|_| self.footing != Some(Footing::Untracked));
        let recorded = record.and_then(|record| recorded_lag(&record));
        let setback =
            self.setback.filter(|setback| setback.basis.is_none_or(|basis| basis.has_record_of(self.glimpse)));
        match (recorded, setback) {
            (Some(lag), Some(Setback { reason, basis: None, .. })) => Some(Lag { reason, ..lag }),
            (None, Some(Setback { reason, has_change, .. })) => Some(Lag { reason, since: now(), has_change }),
            (lag, _) => lag,
        }
    }
}

fn recorded_lag(record: &Record) -> Option<Lag> {
    let (reason, since) = match record.wait() {
        Some(wait) => (wait.reason.word(), wait.since),
        None if record.waiting_sources().next().is_some() => ("waiting", None),
        None => record.owed().map(|_| ("restarting", None))?,
    };
    Some(Lag { reason, since: since.unwrap_or_else(now), has_change: true })
}
