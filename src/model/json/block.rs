//! A short stretch of text, whose bytes are all compared at once.

use wide::u8x32;

/// Some of the bytes of a block: one bit for each, and the lowest for the first.
pub type Places = u32;

#[derive(Clone, Copy)]
pub struct Block(u8x32);

impl Block {
    pub const BYTES: usize = 32;

    /// The block that starts there, filled up with zeros where the text ends.
    #[inline(always)]
    pub fn at(text: &[u8], start: usize) -> Option<Self> {
        let rest = text.get(start..)?;
        rest.first_chunk().copied().or_else(|| filled_up(rest)).map(|bytes| Self(u8x32::from_array(bytes)))
    }

    #[inline(always)]
    pub fn places_of(self, byte: u8) -> Places {
        self.0.simd_eq(u8x32::splat(byte)).to_bitmask()
    }

    pub fn bytes(self) -> [u8; Self::BYTES] {
        self.0.to_array()
    }
}

fn filled_up(rest: &[u8]) -> Option<[u8; Block::BYTES]> {
    let mut bytes = [0; Block::BYTES];
    bytes.get_mut(..rest.len())?.copy_from_slice(rest);
    (!rest.is_empty()).then_some(bytes)
}

/// In WebAssembly, `==` compares one byte at a time.
pub fn is_same(one: &str, other: &str) -> bool {
    let [(blocks, rest), (others, other_rest)] = [one, other].map(|text| text.as_bytes().as_chunks());
    one.len() == other.len()
        && blocks.iter().zip(others).all(|(own, other)| u8x32::from_array(*own) == u8x32::from_array(*other))
        && rest == other_rest
}
