//! The stamps that are due, given what was read.

use std::collections::BTreeMap;

use super::{Compared, Diff, Facts};
use crate::{
    model::{
        fingerprint::{Fingerprint, sha256_hex},
        invalid_config::InvalidConfig,
        limits::ANNOTATION_BYTES,
        record::Seen,
        settings::{SecretDigest, Style},
        source::{SourceId, SourceKind},
        stamps::{
            StampNames, Stamps,
            names::{self, COMBINED, ROLL_COUNTER},
        },
    },
    read::{Observed, Snapshot},
};

/// What a variable takes in JSON beside its name and value, with some to spare for escapes.
const VARIABLE_BYTES: usize = 32;

pub struct Stamper<'a> {
    facts: &'a Facts<'a>,
    style: Style,

    /// The names that are restamp's: those on record, and those it writes now, whoever did before.
    pub owned: StampNames,
}

impl<'a> Stamper<'a> {
    /// Names each source's stamp, and honours whoever wrote under that name before.
    pub fn new(facts: &'a Facts, sources: &mut [Compared<'a>]) -> Self {
        let style = facts.intent.style(facts.settings);
        let stamped = sources.iter().filter(|compared| !compared.is_ignored());
        let names = names::assign(style, &Vec::from_iter(stamped.map(|compared| compared.source)));
        let recorded = facts.submission.earlier_stamps();
        let mut owned = recorded.clone();
        owned.of_style_mut(style).extend(names.iter().cloned());
        for (compared, name) in sources.iter_mut().filter(|compared| !compared.is_ignored()).zip(names) {
            compared.stamp = Some(name);
        }
        let stamper = Self { facts, style, owned };
        stamper.honour_earlier_stamper(sources, &recorded);

        stamper
    }

    /// The current stamps, and whether they had to be of a smaller style. What cannot be told now is
    /// taken from `existing`.
    pub fn due(&self, sources: &[Compared], existing: &Stamps, is_rolling: bool) -> (Stamps, bool) {
        let each = (self.style != Style::Combined).then(|| self.one_for_each(sources, existing));
        match each {
            Some(stamps) if self.fit(&stamps) => (stamps, false),
            too_large => (self.combined(sources, existing, is_rolling), too_large.is_some()),
        }
    }

    /// Whether `existing` differs from `due` only by a plain digest or a readable token of the same content.
    pub fn differ_only_in_secrecy(&self, sources: &[Compared], due: &Stamps, existing: &Stamps) -> bool {
        let mut as_before = due.clone();
        let mut plain_parts = Vec::new();
        for compared in sources {
            let snapshot = compared.snapshot();
            let plain = snapshot.map(Snapshot::plain_or_own).or(compared.fingerprint());
            plain_parts.extend(plain.map(|plain| (compared.source, plain)));
            let token = snapshot.and_then(|snapshot| snapshot.readable_token.as_deref());
            if let Some((name, value)) = compared.stamp.as_ref().zip(token.or(plain.map(Fingerprint::digest)))
                && existing.of_style(self.style).get(name).is_some_and(|stamp| stamp == value)
            {
                as_before.of_style_mut(self.style).insert(name.clone(), value.to_owned());
            }
        }
        if let Some((hash, stamp)) = as_before.annotations.get_mut(COMBINED).zip(existing.annotations.get(COMBINED)) {
            let cannot_tell = sources.iter().any(|compared| compared.diff == Diff::Unread);
            if cannot_tell || *stamp == combined_hash(plain_parts) {
                hash.clone_from(stamp);
            }
        }
        as_before == *existing
    }

    /// A chart or controller that wrote a stamp before restamp took it over may, in this very request,
    /// be changing it. With no fingerprint to go by, putting the stamp back would swallow that rollout.
    fn honour_earlier_stamper(&self, sources: &mut [Compared], recorded: &StampNames) {
        let templates = &self.facts.templates;
        let mut new_sources = sources.iter_mut().filter(|compared| compared.diff == Diff::New).peekable();
        let (Some(stored), Some(_)) = (&templates.stored, new_sources.peek()) else { return };
        let (before, after) = (stored.stamps(&self.owned), templates.requested.stamps(&self.owned));
        for compared in new_sources {
            let Some(name) = compared.stamp.as_ref().filter(|name| !recorded.contains(name)) else { continue };
            let values = before.of_style(self.style).get(name).zip(after.of_style(self.style).get(name));
            if values.is_some_and(|(before, after)| before != after) {
                compared.diff = Diff::Changed;
            }
        }
    }

    fn one_for_each(&self, sources: &[Compared], existing: &Stamps) -> Stamps {
        let mut stamps = with_counter_of(existing);
        for compared in sources {
            let Some(name) = &compared.stamp else { continue };
            if let Some(fingerprint) = compared.fingerprint() {
                let token = compared.snapshot().and_then(|snapshot| snapshot.token.as_deref());
                stamps.of_style_mut(self.style).insert(name.clone(), token.unwrap_or(fingerprint.digest()).to_owned());
            } else if compared.diff == Diff::Unread {
                keep(&mut stamps, existing, self.style, name);
                names::earlier(compared.source).for_each(|(style, name)| keep(&mut stamps, existing, style, &name));
            }
        }
        stamps
    }

    fn combined(&self, sources: &[Compared], existing: &Stamps, is_rolling: bool) -> Stamps {
        let Facts { settings, tracking, .. } = self.facts;
        let mut parts = Vec::new();
        let mut is_complete = true;
        for compared in sources {
            let must_hide = tracking.invalid == InvalidConfig::Settings
                || (settings.secret_digest == SecretDigest::Keyed && compared.source.kind() == SourceKind::Secret);
            let fingerprint = match (compared.fingerprint(), compared.diff, &compared.recorded.seen) {
                (Some(now), _, _) => now,
                (_, Diff::Unread, Seen::Present(old)) if !(must_hide && old.is_plain_digest()) => old,
                (_, Diff::Unread, Seen::Present(_) | Seen::Unread) => {
                    is_complete = false;
                    continue;
                }
                _ => continue,
            };
            parts.push((compared.source, fingerprint));
        }
        let mut stamps = with_counter_of(existing);
        if !is_complete && !is_rolling {
            keep(&mut stamps, existing, Style::Combined, COMBINED);
        }
        // Half a hash in a manifest would never equal the cluster's, and show as drift for good.
        let is_premature = |compared: &Compared| matches!(compared.observed, Observed::Unreadable(error) if error.is_left_to_the_policy());
        if !parts.is_empty() && !sources.iter().any(is_premature) {
            stamps.annotations.entry(COMBINED.to_owned()).or_insert_with(|| combined_hash(parts));
        }
        stamps
    }

    /// Whether the API server will still take the workload with these stamps.
    fn fit(&self, stamps: &Stamps) -> bool {
        let Facts { submission, templates, .. } = self.facts;
        let bytes = |stamps: &BTreeMap<String, String>| {
            stamps.iter().map(|(name, value)| name.len() + value.len()).sum::<usize>()
        };
        let in_object = |stamps: &Stamps| {
            let variables = bytes(&stamps.env) + stamps.env.len() * VARIABLE_BYTES;
            bytes(&stamps.annotations) + variables.saturating_mul(templates.requested.container_count())
        };
        let growth = in_object(stamps).saturating_sub(in_object(&templates.requested.stamps(&self.owned)));
        templates.requested.annotation_bytes(&self.owned) + bytes(&stamps.annotations) <= ANNOTATION_BYTES
            && submission.can_grow_by(growth)
    }
}

/// The value of `updatedHash`.
pub fn combined_hash<'a>(parts: impl IntoIterator<Item = (&'a SourceId, &'a Fingerprint)>) -> String {
    sha256_hex(parts.into_iter().flat_map(|(source, fingerprint)| [source.as_str(), ": ", fingerprint.digest(), "\n"]))
}

fn with_counter_of(existing: &Stamps) -> Stamps {
    let mut stamps = Stamps::default();
    keep(&mut stamps, existing, Style::Annotation, ROLL_COUNTER);
    stamps
}

fn keep(stamps: &mut Stamps, existing: &Stamps, style: Style, name: &str) {
    if let Some(value) = existing.of_style(style).get(name) {
        stamps.of_style_mut(style).entry(name.to_owned()).or_insert_with(|| value.clone());
    }
}
