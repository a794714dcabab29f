//! Which method makes a source's fingerprint, and with which key.

use crate::{
    host::Reader,
    model::{
        content::Content,
        errors::ReadError,
        fingerprint::{DigestKey, Fingerprint, Method},
        record::Record,
        settings::{Basis, DigestKeyRef, SecretDigest, Settings},
        source::{Origin, SourceId, SourceKind},
    },
};

/// The keys that one source's fingerprints may be made with. A ConfigMap has none.
#[derive(Default)]
pub struct Keys {
    shared: Option<DigestKey>,
    own_uid: Option<DigestKey>,
}

impl Keys {
    pub fn of(source: &SourceId, content: &Content, shared: Option<&DigestKey>, namespace: &str) -> Self {
        if source.origin() != Origin::Secret {
            return Self::default();
        }
        let bound = |key: DigestKey| key.bound_to(namespace, source.name());
        Self { shared: shared.cloned().map(bound), own_uid: DigestKey::of_own_uid(&content.metadata.uid()).map(bound) }
    }

    /// The method that the settings ask for.
    pub fn method(&self, source: &SourceId, settings: &Settings) -> Result<Method<'_>, ReadError> {
        if is_keyed(source, settings) {
            self.shared.as_ref().or(self.own_uid.as_ref()).map(Method::Keyed).ok_or(ReadError::NoUid)
        } else if is_by_version(source, settings) {
            Ok(Method::ResourceVersion)
        } else {
            Ok(Method::Content)
        }
    }

    /// The method that made a recorded fingerprint, unless its key is gone.
    pub fn method_of(&self, recorded: &Fingerprint) -> Option<Method<'_>> {
        let keys = self.shared.iter().chain(&self.own_uid);
        let with_key = keys.flat_map(|key| [Method::Keyed(key), Method::Sealed(key)]);
        [Method::Content, Method::ResourceVersion].into_iter().chain(with_key).find(|method| recorded.is_by(*method))
    }
}

/// Whether the key of `secretDigestKey` goes into the source's fingerprint, or went into the recorded one.
pub fn needs_shared_key(source: &SourceId, record: &Record, settings: &Settings) -> bool {
    let recorded = record.entry(source).and_then(|entry| entry.seen.fingerprint());
    is_keyed(source, settings) || recorded.is_some_and(Fingerprint::needs_the_shared_key)
}

/// The key of `secretDigestKey`. An empty Secret's uid will do, which lets a chart supply a key that no render shows.
pub fn shared_key(key_ref: &DigestKeyRef, reader: &mut Reader) -> Result<DigestKey, ReadError> {
    let no_key = || ReadError::NoDigestKey(key_ref.secret.clone());
    let content = reader.get_and_keep(&key_ref.secret).map_err(ReadError::UnreadableDigestKey)?.ok_or_else(no_key)?;
    if content.entries.is_empty() {
        return DigestKey::new(content.metadata.uid().as_bytes()).ok_or(ReadError::NoUid);
    }
    content.entries.get(key_ref.key.as_str()).and_then(|datum| DigestKey::new(&datum.bytes)).ok_or_else(no_key)
}

fn is_keyed(source: &SourceId, settings: &Settings) -> bool {
    source.origin() == Origin::Secret
        && settings.secret_digest == SecretDigest::Keyed
        && !is_by_version(source, settings)
}

/// A digest of another namespace's Secret would let a tenant test guesses at it.
fn is_by_version(source: &SourceId, settings: &Settings) -> bool {
    settings.fingerprint == Basis::ResourceVersion
        || (source.kind() == SourceKind::Secret && source.namespace().is_some())
}
