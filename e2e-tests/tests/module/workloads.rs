//! Which requests are about a workload, and where its template is.

use crate::support::*;

#[rstest]
#[case("apps/v1", "Deployment")]
#[case("apps/v1", "StatefulSet")]
#[case("apps/v1", "DaemonSet")]
#[case("extensions/v1beta1", "Deployment")]
#[case("extensions/v1beta1", "DaemonSet")]
#[case("apps.openshift.io/v1", "DeploymentConfig")]
#[case("argoproj.io/v1alpha1", "Rollout")]
fn a_built_in_kind_is_stamped(#[case] api_version: &str, #[case] kind: &str) {
    let mut shop = shop(json!(null));
    assert_eq!(shop.write(of_kind(tracked_web(), api_version, kind)).warnings, NONE);
    assert_eq!(shop.stamps()["checksum/secret-db"], DB_DIGEST);
}

#[test]
fn a_cron_job_is_stamped_in_its_jobs_template() {
    let (shop, admission) = running_cron_job(json!(null), json!({"restamp/track": "true"}));
    assert_eq!(admission.warnings, NONE);
    assert_eq!(shop.stamps()["checksum/secret-db"], DB_DIGEST);
}

#[test]
fn a_kind_from_the_settings_is_stamped_at_its_pointer() {
    let pointer = "/spec/pools/0/a~1b";
    let mut shop = shop(json!({"workloads": [{"group": "example.com", "kind": "Fleet", "templatePath": pointer}]}));
    let mut fleet = of_kind(tracked_web(), "example.com/v1", "Fleet");
    fleet["spec"] = json!({"pools": [{"a/b": fleet["spec"]["template"]}]});
    shop.template_pointer = pointer.into();
    shop.write(fleet);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
}

#[rstest]
#[case("v1", "Pod")]
#[case("v1", "ReplicationController")]
#[case("apps/v1", "ReplicaSet")]
#[case("example.com/v1", "Deployment")]
fn another_kind_is_untouched(#[case] api_version: &str, #[case] kind: &str) {
    let settings = json!({"track": "all", "settingsFrom": {"namespace": "ops", "name": "restamp"}});
    assert_untouched(shop(settings).write(of_kind(tracked_web(), api_version, kind)));
}

#[rstest]
#[case::subresource(|request: &mut Value| request["subResource"] = "status".into())]
#[case::delete(|request: &mut Value| request["operation"] = "DELETE".into())]
#[case::connect(|request: &mut Value| request["operation"] = "CONNECT".into())]
#[case::being_deleted(|request: &mut Value| request["object"]["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z".into())]
fn a_request_that_starts_no_pods_is_untouched(#[case] change: fn(&mut Value)) {
    let mut shop = running(json!(null));
    shop.set_level("info");
    let mut request = shop.request(shop.stored.clone());
    change(&mut request);
    assert_untouched(shop.admit(&request));
}

#[rstest]
#[case::paused(tracked_web(), "paused", json!(true), "the workload is paused; resume its rollout")]
#[case::on_delete(of_kind(tracked_web(), "apps/v1", "StatefulSet"), "updateStrategy", json!({"type": "OnDelete"}), "the update strategy is OnDelete; delete the pods, or set restamp/restart to evict")]
#[case::no_trigger(of_kind(tracked_web(), "apps.openshift.io/v1", "DeploymentConfig"), "triggers", json!([{"type": "ImageChange"}]), "there is no ConfigChange trigger; add one, or start the rollout yourself")]
#[case::partition(of_kind(tracked_web(), "apps/v1", "StatefulSet"), "updateStrategy", json!({"rollingUpdate": {"partition": 2}}), "the update strategy has a partition, which keeps some pods as they are; lower the partition")]
fn a_stamp_that_restarts_nothing_by_itself_says_so(
    #[case] mut workload: Value,
    #[case] field: &str,
    #[case] value: Value,
    #[case] cause: &str,
) {
    let mut shop = shop(json!(null));
    let warning = format!("pods will not restart by themselves: {cause}");
    workload["spec"][field] = value;
    assert_eq!(shop.write(workload).warnings, [&*warning]);
    assert_quiet(shop.touch());
    shop.set_level("info");
    assert_eq!(shop.touch().warnings, ["rolling: configmap/app-config changed", &warning]);
    assert_eq!(shop.check().warnings, ["receipt: current", &warning]);
}

#[test]
fn a_rollout_with_a_workload_ref_points_to_the_deployment() {
    let mut rollout = of_kind(tracked_web(), "argoproj.io/v1alpha1", "Rollout");
    rollout["spec"] = json!({"workloadRef": {"kind": "Deployment", "name": "web"}});
    let admission = shop(json!(null)).write(rollout);
    assert!(!admission.mutated);
    assert_eq!(admission.warnings, ["not stamped: this Rollout has a workloadRef; annotate the Deployment instead"]);
}

#[test]
fn an_untracked_workload_answers_a_touch_too() {
    let mut shop = shop(json!(null));
    shop.write(web(json!(null)));
    assert_eq!(shop.receipt(), ["untracked"]);
}
