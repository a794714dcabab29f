//! JSON strings. Those with no escapes, or only the usual ones, take a shorter way than serde_json's.

use std::borrow::Cow;

use memchr::memchr;

use super::block::Block;

/// The text of a string. `None` for any other JSON.
pub fn unquoted(json: &str) -> Option<Cow<'_, str>> {
    let text = json.strip_prefix('"')?.strip_suffix('"')?;
    if memchr(b'\\', text.as_bytes()).is_none() {
        return Some(text.into());
    }
    without_usual_escapes(text.as_bytes()).or_else(|| serde_json::from_str(json).ok()).map(Cow::Owned)
}

pub fn push_quoted(json: &mut String, text: &str) {
    if text.bytes().all(|byte| byte >= b' ' && byte != b'"' && byte != b'\\') {
        json.push('"');
        json.push_str(text);
        json.push('"');
    } else {
        json.push_str(&serde_json::to_string(text).unwrap_or_default());
    }
}

/// serde_json copies what is between two escapes with `memory.copy`, which is a call to the host each time.
/// This copies a whole block, and takes back what was too much.
fn without_usual_escapes(text: &[u8]) -> Option<String> {
    let (mut bytes, mut start) = (Vec::with_capacity(text.len() + Block::BYTES), 0);
    while let Some(block) = Block::at(text, start) {
        let plain = (block.places_of(b'\\').trailing_zeros() as usize).min(text.len() - start);
        bytes.extend_from_slice(&block.bytes());
        bytes.truncate(bytes.len() - Block::BYTES + plain);
        start += plain;
        if text.get(start) == Some(&b'\\') {
            bytes.push(match *text.get(start + 1)? {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                byte @ (b'"' | b'\\') => byte,
                _ => return None,
            });
            start += 2;
        }
    }
    String::from_utf8(bytes).ok()
}
