//! The ways back to an earlier version: a failed release, `kubectl rollout undo` and `restamp rollout undo`.

use super::*;

const BEHIND: &str = "behind: configmap/app-config was undone, so the pods keep an earlier version; change the source, or run restamp rollout resume";

fn release(shop: &mut Sandbox, level: &str, at: u64) {
    shop.set_level(level);
    shop.touch();
    shop.copy(APP);
    assert!(shop.ask(json!({"release": {"at": at, "token": shop.token(), "verdict": "pending"}})).rolled);
}

fn apply(shop: &mut Sandbox, workload: Value) -> Admission {
    let mut request = shop.request(workload);
    request["options"] = json!({"fieldManager": "kubectl"});
    shop.admit(&request)
}

/// On `debug` again, after `oops` has failed.
fn rolled_back(settings: Value) -> (Sandbox, Value) {
    let mut shop = pinned(settings);
    let good = shop.template().clone();
    release(&mut shop, "oops", 10);
    shop.stored["status"] = json!({"replicas": 3, "updatedReplicas": 1});
    assert!(shop.ask(json!({"judge": {"at": 10, "verdict": "failed"}})).rolled);
    (shop, good)
}

#[rstest]
fn a_failed_release_returns_to_the_very_template_before(
    #[values("annotation", "env")] stamp: &str,
    #[values("onEdit", "always")] refresh: &str,
) {
    let (mut shop, good) = rolled_back(json!({"rollout": "paced", "stamp": stamp, "refreshStamps": refresh}));
    assert_eq!(*shop.template(), good);
    let (record, versions) = (shop.record(), shop.versions(APP));
    assert_eq!((&versions["trial"]["verdict"], &versions["trial"]["rolledBack"]), (&json!("failed"), &json!(true)));
    assert_eq!(versions["rejected"]["halt"]["workload"], "shop/deployment/web");
    assert!(shop.check().warnings.concat().contains("rolling back: configmap/app-config"));
    shop.stored["status"] = complete_at(20);
    for admission in [shop.ask(json!({"judge": {"at": 10, "verdict": "passed"}})), apply(&mut shop, pinned_web())] {
        assert!(
            !admission.rolled && admission.warnings.concat().contains("rolled back: configmap/app-config"),
            "{admission:?}"
        );
        assert_eq!(shop.record(), record);
    }
}

#[test]
fn after_a_rollback_a_revert_restarts_nothing_and_a_fix_waits_for_its_turn() {
    let (mut shop, _) = rolled_back(json!({"rollout": "paced"}));
    shop.set_level("info");
    assert!(!shop.touch().rolled);
    assert_eq!(shop.versions(APP)["rejected"], Value::Null);
    shop.set_level("debug");
    assert_stays(shop.touch(), &[]);
    assert_eq!(
        (&shop.versions(APP)["trial"]["verdict"], shop.receipt()),
        (&json!("passed"), vec!["current".to_owned()])
    );
}

#[test]
fn a_rollback_passes_over_a_version_that_never_passed() {
    let mut shop = pinned(json!({"rollout": "paced"}));
    release(&mut shop, "info", 10);
    shop.ask(json!({"judge": {"at": 10, "verdict": "passed"}}));
    release(&mut shop, "doubtful", 20);
    release(&mut shop, "oops", 30);
    shop.ask(json!({"judge": {"at": 30, "verdict": "failed"}}));
    assert_pinned_to(&shop, "info");
    release(&mut shop, "oops again", 40);
    shop.ask(json!({"judge": {"at": 40, "verdict": "failed"}}));
    assert_pinned_to(&shop, "info");
}

#[rstest]
fn a_rollback_keeps_the_new_stamp_of_a_source_that_is_not_pinned(#[values("annotation", "combined")] stamp: &str) {
    let mut shop = pinned(json!({"rollout": "paced", "stamp": stamp}));
    let before = shop.template().clone();
    shop.set_password("other");
    release(&mut shop, "oops", 10);
    shop.ask(json!({"judge": {"at": 10, "verdict": "failed"}}));
    assert_pinned_to(&shop, "debug");
    assert_ne!(*shop.template(), before, "the old pods have the old password");
}

#[test]
fn a_rollback_of_an_on_delete_workload_evicts_at_once() {
    let mut shop = pinning_shop(json!({"rollout": "paced", "restart": {"StatefulSet": "evict"}}));
    let mut db = of_kind(pinned_web(), "apps/v1", "StatefulSet");
    db["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
    shop.write(db);
    shop.copy(APP);
    release(&mut shop, "oops", 10);
    shop.ask(json!({"judge": {"at": 10, "verdict": "failed"}}));
    assert_eq!(shop.record()["owed"], json!({"restart": "evict", "roll": 2, "sources": [APP], "forced": true}));
}

#[rstest]
fn an_edit_does_not_take_a_halted_version(#[values(true, false)] has_failed_itself: bool) {
    let mut shop = pinned(json!({"rollout": "paced"}));
    let edit = if has_failed_itself {
        (shop, _) = rolled_back(json!({"rollout": "paced"}));
        shop.edit(|workload| workload["spec"]["template"]["metadata"]["labels"]["chart"] = "2".into())
    } else {
        shop.set_level("oops");
        shop.touch();
        let halt = json!({"halt": [{"source": APP, "seen": "SEEN", "halt": {"workload": "shop/deployment/api"}}]});
        shop.ask(shop.filled_in(&halt, APP));
        shop.set_image("app:2")
    };
    assert!(edit.rolled && edit.warnings.concat().contains("this edit keeps the pods on their version"), "{edit:?}");
    assert_pinned_to(&shop, "debug");
    assert_eq!(shop.stamps()["checksum/configmap-app-config"], APP_DIGEST);
    assert!(!shop.touch().wrote && shop.versions(APP)["rejected"]["halt"].is_object());

    shop.set_level("info");
    shop.set_image("app:3");
    assert_pinned_to(&shop, "info");
}

/// Back on `debug`, while the source holds `info`. A Deployment's undo brings the old annotations too.
fn undone(way: &str, settings: Value) -> Sandbox {
    let mut shop = pinned(settings);
    let revision = shop.stored.clone();
    shop.set_level("info");
    if way == "with an image" {
        shop.set_image("app:2")
    } else {
        shop.touch()
    };
    let admission = match way {
        "instruction" => shop.ask(json!({"undo": APP})),
        "template" => shop.edit(|workload| workload["spec"] = revision["spec"].clone()),
        _ => shop.write(revision.clone()),
    };
    assert_eq!(admission.warnings.last().unwrap(), BEHIND);
    assert_eq!(*shop.template(), revision["spec"]["template"]);
    shop
}

#[rstest]
fn an_undo_stays_through_re_applies_touches_and_other_changes(
    #[values("revision", "template", "with an image", "instruction")] way: &str,
    #[values("onEdit", "always")] refresh: &str,
) {
    let mut shop = undone(way, json!({"refreshStamps": refresh}));
    assert_stays(apply(&mut shop, pinned_web()), &[BEHIND]);
    assert_stays(shop.check(), &["receipt: waiting configmap/app-config", BEHIND]);
    shop.ask(json!({"undo": APP}));
    shop.set_password("other");
    assert_rolls(shop.touch(), DB);
    shop.edit(|workload| workload["spec"]["template"]["metadata"]["labels"]["chart"] = "2".into());
    shop.set_image("app:3");
    assert_pinned_to(&shop, "debug");
}

#[rstest]
#[case::a_change(|shop: &mut Sandbox| { shop.set_level("warn"); shop.touch() }, "warn", true)]
#[case::a_revert(|shop: &mut Sandbox| { shop.set_level("debug"); shop.touch() }, "debug", false)]
#[case::a_person(|shop: &mut Sandbox| shop.ask(json!({"now": {"at": 1}})), "info", true)]
#[case::a_resume(|shop: &mut Sandbox| shop.ask(shop.filled_in(&json!({"steer": {"source": APP, "seen": "SEEN", "steering": "resume", "overrides": []}}), APP)), "info", true)]
fn what_ends_an_undo(#[case] act: fn(&mut Sandbox) -> Admission, #[case] level: &str, #[case] rolls: bool) {
    let mut shop = undone("template", json!({}));
    assert_eq!(act(&mut shop).rolled, rolls);
    assert_pinned_to(&shop, level);
    assert_eq!(shop.receipt(), ["current"]);
}

/// `kubectl argo rollouts undo` leaves the defaults of a ReplicaSet's template in the Rollout.
#[test]
fn an_apply_that_drops_only_defaults_does_not_end_an_undo() {
    let (mut shop, manifest) = (pinning_shop(json!({})), of_kind(pinned_web(), "argoproj.io/v1alpha1", "Rollout"));
    shop.write(manifest.clone());
    let mut revision = shop.template().clone();
    revision["spec"]["containers"][0]["imagePullPolicy"] = "IfNotPresent".into();
    shop.set_level("info");
    shop.touch();
    shop.edit(|workload| workload["spec"]["template"] = revision);
    assert_eq!(apply(&mut shop, manifest.clone()).warnings, [BEHIND]);
    assert_pinned_to(&shop, "debug");
    assert_eq!(shop.template()["spec"], manifest["spec"]["template"]["spec"]);
}

#[test]
fn an_undo_of_a_change_that_still_waits_goes_back_no_further() {
    let mut shop = pinned(json!({"rollout": "paced"}));
    release(&mut shop, "info", 10);
    shop.ask(json!({"judge": {"at": 10, "verdict": "passed"}}));
    shop.set_level("warn");
    shop.touch();
    assert!(!shop.ask(json!({"undo": APP})).rolled);
    assert_pinned_to(&shop, "info");
}

#[test]
fn applying_an_old_export_is_no_undo() {
    let mut shop = pinned(json!({}));
    let export = shop.stored.clone();
    shop.set_level("info");
    shop.touch();
    assert!(!apply(&mut shop, export).rolled);
}

#[test]
fn a_plan_of_opentofu_from_before_a_rollout_is_no_undo() {
    let mut shop = pinned(json!({}));
    let planned = shop.stored["spec"].clone();
    shop.set_level("info");
    shop.touch();
    shop.edit(|workload| {
        let fields = json!({"f:spec": {"f:template": {"f:metadata": {"f:annotations": {format!("f:{PINS}"): {}}}}}});
        workload["metadata"]["managedFields"] = json!([{"manager": "HashiCorp", "fieldsV1": fields}]);
        workload["spec"] = planned;
    });
    assert_pinned_to(&shop, "info");
}

#[test]
fn an_undo_keeps_a_waiting_workload_where_it_is_and_fails_a_canary() {
    let mut shop = pinned(json!({"rollout": "paced"}));
    assert!(shop.ask(json!({"undo": APP})).warnings.concat().contains("not undone"));
    release(&mut shop, "info", 10);
    assert!(shop.ask(json!({"undo": APP})).rolled);
    assert_eq!(shop.versions(APP)["trial"]["verdict"], "failed");

    shop.set_level("warn");
    shop.touch();
    assert!(!shop.ask(json!({"undo": APP})).rolled);
    assert_pinned_to(&shop, "debug");
    assert_eq!((&shop.record()["wait"], shop.touch().warnings), (&Value::Null, vec![BEHIND.to_owned()]));
}

#[test]
fn an_edit_with_no_field_manager_that_passes_the_policy_twice_is_no_undo() {
    let mut shop = pinned(json!({"rollout": "paced"}));
    release(&mut shop, "info", 10);
    shop.set_level("warn");
    let mut edited = shop.stored.clone();
    edited["spec"]["template"]["metadata"]["labels"]["chart"] = "2".into();
    let mut request = shop.request(edited);
    shop.admit(&request);
    let first = shop.versions(APP);
    request["object"] = shop.stored.clone();
    shop.admit(&request);
    assert_pinned_to(&shop, "warn");
    let second = shop.versions(APP);
    assert_eq!((&second["trial"]["verdict"], &second["good"]), (&json!("pending"), &first["good"]));
}
