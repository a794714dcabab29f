use std::{collections::BTreeMap, sync::LazyLock};

pub use restamp_e2e::{
    memory::CONNECTION_ERROR,
    objects::{annotated, config_map, container, deployment, secret},
    sandbox::{Admission, Sandbox},
};
pub use rstest::rstest;
pub use serde_json::{Value, json};

use restamp_e2e::module::Module;
use restamp_policy::{copy, record::Record};

pub const APP_DIGEST: &str = "c48bd27707ef9d154417ddc870a5c4b2ef0a6b9cad6d430b72dba1bf8ffc533e";
/// From Python's hmac, under the uid that the sandbox gives the shop's Secret.
pub const DB_DIGEST: &str = "0dbc1a0d11a3f16978447a2cb2e7d3dfadce41740c94fb09c56d662408f6d6c4";
pub const PLAIN_DB_DIGEST: &str = "8848929101176dcfdaaa18668d9f43ab74381e03e0560fc9dce42b11fa86a1c4";
pub const APP: &str = "configmap/app-config";
pub const DB: &str = "secret/db";
pub const NONE: [&str; 0] = [];

pub static MODULE: LazyLock<Module> = LazyLock::new(|| Module::load(&Module::default_path()).unwrap());

/// The module with 16 MiB of memory at most.
pub static SMALL_MODULE: LazyLock<Module> =
    LazyLock::new(|| Module::load_with_memory_limit(&Module::default_path(), 16 << 20).unwrap());

/// The namespace `shop`, with the ConfigMap `app-config` and the Secret `db`.
pub fn shop(settings: Value) -> Sandbox {
    let mut shop = Sandbox::new(&MODULE, "shop");
    shop.module.validate_settings(&settings, shop.host.clone()).unwrap();
    shop.settings = settings;
    shop.set_level("debug");
    shop.set_password("example");
    shop
}

/// The shop with a digest key as the chart supplies it, under which a Secret that is created anew is the same.
pub fn shop_with_key(mut settings: Value) -> Sandbox {
    settings["secretDigestKey"] = json!({"namespace": "restamp", "name": "restamp-digest-key", "key": "key"});
    let shop = shop(settings);
    shop.sources.put("restamp", secret("restamp-digest-key", json!({})));
    shop
}

/// The shop with these sources in it too.
pub fn shop_with(sources: &[&str]) -> Sandbox {
    let shop = shop(json!(null));
    for (kind, name) in sources.iter().filter(|source| ![APP, DB].contains(source)).flat_map(|id| id.split_once('/')) {
        shop.put(if kind == "secret" { secret } else { config_map }(name, json!({})));
    }
    shop
}

/// A Deployment that uses both of the shop's sources.
pub fn web(annotations: Value) -> Value {
    deployment("web", annotations, &[APP, DB])
}

pub fn tracked_web() -> Value {
    web(json!({"restamp/track": "true"}))
}

/// The shop with `tracked_web` created in it.
pub fn running(settings: Value) -> Sandbox {
    let mut shop = shop(settings);
    assert_eq!(shop.write(tracked_web()).refusal, None);
    shop
}

pub fn running_with_key(settings: Value) -> Sandbox {
    let mut shop = shop_with_key(settings);
    assert_eq!(shop.write(tracked_web()).refusal, None);
    shop
}

pub trait Shop {
    fn set_level(&self, level: &str);
    fn set_password(&self, password: &str);
    fn delete(&self, source: &str);
    /// Does what the watcher does for a pinned source.
    fn copy(&self, source: &str);
    /// Names the changes that are due.
    fn token(&self) -> String;
    /// The record's facts about the source's versions.
    fn versions(&self, source: &str) -> Value;
    /// An instruction with the words `TOKEN` and `SEEN` in it, for the change of this source.
    fn filled_in(&self, instruction: &Value, source: &str) -> Value;
    fn break_reads(&self, source: &str);
    fn mend_reads(&self, source: &str);
    fn annotate(&mut self, key: &str, value: Option<&str>) -> Admission;
    fn set_image(&mut self, image: &str) -> Admission;
    /// The template's annotations and the first container's variables.
    fn stamps(&self) -> BTreeMap<String, String>;
    fn stamp_names(&self) -> Vec<String>;
    /// The sources on record that count.
    fn tracked(&self) -> Vec<String>;
    /// A touch as the `restamp` command sends it, and the receipt's lines.
    fn receipt(&mut self) -> Vec<String>;
    /// A touch with this instruction. Its warnings are the findings, and then the texts without their codes.
    fn ask(&mut self, instruction: Value) -> Admission;
    fn check(&mut self) -> Admission {
        self.ask(json!({"check": {}}))
    }
}

impl Shop for Sandbox {
    fn set_level(&self, level: &str) {
        self.put(config_map("app-config", json!({"level": level, "port": "8080"})));
    }

    fn set_password(&self, password: &str) {
        self.put(secret("db", json!({"password": password})));
    }

    fn delete(&self, source: &str) {
        self.sources.delete(&format!("shop/{source}"));
    }

    fn copy(&self, source: &str) {
        let (mut object, id) = (self.sources.object(&format!("shop/{source}")).unwrap(), source.parse().unwrap());
        let version = copy::version_of(&id, object.to_string().as_bytes()).unwrap();
        let salt = json!({"restamp/salt": object["metadata"]["uid"].as_str().unwrap_or_default()});
        object["metadata"] = json!({"name": copy::copy_of(&id, &version).unwrap().name(), "annotations": salt});
        object["immutable"] = true.into();
        self.put(object);
    }

    fn token(&self) -> String {
        Record::parse(&self.record().to_string()).unwrap().token()
    }

    fn versions(&self, source: &str) -> Value {
        json!(Record::parse(&self.record().to_string()).unwrap())["versions"][source].take()
    }

    fn filled_in(&self, instruction: &Value, source: &str) -> Value {
        let seen = self.versions(source)["waiting"]["change"]["seen"].take();
        let text = instruction.to_string().replace("TOKEN", &self.token()).replace("SOURCE", source);
        serde_json::from_str(&text.replace("SEEN", seen.as_str().unwrap_or_default())).unwrap()
    }

    fn break_reads(&self, source: &str) {
        self.sources.set_fault(&format!("shop/{source}"), Some(CONNECTION_ERROR));
    }

    fn mend_reads(&self, source: &str) {
        self.sources.set_fault(&format!("shop/{source}"), None);
    }

    fn annotate(&mut self, key: &str, value: Option<&str>) -> Admission {
        self.edit(|workload| match value {
            Some(value) => workload["metadata"]["annotations"][key] = value.into(),
            None => _ = workload["metadata"]["annotations"].as_object_mut().unwrap().remove(key),
        })
    }

    fn set_image(&mut self, image: &str) -> Admission {
        self.edit(|workload| container(workload)["image"] = image.into())
    }

    fn stamps(&self) -> BTreeMap<String, String> {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let annotations = self.template()["metadata"]["annotations"].as_object().into_iter().flatten();
        let env = self.template()["spec"]["containers"][0]["env"].as_array().into_iter().flatten();
        let variables = env.filter(|variable| variable["valueFrom"].is_null());
        annotations
            .map(|(name, value)| (name.clone(), text(value)))
            .chain(variables.map(|variable| (text(&variable["name"]), text(&variable["value"]))))
            .collect()
    }

    fn stamp_names(&self) -> Vec<String> {
        self.stamps().into_keys().collect()
    }

    fn tracked(&self) -> Vec<String> {
        let record = self.record();
        let sources = record["sources"].as_object().into_iter().flatten();
        sources.filter(|(_, entry)| entry["seen"] != "skipped").map(|(source, _)| source.clone()).collect()
    }

    fn receipt(&mut self) -> Vec<String> {
        let warnings = self.check().warnings;
        warnings.iter().filter_map(|line| line.strip_prefix("receipt: ")).map(String::from).collect()
    }

    fn ask(&mut self, instruction: Value) -> Admission {
        let stored = self.stored.clone();
        let mut admission = self.admit(&touch_request(self, &instruction));
        // The API server refuses the label where the policy leaves it, and stores no empty map.
        if !admission.mutated {
            (self.stored, admission.wrote) = (stored, false);
        }
        self.stored["metadata"].as_object_mut().unwrap().retain(|name, value| name != "labels" || *value != json!({}));
        let shown = |line: &String| match line.strip_prefix("receipt: ").unwrap().split(' ').next().unwrap() {
            "rolled" | "unreadable" | "waiting" | "current" | "untracked" => Some(line.clone()),
            "applied" | "unchanged" | "declined" => None,
            _ => line.splitn(3, ' ').nth(2).map(String::from),
        };
        Admission { warnings: admission.warnings.iter().filter_map(shown).collect(), ..admission }
    }
}

pub fn touch_request(shop: &Sandbox, instruction: &Value) -> Value {
    let mut request = shop.request(shop.stored.clone());
    request["options"] = json!({"fieldManager": "restamp:touch"});
    request["object"]["metadata"]["labels"]["restamp/touch"] = instruction.to_string().into();
    request
}

pub fn of_kind(mut workload: Value, api_version: &str, kind: &str) -> Value {
    (workload["apiVersion"], workload["kind"]) = (api_version.into(), kind.into());
    workload
}

/// The shop with a CronJob of these annotations created in it.
pub fn running_cron_job(settings: Value, annotations: Value) -> (Sandbox, Admission) {
    let mut shop = shop(settings);
    let mut cron_job = of_kind(web(annotations), "batch/v1", "CronJob");
    cron_job["spec"] = json!({"jobTemplate": {"spec": cron_job["spec"]}});
    shop.template_pointer = "/spec/jobTemplate/spec/template".into();
    let admission = shop.write(cron_job);
    (shop, admission)
}

/// So many seconds into a day, as the API server spells a time.
pub fn time(second: usize) -> String {
    format!("2026-01-01T{:02}:{:02}:{:02}Z", second / 3600, second / 60 % 60, second % 60)
}

/// The source with the time of its creation, and of the last write of each of its managers.
pub fn written(mut source: Value, created: usize, writes: &[usize]) -> Value {
    source["metadata"]["creationTimestamp"] = time(created).into();
    source["metadata"]["managedFields"] = writes.iter().map(|second| json!({"time": time(*second)})).collect();
    source
}

/// The status of a Deployment whose rollout was complete at that second.
pub fn complete_at(second: usize) -> Value {
    let progress = json!({"type": "Progressing", "reason": "NewReplicaSetAvailable", "lastUpdateTime": time(second)});
    json!({"replicas": 2, "updatedReplicas": 2, "readyReplicas": 2, "conditions": [progress]})
}

/// The workload with annotations that leave only so many of Kubernetes' 256 KiB.
pub fn crowded(mut workload: Value, room: usize) -> Value {
    let annotations = workload["metadata"]["annotations"].as_object().unwrap();
    let used: usize = annotations.iter().map(|(key, value)| key.len() + value.as_str().unwrap().len()).sum();
    workload["metadata"]["annotations"]["big"] = "x".repeat(256 * 1024 - used - "big".len() - room).into();
    workload
}

#[track_caller]
pub fn assert_rolls(admission: Admission, causes: &str) {
    assert!(admission.rolled, "{admission:?}");
    assert!(admission.warnings.contains(&format!("rolling: {causes} changed")), "{admission:?}");
}

/// The template stays, and these are the warnings.
#[track_caller]
pub fn assert_stays(admission: Admission, warnings: &[&str]) {
    assert!(admission.refusal.is_none() && !admission.rolled, "{admission:?}");
    assert_eq!(admission.warnings, warnings);
}

/// Nothing is written and nothing is said.
#[track_caller]
pub fn assert_quiet(admission: Admission) {
    assert!(admission.refusal.is_none() && !admission.wrote && admission.warnings.is_empty(), "{admission:?}");
}

#[track_caller]
pub fn assert_untouched(admission: Admission) {
    assert!(admission.refusal.is_none() && !admission.mutated, "{admission:?}");
    assert!(admission.lookups.is_empty() && admission.warnings.is_empty(), "{admission:?}");
}
