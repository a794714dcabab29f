//! One source against its entry in the record.

use std::borrow::Cow;

use super::{Facts, rotation};
use crate::{
    model::{
        content::Writes,
        doubt::Doubt,
        fingerprint::Fingerprint,
        record::{Entry, Rotation, Seen, summary_of},
        settings::OnEvent,
        source::SourceId,
    },
    read::{Sighting, Snapshot},
    track::Tracked,
    workload::{Lack, Workload},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Standing {
    Unchanged,
    Changed,
    /// It is again what the record has, but a container may have read it otherwise meanwhile.
    Undone,
    /// It differs from the record in a way that is no change to the pods.
    Noted,
    /// It is deleted, which is set to be no change. The pods still have what the record says.
    Lingering,
    /// Nothing to compare with: the source is newly tracked.
    New,
    /// Nothing to compare with: the record's fingerprint was made another way.
    Incomparable,
    /// Pods cannot start: the source is required and missing, or lacks a required key.
    Blocking,
    /// It could not be read, or was not.
    Unread,
    Skipped,
}

pub struct Compared<'a> {
    pub source: &'a SourceId,
    pub tracked: &'a Tracked,
    pub sighting: &'a Sighting,
    pub lack: Option<&'a Lack>,
    pub recorded: Cow<'a, Entry>,
    pub standing: Standing,
    /// Whether what cannot be understood may be meant to leave it out.
    pub is_doubted: bool,
    /// The name of its stamp, unless it stays out.
    pub stamp: Option<String>,
    /// What a class's reports come to.
    pub(super) reported: Option<(Fingerprint, Rotation)>,
}

impl Compared<'_> {
    pub fn has_changed(&self) -> bool {
        matches!(self.standing, Standing::Changed | Standing::Undone)
    }

    pub fn snapshot(&self) -> Option<&Snapshot> {
        if let Sighting::Present(snapshot) = self.sighting { Some(snapshot) } else { None }
    }

    /// Its fingerprint now, if it was read and exists.
    pub fn fingerprint(&self) -> Option<&Fingerprint> {
        self.snapshot().map(|snapshot| &snapshot.fingerprint).or(self.reported.as_ref().map(|(now, _)| now))
    }

    /// Whether it is left out, or was when it could last be read.
    pub fn stays_out(&self) -> bool {
        self.standing == Standing::Skipped || (self.standing == Standing::Unread && self.recorded.seen == Seen::Skipped)
    }
}

pub fn compare_all<'a>(facts: &'a Facts) -> Vec<Compared<'a>> {
    let Facts { submission, tracking, sightings, .. } = facts;
    let record = submission.baseline();
    // A summary cannot tell which source has changed.
    let all_have_changed = record.summary.as_ref().is_some_and(|old| differs(facts, old));
    let compare = |((source, tracked), sighting): ((&'a SourceId, &'a Tracked), &'a Sighting)| {
        let recorded = record.entry(source).map(Cow::Borrowed).unwrap_or_else(|| {
            let seen = if was_looked_for(source, facts) { Seen::Missing } else { Seen::Unread };
            Cow::Owned(Entry { waiting: record.incomplete, ..Entry::of(seen) })
        });
        let mut compared = Compared {
            source,
            tracked,
            sighting,
            lack: sightings.lack_of(source),
            is_doubted: recorded.doubted && tracking.doubt >= Doubt::Exceptions,
            recorded,
            standing: Standing::Unread,
            stamp: None,
            reported: None,
        };
        compared.is_doubted |= compared.snapshot().is_some_and(|snapshot| snapshot.is_garbled);
        let by_content = match sighting {
            Sighting::Skipped => Standing::Skipped,
            Sighting::Unreadable(_) | Sighting::Frozen => Standing::Unread,
            _ if compared.lack.is_some() => Standing::Blocking,
            Sighting::Missing => of_absent(&compared, facts),
            Sighting::Present(snapshot) => of_present(snapshot, &compared, facts),
            Sighting::Reported(reports) => {
                let standing;
                (standing, compared.reported) = rotation::compare(reports, &compared.recorded);
                standing
            }
        };
        compared.standing = match by_content {
            Standing::Skipped | Standing::Unread | Standing::Blocking => by_content,
            _ if all_have_changed => Standing::Changed,
            Standing::Unchanged if compared.recorded.waiting => Standing::Undone,
            _ if compared.recorded.waiting => Standing::Changed,
            _ => by_content,
        };
        compared
    };
    tracking.sources.iter().zip(&sightings.sources).map(compare).collect()
}

fn of_absent(compared: &Compared, facts: &Facts) -> Standing {
    match compared.recorded.seen {
        Seen::Missing => Standing::Unchanged,
        Seen::Skipped => Standing::Noted,
        // Such as the pruned predecessor of a ConfigMap whose name ends in a hash.
        _ if compared.tracked.is_only_matched() => Standing::Noted,
        Seen::Unread => Standing::New,
        Seen::Present(_) if facts.settings.on_source_deleted == OnEvent::Ignore => Standing::Lingering,
        Seen::Present(_) => Standing::Changed,
    }
}

fn of_present(now: &Snapshot, compared: &Compared, facts: &Facts) -> Standing {
    let Entry { seen, awaited, .. } = &*compared.recorded;
    let settled_since = || facts.submission.stored.as_ref().and_then(Workload::settled_since);
    match seen {
        _ if awaited.as_ref().is_some_and(|since| is_as_it_arrived(&now.writes, since, settled_since())) => {
            Standing::Noted
        }
        Seen::Unread | Seen::Skipped => Standing::New,
        Seen::Missing
            if facts.settings.on_source_created == OnEvent::Ignore && !compared.tracked.usage.is_required() =>
        {
            Standing::Noted
        }
        Seen::Missing => Standing::Changed,
        Seen::Present(old) => {
            match (old.agrees_with(&now.fingerprint), now.remade.as_ref().and_then(|remade| old.agrees_with(remade))) {
                (Some(true), _) => Standing::Unchanged,
                (Some(false), _) | (_, Some(false)) => Standing::Changed,
                (None, None) if awaited.is_some() => Standing::Changed,
                (None, _) => Standing::Incomparable,
            }
        }
    }
}

/// Whether the write that let pods start is the last one, as far as anything shows. A source that
/// arrived whole must not have been written since. A key arrives by a write, so there must be no sign
/// of a second one, and the pods must not have been ready before it.
fn is_as_it_arrived(writes: &Writes, awaited_since: &str, settled_since: Option<String>) -> bool {
    if writes.times.is_empty() {
        return false;
    }
    let is_one_later_write = !awaited_since.is_empty()
        && writes.times.iter().all(|time| time.as_str() <= awaited_since || time == writes.last());
    writes.last() <= writes.created.as_str()
        || (is_one_later_write && settled_since.is_none_or(|time| time.as_str() >= writes.last()))
}

/// Whether the record says that the source was absent by not having it.
fn was_looked_for(source: &SourceId, facts: &Facts) -> bool {
    let record = facts.submission.baseline();
    let mut complete =
        facts.tracking.patterns.iter().filter(|pattern| record.patterns.get(pattern.as_str()) == Some(&true));
    complete.any(|pattern| pattern.matches(source)) && !record.has_unknown_entry(source)
}

/// Whether the sources are known to differ from what a summary was made of.
fn differs(facts: &Facts, summary: &str) -> bool {
    let present =
        facts.tracking.sources.keys().zip(&facts.sightings.sources).filter_map(|(source, sighting)| match sighting {
            Sighting::Present(snapshot) => Some((source, &snapshot.fingerprint)),
            _ => None,
        });
    can_judge_summary(facts) && summary != summary_of(present)
}

pub fn can_judge_summary(facts: &Facts) -> bool {
    let is_unread = |sighting: &Sighting| matches!(sighting, Sighting::Unreadable(_));
    facts.tracking.doubt == Doubt::None
        && facts.sightings.failed_lists.is_empty()
        && !facts.sightings.sources.iter().any(is_unread)
}
