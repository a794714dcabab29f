//! What the steps speak of. Nothing here reads a cluster or decides anything.

pub mod conditions;
pub mod content;
pub mod copy;
pub mod errors;
pub mod fingerprint;
pub mod instruction;
pub mod invalid_config;
pub mod json;
pub mod keys;
pub mod kinds;
pub mod lease;
pub mod limits;
pub mod pattern;
pub mod pins;
pub mod reason;
pub mod receipt;
pub mod record;
pub mod selector;
pub mod settings;
pub mod source;
pub mod stamps;
pub mod text;
pub mod warning;
pub mod window;

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
