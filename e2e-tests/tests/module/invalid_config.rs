//! What cannot be understood freezes what it may affect.

use crate::support::*;

const RECORD: &str = "restamp/record";
const RELOAD: &str = "secret.reloader.stakater.com/reload";
const WAITS: &str = "waiting: secret/db changed, but an annotation is invalid; fix the one that another warning names";

#[rstest]
#[case::kind("restamp/also", "configmap/app-config, secret/db", "configmap/app-config, secrt/db")]
#[case::namespace("restamp/also", "shop/secret/db", "shpo/secret/db")]
#[case::name(RELOAD, "db", "d_b")]
#[case::pattern(RELOAD, "d.+", "d(.+")]
#[case::boolean("secret.reloader.stakater.com/auto", "true", "ture")]
#[case::wave("wave.pusher.com/extra-secrets", "db", "Db")]
fn a_change_during_a_typo_rolls_once_it_is_mended(#[case] key: &str, #[case] right: &str, #[case] typo: &str) {
    let mut shop = shop(json!(null));
    shop.write(web(json!({key: right, "configmap.reloader.stakater.com/auto": "true"})));
    assert!(!shop.annotate(key, Some(typo)).rolled);
    shop.set_password("two");
    assert_eq!(shop.receipt(), ["waiting secret/db"]);
    assert_rolls(shop.annotate(key, Some(right)), DB);
    assert_eq!(shop.receipt(), ["current"]);
}

#[rstest]
fn a_mistyped_key_is_no_opt_out(
    #[values("reloader.stakater.com/atuo", "wave.pusher.com/update", "restamp/trak")] key: &str,
) {
    let mut shop = running(json!(null));
    assert!(!shop.write(web(json!({key: "true"}))).rolled);
    shop.set_level("info");
    assert_rolls(shop.write(tracked_web()), APP);
}

#[test]
fn an_explicit_opt_out_stands_beside_a_typo() {
    let mut shop = running(json!(null));
    shop.write(web(json!({"restamp/track": "false", "restamp/also": "db"})));
    assert_eq!(shop.receipt(), ["untracked"]);
}

#[test]
fn a_typo_holds_up_no_source_that_is_understood_and_keeps_the_others_stamp() {
    let mut shop = shop(json!(null));
    shop.write(web(json!({"restamp/also": "configmap/app-config, secret/db"})));
    shop.annotate("restamp/also", Some("configmap/app-config, secrt/db"));
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    assert_eq!(shop.stamps()["checksum/secret-db"], DB_DIGEST);
}

#[test]
fn a_typo_that_makes_fewer_keys_count_loses_no_change_of_the_others() {
    let mut shop = shop(json!(null));
    let mut workload = deployment("web", json!({"restamp/track": "true", "restamp/also": APP}), &[]);
    container(&mut workload)["env"] =
        json!([{"name": "P", "valueFrom": {"configMapKeyRef": {"name": "app-config", "key": "port"}}}]);
    shop.write(workload);
    shop.annotate("restamp/also", Some("app-config"));
    for level in ["info", "warn"] {
        shop.set_level(level);
        assert_rolls(shop.touch(), APP);
    }
}

#[rstest]
#[case("restamp/hold", "yes")]
#[case("restamp/hol", "true")]
#[case("restamp/track", "flase")]
#[case("restamp/keys", "db:password")]
#[case("restamp/restart", "never")]
#[case("restamp/rollout", "slow")]
#[case("restamp/order", "first")]
#[case("restamp/window", "at night")]
#[case("reloader.stakater.com/rollout-strategy", "true")]
fn what_may_be_meant_to_stop_a_rollout_holds_it(#[case] key: &str, #[case] value: &str) {
    let mut shop = shop(json!(null));
    shop.write(web(json!({"restamp/also": DB, key: value})));
    shop.set_password("two");
    let admission = shop.touch();
    assert!(!admission.rolled && admission.warnings[0] == WAITS, "{admission:?}");
    assert!(admission.warnings[1].contains(key), "{admission:?}");
    assert_rolls(shop.annotate(key, None), DB);
}

#[test]
fn a_source_that_a_mistyped_exception_lets_in_rolls_nothing() {
    let mut shop = shop(json!(null));
    shop.write(web(json!({"restamp/track": "true", "restamp/except": DB})));
    shop.annotate("restamp/except", Some("secrt/db"));
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    shop.set_password("two");
    assert_eq!(shop.touch().warnings[0], WAITS);
    let meanwhile = shop.stored.clone();
    assert_stays(shop.annotate("restamp/except", Some(DB)), &[]);
    shop.stored = meanwhile;
    assert_rolls(shop.annotate("restamp/except", None), DB);
}

#[rstest]
#[case::ignore("restamp/track", "restamp/ignore", "yes", "false")]
#[case::ignore_keys("restamp/track", "restamp/ignore-keys", "a: b", "")]
#[case::search("reloader.stakater.com/search", "reloader.stakater.com/match", "yes", "true")]
fn a_typo_on_a_source_holds_its_change(
    #[case] opt_in: &str,
    #[case] key: &str,
    #[case] typo: &str,
    #[case] right: &str,
) {
    let mut shop = shop(json!(null));
    let db = |password: &str, value: &str| annotated(secret("db", json!({"password": password})), json!({key: value}));
    shop.put(db("example", right));
    shop.write(web(json!({opt_in: "true"})));
    shop.put(db("two", typo));
    assert_eq!(shop.touch().warnings[0], WAITS);
    shop.put(db("two", right));
    assert_rolls(shop.touch(), DB);
}

#[rstest]
fn under_unusable_settings_nothing_of_any_content_is_written(#[values("annotation", "env", "combined")] stamp: &str) {
    let [one, other] = ["example", "other"].map(|content| {
        let mut shop = shop(json!({"stamp": stamp, "settingsFrom": {"namespace": "ops", "name": "restamp"}}));
        shop.set_level(content);
        shop.set_password(content);
        shop.sources.put("ops", config_map("restamp", json!({"fingerprint": "resourceVersion", "hold": "maybe"})));
        shop.write(tracked_web());
        let stored = shop.stored.clone();
        shop.sources.delete("ops/configmap/restamp");
        assert!(!shop.touch().rolled);
        shop.set_password("two");
        assert_rolls(shop.touch(), DB);
        stored
    });
    assert_eq!(one, other);
}

#[rstest]
#[case::source("vault/kv", json!({"seen": "missing"}))]
#[case::entry("configmap/other", json!({"seen": {"sealed": 1}}))]
fn beside_a_damaged_entry_the_others_count(#[case] name: &str, #[case] entry: Value) {
    let mut shop = running(json!(null));
    let mut record = shop.record();
    record["sources"][name] = entry;
    (record["dependsOn"], record["wait"]) = (json!(["vault/kv"]), json!({"reason": "weather"}));
    shop.stored["metadata"]["annotations"][RECORD] = record.to_string().into();
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
}

#[test]
fn a_tracked_source_whose_entry_is_not_understood_is_tracked_anew() {
    let mut shop = shop(json!(null));
    shop.write(web(json!({RELOAD: "d.*"})));
    let mut record = shop.record();
    record["sources"][DB] = json!({"seen": "sealed"});
    shop.stored["metadata"]["annotations"][RECORD] = record.to_string().into();
    assert_stays(shop.touch(), &["recorded without a restart: now tracking secret/db"]);
    shop.set_password("two");
    assert_rolls(shop.touch(), DB);
}

#[rstest]
fn with_no_room_for_the_record_a_change_waits_and_nothing_else_rolls(
    #[values(0, 100)] room: usize,
    #[values("before", "meanwhile", "never")] change: &str,
) {
    let mut shop = running(json!({"stamp": "env"}));
    shop.settings = json!(null);
    for moment in ["before", "meanwhile"] {
        if change == moment {
            shop.set_level("info");
        }
        assert!(!shop.write(crowded(tracked_web(), room)).rolled);
        assert_eq!(shop.receipt(), ["waiting"]);
        let annotations = shop.stored["metadata"]["annotations"].as_object().unwrap();
        assert!(
            annotations.iter().map(|(key, value)| key.len() + value.as_str().unwrap().len()).sum::<usize>()
                <= 256 << 10
        );
    }
    shop.break_reads(DB);
    assert!(!shop.annotate("big", None).rolled);
    assert_eq!(shop.receipt(), ["unreadable secret/db", "waiting"]);
    shop.mend_reads(DB);
    assert_eq!(shop.touch().rolled, change != "never");
    assert_quiet(shop.write(shop.stored.clone()));
    assert_eq!(shop.stored["metadata"]["labels"]["restamp/summary"], Value::Null);
    assert!(!shop.write(tracked_web()).rolled);
}

#[test]
fn a_waiting_change_outlasts_a_lack_of_room_even_if_it_is_undone() {
    let mut shop = running(json!({"hold": true}));
    shop.set_level("info");
    shop.touch();
    shop.write(crowded(tracked_web(), 0));
    shop.set_level("debug");
    shop.settings = json!(null);
    assert!(shop.write(tracked_web()).rolled);
}

#[rstest]
#[case::rollout(|shop: &mut Sandbox| shop.touch())]
#[case::new_image(|shop: &mut Sandbox| shop.set_image("app:2"))]
fn a_summary_that_cannot_be_judged_ends_with_new_pods(#[case] restart: fn(&mut Sandbox) -> Admission) {
    let mut shop = running(json!(null));
    shop.write(crowded(tracked_web(), 100));
    shop.break_reads(DB);
    shop.write(tracked_web());
    shop.set_level("info");
    assert!(restart(&mut shop).rolled);
    assert_eq!(shop.receipt(), ["unreadable secret/db"]);
}

#[test]
fn a_summary_outlasts_new_pods_while_a_source_may_be_left_out() {
    let mut shop = shop(json!(null));
    shop.write(web(json!({"restamp/also": "configmap/app-config, secret/db"})));
    shop.write(crowded(web(json!({"restamp/also": "configmap/app-config, secret/db"})), 100));
    shop.write(web(json!({"restamp/also": "configmap/app-config, secrt/db"})));
    shop.set_image("app:2");
    shop.set_password("two");
    assert!(shop.annotate("restamp/also", Some("configmap/app-config, secret/db")).rolled);
}

#[rstest]
#[case::touch(|shop: &mut Sandbox| shop.touch(), false)]
#[case::new_pods(|shop: &mut Sandbox| shop.set_image("app:2"), true)]
fn unusable_settings_keep_a_fingerprint_until_pods_start(
    #[case] write: fn(&mut Sandbox) -> Admission,
    #[case] is_replaced: bool,
) {
    let mut shop = running(json!({"settingsFrom": {"namespace": "ops", "name": "restamp"}}));
    shop.sources.put("ops", config_map("restamp", json!({"hold": "maybe"})));
    write(&mut shop);
    assert_eq!(shop.record()["sources"][DB]["seen"]["present"]["digest"] != DB_DIGEST, is_replaced);
}
