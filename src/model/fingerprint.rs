//! Fingerprints: what a source's selected keys hold, in a form that can be stored and compared.

use hmac::{Hmac, KeyInit, Mac};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    content::Content,
    keys::{KeyFilter, NO_FILTER, Selection},
    limits::MIN_KEY_BYTES,
    settings::Basis,
};

const BY_CONTENT: &str = "content";
const BY_VERSION: &str = "resourceVersion";
const BY_REPORTS: &str = "reportedVersions";

/// The id of a key that is the Secret's own uid. It is the same for any uid, so a Secret that is created anew differs.
const OWN_UID: &str = "uid";

/// Hex digits in the hashes that only tell a few variants apart.
const SHORT_HASH: usize = 16;

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
pub struct Fingerprint {
    /// The method that made it.
    by: String,
    /// A hash of the choice of keys, unless the whole source counts.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    keys: Option<String>,
    digest: String,
    /// Tells apart contents that have the same digest.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    layout: Option<String>,
    /// What counts in place of the two above, under a filter of keys.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    narrowed: Option<Box<Narrowed>>,
}

#[derive(Clone, Debug, Deserialize, PartialEq, Serialize)]
struct Narrowed {
    filter: KeyFilter,
    digest: String,
    layout: String,
}

/// What keeps a reader of a Secret's digest from testing guesses against it.
#[derive(Clone)]
pub struct DigestKey {
    mac: Hmac<Sha256>,
    /// Tells this key from another in a record, and says nothing else about it.
    id: String,
}

impl DigestKey {
    pub fn new(bytes: &[u8]) -> Option<Self> {
        let mac = Hmac::<Sha256>::new_from_slice(bytes).ok().filter(|_| bytes.len() >= MIN_KEY_BYTES)?;
        let id = short(Hasher::Keyed(mac.clone().chain_update("restamp key id")).finish());
        Some(Self { mac, id })
    }

    pub fn of_own_uid(uid: &str) -> Option<Self> {
        Some(Self { id: OWN_UID.to_owned(), ..Self::new(uid.as_bytes())? })
    }

    /// The key for one Secret, so that a guess which is stored elsewhere gives another digest.
    pub fn bound_to(self, namespace: &str, name: &str) -> Self {
        Self { mac: self.mac.chain_update(format!("{namespace}/{name}\n")), ..self }
    }

    /// Hides a plain hash whose content is gone. Content that comes back gives the same hash, and so the same seal.
    pub fn seal(&self, plain_hash: &str) -> String {
        Hasher::Keyed(self.mac.clone().chain_update("\0sealed").chain_update(plain_hash)).finish()
    }
}

/// A way to make a fingerprint.
#[derive(Clone, Copy)]
pub enum Method<'a> {
    Content,
    ResourceVersion,
    Keyed(&'a DigestKey),
    /// By content, and then [sealed](DigestKey::seal).
    Sealed(&'a DigestKey),
}

impl Method<'_> {
    /// `None` for a resource version that the source does not have.
    pub fn fingerprint(self, content: &Content, selection: &Selection, filter: &KeyFilter) -> Option<Fingerprint> {
        let hasher = match self {
            Self::ResourceVersion => {
                return Some(Fingerprint::plain(BY_VERSION, content.metadata.resource_version()?));
            }
            Self::Sealed(key) => return Some(Self::Content.fingerprint(content, selection, filter)?.sealed(key)),
            Self::Content => Hasher::Plain(Sha256::new()),
            Self::Keyed(key) => Hasher::Keyed(key.mac.clone()),
        };
        let narrowed = (*filter != NO_FILTER).then(|| {
            let (digest, layout) = hasher.clone().digest_and_layout(content, selection, filter);
            Box::new(Narrowed { filter: filter.clone(), digest, layout })
        });
        let (digest, layout) = hasher.digest_and_layout(content, selection, &NO_FILTER);
        Some(Fingerprint { by: self.name(), keys: selection_id(selection), digest, layout: Some(layout), narrowed })
    }

    fn name(self) -> String {
        match self {
            Self::Content => BY_CONTENT.to_owned(),
            Self::ResourceVersion => BY_VERSION.to_owned(),
            Self::Keyed(key) => format!("hmac:{}", key.id),
            Self::Sealed(key) => format!("sealed:{}", key.id),
        }
    }
}

impl Fingerprint {
    /// Stands in for the [id](Self::id) of a source that does not exist.
    pub const MISSING: &str = "missing";

    /// A SecretProviderClass's, from the digest of the versions that a pod reports.
    pub fn of_report(digest: &str) -> Self {
        Self::plain(BY_REPORTS, digest)
    }

    /// Stands in for that of a source which nobody has read.
    pub(crate) fn unknown(basis: Basis) -> Self {
        Self::plain(if basis == Basis::ResourceVersion { BY_VERSION } else { BY_CONTENT }, "")
    }

    /// Makes it that of some other content.
    pub(crate) fn alter(&mut self) {
        let digest = self.narrowed.as_mut().map_or(&mut self.digest, |narrowed| &mut narrowed.digest);
        *digest = sha256_hex([digest.as_str(), " altered"]);
    }

    fn plain(by: &str, digest: &str) -> Self {
        Self { by: by.to_owned(), keys: None, digest: digest.to_owned(), layout: None, narrowed: None }
    }

    /// The digest of the keys that count.
    pub fn digest(&self) -> &str {
        self.narrowed.as_ref().map_or(&self.digest, |narrowed| &narrowed.digest)
    }

    pub fn layout(&self) -> &str {
        self.narrowed.as_ref().map(|narrowed| &narrowed.layout).or(self.layout.as_ref()).map_or("", String::as_str)
    }

    pub fn filter(&self) -> &KeyFilter {
        self.narrowed.as_ref().map_or(&NO_FILTER, |narrowed| &narrowed.filter)
    }

    /// A short name for the content.
    pub fn id(&self) -> String {
        short(sha256_hex([self.digest(), self.layout()]))
    }

    /// Whether both are of the same content. `None` if they were made in different ways.
    pub fn agrees_with(&self, other: &Self) -> Option<bool> {
        let is_made_alike = (&self.by, &self.keys, self.filter()) == (&other.by, &other.keys, other.filter());
        is_made_alike.then(|| (self.digest(), self.layout()) == (other.digest(), other.layout()))
    }

    pub fn has_method_of(&self, other: &Self) -> bool {
        self.by == other.by
    }

    /// Whether guesses at the content can be tested against it.
    pub fn is_plain_digest(&self) -> bool {
        self.by == BY_CONTENT
    }

    /// Whether any write to the source changes it.
    pub fn is_by_version(&self) -> bool {
        self.by == BY_VERSION
    }

    pub fn is_by(&self, method: Method) -> bool {
        self.by == method.name()
    }

    /// Whether a key has gone into it, be that by a seal.
    pub fn is_keyed(&self) -> bool {
        self.by.contains(':')
    }

    /// Whether only the key of `secretDigestKey` can make it again.
    pub fn needs_the_shared_key(&self) -> bool {
        self.by.split_once(':').is_some_and(|(_, key)| key != OWN_UID)
    }

    /// The content's fingerprint by this method, of the same keys as this one, if those can still be told.
    pub fn remade(&self, content: &Content, method: Method, used: &Selection) -> Option<Self> {
        let selection = [&Selection::Whole, used].into_iter().find(|selection| selection_id(selection) == self.keys)?;
        method.fingerprint(content, selection, self.filter())
    }

    /// For a plain digest.
    pub fn sealed(mut self, key: &DigestKey) -> Self {
        self.by = Method::Sealed(key).name();
        self.digest = key.seal(&self.digest);
        self.layout = self.layout.map(|layout| short(key.seal(&layout)));
        if let Some(narrowed) = &mut self.narrowed {
            (narrowed.digest, narrowed.layout) = (key.seal(&narrowed.digest), short(key.seal(&narrowed.layout)));
        }
        self
    }
}

fn selection_id(selection: &Selection) -> Option<String> {
    let Selection::Keys(keys) = selection else { return None };
    Some(short(sha256_hex(keys.iter().flat_map(|key| [key.as_str(), "\n"]))))
}

pub fn sha256_hex<'a>(parts: impl IntoIterator<Item = &'a str>) -> String {
    hex::encode(parts.into_iter().fold(Sha256::new(), Digest::chain_update).finalize())
}

pub fn short(mut hash: String) -> String {
    hash.truncate(SHORT_HASH);
    hash
}

#[derive(Clone)]
enum Hasher {
    Plain(Sha256),
    Keyed(Hmac<Sha256>),
}

impl Hasher {
    /// The digest's format cannot tell where a value ends. The lengths can, and hashing them spares a
    /// second pass over the content.
    fn digest_and_layout(mut self, content: &Content, selection: &Selection, filter: &KeyFilter) -> (String, String) {
        let mut layout = self.clone();
        layout.update(b"\0layout");
        for (key, datum) in content.selected(selection, filter) {
            for part in [key.as_bytes(), b": ", &datum.bytes, b"\n"] {
                self.update(part);
            }
            for length in [key.len(), datum.bytes.len()] {
                layout.update(&(length as u64).to_be_bytes());
            }
        }
        let digest = self.finish();
        layout.update(digest.as_bytes());
        (digest, short(layout.finish()))
    }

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
