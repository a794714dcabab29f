//! `restamp render`: stamps manifests with the policy's own core, and no cluster.

use std::path::Path;

use anyhow::{Context, Result, bail};
use restamp_policy::settings::Settings;
use serde_json::{Value, json};

use crate::{
    bundle::Bundle,
    manifest::{self, Manifest, Reader},
};

/// Stamped manifests, and what the policy had to say.
pub struct Rendered {
    /// The manifests, as YAML.
    pub yaml: String,
    /// One line each, naming the workload.
    pub warnings: Vec<String>,
}

/// The settings in a file: a map of them, or a ClusterAdmissionPolicy.
pub fn read_settings(path: &Path) -> Result<Value> {
    let mut documents = Reader::default().documents(path)?;
    if let Some(policy) = documents.iter().position(|(_, document)| document["kind"] == "ClusterAdmissionPolicy") {
        let (origin, policy) = documents.swap_remove(policy);
        documents = vec![(origin, policy["spec"]["settings"].clone())];
    }
    match documents.as_slice() {
        [] => Ok(Value::Null),
        [(origin, settings)] => {
            Settings::from_json(settings.to_string().as_bytes()).with_context(|| origin.to_string())?;
            Ok(settings.clone())
        }
        [_, (origin, _), ..] => bail!("{origin}: the settings must be one document"),
    }
}

/// Stamps the workloads from the sources beside them. Objects with no namespace count as in `namespace`.
pub fn render(mut manifests: Vec<Manifest>, settings: &Value, namespace: &str) -> Result<Rendered> {
    let parsed = Settings::from_json(settings.to_string().as_bytes())?;
    let mut bundle = Bundle::new(&manifests, namespace, parsed.settings_from())?;
    let mut warnings = Vec::new();
    for manifest in &mut manifests {
        let request = json!({
            "kind": {"group": manifest.group(), "kind": manifest.kind()},
            "namespace": manifest.namespace_or(namespace),
            "operation": "CREATE",
            // With no user, an exported workload would be taken for an audit.
            "userInfo": {"username": "restamp render"},
            "object": manifest.object,
        });
        let payload = format!(r#"{{"request":{request},"settings":{settings}}}"#);
        let response = restamp_policy::validate(payload.as_bytes(), &mut bundle);
        let about = |text: &str| format!("{manifest}: {}", text.trim_start_matches("restamp: "));
        if let Some(refusal) = response.message {
            bail!(about(&refusal));
        }
        warnings.extend(response.warnings.iter().map(|warning| about(warning)));
        if let Some(stamped) = response.mutated_object {
            manifest.object = with_record_of(&manifest.object, serde_json::from_str(stamped.get())?);
        }
    }
    manifests.sort_by_key(apply_order);
    Ok(Rendered { yaml: manifest::to_yaml(manifests.iter().map(|manifest| &manifest.object))?, warnings })
}

/// The record belongs to the cluster. One in a manifest would differ from it, and show as drift.
fn with_record_of(original: &Value, mut stamped: Value) -> Value {
    if let Some(metadata) = stamped["metadata"].as_object_mut() {
        match original["metadata"].get("annotations") {
            Some(annotations) => metadata.insert("annotations".to_owned(), annotations.clone()),
            None => metadata.remove("annotations"),
        };
    }
    stamped
}

/// The policy reads sources from the cluster, so they must be there before their workloads.
fn apply_order(manifest: &Manifest) -> u8 {
    match (manifest.group(), manifest.kind()) {
        ("", "Namespace") => 0,
        // A token Secret is deleted if its account does not exist yet.
        ("", "ServiceAccount") => 1,
        ("", "ConfigMap" | "Secret") => 2,
        _ => 3,
    }
}
