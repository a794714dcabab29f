//! Copies: an immutable ConfigMap or Secret for each version of a pinned source. `docs/architecture/record.md` defines the format.

use sha2::{Digest, Sha256};

use super::{
    content::Content,
    fingerprint::short,
    source::{SourceId, SourceKind},
};

/// The label that marks a copy, with the value `true`.
pub const LABEL: &str = "restamp/copy";

/// On a Secret's copy: the uid of its source, which goes into the version.
pub const SALT: &str = "restamp/salt";

/// The version of an optional source that does not exist. No copy has it.
pub const ABSENT: &str = "0000000000000000";

/// A copy of such a Secret would be a second credential, which the control plane fills in.
const TOKEN_TYPE: &str = "kubernetes.io/service-account-token";

const INFIX: &str = "-restamp-";
const VERSION_DIGITS: usize = 16;
const MAX_STEM: usize = 253 - INFIX.len() - VERSION_DIGITS;

/// The copy of one version of a source, in the source's namespace. `None` for what is no version.
pub fn copy_of(source: &SourceId, version: &str) -> Option<SourceId> {
    let stem = source.name().get(..MAX_STEM).unwrap_or(source.name()).trim_end_matches('.');
    SourceId::of(source.namespace(), source.origin(), &[stem, INFIX, version].concat()).ok()
}

/// Whether the name has the form of a copy's.
pub fn is_copy(source: &SourceId) -> bool {
    !source.is_class() && source.name().rsplit_once(INFIX).is_some_and(|(_, version)| is_version(version))
}

/// The source and the version that a copy's name shows. A long name of a source is cut there.
pub fn origin_in_name(copy: &SourceId) -> Option<(SourceId, String)> {
    let (stem, version) = copy.name().rsplit_once(INFIX).filter(|_| is_copy(copy))?;
    Some((SourceId::of(copy.namespace(), copy.origin(), stem).ok()?, version.to_owned()))
}

/// The version that a source has now, given as JSON. `None` if it must not or cannot be copied.
pub fn version_of(source: &SourceId, json: &[u8]) -> Option<String> {
    Content::parse(json, source.kind()).ok()?.version(source)
}

pub(crate) fn is_version(text: &str) -> bool {
    text.len() == VERSION_DIGITS && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

impl Content {
    /// A name for all of the source's content. `None` for a service account's token.
    pub fn version(&self, source: &SourceId) -> Option<String> {
        (self.secret_type != TOKEN_TYPE).then(|| self.hash(source, &self.metadata.uid()))
    }

    /// Whether this is a copy that holds that version of the source, and will never hold another.
    pub fn is_copy_of(&self, source: &SourceId, version: &str) -> bool {
        self.is_immutable && self.hash(source, &self.metadata.annotation(SALT).unwrap_or_default()) == version
    }

    /// A Secret's is salted with what only its readers know, so that nobody else can test guesses at it.
    fn hash(&self, source: &SourceId, salt: &str) -> String {
        let salt = if source.kind() == SourceKind::Secret { salt } else { "" };
        let mut hash = Sha256::new();
        let mut add = |bytes: &[u8]| {
            hash.update((bytes.len() as u64).to_be_bytes());
            hash.update(bytes);
        };
        for text in [source.kind().word(), source.name(), salt, &self.secret_type] {
            add(text.as_bytes());
        }
        for (key, datum) in &self.entries {
            add(key.as_bytes());
            add(if datum.is_binary { b"binaryData" } else { b"data" });
            add(&datum.bytes);
        }
        short(hex::encode(hash.finalize()))
    }
}
