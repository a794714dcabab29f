//! `settingsFrom`.

use crate::support::*;

const FROZEN: &str = "waiting: configmap/app-config changed, but the hold setting is on; turn it off in the policy's settings when the pods may roll";

fn live() -> Sandbox {
    running(json!({"settingsFrom": {"namespace": "ops", "name": "restamp"}}))
}

fn set(shop: &Sandbox, data: Value) {
    shop.sources.put("ops", config_map("restamp", data));
}

#[rstest]
#[case::one_key(json!({"config": "hold: true"}))]
#[case::one_key_as_windows_saves_it(json!({"config": "\u{feff}# freeze\r\n---\r\nhold: true # until Monday\r\nstamp:\r\n"}))]
#[case::one_key_as_json(json!({"config": "{\"hold\": true}"}))]
#[case::key_per_setting(json!({"hold": "true"}))]
#[case::untidy(json!({"hold": "\u{feff} True \r\n", "stamp": "", "track": "# unset\n"}))]
#[case::as_kubectl_reads_it(json!({"hold": "yes"}))]
#[case::list_on_many_lines(json!({"hold": "true", "dialects": "- wave\r\n- reloader\r\n"}))]
#[case::alias(json!({"config": "# *** R&D ***\nhold: true\nonMissingSource: &both warn\nonLookupFailure: *both"}))]
#[case::list_on_one_line(json!({"hold": "true", "dialects": "[wave]"}))]
fn a_freeze_is_set_and_lifted_live(#[case] data: Value) {
    let mut shop = live();
    set(&shop, data);
    shop.set_level("info");
    assert_stays(shop.touch(), &[FROZEN]);
    set(&shop, json!({"config": ""}));
    assert_rolls(shop.touch(), APP);
}

#[test]
fn an_absent_config_map_overrides_nothing_and_is_on_record_for_the_watcher() {
    let mut shop = live();
    assert_quiet(shop.touch());
    assert_eq!(shop.record()["dependsOn"], json!(["ops/configmap/restamp"]));
}

#[test]
fn live_settings_override_static_ones_and_can_widen_tracking() {
    let mut shop = shop(json!({"settingsFrom": {"namespace": "ops", "name": "restamp"}, "stamp": "env"}));
    set(&shop, json!({"track": "all", "stamp": "combined"}));
    shop.write(web(json!(null)));
    assert_eq!(shop.stamp_names(), ["updatedHash"]);
}

#[rstest]
#[case::both_layouts(json!({"config": "", "hold": "false"}), "it has the key config beside others; use one layout")]
#[case::unknown_key(json!({"freeze": "true"}), "unknown setting \"freeze\"")]
#[case::unknown_value(json!({"config": "stamp: label"}), "setting stamp: unknown value `label`")]
#[case::broken_yaml(json!({"dialects": "[wave"}), "key dialects is not valid YAML")]
#[case::key_given_twice(json!({"config": "hold: true\nhold: false"}), "duplicate entry")]
#[case::not_a_map(json!({"config": "hold"}), "the settings must be a map")]
#[case::too_large(json!({"config": "#".repeat(20_000)}), "it holds more than 16384 bytes")]
#[case::too_deep(json!({"config": "[".repeat(8000)}), "key config is not valid YAML")]
#[case::source_kinds(json!({"sourceKinds": "[Secret]"}), "sourceKinds can be set only in the policy itself")]
#[case::shared_namespaces(json!({"config": "sharedNamespaces: [bank]"}), "sharedNamespaces can be set only")]
#[case::workloads(json!({"workloads": "[]"}), "workloads can be set only")]
#[case::digest_key(json!({"secretDigestKey": ""}), "secretDigestKey can be set only")]
#[case::itself(json!({"settingsFrom": "{}"}), "settingsFrom can be set only")]
fn invalid_settings_are_a_hold_that_names_the_cause(#[case] data: Value, #[case] cause: &str) {
    let mut shop = live();
    set(&shop, data);
    shop.set_level("info");
    let admission = shop.touch();
    assert!(!admission.rolled);
    assert_eq!(
        admission.warnings[0],
        "waiting: configmap/app-config changed, but the live settings are unusable; fix or delete the ConfigMap of settingsFrom"
    );
    assert!(admission.warnings[1].starts_with("settings in ops/configmap/restamp are unusable"), "{admission:?}");
    assert!(admission.warnings[1].contains(cause), "{admission:?}");
}

#[test]
fn aliases_that_multiply_are_a_hold_and_no_trap() {
    let levels = (1..30).map(|level| format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9)));
    let wide = format!("a: &a [{}]\nb: &b [{}]\nc: [{}]", "x,".repeat(2500), "*a,".repeat(1500), "*b,".repeat(1500));
    for text in [format!("a0: &a0 x\n{}", levels.collect::<String>()), wide] {
        let mut shop = live();
        shop.module = SMALL_MODULE.clone();
        set(&shop, json!({"config": text}));
        assert_eq!(shop.receipt(), ["unreadable ops/configmap/restamp"]);
    }
}

#[test]
fn unreadable_settings_forget_nothing_that_they_tracked() {
    let mut shop = shop(json!({"settingsFrom": {"namespace": "ops", "name": "restamp"}}));
    set(&shop, json!({"track": "all", "fingerprint": "resourceVersion"}));
    shop.write(web(json!(null)));
    shop.sources.set_fault("ops/configmap/restamp", Some(CONNECTION_ERROR));
    shop.set_level("info");
    assert!(!shop.write(web(json!(null))).wrote);
    assert_eq!(shop.receipt(), ["unreadable ops/configmap/restamp"]);
    shop.sources.set_fault("ops/configmap/restamp", None);
    assert_rolls(shop.touch(), APP);
}

#[test]
fn settings_that_the_workload_tracks_too_are_read_once() {
    let mut shop = shop(json!({"settingsFrom": {"namespace": "shop", "name": "restamp"}}));
    assert_eq!(shop.write(web(json!({"restamp/also": "configmap/restamp"}))).lookups, ["shop/configmap/restamp"]);
}

#[rstest]
#[case::edit(|shop: &mut Sandbox| shop.set_image("app:2"))]
#[case::waiver(|shop: &mut Sandbox| shop.ask(json!("noRestart")))]
fn under_unusable_settings_nothing_ends_a_wait(#[case] write: fn(&mut Sandbox) -> Admission) {
    let mut shop = live();
    set(&shop, json!({"refreshStamps": "onchange"}));
    shop.set_level("info");
    write(&mut shop);
    set(&shop, json!({}));
    assert_rolls(shop.touch(), APP);
}
