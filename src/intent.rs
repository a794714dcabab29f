//! What a workload's annotations ask for.
//!
//! restamp's own annotations and each other tool's are one module that adds to the same [`Intent`].

mod fabric8;
mod native;
mod reloader;
mod wave;

use std::collections::{BTreeMap, BTreeSet};

use crate::{
    json::{Fields, Json, Text},
    settings::{Dialect, Settings, Style},
    source::{SourceId, SourceKind},
    warning::{Quoted, Warning, Warnings},
    workload::Workload,
};

#[derive(Default)]
pub struct Intent {
    /// `restamp/track: "false"`, which overrides the rest.
    pub opted_out: bool,
    /// Whether to track the sources of a kind that the template uses, where an annotation says.
    pub used: BTreeMap<SourceKind, bool>,
    /// Track the used sources that carry Reloader's `match` annotation.
    pub search: bool,
    pub also: BTreeSet<SourceId>,
    pub expressions: BTreeSet<(SourceKind, String)>,
    pub except: BTreeSet<SourceId>,
    pub hold: bool,
    style: Option<Style>,
    default_style: Option<Style>,
    /// Whether there is an opt-in annotation, whatever its value.
    addressed: bool,
    /// Whether an annotation could not be understood, so that an opt-in may have been lost.
    pub garbled: bool,
}

impl Intent {
    pub fn of(workload: &Workload, settings: &Settings, warnings: &mut Warnings) -> Self {
        let mut intent = Self::default();
        intent.read(workload.annotations, settings, warnings);
        if !intent.addressed {
            let mut annotations = workload.template_annotations();
            // Lifting a hold there would edit the template, and so roll what it was to hold.
            if annotations.remove(native::HOLD).is_some() {
                warnings.add(Warning::HoldOnTemplate);
            }
            annotations.retain(|key, _| key.as_str() != native::STAMP || intent.style.is_none());
            intent.read(&annotations, settings, warnings);
        }
        intent
    }

    pub fn style(&self, settings: &Settings) -> Style {
        self.style.or(self.default_style).unwrap_or(settings.stamp)
    }

    fn read(&mut self, annotations: &Fields, settings: &Settings, warnings: &mut Warnings) {
        let mut annotations = Annotations { fields: annotations, warnings, addressed: false, garbled: false };
        native::read(&mut annotations, self);
        for dialect in &settings.dialects {
            match dialect {
                Dialect::Fabric8 => fabric8::read(&mut annotations, self),
                Dialect::Reloader => reloader::read(&mut annotations, self),
                Dialect::Wave => wave::read(&mut annotations, self),
            }
        }
        self.addressed |= annotations.addressed;
        self.garbled |= annotations.garbled;
    }

    /// Where two tools disagree, the opt-in wins: switching one tool off is how a team moves.
    fn track_used(&mut self, kind: SourceKind, track: bool) {
        *self.used.entry(kind).or_default() |= track;
    }
}

/// What a source's own annotations say about tracking it.
pub struct SourceMarks {
    pub ignored: bool,
    pub matches_search: bool,
}

impl SourceMarks {
    pub fn of(source: &SourceId, annotations: &Fields, settings: &Settings, warnings: &mut Warnings) -> Self {
        let mut flag = |key: &'static str, parse: fn(&str) -> Option<bool>| {
            let value = parse(annotations.get(key)?.text().trim());
            if value.is_none() {
                warnings.add(Warning::GarbledOnSource(source.clone(), key));
            }
            value
        };
        let mut marks = Self { ignored: flag(native::IGNORE, boolean) == Some(true), matches_search: false };
        if settings.dialects.contains(&Dialect::Reloader) {
            marks.ignored |= flag(reloader::IGNORE, reloader::go_boolean) == Some(true);
            marks.matches_search = flag(reloader::MATCH, reloader::go_boolean) == Some(true);
        }
        marks
    }
}

/// Annotations, read as forgivingly as is unambiguous, with a warning for the rest.
struct Annotations<'a> {
    fields: &'a Fields<'a>,
    warnings: &'a mut Warnings,
    addressed: bool,
    garbled: bool,
}

impl<'a> Annotations<'a> {
    fn keys(&self) -> impl Iterator<Item = &'a str> + use<'a> {
        self.fields.keys().map(Text::as_str)
    }

    /// Marks `key` as an annotation that opts in.
    fn opt_in(&mut self, key: &str) -> &mut Self {
        self.addressed |= self.fields.contains_key(key);
        self
    }

    fn value<T>(&mut self, key: &str, expected: &'static str, parse: impl Fn(&str) -> Option<T>) -> Option<T> {
        let text = self.fields.get(key)?.text();
        self.parsed(key, text.trim(), expected, parse)
    }

    fn flag(&mut self, key: &str, parse: fn(&str) -> Option<bool>) -> Option<bool> {
        self.value(key, "\"true\" or \"false\"", parse)
    }

    fn list<T>(&mut self, key: &str, expected: &'static str, parse: impl Fn(&str) -> Option<T>) -> Vec<T> {
        let text = self.fields.get(key).map(without_space_around_slashes).unwrap_or_default();
        text.split(|character: char| character == ',' || character.is_whitespace())
            .filter(|item| !item.is_empty())
            .filter_map(|item| self.parsed(key, item, expected, &parse))
            .collect()
    }

    fn names(&mut self, key: &str, kind: SourceKind) -> Vec<SourceId> {
        self.list(key, "a valid name", |name| SourceId::new(None, kind, name).ok())
    }

    fn parsed<T>(
        &mut self,
        key: &str,
        text: &str,
        expected: &'static str,
        parse: impl Fn(&str) -> Option<T>,
    ) -> Option<T> {
        let value = parse(text);
        if value.is_none() {
            self.garbled = true;
            self.warnings.add(Warning::Garbled { key: key.to_owned(), value: Quoted::new(text), expected });
        }
        value
    }
}

fn without_space_around_slashes(value: &Json) -> String {
    value.text().split('/').map(str::trim).collect::<Vec<&str>>().join("/")
}

fn boolean(text: &str) -> Option<bool> {
    text.to_ascii_lowercase().parse().ok()
}
