//! fabric8's token: the value of a ConfigMap's `env` stamp.

use base64::{
    Engine,
    engine::general_purpose::{STANDARD, URL_SAFE},
};
use sha2::{Digest, Sha256};

use crate::model::{
    content::Content,
    keys::{KeyFilter, Selection},
};

/// The text is repeated in every container of every pod.
const MAX_READABLE_BYTES: usize = 1024;

/// The sorted `KEY=VALUE` text where that is `readable` and safe in a variable, or else its hash.
pub fn token(content: &Content, selection: &Selection, filter: &KeyFilter, mut readable: bool) -> String {
    let mut pairs: Vec<Vec<u8>> = Vec::new();
    for (key, entry) in content.selected(selection, filter) {
        readable &= !entry.is_binary;
        let encoded = entry.is_binary.then(|| STANDARD.encode(&entry.bytes));
        pairs.push([key.as_bytes(), b"=", encoded.as_ref().map_or(&entry.bytes, String::as_bytes)].concat());
    }
    pairs.sort_unstable();
    let text = pairs.join(&b';');
    // Kubernetes would expand `$(NAME)`, and no variable can hold a NUL.
    if readable && text.len() <= MAX_READABLE_BYTES && !text.iter().any(|byte| matches!(byte, b'$' | 0)) {
        String::from_utf8_lossy(&text).into_owned()
    } else {
        URL_SAFE.encode(Sha256::digest(text))
    }
}
