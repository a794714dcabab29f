//! The annotations of fabric8, Reloader and Wave.

use crate::support::*;

const AUTO: &str = "reloader.stakater.com/auto";
const RELOAD: &str = "configmap.reloader.stakater.com/reload";
const FABRIC8: &str = "configmap.fabric8.io/update-on-change";
const WAVE: &str = "wave.pusher.com/update-on-config-change";

fn with_pattern(pattern: &str) -> Sandbox {
    let mut shop = shop(json!(null));
    shop.write(deployment("web", json!({RELOAD: pattern}), &[]));
    shop
}

#[rstest]
#[case::fabric8(json!({FABRIC8: "app-config, other"}), &[APP, "configmap/other"])]
#[case::auto(json!({AUTO: "true"}), &[APP, DB])]
#[case::go_boolean(json!({AUTO: "1"}), &[APP, DB])]
#[case::config_maps_only(json!({"configmap.reloader.stakater.com/auto": "t"}), &[APP])]
#[case::secrets_only(json!({"secret.reloader.stakater.com/auto": "TRUE"}), &[DB])]
#[case::one_kind_switched_off(json!({AUTO: "true", "secret.reloader.stakater.com/auto": "false"}), &[APP])]
#[case::reload(json!({RELOAD: "a,b", "secret.reloader.stakater.com/reload": "db"}), &["configmap/a", "configmap/b", DB])]
#[case::reload_beside_auto_off(json!({AUTO: "false", RELOAD: "a"}), &["configmap/a"])]
#[case::pattern(json!({RELOAD: "app-.*"}), &[APP])]
#[case::exclude_config_map(json!({AUTO: "true", "configmaps.exclude.reloader.stakater.com/reload": "app-config"}), &[DB])]
#[case::exclude_secret(json!({AUTO: "true", "secrets.exclude.reloader.stakater.com/reload": "db"}), &[APP])]
#[case::pause_period(json!({AUTO: "true", "deployment.reloader.stakater.com/pause-period": "5m"}), &[APP, DB])]
#[case::wave(json!({WAVE: "true"}), &[APP, DB])]
#[case::wave_extras(
    json!({WAVE: "true", "wave.pusher.com/extra-configmaps": "a", "wave.pusher.com/extra-secrets": "shop/b"}),
    &["configmap/a", APP, "secret/b", DB]
)]
#[case::moved_from_one_tool_to_another(json!({WAVE: "false", AUTO: "true"}), &[APP, DB])]
fn another_tools_annotations_choose_the_sources(#[case] annotations: Value, #[case] expected: &[&str]) {
    let mut shop = shop_with(expected);
    assert_eq!(shop.write(web(annotations)).warnings, NONE);
    assert_eq!(shop.tracked(), expected);
}

#[rstest]
fn an_explicit_false_opts_out_under_track_all(#[values(AUTO, WAVE)] key: &str) {
    assert_untouched(shop(json!({"track": "all"})).write(web(json!({key: "false"}))));
}

#[rstest]
#[case("fabric8", json!({FABRIC8: "app-config"}))]
#[case("reloader", json!({AUTO: "true"}))]
#[case("wave", json!({WAVE: "true"}))]
fn a_dialect_counts_only_while_it_is_listed(#[case] dialect: &str, #[case] annotations: Value) {
    let others: Vec<&str> = ["fabric8", "reloader", "wave"].into_iter().filter(|other| *other != dialect).collect();
    assert_untouched(shop(json!({"dialects": others})).write(web(annotations.clone())));
    assert!(shop(json!({"dialects": [dialect]})).write(web(annotations)).mutated);
}

#[test]
fn fabric8s_variable_is_kept_at_adoption_and_updated_in_place() {
    let mut shop = shop(json!({"envToken": "readable"}));
    let env =
        |token: &str| json!([{"name": "FABRIC8_APP_CONFIG_CONFIGMAP", "value": token}, {"name": "B", "value": "2"}]);
    shop.stored = web(json!({FABRIC8: "app-config"}));
    container(&mut shop.stored)["env"] = env("older");
    assert!(!shop.touch().rolled);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    assert_eq!(container(&mut shop.stored)["env"], env("level=info;port=8080"));
}

#[test]
fn search_tracks_a_used_source_while_it_carries_match() {
    let mut shop = shop(json!(null));
    let matching = |password: &str| {
        annotated(secret("db", json!({"password": password})), json!({"reloader.stakater.com/match": "true"}))
    };
    shop.write(web(json!({"reloader.stakater.com/search": "true"})));
    assert_eq!(shop.record()["sources"], json!({APP: {"seen": "skipped"}, DB: {"seen": "skipped"}}));
    shop.put(matching("example"));
    assert_stays(shop.touch(), &["recorded without a restart: now tracking secret/db"]);
    shop.set_level("info");
    assert_quiet(shop.touch());
    shop.put(matching("two"));
    assert_rolls(shop.touch(), DB);
}

#[test]
fn a_pattern_is_on_record_and_its_matches_roll_by_coming_and_changing_but_not_by_going() {
    let mut shop = with_pattern("feature-[0-9]+");
    assert_eq!(shop.record()["patterns"], json!({"configmap/feature-[0-9]+": true}));
    shop.put(config_map("feature-x", json!({})));
    assert_quiet(shop.touch());
    for value in ["1", "2"] {
        shop.put(config_map("feature-1", json!({"on": value})));
        assert_rolls(shop.touch(), "configmap/feature-1");
    }
    shop.delete("configmap/feature-1");
    assert_stays(shop.touch(), &[]);
    assert_eq!(shop.tracked(), NONE);
}

#[rstest]
#[case::name("app-config", 0)]
#[case::literal_alternatives("app-(config|other)", 0)]
#[case::many_alternatives("a|b|c|d|e|f|g|h|i|j|k|l|m|n|o|p|q", 1)]
#[case::two_patterns("app-.*, x.*", 1)]
fn only_a_pattern_causes_a_list(#[case] items: &str, #[case] lists: usize) {
    let lookups = with_pattern(items).touch().lookups;
    assert_eq!(lookups.iter().filter(|path| path.ends_with('*')).count(), lists, "{lookups:?}");
}

#[test]
fn a_literal_alternative_rolls_by_appearing() {
    let mut shop = with_pattern("app-(config|other)");
    assert_eq!(shop.tracked(), [APP]);
    shop.put(config_map("app-other", json!({})));
    assert_rolls(shop.touch(), "configmap/app-other");
}

#[test]
fn a_pattern_leaves_out_helms_releases_and_tokens_unless_the_pods_use_them() {
    let mut shop = shop(json!(null));
    for (name, kind) in [
        ("release", "helm.sh/release.v1"),
        ("token", "kubernetes.io/service-account-token"),
        ("used", "helm.sh/release.v1"),
    ] {
        let mut typed = secret(name, json!({}));
        typed["type"] = kind.into();
        shop.put(typed);
    }
    shop.write(deployment("web", json!({"secret.reloader.stakater.com/reload": ".*"}), &["secret/used"]));
    assert_eq!(shop.tracked(), [DB, "secret/used"]);
}

#[test]
fn reload_takes_a_name_in_a_shared_namespace() {
    let mut shop = shop(json!({"sharedNamespaces": ["mesh"]}));
    shop.write(web(json!({RELOAD: "mesh/tag"})));
    shop.sources.put("mesh", config_map("tag", json!({})));
    assert_rolls(shop.touch(), "mesh/configmap/tag");
}

#[rstest]
#[case::other_kind(json!({RELOAD: "a"}), &["configmap/a", DB])]
#[case::same_kind(json!({"secret.reloader.stakater.com/reload": "a"}), &[APP, "secret/a"])]
#[case::every_kind(json!({AUTO: "false", RELOAD: "a"}), &["configmap/a"])]
fn the_templates_annotations_count_for_each_kind_by_itself(#[case] own: Value, #[case] expected: &[&str]) {
    let mut workload = web(own);
    workload["spec"]["template"]["metadata"]["annotations"] = json!({AUTO: "true"});
    let mut shop = shop(json!(null));
    shop.write(workload);
    assert_eq!(shop.tracked(), expected);
}

#[test]
fn a_failed_list_loses_no_known_match_and_no_new_one() {
    let mut shop = with_pattern("app-.*");
    shop.break_reads("configmap/*");
    assert_stays(
        shop.touch(),
        &[
            "cannot list configmaps to match patterns: the policy server cannot reach the API server; check its network policy and its service account's token",
        ],
    );
    shop.set_level("info");
    shop.put(config_map("app-new", json!({})));
    assert_rolls(shop.touch(), APP);
    shop.mend_reads("configmap/*");
    assert_rolls(shop.touch(), "configmap/app-new");
}

#[test]
fn a_new_pattern_is_recorded_without_a_restart() {
    let mut shop = with_pattern("x.*");
    assert_stays(
        shop.annotate(RELOAD, Some("app-.*")),
        &["recorded without a restart: now tracking configmap/app-config"],
    );
}

#[test]
fn a_broken_pattern_spoils_no_other_item() {
    let mut shop = shop_with(&["configmap/b"]);
    let admission = shop.write(web(json!({RELOAD: "a(, app-.*, b"})));
    assert_eq!(
        admission.warnings,
        ["ignoring configmap \"a(\"; it is neither a valid name nor a usable regular expression"]
    );
    assert_eq!(shop.tracked(), [APP, "configmap/b"]);
}

#[rstest]
fn an_annotation_that_restamp_does_not_act_on_is_named(
    #[values("reloader.stakater.com/atuo", "wave.pusher.com/scheduling-disabled")] key: &str,
) {
    let admission = shop(json!(null)).write(web(json!({AUTO: "true", key: "true"})));
    assert_eq!(admission.warnings, [format!("ignoring \"{key}\"; restamp has no equivalent")]);
}

#[rstest]
#[case::adopted(true, false, false)]
#[case::adopted_and_the_other_kind_fails(true, true, true)]
#[case::created(false, false, true)]
fn a_match_that_appears_before_the_first_list_rolls_only_pods_that_may_lack_it(
    #[case] is_adopted: bool,
    #[case] other_kind_fails: bool,
    #[case] rolls: bool,
) {
    let mut shop = shop(json!(null));
    let workload = deployment("web", json!({RELOAD: "new-.*", "secret.reloader.stakater.com/reload": "x.*"}), &[]);
    let list = if other_kind_fails { "secret/*" } else { "configmap/*" };
    shop.stored = if is_adopted { workload.clone() } else { Value::Null };
    shop.break_reads(list);
    shop.write(workload);
    shop.put(config_map("new-1", json!({})));
    shop.mend_reads(list);
    assert_eq!(shop.touch().rolled, rolls);
}

#[test]
fn a_failed_list_does_not_make_a_new_match_pass_for_an_old_one() {
    let mut shop = with_pattern("new-.*");
    shop.break_reads("configmap/*");
    shop.touch();
    shop.put(config_map("new-1", json!({})));
    shop.mend_reads("configmap/*");
    assert_rolls(shop.touch(), "configmap/new-1");
}
