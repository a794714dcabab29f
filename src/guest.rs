//! What the module exports to Kubewarden, over waPC.

use serde::Serialize;
use wapc_guest::{CallResult, register_function};

use crate::{
    host::{Response, kubewarden::Kubewarden},
    model::json::Json,
    settings::Settings,
};

/// Quicker and smaller than the default.
#[global_allocator]
static ALLOCATOR: talc::wasm::WasmDynamicTalc = talc::wasm::new_wasm_dynamic_allocator();

#[expect(unsafe_code, reason = "the host finds the entry point by its name")]
#[unsafe(no_mangle)]
extern "C" fn wapc_init() {
    register_function("validate", validate);
    register_function("validate_settings", validate_settings);
    register_function("protocol_version", |_| Ok(br#""v1""#.to_vec()));
}

fn validate(payload: &[u8]) -> CallResult {
    let Response { refusal, object, warnings } = crate::validate(payload, &mut Kubewarden);
    let mut response = Json::NULL;
    response.set("accepted", Some(Json::of(&refusal.is_none())));
    response.set("message", refusal.as_deref().map(Json::of));
    response.set("mutated_object", object.as_deref().map(Json::Unparsed));
    response.set("warnings", (!warnings.is_empty()).then(|| Json::of(&warnings)));
    Ok(response.to_json().into())
}

fn validate_settings(payload: &[u8]) -> CallResult {
    #[derive(Serialize)]
    struct Validity {
        valid: bool,
        message: Option<String>,
    }

    let message = Settings::from_json(payload).err().map(|error| error.to_string());
    Ok(serde_json::to_vec(&Validity { valid: message.is_none(), message })?)
}
