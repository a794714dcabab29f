//! The policy's half of the restart mechanisms: what it owes, and when that is done.

use crate::support::*;

/// 2026-01-01T00:00:05Z, from `date +%s`.
fn done() -> Value {
    json!({"done": {"roll": 1, "at": 1767225605}})
}

fn rollout(annotations: Value) -> Value {
    let mut rollout = of_kind(web(annotations), "argoproj.io/v1alpha1", "Rollout");
    rollout["metadata"]["annotations"]["restamp/track"] = "true".into();
    rollout
}

fn restarting_rollout() -> Value {
    rollout(json!({"restamp/restart": "restartAt"}))
}

fn stateful_set(strategy: &str) -> Value {
    let mut set = of_kind(web(json!({"restamp/track": "true", "restamp/restart": "evict"})), "apps/v1", "StatefulSet");
    set["spec"]["updateStrategy"] = json!({"type": strategy});
    set
}

fn changed(settings: Value, workload: Value) -> (Sandbox, Admission) {
    let mut shop = shop(settings);
    assert_eq!(shop.write(workload).warnings, NONE);
    shop.set_level("info");
    let admission = shop.touch();
    (shop, admission)
}

#[rstest]
#[case::own(json!(null), restarting_rollout())]
#[case::reloader(json!(null), rollout(json!({"reloader.stakater.com/rollout-strategy": "restart"})))]
#[case::setting(json!({"restart": {"Rollout": "restartAt"}}), rollout(json!({})))]
fn restart_at_is_set_once_and_the_template_is_left_alone(#[case] settings: Value, #[case] manifest: Value) {
    let (mut shop, admission) = changed(settings, manifest.clone());
    let owed =
        "waiting: configmap/app-config changed, and the restart by restartAt is left to restamp watch or restamp sync";
    assert_stays(admission, &["rolling: configmap/app-config changed", owed]);
    assert_eq!(shop.receipt(), ["waiting configmap/app-config"]);
    assert!(!shop.ask(json!({"done": {"roll": 2, "at": 1}})).wrote);
    assert_stays(shop.ask(done()), &["receipt: current"]);
    assert_eq!((&shop.stored["spec"]["restartAt"], shop.template()), (&time(5).into(), &manifest["spec"]["template"]));
    assert!(!shop.ask(json!({"done": {"roll": 1, "at": 1767225699}})).wrote);
    assert_quiet(shop.write(manifest));
    assert_quiet(shop.edit(|rollout| rollout["spec"]["restartAt"] = time(4).into()));
    assert!(!shop.edit(|rollout| rollout["spec"]["restartAt"] = time(6).into()).mutated);
    assert!(!shop.touch().mutated);
}

#[rstest]
#[case::hold(|shop: &mut Sandbox| _ = shop.annotate("restamp/hold", Some("true")))]
#[case::typo(|shop: &mut Sandbox| _ = shop.annotate("restamp/restart", Some("restart")))]
#[case::missing(|shop: &mut Sandbox| shop.delete(DB))]
#[case::unreadable(|shop: &mut Sandbox| shop.break_reads(DB))]
#[case::untracked_and_missing(|shop: &mut Sandbox| {
    shop.annotate("restamp/except", Some(DB));
    shop.delete(DB);
})]
#[case::a_paced_change_waits(|shop: &mut Sandbox| {
    shop.annotate("restamp/rollout", Some("paced"));
    shop.set_password("two");
})]
fn an_owed_restart_is_held(#[case] obstruct: fn(&mut Sandbox)) {
    let (mut shop, _) = changed(json!(null), restarting_rollout());
    assert_eq!(shop.record()["owed"], json!({"restart": "restartAt", "roll": 1, "sources": [APP]}));
    obstruct(&mut shop);
    shop.ask(done());
    assert_eq!((&shop.record()["owed"]["held"], &shop.stored["spec"]["restartAt"]), (&json!(true), &Value::Null));
}

#[test]
fn a_restart_at_stays_owed_under_another_mechanism_and_ends_with_new_pods() {
    let (mut shop, _) = changed(json!(null), restarting_rollout());
    shop.annotate("restamp/restart", None);
    assert_eq!(shop.receipt(), ["waiting configmap/app-config"]);
    shop.set_image("app:2");
    assert_eq!(shop.receipt(), ["current"]);
}

#[test]
fn a_restart_at_that_restamp_does_not_use_is_the_users_to_remove() {
    let mut shop = shop(json!(null));
    shop.write(rollout(json!({})));
    shop.edit(|rollout| rollout["spec"]["restartAt"] = time(6).into());
    shop.write(rollout(json!({})));
    assert_eq!(shop.stored["spec"]["restartAt"], Value::Null);
}

#[test]
fn a_change_that_comes_with_the_end_of_a_restart_owes_another() {
    let (mut shop, _) = changed(json!(null), restarting_rollout());
    shop.set_password("two");
    shop.ask(done());
    shop.check();
    assert_eq!(shop.record()["owed"], json!({"restart": "restartAt", "roll": 2, "sources": [APP, DB]}));
    assert_eq!(shop.stored["spec"]["restartAt"], Value::Null);
}

#[rstest]
#[case("OnDelete", json!("evict"))]
#[case("RollingUpdate", Value::Null)]
fn eviction_is_owed_only_where_no_controller_replaces_the_pods(#[case] strategy: &str, #[case] owed: Value) {
    let (mut shop, admission) = changed(json!(null), stateful_set(strategy));
    assert_rolls(admission, APP);
    shop.set_image("staged:2");
    assert_eq!(shop.record()["owed"]["restart"], owed);
    shop.ask(done());
    assert_eq!((shop.receipt(), &shop.stored["spec"]["restartAt"]), (vec!["current".into()], &Value::Null));
}

#[rstest]
#[case::annotation_removed(|shop: &mut Sandbox| shop.annotate("restamp/restart", None))]
#[case::waived(|shop: &mut Sandbox| shop.ask(json!("noRestart")))]
fn eviction_can_be_called_off(#[case] call_off: fn(&mut Sandbox) -> Admission) {
    let (mut shop, _) = changed(json!(null), stateful_set("OnDelete"));
    call_off(&mut shop);
    assert_eq!(shop.record()["owed"], Value::Null);
}

#[test]
fn a_mistyped_mechanism_keeps_what_is_owed() {
    let (mut shop, _) = changed(json!(null), stateful_set("OnDelete"));
    shop.annotate("restamp/restart", Some("evcit"));
    assert_eq!(shop.record()["owed"], json!({"restart": "evict", "roll": 1, "sources": [APP], "held": true}));
}

#[test]
fn a_job_obeys_pace_and_window_even_through_an_edit() {
    let annotations = json!({"restamp/track": "true", "restamp/window": "22:00-23:00"});
    let (mut shop, _) = running_cron_job(json!({"restart": {"CronJob": "job"}}), annotations);
    shop.set_level("info");
    shop.edit(|cron_job| cron_job["spec"]["jobTemplate"]["spec"]["template"]["spec"]["hostname"] = "a".into());
    assert_eq!(shop.record()["owed"], Value::Null);
    shop.ask(json!({"release": {"at": 1, "token": shop.token(), "verdict": "exempt"}}));
    assert_eq!(shop.record()["owed"], json!({"restart": "job", "roll": 1, "sources": [APP], "window": "22:00-23:00"}));
    shop.annotate("restamp/hold", Some("true"));
    shop.ask(json!({"now": {"at": 2}}));
    shop.annotate("restamp/hold", None);
    assert_eq!(shop.record()["owed"]["window"], "22:00-23:00", "an override that a hold refused is none");
    shop.ask(json!({"now": {"at": 2}}));
    shop.touch();
    assert_eq!(shop.record()["owed"]["window"], Value::Null);
}

#[test]
fn a_mechanism_that_the_kind_lacks_is_named_and_it_rolls_as_usual() {
    let mut shop = running(json!(null));
    let warning = "ignoring the restart by job; this kind has no such mechanism";
    assert_stays(shop.annotate("restamp/restart", Some("Job")), &[warning]);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    assert_eq!(shop.receipt(), ["current"]);
}
