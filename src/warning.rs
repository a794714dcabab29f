//! Everything that restamp says to a user. `docs/troubleshooting.md` explains each line.

use std::{collections::BTreeSet, fmt};

use crate::{
    LookupError,
    reading::Failure,
    source::{SourceId, SourceKind},
    template::Misshapen,
    tracking::{MAX_PATTERNS, MAX_SOURCES},
};

/// The API server cuts a response's warnings once they add up to 4 KiB.
const MAX_WARNINGS: usize = 12;
const LIST_BYTES: usize = 100;
const QUOTED_CHARACTERS: usize = 64;
const CAUSE_CHARACTERS: usize = 240;

/// In the order in which they are shown, so that the weightier ones outlast the limit.
#[derive(Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum Warning {
    #[error("rolling: {0} changed")]
    Rolling(Sources),
    #[error("rolling: the stamps are out of date, and refreshStamps is always")]
    Refreshing,
    #[error("waiting: {0} changed, but {1}")]
    Waiting(Sources, Obstacle),
    #[error("settings in {0} are unusable, which counts as a hold: {1}")]
    UnusableSettings(SourceId, Cause),
    #[error("required and missing: {0}; create it, or mark its use optional")]
    MissingSources(Sources),
    #[error("required and missing: key {1} of {0}; add it, or mark its use optional")]
    MissingKey(SourceId, Quoted),
    #[error("cannot read {0}: {1}")]
    Unreadable(Sources, Failure),
    #[error("cannot list {kind}s to match patterns: {1}", kind = .0.word())]
    Unlistable(SourceKind, LookupError),
    #[error("no source was read: the limit is {MAX_SOURCES} a workload; leave some out with restamp/except")]
    OverLimit,
    #[error("not stamped: {0}")]
    Misshapen(Misshapen),
    #[error("not stamped: the annotations leave no room for restamp/record within Kubernetes' 256 KiB")]
    NoRoomForRecord,
    #[error("not stamped: this Rollout has a workloadRef; annotate the Deployment instead")]
    WorkloadRef,
    #[error("not stamped: the request cannot be understood: {0}")]
    BadRequest(Cause),
    #[error("pods will not restart by themselves: the workload is paused")]
    Paused,
    #[error("pods will not restart by themselves: the update strategy is OnDelete")]
    OnDelete,
    #[error("pods will not restart by themselves: there is no ConfigChange trigger")]
    NoConfigChangeTrigger,
    #[error("recorded without a restart: now tracking {0}")]
    NewlyTracked(Sources),
    #[error("recorded without a restart: the fingerprint of {0} is now made another way")]
    Refingerprinted(Sources),
    #[error("recorded without a restart: the stored restamp/record could not be understood")]
    RecordReplaced,
    #[error("no longer tracked; its stamps go with the next edit of the pod template")]
    OptedOut,
    #[error("no longer tracked; its stamps stay while refreshStamps is onChange")]
    OptedOutKeepingStamps,
    #[error("no longer tracked; its stamps are removed")]
    Released,
    #[error("{key}: ignoring {value}; expected {expected}")]
    Garbled { key: String, value: Quoted, expected: &'static str },
    #[error("{1} on {0}: ignoring its value; expected \"true\" or \"false\"")]
    GarbledOnSource(SourceId, &'static str),
    #[error("ignoring {0}; a workload takes restamp/track, also, except, hold and stamp")]
    UnknownAnnotation(Quoted),
    #[error("ignoring {0}; restamp has no equivalent")]
    NotActedOn(Quoted),
    #[error("ignoring restamp/hold on the pod template; put it on the workload")]
    HoldOnTemplate,
    #[error("ignoring {0}; its namespace is not in the sharedNamespaces setting")]
    NotShared(SourceId),
    #[error("ignoring {kind} {1}; it is not a valid Kubernetes name", kind = .0.word())]
    InvalidName(SourceKind, Quoted),
    #[error("ignoring {kind} {1}; it is neither a valid name nor a usable regular expression", kind = .0.word())]
    BrokenPattern(SourceKind, Quoted),
    #[error("ignoring some name patterns; the limit is {MAX_PATTERNS} a workload")]
    TooManyPatterns,
}

/// Why a change waits.
#[derive(Clone, Copy, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum Obstacle {
    #[error("restamp/hold is on")]
    HoldAnnotation,
    #[error("the hold setting is on")]
    HoldSetting,
    #[error("the live settings are unusable")]
    UnusableSettings,
    #[error("a required source or key is missing")]
    MissingSource,
}

#[derive(Default)]
pub struct Warnings(BTreeSet<Warning>);

impl Warnings {
    pub fn add(&mut self, warning: Warning) {
        self.0.insert(warning);
    }

    pub fn into_lines(self) -> Vec<String> {
        let mut lines: Vec<String> =
            self.0.iter().take(MAX_WARNINGS).map(|warning| format!("restamp: {warning}")).collect();
        if self.0.len() > MAX_WARNINGS {
            lines.push(format!("restamp: and {} more warnings", self.0.len() - MAX_WARNINGS));
        }
        lines
    }
}

/// As many sources as fit a short line, and a count of the rest.
#[derive(Debug, Eq, Ord, PartialEq, PartialOrd)]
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
#[derive(Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
#[error("{0:?}")]
pub struct Quoted(String);

impl Quoted {
    pub fn new(text: &str) -> Self {
        Self(cut(text, QUOTED_CHARACTERS))
    }
}

/// An error's text, which may quote a user's, as one short line.
#[derive(Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
#[error("{0}")]
pub struct Cause(String);

impl Cause {
    pub fn new(error: &dyn fmt::Display) -> Self {
        Self(cut(&error.to_string(), CAUSE_CHARACTERS).replace(char::is_control, " "))
    }
}

fn cut(text: &str, characters: usize) -> String {
    let mut rest = text.chars();
    let mut kept: String = rest.by_ref().take(characters).collect();
    kept.extend(rest.next().map(|_| '…'));
    kept
}
