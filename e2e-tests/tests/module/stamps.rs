//! The three styles, byte for byte. The expected hashes come from Python's hashlib, or from the documented format.

use sha2::{Digest, Sha256};

use crate::support::*;

fn stamp_of(source: Value, settings: Value) -> String {
    let mut shop = shop(settings);
    shop.put(source);
    shop.write(deployment("web", json!({"restamp/track": "true"}), &["configmap/c"]));
    let [(_, value)] = Vec::from_iter(shop.stamps()).try_into().unwrap();
    value
}

#[rstest]
#[case::annotation(json!(null), json!({"checksum/configmap-app-config": APP_DIGEST, "checksum/secret-db": DB_DIGEST}))]
#[case::plain(json!({"secretDigest": "plain"}), json!({"checksum/configmap-app-config": APP_DIGEST, "checksum/secret-db": PLAIN_DB_DIGEST}))]
#[case::env(
    json!({"stamp": "env"}),
    json!({"FABRIC8_APP_CONFIG_CONFIGMAP": "v4OF5D3X9KMGvaaccGrilQGSaXGXbQhLJoOGemdJUnc=", "FABRIC8_DB_SECRET": DB_DIGEST})
)]
#[case::env_readable(
    json!({"stamp": "env", "envToken": "readable", "secretDigest": "plain"}),
    json!({"FABRIC8_APP_CONFIG_CONFIGMAP": "level=debug;port=8080", "FABRIC8_DB_SECRET": PLAIN_DB_DIGEST})
)]
#[case::combined(
    json!({"stamp": "combined", "secretDigest": "plain"}),
    json!({"updatedHash": "5337f61aa994ec60c7f990ab3f7abc482d5526098ace8fe603189cd0879105f5"})
)]
#[case::resource_version(json!({"fingerprint": "resourceVersion"}), json!({"checksum/configmap-app-config": "1", "checksum/secret-db": "2"}))]
#[case::resource_version_as_token(
    json!({"fingerprint": "resourceVersion", "stamp": "env"}),
    json!({"FABRIC8_APP_CONFIG_CONFIGMAP": "1", "FABRIC8_DB_SECRET": "2"})
)]
fn a_new_workload_gets_the_documented_stamps(#[case] settings: Value, #[case] expected: Value) {
    let mut shop = shop(settings);
    let admission = shop.write(tracked_web());
    assert_eq!(json!(shop.stamps()), expected);
    assert_eq!(admission.warnings, NONE);
    assert_eq!(admission.lookups, ["shop/configmap/app-config", "shop/secret/db"]);
}

#[test]
fn the_digest_covers_data_and_binary_data_in_byte_order() {
    let mut source = config_map("c", json!({"a": "1", "B": "2"}));
    source["binaryData"] = json!({"b": "AP8="});
    assert_eq!(stamp_of(source, json!(null)), "ddbc2ae35fcb33df76c1b8be57252734e2f54b595e4981d845fee95ad780bdf6");
    let empty = config_map("c", json!(null));
    assert_eq!(stamp_of(empty, json!(null)), "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855");
}

#[rstest]
fn escapes_count_as_their_characters_wherever_they_stand(#[values("\\\"}]\\\\\r\n\té", "\"\u{1b}\\")] awkward: &str) {
    let mut shop = shop(json!(null));
    for indent in 0..70 {
        let text = " ".repeat(indent) + awkward;
        shop.put(config_map("c", json!({"a": text, "b": "1"})));
        let mut workload = deployment("web", json!({"restamp/track": "true", "note": text}), &["configmap/c"]);
        container(&mut workload)["args"] = json!([text]);
        shop.write(workload);
        let digest = Sha256::digest(format!("a: {text}\nb: 1\n"));
        assert_eq!(
            shop.stamps()["checksum/configmap-c"],
            String::from_iter(digest.iter().map(|it| format!("{it:02x}")))
        );
        assert_eq!(container(&mut shop.stored)["args"], json!([text]));
    }
}

#[rstest]
#[case::sorted_as_whole_strings(json!({"a": "1", "a.b": "2"}), "a.b=2;a=1".into())]
#[case::quotes_and_line_breaks_stay_text(json!({"a": "\"x\"\n"}), "a=\"x\"\n".into())]
#[case::empty(json!({}), String::new())]
#[case::at_the_limit(json!({"a": "x".repeat(1022)}), format!("a={}", "x".repeat(1022)))]
#[case::past_the_limit(json!({"a": "x".repeat(1023)}), "oPaqJJE_UpLPNHEn6WKIPoDm6ayRdJZG76-tdFyt_oc=".into())]
#[case::dollar(json!({"a": "$(HOME)"}), "KTfLUpWFxvyUWAVVNlgE9hCIABGGYRQNiw7Eo8P-F_c=".into())]
#[case::nul(json!({"a": "\0"}), "hg-G8C5fjWpKxk097zz--EMjvxMRaV6lRbtUtUnDpTY=".into())]
fn a_token_is_readable_where_that_is_safe(#[case] data: Value, #[case] expected: String) {
    assert_eq!(stamp_of(config_map("c", data), json!({"stamp": "env", "envToken": "readable"})), expected);
}

#[test]
fn a_binary_key_makes_the_token_a_hash() {
    let mut source = config_map("c", json!({"a": "1"}));
    source["binaryData"] = json!({"b": "AP8="});
    assert_eq!(
        stamp_of(source, json!({"stamp": "env", "envToken": "readable"})),
        "p524hMgmux7MAMLbVANwsIB_vtvkpVYBwQd42b37j0o="
    );
}

#[test]
fn variables_go_last_in_every_regular_container_and_in_no_init_container() {
    let mut shop = shop(json!({"stamp": "env"}));
    let mut workload = deployment("web", json!({"restamp/track": "true"}), &[DB]);
    let spec = &mut workload["spec"]["template"]["spec"];
    spec["initContainers"] = json!([{"name": "init"}]);
    spec["containers"].as_array_mut().unwrap().push(json!({"name": "proxy", "env": [{"name": "Z", "value": "1"}]}));
    shop.write(workload);
    let spec = &shop.template()["spec"];
    let stamp = json!({"name": "FABRIC8_DB_SECRET", "value": DB_DIGEST});
    assert_eq!(spec["containers"][0]["env"], json!([stamp]));
    assert_eq!(spec["containers"][1]["env"], json!([{"name": "Z", "value": "1"}, stamp]));
    assert_eq!(spec["initContainers"], json!([{"name": "init"}]));
}

#[test]
fn the_workloads_annotation_overrides_the_setting() {
    let mut shop = shop(json!({"stamp": "env"}));
    shop.write(web(json!({"restamp/track": "true", "restamp/stamp": " Combined "})));
    assert_eq!(shop.stamp_names(), ["updatedHash"]);
}

#[test]
fn a_stamp_of_restamps_name_is_taken_over_and_other_checksums_are_left() {
    let mut shop = shop(json!(null));
    let mut workload = tracked_web();
    workload["spec"]["template"]["metadata"]["annotations"] =
        json!({"checksum/secret-db": "old", "checksum/config": "helm", "checksum/secret-other": "aro"});
    shop.write(workload);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    let stamps = shop.stamps();
    assert_eq!(
        [&stamps["checksum/secret-db"], &stamps["checksum/config"], &stamps["checksum/secret-other"]],
        [DB_DIGEST, "helm", "aro"]
    );
}

#[test]
fn a_missing_source_has_no_stamp() {
    let mut shop = shop(json!(null));
    shop.write(deployment("web", json!({"restamp/also": "secret/db, secret/later"}), &[]));
    assert_eq!(shop.stamp_names(), ["checksum/secret-db"]);
    assert_quiet(shop.touch());
}

#[test]
fn a_new_style_waits_for_the_next_rollout_and_replaces_the_old_stamps() {
    let mut shop = running(json!(null));
    shop.settings = json!({"stamp": "env"});
    assert_quiet(shop.touch());
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    assert_eq!(shop.stamp_names(), ["FABRIC8_APP_CONFIG_CONFIGMAP", "FABRIC8_DB_SECRET"]);
}

#[rstest]
#[case::edit(|shop: &mut Sandbox| shop.set_image("app:2"), true)]
#[case::change(|shop: &mut Sandbox| { shop.set_level("info"); shop.touch() }, false)]
fn a_combined_hash_that_lacks_a_source_replaces_the_old_one_only_to_roll(
    #[case] write: fn(&mut Sandbox) -> Admission,
    #[case] is_kept: bool,
) {
    let mut shop = running(json!({"stamp": "combined"}));
    let before = shop.stamps();
    shop.put(secret("extra", json!({"a": "1"})));
    shop.break_reads("secret/unread");
    shop.annotate("restamp/also", Some("secret/extra, secret/unread"));
    write(&mut shop);
    assert_eq!(shop.stamps()["updatedHash"] == before["updatedHash"], is_kept);
}

#[test]
fn with_no_digest_there_is_no_combined_hash() {
    let mut shop = shop(json!({"stamp": "combined"}));
    shop.write(web(json!({"restamp/also": "secret/absent"})));
    assert_eq!(shop.stamp_names(), NONE);
}

#[test]
fn a_source_that_cannot_be_read_enters_the_combined_hash_as_it_was() {
    let [with_failed_read, without] = [true, false].map(|fails| {
        let mut shop = running(json!({"stamp": "combined"}));
        if fails {
            shop.break_reads(DB);
        }
        shop.set_level("info");
        shop.touch();
        shop.stamps()
    });
    assert_eq!(with_failed_read, without);
}

#[test]
fn each_source_is_read_once_and_in_order_whatever_its_size() {
    let mut shop = shop(json!(null));
    let names = ["configmap/a", "configmap/b", "configmap/c", "configmap/d"];
    for (name, bytes) in [("a", 1), ("b", 100_000), ("c", 1), ("d", 2)] {
        shop.put(config_map(name, json!({"key": "x".repeat(bytes)})));
    }
    let admission = shop.write(deployment("web", json!({"restamp/track": "true"}), &names));
    assert_eq!(admission.lookups, names.map(|name| format!("shop/{name}")));
    let [a, b, c, d] = Vec::from_iter(shop.stamps().into_values()).try_into().unwrap();
    assert!(a == c && a != b && a != d && b != d);
}
