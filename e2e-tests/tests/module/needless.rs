//! Ordinary situations in which no pod has old content, so that none may restart.

use crate::support::*;

fn db(password: &str) -> Value {
    secret("db", json!({"password": password}))
}

fn key_reference() -> Value {
    json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}])
}

#[rstest]
#[case::as_created(written(db("two"), 5, &[5]), false)]
#[case::written_since(written(db("two"), 5, &[5, 6]), true)]
#[case::no_times(db("two"), true)]
fn a_required_source_that_arrives_after_its_workload(
    #[case] arrival: Value,
    #[case] rolls: bool,
    #[values("create", "edit")] write: &str,
) {
    let mut shop = if write == "edit" { running(json!(null)) } else { shop(json!(null)) };
    shop.delete(DB);
    let mut workload = tracked_web();
    container(&mut workload)["image"] = "app:2".into();
    shop.write(workload);
    assert_eq!(shop.receipt(), ["waiting secret/db"]);
    shop.put(arrival);
    assert_eq!(shop.touch().rolled, rolls);
    shop.put(written(db("three"), 9, &[9]));
    assert_rolls(shop.touch(), DB);
}

#[rstest]
#[case::adopted(json!(null), |shop: &mut Sandbox| {
    shop.stored = tracked_web();
    shop.touch();
})]
#[case::edit_that_may_be_apparent(json!({"refreshStamps": "onChange"}), |shop: &mut Sandbox| {
    shop.stored = tracked_web();
    shop.set_image("app:2");
})]
#[case::sidecar_starts_without_it(json!(null), |shop: &mut Sandbox| {
    let mut workload = tracked_web();
    let sidecar = json!({"name": "sidecar", "envFrom": [{"secretRef": {"name": "db", "optional": true}}]});
    workload["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    shop.write(workload);
})]
fn an_arrival_rolls_where_a_container_may_run_without_it(#[case] settings: Value, #[case] start: fn(&mut Sandbox)) {
    let mut shop = shop(settings);
    shop.delete(DB);
    start(&mut shop);
    shop.put(written(db("two"), 5, &[5]));
    assert_rolls(shop.touch(), DB);
}

#[test]
fn no_sidecar_starts_while_a_volume_lacks_its_source() {
    let mut shop = shop(json!(null));
    shop.delete(DB);
    let mut workload = tracked_web();
    container(&mut workload)["envFrom"][1]["secretRef"]["optional"] = true.into();
    workload["spec"]["template"]["spec"]["volumes"] = json!([{"name": "v", "secret": {"secretName": "db"}}]);
    shop.write(workload);
    shop.put(written(db("two"), 5, &[5]));
    assert_stays(shop.touch(), &[]);
}

#[rstest]
#[case::one_write(&[2, 7], Value::Null, false)]
#[case::pods_ready_after_it(&[7], complete_at(7), false)]
#[case::pods_not_ready_yet(&[7], json!({"replicas": 3, "updatedReplicas": 1, "readyReplicas": 2}), false)]
#[case::two_writes(&[6, 7], Value::Null, true)]
#[case::pods_ready_before_it(&[7], complete_at(6), true)]
#[case::pods_ready_nobody_knows_since_when(&[7], json!({"replicas": 1, "updatedReplicas": 1, "readyReplicas": 1}), true)]
fn a_required_key_that_arrives_after_its_workload(
    #[case] writes: &[usize],
    #[case] status: Value,
    #[case] rolls: bool,
) {
    let mut shop = shop(json!(null));
    shop.put(written(secret("db", json!({})), 1, &[2]));
    let mut workload = deployment("web", json!({"restamp/track": "true"}), &[]);
    container(&mut workload)["env"] = key_reference();
    shop.write(workload);
    shop.stored["status"] = status;
    shop.put(written(db("two"), 1, writes));
    assert_eq!(shop.touch().rolled, rolls);
}

#[rstest]
#[case::on_edit("onEdit", false)]
#[case::where_an_edit_may_be_apparent("onChange", true)]
fn a_new_image_during_a_hold_delivers_what_waited(#[case] refresh: &str, #[case] rolls_again: bool) {
    let mut shop = running(json!({"refreshStamps": refresh}));
    shop.annotate("restamp/hold", Some("true"));
    shop.set_level("info");
    shop.touch();
    shop.set_image("app:2");
    assert_eq!(shop.receipt(), [if rolls_again { "waiting configmap/app-config" } else { "current" }]);
    assert_eq!(shop.annotate("restamp/hold", None).rolled, rolls_again);
}

#[rstest]
#[case::only_matched(false)]
#[case::mounted(true)]
fn a_pruned_match_is_a_change_only_to_pods_that_use_it(#[case] is_mounted: bool) {
    let mut shop = shop(json!(null));
    let mut workload = deployment("web", json!({"configmap.reloader.stakater.com/reload": "app-.*"}), &[]);
    if is_mounted {
        container(&mut workload)["envFrom"] = json!([{"configMapRef": {"name": "app-config", "optional": true}}]);
    }
    shop.write(workload);
    shop.delete(APP);
    assert_eq!(shop.touch().rolled, is_mounted);
}

#[rstest]
#[case::nothing_changed(|_: &mut Sandbox| (), false)]
#[case::read_fails(|shop: &mut Sandbox| shop.break_reads(DB), false)]
#[case::source_changed(|shop: &mut Sandbox| shop.set_level("info"), true)]
#[case::source_added(|shop: &mut Sandbox| shop.stored["metadata"]["annotations"]["restamp/also"] = "secret/x".into(), true)]
fn a_workload_created_again_over_its_orphans(#[case] meanwhile: fn(&mut Sandbox), #[case] is_stamped: bool) {
    let mut shop = shop(json!(null));
    shop.stored = of_kind(tracked_web(), "apps/v1", "StatefulSet");
    shop.touch();
    meanwhile(&mut shop);
    let exported = std::mem::take(&mut shop.stored);
    shop.write(exported.clone());
    assert_eq!(shop.stored["spec"] != exported["spec"], is_stamped);
    shop.mend_reads(DB);
    assert_quiet(shop.touch());
}

#[test]
fn orphans_that_may_have_read_an_undone_change_are_restarted() {
    let mut shop = running(json!({"hold": true}));
    shop.set_level("info");
    shop.touch();
    shop.set_level("debug");
    let exported = std::mem::take(&mut shop.stored);
    shop.write(exported);
    assert_eq!(shop.stamps()["restamp/roll"], "1");
}

#[test]
fn a_template_that_its_controller_has_respelled_is_not_edited() {
    let mut shop = shop(json!(null));
    let mut manifest = of_kind(tracked_web(), "argoproj.io/v1alpha1", "Rollout");
    shop.stored = manifest.clone();
    container(&mut manifest)["resources"] = json!({"limits": {"cpu": 0.5}, "requests": {}});
    container(&mut shop.stored)["resources"] = json!({"limits": {"cpu": "500m"}});
    shop.stored["spec"]["template"]["metadata"]["creationTimestamp"] = Value::Null;
    shop.touch();
    assert_quiet(shop.write(manifest.clone()));
    container(&mut manifest)["resources"]["limits"]["cpu"] = 0.6.into();
    assert!(shop.write(manifest).rolled);
    assert_eq!(container(&mut shop.stored)["resources"]["limits"]["cpu"], 0.6);
}

#[test]
fn a_change_that_needs_no_restart_is_recorded_as_seen() {
    let mut shop = running(json!({"hold": true}));
    shop.set_level("info");
    shop.touch();
    let waived =
        "recorded without a restart: configmap/app-config changed, and restamp sync --no-restart skipped the restart";
    assert_stays(shop.ask(json!("noRestart")), &["receipt: current", waived]);
    shop.settings = json!(null);
    assert_quiet(shop.touch());
    shop.set_level("debug");
    assert_rolls(shop.touch(), APP);
}

#[rstest]
#[case::same_pods(|shop: &mut Sandbox| shop.touch(), false)]
#[case::new_pods(|shop: &mut Sandbox| shop.set_image("app:2"), true)]
fn a_source_that_returns_unchanged_rolls_only_a_sidecar_that_started_without_it(
    #[case] write: fn(&mut Sandbox) -> Admission,
    #[case] rolls: bool,
) {
    let mut shop = shop_with_key(json!(null));
    let mut workload = tracked_web();
    let sidecar = json!({"name": "sidecar", "envFrom": [{"secretRef": {"name": "db", "optional": true}}]});
    workload["spec"]["template"]["spec"]["containers"].as_array_mut().unwrap().push(sidecar);
    shop.write(workload);
    shop.delete(DB);
    write(&mut shop);
    shop.set_password("example");
    assert_eq!(shop.touch().rolled, rolls);
}

#[rstest]
#[case(json!({"check": {}}), true)]
#[case(json!("noRestart"), false)]
fn a_wait_outlasts_its_sources_absence_unless_it_is_waived(#[case] instruction: Value, #[case] rolls: bool) {
    let mut shop = running_with_key(json!({"hold": true}));
    shop.set_password("two");
    shop.touch();
    shop.delete(DB);
    shop.ask(instruction);
    shop.set_password("example");
    shop.settings["hold"] = false.into();
    assert_eq!(shop.touch().rolled, rolls);
}

#[test]
fn pods_that_start_while_a_source_is_deleted_are_known_to_lack_it() {
    let mut shop = shop(json!({"onSourceDeleted": "ignore"}));
    shop.write(deployment("web", json!({"restamp/also": DB}), &[]));
    shop.delete(DB);
    shop.set_image("app:2");
    shop.set_password("example");
    assert_rolls(shop.touch(), DB);
}

#[test]
fn an_arrival_in_doubt_rolls_even_where_the_old_fingerprint_is_of_other_keys() {
    let mut shop = shop(json!(null));
    let mut workload = deployment("web", json!({"restamp/track": "true"}), &[]);
    container(&mut workload)["env"] = key_reference();
    shop.write(workload);
    shop.edit(|workload| container(workload)["env"][0]["valueFrom"]["secretKeyRef"]["key"] = "user".into());
    shop.put(secret("db", json!({"user": "a"})));
    assert_rolls(shop.touch(), DB);
}

#[rstest]
#[case::kustomize("app-5c8h4m2t9g", "app-7b9f2k5d8c", false)]
#[case::helm("app-0a1b2c3d", "app-ffe4a9d0", false)]
#[case::spinnaker("app-v009", "app-v010", false)]
#[case::kapp("app-ver-9", "app-ver-10", false)]
#[case::another_source("app-5c8h4m2t9g", "app-flags-7b9f2k5d8c", true)]
#[case::words("app-config", "app-feature", true)]
#[case::shards("app-1", "app-2", true)]
fn the_next_version_of_a_used_source_is_no_change(#[case] used: &str, #[case] next: &str, #[case] rolls: bool) {
    let manifest = |name| deployment("web", json!({"configmap.reloader.stakater.com/reload": "app-.*"}), &[name]);
    let mut shop = shop(json!(null));
    shop.put(config_map(used, json!({"a": "1"})));
    shop.write(manifest(used));
    shop.put(config_map(next, json!({"a": "2"})));
    assert_eq!(shop.touch().rolled, rolls);
    assert!(shop.write(manifest(next)).rolled);
    shop.delete(&format!("configmap/{used}"));
    assert_stays(shop.touch(), &[]);
    shop.put(config_map(next, json!({"a": "3"})));
    assert_rolls(shop.touch(), &format!("configmap/{next}"));
}

#[rstest]
#[case::scaled_to_zero(json!({"restamp/order": "1"}), json!(0), json!({}), true)]
#[case::outside_its_window(json!({"restamp/window": "1:00-2:00"}), json!(0), json!({}), true)]
#[case::on_no_node(json!({"restamp/order": "1"}), json!(null), json!({"observedGeneration": 2, "desiredNumberScheduled": 0}), true)]
#[case::nodes_not_counted_yet(json!({"restamp/order": "1"}), json!(null), json!({"observedGeneration": 1, "desiredNumberScheduled": 0}), false)]
#[case::a_pod_is_left(json!({"restamp/order": "1"}), json!(0), json!({"replicas": 1}), false)]
#[case::a_pod_is_coming(json!({"restamp/order": "1"}), json!(1), json!({}), false)]
#[case::held(json!({"restamp/order": "1", "restamp/hold": "true"}), json!(0), json!({}), false)]
fn a_paced_workload_with_no_pods_takes_a_change_at_once(
    #[case] mut annotations: Value,
    #[case] replicas: Value,
    #[case] status: Value,
    #[case] takes_it: bool,
    #[values("rollout", "restartAt")] restart: &str,
) {
    (annotations["restamp/track"], annotations["restamp/restart"]) = ("true".into(), restart.into());
    let mut shop = shop(json!(null));
    shop.write(of_kind(web(annotations), "argoproj.io/v1alpha1", "Rollout"));
    shop.stored["metadata"]["generation"] = 2.into();
    (shop.stored["spec"]["replicas"], shop.stored["status"]) = (replicas, status);
    shop.set_level("info");
    shop.touch();
    // An autoscaler writes the scale subresource, which the policy does not see.
    shop.stored["spec"]["replicas"] = 1.into();
    assert_eq!(shop.receipt(), [if takes_it { "current" } else { "waiting configmap/app-config" }]);
}
