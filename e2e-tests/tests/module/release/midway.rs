//! An upgrade in the middle of a change, in each state of pacing and pinning.
//!
//! `releases/midway/COMMIT.jsonl` has the workload as the release left it after a case's steps, and after
//! the step that carries on from there.

use std::{collections::BTreeSet, fs};

use super::{KINDS, as_released, assert_record_opens_whole, facts, folder, pinned, release_to_pin, stage};
use crate::support::*;

const PINS: &str = "checksum/configmap-restamp_pins";

struct Case {
    name: String,
    /// The one that changes.
    source: &'static str,
    settings: Value,
    manifest: Value,
    /// A text is a new value for the source, and a touch. Anything else is an instruction.
    steps: Vec<Value>,
    next: Value,
}

/// Each with its steps after the change to `info`. The last step is the one after the upgrade.
fn rows() -> Vec<(&'static str, &'static str, Value, Vec<Value>)> {
    let paced = json!({"restamp/rollout": "paced"});
    let in_window = json!({"restamp/window": "1:00-2:00", "restamp/restart": "evict"});
    let pin = json!({"restamp/pin": "true secret/db"});
    let paced_pin = json!({"restamp/rollout": "paced", "restamp/pin": "true secret/db"});
    let mut combined_pin = paced_pin.clone();
    combined_pin["restamp/stamp"] = "combined".into();

    let release = |at: u64| json!({"release": {"at": at, "token": "TOKEN", "verdict": "pending"}});
    let judge = |at: u64, verdict: &str| json!({"judge": {"at": at, "verdict": verdict}});
    let wait = |sure: bool| json!({"check": {"since": 3, "sure": sure}});
    let (now, done) = (json!({"now": {"at": 5}}), json!({"done": {"roll": 1, "at": 1767225605}}));
    let failure = json!({"workload": "dev/deployment/api", "at": 4, "failure": "it crashes"});
    let halt = |halt: &Value| json!({"halt": [{"source": "SOURCE", "seen": "SEEN", "halt": halt}]});
    let steer = |steering: &str, overrides: &[&Value]| json!({"steer": {"source": "SOURCE", "seen": "SEEN", "steering": steering, "overrides": overrides}});
    let (undo, check, revert) = (json!({"undo": "SOURCE"}), json!({"check": {}}), json!("as at first"));
    let (failed, warn) = ([release(5), judge(5, "failed")], json!("warn"));
    vec![
        ("waiting", "Deployment", paced.clone(), vec![release(5)]),
        ("waiting first", "Deployment", json!({"restamp/order": "0"}), vec![wait(true), release(5)]),
        ("waiting for a window", "StatefulSet", in_window.clone(), vec![wait(false), now.clone()]),
        ("waiting, about to be reverted", "Deployment", paced.clone(), vec![revert.clone()]),
        ("reverted", "Deployment", paced.clone(), vec![revert.clone(), json!({"dismiss": {"token": "TOKEN"}})]),
        ("held", "Deployment", json!({"restamp/hold": "true"}), vec![wait(false), json!({"noRestart": null})]),
        ("released", "Deployment", paced.clone(), vec![release(5), judge(5, "passed")]),
        ("released, about to fail", "DaemonSet", paced.clone(), failed.to_vec()),
        ("passed", "Deployment", paced.clone(), vec![release(5), judge(5, "passed"), warn.clone()]),
        ("failed", "Deployment", paced.clone(), [&failed[..], &[judge(5, "passed")]].concat()),
        ("failed and fixed", "Deployment", paced.clone(), [&failed[..], &[warn.clone(), release(6)]].concat()),
        ("halted", "Deployment", paced.clone(), vec![halt(&failure), halt(&Value::Null)]),
        ("overridden", "Deployment", paced.clone(), vec![halt(&failure), steer("resume", &[&failure]), halt(&failure)]),
        ("paused", "Deployment", paced.clone(), vec![steer("pause", &[]), release(5)]),
        ("promoted", "Deployment", paced, vec![steer("promote", &[]), release(5)]),
        ("evicting", "StatefulSet", json!({"restamp/restart": "evict"}), vec![done.clone()]),
        ("evicting in a window", "StatefulSet", in_window.clone(), vec![release(5), done.clone()]),
        ("evicting at once", "StatefulSet", in_window, vec![now.clone(), done.clone()]),
        ("restarting", "Rollout", json!({"restamp/restart": "restartAt"}), vec![done.clone()]),
        ("starting a Job", "CronJob", json!({"restamp/restart": "job"}), vec![done]),
        ("in a cooldown", "Deployment", json!({}), vec![json!("warn, in a cooldown"), check.clone()]),
        ("pinned", "Deployment", pin.clone(), vec![undo.clone()]),
        ("pinned and undone", "Deployment", pin.clone(), vec![undo.clone(), check.clone()]),
        ("pinned and undone, about to move on", "Deployment", pin, vec![undo, now]),
        ("pinned and waiting", "Deployment", paced_pin.clone(), vec![release(5)]),
        ("pinned and released", "Deployment", paced_pin.clone(), failed.to_vec()),
        ("pinned, combined and released", "Deployment", combined_pin.clone(), failed.to_vec()),
        ("pinned, combined and waiting", "Deployment", combined_pin, vec![release(5)]),
        ("rolled back", "Deployment", paced_pin.clone(), [&failed[..], &[check]].concat()),
        ("rolled back, about to be reverted", "Deployment", paced_pin.clone(), [&failed[..], &[revert]].concat()),
        ("rolled back, about to fail again", "Deployment", paced_pin, [&failed[..], &[warn, json!("info")]].concat()),
    ]
}

fn cases() -> Vec<Case> {
    let case = |source, (name, kind, mut annotations, mut steps): (&str, &str, Value, Vec<Value>)| {
        annotations["restamp/track"] = "true".into();
        let pinning = json!({"pinning": {"leaseNamespace": "restamp", "leaseName": "restamp", "secrets": true}});
        let settings = if annotations["restamp/pin"].is_null() { json!({}) } else { pinning };
        let (api_version, _) = KINDS.into_iter().find(|(_, known)| *known == kind).unwrap();
        let mut manifest = of_kind(web(annotations), api_version, kind);
        match kind {
            "CronJob" => manifest["spec"] = json!({"jobTemplate": {"spec": manifest["spec"]}}),
            "StatefulSet" => manifest["spec"]["updateStrategy"] = json!({"type": "OnDelete"}),
            _ => {}
        }
        let next = steps.pop().unwrap();
        steps.insert(0, json!("info"));
        let name = if source == APP { name.to_owned() } else { format!("{name}, for a Secret") };
        Case { name, source, settings, manifest, steps, next }
    };
    [APP, DB].into_iter().flat_map(|source| rows().into_iter().map(move |row| case(source, row))).collect()
}

impl Case {
    fn stage(&self, settings: Value) -> Sandbox {
        let shop = stage(&json!({"settings": settings, "manifest": self.manifest}));
        [APP, DB].iter().for_each(|source| shop.copy(source));
        shop
    }

    /// The sources as the case's steps left them, and the workload as the release did.
    fn restore(&self, line: &Value, settings: Value) -> Sandbox {
        let mut shop = self.stage(settings);
        self.steps.iter().filter_map(Value::as_str).for_each(|value| self.set(&shop, value));
        shop.stored = line["stored"].clone();
        shop
    }

    fn set(&self, shop: &Sandbox, value: &str) {
        match (self.source, value) {
            (APP, "as at first") => shop.set_level("debug"),
            (APP, _) => shop.set_level(value),
            (_, "as at first") => shop.set_password("example"),
            _ => shop.set_password(value),
        }
    }

    fn take(&self, shop: &mut Sandbox, step: &Value) -> Admission {
        if let Some(value) = step.as_str() {
            self.set(shop, value);
            return shop.ask(json!({"check": {"cooldown": value.ends_with("cooldown")}}));
        }
        shop.ask(shop.filled_in(step, self.source))
    }
}

fn pinned_cases() -> Vec<(Case, Value)> {
    let case = |line: Value| (cases().into_iter().find(|case| case.name == line["name"]).unwrap(), line);
    let all = Vec::from_iter(pinned(&folder().join("midway")).into_iter().map(case));
    assert!(all.len() >= 12 + 62);
    all
}

#[test]
fn a_change_that_a_release_began_is_left_untouched_and_ends_as_it_would_have() {
    for (case, line) in pinned_cases() {
        let (name, mut shop) = (&case.name, case.restore(&line, as_released(case.settings.clone())));
        assert_record_opens_whole(&shop);
        let is_resting = shop.record()["pacing"]["cooldown"] == true;
        // The release before `28e7d07` noted neither a workload's own order of 0, nor that a paced one evicts.
        let annotations = &case.manifest["metadata"]["annotations"];
        let evicts_in_a_window = annotations["restamp/restart"] == "evict" && !annotations["restamp/window"].is_null();
        let gains_a_field =
            !line["nextManager"].is_null() && (annotations["restamp/order"] == "0" || evicts_in_a_window);
        let check = shop.ask(json!({"check": {"cooldown": is_resting}}));
        assert_eq!((check.wrote, check.rolled), (gains_a_field, false), "{name}: {}", shop.record());
        assert!(is_resting || !shop.write(case.manifest.clone()).wrote, "{name}: {}", shop.record());
        case.take(&mut shop, &case.next);
        assert_eq!(shop.stored["spec"], line["nextSpec"], "{name}");
        assert_eq!(facts(&shop.record()), facts(&line["nextRecord"]), "{name}");
    }
}

fn is_hash(text: &str) -> bool {
    [16, 64].contains(&text.len()) && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The record's hashes that are made from the Secret's content alone.
fn plain_hashes(case: &Case, record: &Value) -> BTreeSet<String> {
    let previous = &record["pinning"]["previous"];
    let mut parts = vec![&record["sources"][DB], &previous[DB]["seen"], &previous[DB]["stamp"]];
    if case.source == DB {
        parts.extend([&record["wait"], &record["released"], &record["pacing"], &record["pinning"]["behind"]]);
    }
    if case.name.contains("combined") {
        parts.push(&previous[APP]["stamp"]);
    }
    json!(parts).to_string().split('"').filter(|text| is_hash(text)).map(String::from).collect()
}

/// What a record says, whichever way its hashes are made.
fn meaning(record: &Value) -> Value {
    match record {
        Value::Object(fields) => {
            let kept = fields.iter().filter(|(name, _)| !["by", "dependsOn", "stamp"].contains(&name.as_str()));
            kept.map(|(name, value)| (name.clone(), if name == "pin" { value.clone() } else { meaning(value) }))
                .collect()
        }
        Value::Array(items) => items.iter().map(meaning).collect(),
        Value::String(text) if is_hash(text) => "a hash".into(),
        other => other.clone(),
    }
}

#[rstest]
fn under_the_defaults_it_loses_its_plain_digests_at_once_and_ends_the_same(#[values(false, true)] has_key: bool) {
    for (case, line) in pinned_cases().into_iter().filter(|(_, line)| line["nextManager"].is_null()) {
        let (name, mut shop) = (&case.name, case.restore(&line, case.settings.clone()));
        if has_key {
            shop.settings["secretDigestKey"] = json!({"namespace": "infra", "name": "key", "key": "k"});
        }
        let before = shop.record();
        let plain = &plain_hashes(&case, &before) | &plain_hashes(&case, &line["nextRecord"]);
        let assert_is_hidden = |shop: &Sandbox| {
            let record = shop.record().to_string();
            assert!(plain.len() >= 2 && !plain.iter().any(|hash| record.contains(hash)), "{name}: {record}");
        };
        let check = json!({"check": {"cooldown": before["pacing"]["cooldown"] == true}});
        assert!(!shop.ask(check.clone()).rolled, "{name}");
        assert_eq!(
            (&shop.stored["spec"], meaning(&facts(&shop.record()))),
            (&line["stored"]["spec"], meaning(&facts(&before))),
            "{name}"
        );
        assert_is_hidden(&shop);
        assert!(!shop.ask(check).wrote, "{name}");

        case.take(&mut shop, &case.next);
        assert_eq!(shop.stored["spec"] == line["stored"]["spec"], line["nextSpec"] == line["stored"]["spec"], "{name}");
        let pins = |spec: &Value| spec["template"]["metadata"]["annotations"][PINS].clone();
        assert_eq!(pins(&shop.stored["spec"]), pins(&line["nextSpec"]), "{name}");
        // A rollback leaves out a combined stamp that was made from plain digests.
        let [mut now, mut then] = [&shop.record(), &line["nextRecord"]].map(|record| meaning(&facts(record)));
        if name.contains("combined") {
            (now["stamps"], then["stamps"]) = (Value::Null, Value::Null);
        }
        assert_eq!(now, then, "{name}");
        assert_is_hidden(&shop);
    }
}

#[test]
#[ignore = "writes a fixture, for the release that RESTAMP_RELEASE names"]
fn pin_a_release_midway() {
    let line = |case: Case| {
        let mut shop = case.stage(case.settings.clone());
        shop.write(case.manifest.clone());
        for step in &case.steps {
            assert!(case.take(&mut shop, step).wrote, "{}: {step}", case.name);
        }
        let stored = shop.stored.clone();
        case.take(&mut shop, &case.next);
        let (spec, record) = (&shop.stored["spec"], shop.record());
        format!("{}\n", json!({"name": case.name, "stored": stored, "nextSpec": spec, "nextRecord": record}))
    };
    let lines: String = cases().into_iter().map(line).collect();
    fs::write(folder().join("midway").join(release_to_pin()).with_extension("jsonl"), lines).unwrap();
}
