//! The least that a policy which finds a change must do: the look-ups that its settings list, and the
//! object back with one more annotation. It reads none of the answers, and does not parse the object.

#![cfg(target_arch = "wasm32")]

use serde::Deserialize;
use serde_json::value::RawValue;
use wapc_guest::{CallResult, host_call};

#[derive(Deserialize)]
struct Payload<'a> {
    #[serde(borrow)]
    request: Request<'a>,
    settings: Settings,
}

#[derive(Deserialize)]
struct Request<'a> {
    #[serde(borrow)]
    object: &'a RawValue,
}

#[derive(Deserialize)]
struct Settings {
    /// Kind, namespace and name.
    sources: Vec<[String; 3]>,
}

fn validate(payload: &[u8]) -> CallResult {
    let Payload { request, settings } = serde_json::from_str(str::from_utf8(payload)?)?;
    for [kind, namespace, name] in settings.sources {
        let request = serde_json::to_vec(&restamp_baselines::lookup(&kind, &namespace, &name))?;
        host_call("kubewarden", "kubernetes", "get_resource", &request)?;
    }
    let (head, tail) = request.object.get().split_once(r#""annotations":{"#).ok_or("no annotations")?;
    Ok([r#"{"accepted":true,"mutated_object":"#, head, r#""annotations":{"changed":"true","#, tail, "}"]
        .concat()
        .into())
}

restamp_baselines::policy!(validate);
