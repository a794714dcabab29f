//! Which version a template is pinned to, and when that moves.

mod jobs;
mod keys;
mod pods;
mod rollback;

use sha2::{Digest, Sha256};

use crate::support::*;

const PINS: &str = "checksum/configmap-restamp_pins";

fn installed(mut settings: Value) -> Value {
    settings["pinning"] = json!({"leaseNamespace": "restamp", "leaseName": "restamp", "secrets": true});
    settings
}

fn lease() -> Value {
    let metadata =
        json!({"name": "restamp", "annotations": {"restamp/copier": "one"}, "managedFields": [{"time": time(100)}]});
    json!({"kind": "Lease", "metadata": metadata, "spec": {"holderIdentity": "one"}})
}

fn pinning_shop(settings: Value) -> Sandbox {
    let shop = shop(installed(settings));
    shop.sources.put("restamp", lease());
    shop
}

fn pinned_web() -> Value {
    web(json!({"restamp/track": "true", "restamp/pin": "true"}))
}

fn pinned(settings: Value) -> Sandbox {
    let mut shop = pinning_shop(settings);
    assert_eq!(shop.write(pinned_web()).warnings, NONE);
    shop.copy(APP);
    shop
}

/// As docs/architecture/record.md defines it. `head` is the kind, the name, the salt and the type.
fn version(head: [&str; 4], data: &[(&str, &str)]) -> String {
    let parts = head.into_iter().chain(data.iter().flat_map(|(key, value)| [*key, "data", *value]));
    let hash =
        parts.fold(Sha256::new(), |hash, part| hash.chain_update((part.len() as u64).to_be_bytes()).chain_update(part));
    hash.finalize()[..8].iter().map(|byte| format!("{byte:02x}")).collect()
}

fn version_at(level: &str) -> String {
    version(["configmap", "app-config", "", ""], &[("level", level), ("port", "8080")])
}

fn pins(shop: &Sandbox) -> Option<String> {
    shop.stamps().remove(PINS)
}

#[track_caller]
fn assert_pinned_to(shop: &Sandbox, level: &str) {
    assert_eq!(pins(shop), Some(format!("{APP}={}", version_at(level))), "{level}");
}

#[rstest]
#[case::config_maps("none", Some("true"), &[APP])]
#[case::by_name("configMaps", Some(" secret / db,"), &[DB])]
#[case::both("none", Some("True secret/db"), &[APP, DB])]
#[case::setting("configMaps", None, &[APP])]
#[case::overridden("configMaps", Some("false"), &[])]
#[case::by_default("none", None, &[])]
fn what_is_pinned(#[case] setting: &str, #[case] annotation: Option<&str>, #[case] expected: &[&str]) {
    let mut shop = pinning_shop(json!({"pin": setting}));
    let mut workload = tracked_web();
    if let Some(annotation) = annotation {
        workload["metadata"]["annotations"]["restamp/pin"] = annotation.into();
    }
    assert_eq!(shop.write(workload.clone()).warnings, NONE);
    let pins = pins(&shop).unwrap_or_default();
    assert_eq!(Vec::from_iter(pins.split(',').filter_map(|pin| Some(pin.split_once('=')?.0))), expected);
    assert_eq!(shop.template()["spec"], workload["spec"]["template"]["spec"]);
    assert_quiet(shop.write(workload));
}

#[rstest]
fn the_pin_moves_with_a_rollout_and_an_edit(#[values("annotation", "env", "combined")] stamp: &str) {
    let mut shop = pinned(json!({"stamp": stamp}));
    assert_pinned_to(&shop, "debug");
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    assert_pinned_to(&shop, "info");

    shop.annotate("restamp/hold", Some("true"));
    shop.set_level("warn");
    assert!(!shop.touch().rolled);
    shop.set_image("app:2");
    assert_pinned_to(&shop, "warn");
}

#[test]
fn a_change_that_is_reverted_while_it_waits_restarts_nothing() {
    let mut shop = pinned(json!({}));
    shop.annotate("restamp/hold", Some("true"));
    shop.set_level("info");
    shop.touch();
    shop.set_level("debug");
    assert_stays(shop.annotate("restamp/hold", None), &[]);
}

#[test]
fn a_workload_with_no_pods_waits_for_its_turn() {
    let mut shop = pinned(json!({"rollout": "paced"}));
    shop.edit(|workload| workload["spec"]["replicas"] = 0.into());
    shop.set_level("info");
    assert!(!shop.touch().rolled);
}

#[rstest]
fn turning_it_on_or_off_takes_effect_with_the_next_rollout(#[values("onEdit", "onChange", "always")] refresh: &str) {
    let mut shop = pinning_shop(json!({"refreshStamps": refresh}));
    shop.write(tracked_web());
    let not_yet =
        "not pinned yet: configmap/app-config is pinned from the next rollout; kubectl rollout restart starts one";
    assert_stays(shop.annotate("restamp/pin", Some("true")), &[not_yet]);
    assert_quiet(shop.touch());
    assert_stays(shop.check(), &["receipt: current", not_yet]);
    shop.set_password("other");
    assert_rolls(shop.touch(), DB);
    assert_pinned_to(&shop, "debug");

    let still = "still pinned: the pods keep their version of configmap/app-config until the next rollout; kubectl rollout restart starts one";
    assert_stays(shop.annotate("restamp/pin", None), &[still]);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    assert_eq!(pins(&shop), None);
}

#[rstest]
fn after_an_opt_out_an_edit_unpins(#[values("onEdit", "onChange")] refresh: &str) {
    let mut shop = pinned(json!({"refreshStamps": refresh}));
    assert!(!shop.annotate("restamp/track", Some("false")).rolled);
    shop.set_image("app:2");
    assert_eq!(pins(&shop), None);
}

#[test]
fn a_change_is_not_missed_although_the_record_is_lost() {
    let mut shop = pinned(json!({}));
    shop.stored["metadata"]["annotations"].as_object_mut().unwrap().remove("restamp/record");
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    assert_pinned_to(&shop, "info");
}

#[test]
fn a_failed_read_or_a_typo_keeps_the_pin() {
    let mut shop = pinned(json!({}));
    shop.break_reads(APP);
    shop.set_image("app:2");
    assert_pinned_to(&shop, "debug");
    shop.mend_reads(APP);
    shop.annotate("restamp/pin", Some("ture"));
    shop.set_image("app:3");
    assert_pinned_to(&shop, "debug");
}

#[rstest]
#[case::starting(json!({}), true)]
#[case::ready(complete_at(50), false)]
fn a_source_that_comes_after_its_workload_is_pinned_at_once(#[case] status: Value, #[case] rolls: bool) {
    let mut shop = pinning_shop(json!({"rollout": "paced"}));
    shop.delete(APP);
    shop.write(pinned_web());
    shop.stored["status"] = status;
    shop.put(written(config_map("app-config", json!({"level": "debug", "port": "8080"})), 10, &[10]));
    assert_eq!((shop.touch().rolled, pins(&shop).is_some()), (rolls, rolls));
}

#[test]
fn the_version_of_a_secret_cannot_be_guessed_without_its_uid() {
    let mut shop = pinning_shop(json!({}));
    let mut db = secret("db", json!({"password": "example"}));
    (db["metadata"]["uid"], db["type"]) = ("47114711-0000-4000-8000-000000000000".into(), "Opaque".into());
    shop.put(db);
    shop.write(web(json!({"restamp/track": "true", "restamp/pin": DB})));
    assert_eq!(
        pins(&shop),
        Some(format!(
            "{DB}={}",
            version(["secret", "db", "47114711-0000-4000-8000-000000000000", "Opaque"], &[("password", "example")])
        ))
    );
}

#[rstest]
#[case::no_rule(json!({"pinning": null}), json!({}), "no rule sends pods to the policy")]
#[case::no_right(json!({"pinning": {"secrets": false}}), json!({"restamp/pin": DB}), "may not copy Secrets")]
#[case::restart_at(json!({}), json!({"restamp/restart": "restartAt"}), "as under restartAt")]
#[case::unused(json!({}), json!({"restamp/pin": "secret/other"}), "only a tracked source")]
#[case::excepted(json!({}), json!({"restamp/pin": DB, "restamp/except": DB}), "only a tracked source")]
#[case::token(json!({}), json!({"restamp/pin": DB}), "token is never copied")]
fn what_cannot_be_pinned_gets_a_warning(#[case] settings: Value, #[case] annotations: Value, #[case] cause: &str) {
    let mut shop = pinning_shop(json!({}));
    json_patch::merge(&mut shop.settings, &settings);
    let mut token = secret("db", json!({}));
    token["type"] = "kubernetes.io/service-account-token".into();
    shop.put(token);
    let mut workload = of_kind(pinned_web(), "argoproj.io/v1alpha1", "Rollout");
    json_patch::merge(&mut workload["metadata"]["annotations"], &annotations);
    let warnings = shop.write(workload).warnings;
    assert!(matches!(&warnings[..], [only] if only.starts_with("cannot pin ") && only.contains(cause)), "{warnings:?}");
    assert_eq!(pins(&shop), None);
    assert!(!shop.check().warnings.concat().contains("not pinned yet"), "it never will be");
}

#[rstest]
#[case::stopped(json!({"spec": {"holderIdentity": ""}}), "no watcher runs")]
#[case::elsewhere(json!({"metadata": {"annotations": {"restamp/namespaces": "other"}}}), "no watcher runs")]
#[case::of_the_last_release(json!({"spec": {"holderIdentity": "two"}}), "upgrade it")]
#[case::refused(json!({"metadata": {"annotations": {"restamp/copies-refused": "other,shop"}}}), "its permissions and the quota")]
fn a_watcher_that_makes_no_copies_gets_a_warning(#[case] change: Value, #[case] cause: &str) {
    let (mut shop, mut lease) = (pinning_shop(json!({})), lease());
    json_patch::merge(&mut lease, &change);
    shop.sources.put("restamp", lease);
    let warnings = shop.write(pinned_web()).warnings;
    assert!(matches!(&warnings[..], [only] if only.contains(cause)), "{warnings:?}");
}

#[test]
fn a_copy_is_no_source() {
    let copy = "configmap/app-config-restamp-0123456789abcdef";
    let mut shop = shop_with(&[copy]);
    shop.write(deployment(
        "web",
        json!({"restamp/track": "true", "configmap.reloader.stakater.com/reload": "app.*"}),
        &[copy],
    ));
    assert_eq!(shop.tracked(), [APP]);
}
