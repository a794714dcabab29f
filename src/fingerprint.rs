//! Fingerprints: what a source's selected keys hold, in a form that can be stored and compared.

use hmac::{Hmac, KeyInit, Mac};
use sha2::{Digest, Sha256};

use crate::{content::Content, record::Fingerprint, uses::Selection};

const BY_CONTENT: &str = "content";
const BY_VERSION: &str = "resourceVersion";

/// A shorter key could be guessed along with the password that it is to protect.
pub const MIN_KEY_BYTES: usize = 16;

/// Hex digits in the hashes that only tell a few variants apart.
const SHORT_HASH: usize = 16;

/// The key of the `secretDigestKey` setting.
pub struct DigestKey {
    mac: Hmac<Sha256>,
    /// Tells this key from another in a record, and says nothing else about it.
    label: String,
}

impl DigestKey {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mac = Hmac::<Sha256>::new_from_slice(bytes).ok().filter(|_| bytes.len() >= MIN_KEY_BYTES)?;
        let id = Hasher::Keyed(mac.clone().chain_update("restamp key id")).finish();
        Some(Self { mac, label: format!("hmac:{}", short(id)) })
    }
}

/// A way to make a fingerprint.
#[derive(Clone, Copy)]
pub enum Method<'a> {
    Content,
    ResourceVersion,
    /// Bound to the Secret's place, so that a copy of a guess elsewhere gives another digest.
    Keyed {
        key: &'a DigestKey,
        namespace: &'a str,
        name: &'a str,
    },
}

impl Method<'_> {
    /// `None` for a resource version that the source does not have.
    pub fn fingerprint(self, content: &Content, selection: &Selection) -> Option<Fingerprint> {
        let (by, mut digest) = match self {
            Self::ResourceVersion => {
                let digest = content.resource_version.clone()?;
                return Some(Fingerprint { by: BY_VERSION.to_owned(), keys: None, digest, layout: None });
            }
            Self::Content => (BY_CONTENT, Hasher::Plain(Sha256::new())),
            Self::Keyed { key, namespace, name } => {
                (key.label.as_str(), Hasher::Keyed(key.mac.clone().chain_update(format!("{namespace}/{name}\n"))))
            }
        };
        // The digest's format cannot tell where a value ends. The lengths can, and hashing them
        // spares a second pass over the content.
        let mut layout = digest.clone();
        layout.update(b"\0layout");
        for (key, entry) in content.selected(selection) {
            for part in [key.as_bytes(), b": ", &entry.bytes, b"\n"] {
                digest.update(part);
            }
            for length in [key.len(), entry.bytes.len()] {
                layout.update(&(length as u64).to_be_bytes());
            }
        }
        let digest = digest.finish();
        layout.update(digest.as_bytes());
        Some(Fingerprint {
            by: by.to_owned(),
            keys: selection_id(selection),
            digest,
            layout: Some(short(layout.finish())),
        })
    }
}

impl Fingerprint {
    pub(crate) fn is_made_like(&self, other: &Self) -> bool {
        (&self.by, &self.keys) == (&other.by, &other.keys)
    }

    /// Whether guesses at the content can be tested against it.
    pub(crate) fn is_plain_digest(&self) -> bool {
        self.by == BY_CONTENT
    }

    /// The content's fingerprint made the way this one was, if that way can still be told and taken.
    /// It catches a change that arrives together with a new method or choice of keys.
    pub(crate) fn remade(&self, content: &Content, current: Method, used: &Selection) -> Option<Self> {
        let method = match (self.by.as_str(), current) {
            (BY_CONTENT, _) => Method::Content,
            (BY_VERSION, _) => Method::ResourceVersion,
            (label, Method::Keyed { key, .. }) if label == key.label => current,
            _ => return None,
        };
        let selection = [&Selection::Whole, used].into_iter().find(|selection| selection_id(selection) == self.keys)?;
        method.fingerprint(content, selection)
    }
}

fn selection_id(selection: &Selection) -> Option<String> {
    let Selection::Keys(keys) = selection else { return None };
    Some(short(sha256_hex(keys.iter().flat_map(|key| [key.as_str(), "\n"]))))
}

pub fn sha256_hex<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    hex::encode(parts.into_iter().fold(Sha256::new(), Digest::chain_update).finalize())
}

fn short(mut hash: String) -> String {
    hash.truncate(SHORT_HASH);
    hash
}

#[derive(Clone)]
enum Hasher {
    Plain(Sha256),
    Keyed(Hmac<Sha256>),
}

impl Hasher {
    fn update(&mut self, bytes: &[u8]) {
        match self {
            Self::Plain(hash) => hash.update(bytes),
            Self::Keyed(mac) => mac.update(bytes),
        }
    }

    fn finish(self) -> String {
        match self {
            Self::Plain(hash) => hex::encode(hash.finalize()),
            Self::Keyed(mac) => hex::encode(mac.finalize().into_bytes()),
        }
    }
}
