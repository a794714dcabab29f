//! Whoever creates a Job from a CronJob is told if its pods will get an earlier version.

use super::*;

const BEHIND: &str = "this Job gets an earlier version of configmap/app-config, to which its CronJob is still pinned; see restamp status, and create the Job again once the CronJob is current";

/// What `kubectl create job --from` sends for a CronJob that reads the key `level`, and is pinned to this version.
fn job(version: &str) -> Value {
    let key = json!({"name": "app-config", "key": "level", "optional": true});
    let container = json!({"name": "app", "env": [{"name": "LEVEL", "valueFrom": {"configMapKeyRef": key}}]});
    let pins = json!({PINS: format!("{APP}={version}")});
    let metadata = json!({
        "name": "now",
        "annotations": {"cronjob.kubernetes.io/instantiate": "manual"},
        "ownerReferences": [{"kind": "CronJob", "name": "nightly", "controller": true}],
    });
    let template = json!({"metadata": {"annotations": pins}, "spec": {"containers": [container]}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": template}})
}

fn shop_with_copy() -> Sandbox {
    let shop = pinning_shop(json!({}));
    shop.copy(APP);
    shop
}

#[rstest]
#[case::changed(|shop: &Sandbox| shop.set_level("info"), &[BEHIND])]
#[case::current(|_: &Sandbox| (), &[])]
#[case::a_key_that_it_does_not_see(|shop: &Sandbox| shop.put(config_map("app-config", json!({"level": "debug"}))), &[])]
#[case::deleted(|shop: &Sandbox| shop.delete(APP), &[])]
#[case::unreadable(|shop: &Sandbox| shop.break_reads(APP), &[])]
fn its_creator_is_warned_and_the_job_stays_as_it_is(#[case] change: fn(&Sandbox), #[case] expected: &[&str]) {
    let mut shop = shop_with_copy();
    change(&shop);
    let admission = shop.write(job(&version_at("debug")));
    assert!(admission.refusal.is_none() && !admission.mutated, "{admission:?}");
    assert_eq!(admission.warnings, expected);
}

#[rstest]
#[case::pinned_to_its_absence("0000000000000000", &[BEHIND])]
#[case::the_pods_get_the_live_source("0123456789abcdef", &[])]
fn a_pin_with_no_copy(#[case] version: &str, #[case] expected: &[&str]) {
    assert_eq!(shop_with_copy().write(job(version)).warnings, expected);
}

#[rstest]
#[case::scheduled("/metadata/annotations", json!({}))]
#[case::a_source_that_it_does_not_name("/spec/template/spec/containers/0/env", json!([]))]
fn nothing_is_read_for_another_job(#[case] pointer: &str, #[case] value: Value) {
    let (mut shop, mut job) = (shop_with_copy(), job(&version_at("debug")));
    shop.set_level("info");
    *job.pointer_mut(pointer).unwrap() = value;
    assert_untouched(shop.write(job));
}
