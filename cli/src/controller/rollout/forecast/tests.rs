use rstest::rstest;
use serde_json::{Value, json};

use super::*;
use crate::workload::WorkloadId;

const APP: &str = "configmap/app";
const DB: &str = "secret/db";

fn change() -> Value {
    json!({"id": "new", "seen": "new"})
}

fn participant(name: &str, order: i32, record: Value) -> Participant {
    let id = WorkloadId::for_tests("Deployment", "shop", name);
    let status = json!({"observedGeneration": 1, "replicas": 1, "updatedReplicas": 1, "availableReplicas": 1});
    let object = serde_json::from_value(json!({"metadata": {"generation": 1}, "spec": {}, "status": status})).unwrap();
    let (record, names) = (Record::parse(&record.to_string()).unwrap(), BTreeMap::new());
    Participant { health: Health::of(&id, &object), key: Key::new(id), record, names, order: Some(order) }
}

/// `details` has an entry for each source that it waits for.
fn waiting(name: &str, order: i32, mut details: Value) -> Participant {
    for waiting in details.as_object_mut().unwrap().values_mut() {
        waiting["change"] = change();
        *waiting = json!({"waiting": waiting});
    }
    participant(name, order, json!({"v": 2, "wait": {"reason": "paced", "paced": true}, "versions": details}))
}

fn released(name: &str, at: u64, verdict: &str) -> Participant {
    participant(
        name,
        0,
        json!({"v": 2, "versions": {APP: {"trial": {"change": change(), "at": at, "verdict": verdict}}}}),
    )
}

fn shown(steps: BTreeMap<Key, usize>) -> String {
    Vec::from_iter(steps.iter().map(|(key, step)| format!("{}{step}", key.name))).join(" ")
}

#[test]
fn steps_double_within_the_cap_and_the_order() {
    let mut all = Vec::from_iter("abcdefgh".chars().map(|name| waiting(&name.to_string(), 0, json!({APP: {}}))));
    all.push(waiting("z", 5, json!({APP: {}})));
    assert_eq!(shown(steps(&all, APP, 3)), "a1 b2 c2 d3 e3 f3 g4 h4 z5");
    all.splice(..3, [released("a", 10, "passed"), released("b", 50, "pending"), released("c", 51, "pending")]);
    assert_eq!(shown(steps(&all, APP, 3)), "a1 b2 c2 d3 e3 f3 g4 h4 z5");
}

#[test]
fn a_paused_workload_keeps_its_place_in_the_order_of_that_change_alone() {
    let all = [
        waiting("a", 0, json!({APP: {"paused": true}, DB: {}})),
        waiting("b", 1, json!({APP: {}})),
        waiting("c", 1, json!({DB: {}})),
    ];
    assert_eq!(shown(rounds(&all, 10)), "c1");
}

#[test]
fn a_promoted_change_has_no_order_step_or_cap_while_the_others_keep_theirs() {
    let promoted = json!({"promoted": true});
    let all = [
        waiting("a", 0, json!({APP: promoted})),
        waiting("b", 9, json!({APP: promoted})),
        waiting("c", 5, json!({APP: promoted, DB: {}})),
        waiting("d", 1, json!({DB: {}})),
    ];
    // While the promoted ones roll, they leave the other change no room under the cap.
    assert_eq!(shown(rounds(&all, 1)), "a1 b1 c3 d2");
}

#[rstest]
#[case::that_failure(10, "b1")]
#[case::an_earlier_one(9, "")]
fn a_resume_overrides_only_the_failure_that_it_names(#[case] at: u64, #[case] expected: &str) {
    let resumed = json!({APP: {"overrides": [{"workload": "shop/deployment/a", "at": at}]}});
    assert_eq!(shown(rounds(&[released("a", 10, "failed"), waiting("b", 0, resumed)], 10)), expected);
}
