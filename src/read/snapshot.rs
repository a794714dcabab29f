//! One look at a ConfigMap or Secret, and the little that is kept of it.

use super::Sighting;
use crate::{
    host::Reader,
    model::{
        content::{Content, Writes},
        fault::Failure,
        fingerprint::{DigestKey, Fingerprint, Method},
        keys::{KeyFilter, Selection},
        record::{Entry, Seen},
        settings::{Basis, DigestKeyRef, EnvToken, Settings, Style},
        source::{Origin, SourceId, SourceKind},
        stamps::token::token,
        text::Quoted,
        warning::Warning,
    },
    track::{Marks, Reason, Tracked, Tracking},
    workload::Lack,
};

pub struct Snapshot {
    pub fingerprint: Fingerprint,
    /// The fingerprint made the record's way, where that is another way.
    pub remade: Option<Fingerprint>,
    /// That of all its keys, where fewer count and it has changed: one change has one name for all.
    pub whole: Option<Fingerprint>,
    /// The value for an `env` stamp, where it is not the digest.
    pub token: Option<String>,
    /// Known only where pods wait for the source.
    pub writes: Writes,
    pub is_immutable: bool,
    /// Whether one of its own annotations cannot be understood.
    pub is_garbled: bool,
}

pub struct Glance {
    pub sighting: Sighting,
    pub lack: Option<Lack>,
    pub warnings: Vec<Warning>,
}

pub struct Snapshotter<'a> {
    settings: &'a Settings,
    style: Style,
    key: Option<Result<DigestKey, Failure>>,
}

impl<'a> Snapshotter<'a> {
    /// Reads the digest key, if there is a reader and a source needs one.
    pub fn new(tracking: &Tracking, settings: &'a Settings, style: Style, reader: Option<&mut Reader>) -> Self {
        let is_hashed_secret = |(source, tracked): (&SourceId, &Tracked)| {
            tracked.reason.is_read() && source.origin() == Origin::Secret && !is_by_version(source, settings)
        };
        let key_ref = settings.secret_digest_key.as_ref().filter(|_| tracking.sources.iter().any(is_hashed_secret));
        Self { settings, style, key: key_ref.zip(reader).map(|(key_ref, reader)| digest_key(key_ref, reader)) }
    }

    pub fn look(
        &self,
        source: &SourceId,
        tracked: &Tracked,
        entry: Option<&Entry>,
        reader: &mut Reader,
    ) -> Result<Glance, Failure> {
        let method = self.method(source, reader.namespace)?;
        let Some(json) = reader.get(source)? else {
            // The annotation that kept it out went with it, and it is still none of our business.
            let stays_out = entry.is_some_and(|entry| entry.seen == Seen::Skipped) && tracked.reason != Reason::Matched;
            let sighting = if stays_out { Sighting::Skipped } else { Sighting::Missing };
            return Ok(Glance { sighting, lack: tracked.usage.lack(None), warnings: Vec::new() });
        };
        let content = Content::parse(&json, source.kind())?;
        let lack = tracked.usage.lack(Some(&content));
        let Marks { stays_out, ignored_keys, garbled } =
            Marks::of(source, tracked.reason, &content.metadata, self.settings);
        if stays_out {
            return Ok(Glance { sighting: Sighting::Skipped, lack, warnings: garbled });
        }

        let (selection, filter) = (tracked.selection(), KeyFilter { only: tracked.only.clone(), except: ignored_keys });
        let fingerprint = method.fingerprint(&content, selection, &filter).ok_or(Failure::NotStored)?;
        let recorded = entry.and_then(|entry| entry.seen.fingerprint());
        let agreement = recorded.and_then(|old| old.agrees_with(&fingerprint));
        let is_part = *selection != Selection::Whole || !filter.only.is_empty();
        let may_wait = entry.is_some_and(|entry| entry.waiting || agreement != Some(true));
        let whole = || {
            method.fingerprint(
                &content,
                &Selection::Whole,
                &KeyFilter { except: filter.except.clone(), ..KeyFilter::default() },
            )
        };
        let has_token =
            self.style == Style::Env && source.kind() == SourceKind::ConfigMap && matches!(method, Method::Content);
        let readable = self.settings.env_token == EnvToken::Readable && source.namespace().is_none();
        let is_awaited = lack.is_some() || entry.is_some_and(|entry| entry.awaited.is_some());
        let snapshot = Snapshot {
            fingerprint,
            remade: recorded
                .filter(|_| agreement.is_none())
                .and_then(|old| old.remade(&content, method, &tracked.usage.selection)),
            whole: (is_part && may_wait).then(whole).flatten(),
            token: has_token.then(|| token(&content, selection, &filter, readable)),
            writes: if is_awaited { content.metadata.writes() } else { Writes::default() },
            is_immutable: content.is_immutable,
            is_garbled: !garbled.is_empty(),
        };
        let unseen = filter.only.iter().find(|key| !selection.includes(key) || !content.has(key));
        let mut warnings = garbled;
        warnings.extend(unseen.map(|key| Warning::UnseenKey(source.clone(), Quoted::new(key))));
        Ok(Glance { sighting: Sighting::Present(Box::new(snapshot)), lack, warnings })
    }

    fn method<'m>(&'m self, source: &'m SourceId, namespace: &'m str) -> Result<Method<'m>, Failure> {
        Ok(match &self.key {
            _ if is_by_version(source, self.settings) => Method::ResourceVersion,
            Some(key) if source.kind() == SourceKind::Secret => {
                Method::Keyed { key: key.as_ref().map_err(Failure::clone)?, namespace, name: source.name() }
            }
            _ => Method::Content,
        })
    }
}

/// A digest of another namespace's Secret would let a tenant test guesses at it.
fn is_by_version(source: &SourceId, settings: &Settings) -> bool {
    settings.fingerprint == Basis::ResourceVersion
        || (source.kind() == SourceKind::Secret && source.namespace().is_some())
}

fn digest_key(key_ref: &DigestKeyRef, reader: &mut Reader) -> Result<DigestKey, Failure> {
    let no_key = || Failure::NoDigestKey(key_ref.secret.clone());
    let json = reader.get_and_keep(&key_ref.secret).map_err(Failure::UnreadableDigestKey)?.ok_or_else(no_key)?;
    let content = Content::parse(&json, SourceKind::Secret).map_err(Failure::UnreadableDigestKey)?;
    content.entries.get(key_ref.key.as_str()).and_then(|datum| DigestKey::new(&datum.bytes)).ok_or_else(no_key)
}
