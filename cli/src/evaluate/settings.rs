//! Where the policy's settings are found: a file, its installation, or else its defaults.

use std::path::PathBuf;

use anyhow::{Context, Result};
use k8s_openapi::api::core::v1::ConfigMap;
use kube::{
    Client,
    api::{ApiResource, GroupVersionKind, ListParams},
};
use restamp_policy::settings::Settings;
use restamp_render::render::read_settings;
use serde_json::Value;

use crate::{cluster::request::Collection, workload::text};

const STANDALONE_LABELS: &str = "app.kubernetes.io/name=restamp,app.kubernetes.io/component=policy-server";

#[derive(clap::Args)]
pub(crate) struct SettingsOptions {
    /// The policy's settings, as a map or in a ClusterAdmissionPolicy [default: the cluster's]
    #[arg(long, value_name = "FILE")]
    settings: Option<PathBuf>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct Found {
    pub values: Value,
    /// Such as `from clusteradmissionpolicy/restamp`.
    pub origin: String,
    /// Another installation has other settings.
    pub is_disputed: bool,
    /// A file has the settings as they were given to the chart, which adds its own `secretDigestKey`.
    pub may_lack_key: bool,
}

impl Found {
    fn new(values: Value, origin: String) -> Self {
        Self { values, origin, is_disputed: false, may_lack_key: false }
    }
}

impl SettingsOptions {
    /// `None` if there is no file, and no installation that the user may read.
    pub(super) async fn find(&self, client: &Client) -> Result<Option<Found>> {
        if let Some(path) = &self.settings {
            let values = read_settings(path).context("--settings")?;
            let may_lack_key = values["secretDigestKey"].is_null();
            return Ok(Some(Found { may_lack_key, ..Found::new(values, format!("from {}", path.display())) }));
        }
        let kind = GroupVersionKind::gvk("policies.kubewarden.io", "v1", "ClusterAdmissionPolicy");
        let policies = ApiResource::from_gvk_with_plural(&kind, "clusteradmissionpolicies");
        // Policies go first: it takes an administrator to make one, while any tenant can label a ConfigMap.
        let policies = list(client, &policies, ListParams::default()).await;
        if let Some(found) = choose(policies.iter().filter_map(of_policy)) {
            return Ok(Some(found));
        }
        let labelled = ListParams::default().labels(STANDALONE_LABELS);
        let config_maps = list(client, &ApiResource::erase::<ConfigMap>(&()), labelled).await;
        Ok(choose(config_maps.iter().filter_map(of_config_map)))
    }
}

/// Empty if the cluster lacks the kind, or the user may not list it.
async fn list(client: &Client, resource: &ApiResource, params: ListParams) -> Vec<Value> {
    let keep = |object: Value| object["metadata"]["deletionTimestamp"].is_null().then_some(object);
    Collection { client, resource, namespace: None }.list(params, keep).await.unwrap_or_default()
}

fn choose(mut all: impl Iterator<Item = Found>) -> Option<Found> {
    let mut first = all.next()?;
    if let Some(other) = all.find(|other| other.values != first.values) {
        first.origin += &format!(", although those {} differ; choose with --settings", other.origin);
        first.is_disputed = true;
    }
    Some(first)
}

fn of_policy(policy: &Value) -> Option<Found> {
    let is_ours = policy["metadata"]["labels"]["app.kubernetes.io/name"] == "restamp"
        || text(&policy["spec"]["module"]).rsplit('/').next().is_some_and(|name| name.starts_with("restamp"));
    let origin = format!("from clusteradmissionpolicy/{}", text(&policy["metadata"]["name"]));
    is_ours.then(|| Found::new(policy["spec"]["settings"].clone(), origin))
}

fn of_config_map(config_map: &Value) -> Option<Found> {
    let policies: Value = yaml_serde::from_str(config_map["data"]["policies.yml"].as_str()?).ok()?;
    let [namespace, name] = ["namespace", "name"].map(|field| text(&config_map["metadata"][field]));
    let values = policies.as_object()?.values().next()?["settings"].clone();
    // A tenant's look-alike with bad settings must not stop everyone else's questions.
    Settings::from_json(&values).ok()?;
    Some(Found::new(values, format!("from {namespace}/configmap/{name}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn policy(name: &str, module: &str, settings: Value) -> Value {
        json!({"metadata": {"name": name}, "spec": {"module": module, "settings": settings}})
    }

    #[test]
    fn the_standalone_charts_config_map_counts_only_with_valid_settings() {
        let config_map = |settings: &str| {
            let policies = format!("restamp:\n  module: file:///restamp.wasm\n  settings: {settings}\n");
            json!({"metadata": {"namespace": "ops", "name": "policies"}, "data": {"policies.yml": policies}})
        };
        let expected = Found::new(json!({"track": "all"}), "from ops/configmap/policies".into());
        assert_eq!(of_config_map(&config_map("{track: all}")), Some(expected));
        assert_eq!(of_config_map(&config_map("{track: some}")), None);
    }

    #[test]
    fn other_policies_are_passed_over_and_installations_that_differ_are_both_named() {
        let policies = [
            policy("psp", "registry://example.com/restamp/psp:v1", json!({"a": 1})),
            policy("old", "registry://example.com/restamp:v1", json!({"hold": true})),
            policy("new", "registry://example.com/restamp:v2", json!({})),
        ];
        let found = choose(policies.iter().filter_map(of_policy)).unwrap();
        assert_eq!((found.values, found.is_disputed), (json!({"hold": true}), true));
        assert!(found.origin.contains("policy/old, although those from clusteradmissionpolicy/new differ"));
    }
}
