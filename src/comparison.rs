//! One source against its entry in the stored record, and the entry that follows.

use crate::{
    reading::Reading,
    record::{Entry, Record, Seen},
    source::SourceId,
    tracking::{Reason, Tracking, Want},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Unchanged,
    Changed,
    /// Nothing to compare with: the source is newly tracked.
    New,
    /// Nothing to compare with: the record's fingerprint was made another way.
    Incomparable,
    /// Pods cannot start: the source is required and missing, or lacks a required key.
    Blocking,
    Unreadable,
    Skipped,
}

pub struct Compared<'a> {
    pub source: &'a SourceId,
    pub reading: Reading,
    pub verdict: Verdict,
    pub recorded: Entry,
    want: &'a Want,
}

/// What else an entry depends on, once the request is decided.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub changes_wait: bool,
    pub starts_pods: bool,
    /// The live settings could not be had, so the method in use may not be the intended one.
    pub settings_in_doubt: bool,
}

pub fn compare_all<'a>(tracking: &'a Tracking, readings: Vec<Reading>, record: &Record) -> Vec<Compared<'a>> {
    let compare = |((source, want), reading): ((&'a SourceId, &'a Want), Reading)| {
        let recorded = record.sources.get(source).cloned().unwrap_or_else(|| implied_entry(source, tracking, record));
        Compared { source, verdict: verdict(&reading, want, &recorded), reading, recorded, want }
    };
    tracking.wants.iter().zip(readings).map(compare).collect()
}

/// What the record says of a source by not having it.
fn implied_entry(source: &SourceId, tracking: &Tracking, record: &Record) -> Entry {
    let was_looked_for = tracking
        .patterns
        .iter()
        .any(|pattern| record.patterns.get(pattern.as_str()) == Some(&true) && pattern.matches(source));
    Entry { seen: if was_looked_for { Seen::Missing } else { Seen::Unread }, waiting: record.incomplete }
}

fn verdict(reading: &Reading, want: &Want, recorded: &Entry) -> Verdict {
    let same = |is_same: bool| if is_same { Verdict::Unchanged } else { Verdict::Changed };
    match (reading, &recorded.seen) {
        (Reading::Skipped, _) => Verdict::Skipped,
        (Reading::Unreadable(_), _) => Verdict::Unreadable,
        (Reading::Missing, _) if want.usage.required => Verdict::Blocking,
        (Reading::Present(now), _) if now.missing_key.is_some() => Verdict::Blocking,
        _ if recorded.waiting => Verdict::Changed,
        (Reading::Missing, Seen::Skipped) => Verdict::Unchanged,
        (_, Seen::Unread | Seen::Skipped) => Verdict::New,
        (Reading::Missing, seen) => same(*seen == Seen::Missing),
        (Reading::Present(_), Seen::Missing) => Verdict::Changed,
        (Reading::Present(now), Seen::Present(old)) if old.is_made_like(&now.fingerprint) => {
            same(*old == now.fingerprint)
        }
        (Reading::Present(now), Seen::Present(old)) => match &now.remade {
            Some(remade) if remade != old => Verdict::Changed,
            _ => Verdict::Incomparable,
        },
    }
}

impl Compared<'_> {
    /// The source's entry in the new record, if it needs one.
    pub fn next_entry(&self, circumstances: Circumstances) -> Option<Entry> {
        let Entry { seen: old, waiting } = self.recorded.clone();
        let now = match &self.reading {
            Reading::Present(summary) => Seen::Present(summary.fingerprint.clone()),
            Reading::Missing => Seen::Missing,
            Reading::Skipped => Seen::Skipped,
            Reading::Unreadable(_) => old.clone(),
        };
        let old_or_now = if matches!(old, Seen::Present(_) | Seen::Missing) { old } else { now.clone() };
        let entry = match self.verdict {
            // New pods read content that restamp did not see, so it cannot vouch for them.
            Verdict::Unreadable => {
                Entry { waiting: waiting || (now == Seen::Unread && circumstances.starts_pods), seen: now }
            }
            Verdict::Blocking => Entry { seen: old_or_now, waiting },
            Verdict::Changed if circumstances.changes_wait => Entry { seen: old_or_now, waiting: true },
            Verdict::Incomparable if circumstances.settings_in_doubt => Entry { seen: old_or_now, waiting },
            _ => Entry { seen: now, waiting: false },
        };
        // The pattern stands for its absent matches, or the record would grow with each deletion.
        let is_implied = self.want.reason == Reason::Matched && entry == Entry { seen: Seen::Missing, waiting: false };
        (!is_implied).then_some(entry)
    }
}
