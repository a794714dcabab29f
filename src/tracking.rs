//! Which sources a workload tracks: its annotations, its template and the settings, put together.

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    LookupError,
    intent::Intent,
    pattern::Pattern,
    reading::Reader,
    record::Record,
    settings::{Settings, Track},
    source::{SourceId, SourceKind},
    uses::{Selection, Use, Uses},
    warning::{Quoted, Warning, Warnings},
    workload::Workload,
};

/// Look-ups are serial, and a request that runs out of time is refused.
pub const MAX_SOURCES: usize = 256;

/// Each pattern is tried on every name in the namespace.
pub const MAX_PATTERNS: usize = 32;

/// The kinds whose used sources are tracked, or `None` if the workload is not tracked at all.
pub fn scope(workload: &Workload, intent: &Intent, settings: &Settings) -> Option<Vec<SourceKind>> {
    let by_default = settings.track == Track::All && !workload.has_controlling_owner();
    let kinds: Vec<SourceKind> =
        SourceKind::ALL.into_iter().filter(|kind| intent.used.get(kind).copied().unwrap_or(by_default)).collect();
    let asks = !kinds.is_empty() || intent.search || !intent.also.is_empty() || !intent.expressions.is_empty();
    (asks && !intent.opted_out).then_some(kinds)
}

/// Why a source is tracked.
#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    /// The template uses it.
    Used,
    /// The template uses it, and it counts only while it carries Reloader's `match` annotation.
    Searched,
    /// An annotation names it.
    Named,
    /// A pattern matches it.
    Matched,
    /// A pattern matches it and an exception names it. It is never read, but has a place in the
    /// record, lest it count as having appeared when the exception goes.
    Excepted,
}

pub struct Want {
    pub reason: Reason,
    pub usage: Use,
}

impl Want {
    pub fn selection(&self) -> &Selection {
        match self.reason {
            Reason::Used | Reason::Searched => &self.usage.selection,
            Reason::Named | Reason::Matched | Reason::Excepted => &Selection::Whole,
        }
    }
}

#[derive(Default)]
pub struct Tracking {
    pub wants: BTreeMap<SourceId, Want>,
    pub patterns: Vec<Pattern>,
    pub failed_lists: Vec<(SourceKind, LookupError)>,
    /// If set, nothing may be read, and `wants` has only the sources that are on record.
    pub over_limit: bool,
    uses: BTreeMap<SourceId, Use>,
    except: BTreeSet<SourceId>,
}

impl Tracking {
    /// What the workload alone says. Patterns are matched by [`Tracking::resolve`].
    pub fn new(
        intent: &Intent,
        used_kinds: &[SourceKind],
        uses: Uses,
        namespace: &str,
        settings: &Settings,
        warnings: &mut Warnings,
    ) -> Self {
        let local = |source: &SourceId| source.clone().seen_from(namespace);
        let allowed = |kind: SourceKind| settings.source_kinds.contains(&kind);
        let mut tracking = Self { except: intent.except.iter().map(local).collect(), ..Self::default() };

        for ((kind, name), usage) in uses.0.into_iter().filter(|((kind, _), _)| allowed(*kind)) {
            let reason =
                if used_kinds.contains(&kind) { Some(Reason::Used) } else { intent.search.then_some(Reason::Searched) };
            match (SourceId::new(None, kind, &name), reason) {
                (Ok(source), _) => {
                    tracking.uses.insert(source.clone(), usage);
                    reason.into_iter().for_each(|reason| tracking.want(&source, reason));
                }
                (Err(_), Some(_)) => warnings.add(Warning::InvalidName(kind, Quoted::new(&name))),
                (Err(_), None) => {}
            }
        }
        for source in intent.also.iter().map(local).filter(|source| allowed(source.kind())) {
            match source.namespace() {
                Some(other) if !settings.shared_namespaces.iter().any(|shared| shared == other) => {
                    warnings.add(Warning::NotShared(source));
                }
                _ => tracking.want(&source, Reason::Named),
            }
        }
        for (index, (kind, expression)) in intent.expressions.iter().filter(|(kind, _)| allowed(*kind)).enumerate() {
            if index == MAX_PATTERNS {
                warnings.add(Warning::TooManyPatterns);
                break;
            }
            match Pattern::new(*kind, expression) {
                Ok(pattern) => tracking.patterns.push(pattern),
                Err(_) => warnings.add(Warning::BrokenPattern(*kind, Quoted::new(expression))),
            }
        }
        tracking
    }

    /// Adds the sources that the patterns match, and applies the limit.
    pub fn resolve(&mut self, record: &Record, reader: &mut Reader) {
        if !self.patterns.is_empty() {
            // A list may lag or fail, and lacks what was deleted, so known names are tried too.
            let known: Vec<SourceId> = record.sources.keys().chain(self.uses.keys()).cloned().collect();
            self.want_matches(known);
        }
        for kind in SourceKind::ALL {
            if self.wants.len() <= MAX_SOURCES && self.patterns.iter().any(|pattern| pattern.kind() == kind) {
                match reader.list(kind) {
                    Ok(sources) => self.want_matches(sources),
                    Err(error) => self.failed_lists.push((kind, error)),
                }
            }
        }
        self.over_limit = self.wants.len() > MAX_SOURCES;
        if self.over_limit {
            self.wants.retain(|source, _| record.sources.contains_key(source));
        }
    }

    /// Whether all of the pattern's matches are among the wanted sources.
    pub fn knows_matches_of(&self, pattern: &Pattern) -> bool {
        !self.over_limit && self.failed_lists.iter().all(|(kind, _)| *kind != pattern.kind())
    }

    fn want_matches(&mut self, sources: Vec<SourceId>) {
        for source in sources {
            if self.patterns.iter().any(|pattern| pattern.matches(&source)) {
                let is_wanted_anyway = self.wants.get(&source).is_some_and(|want| want.reason != Reason::Matched);
                self.want(
                    &source,
                    if is_wanted_anyway && !self.except.contains(&source) { Reason::Named } else { Reason::Matched },
                );
            }
        }
    }

    fn want(&mut self, source: &SourceId, reason: Reason) {
        let reason = match (self.except.contains(source), reason) {
            (false, _) => reason,
            (true, Reason::Matched) => Reason::Excepted,
            (true, _) => return,
        };
        let usage = self.uses.get(source).cloned().unwrap_or_default();
        self.wants.insert(source.clone(), Want { reason, usage });
    }
}
