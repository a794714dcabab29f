//! What a release stored, against today's module.
//!
//! `releases/COMMIT.jsonl` has a line for each case: the workload as that release's module stored it,
//! and as it left it after the next change. To pin another release, run `make target/releases/COMMIT.wasm`,
//! and then the ignored tests with `RESTAMP_RELEASE=COMMIT`. Never edit a file that is there.

mod midway;

use std::{
    fs,
    path::{Path, PathBuf},
};

use restamp_e2e::{module::Module, project_root};
use restamp_policy::{
    reason::{PolicyWarning, Reason},
    record::Record,
};

use crate::support::*;

const KINDS: [(&str, &str); 7] = [
    ("apps/v1", "Deployment"),
    ("apps/v1", "StatefulSet"),
    ("apps/v1", "DaemonSet"),
    ("batch/v1", "CronJob"),
    ("apps.openshift.io/v1", "DeploymentConfig"),
    ("argoproj.io/v1alpha1", "Rollout"),
    ("example.com/v1", "Fleet"),
];
const STYLES: [&str; 3] = ["annotation", "env", "combined"];
const HISTORIES: [&str; 4] = ["created", "adopted", "rolled", "held"];

fn dialects() -> [Value; 6] {
    [
        json!({"restamp/track": "true", "restamp/also": "infra/configmap/common, infra/secret/ca, secret/absent"}),
        json!({"reloader.stakater.com/auto": "true", "secrets.exclude.reloader.stakater.com/reload": "db"}),
        json!({"configmap.reloader.stakater.com/reload": "app-.*", "secret.reloader.stakater.com/reload": "db|tls"}),
        json!({"reloader.stakater.com/search": "true", "restamp/also": APP}),
        json!({"wave.pusher.com/update-on-config-change": "true", "wave.pusher.com/extra-secrets": "infra/ca"}),
        json!({"configmap.fabric8.io/update-on-change": "app-config"}),
    ]
}

fn settings() -> [Value; 5] {
    [
        json!({}),
        json!({"secretDigestKey": {"namespace": "infra", "name": "key", "key": "k"}}),
        json!({"fingerprint": "resourceVersion"}),
        json!({"envToken": "digest", "refreshStamps": "onChange"}),
        json!({"settingsFrom": {"namespace": "infra", "name": "restamp"}}),
    ]
}

/// The lengths of the lists have few factors in common, so that a few cases meet most pairs.
fn cases() -> impl Iterator<Item = Value> {
    (0..42).map(|index| {
        let (api_version, kind) = KINDS[index % KINDS.len()];
        let mut workload = of_kind(deployment("web", dialects()[index % 6].clone(), &[APP]), api_version, kind);
        container(&mut workload)["env"] =
            json!([{"name": "P", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}]);
        let mut settings = settings()[index % 5].clone();
        settings["stamp"] = STYLES[index / 6 % 3].into();
        settings["sharedNamespaces"] = json!(["infra"]);
        if kind == "CronJob" {
            workload["spec"] = json!({"jobTemplate": {"spec": workload["spec"]}});
        } else if kind == "Fleet" {
            settings["workloads"] = json!([{"group": "example.com", "kind": kind, "templatePath": "/spec/template"}]);
        }
        json!({"settings": settings, "history": HISTORIES[(index + index / 12) % 4], "manifest": workload})
    })
}

/// The case's sources as they are before its history.
fn stage(case: &Value, module: &Module) -> Sandbox {
    let mut shop = shop(case["settings"].clone());
    shop.module = module.clone();
    shop.sources.put("infra", config_map("common", json!({"a": "1"})));
    shop.sources.put("infra", secret("ca", json!({"crt": "1"})));
    shop.sources.put("infra", secret("key", json!({"k": "0123456789abcdef"})));
    if case["manifest"]["kind"] == "CronJob" {
        shop.template_pointer = "/spec/jobTemplate/spec/template".into();
    }
    shop
}

fn has_seen_a_change(case: &Value) -> bool {
    case["history"] == "rolled" || case["history"] == "held"
}

fn change_again(shop: &mut Sandbox) -> Admission {
    shop.set_level("warn");
    shop.set_password("two");
    shop.annotate("restamp/hold", None)
}

fn folder() -> PathBuf {
    project_root().join("e2e-tests/tests/module/releases")
}

/// `make test` builds it from the repository's history.
fn module_of(commit: &str) -> Module {
    Module::load(&project_root().join(format!("target/releases/{commit}.wasm"))).unwrap()
}

fn release_to_pin() -> (String, Module) {
    let commit = std::env::var("RESTAMP_RELEASE").expect("RESTAMP_RELEASE names a commit");
    (commit.clone(), module_of(&commit))
}

fn fixtures(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(folder).unwrap().map(|file| file.unwrap().path()).filter(|path| path.is_file())
}

fn pinned(folder: &Path) -> Vec<Value> {
    let lines: String = fixtures(folder).map(|path| fs::read_to_string(path).unwrap()).collect();
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[track_caller]
fn assert_record_opens_whole(shop: &Sandbox) {
    assert_eq!(json!(Record::parse(&shop.record().to_string()).unwrap()), shop.record());
}

#[test]
fn what_a_release_stored_is_left_untouched_and_rolls_as_it_would_have() {
    let pinned = pinned(&folder());
    assert!(pinned.len() >= 2 * 42);
    for case in pinned {
        let mut shop = stage(&case, &MODULE);
        if has_seen_a_change(&case) {
            shop.set_level("info");
        }
        shop.stored = case["stored"].clone();
        assert_record_opens_whole(&shop);
        assert!(!shop.touch_as("restamp").wrote, "{case}\n{}", shop.stored);
        let mut manifest = case["manifest"].clone();
        if case["history"] == "held" {
            manifest["metadata"]["annotations"]["restamp/hold"] = "true".into();
        }
        assert!(!shop.write(manifest).wrote, "{case}\n{}", shop.stored);
        assert!(change_again(&mut shop).rolled, "{case}");
        // Neither release notes the cause of a workload's first stamps.
        let (mut stored, note) = (shop.stored.clone(), format!(r#","stampedFor":{}"#, shop.record()["stampedFor"]));
        if let Some(Value::String(record)) = stored.pointer_mut("/metadata/annotations/restamp~1record") {
            *record = record.replace(&note, "");
        }
        assert_eq!(stored, case["next"]);
    }
}

#[test]
#[ignore = "writes a fixture, from the release that RESTAMP_RELEASE names"]
fn pin_a_release() {
    let (commit, module) = release_to_pin();
    let line = |mut case: Value| {
        let mut shop = stage(&case, &module);
        if case["history"] == "adopted" {
            shop.stored = case["manifest"].clone();
        }
        shop.write(case["manifest"].clone());
        if case["history"] == "held" {
            shop.annotate("restamp/hold", Some("true"));
        }
        if has_seen_a_change(&case) {
            shop.set_level("info");
            shop.touch();
        }
        case["stored"] = shop.stored.clone();
        assert!(change_again(&mut shop).rolled, "{case}");
        case["next"] = shop.stored;
        format!("{case}\n")
    };
    fs::write(folder().join(commit).with_extension("jsonl"), cases().map(line).collect::<String>()).unwrap();
}

#[test]
fn each_release_and_todays_module_can_answer_in_turns() {
    fixtures(&folder()).for_each(|path| answer_in_turns(&module_of(&path.file_stem().unwrap().to_string_lossy())));
}

fn answer_in_turns(module: &Module) {
    let extras = [
        json!({}),
        json!({"restamp/keys": "configmap/app-config:level"}),
        json!({"restamp/order": "1"}),
        json!({"restamp/restart": "job"}),
    ];
    for (index, mut case) in cases().enumerate() {
        let annotations = case["manifest"]["metadata"]["annotations"].as_object_mut().unwrap();
        annotations.extend(extras[index % 4].as_object().unwrap().clone());
        let mut shop = stage(&case, &MODULE);
        shop.write(case["manifest"].clone());
        for (turn, level) in ["info", "warn", "error"].into_iter().enumerate() {
            shop.set_level(level);
            let mut rollouts = 0;
            for answer in turn..turn + 5 {
                shop.module = if answer % 2 == 0 { MODULE.clone() } else { module.clone() };
                rollouts += usize::from(shop.write(case["manifest"].clone()).rolled);
                // A release that paces waits for this.
                let touch = shop.touch_as(if answer == turn + 2 { "restamp:now:1" } else { "restamp" });
                rollouts += usize::from(touch.rolled);
                if answer % 2 == 1 {
                    assert_each_warning_has_a_reason(&touch);
                }
            }
            assert_eq!(rollouts, 1, "{level}: {case}");
        }
    }
}

#[track_caller]
fn assert_each_warning_has_a_reason(touch: &Admission) {
    let lines = Vec::from_iter(touch.warnings.iter().map(|line| format!("restamp: {line}")));
    assert!(PolicyWarning::all_in(&lines).iter().all(|warning| warning.reason != Reason::Unknown), "{lines:?}");
}
