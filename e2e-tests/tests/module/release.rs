//! What a release stored, against today's module.
//!
//! `releases/COMMIT.jsonl` has a line for each case: the workload as that release's module stored it,
//! and as it left it after the next change. To pin another release, check it out, and run the ignored
//! tests with `RESTAMP_RELEASE=COMMIT`. Never edit a file that is there.

mod facts;
mod midway;

use std::{
    fs,
    path::{Path, PathBuf},
};

use restamp_e2e::project_root;
use restamp_policy::record::Record;

use self::facts::facts;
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
fn stage(case: &Value) -> Sandbox {
    let mut shop = shop(case["settings"].clone());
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

fn release_to_pin() -> String {
    std::env::var("RESTAMP_RELEASE").expect("RESTAMP_RELEASE names a commit")
}

/// The settings that give the stamps which the pinned releases gave by default.
fn as_released(mut settings: Value) -> Value {
    if settings["secretDigestKey"].is_null() {
        settings["secretDigest"] = "plain".into();
    }
    if settings["envToken"].is_null() {
        settings["envToken"] = "readable".into();
    }
    settings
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
    assert_eq!(facts(&json!(Record::parse(&shop.record().to_string()).unwrap())), facts(&shop.record()));
}

/// The case's sources and workload as the release left them, and its manifest.
fn restore(case: &Value) -> (Sandbox, Value) {
    let mut shop = stage(case);
    if has_seen_a_change(case) {
        shop.set_level("info");
    }
    shop.stored = case["stored"].clone();
    let mut manifest = case["manifest"].clone();
    if case["history"] == "held" {
        manifest["metadata"]["annotations"]["restamp/hold"] = "true".into();
    }
    (shop, manifest)
}

#[test]
fn what_a_release_stored_is_left_untouched_and_rolls_as_it_would_have() {
    let pinned = pinned(&folder());
    assert!(pinned.len() >= 3 * 42);
    for mut case in pinned {
        case["settings"] = as_released(case["settings"].take());
        let (mut shop, manifest) = restore(&case);
        assert_record_opens_whole(&shop);
        assert!(!shop.check().wrote, "{case}\n{}", shop.stored);
        assert!(!shop.write(manifest).wrote, "{case}\n{}", shop.stored);
        assert!(change_again(&mut shop).rolled, "{case}");
        let [mut now, mut then] = [&shop.stored, &case["next"]].map(|stored| {
            let (mut stored, pointer) = (stored.clone(), "/metadata/annotations/restamp~1record");
            let record = stored.pointer_mut(pointer).unwrap().take();
            (facts(&serde_json::from_str(record.as_str().unwrap()).unwrap()), stored)
        });
        // The first two releases do not note the cause of a workload's first stamps.
        if then.0["stampedFor"].is_null() {
            (now.0["stampedFor"], then.0["stampedFor"]) = (Value::Null, Value::Null);
        }
        assert_eq!(now, then);
    }
}

#[rstest]
fn under_the_defaults_an_upgrade_restarts_nothing_and_misses_no_change(
    #[values(None, Some("always"))] refresh: Option<&str>,
    #[values(false, true)] changes_meanwhile: bool,
) {
    // Under `always` the release itself would have stamped an adopted workload.
    for case in pinned(&folder()).into_iter().filter(|case| refresh.is_none() || case["history"] != "adopted") {
        let (mut shop, manifest) = restore(&case);
        if let Some(refresh) = refresh {
            shop.settings["refreshStamps"] = refresh.into();
        }
        if !changes_meanwhile {
            assert!(!shop.check().rolled && !shop.write(manifest).wrote, "{case}\n{}", shop.stored);
            assert!(!shop.record().to_string().contains(PLAIN_DB_DIGEST), "{case}");
        }
        let counts = shop.tracked().contains(&DB.to_owned());
        shop.set_password("two");
        let rolled = shop.annotate("restamp/hold", None).rolled;
        assert_eq!(rolled, counts || case["history"] == "held", "{case}");
        assert!(!counts || !shop.stored.to_string().contains(PLAIN_DB_DIGEST), "{case}\n{}", shop.stored);
    }
}

/// `releases/copies/COMMIT.jsonl` has what that release's watcher made of `app-config` and `db`, on an API server.
#[test]
fn a_pod_still_gets_the_copies_that_a_release_made() {
    let copies = pinned(&folder().join("copies"));
    assert!(copies.len() >= 2);
    for copy in copies {
        let mut shop = shop(json!({"pinning": {"leaseNamespace": "restamp", "leaseName": "restamp", "secrets": true}}));
        shop.put(copy.clone());
        let name = copy["metadata"]["name"].as_str().unwrap();
        let (source, version) = name.split_once("-restamp-").unwrap();
        let kind = copy["kind"].as_str().unwrap().to_lowercase();
        let spec =
            |name: &str| deployment("web", json!({}), &[&format!("{kind}/{name}")])["spec"]["template"]["spec"].take();
        let metadata =
            json!({"annotations": {"checksum/configmap-restamp_pins": format!("{kind}/{source}={version}")}});
        shop.write(json!({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec(source)}));
        assert_eq!(shop.stored["spec"], spec(name));
    }
}

#[test]
#[ignore = "writes a fixture, for the release that RESTAMP_RELEASE names"]
fn pin_a_release() {
    let line = |mut case: Value| {
        let mut shop = stage(&case);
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
    fs::write(folder().join(release_to_pin()).with_extension("jsonl"), cases().map(line).collect::<String>()).unwrap();
}
