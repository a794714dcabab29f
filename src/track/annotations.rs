//! Annotations, read as forgivingly as is unambiguous. The rest is invalid configuration, with a warning.

use super::Intent;
use crate::model::{
    invalid_config::InvalidConfig,
    json::{Fields, ValueExt},
    keys::list_items,
    source::{Origin, SourceId},
    text::Quoted,
    warning::Warning,
};

pub const BOOLEAN: &str = "\"true\" or \"false\"";

#[derive(Clone, Copy)]
pub struct Annotations<'a>(pub &'a Fields);

/// One annotation, which may be absent.
pub struct Annotation<'a> {
    key: &'static str,
    text: Option<String>,
    /// Which part of the configuration is invalid if its value cannot be parsed.
    if_invalid: InvalidConfig,
    intent: &'a mut Intent,
}

impl<'a> Annotations<'a> {
    pub fn keys(self) -> impl Iterator<Item = &'a str> {
        self.0.keys().map(String::as_str)
    }

    pub fn has(self, key: &str) -> bool {
        self.0.contains_key(key)
    }

    pub fn get<'i>(self, key: &'static str, if_invalid: InvalidConfig, intent: &'i mut Intent) -> Annotation<'i> {
        Annotation { key, text: self.0.get(key).map(|value| value.text().into()), if_invalid, intent }
    }
}

impl Annotation<'_> {
    /// Marks it as one that opts in.
    pub fn opting_in(self) -> Self {
        self.intent.opt_ins.extend(self.text.as_ref().map(|_| self.key));
        self
    }

    /// Marks it as one that does nothing without an opt-in.
    pub fn qualifying(self) -> Self {
        self.intent.qualifiers.extend(self.text.as_ref().map(|_| self.key));
        self
    }

    pub fn text(self) -> Option<String> {
        self.text.map(|text| text.trim().to_owned())
    }

    pub fn value<T>(mut self, expected: &'static str, parse: fn(&str) -> Option<T>) -> Option<T> {
        let text = self.text.take()?;
        parse(text.trim()).or_else(|| self.parse_error(text.trim(), expected))
    }

    pub fn flag(self, parse: fn(&str) -> Option<bool>) -> Option<bool> {
        self.value(BOOLEAN, parse)
    }

    /// The items that `split` makes of it, with white space around slashes left out.
    pub fn items<T>(
        mut self,
        split: fn(&str) -> Vec<&str>,
        expected: &'static str,
        parse: &dyn Fn(&str) -> Option<T>,
    ) -> Vec<T> {
        let Some(text) = self.text.take() else { return Vec::new() };
        let text = text.split('/').map(str::trim).collect::<Vec<&str>>().join("/");
        split(&text).into_iter().filter_map(|item| parse(item).or_else(|| self.parse_error(item, expected))).collect()
    }

    pub fn list<T>(self, expected: &'static str, parse: &dyn Fn(&str) -> Option<T>) -> Vec<T> {
        self.items(|text| list_items(text).collect(), expected, parse)
    }

    pub fn names(self, origin: Origin) -> Vec<SourceId> {
        self.list("a valid name", &|name| SourceId::of(None, origin, name).ok())
    }

    fn parse_error<T>(&mut self, text: &str, expected: &'static str) -> Option<T> {
        self.intent.mark_invalid(
            self.if_invalid,
            Warning::InvalidAnnotation { key: self.key, value: Quoted::new(text), expected },
        );
        None
    }
}

pub fn boolean(text: &str) -> Option<bool> {
    choice(text, &[("true", true), ("false", false)])
}

pub fn choice<T: Copy>(text: &str, choices: &[(&str, T)]) -> Option<T> {
    choices.iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, value)| *value)
}

/// `NAME` or `NAMESPACE/NAME`.
pub fn placed_name(origin: Origin, item: &str) -> Option<SourceId> {
    match item.split_once('/') {
        Some((namespace, name)) => SourceId::of(Some(namespace), origin, name).ok(),
        None => SourceId::of(None, origin, item).ok(),
    }
}
