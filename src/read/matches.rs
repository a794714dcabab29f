//! Which sources there are to read: the matches of patterns, within the limit.

use std::mem::take;

use super::classes::Statuses;
use crate::{
    host::Reader,
    model::{
        errors::ReadError,
        invalid_config::InvalidConfig,
        limits::MAX_SOURCES,
        pattern::Pattern,
        record::Record,
        source::{Origin, SourceId},
    },
    track::{TrackReason, Tracking},
};

/// Up to so many alternatives are looked up one by one, which spares the policy server a list.
const MAX_LITERALS: usize = 16;

/// Adds the sources that the patterns match, and gives the lists that failed.
pub fn add(
    tracking: &mut Tracking,
    record: &Record,
    statuses: &mut Statuses,
    reader: &mut Reader,
) -> Vec<(Origin, ReadError)> {
    let mut failed_lists = Vec::new();
    if tracking.patterns.is_empty() {
        return failed_lists;
    }
    let mut candidates: Vec<SourceId> = tracking.uses.keys().cloned().collect();
    for origin in Origin::ALL {
        let patterns = tracking.patterns.iter().filter(|pattern| pattern.origin() == origin);
        let literal =
            patterns.map(Pattern::literal_matches).collect::<Option<Vec<_>>>().map(|sources| sources.concat());
        match literal.filter(|sources| sources.len() <= MAX_LITERALS) {
            Some(sources) => candidates.extend(sources),
            None if reads(tracking) > MAX_SOURCES => {}
            None => match list(origin, statuses, reader) {
                Ok(names) => candidates.extend(names.iter().filter_map(|name| SourceId::of(None, origin, name).ok())),
                Err(error) => failed_lists.push((origin, error)),
            },
        }
    }
    candidates.iter().for_each(|source| tracking.offer(source));

    // A list may lag or fail, so what is on record is read too. But only what exists counts towards
    // the limit: beyond it, a list is believed.
    let mut room = MAX_SOURCES.saturating_sub(reads(tracking));
    for (source, _) in record.entries() {
        if !tracking.sources.contains_key(source) {
            tracking.offer(source);
            let Some(tracked) = tracking.sources.get_mut(source).filter(|tracked| tracked.reason.is_read()) else {
                continue;
            };
            if room == 0 && failed_lists.iter().all(|(origin, _)| *origin != source.origin()) {
                tracked.reason = TrackReason::Unlisted;
            }
            room = room.saturating_sub(1);
        }
    }
    failed_lists
}

/// Tells whether there are too many sources to read. Then, as under invalid configuration, the recorded ones stay.
pub fn apply_limit(tracking: &mut Tracking, record: &Record) -> bool {
    let over_limit = reads(tracking) > MAX_SOURCES;
    if over_limit {
        tracking.invalid = tracking.invalid.max(InvalidConfig::Sources);
        tracking.sources =
            take(&mut tracking.sources).into_iter().filter(|(source, _)| record.entry(source).is_some()).collect();
    }
    if tracking.is_on && tracking.invalid != InvalidConfig::None {
        let others = record.entries().map(|(source, _)| source).filter(|source| !tracking.sources.contains_key(source));
        let others: Vec<&SourceId> = others.take(MAX_SOURCES).collect();
        others.into_iter().for_each(|source| tracking.add(source, TrackReason::Frozen));
    }
    over_limit
}

fn reads(tracking: &Tracking) -> usize {
    tracking.sources.values().filter(|tracked| tracked.reason.is_read()).count()
}

fn list(origin: Origin, statuses: &mut Statuses, reader: &mut Reader) -> Result<Vec<String>, ReadError> {
    if origin == Origin::SecretProviderClass { statuses.classes(reader) } else { Ok(reader.list_names(origin.kind())?) }
}
