//! Workloads on which a changed template does not restart pods by itself.

use serde_json::Value;

use super::{Submission, Template, health::lacks_config_change_trigger};
use crate::model::{json::ValueExt, settings::Style, warning::NoRestartReason};

impl Submission<'_> {
    /// Whether this is an Argo Rollout that borrows its template from a Deployment.
    pub fn borrows_template(&self) -> bool {
        self.kind.group == "argoproj.io" && self.spec("workloadRef").is_object()
    }

    /// Knative refuses a changed template under the same name.
    pub fn has_fixed_name(&self, template: &Template) -> bool {
        self.kind.group == "serving.knative.dev" && template.has_name()
    }

    pub fn is_on_delete(&self) -> bool {
        self.spec("updateStrategy").get("type").is_some_and(|name| name == "OnDelete")
    }

    /// Why a new stamp of this style would start no new pods, if that is so.
    pub fn no_restart_reason(&self, style: Style) -> Option<NoRestartReason> {
        let strategy = self.spec("updateStrategy");
        let places = [Some(strategy), strategy.get("rollingUpdate")];
        let setting = |name: &'static str| places.into_iter().flatten().filter_map(move |place| place.get(name));
        let has_partition =
            setting("partition").any(|count| !count.is_null() && count != 0 && count != "0" && count != "0%");
        // OpenKruise names this setting differently for each of its kinds.
        let mut methods = ["type", "podUpdatePolicy", "rollingUpdateType"].into_iter().flat_map(setting);
        let is_in_place = methods.any(|method| method.as_str().is_some_and(|method| method.starts_with("InPlace")));
        let lacks_trigger = self.kind.name == "DeploymentConfig" && lacks_config_change_trigger(self.requested.object);
        let rows = [
            (self.spec("paused") == true || setting("paused").any(|paused| paused == true), NoRestartReason::Paused),
            (self.is_on_delete(), NoRestartReason::OnDelete),
            (lacks_trigger, NoRestartReason::NoConfigChangeTrigger),
            (is_in_place && style != Style::Env, NoRestartReason::InPlace),
            (has_partition, NoRestartReason::Partition),
        ];
        rows.into_iter().find_map(|(fits, no_restart_reason)| fits.then_some(no_restart_reason))
    }

    fn spec(&self, field: &str) -> &Value {
        self.requested.object.at(&["spec", field])
    }
}
