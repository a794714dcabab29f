//! Workloads on which a changed template does not restart pods by itself.

use serde_json::Value;

use super::Workload;
use crate::{request::GroupKind, warning::Warning};

impl Workload<'_> {
    /// Whether this is an Argo Rollout that borrows its template from a Deployment.
    pub(crate) fn borrows_template(&self, kind: &GroupKind) -> bool {
        kind.group == "argoproj.io" && self.spec_value(&["workloadRef"]).is_object()
    }

    /// What stands between a new stamp and new pods, if anything does.
    pub(crate) fn restart_obstacle(&self, kind: &GroupKind) -> Option<Warning> {
        if self.spec_value(&["paused"]) == true {
            return Some(Warning::Paused);
        }
        if self.spec_value(&["updateStrategy", "type"]) == "OnDelete" {
            return Some(Warning::OnDelete);
        }
        // With no `triggers` field at all, OpenShift adds a ConfigChange trigger.
        let lacks_trigger = kind.kind == "DeploymentConfig"
            && self.spec_value(&["triggers"]).as_array().is_some_and(|triggers| {
                !triggers.iter().any(|trigger| trigger.get("type").is_some_and(|name| name == "ConfigChange"))
            });
        lacks_trigger.then_some(Warning::NoConfigChangeTrigger)
    }

    fn spec_value(&self, path: &[&str]) -> Value {
        let found = self.object.find(&[&["spec"], path].concat());
        found.and_then(|json| json.to_value().ok()).unwrap_or_default()
    }
}
