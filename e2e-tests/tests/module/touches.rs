//! How an instruction travels: in a label that only an answer removes, and maybe through the policy twice.

use crate::support::*;

const RECORD: &str = "restamp/record";

/// A workload whose ConfigMap has changed.
fn shop_in(state: &str) -> Sandbox {
    let pinning = json!({"leaseNamespace": "restamp", "leaseName": "restamp"});
    let mut shop = running(json!({"pin": "configMaps", "pinning": pinning, "rollout": "paced"}));
    shop.copy(APP);
    shop.set_level("info");
    shop.touch();
    match state {
        "waiting" => {}
        "released" => _ = shop.ask(shop.filled_in(&release(), APP)),
        "reverted" => {
            shop.set_level("debug");
            shop.set_password("two");
            shop.touch();
            shop.set_password("example");
            shop.touch();
        }
        "not paced" => shop.settings["rollout"] = "immediate".into(),
        "evicting" => {
            shop = crate::support::shop(json!({"restart": {"StatefulSet": "evict"}}));
            let mut workload = of_kind(tracked_web(), "apps/v1", "StatefulSet");
            workload["spec"]["updateStrategy"] = json!({"type": "OnDelete"});
            shop.write(workload);
            shop.set_level("info");
            shop.touch();
        }
        _ => panic!("{state}"),
    }
    shop
}

fn release() -> Value {
    json!({"release": {"at": 5, "token": "TOKEN", "verdict": "pending", "order": 2}})
}

fn steer(steering: &str) -> Value {
    json!({"steer": {"source": APP, "seen": "SEEN", "steering": steering, "overrides": []}})
}

/// Under `reinvocationPolicy: IfNeeded`, with a later webhook that notes the last writer.
#[rstest]
#[case::date("waiting", json!({"check": {"since": 3}}), "/wait/since")]
#[case::cooldown("not paced", json!({"check": {"cooldown": true}}), "/cooldown")]
#[case::roll("not paced", json!({"check": {"onlyIfRolling": true}}), "/rolls")]
#[case::restore("waiting", json!({"check": {"restore": {"record": r#"{"v":1,"rolls":7}"#}}}), "/rolls")]
#[case::release("waiting", release(), "/versions/configmap~1app-config/trial/order")]
#[case::judge("released", json!({"judge": {"at": 5, "verdict": "failed", "failure": "it crashes"}}), "/versions/configmap~1app-config/trial/failure")]
#[case::halt("waiting", json!({"halt": [{"source": APP, "seen": "SEEN", "halt": {"workload": "shop/deployment/api"}}]}), "/versions/configmap~1app-config/rejected/halt")]
#[case::dismiss("reverted", json!({"dismiss": {"token": "TOKEN"}}), "/wait")]
#[case::done("evicting", json!({"done": {"roll": 1, "at": 5}}), "/owed")]
#[case::now("waiting", json!({"now": {"at": 5}}), "/versions/configmap~1app-config/trial")]
#[case::no_restart("waiting", json!("noRestart"), "/wait")]
#[case::undo("released", json!({"undo": APP}), "/versions/configmap~1app-config/rejected")]
#[case::pause("waiting", steer("pause"), "/versions/configmap~1app-config/waiting/paused")]
#[case::promote("waiting", steer("promote"), "/versions/configmap~1app-config/waiting/promoted")]
fn a_second_invocation_leaves_what_the_first_has_written(
    #[case] state: &str,
    #[case] instruction: Value,
    #[case] written: &str,
) {
    let mut shop = shop_in(state);
    let before = shop.record();
    let mut request = touch_request(&shop, &shop.filled_in(&instruction, APP));
    assert!(shop.admit(&request).warnings.iter().any(|line| line.starts_with("receipt: applied ")));
    assert_ne!(shop.record().pointer(written), before.pointer(written));

    request["object"] = shop.stored.clone();
    request["object"]["metadata"]["annotations"]["example.com/last-writer"] = "restamp".into();
    assert_untouched(shop.admit(&request));
}

#[rstest]
#[case::nothing_to_write(json!({"check": {}}), "unchanged")]
#[case::only_the_record(json!({"check": {"since": 3, "onlyIfRolling": true}}), "declined")]
#[case::an_unknown_instruction(json!({"rewind": {}}), "unsupported")]
#[case::an_unknown_argument(json!({"check": {"since": 3, "unless": true}}), "unsupported")]
fn the_label_stays_unless_the_instruction_is_applied(#[case] instruction: Value, #[case] handling: &str) {
    let mut shop = shop_in("waiting");
    let admission = shop.admit(&touch_request(&shop, &instruction));
    assert!(!admission.mutated && admission.warnings[1].starts_with(&format!("receipt: {handling}")), "{admission:?}");
}

#[test]
fn a_dry_run_with_nothing_to_write_is_not_refused() {
    let mut shop = shop_in("waiting");
    let mut request = touch_request(&shop, &json!({"check": {}}));
    request["dryRun"] = true.into();
    assert!(shop.admit(&request).mutated);
}

#[rstest]
fn another_field_manager_carries_no_instruction(#[values("restamp", "restamp:now:1", "kubectl")] manager: &str) {
    let mut shop = shop_in("waiting");
    let record = shop.stored["metadata"]["annotations"][RECORD].clone();
    let mut request = touch_request(&shop, &json!({"now": {"at": 1}}));
    request["options"]["fieldManager"] = manager.into();
    let admission = shop.admit(&request);
    assert!(!admission.rolled && !admission.warnings.concat().contains("receipt"), "{admission:?}");
    assert_eq!(shop.stored["metadata"]["annotations"][RECORD], record);
}
