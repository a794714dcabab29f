//! Cuts JSON text into its keys and values, without parsing them.
//!
//! Most of a request is of no concern to restamp, and serde_json would take several times as long to pass over it.
//! The host has parsed all of it before, so nothing is checked here but that each value ends.

use super::block::{Block, Places};

pub struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { rest: text }
    }

    /// Passes a bracket, a comma or a colon, if that one comes next.
    pub fn take(&mut self, mark: u8) -> bool {
        self.rest = self.rest.trim_ascii_start();
        self.rest.as_bytes().first() == Some(&mark) && self.cut(1).is_some()
    }

    /// Passes a key and its colon. The key keeps its quotes.
    pub fn key(&mut self) -> Option<&'a str> {
        self.value().filter(|_| self.take(b':'))
    }

    /// Passes a value.
    pub fn value(&mut self) -> Option<&'a str> {
        self.rest = self.rest.trim_ascii_start();
        let text = self.rest.as_bytes();
        let length = match text.first()? {
            b'"' => string_length(text)?,
            b'{' | b'[' => map_or_list_length(text)?,
            _ => text
                .iter()
                .take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'-' | b'.'))
                .count(),
        };
        self.cut(length).filter(|value| !value.is_empty())
    }

    fn cut(&mut self, length: usize) -> Option<&'a str> {
        let (head, rest) = self.rest.split_at_checked(length)?;
        self.rest = rest;
        Some(head)
    }
}

/// Of the string that `text` starts with.
fn string_length(text: &[u8]) -> Option<usize> {
    let (mut strings, mut start) = (Strings::default(), 1);
    loop {
        let quotes = strings.quotes_in(Block::at(text, start)?);
        if quotes != 0 {
            return Some(start + quotes.trailing_zeros() as usize + 1);
        }
        start += Block::BYTES;
    }
}

/// Of the map or list that `text` starts with.
fn map_or_list_length(text: &[u8]) -> Option<usize> {
    let (mut strings, mut start, mut depth) = (Strings::default(), 1, 1);
    loop {
        let block = Block::at(text, start)?;
        let unquoted = !strings.places_in(block);
        let openers = (block.places_of(b'{') | block.places_of(b'[')) & unquoted;
        let closers = (block.places_of(b'}') | block.places_of(b']')) & unquoted;
        let mut candidates = if closers.count_ones() < depth { 0 } else { closers };
        while candidates != 0 {
            let up_to_first = candidates ^ (candidates - 1);
            if (closers & up_to_first).count_ones() == depth + (openers & up_to_first).count_ones() {
                return Some(start + up_to_first.count_ones() as usize);
            }
            candidates &= !up_to_first;
        }
        depth = depth + openers.count_ones() - closers.count_ones();
        start += Block::BYTES;
    }
}

/// Finds the strings in one block after another. It keeps what those so far mean for the next one's first byte.
#[derive(Default)]
struct Strings {
    is_escaped: bool,
    is_quoted: bool,
}

impl Strings {
    /// The bytes from each opening quote until the closing one.
    #[inline(always)]
    fn places_in(&mut self, block: Block) -> Places {
        // Each bit becomes the parity of the quotes up to it.
        let mut quoted = self.quotes_in(block) ^ Places::from(self.is_quoted);
        quoted ^= quoted << 1;
        quoted ^= quoted << 2;
        quoted ^= quoted << 4;
        quoted ^= quoted << 8;
        quoted ^= quoted << 16;
        self.is_quoted = quoted.leading_zeros() == 0;
        quoted
    }

    /// The quotes that are not escaped.
    ///
    /// A run of backslashes escapes the byte after it if its length is odd: if it starts on an even place and that
    /// byte is on an odd one, or the other way round. Adding its first bit to a run carries over to that byte.
    #[inline(always)]
    fn quotes_in(&mut self, block: Block) -> Places {
        const EVEN: u64 = 0x5555_5555_5555_5555;
        let first = u64::from(self.is_escaped);
        let backslashes = u64::from(block.places_of(b'\\')) & !first;
        let starts = backslashes & !(backslashes << 1);
        let after_runs = |starts: u64| (backslashes + starts) & !backslashes;
        let escaped = first | (after_runs(starts & EVEN) & !EVEN) | (after_runs(starts & !EVEN) & EVEN);
        self.is_escaped = escaped >> Block::BYTES != 0;
        block.places_of(b'"') & !(escaped as Places)
    }
}
