//! `restamp/keys` on a workload, and `restamp/ignore-keys` on a source.

use crate::support::*;

/// SHA-256 of `level: debug\n`, from sha256sum.
const LEVEL_DIGEST: &str = "efa9e8bf355dfa071c08f4609344bcdd11242d9aefb6b2a861930333026bdc69";
const REFINGERPRINTED: &str = "recorded without a restart: the fingerprint of configmap/app-config is now made another way, since a setting, the digest key or the choice of keys changed";

fn set(shop: &Sandbox, level: &str, port: &str, ignored: &str) {
    shop.put(annotated(
        config_map("app-config", json!({"level": level, "port": port})),
        json!({"restamp/ignore-keys": ignored}),
    ));
}

#[rstest]
fn only_the_chosen_keys_count(
    #[values(
        "configmap/app-config:level; secret/db:password",
        " ConfigMap / app-config : level ,\r\n shop/secret/db:password;",
        "configmap/app-config:level,secret/db:password"
    )]
    keys: &str,
) {
    let mut shop = shop(json!(null));
    assert_eq!(shop.write(web(json!({"restamp/track": "true", "restamp/keys": keys}))).warnings, NONE);
    assert_eq!(shop.stamps()["checksum/configmap-app-config"], LEVEL_DIGEST);
    set(&shop, "debug", "9090", "");
    assert_quiet(shop.touch());
    set(&shop, "info", "9090", "");
    assert_rolls(shop.touch(), APP);
}

#[test]
fn an_ignored_key_counts_for_nothing_and_is_in_no_token() {
    let mut shop = shop(json!({"stamp": "env", "envToken": "readable"}));
    set(&shop, "debug", "1", " port ,\n updated");
    shop.write(tracked_web());
    assert_eq!(shop.stamps()["FABRIC8_APP_CONFIG_CONFIGMAP"], "level=debug");
    set(&shop, "debug", "2", "port updated");
    assert_quiet(shop.touch());
    set(&shop, "info", "2", "port,updated");
    assert_rolls(shop.touch(), APP);
}

#[test]
fn changing_either_restarts_nothing() {
    let mut shop = running(json!(null));
    assert_stays(shop.annotate("restamp/keys", Some("configmap/app-config:level")), &[REFINGERPRINTED]);
    set(&shop, "debug", "9090", "");
    assert_stays(shop.annotate("restamp/keys", Some("configmap/app-config:port")), &[REFINGERPRINTED]);
    assert_stays(shop.annotate("restamp/keys", None), &[REFINGERPRINTED]);
    for (port, ignored) in [("9090", "port"), ("1", "")] {
        set(&shop, "debug", port, ignored);
        assert_stays(shop.touch(), &[REFINGERPRINTED]);
    }
}

#[test]
fn a_change_that_comes_with_another_choice_still_rolls() {
    let mut shop = running(json!(null));
    shop.annotate("restamp/keys", Some("configmap/app-config:level"));
    shop.set_level("info");
    assert_rolls(shop.annotate("restamp/keys", Some("configmap/app-config:level,port")), APP);
}

#[rstest]
#[case(
    "configmap/app-config:levl",
    "restamp/keys names key \"levl\", which the pods do not see in configmap/app-config; fix the key, or name the source in restamp/also"
)]
#[case(
    "configmap/app:level",
    "restamp/keys names configmap/app, which is not tracked; fix the name, or track that source"
)]
fn a_choice_that_misses_is_named(#[case] keys: &str, #[case] warning: &str) {
    assert_eq!(
        shop(json!(null)).write(web(json!({"restamp/track": "true", "restamp/keys": keys}))).warnings,
        [warning]
    );
}

#[test]
fn ignoring_the_only_key_in_use_is_named_and_the_advice_works() {
    let bundle = |pem: &str, jks: &str| {
        annotated(
            config_map("bundle", json!({"bundle.pem": pem, "bundle.jks": jks})),
            json!({"restamp/ignore-keys": "bundle.jks"}),
        )
    };
    let mut shop = shop(json!(null));
    shop.put(bundle("1", "1"));
    let mut workload = deployment("web", json!({"restamp/track": "true"}), &[]);
    let items = json!([{"key": "bundle.jks", "path": "store"}]);
    workload["spec"]["template"]["spec"]["volumes"] =
        json!([{"name": "v", "configMap": {"name": "bundle", "items": items}}]);
    let warning = "restamp/ignore-keys on configmap/bundle leaves out every key in use";
    assert!(shop.write(workload).warnings.concat().starts_with(warning));
    shop.put(bundle("2", "2"));
    let touch = shop.check();
    assert!(!touch.rolled && touch.warnings[1].starts_with(warning), "{touch:?}");

    shop.annotate("restamp/also", Some("configmap/bundle"));
    shop.annotate("restamp/keys", Some("configmap/bundle:bundle.pem"));
    shop.put(bundle("2", "3"));
    assert_stays(shop.check(), &["receipt: current"]);
    shop.put(bundle("3", "4"));
    assert_rolls(shop.touch(), "configmap/bundle");
}
