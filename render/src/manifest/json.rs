//! Well-formed JSON text, measured and taken apart without building a tree of it.

use serde_json::Value;

/// Just under the limit of the JSON parser that the policy's core reads with.
pub const MAX_DEPTH: usize = 120;

/// Bounds the size of one tree. An object that fills etcd's 1.5 MiB has far fewer.
const MAX_VALUES: usize = 250_000;

pub fn too_deep() -> String {
    format!("values nest deeper than the limit of {MAX_DEPTH}")
}

pub fn check_depth(json: &str) -> Result<(), String> {
    if punctuation(json).any(|mark| mark.depth > MAX_DEPTH) { Err(too_deep()) } else { Ok(()) }
}

pub fn check_size(json: &str) -> Result<(), String> {
    match punctuation(json).filter(|mark| b"[{,".contains(&mark.byte)).nth(MAX_VALUES) {
        Some(_) => Err(format!("an object has more values than the limit of {MAX_VALUES}")),
        None => Ok(()),
    }
}

/// Of two equal keys the later counts, as in kubectl.
pub fn tree(json: &str) -> Result<Value, String> {
    check_size(json)?;
    serde_json::from_str(json).map_err(|error| cause(&error))
}

/// The error without its position, which is not one in the file.
pub fn cause(error: &serde_json::Error) -> String {
    error.to_string().split(" at line ").next().unwrap_or_default().to_owned()
}

/// The items of a list, or the keys and values of a map in turn.
pub fn children(json: &str) -> impl Iterator<Item = &str> {
    let mut start = 0;
    let between = move |mark: Mark| json[std::mem::replace(&mut start, mark.offset + 1)..mark.offset].trim();
    punctuation(json).filter(|mark| mark.depth == 1).map(between).filter(|child| !child.is_empty())
}

/// A bracket, brace, comma or colon outside a string.
struct Mark {
    byte: u8,
    offset: usize,
    /// 1 for the marks of the outermost list or map.
    depth: usize,
}

fn punctuation(json: &str) -> impl Iterator<Item = Mark> {
    let (mut bytes, mut depth) = (json.bytes().enumerate(), 0);
    std::iter::from_fn(move || {
        loop {
            let (offset, byte) = bytes.next()?;
            match byte {
                b'"' => {
                    while bytes.find(|(_, byte)| matches!(byte, b'"' | b'\\'))?.1 == b'\\' {
                        bytes.next();
                    }
                }
                b'[' | b'{' | b',' | b':' | b']' | b'}' => {
                    depth += usize::from(matches!(byte, b'[' | b'{'));
                    let mark = Mark { byte, offset, depth };
                    depth -= usize::from(matches!(byte, b']' | b'}'));
                    return Some(mark);
                }
                _ => {}
            }
        }
    })
}
