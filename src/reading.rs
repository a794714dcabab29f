//! Reading sources: one at a time, in the order of their names, keeping only a summary of each.

use crate::{
    Cluster, LookupError,
    content::Content,
    fingerprint::{DigestKey, MIN_KEY_BYTES, Method},
    intent::SourceMarks,
    record::{Fingerprint, Record, Seen},
    settings::{Basis, DigestKeyRef, EnvToken, Settings, Style},
    source::{SourceId, SourceKind},
    stamps::token,
    tracking::{MAX_SOURCES, Reason, Tracking, Want},
    warning::Warnings,
};

type Answer = Result<Option<Vec<u8>>, LookupError>;

/// The cluster, as seen from a workload's namespace.
pub struct Reader<'a> {
    cluster: &'a mut dyn Cluster,
    pub namespace: &'a str,
    kept: Vec<(SourceId, Answer)>,
}

impl<'a> Reader<'a> {
    pub fn new(cluster: &'a mut dyn Cluster, namespace: &'a str) -> Self {
        Self { cluster, namespace, kept: Vec::new() }
    }

    /// Reads an object that the settings name. The workload may track it too, and shares this read.
    pub fn get_and_keep(&mut self, object: &SourceId) -> Answer {
        let answer = self.get(object);
        self.kept.push((object.clone().seen_from(self.namespace), answer.clone()));
        answer
    }

    /// The objects that were read on the settings' behalf.
    pub fn kept(&self) -> impl Iterator<Item = &SourceId> {
        self.kept.iter().map(|(object, _)| object)
    }

    pub fn list(&mut self, kind: SourceKind) -> Result<Vec<SourceId>, LookupError> {
        let names = self.cluster.list_names(kind, self.namespace)?;
        Ok(names.iter().filter_map(|name| SourceId::new(None, kind, name).ok()).collect())
    }

    fn get(&mut self, source: &SourceId) -> Answer {
        match self.kept.iter().find(|(object, _)| object == source) {
            Some((_, answer)) => answer.clone(),
            None => self.cluster.get(source.kind(), source.namespace().unwrap_or(self.namespace), source.name()),
        }
    }
}

pub enum Reading {
    Present(Box<Summary>),
    Missing,
    Skipped,
    Unreadable(Failure),
}

pub struct Summary {
    pub fingerprint: Fingerprint,
    /// The fingerprint made the record's way, where that is another way.
    pub remade: Option<Fingerprint>,
    /// The value for an `env` stamp, where it is not the digest.
    pub token: Option<String>,
    pub missing_key: Option<String>,
}

#[derive(Clone, Debug, Eq, Ord, PartialEq, PartialOrd, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Lookup(#[from] LookupError),
    #[error("secretDigestKey needs a key of at least {MIN_KEY_BYTES} bytes in {0}")]
    NoDigestKey(SourceId),
    #[error("secretDigestKey cannot be read: {0}")]
    UnreadableDigestKey(LookupError),
    #[error("the workload has more than {MAX_SOURCES} sources")]
    OverLimit,
    #[error("no resourceVersion before it is stored, so left to the policy")]
    NotStored,
}

impl Reading {
    /// Whether this is a run on manifests, and only a cluster can tell. That is no fault.
    pub fn is_left_to_the_policy(&self) -> bool {
        use {Failure::*, LookupError::NotAtHand};
        matches!(self, Self::Unreadable(Lookup(NotAtHand) | UnreadableDigestKey(NotAtHand) | NotStored))
    }
}

/// A reading for each wanted source, in their order.
pub fn read_all(
    tracking: &Tracking,
    record: &Record,
    settings: &Settings,
    style: Style,
    reader: &mut Reader,
    warnings: &mut Warnings,
) -> Vec<Reading> {
    let needs_key =
        |(source, want): (&SourceId, &Want)| want.reason != Reason::Excepted && is_keyable(source, settings);
    let key_ref =
        settings.secret_digest_key.as_ref().filter(|_| !tracking.over_limit && tracking.wants.iter().any(needs_key));
    let key = key_ref.map(|key_ref| digest_key(key_ref, reader));
    let summariser = Summariser { settings, style, key };
    let read = |(source, want): (&SourceId, &Want)| match want.reason {
        Reason::Excepted => Reading::Skipped,
        _ if tracking.over_limit => Reading::Unreadable(Failure::OverLimit),
        _ => {
            let seen = record.sources.get(source).map(|entry| &entry.seen);
            summariser.read(source, want, seen, reader, warnings).unwrap_or_else(Reading::Unreadable)
        }
    };
    tracking.wants.iter().map(read).collect()
}

/// Whether the source is a Secret whose content is hashed.
fn is_keyable(source: &SourceId, settings: &Settings) -> bool {
    source.kind() == SourceKind::Secret && !is_by_version(source, settings)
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
    content.entries.get(key_ref.key.as_str()).and_then(|entry| DigestKey::new(&entry.bytes)).ok_or_else(no_key)
}

struct Summariser<'a> {
    settings: &'a Settings,
    style: Style,
    key: Option<Result<DigestKey, Failure>>,
}

impl Summariser<'_> {
    fn read(
        &self,
        source: &SourceId,
        want: &Want,
        seen: Option<&Seen>,
        reader: &mut Reader,
        warnings: &mut Warnings,
    ) -> Result<Reading, Failure> {
        let method = self.method(source, reader.namespace)?;
        let Some(json) = reader.get(source)? else {
            // The annotation that kept it out went with it, and it is still none of our business.
            let stays_out = seen == Some(&Seen::Skipped) && want.reason != Reason::Matched;
            return Ok(if stays_out { Reading::Skipped } else { Reading::Missing });
        };
        let content = Content::parse(&json, source.kind())?;
        let marks = SourceMarks::of(source, &content.annotations, self.settings, warnings);
        if marks.ignored || (want.reason == Reason::Searched && !marks.matches_search) {
            return Ok(Reading::Skipped);
        }

        let fingerprint = method.fingerprint(&content, want.selection()).ok_or(Failure::NotStored)?;
        let remade = match seen {
            Some(Seen::Present(old)) if !old.is_made_like(&fingerprint) => {
                old.remade(&content, method, &want.usage.selection)
            }
            _ => None,
        };
        let has_token =
            self.style == Style::Env && source.kind() == SourceKind::ConfigMap && matches!(method, Method::Content);
        let readable = self.settings.env_token == EnvToken::Readable && source.namespace().is_none();
        Ok(Reading::Present(Box::new(Summary {
            fingerprint,
            remade,
            token: has_token.then(|| token(&content, want.selection(), readable)),
            missing_key: want
                .usage
                .required_keys
                .iter()
                .find(|key| !content.entries.contains_key(key.as_str()))
                .cloned(),
        })))
    }

    fn method<'a>(&'a self, source: &'a SourceId, namespace: &'a str) -> Result<Method<'a>, Failure> {
        Ok(match &self.key {
            _ if is_by_version(source, self.settings) => Method::ResourceVersion,
            Some(key) if source.kind() == SourceKind::Secret => {
                Method::Keyed { key: key.as_ref().map_err(Failure::clone)?, namespace, name: source.name() }
            }
            _ => Method::Content,
        })
    }
}
