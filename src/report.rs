//! What the comparisons come to, for the three who ask: a user, a touch and the audit scanner.

use std::collections::BTreeMap;

use crate::{
    comparison::{Compared, Verdict},
    reading::{Failure, Reading},
    receipt::{Finding, Receipt},
    record::Seen,
    settings::{OnFault, Settings},
    source::SourceId,
    tracking::Tracking,
    warning::{Quoted, Sources, Warning},
};

pub struct Report<'a> {
    pub sources: &'a [Compared<'a>],
    pub tracking: &'a Tracking,
}

impl Report<'_> {
    pub fn with(&self, verdict: Verdict) -> Vec<SourceId> {
        self.matching(|compared| compared.verdict == verdict)
    }

    /// The sources that the running pods are known to have an old version of.
    pub fn stale(&self) -> Vec<SourceId> {
        self.matching(|compared| match compared.verdict {
            Verdict::Blocking | Verdict::Unreadable => {
                compared.recorded.waiting && compared.recorded.seen != Seen::Unread
            }
            verdict => verdict == Verdict::Changed,
        })
    }

    /// The required sources and keys that are missing.
    pub fn absences(&self) -> Vec<Warning> {
        let missing = self
            .matching(|compared| compared.verdict == Verdict::Blocking && matches!(compared.reading, Reading::Missing));
        let keys = self.sources.iter().filter_map(|compared| match &compared.reading {
            Reading::Present(summary) => {
                Some(Warning::MissingKey(compared.source.clone(), Quoted::new(summary.missing_key.as_ref()?)))
            }
            _ => None,
        });
        (!missing.is_empty()).then_some(Warning::MissingSources(Sources(missing))).into_iter().chain(keys).collect()
    }

    /// The look-ups that failed, one line for each cause.
    pub fn failures(&self) -> Vec<Warning> {
        self.failures_among(self.sources.iter())
    }

    /// Why the settings refuse a new or edited template, if they do.
    pub fn refusal(&self, settings: &Settings) -> Option<String> {
        let refuse = |setting: &str, on_fault: OnFault, faults: Vec<Warning>| {
            let fault = faults.first().filter(|_| on_fault == OnFault::Reject)?;
            Some(format!("restamp: {fault} ({setting} is reject)"))
        };
        let due_now = self.sources.iter().filter(|compared| !compared.reading.is_left_to_the_policy());
        refuse("onMissingSource", settings.on_missing_source, self.absences())
            .or_else(|| refuse("onLookupFailure", settings.on_lookup_failure, self.failures_among(due_now)))
    }

    pub fn receipt(&self, rolled: bool, changes_wait: bool) -> Receipt {
        let mut receipt = Receipt::default();
        if rolled {
            receipt.add(Finding::Rolled, &self.with(Verdict::Changed));
        }
        let waiting = self.matching(|compared| matches!(compared.verdict, Verdict::Changed | Verdict::Blocking));
        if changes_wait && !waiting.is_empty() {
            receipt.add(Finding::Waiting, &waiting);
        }
        if !self.failures().is_empty() {
            receipt.add(Finding::Unreadable, &self.with(Verdict::Unreadable));
        }
        receipt
    }

    fn failures_among<'s>(&self, sources: impl Iterator<Item = &'s Compared<'s>>) -> Vec<Warning> {
        if self.tracking.over_limit {
            return vec![Warning::OverLimit];
        }
        let mut by_cause: BTreeMap<&Failure, Vec<SourceId>> = BTreeMap::new();
        for compared in sources {
            if let Reading::Unreadable(failure) = &compared.reading {
                by_cause.entry(failure).or_default().push(compared.source.clone());
            }
        }
        let reads =
            by_cause.into_iter().map(|(failure, sources)| Warning::Unreadable(Sources(sources), failure.clone()));
        reads.chain(self.tracking.failed_lists.iter().map(|(kind, error)| Warning::Unlistable(*kind, *error))).collect()
    }

    fn matching(&self, test: impl Fn(&Compared) -> bool) -> Vec<SourceId> {
        self.sources.iter().filter(|compared| test(compared)).map(|compared| compared.source.clone()).collect()
    }
}
