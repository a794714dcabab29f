//! No rollout starts that cannot succeed, tracked source or not.

use crate::support::*;

const WAITS: [&str; 2] = [
    "waiting: configmap/app-config changed, but a required source or key is missing; create it, and the rollout follows",
    "required and missing: secret/db; create it, or mark its use optional",
];

fn tracking_the_config_map(settings: Value) -> Sandbox {
    let mut shop = shop(settings);
    shop.write(web(json!({"restamp/also": APP})));
    shop
}

#[rstest]
#[case::not_named(json!({"restamp/also": APP}), json!({}))]
#[case::excepted(json!({"restamp/track": "true", "restamp/except": DB}), json!({}))]
#[case::ignored(json!({"restamp/track": "true"}), json!({"restamp/ignore": "true"}))]
fn a_change_waits_for_a_required_source_that_does_not_count(#[case] annotations: Value, #[case] marks: Value) {
    let mut shop = shop(json!(null));
    let db = annotated(secret("db", json!({"password": "example"})), marks);
    shop.put(db.clone());
    shop.write(web(annotations));
    shop.delete(DB);
    assert_quiet(shop.touch());
    shop.set_level("info");
    assert_stays(shop.touch(), &WAITS);
    assert_eq!(shop.receipt(), ["waiting configmap/app-config secret/db"]);
    let record = restamp_policy::record::Record::parse(&shop.record().to_string()).unwrap();
    assert!(record.watched_sources().any(|source| source.as_str() == DB));
    shop.put(db);
    assert_rolls(shop.touch(), APP);
    assert_eq!(shop.record()["dependsOn"], Value::Null);
}

#[test]
fn a_change_waits_for_a_required_key_of_an_untracked_source() {
    let mut shop = shop(json!(null));
    let mut workload = deployment("web", json!({"restamp/also": APP}), &[]);
    container(&mut workload)["env"] =
        json!([{"name": "U", "valueFrom": {"secretKeyRef": {"name": "db", "key": "user"}}}]);
    shop.write(workload);
    shop.set_level("info");
    assert_stays(
        shop.touch(),
        &[WAITS[0], "required and missing: key \"user\" of secret/db; add it, or mark its use optional"],
    );
}

#[test]
fn an_untracked_source_is_looked_up_only_for_a_rollout() {
    let mut shop = tracking_the_config_map(json!(null));
    assert_eq!(shop.touch().lookups, ["shop/configmap/app-config"]);
    assert_eq!(shop.set_image("app:2").lookups, ["shop/configmap/app-config"]);
    shop.set_level("info");
    assert_eq!(shop.annotate("restamp/hold", Some("true")).lookups, ["shop/configmap/app-config"]);
    assert_eq!(shop.annotate("restamp/hold", None).lookups, ["shop/configmap/app-config", "shop/secret/db"]);
}

#[test]
fn a_kind_that_may_not_be_read_is_not_and_holds_nothing_up() {
    let mut shop = tracking_the_config_map(json!({"sourceKinds": ["ConfigMap"]}));
    shop.delete(DB);
    shop.set_level("info");
    let admission = shop.touch();
    assert_eq!(admission.lookups, ["shop/configmap/app-config"]);
    assert_rolls(admission, APP);
}

#[test]
fn an_untracked_source_that_cannot_be_read_holds_nothing_up() {
    let mut shop = tracking_the_config_map(json!(null));
    shop.break_reads(DB);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
}

#[test]
fn a_paced_change_names_the_missing_source_before_its_release() {
    let mut shop = tracking_the_config_map(json!({"rollout": "paced"}));
    shop.delete(DB);
    assert_eq!(shop.touch().lookups, ["shop/configmap/app-config"]);
    shop.set_level("info");
    assert_stays(shop.touch(), &WAITS);
    assert_eq!(shop.record()["wait"]["reason"], "missingSource");
}
