//! The stamps that are due, given what was read.

mod names;
mod token;

use std::collections::BTreeMap;

pub use names::{COMBINED, ROLL_COUNTER, is_annotation_stamp, is_variable_stamp};
pub use token::token;

use crate::{
    comparison::{Compared, Verdict},
    fingerprint::sha256_hex,
    reading::Reading,
    record::{Seen, StampNames},
    settings::{Settings, Style},
    source::{SourceId, SourceKind},
};

/// Values by name.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Stamps {
    pub annotations: BTreeMap<String, String>,
    pub env: BTreeMap<String, String>,
}

impl Stamps {
    pub fn names(&self) -> StampNames {
        StampNames { annotations: self.annotations.keys().cloned().collect(), env: self.env.keys().cloned().collect() }
    }

    /// Changes the template when the stamps alone would not.
    pub fn count_roll(&mut self) {
        let counter = self.annotations.entry(ROLL_COUNTER.to_owned()).or_default();
        *counter = counter.parse::<u64>().unwrap_or(0).wrapping_add(1).to_string();
    }

    pub fn of_style(&self, style: Style) -> &BTreeMap<String, String> {
        if style == Style::Env { &self.env } else { &self.annotations }
    }

    fn of_style_mut(&mut self, style: Style) -> &mut BTreeMap<String, String> {
        if style == Style::Env { &mut self.env } else { &mut self.annotations }
    }
}

/// Stamps a workload's sources in one style.
pub struct Stamper<'a> {
    pub style: Style,
    names: BTreeMap<&'a SourceId, String>,
    has_digest_key: bool,
}

impl<'a> Stamper<'a> {
    pub fn new(style: Style, sources: &[Compared<'a>], settings: &Settings) -> Self {
        let is_skipped = |compared: &Compared| match compared.verdict {
            Verdict::Unreadable => compared.recorded.seen == Seen::Skipped,
            verdict => verdict == Verdict::Skipped,
        };
        let stamped = sources.iter().filter(|compared| !is_skipped(compared)).map(|compared| compared.source);
        Self { style, names: names::assign(style, stamped), has_digest_key: settings.secret_digest_key.is_some() }
    }

    pub fn name_of(&self, source: &SourceId) -> Option<&String> {
        self.names.get(source)
    }

    /// The names that are restamp's: those on record, and those it writes now, whoever did before.
    pub fn owned(&self, recorded: &StampNames) -> StampNames {
        let mut owned = recorded.clone();
        let names = if self.style == Style::Env { &mut owned.env } else { &mut owned.annotations };
        names.extend(self.names.values().cloned());
        owned
    }

    /// The current stamps. What cannot be told now is taken from `existing`.
    pub fn current(&self, sources: &[Compared], existing: &Stamps, is_rolling: bool) -> Stamps {
        let mut stamps = Stamps::default();
        let keep = |stamps: &mut Stamps, style: Style, name: &str| {
            if let Some(value) = existing.of_style(style).get(name) {
                stamps.of_style_mut(style).entry(name.to_owned()).or_insert_with(|| value.clone());
            }
        };
        keep(&mut stamps, Style::Annotation, ROLL_COUNTER);

        if self.style == Style::Combined {
            let (hash, is_complete) = self.combined(sources);
            if !is_complete && !is_rolling {
                keep(&mut stamps, self.style, COMBINED);
            }
            // Half a hash in a manifest would never equal the cluster's, and show as drift for good.
            let is_premature = sources.iter().any(|compared| compared.reading.is_left_to_the_policy());
            if let Some(hash) = hash.filter(|_| !is_premature) {
                stamps.annotations.entry(COMBINED.to_owned()).or_insert(hash);
            }
            return stamps;
        }
        for compared in sources {
            match (&compared.reading, self.names.get(compared.source)) {
                (Reading::Present(summary), Some(name)) => {
                    let value = summary.token.as_ref().unwrap_or(&summary.fingerprint.digest);
                    stamps.of_style_mut(self.style).insert(name.clone(), value.clone());
                }
                (Reading::Unreadable(_), Some(name)) => {
                    keep(&mut stamps, self.style, name);
                    for (style, name) in names::earlier(compared.source) {
                        keep(&mut stamps, style, &name);
                    }
                }
                _ => {}
            }
        }
        stamps
    }

    /// The hash of all digests, if there is one, and whether none had to be left out.
    fn combined(&self, sources: &[Compared]) -> (Option<String>, bool) {
        let mut lines: Vec<[&str; 4]> = Vec::new();
        let mut is_complete = true;
        for compared in sources {
            let must_be_keyed = self.has_digest_key && compared.source.kind() == SourceKind::Secret;
            let fingerprint = match (&compared.reading, &compared.recorded.seen) {
                (Reading::Present(summary), _) => &summary.fingerprint,
                (Reading::Unreadable(_), Seen::Present(old)) if !(must_be_keyed && old.is_plain_digest()) => old,
                (Reading::Unreadable(_), Seen::Present(_) | Seen::Unread) => {
                    is_complete = false;
                    continue;
                }
                _ => continue,
            };
            lines.push([compared.source.as_str(), ": ", &fingerprint.digest, "\n"]);
        }
        ((!lines.is_empty()).then(|| sha256_hex(lines.into_iter().flatten())), is_complete)
    }
}
