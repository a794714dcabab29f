//! Which sources a workload tracks: its annotations, its template and the settings, put together.

mod annotations;
mod dialects;
mod fabric8;
mod intent;
mod native;
mod pinning;
mod reloader;
mod source_options;
mod versions;
mod wave;

use std::collections::{BTreeMap, BTreeSet};

pub use self::{
    intent::Intent,
    native::{ORDER, parse_order},
    source_options::SourceOptions,
};
use crate::{
    model::{
        copy::is_copy,
        invalid_config::InvalidConfig,
        keys::Selection,
        limits::MAX_PATTERNS,
        pattern::Pattern,
        pins::Pins,
        settings::{Restart, Settings},
        source::{Origin, SourceId, is_object_name},
        text::Quoted,
        warning::Warning,
    },
    workload::{Submission, Use, Uses},
};

/// Why a source is on record.
#[derive(Clone, Copy, PartialEq)]
pub enum TrackReason {
    /// The template uses it.
    Used,
    /// The template uses it, and it counts only while it carries Reloader's `match` annotation.
    Searched,
    /// An annotation names it.
    Named,
    /// A pattern matches it.
    Matched,
    /// A pattern matched it, and a list no longer has it. It is not read.
    Unlisted,
    /// A pattern matches it and an exception names it. It is never read, but has a place in the
    /// record, lest it count as having appeared when the exception goes.
    Excepted,
    /// It is on record, and may be meant by what cannot be understood. It is not read.
    Frozen,
}

impl TrackReason {
    pub fn is_read(self) -> bool {
        matches!(self, Self::Used | Self::Searched | Self::Named | Self::Matched)
    }
}

/// A source as a workload tracks it.
pub struct Tracked {
    pub reason: TrackReason,
    pub usage: Use,
    /// From `restamp/keys`.
    pub only: BTreeSet<String>,
}

impl Tracked {
    pub fn selection(&self) -> &Selection {
        if matches!(self.reason, TrackReason::Used | TrackReason::Searched) {
            &self.usage.selection
        } else {
            &Selection::Whole
        }
    }

    pub fn is_only_matched(&self) -> bool {
        matches!(self.reason, TrackReason::Matched | TrackReason::Unlisted) && !self.usage.exists()
    }
}

#[derive(Default)]
pub struct PinRequest {
    /// Of these, only the tracked ones are pinned.
    pub wanted: BTreeSet<SourceId>,
    /// Those of the stored template, or of a new workload's own.
    pub stored: Pins,
    /// Those of the template in the request, which after `kubectl rollout undo` are a revision's.
    pub requested: Pins,
    /// What was asked for, and cannot be pinned.
    pub warnings: Vec<Warning>,
}

impl PinRequest {
    pub fn concerns(&self, source: &SourceId) -> bool {
        self.wanted.contains(source) || self.stored.version(source).or(self.requested.version(source)).is_some()
    }
}

pub struct Tracking {
    /// `false` after an opt-out.
    pub is_on: bool,
    pub sources: BTreeMap<SourceId, Tracked>,
    pub patterns: Vec<Pattern>,
    /// What the template uses, tracked or not, of the kinds that may be read.
    pub uses: BTreeMap<SourceId, Use>,
    pub except: BTreeSet<SourceId>,
    pub keys: Vec<(SourceId, BTreeSet<String>)>,
    pub restart: Restart,
    pub pins: PinRequest,
    pub invalid: InvalidConfig,
    pub warnings: Vec<Warning>,
}

impl Tracking {
    /// What the workload alone says. The patterns' matches are added as they are read.
    pub fn new(submission: &Submission, intent: &Intent, uses: Uses, settings: &Settings) -> Self {
        let local = |source: &SourceId| source.clone().seen_from(&submission.namespace);
        // A typo or unusable settings can look like an opt-out, which would forget every fingerprint.
        let was_on = submission.record.as_ref().is_some_and(|record| !record.opted_out);
        let mut tracking = Self {
            is_on: intent.asks() || (was_on && !intent.opted_out && intent.invalid != InvalidConfig::None),
            sources: BTreeMap::new(),
            patterns: Vec::new(),
            uses: BTreeMap::new(),
            except: BTreeSet::new(),
            keys: intent.keys.iter().map(|(source, keys)| (local(source), keys.clone())).collect(),
            restart: Restart::Rollout,
            pins: PinRequest::default(),
            invalid: intent.invalid,
            warnings: Vec::new(),
        };
        tracking.except.extend(intent.except.iter().map(local));
        let is_allowed = |origin: Origin| settings.source_kinds.contains(&origin);
        for ((origin, name), usage) in uses.0.into_iter().filter(|((origin, _), _)| is_allowed(*origin)) {
            tracking.add_use(origin, &name, usage, intent);
        }
        if intent.asks() {
            for source in &intent.also {
                tracking.add_named(local(source), settings);
            }
            let expressions = intent.expressions.iter().filter(|(origin, _)| is_allowed(*origin));
            expressions.for_each(|(origin, expression)| tracking.add_pattern(*origin, expression));
            tracking.choose_restart(submission, intent, settings);
        }
        tracking
    }

    /// Adds a source if a pattern matches it.
    pub fn offer(&mut self, source: &SourceId) {
        if self.patterns.iter().any(|pattern| pattern.matches(source)) {
            let is_tracked_anyway =
                self.sources.get(source).is_some_and(|tracked| tracked.reason != TrackReason::Matched);
            let counts_as_named = is_tracked_anyway && !self.except.contains(source);
            self.add(source, if counts_as_named { TrackReason::Named } else { TrackReason::Matched });
        }
    }

    pub fn add(&mut self, source: &SourceId, reason: TrackReason) {
        let reason = match (self.except.contains(source), reason) {
            (false, _) => reason,
            (true, TrackReason::Matched) => TrackReason::Excepted,
            (true, _) => return,
        };
        let mut tracked =
            Tracked { reason, usage: self.uses.get(source).cloned().unwrap_or_default(), only: BTreeSet::new() };
        tracked.only.extend(self.keys.iter().filter(|(of, _)| of == source).flat_map(|(_, keys)| keys.iter().cloned()));
        self.sources.insert(source.clone(), tracked);
    }

    /// Whether only a pattern names this source, and the template uses another version of it.
    pub fn is_unused_version(&self, source: &SourceId) -> bool {
        self.sources.get(source).is_some_and(Tracked::is_only_matched)
            && self.uses.keys().any(|used| versions::are_of_one_source(used, source))
    }

    fn add_use(&mut self, origin: Origin, name: &str, usage: Use, intent: &Intent) {
        let searched = intent.searched.contains(&origin).then_some(TrackReason::Searched);
        let reason =
            if intent.tracks_used(origin) { Some(TrackReason::Used) } else { searched }.filter(|_| intent.asks());
        match SourceId::of(None, origin, name) {
            Ok(source) if is_copy(&source) => {}
            Ok(source) => {
                self.uses.insert(source.clone(), usage);
                // Only its pods' reports are read of a class, and they carry no annotation of its.
                let reason = reason.filter(|reason| !(source.is_class() && *reason == TrackReason::Searched));
                reason.into_iter().for_each(|reason| self.add(&source, reason));
            }
            Err(_) => self.warnings.extend(reason.map(|_| Warning::InvalidName(origin, Quoted::new(name)))),
        }
    }

    fn add_named(&mut self, source: SourceId, settings: &Settings) {
        let is_shared =
            |namespace: &str| !source.is_class() && settings.shared_namespaces.iter().any(|shared| shared == namespace);
        if !settings.source_kinds.contains(&source.origin()) {
            self.warnings.push(if source.is_class() { Warning::ClassesAreOff } else { Warning::KindIsOff(source) });
        } else if source.namespace().is_none_or(is_shared) {
            self.add(&source, TrackReason::Named);
        } else {
            self.mark_invalid(Warning::NotShared(source));
        }
    }

    fn add_pattern(&mut self, origin: Origin, expression: &str) {
        let is_literal = !expression.contains(|character| "\\*+?()|[]{}^$".contains(character));
        if is_literal && !is_object_name(&expression.replace('.', "x")) {
            self.mark_invalid(Warning::InvalidName(origin, Quoted::new(expression)));
        } else if self.patterns.len() == MAX_PATTERNS {
            self.mark_invalid(Warning::TooManyPatterns);
        } else {
            match Pattern::new(origin, expression) {
                Ok(pattern) => self.patterns.push(pattern),
                Err(_) => self.mark_invalid(Warning::BrokenPattern(origin, Quoted::new(expression))),
            }
        }
    }

    fn choose_restart(&mut self, submission: &Submission, intent: &Intent, settings: &Settings) {
        let by_kind = settings.restart.iter().find(|(kind, _)| *kind == submission.kind.name);
        match intent.restart.or(by_kind.map(|(_, restart)| *restart)).unwrap_or(Restart::Rollout) {
            restart if !submission.kind.can(restart) => {
                self.warnings.extend(intent.restart.map(|restart| Warning::NoSuchRestart(restart.word())));
            }
            // Under any other strategy the workload's own controller replaces the pods.
            Restart::Evict if !submission.is_on_delete() => {}
            restart => self.restart = restart,
        }
    }

    fn mark_invalid(&mut self, cause: Warning) {
        self.invalid = self.invalid.max(InvalidConfig::Sources);
        self.warnings.push(cause);
    }
}
