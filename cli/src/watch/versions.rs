//! The version of each source, so that a re-list shows what was written while no watch ran.

use std::collections::HashMap;

use restamp_policy::source::{SourceId, SourceKind};

struct Known {
    version: u64,
    /// Unset when a list starts, so that what it lacks can be told at its end.
    is_listed: bool,
}

#[derive(Default)]
pub struct Versions(HashMap<SourceId, Known>);

impl Versions {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn contains(&self, source: &SourceId) -> bool {
        self.0.contains_key(source)
    }

    /// Notes a source's version, and gives the one before it.
    pub fn see(&mut self, source: SourceId, version: u64) -> Option<u64> {
        self.0.insert(source, Known { version, is_listed: true }).map(|known| known.version)
    }

    pub fn remove(&mut self, source: &SourceId) {
        self.0.remove(source);
    }

    pub fn start_list(&mut self, kind: SourceKind) {
        self.0.iter_mut().filter(|(source, _)| source.kind() == kind).for_each(|(_, known)| known.is_listed = false);
    }

    /// The sources that the list lacked.
    pub fn end_list(&mut self, kind: SourceKind) -> Vec<SourceId> {
        self.0.extract_if(|source, known| source.kind() == kind && !known.is_listed).map(|(source, _)| source).collect()
    }
}
