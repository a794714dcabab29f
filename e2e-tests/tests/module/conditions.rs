//! The conditions that a write of the status gets, as the table in `docs/deployment-tools.md` has them.

use crate::support::*;

const TYPES: [&str; 2] = ["Reconciling", "ConfigurationCurrent"];

/// A paced workload after these steps. A step is a new level, an annotation, or the name of an instruction.
fn after(steps: &str) -> Sandbox {
    let pinning = json!({"leaseNamespace": "restamp", "leaseName": "restamp"});
    let pin = if steps.starts_with("pinned") { "configMaps" } else { "none" };
    let mut shop = shop(json!({"rollout": "paced", "pin": pin, "pinning": pinning}));
    shop.copy(APP);
    shop.write(tracked_web());
    steps.split(' ').for_each(|step| take(&mut shop, step));
    shop
}

fn take(shop: &mut Sandbox, step: &str) {
    let at = shop.versions(APP)["trial"]["at"].as_u64().unwrap_or_default();
    let halts = Vec::from_iter(shop.versions(APP)["rejected"].get("halt").cloned());
    let instruction = match step {
        "pinned" => return,
        "debug" | "info" | "warn" => {
            shop.set_level(step);
            shop.copy(APP);
            json!({"check": {}})
        }
        "password" => {
            shop.set_password("other");
            json!({"check": {}})
        }
        "no-secret" => {
            shop.delete(DB);
            json!({"check": {}})
        }
        "release" => json!({"release": {"at": at + 60, "token": "TOKEN", "verdict": "pending"}}),
        "passed" | "exempt" => json!({"judge": {"at": at, "verdict": step}}),
        "failed" => json!({"judge": {"at": at, "verdict": step, "failure": "pod web-1 keeps crashing"}}),
        "halt" => {
            let halt = json!({"workload": "dev/deployment/api", "at": 4, "failure": "it crashes"});
            json!({"halt": [{"source": "SOURCE", "seen": "SEEN", "halt": halt}]})
        }
        "pause" | "resume" => {
            let overrides = if step == "resume" { halts } else { Vec::new() };
            json!({"steer": {"source": "SOURCE", "seen": "SEEN", "steering": step, "overrides": overrides}})
        }
        "undo" => json!({"undo": "SOURCE"}),
        "now" => json!({"now": {"at": at + 60}}),
        annotation => {
            let (name, value) = annotation.split_once('=').unwrap();
            return drop(shop.annotate(&format!("restamp/{name}"), Some(value)));
        }
    };
    shop.ask(shop.filled_in(&instruction, APP));
}

fn write_status(shop: &mut Sandbox, manager: &str, edit: impl FnOnce(&mut Value)) -> Admission {
    let mut request = shop.request(shop.stored.clone());
    (request["subResource"], request["options"]) = ("status".into(), json!({"fieldManager": manager}));
    edit(&mut request["object"]);
    let admission = shop.admit(&request);
    assert!(admission.refusal.is_none() && admission.lookups.is_empty(), "{admission:?}");
    assert_eq!(admission.warnings, NONE);
    admission
}

/// As a StatefulSet's controller does, which drops every condition.
fn count_pods(shop: &mut Sandbox, updated: u64) -> Admission {
    write_status(shop, "kube-controller-manager", |it| {
        it["status"] = json!({"replicas": 2, "updatedReplicas": updated})
    })
}

fn condition(shop: &Sandbox, name: &str) -> Value {
    let mut all = shop.stored["status"]["conditions"].as_array().into_iter().flatten();
    all.find(|condition| condition["type"] == name).cloned().unwrap_or_default()
}

fn reasons(shop: &Sandbox) -> [String; 2] {
    TYPES.map(|name| condition(shop, name)["reason"].as_str().unwrap_or("-").to_owned())
}

#[rstest]
#[case::idle("debug", "-", "-")]
#[case::its_turn("info", "Waiting", "Waiting")]
#[case::released("info release", "Rolling", "Rolling")]
#[case::passed("info release passed", "-", "-")]
#[case::inconclusive("info release exempt", "-", "-")]
#[case::failed("info release failed", "Failed", "Failed")]
#[case::failed_and_fixed("info release failed warn", "Waiting", "Waiting")]
#[case::failed_and_resumed("info release failed resume", "-", "-")]
#[case::rolled_back("pinned info release failed", "Failed", "Failed")]
#[case::rolled_back_and_reverted("pinned info release failed debug", "-", "-")]
#[case::rolled_back_and_fixed("pinned info release failed warn", "Waiting", "Waiting")]
#[case::rolled_back_and_resumed("pinned info release failed resume", "Waiting", "Waiting")]
#[case::rolled_back_and_paused("pinned info release failed pause", "-", "Paused")]
#[case::rolled_back_and_undone("pinned info release failed undo", "-", "Undone")]
#[case::rolled_back_and_held("pinned info release failed hold=true", "-", "Held")]
#[case::rolled_back_and_forced("pinned info release failed now", "-", "-")]
#[case::rolled_back_and_opted_out("pinned info release failed track=false", "-", "-")]
#[case::rolled_back_and_not_paced("pinned info release failed rollout=immediate", "-", "Halted")]
#[case::a_canary_undone("pinned info release undo", "-", "Undone")]
#[case::halted_by_another("info halt", "-", "Halted")]
#[case::a_halt_holds_back_another_source("info halt password", "-", "Halted")]
#[case::unless_it_is_pinned("pinned info halt password", "Waiting", "Halted")]
#[case::paused("info pause", "-", "Paused")]
#[case::a_pause_holds_back_another_source("info pause password", "-", "Paused")]
#[case::held("hold=true info", "-", "Held")]
#[case::held_and_not_paced("rollout=immediate hold=true info", "-", "-")]
#[case::window("window=01:00-02:00 info", "-", "Window")]
#[case::released_in_its_window("window=01:00-02:00 info release", "Rolling", "Rolling")]
#[case::missing_source("no-secret info", "-", "MissingSource")]
#[case::invalid_annotation("order=first info", "-", "InvalidConfig")]
fn each_state_of_a_change_has_its_reasons(#[case] steps: &str, #[case] reconciling: &str, #[case] current: &str) {
    let mut shop = after(steps);
    count_pods(&mut shop, 1);
    assert_eq!(reasons(&shop), [reconciling, current], "{}", shop.record());
    let page = std::fs::read_to_string(restamp_e2e::project_root().join("docs/deployment-tools.md")).unwrap();
    for (name, status) in TYPES.into_iter().zip(["True", "False"]) {
        let condition = condition(&shop, name);
        if let Some(reason) = condition["reason"].as_str() {
            assert!(page.contains(&format!("`{reason}`")), "{reason}");
            let source = if steps.ends_with("password") && reason == "Waiting" { DB } else { APP };
            assert!(condition["status"] == status && condition["message"].to_string().contains(source), "{condition}");
        }
    }
    assert!(!count_pods(&mut shop, 1).wrote, "a write with no news changes nothing");
}

#[test]
fn pods_that_bake_are_current_and_a_pass_ends_the_wait() {
    let mut shop = after("info release");
    count_pods(&mut shop, 2);
    assert_eq!(reasons(&shop), ["Baking", "-"]);
    shop.stored["metadata"]["generation"] = 2.into();
    write_status(&mut shop, "kubectl", |it| it["status"]["observedGeneration"] = 1.into());
    assert_eq!(reasons(&shop), ["Rolling", "Rolling"], "the counts are of an earlier template");
    take(&mut shop, "passed");
    write_status(&mut shop, "kubectl", |_| ());
    assert_eq!(reasons(&shop), ["-", "-"]);
}

#[test]
fn a_failure_names_the_source_the_cause_and_the_remedy() {
    let mut shop = after("pinned info release failed");
    count_pods(&mut shop, 2);
    let message = condition(&shop, "Reconciling")["message"].to_string();
    for words in [APP, "rolled back", "pod web-1 keeps crashing", "revert or fix"] {
        assert!(message.contains(words), "{message}");
    }
}

#[test]
fn the_time_is_that_of_the_write_which_brought_the_condition() {
    let mut shop = after("info");
    let write_at = |shop: &mut Sandbox, second| {
        shop.stored["metadata"]["managedFields"] = json!([{"time": time(second)}]);
        count_pods(shop, 1);
        condition(shop, "Reconciling")["lastTransitionTime"].take()
    };
    assert_eq!(write_at(&mut shop, 1), time(1));
    take(&mut shop, "release");
    assert_eq!(write_at(&mut shop, 2), time(1), "only its reason has changed");
}

#[test]
fn another_controllers_conditions_stay_as_they_are() {
    let mut shop = after("info");
    let theirs = json!([{"type": "Available", "status": "True"}, {"type": "Reconciling", "status": "False", "reason": "Theirs"}]);
    write_status(&mut shop, "operator", |it| it["status"]["conditions"] = theirs.clone());
    assert_eq!(reasons(&shop), ["Theirs", "Waiting"]);
    assert_eq!(shop.stored["status"]["conditions"].as_array().unwrap().len(), 3, "no type is there twice");
    take(&mut shop, "now");
    write_status(&mut shop, "operator", |_| ());
    assert_eq!(shop.stored["status"]["conditions"], theirs);
}

#[test]
fn an_override_outlasts_the_controllers_writes_and_ends_with_the_watchers() {
    let mut shop = after("info");
    let dismissed =
        json!([{"type": "Reconciling", "status": "False", "reason": "Dismissed", "message": "restamp: by hand"}]);
    write_status(&mut shop, "kubectl-patch", |it| it["status"]["conditions"] = dismissed);
    count_pods(&mut shop, 1);
    assert_eq!(reasons(&shop), ["Dismissed", "Waiting"]);
    write_status(&mut shop, "restamp:conditions", |it| it["status"]["conditions"] = json!([]));
    assert_eq!(reasons(&shop), ["Waiting", "Waiting"]);
}

#[rstest]
#[case::no_watcher("/settings/watchedNamespaces", json!(["other"]))]
#[case::a_damaged_record("/stored/metadata/annotations/restamp~1record", json!("{"))]
#[case::no_record("/stored/metadata/annotations", Value::Null)]
fn what_nothing_would_end_is_removed(#[case] pointer: &str, #[case] value: Value) {
    let mut shop = after("info");
    shop.settings["watchedNamespaces"] = json!(["shop"]);
    count_pods(&mut shop, 2);
    assert_eq!(reasons(&shop), ["Waiting", "Waiting"]);
    let mut both = json!({"settings": shop.settings, "stored": shop.stored});
    *both.pointer_mut(pointer).unwrap() = value;
    (shop.settings, shop.stored) = (both["settings"].take(), both["stored"].take());
    write_status(&mut shop, "kube-controller-manager", |_| ());
    assert_eq!(reasons(&shop), ["-", "-"]);
}

#[rstest]
fn a_status_of_any_shape_is_admitted(
    #[values(json!(null), json!("text"), json!({"conditions": 1}), json!({"conditions": [null, {"type": 1}]}))] status: Value,
) {
    write_status(&mut after("info"), "kubectl", |it| it["status"] = status);
}

#[test]
fn no_other_kind_gets_any() {
    let mut shop = after("info");
    shop.stored = of_kind(shop.stored.take(), "argoproj.io/v1alpha1", "Rollout");
    assert_untouched(count_pods(&mut shop, 1));
}
