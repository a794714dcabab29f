//! Reading sources, in the order of their names, and keeping only a snapshot of each.

mod classes;
mod matches;
mod methods;
mod rekey;
mod snapshot;

use std::{borrow::Cow, collections::BTreeMap};

pub use self::{
    classes::PodReport,
    snapshot::{Observed, Snapshot},
};
use self::{classes::Statuses, snapshot::Snapshotter};
use crate::{
    host::Reader,
    model::{
        copy::copy_of,
        errors::ReadError,
        fingerprint::Fingerprint,
        limits::MAX_SOURCES,
        record::{Record, summary_of},
        settings::{Settings, Style},
        source::{Origin, SourceId},
        warning::Warning,
    },
    track::{TrackReason, Tracking},
    workload::MissingInput,
};

#[derive(Default)]
pub struct Observations {
    /// One for each tracked source, in their order.
    pub sources: Vec<Observed>,
    /// What pods would need to start, tracked or not, as far as it was looked at.
    pub missing_inputs: Vec<(SourceId, MissingInput)>,
    /// The sources that cannot return to the version that they were about to. With that version, if its copy is gone
    /// and not just unreadable.
    pub unusable_copies: BTreeMap<SourceId, Option<String>>,
    pub failed_lists: Vec<(Origin, ReadError)>,
    /// If set, nothing was read.
    pub over_limit: bool,
    /// The objects that were read on the settings' behalf.
    pub of_settings: Vec<SourceId>,
    pub warnings: Vec<Warning>,
}

impl Observations {
    /// Reads the tracked sources, once it has added those that patterns match or invalid configuration keeps.
    /// `record` loses the plain digests of Secrets that are now keyed.
    pub fn take(
        tracking: &mut Tracking,
        record: &mut Cow<Record>,
        settings: &Settings,
        style: Style,
        reader: &mut Reader,
    ) -> Self {
        let mut statuses = Statuses::default();
        let failed_lists = matches::add(tracking, record, &mut statuses, reader);
        let over_limit = matches::apply_limit(tracking, record);
        let mut all = Self { failed_lists, over_limit, ..Self::default() };

        let snapshotter = Snapshotter::new(tracking, record, settings, style, (!over_limit).then_some(reader));
        for (source, tracked) in &tracking.sources {
            let observed = match tracked.reason {
                TrackReason::Excepted => Ok(Observed::Skipped),
                _ if over_limit => Err(ReadError::OverLimit),
                TrackReason::Frozen => Ok(Observed::Frozen),
                TrackReason::Unlisted => Ok(Observed::Missing),
                _ if source.is_class() => statuses.reports_on(source, reader).map(Observed::Reported),
                _ => snapshotter.look_up(source, tracked, record, reader).map(|lookup| {
                    all.missing_inputs
                        .extend(lookup.missing_input.map(|missing_input| (source.clone(), missing_input)));
                    all.warnings.extend(lookup.warnings);
                    lookup.observed
                }),
            };
            all.sources.push(observed.unwrap_or_else(Observed::Unreadable));
        }
        all.of_settings = reader.kept().cloned().collect();
        if record.summary.is_some() && record.summary == Some(all.summary(tracking, Snapshot::plain_or_own)) {
            record.to_mut().summary = Some(all.summary(tracking, |snapshot| &snapshot.fingerprint));
        }
        all
    }

    /// The record's summary of what was read.
    pub fn summary(&self, tracking: &Tracking, fingerprint: fn(&Snapshot) -> &Fingerprint) -> String {
        summary_of(tracking.sources.keys().zip(&self.sources).filter_map(|(source, observed)| match observed {
            Observed::Present(snapshot) => Some((source, fingerprint(snapshot))),
            _ => None,
        }))
    }

    pub fn has_lost_copy(&self, source: &SourceId, version: &str) -> bool {
        self.unusable_copies.get(source).is_some_and(|lost| lost.as_deref() == Some(version))
    }

    pub fn missing_input_of(&self, source: &SourceId) -> Option<&MissingInput> {
        self.missing_inputs.iter().find(|(other, _)| other == source).map(|(_, missing_input)| missing_input)
    }
}

/// What pods lack of the required sources that were not read. One that cannot be read holds nothing up.
pub fn prerequisites(tracking: &Tracking, reader: &mut Reader) -> Vec<(SourceId, MissingInput)> {
    let was_read = |source: &SourceId| tracking.sources.get(source).is_some_and(|tracked| tracked.reason.is_read());
    let unread = tracking.uses.iter().filter(|(source, usage)| usage.is_required() && !was_read(source));
    let mut missing_inputs = Vec::new();
    for (source, usage) in unread.take(MAX_SOURCES.saturating_sub(tracking.sources.len())) {
        let Ok(content) = reader.get(source) else { continue };
        missing_inputs
            .extend(usage.missing_input(content.as_ref()).map(|missing_input| (source.clone(), missing_input)));
    }
    missing_inputs
}

/// Those of these versions that no copy is known to hold, for [`Observations::unusable_copies`].
pub fn unusable_copies<'a>(
    needed: impl Iterator<Item = (&'a SourceId, &'a str)>,
    reader: &mut Reader,
) -> BTreeMap<SourceId, Option<String>> {
    let unusable = needed.filter_map(|(source, version)| match reader.get(&copy_of(source, version)?) {
        Ok(Some(copy)) if copy.is_copy_of(source, version) => None,
        found => Some((source.clone(), found.is_ok().then(|| version.to_owned()))),
    });
    unusable.collect()
}
