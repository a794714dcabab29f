//! Which source each of a workload's stamps stands for.

use std::collections::{BTreeMap, BTreeSet};

use restamp_policy::{evaluate::SourceEvaluation, source::SourceId};

/// The sources of each stamp, by the stamp's name.
#[derive(Default)]
pub(crate) struct StampSources(pub BTreeMap<String, Vec<String>>);

impl StampSources {
    pub fn new(sources: &[SourceEvaluation]) -> Self {
        let mut all = Self::default();
        for SourceEvaluation { source, stamp, .. } in sources {
            if let Some(name) = stamp {
                all.0.entry(name.clone()).or_default().push(source.to_string());
            }
        }
        all
    }

    pub fn stamps_of(&self, source: &SourceId) -> Vec<String> {
        self.0
            .iter()
            .filter(|(_, sources)| sources.iter().any(|it| it == source.as_str()))
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// A stamp that several sources share does not tell which of them it was.
    pub fn of<'a>(&self, stamps: impl IntoIterator<Item = &'a String>) -> Vec<String> {
        let sources = stamps.into_iter().filter_map(|name| self.0.get(name)).filter(|sources| sources.len() == 1);
        Vec::from_iter(BTreeSet::from_iter(sources.flatten().cloned()))
    }
}
