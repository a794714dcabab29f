//! What the module exports to Kubewarden, over waPC.

use kubewarden_policy_sdk::{
    protocol_version_guest,
    response::ValidationResponse,
    settings::Validatable,
    validate_settings,
    wapc_guest::{CallResult, register_function},
};
use serde::Deserialize;
use serde_json::Value;

use crate::{
    host::{Response, kubewarden::Kubewarden},
    settings::Settings,
};

#[expect(unsafe_code, reason = "the host finds the entry point by its name")]
#[unsafe(no_mangle)]
extern "C" fn wapc_init() {
    register_function("validate", validate);
    register_function("validate_settings", validate_settings::<UncheckedSettings>);
    register_function("protocol_version", protocol_version_guest);
}

fn validate(payload: &[u8]) -> CallResult {
    let Response { refusal, object, warnings } = crate::validate(payload, &mut Kubewarden);
    Ok(serde_json::to_vec(&ValidationResponse {
        accepted: refusal.is_none(),
        message: refusal,
        mutated_object: object,
        warnings: Some(warnings).filter(|warnings| !warnings.is_empty()),
        code: None,
        audit_annotations: None,
    })?)
}

/// Takes any JSON, so that a mistake gets restamp's message, which names the setting, and not the SDK's.
#[derive(Deserialize)]
struct UncheckedSettings(Value);

impl Validatable for UncheckedSettings {
    fn validate(&self) -> Result<(), String> {
        Settings::from_json(&self.0).map(drop).map_err(|error| error.to_string())
    }
}
