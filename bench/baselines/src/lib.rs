//! What the baseline policies in `examples/` share.

#![cfg(target_arch = "wasm32")]

use kubewarden_policy_sdk::protocol_version_guest;
use wapc_guest::{CallResult, register_function};

/// Registers a policy that takes any settings.
pub fn register(validate: fn(&[u8]) -> CallResult) {
    register_function("validate", validate);
    register_function("validate_settings", |_| Ok(br#"{"valid":true}"#.to_vec()));
    register_function("protocol_version", protocol_version_guest);
}

/// Exports the entry point that the host looks for.
#[macro_export]
macro_rules! policy {
    ($validate:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn wapc_init() {
            $crate::register($validate);
        }
    };
}
