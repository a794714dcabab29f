//! Secrets, the digest key, and other namespaces.

use std::{collections::BTreeSet, sync::Arc};

use restamp_e2e::host::{Grants, Host};

use crate::support::*;

/// HMAC-SHA-256 of `shop/db\npassword: example\n` under `KEY`, from Python's hmac.
const KEYED_DIGEST: &str = "da2063f5429a9b53fd3f003c0ecd5f7c1b4c5f04f96411834a0e15cad83e3a82";
const KEY: &str = "0123456789abcdef";
const NO_KEY: &str = "cannot read secret/db: secretDigestKey needs a key of at least 16 bytes in ops/secret/key";

fn set_key(shop: &mut Sandbox, key: &str) {
    shop.sources.put("ops", secret("key", json!({"k": key})));
    shop.settings["secretDigestKey"] = json!({"namespace": "ops", "name": "key", "key": "k"});
}

const UID: &str = "6f1d2c3b-9a58-4e07-b1c4-2d7e8f90a1b2";
/// The same under `UID`.
const UID_DIGEST: &str = "d43a6f589cee8428fab1ad81d8240ec1253383c69b8ac700cc3f1d7ffc32b53a";

fn with_uid(mut secret: Value, uid: &str) -> Value {
    secret["metadata"]["uid"] = uid.into();
    secret
}

#[test]
fn with_no_key_a_secrets_own_uid_is_its_key_and_a_new_uid_is_a_change() {
    let mut shop = shop(json!(null));
    shop.put(with_uid(secret("db", json!({"password": "example"})), UID));
    assert_eq!(shop.write(tracked_web()).lookups, ["shop/configmap/app-config", "shop/secret/db"]);
    assert_eq!(shop.stamps()["checksum/secret-db"], UID_DIGEST);
    shop.set_password("example");
    assert_quiet(shop.touch());
    shop.delete(DB);
    shop.set_password("example");
    assert_rolls(shop.touch(), DB);
}

#[test]
fn an_empty_secrets_uid_is_the_key_and_is_read_only_for_a_secret() {
    let mut shop = shop(json!(null));
    set_key(&mut shop, KEY);
    shop.sources.put("ops", with_uid(secret("key", json!({})), UID));
    assert_eq!(
        shop.write(deployment("web", json!({"restamp/track": "true"}), &[APP])).lookups,
        [format!("shop/{APP}")]
    );
    shop.write(tracked_web());
    assert_eq!(shop.stamps()["checksum/secret-db"], UID_DIGEST);
    shop.delete(DB);
    shop.set_password("example");
    assert_quiet(shop.touch());
}

/// With two installations that differ only in the Secret's uid, nothing that follows from the password is the same.
#[rstest]
fn by_default_nothing_that_is_written_or_answered_follows_from_the_content_alone(
    #[values("annotation", "env", "combined")] stamp: &str,
) {
    let [one, other] = [UID, "00000000-1111-4222-8333-444444444444"].map(|uid| {
        let pinning = json!({"leaseNamespace": "restamp", "leaseName": "restamp", "secrets": true});
        let mut shop = shop(json!({"stamp": stamp, "rollout": "paced", "pinning": pinning}));
        shop.put(with_uid(secret("db", json!({"password": "example"})), uid));
        let mut shown =
            shop.write(deployment("web", json!({"restamp/track": "true", "restamp/pin": DB}), &[DB])).warnings;
        shop.set_password("two");
        for instruction in [json!({"check": {}}), json!({"now": {"at": 1}}), json!({"undo": DB})] {
            let admission = shop.ask(instruction);
            assert!(admission.wrote, "{admission:?}");
            shown.extend(admission.warnings.into_iter().chain([shop.stored.to_string()]));
        }
        let words = Vec::from_iter(shown.iter().flat_map(|text| text.split(|it: char| !it.is_ascii_hexdigit())));
        BTreeSet::from_iter(words.into_iter().filter(|word| word.len() >= 16).map(String::from))
    });
    assert!(one.len() >= 7 && one.is_disjoint(&other), "{one:?} {other:?}");
}

#[rstest]
#[case::to_plain(json!({"secretDigest": "plain"}))]
#[case::to_resource_versions(json!({"fingerprint": "resourceVersion"}))]
fn a_change_is_found_although_digests_stop_being_keyed(#[case] settings: Value, #[values(false, true)] has_key: bool) {
    for password in ["example", "two"] {
        let mut shop = shop(json!({}));
        if has_key {
            set_key(&mut shop, KEY);
        }
        shop.write(tracked_web());
        shop.settings.as_object_mut().unwrap().extend(settings.as_object().unwrap().clone());
        shop.set_password(password);
        assert_eq!(shop.touch().rolled, password == "two");
    }
}

#[rstest]
fn a_summary_of_plain_digests_is_replaced_and_still_shows_a_change(#[values("example", "two")] password: &str) {
    let mut shop = running(json!({"secretDigest": "plain"}));
    shop.write(crowded(tracked_web(), 100));
    let plain = shop.record()["summary"].take();
    shop.settings = Value::Null;
    assert!(!shop.touch().rolled);
    assert!(plain.is_string() && shop.record()["summary"].is_string() && shop.record()["summary"] != plain);
    shop.set_password(password);
    assert_eq!(shop.write(tracked_web()).rolled, password == "two");
}

#[test]
fn a_keyed_digest_is_bound_to_the_secrets_place() {
    let mut shop = shop(json!(null));
    set_key(&mut shop, KEY);
    shop.put(secret("copy", json!({"password": "example"})));
    shop.write(web(json!({"restamp/track": "true", "restamp/also": "secret/copy"})));
    let stamps = shop.stamps();
    assert_eq!([&stamps["checksum/secret-db"], &stamps["checksum/configmap-app-config"]], [KEYED_DIGEST, APP_DIGEST]);
    assert_ne!(stamps["checksum/secret-copy"], KEYED_DIGEST);
    assert_eq!(shop.record()["dependsOn"], json!(["ops/secret/key"]));
}

#[rstest]
fn with_a_key_every_value_made_from_a_secret_depends_on_it(#[values("annotation", "env", "combined")] stamp: &str) {
    let [one, other] = [KEY, "another key of 16 bytes"].map(|key| {
        let mut shop = shop(json!({"stamp": stamp}));
        set_key(&mut shop, key);
        shop.write(deployment("web", json!({"restamp/track": "true"}), &[DB]));
        let seen = shop.record()["sources"][DB]["seen"]["present"].take();
        seen.as_object()
            .unwrap()
            .values()
            .cloned()
            .chain(shop.stamps().into_values().map(Value::from))
            .collect::<Vec<_>>()
    });
    assert_eq!(one.len(), 4);
    assert!(one.iter().all(|value| !other.contains(value)), "{one:?} {other:?}");
}

#[test]
fn setting_or_rotating_the_key_restarts_nothing() {
    let mut shop = running(json!(null));
    for key in [KEY, "the next key, also long"] {
        set_key(&mut shop, key);
        assert_stays(
            shop.touch(),
            &[
                "recorded without a restart: the fingerprint of secret/db is now made another way, since a setting, the digest key or the choice of keys changed",
            ],
        );
        assert!(!shop.record().to_string().contains(DB_DIGEST));
    }
    shop.set_password("two");
    assert_rolls(shop.touch(), DB);
}

#[rstest]
#[case::short(|shop: &mut Sandbox| set_key(shop, &KEY[1..]), NO_KEY)]
#[case::missing(|shop: &mut Sandbox| shop.sources.delete("ops/secret/key"), NO_KEY)]
#[case::other_entry(|shop: &mut Sandbox| shop.sources.put("ops", secret("key", json!({"x": KEY}))), NO_KEY)]
#[case::unreadable(
    |shop: &mut Sandbox| shop.sources.set_fault("ops/secret/key", Some(CONNECTION_ERROR)),
    "cannot read secret/db: secretDigestKey cannot be read: the policy server cannot reach the API server; check its network policy and its service account's token"
)]
fn without_a_usable_key_secrets_are_unreadable(#[case] spoil: fn(&mut Sandbox), #[case] warning: &str) {
    let mut shop = shop(json!(null));
    set_key(&mut shop, KEY);
    spoil(&mut shop);
    let admission = shop.write(tracked_web());
    assert_eq!(admission.warnings, [warning]);
    assert_eq!(admission.lookups, ["ops/secret/key", "shop/configmap/app-config"]);
    assert_eq!(shop.stamp_names(), ["checksum/configmap-app-config"]);
}

#[test]
fn with_a_key_a_plain_digest_on_record_enters_no_new_combined_hash() {
    let [one, other] = ["example", "other"].map(|password| {
        let mut shop = shop(json!({"stamp": "combined", "secretDigest": "plain"}));
        shop.set_password(password);
        shop.write(tracked_web());
        shop.settings["secretDigest"] = "keyed".into();
        set_key(&mut shop, "short");
        shop.set_level("info");
        assert_rolls(shop.touch(), APP);
        shop.stamps()
    });
    assert_eq!(one, other);
}

#[rstest]
#[case::not_base64(|shop: &Sandbox| shop.put(json!({"kind": "Secret", "metadata": {"name": "db"}, "data": {"p": "hunter2!"}})))]
#[case::wrong_type(|shop: &Sandbox| shop.put(json!({"kind": "Secret", "metadata": {"name": "db"}, "data": "hunter2"})))]
#[case::quoted_by_the_host(|shop: &Sandbox| shop.sources.set_fault("shop/secret/db", Some("cannot parse \"hunter2\"")))]
#[case::in_an_annotation(|shop: &Sandbox| shop.put(annotated(secret("db", json!({})), json!({"restamp/ignore": "hunter2"}))))]
fn a_fault_never_quotes_a_secret(#[case] spoil: fn(&Sandbox)) {
    let mut shop = shop(json!({"stamp": "env"}));
    spoil(&shop);
    let admission = shop.write(tracked_web());
    assert_eq!(admission.warnings.len(), 1);
    assert!(!format!("{admission:?}{}", shop.stored).contains("hunter2"), "{admission:?}");
}

#[rstest]
#[case::kind(Grants::of_kinds(&["ConfigMap"]), "cannot read secret/db: add v1/Secret to the policy's contextAwareResources")]
#[case::capability(
    Grants::default(),
    "cannot read configmap/app-config, secret/db: grant the policy the host capabilities kubernetes/*"
)]
fn a_missing_grant_says_what_to_grant(#[case] grants: Grants, #[case] warning: &str) {
    let mut shop = running(json!(null));
    shop.host = Arc::new(Host::new(shop.sources.clone(), grants));
    assert_stays(shop.touch(), &[warning]);
}

#[test]
fn a_kind_that_is_left_out_is_never_looked_at() {
    let mut shop = shop(json!({"sourceKinds": ["ConfigMap"]}));
    set_key(&mut shop, KEY);
    let annotations =
        json!({"restamp/track": "true", "restamp/also": "secret/x", "secret.reloader.stakater.com/reload": ".*"});
    assert_eq!(shop.write(web(annotations)).lookups, ["shop/configmap/app-config"]);
    assert_eq!(shop.tracked(), [APP]);
}

#[rstest]
#[case::own(json!({"restamp/also": "bank/secret/keys"}))]
#[case::wave(json!({"wave.pusher.com/extra-secrets": "bank/keys"}))]
fn a_namespace_that_is_not_shared_is_never_looked_at(#[case] annotations: Value) {
    let mut shop = shop(json!({"sharedNamespaces": ["infra"]}));
    let admission = shop.write(web(annotations));
    assert_eq!(admission.warnings, ["ignoring bank/secret/keys; its namespace is not in the sharedNamespaces setting"]);
    assert_eq!(admission.lookups, NONE);
    assert_eq!(shop.tracked(), NONE);
}

#[test]
fn a_shared_namespace_shows_no_text_and_no_digest_of_a_secret() {
    let mut shop = shop(json!({"sharedNamespaces": ["infra"], "stamp": "env", "envToken": "readable"}));
    shop.sources.put("infra", config_map("common", json!({"level": "debug", "port": "8080"})));
    shop.sources.put("infra", secret("ca", json!({"password": "example"})));
    shop.write(web(json!({"restamp/also": "infra/configmap/common, infra/secret/ca"})));
    let expected =
        json!({"FABRIC8_COMMON_CONFIGMAP": "v4OF5D3X9KMGvaaccGrilQGSaXGXbQhLJoOGemdJUnc=", "FABRIC8_CA_SECRET": "4"});
    assert_eq!(json!(shop.stamps()), expected);
    assert!(!shop.stored.to_string().contains(PLAIN_DB_DIGEST));
    shop.sources.put("infra", secret("ca", json!({"password": "two"})));
    assert_rolls(shop.touch(), "infra/secret/ca");
}
