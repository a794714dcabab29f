//! Which workloads a source's write concerns, as their records say.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use restamp_policy::{pattern::Pattern, source::SourceId};

use super::cached::Interests;
use crate::workload::Key;

#[derive(Default)]
pub struct Index {
    by_source: HashMap<SourceId, BTreeSet<Key>>,
    /// By namespace and text, so that workloads share a compiled pattern.
    by_pattern: BTreeMap<(String, String), (Pattern, BTreeSet<Key>)>,
}

impl Index {
    pub fn add(&mut self, workload: &Key, interests: &Interests) {
        for source in &interests.sources {
            self.by_source.entry(source.clone()).or_default().insert(workload.clone());
        }
        for (text, pattern) in interests.patterns.iter().filter_map(|text| Some((text, text.parse().ok()?))) {
            let users = self.by_pattern.entry((workload.namespace.clone(), text.clone()));
            users.or_insert((pattern, BTreeSet::new())).1.insert(workload.clone());
        }
    }

    pub fn remove(&mut self, workload: &Key, interests: &Interests) {
        let is_last = |workloads: &mut BTreeSet<Key>| workloads.remove(workload) && workloads.is_empty();
        for source in &interests.sources {
            if self.by_source.get_mut(source).is_some_and(is_last) {
                self.by_source.remove(source);
            }
        }
        for key in interests.patterns.iter().map(|text| (workload.namespace.clone(), text.clone())) {
            if self.by_pattern.get_mut(&key).is_some_and(|(_, workloads)| is_last(workloads)) {
                self.by_pattern.remove(&key);
            }
        }
    }

    pub fn concerned_by(&self, source: &SourceId) -> BTreeSet<Key> {
        let namespace = source.namespace().unwrap_or_default();
        let local = source.as_str().split_once('/').and_then(|(_, local)| local.parse::<SourceId>().ok());
        let patterns =
            self.by_pattern.range((namespace.to_owned(), String::new())..).take_while(|(key, _)| key.0 == namespace);
        let matching = patterns.filter(|(_, (pattern, _))| local.as_ref().is_some_and(|local| pattern.matches(local)));
        matching.map(|(_, (_, workloads))| workloads).chain(self.by_source.get(source)).flatten().cloned().collect()
    }
}
