//! One look at a ConfigMap or Secret, and the little that is kept of it.

use std::borrow::Cow;

use super::{
    PodReport,
    methods::{Keys, needs_shared_key, shared_key},
    rekey::Rekeying,
};
use crate::{
    host::Reader,
    model::{
        content::Writes,
        errors::ReadError,
        fingerprint::{DigestKey, Fingerprint, Method},
        keys::{KeyFilter, NO_FILTER, Selection},
        record::{Record, Seen},
        settings::{EnvToken, Refresh, Settings, Style},
        source::{SourceId, SourceKind},
        stamps::token::token,
        text::Quoted,
        warning::Warning,
    },
    track::{SourceOptions, TrackReason, Tracked, Tracking},
    workload::MissingInput,
};

/// What was found of one source.
pub enum Observed {
    Present(Box<Snapshot>),
    /// What the pods that use a SecretProviderClass report of it.
    Reported(Vec<PodReport>),
    Missing,
    /// It does not count, for now.
    Skipped,
    Unreadable(ReadError),
    /// It was not looked at, since it is unclear whether it counts.
    Frozen,
}

#[derive(Clone)]
pub struct Snapshot {
    pub fingerprint: Fingerprint,
    /// The fingerprint made the record's way, where that is another way.
    pub remade: Option<Fingerprint>,
    /// That of all its keys, where fewer count and it has changed: one change has one name for all.
    pub whole: Option<Fingerprint>,
    /// The value for an `env` stamp, where it is not the digest.
    pub token: Option<String>,
    /// What `secretDigest: plain` and `envToken: readable` would give, where a stamp or a summary may still be of that.
    pub plain: Option<Fingerprint>,
    pub readable_token: Option<String>,
    /// Known only where pods wait for the source.
    pub writes: Writes,
    pub resource_version: Option<u64>,
    /// The version that a pin would name. Known only of a source that is pinned or is to be, and is stored.
    pub version: Option<String>,
    /// Whether it was to have one, but is a service account's token.
    pub is_token: bool,
    pub is_immutable: bool,
    /// Whether one of its own annotations cannot be understood.
    pub has_parse_errors: bool,
    /// Whether `restamp/ignore-keys` leaves out all keys that would count otherwise.
    pub ignores_every_key: bool,
    /// A key that the pods mount by `subPath`, and that it does not have.
    pub missing_file: Option<String>,
}

impl Snapshot {
    pub fn plain_or_own(&self) -> &Fingerprint {
        self.plain.as_ref().unwrap_or(&self.fingerprint)
    }

    /// Of a source of which nothing else is known.
    pub fn of(fingerprint: Fingerprint) -> Self {
        Self {
            fingerprint,
            remade: None,
            whole: None,
            token: None,
            plain: None,
            readable_token: None,
            writes: Writes::default(),
            resource_version: None,
            version: None,
            is_token: false,
            is_immutable: false,
            has_parse_errors: false,
            ignores_every_key: false,
            missing_file: None,
        }
    }
}

pub struct Lookup {
    pub observed: Observed,
    pub missing_input: Option<MissingInput>,
    pub warnings: Vec<Warning>,
}

pub struct Snapshotter<'a> {
    settings: &'a Settings,
    style: Style,
    tracking: &'a Tracking,
    key: Option<Result<DigestKey, ReadError>>,
}

impl<'a> Snapshotter<'a> {
    /// Reads the digest key, if there is a reader and a source needs one.
    pub fn new(
        tracking: &'a Tracking,
        record: &Record,
        settings: &'a Settings,
        style: Style,
        reader: Option<&mut Reader>,
    ) -> Self {
        let mut read = tracking.sources.iter().filter(|(_, tracked)| tracked.reason.is_read());
        let is_needed = read.any(|(source, _)| needs_shared_key(source, record, settings));
        let key_ref = settings.secret_digest_key.as_ref().filter(|_| is_needed);
        let key = key_ref.zip(reader).map(|(key_ref, reader)| shared_key(key_ref, reader));
        Self { settings, style, tracking, key }
    }

    /// Also takes the source's plain digests out of `record`, if its fingerprint is keyed.
    pub fn look_up(
        &self,
        source: &SourceId,
        tracked: &Tracked,
        record: &mut Cow<Record>,
        reader: &mut Reader,
    ) -> Result<Lookup, ReadError> {
        let key = self.key.as_ref().filter(|_| needs_shared_key(source, record, self.settings));
        let key = key.map(Result::as_ref).transpose().map_err(ReadError::clone)?;
        let Some(content) = reader.get(source)? else {
            // The annotation that kept it out went with it, and it is still none of our business.
            let is_ignored = record.entry(source).is_some_and(|entry| entry.seen == Seen::Skipped)
                && tracked.reason != TrackReason::Matched;
            let observed = if is_ignored { Observed::Skipped } else { Observed::Missing };
            return Ok(Lookup { observed, missing_input: tracked.usage.missing_input(None), warnings: Vec::new() });
        };
        let missing_input = tracked.usage.missing_input(Some(&content));
        let SourceOptions { is_ignored, ignored_keys, parse_errors } =
            SourceOptions::of(source, tracked.reason, &content.metadata, self.settings);
        if is_ignored {
            return Ok(Lookup { observed: Observed::Skipped, missing_input, warnings: parse_errors });
        }

        let (selection, filter) = (tracked.selection(), KeyFilter { only: tracked.only.clone(), except: ignored_keys });
        let keys = Keys::of(source, &content, key, reader.namespace);
        let method = keys.method(source, self.settings)?;
        if let Method::Keyed(key) = method
            && let Some(rekeyed) =
                (Rekeying { source, tracked, filter: &filter, content: &content, key }).apply_to(record)
        {
            *record = Cow::Owned(rekeyed);
        }
        let entry = record.entry(source);
        let fingerprint = method.fingerprint(&content, selection, &filter).ok_or(ReadError::NotStored)?;
        let recorded = entry.and_then(|entry| entry.seen.fingerprint());
        let agreement = recorded.and_then(|old| old.agrees_with(&fingerprint));
        let is_part = *selection != Selection::Whole || !filter.only.is_empty();
        let is_in_a_change = entry.is_some_and(|entry| entry.waiting || agreement != Some(true))
            || record.versions_of(source).is_some_and(|it| it.pinned || it.rejected.is_some());
        let whole = || method.fingerprint(&content, &Selection::Whole, &filter.without_only());
        let has_token =
            self.style == Style::Env && source.kind() == SourceKind::ConfigMap && matches!(method, Method::Content);
        let readable = self.settings.env_token == EnvToken::Readable && source.namespace().is_none();
        let refreshes = self.settings.refresh_stamps == Refresh::Always;
        let may_be_plain = matches!(method, Method::Keyed(_)) && (refreshes || record.summary.is_some());
        let is_awaited = missing_input.is_some() || entry.is_some_and(|entry| entry.awaited.is_some());
        let missing_file = tracked.usage.missing_file(&content).cloned();
        // A fingerprint has no names of keys. Only if none is left is it sure that the pods had more, and
        // did not always run without this file.
        let is_emptied = agreement == Some(false)
            && !fingerprint.is_by_version()
            && content.selected(selection, &NO_FILTER).next().is_none();
        let lost_file = missing_file.clone().filter(|_| is_emptied).map(MissingInput::mounted_file);
        let missing_input = missing_input.or(lost_file);
        let has_version = self.tracking.pins.concerns(source) && content.metadata.resource_version().is_some();
        let version = has_version.then(|| content.version(source));
        let snapshot = Snapshot {
            is_token: version == Some(None),
            version: version.flatten(),
            missing_file,
            ignores_every_key: !fingerprint.is_by_version() && content.has_only_ignored(selection, &filter),
            fingerprint,
            remade: recorded
                .filter(|_| agreement.is_none())
                .and_then(|old| old.remade(&content, keys.method_of(old)?, &tracked.usage.selection)),
            whole: (is_part && is_in_a_change).then(whole).flatten(),
            token: has_token.then(|| token(&content, selection, &filter, readable)),
            plain: may_be_plain.then(|| Method::Content.fingerprint(&content, selection, &filter)).flatten(),
            readable_token: (has_token && refreshes).then(|| token(&content, selection, &filter, true)),
            writes: if is_awaited { content.metadata.writes() } else { Writes::default() },
            resource_version: content.metadata.resource_version().and_then(|version| version.parse().ok()),
            is_immutable: content.is_immutable,
            has_parse_errors: !parse_errors.is_empty(),
        };
        let unseen = filter.only.iter().find(|key| !selection.includes(key) || !content.has(key));
        let mut warnings = parse_errors;
        warnings.extend(unseen.map(|key| Warning::UnseenKey(source.clone(), Quoted::new(key))));
        Ok(Lookup { observed: Observed::Present(Box::new(snapshot)), missing_input, warnings })
    }
}
