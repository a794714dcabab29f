//! Writes restamp's checksum annotations the plain way, with the SDK's types. It keeps no record.

#![cfg(target_arch = "wasm32")]

use k8s_openapi::api::{
    apps::v1::Deployment,
    core::v1::{ConfigMap, Secret},
};
use kubewarden_policy_sdk::{host_capabilities::kubernetes::get_resource, mutate_request, request::ValidationRequest};
use restamp_baselines::lookup;
use sha2::{Digest, Sha256};
use wapc_guest::CallResult;

fn validate(payload: &[u8]) -> CallResult {
    let request = ValidationRequest::<Option<()>>::new(payload)?.request;
    let mut deployment: Deployment = serde_json::from_value(request.object)?;
    let template = &mut deployment.spec.as_mut().ok_or("no spec")?.template;
    let annotations = template.metadata.get_or_insert_default().annotations.get_or_insert_default();
    let containers = template.spec.iter().flat_map(|spec| &spec.containers);
    for from in containers.flat_map(|container| container.env_from.iter().flatten()) {
        if let Some(reference) = &from.config_map_ref {
            let source: ConfigMap = get_resource(&lookup("ConfigMap", &request.namespace, &reference.name))?;
            let entries = source.data.iter().flatten().map(|(key, value)| (key, value.as_bytes()));
            annotations.insert(format!("checksum/configmap-{}", reference.name), digest(entries));
        }
        if let Some(reference) = &from.secret_ref {
            let source: Secret = get_resource(&lookup("Secret", &request.namespace, &reference.name))?;
            let entries = source.data.iter().flatten().map(|(key, value)| (key, value.0.as_slice()));
            annotations.insert(format!("checksum/secret-{}", reference.name), digest(entries));
        }
    }
    mutate_request(serde_json::to_value(deployment)?)
}

fn digest<'a>(entries: impl Iterator<Item = (&'a String, &'a [u8])>) -> String {
    let parts = entries.flat_map(|(key, value)| [key.as_bytes(), b": ", value, b"\n"]);
    hex::encode(parts.fold(Sha256::new(), Digest::chain_update).finalize())
}

restamp_baselines::policy!(validate);
