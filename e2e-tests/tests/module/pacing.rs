//! The policy's half of pacing: a change waits until a touch releases it.

use crate::support::*;

const WAITS: &str = "waiting: configmap/app-config changed, but its rollout is paced; restamp watch releases it";

fn waiting(settings: Value, annotations: Value) -> Sandbox {
    let mut shop = shop(settings);
    let mut workload = web(annotations);
    workload["metadata"]["annotations"]["restamp/track"] = "true".into();
    shop.write(workload);
    shop.set_level("info");
    shop.touch();
    shop
}

fn paced() -> Sandbox {
    waiting(json!({"rollout": "paced"}), json!({}))
}

fn release(shop: &mut Sandbox, at: u64) -> Admission {
    shop.ask(json!({"release": {"at": at, "token": shop.token(), "verdict": "pending"}}))
}

/// Each trial as `SOURCE AT VERDICT`.
fn released(shop: &Sandbox) -> Vec<String> {
    let trials = [APP, DB].into_iter().map(|source| (source, shop.versions(source)["trial"].take()));
    let line =
        |(source, trial): (&str, Value)| Some(format!("{source} {} {}", trial["at"], trial["verdict"].as_str()?));
    trials.filter_map(line).collect()
}

#[rstest]
#[case::setting("paced", json!({}), true)]
#[case::annotation("immediate", json!({"restamp/rollout": " Paced"}), true)]
#[case::order("immediate", json!({"restamp/order": "-10"}), true)]
#[case::window("immediate", json!({"restamp/window": "Mon-Fri 22:00-06:00 Europe/Berlin"}), true)]
#[case::overridden("paced", json!({"restamp/rollout": "immediate"}), false)]
fn what_makes_a_workload_paced(#[case] setting: &str, #[case] annotations: Value, #[case] is_paced: bool) {
    let mut shop = waiting(json!({"rollout": setting}), annotations.clone());
    assert_eq!(shop.receipt(), [if is_paced { "waiting configmap/app-config" } else { "current" }]);
    assert_eq!(shop.record()["wait"]["window"], annotations["restamp/window"]);
    assert_eq!(shop.record()["wait"]["order"].as_i64(), annotations["restamp/order"].as_str().map(|_| -10));
    assert_eq!(shop.touch().warnings.concat().contains("restamp/window"), !annotations["restamp/window"].is_null());
}

#[rstest]
fn a_change_waits_through_every_other_write(#[values("onEdit", "onChange", "always")] refresh: &str) {
    let mut shop = waiting(json!({"rollout": "paced", "refreshStamps": refresh}), json!({}));
    assert_stays(shop.write(tracked_web()), &[WAITS]);
    assert_stays(shop.edit(|workload| workload["spec"]["replicas"] = 3.into()), &[WAITS]);
    for instruction in [json!({"check": {}}), json!({"release": {"at": 1, "token": "another", "verdict": "pending"}})] {
        assert_stays(shop.ask(instruction), &["receipt: waiting configmap/app-config", WAITS]);
    }
    assert_rolls(release(&mut shop, 7), APP);
    assert_eq!((released(&shop), &shop.record()["wait"]), (vec![format!("{APP} 7 pending")], &Value::Null));
    assert_stays(shop.write(tracked_web()), &[]);
}

#[test]
fn a_release_is_for_the_value_that_the_watcher_saw() {
    let mut shop = paced();
    shop.set_level("fatal");
    assert!(!release(&mut shop, 1).rolled);
    assert_rolls(release(&mut shop, 2), APP);
}

#[test]
fn an_edit_takes_the_change_on_trial_and_no_second_rollout_follows() {
    let mut shop = paced();
    assert_eq!(shop.set_image("app:2").warnings, NONE);
    assert_ne!(shop.stamps()["checksum/configmap-app-config"], APP_DIGEST);
    assert_eq!((shop.receipt(), released(&shop)), (vec!["current".into()], vec![format!("{APP} 0 pending")]));
}

#[rstest]
#[case::pace(json!({"restamp/rollout": "paced"}), "paced", true)]
#[case::window_not_understood(json!({"restamp/window": "22:00-06:00 Mars/Olympus"}), "doubt", true)]
#[case::hold(json!({"restamp/hold": "true"}), "hold", false)]
#[case::hold_not_understood(json!({"restamp/hold": "yes"}), "doubt", false)]
fn a_person_overrides_all_but_a_hold(#[case] annotations: Value, #[case] reason: &str, #[case] rolls: bool) {
    let mut shop = waiting(json!({"rollout": "paced"}), annotations);
    assert_eq!(shop.record()["wait"]["reason"], reason);
    if reason != "paced" {
        assert!(!release(&mut shop, 1).rolled);
    }
    assert_eq!(shop.ask(json!({"now": {"at": 5}})).rolled, rolls);
    assert_eq!(released(&shop), Vec::from_iter(rolls.then(|| format!("{APP} 5 exempt"))));
}

#[test]
fn one_content_has_one_name_in_every_namespace_and_for_every_choice_of_keys() {
    let change = |namespace: &str, port: &str, keys: Value| {
        let mut shop = Sandbox::new(&MODULE, namespace);
        shop.set_level("debug");
        shop.write(deployment("web", json!({"restamp/also": APP, "restamp/order": "0", "restamp/keys": keys}), &[]));
        shop.put(config_map("app-config", json!({"level": "info", "port": port})));
        shop.touch();
        let change = &shop.versions(APP)["waiting"]["change"];
        ["id", "seen"].map(|field| change[field].as_str().unwrap().to_owned())
    };
    let [whole, _] = change("a", "1", "".into());
    let [id, seen] = change("b", "1", "configmap/app-config:level".into());
    let [other_id, other_seen] = change("c", "2", "configmap/app-config:level".into());
    assert_eq!((&id, &seen), (&whole, &other_seen));
    assert_ne!(id, other_id);
}

#[test]
fn a_verdict_stays_while_the_pods_have_its_change() {
    let mut shop = paced();
    release(&mut shop, 5);
    shop.ask(json!({"judge": {"at": 4, "verdict": "passed"}}));
    shop.ask(json!({"judge": {"at": 5, "verdict": "failed"}}));
    shop.set_image("app:2");
    shop.set_password("two");
    shop.touch();
    release(&mut shop, 6);
    assert_eq!(released(&shop), [format!("{APP} 5 failed"), format!("{DB} 6 pending")]);
    shop.ask(json!({"judge": {"at": 5, "verdict": "passed"}}));
    shop.ask(json!({"judge": {"at": 6, "verdict": "failed"}}));
    assert_eq!(released(&shop), [format!("{APP} 5 passed"), format!("{DB} 6 failed")]);
    shop.set_password("three");
    shop.set_image("app:3");
    shop.settings = json!(null);
    shop.annotate("restamp/rollout", Some("pased"));
    assert_eq!(released(&shop), [format!("{APP} 5 passed"), format!("{DB} 7 pending")]);
    shop.annotate("restamp/rollout", Some("immediate"));
    assert_eq!(released(&shop), NONE);
}

#[test]
fn the_start_of_a_wait_is_noted_once_and_outlasts_a_failed_read() {
    let mut shop = waiting(json!({"hold": true}), json!({}));
    assert_eq!(shop.record()["wait"], Value::Null);
    shop.ask(json!({"check": {"since": 10, "sure": true}}));
    shop.set_level("warn");
    shop.ask(json!({"check": {"since": 20}}));
    shop.break_reads(APP);
    assert!(!shop.touch().wrote);
    let wait = &shop.record()["wait"];
    assert_eq!([&wait["since"], &wait["sure"], &wait["reason"]], [&json!(10), &json!(true), &json!("hold")]);
}

#[rstest]
#[case::undone("debug", false)]
#[case::not_undone("warn", true)]
fn the_watcher_can_dismiss_only_a_change_that_was_undone(#[case] level: &str, #[case] rolls: bool) {
    let mut shop = waiting(json!({"hold": true}), json!({}));
    shop.set_level(level);
    shop.ask(json!({"check": {"since": 10}}));
    assert!(!shop.ask(json!({"dismiss": {"token": "another"}})).wrote);
    assert_eq!(shop.versions(APP)["waiting"]["undone"] == true, !rolls);
    shop.ask(json!({"dismiss": {"token": shop.token()}}));
    assert_eq!(shop.record()["wait"].is_null(), !rolls);
    shop.settings = json!(null);
    assert_eq!(shop.touch().rolled, rolls);
}

#[test]
fn a_receipt_names_the_settings_in_force() {
    let mut shop = running(json!({"settingsFrom": {"namespace": "ops", "name": "restamp"}}));
    let mut name = |change: fn(&mut Sandbox)| {
        change(&mut shop);
        let warnings = shop.admit(&touch_request(&shop, &json!({"check": {}}))).warnings;
        shop.stored["metadata"]["labels"].take();
        warnings[1].rsplit_once(' ').unwrap().1.to_owned()
    };
    let first = name(|_| ());
    assert_eq!(name(|shop| shop.set_level("info")), first);
    let with_other_static_ones = name(|shop| shop.settings["stamp"] = "env".into());
    let with_live_ones = name(|shop| shop.sources.put("ops", config_map("restamp", json!({"track": "all"}))));
    assert!(first != with_other_static_ones && with_other_static_ones != with_live_ones);
}

#[rstest]
#[case::order(json!({"restamp/order": "1"}), json!([]), true)]
#[case::window(json!({"restamp/window": "1:00-2:00"}), json!([]), true)]
#[case::paced_elsewhere(json!({"restamp/rollout": "paced"}), json!(["bank"]), true)]
#[case::watched(json!({"restamp/rollout": "paced"}), json!(["shop"]), false)]
#[case::not_paced(json!({}), json!([]), false)]
fn a_paced_workload_with_no_watcher_is_warned(#[case] annotations: Value, #[case] watched: Value, #[case] warns: bool) {
    let mut shop = waiting(json!({"watchedNamespaces": watched}), annotations);
    assert_eq!(shop.touch().warnings.concat().contains("paced changes wait for a watcher, and none serves"), warns);
}
