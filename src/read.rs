//! Reading sources: one at a time, in the order of their names, keeping only a snapshot of each.

mod classes;
mod matches;
mod snapshot;

pub use self::{classes::PodReport, snapshot::Snapshot};
use self::{classes::Statuses, snapshot::Snapshotter};
use crate::{
    host::Reader,
    model::{
        content::Content,
        fault::Failure,
        limits::MAX_SOURCES,
        record::Record,
        settings::{Settings, Style},
        source::{Origin, SourceId},
        warning::Warning,
    },
    track::{Reason, Tracking},
    workload::Lack,
};

/// What was found of one source.
pub enum Sighting {
    Present(Box<Snapshot>),
    /// What the pods that use a SecretProviderClass report of it.
    Reported(Vec<PodReport>),
    Missing,
    /// It does not count, for now.
    Skipped,
    Unreadable(Failure),
    /// It was not looked at, since it is unclear whether it counts.
    Frozen,
}

#[derive(Default)]
pub struct Sightings {
    /// One for each tracked source, in their order.
    pub sources: Vec<Sighting>,
    /// What pods would need to start, tracked or not, as far as it was looked at.
    pub lacks: Vec<(SourceId, Lack)>,
    pub failed_lists: Vec<(Origin, Failure)>,
    /// If set, nothing was read.
    pub over_limit: bool,
    /// The objects that were read on the settings' behalf.
    pub of_settings: Vec<SourceId>,
    pub warnings: Vec<Warning>,
}

impl Sightings {
    /// Reads the tracked sources, once it has added those that patterns match or doubt keeps.
    pub fn take(
        tracking: &mut Tracking,
        record: &Record,
        settings: &Settings,
        style: Style,
        reader: &mut Reader,
    ) -> Self {
        let mut statuses = Statuses::default();
        let failed_lists = matches::add(tracking, record, &mut statuses, reader);
        let over_limit = matches::apply_limit(tracking, record);
        let mut all = Self { failed_lists, over_limit, ..Self::default() };

        let snapshotter = Snapshotter::new(tracking, settings, style, (!over_limit).then_some(reader));
        for (source, tracked) in &tracking.sources {
            let sighting = match tracked.reason {
                Reason::Excepted => Ok(Sighting::Skipped),
                _ if over_limit => Err(Failure::OverLimit),
                Reason::Frozen => Ok(Sighting::Frozen),
                Reason::Unlisted => Ok(Sighting::Missing),
                _ if source.is_class() => statuses.reports_on(source, reader).map(Sighting::Reported),
                _ => snapshotter.look(source, tracked, record.entry(source), reader).map(|look| {
                    all.lacks.extend(look.lack.map(|lack| (source.clone(), lack)));
                    all.warnings.extend(look.warnings);
                    look.sighting
                }),
            };
            all.sources.push(sighting.unwrap_or_else(Sighting::Unreadable));
        }
        all.of_settings = reader.kept().cloned().collect();
        all
    }

    pub fn lack_of(&self, source: &SourceId) -> Option<&Lack> {
        self.lacks.iter().find(|(lacking, _)| lacking == source).map(|(_, lack)| lack)
    }
}

/// What pods lack of the required sources that were not read. One that cannot be read holds nothing up.
pub fn prerequisites(tracking: &Tracking, reader: &mut Reader) -> Vec<(SourceId, Lack)> {
    let was_read = |source: &SourceId| tracking.sources.get(source).is_some_and(|tracked| tracked.reason.is_read());
    let unread = tracking.uses.iter().filter(|(source, usage)| usage.is_required() && !was_read(source));
    let mut lacks = Vec::new();
    for (source, usage) in unread.take(MAX_SOURCES.saturating_sub(tracking.sources.len())) {
        let Ok(json) = reader.get(source) else { continue };
        let Ok(content) = json.as_ref().map(|json| Content::parse(json, source.kind())).transpose() else { continue };
        lacks.extend(usage.lack(content.as_ref()).map(|lack| (source.clone(), lack)));
    }
    lacks
}
