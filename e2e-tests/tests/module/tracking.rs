//! restamp's own annotations, and the `track` setting.

use crate::support::*;

#[rstest]
#[case::track(json!({"restamp/track": "true"}), &[APP, DB])]
#[case::as_people_type_it(json!({"restamp/track": " True\n"}), &[APP, DB])]
#[case::unquoted_in_a_custom_resource(json!({"restamp/track": true}), &[APP, DB])]
#[case::also_opts_in_alone(json!({"restamp/also": "configmap/a"}), &["configmap/a"])]
#[case::untidy_list(json!({"restamp/also": " ConfigMap/a ,,\r\n secret / b\nconfigmap/a,"}), &["configmap/a", "secret/b"])]
#[case::own_namespace_spelled_out(json!({"restamp/also": "shop/secret/db, secret/db"}), &[DB])]
#[case::except(json!({"restamp/track": "true", "restamp/except": DB}), &[APP])]
#[case::except_beats_also(json!({"restamp/also": "secret/a, secret/b", "restamp/except": "secret/a"}), &["secret/b"])]
fn annotations_choose_the_sources(#[case] annotations: Value, #[case] expected: &[&str]) {
    let mut shop = shop_with(expected);
    let admission = shop.write(web(annotations));
    assert_eq!(shop.tracked(), expected);
    assert_eq!((admission.lookups.len(), admission.warnings), (expected.len(), vec![]));
}

#[rstest]
#[case::no_opt_in(json!(null), json!({"team": "a"}))]
#[case::opt_out_beats_all_else(json!(null), json!({"restamp/track": "false", "restamp/also": DB, "reloader.stakater.com/auto": "true"}))]
#[case::opt_out_under_track_all(json!({"track": "all"}), json!({"restamp/track": "FALSE"}))]
fn an_untracked_workload_is_untouched(#[case] settings: Value, #[case] annotations: Value) {
    assert_untouched(shop(settings).write(web(annotations)));
}

#[rstest]
#[case::no_owner(json!(null), true)]
#[case::owner(json!([{"kind": "App", "name": "a"}]), true)]
#[case::controller(json!([{"kind": "App", "name": "a", "controller": true}]), false)]
fn track_all_leaves_out_what_an_operator_controls(#[case] owners: Value, #[case] is_tracked: bool) {
    let mut workload = web(json!(null));
    workload["metadata"]["ownerReferences"] = owners;
    assert_eq!(shop(json!({"track": "all"})).write(workload).mutated, is_tracked);
}

#[test]
fn also_makes_a_source_count_whole() {
    let mut shop = shop(json!(null));
    let mut workload = deployment("web", json!({"restamp/track": "true", "restamp/also": APP}), &[]);
    container(&mut workload)["env"] =
        json!([{"name": "P", "valueFrom": {"configMapKeyRef": {"name": "app-config", "key": "port"}}}]);
    shop.write(workload);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
}

#[rstest]
#[case::counts_alone(json!(null), &[APP, DB])]
#[case::yields_to_the_workloads(json!({"restamp/also": DB}), &[DB])]
#[case::yields_to_an_opt_out(json!({"restamp/track": "false"}), &[])]
fn an_opt_in_on_the_template(#[case] annotations: Value, #[case] expected: &[&str]) {
    let mut shop = shop(json!(null));
    let mut workload = web(annotations);
    workload["spec"]["template"]["metadata"]["annotations"] = json!({"restamp/track": "true"});
    shop.write(workload);
    assert_eq!(shop.tracked(), expected);
}

#[test]
fn a_hold_on_the_template_never_counts() {
    let mut shop = shop(json!(null));
    let mut workload = web(json!(null));
    workload["spec"]["template"]["metadata"]["annotations"] = json!({"restamp/track": "true", "restamp/hold": "true"});
    assert_eq!(shop.write(workload).warnings, ["ignoring restamp/hold on the pod template; put it on the workload"]);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
}

#[rstest]
fn an_ignored_source_stays_on_record_and_rolls_nothing(
    #[values("restamp/ignore", "reloader.stakater.com/ignore")] key: &str,
) {
    let mut shop = running(json!(null));
    shop.put(annotated(secret("db", json!({"password": "two"})), json!({key: "true"})));
    assert_stays(shop.touch(), &[]);
    assert_eq!(shop.record()["sources"][DB]["seen"], "skipped");
    shop.set_password("three");
    assert_stays(shop.touch(), &["recorded without a restart: now tracking secret/db"]);
    shop.set_password("four");
    assert_rolls(shop.touch(), DB);
}

#[rstest]
#[case::boolean("restamp/hold", "yes", "restamp/hold: ignoring \"yes\"; expected \"true\" or \"false\"")]
#[case::style("restamp/stamp", "label", "restamp/stamp: ignoring \"label\"; expected annotation, env or combined")]
#[case::no_kind("restamp/also", "db", "restamp/also: ignoring \"db\"; expected configmap/NAME or secret/NAME")]
#[case::path(
    "restamp/also",
    "secret/..%2f",
    "restamp/also: ignoring \"secret/..%2f\"; expected configmap/NAME or secret/NAME"
)]
#[case::escape_codes(
    "restamp/hold",
    "\u{1b}[2J\n.",
    "restamp/hold: ignoring \"\\u{1b}[2J\\n.\"; expected \"true\" or \"false\""
)]
#[case::key(
    "restamp/tracks",
    "true",
    "ignoring \"restamp/tracks\"; a workload takes restamp/track, also, except, keys, hold, stamp, rollout, window, order, restart and pin"
)]
fn what_cannot_be_understood_is_named(#[case] key: &str, #[case] value: &str, #[case] warning: &str) {
    let mut shop = running(json!(null));
    assert_stays(shop.annotate(key, Some(value)), &[warning]);
    shop.set_level("info");
    let may_be_a_hold = ["restamp/hold", "restamp/tracks"].contains(&key);
    assert_eq!(shop.touch().rolled, !may_be_a_hold);
    assert_eq!(shop.annotate(key, None).rolled, may_be_a_hold);
}

#[test]
fn a_typo_in_the_opt_in_is_no_opt_out_and_loses_no_change() {
    let mut shop = running(json!(null));
    shop.set_level("info");
    assert!(!shop.annotate("restamp/track", Some("ture")).rolled);
    assert_rolls(shop.annotate("restamp/track", Some("true")), APP);
}

#[rstest]
#[case("roll", "roll", [true, true])]
#[case("ignore", "roll", [false, true])]
#[case("roll", "ignore", [true, false])]
fn settings_say_whether_coming_and_going_are_changes(
    #[case] created: &str,
    #[case] deleted: &str,
    #[case] rolls: [bool; 2],
) {
    let mut shop = shop(json!({"onSourceCreated": created, "onSourceDeleted": deleted}));
    shop.write(web(json!({"restamp/also": "secret/extra"})));
    shop.put(secret("extra", json!({"a": "1"})));
    assert_eq!(shop.touch().rolled, rolls[0]);
    shop.put(secret("extra", json!({"a": "2"})));
    assert_rolls(shop.touch(), "secret/extra");
    shop.delete("secret/extra");
    assert_eq!(shop.touch().rolled, rolls[1]);
    assert_eq!(shop.receipt(), ["current"]);
}

#[rstest]
#[case::the_same("example", false)]
#[case::another("two", true)]
fn a_source_that_is_deleted_and_created_again_is_compared_all_the_same(#[case] password: &str, #[case] rolls: bool) {
    let mut shop = shop_with_key(json!({"onSourceCreated": "ignore", "onSourceDeleted": "ignore"}));
    shop.write(deployment("web", json!({"restamp/also": DB}), &[]));
    shop.delete(DB);
    assert_quiet(shop.touch());
    shop.set_password(password);
    assert_eq!(shop.touch().rolled, rolls);
}

#[test]
fn a_required_source_that_appears_is_a_change_whatever_the_setting() {
    let mut shop = shop(json!({"onSourceCreated": "ignore"}));
    shop.delete(DB);
    shop.stored = tracked_web();
    shop.touch();
    shop.set_password("two");
    assert_rolls(shop.touch(), DB);
}

#[test]
fn only_sources_that_the_selector_matches_count() {
    let mut shop = running(json!({"sourceSelector": "reload in (yes, always)"}));
    let labelled = |password: &str| {
        let mut source = secret("db", json!({"password": password}));
        source["metadata"]["labels"] = json!({"reload": "yes"});
        source
    };
    shop.put(labelled("two"));
    shop.set_level("info");
    assert_stays(shop.touch(), &["recorded without a restart: now tracking secret/db"]);
    shop.put(labelled("three"));
    assert_rolls(shop.touch(), DB);
}
