//! One source against its entry in the record.

use std::borrow::Cow;

use super::{Compared, Diff, Facts, compared::Pinned, rotation};
use crate::{
    model::{
        content::Writes,
        invalid_config::InvalidConfig,
        record::{Entry, Seen},
        settings::OnEvent,
        source::SourceId,
    },
    read::{Observed, Snapshot},
    track::Tracked,
    workload::Workload,
};

pub fn compare_all<'a>(facts: &'a Facts) -> Vec<Compared<'a>> {
    let Facts { submission, tracking, observations, .. } = facts;
    let record = submission.baseline();
    // A summary cannot tell which source has changed.
    let all_have_changed = record.summary.as_ref().is_some_and(|old| differs(facts, old));
    let compare = |((source, tracked), observed): ((&'a SourceId, &'a Tracked), &'a Observed)| {
        let recorded = record.entry(source).map(Cow::Borrowed).unwrap_or_else(|| {
            let seen = if was_looked_for(source, facts) { Seen::Missing } else { Seen::Unread };
            Cow::Owned(Entry { waiting: record.incomplete, ..Entry::of(seen) })
        });
        let mut compared = Compared {
            source,
            tracked,
            observed,
            missing_input: observations.missing_input_of(source),
            may_be_excluded: recorded.may_be_excepted && tracking.invalid >= InvalidConfig::Exceptions,
            recorded,
            versions: record.versions_of(source).cloned().unwrap_or_default(),
            diff: Diff::Unread,
            stamp: None,
            pin: Pinned::default(),
            reported: None,
        };
        compared.may_be_excluded |= compared.snapshot().is_some_and(|snapshot| snapshot.has_parse_errors);
        let by_content = match observed {
            Observed::Skipped => Diff::Skipped,
            Observed::Unreadable(_) | Observed::Frozen => Diff::Unread,
            _ if compared.missing_input.is_some_and(|missing| !missing.is_mounted_file) => Diff::Blocking,
            Observed::Missing => of_absent(&compared, facts),
            Observed::Present(snapshot) => of_present(snapshot, &compared, facts),
            Observed::Reported(reports) => {
                let diff;
                (diff, compared.reported) = rotation::compare(reports, &compared.recorded);
                diff
            }
        };
        compared.diff = match by_content {
            Diff::Skipped | Diff::Unread | Diff::Blocking => by_content,
            _ if all_have_changed => Diff::Changed,
            Diff::Unchanged if compared.recorded.waiting => Diff::Undone,
            _ if compared.recorded.waiting => Diff::Changed,
            // The pods get such a source by an edit of the template, which is the one rollout.
            Diff::Changed if tracking.is_unused_version(source) => Diff::NoEffect,
            _ => by_content,
        };
        compared
    };
    tracking.sources.iter().zip(&observations.sources).map(compare).collect()
}

fn of_absent(compared: &Compared, facts: &Facts) -> Diff {
    match compared.recorded.seen {
        Seen::Missing => Diff::Unchanged,
        Seen::Skipped => Diff::NoEffect,
        // Such as the pruned predecessor of a ConfigMap whose name ends in a hash.
        _ if compared.tracked.is_only_matched() => Diff::NoEffect,
        Seen::Unread => Diff::New,
        Seen::Present(_) if facts.settings.on_source_deleted == OnEvent::Ignore => Diff::DeletionIgnored,
        Seen::Present(_) => Diff::Changed,
    }
}

fn of_present(now: &Snapshot, compared: &Compared, facts: &Facts) -> Diff {
    let Entry { seen, awaited, .. } = &*compared.recorded;
    let ready_since = || facts.submission.stored.as_ref().and_then(Workload::ready_since);
    match seen {
        _ if awaited.as_ref().is_some_and(|since| is_as_it_arrived(&now.writes, since, ready_since())) => {
            Diff::NoEffect
        }
        Seen::Unread | Seen::Skipped => Diff::New,
        Seen::Missing
            if facts.settings.on_source_created == OnEvent::Ignore && !compared.tracked.usage.is_required() =>
        {
            Diff::NoEffect
        }
        Seen::Missing => Diff::Changed,
        Seen::Present(old) => {
            match (old.agrees_with(&now.fingerprint), now.remade.as_ref().and_then(|remade| old.agrees_with(remade))) {
                (Some(true), _) => Diff::Unchanged,
                (Some(false), _) | (_, Some(false)) => Diff::Changed,
                (None, None) if awaited.is_some() => Diff::Changed,
                (None, _) => Diff::Incomparable,
            }
        }
    }
}

/// Whether the write that let pods start is the last one, as far as anything shows. A source that
/// arrived whole must not have been written since. A key arrives by a write, so there must be no sign
/// of a second one, and the pods must not have been ready before it.
fn is_as_it_arrived(writes: &Writes, awaited_since: &str, ready_since: Option<String>) -> bool {
    if writes.times.is_empty() {
        return false;
    }
    let is_one_later_write = !awaited_since.is_empty()
        && writes.times.iter().all(|time| time.as_str() <= awaited_since || time == writes.last());
    writes.last() <= writes.created.as_str()
        || (is_one_later_write && ready_since.is_none_or(|time| time.as_str() >= writes.last()))
}

/// Whether the record says that the source was absent by not having it.
fn was_looked_for(source: &SourceId, facts: &Facts) -> bool {
    let record = facts.submission.baseline();
    let mut complete =
        facts.tracking.patterns.iter().filter(|pattern| record.patterns.get(pattern.as_str()) == Some(&true));
    complete.any(|pattern| pattern.matches(source))
}

/// Whether the sources are known to differ from what a summary was made of.
fn differs(facts: &Facts, summary: &str) -> bool {
    can_judge_summary(facts) && summary != facts.observations.summary(&facts.tracking, |now| &now.fingerprint)
}

pub fn can_judge_summary(facts: &Facts) -> bool {
    let is_unread = |observed: &Observed| matches!(observed, Observed::Unreadable(_));
    facts.tracking.invalid == InvalidConfig::None
        && facts.observations.failed_lists.is_empty()
        && !facts.observations.sources.iter().any(is_unread)
}
