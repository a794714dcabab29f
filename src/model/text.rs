//! Names and users' text, made fit for a warning.

use std::{
    fmt,
    time::{Duration, UNIX_EPOCH},
};

use super::source::SourceId;

const LIST_BYTES: usize = 100;
const QUOTED_CHARACTERS: usize = 64;
const CAUSE_CHARACTERS: usize = 240;

/// The last second that RFC 3339 can spell.
const END_OF_TIME: u64 = 253_402_300_799;

/// As many sources as fit a short line, and a count of the rest.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd)]
pub struct Sources(pub Vec<SourceId>);

impl fmt::Display for Sources {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return formatter.write_str("no sources");
        }
        let mut bytes = 0;
        for (shown, source) in self.0.iter().enumerate() {
            bytes += source.as_str().len();
            match shown {
                0 => write!(formatter, "{source}")?,
                _ if bytes <= LIST_BYTES => write!(formatter, ", {source}")?,
                _ => return write!(formatter, " and {} more", self.0.len() - shown),
            }
        }
        Ok(())
    }
}

/// A user's text, cut short and escaped: a warning is an HTTP header, and ends up on a terminal.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
#[error("{0:?}")]
pub struct Quoted(String);

impl Quoted {
    pub fn new(text: &str) -> Self {
        Self(cut(text, QUOTED_CHARACTERS))
    }
}

/// An error's text, which may quote a user's, as one short line.
#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
#[error("{0}")]
pub struct Cause(String);

impl Cause {
    pub fn new(error: &dyn fmt::Display) -> Self {
        Self(cut(&error.to_string(), CAUSE_CHARACTERS).replace(char::is_control, " "))
    }
}

/// Unix seconds, as Kubernetes spells a time.
pub fn timestamp(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_secs(END_OF_TIME.min(seconds))).to_string()
}

fn cut(text: &str, characters: usize) -> String {
    let mut rest = text.chars();
    let mut kept: String = rest.by_ref().take(characters).collect();
    kept.extend(rest.next().map(|_| '…'));
    kept
}
