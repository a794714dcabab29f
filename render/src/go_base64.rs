//! Base64 as kubectl and the API server read it.

use base64::{
    Engine, alphabet,
    engine::{GeneralPurpose, general_purpose::PAD},
};

/// Go ignores the unused bits of the last character.
const ENGINE: GeneralPurpose = GeneralPurpose::new(&alphabet::STANDARD, PAD.with_decode_allow_trailing_bits(true));

/// Skips line breaks, which `base64` writes every 76 characters.
pub fn decode(text: &str) -> Option<Vec<u8>> {
    ENGINE.decode(text.replace(['\r', '\n'], "")).ok()
}
