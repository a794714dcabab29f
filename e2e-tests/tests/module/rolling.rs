//! When a workload rolls, row by row.

use crate::support::*;

const MISSING_DB: &str = "required and missing: secret/db; create it, or mark its use optional";
const UNREADABLE_DB: &str = "cannot read secret/db: the policy server cannot reach the API server; check its network policy and its service account's token";
const NOT_ROLLED_BACK: &str = "configuration is not rolled back with a revision; revert configmap/app-config itself";
const ADOPTED: &str = "recorded without a restart: now tracking configmap/app-config, secret/db";

fn adopted(settings: Value) -> Sandbox {
    let mut shop = shop(settings);
    shop.stored = tracked_web();
    assert_stays(shop.touch(), &[ADOPTED]);
    shop
}

#[rstest]
fn a_change_rolls_once_even_just_after_a_read(#[values("annotation", "env", "combined")] stamp: &str) {
    let mut shop = running(json!({"stamp": stamp}));
    assert_quiet(shop.touch());
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
    assert_quiet(shop.touch());
}

#[rstest]
#[case::content("content", false)]
#[case::resource_version("resourceVersion", true)]
fn a_write_to_a_sources_metadata(#[case] fingerprint: &str, #[case] rolls: bool) {
    let mut shop = running(json!({"fingerprint": fingerprint}));
    shop.put(annotated(secret("db", json!({"password": "example"})), json!({"owner": "b"})));
    assert_eq!(shop.touch().rolled, rolls);
}

#[test]
fn an_optional_source_rolls_by_appearing_and_by_disappearing() {
    let mut shop = shop(json!(null));
    shop.write(deployment("web", json!({"restamp/also": "secret/extra"}), &[]));
    shop.put(secret("extra", json!({})));
    assert_rolls(shop.touch(), "secret/extra");
    shop.delete("secret/extra");
    assert_rolls(shop.touch(), "secret/extra");
    assert_eq!(shop.stamp_names(), NONE);
}

#[test]
fn a_change_that_the_digest_cannot_show_raises_the_counter() {
    let mut shop = shop(json!(null));
    let contents = [json!({"a": "1\nb: 2"}), json!({"a": "1", "b": "2"})];
    shop.put(config_map("app-config", contents[0].clone()));
    shop.write(tracked_web());
    let digest = shop.stamps()["checksum/configmap-app-config"].clone();
    for (content, count) in [(&contents[1], "1"), (&contents[0], "2")] {
        shop.put(config_map("app-config", content.clone()));
        assert_rolls(shop.touch(), APP);
        assert_eq!([&shop.stamps()["checksum/configmap-app-config"], &shop.stamps()["restamp/roll"]], [&digest, count]);
    }
    assert_quiet(shop.write(tracked_web()));
}

#[rstest]
fn a_replace_gets_the_stamps_and_the_record_back(#[values("annotation", "env", "combined")] stamp: &str) {
    assert_quiet(running(json!({"stamp": stamp})).write(tracked_web()));
}

#[test]
fn a_replace_keeps_the_stored_order_of_variables() {
    let mut shop = running(json!({"stamp": "env"}));
    let variable = json!({"name": "LATE", "value": "1"});
    shop.edit(|workload| container(workload)["env"].as_array_mut().unwrap().push(variable.clone()));
    assert_eq!(container(&mut shop.stored)["env"][2], variable);
    let mut manifest = tracked_web();
    container(&mut manifest)["env"] = json!([variable]);
    assert_quiet(shop.write(manifest));
}

#[rstest]
#[case::the_same_style(json!(null), json!(null))]
#[case::another_style(json!({"stamp": "env"}), json!({"stamp": "combined"}))]
fn an_old_record_and_old_stamps_in_a_request_decide_nothing(#[case] settings: Value, #[case] later_settings: Value) {
    let mut shop = running(settings);
    let first_revision = shop.stored.clone();
    shop.settings = later_settings;
    shop.set_level("info");
    shop.touch();
    let admission = shop.write(first_revision);
    assert!(!admission.wrote);
    assert_eq!(admission.warnings, [NOT_ROLLED_BACK]);
}

#[test]
fn a_copy_of_another_workloads_manifest_starts_afresh() {
    let mut shop = running(json!(null));
    let copy = std::mem::take(&mut shop.stored);
    shop.set_level("info");
    assert_eq!(shop.write(copy).warnings, NONE);
    assert_ne!(shop.stamps()["checksum/configmap-app-config"], APP_DIGEST);
    assert_quiet(shop.touch());
}

#[test]
fn a_dry_run_shows_the_rollout_that_a_real_write_starts() {
    let mut shop = running(json!(null));
    shop.set_level("info");
    let mut request = shop.request(shop.stored.clone());
    request["dryRun"] = true.into();
    assert_rolls(shop.admit(&request), APP);
    assert_rolls(shop.touch(), APP);
}

#[test]
fn a_dry_run_is_only_warned_of_a_source_that_may_come_with_it() {
    let mut shop = shop(json!({"onMissingSource": "reject"}));
    shop.delete(DB);
    let mut request = shop.request(tracked_web());
    request["dryRun"] = true.into();
    let admission = shop.admit(&request);
    let warning =
        "outside a dry run this write is refused, since onMissingSource is reject; apply the missing source first";
    assert_eq!((admission.refusal, admission.warnings), (None, vec![MISSING_DB.into(), warning.into()]));
}

#[test]
fn an_adopted_workload_is_stamped_by_its_first_change_or_edit() {
    let mut shop = adopted(json!(null));
    assert_quiet(shop.touch());
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);

    let mut shop = adopted(json!(null));
    assert_eq!(shop.set_image("app:2").warnings, NONE);
    assert_eq!(shop.stamp_names(), ["checksum/configmap-app-config", "checksum/secret-db"]);
}

#[test]
fn adoption_keeps_a_rollout_that_the_earlier_stamper_asks_for() {
    let mut shop = shop(json!(null));
    let with_stamp = |value: &str| {
        let mut workload = tracked_web();
        workload["spec"]["template"]["metadata"]["annotations"] = json!({"checksum/secret-db": value});
        workload
    };
    shop.stored = with_stamp("from the chart");
    assert_rolls(shop.write(with_stamp("changed by the chart")), DB);
    assert_quiet(shop.write(with_stamp("changed by the chart")));
}

#[test]
fn refresh_on_change_leaves_stamps_alone_on_an_edit() {
    let mut shop = adopted(json!({"refreshStamps": "onChange"}));
    shop.set_image("app:2");
    assert_eq!(shop.stamp_names(), NONE);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
}

#[test]
fn refresh_always_restarts_on_adoption_and_then_rests() {
    let mut shop = shop(json!({"refreshStamps": "always"}));
    shop.stored = tracked_web();
    let admission = shop.touch();
    assert!(admission.rolled);
    assert_eq!(admission.warnings, ["rolling: the stamps are out of date, and refreshStamps is always"]);
    assert_quiet(shop.touch());
}

#[test]
fn a_hold_makes_a_change_wait_through_other_writes_until_it_is_lifted() {
    let mut shop = running(json!(null));
    assert_stays(shop.annotate("restamp/hold", Some("true")), &[]);
    shop.set_level("info");
    assert_stays(
        shop.touch(),
        &[
            "waiting: configmap/app-config changed, but restamp/hold is on; remove that annotation when the pods may roll",
        ],
    );
    assert_eq!(shop.receipt(), ["waiting configmap/app-config"]);
    shop.edit(|workload| workload["spec"]["replicas"] = 3.into());
    assert_eq!(shop.stamps()["checksum/configmap-app-config"], APP_DIGEST);
    assert_rolls(shop.annotate("restamp/hold", None), APP);
    assert_eq!(shop.receipt(), ["current"]);
}

#[test]
fn a_change_that_waited_and_was_undone_still_rolls_the_pods_that_started_meanwhile() {
    let mut shop = running(json!({"hold": true}));
    shop.set_level("info");
    assert_stays(
        shop.touch(),
        &[
            "waiting: configmap/app-config changed, but the hold setting is on; turn it off in the policy's settings when the pods may roll",
        ],
    );
    shop.set_level("debug");
    shop.settings = json!(null);
    assert_rolls(shop.touch(), APP);
    assert_eq!(shop.stamps()["restamp/roll"], "1");
}

#[test]
fn a_required_source_that_returns_unchanged_rolls_nothing() {
    let mut shop = running_with_key(json!(null));
    shop.delete(DB);
    assert_stays(shop.touch(), &[MISSING_DB]);
    shop.set_password("example");
    assert_quiet(shop.touch());
}

#[test]
fn a_missing_required_source_makes_other_changes_wait() {
    let mut shop = running_with_key(json!(null));
    shop.delete(DB);
    shop.set_level("info");
    assert_stays(
        shop.touch(),
        &[
            "waiting: configmap/app-config changed, but a required source or key is missing; create it, and the rollout follows",
            MISSING_DB,
        ],
    );
    shop.set_password("example");
    assert_rolls(shop.touch(), APP);
}

#[test]
fn an_unreadable_source_keeps_its_stamp_and_holds_up_no_other() {
    let mut shop = running(json!(null));
    shop.break_reads(DB);
    shop.set_password("two");
    assert_stays(shop.touch(), &[UNREADABLE_DB]);
    shop.set_level("info");
    assert_eq!(shop.receipt(), ["rolled configmap/app-config", "unreadable secret/db"]);
    assert_eq!(shop.stamps()["checksum/secret-db"], DB_DIGEST);
    shop.mend_reads(DB);
    assert_rolls(shop.touch(), DB);
}

#[rstest]
#[case::pods_started_unseen(Value::Null, true)]
#[case::adopted(tracked_web(), false)]
fn a_source_that_was_never_read_rolls_only_pods_that_started_meanwhile(#[case] stored: Value, #[case] rolls: bool) {
    let mut shop = shop(json!(null));
    shop.stored = stored;
    shop.break_reads(DB);
    assert!(shop.write(tracked_web()).warnings.contains(&UNREADABLE_DB.to_owned()));
    shop.mend_reads(DB);
    assert_eq!(shop.touch().rolled, rolls);
}

#[test]
fn a_failed_discovery_is_not_a_missing_source() {
    let mut shop = shop(json!(null));
    shop.write(web(json!({"restamp/also": DB})));
    shop.sources.set_fault("shop/secret/db", Some("Cannot find resource v1/Secret"));
    assert_stays(shop.touch(), &["cannot read secret/db: the look-up failed; see the policy server's log"]);
}

#[rstest]
#[case::missing("onMissingSource", Sandbox::delete, MISSING_DB)]
#[case::unreadable("onLookupFailure", Sandbox::break_reads, UNREADABLE_DB)]
fn reject_refuses_only_a_create_or_an_edit(
    #[case] setting: &str,
    #[case] fault: fn(&Sandbox, &str),
    #[case] cause: &str,
) {
    let mut shop = running(json!({setting: "reject"}));
    fault(&shop, DB);
    let refusal = Some(format!("restamp: {cause} ({setting} is reject)"));
    assert_stays(shop.edit(|workload| workload["spec"]["replicas"] = 0.into()), &[cause]);
    assert_stays(shop.write(tracked_web()), &[cause]);
    assert_eq!(shop.set_image("app:2").refusal, refusal);
    shop.stored = Value::Null;
    assert_eq!(shop.write(tracked_web()).refusal, refusal);
}

#[test]
fn another_fingerprint_is_recorded_without_a_restart_unless_the_source_changed_too() {
    let mut shop = running(json!(null));
    shop.settings = json!({"fingerprint": "resourceVersion"});
    let warning = "recorded without a restart: the fingerprint of configmap/app-config, secret/db is now made another way, since a setting, the digest key or the choice of keys changed";
    assert_stays(shop.touch(), &[warning]);
    shop.settings = json!(null);
    shop.set_level("info");
    assert_rolls(shop.touch(), APP);
}

#[test]
fn a_change_goes_on_waiting_under_another_fingerprint() {
    let mut shop = running(json!({"hold": true}));
    shop.set_level("info");
    shop.touch();
    shop.settings = json!({"fingerprint": "resourceVersion"});
    assert_rolls(shop.touch(), APP);
}

#[test]
fn a_newly_tracked_source_is_recorded_without_a_restart() {
    let mut shop = running(json!({"stamp": "combined"}));
    shop.put(secret("extra", json!({"a": "1"})));
    assert_stays(
        shop.annotate("restamp/also", Some("secret/extra")),
        &["recorded without a restart: now tracking secret/extra"],
    );
    assert_stays(shop.annotate("restamp/also", None), &[]);
}

#[test]
fn an_edit_removes_the_stamps_that_are_no_longer_due() {
    let mut shop = running(json!(null));
    shop.edit(|workload| _ = container(workload)["envFrom"].as_array_mut().unwrap().pop());
    assert_eq!(shop.stamp_names(), ["checksum/configmap-app-config"]);
}

#[rstest]
#[case::sure_to_restart("onEdit", None)]
#[case::may_be_undone_by_a_webhook("onChange", Some("1"))]
fn an_edit_stands_in_for_the_counter_where_it_can_be_relied_on(#[case] refresh: &str, #[case] counter: Option<&str>) {
    let mut shop = shop(json!({"refreshStamps": refresh}));
    shop.put(config_map("app-config", json!({"a": "1\nb: 2"})));
    shop.write(tracked_web());
    shop.put(config_map("app-config", json!({"a": "1", "b": "2"})));
    shop.set_image("app:2");
    assert_eq!(shop.stamps().get("restamp/roll").map(String::as_str), counter);
}

#[test]
fn rollouts_are_counted_through_edits_and_afresh_in_a_copy() {
    let mut shop = running(json!(null));
    shop.set_level("info");
    shop.touch();
    shop.set_image("app:2");
    assert_eq!(shop.record()["rolls"], 1);
    let copy = std::mem::take(&mut shop.stored);
    shop.set_level("warn");
    shop.write(copy);
    assert_eq!(shop.record()["rolls"], Value::Null);
}

#[test]
fn a_failed_list_is_refused_like_a_failed_read() {
    let mut shop = shop(json!({"onLookupFailure": "reject"}));
    shop.break_reads("secret/*");
    let refusal = shop.write(web(json!({"secret.reloader.stakater.com/reload": "x.*"}))).refusal.unwrap();
    assert!(refusal.starts_with("restamp: cannot list secrets"), "{refusal}");
}
