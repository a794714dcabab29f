//! Manifests, read as kubectl reads them and written so that it reads them back the same.
//!
//! `reader` opens files, `stream` cuts them into documents, `yaml` turns those into JSON text, and
//! `list` finds the objects in it. A tree of values is tens of times the size of its text, so the
//! objects stay [`Packed`], and only the one in hand is a [`Manifest`].

mod emit;
mod events;
mod json;
mod list;
mod reader;
mod scalar;
mod stream;
mod yaml;

use std::{fmt, sync::Arc};

pub use emit::{to_yaml, write_yaml};
pub use reader::Reader;
use restamp_policy::workload::BUILT_IN;
use serde_json::Value;

/// The longest name that Kubernetes allows.
const NAME_CHARACTERS: usize = 253;

/// Where a document starts.
#[derive(Clone, Debug)]
pub struct Origin {
    file: Arc<str>,
    line: u64,
}

impl fmt::Display for Origin {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}:{}", self.file, self.line)
    }
}

/// One Kubernetes object.
#[derive(Clone, Debug)]
pub struct Manifest {
    /// Where it was read.
    pub origin: Origin,
    /// The object.
    pub object: Value,
}

impl Manifest {
    /// The API group, which is empty for the core group.
    pub fn group(&self) -> &str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    /// The object's kind.
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    /// The object's name, which is empty if it has none.
    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    /// The object's namespace, or else `default`.
    pub fn namespace_or<'a>(&'a self, default: &'a str) -> &'a str {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty()).unwrap_or(default)
    }

    /// Where its pod template is, if the policy knows its kind under these settings.
    pub fn template_pointer<'a>(&self, settings: &'a Value) -> Option<&'a str> {
        let custom = settings["workloads"].as_array().into_iter().flatten().filter_map(|row| {
            Some((row["group"].as_str().unwrap_or_default(), row["kind"].as_str()?, row["templatePath"].as_str()?))
        });
        let built_in = BUILT_IN.map(|(group, kind, pointer, ..)| (group, kind, pointer));
        custom.chain(built_in).find(|row| (row.0, row.1) == (self.group(), self.kind())).map(|row| row.2)
    }

    pub(crate) fn pack(self) -> Packed {
        Packed { origin: self.origin, json: self.object.to_string().into() }
    }

    pub(crate) fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }
}

impl fmt::Display for Manifest {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [kind, name] = [self.kind(), self.name()].map(|text| String::from_iter(text.chars().take(NAME_CHARACTERS)));
        write!(formatter, "{}: {} {name:?}", self.origin, kind.escape_debug())
    }
}

/// A [`Manifest`] as compact JSON.
#[derive(Clone, Debug)]
pub struct Packed {
    origin: Origin,
    json: Box<str>,
}

impl Packed {
    /// The manifest that it holds.
    pub fn unpack(&self) -> Manifest {
        let object = serde_json::from_str(&self.json).expect("an object within the limit of depth, as it was written");
        Manifest { origin: self.origin.clone(), object }
    }

    pub(crate) fn bytes(&self) -> usize {
        self.json.len()
    }
}

/// An error in a file. Its cause never quotes the file, which may hold a Secret.
#[derive(Debug)]
struct Malformed {
    line: u64,
    cause: String,
}

impl Malformed {
    fn at(line: u64, cause: impl Into<String>) -> Self {
        Self { line, cause: cause.into() }
    }
}

/// Takes a document as JSON text, with the line that it starts on.
type Sink<'a> = dyn FnMut(u64, &str) -> Result<(), Malformed> + 'a;

fn line_breaks(text: &str) -> u64 {
    text.matches('\n').count() as u64
}
