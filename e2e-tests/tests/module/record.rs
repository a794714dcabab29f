//! The stored format. What a release wrote must open whole in every later one.

use crate::support::*;

const RECORD: &str = "restamp/record";

/// Format 1 with every field and every kind of entry, as it is written. Never edit this text.
const FORMAT_1: &str = include_str!("record-v1.json");

fn shop_of_format_1() -> Sandbox {
    let mut shop = shop(json!({
        "sharedNamespaces": ["infra"],
        "secretDigestKey": {"namespace": "infra", "name": "key", "key": "k"},
    }));
    shop.sources.put("infra", secret("ca", json!({"crt": "1"})));
    shop.sources.put("infra", secret("key", json!({"k": "0123456789abcdef"})));
    shop.put(config_map("held", json!({"a": "2"})));
    shop.put(annotated(config_map("ignored", json!({})), json!({"restamp/ignore": "true"})));
    shop.break_reads("configmap/unread");
    shop.stored = deployment(
        "web",
        json!({
            "restamp/track": "true",
            "restamp/hold": "true",
            "restamp/also": "configmap/held configmap/ignored configmap/missing configmap/unread infra/secret/ca",
            "configmap.reloader.stakater.com/reload": "feature-.*",
            RECORD: FORMAT_1.trim_end(),
        }),
        &[DB],
    );
    shop.stored["spec"]["template"]["metadata"]["annotations"] =
        json!({"checksum/secret-db": "x", "restamp/roll": "1"});
    container(&mut shop.stored)["env"] = json!([
        {"name": "L", "valueFrom": {"configMapKeyRef": {"name": "app-config", "key": "level"}}},
        {"name": "FABRIC8_HELD_CONFIGMAP", "value": "a=1"},
    ]);
    shop
}

#[test]
fn a_record_of_format_1_is_not_rewritten_and_restarts_nothing() {
    let admission = shop_of_format_1().touch();
    assert!(!admission.wrote, "{admission:?}");
    assert_eq!(
        admission.warnings[0],
        "waiting: configmap/held changed, but restamp/hold is on; remove that annotation when the pods may roll"
    );
}

#[test]
fn each_fingerprint_of_format_1_still_shows_a_change() {
    let mut shop = shop_of_format_1();
    shop.set_level("info");
    shop.set_password("two");
    shop.put(config_map("missing", json!({})));
    shop.sources.put("infra", secret("ca", json!({"crt": "2"})));
    shop.stored["metadata"]["annotations"]["restamp/hold"] = "false".into();
    assert_eq!(
        shop.receipt()[0],
        "rolled configmap/app-config configmap/held configmap/missing infra/secret/ca secret/db"
    );
    assert_eq!(shop.record()["rolls"], 4);
    assert!(!shop.stamps().contains_key("FABRIC8_HELD_CONFIGMAP"));
}

#[test]
fn an_opted_out_record_of_format_1_still_removes_its_stamps() {
    let mut shop = shop(json!(null));
    shop.stored = web(json!({RECORD: r#"{"v":1,"stamps":{"annotations":["updatedHash"]},"optedOut":true}"#}));
    shop.stored["spec"]["template"]["metadata"]["annotations"] = json!({"updatedHash": "x"});
    assert_quiet(shop.touch());
    shop.set_image("app:2");
    assert_eq!((shop.stamp_names(), shop.record()), (vec![], Value::Null));
}

#[test]
fn an_incomplete_record_of_format_1_still_rolls() {
    let mut shop = shop(json!(null));
    shop.stored = web(json!({"restamp/also": DB, RECORD: r#"{"v":1,"incomplete":true}"#}));
    assert_rolls(shop.touch(), DB);
}

#[rstest]
fn a_record_that_cannot_be_understood_is_replaced_without_a_restart(
    #[values("", "{\"v\":1,\"sources\":7}", "{\"v\":99}")] text: &str,
) {
    let mut shop = running(json!(null));
    let record = shop.record();
    shop.stored["metadata"]["annotations"][RECORD] = text.into();
    let admission = shop.touch();
    assert!(!admission.rolled);
    assert_eq!(
        admission.warnings[1],
        "recorded without a restart: the stored restamp/record could not be understood, and was replaced"
    );
    assert_eq!(shop.record(), record);
}

#[test]
fn a_forged_record_cannot_make_restamp_remove_other_fields() {
    let mut shop = shop(json!(null));
    shop.stored = web(json!({RECORD: r#"{"v":1,"stamps":{"annotations":["sidecar"],"env":["PATH"]}}"#}));
    shop.stored["spec"]["template"]["metadata"]["annotations"] = json!({"sidecar": "on"});
    container(&mut shop.stored)["env"] = json!([{"name": "PATH", "value": "/bin"}]);
    shop.set_image("app:2");
    assert_eq!(shop.stamp_names(), ["PATH", "sidecar"]);
}
